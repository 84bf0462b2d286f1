//! From messages to records and back, and the delays that they ask for. No I/O.

use std::net::{Ipv4Addr, SocketAddr};

use corewood_storage::LogId;
use corewood_wire::batch::{BatchBuilder, Record, RecordHeader};
use corewood_wire::headers::{DELAY_MS_MAX, DUE_AT, HELD_ID};
use corewood_wire::rocketmq::message::{Content, Pulled};
use corewood_wire::rocketmq::properties::{
    self, DELAY_LEVEL, DELAY_MS, DELAY_SECONDS, DELIVER_AT, IS_HALF, KEYS, UNIQUE_KEY, WAIT,
};
use corewood_wire::{Offset, Timestamp};

use super::names::{Handle, Ticket};
use super::reply::Refusal;

/// The headers for what a message has and a record has not. The first is `MILLISECONDS@IP:PORT`.
const BORN: &str = "rocketmq-born";
const FLAG: &str = "rocketmq-flag";
const RECONSUME_TIMES: &str = "rocketmq-reconsume-times";

/// Instructions to the server, and our own headers. No message brings one into a record.
const NOT_KEPT: [&str; 7] = [
    KEYS,
    WAIT,
    DELAY_LEVEL,
    IS_HALF,
    BORN,
    FLAG,
    RECONSUME_TIMES,
];

const LEVEL_SECONDS: [i64; 18] = [
    1, 5, 10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600, 7200,
];
const NOWHERE: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);

pub(super) fn property<'a>(properties: &'a str, name: &str) -> Option<&'a str> {
    properties::parse(properties)
        .filter(|it| it.0 == name)
        .last()
        .map(|it| it.1)
}

/// Levels count from 1, and any above the last is the last.
pub(super) fn due_at_level(level: i64, now: Timestamp) -> Timestamp {
    let seconds = LEVEL_SECONDS[level.clamp(1, LEVEL_SECONDS.len() as i64) as usize - 1];
    now.after(1000 * seconds)
}

/// When a message that arrives `now` is due, unless that is at once.
pub(super) fn due(properties: &str, now: Timestamp) -> Result<Option<Timestamp>, Refusal> {
    let mut given = [None; 4];
    for (name, value) in properties::parse(properties) {
        if let Some(index) = [DELAY_LEVEL, DELAY_SECONDS, DELAY_MS, DELIVER_AT]
            .iter()
            .position(|it| *it == name)
        {
            given[index] = Some(value.parse::<i64>().map_err(|_| {
                Refusal::illegal(format!("the property {name} is not a whole number"))
            })?);
        }
    }
    let (ahead, time) = match given {
        [Some(level @ 1..), ..] => return Ok(Some(due_at_level(level, now))),
        [_, Some(seconds), ..] => (seconds.saturating_mul(1000), None),
        [_, _, Some(milliseconds), _] => (milliseconds, None),
        [.., Some(time)] => (time.saturating_sub(now.0), Some(Timestamp(time))),
        _ => return Ok(None),
    };
    match ahead {
        ..=0 => Ok(None),
        1..=DELAY_MS_MAX => Ok(Some(time.unwrap_or(now.after(ahead)))),
        _ => Err(Refusal::illegal(
            "the delay is more than a year; check that it counts milliseconds",
        )),
    }
}

/// What a message has beside its [`Content`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct History {
    pub born: (Timestamp, SocketAddr),
    pub reconsume_times: i32,
}

pub(super) fn push(
    builder: &mut BatchBuilder,
    content: Content<'_>,
    history: History,
    now: Timestamp,
) {
    fn header<'a>((key, value): (&'a str, &'a str)) -> RecordHeader<'a> {
        RecordHeader {
            key: key.as_bytes(),
            value: Some(value.as_bytes()),
        }
    }
    let born = format!("{}@{}", history.born.0.0, history.born.1);
    let numbers = [
        (FLAG, content.flag),
        (RECONSUME_TIMES, history.reconsume_times),
    ];
    let numbers = numbers.map(|(name, number)| (number != 0).then(|| (name, number.to_string())));
    let (mut key, mut headers) = (None, Vec::with_capacity(8));
    for (name, value) in properties::parse(content.properties) {
        key = if name == KEYS {
            Some(value.as_bytes())
        } else {
            key
        };
        headers.extend((!NOT_KEPT.contains(&name)).then(|| header((name, value))));
    }
    headers.push(header((BORN, &born)));
    headers.extend(
        numbers
            .iter()
            .flatten()
            .map(|(name, text)| header((name, text))),
    );
    builder.push_with_headers(now, key, Some(content.body), &headers);
}

/// A record, whether it is in a log or held.
pub(super) struct Stored<'a, H> {
    pub offset: Offset,
    pub time: Timestamp,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: H,
}

impl Stored<'_, ()> {
    pub(super) fn from_record<'a>(
        record: &Record<'a>,
    ) -> Stored<'a, impl Iterator<Item = RecordHeader<'a>> + use<'a>> {
        Stored {
            offset: record.offset,
            time: record.timestamp,
            key: record.key,
            value: record.value,
            headers: record.headers(),
        }
    }
}

/// A partition as a client is shown it.
#[derive(Debug, Clone)]
pub(super) struct View {
    pub topic: String,
    pub log: LogId,
    /// See [`Handle`].
    pub is_retry: bool,
    /// This node.
    pub host: SocketAddr,
}

