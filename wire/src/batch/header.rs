//! The fixed part at the front of every batch. All fields are big-endian.
//!
//! ```text
//!  0  base offset        i64  \
//!  8  length             i32   | Outside the CRC, so that a broker can give a batch its place
//! 12  leader epoch       i32   | in a log without reading it. Damage here must be found by
//! 16  magic              i8    | other means. The length counts the bytes after itself.
//! 17  CRC-32C            u32  /
//! 21  attributes         u16  \
//! 23  last offset delta  i32   |
//! 27  base timestamp     i64   |
//! 35  max timestamp      i64   |
//! 43  producer id        i64   | Inside the CRC.
//! 51  producer epoch     i16   |
//! 53  base sequence      i32   |
//! 57  record count       i32   |
//! 61  body                    /  The records, compressed as a whole or not at all.
//! ```

use std::mem::offset_of;

use zerocopy::big_endian::{I16, I32, I64, U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{BatchError, Compression, checksum};
use crate::{
    LeaderEpoch, Offset, ProducerEpoch, ProducerId, ProducerIdentity, Sequence, Timestamp,
};

/// The size of a [`BatchHeader`], and so of the smallest batch.
pub const HEADER_BYTES: usize = 61;
const _: () = assert!(size_of::<BatchHeader>() == HEADER_BYTES);

const MAGIC: i8 = 2;
const LENGTH_COUNTS_FROM: usize = offset_of!(BatchHeader, leader_epoch);
const CRC_COVERS_FROM: usize = offset_of!(BatchHeader, attributes);
const LENGTH_MIN: i32 = (HEADER_BYTES - LENGTH_COUNTS_FROM) as i32;
/// The whole batch has to fit the `i32` that counts a message's records.
const LENGTH_MAX: i32 = i32::MAX - LENGTH_COUNTS_FROM as i32;

const COMPRESSION_MASK: u16 = 0b111;
const LOG_APPEND_TIME: u16 = 1 << 3;
const TRANSACTIONAL: u16 = 1 << 4;
const CONTROL: u16 = 1 << 5;

/// A batch's header, read in place. No getter panics, whatever the bytes are.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned,
)]
#[repr(C)]
pub struct BatchHeader {
    base_offset: I64,
    length: I32,
    leader_epoch: I32,
    magic: i8,
    crc: U32,
    attributes: U16,
    last_offset_delta: I32,
    base_timestamp: I64,
    max_timestamp: I64,
    producer_id: I64,
    producer_epoch: I16,
    base_sequence: I32,
    record_count: I32,
}

impl BatchHeader {
    /// Reads the header that `bytes` start with. The body need not follow.
    pub fn parse(bytes: &[u8]) -> Result<&Self, BatchError> {
        // Older formats keep their magic in the same place but can be shorter than this header.
        // Looking here first has them reported for what they are.
        if let Some(magic) = bytes.get(offset_of!(Self, magic))
            && magic.cast_signed() != MAGIC
        {
            return Err(BatchError::Magic {
                found: magic.cast_signed(),
            });
        }
        let (header, _) = Self::ref_from_prefix(bytes).map_err(|_| BatchError::Truncated {
            needed: HEADER_BYTES,
            available: bytes.len(),
        })?;
        let length = header.length.get();
        if !(LENGTH_MIN..=LENGTH_MAX).contains(&length) {
            return Err(BatchError::Length { found: length });
        }
        match header.last_offset_delta() {
            found @ ..0 => Err(BatchError::LastOffsetDelta { found }),
            0.. => Ok(header),
        }
    }

    /// The header that a producer without an id puts before `body`.
    pub(super) fn for_body(
        body: &[u8],
        compression: Compression,
        record_count: i32,
        base_timestamp: Timestamp,
        max_timestamp: Timestamp,
    ) -> Self {
        let mut header = Self {
            base_offset: I64::ZERO,
            length: I32::ZERO,
            leader_epoch: LeaderEpoch::NONE.0.into(),
            magic: MAGIC,
            crc: U32::ZERO,
            attributes: U16::ZERO,
            last_offset_delta: (record_count - 1).max(0).into(),
            base_timestamp: base_timestamp.0.into(),
            max_timestamp: max_timestamp.0.into(),
            producer_id: ProducerId::NONE.0.into(),
            producer_epoch: ProducerEpoch::NONE.0.into(),
            base_sequence: Sequence::NONE.0.into(),
            record_count: I32::ZERO,
        };
        header.set_body(body, compression, record_count);
        header
    }

    /// Makes this the header of another body, with a CRC computed afresh.
    pub(super) fn set_body(&mut self, body: &[u8], compression: Compression, record_count: i32) {
        let length = i32::try_from(LENGTH_MIN as usize + body.len());
        self.length = length.expect("a batch is smaller than 2 GiB").into();
        self.attributes = (self.attributes & !COMPRESSION_MASK) | compression as u16;
        self.record_count = record_count.into();
        self.crc = crc32c::crc32c_append(crc32c::crc32c(self.covered()), body).into();
    }

