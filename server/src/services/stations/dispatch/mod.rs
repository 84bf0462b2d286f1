//! The rules of one queue: orders and the time go in, and events come out. No I/O.
//!
//! Whatever is done to it is followed, sooner or later, by [`Dispatch::advance`].

mod asks;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use asks::Asked;
use corewood_wire::Timestamp;
use corewood_wire::message::Message;

use super::arrivals::{Arrival, Arrivals};
use super::consumers::Consumers;
use super::deaths::Death;
use super::memory::Memory;
use super::orders::{
    Ask, Counts, Event, LineId, Order, Part, Refusal, Slot, Ticket, Verdict, weight,
};
use super::stock::{Amount, Demand, Note, Stock};
use crate::cluster::topology::{Overflow, Queue};

/// How long messages are still read ahead after one has been asked for.
const GETTING_MS: i64 = 2000;
/// Nothing tells a station when another has made room, so it looks this often while it has less than this.
const SHORTAGE: (i64, usize) = (20, 64 << 10);
/// How long a queue that deletes itself waits for a consumer that has only lost its line.
const RETURN_WAIT_MS: u64 = 30_000;
/// Refused messages that wait to become dead letters. Their publishers have been told, so more get none.
const REFUSED_BYTES_MAX: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Dispatch {
    pub queue: Arc<Queue>,
    pub stock: Stock,
    pub arrivals: Arrivals,
    /// For the caller to take.
    pub events: Vec<(LineId, Event)>,
    /// For the caller to prepare. Their accepted messages are nobody's meanwhile.
    pub parts: VecDeque<((LineId, Ticket), Box<Part>)>,
    consumers: Consumers,
    /// Those that wait for messages to land, or to be read. A patron has few under way.
    asked: VecDeque<Asked>,
    /// Answers that wait for the note of that number to be stored.
    unstored: VecDeque<(u64, LineId, Event)>,
    notes_taken: u64,
    notes_stored: u64,
    hurried_note: u64,
    refused: VecDeque<Message>,
    refused_bytes: usize,
    demand: Demand,
    last_got: Option<Timestamp>,
    last_used: Timestamp,
    has_had_consumer: bool,
    /// It does nothing more, and is to be deleted.
    is_retired: bool,
}

impl Dispatch {
    /// `partitions` are those of its topic.
    pub(super) fn new(
        queue: Arc<Queue>,
        partitions: usize,
        memory: &Rc<Memory>,
        now: Timestamp,
    ) -> Self {
        Self {
            stock: Stock::new(&queue, partitions, memory.share()),
            consumers: Consumers::new(queue.rules.has_one_active_consumer, memory),
            arrivals: Arrivals::default(),
            events: Vec::new(),
            parts: VecDeque::new(),
            asked: VecDeque::new(),
            unstored: VecDeque::new(),
            notes_taken: 0,
            notes_stored: 0,
            hurried_note: 0,
            refused: VecDeque::new(),
            refused_bytes: 0,
            demand: Demand::None,
            last_got: None,
            last_used: now,
            has_had_consumer: false,
            is_retired: false,
            queue,
        }
    }

    pub(super) fn counts(&self) -> Counts {
        Counts {
            ready: self.stock.depth().messages,
            unacked: self.consumers.held_count(),
            consumers: self.consumers.count(),
            is_retired: self.is_retired,
        }
    }

    pub(super) fn is_retired(&self) -> bool {
        self.is_retired
    }

    pub(super) fn demand(&self) -> Demand {
        self.demand
    }

    pub(super) fn obey(&mut self, line: LineId, order: Order, now: Timestamp) {
        match order {
            Order::Open if !self.consumers.has_line(line) => {
                self.consumers.open(line);
                self.events.push((line, Event::Opened));
            }
            // What a retired queue leaves unanswered is answered by its end.
            _ if !self.consumers.has_line(line) || self.is_retired => {}
            Order::Open => {}
            Order::Publish(ticket, message, due) => {
                let body_bytes = message.traits().body_bytes;
                self.publish(
                    Arrival {
                        sender: (line, ticket),
                        message,
                        due,
                        body_bytes,
                    },
                    now,
                );
            }
            Order::Ask(ticket, ask) => self.ask((line, ticket), ask, now),
            Order::Settle(slots, verdict) => {
                for slot in slots {
                    if self.consumers.release(line, slot) {
                        self.settle(slot, verdict);
                    }
                }
            }
            Order::Prefetch(consumer, count) => self.consumers.set_prefetch(line, consumer, count),
            Order::Passed(bytes) => self.consumers.passed(line, bytes),
            Order::Close => {
                let count = self.consumers.count();
                self.consumers
                    .close(line)
                    .into_iter()
                    .for_each(|slot| self.settle(slot, Verdict::Requeue));
                self.asked.retain(|it| it.asker.0 != line);
                if count != self.consumers.count() {
                    self.last_used = now;
                }
            }
        }
    }

