//! Holding, releasing and cancelling the messages of one partition, a step at a time.
//!
//! A release is first noted in the side log, with a range of places and a sequence number, and then
//! appended to the main log as an idempotent producer's batch. Nothing enters or leaves that range
//! once it is noted. So whoever loads the log next makes the same batch and appends it again, and
//! the main log keeps only one of the two.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use bytes::Bytes;
use corewood_wire::batch::ValidBatch;
use corewood_wire::{Offset, Timestamp};
use tokio::sync::oneshot;

use super::inquiry::Found;
use super::inventory::{Inventory, Note, Origin, Release};
use super::message::release_batch;
use super::runs::{self, Place, Reader, Run};
use crate::services::sides::{Notebook, Outcome, SideLog, Spot};

/// What one release takes on at most.
const RELEASE_ENTRIES_MAX: usize = 2000;
const RELEASE_BYTES_MAX: usize = 256 << 10;
/// With so many runs, nothing more is taken in until some have been merged.
const RUNS_MAX: usize = 96;
const RECENT_BATCHES_MIN: usize = 64;
/// A clock that is further behind the last release than this has been set back. New messages must
/// not wait for it to catch up.
const CLOCK_LAG_MS_MAX: i64 = 100;

/// The main log.
pub(super) trait Outlet {
    /// Ends when the batch, or an earlier one with its sequence numbers, is committed.
    async fn release(&self, batch: ValidBatch) -> Outcome;
    /// The offsets with which it could answer a producer's retry.
    fn remembered_batches(&self) -> Outcome<Vec<Offset>>;
}

/// The bytes of fresh entries that make a run. All other sizes follow from that.
#[derive(Debug, Clone, Copy)]
pub(super) struct Scale(pub usize);

impl Scale {
    pub(super) fn chunk_bytes(self) -> usize {
        (self.0 / 32).max(256)
    }

    pub(super) fn extent_bytes(self) -> usize {
        (8 * self.0).min(256 << 10)
    }

    fn snapshot_interval_bytes(self) -> u64 {
        8 * self.0 as u64
    }

    pub(super) fn slack_bytes(self) -> u64 {
        32 * self.0 as u64
    }
}

/// Each is answered once it is committed.
#[derive(Debug)]
pub(super) enum Wish {
    Hold {
        batch: Option<Origin>,
        messages: Vec<(Place, Bytes)>,
        done: oneshot::Sender<Vec<Place>>,
    },
    /// Of messages that were pending a moment ago. The answer has those that still were.
    Cancel(Found, oneshot::Sender<Vec<Place>>),
    /// Of a half message that is undecided, and has no other such wish. It is committed as `release`.
    Decide {
        id: Offset,
        release: Option<(Timestamp, Bytes)>,
        done: oneshot::Sender<Vec<Place>>,
    },
}

#[derive(Debug)]
pub(super) struct Shelf<L> {
    pub notebook: Notebook<L>,
    pub inventory: RefCell<Inventory>,
    /// The runs that are being merged.
    pub busy: RefCell<BTreeSet<Spot>>,
    /// Where the log was last allowed to start.
    spent: Cell<Spot>,
    recent_max: Cell<usize>,
    /// How far it had released at each rewind since it was loaded.
    pub rewinds: RefCell<Vec<Place>>,
}

/// A reader for each run, at the next message to be released.
#[derive(Debug, Default)]
pub(super) struct Front(Vec<Reader>);

impl Front {
    fn follow(&mut self, runs: &[Run], passed: Place) {
        let reads =
            |reader: &Reader, run: &Run| reader.run.as_ref().map(Run::spot) == Some(run.spot());
        self.0
            .retain(|reader| runs.iter().any(|run| reads(reader, run)));
        for run in runs {
            if !self.0.iter().any(|reader| reads(reader, run)) {
                self.0.push(Reader::of_run(run.clone(), passed));
            }
        }
    }
}

impl<L: SideLog + Outlet> Shelf<L> {
    /// It has to [`Self::resume`] before its first step.
    pub(super) async fn load(log: L, scale: Scale) -> Outcome<Self> {
        let mut inventory = Inventory::default();
        let shelf = Self {
            notebook: Notebook::open(log, |note| inventory.apply(note)).await?,
            inventory: inventory.into(),
            busy: RefCell::default(),
            spent: Cell::default(),
            recent_max: Cell::new(RECENT_BATCHES_MIN),
            rewinds: RefCell::default(),
        };
        shelf.spill_if_due(scale).await?;
        Ok(shelf)
    }

