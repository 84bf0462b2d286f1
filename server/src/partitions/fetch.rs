//! Fetching: reading many partitions under one limit, and waiting until there is enough to read.

use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use corewood_storage::{Batches, Isolation, Read, ReadLimit};
use corewood_wire::Offset;
use tokio::task::spawn_local;

use super::{PartitionError, Partitions, Subscription, Tag, Target};
use crate::runtime::{Reply, Turn};

/// What is wanted of one partition.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Fetch {
    pub target: Target,
    pub offset: Offset,
    pub bytes_max: usize,
    pub isolation: Isolation,
}

/// How long a fetch may wait, and for how much.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Patience {
    pub bytes_min: usize,
    pub wait_max: Duration,
}

type Outcome = Result<Read, PartitionError>;

/// Takes `batches` out of what `limit` allows. Returns whether they fit.
fn spend(limit: &mut ReadLimit, batches: &Batches) -> bool {
    let bytes = batches.bytes();
    let in_memory = matches!(batches, Batches::Memory(_));
    let fits = bytes <= limit.bytes && (!in_memory || bytes <= limit.memory_bytes);
    if !fits && !limit.at_least_one {
        return false;
    }
    limit.bytes = limit.bytes.saturating_sub(bytes);
    if in_memory {
        limit.memory_bytes = limit.memory_bytes.saturating_sub(bytes);
    }
    limit.at_least_one &= bytes == 0;
    true
}

impl Patience {
    /// Whether waiting could not improve on `outcomes`.
    pub(crate) fn is_met_by(self, outcomes: &[Outcome]) -> bool {
        let (mut bytes, mut cut_short) = (0, false);
        for outcome in outcomes {
            let Ok(read) = outcome else {
                return true;
            };
            // A client that makes nothing of a hollow answer would ask again at once.
            bytes += if read.is_hollow {
                0
            } else {
                read.batches.bytes()
            };
            cut_short |= read.next_offset < read.readable_end();
        }
        bytes >= self.bytes_min || (cut_short && bytes > 0)
    }

    /// Completes when the wait is over, or when `hurry` does.
    pub(crate) async fn run_out(self, hurry: impl Future<Output = ()>) {
        tokio::select! {
            () = tokio::time::sleep(self.wait_max) => {}
            () = hurry => {}
        }
    }
}

impl Partitions {
    /// As [`Partitions::read`], but if that gives too little, waits for more until `patience` runs
    /// out or `hurry` completes.
    pub(crate) async fn fetch(
        self: &Rc<Self>,
        fetches: &[Fetch],
        limit: ReadLimit,
        patience: Patience,
        hurry: impl Future<Output = ()>,
    ) -> Vec<Outcome> {
        let mut time_is_up = pin!(patience.run_out(hurry));
        let mut may_wait = !patience.wait_max.is_zero() && !fetches.is_empty();
        loop {
            let outcomes = self.read(fetches, limit).await;
            if !may_wait || patience.is_met_by(&outcomes) {
                return outcomes;
            }
            // The batches are let go of, so that a long wait keeps no buffer from being reused.
            let reads = fetches.iter().zip(outcomes.into_iter().flatten());
            let seen = (0..).zip(reads);
            let seen = seen.map(|(index, (fetch, read))| (Tag(index), fetch.target, read.bounds));
            let mut subscription = Subscription::new(self);
            subscription.watch(seen);
            may_wait = subscription.await_notice(time_is_up.as_mut()).await;
        }
    }

    /// Reads `fetches`, the earlier ones first in line for `limit`.
    pub(crate) async fn read(
        self: &Rc<Self>,
        fetches: &[Fetch],
        mut limit: ReadLimit,
    ) -> Vec<Outcome> {
        let read = move |owner: &Rc<Self>, share, reply| {
            spawn_local(owner.clone().read_here(share, limit, reply));
        };
        let core_of = |fetch: &Fetch| fetch.target.core;
        let outcomes = self.post.scatter(self, fetches.to_vec(), core_of, read);
        let mut outcomes = outcomes.await;
        // Each core has had the whole limit to itself.
        for (fetch, outcome) in fetches.iter().zip(&mut outcomes) {
            if let Ok(read) = outcome {
                let within_own = limit.at_least_one || read.batches.bytes() <= fetch.bytes_max;
                if !(within_own && spend(&mut limit, &read.batches)) {
                    (read.batches, read.next_offset) = (Batches::NONE, fetch.offset);
                    read.aborted.iter_mut().for_each(Vec::clear);
                }
            }
        }
        outcomes
    }

    async fn read_here(
        self: Rc<Self>,
        share: Vec<Fetch>,
        mut limit: ReadLimit,
        reply: Reply<Vec<Outcome>>,
    ) {
        let (core, count) = (self.post.here().0, share.len());
        tracing::trace!(core, count, "read partitions");
        let mut turn = Turn::begin();
        let mut outcomes = Vec::with_capacity(share.len());
        for fetch in share {
            let own_limit = ReadLimit {
                bytes: limit.bytes.min(fetch.bytes_max),
                ..limit
            };
            let outcome = self.read_one(fetch, own_limit).await;
            if let Ok(read) = &outcome {
                spend(&mut limit, &read.batches);
            }
            outcomes.push(outcome);
            turn.yield_if_over().await;
        }
        self.post.answer(reply, outcomes);
    }

    pub(super) async fn read_one(&self, fetch: Fetch, limit: ReadLimit) -> Outcome {
        let log = fetch.target.log;
        let end = self.with_leader(log, |leader| leader.marks().high_watermark)?;
        let read = (self.store).read_isolated(log, fetch.offset..end, fetch.isolation, limit);
        Ok(read.await?)
    }
}
