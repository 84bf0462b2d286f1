//! Running a [`Shelf`] on a core: its wishes, its time and its share of the memory.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use corewood_storage::LogError;
use corewood_wire::Offset;
use corewood_wire::batch::ValidBatch;
use futures_util::future::select_all;
use tokio::sync::{Mutex, Notify, Semaphore, oneshot};
use tokio::time::timeout;

use super::message::Delayed;
use super::shelf::{Front, Outlet, Scale, Shelf, Wish};
use super::{Inquiry, Listing, Place, Verdict};
use crate::cluster::Side;
use crate::partitions::PartitionError;
use crate::runtime;
use crate::services::machine::milliseconds;
use crate::services::sides::{Logs, Outcome, SideLog, Ward};

const SCALES: (usize, usize) = (16 << 10, 1 << 20);
/// A shelf takes about this many times its scale: fresh entries, and a chunk of each run.
const SCALES_PER_SHELF: usize = 3;
/// Merges at once in one partition, so that small ones need not wait for a large one, and on a core.
const MERGES_MAX: (usize, usize) = (3, 6);
/// On a core. Each has all messages since its last snapshot in memory for a moment.
const LOADS_MAX: usize = 2;
/// A shelf is looked at this often, in case the clock is set or its share has shrunk.
const SLEEP_MAX: Duration = Duration::from_secs(10);
/// How long a batch waits for room on its shelf.
const HOLD_TIME_MAX: Duration = Duration::from_secs(20);

#[derive(Debug)]
pub(in crate::services) struct Commons {
    shelves_bytes: usize,
    shelves: Cell<usize>,
    /// In bytes, for the messages that are on their way to a shelf.
    intake: Semaphore,
    intake_bytes: usize,
    merges: Semaphore,
    loads: Semaphore,
    /// Held through a listing or a cancellation.
    inquiring: Mutex<()>,
}

impl Commons {
    pub(super) fn new(memory_bytes: usize) -> Self {
        let intake_bytes = (memory_bytes / 4).min(4 * SCALES.1);
        Self {
            shelves_bytes: memory_bytes - intake_bytes,
            shelves: Cell::new(0),
            intake: Semaphore::new(intake_bytes),
            merges: Semaphore::new(MERGES_MAX.1),
            loads: Semaphore::new(LOADS_MAX),
            inquiring: Mutex::default(),
            intake_bytes,
        }
    }

    fn scale(&self) -> Scale {
        let share = self.shelves_bytes / self.shelves.get().max(1);
        Scale((share / SCALES_PER_SHELF).clamp(SCALES.0, SCALES.1))
    }
}

impl Outlet for Logs {
    async fn release(&self, batch: ValidBatch) -> Outcome {
        self.partitions
            .append_made(self.tenure.main, vec![batch], false)
            .await
            .map(drop)
    }

    fn remembered_batches(&self) -> Outcome<Vec<Offset>> {
        self.partitions.remembered_batches(self.tenure.main.log)
    }
}

pub(in crate::services) struct Clerk {
    shelf: Shelf<Logs>,
    commons: Rc<Commons>,
    /// Each with its size. Their senders hold permits for those.
    wishes: RefCell<VecDeque<(Wish, usize)>>,
    /// The half messages whose verdicts are being stored.
    deciding: RefCell<BTreeSet<Offset>>,
    stirred: Notify,
    stepped: Notify,
}

impl Ward for Clerk {
    const SIDE: Side = Side::Held;
    type Commons = Commons;

    async fn load(logs: Logs, commons: Rc<Commons>) -> Outcome<Self> {
        // This lasts for as long as too few replicas are in sync, and must not keep others waiting.
        logs.bounds().await?;
        let turn = commons.loads.acquire().await;
        let shelf = Shelf::load(logs, commons.scale()).await?;
        drop(turn);
        commons.shelves.update(|count| count + 1);
        let clerk = Self {
            wishes: RefCell::default(),
            deciding: RefCell::default(),
            stirred: Notify::new(),
            stepped: Notify::new(),
            shelf,
            commons,
        };
        clerk.shelf.resume(runtime::now()).await?;
        Ok(clerk)
    }
    async fn run(&self) -> Outcome<Infallible> {
        let merges = select_all((0..MERGES_MAX.0).map(|_| Box::pin(self.merge())));
        tokio::select! {
            biased;
            failure = self.serve() => failure,
            (failure, ..) = merges => failure,
        }
    }
}

impl Drop for Clerk {
    fn drop(&mut self) {
        self.commons.shelves.update(|count| count - 1);
    }
}