    /// Finishes the release that was under way.
    pub(super) async fn resume(&self, now: Timestamp) -> Outcome {
        let release = self.inventory.borrow().release;
        let (mut readers, mut messages) = (self.readers(release.from), Vec::new());
        while let Some(met) = runs::next(&mut readers, release.to, &self.notebook).await? {
            messages.extend(met.pending());
        }
        self.append(release, &messages, now).await
    }

    /// The furthest that it had released at any rewind but the first `count`.
    pub(super) fn floor_since(&self, count: usize) -> Place {
        self.rewinds.borrow()[count..]
            .iter()
            .copied()
            .max()
            .unwrap_or_default()
    }
    /// For all that it holds now after `passed`.
    pub(super) fn readers(&self, passed: Place) -> Vec<Reader> {
        let inventory = self.inventory.borrow();
        let runs = inventory
            .runs
            .iter()
            .map(|run| Reader::of_run(run.clone(), passed));
        runs.chain([Reader::of_list(inventory.fresh_after(passed))])
            .collect()
    }

    /// Whether the next step may be given wishes.
    pub(super) fn has_room(&self, scale: Scale) -> bool {
        self.inventory.borrow().fresh_bytes < scale.0
    }

    fn wants_spill(&self, scale: Scale) -> bool {
        !self.has_room(scale) && self.inventory.borrow().runs.len() < RUNS_MAX
    }

    /// The first page that a run or a merge still needs.
    fn oldest(&self) -> Option<Spot> {
        let (inventory, busy) = (self.inventory.borrow(), self.busy.borrow());
        inventory
            .remains()
            .map(|it| it.1)
            .chain(busy.first().copied())
            .min()
    }

    fn wants_snapshot(&self, scale: Scale) -> bool {
        let oldest = self
            .oldest()
            .map_or(self.notebook.written_bytes(), |it| it.bytes);
        let spare_bytes = oldest.saturating_sub(self.spent.get().bytes);
        self.notebook
            .wants_snapshot(scale.snapshot_interval_bytes(), spare_bytes)
    }

    /// When a step without wishes next has something to do.
    pub(super) fn deadline(&self, front: &mut Front, scale: Scale) -> Option<Timestamp> {
        let inventory = self.inventory.borrow();
        if inventory.release.is_open() || self.wants_spill(scale) || self.wants_snapshot(scale) {
            return Some(Timestamp(0));
        }
        front.follow(&inventory.runs, inventory.release.to);
        let fresh = inventory
            .fresh_after(inventory.release.to)
            .next()
            .map(|it| it.0);
        let bounds = front.0.iter().filter_map(|it| Some(it.bound()?.0));
        bounds.chain(fresh).min().map(|place| place.due)
    }

    /// Grants `wishes`, and releases some of what is due. Steps do not overlap.
    pub(super) async fn step(
        &self,
        front: &mut Front,
        wishes: Vec<Wish>,
        scale: Scale,
        now: Timestamp,
    ) -> Outcome {
        let (release, due) = self.plan_release(front, now).await?;
        let is_news = release.is_open() || self.inventory.borrow().release.is_open();
        let mut notes = Vec::from_iter(is_news.then_some(Note::Release(release)));
        let mut admitting = release;
        if !release.is_open() && !wishes.is_empty() && now.0 + CLOCK_LAG_MS_MAX < release.to.due.0 {
            admitting.to = Place::last_at(Timestamp(now.0 - 1));
            notes.push(Note::Rewind(admitting.to));
        }
        let answers = self.plan_wishes(wishes, release, admitting, &mut notes)?;
        self.note(notes, scale).await?;
        for (done, answer) in answers {
            drop(done.send(answer));
        }
        self.append(release, &due, now).await?;
        self.spill_if_due(scale).await
    }

    async fn spill_if_due(&self, scale: Scale) -> Outcome {
        if self.wants_spill(scale) {
            let mut fresh = [Reader::of_list(
                self.inventory.borrow().fresh_after(Place::default()),
            )];
            let run = self.write_run(&mut fresh, scale).await?;
            self.inventory.borrow_mut().spilled(run);
        }
        Ok(())
    }

