//! Gets a message back out of its dead letter.

use corewood_tools::{Header, NewRecord, Unfit};
use corewood_wire::Timestamp;
use corewood_wire::batch::{Record, RecordHeader};
use corewood_wire::headers::{self, dead_letter};

/// Why a letter cannot go back.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("its headers do not say which partition it is from")]
    NoOrigin,

    #[error("it has no copy of the message, which was at offset {offset} of {topic}-{partition}")]
    NoContent {
        topic: String,
        partition: i32,
        offset: String,
    },

    #[error("it is from {topic}-{partition}, which no longer exists")]
    OriginGone { topic: String, partition: i32 },

    #[error(transparent)]
    Unfit(Unfit),
}

/// A message, and where it came from.
#[derive(Debug, PartialEq, Eq)]
pub struct Letter<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub message: NewRecord,
}

/// Several queues may share a topic for their letters, and anyone can write to it.
pub fn is_of(queue: &str, record: &Record<'_>) -> bool {
    text(record, dead_letter::GROUP) == Some(queue)
}

impl<'a> Letter<'a> {
    /// The message gets the time `now`, since retention might take it at once with its old one.
    pub fn open(record: &Record<'a>, now: Timestamp) -> Result<Self, Obstacle> {
        let topic = text(record, dead_letter::TOPIC).filter(|name| crate::cli::name(name).is_ok());
        let partition = text(record, dead_letter::PARTITION).and_then(|text| text.parse().ok());
        let (topic, partition) = topic.zip(partition).ok_or(Obstacle::NoOrigin)?;
        let is_own = |header: &RecordHeader<'_>| {
            !header.key.starts_with(dead_letter::PREFIX.as_bytes())
                && headers::delay_named(header.key).is_none()
        };
        let headers = record.headers().filter(is_own).map(|header| Header {
            key: header.key.into(),
            value: header.value.map(Vec::from),
        });
        let message = NewRecord {
            partition: Some(partition),
            timestamp: now,
            key: record.key.map(Vec::from),
            value: record.value.map(Vec::from),
            headers: headers.collect(),
        };
        if message.key.is_none() && message.value.is_none() && message.headers.is_empty() {
            return Err(Obstacle::NoContent {
                topic: topic.to_owned(),
                offset: text(record, dead_letter::OFFSET).unwrap_or("?").to_owned(),
                partition,
            });
        }
        Ok(Self {
            topic,
            partition,
            message,
        })
    }

    pub fn origin_gone(&self) -> Obstacle {
        Obstacle::OriginGone {
            topic: self.topic.to_owned(),
            partition: self.partition,
        }
    }
}

fn text<'a>(record: &Record<'a>, name: &str) -> Option<&'a str> {
    let named = record.headers().filter(|of| of.key == name.as_bytes());
    str::from_utf8(named.last()?.value?).ok()
}
