//! What the engine's user decides.

use std::time::Duration;

use corewood_wire::LeaderEpoch;

/// The sizes that one core's store works within.
#[derive(Debug, Clone)]
pub struct StoreConfig {
    /// Memory for batches: those on their way to segments, and those kept for tail readers.
    pub memory_bytes: usize,
    /// Batches of this size or more are written to their segment only, not to the journal too.
    /// At least a block, and at most an eighth of the journal.
    pub bypass_bytes: usize,
    /// A log's journalled batches go to its segment once there are this many bytes of them.
    pub write_behind_bytes: usize,
    /// Free space, for the whole disk, that appends must leave to checkpoints and deletions.
    pub disk_reserve_bytes: u64,
    /// Segments open at once. Half may be held for writing, and a quarter for reading, since a
    /// reader also holds the index.
    pub descriptors: usize,
    /// Idempotent producers remembered, counting each once per log that it writes to.
    pub producers_max: usize,
    /// Aborted transactions remembered, counted likewise. Past this no transaction begins in a log
    /// that has had one.
    pub aborted_max: usize,
    /// Memory for the keys of one compaction. A log with more takes several passes.
    pub compaction_bytes: usize,
    /// Compaction does not read a batch that expands past this.
    pub decompressed_bytes_max: usize,
}

impl Default for StoreConfig {
    fn default() -> Self {
        Self {
            memory_bytes: 256 << 20,
            bypass_bytes: 128 << 10,
            write_behind_bytes: 512 << 10,
            disk_reserve_bytes: 256 << 20,
            descriptors: 256,
            producers_max: 100_000,
            aborted_max: 500_000,
            compaction_bytes: 32 << 20,
            decompressed_bytes_max: 64 << 20,
        }
    }
}

/// How one batch is to be appended. The store keeps no topic settings of its own.
#[derive(Debug, Clone, Copy)]
pub struct AppendRules {
    /// Stamped into the batch.
    pub leader_epoch: LeaderEpoch,
    /// A batch that would take its segment past this size starts a new one.
    pub segment_bytes_max: u64,
    /// A batch that finds its segment older than this starts a new one.
    pub segment_age_max: Duration,
    /// Unless this is zero, the append is answered from memory, as long as no answer that was given
    /// this long ago is still ahead of the disk.
    pub answer_ahead_max: Duration,
    /// It may take up to half of the disk's reserve: without it, space might never be freed.
    pub is_essential: bool,
    /// It comes from another replica, which has judged its producer and given it its offsets. It is
    /// refused unless those directly follow the log.
    pub is_copy: bool,
    /// Its producer's previous batch may have been refused. Unless the log has that one, this is
    /// refused as premature, even if the producer is new to the log.
    pub follows_unacknowledged: bool,
    pub suspicion: Suspicion,
}

/// Which batches may have overtaken an earlier one of their producer's. One of those is refused as
/// premature, for each producer and leader epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Suspicion {
    None,
    /// Those whose predecessor the log is not known to have.
    Gaps,
    /// Also a producer's first in this leader epoch, since having the predecessor proves nothing.
    First,
}
