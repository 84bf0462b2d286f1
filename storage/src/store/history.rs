//! Finding batches in segment files: the index leads near, and batch headers lead the rest of the
//! way. The batches themselves are left for `sendfile`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use corewood_wire::batch::{BatchHeader, HEADER_BYTES};
use corewood_wire::{Offset, Timestamp};
use tokio::sync::OwnedSemaphorePermit;

use super::{Batches, FileRange, Shared};
use crate::disk::{Access, File};
use crate::error::{LogError, ScanError};
use crate::index::{self, INTERVAL_BYTES, IndexEntry, IndexReader};
use crate::scan::{self, Window};
use crate::segment::Segment;
use crate::{LogId, Position, ReadLimit};

/// How long a segment that nobody reads stays open.
const IDLE_TICKS_MAX: u64 = 5;

/// The segments that are open for reading.
#[derive(Debug)]
pub(super) struct Readers {
    open: BTreeMap<(LogId, Offset), Rc<Reader>>,
    capacity: usize,
    tick: u64,
}

#[derive(Debug)]
struct Reader {
    file: File,
    revision: u32,
    index: IndexReader,
    index_hint: Cell<u32>,
    used_at_tick: Cell<u64>,
    /// Held by a reader that found the table full. It serves one look-up, and lends its file to
    /// nobody, so that clients who never take their responses cannot keep others from reading.
    passing: Option<OwnedSemaphorePermit>,
}

/// A reader in use stays in the table, so that the table counts every open descriptor.
fn is_in_use(reader: &Rc<Reader>) -> bool {
    Rc::strong_count(reader) > 1 || reader.file.is_shared()
}

impl Readers {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            open: BTreeMap::new(),
            capacity: capacity.max(1),
            tick: 0,
        }
    }

    pub(super) fn tick(&mut self) {
        self.tick += 1;
        let is_recent = |reader: &Reader| self.tick - reader.used_at_tick.get() < IDLE_TICKS_MAX;
        self.open
            .retain(|_, reader| is_recent(reader) || is_in_use(reader));
    }

    /// Forgets the logs that are `gone`. Ranges that were handed out stay readable.
    pub(super) fn close_logs(&mut self, gone: impl Fn(LogId) -> bool) {
        self.open.retain(|&(id, _), _| !gone(id));
    }

    pub(super) fn close_segment(&mut self, id: LogId, base_offset: Offset) {
        self.open.remove(&(id, base_offset));
    }

    fn get(&self, key: (LogId, Offset)) -> Option<Rc<Reader>> {
        let reader = self.open.get(&key)?;
        reader.used_at_tick.set(self.tick);
        Some(reader.clone())
    }

    /// Keeps `reader` open, if there is room.
    fn adopt(&mut self, key: (LogId, Offset), mut reader: Reader) -> Rc<Reader> {
        if self.open.len() >= self.capacity && !self.open.contains_key(&key) {
            let unused = self.open.iter().filter(|(_, reader)| !is_in_use(reader));
            let Some((&oldest, _)) = unused.min_by_key(|(_, reader)| reader.used_at_tick.get())
            else {
                return Rc::new(reader);
            };
            self.open.remove(&oldest);
        }
        reader.passing = None;
        reader.used_at_tick.set(self.tick);
        let reader = Rc::new(reader);
        self.open.insert(key, reader.clone());
        reader
    }
}

async fn open(shared: &Shared, id: LogId, segment: &Segment) -> Result<Rc<Reader>, LogError> {
    let key = (id, segment.base_offset);
    let known = || {
        let reader = shared.readers.borrow().get(key);
        let reader = reader.filter(|reader| reader.revision == segment.revision);
        reader.filter(|reader| !reader.index.is_missing() || segment.index_entries == 0)
    };
    if let Some(reader) = known() {
        return Ok(reader);
    }
    let turn = shared.openings.clone().acquire_owned().await;
    if let Some(reader) = known() {
        return Ok(reader);
    }
    let path = shared.log_paths(id)?.index(segment.base_offset);
    let index = IndexReader::open(&shared.disk, &path, id, segment).await;
    let reader = Reader {
        file: shared.open_segment(id, segment, Access::Read).await?,
        revision: segment.revision,
        index: index?,
        index_hint: Cell::new(0),
        used_at_tick: Cell::new(0),
        passing: Some(turn.expect("it is never closed")),
    };
    Ok(shared.readers.borrow_mut().adopt(key, reader))
}

/// One look-up in one segment. A result of `None` means that the index or a header cannot be
/// believed.
struct Search<'a> {
    shared: &'a Shared,
    segment: &'a Segment,
    reader: Rc<Reader>,
    window: Window,
}

