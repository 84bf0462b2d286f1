//! A partition in memory. All that it has is committed.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use corewood_wire::Offset;

use crate::services::relay::{Extent, Page};

#[derive(Debug, Clone, Default)]
pub(super) struct Log {
    /// Each with the offset after it. A transaction's marker is never shown.
    batches: VecDeque<(Offset, Option<Bytes>)>,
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

    pub(super) fn append_marker(&mut self) {
        self.end = self.end + 1;
        self.batches.push_back((self.end, None));
    }

    pub(super) fn trim(&mut self, start: Offset) {
        self.start = self.start.max(start);
        self.batches.retain(|it| it.0 > start);
    }

    pub(super) fn extent(&self) -> Extent {
        Extent {
            start: self.start,
            stable: self.end,
            end: self.end,
        }
    }

    /// Fails with the offsets that it has.
    pub(super) fn read(&self, from: Offset, batches_max: usize) -> Result<Page, Range<Offset>> {
        let (start, end) = (self.start, self.end);
        if !(start..=end).contains(&from) {
            return Err(start..end);
        }
        let batches = self
            .batches
            .iter()
            .skip_while(|it| it.0 <= from)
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
