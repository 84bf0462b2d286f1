//! The frame. Its numbers are big-endian.
//!
//! ```text
//! frame   length i32  encoding u8  header length u24  header  body
//! header  in JSON, or:  code i16  language u8  version i16  opaque i32  flag i32
//!                       remark length i32  remark  fields length i32  fields
//! field   name length i16  name  value length i32  value
//! ```

use std::borrow::Cow;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::{Buf, BufMut};
use ring::hmac;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use subtle::ConstantTimeEq;

use crate::counted::{Truncated, put_counted, take, take_counted};

/// The Java client takes no more.
pub const FRAME_BYTES_MAX: usize = 16 << 20;
/// Room for the longest properties, all escaped.
const HEADER_BYTES_MAX: usize = 256 << 10;
const FIELDS_MAX: usize = 64;

/// The fields of a signed request.
pub const ACCESS_KEY: &str = "AccessKey";
pub const SIGNATURE: &str = "Signature";

/// That of RocketMQ 5.5.1.
const VERSION: i16 = 515;
const IS_RESPONSE: i32 = 1;
const IS_ONE_WAY: i32 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("it ends before what it announces does")]
    Truncated,
    #[error("its header is in neither of the two encodings; check that the client speaks Remoting")]
    Encoding,
    #[error("its header has more than {HEADER_BYTES_MAX} bytes or {FIELDS_MAX} fields")]
    HeaderTooLarge,
    /// It quotes nothing, since a header may hold a signature.
    #[error("some of its JSON is malformed, or lacks a field")]
    Json,
    #[error("some of its text is not UTF-8")]
    Utf8,
}

impl From<Truncated> for DecodeError {
    fn from(_: Truncated) -> Self {
        Self::Truncated
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Json = 0,
    Binary = 1,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Request,
    /// A request that gets no response.
    OneWay,
    Response,
}

type Field<'a> = (Cow<'a, str>, Cow<'a, str>);

/// A request or a response, borrowed from its frame where it can be.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Command<'a> {
    pub encoding: Encoding,
    pub kind: Kind,
    pub code: i16,
    /// A response has that of its request.
    pub opaque: i32,
    pub remark: Cow<'a, str>,
    pub fields: Vec<Field<'a>>,
    pub body: &'a [u8],
}

fn take_text<'a>(input: &mut &'a [u8], width: usize) -> Result<Cow<'a, str>, DecodeError> {
    str::from_utf8(take_counted(input, width)?)
        .map(Cow::Borrowed)
        .or(Err(DecodeError::Utf8))
}

impl Kind {
    fn of(flag: i32) -> Self {
        match flag {
            _ if flag & IS_RESPONSE != 0 => Self::Response,
            _ if flag & IS_ONE_WAY != 0 => Self::OneWay,
            _ => Self::Request,
        }
    }

    fn flag(self) -> i32 {
        match self {
            Self::Request => 0,
            Self::OneWay => IS_ONE_WAY,
            Self::Response => IS_RESPONSE,
        }
    }
}

impl<'a> Command<'a> {
    /// Takes a frame without its length.
    pub fn decode(mut frame: &'a [u8]) -> Result<Self, DecodeError> {
        let (encoding, header) = (take(&mut frame, 1)?[0], take_counted(&mut frame, 3)?);
        let command = match encoding {
            _ if header.len() > HEADER_BYTES_MAX => return Err(DecodeError::HeaderTooLarge),
            0 => Self::decode_json(header)?,
            1 => Self::decode_binary(header)?,
            _ => return Err(DecodeError::Encoding),
        };
        Ok(Self {
            body: frame,
            ..command
        })
    }

    fn decode_json(header: &'a [u8]) -> Result<Self, DecodeError> {
        let header = str::from_utf8(header).or(Err(DecodeError::Utf8))?;
        let header: JsonHeader<'a> = serde_json::from_str(header).or(Err(DecodeError::Json))?;
        Ok(Self {
            kind: Kind::of(header.flag),
            code: header.code,
            opaque: header.opaque,
            remark: header.remark.unwrap_or_default().0,
            fields: header.fields.unwrap_or_default().0,
            ..Self::default()
        })
    }

    fn decode_binary(mut header: &'a [u8]) -> Result<Self, DecodeError> {
        let mut fixed = take(&mut header, 13)?;
        let (code, _language, _version) = (fixed.get_i16(), fixed.get_u8(), fixed.get_i16());
        let (opaque, kind) = (fixed.get_i32(), Kind::of(fixed.get_i32()));
        let (remark, mut rest, mut fields) = (
            take_text(&mut header, 4)?,
            take_counted(&mut header, 4)?,
            Vec::new(),
        );
        while !rest.is_empty() {
            if fields.len() == FIELDS_MAX {
                return Err(DecodeError::HeaderTooLarge);
            }
            fields.push((take_text(&mut rest, 2)?, take_text(&mut rest, 4)?));
        }
        Ok(Self {
            encoding: Encoding::Binary,
            body: &[],
            kind,
            code,
            opaque,
            remark,
            fields,
        })
    }

