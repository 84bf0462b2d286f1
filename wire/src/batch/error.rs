//! What can be wrong with a batch.

use super::Compression;
use crate::headers::DelayError;
use crate::kafka::ErrorCode;
use crate::{Offset, ProducerId, Sequence, Timestamp};

/// Why a batch cannot be read or admitted. An `index` counts the batch's records from 0.
///
/// The faults that stored bytes can also have give no advice on producers: the caller knows where
/// the bytes came from.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the batch is cut short: it needs {needed} bytes and only {available} are there")]
    Truncated { needed: usize, available: usize },

    #[error(
        "the batch has format {found}, not 2: it is damaged, or its client predates Kafka 0.11 \
         and needs upgrading"
    )]
    Magic { found: i8 },

    #[error("the batch is damaged: no batch can have length {found}")]
    Length { found: i32 },

    #[error("the batch is damaged: its last offset delta is negative ({found})")]
    LastOffsetDelta { found: i32 },

    #[error(
        "the batch is damaged: it carries CRC {stored:#010x} but its bytes give {computed:#010x}"
    )]
    Crc { stored: u32, computed: u32 },

    #[error("{extra} bytes follow the batch; send exactly one batch for each partition")]
    TrailingBytes { extra: usize },

    #[error(
        "the batch has {size} bytes and the limit is {limit}; send smaller batches or raise the \
         topic's max.message.bytes"
    )]
    TooLarge { size: usize, limit: usize },

    #[error(
        "with the topic's compression, {compression}, the batch has more than {limit} bytes; send \
         smaller batches or raise the topic's max.message.bytes"
    )]
    RecompressedTooLarge {
        compression: Compression,
        limit: usize,
    },

    #[error("the batch decompresses to more than {limit} bytes; send smaller batches")]
    DecompressedTooLarge { limit: usize },

    #[error("the batch names unknown compression {code}; use none, gzip, snappy, lz4 or zstd")]
    UnknownCompression { code: u16 },

    #[error("zstd needs Produce version 7 or later; upgrade the client or use another compression")]
    ZstdNotAllowed,

    #[error("the batch's body is not valid {compression}: {reason}")]
    Decompression {
        compression: Compression,
        reason: &'static str,
    },

    #[error("the batch has base offset {found}; send 0, since the broker assigns offsets")]
    BaseOffset { found: Offset },

    #[error(
        "the batch counts {count} records but its last offset delta is {last_offset_delta}; send \
         at least one record, and a delta of one less than the count"
    )]
    OffsetRange { count: i32, last_offset_delta: i32 },

    #[error("the batch has the control flag, which only a broker may set; clear it")]
    Control,

    #[error("the batch has the LogAppendTime flag, which only a broker may set; clear it")]
    LogAppendTime,

    #[error("producer {producer_id} sent sequence {sequence}; number its records from 0")]
    NegativeSequence {
        producer_id: ProducerId,
        sequence: Sequence,
    },

    #[error("the batch's body does not hold the {declared} records that its header counts")]
    RecordCount { declared: i32 },

    #[error("record {index} is malformed: its lengths do not agree with its bytes")]
    MalformedRecord { index: i32 },

    #[error("record {index} has offset delta {found}; number a batch's records 0, 1, 2 and so on")]
    OffsetDelta { index: i32, found: i64 },

    #[error(
        "record {index} has timestamp {found}, and the latest allowed is {limit}; check the \
         producer's clock, and that it counts milliseconds"
    )]
    TimestampTooLate {
        index: i32,
        found: Timestamp,
        limit: Timestamp,
    },

    #[error("record {index} has no key; give every record of a compacted topic one")]
    MissingKey { index: i32 },
    #[error("record {index} cannot be held: {error}")]
    Delay { index: i32, error: DelayError },
    #[error("a record with a delay cannot be part of a transaction; send it outside one")]
    DelayInTransaction,
    #[error(
        "the batch's delayed records take over {limit} bytes uncompressed; send smaller batches"
    )]
    TooMuchDelayed { limit: usize },
    #[error("the batch has the server's own producer id; get one with InitProducerId")]
    ReservedProducer,
}

impl BatchError {
    /// The code to answer a producer with.
    ///
    /// It is Kafka's, except that Kafka has only UNKNOWN_SERVER_ERROR for an unknown compression or
    /// a body that will not decompress. Those get a code that names the fault and, like Kafka's,
    /// stops the client from retrying.
    pub fn error_code(&self) -> ErrorCode {
        match self {
            Self::Magic { found: ..0 | 3.. } | Self::Length { .. } | Self::Crc { .. } => {
                ErrorCode::CORRUPT_MESSAGE
            }
            Self::TooLarge { .. }
            | Self::RecompressedTooLarge { .. }
            | Self::DecompressedTooLarge { .. }
            | Self::TooMuchDelayed { .. } => ErrorCode::MESSAGE_TOO_LARGE,
            Self::UnknownCompression { .. } | Self::ZstdNotAllowed => {
                ErrorCode::UNSUPPORTED_COMPRESSION_TYPE
            }
            Self::LogAppendTime | Self::TimestampTooLate { .. } => ErrorCode::INVALID_TIMESTAMP,
            Self::Truncated { .. }
            | Self::Magic { .. }
            | Self::LastOffsetDelta { .. }
            | Self::TrailingBytes { .. }
            | Self::Decompression { .. }
            | Self::BaseOffset { .. }
            | Self::OffsetRange { .. }
            | Self::Control
            | Self::NegativeSequence { .. }
            | Self::RecordCount { .. }
            | Self::MalformedRecord { .. }
            | Self::OffsetDelta { .. }
            | Self::MissingKey { .. }
            | Self::Delay { .. }
            | Self::DelayInTransaction
            | Self::ReservedProducer => ErrorCode::INVALID_RECORD,
        }
    }
}
