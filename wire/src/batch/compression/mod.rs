//! The compressions that a batch's body can have.
//!
//! Every one decompresses straight into the same bounded buffer and keeps no window of its own, so
//! nothing that a sender declares can make us take more memory than the bound.

mod gzip;
mod lz4;
mod scratch;
mod snappy;
mod zstd;

use std::fmt;
use std::io::{self, Write};

use self::scratch::Scratch;
use super::BatchError;
use crate::counted::Truncated;

/// How a batch's body is compressed. The numbers are those in a header's attributes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Compression {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Compression {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    /// The name in a producer's `compression.type`.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.name() == name)
    }

    /// Appends to `output`, in the framing that every Kafka client reads.
    pub(super) fn compress(self, input: &[u8], output: &mut Vec<u8>) {
        let written = self.write(input, output);
        written.expect("any bytes can be compressed, and a Vec takes every write");
    }

    /// Gives up as soon as there are more than `bytes_max`.
    pub(super) fn compress_within(self, input: &[u8], bytes_max: usize) -> Option<Vec<u8>> {
        let bytes = Vec::new();
        let mut output = Capped { bytes, bytes_max };
        self.write(input, &mut output).ok().map(|()| output.bytes)
    }

    fn write(self, input: &[u8], output: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::None => output.write_all(input),
            Self::Gzip => gzip::compress(input, output),
            Self::Snappy => snappy::compress(input, output),
            Self::Lz4 => lz4::compress(input, output),
            Self::Zstd => zstd::compress(input, output),
        }
    }
}

struct Capped {
    bytes: Vec<u8>,
    bytes_max: usize,
}

impl Write for Capped {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        match self.bytes.len() + more.len() <= self.bytes_max {
            true => self.bytes.write(more),
            false => Err(io::ErrorKind::StorageFull.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// The memory that reading compressed batches needs, taken on first use and then reused.
pub struct Decompressor {
    scratch: Scratch,
    gzip: Option<gzip::Decoder>,
    zstd: Option<zstd::Decoder>,
}

impl Decompressor {
    /// Makes one that refuses a body that expands past `decompressed_bytes_max`.
    pub fn new(decompressed_bytes_max: usize) -> Self {
        Self {
            scratch: Scratch::new(decompressed_bytes_max),
            gzip: None,
            zstd: None,
        }
    }

    pub(crate) fn decompress<'a>(
        &'a mut self,
        compression: Compression,
        body: &'a [u8],
    ) -> Result<&'a [u8], BatchError> {
        self.trim();
        let output = &mut self.scratch;
        let outcome = match compression {
            Compression::None => return Ok(body),
            Compression::Gzip => self.gzip.get_or_insert_default().decompress(body, output),
            Compression::Snappy => snappy::decompress(body, output),
            Compression::Lz4 => lz4::decompress(body, output),
            Compression::Zstd => self.zstd.get_or_insert_default().decompress(body, output),
        };
        self.conclude(compression, outcome)
    }

    /// No batch has this, but other protocols' messages do.
    pub(crate) fn decompress_zlib(&mut self, body: &[u8]) -> Result<&[u8], BatchError> {
        self.trim();
        let outcome = self
            .gzip
            .get_or_insert_default()
            .decompress_zlib(body, &mut self.scratch);
        self.conclude(Compression::Gzip, outcome)
    }

    fn conclude(
        &self,
        compression: Compression,
        outcome: Result<(), Fault>,
    ) -> Result<&[u8], BatchError> {
        let output = &self.scratch;
        match outcome {
            Ok(()) => Ok(output.filled()),
            Err(Fault::TooLarge) => Err(BatchError::DecompressedTooLarge {
                limit: output.limit(),
            }),
            Err(Fault::Invalid(reason)) => Err(BatchError::Decompression {
                compression,
                reason,
            }),
        }
    }

    /// Forgets the last body, and frees the buffer if that body made it unusually large.
    pub(super) fn trim(&mut self) {
        self.scratch.reset();
    }
}

impl fmt::Debug for Decompressor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Decompressor")
            .field("decompressed_bytes_max", &self.scratch.limit())
            .finish_non_exhaustive()
    }
}

/// Why a body did not decompress.
#[derive(Debug, PartialEq, Eq)]
enum Fault {
    TooLarge,
    Invalid(&'static str),
}

const ENDS_EARLY: Fault = Fault::Invalid("it ends early");

impl From<Truncated> for Fault {
    fn from(_: Truncated) -> Self {
        ENDS_EARLY
    }
}

fn require(condition: bool, otherwise: &'static str) -> Result<(), Fault> {
    condition.then_some(()).ok_or(Fault::Invalid(otherwise))
}
