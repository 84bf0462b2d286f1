//! Reading a log.

use std::ops::Range;

use bytes::Bytes;
use corewood_wire::{LeaderEpoch, Offset, Timestamp};

use super::{Store, history};
use crate::disk::File;
use crate::error::{LogError, ScanError};
use crate::log::Log;
use crate::scan::Window;
use crate::segment::Segment;
use crate::{Ended, LogId, Position, ReadLimit};

const ATTEMPTS_MAX: usize = 3;

/// The offsets that can be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bounds {
    pub start: Offset,
    /// The offset after the last durable record.
    pub end: Offset,
}

/// Whole, consecutive batches.
#[derive(Debug)]
pub enum Batches {
    /// Usually in the buffers that they were written to the disk from.
    Memory(Vec<Bytes>),
    File(FileRange),
}

/// A part of a segment. It stays readable even if the segment is deleted.
#[derive(Debug, Clone)]
pub struct FileRange {
    pub file: File,
    pub position: Position,
    pub bytes: usize,
}

impl Batches {
    pub const NONE: Self = Self::Memory(Vec::new());

    pub fn bytes(&self) -> usize {
        match self {
            Self::Memory(batches) => batches.iter().map(Bytes::len).sum(),
            Self::File(range) => range.bytes,
        }
    }
}

#[derive(Debug)]
pub struct Read {
    pub batches: Batches,
    /// Where the next read starts.
    pub next_offset: Offset,
    pub bounds: Bounds,
    /// See [`Store::stable_end`]. Only [`Store::read_isolated`] looks for one before the end.
    pub stable_end: Offset,
    /// For a reader of committed records, the transactions in `batches` that it has to skip.
    pub aborted: Option<Vec<Ended>>,
    /// The log ends in batches that were appended without records, and this has only the last.
    pub is_hollow: bool,
}

impl Read {
    /// How far this reader could have read, but for its limit.
    pub fn readable_end(&self) -> Offset {
        match self.aborted {
            Some(_) => self.stable_end,
            None => self.bounds.end,
        }
    }
}

fn bounds(log: &Log) -> Bounds {
    Bounds {
        start: log.state.start_offset,
        end: log.durable_end,
    }
}

/// Makes `attempt` again if its segment was swept or rewritten before it could be opened.
pub(super) async fn despite_cleaning<T, F>(attempt: impl Fn() -> F) -> Result<T, LogError>
where
    F: Future<Output = Result<T, LogError>>,
{
    let mut attempts = 1;
    loop {
        match attempt().await {
            Err(LogError::Busy) if attempts < ATTEMPTS_MAX => attempts += 1,
            outcome => return outcome,
        }
    }
}

impl Store {
    pub(super) fn with_log<T>(
        &self,
        id: LogId,
        look: impl FnOnce(&Log) -> T,
    ) -> Result<T, LogError> {
        self.0.state.borrow().usable_log(id).map(look)
    }

    pub fn bounds(&self, id: LogId) -> Result<Bounds, LogError> {
        self.with_log(id, bounds)
    }

    /// Gives durable batches from the first that ends after `offset`: from one segment, or else
    /// from memory, in which case the future is ready at once.
    pub async fn read(
        &self,
        id: LogId,
        offset: Offset,
        limit: ReadLimit,
    ) -> Result<Read, LogError> {
        self.read_range(id, offset..self.bounds(id)?.end, limit)
            .await
    }

    /// As [`Self::read`], but it gives the batches that end within `offsets`, including any that are
    /// still on their way to the disk. The bounds that it gives end where `offsets` do.
    pub async fn read_range(
        &self,
        id: LogId,
        offsets: Range<Offset>,
        limit: ReadLimit,
    ) -> Result<Read, LogError> {
        despite_cleaning(|| self.read_once(id, offsets.clone(), limit)).await
    }

    /// As [`Self::read_range`], but for a consumer: it passes over batches that compaction or a
    /// repair has left without records, unless nothing else follows. Some clients never get past a
    /// response that has only those.
    pub async fn read_records(
        &self,
        id: LogId,
        offsets: Range<Offset>,
        limit: ReadLimit,
    ) -> Result<Read, LogError> {
        let attempt = || async {
            let from = self.skip_emptied(id, offsets.start).await?;
            let is_hollow = offsets.start < offsets.end
                && from >= offsets.end
                && self.with_log(id, |log| log.state.takes_placeholders)?;
            let from = match from < offsets.end {
                true => from,
                false if is_hollow => offsets.end + -1,
                false => offsets.start,
            };
            let read = self.read_once(id, from..offsets.end, limit).await?;
            Ok(Read { is_hollow, ..read })
        };
        despite_cleaning(attempt).await
    }

    /// Has [`Self::read_records`] reckon with batches that were appended without records, for the
    /// rest of this run.
    pub fn expect_placeholders(&self, id: LogId) {
        if let Some(slot) = self.0.state.borrow_mut().logs.get_mut(&id) {
            slot.log.state.takes_placeholders = true;
        }
    }

