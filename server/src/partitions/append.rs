//! Appending: a batch is checked on the core that received it, and stored by the one that owns it.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use corewood_storage::{AppendRules, Appended, LogError, Suspicion};
use corewood_wire::batch::{BatchError, Rules, ValidBatch};
use corewood_wire::{LeaderEpoch, Offset, Timestamp};

use super::cleaner::milliseconds;
use super::replication::Leader;
use super::roles::Waiter;
use super::{Hosted, Marker, PartitionError, Partitions, Pass, Target};
use crate::runtime::Reply;

/// How long a batch with gaps waits for followers, if its producer has not said.
const GAPS_PATIENCE: Duration = Duration::from_secs(30);

/// A batch that its topic accepts.
#[derive(Debug)]
pub(crate) struct Append {
    target: Target,
    batch: ValidBatch,
    rules: AppendRules,
    /// Boxed, since most appends have none.
    part: Option<Box<Part>>,
    /// Records have been taken out of it to be held, under the offsets that it gets.
    has_gaps: bool,
    /// So an earlier attempt may have had gaps, even if this has none.
    topic_has_delays: bool,
    /// The records and bytes that a client has sent, delayed ones included.
    sent: (u32, u32),
}

/// What a batch is to its transaction.
#[derive(Debug, Clone, Copy)]
pub(super) enum Part {
    Within(Pass),
    End(Marker),
}

impl Append {
    /// For a batch that the server has made.
    pub(super) fn own(
        hosted: &Hosted,
        target: Target,
        batch: ValidBatch,
        is_essential: bool,
    ) -> Self {
        Self {
            rules: AppendRules {
                is_essential,
                ..hosted.append_rules(target.leader_epoch, false)
            },
            sent: (0, 0),
            part: None,
            has_gaps: false,
            topic_has_delays: hosted.settings.delays,
            batch,
            target,
        }
    }

    /// Has `rest` stand for the batch. Whatever its producer asks for, it is then answered only when
    /// no failover can give its offsets to another.
    pub(crate) fn leave_gaps(&mut self, rest: ValidBatch) {
        (self.batch, self.has_gaps) = (rest, true);
    }

    pub(crate) fn has_gaps(&self) -> bool {
        self.has_gaps
    }

    pub(crate) fn batch(&self) -> &ValidBatch {
        &self.batch
    }

    pub(crate) fn target(&self) -> Target {
        self.target
    }

    /// See [`AppendRules::follows_unacknowledged`].
    pub(crate) fn set_follows_unacknowledged(&mut self, follows: bool) {
        self.rules.follows_unacknowledged = follows;
    }

    /// A transactional batch has to have one.
    pub(crate) fn present(&mut self, pass: Pass) {
        self.part = Some(Box::new(Part::Within(pass)));
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Stored {
    pub appended: Appended,
    pub log_start: Offset,
}

impl Stored {
    /// Fails if the place is not the batch's own.
    fn placed(self, may_have_gaps: bool) -> Outcome {
        match (self.appended.is_later, may_have_gaps) {
            (false, _) => Ok(self),
            (true, false) => Err(PartitionError::Repeated),
            (true, true) => Err(PartitionError::RepeatedWithDelays),
        }
    }
}

/// Who must have a batch before it is acknowledged.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Acks {
    Leader,
    /// Every replica that is in sync, within this time of the leader.
    All(Duration),
    /// Likewise, and on their disks even if the topic acknowledges from memory.
    Visible(Duration),
}

impl Acks {
    fn patience(self) -> Option<Duration> {
        match self {
            Self::Leader => None,
            Self::All(patience) | Self::Visible(patience) => Some(patience),
        }
    }

