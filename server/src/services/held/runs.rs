//! **Runs**: entries in the order of their places, stored in the side log a chunk to a page.

use std::collections::VecDeque;
use std::rc::Rc;

use bytes::Bytes;
use corewood_wire::{Offset, Timestamp};
use serde::{Deserialize, Serialize};

use super::inventory::Note;
use crate::partitions::PartitionError;
use crate::services::sides::{Notebook, Outcome, SideLog, Spot};

/// What an entry takes in memory, beside its message.
const ENTRY_BYTES: usize = 96;

/// Messages are released in this order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Place {
    pub due: Timestamp,
    /// The offset that its producer was told.
    pub id: Offset,
}

impl Place {
    pub(super) const LAST: Self = Self::last_at(Timestamp(i64::MAX));

    pub(super) const fn last_at(due: Timestamp) -> Self {
        Self {
            due,
            id: Offset(i64::MAX),
        }
    }

    pub(super) fn just_before(self) -> Self {
        Self {
            id: Offset(self.id.0.saturating_sub(1)),
            ..self
        }
    }
}

/// A message, or with `None` the cancellation of one that is in another run.
pub(super) type Entry = (Place, Option<Bytes>);

pub(super) fn entry_bytes(message: &Option<Bytes>) -> usize {
    ENTRY_BYTES + message.as_ref().map_or(0, Bytes::len)
}

/// Chunks of one run on consecutive pages.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Extent {
    pub spot: Spot,
    chunks: i64,
    pub bytes: u64,
    first: Place,
    last: Place,
}

/// It has at least one extent.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Run {
    extents: Rc<[Extent]>,
    /// Its entries up to here had been released when the clock was set back.
    pub floor: Place,
}

impl Run {
    pub(super) fn new(extents: Vec<Extent>) -> Option<Self> {
        (!extents.is_empty()).then(|| Self {
            extents: extents.into(),
            floor: Place::default(),
        })
    }

    /// Where it begins, which also tells it from all others.
    pub(super) fn spot(&self) -> Spot {
        self.extents[0].spot
    }

    /// The extents that have anything after `place`.
    pub(super) fn after(&self, place: Place) -> &[Extent] {
        &self.extents[self
            .extents
            .partition_point(|it| it.last <= place.max(self.floor))..]
    }
}

/// Stores `entries`, of which there are some, as the next part of a run.
pub(super) async fn write_extent<L: SideLog>(
    notebook: &Notebook<L>,
    entries: Vec<Entry>,
    chunk_bytes: usize,
) -> Outcome<Extent> {
    let (first, last) = (entries[0].0, entries[entries.len() - 1].0);
    let (mut chunks, mut room, mut bytes) = (Vec::<Vec<Entry>>::new(), 0_usize, 0);
    for entry in entries {
        if room == 0 {
            chunks.push(Vec::new());
            room = chunk_bytes;
        }
        room = room.saturating_sub(entry_bytes(&entry.1));
        bytes += (size_of::<Place>() + entry.1.as_ref().map_or(0, Bytes::len)) as u64;
        chunks.last_mut().expect("one was just begun").push(entry);
    }
    Ok(Extent {
        chunks: chunks.len() as i64,
        spot: notebook
            .write(chunks.into_iter().map(|it| [Note::Chunk(it)]))
            .await?,
        bytes,
        first,
        last,
    })
}

/// Goes through one run with one chunk in memory, or else through a list.
#[derive(Debug)]
pub(super) struct Reader {
    pub run: Option<Run>,
    entries: VecDeque<Entry>,
    /// All up to here have been given, or are not wanted.
    passed: Place,
    /// The pages before this have been read.
    next_page: Offset,
}

impl Reader {
    pub(super) fn of_run(run: Run, passed: Place) -> Self {
        Self {
            passed: passed.max(run.floor),
            run: Some(run),
            ..Self::of_list([])
        }
    }

    pub(super) fn of_list(entries: impl IntoIterator<Item = Entry>) -> Self {
        Self {
            run: None,
            entries: entries.into_iter().collect(),
            passed: Place::default(),
            next_page: Offset(0),
        }
    }

    pub(super) fn pass(&mut self, place: Place) {
        self.passed = self.passed.max(place);
        while self.entries.front().is_some_and(|it| it.0 <= place) {
            self.entries.pop_front();
        }
    }

    fn extent(&self) -> Option<&Extent> {
        self.run.as_ref()?.after(self.passed).first()
    }

    /// A place that its next entry is not before, and whether that entry is in memory.
    pub(super) fn bound(&self) -> Option<(Place, bool)> {
        match self.entries.front() {
            Some(entry) => Some((entry.0, true)),
            None => Some((self.extent()?.first.max(self.passed), false)),
        }
    }

    async fn read_on<L: SideLog>(&mut self, notebook: &Notebook<L>) -> Outcome {
        let Extent { spot, chunks, .. } = *self.extent().expect("it has a bound");
        let page = self.next_page.max(spot.offset);
        match notebook.read(page).await?.pop() {
            Some(Note::Chunk(entries)) if page < spot.offset + chunks => {
                self.entries = entries.into()
            }
            _ => return Err(PartitionError::UnreadableNote(page)),
        }
        self.next_page = page + 1;
        self.pass(self.passed);
        Ok(())
    }
}

/// What several readers have at one place.
#[derive(Debug)]
pub(super) struct Met {
    pub place: Place,
    pub message: Option<Bytes>,
    pub is_cancelled: bool,
}

impl Met {
    pub(super) fn pending(self) -> Option<(Place, Bytes)> {
        Some((self.place, self.message.filter(|_| !self.is_cancelled)?))
    }
}

/// Takes the first place of all `readers`, unless it is after `until`.
pub(super) async fn next<L: SideLog>(
    readers: &mut [Reader],
    until: Place,
    notebook: &Notebook<L>,
) -> Outcome<Option<Met>> {
    let place = loop {
        let bounds = readers.iter_mut().filter_map(|it| Some((it.bound()?, it)));
        match bounds
            .min_by_key(|it| it.0)
            .filter(|((place, _), _)| *place <= until)
        {
            None => return Ok(None),
            Some(((place, true), _)) => break place,
            Some((_, reader)) => reader.read_on(notebook).await?,
        }
    };
    let mut met = Met {
        place,
        message: None,
        is_cancelled: false,
    };
    for reader in readers {
        if let Some((_, message)) = reader.entries.front().filter(|it| it.0 == place) {
            met.is_cancelled |= message.is_none();
            met.message = met.message.or(message.clone());
            reader.pass(place);
        }
    }
    Ok(Some(met))
}
