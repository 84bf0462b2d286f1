//! Makes batches as a producer does.

use bytes::Bytes;
use zerocopy::IntoBytes;

use super::{BatchHeader, Compression, HEADER_BYTES, RecordHeader};
use crate::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, Sequence, Timestamp, varint};

/// Collects records into a batch with base offset 0.
#[derive(Debug, Clone, Default)]
pub struct BatchBuilder {
    producer: Option<(ProducerId, ProducerEpoch, Sequence)>,
    is_transactional: bool,
    compression: Compression,
    record_count: i32,
    /// The first record's timestamp and the latest one, once there is a record.
    timestamps: Option<(Timestamp, Timestamp)>,
    records: Vec<u8>,
    /// These hold a record until its length, which goes first, is known.
    front: Vec<u8>,
    content: Vec<u8>,
}

impl BatchBuilder {
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes the batch idempotent. `base` is the sequence of its first record.
    pub fn producer(&mut self, id: ProducerId, epoch: ProducerEpoch, base: Sequence) -> &mut Self {
        self.producer = Some((id, epoch, base));
        self
    }

    /// Makes the batch a part of its producer's transaction.
    pub fn transactional(&mut self) -> &mut Self {
        self.is_transactional = true;
        self
    }

    pub fn compression(&mut self, compression: Compression) -> &mut Self {
        self.compression = compression;
        self
    }

    pub fn push(
        &mut self,
        timestamp: Timestamp,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> &mut Self {
        self.push_with_headers(timestamp, key, value, &[])
    }

    pub fn push_with_headers(
        &mut self,
        timestamp: Timestamp,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[RecordHeader<'_>],
    ) -> &mut Self {
        let mut content = std::mem::take(&mut self.content);
        content.clear();
        write_nullable(&mut content, key);
        write_nullable(&mut content, value);
        varint::write_signed(&mut content, headers.len() as i64);
        for header in headers {
            write_nullable(&mut content, Some(header.key));
            write_nullable(&mut content, header.value);
        }
        self.push_content(timestamp, &content);
        self.content = content;
        self
    }

    /// Takes a key, a value and headers that are encoded already.
    pub(crate) fn push_content(&mut self, timestamp: Timestamp, content: &[u8]) {
        let (base, max) = self.timestamps.get_or_insert((timestamp, timestamp));
        *max = timestamp.max(*max);

        let (front, attributes) = (&mut self.front, 0);
        front.clear();
        front.push(attributes);
        varint::write_signed(front, timestamp.0.wrapping_sub(base.0));
        varint::write_signed(front, self.record_count.into());
        varint::write_signed(&mut self.records, (front.len() + content.len()) as i64);
        self.records.extend_from_slice(front);
        self.records.extend_from_slice(content);
        self.record_count += 1;
    }

    /// The records pushed since the last [`Self::finish`].
    pub fn record_count(&self) -> i32 {
        self.record_count
    }

    /// The bytes that the batch would have now, were it not compressed.
    pub fn uncompressed_size(&self) -> usize {
        HEADER_BYTES + self.records.len()
    }

    /// Gives the batch and starts the next, with the same compression and the next sequence.
    ///
    /// # Panics
    ///
    /// If the batch reaches 2 GiB, which the format cannot express.
    pub fn finish(&mut self) -> Bytes {
        let mut batch = vec![0; HEADER_BYTES];
        self.compression.compress(&self.records, &mut batch);
        self.records.clear();
        let count = std::mem::take(&mut self.record_count);
        let timestamps = self.timestamps.take();
        let (base, max) = timestamps.unwrap_or((Timestamp::NONE, Timestamp::NONE));

        let (front, body) = batch.split_at_mut(HEADER_BYTES);
        let mut header = BatchHeader::for_body(body, self.compression, count, base, max);
        if let Some((id, epoch, sequence)) = &mut self.producer {
            header.set_producer(*id, *epoch, *sequence);
            *sequence = sequence.advance(count);
        }
        if self.is_transactional {
            header.set_transactional();
        }
        front.copy_from_slice(header.as_bytes());
        batch.into()
    }
}

/// A stored batch without records, which takes a consumer past `span` offsets.
pub fn placeholder(base_offset: Offset, span: i32, epoch: LeaderEpoch) -> [u8; HEADER_BYTES] {
    let (none, never) = (Compression::None, Timestamp::NONE);
    let mut header = BatchHeader::for_body(&[], none, span, never, never);
    header.set_body(&[], none, 0);
    header.stamp(base_offset, epoch);
    zerocopy::transmute!(header)
}

pub(crate) fn write_nullable(output: &mut Vec<u8>, bytes: Option<&[u8]>) {
    varint::write_signed(output, bytes.map_or(-1, |bytes| bytes.len() as i64));
    output.extend_from_slice(bytes.unwrap_or_default());
}
