//! Passing on what the stations send: deliveries, confirms, and the end of a queue.

use std::collections::BTreeSet;

use corewood_wire::amqp::{Code, Method};
use corewood_wire::message::{Envelope, Property, TableBuf, Value};

use super::channel::{Channel, Mode};
use super::exception::{Exception, Outcome};
use super::handlers::{self, PUBLISH, Sent};
use super::session::{Consumer, Session};
use crate::cluster::topology::Queue;
use crate::services::stations::{ConsumerId, Credit, News, Parcel, Refusal};

const RETURNS: &str = "x-delivery-count";

impl Session {
    /// A failure ends the connection.
    pub(super) fn take_news(&self, news: Vec<News<Sent>>) -> Outcome {
        let mut confirming = BTreeSet::new();
        let mut outcome = self.review();
        for item in news {
            match item {
                News::Delivery(consumer, parcel, credit) if outcome.is_ok() => {
                    self.take_delivery(consumer, parcel, credit)
                }
                News::Delivery(_, parcel, credit) => self.give_back(&parcel, credit),
                News::Published(sent, answer) => {
                    confirming.extend(sent.number.map(|_| sent.channel));
                    outcome = outcome.and(self.take_answer(sent, answer));
                }
                News::Cancelled(consumer, _) => self.cancelled(consumer),
                // It never pulls, and acks that come too late do no harm.
                News::Dry(..) | News::Lost => {}
            }
        }
        for number in confirming {
            if let Some(Channel {
                mode: Mode::Confirm(confirms),
                ..
            }) = self.channels.borrow_mut().get_mut(&number)
            {
                confirms.take_acks().for_each(|ack| self.put(number, ack));
            }
        }
        outcome
    }

    fn take_answer(&self, sent: Sent, answer: Result<(), Refusal>) -> Outcome {
        self.note_answer(sent.bytes);
        self.broker
            .partitions
            .meters
            .counts()
            .answered(handlers::kind_of(&PUBLISH), sent.began.elapsed());
        let channels = &mut *self.channels.borrow_mut();
        let channel = channels
            .get_mut(&sent.channel)
            .filter(|it| it.serial == sent.serial);
        match (channel.map(|it| &mut it.mode), sent.number, answer) {
            (Some(Mode::Confirm(confirms)), Some(tag), answer) => {
                confirms.conclude(tag, answer.is_ok());
                if let Err(refusal) = answer {
                    self.put(
                        sent.channel,
                        Method::BasicNack {
                            multiple: false,
                            requeue: false,
                            tag,
                        },
                    );
                    if refusal != Refusal::TooLong && self.broker.may_warn() {
                        tracing::warn!("a queue has refused an AMQP client's message: {refusal}");
                    }
                }
            }
            (Some(Mode::Transaction(transaction)), _, Err(refusal)) if sent.is_committed => {
                transaction.refusal = Some(refusal)
            }
            (_, None, Err(refusal)) if refusal != Refusal::TooLong => {
                return Err(Exception::new(
                    Code::ResourceError,
                    format!("a queue has refused a message: {refusal}"),
                )
                .caused_by(PUBLISH.id()));
            }
            _ => {}
        }
        Ok(())
    }

    fn take_delivery(&self, id: ConsumerId, parcel: Parcel, credit: Credit) {
        let consumers = self.consumers.borrow();
        let Some(consumer) = consumers.get(&id) else {
            return self.give_back(&parcel, credit);
        };
        let mut channel = self.channel(consumer.channel);
        // One that is done with already has no need of room, and must not be kept until its consumer is gone.
        match consumer.is_announced
            && (parcel.claim.is_none() || (channel.held_back.is_empty() && channel.has_room()))
        {
            true => self.deliver(&mut channel, consumer, &parcel, credit),
            false => channel.held_back.push_back((id, parcel, credit)),
        }
    }

    /// Sends those deliveries of a channel that need wait no longer, and gives back those that have no consumer.
    pub(super) fn release_held_back(&self, number: u16) {
        let (consumers, mut channel) = (self.consumers.borrow(), self.channel(number));
        for (id, parcel, credit) in std::mem::take(&mut channel.held_back) {
            match consumers.get(&id) {
                Some(consumer)
                    if consumer.is_announced && (parcel.claim.is_none() || channel.has_room()) =>
                {
                    self.deliver(&mut channel, consumer, &parcel, credit)
                }
                Some(_) => channel.held_back.push_back((id, parcel, credit)),
                None => self.give_back(&parcel, credit),
            }
        }
    }

    fn deliver(&self, channel: &mut Channel, consumer: &Consumer, parcel: &Parcel, credit: Credit) {
        let (tag, redelivered) = (channel.tag(parcel.claim), parcel.is_redelivered);
        show(parcel, &consumer.queue, |envelope| {
            let method = Method::BasicDeliver {
                consumer: &consumer.tag,
                exchange: envelope.exchange,
                key: envelope.routing_key,
                tag,
                redelivered,
            };
            self.put_message(
                consumer.channel,
                method,
                (&parcel.message, envelope),
                Some(credit),
            );
        });
    }

    /// Gives the consumer, unless it is gone already.
    pub(super) fn remove_consumer(&self, id: ConsumerId) -> Option<Consumer> {
        let consumer = self.consumers.borrow_mut().remove(&id)?;
        {
            let mut channel = self.channel(consumer.channel);
            channel.consumers.remove(&consumer.tag);
            channel.reply_queue.take_if(|it| *it == consumer.queue.name);
        }
        self.release_held_back(consumer.channel);
        Some(consumer)
    }

    /// By the server.
    pub(super) fn cancelled(&self, id: ConsumerId) {
        if let Some(consumer) = self
            .remove_consumer(id)
            .filter(|it| it.is_announced && self.accord.hears_of_cancels)
        {
            self.put(
                consumer.channel,
                Method::BasicCancel {
                    consumer: &consumer.tag,
                    no_wait: true,
                },
            );
        }
    }
}

/// Gives `put` the message as a consumer of `queue` is to have it.
pub(super) fn show(parcel: &Parcel, queue: &Queue, put: impl FnOnce(&Envelope<'_>)) {
    let mut table = TableBuf::default();
    let envelope = parcel.message.open(&queue.name, &mut table);
    if !queue.rules.shows_returns || parcel.returns == 0 {
        return put(&envelope);
    }
    let mut headers = envelope.properties.headers().without(&[RETURNS]);
    headers.push(RETURNS, Value::long(parcel.returns.into()));
    put(&Envelope {
        properties: envelope
            .properties
            .with(Property::Headers, headers.as_value()),
        ..envelope
    });
}
