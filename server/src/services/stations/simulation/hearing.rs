//! Holding what a station says against the model.

use corewood_wire::{Offset, ProducerIdentity};

use super::audience::Member;
use super::known::{State, number_of};
use super::world::World;
use crate::cluster::topology::Overflow;
use crate::services::stations::orders::{Ask, ConsumerId, Delivery, Event, LineId, Refusal, Terms};

/// What has yet to be answered.
#[derive(Debug)]
pub(super) enum Pending {
    Publish(usize),
    Subscribe(ConsumerId, Member),
    Prepare(ProducerIdentity),
    Ask(Ask),
    /// With the messages whose end has to be stored by its answer.
    Sync(Vec<usize>),
}

impl World {
    /// The station has answered a pull or a get with nothing.
    fn check_nothing_for(&self, consumer: Option<ConsumerId>) {
        let (model, ends) = (&self.driver.model, self.driver.counted());
        let wants = self.audience.taste(consumer, model);
        let missed = model
            .sure()
            .find(|it| wants(it.1) && it.1.is_counted(&ends) && self.has_room());
        assert!(
            missed.is_none(),
            "{consumer:?} gets nothing, though there is {missed:?}"
        );
    }

    fn take_dry(&mut self, id: ConsumerId) {
        let member = self.audience.members.get_mut(&id).unwrap();
        assert!(
            member
                .pull
                .take()
                .is_some_and(|it| it.1 <= self.driver.model.now),
            "the pull of {member:?} is not due"
        );
        if !member.terms.browses && !self.audience.stands_by(id, &self.driver.model) {
            self.check_nothing_for(Some(id));
        }
        self.driver.model.seen.insert("dry");
    }

    fn take_delivery(&mut self, line: LineId, consumer: Option<ConsumerId>, delivery: &Delivery) {
        let (ends, model) = (self.driver.counted(), &mut self.driver.model);
        let wants = self.audience.taste(consumer, model);
        if let Some(id) = consumer {
            self.audience
                .take((line, id), number_of(&delivery.message), delivery, model);
        }
        if consumer.is_some_and(|it| self.audience.members[&it].terms.browses) {
            model.show(delivery, wants);
            model.see("browsed", number_of(&delivery.message));
        } else {
            model.deliver((line, consumer), delivery, wants, &ends);
        }
    }

    fn take_confirm(&mut self, number: usize, outcome: Result<(), Refusal>) {
        let (has_log, place, model) = (
            self.has_log(),
            Offset(self.next_serial() as i64),
            &mut self.driver.model,
        );
        let known = &mut model.messages[number];
        match outcome {
            Ok(()) if has_log => assert!(
                known.state != State::Sent || known.recipe.due.is_some(),
                "it is confirmed, and not stored"
            ),
            Ok(()) => {
                known.since = model.now;
                let offset = known.recipe.due.is_none().then_some(place);
                model.arrive(number, 0, offset);
            }
            Err(Refusal::NotStored(_)) => {}
            Err(Refusal::NoMemory) if !has_log => _ = model.seen.insert("no-memory"),
            Err(Refusal::TooLong) if model.rules.overflow != Overflow::DropHead => {
                _ = model.seen.insert("too-long")
            }
            Err(refusal) => panic!("{refusal:?} for {known:?}"),
        }
    }

    pub(super) fn hear(&mut self) {
        self.audience.dismiss(&self.driver.model);
        for (line, event) in std::mem::take(&mut self.driver.dispatch.events) {
            let (ticket, outcome) = match event {
                Event::Opened => continue,
                Event::Dry(consumer) => {
                    self.take_dry(consumer);
                    continue;
                }
                Event::Closed | Event::Deleted => panic!("the station has ended"),
                Event::Delivery(consumer, delivery) => {
                    self.take_delivery(line, Some(consumer), &delivery);
                    continue;
                }
                Event::Published(ticket, outcome) => (ticket, outcome.map(|()| None)),
                Event::Answer(ticket, outcome) => (ticket, outcome.map(|it| it.delivery)),
            };
            let (asker, pending) = self.pending.remove(&ticket).expect("each has one answer");
            assert_eq!(asker, line);
            match (pending, outcome) {
                (Pending::Publish(number), outcome) => self.take_confirm(number, outcome.map(drop)),
                (Pending::Sync(numbers), Ok(None)) => {
                    let is_stored = |&number: &usize| {
                        self.driver
                            .model
                            .stored
                            .get(number)
                            .is_some_and(|it| it.0 == State::Done)
                    };
                    // The model may have learnt of such an end only after it was stored.
                    let is_sure = |number: &&usize| {
                        !self.driver.model.messages[**number].may_be_gone(self.driver.model.now)
                    };
                    assert!(
                        !self.has_log() || numbers.iter().filter(is_sure).all(is_stored),
                        "the answer is early"
                    );
                }
                (Pending::Subscribe(id, member), outcome) => {
                    let Terms {
                        browses,
                        is_exclusive,
                        ..
                    } = member.terms;
                    let is_barred = !browses
                        && self
                            .audience
                            .consumers()
                            .any(|it| it.1.terms.is_exclusive || is_exclusive);
                    assert_eq!(outcome.err(), is_barred.then_some(Refusal::Exclusive));
                    self.audience
                        .members
                        .extend((!is_barred).then_some((id, member)));
                }
                (Pending::Prepare(producer), outcome) => {
                    self.driver.take_vote(producer, outcome.is_ok())
                }
                (Pending::Ask(Ask::Conclusion(producer)), Ok(None)) => {
                    assert!(
                        self.driver
                            .model
                            .messages
                            .iter()
                            .all(|it| it.state != State::Pledged(producer)),
                        "it has not concluded"
                    );
                }
                (Pending::Ask(Ask::Get { .. }), Ok(None)) => self.check_nothing_for(None),
                (Pending::Ask(Ask::Get { never_acks }), Ok(Some(delivery))) => {
                    assert_eq!(delivery.is_held, !never_acks);
                    self.take_delivery(line, None, &delivery);
                }
                (Pending::Ask(_), Ok(None)) => {}
                (pending, outcome) => panic!("{pending:?} has got {outcome:?}"),
            }
        }
        let counts = self.driver.dispatch.counts();
        assert_eq!(
            (counts.unacked, counts.consumers),
            (
                self.driver.model.held().count() as u64,
                self.audience.consumers().count() as u64
            )
        );
    }
}
