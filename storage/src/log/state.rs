//! The part of a log that outlives the process.

use std::ops::Range;
use std::sync::Arc;

use corewood_wire::batch::{BatchHeader, Decision};
use corewood_wire::{Offset, ProducerId, Timestamp};

use super::{Delta, Ended, Epochs, Producers, Transactions};
use crate::compaction::Cleaned;
use crate::error::Damage;
use crate::index::IndexEntry;
use crate::journal::Record;
use crate::manifest::{Rewrite, Update};
use crate::segment::Segment;
use crate::types::{Generation, is_possible};

#[derive(Debug)]
pub(crate) struct LogState {
    pub topic: Arc<str>,
    pub generation: Generation,
    pub start_offset: Offset,
    /// In order, and none of them empty. All but the last are sealed. Those that end before the
    /// start are dead, and wait to be removed.
    pub segments: Vec<Segment>,
    pub cleaned: Cleaned,
    pub epochs: Epochs,
    pub producers: Producers,
    /// Absent until the log has its first.
    pub transactions: Option<Box<Transactions>>,
    /// Set if the log is offline.
    pub damage: Option<Arc<Damage>>,
    /// Whether other nodes have, or have had, replicas of it.
    pub is_shared: bool,
    /// Whether batches without records may be appended to it. This is not stored.
    pub takes_placeholders: bool,
}

/// What becomes of a last segment that is dead. It is needed for as long as the journal may hold
/// records that continue it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Last {
    Keep,
    Forget,
}

impl LogState {
    pub(crate) fn new(topic: Arc<str>) -> Self {
        Self {
            topic,
            generation: Generation::default(),
            start_offset: Offset(0),
            segments: Vec::new(),
            cleaned: Cleaned::default(),
            epochs: Epochs::default(),
            producers: Producers::default(),
            transactions: None,
            damage: None,
            is_shared: false,
            takes_placeholders: false,
        }
    }

    /// This log, begun afresh at `start`.
    pub(crate) fn restarted(&self, start: Offset) -> Self {
        Self {
            generation: Generation(self.generation.0.wrapping_add(1)),
            start_offset: start,
            is_shared: self.is_shared,
            ..Self::new(self.topic.clone())
        }
    }

    /// Whether any segment may have batches without records. A replica that has copied a compacted
    /// log has them in the place of its gaps.
    pub(crate) fn may_have_placeholders(&self) -> bool {
        self.is_shared || self.takes_placeholders
    }

    /// Whether this has the invariants that the rest of the engine relies on.
    pub(crate) fn is_possible(&self) -> bool {
        let offsets = [
            self.start_offset,
            self.cleaned.end,
            self.cleaned.learned_end,
        ];
        let in_order = |first: &Segment, next: &Segment| first.end_offset <= next.base_offset;
        offsets.into_iter().all(is_possible)
            && self.segments.iter().all(Segment::is_possible)
            && self.segments.is_sorted_by(in_order)
            && self.transactions.iter().all(|it| it.is_possible())
            // One that was taken on trust may be empty until it has been mended.
            && (self.damage.is_some() || !self.live_segments().iter().any(Segment::is_empty))
    }

    /// After a truncation the last segment may be a dead one, and compaction may have left that
    /// short of the start.
    pub(crate) fn end_offset(&self) -> Offset {
        let last = self.segments.last();
        last.map_or(self.start_offset, |last| {
            last.end_offset.max(self.start_offset)
        })
    }

    /// Accounts for a batch at the end of the last segment or, to `roll`, of a new one. Gives the
    /// batch's index entry, if it is due one.
    pub(crate) fn push(
        &mut self,
        header: &BatchHeader,
        body: &[u8],
        roll: bool,
        now: Timestamp,
    ) -> Option<IndexEntry> {
        assert_eq!(header.base_offset(), self.end_offset());
        self.epochs
            .observe(header.leader_epoch(), header.base_offset());
        self.producers.observe(header, now);
        if header.is_transactional() {
            let transactions = self.transactions.get_or_insert_default();
            transactions.observe(header, Decision::of(header, body));
        }
        if roll {
            self.roll(header.base_offset(), now);
        }
        let last = self.segments.last_mut();
        last.expect("the first batch rolls").push(header)
    }

    fn roll(&mut self, base_offset: Offset, now: Timestamp) {
        let mut segment = Segment::new(base_offset, now);
        segment.generation = self.generation;
        self.segments.push(segment);
    }

    /// Extends the log to where `record` says that it reached, without the batches. Records before
    /// it may have been lost. Of the summaries only the offsets, lengths and digests are right.
    pub(crate) fn take_on_trust(&mut self, record: &Record, now: Timestamp) {
        let end = self.end_offset();
        if record.end_offset <= end {
            return;
        }
        self.epochs.observe(record.leader_epoch, end);
        if self.segments.is_empty() {
            self.roll(end, now);
        }
        let last = self.segments.last_mut().expect("there is one now");
        if last.base_offset != record.base_offset && record.base_offset >= end {
            last.end_offset = record.base_offset;
            self.roll(record.base_offset, now);
        }
        let last = self.segments.last_mut().expect("there is one now");
        (last.end_offset, last.digest) = (record.end_offset, record.digest);
        last.end = last.end.max(record.end);
    }

