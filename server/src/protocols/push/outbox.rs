//! The frames that wait for a connection's socket.

use std::cell::RefCell;
use std::convert::Infallible;
use std::mem::take;

use bytes::Bytes;
use tokio::sync::Notify;

use crate::runtime::{Budget, Hangup, Outbound};
use crate::services::stations::Credit;

/// Of what answers the client. While this much waits, nothing more is read from it.
const REPLY_BYTES_MAX: usize = 256 << 10;

#[derive(Default)]
pub(in crate::protocols) struct Frames {
    /// These go before `tail`.
    pieces: Vec<Bytes>,
    piece_bytes: usize,
    pub tail: Vec<u8>,
}

impl Frames {
    /// Adds `bytes` without copying them.
    pub(in crate::protocols) fn share(&mut self, bytes: Bytes) {
        self.piece_bytes += self.tail.len() + bytes.len();
        self.pieces.extend([take(&mut self.tail).into(), bytes]);
    }

    fn bytes(&self) -> usize {
        self.piece_bytes + self.tail.len()
    }
}

#[derive(Default)]
struct Waiting {
    frames: Frames,
    /// Deliveries are not counted, since the stations' windows bound those.
    reply_bytes: usize,
    credits: Vec<Credit>,
    is_sending: bool,
    /// Nothing more is taken.
    is_sealed: bool,
}

#[derive(Default)]
pub(in crate::protocols) struct Outbox {
    waiting: RefCell<Waiting>,
    filled: Notify,
    emptied: Notify,
    /// Of the deliveries that have been sent.
    passed: RefCell<Vec<Credit>>,
    has_passed: Notify,
}

impl Outbox {
    /// A delivery, if it has a `credit`.
    pub(in crate::protocols) fn add(&self, credit: Option<Credit>, fill: impl FnOnce(&mut Frames)) {
        let waiting = &mut *self.waiting.borrow_mut();
        let before = waiting.frames.bytes();
        if waiting.is_sealed {
            return;
        } else if before == 0 {
            self.filled.notify_one();
        }
        fill(&mut waiting.frames);
        match credit {
            Some(credit) => waiting.credits.push(credit),
            None => waiting.reply_bytes += waiting.frames.bytes() - before,
        }
    }

    pub(in crate::protocols) fn put_with(&self, fill: impl FnOnce(&mut Vec<u8>)) {
        self.add(None, |it| fill(&mut it.tail));
    }

    pub(super) fn seal(&self) {
        self.waiting.borrow_mut().is_sealed = true;
    }

    pub(super) fn is_idle(&self) -> bool {
        let waiting = self.waiting.borrow();
        waiting.frames.bytes() == 0 && !waiting.is_sending
    }

    pub(in crate::protocols) fn has_room(&self) -> bool {
        self.waiting.borrow().reply_bytes <= REPLY_BYTES_MAX
    }

    /// Waits until `holds` does, which it looks at whenever something has been sent or lost.
    pub(super) async fn until(&self, holds: fn(&Self) -> bool) {
        while !holds(self) {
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
                    frames, credits, ..
                } = self.waiting.replace(Waiting {
                    is_sending: true,
                    is_sealed,
                    ..Waiting::default()
                });
                frames
                    .pieces
                    .into_iter()
                    .chain([frames.tail.into()])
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
