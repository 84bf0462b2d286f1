//! The fields of methods. Numbers are big-endian, and booleans that follow each other share a byte.

use super::DecodeError;
use crate::counted::{cut, take_array, take_counted};
use crate::message::Table;

pub(super) struct Reader<'a> {
    rest: &'a [u8],
    /// The byte that the last field was a bit of, and how many of its bits are taken.
    bits: Option<(u8, u8)>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(rest: &'a [u8]) -> Self {
        Self { rest, bits: None }
    }

    /// For a field that is not a bit.
    fn input(&mut self) -> &mut &'a [u8] {
        self.bits = None;
        &mut self.rest
    }

    pub(super) fn read<F: Field<'a>>(&mut self) -> Result<F, DecodeError> {
        F::read(self)
    }

    pub(super) fn short(&mut self) -> Result<&'a [u8], DecodeError> {
        Ok(take_counted(self.input(), 1)?)
    }

    pub(super) fn finish(self) -> Result<(), DecodeError> {
        self.rest
            .is_empty()
            .then_some(())
            .ok_or(DecodeError::WrongSize)
    }
}

pub(super) struct Writer<'a> {
    output: &'a mut Vec<u8>,
    /// How many bits of the last byte are fields.
    bits: u8,
}

impl<'a> Writer<'a> {
    pub(super) fn new(output: &'a mut Vec<u8>) -> Self {
        Self { output, bits: 0 }
    }

    fn put(&mut self, bytes: &[u8]) {
        self.bits = 0;
        self.output.extend_from_slice(bytes);
    }

    pub(super) fn write<'f>(&mut self, field: impl Field<'f>) {
        field.write(self);
    }

    pub(super) fn short(&mut self, bytes: &[u8]) {
        let count = u8::try_from(bytes.len()).unwrap_or(u8::MAX);
        self.write(count);
        self.put(&bytes[..count.into()]);
    }
}

pub(super) trait Field<'a>: Sized {
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError>;
    fn write(self, writer: &mut Writer<'_>);
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Field<'_> for $type {
            fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
                Ok(Self::from_be_bytes(take_array(reader.input())?))
            }

            fn write(self, writer: &mut Writer<'_>) {
                writer.put(&self.to_be_bytes());
            }
        }
    )*};
}

numbers!(u8, u16, u32, u64);

/// No method has more than five together.
impl Field<'_> for bool {
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (byte, taken) = match reader.bits {
            Some(bits) => bits,
            None => (reader.read()?, 0),
        };
        reader.bits = Some((byte, taken + 1));
        Ok(byte >> taken & 1 != 0)
    }

    fn write(self, writer: &mut Writer<'_>) {
        if writer.bits == 0 {
            writer.put(&[0]);
        }
        *writer.output.last_mut().expect("it has the byte") |= u8::from(self) << writer.bits;
        writer.bits += 1;
    }
}

/// A short string. One that is too long, as the text of a reply may be, is cut between characters.
impl<'a> Field<'a> for &'a str {
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        str::from_utf8(reader.short()?).or(Err(DecodeError::NotText))
    }

    fn write(self, writer: &mut Writer<'_>) {
        writer.short(cut(self, u8::MAX.into()).as_bytes());
    }
}

/// A long string.
impl<'a> Field<'a> for &'a [u8] {
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(take_counted(reader.input(), 4)?)
    }

    fn write(self, writer: &mut Writer<'_>) {
        writer.write(self.len() as u32);
        writer.put(self);
    }
}

impl<'a> Field<'a> for Table<'a> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(Table::parse(reader.read()?)?)
    }

    fn write(self, writer: &mut Writer<'_>) {
        writer.write(self.as_bytes());
    }
}
