//! Running a [`Book`] on a core: storing its changes, keeping its time, and waking its workers.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use corewood_storage::Isolation;
use corewood_wire::Offset;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::book::{self, Book, CURSOR_BYTES, OPEN_BYTES};
use super::cursor::{Cursor, Holder, Now, Objection, Verdict};
use super::letters::Postman;
use super::{Order, Standing};
use crate::cluster::{QueueSettings, Side};
use crate::partitions::PartitionError;
use crate::runtime;
use crate::services::sides::{Logs, Notebook, Outcome, Ward};

const SNAPSHOT_INTERVAL_BYTES: u64 = 1 << 20;
/// A cursor may have this many open messages however little memory is left, so that none stops.
const OPEN_MIN: usize = 16;
/// In case the wall clock is set.
const SLEEP_MAX: Duration = Duration::from_secs(10);
/// A node is not replaced before it has been silent for much longer than this.
const TRUST_TIME: Duration = Duration::from_secs(1);

type Bells = HashMap<Holder, Weak<Notify>>;

/// What the desks of a core share.
pub(in crate::services) struct Commons {
    pub memory_bytes: usize,
    pub used_bytes: Cell<usize>,
    pub(super) postman: Postman,
}

pub(in crate::services) struct Desk {
    notebook: Notebook<Logs>,
    pub(super) book: RefCell<Book>,
    pub commons: Rc<Commons>,
    opened: Instant,
    /// The workers that have found nothing to take, by their queues.
    idle: RefCell<HashMap<Arc<str>, Bells>>,
    /// How often the book's notes have been taken, and how many of those are committed.
    begun: Cell<u64>,
    stored: watch::Sender<u64>,
    store_wanted: Notify,
    /// The one of those that has the latest cursor to be begun.
    replaced_in: Cell<u64>,
    /// When its latest commit was begun, at which time it still led.
    proven: Cell<Instant>,
    /// When the timers are next looked at, by [`Now::uptime`].
    alarm: Cell<Duration>,
    alarm_moved: Notify,
    pub has_doomed: Notify,
}

impl Ward for Desk {
    const SIDE: Side = Side::Cursors;
    type Commons = Commons;

    async fn load(logs: Logs, commons: Rc<Commons>) -> Outcome<Self> {
        let mut book = Book::default();
        let notebook = Notebook::open(logs, |note| book.apply(note)).await?;
        commons.used_bytes.update(|used| used + book.bytes());
        Ok(Self {
            book: book.into(),
            opened: Instant::now(),
            idle: RefCell::default(),
            begun: Cell::new(0),
            replaced_in: Cell::new(0),
            proven: Cell::new(Instant::now()),
            stored: watch::Sender::new(0),
            store_wanted: Notify::new(),
            alarm: Cell::default(),
            alarm_moved: Notify::new(),
            has_doomed: Notify::new(),
            notebook,
            commons,
        })
    }

    async fn run(&self) -> Outcome<Infallible> {
        tokio::select! {
            failure = self.keep_storing() => failure,
            never = self.keep_time() => match never {},
            never = self.keep_posting() => match never {},
        }
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        self.commons
            .used_bytes
            .update(|used| used - self.book.borrow().bytes());
        self.idle.take().into_values().for_each(ring);
    }
}

fn ring(workers: Bells) {
    workers
        .values()
        .filter_map(Weak::upgrade)
        .for_each(|bell| bell.notify_one());
}

impl Desk {
    pub(super) fn logs(&self) -> &Logs {
        &self.notebook.log
    }

    pub(super) fn now(&self) -> Now {
        Now {
            uptime: self.opened.elapsed(),
            wall: runtime::now(),
        }
    }

    pub(super) fn settings(&self, queue: &str) -> QueueSettings {
        self.logs().partitions.catalog().queue_settings(queue)
    }

    fn spare_bytes(&self) -> usize {
        self.commons
            .memory_bytes
            .saturating_sub(self.commons.used_bytes.get())
    }