    pub fn base_offset(&self) -> Offset {
        Offset(self.base_offset.get())
    }

    /// The last offset that the batch spans. Compaction may have removed the record there.
    pub fn last_offset(&self) -> Offset {
        let delta = self.last_offset_delta().into();
        Offset(self.base_offset.get().saturating_add(delta))
    }

    /// The offset just after the batch.
    pub fn end_offset(&self) -> Offset {
        Offset(self.last_offset().0.saturating_add(1))
    }

    pub fn last_offset_delta(&self) -> i32 {
        self.last_offset_delta.get()
    }

    /// The bytes in the whole batch. Never less than [`HEADER_BYTES`], so a scan always advances.
    pub fn size(&self) -> usize {
        LENGTH_COUNTS_FROM + self.length.get().max(LENGTH_MIN) as usize
    }

    pub fn leader_epoch(&self) -> LeaderEpoch {
        LeaderEpoch(self.leader_epoch.get())
    }

    pub fn crc(&self) -> u32 {
        self.crc.get()
    }

    pub fn compression(&self) -> Result<Compression, BatchError> {
        let code = self.attributes.get() & COMPRESSION_MASK;
        Compression::ALL
            .into_iter()
            .find(|&compression| compression as u16 == code)
            .ok_or(BatchError::UnknownCompression { code })
    }

    /// Whether the batch holds a broker's marker, such as a commit, instead of a client's records.
    pub fn is_control(&self) -> bool {
        self.attributes.get() & CONTROL != 0
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes.get() & TRANSACTIONAL != 0
    }

    /// Whether [`Self::max_timestamp`] stands in for the timestamp of every record.
    pub fn is_log_append_time(&self) -> bool {
        self.attributes.get() & LOG_APPEND_TIME != 0
    }

    /// What the records' timestamp deltas count from. Not necessarily the earliest timestamp.
    pub fn base_timestamp(&self) -> Timestamp {
        Timestamp(self.base_timestamp.get())
    }

    pub fn max_timestamp(&self) -> Timestamp {
        Timestamp(self.max_timestamp.get())
    }

    /// Negative unless the producer is idempotent.
    pub fn producer_id(&self) -> ProducerId {
        ProducerId(self.producer_id.get())
    }

    pub fn producer_epoch(&self) -> ProducerEpoch {
        ProducerEpoch(self.producer_epoch.get())
    }

    pub fn producer(&self) -> ProducerIdentity {
        ProducerIdentity::new(self.producer_id(), self.producer_epoch())
    }

    pub fn base_sequence(&self) -> Sequence {
        Sequence(self.base_sequence.get())
    }

    /// The sequence at [`Self::last_offset`], or none if the batch has no sequences.
    pub fn last_sequence(&self) -> Sequence {
        match self.base_sequence() {
            Sequence(..0) => Sequence::NONE,
            base => base.advance(self.last_offset_delta()),
        }
    }

    pub fn record_count(&self) -> i32 {
        self.record_count.get()
    }

    /// Gives the batch its place in a log. The CRC covers neither field.
    pub fn stamp(&mut self, base_offset: Offset, leader_epoch: LeaderEpoch) {
        self.base_offset = base_offset.0.into();
        self.leader_epoch = leader_epoch.0.into();
    }

    pub(super) fn set_producer(&mut self, id: ProducerId, epoch: ProducerEpoch, base: Sequence) {
        self.edit_covered(|header| {
            header.producer_id = id.0.into();
            header.producer_epoch = epoch.0.into();
            header.base_sequence = base.0.into();
        });
    }

    pub(super) fn set_transactional(&mut self) {
        self.edit_covered(|header| header.attributes |= TRANSACTIONAL);
    }

    pub(super) fn set_control(&mut self) {
        self.edit_covered(|header| header.attributes |= CONTROL);
    }

    pub(super) fn set_max_timestamp(&mut self, timestamp: Timestamp) {
        self.edit_covered(|header| header.max_timestamp = timestamp.0.into());
    }

    pub(super) fn set_log_append_time(&mut self, now: Timestamp) {
        self.edit_covered(|header| {
            header.attributes |= LOG_APPEND_TIME;
            header.max_timestamp = now.0.into();
        });
    }

    pub(super) fn clear_log_append_time(&mut self) {
        self.edit_covered(|header| header.attributes &= !LOG_APPEND_TIME);
    }

    /// Leaves a right CRC right and a wrong one wrong, so an edit cannot hide damage to the body.
    fn edit_covered(&mut self, edit: impl FnOnce(&mut Self)) {
        let old = *self;
        edit(self);
        if *self != old {
            let body_bytes = self.size() - HEADER_BYTES;
            let crc =
                checksum::replace_prefix(old.crc(), old.covered(), self.covered(), body_bytes);
            self.crc = crc.into();
        }
    }

    /// The part of the header that the CRC covers.
    pub fn covered(&self) -> &[u8] {
        &self.as_bytes()[CRC_COVERS_FROM..]
    }
}