    /// Tells every line that the station is no more.
    pub(super) fn end(&mut self, farewell: &Event) {
        self.events
            .extend(self.consumers.lines().map(|line| (line, farewell.clone())));
    }

    fn is_over_limit(&self, more: Amount) -> bool {
        let rules = &self.queue.rules;
        rules.length_max.or(rules.bytes_max).is_some() && {
            let mut depth = self.stock.depth();
            depth += more;
            rules.length_max.is_some_and(|it| depth.messages > it)
                || rules.bytes_max.is_some_and(|it| depth.bytes > it)
        }
    }

    fn is_overflowing(&self) -> bool {
        self.queue.rules.overflow == Overflow::DropHead && self.is_over_limit(Amount::default())
    }

    fn publish(&mut self, mut arrival: Arrival, now: Timestamp) {
        let (overflow, mut more) = (self.queue.rules.overflow, self.arrivals.pending());
        more += Amount::one(arrival.body_bytes);
        arrival.message.time = now;
        // One that a consumer is waiting for never counts as waiting itself.
        if overflow == Overflow::DropHead
            || !self.is_over_limit(more)
            || (more.messages == 1
                && self.stock.depth().messages == 0
                && self.consumers.next().is_some())
        {
            return self.arrivals.push(arrival);
        }
        let Arrival {
            sender: (line, ticket),
            message,
            ..
        } = arrival;
        self.events
            .push((line, Event::Published(ticket, Err(Refusal::TooLong))));
        if overflow == Overflow::RefuseAsDeadLetter && self.refused_bytes < REFUSED_BYTES_MAX {
            self.refused_bytes += weight(&message);
            self.refused.push_back(message);
        }
    }

    fn settle(&mut self, slot: Slot, verdict: Verdict) {
        match verdict {
            Verdict::Accept => _ = self.stock.finish(slot),
            Verdict::Reject => self.stock.doom(slot, Death::Rejected),
            Verdict::Poison => self.stock.doom(slot, Death::Poisoned),
            Verdict::Expire => self.stock.doom(slot, Death::Expired),
            Verdict::GiveBack => _ = self.stock.requeue(slot, 0),
            Verdict::Requeue => {
                let returns = self.stock.requeue(slot, 1);
                if returns
                    .zip(self.queue.rules.returns_max)
                    .is_some_and(|(count, limit)| u64::from(count) > limit)
                {
                    self.stock.doom(slot, Death::DeliveryLimit);
                }
            }
        }
    }

    fn is_deserted(&self) -> bool {
        self.queue.rules.auto_delete && self.has_had_consumer && self.consumers.count() == 0
    }

    fn deliver(&mut self, now: Timestamp) {
        let returned = self.stock.begin_searches();
        if returned.is_begun() {
            self.consumers.rewind(|progress| progress.rewind(&returned));
        }
        let (mut parked, is_any_due) = (Vec::new(), !self.consumers.due_pulls(now).is_empty());
        while let Some(key) = self.consumers.next() {
            let groups = self.consumers.group_count();
            match self.consumers.serve(key, &mut self.stock, now) {
                Ok(delivery) => self.events.push((key.0, Event::Delivery(key.1, delivery))),
                // What it cannot have, nobody can.
                Err(true) if !is_any_due => break,
                Err(_) => parked.extend(self.consumers.park(key)),
            }
            if self.consumers.group_count() < groups {
                self.consumers.unpark(&std::mem::take(&mut parked));
            }
        }
        self.consumers.unpark(&parked);
        let is_searching = || self.stock.is_reading() || self.stock.needs_rest();
        if is_any_due && self.stock.has_caught_up() && !is_searching() {
            let unserved = BTreeSet::from_iter(parked.into_iter().map(|it| it.1));
            for (key, mark, stands_by) in self.consumers.due_pulls(now) {
                if stands_by || (unserved.contains(&key) && self.arrivals.has_landed(mark)) {
                    self.consumers.set_pull(key, None);
                    self.events.push((key.0, Event::Dry(key.1)));
                }
            }
        }
    }

