//! The gate between a producer's bytes and the log.
//!
//! A stored batch is served as it is to every consumer, so one that a consumer cannot read would
//! block its partition for good. Hence every record is walked, compressed or not.
//!
//! We refuse four faults that Kafka lets through: stray bytes after the batch, offset deltas
//! that do not count up from 0, lengths below -1, and gzip in several members.

use bytes::{Buf, Bytes};
use zerocopy::IntoBytes;

use super::{Batch, BatchError, BatchHeader, Compression, Decompressor, HEADER_BYTES, RecordIter};
use crate::{LeaderEpoch, Offset, ProducerId, Timestamp};

/// What the topic and the request allow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rules {
    /// Counts the whole batch as it was sent.
    pub batch_bytes_max: usize,
    /// The latest timestamp that a record may have. Ignored with `log_append_time`.
    pub timestamp_max: Timestamp,
    /// False before Produce version 7.
    pub zstd_allowed: bool,
    /// The present time, if the topic replaces producers' timestamps with it.
    pub log_append_time: Option<Timestamp>,
}

/// A batch that [`Validator`] admitted. Its stored form is the header and then the body.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ValidBatch {
    /// A copy, so that it can change while the body is shared.
    header: BatchHeader,
    body: Bytes,
    first_keyless_index: Option<i32>,
}

impl ValidBatch {
    /// Takes the first batch off `run`, which the server has made or another replica has admitted.
    /// So only the checksum is checked.
    pub fn take_stored(run: &mut Bytes) -> Result<Self, BatchError> {
        let batch = Batch::parse(run)?;
        batch.verify_crc()?;
        let header = *batch.header();
        Ok(Self {
            body: run.split_to(header.size()).slice(HEADER_BYTES..),
            first_keyless_index: None,
            header,
        })
    }

    pub fn header(&self) -> &BatchHeader {
        &self.header
    }

    /// What follows the header: a slice of the producer's own bytes.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// Its stored form, in one piece.
    pub fn to_bytes(&self) -> Bytes {
        [self.header.as_bytes(), &self.body].concat().into()
    }

    /// Has the batch say that its records got their time from the log, at `now`.
    pub fn set_log_append_time(&mut self, now: Timestamp) {
        self.header.set_log_append_time(now);
    }

    /// The bytes in the header and the body.
    pub fn size(&self) -> usize {
        self.header.size()
    }

    /// Gives the batch its place in a log.
    pub fn stamp(&mut self, base_offset: Offset, leader_epoch: LeaderEpoch) {
        self.header.stamp(base_offset, leader_epoch);
    }

    /// Copies the body, so that it no longer keeps the buffer that it arrived in.
    pub fn detach(&mut self) {
        self.body = Bytes::copy_from_slice(&self.body);
    }

    /// The further check that a compacted topic needs. It reads no record again.
    pub fn require_keys(&self) -> Result<(), BatchError> {
        match self.first_keyless_index {
            Some(index) => Err(BatchError::MissingKey { index }),
            None => Ok(()),
        }
    }
}

/// Checks batches and looks inside them. Keep one for each core, since it reuses its memory.
#[derive(Debug)]
pub struct Validator {
    decompressor: Decompressor,
}

impl Validator {
    /// Makes one that refuses a batch whose body expands past `decompressed_bytes_max`.
    pub fn new(decompressed_bytes_max: usize) -> Self {
        Self {
            decompressor: Decompressor::new(decompressed_bytes_max),
        }
    }

    /// Admits the records that a Produce request holds for one partition.
    pub fn validate(
        &mut self,
        mut records: Bytes,
        rules: &Rules,
    ) -> Result<ValidBatch, BatchError> {
        let batch = Batch::parse(&records)?;
        check_envelope(batch.header(), records.len(), rules)?;
        batch.verify_crc()?;
        check_claims(batch.header(), rules)?;

        // The topic decides whose timestamps count, so the walk must see the producer's own.
        let mut header = *batch.header();
        header.clear_log_append_time();
        let summary = self.check_records(&header, batch.body(), rules);
        self.decompressor.trim();
        let summary = summary?;

        match rules.log_append_time {
            Some(now) => header.set_log_append_time(now),
            // Retention and lookup by time trust this field, and some clients leave it at -1.
            None => header.set_max_timestamp(summary.max_timestamp),
        }
        records.advance(HEADER_BYTES);
        Ok(ValidBatch {
            header,
            body: records,
            first_keyless_index: summary.first_keyless_index,
        })
    }

    /// Lends the memory for reading compressed batches.
    pub fn with_decompressor<T>(&mut self, read: impl FnOnce(&mut Decompressor) -> T) -> T {
        let outcome = read(&mut self.decompressor);
        self.decompressor.trim();
        outcome
    }

