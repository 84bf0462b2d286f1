//! The frames that wait for a connection's socket.

use std::cell::RefCell;
use std::convert::Infallible;
use std::mem::take;

use bytes::Bytes;
use corewood_wire::amqp::{self, FRAME_OVERHEAD_BYTES, Method};
use corewood_wire::message::{Envelope, Message, Property, TableBuf, Value};
use tokio::sync::Notify;

use crate::runtime::{Budget, Hangup, Outbound};
use crate::services::stations::Credit;

/// Of what answers the client. While this much waits, nothing more is read from it.
const REPLY_BYTES_MAX: usize = 256 << 10;
/// A smaller body is copied, which costs less than a piece of its own.
const SHARED_BYTES_MIN: usize = 16 << 10;
/// Stands in for headers that no frame has room for, and has their size.
const OMITTED: &str = "x-omitted-header-bytes";

#[derive(Default)]
struct Waiting {
    /// These go before `tail`.
    pieces: Vec<Bytes>,
    piece_bytes: usize,
    tail: Vec<u8>,
    /// Deliveries are not counted, since the stations' windows bound those.
    reply_bytes: usize,
    credits: Vec<Credit>,
    is_sending: bool,
    /// Nothing more is taken.
    is_sealed: bool,
}

pub(super) struct Outbox {
    frame_bytes_max: usize,
    waiting: RefCell<Waiting>,
    filled: Notify,
    emptied: Notify,
    /// Of the deliveries that have been sent.
    passed: RefCell<Vec<Credit>>,
    has_passed: Notify,
}

impl Outbox {
    pub(super) fn new(frame_bytes_max: usize) -> Self {
        Self {
            waiting: RefCell::default(),
            filled: Notify::new(),
            emptied: Notify::new(),
            passed: RefCell::default(),
            has_passed: Notify::new(),
            frame_bytes_max,
        }
    }

    fn add(&self, credit: Option<Credit>, fill: impl FnOnce(&mut Waiting)) {
        let waiting = &mut *self.waiting.borrow_mut();
        let before = waiting.piece_bytes + waiting.tail.len();
        if waiting.is_sealed {
            return;
        } else if before == 0 {
            self.filled.notify_one();
        }
        fill(waiting);
        match credit {
            Some(credit) => waiting.credits.push(credit),
            None => waiting.reply_bytes += waiting.piece_bytes + waiting.tail.len() - before,
        }
    }

    pub(super) fn put_with(&self, fill: impl FnOnce(&mut Vec<u8>)) {
        self.add(None, |it| fill(&mut it.tail));
    }

    pub(super) fn put(&self, channel: u16, method: Method<'_>) {
        self.put_with(|output| method.put(output, channel));
    }

    /// `envelope` is that of `message`.
    pub(super) fn put_message(
        &self,
        channel: u16,
        method: Method<'_>,
        (message, envelope): (&Message, &Envelope<'_>),
        credit: Option<Credit>,
    ) {
        let Envelope {
            properties, body, ..
        } = envelope;
        self.add(
            credit,
            |Waiting {
                 pieces,
                 piece_bytes,
                 tail,
                 ..
             }| {
                method.put(tail, channel);
                let start = tail.len();
                amqp::put_header(tail, channel, body.len(), properties);
                // A header cannot be split, and a client closes the connection on a frame that is too large.
                if tail.len() - start > self.frame_bytes_max {
                    let note = TableBuf::from_iter([(
                        OMITTED,
                        Value::long(properties.headers().as_bytes().len() as i64),
                    )]);
                    tail.truncate(start);
                    amqp::put_header(
                        tail,
                        channel,
                        body.len(),
                        &properties.with(Property::Headers, note.as_value()),
                    );
                }
                let part_bytes = self.frame_bytes_max - FRAME_OVERHEAD_BYTES;
                if body.len().min(part_bytes) < SHARED_BYTES_MIN {
                    return amqp::put_body(tail, channel, body, self.frame_bytes_max);
                }
                for part in body.chunks(part_bytes) {
                    amqp::put_body_front(tail, channel, part.len());
                    *piece_bytes += tail.len() + part.len();
                    pieces.extend([take(tail).into(), message.share(part)]);
                    amqp::put_end(tail);
                }
            },
        );
    }

    pub(super) fn seal(&self) {
        self.waiting.borrow_mut().is_sealed = true;
    }

    pub(super) fn is_idle(&self) -> bool {
        let waiting = self.waiting.borrow();
        waiting.tail.is_empty() && !waiting.is_sending
    }

    pub(super) async fn room(&self) {
        while self.waiting.borrow().reply_bytes > REPLY_BYTES_MAX {
            self.emptied.notified().await;
        }
    }

    /// Completes when all is sent, or lost.
    pub(super) async fn drained(&self) {
        while !self.is_idle() {
            self.emptied.notified().await;
        }
    }

    /// Waits until some deliveries have been sent.
    pub(super) async fn passed(&self) -> Vec<Credit> {
        self.has_passed.notified().await;
        self.passed.take()
    }

    /// Sends until that fails. If it is cancelled, the connection has to end.
    pub(super) async fn run(&self, outbound: &mut Outbound, budget: &Budget) -> Hangup {
        let mut send = async || -> Result<Infallible, Hangup> {
            loop {
                self.filled.notified().await;
                let is_sealed = self.waiting.borrow().is_sealed;
                let Waiting {
                    pieces,
                    tail,
                    credits,
                    ..
                } = self.waiting.replace(Waiting {
                    is_sending: true,
                    is_sealed,
                    ..Waiting::default()
                });
                pieces
                    .into_iter()
                    .chain([tail.into()])
                    .for_each(|it| outbound.push(it));
                self.emptied.notify_waiters();
                // Deliveries come unasked, so there may be nobody in line to show that memory is short.
                outbound.flush(|| !budget.has_room_for_response()).await?;
                self.waiting.borrow_mut().is_sending = false;
                self.emptied.notify_waiters();
                if !credits.is_empty() {
                    self.passed.borrow_mut().extend(credits);
                    self.has_passed.notify_one();
                }
            }
        };
        let Err(hangup) = send().await;
        self.waiting.replace(Waiting {
            is_sealed: true,
            ..Waiting::default()
        });
        self.emptied.notify_waiters();
        hangup
    }
}