    /// Gives all of the frame that comes before the body, its length included.
    pub fn encode_head(&self) -> Vec<u8> {
        let mut head = Vec::with_capacity(256);
        head.put_u64(0);
        match self.encoding {
            Encoding::Json => serde_json::to_writer(&mut head, &Outgoing::of(self))
                .expect("a Vec takes every write"),
            Encoding::Binary => self.encode_binary(&mut head),
        }
        let (length, header_length) = (head.len() - 4 + self.body.len(), head.len() - 8);
        let mut front = &mut head[..8];
        front.put_u32(length as u32);
        front.put_u8(self.encoding as u8);
        front.put_uint(header_length as u64, 3);
        head
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut frame = self.encode_head();
        frame.put(self.body);
        frame
    }

    fn encode_binary(&self, output: &mut Vec<u8>) {
        let (java, mut fields) = (0, Vec::new());
        for (name, value) in &self.fields {
            put_counted(&mut fields, 2, name.as_bytes());
            put_counted(&mut fields, 4, value.as_bytes());
        }
        output.put_i16(self.code);
        output.put_u8(java);
        output.put_i16(VERSION);
        output.put_i32(self.opaque);
        output.put_i32(self.kind.flag());
        put_counted(output, 4, self.remark.as_bytes());
        put_counted(output, 4, &fields);
    }

    /// An empty one counts as absent, since the Go client leaves none out.
    pub fn field(&self, name: &str) -> Option<&str> {
        let found = self.fields.iter().find(|it| it.0 == name);
        found.map(|it| &*it.1).filter(|it| !it.is_empty())
    }

    #[must_use]
    pub fn with(mut self, name: &'a str, value: impl ToString) -> Self {
        self.fields.push((name.into(), value.to_string().into()));
        self
    }

    /// Covers the values of the fields, in the order of their names, and the body. It covers no
    /// name, code or time: that is RocketMQ's scheme.
    fn signature(&self, secret_key: &[u8], left_out: &[&str]) -> String {
        let mut fields =
            Vec::from_iter(self.fields.iter().filter(|it| !left_out.contains(&&*it.0)));
        fields.sort_by_key(|it| &it.0);
        let mut context = hmac::Context::with_key(&hmac::Key::new(
            hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
            secret_key,
        ));
        fields
            .into_iter()
            .for_each(|it| context.update(it.1.as_bytes()));
        context.update(self.body);
        BASE64_STANDARD.encode(context.sign())
    }

    #[must_use]
    pub fn signed(self, access_key: &str, secret_key: &[u8]) -> Self {
        let named = self.with(ACCESS_KEY, access_key);
        let signature = named.signature(secret_key, &[]);
        named.with(SIGNATURE, signature)
    }

    pub fn is_signed_with(&self, secret_key: &[u8]) -> bool {
        let given = self.field(SIGNATURE).unwrap_or_default().as_bytes();
        let fits = |left_out: &[&str]| {
            bool::from(self.signature(secret_key, left_out).as_bytes().ct_eq(given))
        };
        // The Go client sends a token that it does not sign.
        fits(&[SIGNATURE])
            || (self.field("SecurityToken").is_some() && fits(&[SIGNATURE, "SecurityToken"]))
    }
}

#[derive(Deserialize)]
struct JsonHeader<'a> {
    code: i16,
    #[serde(default)]
    opaque: i32,
    #[serde(default)]
    flag: i32,
    #[serde(borrow)]
    remark: Option<Text<'a>>,
    #[serde(borrow, rename = "extFields")]
    fields: Option<Fields<'a>>,
}

/// It is borrowed unless it has escapes.
#[derive(Default, Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Default)]
struct Fields<'a>(Vec<Field<'a>>);

impl<'de: 'a, 'a> Deserialize<'de> for Fields<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields(Vec::with_capacity(16)))
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Fields<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object of strings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<Text<'de>, Option<Text<'de>>>()? {
            if self.0.len() == FIELDS_MAX {
                return Err(de::Error::custom(DecodeError::HeaderTooLarge));
            }
            self.0.extend(value.map(|value| (name.0, value.0)));
        }
        Ok(self)
    }
}

#[derive(Serialize)]
struct Outgoing<'a> {
    code: i16,
    language: &'static str,
    version: i16,
    opaque: i32,
    flag: i32,
    #[serde(skip_serializing_if = "str::is_empty")]
    remark: &'a str,
    #[serde(rename = "extFields", serialize_with = "as_object")]
    fields: &'a [Field<'a>],
}

impl<'a> Outgoing<'a> {
    fn of(command: &'a Command<'a>) -> Self {
        let Command {
            code,
            opaque,
            kind,
            remark,
            fields,
            ..
        } = command;
        Self {
            code: *code,
            language: "JAVA",
            version: VERSION,
            opaque: *opaque,
            flag: kind.flag(),
            remark,
            fields,
        }
    }
}

fn as_object<S: Serializer>(fields: &[Field<'_>], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(fields.iter().map(|(name, value)| (name, value)))
}
