//! One partition's log, as far as it can be without I/O.
//!
//! ```text
//! start                  filed.end_offset        durable_end      end
//!   |------- history -------|------------- cache -----|-------------|
//!     read from the files      read from memory         not yet readable
//! ```
//!
//! History is what a checkpoint has put in the segments and their indexes.

mod backlog;
mod cache;
mod epochs;
mod producers;
mod state;
mod transactions;

use std::collections::BTreeSet;
use std::ops::Range;

use backlog::Backlog;
pub(crate) use backlog::{Job, Work};
use bytes::Bytes;
use cache::Cache;
use corewood_wire::batch::ValidBatch;
use corewood_wire::{Offset, ProducerId, Timestamp};
pub(crate) use epochs::Epochs;
pub use producers::{Appended, ProducerStatus};
pub(crate) use producers::{Novelty, Producer, Producers};
pub(crate) use state::{Last, LogState};
pub use transactions::{Aborted, Ended};
pub(crate) use transactions::{Delta, Transactions};

use crate::buffer::Arena;
use crate::index::IndexEntry;
use crate::journal::{Address, Record};
use crate::manifest::{Rewrite, Update};
use crate::segment::Segment;
use crate::types::after;
use crate::{AppendRules, LogId, Position};

/// How much one read may give. It always gives whole batches.
#[derive(Debug, Clone, Copy)]
pub struct ReadLimit {
    pub bytes: usize,
    /// A lower limit for batches in memory, which the reader keeps from being reused.
    pub memory_bytes: usize,
    /// Give the first batch even if it is over the limits.
    pub at_least_one: bool,
}

#[derive(Debug)]
pub(crate) struct Log {
    pub state: LogState,
    /// Everything before this is durable, in the journal or in the segments.
    pub durable_end: Offset,
    /// The manifest vouches for everything before this.
    pub vouched_end: Offset,
    /// The last segment of the history, as it was when the history ended.
    filed: Option<Segment>,
    /// Present while the log is being written to. Without it, all of the log is history.
    head: Option<Box<Head>>,
}

#[derive(Debug)]
struct Head {
    backlog: Backlog,
    cache: Cache,
    changes: Option<Changes>,
}

/// What has happened since the last checkpoint began.
#[derive(Debug)]
struct Changes {
    first_segment: Offset,
    first_offset: Offset,
    index_entries: Vec<IndexEntry>,
    producers: BTreeSet<ProducerId>,
}

/// A log's part in a checkpoint.
#[derive(Debug)]
pub(crate) struct Flush {
    pub update: Update,
    pub transactions: Option<Delta>,
    /// Of the batches that the last checkpoint did not have.
    pub first_offset: Offset,
    /// The new entries of all the updated segments.
    pub index_entries: Vec<IndexEntry>,
}

impl Log {
    pub(crate) fn new(state: LogState) -> Self {
        Self {
            durable_end: state.end_offset(),
            vouched_end: state.end_offset(),
            filed: state.segments.last().copied(),
            head: None,
            state,
        }
    }

    fn head(&mut self) -> &mut Head {
        let head = self.head.as_mut();
        head.expect("a log is woken before it is written to")
    }

    pub(crate) fn is_asleep(&self) -> bool {
        self.head.is_none()
    }

    /// Whether [`Log::wake`] has to be given any bytes.
    pub(crate) fn needs_partial_block(&self) -> bool {
        let last = self.state.segments.last();
        self.is_asleep() && last.is_some_and(|segment| segment.end.within_block() > 0)
    }

    /// Readies the log for appends. `partial_block` is what follows the last segment's last whole
    /// block, all of which the next write has to repeat.
    pub(crate) fn wake(&mut self, partial_block: Bytes) {
        let backlog = match self.state.segments.last() {
            Some(last) => Backlog::new(last.base_offset, last.end, partial_block),
            None => Backlog::new(self.state.end_offset(), Position::START, Bytes::new()),
        };
        self.head = Some(Box::new(Head {
            backlog,
            cache: Cache::default(),
            changes: None,
        }));
    }

    pub(crate) fn is_dirty(&self) -> bool {
        self.head
            .as_ref()
            .is_some_and(|head| head.changes.is_some())
    }

    pub(crate) fn backlog_bytes(&self) -> usize {
        self.head.as_ref().map_or(0, |head| head.backlog.bytes())
    }