impl Clerk {
    async fn serve(&self) -> Outcome<Infallible> {
        let mut front = Front::default();
        loop {
            let (scale, now) = (self.commons.scale(), runtime::now());
            let wishes = self.take_wishes(scale);
            let wait = self
                .shelf
                .deadline(&mut front, scale)
                .map(|due| milliseconds(due.0 - now.0));
            match wait {
                Some(Duration::ZERO) => {}
                _ if !wishes.is_empty() => {}
                Some(wait) => {
                    drop(timeout(wait.min(SLEEP_MAX), self.stirred.notified()).await);
                    continue;
                }
                None => {
                    self.stirred.notified().await;
                    continue;
                }
            }
            self.shelf.step(&mut front, wishes, scale, now).await?;
            self.stepped.notify_waiters();
        }
    }

    /// No more than keeps a step short.
    fn take_wishes(&self, scale: Scale) -> Vec<Wish> {
        let (mut taken, mut bytes) = (Vec::new(), 0);
        while self.shelf.has_room(scale)
            && bytes < scale.extent_bytes().max(scale.0 / 2)
            && let Some((wish, size)) = self.wishes.borrow_mut().pop_front()
        {
            taken.push(wish);
            bytes += size;
        }
        taken
    }

    async fn merge(&self) -> Outcome<Infallible> {
        loop {
            let Some(claimed) = self.shelf.claim(self.commons.scale()) else {
                self.stepped.notified().await;
                continue;
            };
            let _turn = self.commons.merges.acquire().await;
            self.shelf.merge(claimed, self.commons.scale()).await?;
            self.stirred.notify_one();
        }
    }

    async fn submit(
        &self,
        bytes: usize,
        wish: impl FnOnce(oneshot::Sender<Vec<Place>>) -> Wish,
    ) -> Outcome<Vec<Place>> {
        let (done, answer) = oneshot::channel();
        self.wishes.borrow_mut().push_back((wish(done), bytes));
        self.stirred.notify_one();
        answer.await.or(Err(PartitionError::Unloaded))
    }

    async fn room_for(&self, bytes: usize) -> Outcome<impl Sized> {
        let Commons {
            intake,
            intake_bytes,
            ..
        } = &*self.commons;
        let room = intake.acquire_many(bytes.min(*intake_bytes) as u32);
        timeout(HOLD_TIME_MAX, room)
            .await
            .or(Err(PartitionError::TimedOut))
    }

    /// Holds the delayed records of a batch whose offsets, from `base` on, are committed.
    pub(super) async fn hold(&self, delayed: Delayed, base: Offset) -> Outcome {
        let _room = self.room_for(delayed.bytes).await?;
        let partitions = &self.shelf.notebook.log.partitions;
        let messages = partitions.with_decompressor(|it| delayed.messages(base, it));
        let batch = delayed.origin(base);
        self.submit(delayed.bytes, |done| Wish::Hold {
            batch,
            messages,
            done,
        })
        .await
        .map(drop)
    }

    /// Of two verdicts at once the first counts. This is cut short only together with the clerk.
    pub(super) async fn decide(&self, verdict: Verdict) -> Outcome {
        let (id, turn) = (verdict.id, self.commons.inquiring.lock().await);
        // The first may yet fail, so this one has to be tried again.
        if self.deciding.borrow().contains(&id) {
            return Err(LogError::Busy.into());
        }
        let Some(message) = self.shelf.find_half(&verdict).await.map_err(overtaken)? else {
            return Ok(());
        };
        let (bytes, _room) = (message.len(), self.room_for(message.len()).await?);
        self.deciding.borrow_mut().insert(id);
        drop(turn);
        let release = verdict.commits.then(|| (runtime::now(), message));
        // After a failure nothing more may be decided about it until the log has been read again.
        self.submit(bytes, |done| Wish::Decide { id, release, done })
            .await?;
        self.deciding.borrow_mut().remove(&id);
        Ok(())
    }

    pub(super) fn has_halves(&self) -> bool {
        self.shelf.inventory.borrow().undecided > 0
    }

    pub(super) fn pending(&self) -> u64 {
        self.shelf.inventory.borrow().pending
    }

    pub(super) async fn list(&self, inquiry: Inquiry) -> Outcome<Listing> {
        let _turn = self.commons.inquiring.lock().await;
        self.shelf.list(&inquiry).await.map_err(overtaken)
    }

    pub(super) async fn cancel(&self, places: BTreeSet<Place>) -> Outcome<Vec<Place>> {
        let _turn = self.commons.inquiring.lock().await;
        let found = self.shelf.find(places).await.map_err(overtaken)?;
        self.submit(size_of_val(&found.places[..]), |done| {
            Wish::Cancel(found, done)
        })
        .await
    }
}

/// The runs that an inquiry began with may have been merged and deleted. It can be made again.
fn overtaken(error: PartitionError) -> PartitionError {
    match error {
        PartitionError::Log(corewood_storage::LogError::OffsetOutOfRange { .. }) => {
            PartitionError::Unloaded
        }
        error => error,
    }
}
