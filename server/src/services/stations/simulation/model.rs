//! What may become of each message. It panics when a station does anything else.
//!
//! A station does not say when it lets a message expire or pushes it out. So the model knows which ones it
//! may have, and learns that it has when it passes them by or makes dead letters of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use corewood_wire::message::{Envelope, Message, Properties, Property, TableBuf, Value, Width};
use corewood_wire::{Offset, Timestamp};

use crate::cluster::topology::{Overflow, QueueRules};
use crate::services::stations::deaths::Death;
use crate::services::stations::orders::{ConsumerId, Delivery, LineId, Slot, Verdict};
use crate::services::stations::stock::Amount;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// It is on its way, or has been refused.
    Sent,
    Waiting,
    Held(LineId, Option<ConsumerId>, Slot),
    /// It is to become a dead letter.
    Dying,
    Posted,
    Done,
}

#[derive(Debug, Clone)]
pub(super) struct Known {
    pub state: State,
    pub body_bytes: usize,
    pub priority: u8,
    pub lifetime_ms: Option<u64>,
    pub due: Option<Timestamp>,
    /// When its lifetime began.
    pub since: Timestamp,
    partition: usize,
    /// Unknown for one that has been delayed in memory.
    offset: Option<Offset>,
    returns: u32,
    was_delivered: bool,
    /// It has been at the head of more than the length limit allows.
    is_surplus: bool,
    /// It may be gone without a word.
    is_doubtful: bool,
}

/// What a note has to keep of each message: whether it is done with, and how often it has come back.
pub(super) type Memo = Vec<(bool, u32)>;

#[derive(Debug, Default)]
pub(super) struct Model {
    pub rules: QueueRules,
    pub now: Timestamp,
    /// By their numbers, which their bodies begin with.
    pub messages: Vec<Known>,
    pub stored: Memo,
    /// The names of what has happened.
    pub seen: BTreeSet<&'static str>,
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

impl Known {
    fn expires(&self) -> Option<Timestamp> {
        Some(Timestamp(self.since.0 + self.lifetime_ms? as i64))
    }

    /// The least goes first.
    fn rank(&self) -> (Reverse<u8>, Option<Offset>) {
        (Reverse(self.priority), self.offset)
    }

    pub(super) fn may_be_gone(&self, now: Timestamp) -> bool {
        self.is_doubtful || self.is_surplus || self.expires().is_some_and(|it| it <= now)
    }
}

impl Model {
    pub(super) fn make(
        &mut self,
        body_bytes: usize,
        priority: u8,
        lifetime_ms: Option<u64>,
        due: Option<Timestamp>,
    ) -> Message {
        let (mut body, expiration) = (
            self.messages.len().to_be_bytes().to_vec(),
            lifetime_ms.map(|it| it.to_string()),
        );
        body.resize(body_bytes, 0);
        let mut properties = Properties::default().with(
            Property::Priority,
            Value::Integer(Width::U8, priority.into()),
        );
        properties[Property::Expiration] = expiration.as_deref().map(Value::text);
        self.messages.push(Known {
            state: State::Sent,
            priority: priority.min(self.rules.priority_max),
            lifetime_ms: lifetime_ms
                .into_iter()
                .chain(self.rules.message_lifetime_ms)
                .min(),
            since: self.now,
            partition: 0,
            offset: None,
            returns: 0,
            was_delivered: false,
            is_surplus: false,
            is_doubtful: false,
            body_bytes,
            due,
        });
        Message::seal(
            &Envelope {
                properties,
                body: &body,
                ..Envelope::default()
            },
            self.now,
        )
    }

    pub(super) fn waiting(&self) -> impl Iterator<Item = &Known> + Clone {
        self.messages.iter().filter(|it| it.state == State::Waiting)
    }

    pub(super) fn held(&self) -> impl Iterator<Item = (usize, LineId, Option<ConsumerId>, Slot)> {
        self.messages
            .iter()
            .enumerate()
            .filter_map(|(number, it)| match it.state {
                State::Held(line, consumer, slot) => Some((number, line, consumer, slot)),
                _ => None,
            })
    }

