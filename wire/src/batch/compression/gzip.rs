//! gzip (RFC 1952). The envelope is read here because flate2's own reader cannot be kept from one
//! borrowed input to the next, and would allocate an inflater for every batch.

use std::io::{self, Write};

use flate2::write::GzEncoder;
use flate2::{Crc, Decompress, FlushDecompress, Status};

use super::{ENDS_EARLY, Fault, Scratch, require};
use crate::counted::{take, take_array};

/// The magic number, and the method "deflate".
const SIGNATURE: [u8; 3] = [0x1f, 0x8b, 8];
const HAS_HEADER_CRC: u8 = 1 << 1;
const HAS_EXTRA: u8 = 1 << 2;
const HAS_NAME: u8 = 1 << 3;
const HAS_COMMENT: u8 = 1 << 4;
const RESERVED: u8 = 0b1110_0000;

const STEP_BYTES: usize = 32 << 10;

pub(super) fn compress(input: &[u8], output: &mut dyn Write) -> io::Result<()> {
    let mut encoder = GzEncoder::new(output, flate2::Compression::default());
    encoder.write_all(input)?;
    encoder.try_finish()
}

pub(super) struct Decoder(Decompress);

impl Default for Decoder {
    fn default() -> Self {
        Self(Decompress::new(false))
    }
}

impl Decoder {
    /// Reads one member. librdkafka would ignore the records in a second.
    pub(super) fn decompress(
        &mut self,
        mut input: &[u8],
        output: &mut Scratch,
    ) -> Result<(), Fault> {
        skip_header(&mut input)?;
        self.inflate(&mut input, false, output)?;

        let member = output.filled();
        let crc = u32::from_le_bytes(take_array(&mut input)?);
        let length = u32::from_le_bytes(take_array(&mut input)?);
        require(crc == crc32(member), "its checksum is wrong")?;
        require(length == member.len() as u32, "its declared size is wrong")?;
        require(input.is_empty(), "bytes follow its first member")
    }

    /// Reads the same stream in zlib's envelope (RFC 1950).
    pub(super) fn decompress_zlib(
        &mut self,
        mut input: &[u8],
        output: &mut Scratch,
    ) -> Result<(), Fault> {
        self.inflate(&mut input, true, output)?;
        require(input.is_empty(), "bytes follow its end")
    }

    fn inflate(
        &mut self,
        input: &mut &[u8],
        is_zlib: bool,
        output: &mut Scratch,
    ) -> Result<(), Fault> {
        let inflater = &mut self.0;
        inflater.reset(is_zlib);
        loop {
            let (read_before, written_before) = (inflater.total_in(), inflater.total_out());
            let status = inflater
                .decompress(input, output.room(STEP_BYTES), FlushDecompress::None)
                .map_err(|_| Fault::Invalid("its deflate stream is damaged"))?;
            let read = (inflater.total_in() - read_before) as usize;
            let written = (inflater.total_out() - written_before) as usize;
            take(input, read)?;
            output.advance(written);

            if status == Status::StreamEnd {
                return Ok(());
            }
            if read == 0 && written == 0 {
                return Err(match output.allowance() {
                    0 => Fault::TooLarge,
                    _ => ENDS_EARLY,
                });
            }
        }
    }
}

fn skip_header(input: &mut &[u8]) -> Result<(), Fault> {
    let start = *input;
    require(take_array(input)? == SIGNATURE, "its magic number is wrong")?;
    let [flags, _time_and_origin @ ..] = take_array::<7>(input)?;
    require(flags & RESERVED == 0, "it sets reserved flags")?;
    if flags & HAS_EXTRA != 0 {
        let length = u16::from_le_bytes(take_array(input)?);
        take(input, length.into())?;
    }
    for text in [HAS_NAME, HAS_COMMENT] {
        if flags & text != 0 {
            let length = input.iter().position(|&byte| byte == 0).ok_or(ENDS_EARLY)?;
            take(input, length + 1)?;
        }
    }
    if flags & HAS_HEADER_CRC != 0 {
        let computed = crc32(&start[..start.len() - input.len()]) as u16;
        let stored = u16::from_le_bytes(take_array(input)?);
        require(stored == computed, "its header checksum is wrong")?;
    }
    Ok(())
}

fn crc32(bytes: &[u8]) -> u32 {
    let mut crc = Crc::new();
    crc.update(bytes);
    crc.sum()
}
