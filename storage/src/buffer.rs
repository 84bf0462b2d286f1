//! Aligned memory for direct I/O.

use std::mem;

use bytes::{Buf, BufMut, Bytes, BytesMut};

use crate::sys;
use crate::types::{BLOCK_BYTES, whole_blocks};

const HUGE_PAGE_BYTES: usize = 2 << 20;
const CHUNK_BYTES_MIN: usize = 16 * BLOCK_BYTES;
pub(crate) const CHUNK_BYTES_MAX: usize = 2 * HUGE_PAGE_BYTES;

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

/// One core's I/O memory: chunks, of huge pages if they are large enough, handed out front to back.
///
/// Buffers and their slices are plain [`Bytes`], free to go to other cores. A chunk is used again
/// when the last of them has been dropped, which its reference count shows, so giving memory back
/// takes no lock and no message.
#[derive(Debug)]
pub(crate) struct Arena {
    /// The size of a chunk, unless it is made for one buffer that needs more.
    chunk_bytes: usize,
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
    page_bytes: usize,
}

/// What chunks of this size are made of and aligned to.
fn page_bytes(chunk_bytes: usize) -> usize {
    match chunk_bytes {
        HUGE_PAGE_BYTES.. => HUGE_PAGE_BYTES,
        _ => BLOCK_BYTES,
    }
}

impl Arena {
    /// Its chunks have the whole pages that fit in `chunk_bytes`, within the bounds for a chunk.
    pub(crate) fn new(chunk_bytes: usize) -> Self {
        let bytes = chunk_bytes.clamp(CHUNK_BYTES_MIN, CHUNK_BYTES_MAX);
        Self {
            chunk_bytes: bytes - bytes % page_bytes(bytes),
            open: Default::default(),
            spent: Vec::new(),
            spare: Vec::new(),
            used_bytes: 0,
        }
    }

    pub(crate) fn chunk_bytes(&self) -> usize {
        self.chunk_bytes
    }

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
            if chunk.bytes == self.chunk_bytes {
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
        let (usual, page_bytes) = (self.chunk_bytes, page_bytes(self.chunk_bytes));
        let chunk = if bytes > usual {
            // Spare chunks make way, or they and outsized ones could each fill the budget.
            let keep = self.spare.len().saturating_sub(bytes.div_ceil(usual));
            self.spare.truncate(keep);
            Chunk::new(bytes.next_multiple_of(page_bytes), page_bytes)
        } else {
            self.spare
                .pop()
                .unwrap_or_else(|| Chunk::new(usual, page_bytes))
        };
        self.used_bytes += chunk.bytes;
        chunk
    }
}

impl Chunk {
    fn new(bytes: usize, page_bytes: usize) -> Self {
        // The extra page is address space for aligning. It is never touched.
        let mut rest = BytesMut::with_capacity(bytes + page_bytes);
        align(&mut rest, page_bytes, bytes);
        if page_bytes == HUGE_PAGE_BYTES {
            sys::prefer_huge_pages(rest.spare_capacity_mut());
        }
        Self {
            rest,
            bytes,
            page_bytes,
        }
    }

    /// Makes the whole chunk available again, if nothing else refers to it.
    fn rewind(&mut self) -> bool {
        let unique = self.rest.try_reclaim(self.bytes + self.page_bytes);
        if unique {
            align(&mut self.rest, self.page_bytes, self.bytes);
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
        for chunk_bytes in [0, 900_000, CHUNK_BYTES_MAX] {
            let mut arena = Arena::new(chunk_bytes);
            for bytes in [1, BLOCK_BYTES, BLOCK_BYTES + 1, chunk_bytes + 1] {
                let buffer = filled(&mut arena, bytes, 7);
                assert_eq!(buffer.as_ptr().addr() % BLOCK_BYTES, 0);
                assert_eq!(buffer.len(), whole_blocks(bytes));
                assert!(buffer[bytes..].iter().all(|&byte| byte == 0));
            }
        }
    }

    #[test]
    fn a_chunk_is_reused_only_after_its_last_slice_is_dropped() {
        for (bytes, alignment) in [(CHUNK_BYTES_MAX, HUGE_PAGE_BYTES), (1 << 20, BLOCK_BYTES)] {
            let mut arena = Arena::new(bytes);
            let slice = filled(&mut arena, bytes, 1).slice(..10);
            let address = slice.as_ptr();
            assert_eq!(address.addr() % alignment, 0);

            let second = filled(&mut arena, bytes, 2);
            assert_eq!(slice, [1; 10].as_slice());
            assert_eq!(arena.used_bytes(), 2 * bytes);

            drop(slice);
            assert_eq!(filled(&mut arena, bytes, 3).as_ptr(), address);

            drop(second);
            arena.shrink();
            assert_eq!(arena.used_bytes(), 0);
        }
    }
}