    /// For the batch at `offset`, which the leader has stored.
    pub(super) fn are_met(self, leader: &Leader, offset: Offset) -> bool {
        match self {
            Self::Leader => true,
            Self::All(_) => leader.is_acknowledged(offset),
            Self::Visible(_) => offset < leader.marks().high_watermark,
        }
    }
}

type Outcome = Result<Stored, PartitionError>;

/// The outcomes of one core's share of a request, while they come in.
struct Tally {
    outcomes: Vec<Option<Outcome>>,
    missing: usize,
    reply: Option<Reply<Vec<Outcome>>>,
}

impl Partitions {
    /// Checks that `records` is one batch, and one that the topic accepts.
    pub(crate) fn prepare(
        &self,
        hosted: &Hosted,
        target: Target,
        records: Bytes,
        zstd_allowed: bool,
        now: Timestamp,
    ) -> Result<Append, BatchError> {
        let settings = &hosted.settings;
        let rules = Rules {
            batch_bytes_max: settings.max_message_bytes as usize,
            timestamp_max: Timestamp(now.0.saturating_add(settings.timestamp_after_max_ms)),
            log_append_time: settings.log_append_time.then_some(now),
            zstd_allowed,
        };
        let mut validator = self.validator.borrow_mut();
        let mut batch = validator.validate(records, &rules)?;
        if settings.compact {
            batch.require_keys()?;
        }
        if let Some(codec) = settings.compression {
            batch = validator.recompress(batch, codec, rules.batch_bytes_max)?;
        }
        let may_have_moved =
            target.leader_epoch > LeaderEpoch(0) && self.catalog().roster.nodes.len() > 1;
        let may_delay = settings.delays && !batch.header().is_transactional();
        let suspicion = match (may_have_moved, may_delay) {
            (false, _) => Suspicion::None,
            (true, false) => Suspicion::Gaps,
            // The log may have the gaps of a batch whose delayed records were never held.
            (true, true) => Suspicion::First,
        };
        Ok(Append {
            rules: AppendRules {
                suspicion,
                ..hosted.append_rules(target.leader_epoch, settings.flush_async)
            },
            sent: (batch.header().record_count() as u32, batch.size() as u32),
            part: None,
            has_gaps: false,
            topic_has_delays: settings.delays,
            batch,
            target,
        })
    }

    /// Puts a batch that the server has made in line, as [`Self::append`] does.
    pub(super) fn append_own(
        self: &Rc<Self>,
        target: Target,
        mut batch: Bytes,
        part: Option<Part>,
        acks: Acks,
        now: Timestamp,
    ) -> impl Future<Output = Result<(), PartitionError>> + use<> {
        let hosted = self.catalog().by_id(target.log.topic).cloned();
        let appended = hosted.map(|hosted| {
            let batch = ValidBatch::take_stored(&mut batch).expect("it was just made");
            let append = Append {
                part: part.map(Box::new),
                ..Append::own(&hosted, target, batch, true)
            };
            self.append(vec![append], acks, now)
        });
        async move {
            let outcomes = appended.ok_or(PartitionError::NotLeader)?.await;
            outcomes.into_iter().try_for_each(|it| it.map(drop))
        }
    }

    /// Puts `appends` in line behind those from earlier calls on this core before it returns. The
    /// future gives their outcomes when all are as safe as `acks` and their topics ask, or refused.
    pub(crate) fn append(
        self: &Rc<Self>,
        appends: Vec<Append>,
        acks: Acks,
        now: Timestamp,
    ) -> impl Future<Output = Vec<Outcome>> + use<> {
        let store =
            move |owner: &Rc<Self>, share, reply| owner.append_here(share, acks, now, reply);
        self.post
            .scatter(self, appends, |append| append.target.core, store)
    }

    fn append_here(
        self: &Rc<Self>,
        share: Vec<Append>,
        acks: Acks,
        now: Timestamp,
        reply: Reply<Vec<Outcome>>,
    ) {
        let tally = Rc::new(RefCell::new(Tally {
            outcomes: vec![None; share.len()],
            missing: share.len(),
            reply: Some(reply),
        }));
        let arrived = Instant::now();
        for (index, append) in share.into_iter().enumerate() {
            let (this, tally, target) = (self.clone(), tally.clone(), append.target);
            let may_have_gaps = append.has_gaps || append.topic_has_delays;
            let answer = move |outcome: Outcome| {
                let outcome = outcome.and_then(|stored| stored.placed(may_have_gaps));
                let tally = &mut *tally.borrow_mut();
                tally.outcomes[index] = Some(outcome);
                tally.missing -= 1;
                if let Some(reply) = tally.reply.take_if(|_| tally.missing == 0) {
                    let outcomes = tally.outcomes.drain(..).flatten();
                    this.post.answer(reply, outcomes.collect());
                }
            };
            let acks = match append.has_gaps {
                true => Acks::Visible(acks.patience().unwrap_or(GAPS_PATIENCE)),
                false => acks,
            };
            if let Err(error) = self.admit(&append, acks) {
                answer(Err(error));
                continue;
            }
            let this = self.clone();
            let sent = append.sent;
            let done = move |outcome: Result<_, _>| {
                if outcome.is_ok() {
                    this.count_commit(arrived, sent);
                }
                this.stored(target, acks, outcome, answer);
            };
            self.store
                .append(target.log, append.batch, append.rules, now, done);
        }
    }

