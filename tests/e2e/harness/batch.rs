//! Makes batches, sound and unsound, and reads fetched ones.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use corewood_wire::batch::{
    Batch, BatchBuilder, BatchError, Compression, Decompressor, HEADER_BYTES, batches,
};
use corewood_wire::{Offset, ProducerEpoch, ProducerId, Sequence, Timestamp};

use super::MIB;

/// Where the fields of a batch's header are.
pub mod position {
    pub const BASE_OFFSET: usize = 0;
    pub const LENGTH: usize = 8;
    pub const LEADER_EPOCH: usize = 12;
    pub const MAGIC: usize = 16;
    pub const CRC: usize = 17;
    pub const ATTRIBUTES: usize = 21;
    pub const LAST_OFFSET_DELTA: usize = 23;
    pub const MAX_TIMESTAMP: usize = 35;
    pub const RECORD_COUNT: usize = 57;
}

pub fn now() -> Timestamp {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    Timestamp(elapsed.as_millis().try_into().unwrap())
}

/// A record for each of `values`.
pub fn of(values: &[&str]) -> Bytes {
    compressed(Compression::None, values)
}

pub fn compressed(compression: Compression, values: &[&str]) -> Bytes {
    finish(BatchBuilder::new().compression(compression), values)
}

pub fn idempotent(id: ProducerId, epoch: i16, sequence: i32, values: &[&str]) -> Bytes {
    let (epoch, sequence) = (ProducerEpoch(epoch), Sequence(sequence));
    finish(BatchBuilder::new().producer(id, epoch, sequence), values)
}

fn finish(builder: &mut BatchBuilder, values: &[&str]) -> Bytes {
    let timestamp = now();
    for value in values {
        builder.push(timestamp, None, Some(value.as_bytes()));
    }
    builder.finish()
}

/// A record for each key. One without a value is a tombstone.
pub fn keyed(records: &[(&str, Option<&str>)]) -> Bytes {
    let mut builder = BatchBuilder::new();
    for (key, value) in records {
        builder.push(now(), Some(key.as_bytes()), value.map(str::as_bytes));
    }
    builder.finish()
}

/// One record whose value has `bytes` bytes.
pub fn sized(bytes: usize) -> Bytes {
    of(&[&"x".repeat(bytes)])
}

/// A record at each of `timestamps`.
pub fn timed(compression: Compression, timestamps: &[i64]) -> Bytes {
    let mut builder = BatchBuilder::new();
    for &timestamp in timestamps {
        builder.push(Timestamp(timestamp), None, Some(b"timed"));
    }
    builder.compression(compression).finish()
}

/// Overwrites some bytes, and makes the CRC right again.
pub fn edited(batch: &[u8], at: usize, bytes: &[u8]) -> Bytes {
    let mut batch = batch.to_vec();
    batch[at..][..bytes.len()].copy_from_slice(bytes);
    let crc = crc32c::crc32c(&batch[position::ATTRIBUTES..]);
    batch[position::CRC..][..4].copy_from_slice(&crc.to_be_bytes());
    batch.into()
}

/// Replaces the body with one said to have `compression`, under a right length and CRC.
pub fn with_body(batch: &[u8], compression: Compression, body: &[u8]) -> Bytes {
    let batch = [&batch[..HEADER_BYTES], body].concat();
    let length = i32::try_from(batch.len() - position::LEADER_EPOCH).unwrap();
    let batch = edited(&batch, position::LENGTH, &length.to_be_bytes());
    edited(&batch, position::ATTRIBUTES, &[0, compression as u8])
}

/// The batches in fetched bytes, with their CRCs checked. A broker may cut the last one short, and
/// then it is left out.
pub fn whole(records: &[u8]) -> Vec<Batch<'_>> {
    let complete = batches(records)
        .take_while(|batch| !matches!(batch, Err(BatchError::Truncated { .. })))
        .map(Result::unwrap);
    complete
        .inspect(|batch| batch.verify_crc().unwrap())
        .collect()
}

pub fn base_offsets(records: &[u8]) -> Vec<Offset> {
    let batches = whole(records).into_iter();
    batches.map(|batch| batch.header().base_offset()).collect()
}

/// A record that has been read, as text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Text {
    pub offset: i64,
    pub timestamp: i64,
    pub value: String,
    pub headers: BTreeMap<String, String>,
}

/// The records in fetched bytes, without markers.
pub fn texts(records: &[u8]) -> Vec<Text> {
    let text =
        |bytes: Option<&[u8]>| String::from_utf8(bytes.unwrap_or_default().to_vec()).unwrap();
    let (mut decompressor, mut texts) = (Decompressor::new(16 * MIB), Vec::new());
    for batch in whole(records).iter().filter(|it| !it.header().is_control()) {
        let records = batch
            .records(&mut decompressor)
            .unwrap()
            .map(Result::unwrap);
        texts.extend(records.map(|record| {
            Text {
                offset: record.offset.0,
                timestamp: record.timestamp.0,
                value: text(record.value),
                headers: record
                    .headers()
                    .map(|it| (text(Some(it.key)), text(it.value)))
                    .collect(),
            }
        }));
    }
    texts
}

/// The value of every record in fetched bytes.
pub fn values(records: &[u8]) -> Vec<String> {
    let mut decompressor = Decompressor::new(16 * MIB);
    let mut values = Vec::new();
    for batch in whole(records) {
        for record in batch.records(&mut decompressor).unwrap() {
            let value = record.unwrap().value.expect("no value is null");
            values.push(String::from_utf8(value.to_vec()).unwrap());
        }
    }
    values
}
