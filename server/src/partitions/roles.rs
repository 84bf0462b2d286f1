//! The replicas that one core owns: giving each its role, and keeping it up with its log.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use corewood_storage::{Bounds, LogError, LogId};
use corewood_wire::{Offset, TopicId};
use tokio::sync::watch;

use super::gates::Gates;
use super::links::InletId;
use super::replication::{Leader, Lineage, Replica, Report, Role, Terms};
use super::{Acks, Hosted, PartitionError, Partitions};
use crate::cluster::{Partition, Roster, Side};

/// An append with `acks=all` that the leader has stored.
pub(super) struct Waiter {
    pub offset: Offset,
    pub acks: Acks,
    pub deadline: Duration,
    pub done: Box<dyn FnOnce(Result<(), PartitionError>)>,
}

/// A replica, and what waits on it.
pub(super) struct Seat {
    pub hosted: Arc<Hosted>,
    pub replica: Replica,
    /// In the order of their offsets.
    pub waiters: VecDeque<Waiter>,
    /// Where the leader's latest offer came in.
    pub inlet: Option<InletId>,
    /// Absent unless a transaction has come here while it has led.
    pub gates: Option<Box<Gates>>,
    /// In a side log, the records before this are no longer needed.
    pub spent_end: Offset,
    /// What readers were last told of, if it is being read, and whether it was established.
    shown: Option<(Bounds, bool)>,
}

impl Hosted {
    pub(super) fn partition(&self, log: LogId) -> &Partition {
        &self.topic.partitions[log.partition as usize]
    }

    fn terms(&self) -> Terms {
        Terms {
            in_sync_min: self.topic.in_sync_min,
            is_hasty: self.settings.flush_async,
        }
    }
}

impl Seat {
    /// The leader, unless others may have taken over.
    pub(super) fn acting(&mut self, roster: &Roster) -> Result<&mut Leader, PartitionError> {
        let is_sure = |it: &&mut Leader| !roster.is_cut_off || it.followers().next().is_none();
        let leader = self.replica.leader().filter(is_sure);
        leader.ok_or(PartitionError::NotLeader)
    }

    fn fail_waiters(&mut self, error: &PartitionError) {
        for waiter in self.waiters.drain(..) {
            (waiter.done)(Err(error.clone()));
        }
    }

    fn answer_waiters(&mut self, roster: &Roster) {
        while let Some(&Waiter { offset, acks, .. }) = self.waiters.front() {
            match self.acting(roster) {
                Ok(leader) if acks.are_met(leader, offset) => {
                    (self.waiters.pop_front().expect("it was just seen").done)(Ok(()));
                }
                Ok(leader) if leader.has_enough_in_sync() => return,
                Ok(_) => self.fail_waiters(&PartitionError::TooFewAfterAppend),
                Err(error) => self.fail_waiters(&error),
            }
        }
    }
}

impl Partitions {
    pub(super) fn with_seat<T>(&self, log: LogId, look: impl FnOnce(&mut Seat) -> T) -> Option<T> {
        self.seats.borrow_mut().get_mut(&log).map(look)
    }

    /// Gives `look` the partition's leader, if that is here and can act.
    pub(super) fn with_leader<T>(
        &self,
        log: LogId,
        look: impl FnOnce(&mut Leader) -> T,
    ) -> Result<T, PartitionError> {
        let catalog = self.catalog();
        let outcome = self.with_seat(log, |seat| {
            let outcome = seat.acting(&catalog.roster).map(look);
            if outcome.is_err() && seat.hosted.partition(log).leader == Some(catalog.roster.me) {
                // If anything is wrong with its log, that is what keeps it from leading.
                self.store.bounds(log)?;
            }
            outcome
        });
        outcome.unwrap_or_else(|| match catalog.by_id(log.topic) {
            Some(_) => Err(PartitionError::NotLeader),
            None => Err(LogError::Unknown.into()),
        })
    }

    /// What consumers may read of a log that this core owns.
    pub(super) fn bounds(&self, log: LogId) -> Result<Bounds, PartitionError> {
        let end = self.with_leader(log, |leader| leader.marks().high_watermark)?;
        let start = self.store.bounds(log)?.start;
        Ok(Bounds { start, end })
    }

    pub(super) fn lineage(&self, log: LogId) -> Result<Lineage, LogError> {
        let ends = self.store.ends(log)?;
        Ok(Lineage {
            start: ends.start,
            end: ends.placed,
            epochs: self.store.epochs(log)?,
        })
    }

    pub(super) fn unhost(&self, topics: &[TopicId], logs: &[LogId]) {
        for &id in topics {
            self.catalog.borrow_mut().remove(id);
            self.topic_deleted.notify_one();
        }
        self.vacate(logs, &LogError::Unknown.into());
    }

