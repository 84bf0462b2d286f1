//! Values as the values of record headers, which have no types. What has an obvious text is that text.

use std::borrow::Cow;

use super::table::{Value, Width};

pub(super) fn write(value: Value<'_>) -> Option<Cow<'_, [u8]>> {
    let text = match value {
        Value::Void => return None,
        Value::Text(bytes) | Value::Bytes(bytes) => return Some(bytes.into()),
        Value::Array(array) => return Some(array.as_bytes().into()),
        Value::Table(table) => return Some(table.as_bytes().into()),
        Value::Integer(_, digit @ 0..=9) => {
            return Some(b"0123456789"[digit as usize..][..1].into());
        }
        Value::Integer(_, number) => number.to_string(),
        Value::Boolean(truth) => truth.to_string(),
        Value::Float(number) => format!("{number:?}"),
        Value::Double(number) => format!("{number:?}"),
        Value::Decimal(digits, scale) => format!("{digits}e-{scale}"),
        Value::Time(seconds) => seconds.to_string(),
    };
    Some(text.into_bytes().into())
}

/// As a value of the type that has `letter`, if it is one.
pub(super) fn read(letter: u8, bytes: &[u8]) -> Option<Value<'_>> {
    let text = || str::from_utf8(bytes).ok();
    Some(match letter {
        b'S' => Value::Text(bytes),
        b'x' => Value::Bytes(bytes),
        b'A' | b'F' => Value::nested(letter, bytes)?,
        b't' => Value::Boolean(text()?.parse().ok()?),
        b'f' => Value::Float(text()?.parse().ok()?),
        b'd' => Value::Double(text()?.parse().ok()?),
        b'T' => Value::Time(text()?.parse().ok()?),
        b'D' => {
            let (digits, scale) = text()?.split_once("e-")?;
            Value::Decimal(digits.parse().ok()?, scale.parse().ok()?)
        }
        _ => {
            let (width, number) = (Width::of(letter)?, text()?.parse().ok()?);
            (width.fit(number) == number).then_some(Value::Integer(width, number))?
        }
    })
}
