//! A message of a queue, whichever protocol it has come by, and how that is a record.
//!
//! The body is the value and the routing key is the key. Each header is a record header of its own
//! name. The exchange, the properties and the types of the headers are record headers whose names begin
//! with [`PREFIX`]. Any record can be read as a message.

mod properties;
mod table;
#[cfg(test)]
mod tests;
mod text;

use bytes::Bytes;
pub(crate) use properties::PROPERTIES;
pub use properties::{PERSISTENT, Properties, Property, TRANSIENT, USUAL_PRIORITY};
use serde::{Deserialize, Serialize};
pub(crate) use table::real_of_decimal;
pub use table::{
    Array, ArrayBuf, DEPTH_MAX, NAME_BYTES_MAX, Table, TableBuf, TableError, TableIndex, Value,
    Width,
};

use crate::batch::{BatchBuilder, Content, Record, RecordHeader, write_nullable};
use crate::{Timestamp, varint};

/// No header of a client's may begin so.
pub const PREFIX: &str = "corewood-";
const EXCHANGE: &str = "exchange";

/// The parts of a message.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Envelope<'a> {
    pub exchange: &'a str,
    pub routing_key: &'a str,
    pub properties: Properties<'a>,
    pub body: &'a [u8],
}

/// A record without a place. It goes between nodes and is stored, so its fields never change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// When its queue took it.
    pub time: Timestamp,
    content: Bytes,
}

/// What a queue has to know of a message.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Traits {
    pub body_bytes: usize,
    pub priority: Option<u8>,
    pub lifetime_ms: Option<u64>,
    /// A checksum of its group's name.
    pub group: Option<u32>,
    pub ends_group: bool,
}

impl Traits {
    pub fn of(record: &Record<'_>) -> Self {
        Self::read(record.content())
    }

    fn read(content: &[u8]) -> Self {
        fn number<T: std::str::FromStr>(header: RecordHeader<'_>) -> Option<T> {
            str::from_utf8(header.value?).ok()?.parse().ok()
        }
        let Content { value, headers, .. } = Content::read(content);
        let mut traits = Self {
            body_bytes: value.map_or(0, <[u8]>::len),
            ..Self::default()
        };
        for header in headers {
            match ours(header) {
                Some(name) if name == name_of(Property::Priority) => {
                    traits.priority = number(header)
                }
                Some(name) if name == name_of(Property::Expiration) => {
                    traits.lifetime_ms = number(header)
                }
                Some(name) if name == name_of(Property::Group) => {
                    traits.group = header.value.map(crc32c::crc32c)
                }
                Some(name) if name == name_of(Property::GroupSequence) => {
                    traits.ends_group = number::<i32>(header).is_some_and(|it| it < 0)
                }
                _ => {}
            }
        }
        traits
    }
}

fn name_of(property: Property) -> &'static [u8] {
    PROPERTIES[property as usize].2.as_bytes()
}

/// The rest of its name, if that has the prefix.
fn ours(header: RecordHeader<'_>) -> Option<&[u8]> {
    header.key.strip_prefix(PREFIX.as_bytes())
}

fn short_text(bytes: Option<&[u8]>) -> Option<&str> {
    str::from_utf8(bytes.filter(|it| it.len() <= NAME_BYTES_MAX)?).ok()
}

impl Message {
    /// Headers whose names have the prefix are left out.
    pub fn seal(envelope: &Envelope<'_>, time: Timestamp) -> Self {
        let headers = envelope
            .properties
            .headers()
            .entries()
            .filter(|it| !it.0.starts_with(PREFIX.as_bytes()));
        let types = Vec::from_iter(headers.clone().map(|it| it.1.letter()));
        let needs_types = types.is_empty() || types.iter().any(|letter| *letter != b'S');
        let own = PROPERTIES.iter().filter_map(|&(property, _, name)| {
            match envelope.properties[property]? {
                Value::Table(_) => needs_types.then_some((name, Value::Text(&types))),
                value => Some((name, value)),
            }
        });
        let own = own.chain(
            (!envelope.exchange.is_empty()).then_some((EXCHANGE, Value::text(envelope.exchange))),
        );

        let own_count = own.clone().count();
        let likely_bytes = envelope.routing_key.len()
            + envelope.properties.headers().as_bytes().len()
            + 48 * own_count;
        let mut content = Vec::with_capacity(16 + envelope.body.len() + likely_bytes);
        write_nullable(&mut content, Some(envelope.routing_key.as_bytes()));
        write_nullable(&mut content, Some(envelope.body));
        varint::write_signed(&mut content, (types.len() + own_count) as i64);
        for (name, value) in headers {
            write_nullable(&mut content, Some(name));
            write_nullable(&mut content, text::write(value).as_deref());
        }
        for (name, value) in own {
            varint::write_signed(&mut content, (PREFIX.len() + name.len()) as i64);
            content.extend_from_slice(PREFIX.as_bytes());
            content.extend_from_slice(name.as_bytes());
            write_nullable(&mut content, text::write(value).as_deref());
        }
        Self {
            content: content.into(),
            time,
        }
    }

    /// It shares no memory with the batch.
    pub fn copied(record: &Record<'_>) -> Self {
        Self {
            time: record.timestamp,
            content: Bytes::copy_from_slice(record.content()),
        }
    }

    pub fn push_to(&self, builder: &mut BatchBuilder) {
        builder.push_content(self.time, &self.content);
    }

    /// About as many bytes as it takes, in memory or in a batch.
    pub fn size(&self) -> usize {
        self.content.len()
    }

    pub fn traits(&self) -> Traits {
        Traits::read(&self.content)
    }

    /// Shares a part of what [`Self::open`] has given, such as the body.
    pub fn share(&self, part: &[u8]) -> Bytes {
        self.content.slice_ref(part)
    }

    /// The headers are made in `table`. A record whose key will not do has `other_key` as its routing key.
    /// A property that does not fit its type is left out, and such a header is text.
    pub fn open<'a>(&'a self, other_key: &'a str, table: &'a mut TableBuf) -> Envelope<'a> {
        let Content {
            key,
            value,
            headers,
        } = Content::read(&self.content);
        let mut envelope = Envelope {
            routing_key: short_text(key).unwrap_or(other_key),
            body: value.unwrap_or_default(),
            ..Envelope::default()
        };
        let (mut types, mut has_headers) = (&[][..], false);
        for header in headers.clone() {
            let (Some(name), value) = (ours(header), header.value) else {
                has_headers = true;
                continue;
            };
            match PROPERTIES.iter().find(|it| it.2.as_bytes() == name) {
                Some((Property::Headers, ..)) => {
                    (types, has_headers) = (value.unwrap_or_default(), true)
                }
                Some(&(property, letter, _)) => {
                    envelope.properties[property] = value.and_then(|it| text::read(letter, it));
                }
                None if name == EXCHANGE.as_bytes() => {
                    envelope.exchange = short_text(value).unwrap_or_default()
                }
                None => {}
            }
        }
        if has_headers {
            table.clear();
            for header in headers.filter(|it| ours(*it).is_none()) {
                let letter = types.split_off_first().copied().unwrap_or(b'S');
                let read = |bytes| text::read(letter, bytes).unwrap_or(Value::Text(bytes));
                table.push(header.key, header.value.map_or(Value::Void, read));
            }
            envelope.properties[Property::Headers] = Some(table.as_value());
        }
        envelope
    }
}