    /// Whether the oldest are pushed out of a queue that has this much.
    pub(super) fn overflows(&self, Amount { messages, bytes }: Amount) -> bool {
        let QueueRules {
            length_max,
            bytes_max,
            overflow,
            ..
        } = self.rules;
        overflow == Overflow::DropHead
            && (length_max.is_some_and(|it| messages > it)
                || bytes_max.is_some_and(|it| bytes > it))
    }

    fn mark_surplus(&mut self) {
        if !self.overflows(Amount {
            messages: u64::MAX,
            bytes: u64::MAX,
        }) {
            return;
        }
        let mut numbers = Vec::from_iter(
            (0..self.messages.len()).filter(|&it| self.messages[it].state == State::Waiting),
        );
        numbers.sort_by_key(|&it| Reverse(self.messages[it].rank()));
        let mut amount = Amount::default();
        for number in numbers {
            amount += Amount::one(self.messages[number].body_bytes);
            self.messages[number].is_surplus |= self.overflows(amount);
        }
    }

    pub(super) fn arrive(&mut self, number: usize, partition: usize, offset: Option<Offset>) {
        let known = &mut self.messages[number];
        assert_eq!(known.state, State::Sent);
        (known.state, known.partition, known.offset) = (State::Waiting, partition, offset);
        self.mark_surplus();
    }

    fn death(&self) -> State {
        self.rules
            .dead_letter_exchange
            .as_ref()
            .map_or(State::Done, |_| State::Dying)
    }

    /// `is_counted` says whether the station has heard of what is at an offset.
    pub(super) fn deliver(
        &mut self,
        line: LineId,
        consumer: Option<ConsumerId>,
        delivery: &Delivery,
        is_counted: impl Fn(Offset) -> bool,
    ) {
        let (number, now, death) = (number_of(&delivery.message), self.now, self.death());
        let known = self.messages[number].clone();
        assert_eq!(
            known.state,
            State::Waiting,
            "{number} is delivered: {known:?}"
        );
        assert_eq!(
            (delivery.message.traits().body_bytes, delivery.returns),
            (known.body_bytes, known.returns),
            "{known:?}"
        );
        assert!(
            known.due.is_none_or(|it| it <= now),
            "it is early: {known:?}"
        );
        assert!(
            known.lifetime_ms == Some(0) || known.expires().is_none_or(|it| now <= it),
            "it has expired: {known:?}"
        );
        assert!(
            delivery.is_redelivered || !known.was_delivered,
            "it is not marked as redelivered: {known:?}"
        );
        self.seen.extend(
            known
                .was_delivered
                .then_some("redelivered")
                .into_iter()
                .chain(known.due.map(|_| "delayed")),
        );

        for other in self
            .messages
            .iter_mut()
            .filter(|it| it.state == State::Waiting && it.partition == known.partition)
        {
            let is_ahead = match (other.offset, known.offset) {
                (Some(offset), _) if other.priority > known.priority => is_counted(offset),
                (Some(offset), Some(own)) => other.priority == known.priority && offset < own,
                _ => false,
            };
            if is_ahead {
                assert!(other.may_be_gone(now), "{known:?} has passed {other:?}");
                // One that the log has lost may still be in memory.
                if !other.is_doubtful {
                    other.state = death;
                }
            }
        }
        let known = &mut self.messages[number];
        known.state = delivery
            .slot
            .map_or(State::Done, |slot| State::Held(line, consumer, slot));
        known.was_delivered = true;
    }

    pub(super) fn settle(&mut self, number: usize, verdict: Verdict) {
        let (death, known) = (self.death(), &mut self.messages[number]);
        known.returns += u32::from(verdict == Verdict::Requeue);
        known.was_delivered = verdict != Verdict::GiveBack || known.returns > 0;
        known.state = match verdict {
            Verdict::Accept => State::Done,
            Verdict::Reject => death,
            Verdict::Requeue
                if self
                    .rules
                    .returns_max
                    .is_some_and(|it| u64::from(known.returns) > it) =>
            {
                death
            }
            Verdict::Requeue | Verdict::GiveBack => State::Waiting,
        };
        self.mark_surplus();
    }