impl View {
    /// What is not text, or what properties cannot express or have no room for, is left out.
    pub(super) fn show<'a, 'h>(
        &'a self,
        record: Stored<'a, impl Iterator<Item = RecordHeader<'h>>>,
        properties: &'a mut String,
    ) -> Pulled<'a> {
        let text = |bytes| str::from_utf8(bytes).ok();
        let headers = record
            .headers
            .filter_map(|it| Some((text(it.key)?, text(it.value?)?)));
        let (mut flag, mut reconsume_times, mut born, mut id) =
            (0, 0, (record.time, NOWHERE), None);
        properties.clear();
        if let Some(key) = record.key.and_then(|it| str::from_utf8(it).ok()) {
            properties::push(properties, KEYS, key);
        }
        for (name, value) in headers {
            match name {
                BORN => born = parse_born(value).unwrap_or(born),
                FLAG => flag = value.parse().unwrap_or(0),
                RECONSUME_TIMES => reconsume_times = value.parse().unwrap_or(0),
                KEYS if record.key.is_some() => {}
                HELD_ID | DUE_AT => {}
                _ => properties::push(properties, name, value),
            }
            id = id.or((name == UNIQUE_KEY).then_some(value));
        }
        if id.is_none() {
            properties::push(
                properties,
                UNIQUE_KEY,
                &format!("{:016X}{:016X}", Ticket::of(self.log).0, record.offset.0),
            );
        }
        Pulled {
            content: Content {
                body: record.value.unwrap_or_default(),
                properties,
                flag,
            },
            topic: &self.topic,
            offset: record.offset,
            handle: Handle {
                is_retry: self.is_retry,
                partition: self.log.partition,
                offset: record.offset,
            }
            .pack(),
            stored: (record.time, self.host),
            born,
            reconsume_times,
        }
    }
}

fn parse_born(text: &str) -> Option<(Timestamp, SocketAddr)> {
    let (time, host) = text.split_once('@')?;
    Some((Timestamp(time.parse().ok()?), host.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use corewood_wire::TopicId;
    use corewood_wire::batch::{Batch, Decompressor};

    use super::*;

    const NOW: Timestamp = Timestamp(1_000_000);

    fn properties(pairs: &[(&str, &str)]) -> String {
        let mut text = String::new();
        pairs
            .iter()
            .for_each(|(name, value)| properties::push(&mut text, name, value));
        text
    }

    #[test]
    fn a_message_comes_back_from_its_record_without_its_instructions() {
        let sent = properties(&[
            (KEYS, "k 2"),
            ("TAGS", "t"),
            (WAIT, "true"),
            (DELAY_LEVEL, "1"),
            (FLAG, "9"),
            (UNIQUE_KEY, "A"),
        ]);
        let history = History {
            born: (Timestamp(5), "[::1]:7".parse().unwrap()),
            reconsume_times: 2,
        };
        let mut builder = BatchBuilder::new();
        push(
            &mut builder,
            Content {
                flag: -3,
                body: b"body",
                properties: &sent,
            },
            history,
            NOW,
        );
        let (batch, mut decompressor) = (builder.finish(), Decompressor::new(0));
        let record = Batch::parse(&batch)
            .unwrap()
            .records(&mut decompressor)
            .unwrap()
            .next()
            .unwrap()
            .unwrap();
        assert_eq!(record.key, Some(&b"k 2"[..]));

        let view = View {
            topic: "t".into(),
            log: LogId {
                topic: TopicId([1; 16]),
                partition: 3,
            },
            is_retry: false,
            host: NOWHERE,
        };
        let mut scratch = String::new();
        let pulled = view.show(Stored::from_record(&record), &mut scratch);
        let kept = properties(&[(KEYS, "k 2"), ("TAGS", "t"), (UNIQUE_KEY, "A")]);
        assert_eq!(
            pulled.content,
            Content {
                flag: -3,
                body: b"body",
                properties: &kept
            }
        );
        assert_eq!(
            History {
                born: pulled.born,
                reconsume_times: pulled.reconsume_times
            },
            history
        );
    }

    #[test]
    fn a_level_goes_before_a_timer_and_nothing_is_due_early() {
        let ahead = |pairs| {
            due(&properties(pairs), NOW)
                .map(|it| it.map(|it| it.0 - NOW.0))
                .map_err(|it| it.code)
        };
        assert_eq!(
            ahead(&[(DELAY_MS, "7"), (DELAY_LEVEL, "2")]),
            Ok(Some(5001))
        );
        assert_eq!(ahead(&[(DELAY_MS, "7"), (DELAY_LEVEL, "0")]), Ok(Some(8)));
        assert_eq!(ahead(&[(DELAY_LEVEL, "99")]), Ok(Some(7_200_001)));
        assert_eq!(ahead(&[(DELIVER_AT, "1000009")]), Ok(Some(9)));
        assert_eq!(ahead(&[(DELIVER_AT, "-9223372036854775808")]), Ok(None));
        assert_eq!(ahead(&[(DELAY_SECONDS, "9223372036854775807")]), Err(13));
        assert_eq!(ahead(&[(DELAY_SECONDS, "soon")]), Err(13));
    }
}
