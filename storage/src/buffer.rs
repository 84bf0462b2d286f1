//! Aligned memory for direct I/O.

use std::mem;

use bytes::{Buf, BufMut, Bytes, BytesMut};

use crate::sys;
use crate::types::{BLOCK_BYTES, whole_blocks};

const HUGE_PAGE_BYTES: usize = 2 << 20;
const CHUNK_BYTES: usize = 2 * HUGE_PAGE_BYTES;

/// A buffer of whole blocks that starts on a block, being filled.
#[derive(Debug)]
pub(crate) struct Blocks(BytesMut);

impl Blocks {
    /// Room for `bytes` on the ordinary heap, for writes that are too rare to need the arena.
    pub(crate) fn on_heap(bytes: usize) -> Self {
        let capacity = whole_blocks(bytes);
        let mut memory = BytesMut::with_capacity(capacity + BLOCK_BYTES);
        align(&mut memory, BLOCK_BYTES, capacity);
        Self(memory)
    }

    pub(crate) fn zeros(bytes: usize) -> Bytes {
        let mut blocks = Self::on_heap(bytes);
        blocks.0.resize(bytes, 0);
        blocks.finish()
    }

    pub(crate) fn put(&mut self, bytes: &[u8]) {
        // Growing would move the buffer and lose its alignment.
        assert!(bytes.len() <= self.0.capacity() - self.0.len());
        self.0.put_slice(bytes);
    }

    pub(crate) fn filled(&mut self) -> &mut [u8] {
        &mut self.0
    }

    /// Pads the last block with zeros, and makes the buffer shareable.
    pub(crate) fn finish(mut self) -> Bytes {
        self.0.resize(whole_blocks(self.0.len()), 0);
        self.0.freeze()
    }
}

/// How long a buffer will live. Each kind has chunks of its own, so that a few long-lived bytes
/// do not hold on to a chunk of short-lived ones.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Lifetime {
    /// Until a checkpoint has passed and tail readers have had their turn.
    Cached,
    /// For one write.
    Transient,
}

/// One core's I/O memory: chunks of huge pages, handed out front to back.
///
/// Buffers and their slices are plain [`Bytes`], free to go to other cores. A chunk is used again
/// when the last of them has been dropped, which its reference count shows, so giving memory back
/// takes no lock and no message.
#[derive(Debug, Default)]
pub(crate) struct Arena {
    open: [Option<Chunk>; 2],
    /// Used up, and perhaps still referred to.
    spent: Vec<Chunk>,
    spare: Vec<Chunk>,
    /// The size of the open and spent chunks.
    used_bytes: usize,
}

#[derive(Debug)]
struct Chunk {
    /// The part that has not been handed out.
    rest: BytesMut,
    bytes: usize,
}

impl Arena {
    pub(crate) fn allocate(&mut self, bytes: usize, lifetime: Lifetime) -> Blocks {
        let bytes = whole_blocks(bytes);
        let mut chunk = match self.open[lifetime as usize].take() {
            Some(chunk) if chunk.rest.capacity() >= bytes => chunk,
            spent => {
                self.spent.extend(spent);
                self.take_chunk(bytes)
            }
        };
        let rest = chunk.rest.split_off(bytes);
        let blocks = Blocks(mem::replace(&mut chunk.rest, rest));
        self.open[lifetime as usize] = Some(chunk);
        blocks
    }

    pub(crate) fn used_bytes(&self) -> usize {
        self.used_bytes
    }

    /// Finds the spent chunks that nothing refers to any more.
    pub(crate) fn reclaim(&mut self) {
        for chunk in self.spent.extract_if(.., Chunk::rewind) {
            self.used_bytes -= chunk.bytes;
            if chunk.bytes == CHUNK_BYTES {
                self.spare.push(chunk);
            }
        }
    }

    /// Gives back to the system all that is not referred to.
    pub(crate) fn shrink(&mut self) {
        self.spent
            .extend(self.open.iter_mut().filter_map(Option::take));
        self.reclaim();
        self.spare.clear();
    }

    fn take_chunk(&mut self, bytes: usize) -> Chunk {
        self.reclaim();
        let chunk = if bytes > CHUNK_BYTES {
            // Spare chunks make way, or they and outsized ones could each fill the budget.
            let keep = self.spare.len().saturating_sub(bytes.div_ceil(CHUNK_BYTES));
            self.spare.truncate(keep);
            Chunk::new(bytes.next_multiple_of(HUGE_PAGE_BYTES))
        } else {
            self.spare.pop().unwrap_or_else(|| Chunk::new(CHUNK_BYTES))
        };
        self.used_bytes += chunk.bytes;
        chunk
    }
}

impl Chunk {
    fn new(bytes: usize) -> Self {
        // The extra huge page is address space for aligning. It is never touched.
        let mut rest = BytesMut::with_capacity(bytes + HUGE_PAGE_BYTES);
        align(&mut rest, HUGE_PAGE_BYTES, bytes);
        sys::prefer_huge_pages(rest.spare_capacity_mut());
        Self { rest, bytes }
    }

    /// Makes the whole chunk available again, if nothing else refers to it.
    fn rewind(&mut self) -> bool {
        let unique = self.rest.try_reclaim(self.bytes + HUGE_PAGE_BYTES);
        if unique {
            align(&mut self.rest, HUGE_PAGE_BYTES, self.bytes);
        }
        unique
    }
}

/// Narrows empty `memory` to `bytes` that start on a multiple of `alignment`.
fn align(memory: &mut BytesMut, alignment: usize, bytes: usize) {
    debug_assert!(!memory.has_remaining());
    let skipped = memory.as_ptr().align_offset(alignment);
    *memory = memory.split_off(skipped);
    drop(memory.split_off(bytes));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(arena: &mut Arena, bytes: usize, with: u8) -> Bytes {
        let mut blocks = arena.allocate(bytes, Lifetime::Cached);
        blocks.put(&vec![with; bytes]);
        blocks.finish()
    }

    #[test]
    fn buffers_are_aligned_and_padded_with_zeros() {
        let mut arena = Arena::default();
        for bytes in [1, BLOCK_BYTES, BLOCK_BYTES + 1, CHUNK_BYTES + 1] {
            let buffer = filled(&mut arena, bytes, 7);
            assert_eq!(buffer.as_ptr().addr() % BLOCK_BYTES, 0);
            assert_eq!(buffer.len(), whole_blocks(bytes));
            assert!(buffer[bytes..].iter().all(|&byte| byte == 0));
        }
    }

    #[test]
    fn a_chunk_is_reused_only_after_its_last_slice_is_dropped() {
        let mut arena = Arena::default();
        let slice = filled(&mut arena, CHUNK_BYTES, 1).slice(..10);
        let address = slice.as_ptr();
        assert_eq!(address.addr() % HUGE_PAGE_BYTES, 0);

        let second = filled(&mut arena, CHUNK_BYTES, 2);
        assert_eq!(slice, [1; 10].as_slice());
        assert_eq!(arena.used_bytes(), 2 * CHUNK_BYTES);

        drop(slice);
        assert_eq!(filled(&mut arena, CHUNK_BYTES, 3).as_ptr(), address);

        drop(second);
        arena.shrink();
        assert_eq!(arena.used_bytes(), 0);
    }
}
