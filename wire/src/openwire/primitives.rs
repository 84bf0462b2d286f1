//! The maps that hold a message's properties and a connection's options, as tables and back.
//!
//! A map is its size, and then each name with a byte for the type of its value. A `char` becomes the one type
//! of number that Java has not.

use super::DecodeError;
use super::fields::{Field, Outcome, java_text, read, read_short_text, write_short_text};
use crate::counted::{put_counted, take_counted};
use crate::message::{
    ArrayBuf, DEPTH_MAX, NAME_BYTES_MAX, Table, TableBuf, Value, Width, real_of_decimal,
};

const NULL: u8 = 0;
const BOOLEAN: u8 = 1;
const BYTE: u8 = 2;
const CHAR: u8 = 3;
const SHORT: u8 = 4;
const INTEGER: u8 = 5;
const LONG: u8 = 6;
const DOUBLE: u8 = 7;
const FLOAT: u8 = 8;
const STRING: u8 = 9;
const BYTES: u8 = 10;
const MAP: u8 = 11;
const LIST: u8 = 12;
const BIG_STRING: u8 = 13;

pub fn decode_map(mut bytes: &[u8]) -> Outcome<TableBuf> {
    read_map(&mut bytes, DEPTH_MAX)
}

/// `room` is how many levels it may have. A null map has a negative size.
fn read_map(input: &mut &[u8], room: usize) -> Outcome<TableBuf> {
    let (mut table, room) = (
        TableBuf::default(),
        room.checked_sub(1).ok_or(DecodeError::TooDeep)?,
    );
    for _ in 0..read::<i32>(input)? {
        let name = Some(read_short_text(input)?)
            .filter(|it| it.len() <= NAME_BYTES_MAX)
            .ok_or(DecodeError::LongName)?;
        read_value(input, room, &mut |value| table.push(&*name, value))?;
    }
    Ok(table)
}

fn read_value(input: &mut &[u8], room: usize, take: &mut dyn FnMut(Value<'_>)) -> Outcome<()> {
    match read(input)? {
        NULL => take(Value::Void),
        BOOLEAN => take(Value::Boolean(read(input)?)),
        BYTE => take(Value::Integer(Width::I8, read::<i8>(input)?.into())),
        CHAR => take(Value::Integer(Width::U16, read::<u16>(input)?.into())),
        SHORT => take(Value::Integer(Width::I16, read::<i16>(input)?.into())),
        INTEGER => take(Value::Integer(Width::I32, read::<i32>(input)?.into())),
        LONG => take(Value::long(read(input)?)),
        DOUBLE => take(Value::Double(read(input)?)),
        FLOAT => take(Value::Float(read(input)?)),
        STRING => take(Value::text(&read_short_text(input)?)),
        BIG_STRING => take(Value::text(&java_text(take_counted(input, 4)?)?)),
        BYTES => take(Value::Bytes(take_counted(input, 4)?)),
        MAP => take(read_map(input, room)?.as_value()),
        LIST => {
            let (mut array, room) = (
                ArrayBuf::default(),
                room.checked_sub(1).ok_or(DecodeError::TooDeep)?,
            );
            (0..read::<i32>(input)?)
                .try_for_each(|_| read_value(input, room, &mut |value| array.push(value)))?;
            take(array.as_value());
        }
        kind => return Err(DecodeError::UnknownPrimitive(kind)),
    }
    Ok(())
}

/// What is not text where Java needs text is bytes, or for a name is left out.
pub fn encode_map(table: Table<'_>, output: &mut Vec<u8>) {
    let entries = table
        .entries()
        .filter_map(|(name, value)| Some((str::from_utf8(name).ok()?, value)));
    (entries.clone().count() as i32).write(output);
    for (name, value) in entries {
        write_short_text(name, output);
        write_value(value, output);
    }
}

fn write_value(value: Value<'_>, output: &mut Vec<u8>) {
    fn put<'a>(kind: u8, field: impl Field<'a>, output: &mut Vec<u8>) {
        output.push(kind);
        field.write(output);
    }
    match value {
        Value::Void => output.push(NULL),
        Value::Boolean(truth) => put(BOOLEAN, truth, output),
        Value::Integer(Width::I8, number) => put(BYTE, number as i8, output),
        Value::Integer(Width::U16, number) => put(CHAR, number as u16, output),
        Value::Integer(Width::U8 | Width::I16, number) => put(SHORT, number as i16, output),
        Value::Integer(Width::I32, number) => put(INTEGER, number as i32, output),
        Value::Integer(Width::U32 | Width::I64, number) => put(LONG, number, output),
        Value::Time(seconds) => put(LONG, seconds as i64, output),
        Value::Float(number) => put(FLOAT, number, output),
        Value::Double(number) => put(DOUBLE, number, output),
        Value::Decimal(digits, scale) => put(DOUBLE, real_of_decimal(digits, scale), output),
        Value::Text(bytes) | Value::Bytes(bytes) => {
            let text = value.as_text().map(cesu8::to_java_cesu8);
            output.push(if text.is_some() { BIG_STRING } else { BYTES });
            put_counted(output, 4, text.as_deref().unwrap_or(bytes));
        }
        Value::Table(table) => {
            output.push(MAP);
            encode_map(table, output);
        }
        Value::Array(array) => {
            put(LIST, array.values().count() as i32, output);
            array.values().for_each(|value| write_value(value, output));
        }
    }
}
