//! A connection that publishes through the default exchange, with confirms.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Instant;

use corewood_tools::amqp::Connection;
use corewood_wire::amqp::{Method, Payload};
use corewood_wire::message::{Properties, Property, Value, Width};

use super::cli::{Kind, Messages, Target};
use super::fault::Fault;
use super::queues::{self, Queue};
use crate::error::Error;
use crate::label::Bodies;
use crate::limit::Limit;
use crate::report::{Latencies, Totals};

/// Enough to make a system call cheap, and little enough that a message leaves when it is timed.
const WRITE_BYTES: usize = 128 << 10;
const TRANSIENT: i64 = 1;
const PERSISTENT: i64 = 2;

/// What the publishers of a run share.
#[derive(Debug)]
pub struct Publishing {
    pub queues: Vec<Queue>,
    pub limit: Rc<Limit>,
    pub confirms: RefCell<Confirms>,
}

#[derive(Debug)]
pub struct Confirms {
    pub by_queue: Vec<u64>,
    pub totals: Totals,
    pub latencies: Latencies,
}

impl Publishing {
    pub fn new(queues: Vec<Queue>, limit: Rc<Limit>) -> Rc<Self> {
        let confirms = RefCell::new(Confirms {
            by_queue: vec![0; queues.len()],
            totals: Totals::default(),
            latencies: Latencies::new(),
        });
        Rc::new(Self {
            queues,
            limit,
            confirms,
        })
    }

    pub fn totals(&self) -> Totals {
        self.confirms.borrow().totals
    }
}

#[derive(Debug)]
pub struct Publisher {
    run: Rc<Publishing>,
    connection: Connection,
    properties: Properties<'static>,
    bodies: Bodies,
    body_bytes: u64,
    /// How many messages came before those in `sent`. Tags count from 1.
    settled: u64,
    /// When each was sent, until it is confirmed. Queues confirm apart, so there may be holes.
    sent: VecDeque<Option<Instant>>,
    unconfirmed: usize,
}

impl Publisher {
    pub async fn connect(
        run: &Rc<Publishing>,
        target: &Target,
        messages: &Messages,
    ) -> Result<Self, Error> {
        let mut connection = queues::connect(target).await?;
        let select = Method::ConfirmSelect { no_wait: false };
        connection.ask(select, Method::ConfirmSelectOk {}).await?;
        let mode = match messages.kind {
            Kind::Classic | Kind::Quorum => Value::Integer(Width::U8, PERSISTENT),
            Kind::Temporary => Value::Integer(Width::U8, TRANSIENT),
        };
        Ok(Self {
            run: run.clone(),
            connection,
            properties: Properties::default().with(Property::DeliveryMode, mode),
            bodies: Bodies::new(messages.record_size),
            body_bytes: messages.record_size as u64,
            settled: 0,
            sent: VecDeque::new(),
            unconfirmed: 0,
        })
    }

    /// Keeps `window` messages unconfirmed until the limit is reached, and waits for the last.
    pub async fn drive(mut self, window: usize) -> Result<(), Error> {
        loop {
            if self.connection.enqueued_bytes() == 0 {
                let now = Instant::now();
                while self.unconfirmed < window
                    && self.connection.enqueued_bytes() < WRITE_BYTES
                    && !self.run.limit.is_reached(now)
                {
                    self.enqueue(now);
                }
            }
            if self.unconfirmed == 0 && self.run.limit.is_reached(Instant::now()) {
                return self.close().await;
            }
            self.transfer().await?;
        }
    }

    /// Sends one message, which is timed from `now`, and waits for its confirm.
    pub async fn publish_one(&mut self, now: Instant) -> Result<(), Error> {
        self.enqueue(now);
        while self.unconfirmed > 0 {
            self.transfer().await?;
        }
        Ok(())
    }

    pub async fn close(self) -> Result<(), Error> {
        Ok(self.connection.close().await?)
    }

    fn enqueue(&mut self, now: Instant) {
        let (count, queues) = (self.settled + self.sent.len() as u64, &self.run.queues);
        let queue = &queues[(count % queues.len() as u64) as usize];
        let body = self.bodies.numbered(count / queues.len() as u64);
        self.connection
            .publish("", &queue.name, &self.properties, body);
        self.sent.push_back(Some(now));
        self.unconfirmed += 1;
        self.run.limit.spend(self.body_bytes);
    }

    async fn transfer(&mut self) -> Result<(), Error> {
        self.connection.transfer().await?;
        let now = Instant::now();
        while let Some(frame) = self.connection.take()? {
            match frame.decode()? {
                Payload::Method(Method::BasicAck { tag, multiple }) => {
                    self.confirmed(tag, multiple, now)?;
                }
                Payload::Method(Method::BasicNack { .. }) => return Err(Fault::Nacked.into()),
                _ => {}
            }
        }
        Ok(())
    }

    fn confirmed(&mut self, tag: u64, is_multiple: bool, now: Instant) -> Result<(), Fault> {
        let last = tag.checked_sub(self.settled + 1).map(|it| it as usize);
        let last = last.filter(|&it| {
            self.sent
                .get(it)
                .is_some_and(|it| is_multiple || it.is_some())
        });
        let last = last.ok_or(Fault::StrayConfirm { tag })?;
        let confirms = &mut *self.run.confirms.borrow_mut();
        for position in if is_multiple { 0 } else { last }..=last {
            let Some(sent) = self.sent[position].take() else {
                continue;
            };
            let queue = (self.settled + position as u64) % self.run.queues.len() as u64;
            confirms.by_queue[queue as usize] += 1;
            confirms.latencies.record(now - sent);
            confirms.totals.add_message(self.body_bytes);
            self.unconfirmed -= 1;
        }
        while self.sent.front() == Some(&None) {
            self.sent.pop_front();
            self.settled += 1;
        }
        Ok(())
    }
}
