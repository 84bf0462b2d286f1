//! One message: what it is made of, and what the model knows of it.

use std::cmp::Reverse;

use corewood_wire::message::{Envelope, Message, Properties, Property, TableBuf, Value, Width};
use corewood_wire::{Offset, ProducerIdentity, Timestamp};

use crate::cluster::topology::QueueRules;
use crate::services::stations::orders::{ConsumerId, LineId, Slot};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// It is on its way, or has been refused.
    Sent,
    Waiting,
    Held(LineId, Option<ConsumerId>, Slot),
    /// A transaction has accepted it, and the station has yet to make a pledge of that.
    Promised,
    Pledged(ProducerIdentity),
    /// It is to become a dead letter.
    Dying,
    Posted,
    Done,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Recipe {
    pub body_bytes: usize,
    pub priority: u8,
    pub lifetime_ms: Option<u64>,
    pub due: Option<Timestamp>,
    /// What selectors look at.
    pub colour: u8,
    pub group: Option<u8>,
    pub ends_group: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Known {
    pub state: State,
    pub recipe: Recipe,
    /// These two as the queue's rules make them.
    pub priority: u8,
    pub lifetime_ms: Option<u64>,
    /// When its lifetime began.
    pub since: Timestamp,
    pub partition: usize,
    /// Unknown for one that has been delayed in memory.
    pub offset: Option<Offset>,
    pub returns: u32,
    pub was_delivered: bool,
    /// It has been handed out, if perhaps to nobody who has seen it.
    pub was_out: bool,
    /// The station that last handed it out has crashed.
    pub is_survivor: bool,
    /// A transaction that has accepted it has committed.
    pub is_consumed: bool,
    /// It has been at the head of more than the length limit allows.
    pub is_surplus: bool,
    /// It may be gone without a word.
    pub is_doubtful: bool,
}

pub(super) fn number_of(message: &Message) -> usize {
    usize::from_be_bytes(
        *message
            .open("", &mut TableBuf::default())
            .body
            .first_chunk()
            .unwrap(),
    )
}

impl Recipe {
    pub(super) fn make(self, number: usize, now: Timestamp) -> Message {
        let mut body = number.to_be_bytes().to_vec();
        body.resize(self.body_bytes, 0);
        let (expiration, group) = (
            self.lifetime_ms.map(|it| it.to_string()),
            self.group.map(|it| it.to_string()),
        );
        let headers = TableBuf::from_iter([("colour", Value::long(self.colour.into()))]);
        let mut properties = Properties::default()
            .with(Property::Headers, headers.as_value())
            .with(
                Property::Priority,
                Value::Integer(Width::U8, self.priority.into()),
            );
        properties[Property::Expiration] = expiration.as_deref().map(Value::text);
        properties[Property::Group] = group.as_deref().map(Value::text);
        properties[Property::GroupSequence] =
            self.ends_group.then_some(Value::Integer(Width::I32, -1));
        Message::seal(
            &Envelope {
                properties,
                body: &body,
                ..Envelope::default()
            },
            now,
        )
    }
}

impl Known {
    pub(super) fn new(recipe: Recipe, rules: &QueueRules, now: Timestamp) -> Self {
        Self {
            state: State::Sent,
            priority: recipe.priority.min(rules.priority_max),
            lifetime_ms: recipe
                .lifetime_ms
                .into_iter()
                .chain(rules.message_lifetime_ms)
                .min(),
            since: now,
            partition: 0,
            offset: None,
            returns: 0,
            was_delivered: false,
            was_out: false,
            is_survivor: false,
            is_consumed: false,
            is_surplus: false,
            is_doubtful: false,
            recipe,
        }
    }

    pub(super) fn expires(&self) -> Option<Timestamp> {
        Some(Timestamp(self.since.0 + self.lifetime_ms? as i64))
    }

    /// By a station that has counted each partition up to its place in `ends`.
    pub(super) fn is_counted(&self, ends: &[Offset]) -> bool {
        self.offset.is_some_and(|it| it < ends[self.partition])
    }

    /// The least goes first.
    pub(super) fn rank(&self) -> (Reverse<u8>, Option<Offset>) {
        (Reverse(self.priority), self.offset)
    }

    pub(super) fn may_be_gone(&self, now: Timestamp) -> bool {
        self.is_doubtful || self.is_surplus || self.expires().is_some_and(|it| it <= now)
    }
}