    fn count_commit(&self, arrived: Instant, (records, bytes): (u32, u32)) {
        let counts = &mut *self.meters.counts();
        counts.commits.record(arrived.elapsed());
        counts.appended_records += u64::from(records);
        counts.appended_bytes += u64::from(bytes);
    }

    fn admit(&self, append: &Append, acks: Acks) -> Result<(), PartitionError> {
        let (target, header) = (append.target, append.batch.header());
        assert_eq!(header.is_transactional(), append.part.is_some());
        self.with_leader(target.log, |leader| match acks {
            _ if leader.epoch() != target.leader_epoch || leader.is_handing_over() => {
                Err(PartitionError::NotLeader)
            }
            Acks::All(_) | Acks::Visible(_) if !leader.has_enough_in_sync() => {
                Err(PartitionError::TooFewReplicas)
            }
            _ => Ok(()),
        })??;
        if let Some(part) = &append.part {
            self.pass_gate(target, header.producer(), **part)?;
        }
        self.with_seat(target.log, |seat| seat.replica.unanswered += 1);
        Ok(())
    }

    /// Answers an append that the store has, now or once the followers have it too.
    fn stored(
        &self,
        Target {
            log, leader_epoch, ..
        }: Target,
        acks: Acks,
        outcome: Result<Appended, LogError>,
        answer: impl FnOnce(Outcome) + 'static,
    ) {
        self.with_seat(log, |seat| {
            seat.replica.unanswered = seat.replica.unanswered.saturating_sub(1);
        });
        self.refresh(log);
        let judge = |appended: Appended| {
            let judged = self.with_leader(log, |leader| {
                let log_start = leader.marks().start;
                let stored = Stored {
                    appended,
                    log_start,
                };
                let is_acknowledged = acks.are_met(leader, appended.base_offset);
                (leader.epoch() == leader_epoch).then_some((stored, is_acknowledged))
            });
            judged?.ok_or(PartitionError::NotLeader)
        };
        match (outcome.map_err(Into::into).and_then(judge), acks.patience()) {
            (Ok((stored, false)), Some(patience)) => {
                let waiter = Waiter {
                    acks,
                    offset: stored.appended.base_offset,
                    deadline: self.clock.now() + patience,
                    done: Box::new(move |outcome| answer(outcome.map(|()| stored))),
                };
                self.with_seat(log, |seat| {
                    // A retry has the offset of its original.
                    let place = seat
                        .waiters
                        .partition_point(|it| it.offset <= waiter.offset);
                    seat.waiters.insert(place, waiter);
                });
            }
            (outcome, _) => answer(outcome.map(|(stored, _)| stored)),
        }
    }
}

impl Hosted {
    /// `is_hasty` says whether the append is answered from memory.
    pub(super) fn append_rules(&self, leader_epoch: LeaderEpoch, is_hasty: bool) -> AppendRules {
        let settings = &self.settings;
        let segment_ms = match settings.compact {
            true => settings.segment_ms.min(settings.max_compaction_lag_ms),
            false => settings.segment_ms,
        };
        AppendRules {
            leader_epoch,
            segment_bytes_max: settings.segment_bytes as u64,
            segment_age_max: milliseconds(segment_ms),
            is_essential: self.topic.name.is_internal(),
            is_copy: false,
            follows_unacknowledged: false,
            suspicion: Suspicion::None,
            answer_ahead_max: match is_hasty {
                true => milliseconds(settings.flush_ms),
                false => Duration::ZERO,
            },
        }
    }
}