    /// Gives `batch` with its body in the codec `wanted`, in which it must be no larger than
    /// `batch_bytes_max`.
    pub fn recompress(
        &mut self,
        batch: ValidBatch,
        wanted: Compression,
        batch_bytes_max: usize,
    ) -> Result<ValidBatch, BatchError> {
        let (mut header, sent) = (batch.header, batch.header.compression()?);
        if sent == wanted {
            return Ok(batch);
        }
        let records = self.decompressor.decompress(sent, &batch.body)?;
        let body = wanted.compress_within(records, batch_bytes_max.saturating_sub(HEADER_BYTES));
        self.decompressor.trim();
        let body = body.ok_or(BatchError::RecompressedTooLarge {
            compression: wanted,
            limit: batch_bytes_max,
        })?;
        header.set_body(&body, wanted, header.record_count());
        Ok(ValidBatch {
            body: body.into(),
            header,
            ..batch
        })
    }

    /// Finds, in a stored batch, the lowest offset from `from` on whose timestamp is `timestamp` or
    /// later.
    pub fn first_record_at_or_after(
        &mut self,
        batch: Batch<'_>,
        from: Offset,
        timestamp: Timestamp,
    ) -> Result<Option<(Offset, Timestamp)>, BatchError> {
        if batch.header().max_timestamp() < timestamp {
            return Ok(None);
        }
        let found = batch.records(&mut self.decompressor).and_then(|records| {
            for record in records {
                let record = record?;
                if record.offset >= from && record.timestamp >= timestamp {
                    return Ok(Some((record.offset, record.timestamp)));
                }
            }
            Ok(None)
        });
        self.decompressor.trim();
        found
    }

    fn check_records(
        &mut self,
        header: &BatchHeader,
        body: &[u8],
        rules: &Rules,
    ) -> Result<Summary, BatchError> {
        let limit = match rules.log_append_time {
            Some(_) => Timestamp(i64::MAX),
            None => rules.timestamp_max,
        };
        let mut summary = Summary {
            max_timestamp: Timestamp::NONE,
            first_keyless_index: None,
        };
        let records = self.decompressor.decompress(header.compression()?, body)?;
        for (record, index) in RecordIter::new(header, records).zip(0..) {
            let record = record?;
            // The base offset is known to be 0, so an offset is its own delta.
            if record.offset.0 != i64::from(index) {
                let found = record.offset.0;
                return Err(BatchError::OffsetDelta { index, found });
            }
            if record.timestamp > limit {
                return Err(BatchError::TimestampTooLate {
                    index,
                    found: record.timestamp,
                    limit,
                });
            }
            summary.max_timestamp = summary.max_timestamp.max(record.timestamp);
            if record.key.is_none() {
                summary.first_keyless_index.get_or_insert(index);
            }
        }
        Ok(summary)
    }
}

/// What only a walk of the records can tell.
struct Summary {
    max_timestamp: Timestamp,
    first_keyless_index: Option<i32>,
}

/// The checks that Kafka makes before the CRC, in its order, since the first fault picks the code.
fn check_envelope(
    header: &BatchHeader,
    sent_bytes: usize,
    rules: &Rules,
) -> Result<(), BatchError> {
    let size = header.size();
    if !rules.zstd_allowed && header.compression() == Ok(Compression::Zstd) {
        return Err(BatchError::ZstdNotAllowed);
    }
    if sent_bytes > size {
        let extra = sent_bytes - size;
        return Err(BatchError::TrailingBytes { extra });
    }
    if header.base_offset() != Offset(0) {
        let found = header.base_offset();
        return Err(BatchError::BaseOffset { found });
    }
    if size > rules.batch_bytes_max {
        let limit = rules.batch_bytes_max;
        return Err(BatchError::TooLarge { size, limit });
    }
    Ok(())
}

/// Checks the fields that the CRC has shown to be as the producer meant them.
fn check_claims(header: &BatchHeader, rules: &Rules) -> Result<(), BatchError> {
    if header.last_offset_delta().checked_add(1) != Some(header.record_count()) {
        return Err(BatchError::OffsetRange {
            count: header.record_count(),
            last_offset_delta: header.last_offset_delta(),
        });
    }
    if header.is_control() {
        return Err(BatchError::Control);
    }
    if header.producer_id() == ProducerId::RELEASER {
        return Err(BatchError::ReservedProducer);
    }
    if header.producer_id().0 >= 0 && header.base_sequence().0 < 0 {
        return Err(BatchError::NegativeSequence {
            producer_id: header.producer_id(),
            sequence: header.base_sequence(),
        });
    }
    // Kafka refuses the flag only where it would set it. Elsewhere it clears it, as we do.
    if header.is_log_append_time() && rules.log_append_time.is_some() {
        return Err(BatchError::LogAppendTime);
    }
    Ok(())
}
