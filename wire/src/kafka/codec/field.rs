//! How each type of field is laid out.

use bytes::Bytes;

use super::{Prefix, Reader, Writer};
use crate::counted::cut;
use crate::kafka::{DecodeError, ErrorCode, Records, Str};
use crate::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, Timestamp, TopicId};

/// An array's count earns this much room in advance. The rest is earned by elements that decode.
const ELEMENTS_RESERVED_MAX: usize = 64;

/// A type that a message can hold. `nullable` says whether this version allows null in this field.
pub trait Field: Sized {
    fn decode(reader: &mut Reader<'_>, nullable: bool) -> Result<Self, DecodeError>;
    fn encode(&self, writer: &mut Writer, nullable: bool);
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Field for $integer {
            #[inline]
            fn decode(reader: &mut Reader<'_>, _: bool) -> Result<Self, DecodeError> {
                reader.fixed().map(Self::from_be_bytes)
            }

            #[inline]
            fn encode(&self, writer: &mut Writer, _: bool) {
                writer.put(&self.to_be_bytes());
            }
        }
    )*};
}
integers!(i8, i16, i32, i64);

macro_rules! newtypes {
    ($($newtype:ty),*) => {$(
        impl Field for $newtype {
            #[inline]
            fn decode(reader: &mut Reader<'_>, nullable: bool) -> Result<Self, DecodeError> {
                Field::decode(reader, nullable).map(Self)
            }

            #[inline]
            fn encode(&self, writer: &mut Writer, nullable: bool) {
                self.0.encode(writer, nullable);
            }
        }
    )*};
}
/// A floating-point number, kept as its bits so that a message equals itself.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Double(i64);

impl From<f64> for Double {
    fn from(number: f64) -> Self {
        Self(number.to_bits().cast_signed())
    }
}

impl From<Double> for f64 {
    fn from(number: Double) -> Self {
        Self::from_bits(number.0.cast_unsigned())
    }
}

newtypes!(
    Double,
    ErrorCode,
    LeaderEpoch,
    Offset,
    ProducerEpoch,
    ProducerId,
    Timestamp,
    TopicId
);

impl Field for bool {
    fn decode(reader: &mut Reader<'_>, _: bool) -> Result<Self, DecodeError> {
        Ok(reader.fixed()? != [0])
    }

    fn encode(&self, writer: &mut Writer, _: bool) {
        writer.put(&[u8::from(*self)]);
    }
}

/// A UUID.
impl Field for [u8; 16] {
    fn decode(reader: &mut Reader<'_>, _: bool) -> Result<Self, DecodeError> {
        reader.fixed()
    }

    fn encode(&self, writer: &mut Writer, _: bool) {
        writer.put(self);
    }
}

impl Field for Records {
    fn decode(reader: &mut Reader<'_>, _: bool) -> Result<Self, DecodeError> {
        let length = reader.length(Prefix::I32)?.unwrap_or(0);
        reader.share(length).map(Self::Bytes)
    }

    fn encode(&self, writer: &mut Writer, _: bool) {
        writer.length(Prefix::I32, Some(self.len()));
        writer.splice(self);
    }
}

/// A struct that may be null. A byte before it says whether it is.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Nullable<T>(pub Option<T>);

impl<T: Field> Field for Nullable<T> {
    fn decode(reader: &mut Reader<'_>, _: bool) -> Result<Self, DecodeError> {
        let is_present = i8::decode(reader, false)? >= 0;
        is_present
            .then(|| T::decode(reader, false))
            .transpose()
            .map(Self)
    }

    fn encode(&self, writer: &mut Writer, _: bool) {
        self.0.as_ref().map_or(-1_i8, |_| 1).encode(writer, false);
        self.0.iter().for_each(|value| value.encode(writer, false));
    }
}

/// A type that starts with its length, and so has a way to be null.
pub trait Prefixed: Field {
    const PREFIX: Prefix;

    fn decode_contents(reader: &mut Reader<'_>, length: usize) -> Result<Self, DecodeError>;

    fn decode_present(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        match reader.length(Self::PREFIX)? {
            Some(length) => Self::decode_contents(reader, length),
            None => Err(DecodeError::Null {
                field: reader.field_name(),
            }),
        }
    }
}

impl<T: Prefixed> Field for Option<T> {
    fn decode(reader: &mut Reader<'_>, nullable: bool) -> Result<Self, DecodeError> {
        if !nullable {
            return T::decode_present(reader).map(Some);
        }
        let length = reader.length(T::PREFIX)?;
        length
            .map(|length| T::decode_contents(reader, length))
            .transpose()
    }

    fn encode(&self, writer: &mut Writer, nullable: bool) {
        match self {
            Some(value) => value.encode(writer, nullable),
            None if nullable => writer.length(T::PREFIX, None),
            // A null where this version has none would break the peer's decoder.
            None => writer.length(T::PREFIX, Some(0)),
        }
    }
}

impl Prefixed for Str {
    const PREFIX: Prefix = Prefix::I16;

    fn decode_contents(reader: &mut Reader<'_>, length: usize) -> Result<Self, DecodeError> {
        let field = reader.field_name();
        Self::try_from(reader.share(length)?).map_err(|_| DecodeError::Utf8 { field })
    }
}

impl Field for Str {
    fn decode(reader: &mut Reader<'_>, _: bool) -> Result<Self, DecodeError> {
        Self::decode_present(reader)
    }

    /// Cuts off what does not fit, as an error message that quotes a client's longest name may not.
    fn encode(&self, writer: &mut Writer, _: bool) {
        let text = cut(self, Self::PREFIX.length_max());
        writer.length(Self::PREFIX, Some(text.len()));
        writer.put(text.as_bytes());
    }
}

/// Like a [`Str`], a decoded one keeps its whole frame in memory.
impl Prefixed for Bytes {
    const PREFIX: Prefix = Prefix::I32;

    fn decode_contents(reader: &mut Reader<'_>, length: usize) -> Result<Self, DecodeError> {
        reader.share(length)
    }
}

impl Field for Bytes {
    fn decode(reader: &mut Reader<'_>, _: bool) -> Result<Self, DecodeError> {
        Self::decode_present(reader)
    }

    fn encode(&self, writer: &mut Writer, _: bool) {
        writer.length(Self::PREFIX, Some(self.len()));
        writer.put(self);
    }
}

impl<T: Field> Prefixed for Vec<T> {
    const PREFIX: Prefix = Prefix::I32;

    fn decode_contents(reader: &mut Reader<'_>, count: usize) -> Result<Self, DecodeError> {
        reader.admit_elements(count)?;
        let mut elements = Self::with_capacity(count.min(ELEMENTS_RESERVED_MAX));
        for _ in 0..count {
            elements.push(T::decode(reader, false)?);
        }
        Ok(elements)
    }
}

impl<T: Field> Field for Vec<T> {
    fn decode(reader: &mut Reader<'_>, _: bool) -> Result<Self, DecodeError> {
        Self::decode_present(reader)
    }

    fn encode(&self, writer: &mut Writer, _: bool) {
        writer.length(Self::PREFIX, Some(self.len()));
        for element in self {
            element.encode(writer, false);
        }
    }
}
