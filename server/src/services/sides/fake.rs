//! A side log in memory, which takes its time and fails as a seed decides.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use corewood_storage::Bounds;
use corewood_wire::batch::ValidBatch;
use corewood_wire::{LeaderEpoch, Offset, Timestamp};
use fastrand::Rng;

use super::{Outcome, SideLog};
use crate::partitions::PartitionError;

#[derive(Debug, Clone)]
pub(in crate::services) struct FakeLog(Rc<Shared>);

#[derive(Debug)]
struct Shared {
    random: RefCell<Rng>,
    pages: RefCell<BTreeMap<Offset, Bytes>>,
    end: Cell<Offset>,
    is_faulty: Cell<bool>,
    operations: Cell<u64>,
}

pub(in crate::services) fn poll_once<F: Future + ?Sized>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

pub(in crate::services) fn finish<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(outcome) = poll_once(future.as_mut()) {
            return outcome;
        }
    }
}

impl FakeLog {
    pub(in crate::services) fn new(seed: u64) -> Self {
        Self(Rc::new(Shared {
            random: Rng::with_seed(seed).into(),
            pages: RefCell::default(),
            end: Cell::default(),
            is_faulty: Cell::default(),
            operations: Cell::default(),
        }))
    }

    pub(in crate::services) fn set_faulty(&self, is_faulty: bool) {
        self.0.is_faulty.set(is_faulty);
    }

    pub(in crate::services) fn stored_bytes(&self) -> usize {
        self.0.pages.borrow().values().map(Bytes::len).sum()
    }

    /// Grows for as long as anybody uses it.
    pub(in crate::services) fn operations(&self) -> u64 {
        self.0.operations.get()
    }

    /// Lets other things happen, and may fail.
    pub(in crate::services) async fn falter(&self) -> Outcome {
        self.0.operations.update(|count| count + 1);
        poll_fn(|_| match self.0.random.borrow_mut().bool() {
            true => Poll::Ready(()),
            false => Poll::Pending,
        })
        .await;
        match self.0.is_faulty.get() && self.0.random.borrow_mut().u16(..400) == 0 {
            true => Err(PartitionError::TimedOut),
            false => Ok(()),
        }
    }
}

impl SideLog for FakeLog {
    async fn bounds(&self) -> Outcome<Bounds> {
        let end = self.0.end.get();
        let start = self.0.pages.borrow().keys().next().copied().unwrap_or(end);
        Ok(Bounds { start, end })
    }

    async fn read(&self, offset: Offset, bytes_max: usize) -> Outcome<Vec<Bytes>> {
        self.falter().await?;
        let pages = self.0.pages.borrow();
        if !pages.contains_key(&offset) {
            return Err(PartitionError::UnreadableNote(offset));
        }
        Ok(pages
            .range(offset..)
            .take(bytes_max.min(3))
            .map(|it| it.1.clone())
            .collect())
    }

    async fn append(&self, batches: Vec<ValidBatch>) -> Outcome<Offset> {
        self.falter().await?;
        let first = self.0.end.get();
        for mut batch in batches {
            let offset = self.0.end.replace(self.0.end.get() + 1);
            batch.stamp(offset, LeaderEpoch(0));
            self.0.pages.borrow_mut().insert(offset, batch.to_bytes());
        }
        self.falter().await.map(|()| first)
    }

    fn spend(&self, end: Offset) {
        self.0.pages.borrow_mut().retain(|&offset, _| offset >= end);
    }

    fn now(&self) -> Timestamp {
        Timestamp(0)
    }
}
