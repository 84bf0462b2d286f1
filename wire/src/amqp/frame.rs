//! Frames: a type, a channel, a size, the payload, and one byte that marks the end.
//!
//! A message is a method, then a header with its size and properties, and then its body in any number
//! of frames. Those of other channels may come between them.

use super::fields::{Reader, Writer};
use super::{DecodeError, Method};
use crate::message::{PROPERTIES, Properties, Property, Value, Width};

/// What a client sends first, and a server answers if that was anything else.
pub const GREETING: [u8; 8] = *b"AMQP\x00\x00\x09\x01";
/// What comes before the four bytes of a frame's size.
pub const LEAD_BYTES: usize = 3;
/// What a frame has beside its payload. Limits on frames count it.
pub const FRAME_OVERHEAD_BYTES: usize = LEAD_BYTES + 4 + 1;
/// Every peer takes frames of this size.
pub const FRAME_BYTES_MIN: usize = 4096;

const METHOD: u8 = 1;
const HEADER: u8 = 2;
const BODY: u8 = 3;
const HEARTBEAT: u8 = 8;
const END: u8 = 0xce;
/// The only class that has content.
const BASIC: u16 = 60;
const PROPERTY_COUNT: usize = Property::ClusterId as usize + 1;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Frame<'a> {
    pub channel: u16,
    pub payload: Payload<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Payload<'a> {
    Method(Method<'a>),
    /// The size of the body, and what [`Properties::decode`] takes.
    Header(u64, &'a [u8]),
    Body(&'a [u8]),
    Heartbeat,
}

impl<'a> Frame<'a> {
    /// The size of the frame that `input` begins with, if there is enough to tell.
    pub fn size(input: &[u8]) -> Option<usize> {
        let size = input.get(LEAD_BYTES..)?.first_chunk()?;
        Some(u32::from_be_bytes(*size) as usize + FRAME_OVERHEAD_BYTES)
    }

    /// Whether the frame that begins with `head` is a part of a body.
    pub fn is_body(head: &[u8]) -> bool {
        head.first() == Some(&BODY)
    }

    /// From exactly one frame.
    pub fn decode(frame: &'a [u8]) -> Result<Self, DecodeError> {
        let (&[kind, high, low, _, _, _, _, ref payload @ .., END], true) =
            (frame, Self::size(frame) == Some(frame.len()))
        else {
            return Err(DecodeError::BadEnd);
        };
        let payload = match kind {
            METHOD => Payload::Method(Method::decode(payload)?),
            HEADER => {
                let (front, properties) =
                    payload.split_at_checked(12).ok_or(DecodeError::WrongSize)?;
                let mut front = Reader::new(front);
                let (BASIC, _weight) = (front.read()?, front.read::<u16>()?) else {
                    return Err(DecodeError::UnknownContent);
                };
                Payload::Header(front.read()?, properties)
            }
            BODY => Payload::Body(payload),
            HEARTBEAT => Payload::Heartbeat,
            _ => return Err(DecodeError::UnknownFrame(kind)),
        };
        Ok(Self {
            channel: u16::from_be_bytes([high, low]),
            payload,
        })
    }

    pub fn put_heartbeat(output: &mut Vec<u8>) {
        put(output, HEARTBEAT, 0, |_| {});
    }
}

fn put_front(output: &mut Vec<u8>, kind: u8, channel: u16, size: usize) {
    let mut writer = Writer::new(output);
    writer.write(kind);
    writer.write(channel);
    writer.write(size as u32);
}

/// Begins a frame for `size` bytes of a body, which the caller sends. [`put_end`] follows those.
pub fn put_body_front(output: &mut Vec<u8>, channel: u16, size: usize) {
    put_front(output, BODY, channel, size);
}

pub fn put_end(output: &mut Vec<u8>) {
    output.push(END);
}

fn put(output: &mut Vec<u8>, kind: u8, channel: u16, fill: impl FnOnce(&mut Writer<'_>)) {
    put_front(output, kind, channel, 0);
    let start = output.len();
    fill(&mut Writer::new(output));
    let size = (output.len() - start) as u32;
    output[start - 4..start].copy_from_slice(&size.to_be_bytes());
    put_end(output);
}

impl Method<'_> {
    /// As a frame.
    pub fn put(&self, output: &mut Vec<u8>, channel: u16) {
        put(output, METHOD, channel, |writer| self.encode(writer));
    }
}

/// In frames of at most `frame_bytes_max`. An empty body has none.
pub fn put_body(output: &mut Vec<u8>, channel: u16, body: &[u8], frame_bytes_max: usize) {
    for part in body.chunks(frame_bytes_max - FRAME_OVERHEAD_BYTES) {
        put_body_front(output, channel, part.len());
        output.extend_from_slice(part);
        put_end(output);
    }
}

/// The first property has the highest bit.
fn flag(index: usize) -> u16 {
    0x8000 >> index
}

pub fn put_header(
    output: &mut Vec<u8>,
    channel: u16,
    body_bytes: usize,
    properties: &Properties<'_>,
) {
    // Another protocol's text may be too long for this one.
    let fits =
        |value: &Value<'_>| !matches!(value, Value::Text(text) if text.len() > u8::MAX.into());
    let given = PROPERTIES[..PROPERTY_COUNT]
        .iter()
        .filter_map(|it| Some((it.0, properties[it.0].filter(fits)?)));
    put(output, HEADER, channel, |writer| {
        writer.write(BASIC);
        writer.write(0_u16);
        writer.write(body_bytes as u64);
        writer.write(given.clone().map(|it| flag(it.0 as usize)).sum::<u16>());
        for (property, value) in given {
            match value {
                Value::Text(text) => writer.short(text),
                Value::Table(table) => writer.write(table),
                Value::Integer(_, octet) => writer.write(octet as u8),
                Value::Time(seconds) => writer.write(seconds),
                _ => unreachable!("{property:?} has a value of another type"),
            }
        }
    });
}

impl<'a> Properties<'a> {
    /// From a content header.
    pub fn decode(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let (mut reader, mut properties) = (Reader::new(bytes), Self::default());
        let flags = reader.read::<u16>()?;
        if flags % flag(PROPERTY_COUNT - 1) != 0 {
            return Err(DecodeError::UnknownContent);
        }
        for (property, letter, _) in PROPERTIES
            .into_iter()
            .take(PROPERTY_COUNT)
            .filter(|it| flags & flag(it.0 as usize) != 0)
        {
            properties[property] = Some(match letter {
                b'S' => Value::Text(reader.short()?),
                b'F' => Value::Table(reader.read()?),
                b'T' => Value::Time(reader.read()?),
                _ => Value::Integer(Width::U8, reader.read::<u8>()?.into()),
            });
        }
        reader.finish().map(|()| properties)
    }
}
