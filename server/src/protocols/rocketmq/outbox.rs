//! The frames that wait for a connection's socket.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use crate::runtime::{Hangup, Lease, Outbound};

/// Requests that are under way or whose answers wait here. A consumer has one for each of its queues.
const SLOTS: u32 = 8192;

pub(super) type Slot = OwnedSemaphorePermit;

pub(super) struct Outbox {
    slots: Arc<Semaphore>,
    frames: RefCell<Vec<([Bytes; 2], Slot, Lease)>>,
    filled: Notify,
    /// Nothing more can be sent.
    is_broken: Cell<bool>,
}

impl Outbox {
    pub(super) fn new() -> Self {
        Self {
            slots: Semaphore::new(SLOTS as usize).into(),
            frames: RefCell::default(),
            filled: Notify::new(),
            is_broken: Cell::new(false),
        }
    }

    pub(super) async fn slot(&self) -> Slot {
        self.slots
            .clone()
            .acquire_owned()
            .await
            .expect("it is never closed")
    }

    /// A frame is in two parts, so that its body need not be copied.
    pub(super) fn put(&self, frame: [Bytes; 2], slot: Slot, lease: Lease) {
        if !self.is_broken.get() {
            self.frames.borrow_mut().push((frame, slot, lease));
            self.filled.notify_one();
        }
    }

    /// Sends until that fails. If it is cancelled, the connection has to end.
    pub(super) async fn run(&self, outbound: &mut Outbound) -> Hangup {
        let mut send = async || -> Result<Infallible, Hangup> {
            loop {
                self.filled.notified().await;
                let mut slots = Vec::new();
                for (frame, slot, _lease) in self.frames.take() {
                    frame
                        .into_iter()
                        .filter(|it| !it.is_empty())
                        .for_each(|it| outbound.push(it));
                    slots.push(slot);
                }
                outbound.flush(|| false).await?;
            }
        };
        let Err(hangup) = send().await;
        self.is_broken.set(true);
        drop(self.frames.take());
        hangup
    }

    /// Completes when every request is done with, and its answer is sent or lost.
    pub(super) async fn settled(&self) {
        drop(self.slots.acquire_many(SLOTS).await);
    }
}
