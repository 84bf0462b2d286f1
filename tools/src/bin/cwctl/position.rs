//! A place in a partition as a person names it, and the offset that it stands for.

use std::collections::BTreeMap;
use std::ops::Range;
use std::str::FromStr;

use corewood_tools::{Client, Offsets, Outcomes, Topic, TopicPartition};
use corewood_wire::kafka::list_offsets::{EARLIEST, LATEST};
use corewood_wire::{Offset, Timestamp};
use jiff::civil::DateTime;
use jiff::{Span, ZonedDateTime};

use crate::error::Error;
use crate::report::note;

pub const HELP: &str = "\
A POSITION is one of:
  start, end             the first record that is left, or just after the last
  1500                   that offset
  -10                    10 offsets before the end
  2026-03-01T09:30:00Z   the first record at or after that time; local time if it has no zone
  -2h, '3 days ago'      the same, counted back from now
  @1772357400000         the same, in milliseconds since 1970";

const EXPECTED: &str = "expected start, end, an offset such as 1500 or -10, or a time such as \
                        2026-03-01T09:30:00Z, 2026-03-01 or -2h";
const ADVICE: TimeAdvice = TimeAdvice {
    expected: EXPECTED,
    forward: "that counts forward from now; to count back, write it as -2h",
};
/// As seconds these are the years from 2001 on, and as milliseconds they are all in 1970.
pub const LIKELY_SECONDS: Range<i64> = 1_000_000_000..10_000_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Position {
    Start,
    End,
    Offset(Offset),
    BeforeEnd(i64),
    Time(Timestamp),
}

/// What an option says of text that is no time for it.
#[derive(Debug, Clone, Copy)]
pub struct TimeAdvice {
    pub expected: &'static str,
    /// For a length of time that counts forward from now.
    pub forward: &'static str,
}

/// Where a [`Position`] is in one partition.
#[derive(Debug, Clone)]
pub struct Place {
    /// Lies outside `offsets` only if the user gave it as a number.
    pub wanted: Offset,
    /// Those that the partition has.
    pub offsets: Range<Offset>,
}

/// Some partitions of one topic.
#[derive(Debug)]
pub struct Selection {
    pub topic: Topic,
    pub indexes: Vec<i32>,
}

impl FromStr for Position {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text.trim(), &ZonedDateTime::now())
    }
}

impl Position {
    fn parse(text: &str, now: &ZonedDateTime) -> Result<Self, &'static str> {
        match (text, text.parse::<i64>()) {
            ("start", _) => Ok(Self::Start),
            ("end", _) => Ok(Self::End),
            (_, Ok(number)) if text.starts_with('-') => {
                Ok(Self::BeforeEnd(number.saturating_neg()))
            }
            (_, Ok(number)) => Ok(Self::Offset(Offset(number))),
            _ => time(text, now, ADVICE).map(Self::Time),
        }
    }
}

pub fn now() -> Timestamp {
    Timestamp(jiff::Timestamp::now().as_millisecond())
}

/// Reads the forms of a position that name a time.
pub fn time(
    text: &str,
    now: &ZonedDateTime,
    advice: TimeAdvice,
) -> Result<Timestamp, &'static str> {
    // The protocol gives negative times other meanings, and no record is that early.
    milliseconds(text, now, advice).map(|time| Timestamp(time.max(0)))
}

fn milliseconds(
    text: &str,
    now: &ZonedDateTime,
    TimeAdvice { expected, forward }: TimeAdvice,
) -> Result<i64, &'static str> {
    if let Some(digits) = text.strip_prefix('@') {
        return match digits.parse().map_err(|_| expected)? {
            time if LIKELY_SECONDS.contains(&time) => {
                Err("that looks like seconds; add 000 to make it milliseconds")
            }
            time => Ok(time),
        };
    }
    let time = if let Ok(zoned) = text.parse::<ZonedDateTime>() {
        zoned.timestamp()
    } else if let Ok(time) = text.parse() {
        time
    } else if let (Ok(local), false) = (text.parse::<DateTime>(), text.contains('[')) {
        let time = now.time_zone().to_ambiguous_timestamp(local).unambiguous();
        time.map_err(|_| "the clocks changed at that local time; add its zone, such as +01:00")?
    } else {
        let span = text.parse::<Span>().map_err(|_| expected)?;
        if span.is_positive() {
            return Err(forward);
        }
        now.checked_add(span).map_err(|_| expected)?.timestamp()
    };
    Ok(time.as_millisecond())
}

impl Place {
    /// The nearest offset that the partition has.
    pub fn nearest(&self) -> Offset {
        self.wanted.max(self.offsets.start).min(self.offsets.end)
    }
}

impl Selection {
    /// The partitions in `wanted`, or all if that is empty.
    pub async fn find(client: &mut Client, name: &str, wanted: &[i32]) -> Result<Self, Error> {
        let topic = client.topic(name).await;
        let topic = topic.map_err(|error| Error::on_topic(name, error))?;
        let count = topic.partitions.len() as i64;
        if let Some(&index) = wanted.iter().find(|&&of| !(0..count).contains(&of.into())) {
            let topic = topic.name;
            return Err(Error::NoPartition {
                topic,
                index,
                count,
            });
        }
        let mut indexes = match wanted {
            [] => topic.indexes(),
            _ => wanted.to_vec(),
        };
        indexes.sort_unstable();
        indexes.dedup();
        Ok(Self { topic, indexes })
    }