    async fn plan_release(
        &self,
        front: &mut Front,
        now: Timestamp,
    ) -> Outcome<(Release, Vec<(Place, Bytes)>)> {
        let (last, until) = (self.inventory.borrow().release, Place::last_at(now));
        {
            let inventory = self.inventory.borrow();
            front.follow(&inventory.runs, last.to);
            let fresh = inventory
                .fresh_after(last.to)
                .take_while(|it| it.0 <= until);
            front
                .0
                .push(Reader::of_list(fresh.take(RELEASE_ENTRIES_MAX)));
        }
        let (mut to, mut due, mut bytes) = (last.to, Vec::new(), 0);
        for _ in 0..RELEASE_ENTRIES_MAX {
            let Some(met) = runs::next(&mut front.0, until, &self.notebook).await? else {
                break;
            };
            (to, bytes) = (met.place, bytes + runs::entry_bytes(&met.message));
            due.extend(met.pending());
            if bytes >= RELEASE_BYTES_MAX {
                break;
            }
        }
        Ok((last.next(to, due.len() as i32), due))
    }

    /// Adds the notes for `wishes`, and gives their answers. They follow `release`, and then any
    /// rewind, which leaves it as `admitting`.
    fn plan_wishes(
        &self,
        wishes: Vec<Wish>,
        release: Release,
        admitting: Release,
        notes: &mut Vec<Note>,
    ) -> Outcome<Vec<Answer>> {
        let Inventory {
            recent,
            forgotten_end,
            ..
        } = &mut *self.inventory.borrow_mut();
        let remembered = || {
            self.notebook
                .log
                .remembered_batches()
                .map(BTreeSet::from_iter)
        };
        let mut answers = Vec::with_capacity(wishes.len());
        for wish in wishes {
            match wish {
                // Its retry has overtaken it, and has been answered long ago.
                Wish::Hold {
                    batch: Some(Origin { offset, .. }),
                    ..
                } if offset < *forgotten_end && !remembered()?.contains(&offset) => {}
                Wish::Hold {
                    batch,
                    mut messages,
                    done,
                } => {
                    if batch.is_none_or(|batch| recent.insert(batch)) {
                        messages
                            .iter_mut()
                            .for_each(|it| it.0 = admitting.admit(it.0));
                        notes.push(Note::Hold { batch, messages });
                    }
                    answers.push((done, Vec::new()));
                }
                Wish::Cancel(
                    Found {
                        mut places,
                        rewinds,
                    },
                    done,
                ) => {
                    places.retain(|place| *place > release.to.max(self.floor_since(rewinds)));
                    notes.push(Note::Cancel(places.clone()));
                    answers.push((done, places));
                }
                Wish::Decide { id, release, done } => {
                    notes.push(Note::Cancel(vec![Place::of_half(id)]));
                    notes.extend(release.map(|(due, message)| Note::Hold {
                        batch: None,
                        messages: vec![(admitting.admit(Place { due, id }), message)],
                    }));
                    answers.push((done, Vec::new()));
                }
            }
        }
        if recent.len() > self.recent_max.get() {
            let remembered = remembered()?;
            *forgotten_end = recent
                .last()
                .map_or(*forgotten_end, |it| (it.offset + 1).max(*forgotten_end));
            recent.retain(|batch| remembered.contains(&batch.offset));
            self.recent_max
                .set(RECENT_BATCHES_MIN + 2 * remembered.len());
        }
        Ok(answers)
    }

    /// Stores `notes` on one page, after a snapshot if one is due, and then acts on them.
    async fn note(&self, mut notes: Vec<Note>, scale: Scale) -> Outcome {
        if self.wants_snapshot(scale) {
            let oldest = self.oldest();
            notes.insert(0, Note::Snapshot(Box::new(self.inventory.borrow().clone())));
            let spot = self.notebook.write_snapshot(&notes).await?;
            // A merge may have ended meanwhile, and must not be undone.
            notes.remove(0);
            self.spent
                .set(oldest.map_or(spot, |oldest| oldest.min(spot)));
            self.notebook.log.spend(self.spent.get().offset);
        } else if !notes.is_empty() {
            self.notebook.write([&notes]).await?;
        }
        let inventory = &mut *self.inventory.borrow_mut();
        for note in notes {
            if matches!(note, Note::Rewind(_)) {
                self.rewinds.borrow_mut().push(inventory.release.to);
            }
            inventory.apply(note);
        }
        Ok(())
    }

    async fn append(
        &self,
        release: Release,
        messages: &[(Place, Bytes)],
        now: Timestamp,
    ) -> Outcome {
        match messages.is_empty() {
            true => Ok(()),
            false => {
                self.notebook
                    .log
                    .release(release_batch(messages, release.sequence, now))
                    .await
            }
        }
    }
}

type Answer = (oneshot::Sender<Vec<Place>>, Vec<Place>);
