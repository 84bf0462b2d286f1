//! What may become of each message. It panics when a station does anything else.
//!
//! A station does not say when it lets a message expire or pushes it out. So the model knows which ones it
//! may have, and learns that it has when it passes them by or makes dead letters of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use corewood_wire::batch::Decision;
use corewood_wire::{Offset, ProducerIdentity, Timestamp};

use super::known::{Known, Recipe, State, number_of};
use crate::cluster::topology::{Overflow, QueueRules};
use crate::services::stations::deaths::Death;
use crate::services::stations::orders::{ConsumerId, Delivery, LineId, Slot, Verdict};
use crate::services::stations::stock::Amount;

/// What a note has to keep of each message: the state that it has after a crash, and how often it has come back.
pub(super) type Memo = Vec<(State, u32)>;

#[derive(Debug, Default)]
pub(super) struct Model {
    pub rules: QueueRules,
    /// Consumers may pass messages over, or pull.
    pub is_picky: bool,
    pub now: Timestamp,
    /// By their numbers, which their bodies begin with.
    pub messages: Vec<Known>,
    pub stored: Memo,
    /// The names of what has happened.
    pub seen: BTreeSet<&'static str>,
    /// Of those, what has happened to a [survivor](Known::is_survivor).
    pub seen_across_crash: BTreeSet<&'static str>,
}

impl Model {
    /// Gives its number.
    pub(super) fn add(&mut self, recipe: Recipe) -> usize {
        self.messages
            .push(Known::new(recipe, &self.rules, self.now));
        self.messages.len() - 1
    }

    /// That has happened to the message of that `number`.
    pub(super) fn see(&mut self, name: &'static str, number: usize) {
        self.seen.insert(name);
        self.seen_across_crash
            .extend(self.messages[number].is_survivor.then_some(name));
    }

    /// Those that have to be ready, with their numbers.
    pub(super) fn sure(&self) -> impl Iterator<Item = (usize, &Known)> {
        let is_sure = |it: &Known| {
            it.state == State::Waiting
                && it.recipe.due.is_none_or(|due| due <= self.now)
                && !it.may_be_gone(self.now)
        };
        self.messages
            .iter()
            .enumerate()
            .filter(move |it| is_sure(it.1))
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
            amount += Amount::one(self.messages[number].recipe.body_bytes);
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

    /// Checks a delivery, or a browser's copy.
    pub(super) fn show(&self, delivery: &Delivery, wants: impl Fn(&Known) -> bool) -> Known {
        let (number, now) = (number_of(&delivery.message), self.now);
        let known = self.messages[number].clone();
        assert_eq!(
            known.state,
            State::Waiting,
            "{number} is delivered: {known:?}"
        );
        assert_eq!(
            (delivery.message.traits().body_bytes, delivery.returns),
            (known.recipe.body_bytes, known.returns),
            "{known:?}"
        );
        assert!(
            known.recipe.due.is_none_or(|it| it <= now),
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
        assert!(wants(&known), "it is not for this consumer: {known:?}");
        assert!(!known.is_consumed, "a transaction has consumed {known:?}");
        known
    }

    /// See [`Known::is_counted`] for `ends`.
    pub(super) fn deliver(
        &mut self,
        (line, consumer): (LineId, Option<ConsumerId>),
        delivery: &Delivery,
        wants: impl Fn(&Known) -> bool,
        ends: &[Offset],
    ) {
        let (known, now, death) = (self.show(delivery, &wants), self.now, self.death());
        self.seen.extend(
            known
                .was_delivered
                .then_some("redelivered")
                .into_iter()
                .chain(known.recipe.due.map(|_| "delayed")),
        );

        for other in self
            .messages
            .iter_mut()
            .filter(|it| it.state == State::Waiting && it.partition == known.partition)
        {
            let is_ahead = match (other.offset, known.offset) {
                _ if other.priority > known.priority => other.is_counted(ends),
                (Some(offset), Some(own)) => other.priority == known.priority && offset < own,
                _ => false,
            };
            if is_ahead && wants(other) {
                assert!(other.may_be_gone(now), "{known:?} has passed {other:?}");
                // One that the log has lost may still be in memory.
                if !other.is_doubtful {
                    other.state = death;
                }
            }
        }
        let known = &mut self.messages[number_of(&delivery.message)];
        known.state = if delivery.is_held {
            State::Held(line, consumer, delivery.slot)
        } else {
            State::Done
        };
        (known.was_delivered, known.was_out, known.is_survivor) = (true, true, false);
    }

    pub(super) fn settle(&mut self, number: usize, verdict: Verdict) {
        let (death, known) = (self.death(), &mut self.messages[number]);
        known.returns += u32::from(verdict == Verdict::Requeue);
        known.was_delivered = verdict != Verdict::GiveBack || known.returns > 0;
        known.state = match verdict {
            Verdict::Accept => State::Done,
            Verdict::Reject | Verdict::Expire => death,
            Verdict::Poison => State::Dying,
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

    /// The station has read a transaction's marker.
    pub(super) fn conclude(&mut self, producer: ProducerIdentity, decision: Decision) {
        let (name, verdict) = match decision {
            Decision::Commit => ("committed", Verdict::Accept),
            Decision::Abort => ("aborted", Verdict::Requeue),
        };
        for number in 0..self.messages.len() {
            let known = &self.messages[number];
            if known.state == State::Pledged(producer) {
                self.seen.insert(name);
                self.seen_across_crash
                    .extend(known.is_survivor.then_some(name));
                self.settle(number, verdict);
            }
        }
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
            Death::Poisoned => ("poisoned", known.state == State::Dying),
            Death::Expired => (
                "expired",
                known.state == State::Dying || known.expires().is_some_and(|it| it <= self.now),
            ),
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
            .filter(|it| it.state == State::Waiting && it.recipe.due.is_none_or(|due| due <= now))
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
        let kept = |state| match state {
            State::Done | State::Pledged(_) => state,
            _ => State::Waiting,
        };
        self.messages
            .iter()
            .map(|it| (kept(it.state), it.returns))
            .collect()
    }

    pub(super) fn crash(&mut self) {
        for (number, known) in self
            .messages
            .iter_mut()
            .enumerate()
            .filter(|it| it.1.state != State::Sent)
        {
            (known.state, known.returns) = self
                .stored
                .get(number)
                .copied()
                .unwrap_or((State::Waiting, 0));
            known.is_survivor = known.was_out;
        }
        self.mark_surplus();
        self.seen.insert("crashed");
    }

    /// How many may be ready, when the station has nothing left to do. It has then made its dead letters.
    pub(super) fn ready(&self) -> RangeInclusive<u64> {
        let waiting = self
            .waiting()
            .filter(|it| it.recipe.due.is_none_or(|due| due <= self.now));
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
