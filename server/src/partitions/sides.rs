//! A partition together with one of its side logs, on the core that leads both.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use corewood_storage::{Aborted, Bounds, Isolation, LogId, ReadLimit};
use corewood_wire::Offset;
use corewood_wire::batch::{BatchHeader, Decompressor, ValidBatch};

use super::{Acks, Append, Fetch, PartitionError, Partitions, Target};
use crate::cluster::Side;
use crate::runtime;

const ACKS: Acks = Acks::Visible(Duration::from_secs(15));

/// The time for which one core leads a partition and its side, each in one epoch.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tenure {
    pub main: Target,
    pub side: Target,
}

/// Committed batches, in memory.
#[derive(Debug)]
pub(crate) struct Loaded {
    pub runs: Vec<Bytes>,
    /// For a reader of committed records, the transactions that it has to skip.
    aborted: Aborted,
    pub next_offset: Offset,
    pub bounds: Bounds,
}

impl Loaded {
    /// Whether a reader gets the records of the batch that has `header`.
    pub(crate) fn shows(&self, header: &BatchHeader) -> bool {
        !header.is_control() && !self.aborted.covers(header)
    }
}

impl Partitions {
    /// Those that this core has now.
    pub(crate) fn tenures(&self, side: Side) -> Vec<Tenure> {
        let catalog = self.catalog();
        let replicas = catalog.with_side(side).flat_map(|it| it.replicas());
        let tenure = |main: Target| {
            let side = catalog.target(side.of(main.log)).ok()?;
            Some(Tenure { main, side }).filter(|it| self.is_lasting(*it))
        };
        replicas
            .filter(|it| it.core == self.post.here())
            .filter_map(tenure)
            .collect()
    }

    pub(crate) fn is_lasting(&self, Tenure { main, side }: Tenure) -> bool {
        [main, side]
            .into_iter()
            .all(|it| self.is_established(it).unwrap_or(false))
    }

    /// The bounds of a log, unless some batch that it has been given is not committed yet.
    pub(crate) fn settled_bounds(&self, log: LogId) -> Result<Option<Bounds>, PartitionError> {
        let (bounds, placed) = (self.bounds(log)?, self.store.ends(log)?.placed);
        let is_quiet = self.with_seat(log, |seat| seat.replica.unanswered == 0);
        Ok((is_quiet == Some(true) && bounds.end >= placed).then_some(bounds))
    }

    /// What is committed of a log, and how far a reader with `isolation` can go.
    pub(crate) fn readable(
        &self,
        log: LogId,
        isolation: Isolation,
    ) -> Result<(Bounds, Offset), PartitionError> {
        let bounds = self.bounds(log)?;
        Ok(match isolation {
            Isolation::Uncommitted => (bounds, bounds.end),
            Isolation::Committed => (bounds, self.store.stable_end(log, bounds.end)?),
        })
    }

    /// As [`Self::readable`] for a reader of committed records, on whichever core leads the log.
    pub(crate) async fn readable_from_afar(
        self: &Rc<Self>,
        Target { log, core, .. }: Target,
    ) -> Result<(Bounds, Offset), PartitionError> {
        let look = move |owner: &Rc<Self>, reply| {
            owner
                .post
                .answer(reply, owner.readable(log, Isolation::Committed))
        };
        self.post.ask(self, core, look).await
    }

    /// Reads at least one batch, if there is one, from a log that this core leads.
    pub(crate) async fn load(&self, fetch: Fetch) -> Result<Loaded, PartitionError> {
        let limit = ReadLimit {
            bytes: fetch.bytes_max,
            memory_bytes: fetch.bytes_max,
            at_least_one: true,
        };
        let read = self.read_one(fetch, limit).await?;
        Ok(Loaded {
            runs: self.store.load(read.batches).await?,
            aborted: Aborted::new(&read.aborted.unwrap_or_default()),
            next_offset: read.next_offset,
            bounds: read.bounds,
        })
    }

    /// As [`Self::load`], on whichever core leads the log.
    pub(crate) async fn load_from_afar(
        self: &Rc<Self>,
        fetch: Fetch,
    ) -> Result<Loaded, PartitionError> {
        let load = move |owner: &Rc<Self>, reply| {
            let owner = owner.clone();
            tokio::task::spawn_local(
                async move { owner.post.answer(reply, owner.load(fetch).await) },
            );
        };
        self.post.ask(self, fetch.target.core, load).await
    }

    /// Appends uncompressed batches that the server has made, one directly after the other, and
    /// gives the offset of the first once consumers could see them all. Unless they are
    /// `essential`, they leave the disk's reserve alone.
    pub(crate) async fn append_made(
        self: &Rc<Self>,
        target: Target,
        batches: Vec<ValidBatch>,
        essential: bool,
    ) -> Result<Offset, PartitionError> {
        let hosted = self.catalog().by_id(target.log.topic).cloned();
        let (hosted, now) = (hosted.ok_or(PartitionError::NotLeader)?, runtime::now());
        let prepare = |mut batch: ValidBatch| {
            if hosted.topic.name.side().is_none() {
                if let Some(codec) = hosted.settings.compression {
                    let packed = self
                        .validator
                        .borrow_mut()
                        .recompress(batch, codec, usize::MAX);
                    batch = packed.expect("there is nothing to decompress, and no limit");
                }
                if hosted.settings.log_append_time {
                    batch.set_log_append_time(now);
                }
            }
            Append::own(&hosted, target, batch, essential)
        };
        let appends = batches.into_iter().map(prepare).collect();
        let outcomes = self.append(appends, ACKS, now).await;
        let stored: Vec<_> = outcomes.into_iter().collect::<Result<_, _>>()?;
        Ok(stored[0].appended.base_offset)
    }

    /// Lets retention have the records of a side log before `end`.
    pub(crate) fn spend(&self, log: LogId, end: Offset) {
        self.with_seat(log, |seat| seat.spent_end = end);
    }

    /// The offsets with which a retry of an idempotent batch could be answered.
    pub(crate) fn remembered_batches(&self, log: LogId) -> Result<Vec<Offset>, PartitionError> {
        Ok(self.store.remembered_batches(log)?)
    }

    pub(crate) fn with_decompressor<T>(&self, read: impl FnOnce(&mut Decompressor) -> T) -> T {
        self.validator.borrow_mut().with_decompressor(read)
    }
}
