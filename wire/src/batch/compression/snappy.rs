//! Snappy, in the two forms that Kafka clients send: one raw block (librdkafka), or the xerial
//! library's run of length-prefixed blocks (Java). Neither is snappy's standard stream format.

use std::io::{self, Write};

use super::{Fault, Scratch, require};
use crate::counted::{take, take_array};

/// No raw block starts like this: it would open with a copy, having nothing yet to copy from.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_VERSION: i32 = 1;
const XERIAL_BLOCK_BYTES: usize = 32 << 10;

/// The densest element is a copy of 64 bytes written in 3.
const EXPANSION_MAX: usize = 64_usize.div_ceil(3);

pub(super) fn compress(input: &[u8], output: &mut dyn Write) -> io::Result<()> {
    let oldest_compatible_version = XERIAL_VERSION;
    output.write_all(XERIAL_MAGIC)?;
    output.write_all(&XERIAL_VERSION.to_be_bytes())?;
    output.write_all(&oldest_compatible_version.to_be_bytes())?;
    let mut encoder = snap::raw::Encoder::new();
    for chunk in input.chunks(XERIAL_BLOCK_BYTES) {
        let block = encoder.compress_vec(chunk)?;
        output.write_all(&(block.len() as u32).to_be_bytes())?;
        output.write_all(&block)?;
    }
    Ok(())
}

pub(super) fn decompress(input: &[u8], output: &mut Scratch) -> Result<(), Fault> {
    let Some(mut input) = input.strip_prefix(XERIAL_MAGIC) else {
        return decompress_block(input, output);
    };
    let version = i32::from_be_bytes(take_array(&mut input)?);
    let _oldest_compatible_version = take_array::<4>(&mut input)?;
    require(version >= XERIAL_VERSION, "its xerial version is unknown")?;
    while !input.is_empty() {
        let length = u32::from_be_bytes(take_array(&mut input)?);
        decompress_block(take(&mut input, length as usize)?, output)?;
    }
    Ok(())
}

fn decompress_block(block: &[u8], output: &mut Scratch) -> Result<(), Fault> {
    let damaged = |_| Fault::Invalid("a block is damaged");
    let length = snap::raw::decompress_len(block).map_err(damaged)?;
    if length > output.allowance() {
        return Err(Fault::TooLarge);
    }
    // Without this, five bytes could make us allocate and zero the whole allowance.
    let possible = length <= block.len().saturating_mul(EXPANSION_MAX);
    require(possible, "a block declares more than it can hold")?;
    let written = snap::raw::Decoder::new()
        .decompress(block, output.room(length))
        .map_err(damaged)?;
    output.advance(written);
    Ok(())
}
