//! The types of fields. Numbers are big-endian, and whatever can be null begins with whether it is there.

use std::borrow::Cow;

use super::DecodeError;
use crate::counted::{cut, put_counted, take_array, take_counted};

pub type Text<'a> = Option<Cow<'a, str>>;
pub(super) type Outcome<T> = Result<T, DecodeError>;

pub(super) fn read<'a, F: Field<'a>>(input: &mut &'a [u8]) -> Outcome<F> {
    F::read(input)
}

pub(super) trait Field<'a>: Sized {
    fn read(input: &mut &'a [u8]) -> Outcome<Self>;
    fn write(&self, output: &mut Vec<u8>);
}

/// Something that is preceded by its type.
pub(super) trait Structure<'a>: Sized {
    fn kind(&self) -> u8;
    fn read_as(kind: u8, input: &mut &'a [u8]) -> Outcome<Self>;
    fn write_fields(&self, output: &mut Vec<u8>);
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Field<'_> for $type {
            fn read(input: &mut &[u8]) -> Outcome<Self> {
                read(input).map(Self::from_be_bytes)
            }

            fn write(&self, output: &mut Vec<u8>) {
                output.extend(self.to_be_bytes());
            }
        }
    )*};
}

numbers!(u8, i8, u16, i16, u32, i32, i64, f32, f64);

impl<const BYTES: usize> Field<'_> for [u8; BYTES] {
    fn read(input: &mut &[u8]) -> Outcome<Self> {
        Ok(take_array(input)?)
    }

    fn write(&self, output: &mut Vec<u8>) {
        output.extend(self);
    }
}

impl Field<'_> for bool {
    fn read(input: &mut &[u8]) -> Outcome<Self> {
        Ok(read::<u8>(input)? != 0)
    }

    fn write(&self, output: &mut Vec<u8>) {
        output.push((*self).into());
    }
}

/// From Java's modified UTF-8.
pub(super) fn java_text(bytes: &[u8]) -> Outcome<Cow<'_, str>> {
    cesu8::from_java_cesu8(bytes).or(Err(DecodeError::NotText))
}

/// One that does not fit its 16 bits of length is cut between characters.
pub(super) fn write_short_text(text: &str, output: &mut Vec<u8>) {
    let mut bytes = cesu8::to_java_cesu8(text);
    if bytes.len() > u16::MAX.into() {
        // No character takes more than twice its bytes there.
        bytes = cesu8::to_java_cesu8(cut(text, usize::from(u16::MAX / 2)));
    }
    put_counted(output, 2, &bytes);
}

pub(super) fn read_short_text<'a>(input: &mut &'a [u8]) -> Outcome<Cow<'a, str>> {
    java_text(take_counted(input, 2)?)
}

fn read_nullable<'a, T>(
    input: &mut &'a [u8],
    present: impl FnOnce(&mut &'a [u8]) -> Outcome<T>,
) -> Outcome<Option<T>> {
    read::<bool>(input)?.then(|| present(input)).transpose()
}

fn write_nullable<T>(
    value: &Option<T>,
    output: &mut Vec<u8>,
    present: impl FnOnce(&T, &mut Vec<u8>),
) {
    value.is_some().write(output);
    if let Some(value) = value {
        present(value, output);
    }
}

impl<'a> Field<'a> for Text<'a> {
    fn read(input: &mut &'a [u8]) -> Outcome<Self> {
        read_nullable(input, read_short_text)
    }

    fn write(&self, output: &mut Vec<u8>) {
        write_nullable(self, output, |text, output| write_short_text(text, output));
    }
}

impl<'a> Field<'a> for Option<&'a [u8]> {
    fn read(input: &mut &'a [u8]) -> Outcome<Self> {
        read_nullable(input, |input| Ok(take_counted(input, 4)?))
    }

    fn write(&self, output: &mut Vec<u8>) {
        write_nullable(self, output, |bytes, output| put_counted(output, 4, bytes));
    }
}

impl<'a, S: Structure<'a>> Field<'a> for Option<S> {
    fn read(input: &mut &'a [u8]) -> Outcome<Self> {
        read_nullable(input, |input| S::read_as(read(input)?, input))
    }

    fn write(&self, output: &mut Vec<u8>) {
        write_nullable(self, output, |structure, output| {
            output.push(structure.kind());
            structure.write_fields(output);
        });
    }
}

/// The name of a Java class, and its message. It is only ever text here.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Throwable<'a>(pub Option<(Text<'a>, Text<'a>)>);

impl<'a> Field<'a> for Throwable<'a> {
    fn read(input: &mut &'a [u8]) -> Outcome<Self> {
        read_nullable(input, |input| Ok((read(input)?, read(input)?))).map(Self)
    }

    fn write(&self, output: &mut Vec<u8>) {
        write_nullable(&self.0, output, |(class, message), output| {
            [class, message].into_iter().for_each(|it| it.write(output))
        });
    }
}

/// A field that only brokers fill in for each other, and that has to be null.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Absent;

impl Field<'_> for Absent {
    fn read(input: &mut &[u8]) -> Outcome<Self> {
        read_nullable(input, |input| {
            Err::<(), _>(DecodeError::UnexpectedType(read(input)?))
        })
        .map(|_| Self)
    }

    fn write(&self, output: &mut Vec<u8>) {
        false.write(output);
    }
}

/// The brokers that something has passed through. They are read, and never kept.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Path;

impl Field<'_> for Path {
    fn read(input: &mut &[u8]) -> Outcome<Self> {
        let skip = |input: &mut &[u8]| {
            (0..read::<u16>(input)?)
                .try_for_each(|_| read::<Option<super::BrokerId<'_>>>(input).map(drop))
        };
        read_nullable(input, skip).map(|_| Self)
    }

    fn write(&self, output: &mut Vec<u8>) {
        false.write(output);
    }
}
