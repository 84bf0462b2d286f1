//! Retention and compaction of one core's logs, in the background.
//!
//! Both look at every log in turn, rather than keep a timer for each. They work in short steps with
//! longer rests between, so that producers do not feel them.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use corewood_storage::{Bounds, Compaction, LogError, LogId, Retention};
use corewood_wire::Offset;
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::roles::Seat;
use super::{PartitionError, Partitions, Target};
use crate::cluster::TopicSettings;
use crate::runtime::{self, Turn};

const ROUND_INTERVAL_MIN: Duration = Duration::from_secs(1);
/// With many logs the rounds are further apart: one that finds nothing to do is this cheap.
const ROUND_INTERVAL_PER_LOG: Duration = Duration::from_micros(100);
/// The work between two rests, and how much longer than the work a rest is.
const STINT: Duration = Duration::from_millis(2);
const REST_FACTOR: u32 = 3;
/// How long a log whose compaction failed is left alone.
const RETRY_INTERVAL: Duration = Duration::from_secs(60);

/// How long a trim waits for the followers, and how often it looks.
const TRIM_WAIT_MAX: Duration = Duration::from_secs(10);
const TRIM_WAIT_STEP: Duration = Duration::from_millis(10);

/// A negative limit is none.
fn limit(value: i64) -> Option<u64> {
    value.try_into().ok()
}

pub(super) fn milliseconds(value: i64) -> Duration {
    limit(value).map_or(Duration::MAX, Duration::from_millis)
}

fn retention(settings: &TopicSettings) -> Retention {
    let applies = |_: &u64| settings.delete;
    let age = limit(settings.retention_ms).filter(applies);
    Retention {
        age: age.map(Duration::from_millis),
        bytes: limit(settings.retention_bytes).filter(applies),
        ..Retention::default()
    }
}

fn compaction(log: LogId, seat: &Seat) -> Compaction {
    let (settings, partition) = (&seat.hosted.settings, seat.hosted.partition(log));
    Compaction {
        final_end: seat.replica.high_watermark(),
        dirty_ratio_min: settings.min_cleanable_dirty_ratio,
        lag_min: milliseconds(settings.min_compaction_lag_ms),
        lag_max: milliseconds(settings.max_compaction_lag_ms),
        // A replica that missed a tombstone would keep the value for ever.
        tombstone_age: match partition.in_sync.len() == partition.replicas.len() {
            true => milliseconds(settings.delete_retention_ms),
            false => Duration::MAX,
        },
        segment_bytes_max: settings.segment_bytes as u64,
        segment_span_max: match retention(settings).age {
            Some(_) => milliseconds(settings.segment_ms),
            None => Duration::MAX,
        },
    }
}

/// Keeps a task to a quarter of the time, of the CPU and the disk together.
struct Duty {
    working_since: Instant,
}

impl Duty {
    fn begin() -> Self {
        Self {
            working_since: Instant::now(),
        }
    }

    async fn rest_if_due(&mut self) {
        let worked = self.working_since.elapsed();
        if worked >= STINT {
            sleep((worked * REST_FACTOR).min(ROUND_INTERVAL_MIN)).await;
            *self = Self::begin();
        }
    }
}

impl Partitions {
    pub(super) fn start_cleaning(self: &Rc<Self>) {
        spawn_local(self.clone().enforce_retention());
        spawn_local(self.clone().compact());
    }

    /// Moves the start of each partition forward to its offset, or without one to its high
    /// watermark. Gives where each starts then, once that is durable on all replicas in sync.
    pub(crate) async fn trim(
        self: &Rc<Self>,
        starts: Vec<(Target, Option<Offset>)>,
    ) -> Vec<Result<Offset, PartitionError>> {
        let trim = |owner: &Rc<Self>, share, reply| {
            let owner = owner.clone();
            spawn_local(async move { owner.post.answer(reply, owner.trim_led(share).await) });
        };
        let outcomes = self.post.scatter(self, starts, |it| it.0.core, trim);
        outcomes.await
    }