    /// Does all that can be done now, and gives when there may be more for no other reason than the time.
    pub(super) fn advance(&mut self, now: Timestamp) -> Option<Timestamp> {
        let idle_ms_max = self
            .queue
            .rules
            .idle_ms_max
            .filter(|_| self.consumers.count() == 0);
        let idle_ms_max = idle_ms_max
            .into_iter()
            .chain(self.is_deserted().then_some(RETURN_WAIT_MS))
            .min();
        let idle_end =
            idle_ms_max.map(|it| Timestamp(self.last_used.0.saturating_add_unsigned(it)));
        self.is_retired |= idle_end.is_some_and(|it| it < now);
        if self.is_retired {
            return None;
        }
        self.stock.end_rest();
        loop {
            // So that a pull that is due sees the same as a question would.
            if self.stock.has_log() {
                self.arrivals.land(&mut self.stock, now, &mut self.events);
            }
            while {
                self.deliver(now);
                // Not for a consumer that is only waiting for the log to be read.
                if !self.stock.is_sought() {
                    while self.is_overflowing() && self.stock.push_out_head() {}
                }
                self.arrivals.land(&mut self.stock, now, &mut self.events)
            } {}
            if self.stock.expire(now) {
                continue;
            }
            let mut asked = std::mem::take(&mut self.asked);
            let count = asked.len();
            asked.retain(|it| self.is_retired || !self.attempt(it, now));
            self.asked = asked;
            // An answer may have made room.
            if count == self.asked.len() || self.is_retired {
                break;
            }
        }

        let getting_end = self
            .last_got
            .map(|it| Timestamp(it.0 + GETTING_MS))
            .filter(|it| *it > now);
        let is_getting = self
            .asked
            .iter()
            .any(|it| matches!(it.ask, Ask::Get { .. }));
        let demand = match () {
            () if is_getting || self.consumers.next().is_some() => Demand::Now,
            () if getting_end.is_some() || self.consumers.count() > 0 => Demand::Later,
            () => Demand::None,
        };
        if std::mem::replace(&mut self.demand, demand) != demand && demand == Demand::None {
            self.stock.cool();
        }
        let is_short = (self.arrivals.has_waiting() && !self.stock.has_log())
            || (!self.stock.share.has_room(SHORTAGE.1)
                && demand > Demand::None
                && self.stock.depth().messages > 0);
        let look = is_short.then_some(Timestamp(now.0 + SHORTAGE.0));
        [
            idle_end.map(|it| Timestamp(it.0.saturating_add(1))),
            getting_end,
            look,
            self.stock.needs_rest().then_some(Timestamp(now.0 + 1)),
            self.consumers.next_deadline(now),
            self.arrivals.first_due(),
            self.stock.first_expiry().map(|it| it.0),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// The next dead letter. One that has a slot keeps it until [`Stock::finish`].
    pub(super) fn take_letter(&mut self) -> Option<(Option<Slot>, Death, Message)> {
        if let Some((slot, death, message)) = self.stock.take_doomed() {
            return Some((Some(slot), death, message));
        }
        let message = self.refused.pop_front()?;
        self.refused_bytes -= weight(&message);
        Some((None, Death::Overflow, message))
    }

    pub(super) fn hurry_note(&mut self) {
        self.hurried_note = self.notes_taken + 1;
    }

    /// Whether somebody is waiting for the next note.
    pub(super) fn is_note_awaited(&self) -> bool {
        self.hurried_note > self.notes_taken
            || self
                .unstored
                .back()
                .is_some_and(|it| it.0 > self.notes_taken)
    }

    /// [`Self::note_stored`] follows before the next is taken.
    pub(super) fn take_note(&mut self, as_snapshot: bool) -> Note {
        self.notes_taken += 1;
        self.stock.take_note(self.queue.id, as_snapshot)
    }

    pub(super) fn note_stored(&mut self) {
        self.notes_stored = self.notes_taken;
        let count = self
            .unstored
            .partition_point(|it| it.0 <= self.notes_stored);
        self.events.extend(
            self.unstored
                .drain(..count)
                .map(|(_, line, event)| (line, event)),
        );
    }
}
