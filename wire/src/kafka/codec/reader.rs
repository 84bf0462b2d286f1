//! Takes fields from a frame that nobody vouches for.

use bytes::Bytes;

use super::{Field, Layout, Prefix};
use crate::kafka::DecodeError;
use crate::varint;

/// The array elements and tagged fields that one message may hold, all its arrays together.
///
/// An element can take one byte to send and a hundred to hold, so the size of a frame alone would
/// bound neither the memory nor the time that decoding it takes.
pub const ELEMENTS_MAX: usize = 250_000;
/// A client cannot split a response, and a partition of three replicas takes seven to describe.
const RESPONSE_ELEMENTS_MAX: usize = 40 * ELEMENTS_MAX;

#[derive(Debug)]
pub struct Reader<'a> {
    pub layout: Layout,
    frame: &'a Bytes,
    /// The part of `frame` that may still be read.
    rest: &'a [u8],
    elements: usize,
    elements_max: usize,
    /// The innermost field being read, for errors.
    field: &'static str,
}

impl<'a> Reader<'a> {
    pub fn new(frame: &'a Bytes, layout: Layout) -> Self {
        Self {
            layout,
            frame,
            rest: frame,
            elements: 0,
            elements_max: ELEMENTS_MAX,
            field: "the frame",
        }
    }

    pub fn of_response(frame: &'a Bytes, layout: Layout) -> Self {
        Self {
            elements_max: RESPONSE_ELEMENTS_MAX,
            ..Self::new(frame, layout)
        }
    }

    /// For what the server has written itself, and so has held in memory before.
    pub fn of_stored(frame: &'a Bytes, layout: Layout) -> Self {
        Self {
            elements_max: usize::MAX,
            ..Self::new(frame, layout)
        }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn into_rest(self) -> Bytes {
        self.frame.slice_ref(self.rest)
    }

    #[inline]
    pub fn field<T: Field>(
        &mut self,
        name: &'static str,
        nullable: bool,
    ) -> Result<T, DecodeError> {
        self.field = name;
        T::decode(self, nullable)
    }

    pub fn field_name(&self) -> &'static str {
        self.field
    }

    #[inline]
    pub fn fixed<const LENGTH: usize>(&mut self) -> Result<[u8; LENGTH], DecodeError> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or(self.truncated())?;
        self.rest = rest;
        Ok(*bytes)
    }

    /// The next `length` bytes, sharing the frame's memory.
    pub fn share(&mut self, length: usize) -> Result<Bytes, DecodeError> {
        Ok(self.frame.slice_ref(self.take(length)?))
    }

    /// Reads the length of a string, of bytes or of an array. `None` is null.
    pub fn length(&mut self, prefix: Prefix) -> Result<Option<usize>, DecodeError> {
        let length = match prefix {
            _ if self.layout.flexible => i64::from(self.varint()?) - 1,
            Prefix::I16 => i16::from_be_bytes(self.fixed()?).into(),
            Prefix::I32 => i32::from_be_bytes(self.fixed()?).into(),
        };
        match usize::try_from(length) {
            Ok(length) if length <= prefix.length_max() => Ok(Some(length)),
            _ if length == -1 => Ok(None),
            _ => Err(DecodeError::Length { field: self.field }),
        }
    }

    /// Agrees to `count` elements if the bytes left could hold them and the message may.
    pub fn admit_elements(&mut self, count: usize) -> Result<(), DecodeError> {
        if count > self.rest.len() {
            return Err(self.truncated());
        }
        self.elements += count;
        if self.elements > self.elements_max {
            let (field, limit) = (self.field, self.elements_max);
            return Err(DecodeError::TooManyElements { field, limit });
        }
        Ok(())
    }

    /// Reads the tagged fields that end the struct `owner`, if the layout has them.
    ///
    /// `visit` is confined to the bytes of one field, and whatever it leaves unread is skipped.
    pub fn tagged_fields(
        &mut self,
        owner: &'static str,
        mut visit: impl FnMut(u32, &mut Self) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        if !self.layout.flexible {
            return Ok(());
        }
        self.field = owner;
        let count = self.varint()? as usize;
        self.admit_elements(count)?;
        for _ in 0..count {
            let tag = self.varint()?;
            let length = self.varint()? as usize;
            let contents = self.take(length)?;
            let after = std::mem::replace(&mut self.rest, contents);
            visit(tag, self)?;
            self.rest = after;
            self.field = owner;
        }
        Ok(())
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], DecodeError> {
        self.rest.split_off(..length).ok_or(self.truncated())
    }

    fn varint(&mut self) -> Result<u32, DecodeError> {
        let before = self.rest;
        varint::read_u32(&mut self.rest).ok_or_else(|| {
            let unfinished = before.len() < 5 && before.iter().all(|&byte| byte >= 0x80);
            if unfinished {
                self.truncated()
            } else {
                DecodeError::Length { field: self.field }
            }
        })
    }

    fn truncated(&self) -> DecodeError {
        DecodeError::Truncated { field: self.field }
    }
}