    async fn trim_led(
        &self,
        share: Vec<(Target, Option<Offset>)>,
    ) -> Vec<Result<Offset, PartitionError>> {
        let check = |(Target { log, .. }, offset): (Target, Option<Offset>)| {
            let Bounds { start, end } = self.bounds(log)?;
            let is_established = self.with_leader(log, |leader| leader.is_established())?;
            match offset {
                Some(offset) if offset <= end => Ok((log, offset)),
                _ if !is_established => Err(PartitionError::NotLeader),
                Some(offset) => Err(LogError::OffsetOutOfRange { offset, start, end }.into()),
                None => Ok((log, end)),
            }
        };
        let checked = Vec::from_iter(share.into_iter().map(check));
        let valid = Vec::from_iter(checked.iter().flatten().copied());
        let mut trimmed = self.trim_here(&valid).await.into_iter();
        let (deadline, mut outcomes) = (Instant::now() + TRIM_WAIT_MAX, Vec::new());
        for checked in checked {
            let mut outcome = async || {
                let (log, _) = checked.clone()?;
                let start = trimmed.next().expect("each has an outcome")?;
                while !self.with_leader(log, |leader| leader.all_start_from(start))? {
                    if Instant::now() >= deadline {
                        return Err(PartitionError::TimedOut);
                    }
                    sleep(TRIM_WAIT_STEP).await;
                }
                Ok(start)
            };
            outcomes.push(outcome().await);
        }
        outcomes
    }

    pub(super) async fn trim_here(
        &self,
        starts: &[(LogId, Offset)],
    ) -> Vec<Result<Offset, LogError>> {
        let outcomes = self.store.trim(starts).await;
        starts.iter().for_each(|&(log, _)| self.refresh(log));
        outcomes
    }

    async fn await_round(&self) {
        let logs = self.seats.borrow().len();
        sleep(ROUND_INTERVAL_MIN.max(ROUND_INTERVAL_PER_LOG * logs as u32)).await;
    }

    async fn enforce_retention(self: Rc<Self>) {
        loop {
            self.await_round().await;
            let (now, mut turn, mut duty) = (runtime::now(), Turn::begin(), Duty::begin());
            let mut starts = Vec::new();
            for log in self.own_logs() {
                loop {
                    match self.store.sweep(log).await {
                        Ok(true) => duty.rest_if_due().await,
                        Ok(false) | Err(LogError::Unknown) => break,
                        Err(error) => break tracing::warn!("{error}; the next start tries again"),
                    }
                }
                let limits = self.with_seat(log, |seat| {
                    seat.gates.take_if(|gates| gates.sweep(Instant::now()));
                    Retention {
                        spent_end: seat.spent_end,
                        ..retention(&seat.hosted.settings)
                    }
                });
                // Followers take their start from the leader.
                if let Ok(bounds) = self.bounds(log)
                    && let Some(cutoff) = self.store.cutoff(log, &limits.unwrap_or_default(), now)
                {
                    starts.push((log, cutoff.min(bounds.end)));
                }
                turn.yield_if_over().await;
            }
            if !starts.is_empty() {
                // It fails only for a log that is gone or offline, which has been reported.
                self.trim_here(&starts).await;
            }
        }
    }

    async fn compact(self: Rc<Self>) {
        let (mut failed, mut failed_since) = (HashSet::new(), Instant::now());
        loop {
            self.await_round().await;
            if failed.is_empty() || failed_since.elapsed() >= RETRY_INTERVAL {
                (failed, failed_since) = (HashSet::new(), Instant::now());
            }
            let (mut turn, mut duty) = (Turn::begin(), Duty::begin());
            for log in self.own_logs() {
                turn.yield_if_over().await;
                let due = self.with_seat(log, |seat| {
                    let is_due = seat.hosted.settings.compact && !failed.contains(&log);
                    is_due.then(|| (seat.hosted.clone(), compaction(log, seat)))
                });
                let Some((hosted, policy)) = due.flatten() else {
                    continue;
                };
                let pause = async || duty.rest_if_due().await;
                if let Err(error) = self
                    .store
                    .compact(log, &policy, runtime::now(), pause)
                    .await
                {
                    let (topic, partition) = (&hosted.topic.name, log.partition);
                    tracing::warn!(%topic, partition, "cannot compact for now: {error}");
                    failed.insert(log);
                }
            }
        }
    }
}
