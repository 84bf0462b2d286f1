//! What one partition holds, and the notes by which that changes. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use bytes::Bytes;
use corewood_wire::{Offset, ProducerId, Sequence, Timestamp};
use serde::{Deserialize, Serialize};

use super::runs::{Entry, Place, Run, entry_bytes};
use crate::services::sides::Spot;

/// So many runs of about one size are merged into one.
const FAN_IN: usize = 10;
/// Runs below this count as one size.
const RUN_BYTES_MIN: u64 = 10_000;
/// Runs that keep this many times as much log as is pending are written again at its end.
const PINNED_FACTOR_MAX: u64 = 3;

/// These are stored, so their fields never change and new ones go at the end.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Note {
    Snapshot(Box<Inventory>),
    Release(Release),
    Hold {
        /// If their producer may send them again.
        batch: Option<Origin>,
        messages: Vec<(Place, Bytes)>,
    },
    Cancel(Vec<Place>),
    /// It counts only through a run that some snapshot names.
    Chunk(Vec<Entry>),
    /// The clock is behind what has been released. From now on, places after this are pending again.
    Rewind(Place),
}

/// An idempotent batch. An unclean election can give its offset to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Origin {
    pub offset: Offset,
    pub producer: ProducerId,
    pub sequence: Sequence,
}

/// All up to `from` is in the main log. What follows up to `to` may be, as one batch.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Release {
    pub from: Place,
    pub to: Place,
    pub sequence: Sequence,
    pub count: i32,
}

impl Release {
    pub(super) fn is_open(self) -> bool {
        self.from != self.to
    }

    /// The one that says that this is done, and releases `count` more up to `to`.
    pub(super) fn next(self, to: Place, count: i32) -> Self {
        let sequence = self.sequence.advance(self.count);
        Self {
            from: self.to,
            to,
            sequence,
            count,
        }
    }

    /// Where a message goes that arrives after this has been decided. It never moves earlier.
    pub(super) fn admit(self, place: Place) -> Place {
        match place > self.to {
            true => place,
            false => Place {
                due: Timestamp(self.to.due.0 + 1),
                ..place
            },
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Inventory {
    pub release: Release,
    pub pending: u64,
    /// Half messages, which are not among those.
    pub undecided: u64,
    /// The entries that are in no run yet.
    pub fresh: BTreeMap<Place, Option<Bytes>>,
    pub fresh_bytes: usize,
    pub runs: Vec<Run>,
    /// The batches that have been held, and that their producers may send again.
    pub recent: BTreeSet<Origin>,
    /// Batches before this may have been held, and dropped from `recent`.
    pub forgotten_end: Offset,
}

impl Inventory {
    pub(super) fn apply(&mut self, note: Note) {
        match note {
            Note::Snapshot(inventory) => *self = *inventory,
            Note::Release(release) => {
                self.release = release;
                self.pending = self.pending.saturating_sub(release.count as u64);
                while let Some(first) = self
                    .fresh
                    .first_entry()
                    .filter(|it| *it.key() <= release.from)
                {
                    self.fresh_bytes -= entry_bytes(&first.remove());
                }
                self.runs.retain(|run| !run.after(release.from).is_empty());
            }
            Note::Hold { batch, messages } => {
                self.recent.extend(batch);
                for (place, message) in messages {
                    *self.count_of(place) += 1;
                    self.insert(place, Some(message));
                }
            }
            Note::Cancel(places) => {
                for place in places {
                    let count = self.count_of(place);
                    *count = count.saturating_sub(1);
                    match self.fresh.remove(&place) {
                        Some(message) => self.fresh_bytes -= entry_bytes(&message),
                        None => self.insert(place, None),
                    }
                }
            }
            Note::Chunk(_) => {}
            Note::Rewind(place) => {
                for run in &mut self.runs {
                    run.floor = run.floor.max(self.release.to);
                }
                (self.release.from, self.release.to) = (place, place);
            }
        }
    }

    fn count_of(&mut self, place: Place) -> &mut u64 {
        if place.is_half() {
            &mut self.undecided
        } else {
            &mut self.pending
        }
    }

    fn insert(&mut self, place: Place, message: Option<Bytes>) {
        self.fresh_bytes += entry_bytes(&message);
        self.fresh_bytes -= self
            .fresh
            .insert(place, message)
            .map_or(0, |old| entry_bytes(&old));
    }

    pub(super) fn fresh_after(&self, place: Place) -> impl Iterator<Item = Entry> {
        let entries = self.fresh.range((Excluded(place), Unbounded));
        entries.map(|(place, message)| (*place, message.clone()))
    }

    /// The fresh entries have all been written as `run`.
    pub(super) fn spilled(&mut self, run: Option<Run>) {
        (self.fresh, self.fresh_bytes) = (BTreeMap::new(), 0);
        self.runs.extend(run);
    }

    /// Where what is still needed of each run begins, and its size.
    pub(super) fn remains(&self) -> impl Iterator<Item = (&Run, Spot, u64)> {
        self.runs.iter().filter_map(|run| {
            let extents = run.after(self.release.from);
            Some((
                run,
                extents.first()?.spot,
                extents.iter().map(|it| it.bytes).sum(),
            ))
        })
    }

    /// The runs to merge next, apart from the `busy` ones, in a log that has had `written_bytes`.
    pub(super) fn to_merge(
        &self,
        busy: &BTreeSet<Spot>,
        written_bytes: u64,
        slack_bytes: u64,
    ) -> Vec<Run> {
        let mut runs = Vec::from_iter(self.remains());
        let pinned_max = PINNED_FACTOR_MAX * runs.iter().map(|it| it.2).sum::<u64>() + slack_bytes;
        runs.retain(|it| !busy.contains(&it.0.spot()));
        let size = |bytes: u64| bytes.max(RUN_BYTES_MIN).ilog(FAN_IN as u64);
        runs.sort_by_key(|it| (size(it.2), it.1));
        let mut alike = runs.chunk_by(|left, right| size(left.2) == size(right.2));
        if let Some(alike) = alike.find(|it| it.len() >= FAN_IN) {
            return alike[..FAN_IN].iter().map(|it| it.0.clone()).collect();
        }
        runs.retain(|it| busy.is_empty() && written_bytes.saturating_sub(it.1.bytes) > pinned_max);
        runs.sort_by_key(|it| it.1);
        runs.iter().take(FAN_IN).map(|it| it.0.clone()).collect()
    }
}
