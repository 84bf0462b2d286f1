//! The store's memory budget.
//!
//! Batches stay in memory through three stages, each of which gets about a quarter of the budget:
//! fresh, being checkpointed, and kept for tail readers. The last quarter absorbs a slow checkpoint.

use std::collections::VecDeque;

use crate::LogId;
use crate::buffer::Arena;
use crate::segment::Segment;

/// What the cache, the backlog and the index hold for one batch, beside its bytes.
const BATCH_OVERHEAD_BYTES: usize = 160;
/// What a log that is awake holds, chiefly the copy of its partial block.
const LOG_OVERHEAD_BYTES: usize = 5 << 10;
/// Writes to segments must be able to get buffers, or nothing would ever be freed. Those in flight
/// take up to a chunk, and each of the arena's two open chunks may have to be replaced.
const HEADROOM_CHUNKS: usize = 3;
/// A small budget gets small chunks, so that the headroom is at most a quarter of it.
const CHUNKS_MIN: usize = 4 * HEADROOM_CHUNKS;

/// The memory that one checkpoint's batches take.
#[derive(Debug, Default, Clone, Copy)]
struct Weight {
    buffers: usize,
    overhead: usize,
}

impl Weight {
    fn total(self) -> usize {
        self.buffers + self.overhead
    }
}

/// The batches of a finished checkpoint.
#[derive(Debug)]
struct Kept {
    /// Each log's last segment, as the checkpoint saw it.
    ends: Vec<(LogId, Segment)>,
    weight: Weight,
    since_tick: u64,
}

#[derive(Debug)]
pub(super) struct Memory {
    pub arena: Arena,
    budget_bytes: usize,
    fresh: Weight,
    flushing: Weight,
    kept: VecDeque<Kept>,
    overhead_bytes: usize,
}

impl Memory {
    pub(super) fn new(budget_bytes: usize) -> Self {
        Self {
            arena: Arena::new(budget_bytes / CHUNKS_MIN),
            budget_bytes,
            fresh: Weight::default(),
            flushing: Weight::default(),
            kept: VecDeque::new(),
            overhead_bytes: 0,
        }
    }

    /// Whether `bytes` more may be taken. An empty store takes a batch of any size.
    pub(super) fn admits(&self, bytes: usize) -> bool {
        let headroom = HEADROOM_CHUNKS * self.arena.chunk_bytes();
        self.held_bytes() + bytes + headroom <= self.budget_bytes || self.overhead_bytes == 0
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.arena.used_bytes() + self.overhead_bytes
    }

    pub(super) fn count_batch(&mut self, buffer_bytes: usize, first_of_log: bool) {
        let overhead = BATCH_OVERHEAD_BYTES + usize::from(first_of_log) * LOG_OVERHEAD_BYTES;
        self.fresh.overhead += overhead;
        self.overhead_bytes += overhead;
        self.count_buffer(buffer_bytes);
    }

    pub(super) fn count_buffer(&mut self, bytes: usize) {
        self.fresh.buffers += bytes;
    }

    /// An upper bound on what has been accepted and has no room in a segment yet.
    pub(super) fn unflushed_bytes(&self) -> usize {
        self.fresh.total() + self.flushing.total()
    }

    pub(super) fn wants_checkpoint(&self) -> bool {
        self.fresh.total() >= self.budget_bytes / 4
    }

    pub(super) fn begin_checkpoint(&mut self) {
        self.flushing = std::mem::take(&mut self.fresh);
    }

    pub(super) fn end_checkpoint(&mut self, ends: Vec<(LogId, Segment)>, tick: u64) {
        self.kept.push_back(Kept {
            ends,
            weight: std::mem::take(&mut self.flushing),
            since_tick: tick,
        });
    }

    /// Whether the oldest kept batches can go and still leave tail readers their quarter.
    pub(super) fn keeps_too_much(&self) -> bool {
        let newer = self.kept.iter().skip(1).map(|kept| kept.weight.total());
        newer.sum::<usize>() >= self.budget_bytes / 8
    }

    pub(super) fn oldest_kept_since(&self) -> Option<u64> {
        self.kept.front().map(|kept| kept.since_tick)
    }

    /// Gives up the oldest kept batches: the caller evicts each log through its segment.
    pub(super) fn take_oldest(&mut self) -> Option<Vec<(LogId, Segment)>> {
        let kept = self.kept.pop_front()?;
        self.overhead_bytes -= kept.weight.overhead;
        Some(kept.ends)
    }

    /// For a log that has been evicted out of turn.
    pub(super) fn forget(&mut self, id: LogId) {
        for kept in &mut self.kept {
            kept.ends.retain(|end| end.0 != id);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.overhead_bytes == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_48_mib_on_chunks_have_4_mib_and_the_headroom_12() {
        for budget in [48 << 20, 256 << 20, 64 << 30] {
            let mut memory = Memory::new(budget);
            memory.count_batch(0, false);
            let room = budget - (12 << 20) - memory.held_bytes();
            assert_eq!(memory.arena.chunk_bytes(), 4 << 20);
            assert!(memory.admits(room) && !memory.admits(room + 1));
        }
    }
}
