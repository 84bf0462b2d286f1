//! Messages. A host is an IP address and an i32 port, and every other number without a size is i32.
//!
//! ```text
//! in a batch  size  magic  CRC  flag  body length  body  properties length i16  properties
//! pulled      size  magic  CRC  queue  flag  offset i64  handle i64  system flag  born time i64
//!             born host  store time i64  store host  reconsume times  prepared offset i64
//!             body length  body  topic length u8  topic  properties length i16  properties
//! ```

use std::net::{IpAddr, SocketAddr};

use bytes::{Buf, BufMut};

use super::DecodeError;
use crate::batch::{BatchError, Compression, Decompressor};
use crate::counted::{put_counted, take, take_counted};
use crate::{Offset, Timestamp};

const MAGIC: u32 = 0xDAA3_20A7;
/// Bits of the system flag.
const IS_COMPRESSED: i32 = 1;
const CODEC: i32 = 0x700;
const BORN_ON_IPV6: i32 = 0x10;
const STORED_ON_IPV6: i32 = 0x20;

/// What a producer chooses of a message.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Content<'a> {
    /// The application's own number.
    pub flag: i32,
    pub body: &'a [u8],
    /// See [`properties`](super::properties).
    pub properties: &'a str,
}

/// As a consumer gets it, uncompressed and from queue 0 of its broker name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pulled<'a> {
    pub content: Content<'a>,
    /// Of at most 255 bytes.
    pub topic: &'a str,
    pub offset: Offset,
    /// RocketMQ's place in its commit log, by which a client later names the message.
    pub handle: i64,
    pub born: (Timestamp, SocketAddr),
    pub stored: (Timestamp, SocketAddr),
    pub reconsume_times: i32,
}

fn text(bytes: &[u8]) -> Result<&str, DecodeError> {
    str::from_utf8(bytes).or(Err(DecodeError::Utf8))
}

impl<'a> Content<'a> {
    /// Takes the next message off the body of a batch.
    pub fn take(input: &mut &'a [u8]) -> Result<Self, DecodeError> {
        let flag = (&take(input, 16)?[12..]).get_i32();
        Ok(Self {
            flag,
            body: take_counted(input, 4)?,
            properties: text(take_counted(input, 2)?)?,
        })
    }

    /// Adds it to the body of a batch.
    pub fn put(&self, output: &mut Vec<u8>) {
        output.put_u32((22 + self.body.len() + self.properties.len()) as u32);
        output.put_u64(0);
        output.put_i32(self.flag);
        put_counted(output, 4, self.body);
        put_counted(output, 2, self.properties.as_bytes());
    }
}

/// The body that was sent with `system_flag`, as its application has made it.
pub fn expand<'a>(
    body: &'a [u8],
    system_flag: i32,
    decompressor: &'a mut Decompressor,
) -> Result<&'a [u8], BatchError> {
    match (system_flag & IS_COMPRESSED != 0, (system_flag & CODEC) >> 8) {
        (false, _) => Ok(body),
        (true, 1) => decompressor.decompress(Compression::Lz4, body),
        (true, 2) => decompressor.decompress(Compression::Zstd, body),
        (true, _) => decompressor.decompress_zlib(body),
    }
}

fn put_host(output: &mut Vec<u8>, host: SocketAddr) {
    match host.ip() {
        IpAddr::V4(address) => output.put(&address.octets()[..]),
        IpAddr::V6(address) => output.put(&address.octets()[..]),
    }
    output.put_u32(host.port().into());
}

fn take_stamp(input: &mut &[u8], is_ipv6: bool) -> Result<(Timestamp, SocketAddr), DecodeError> {
    let mut fixed = take(input, if is_ipv6 { 28 } else { 16 })?;
    let time = Timestamp(fixed.get_i64());
    let address = match is_ipv6 {
        true => IpAddr::V6(fixed.get_u128().into()),
        false => IpAddr::V4(fixed.get_u32().into()),
    };
    Ok((time, SocketAddr::new(address, fixed.get_u32() as u16)))
}

/// Adds the id that a broker gives a message, which clients take apart again, to `text`.
pub fn push_id(text: &mut String, host: SocketAddr, handle: i64) {
    let mut bytes = Vec::with_capacity(28);
    put_host(&mut bytes, host);
    bytes.put_i64(handle);
    let digits = bytes.into_iter().flat_map(|byte| [byte >> 4, byte & 15]);
    text.extend(digits.map(|digit| char::from(b"0123456789ABCDEF"[usize::from(digit)])));
}

impl<'a> Pulled<'a> {
    pub fn put(&self, output: &mut Vec<u8>) {
        let (start, mut crc) = (output.len(), flate2::Crc::new());
        let (born, stored) = (self.born.1.is_ipv6(), self.stored.1.is_ipv6());
        let (size, queue, prepared_offset) = (0, 0, 0);
        crc.update(self.content.body);
        output.reserve(
            128 + self.content.body.len() + self.topic.len() + self.content.properties.len(),
        );
        output.put_u32(size);
        output.put_u32(MAGIC);
        output.put_u32(crc.sum() & i32::MAX as u32);
        output.put_i32(queue);
        output.put_i32(self.content.flag);
        output.put_i64(self.offset.0);
        output.put_i64(self.handle);
        output.put_i32((i32::from(born) * BORN_ON_IPV6) | (i32::from(stored) * STORED_ON_IPV6));
        for (time, host) in [self.born, self.stored] {
            output.put_i64(time.0);
            put_host(output, host);
        }
        output.put_i32(self.reconsume_times);
        output.put_i64(prepared_offset);
        put_counted(output, 4, self.content.body);
        put_counted(output, 1, self.topic.as_bytes());
        put_counted(output, 2, self.content.properties.as_bytes());
        let size = (output.len() - start) as u32;
        output[start..][..4].copy_from_slice(&size.to_be_bytes());
    }

    /// Takes the next message off the body of a pull's response.
    pub fn take(input: &mut &'a [u8]) -> Result<Self, DecodeError> {
        let mut fixed = &take(input, 40)?[16..];
        let (flag, offset, handle, system_flag) = (
            fixed.get_i32(),
            Offset(fixed.get_i64()),
            fixed.get_i64(),
            fixed.get_i32(),
        );
        let born = take_stamp(input, system_flag & BORN_ON_IPV6 != 0)?;
        let stored = take_stamp(input, system_flag & STORED_ON_IPV6 != 0)?;
        let reconsume_times = take(input, 12)?.get_i32();
        let (body, topic) = (take_counted(input, 4)?, text(take_counted(input, 1)?)?);
        let content = Content {
            properties: text(take_counted(input, 2)?)?,
            flag,
            body,
        };
        Ok(Self {
            content,
            topic,
            offset,
            handle,
            born,
            stored,
            reconsume_times,
        })
    }
}
