//! The logs that the server keeps for itself, on the core that owns them.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use corewood_storage::{LogError, LogId, ReadLimit};
use corewood_wire::{Offset, Timestamp};

use super::append::Part;
use super::{Acks, PartitionError, Partitions, Pass, Target};

const ACKS: Acks = Acks::All(Duration::from_secs(15));
const READ: ReadLimit = ReadLimit {
    bytes: 256 << 10,
    memory_bytes: 256 << 10,
    at_least_one: true,
};

/// Reads a log from its start to its end, a little at a time.
pub(crate) struct Scan<'a> {
    partitions: &'a Partitions,
    log: LogId,
    next: Offset,
}

impl Scan<'_> {
    /// The next runs of whole batches, or `None` at the end.
    pub(crate) async fn next(&mut self) -> Result<Option<Vec<Bytes>>, LogError> {
        let store = &self.partitions.store;
        let bounds = store.bounds(self.log)?;
        let offset = self.next.max(bounds.start);
        if offset >= bounds.end {
            return Ok(None);
        }
        let read = store.read(self.log, offset, READ).await?;
        self.next = read.next_offset;
        store.load(read.batches).await.map(Some)
    }
}

impl Partitions {
    /// Puts `batch` in line before it returns. The future ends when every replica in sync has it, or
    /// when it is refused, as it is in any leader epoch but the target's.
    pub(crate) fn append_internal(
        self: &Rc<Self>,
        target: Target,
        batch: Bytes,
        pass: Option<Pass>,
        now: Timestamp,
    ) -> impl Future<Output = Result<(), PartitionError>> + use<> {
        self.append_own(target, batch, pass.map(Part::Within), ACKS, now)
    }

    /// Whether this core leads the target in its epoch, and all of earlier epochs is committed.
    pub(crate) fn is_established(&self, target: Target) -> Result<bool, PartitionError> {
        self.with_leader(target.log, |leader| {
            leader.epoch() == target.leader_epoch && leader.is_established()
        })
    }

    pub(crate) fn scan(&self, log: LogId) -> Scan<'_> {
        Scan {
            partitions: self,
            next: Offset(0),
            log,
        }
    }

    /// Completes once a topic has been deleted since the last call. Only one task may wait here.
    pub(crate) async fn topic_deleted(&self) {
        self.topic_deleted.notified().await;
    }
}
