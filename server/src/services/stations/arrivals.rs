//! Messages from when they are published until the stock has them. No I/O.

use std::collections::{BTreeMap, VecDeque};

use corewood_wire::batch::BatchBuilder;
use corewood_wire::message::Message;
use corewood_wire::{Offset, Timestamp};

use super::orders::{Event, LineId, Refusal, Ticket, weight};
use super::stock::{Amount, Stock};

/// How long a message waits for room in memory.
const PATIENCE_MS: i64 = 5000;

#[derive(Debug)]
pub(super) struct Arrival {
    pub sender: (LineId, Ticket),
    pub message: Message,
    pub due: Option<Timestamp>,
    pub body_bytes: usize,
}

/// Messages that go to the log as one batch.
#[derive(Debug)]
pub(super) struct Write {
    pub due: Option<Timestamp>,
    senders: Vec<(LineId, Ticket)>,
    /// Of those that are not delayed.
    amount: Amount,
}

/// The patrons of those that wait here keep their memory leased until they are answered.
#[derive(Debug, Default)]
pub(super) struct Arrivals {
    waiting: VecDeque<Arrival>,
    /// The writes that are committed and not yet in the stock's counts, each with the offset after it.
    uncounted: VecDeque<(Offset, Amount)>,
    /// Of all that is on its way, and not delayed.
    pending: Amount,
    /// How many of those there have ever been.
    taken: u64,
    /// In a queue without a log.
    delayed: BTreeMap<(Timestamp, u64), Message>,
    delayed_count: u64,
}

impl Arrival {
    fn amount(&self) -> Amount {
        self.due
            .map_or(Amount::one(self.body_bytes), |_| Amount::default())
    }
}

impl Arrivals {
    pub(super) fn pending(&self) -> Amount {
        self.pending
    }

    /// Stands for all that has been published so far, in [`Self::has_landed`].
    pub(super) fn mark(&self) -> u64 {
        self.taken
    }

    pub(super) fn has_landed(&self, mark: u64) -> bool {
        self.taken - self.pending.messages >= mark
    }

    pub(super) fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Of the first that waits.
    pub(super) fn next_bytes(&self) -> Option<usize> {
        Some(weight(&self.waiting.front()?.message))
    }

    pub(super) fn push(&mut self, arrival: Arrival) {
        self.pending += arrival.amount();
        self.taken += arrival.amount().messages;
        self.waiting.push_back(arrival);
    }

    /// Puts the next batch in `builder`. It has one message at least.
    pub(super) fn take_write(
        &mut self,
        builder: &mut BatchBuilder,
        bytes_max: usize,
    ) -> Option<Write> {
        let mut write = Write {
            due: self.waiting.front()?.due,
            senders: Vec::new(),
            amount: Amount::default(),
        };
        while let Some(next) = self.waiting.front() {
            let fits = next.due == write.due
                && builder.uncompressed_size() + weight(&next.message) <= bytes_max;
            if !fits && !write.senders.is_empty() {
                break;
            }
            next.message.push_to(builder);
            write.senders.push(next.sender);
            write.amount += next.amount();
            self.waiting.pop_front();
        }
        Some(write)
    }

    /// Writes are concluded in their order, each with its first offset.
    pub(super) fn conclude(
        &mut self,
        write: Write,
        outcome: Result<Offset, Refusal>,
        events: &mut Vec<(LineId, Event)>,
    ) {
        let end = outcome
            .as_ref()
            .map_or(Offset(0), |&first| first + write.amount.messages as i64);
        self.uncounted.push_back((end, write.amount));
        let outcome = outcome.map(drop);
        events.extend(
            write
                .senders
                .into_iter()
                .map(|(line, ticket)| (line, Event::Published(ticket, outcome.clone()))),
        );
    }

    /// Lets go of what `stock` has by now. Without a log, that is done here, one message at a time: it gives
    /// whether it has added one.
    pub(super) fn land(
        &mut self,
        stock: &mut Stock,
        now: Timestamp,
        events: &mut Vec<(LineId, Event)>,
    ) -> bool {
        if stock.has_log() {
            while let Some(&(_, amount)) =
                self.uncounted.front().filter(|it| stock.has_counted(it.0))
            {
                self.pending -= amount;
                self.uncounted.pop_front();
            }
            return false;
        }
        if let Some(first) = self.delayed.first_entry().filter(|it| it.key().0 <= now) {
            let message = first.remove();
            stock.share.remove(weight(&message));
            stock.push(message, now);
            return true;
        }
        while let Some(next) = self.waiting.front() {
            let has_room = stock.share.has_room(weight(&next.message));
            if !has_room && now.0 - next.message.time.0 < PATIENCE_MS {
                break;
            }
            self.pending -= next.amount();
            let Arrival {
                sender: (line, ticket),
                message,
                due,
                ..
            } = self.waiting.pop_front().expect("it was just seen");
            events.push((
                line,
                Event::Published(ticket, has_room.then_some(()).ok_or(Refusal::NoMemory)),
            ));
            match due {
                _ if !has_room => {}
                Some(due) => {
                    stock.share.add(weight(&message));
                    self.delayed_count += 1;
                    self.delayed.insert((due, self.delayed_count), message);
                }
                None => {
                    stock.push(message, now);
                    return true;
                }
            }
        }
        false
    }

    /// When the first that is delayed in memory is due.
    pub(super) fn first_due(&self) -> Option<Timestamp> {
        Some(self.delayed.keys().next()?.0)
    }
}
