//! Named values that have types: a message's headers, and the arguments of queues and exchanges.
//!
//! They are kept in AMQP's encoding, with RabbitMQ's letters for the types, since those include the
//! types of every other protocol. A table is checked once and then read in place.

use std::fmt;

use crate::counted::{Truncated, put_counted, take, take_counted, take_number};

/// Of tables and arrays within each other.
pub const DEPTH_MAX: usize = 32;
pub const NAME_BYTES_MAX: usize = 255;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum TableError {
    #[error("a value runs past the end of its table")]
    Truncated,
    #[error("a table has a value of the unknown type {0:#04x}")]
    UnknownType(u8),
    #[error("tables and arrays are nested more than {DEPTH_MAX} deep")]
    TooDeep,
}

impl From<Truncated> for TableError {
    fn from(_: Truncated) -> Self {
        Self::Truncated
    }
}

/// The types of whole numbers, by their letters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Width {
    I8 = b'b',
    U8 = b'B',
    I16 = b's',
    U16 = b'u',
    I32 = b'I',
    U32 = b'i',
    I64 = b'l',
}

impl Width {
    pub(super) fn of(letter: u8) -> Option<Self> {
        Some(match letter {
            b'b' => Self::I8,
            b'B' => Self::U8,
            b's' => Self::I16,
            b'u' => Self::U16,
            b'I' => Self::I32,
            b'i' => Self::U32,
            b'l' | b'L' => Self::I64,
            _ => return None,
        })
    }

    fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 => 4,
            Self::I64 => 8,
        }
    }

    /// The number that the low bytes of `bits` are, in this type.
    pub(super) fn fit(self, bits: i64) -> i64 {
        let unused = 64 - 8 * self.bytes();
        match self {
            Self::U8 | Self::U16 | Self::U32 => ((bits as u64) << unused >> unused) as i64,
            _ => bits << unused >> unused,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'a> {
    Void,
    Boolean(bool),
    Integer(Width, i64),
    Float(f32),
    Double(f64),
    /// The digits, and how many of them are after the point.
    Decimal(i32, u8),
    /// In seconds since 1970.
    Time(u64),
    /// Clients do not promise that it is UTF-8.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Array(Array<'a>),
    Table(Table<'a>),
}

/// About what a [`Value::Decimal`] is, for those who have no such type.
pub(crate) fn real_of_decimal(digits: i32, scale: u8) -> f64 {
    f64::from(digits) / 10_f64.powi(scale.into())
}

impl<'a> Value<'a> {
    pub fn long(number: i64) -> Self {
        Self::Integer(Width::I64, number)
    }

    pub fn text(text: &'a str) -> Self {
        Self::Text(text.as_bytes())
    }

    pub fn as_integer(self) -> Option<i64> {
        match self {
            Self::Integer(_, number) => Some(number),
            _ => None,
        }
    }

    pub fn as_text(self) -> Option<&'a str> {
        match self {
            Self::Text(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    pub fn as_table(self) -> Option<Table<'a>> {
        match self {
            Self::Table(table) => Some(table),
            _ => None,
        }
    }

    /// Nothing, unless it is an array.
    pub fn items(self) -> Array<'a> {
        match self {
            Self::Array(array) => array,
            _ => Array::default(),
        }
    }

    /// As `==`, but whole numbers of different widths are alike, and so are text and bytes.
    pub fn is_like(self, other: Value<'_>) -> bool {
        match (self, other) {
            (Value::Integer(_, left), Value::Integer(_, right)) => left == right,
            (Value::Text(left) | Value::Bytes(left), Value::Text(right) | Value::Bytes(right)) => {
                left == right
            }
            (left, right) => left == right,
        }
    }

    pub(super) fn letter(self) -> u8 {
        match self {
            Self::Void => b'V',
            Self::Boolean(_) => b't',
            Self::Integer(width, _) => width as u8,
            Self::Float(_) => b'f',
            Self::Double(_) => b'd',
            Self::Decimal(..) => b'D',
            Self::Time(_) => b'T',
            Self::Text(_) => b'S',
            Self::Bytes(_) => b'x',
            Self::Array(_) => b'A',
            Self::Table(_) => b'F',
        }
    }

    /// What is within it is not looked at.
    fn read(input: &mut &'a [u8]) -> Result<Self, TableError> {
        Ok(match take(input, 1)?[0] {
            b'V' => Self::Void,
            b't' => Self::Boolean(take_number(input, 1)? != 0),
            b'f' => Self::Float(f32::from_bits(take_number(input, 4)? as u32)),
            b'd' => Self::Double(f64::from_bits(take_number(input, 8)?)),
            b'D' => {
                let scale = take_number(input, 1)? as u8;
                Self::Decimal(take_number(input, 4)? as i32, scale)
            }
            b'T' => Self::Time(take_number(input, 8)?),
            b'S' => Self::Text(take_counted(input, 4)?),
            b'x' => Self::Bytes(take_counted(input, 4)?),
            b'A' => Self::Array(Array(take_counted(input, 4)?)),
            b'F' => Self::Table(Table(take_counted(input, 4)?)),
            letter => {
                let width = Width::of(letter).ok_or(TableError::UnknownType(letter))?;
                Self::Integer(width, width.fit(take_number(input, width.bytes())? as i64))
            }
        })
    }

    /// `room` is how many levels it may have.
    fn check(self, room: usize) -> Result<(), TableError> {
        let (Self::Array(Array(mut rest)) | Self::Table(Table(mut rest))) = self else {
            return Ok(());
        };
        let room = room.checked_sub(1).ok_or(TableError::TooDeep)?;
        while !rest.is_empty() {
            if let Self::Table(_) = self {
                take_counted(&mut rest, 1)?;
            }
            Self::read(&mut rest)?.check(room)?;
        }
        Ok(())
    }

    /// A table or an array from the bytes of its entries, if it would do as a value in a table.
    pub(super) fn nested(letter: u8, bytes: &'a [u8]) -> Option<Self> {
        let value = match letter {
            b'A' => Self::Array(Array(bytes)),
            _ => Self::Table(Table(bytes)),
        };
        value.check(DEPTH_MAX - 1).ok().map(|()| value)
    }

    fn write(self, output: &mut Vec<u8>) {
        output.push(self.letter());
        match self {
            Self::Void => {}
            Self::Boolean(truth) => output.push(truth.into()),
            Self::Integer(width, number) => {
                output.extend(&number.to_be_bytes()[8 - width.bytes()..])
            }
            Self::Float(number) => output.extend(number.to_be_bytes()),
            Self::Double(number) => output.extend(number.to_be_bytes()),
            Self::Decimal(digits, scale) => {
                output.extend([scale].into_iter().chain(digits.to_be_bytes()))
            }
            Self::Time(seconds) => output.extend(seconds.to_be_bytes()),
            Self::Text(bytes)
            | Self::Bytes(bytes)
            | Self::Array(Array(bytes))
            | Self::Table(Table(bytes)) => put_counted(output, 4, bytes),
        }
    }
}

/// It yields its entries in their order. A name may repeat.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Table<'a>(&'a [u8]);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Array<'a>(&'a [u8]);

impl<'a> Table<'a> {
    /// From its entries, without their length in front.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, TableError> {
        Value::Table(Self(bytes))
            .check(DEPTH_MAX)
            .map(|()| Self(bytes))
    }

    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn entries(mut self) -> impl Iterator<Item = (&'a [u8], Value<'a>)> + Clone {
        std::iter::from_fn(move || self.take_entry())
    }

    fn take_entry(&mut self) -> Option<(&'a [u8], Value<'a>)> {
        let name = take_counted(&mut self.0, 1).ok()?;
        Some((name, Value::read(&mut self.0).ok()?))
    }

    /// The first of that name.
    pub fn get(self, name: impl AsRef<[u8]>) -> Option<Value<'a>> {
        Some(self.entries().find(|it| it.0 == name.as_ref())?.1)
    }

    /// A copy that lacks the entries with those names.
    pub fn without(self, names: &[&str]) -> TableBuf {
        self.entries()
            .filter(|it| !names.iter().any(|name| name.as_bytes() == it.0))
            .collect()
    }
}