    /// How many messages `cursor` may have open now.
    pub(super) fn open_max(&self, cursor: &Cursor, settings: &QueueSettings) -> usize {
        (cursor.open_count() + self.spare_bytes() / OPEN_BYTES)
            .max(OPEN_MIN)
            .min(settings.open_max)
    }

    fn edit<T>(&self, edit: impl FnOnce(&mut Book) -> T) -> T {
        let book = &mut *self.book.borrow_mut();
        let others_bytes = self.commons.used_bytes.get() - book.bytes();
        let outcome = edit(book);
        self.commons.used_bytes.set(others_bytes + book.bytes());
        outcome
    }

    /// Changes the cursor of `queue`, if it has one. That is stored with whatever next has to be.
    pub(super) fn change<T>(
        &self,
        queue: &Arc<str>,
        change: impl FnOnce(&mut Cursor, Now) -> T,
    ) -> Option<T> {
        let now = self.now();
        let change = |cursor: &mut Cursor| {
            let outcome = change(cursor, now);
            if cursor
                .patience(now)
                .is_some_and(|it| now.uptime + it < self.alarm.get())
            {
                self.alarm_moved.notify_one();
            }
            if cursor.doomed().next().is_some() {
                self.has_doomed.notify_one();
            }
            outcome
        };
        self.edit(|book| book.change(queue, change))
    }

    /// As [`Self::change`], for the end of deliveries. That is stored at once, and may have left
    /// something for idle workers.
    pub(super) fn conclude<T>(
        &self,
        queue: &Arc<str>,
        change: impl FnOnce(&mut Cursor, &QueueSettings, Now) -> T,
    ) -> Option<T> {
        let settings = self.settings(queue);
        self.store_wanted.notify_one();
        self.change(queue, |cursor, now| {
            let was_full = cursor.open_count() >= self.open_max(cursor, &settings);
            let outcome = change(cursor, &settings, now);
            if was_full || cursor.wanted(Offset(0)..Offset(i64::MAX), 0).is_some() {
                self.idle
                    .borrow_mut()
                    .remove(queue)
                    .into_iter()
                    .for_each(ring);
            }
            outcome
        })
    }

    /// Has `bell` rung when `queue` may have something to deliver, other than by its log growing.
    pub(super) fn wait_in_line(&self, queue: &Arc<str>, holder: Holder, bell: &Arc<Notify>) {
        let idle = &mut *self.idle.borrow_mut();
        idle.entry(queue.clone())
            .or_default()
            .insert(holder, Arc::downgrade(bell));
    }

    /// Waits until all changes so far are committed.
    pub(super) async fn store(&self) {
        let needed = self.begun.get() + 1;
        self.store_wanted.notify_one();
        drop(
            self.stored
                .subscribe()
                .wait_for(|stored| *stored >= needed)
                .await,
        );
    }

    /// Waits until it is committed where each cursor begins.
    pub(super) async fn store_beginnings(&self) {
        if *self.stored.borrow() < self.replaced_in.get() {
            self.store().await;
        }
    }

    /// For after a change. A node that has been paused does not know yet that another has taken over, and has
    /// had these very messages dealt with. But it cannot commit.
    pub(super) async fn prove_leadership(&self) {
        let Logs {
            partitions, tenure, ..
        } = self.logs();
        let log = tenure.main.log;
        let has_rivals = partitions.catalog().by_id(log.topic).is_none_or(|it| {
            let partition = it.topic.partition(log.partition);
            partition.is_none_or(|it| it.replicas.len() > 1)
        });
        if has_rivals && self.proven.get().elapsed() > TRUST_TIME {
            self.store().await;
        }
    }

