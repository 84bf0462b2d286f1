//! The record headers that mean something to the server. Numbers in them are decimal text.

use crate::Timestamp;
use crate::batch::RecordHeader;

/// A producer sets one of these to have a record held: for so many milliseconds, or until then.
pub const DELAY_MS: &str = "corewood-delay-ms";
pub const DELIVER_AT: &str = "corewood-deliver-at";

/// A released record has these in their place: the offset that its producer was told, and when it
/// became due.
pub const HELD_ID: &str = "corewood-held-id";
pub const DUE_AT: &str = "corewood-due-at";

/// A year, even a leap year.
pub const DELAY_MS_MAX: i64 = 366 * 24 * 60 * 60 * 1000;

/// What a dead letter says of its origin, under Kafka's names.
pub mod dead_letter {
    pub const PREFIX: &str = "__dlq.errors.";
    pub const TOPIC: &str = "__dlq.errors.topic";
    pub const PARTITION: &str = "__dlq.errors.partition";
    pub const OFFSET: &str = "__dlq.errors.offset";
    pub const GROUP: &str = "__dlq.errors.group";
    pub const DELIVERY_COUNT: &str = "__dlq.errors.delivery.count";
    pub const MESSAGE: &str = "__dlq.errors.message";
}

/// Why a record cannot be held as it asks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DelayError {
    #[error("the header {0} must be a number of milliseconds, in decimal digits alone")]
    Malformed(&'static str),
    #[error("the header {0} is more than a year ahead; check that it counts milliseconds")]
    TooFar(&'static str),
    #[error("give one header {DELAY_MS} or {DELIVER_AT}, and not several")]
    Repeated,
}

/// The name of a header that asks for a delay, if `key` is one.
pub fn delay_named(key: &[u8]) -> Option<&'static str> {
    [DELAY_MS, DELIVER_AT]
        .into_iter()
        .find(|name| name.as_bytes() == key)
}

/// When a record that arrives `now` with these `headers` is due, if it asks to be held.
pub fn due<'a>(
    headers: impl IntoIterator<Item = RecordHeader<'a>>,
    now: Timestamp,
) -> Result<Option<Timestamp>, DelayError> {
    let mut wishes = headers
        .into_iter()
        .filter_map(|it| Some((delay_named(it.key)?, it.value)));
    let Some((name, value)) = wishes.next() else {
        return Ok(None);
    };
    if wishes.next().is_some() {
        return Err(DelayError::Repeated);
    }
    let digits = value.filter(|it| !it.is_empty() && it.iter().all(u8::is_ascii_digit));
    let text = digits.and_then(|it| str::from_utf8(it).ok());
    let number = text
        .ok_or(DelayError::Malformed(name))?
        .parse()
        .unwrap_or(i64::MAX);
    let (due, ahead) = match name {
        DELAY_MS => (now.after(number), number),
        _ => (Timestamp(number), number.saturating_sub(now.0)),
    };
    match ahead <= DELAY_MS_MAX {
        true => Ok(Some(due)),
        false => Err(DelayError::TooFar(name)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn due_of(headers: &[(&str, Option<&str>)]) -> Result<Option<i64>, DelayError> {
        let headers = headers.iter().map(|(key, value)| RecordHeader {
            key: key.as_bytes(),
            value: value.map(str::as_bytes),
        });
        Ok(due(headers, Timestamp(1000))?.map(|it| it.0))
    }

    #[test]
    fn a_delay_or_a_time_gives_when_it_is_due() {
        assert_eq!(due_of(&[("other", None)]), Ok(None));
        assert_eq!(
            due_of(&[("other", None), (DELAY_MS, Some("050"))]),
            Ok(Some(1051))
        );
        assert_eq!(due_of(&[(DELIVER_AT, Some("7"))]), Ok(Some(7)));
        let longest = DELAY_MS_MAX.to_string();
        assert_eq!(
            due_of(&[(DELAY_MS, Some(&longest))]),
            Ok(Some(DELAY_MS_MAX + 1001))
        );
    }

    #[test]
    fn anything_else_is_refused_by_name() {
        for name in [DELAY_MS, DELIVER_AT] {
            for text in ["", "-1", "+1", " 1", "1.5", "1e3", "5s", "\0\0\0\x05", "١"] {
                assert_eq!(
                    due_of(&[(name, Some(text))]),
                    Err(DelayError::Malformed(name))
                );
            }
            assert_eq!(due_of(&[(name, None)]), Err(DelayError::Malformed(name)));
            for text in [(DELAY_MS_MAX + 1001).to_string(), "9".repeat(30)] {
                assert_eq!(
                    due_of(&[(name, Some(&text))]),
                    Err(DelayError::TooFar(name))
                );
            }
            assert_eq!(
                due_of(&[(name, Some("1")), (DELAY_MS, Some("1"))]),
                Err(DelayError::Repeated)
            );
        }
    }
}
