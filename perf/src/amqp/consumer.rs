//! A connection with one consumer for each of its queues, which checks and acks what it is pushed.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

use corewood_tools::amqp::Connection;
use corewood_wire::amqp::{Method, Payload};

use super::cli::Acking;
use super::fault::Fault;
use super::queues::Queue;
use super::sequence::Sequences;
use crate::error::Error;
use crate::limit::Limit;
use crate::report::Totals;

#[derive(Debug)]
pub struct Consumer {
    connection: Connection,
    /// A consumer's tag is the index of its queue.
    queues: Vec<Queue>,
    acking: Acking,
    sequences: Sequences,
    arriving: Option<Delivery>,
    /// The frames so far, of a body that has several.
    parts: Vec<u8>,
    /// Of this connection.
    arrived: Totals,
    /// Of all the connections of the run.
    totals: Rc<Cell<Totals>>,
}

#[derive(Debug, Clone, Copy)]
struct Delivery {
    queue: usize,
    tag: u64,
    /// Known once the header has come.
    body_bytes: Option<u64>,
}

impl Consumer {
    /// Nothing is pushed yet.
    pub async fn new(
        mut connection: Connection,
        queues: Vec<Queue>,
        acking: Acking,
        totals: Rc<Cell<Totals>>,
    ) -> Result<Self, Error> {
        let qos = Method::BasicQos {
            prefetch_size: 0,
            prefetch_count: acking.prefetch,
            global: false,
        };
        connection.ask(qos, Method::BasicQosOk {}).await?;
        Ok(Self {
            connection,
            queues,
            acking,
            sequences: Sequences::default(),
            arriving: None,
            parts: Vec::new(),
            arrived: Totals::default(),
            totals,
        })
    }

    /// Sends the requests, and does not wait for their answers, between which messages may come.
    pub fn subscribe(&mut self) {
        for (index, queue) in self.queues.iter().enumerate() {
            self.connection.enqueue(Method::BasicConsume {
                queue: &queue.name,
                consumer: &index.to_string(),
                no_local: false,
                no_ack: false,
                exclusive: false,
                no_wait: false,
                arguments: Default::default(),
            });
        }
    }

    /// Waits until the broker has the consumer of the only queue, which has to be empty.
    pub async fn wait_until_subscribed(&mut self) -> Result<(), Error> {
        loop {
            let frame = self.connection.receive().await?;
            if let Payload::Method(Method::BasicConsumeOk { .. }) = frame.decode()? {
                return Ok(());
            }
        }
    }

    /// How many messages its queues had before the run.
    pub fn backlog(&self) -> u64 {
        self.queues.iter().map(|it| it.messages).sum()
    }

    /// Takes the backlog, or less if the limit is reached first.
    pub async fn drain(mut self, limit: Rc<Limit>) -> Result<(), Error> {
        self.subscribe();
        let expected = self.backlog();
        while self.arrived.records < expected && !limit.is_reached(Instant::now()) {
            let before = self.arrived;
            self.transfer_toward(expected).await?;
            limit.spend((self.arrived - before).bytes);
        }
        self.close().await
    }

    /// Waits until `expected` messages have come in all, and fails if there are more.
    pub async fn reach(&mut self, expected: u64) -> Result<(), Error> {
        while self.arrived.records < expected {
            self.transfer_toward(expected).await?;
        }
        match self.arrived.records {
            found if found > expected => Err(Fault::Arrivals { expected, found }.into()),
            _ => Ok(()),
        }
    }

    /// Writes the acks that are waiting.
    pub async fn flush(&mut self) -> Result<(), Error> {
        while self.connection.enqueued_bytes() > 0 {
            self.transfer().await?;
        }
        Ok(())
    }

    /// Returns when the broker has taken all the acks.
    pub async fn close(mut self) -> Result<(), Error> {
        // RabbitMQ gathers the acks for a quorum queue, and drops the last if a channel just closes.
        for index in 0..self.queues.len() {
            let consumer = &*index.to_string();
            let cancel = Method::BasicCancel {
                consumer,
                no_wait: false,
            };
            let answer = Method::BasicCancelOk { consumer };
            self.connection.ask(cancel, answer).await?;
        }
        Ok(self.connection.close().await?)
    }

    /// Writes or reads once, and takes all that has been read. It may be cancelled.
    pub async fn transfer(&mut self) -> Result<(), Error> {
        self.connection.transfer().await?;
        let (before, mut last) = (self.arrived, None);
        while let Some(frame) = self.connection.take()? {
            match self.take(frame.decode()?)? {
                Some(tag) if !self.acking.multiple_acks => self.ack(tag),
                tag => last = tag.or(last),
            }
        }
        if let Some(tag) = last {
            self.ack(tag);
        }
        self.totals.set(self.totals.get() + (self.arrived - before));
        Ok(())
    }

    /// A broker that falls silent short of `expected` has lost the rest.
    async fn transfer_toward(&mut self, expected: u64) -> Result<(), Error> {
        match self.transfer().await {
            Err(Error::Client(corewood_tools::Error::Timeout { .. })) => {
                let found = self.arrived.records;
                Err(Fault::Arrivals { expected, found }.into())
            }
            outcome => outcome,
        }
    }

    fn ack(&mut self, tag: u64) {
        let multiple = self.acking.multiple_acks;
        self.connection.enqueue(Method::BasicAck { tag, multiple });
    }

    /// Gives the tag of the message that `payload` completes.
    fn take(&mut self, payload: Payload<'_>) -> Result<Option<u64>, Fault> {
        match (payload, &mut self.arriving) {
            (Payload::Method(Method::BasicDeliver { consumer, tag, .. }), None) => {
                let queue = consumer.parse().ok().filter(|it| *it < self.queues.len());
                self.arriving = Some(Delivery {
                    queue: queue.ok_or(Fault::StrayDelivery)?,
                    tag,
                    body_bytes: None,
                });
                Ok(None)
            }
            (Payload::Header(bytes, _), Some(delivery)) if delivery.body_bytes.is_none() => {
                delivery.body_bytes = Some(bytes);
                // An empty body has no frame.
                self.take_part(&[])
            }
            (Payload::Body(part), _) => self.take_part(part),
            (Payload::Method(Method::BasicCancel { .. }), _) => Err(Fault::Cancelled),
            (Payload::Method(Method::BasicDeliver { .. }) | Payload::Header(..), _) => {
                Err(Fault::StrayDelivery)
            }
            (Payload::Method(_) | Payload::Heartbeat, _) => Ok(None),
        }
    }

    fn take_part(&mut self, part: &[u8]) -> Result<Option<u64>, Fault> {
        let delivery = self.arriving.ok_or(Fault::StrayDelivery)?;
        let so_far = (self.parts.len() + part.len()) as u64;
        let bytes = delivery.body_bytes.filter(|it| so_far <= *it);
        let bytes = bytes.ok_or(Fault::StrayDelivery)?;
        let mut body = part;
        if (part.len() as u64) < bytes {
            self.parts.extend_from_slice(part);
            body = &self.parts;
        }
        if so_far < bytes {
            return Ok(None);
        }
        let name = &self.queues[delivery.queue].name;
        self.sequences.check(delivery.queue, name, body)?;
        self.parts.clear();
        self.arriving = None;
        self.arrived.add_message(bytes);
        Ok(Some(delivery.tag))
    }
}
