//! Finding offsets: the ends of a log, the record at a time, and the end of an epoch.

use std::rc::Rc;

use corewood_storage::{Bounds, Isolation, LogError, LogId};
use corewood_wire::batch::Batch;
use corewood_wire::{LeaderEpoch, Offset, Timestamp};
use tokio::task::spawn_local;

use super::{PartitionError, Partitions, Target};
use crate::runtime::Turn;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Query {
    Start,
    End,
    /// The first record with a timestamp of at least this.
    Time(Timestamp),
    /// The first record with the largest timestamp.
    MaxTimestamp,
    /// Where this epoch ends, or else the latest one before it that has records.
    EpochEnd(LeaderEpoch),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Found {
    pub offset: Offset,
    /// `NONE` unless the query was about time.
    pub timestamp: Timestamp,
    pub leader_epoch: LeaderEpoch,
}

type Outcome = Result<Option<Found>, PartitionError>;

impl Partitions {
    pub(crate) async fn look_up(
        self: &Rc<Self>,
        queries: Vec<(Target, Query)>,
        isolation: Isolation,
    ) -> Vec<Outcome> {
        let answer = move |owner: &Rc<Self>, share: Vec<(Target, Query)>, reply| {
            let owner = owner.clone();
            spawn_local(async move {
                let mut turn = Turn::begin();
                let mut outcomes = Vec::with_capacity(share.len());
                for (target, query) in share {
                    outcomes.push(owner.look_up_here(target, query, isolation).await);
                    turn.yield_if_over().await;
                }
                owner.post.answer(reply, outcomes);
            });
        };
        let outcomes = self
            .post
            .scatter(self, queries, |query| query.0.core, answer);
        outcomes.await
    }

    /// The bytes in each partition's segments.
    pub(crate) async fn sizes(self: &Rc<Self>, targets: Vec<Target>) -> Vec<Result<u64, LogError>> {
        let answer = |owner: &Rc<Self>, share: Vec<Target>, reply| {
            let sizes = share.iter().map(|target| owner.store.size(target.log));
            owner.post.answer(reply, sizes.collect());
        };
        let sizes = self.post.scatter(self, targets, |it| it.core, answer);
        sizes.await
    }

    async fn look_up_here(&self, target: Target, query: Query, isolation: Isolation) -> Outcome {
        let (store, log, current) = (&self.store, target.log, target.leader_epoch);
        let mut bounds = self.bounds(log)?;
        if isolation == Isolation::Committed {
            bounds.end = store.stable_end(log, bounds.end)?;
        }
        let is_established = self.with_leader(log, |leader| leader.is_established())?;
        let committed = |found: Option<Found>| match found.filter(|it| it.offset < bounds.end) {
            None if !is_established => Err(PartitionError::NotEstablished),
            found => Ok(found),
        };
        let (leader_epoch, offset) = match query {
            Query::End if !is_established => return Err(PartitionError::NotEstablished),
            Query::Start => {
                let epoch = store.epoch_at(log, bounds.start)?;
                (epoch.unwrap_or(current), bounds.start)
            }
            Query::End => (current, bounds.end),
            Query::EpochEnd(epoch) if epoch == current => (current, store.bounds(log)?.end),
            Query::EpochEnd(epoch) if epoch > current || epoch.0 < 0 => return Ok(None),
            Query::EpochEnd(epoch) => store.epoch_end(log, epoch)?,
            Query::Time(time) => {
                return committed(self.find_record(log, bounds.start, time).await?);
            }
            Query::MaxTimestamp => return committed(self.find_latest(log, bounds).await?),
        };
        Ok(Some(Found {
            offset,
            timestamp: Timestamp::NONE,
            leader_epoch,
        }))
    }

    /// The first record from `from` on with a timestamp of at least `timestamp`.
    async fn find_record(&self, log: LogId, mut from: Offset, timestamp: Timestamp) -> Outcome {
        while let Some(bytes) = self.store.find_batch(log, from, timestamp).await? {
            let batch = Batch::parse(&bytes).expect("the store has checked it");
            let header = *batch.header();
            let mut validator = self.validator.borrow_mut();
            // A batch that decompresses to more than today's limit is answered for as a whole. That
            // makes a consumer start a few records early, and never late.
            let whole = (header.base_offset().max(from), header.max_timestamp());
            let record = validator.first_record_at_or_after(batch, from, timestamp);
            if let Some((offset, timestamp)) = record.unwrap_or(Some(whole)) {
                return Ok(Some(Found {
                    offset,
                    timestamp,
                    leader_epoch: header.leader_epoch(),
                }));
            }
            from = header.end_offset();
        }
        Ok(None)
    }

    /// The first record with the largest timestamp.
    async fn find_latest(&self, log: LogId, Bounds { start, end }: Bounds) -> Outcome {
        let Some(bound) = self.store.max_timestamp(log)? else {
            return Ok(None);
        };
        // The first probe finds it, unless the record that set the bound has been deleted, or is
        // not committed.
        let (mut best, mut low, mut probe, mut high) = (None, 0, bound.0, bound.0);
        loop {
            let from = best.map_or(start, |best: Found| best.offset);
            let found = self.find_record(log, from, Timestamp(probe)).await?;
            match found.filter(|found| found.offset < end) {
                Some(found) if found.timestamp.0 >= high => return Ok(Some(found)),
                Some(found) => (best, low) = (Some(found), found.timestamp.0 + 1),
                None => high = probe - 1,
            }
            if low > high {
                return Ok(best);
            }
            probe = low.midpoint(high);
        }
    }
}
