//! How much of the disk goes to copying journalled bytes into their segments.
//!
//! No producer waits for such a copy, but every commit waits behind those that the disk has been
//! given. So they go out a few bytes at a time, unless that would hold producers up for longer.
//! The same limit bounds the memory for their buffers.

use tokio::sync::{Semaphore, SemaphorePermit};

use super::state::State;
use crate::buffer::CHUNK_BYTES_MAX;

/// Each may take a helper thread and a descriptor. Those in flight share the disk's flushes.
pub(super) const COPIES_IN_FLIGHT_MAX: usize = 32;
/// How many times more bytes are in flight in a hurry, where memory allows the largest chunks.
const HURRY: usize = 8;

#[derive(Debug, Clone, Copy)]
pub(super) enum Urgency {
    Leisure,
    Hurry,
}

impl Urgency {
    pub(super) fn of(state: &State) -> Self {
        let journal = &state.journal;
        // A checkpoint begins at a half.
        let is_filling = journal.used_bytes() >= journal.geometry().capacity() / 16 * 9;
        // A batch that skips the journal is answered only after its log's earlier copies.
        let is_awaited = journal.marks().settled < journal.marks().durable;
        if is_filling || is_awaited || state.stalled || state.closed {
            Self::Hurry
        } else {
            Self::Leisure
        }
    }
}

pub(super) struct Pace {
    shares: Semaphore,
    leisure_bytes: usize,
    hurry_bytes: usize,
}

impl Pace {
    pub(super) fn new(leisure_bytes: usize, chunk_bytes: usize) -> Self {
        let hurry = (HURRY * chunk_bytes / CHUNK_BYTES_MAX).max(1);
        Self {
            shares: Semaphore::new(COPIES_IN_FLIGHT_MAX),
            leisure_bytes,
            hurry_bytes: leisure_bytes * hurry,
        }
    }

    /// Waits until a copy of `bytes` may start. It counts as in flight until the turn is dropped.
    pub(super) async fn turn(&self, bytes: usize, urgency: Urgency) -> SemaphorePermit<'_> {
        let in_flight_max = match urgency {
            Urgency::Leisure => self.leisure_bytes,
            Urgency::Hurry => self.hurry_bytes,
        };
        let shares = (COPIES_IN_FLIGHT_MAX * bytes).div_ceil(in_flight_max);
        let shares = shares.clamp(1, COPIES_IN_FLIGHT_MAX) as u32;
        let turn = self.shares.acquire_many(shares).await;
        turn.expect("it is never closed")
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn admitted_at_once(bytes: usize, urgency: Urgency) -> usize {
        let pace = Pace::new(512 << 10, CHUNK_BYTES_MAX);
        let turns = std::iter::from_fn(|| pace.turn(bytes, urgency).now_or_never());
        Vec::from_iter(turns).len()
    }

    #[test]
    fn copies_are_limited_by_bytes_and_by_number() {
        assert_eq!(admitted_at_once(128 << 10, Urgency::Leisure), 4);
        assert_eq!(admitted_at_once(512 << 10, Urgency::Hurry), 8);
        assert_eq!(admitted_at_once(4 << 10, Urgency::Leisure), 32);
    }

    #[test]
    fn a_hurry_keeps_within_a_small_chunk() {
        let pace = Pace::new(512 << 10, 1 << 20);
        let turns = std::iter::from_fn(|| pace.turn(256 << 10, Urgency::Hurry).now_or_never());
        assert_eq!(Vec::from_iter(turns).len(), 4);
    }

    #[test]
    fn a_copy_larger_than_the_limit_goes_alone() {
        assert_eq!(admitted_at_once(64 << 20, Urgency::Leisure), 1);
    }
}
