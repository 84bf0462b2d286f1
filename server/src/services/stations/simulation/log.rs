//! A partition in memory. All that it has is committed.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use bytes::Bytes;
use corewood_wire::batch::Decision;
use corewood_wire::{Offset, ProducerIdentity};

use crate::services::relay::{Extent, Page};

#[derive(Debug, Clone, Default)]
pub(super) struct Log {
    /// Each with the offset after it. Markers and aborted batches are never shown.
    batches: VecDeque<(Offset, Option<Bytes>)>,
    /// The first offsets of the batches whose transactions have not ended.
    open: BTreeSet<Offset>,
    pub markers: Vec<(Offset, ProducerIdentity, Decision)>,
    pub start: Offset,
    pub end: Offset,
}

impl Log {
    /// Gives its first offset.
    pub(super) fn append(&mut self, batch: &[u8], count: usize) -> Offset {
        let first = self.end;
        self.end = first + count as i64;
        let stamped = [&first.0.to_be_bytes(), &batch[8..]].concat();
        self.batches.push_back((self.end, Some(stamped.into())));
        first
    }

    pub(super) fn append_open(&mut self, batch: &[u8], count: usize) -> Offset {
        self.open.insert(self.end);
        self.append(batch, count)
    }

    pub(super) fn append_marker(&mut self) {
        self.end = self.end + 1;
        self.batches.push_back((self.end, None));
    }

    /// Ends a transaction, whose batch is at `first` if it has one.
    pub(super) fn conclude(
        &mut self,
        first: Option<Offset>,
        marker: ProducerIdentity,
        decision: Decision,
    ) {
        if let Some(first) = first {
            self.open.remove(&first);
            let batch = self.batches.iter_mut().find(|it| it.0 > first).unwrap();
            batch.1.take_if(|_| decision == Decision::Abort);
        }
        self.markers.push((self.end, marker, decision));
        self.append_marker();
    }

    pub(super) fn trim(&mut self, start: Offset) {
        self.start = self.start.max(start);
        self.batches.retain(|it| it.0 > start);
    }

    pub(super) fn extent(&self) -> Extent {
        Extent {
            start: self.start,
            stable: self.open.first().copied().unwrap_or(self.end),
            end: self.end,
        }
    }

    /// Fails with the offsets that it has.
    pub(super) fn read(&self, from: Offset, batches_max: usize) -> Result<Page, Range<Offset>> {
        let Extent { start, stable, end } = self.extent();
        if !(start..=end).contains(&from) {
            return Err(start..end);
        }
        let batches = self
            .batches
            .iter()
            .filter(|it| from < it.0 && it.0 <= stable)
            .take(batches_max);
        let next = batches.clone().last().map_or(from, |it| it.0);
        Ok(Page {
            batches: batches.filter_map(|it| it.1.clone()).collect(),
            next,
            start,
            end,
        })
    }
}