    async fn keep_storing(&self) -> Outcome<Infallible> {
        loop {
            self.store_wanted.notified().await;
            let as_snapshot = self.notebook.wants_snapshot(SNAPSHOT_INTERVAL_BYTES, 0);
            let notes = self.book.borrow_mut().take_notes(as_snapshot);
            self.begun.update(|count| count + 1);
            let proof = (!notes.is_empty()).then(Instant::now);
            book::store(&self.notebook, notes).await?;
            self.proven.update(|old| proof.unwrap_or(old));
            self.stored.send_replace(self.begun.get());
        }
    }

    async fn keep_time(&self) -> Infallible {
        loop {
            let now = self.now();
            let waits = |(queue, cursor): (&Arc<str>, &Cursor)| {
                Some((cursor.patience(now)?, queue.clone()))
            };
            let first = self.book.borrow().iter().filter_map(waits).min();
            match first {
                Some((Duration::ZERO, queue)) => _ = self.conclude(&queue, Cursor::wake),
                Some((wait, _)) => {
                    self.alarm.set(now.uptime + wait.min(SLEEP_MAX));
                    drop(timeout(wait.min(SLEEP_MAX), self.alarm_moved.notified()).await);
                }
                None => {
                    self.alarm.set(Duration::MAX);
                    self.alarm_moved.notified().await;
                }
            }
        }
    }

    pub(super) async fn settle(
        &self,
        queue: &Arc<str>,
        holder: Holder,
        verdicts: &[(Range<Offset>, Verdict)],
    ) -> Result<(), Objection> {
        let settled = self.conclude(queue, |cursor, settings, now| {
            cursor.settle(holder, verdicts, settings, now)
        });
        settled.ok_or(Objection::NotHeld)??;
        self.store().await;
        Ok(())
    }

    pub(super) fn dismiss(&self, queue: &Arc<str>, holder: Holder) {
        if let Some(workers) = self.idle.borrow_mut().get_mut(queue) {
            workers.remove(&holder);
        }
        self.conclude(queue, |cursor, settings, now| {
            cursor.dismiss(holder, settings, now)
        });
    }

    /// Has `queue` begin at `next`, or forget the partition.
    pub(super) fn replace(&self, queue: &Arc<str>, next: Option<Offset>) -> Outcome {
        match (self.book.borrow().get(queue), next) {
            (None, None) => return Ok(()),
            (None, Some(_)) if self.spare_bytes() < CURSOR_BYTES + queue.len() => {
                return Err(PartitionError::TooManyCursors);
            }
            _ => {}
        }
        self.edit(|book| book.replace(queue, next));
        self.replaced_in.set(self.begun.get() + 1);
        self.idle
            .borrow_mut()
            .remove(queue)
            .into_iter()
            .for_each(ring);
        Ok(())
    }

    /// Each queue, the offsets that it is not done with, and how many of those are open.
    pub(super) fn depths(&self) -> Vec<(Arc<str>, i64, usize)> {
        let Logs {
            partitions, tenure, ..
        } = self.logs();
        let Ok((bounds, _)) = partitions.readable(tenure.main.log, Isolation::Uncommitted) else {
            return Vec::new();
        };
        let book = self.book.borrow();
        book.iter()
            .map(|(queue, cursor)| (queue.clone(), cursor.lag(bounds), cursor.open_count()))
            .collect()
    }

    /// Gives how the queue then stands, once that is committed.
    pub(super) async fn obey(&self, queue: &Arc<str>, order: Order) -> Outcome<Option<Standing>> {
        let Logs {
            partitions, tenure, ..
        } = self.logs();
        let (bounds, _) = partitions.readable(tenure.main.log, Isolation::Uncommitted)?;
        match order {
            Order::Describe => {}
            Order::Seek(offset) => {
                self.replace(queue, Some(offset.clamp(bounds.start, bounds.end)))?
            }
            Order::Forget => self.replace(queue, None)?,
        }
        let standing = self.book.borrow().get(queue).map(|cursor| Standing {
            start: cursor.start().max(bounds.start),
            lag: cursor.lag(bounds),
            leader_epoch: tenure.main.leader_epoch,
        });
        self.store().await;
        Ok(standing)
    }
}