    /// The lowest end that a truncation may leave. A lower one could fall in a gap, or take back a
    /// record for whose sake compaction has removed another, or a commit that has been forgotten.
    pub(crate) fn truncation_floor(&self) -> Offset {
        let floor = match self.cleaned.learned_end {
            learned if learned > self.start_offset => learned + 1,
            _ => self.start_offset,
        };
        let committed = self.transactions.as_ref().map(|it| it.final_end());
        floor.max(committed.unwrap_or_default())
    }

    /// Where reading stops for those who want only what transactions have committed.
    pub(crate) fn stable_end(&self, high_watermark: Offset) -> Offset {
        let transactions = self.transactions.as_ref();
        let stable = transactions.map_or(high_watermark, |it| it.stable_end(high_watermark));
        stable.max(self.start_offset.min(high_watermark))
    }

    /// The aborted transactions that reach into `offsets`.
    pub(crate) fn aborted(&self, offsets: Range<Offset>) -> Vec<Ended> {
        let transactions = self.transactions.iter();
        let aborted = transactions.flat_map(|it| it.aborted(offsets.start, offsets.end));
        aborted.copied().collect()
    }

    pub(crate) fn aborted_count(&self) -> usize {
        self.transactions
            .as_ref()
            .map_or(0, |it| it.aborted_count())
    }

    /// No aborted record is left before this.
    pub(crate) fn purged_end(&self) -> Offset {
        self.start_offset.max(self.cleaned.end)
    }

    fn forget_purged_transactions(&mut self) {
        let purged_end = self.purged_end();
        if let Some(transactions) = &mut self.transactions {
            transactions.forget_aborted_before(purged_end);
        }
    }

    pub(crate) fn transactions_since(&self, from: Offset) -> Option<Delta> {
        self.transactions.as_ref().map(|it| it.delta(from))
    }

    /// Ends the log with what is `kept` of one segment, and gives the segments that are gone.
    pub(crate) fn truncate(&mut self, mut kept: Segment) -> Vec<Segment> {
        self.generation.0 = self.generation.0.wrapping_add(1);
        kept.generation = self.generation;
        let earlier = self.segments.len() - self.segments_from(kept.base_offset).len();
        let mut removed = self.segments.split_off(earlier);
        if !kept.is_empty() {
            self.segments.push(kept);
            removed.retain(|segment| segment.base_offset != kept.base_offset);
        }
        self.epochs.truncate(kept.end_offset);
        self.producers.truncate(kept.end_offset);
        if let Some(transactions) = &mut self.transactions {
            transactions.truncate(kept.end_offset);
        }
        removed
    }

    /// The segments from the one that starts at `base_offset` on.
    pub(crate) fn segments_from(&self, base_offset: Offset) -> &[Segment] {
        let earlier = |segment: &Segment| segment.base_offset < base_offset;
        &self.segments[self.segments.partition_point(earlier)..]
    }

    /// The segments that have records from the start on.
    pub(crate) fn live_segments(&self) -> &[Segment] {
        let is_dead = |segment: &Segment| segment.end_offset <= self.start_offset;
        &self.segments[self.segments.partition_point(is_dead)..]
    }

    pub(crate) fn forget_dead_segments(&mut self, last: Last) {
        let kept = self
            .live_segments()
            .len()
            .max(usize::from(last == Last::Keep));
        self.segments
            .drain(..self.segments.len().saturating_sub(kept));
    }

    /// Moves the start forward to `start`, which is not past the end.
    pub(crate) fn trim(&mut self, start: Offset) {
        self.start_offset = self.start_offset.max(start);
        self.epochs.trim(self.start_offset);
        self.cleaned.forget_tombstones_before(self.start_offset);
        self.forget_purged_transactions();
    }

    pub(crate) fn rewrite(&mut self, rewrite: Rewrite) {
        let index_of = |offset| self.segments.len() - self.segments_from(offset).len();
        let Range { start, end } = rewrite.replaced;
        let replaced = index_of(start)..index_of(end.max(start));
        self.segments.splice(replaced, rewrite.segment);
        self.cleaned = rewrite.cleaned;
        self.forget_purged_transactions();
    }

    /// What the manifest needs to hear if these `segments` and `producers` have changed.
    pub(super) fn update(
        &self,
        segments: &[Segment],
        producers: impl IntoIterator<Item = ProducerId>,
    ) -> Update {
        Update {
            generation: self.generation,
            start_offset: self.start_offset,
            segments: segments.to_vec(),
            epochs: self.epochs.clone(),
            producers: self.producers.export(producers),
        }
    }

    pub(crate) fn whole_update(&self) -> Update {
        self.update(&self.segments, self.producers.ids())
    }

    pub(crate) fn apply(&mut self, update: Update) {
        if let Some(first) = update.segments.first() {
            let replaced = self.segments_from(first.base_offset).len();
            self.segments.truncate(self.segments.len() - replaced);
        }
        self.segments.extend(update.segments);
        self.generation = update.generation;
        self.start_offset = update.start_offset;
        self.epochs = update.epochs;
        self.producers.import(update.producers);
    }
}
