//! Zstandard. A body is decompressed in one call, because the streaming decoder allocates whatever
//! window the frame asks for, while this way the output is the window.

use std::io::{self, Write};

use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;
use zstd::zstd_safe::{self, DCtx};

use super::{Fault, Scratch, require};
use crate::counted::{take, take_array};

/// The library returns its error numbers negated.
const OUTPUT_TOO_SMALL: usize =
    (ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall as usize).wrapping_neg();
/// Only a first guess at the room needed.
const EXPANSION_TYPICAL: usize = 4;
/// The flag of a frame that declares no window, but its size.
const IS_ITS_OWN_WINDOW: u8 = 1 << 5;
/// In bytes, and as a frame declares it: five bits for a power of two from 1 KiB on, and three for eighths of that.
const WINDOW_MAX: (u64, u8) = (1 << 27, (27 - 10) << 3);

pub(super) fn compress(input: &[u8], output: &mut dyn Write) -> io::Result<()> {
    let mut encoder = zstd::Encoder::new(output, zstd::DEFAULT_COMPRESSION_LEVEL)?;
    encoder.set_pledged_src_size(Some(input.len() as u64))?;
    encoder.write_all(input)?;
    encoder.finish().map(drop)
}

/// Java consumers read with the streaming decoder, which refuses a larger window.
fn check_windows(mut input: &[u8]) -> Result<(), Fault> {
    while !input.is_empty() {
        let size = zstd_safe::find_frame_compressed_size(input).map_err(invalid)?;
        let mut frame = take(&mut input, size)?;
        let whole = frame;
        // Any other is one that decoders skip.
        if u32::from_le_bytes(take_array(&mut frame)?) == zstd_safe::MAGICNUMBER {
            let [flags, window] = take_array(&mut frame)?;
            let fits = match flags & IS_ITS_OWN_WINDOW {
                0 => window <= WINDOW_MAX.1,
                _ => {
                    matches!(zstd_safe::get_frame_content_size(whole), Ok(Some(size)) if size <= WINDOW_MAX.0)
                }
            };
            require(fits, "Kafka clients need a window of at most 128 MiB")?;
        }
    }
    Ok(())
}

fn invalid(code: usize) -> Fault {
    Fault::Invalid(zstd_safe::get_error_name(code))
}

#[derive(Default)]
pub(super) struct Decoder(DCtx<'static>);

impl Decoder {
    pub(super) fn decompress(&mut self, input: &[u8], output: &mut Scratch) -> Result<(), Fault> {
        // A declared size is optional and may be a lie, so it can refuse a body but earns no room.
        if let Ok(Some(declared)) = zstd_safe::get_frame_content_size(input)
            && declared > output.allowance() as u64
        {
            return Err(Fault::TooLarge);
        }
        check_windows(input)?;
        // The room doubles, so the attempts that fail cost less than twice the one that succeeds.
        let mut wanted = input.len().saturating_mul(EXPANSION_TYPICAL).max(1);
        loop {
            let allowance = output.allowance();
            let room = output.room(wanted);
            match self.0.decompress(room, input) {
                Ok(written) => {
                    output.advance(written);
                    return Ok(());
                }
                Err(OUTPUT_TOO_SMALL) if room.len() == allowance => return Err(Fault::TooLarge),
                Err(OUTPUT_TOO_SMALL) => wanted = room.len().saturating_mul(2),
                Err(code) => return Err(invalid(code)),
            }
        }
    }
}