/// A segment up to a batch boundary, and the header of the batch that starts there, if one does.
struct Found {
    before: Segment,
    header: Option<BatchHeader>,
}

impl Search<'_> {
    /// Finds the first batch that is `wanted`, starting from the last index entry `not_past` it.
    async fn first(
        &mut self,
        not_past: impl Fn(&IndexEntry) -> bool,
        wanted: impl Fn(Position, &BatchHeader) -> bool,
    ) -> Result<Option<Found>, ScanError> {
        let (index, mut hint) = (&self.reader.index, self.reader.index_hint.get());
        let floor = index.floor(&self.shared.disk, self.segment, &mut hint, not_past);
        let Some(mut before) = floor.await? else {
            return Ok(None);
        };
        self.reader.index_hint.set(hint);
        let mut header = None;
        while before.end < self.segment.end {
            let next = self.window.header(before.end, self.segment.end).await?;
            if !self.fits(&before, &next) {
                return Ok(None);
            }
            // Consumers are led past such a batch, so none of them would see that it has records.
            if next.record_count() <= 0 {
                self.window.check_batch(before.end, &next).await?;
            }
            if wanted(before.end, &next) {
                header = Some(next);
                break;
            }
            before.push(&next);
        }
        Ok(Some(Found { before, header }))
    }

    /// Whether `next` can follow `before`, and ends with the segment's offsets if and only if it
    /// ends with its bytes. The summary of a growing segment has both from the same batch.
    fn fits(&self, before: &Segment, next: &BatchHeader) -> bool {
        let by_position = (before.end + next.size()).cmp(&self.segment.end);
        before.allows(before.end_offset, next.base_offset())
            && next.end_offset().cmp(&self.segment.end_offset) == by_position
    }

    /// Whether the batch at `position` ends where its `header` says, in bytes and in offsets. What
    /// follows it shows that, or before a gap its checksum does.
    async fn confirm(
        &mut self,
        position: Position,
        header: &BatchHeader,
    ) -> Result<bool, ScanError> {
        let (after, expected) = (position + header.size(), header.end_offset());
        let found = match after < self.segment.end {
            true => self
                .window
                .header(after, self.segment.end)
                .await?
                .base_offset(),
            false => self.segment.end_offset,
        };
        if found != expected {
            self.window.check_batch(position, header).await?;
        }
        Ok(self.segment.allows(expected, found))
    }

    async fn holder_of(&mut self, offset: Offset) -> Result<Option<Found>, ScanError> {
        let holds_offset = |_, header: &BatchHeader| header.end_offset() > offset;
        self.first(|entry| entry.offset <= offset, holds_offset)
            .await
    }
}