    /// Must precede the first append after a checkpoint began. Gives a record, with its payload,
    /// for the group at `address`.
    ///
    /// The checkpoint writes the last block padded and lets go of the journal's copy. The block
    /// will be written again, which a power cut could tear, so the journal needs a new copy.
    pub(crate) fn make_dirty(&mut self, id: LogId, address: Address) -> Option<(Record, Vec<u8>)> {
        let first_offset = self.state.end_offset();
        let head = self.head();
        head.changes = Some(Changes {
            first_offset,
            first_segment: head.backlog.base_offset(),
            index_entries: Vec::new(),
            producers: BTreeSet::new(),
        });
        let partial_block = head.backlog.guard(address);
        Some((self.record(id)?, partial_block))
    }

    /// Gives `batch` its place at the end of the log, and returns its journal record. Its bytes
    /// follow by [`Log::take_journalled`] or [`Log::take_bypassing`].
    pub(crate) fn place(
        &mut self,
        id: LogId,
        batch: &mut ValidBatch,
        rules: &AppendRules,
        now: Timestamp,
    ) -> Record {
        let roll = self.state.segments.last().is_none_or(|last| {
            (last.end + batch.size()).0 > rules.segment_bytes_max
                || after(last.created_at, rules.segment_age_max) < now
                || last.end_offset <= self.state.start_offset
        });
        batch.stamp(self.state.end_offset(), rules.leader_epoch);
        let index_entry = self.state.push(batch.header(), batch.body(), roll, now);
        let changes = self.head().changes.as_mut();
        let changes = changes.expect("a log is made dirty before it is appended to");
        changes.index_entries.extend(index_entry);
        changes.producers.extend(producers::named(batch.header()));
        self.record(id).expect("the batch is in a segment")
    }

    fn record(&self, id: LogId) -> Option<Record> {
        let last = self.state.segments.last()?;
        Some(Record {
            log: id,
            generation: self.state.generation,
            leader_epoch: self.state.epochs.last(),
            base_offset: last.base_offset,
            end_offset: last.end_offset,
            end: last.end,
            digest: last.digest,
        })
    }

    /// Moves the backlog on to the segment at `base_offset`, sealing the one that it was in.
    fn head_in(&mut self, base_offset: Offset, jobs: &mut Vec<Job>) -> &mut Head {
        let head = self.head();
        if head.backlog.base_offset() != base_offset {
            let fresh = Backlog::new(base_offset, Position::START, Bytes::new());
            jobs.extend(std::mem::replace(&mut head.backlog, fresh).seal());
        }
        head
    }

    /// Takes the bytes of a placed batch, as a slice of its journal group.
    pub(crate) fn take_journalled(
        &mut self,
        record: &Record,
        batch: Bytes,
        write_behind_bytes: usize,
        jobs: &mut Vec<Job>,
    ) {
        let head = self.head_in(record.base_offset, jobs);
        head.cache.push(batch.clone());
        head.backlog.push(batch);
        if head.backlog.bytes() >= write_behind_bytes {
            jobs.extend(head.backlog.write_whole_blocks());
        }
    }

    /// Takes the bytes of a placed batch that skips the journal.
    pub(crate) fn take_bypassing(
        &mut self,
        record: &Record,
        batch: &ValidBatch,
        address: Address,
        arena: &mut Arena,
        jobs: &mut Vec<Job>,
    ) {
        let head = self.head_in(record.base_offset, jobs);
        let (job, batch) = head.backlog.bypass(batch, address, arena);
        head.cache.push(batch);
        jobs.push(job);
    }

    /// Hands the changes so far to a checkpoint.
    pub(crate) fn begin_flush(&mut self) -> Option<Flush> {
        let changes = self.head.as_mut()?.changes.take()?;
        let segments = self.state.segments_from(changes.first_segment);
        Some(Flush {
            update: self.state.update(segments, changes.producers),
            transactions: self.state.transactions_since(changes.first_offset),
            first_offset: changes.first_offset,
            index_entries: changes.index_entries,
        })
    }

    /// The job that, with those before it, puts all of `segment` in its file.
    pub(crate) fn write_through(&mut self, segment: &Segment) -> Option<Job> {
        let backlog = &mut self.head().backlog;
        if backlog.base_offset() != segment.base_offset {
            return None;
        }
        backlog.write_through(segment.end)
    }

    /// Extends the history to the end of `segment`, which a checkpoint has vouched for. If that is
    /// all of the log, it goes to sleep, and the job returned tidies its file.
    pub(crate) fn evict(&mut self, segment: Segment) -> Option<Job> {
        self.file(segment);
        let idle = self
            .head
            .take_if(|head| head.cache.is_empty() && head.changes.is_none());
        idle.map(|head| head.backlog.trim())
    }