    fn vacate(&self, logs: &[LogId], error: &PartitionError) {
        for &log in logs {
            if let Some(mut seat) = self.seats.borrow_mut().remove(&log) {
                seat.fail_waiters(error);
            }
            self.wake_readers(log);
        }
    }

    /// Takes in the metadata's latest word on `topics`. The `dropped` logs are about to be deleted.
    pub(super) fn host(
        self: &Rc<Self>,
        roster: Arc<Roster>,
        topics: Vec<Arc<Hosted>>,
        dropped: &[LogId],
    ) {
        let (now, me) = (self.clock.now(), roster.me);
        let old = std::mem::replace(&mut self.catalog.borrow_mut().roster, roster.clone());
        let mut changed = Vec::new();
        for hosted in topics {
            self.catalog.borrow_mut().insert(hosted.clone());
            let seats = &mut *self.seats.borrow_mut();
            for log in hosted
                .replicas()
                .filter(|it| it.core == self.post.here())
                .map(|it| it.log)
            {
                let seat = seats.entry(log).or_insert_with(|| Seat {
                    hosted: hosted.clone(),
                    replica: Replica::new(me),
                    waiters: VecDeque::new(),
                    inlet: None,
                    gates: None,
                    spent_end: Offset(0),
                    shown: None,
                });
                let (old, new) = (
                    std::mem::replace(&mut seat.hosted, hosted.clone()),
                    hosted.partition(log),
                );
                if new.leader == Some(me) && new.shaken_epoch != old.partition(log).shaken_epoch {
                    tracing::warn!(
                        topic = %hosted.topic.name, partition = log.partition,
                        "every replica in sync has crashed, and this one has the longest log; \
                         records that were acknowledged from memory may be lost"
                    );
                }
                if seat.replica.follow(new, hosted.terms(), now) {
                    seat.fail_waiters(&PartitionError::NotLeader);
                    (seat.shown, seat.gates, seat.spent_end) = (None, None, Offset(0));
                    self.wake_readers(log);
                }
                changed.push(log);
                if hosted.settings.delays || hosted.topic.name.side() == Some(Side::Held) {
                    self.store.expect_placeholders(log.kin(0));
                }
            }
        }
        self.vacate(dropped, &PartitionError::NotLeader);
        if old.nodes != roster.nodes || old.is_cut_off != roster.is_cut_off {
            self.open_outlets(&roster);
            changed = self.seats.borrow().keys().copied().collect();
        }
        changed.into_iter().for_each(|log| self.refresh(log));
        self.leadership.send_replace(());
    }

    /// Brings all that depends on a replica's log, or on its role, up to date.
    pub(super) fn refresh(&self, log: LogId) {
        let (mut seats, catalog) = (self.seats.borrow_mut(), self.catalog());
        let Some(seat) = seats.get_mut(&log) else {
            return;
        };
        let ends = match self.store.ends(log) {
            Err(LogError::Damaged(_)) => None,
            // It is being begun afresh, or its whole store has failed.
            Err(_) => return,
            Ok(ends) => Some(ends),
        };
        let partition = seat.hosted.partition(log);
        let is_shared = partition.replicas.len() > 1;
        let now = if is_shared {
            self.clock.now()
        } else {
            Duration::ZERO
        };
        seat.replica
            .refresh(partition, seat.hosted.terms(), ends, now);
        if seat.acting(&catalog.roster).is_err()
            && let Some(leader) = seat.replica.leader()
        {
            leader.stand_aside();
        }
        seat.answer_waiters(&catalog.roster);
        self.store.finalize(log, seat.replica.high_watermark());

        let shown = seat.acting(&catalog.roster).ok().map(|leader| {
            let (start, end) = (leader.marks().start, leader.marks().high_watermark);
            (Bounds { start, end }, leader.is_established())
        });
        if seat.shown.map(|it| it.1) != shown.map(|it| it.1) {
            self.leadership.send_replace(());
        }
        if std::mem::replace(&mut seat.shown, shown) != shown {
            self.wake_readers(log);
        }
        if let (Role::Follower(follower), Some(ends)) = (&mut seat.replica.role, ends)
            && let Some(progress) = follower.progress(ends)
        {
            let session = follower.session();
            self.report(seat.inlet, log, session, Report::Progress(progress));
        }
        if is_shared {
            self.watch_over(log);
        }
    }

    /// Changes whenever a replica of this core may have begun or ceased to lead.
    pub(crate) fn leadership(&self) -> watch::Receiver<()> {
        self.leadership.subscribe()
    }
}