    async fn skip_emptied(&self, id: LogId, mut from: Offset) -> Result<Offset, LogError> {
        let may_have_gaps = |log: &Log, from| {
            let segment = log.history(from, |_| true);
            let has_gaps = |it: &Segment| it.revision > 0 || log.state.may_have_placeholders();
            segment.filter(|segment| has_gaps(segment) && from >= log.state.start_offset)
        };
        while let Some(segment) = self.with_log(id, |log| may_have_gaps(log, from))? {
            match Box::pin(history::find_records(&self.0, id, &segment, from)).await? {
                Some(first) => return Ok(first.max(from)),
                None => from = segment.end_offset,
            }
        }
        self.with_log(id, |log| log.first_cached_records(from))
    }

    async fn read_once(
        &self,
        id: LogId,
        offsets: Range<Offset>,
        limit: ReadLimit,
    ) -> Result<Read, LogError> {
        let offset = offsets.start;
        let look = |log: &Log| {
            let held = log.state.start_offset..=log.issued_end();
            (held, log.history(offset, |_| true))
        };
        let (held, segment) = self.with_log(id, look)?;
        let (start, end) = (*held.start(), offsets.end.min(*held.end()));
        if !held.contains(&offset) {
            return Err(LogError::OffsetOutOfRange { offset, start, end });
        }
        let (batches, next_offset) = match segment {
            _ if offset >= end => (Batches::NONE, offset),
            Some(_) if limit.bytes == 0 && !limit.at_least_one => (Batches::NONE, offset),
            Some(segment) => {
                Box::pin(history::locate(&self.0, id, &segment, offset..end, limit)).await?
            }
            None => {
                let (batches, next) =
                    self.with_log(id, |log| log.read_cache(offset..end, limit))?;
                (Batches::Memory(batches), next)
            }
        };
        Ok(Read {
            batches,
            next_offset,
            bounds: Bounds { start, end },
            stable_end: end,
            aborted: None,
            is_hollow: false,
        })
    }

    /// Brings `batches` into memory, for a reader that has to look inside them.
    pub async fn load(&self, batches: Batches) -> Result<Vec<Bytes>, LogError> {
        let range = match batches {
            Batches::Memory(batches) => return Ok(batches),
            Batches::File(range) => range,
        };
        let mut window = Window::new(&self.0.disk, &range.file, 0);
        match window.read_exactly(range.position, range.bytes).await {
            Ok(bytes) => Ok(vec![bytes]),
            Err(ScanError::Disk(error)) => Err(error.into()),
            Err(ScanError::Damaged(damage)) => Err(LogError::Damaged(damage.into())),
        }
    }

    /// The bytes in the log's segments.
    pub fn size(&self, id: LogId) -> Result<u64, LogError> {
        self.with_log(id, |log| log.state.segments.iter().map(|it| it.end.0).sum())
    }

    /// The first batch that ends after `from` and has a timestamp of at least `timestamp`.
    pub async fn find_batch(
        &self,
        id: LogId,
        from: Offset,
        timestamp: Timestamp,
    ) -> Result<Option<Bytes>, LogError> {
        despite_cleaning(|| self.find_once(id, from, timestamp)).await
    }

    async fn find_once(
        &self,
        id: LogId,
        mut from: Offset,
        timestamp: Timestamp,
    ) -> Result<Option<Bytes>, LogError> {
        let is_late_enough = |segment: &Segment| segment.max_timestamp >= timestamp;
        loop {
            from = from.max(self.bounds(id)?.start);
            let Some(segment) = self.with_log(id, |log| log.history(from, is_late_enough))? else {
                return self.with_log(id, |log| log.find_in_cache(from, timestamp));
            };
            match history::find(&self.0, id, &segment, from, timestamp).await? {
                None => from = segment.end_offset,
                found => return Ok(found),
            }
        }
    }

    /// A timestamp that none in the log exceeds. It is the largest, unless its record was deleted.
    pub fn max_timestamp(&self, id: LogId) -> Result<Option<Timestamp>, LogError> {
        self.with_log(id, Log::max_timestamp)
    }

    /// The leader epoch that `offset` was written in.
    pub fn epoch_at(&self, id: LogId, offset: Offset) -> Result<Option<LeaderEpoch>, LogError> {
        self.with_log(id, |log| log.state.epochs.at(offset))
    }

    /// The largest epoch with records that is not above `epoch`, or else `epoch`, and the offset
    /// at which it ends.
    pub fn epoch_end(
        &self,
        id: LogId,
        epoch: LeaderEpoch,
    ) -> Result<(LeaderEpoch, Offset), LogError> {
        self.with_log(id, |log| log.state.epochs.end_of(epoch, log.durable_end))
    }
}
