//! The bodies of messages. That of a text is its length and Java's modified UTF-8.

use std::borrow::Cow;

use super::Message;
use super::fields::{Outcome, java_text, read};
use crate::batch::{BatchError, Compression, Decompressor};
use crate::counted::{put_counted, take};

/// `None` for a text that is null.
pub fn decode_text(mut content: &[u8]) -> Outcome<Option<Cow<'_, str>>> {
    let length = usize::try_from(read::<i32>(&mut content)?).ok();
    length
        .map(|length| java_text(take(&mut content, length)?))
        .transpose()
}

pub fn encode_text(text: &str) -> Vec<u8> {
    let mut content = Vec::with_capacity(4 + text.len());
    put_counted(&mut content, 4, &cesu8::to_java_cesu8(text));
    content
}

/// The content of a compressed message of that `kind`. Bytes have their length in front, and the Java client packs
/// the rest of its buffer behind them.
pub fn inflate<'a>(
    kind: u8,
    content: &[u8],
    decompressor: &'a mut Decompressor,
) -> Result<&'a [u8], BatchError> {
    let invalid = |reason| BatchError::Decompression {
        compression: Compression::Gzip,
        reason,
    };
    if kind != Message::BYTES {
        return decompressor.decompress_zlib(content);
    }
    let (length, packed) = content
        .split_first_chunk()
        .ok_or(invalid("it has no length"))?;
    let plain = decompressor.decompress_zlib(packed)?;
    plain
        .get(..u32::from_be_bytes(*length) as usize)
        .ok_or(invalid("it is shorter than its length"))
}