/// Runs `attempt`, and if it finds the index or the segment wanting, settles which by checking
/// the whole segment. Then the log goes offline, or the index is rebuilt for another attempt.
async fn search<T>(
    shared: &Shared,
    id: LogId,
    segment: &Segment,
    attempt: impl AsyncFn(&mut Search<'_>) -> Result<Option<T>, ScanError>,
) -> Result<T, LogError> {
    let try_once = async || {
        let reader = open(shared, id, segment).await?;
        let mut search = Search {
            window: Window::new(&shared.disk, &reader.file, INTERVAL_BYTES + HEADER_BYTES),
            shared,
            segment,
            reader,
        };
        let outcome = attempt(&mut search).await;
        shared.check_current(id, segment)?;
        match outcome {
            Err(ScanError::Disk(error)) => Err(LogError::Disk(error)),
            Err(ScanError::Damaged(_)) => Ok(None),
            Ok(found) => Ok(found),
        }
    };
    if let Some(found) = try_once().await? {
        return Ok(found);
    }
    let _alone = shared.rebuilding.lock().await;
    shared.state.borrow().usable_log(id)?;
    if let Some(found) = try_once().await? {
        return Ok(found);
    }
    rebuild_index(shared, id, segment).await?;
    try_once().await?.ok_or(LogError::Busy)
}

async fn rebuild_index(shared: &Shared, id: LogId, segment: &Segment) -> Result<(), LogError> {
    let reader = open(shared, id, segment).await?;
    let entries = scan::verify(&shared.disk, &reader.file, segment).await;
    drop(reader);
    let entries = shared.scanned(id, segment, entries).await?;
    let _log_stays = shared.housekeeping.lock().await;
    shared.check_current(id, segment)?;
    let path = shared.log_paths(id)?.index(segment.base_offset);
    index::write(&shared.disk, &path, id, segment, &entries).await?;
    shared
        .readers
        .borrow_mut()
        .close_segment(id, segment.base_offset);
    tracing::warn!("{path:?} was missing or damaged, and has been rebuilt");
    Ok(())
}

/// The batches of `segment` that end within `offsets`, and the offset after them.
pub(super) async fn locate(
    shared: &Shared,
    id: LogId,
    segment: &Segment,
    offsets: Range<Offset>,
    limit: ReadLimit,
) -> Result<(Batches, Offset), LogError> {
    let (offset, until) = (offsets.start, offsets.end);
    search(shared, id, segment, async |search| {
        let Some(Found {
            before: Segment { end: position, .. },
            header: Some(header),
        }) = search.holder_of(offset).await?
        else {
            return Ok(None);
        };
        let is_passing = search.reader.passing.is_some();
        let bytes_max = match is_passing {
            true => limit.bytes.min(limit.memory_bytes),
            false => limit.bytes,
        };
        let (is_too_large, is_too_late) = (header.size() > bytes_max, header.end_offset() > until);
        if is_too_large && !limit.at_least_one {
            return Ok(Some((Batches::NONE, offset)));
        }
        // Its word alone must neither lift the reader's limit nor keep the reader waiting.
        if (is_too_large || is_too_late) && !search.confirm(position, &header).await? {
            return Ok(None);
        }
        if is_too_late {
            // Ranges end between batches as a rule, and a damaged span may just fill a gap.
            if header.base_offset() < until {
                search.window.check_batch(position, &header).await?;
            }
            return Ok(Some((Batches::NONE, offset)));
        }
        let bound = position + bytes_max.clamp(header.size(), segment.end - position);
        let (end, next_offset) = if bound == segment.end && segment.end_offset <= until {
            (segment.end, segment.end_offset)
        } else {
            let crosses_bound = |at: Position, header: &BatchHeader| {
                at + header.size() > bound || header.end_offset() > until
            };
            let not_past = |entry: &IndexEntry| entry.position <= bound && entry.offset <= until;
            let last = search.first(not_past, crosses_bound);
            let Some(last) = last.await? else {
                return Ok(None);
            };
            (last.before.end, last.before.end_offset)
        };
        if is_passing {
            let bytes = search.window.read_exactly(position, end - position).await?;
            let own = Bytes::copy_from_slice(&bytes);
            return Ok(Some((Batches::Memory(vec![own]), next_offset)));
        }
        let range = FileRange {
            file: search.reader.file.clone(),
            position,
            bytes: end - position,
        };
        Ok(Some((Batches::File(range), next_offset)))
    })
    .await
}

/// The offset of the first batch of `segment` from `from` on that has records.
pub(super) async fn find_records(
    shared: &Shared,
    id: LogId,
    segment: &Segment,
    from: Offset,
) -> Result<Option<Offset>, LogError> {
    search(shared, id, segment, async |search| {
        let has_records =
            |_, header: &BatchHeader| header.end_offset() > from && header.record_count() > 0;
        let found = search.first(|entry| entry.offset <= from, has_records);
        let offset = |found: Found| found.header.map(|header| header.base_offset());
        Ok(found.await?.map(offset))
    })
    .await
}

/// The first batch of `segment` from `from` on with a timestamp of at least `timestamp`, checked.
pub(super) async fn find(
    shared: &Shared,
    id: LogId,
    segment: &Segment,
    from: Offset,
    timestamp: Timestamp,
) -> Result<Option<Bytes>, LogError> {
    search(shared, id, segment, async |search| {
        let is_late_enough = |_, header: &BatchHeader| {
            header.end_offset() > from && header.max_timestamp() >= timestamp
        };
        let found = search.first(
            |entry| entry.offset <= from || entry.max_timestamp_before < timestamp,
            is_late_enough,
        );
        match found.await? {
            Some(Found {
                before,
                header: Some(header),
            }) => Ok(Some(Some(search.window.batch(before.end, &header).await?))),
            Some(_) if from > segment.base_offset => Ok(Some(None)),
            _ => Ok(None),
        }
    })
    .await
}

/// `segment` as it was before the batch that holds `offset`.
pub(super) async fn prefix(
    shared: &Shared,
    id: LogId,
    segment: &Segment,
    offset: Offset,
) -> Result<Segment, LogError> {
    search(shared, id, segment, async |search| {
        let Some(Found { before, .. }) = search.holder_of(offset).await? else {
            return Ok(None);
        };
        // An entry does not tell where the one before it is, so that is where this has to start.
        let found = search.first(
            |entry| entry.position < before.end,
            |at, _| at >= before.end,
        );
        Ok(found.await?.map(|found| found.before))
    })
    .await
}