    fn file(&mut self, segment: Segment) {
        // Compaction may have taken the history past it.
        if self
            .filed
            .is_none_or(|filed| filed.base_offset <= segment.base_offset)
        {
            self.filed = Some(segment);
        }
        if let Some(head) = &mut self.head {
            head.cache.evict(segment.end_offset);
        }
    }

    /// The live segments that the manifest knows. All but the last are in their files for good.
    pub(crate) fn vouched_segments(&self) -> &[Segment] {
        let live = self.state.live_segments();
        &live[..live.partition_point(|segment| segment.base_offset < self.vouched_end)]
    }

    /// Whether the log still has this revision of the segment.
    pub(crate) fn has(&self, segment: &Segment) -> bool {
        let found = self.state.segments_from(segment.base_offset).first();
        found.is_some_and(|found| found.is_same_as(segment))
    }

    /// Whether the first segment is dead, and neither a write nor a replay can come to need it.
    pub(crate) fn can_sweep(&self, is_at_rest: bool) -> bool {
        match self.state.segments.as_slice() {
            [first, ..] if first.end_offset > self.state.start_offset => false,
            [_, next, ..] => next.base_offset < self.vouched_end,
            [_] => self.is_asleep() && is_at_rest,
            [] => false,
        }
    }

    /// Forgets the first segment, and gives its base offset.
    pub(crate) fn sweep(&mut self) -> Offset {
        self.state.segments.remove(0).base_offset
    }

    /// Truncates a sleeping log, and gives the segments that are gone.
    pub(crate) fn truncate(&mut self, kept: Segment) -> Vec<Segment> {
        assert!(self.is_asleep());
        let removed = self.state.truncate(kept);
        (self.durable_end, self.vouched_end) = (kept.end_offset, kept.end_offset);
        self.filed = self.state.segments.last().copied();
        removed
    }

    /// Takes in a step of compaction. What it replaces becomes history, if it was not yet.
    pub(crate) fn rewrite(&mut self, rewrite: Rewrite) {
        let next = self.state.segments_from(rewrite.replaced.end)[0];
        if self
            .filed
            .is_none_or(|filed| filed.base_offset < next.base_offset)
        {
            self.file(next.emptied());
        }
        self.state.rewrite(rewrite);
    }

    /// The first segment of the history that is `wanted`, searching from the one that holds
    /// `offset`.
    pub(crate) fn history(
        &self,
        offset: Offset,
        wanted: impl Fn(&Segment) -> bool,
    ) -> Option<Segment> {
        let filed = self.filed.filter(|filed| offset < filed.end_offset)?;
        let segments = &self.state.segments;
        let before = segments.partition_point(|segment| segment.end_offset <= offset);
        let sealed = segments[before..].iter().copied();
        let sealed = sealed.take_while(|segment| segment.base_offset < filed.base_offset);
        let filed = Some(filed).filter(|filed| !filed.is_empty());
        sealed.chain(filed).find(wanted)
    }

    /// The batches that end within `offsets`, which are not history, and the offset after them.
    pub(crate) fn read_cache(
        &self,
        offsets: Range<Offset>,
        limit: ReadLimit,
    ) -> (Vec<Bytes>, Offset) {
        match &self.head {
            Some(head) => head.cache.read(offsets.start, offsets.end, limit),
            None => (Vec::new(), offsets.start),
        }
    }

    /// Moves `from` past the batches without records that the cache has there.
    pub(crate) fn first_cached_records(&self, from: Offset) -> Offset {
        let head = self
            .head
            .as_ref()
            .filter(|_| self.state.may_have_placeholders());
        head.map_or(from, |head| head.cache.first_records(from))
    }

    /// The offset after the last batch whose write has begun.
    pub(crate) fn issued_end(&self) -> Offset {
        let cached = self.head.as_ref().and_then(|head| head.cache.end());
        cached.unwrap_or(self.durable_end)
    }

    /// The first durable batch after the history, from `from` on, that has a timestamp of at least
    /// `timestamp`.
    pub(crate) fn find_in_cache(&self, from: Offset, timestamp: Timestamp) -> Option<Bytes> {
        let cache = &self.head.as_ref()?.cache;
        cache.find(timestamp, from..self.durable_end)
    }

    /// The largest timestamp of any durable batch, or of one that was deleted lately.
    pub(crate) fn max_timestamp(&self) -> Option<Timestamp> {
        let durable = |segment: &&Segment| segment.end_offset <= self.durable_end;
        let whole = self.state.live_segments().iter().take_while(durable);
        let filed = whole
            .chain(&self.filed)
            .map(|segment| segment.max_timestamp);
        let head = self.head.as_ref();
        let cached = head.and_then(|head| head.cache.max_timestamp(self.durable_end));
        filed.chain(cached).max()
    }
}