    pub(super) fn post(&mut self, number: usize, death: Death) {
        let known = &mut self.messages[number];
        let (name, is_due) = match death {
            Death::Rejected => ("rejected", known.state == State::Dying),
            Death::DeliveryLimit => (
                "returned",
                self.rules
                    .returns_max
                    .is_some_and(|it| u64::from(known.returns) > it),
            ),
            Death::Expired => ("expired", known.expires().is_some_and(|it| it <= self.now)),
            Death::Overflow => ("overflow", known.is_surplus),
        };
        assert!(
            is_due && matches!(known.state, State::Waiting | State::Dying),
            "{death:?}: {known:?}"
        );
        known.state = State::Posted;
        self.seen.insert(name);
    }

    pub(super) fn purge(&mut self) {
        let (death, now) = (self.death(), self.now);
        for known in self
            .messages
            .iter_mut()
            .filter(|it| it.state == State::Waiting && it.due.is_none_or(|due| due <= now))
        {
            // It may have died just before, and then it still gets its letter.
            let may_be_dying = known.may_be_gone(now) && death == State::Dying;
            known.is_doubtful |= may_be_dying;
            known.state = if may_be_dying { death } else { State::Done };
        }
        self.seen.insert("purged");
    }

    /// An operator or retention has deleted records.
    pub(super) fn trim(&mut self, partition: usize, start: Offset) {
        let lost = self
            .messages
            .iter_mut()
            .filter(|it| it.partition == partition && it.offset.is_some_and(|it| it < start));
        lost.for_each(|it| it.is_doubtful = true);
    }

    /// The station has let its log be freed.
    pub(super) fn free(&mut self, start: Offset) {
        let is_behind = |it: &Known| {
            matches!(it.state, State::Held(..)) && !it.is_doubtful && it.offset < Some(start)
        };
        self.seen
            .extend(self.messages.iter().any(is_behind).then_some("copied"));
    }

    pub(super) fn memo(&self) -> Memo {
        self.messages
            .iter()
            .map(|it| (it.state == State::Done, it.returns))
            .collect()
    }

    pub(super) fn crash(&mut self) {
        for (number, known) in self
            .messages
            .iter_mut()
            .enumerate()
            .filter(|it| it.1.state != State::Sent)
        {
            let (is_done, returns) = self.stored.get(number).copied().unwrap_or_default();
            (known.state, known.returns) =
                (if is_done { State::Done } else { State::Waiting }, returns);
        }
        self.mark_surplus();
        self.seen.insert("crashed");
    }

    /// How many may be ready, when the station has nothing left to do. It has then made its dead letters.
    pub(super) fn ready(&self) -> RangeInclusive<u64> {
        let waiting = self
            .waiting()
            .filter(|it| it.due.is_none_or(|due| due <= self.now));
        let is_sure = |it: &&Known| {
            !it.is_doubtful && (self.death() == State::Dying || !it.may_be_gone(self.now))
        };
        waiting.clone().filter(is_sure).count() as u64..=waiting.count() as u64
    }

    /// For a station that has nothing left to do, and has room to look at its messages.
    pub(super) fn check_letters(&self) {
        let unposted = self
            .messages
            .iter()
            .find(|it| it.state == State::Dying && !it.is_doubtful);
        assert!(unposted.is_none(), "no letter has come of {unposted:?}");
        let mut heads = BTreeMap::new();
        for known in self.waiting().filter(|_| self.death() == State::Dying) {
            let head = heads
                .entry((known.partition, known.priority))
                .or_insert(known);
            *head = if known.offset < head.offset {
                known
            } else {
                head
            };
        }
        let overdue = heads
            .values()
            .find(|it| !it.is_doubtful && it.expires().is_some_and(|it| it < self.now));
        assert!(
            overdue.is_none(),
            "it has not expired by {:?}: {overdue:?}",
            self.now
        );
    }
}