/// A table in which many names are to be found. It takes four bytes for each entry.
#[derive(Debug)]
pub struct TableIndex<'a> {
    bytes: &'a [u8],
    /// Where the entries begin, in the order of their names.
    starts: Vec<u32>,
}

impl<'a> TableIndex<'a> {
    pub fn of(Table(bytes): Table<'a>) -> Self {
        let mut rest = Table(bytes);
        let mut starts = Vec::from_iter(std::iter::from_fn(|| {
            let start = bytes.len() - rest.0.len();
            rest.take_entry().map(|_| start as u32)
        }));
        starts.sort_by_key(|&start| Self::name_at(bytes, start));
        Self { bytes, starts }
    }

    /// As [`Table::get`].
    pub fn get(&self, name: &[u8]) -> Option<Value<'a>> {
        let is_before = |&start: &u32| Self::name_at(self.bytes, start) < name;
        let start = *self.starts.get(self.starts.partition_point(is_before))?;
        let (found, value) = Table(&self.bytes[start as usize..]).take_entry()?;
        (found == name).then_some(value)
    }

    fn name_at(bytes: &[u8], start: u32) -> &[u8] {
        take_counted(&mut &bytes[start as usize..], 1).expect("an entry begins there")
    }
}

impl fmt::Debug for Table<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = self
            .entries()
            .map(|(name, value)| (String::from_utf8_lossy(name), value));
        formatter.debug_map().entries(entries).finish()
    }
}

impl<'a> Array<'a> {
    pub(super) fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn values(mut self) -> impl Iterator<Item = Value<'a>> {
        std::iter::from_fn(move || Value::read(&mut self.0).ok())
    }
}

/// A table that is being made, or is kept. Its encoding is also how it is stored.
#[derive(
    Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct TableBuf(Vec<u8>);

impl TableBuf {
    /// A name that is too long for a table is left out, with its value.
    pub fn push(&mut self, name: impl AsRef<[u8]>, value: Value<'_>) {
        if name.as_ref().len() <= NAME_BYTES_MAX {
            put_counted(&mut self.0, 1, name.as_ref());
            value.write(&mut self.0);
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn as_table(&self) -> Table<'_> {
        Table(&self.0)
    }

    pub fn as_value(&self) -> Value<'_> {
        Value::Table(self.as_table())
    }
}

impl<'a, N: AsRef<[u8]>> FromIterator<(N, Value<'a>)> for TableBuf {
    fn from_iter<I: IntoIterator<Item = (N, Value<'a>)>>(entries: I) -> Self {
        let mut table = Self::default();
        entries
            .into_iter()
            .for_each(|(name, value)| table.push(name, value));
        table
    }
}

#[derive(Debug, Clone, Default)]
pub struct ArrayBuf(Vec<u8>);

impl ArrayBuf {
    pub fn push(&mut self, value: Value<'_>) {
        value.write(&mut self.0);
    }
    pub fn as_value(&self) -> Value<'_> {
        Value::Array(Array(&self.0))
    }
}

impl<'a> FromIterator<Value<'a>> for ArrayBuf {
    fn from_iter<I: IntoIterator<Item = Value<'a>>>(values: I) -> Self {
        let mut bytes = Vec::new();
        values.into_iter().for_each(|value| value.write(&mut bytes));
        Self(bytes)
    }
}
