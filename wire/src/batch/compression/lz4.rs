//! The LZ4 frame format. Frames are read here because lz4_flex's reader accepts what Java consumers
//! cannot read (linked blocks, a missing end mark) and allocates whatever block size is declared.

use std::io::{self, Write};

use lz4_flex::block::{DecompressError, decompress_into};
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};
use twox_hash::XxHash32;

use super::{Fault, Scratch, require};
use crate::counted::{take, take_array};

const MAGIC: [u8; 4] = 0x184d_2204_u32.to_le_bytes();
const VERSION_1: u8 = 1 << 6;
const INDEPENDENT_BLOCKS: u8 = 1 << 5;
const HAS_BLOCK_CHECKSUMS: u8 = 1 << 4;
const HAS_CONTENT_SIZE: u8 = 1 << 3;
const HAS_CONTENT_CHECKSUM: u8 = 1 << 2;
const OPTIONS: u8 = HAS_BLOCK_CHECKSUMS | HAS_CONTENT_SIZE | HAS_CONTENT_CHECKSUM;

const END_MARK: u32 = 0;
/// Set in a block's length if the block is not compressed.
const STORED: u32 = 1 << 31;
/// Each further byte of a match's length adds at most this much output.
const EXPANSION_MAX: usize = 255;
const MATCH_BYTES_MIN: usize = 4;
/// The literals that have to follow a match, and the room that has to be left where one begins.
const AFTER_MATCH_BYTES: (usize, usize) = (5, 12);

pub(super) fn compress(input: &[u8], output: &mut dyn Write) -> io::Result<()> {
    let layout = FrameInfo::new()
        .block_mode(BlockMode::Independent)
        .block_size(BlockSize::Max64KB);
    let mut encoder = FrameEncoder::with_frame_info(layout, output);
    encoder.write_all(input)?;
    encoder.finish()?;
    Ok(())
}

pub(super) fn decompress(mut input: &[u8], output: &mut Scratch) -> Result<(), Fault> {
    let input = &mut input;
    let frame = Descriptor::read(input)?;
    loop {
        let word = u32::from_le_bytes(take_array(input)?);
        if word == END_MARK {
            break;
        }
        let block = take(input, (word & !STORED) as usize)?;
        let sized = (1..=frame.block_bytes_max).contains(&block.len());
        require(sized, "a block is empty or larger than its frame allows")?;
        if frame.flags & HAS_BLOCK_CHECKSUMS != 0 {
            verify_checksum(input, block)?;
        }
        let written = match word & STORED {
            0 => expand_block(block, frame.block_bytes_max, output)?,
            _ => copy_block(block, output)?,
        };
        output.advance(written);
    }
    if frame.flags & HAS_CONTENT_CHECKSUM != 0 {
        verify_checksum(input, output.filled())?;
    }
    let size = output.filled().len() as u64;
    let as_declared = frame.content_size.is_none_or(|declared| declared == size);
    require(as_declared, "its declared size is wrong")?;
    require(input.is_empty(), "bytes follow its end mark")
}

struct Descriptor {
    flags: u8,
    block_bytes_max: usize,
    content_size: Option<u64>,
}

impl Descriptor {
    fn read(input: &mut &[u8]) -> Result<Self, Fault> {
        require(take_array(input)? == MAGIC, "its magic number is wrong")?;
        let start = *input;
        let [flags, block_size] = take_array(input)?;
        require(
            flags & !OPTIONS == VERSION_1 | INDEPENDENT_BLOCKS,
            "Kafka clients need a version 1 frame with independent blocks and no dictionary",
        )?;
        let block_bytes_max = match block_size {
            0x40 => 64 << 10,
            0x50 => 256 << 10,
            0x60 => 1 << 20,
            0x70 => 4 << 20,
            _ => return Err(Fault::Invalid("its block size is unknown")),
        };
        let content_size = match flags & HAS_CONTENT_SIZE {
            0 => None,
            _ => Some(u64::from_le_bytes(take_array(input)?)),
        };
        let hash = XxHash32::oneshot(0, &start[..start.len() - input.len()]);
        let intact = take_array(input)? == [(hash >> 8) as u8];
        require(intact, "its header checksum is wrong")?;
        Ok(Self {
            flags,
            block_bytes_max,
            content_size,
        })
    }
}

fn expand_block(
    block: &[u8],
    block_bytes_max: usize,
    output: &mut Scratch,
) -> Result<usize, Fault> {
    let possible = block_bytes_max.min(block.len() * EXPANSION_MAX);
    let allowed = possible.min(output.allowance());
    let written = decompress_into(block, &mut output.room(allowed)[..allowed]);
    let written = written.map_err(|error| match error {
        DecompressError::OutputTooSmall { .. } if allowed < possible => Fault::TooLarge,
        _ => Fault::Invalid("a block is damaged"),
    })?;
    check_ending(block, block_bytes_max - written)?;
    Ok(written)
}

/// liblz4, with which most clients read, refuses a block whose last match is too near its end. lz4_flex does not.
fn check_ending(mut block: &[u8], spare_bytes: usize) -> Result<(), Fault> {
    fn take_length(first: u8, input: &mut &[u8]) -> Result<usize, Fault> {
        let (mut length, mut goes_on) = (usize::from(first), first == 0xf);
        while goes_on {
            let [more] = take_array(input)?;
            (length, goes_on) = (length + usize::from(more), more == u8::MAX);
        }
        Ok(length)
    }
    let (input, mut last_match) = (&mut block, None);
    loop {
        let [token] = take_array(input)?;
        let literals = take_length(token >> 4, input)?;
        take(input, literals)?;
        if input.is_empty() {
            let (literals_min, room_min) = AFTER_MATCH_BYTES;
            let is_far =
                |length| literals >= literals_min && length + literals + spare_bytes >= room_min;
            return require(
                last_match.is_none_or(is_far),
                "a block has a match too near its end",
            );
        }
        let _distance = take_array::<2>(input)?;
        last_match = Some(MATCH_BYTES_MIN + take_length(token & 0xf, input)?);
    }
}

fn copy_block(block: &[u8], output: &mut Scratch) -> Result<usize, Fault> {
    let room = output.room(block.len()).get_mut(..block.len());
    room.ok_or(Fault::TooLarge)?.copy_from_slice(block);
    Ok(block.len())
}

fn verify_checksum(input: &mut &[u8], covered: &[u8]) -> Result<(), Fault> {
    let stored = u32::from_le_bytes(take_array(input)?);
    require(
        stored == XxHash32::oneshot(0, covered),
        "a checksum is wrong",
    )
}