    pub fn partition(&self, index: i32) -> TopicPartition {
        TopicPartition::new(&self.topic.name, index)
    }

    /// Finds `position` in each partition.
    pub async fn locate(
        &self,
        client: &mut Client,
        position: Position,
    ) -> Result<BTreeMap<i32, Place>, Error> {
        // In this order, a record that is written meanwhile cannot hide before the end.
        let starts = all(self.list(client, EARLIEST).await?)?;
        let ends = all(self.list(client, LATEST).await?)?;
        let timed = match position {
            Position::Time(time) => all(self.list(client, time).await?)?,
            _ => BTreeMap::new(),
        };
        let place = |index: &i32| {
            let (start, end) = (starts[index], ends[index]);
            let wanted = match position {
                Position::Start => start,
                Position::End => end,
                Position::Offset(offset) => offset,
                Position::BeforeEnd(count) => start.max(end + -count),
                Position::Time(_) if timed[index] == Offset::NONE => end,
                Position::Time(_) => timed[index].max(start).min(end),
            };
            let offsets = start..end;
            (*index, Place { wanted, offsets })
        };
        Ok(self.indexes.iter().map(place).collect())
    }

    /// The offsets to read from for `position`. Tells the user where it is not to be had.
    pub async fn starts(&self, client: &mut Client, position: Position) -> Result<Offsets, Error> {
        let start = |(index, place): (i32, Place)| {
            let (partition, wanted, nearest) =
                (self.partition(index), place.wanted, place.nearest());
            if nearest != wanted {
                let edge = if wanted < nearest { "start" } else { "end" };
                note(format_args!(
                    "{partition} has no offset {wanted}; using its {edge}, {nearest}"
                ));
            }
            (partition, nearest)
        };
        let places = self.locate(client, position).await?;
        Ok(places.into_iter().map(start).collect())
    }

    /// Each partition's offsets, for showing. One that cannot tell is left out, with a remark.
    pub async fn known_offsets(
        &self,
        client: &mut Client,
    ) -> Result<BTreeMap<i32, Range<Offset>>, Error> {
        // Asking for a partition without a leader would wait for one.
        let is_led = |index: &i32| self.topic.leader_address(*index).is_ok();
        let led: Vec<_> = self.indexes.iter().copied().filter(is_led).collect();
        let starts = client.list_offsets(&self.topic, &led, EARLIEST).await?;
        let ends = client.list_offsets(&self.topic, &led, LATEST).await?;
        let both = starts.into_iter().zip(ends.into_values());
        let known = both.filter_map(|((index, start), end)| {
            let offsets = start.and_then(|start| Ok(start..end?));
            Some((index, offsets.map_err(note).ok()?))
        });
        Ok(known.collect())
    }

    async fn list(&self, client: &mut Client, time: Timestamp) -> Result<Outcomes, Error> {
        Ok(client
            .list_offsets(&self.topic, &self.indexes, time)
            .await?)
    }
}

fn all(outcomes: Outcomes) -> Result<BTreeMap<i32, Offset>, Error> {
    let each = outcomes.into_iter();
    each.map(|(index, offset)| Ok((index, offset?))).collect()
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;

    /// 2026-03-01T09:30:00Z.
    const NOW: i64 = 1_772_357_400_000;
    const HOUR: i64 = 3_600_000;

    fn parse(text: &str) -> Result<Position, &'static str> {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let now = jiff::Timestamp::from_millisecond(NOW).unwrap();
        Position::parse(text, &now.to_zoned_datetime(zone))
    }

    #[test]
    fn reads_ends_and_offsets() {
        assert_eq!(parse("start"), Ok(Position::Start));
        assert_eq!(parse("end"), Ok(Position::End));
        assert_eq!(parse("0"), Ok(Position::Offset(Offset(0))));
        assert_eq!(parse("-10"), Ok(Position::BeforeEnd(10)));
        assert_eq!(parse("-0"), Ok(Position::BeforeEnd(0)));
    }

    #[test]
    fn reads_times() {
        for (text, expected) in [
            ("2026-03-01T09:30:00Z", NOW),
            ("2026-03-01 11:30:00.005+02:00", NOW + 5),
            ("2026-03-01 10:30", NOW),
            ("2026-03-01", NOW - 10 * HOUR - HOUR / 2),
            ("-2h", NOW - 2 * HOUR),
            ("-90m", NOW - HOUR - HOUR / 2),
            ("3 days ago", NOW - 72 * HOUR),
            ("@1772357400000", NOW),
            ("1960-01-01", 0),
            ("@-1", 0),
        ] {
            let expected = Ok(Position::Time(Timestamp(expected)));
            assert_eq!(parse(text), expected, "{text}");
        }
    }

    #[test]
    fn refuses_to_guess() {
        for (text, phrase) in [
            ("01/02/2026", "expected"),
            ("1,000", "expected"),
            ("", "expected"),
            ("2026-03-01T10:30[No/Where]", "expected"),
            ("2h", "count back"),
            ("@1772357400", "seconds"),
            ("2026-10-25 02:30", "clocks changed"),
        ] {
            assert!(parse(text).unwrap_err().contains(phrase), "{text}");
        }
    }
}
