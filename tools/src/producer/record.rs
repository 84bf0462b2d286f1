//! A record to write, and what a topic demands of one.

use corewood_wire::Timestamp;
use corewood_wire::batch::{BatchBuilder, RecordHeader};
use corewood_wire::headers::{self, DelayError};

use crate::Setting;

/// The most that Corewood lets a topic take. It also bounds our memory when Kafka allows more.
const BATCH_BYTES_MAX: usize = 64 << 20;
/// The most that the format adds to a record, and to each of its headers.
const RECORD_OVERHEAD_BYTES: usize = 36;
const HEADER_OVERHEAD_BYTES: usize = 10;

/// A record that is yet to be written.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NewRecord {
    /// `None` leaves the choice to the key or, without one, to the producer.
    pub partition: Option<i32>,
    pub timestamp: Timestamp,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<Header>,
}

/// A header of a [`NewRecord`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Header {
    pub key: Vec<u8>,
    pub value: Option<Vec<u8>>,
}

impl<'a> From<&'a Header> for RecordHeader<'a> {
    fn from(header: &'a Header) -> Self {
        Self {
            key: &header.key,
            value: header.value.as_deref(),
        }
    }
}

impl NewRecord {
    /// No less than the bytes that it takes in an uncompressed batch.
    pub fn size(&self) -> usize {
        let length = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
        let header = |of: &Header| HEADER_OVERHEAD_BYTES + of.key.len() + length(&of.value);
        let headers: usize = self.headers.iter().map(header).sum();
        RECORD_OVERHEAD_BYTES + length(&self.key) + length(&self.value) + headers
    }

    pub(super) fn add_to(&self, batch: &mut BatchBuilder) {
        let headers = self.headers.iter().map(RecordHeader::from);
        let (key, value) = (self.key.as_deref(), self.value.as_deref());
        batch.push_with_headers(self.timestamp, key, value, &Vec::from_iter(headers));
    }
}

/// Why a topic would refuse a record.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unfit {
    #[error("the topic has no partition {partition}; choose one from 0 to {}", count - 1)]
    Partition { partition: i32, count: i32 },

    #[error(
        "the record needs {size} bytes and the topic takes {limit}; shorten or compress it, or \
         raise the topic's max.message.bytes"
    )]
    TooLarge { size: usize, limit: usize },

    #[error("the record has no key, which a compacted topic needs; give it one")]
    Keyless,

    #[error(
        "timestamp {timestamp} is further ahead than the topic's message.timestamp.after.max.ms \
         allows; give it in milliseconds since 1970"
    )]
    Future { timestamp: Timestamp },

    #[error(transparent)]
    Delay(#[from] DelayError),
}

/// The settings by which a broker refuses a whole batch. Checking them first finds the very record
/// that is at fault, and spares its neighbours.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TopicRules {
    /// Otherwise the user may not read the settings, and these are the most lenient ones.
    pub are_known: bool,
    pub batch_bytes_max: usize,
    /// Otherwise the headers that ask for a delay mean nothing.
    pub holds_delayed: bool,
    needs_keys: bool,
    ahead_ms_max: i64,
}

impl TopicRules {
    pub(super) fn new(settings: &[Setting]) -> Self {
        let value = |name: &str| {
            let setting = settings.iter().find(|setting| setting.name == name);
            setting.and_then(|of| of.value.as_deref()).unwrap_or("")
        };
        let batch_bytes_max = value("max.message.bytes").parse().unwrap_or(usize::MAX);
        let ahead_ms_max = match value("message.timestamp.type") {
            "LogAppendTime" => None,
            _ => value("message.timestamp.after.max.ms").parse().ok(),
        };
        Self {
            are_known: !settings.is_empty(),
            batch_bytes_max: BATCH_BYTES_MAX.min(batch_bytes_max),
            holds_delayed: value("delayed.delivery.enable").eq_ignore_ascii_case("true"),
            needs_keys: value("cleanup.policy").contains("compact"),
            ahead_ms_max: ahead_ms_max.unwrap_or(i64::MAX),
        }
    }

    /// Checks all but the size, which is known only once the record is compressed.
    pub(super) fn admit(&self, record: &NewRecord, now: Timestamp) -> Result<(), Unfit> {
        let timestamp = record.timestamp;
        if self.holds_delayed {
            headers::due(record.headers.iter().map(RecordHeader::from), now)?;
        }
        if self.needs_keys && record.key.is_none() {
            Err(Unfit::Keyless)
        } else if timestamp.0.saturating_sub(now.0) > self.ahead_ms_max {
            Err(Unfit::Future { timestamp })
        } else {
            Ok(())
        }
    }
}
