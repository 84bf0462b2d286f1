//! A frame's command and headers, and how each version escapes them.

use std::borrow::Cow;

use super::{DecodeError, Scanner, Version};

/// Each character with the letter that stands for it after a backslash. The last came with 1.2.
const ESCAPES: [(u8, u8); 4] = [(b'\\', b'\\'), (b':', b'c'), (b'\n', b'n'), (b'\r', b'r')];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame<'a> {
    pub command: &'a str,
    /// As they were sent, so a name may be repeated.
    pub headers: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    pub body: &'a [u8],
}

/// The frames that settle the version cannot depend on it.
fn version_of(command: &str, version: Version) -> Version {
    match command {
        "CONNECT" | "CONNECTED" => Version::V1_0,
        "STOMP" => Version::V1_2,
        _ => version,
    }
}

fn escapes(version: Version) -> &'static [(u8, u8)] {
    match version {
        Version::V1_0 => &[],
        Version::V1_1 => &ESCAPES[..3],
        Version::V1_2 => &ESCAPES,
    }
}

impl<'a> Frame<'a> {
    /// `frame` has the size that a [`Scanner`] has given.
    pub fn decode(frame: &'a [u8], version: Version) -> Result<Self, DecodeError> {
        let body_start = Scanner::default().body_start(frame)?;
        let (head, rest) = frame.split_at(body_start.ok_or(DecodeError::BadEnd)?);
        let body = rest.strip_suffix(&[0]).ok_or(DecodeError::BadEnd)?;
        let head = str::from_utf8(head).map_err(|_| DecodeError::NotText)?;
        let mut lines = head.split_terminator('\n');
        let command = lines.next().unwrap_or_default().trim_ascii();
        let _blank = lines.next_back();
        let version = version_of(command, version);
        let headers = lines.map(|line| {
            let parts = line.split_once(':').filter(|it| !it.0.is_empty());
            let (name, value) = parts.ok_or(DecodeError::Header)?;
            let value = match version {
                Version::V1_0 => value.trim_ascii(),
                Version::V1_1 => value,
                Version::V1_2 => value.strip_suffix('\r').unwrap_or(value),
            };
            Ok((unescape(name, version), unescape(value, version)))
        });
        Ok(Self {
            command,
            headers: headers.collect::<Result<_, _>>()?,
            body,
        })
    }

    /// The first of that name, which is the one that counts.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|it| it.0 == name).map(|it| &*it.1)
    }
}

/// A backslash that begins no escape stands for itself, as clients of ActiveMQ may expect.
fn unescape(text: &str, version: Version) -> Cow<'_, str> {
    if version == Version::V1_0 || !text.contains('\\') {
        return text.into();
    }
    let (mut plain, mut rest) = (String::with_capacity(text.len()), text);
    while let Some((before, after)) = rest.split_once('\\') {
        let escape = escapes(version)
            .iter()
            .find(|it| after.as_bytes().first() == Some(&it.1));
        plain.push_str(before);
        plain.push(escape.map_or('\\', |it| it.0.into()));
        rest = &after[usize::from(escape.is_some())..];
    }
    (plain + rest).into()
}

/// Writes all that comes before the body. The caller adds that, and a NUL.
///
/// What the version cannot escape, and would end a name, a line or the frame, becomes a space.
/// A header without a name is left out.
pub fn put_head(
    output: &mut Vec<u8>,
    command: &str,
    headers: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    version: Version,
) {
    let version = version_of(command, version);
    output.extend_from_slice(command.as_bytes());
    output.push(b'\n');
    for (name, value) in headers {
        if !name.as_ref().is_empty() {
            put_text(output, name.as_ref(), b':', version);
            put_text(output, value.as_ref(), b'\n', version);
        }
    }
    output.push(b'\n');
}

fn put_text(output: &mut Vec<u8>, text: &str, end: u8, version: Version) {
    let mut rest = text.as_bytes();
    while let Some(plain) = rest
        .iter()
        .position(|it| matches!(it, b'\\' | b':' | b'\n' | b'\r' | 0))
    {
        output.extend_from_slice(&rest[..plain]);
        let byte = rest[plain];
        match (escapes(version).iter().find(|it| it.0 == byte), byte) {
            (Some(escape), _) => output.extend_from_slice(&[b'\\', escape.1]),
            (None, b'\\' | b':') if byte != end => output.push(byte),
            (None, b'\r') if version == Version::V1_1 => output.push(byte),
            (None, _) => output.push(b' '),
        }
        rest = &rest[plain + 1..];
    }
    output.extend_from_slice(rest);
    output.push(end);
}
