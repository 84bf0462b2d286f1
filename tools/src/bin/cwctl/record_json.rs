//! Writes a record as a line of JSON, from which `produce --jsonl` can make it again.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use corewood_wire::batch::{Record, RecordHeader};
use corewood_wire::{Offset, Timestamp};
use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use serde_json::Value;

#[derive(Serialize)]
pub struct RecordLine<'a> {
    topic: Option<&'a str>,
    partition: Option<i32>,
    offset: Offset,
    timestamp: Timestamp,
    #[serde(flatten)]
    data: Pair<'a>,
    headers: Vec<Pair<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    decoded: Option<Value>,
}

/// The key and value of a record or of a header.
#[derive(Debug)]
pub struct Pair<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
}

impl<'a> RecordLine<'a> {
    /// `origin` is the record's topic and partition, if they are known.
    pub fn new(origin: Option<(&'a str, i32)>, record: &Record<'a>) -> Self {
        let header = |RecordHeader { key, value }| Pair {
            key: Some(key),
            value,
        };
        let (topic, partition) = origin.unzip();
        Self {
            topic,
            partition,
            offset: record.offset,
            timestamp: record.timestamp,
            data: Pair {
                key: record.key,
                value: record.value,
            },
            headers: record.headers().map(header).collect(),
            decoded: None,
        }
    }

    /// Adds what the bytes of an internal record mean.
    pub fn with_decoded(self, decoded: Option<Value>) -> Self {
        Self { decoded, ..self }
    }

    pub fn write(&self, output: &mut impl Write) -> io::Result<()> {
        serde_json::to_writer(&mut *output, self)?;
        writeln!(output)
    }
}

impl Serialize for Pair<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(2))?;
        for (name, encoded_name, bytes) in [
            ("key", "key_base64", self.key),
            ("value", "value_base64", self.value),
        ] {
            let text = bytes.map(|bytes| str::from_utf8(bytes).map_err(|_| bytes));
            match text.transpose() {
                Ok(text) => map.serialize_entry(name, &text)?,
                Err(bytes) => map.serialize_entry(encoded_name, &BASE64_STANDARD.encode(bytes))?,
            }
        }
        map.end()
    }
}
