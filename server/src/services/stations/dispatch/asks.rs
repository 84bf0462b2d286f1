//! Answering what patrons ask of a queue.

use corewood_wire::batch::Decision;
use corewood_wire::{Offset, ProducerIdentity, Timestamp};

use super::super::consumers::Pull;
use super::super::orders::{
    Answer, Ask, Counts, Event, LineId, Part, Refusal, Slot, Ticket, Verdict,
};
use super::super::stock::{Amount, Handing, Progress};
use super::Dispatch;
use crate::cluster::topology::Overflow;

#[derive(Debug)]
pub(super) struct Asked {
    pub asker: (LineId, Ticket),
    pub ask: Ask,
    /// See [`Arrivals::mark`](super::Arrivals::mark).
    mark: u64,
}

impl Dispatch {
    /// What waits for memory might be waiting for the very message that is asked for.
    fn mark(&self) -> u64 {
        if self.stock.has_log() {
            self.arrivals.mark()
        } else {
            0
        }
    }

    fn prepare(
        &mut self,
        asker @ (line, _): (LineId, Ticket),
        mut part: Box<Part>,
        now: Timestamp,
    ) {
        let (count, mut more) = (part.accepted.len(), self.arrivals.pending());
        part.accepted
            .retain(|&slot| self.consumers.release(line, slot));
        for message in &mut part.messages {
            message.time = now;
            more += Amount::one(message.traits().body_bytes);
        }
        let is_too_long = !part.messages.is_empty()
            && self.queue.rules.overflow != Overflow::DropHead
            && self.is_over_limit(more);
        match () {
            () if part.accepted.len() < count || !self.stock.has_log() => {
                self.refuse_part(asker, &part.accepted, Refusal::Interrupted)
            }
            () if is_too_long => self.refuse_part(asker, &part.accepted, Refusal::TooLong),
            () => self.parts.push_back((asker, part)),
        }
    }

    /// `accepted` are those of its messages that are in no pledge.
    pub(in super::super) fn refuse_part(
        &mut self,
        asker: (LineId, Ticket),
        accepted: &[Slot],
        refusal: Refusal,
    ) {
        accepted
            .iter()
            .for_each(|&slot| self.settle(slot, Verdict::Requeue));
        self.answer(asker, Err(refusal));
    }

    /// See [`Stock::take_markers`](super::Stock::take_markers).
    pub(in super::super) fn take_markers(
        &mut self,
        read: (Offset, Offset),
        markers: Option<&[(Offset, ProducerIdentity, Decision)]>,
    ) {
        for slot in self.stock.take_markers(read, markers) {
            self.settle(slot, Verdict::Requeue);
        }
    }

    fn answer(&mut self, (line, ticket): (LineId, Ticket), outcome: Result<(), Refusal>) {
        let answer = outcome.map(|()| Answer {
            counts: self.counts(),
            delivery: None,
        });
        self.events.push((line, Event::Answer(ticket, answer)));
    }

    /// Answers once all that has changed so far is stored.
    pub(in super::super) fn answer_when_stored(
        &mut self,
        (line, ticket): (LineId, Ticket),
        counts: Counts,
    ) {
        let event = Event::Answer(
            ticket,
            Ok(Answer {
                counts,
                delivery: None,
            }),
        );
        match self.notes_taken + u64::from(self.stock.is_changed()) {
            needed if needed > self.notes_stored => self.unstored.push_back((needed, line, event)),
            _ => self.events.push((line, event)),
        }
    }

    pub(super) fn ask(&mut self, asker @ (line, _): (LineId, Ticket), ask: Ask, now: Timestamp) {
        match ask {
            Ask::Subscribe(consumer, terms) => {
                self.has_had_consumer |= !terms.browses;
                let outcome = self.consumers.subscribe(line, consumer, terms);
                self.answer(asker, outcome);
            }
            Ask::Cancel(consumer) => {
                self.consumers.cancel(line, consumer);
                (self.last_used, self.is_retired) = (now, self.is_deserted());
                self.answer(asker, Ok(()));
            }
            Ask::Pull(consumer, count, wait_ms) => {
                let pull = Pull {
                    deadline: Timestamp(now.0.saturating_add_unsigned(wait_ms)),
                    mark: self.mark(),
                    count,
                };
                self.consumers
                    .set_pull((line, consumer), (count > 0).then_some(pull));
                self.answer(asker, Ok(()));
            }
            Ask::Prepare(part) => self.prepare(asker, part, now),
            Ask::Sync => self.answer_when_stored(asker, self.counts()),
            _ => {
                if let Ask::Count(true) | Ask::Get { .. } = ask {
                    self.last_used = now;
                }
                if let Ask::Get { .. } = ask {
                    self.last_got = Some(now);
                }
                self.asked.push_back(Asked {
                    mark: self.mark(),
                    asker,
                    ask,
                });
            }
        }
    }

    /// Gives whether it has been answered.
    pub(super) fn attempt(
        &mut self,
        &Asked {
            asker,
            ref ask,
            mark,
        }: &Asked,
        now: Timestamp,
    ) -> bool {
        // What is over the limit is about to go, once it has been read.
        let is_trimming = || {
            self.is_overflowing()
                && self.stock.has_log()
                && self.stock.wanted(0, self.demand).is_some()
        };
        if !self.arrivals.has_landed(mark) || !self.stock.has_caught_up() || is_trimming() {
            return false;
        }
        let counts = self.counts();
        match *ask {
            Ask::Conclusion(producer) if !self.stock.has_concluded(producer) => return false,
            Ask::Get { never_acks } => {
                let found = self
                    .stock
                    .find(&mut Progress::default(), |_, _| Some(true), 0, now);
                let delivery = found.and_then(|it| {
                    self.stock.hand_out(
                        it.0,
                        if never_acks {
                            Handing::Finish
                        } else {
                            Handing::Hold
                        },
                    )
                });
                if delivery.is_none() && self.stock.is_reading() {
                    return false;
                }
                delivery
                    .iter()
                    .filter(|it| it.is_held)
                    .for_each(|it| self.consumers.hold(asker.0, None, it.slot));
                let answer = Answer {
                    counts: self.counts(),
                    delivery,
                };
                self.events
                    .push((asker.0, Event::Answer(asker.1, Ok(answer))));
            }
            Ask::Purge => {
                self.stock.purge();
                self.answer_when_stored(asker, counts);
            }
            Ask::Retire {
                if_unused: true, ..
            } if counts.consumers > 0 => self.answer(asker, Err(Refusal::InUse)),
            Ask::Retire { if_empty: true, .. }
                if counts.ready + self.arrivals.pending().messages > 0 =>
            {
                self.answer(asker, Err(Refusal::NotEmpty))
            }
            _ => {
                self.is_retired |= matches!(ask, Ask::Retire { .. });
                self.answer(asker, Ok(()));
            }
        }
        true
    }
}
