//! The options that have records held until later.

use clap::Args;
use corewood_tools::Header;
use corewood_wire::Timestamp;
use corewood_wire::batch::RecordHeader;
use corewood_wire::headers::{self, DELAY_MS, DELIVER_AT};
use jiff::{Span, SpanRelativeTo, ZonedDateTime};

use crate::position::{self, TimeAdvice};

const EXPECTED_LENGTH: &str = "expected a length of time in units up to weeks, such as 90s or 2d";
const AT_ADVICE: TimeAdvice = TimeAdvice {
    expected: "expected a time such as 2026-03-01T09:30:00Z, 2026-03-01 or @1772357400000",
    forward: "that is a length of time; give it to --delay",
};

#[derive(Debug, Default, Args)]
pub struct Delay {
    /// Have each record held for this long, such as 90s or 2d; the topic needs
    /// delayed.delivery.enable=true
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true, value_parser = after)]
    delay: Option<Header>,

    /// Have each record held until this time, such as 2026-03-01T09:30:00Z or @1772357400000; local
    /// time if it has no zone
    #[arg(
        long,
        value_name = "TIME",
        allow_hyphen_values = true,
        conflicts_with = "delay"
    )]
    #[arg(value_parser = |text: &str| at(text, &ZonedDateTime::now()))]
    at: Option<Header>,
}

impl Delay {
    /// The one that asks for the delay, if there is to be any.
    pub fn header(&self) -> Option<&Header> {
        self.delay.as_ref().or(self.at.as_ref())
    }

    /// Whether `--at` names a time that is no longer ahead, as a mistaken date or zone may.
    pub fn has_passed(&self, now: Timestamp) -> bool {
        let due = self.at.as_ref().and_then(|header| due(header, now));
        due.is_some_and(|due| due <= now)
    }
}

fn after(text: &str) -> Result<Header, &'static str> {
    let span = text.trim().parse::<Span>();
    let length = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let nanoseconds = length.map_err(|_| EXPECTED_LENGTH)?.as_nanos();
    let nanoseconds = u128::try_from(nanoseconds).map_err(|_| "a delay cannot be negative")?;
    // Rounding down would release a record early.
    header(DELAY_MS, nanoseconds.div_ceil(1_000_000), position::now())
}

fn at(text: &str, now: &ZonedDateTime) -> Result<Header, &'static str> {
    let time = position::time(text.trim(), now, AT_ADVICE)?;
    header(
        DELIVER_AT,
        time,
        Timestamp(now.timestamp().as_millisecond()),
    )
}

fn header(name: &str, number: impl ToString, now: Timestamp) -> Result<Header, &'static str> {
    let header = Header {
        key: name.into(),
        value: Some(number.to_string().into()),
    };
    // It is well formed, which leaves one reason to refuse it.
    due(&header, now).ok_or("that is more than 366 days ahead, the longest delay")?;
    Ok(header)
}

fn due(header: &Header, now: Timestamp) -> Option<Timestamp> {
    headers::due([RecordHeader::from(header)], now).ok()?
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;

    /// 2026-03-01T09:30:00Z.
    const NOW: i64 = 1_772_357_400_000;

    fn number(header: Header) -> i64 {
        let text = String::from_utf8(header.value.unwrap());
        text.unwrap().parse().unwrap()
    }

    fn at(text: &str) -> Result<Header, &'static str> {
        let now = jiff::Timestamp::from_millisecond(NOW).unwrap();
        super::at(text, &now.to_zoned_datetime(TimeZone::UTC))
    }

    #[test]
    fn a_length_becomes_milliseconds_rounded_up() {
        for (text, expected) in [
            ("0s", 0),
            ("1500us", 2),
            ("1h30m", 5_400_000),
            ("1 week", 604_800_000),
            ("366d", headers::DELAY_MS_MAX),
        ] {
            assert_eq!(after(text).map(number), Ok(expected), "{text}");
        }
        for (text, phrase) in [
            ("90", "expected"),
            ("1 month", "weeks"),
            ("-1s", "negative"),
            ("366d 1ms", "366 days"),
        ] {
            assert!(after(text).unwrap_err().contains(phrase), "{text}");
        }
    }

    #[test]
    fn a_time_may_have_passed_but_not_be_too_far_ahead() {
        assert_eq!(at("2026-03-01 09:31").map(number), Ok(NOW + 60_000));
        assert_eq!(at("1960-01-01").map(number), Ok(0));
        for (text, phrase) in [
            ("end", "expected a time"),
            ("2h", "--delay"),
            ("@1772357400", "seconds"),
            ("2027-03-03", "366 days"),
        ] {
            assert!(at(text).unwrap_err().contains(phrase), "{text}");
        }
    }
}
