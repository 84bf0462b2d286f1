//! RocketMQ's names for topics, queues and messages, and ours. No I/O.

use std::borrow::Cow;

use corewood_storage::LogId;
use corewood_wire::{Offset, TopicId};

const RETRY_PREFIX: &str = "%RETRY%";
const DEAD_LETTER_PREFIX: &str = "%DLQ%";
/// Of a group or a client.
pub(super) const NAME_BYTES_MAX: usize = 255;

pub(super) fn retry_topic(group: &str) -> String {
    format!("{RETRY_PREFIX}{group}")
}

pub(super) fn dead_letter_topic(group: &str) -> String {
    format!("{DEAD_LETTER_PREFIX}{group}")
}

/// The group whose retries `topic` has.
pub(super) fn retrying_group(topic: &str) -> Option<&str> {
    topic.strip_prefix(RETRY_PREFIX).filter(|it| !it.is_empty())
}

pub(super) fn belongs_to_a_group(topic: &str) -> bool {
    topic.starts_with(RETRY_PREFIX) || topic.starts_with(DEAD_LETTER_PREFIX)
}

/// RocketMQ's names have `%` and `|` but no dot, and ours the reverse. `None` is for one that would
/// come back as another.
pub(super) fn ours(theirs: &str) -> Option<Cow<'_, str>> {
    if !theirs.bytes().any(|byte| b"%|.".contains(&byte)) {
        return Some(theirs.into());
    }
    let lead = if theirs.starts_with('%') { "_" } else { "" };
    let ours = format!("{lead}{}", theirs.replace('%', ".").replace('|', ".-."));
    (self::theirs(&ours) == theirs).then_some(ours.into())
}

pub(super) fn theirs(ours: &str) -> String {
    let unled = if ours.starts_with("_.") {
        &ours[1..]
    } else {
        ours
    };
    unled.replace(".-.", "|").replace('.', "%")
}

/// Clients sort queues by it, so all of a topic's have one length.
pub(super) fn broker_name(topic: &str, partition: i32) -> String {
    format!("{topic}@{partition:05}")
}

/// The topic and the partition.
pub(super) fn parse_broker_name(name: &str) -> Option<(&str, i32)> {
    let (topic, partition) = name.rsplit_once('@')?;
    Some((topic, partition.parse().ok()?))
}

const PARTITION_BITS: u32 = 17;
const OFFSET_BITS: u32 = 45;

fn low(number: i64, bits: u32) -> i64 {
    number & ((1 << bits) - 1)
}

/// Stands where RocketMQ has a message's place in its commit log. A consumer that fails names the
/// message by this, its group and the topic that it was first sent to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Handle {
    /// Whether it is in the retry topic of that group instead.
    pub is_retry: bool,
    pub partition: i32,
    pub offset: Offset,
}

impl Handle {
    pub(super) fn pack(self) -> i64 {
        let queue = i64::from(self.is_retry) << PARTITION_BITS | i64::from(self.partition);
        queue << OFFSET_BITS | low(self.offset.0, OFFSET_BITS)
    }

    pub(super) fn unpack(packed: i64) -> Self {
        Self {
            is_retry: packed >> (OFFSET_BITS + PARTITION_BITS) != 0,
            partition: low(packed >> OFFSET_BITS, PARTITION_BITS) as i32,
            offset: Offset(low(packed, OFFSET_BITS)),
        }
    }
}

/// Stands there for a half message, whose producer may name nothing else but its offset. It has 46
/// random bits of the topic's id, and the partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Ticket(pub i64);

impl Ticket {
    pub(super) fn of(log: LogId) -> Self {
        let random = low(u128::from_be_bytes(log.topic.0) as i64, 63 - PARTITION_BITS);
        Self(random << PARTITION_BITS | i64::from(log.partition))
    }

    /// The partition that it is for, if that is one of `topic`.
    pub(super) fn in_topic(self, topic: TopicId) -> Option<LogId> {
        let log = LogId {
            topic,
            partition: low(self.0, PARTITION_BITS) as i32,
        };
        (Self::of(log) == self).then_some(log)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_names_become_one() {
        let mut names = vec![String::new()];
        for length in 0..5 {
            let longest = names.iter().filter(|it| it.len() == length);
            let longer = Vec::from_iter(
                longest.flat_map(|it| "a%|._-".chars().map(move |next| format!("{it}{next}"))),
            );
            names.extend(longer);
        }
        for name in &names {
            assert!(
                ours(name).is_none_or(|it| theirs(&it) == *name && !it.contains(['%', '|'])),
                "{name}"
            );
        }
        let known = [
            ("t", "t"),
            ("%RETRY%ns%g", "_.RETRY.ns.g"),
            ("a|b", "a.-.b"),
        ];
        for (name, expected) in known {
            assert_eq!(ours(name).as_deref(), Some(expected));
        }
        assert_eq!(ours("a.b"), None);
    }

    #[test]
    fn handles_and_tickets_come_back_whole_and_are_not_negative() {
        for (is_retry, partition, offset) in [(false, 0, 0), (true, 99_999, (1 << OFFSET_BITS) - 1)]
        {
            let handle = Handle {
                is_retry,
                partition,
                offset: Offset(offset),
            };
            assert!(handle.pack() >= 0 && Handle::unpack(handle.pack()) == handle);
            let log = LogId {
                topic: TopicId([255; 16]),
                partition,
            };
            assert!(Ticket::of(log).0 >= 0);
            assert_eq!(Ticket::of(log).in_topic(log.topic), Some(log));
            assert_eq!(Ticket::of(log).in_topic(TopicId([7; 16])), None);
        }
    }
}
