//! A segment's sparse index, by offset and by time.
//!
//! It is written without syncs and is never evidence: each entry has a checksum, and whoever finds
//! a bad or missing one rebuilds the index from the segment. Entries are written only for batches
//! that are durable, so an intact entry is never out of date.

use std::path::Path;

use corewood_wire::{Offset, Timestamp};
use zerocopy::little_endian::{I64, U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::disk::{Access, Disk, File, IfMissing, OneWrite};
use crate::error::DiskError;
use crate::segment::Segment;
use crate::{FORMAT_VERSION, LogId, Position};

/// A batch gets an entry if it starts at least this far after the last one that did.
pub(crate) const INTERVAL_BYTES: usize = 16 << 10;
/// A search reads this many entries at a time.
const PAGE_ENTRIES: u32 = 128;
const MAGIC: [u8; 6] = *b"CWINDX";
const HEADER_BYTES: usize = MAGIC.len() + size_of::<U16>();

/// Where one batch is. Offset, position and timestamp grow from one entry to the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct IndexEntry {
    pub offset: Offset,
    pub position: Position,
    /// The largest timestamp in the segment before this batch.
    pub max_timestamp_before: Timestamp,
    /// With this a segment can be truncated without reading all of it.
    pub digest_before: u32,
}

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Stored {
    offset: I64,
    position: U64,
    max_timestamp_before: I64,
    digest_before: U32,
    checksum: U32,
}

/// Ties entries to their segment and format version, so that those of another index fail their check.
#[derive(Debug, Clone, Copy)]
struct Seed(u32);

impl Seed {
    fn new(log: LogId, segment: &Segment) -> Self {
        let parts: [&[u8]; 5] = [
            &FORMAT_VERSION.to_le_bytes(),
            &log.topic.0,
            &log.partition.to_le_bytes(),
            &segment.base_offset.0.to_le_bytes(),
            &segment.revision.to_le_bytes(),
        ];
        Self(parts.into_iter().fold(0, crc32c::crc32c_append))
    }

    fn checksum(self, number: u32, stored: &Stored) -> u32 {
        let covered = &stored.as_bytes()[..size_of::<Stored>() - size_of::<U32>()];
        crc32c::crc32c_append(self.0 ^ number, covered)
    }

    fn encode(self, number: u32, entry: &IndexEntry) -> Stored {
        let mut stored = Stored {
            offset: entry.offset.0.into(),
            position: entry.position.0.into(),
            max_timestamp_before: entry.max_timestamp_before.0.into(),
            digest_before: entry.digest_before.into(),
            checksum: 0.into(),
        };
        stored.checksum = self.checksum(number, &stored).into();
        stored
    }

    fn decode(self, number: u32, stored: &Stored) -> Option<IndexEntry> {
        (stored.checksum.get() == self.checksum(number, stored)).then_some(IndexEntry {
            offset: Offset(stored.offset.get()),
            position: Position(stored.position.get()),
            max_timestamp_before: Timestamp(stored.max_timestamp_before.get()),
            digest_before: stored.digest_before.get(),
        })
    }
}

fn position_of(number: u32) -> Position {
    Position::START + HEADER_BYTES + number as usize * size_of::<Stored>()
}

/// Takes from the front of `entries` those that belong to `segment`.
pub(crate) fn take_entries_of<'a>(
    segment: &Segment,
    entries: &mut &'a [IndexEntry],
) -> &'a [IndexEntry] {
    let own = entries.partition_point(|entry| entry.offset < segment.end_offset);
    entries.split_off(..own).unwrap_or_default()
}

/// Writes `entries`, which are the last ones of `segment`, to its index at `path`.
pub(crate) async fn write(
    disk: &Disk,
    path: &Path,
    log: LogId,
    segment: &Segment,
    entries: &[IndexEntry],
) -> Result<(), DiskError> {
    let first = segment.index_entries - entries.len() as u32;
    let (position, bytes) = encode(Seed::new(log, segment), first, entries);
    let write = OneWrite {
        path: path.into(),
        access: Access::Cached,
        missing: IfMissing::Create,
        position,
        bytes: bytes.into(),
    };
    disk.write_once(&write).await
}

/// As [`write`], where the index can wait until a reader needs it.
pub(crate) async fn write_or_warn(
    disk: &Disk,
    path: &Path,
    log: LogId,
    segment: &Segment,
    entries: &[IndexEntry],
) {
    if let Err(error) = write(disk, path, log, segment, entries).await {
        tracing::warn!("{error}; it will be rebuilt when it is needed");
    }
}

/// The bytes of the entries from number `first` on, and where they go.
fn encode(seed: Seed, first: u32, entries: &[IndexEntry]) -> (Position, Vec<u8>) {
    let (position, mut bytes) = match first {
        0 => (
            Position::START,
            [&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat(),
        ),
        _ => (position_of(first), Vec::new()),
    };
    for (number, entry) in (first..).zip(entries) {
        bytes.extend_from_slice(seed.encode(number, entry).as_bytes());
    }
    (position, bytes)
}

/// Durably removes the entries after those of `segment`, which would otherwise be out of date.
pub(crate) async fn cut(disk: &Disk, path: &Path, segment: &Segment) -> Result<(), DiskError> {
    let file = match disk.open(path, Access::Cached, IfMissing::Fail).await {
        Err(error) if error.is_not_found() => return disk.sync_parent(path).await,
        opened => opened?,
    };
    disk.set_length(&file, position_of(segment.index_entries))
        .await?;
    disk.sync(&file).await
}

/// Where the index at `path` first fails to begin with `entries`.
pub(crate) async fn first_wrong(
    disk: &Disk,
    path: &Path,
    log: LogId,
    segment: &Segment,
    entries: &[IndexEntry],
) -> Result<Option<Position>, DiskError> {
    if entries.is_empty() {
        return Ok(None);
    }
    let (_, expected) = encode(Seed::new(log, segment), 0, entries);
    let found = match IndexReader::open(disk, path, log, segment).await?.file {
        Some(file) => disk.read(&file, Position::START, expected.len()).await?,
        None => return Ok(Some(Position::START)),
    };
    let right = expected
        .iter()
        .zip(&found)
        .take_while(|(a, b)| a == b)
        .count();
    Ok((right < expected.len()).then(|| Position::START + right))
}

/// Searches the index of one segment.
#[derive(Debug, Clone)]
pub(crate) struct IndexReader {
    /// `None` if the file is missing, which matters only once the segment has entries.
    file: Option<File>,
    seed: Seed,
}

impl IndexReader {
    pub(crate) async fn open(
        disk: &Disk,
        path: &Path,
        log: LogId,
        segment: &Segment,
    ) -> Result<Self, DiskError> {
        let file = match disk.open(path, Access::Read, IfMissing::Fail).await {
            Err(error) if error.is_not_found() => None,
            opened => Some(opened?),
        };
        let seed = Seed::new(log, segment);
        Ok(Self { file, seed })
    }

    pub(crate) fn is_missing(&self) -> bool {
        self.file.is_none()
    }

    /// Gives `segment` as it was before its last entry that is `not_past` what is sought, or else
    /// before its first batch. Gives `None` if the index needs rebuilding.
    ///
    /// The search begins at the page `hint`, and leaves there the page that it ended on: a reader
    /// that is working through the segment needs one read.
    pub(crate) async fn floor(
        &self,
        disk: &Disk,
        segment: &Segment,
        hint: &mut u32,
        not_past: impl Fn(&IndexEntry) -> bool,
    ) -> Result<Option<Segment>, DiskError> {
        let mut best = segment.emptied();
        let mut pages = 0..segment.index_entries.div_ceil(PAGE_ENTRIES);
        let mut page = *hint;
        while !pages.is_empty() {
            if !pages.contains(&page) {
                page = pages.start.midpoint(pages.end);
            }
            let Some(entries) = self.read_page(disk, segment, page).await? else {
                return Ok(None);
            };
            let usable = entries.partition_point(&not_past);
            if usable == 0 {
                pages.end = page;
                continue;
            }
            let number = page * PAGE_ENTRIES + usable as u32 - 1;
            (best, *hint) = (segment.before(&entries[usable - 1], number), page);
            if usable < entries.len() {
                break;
            }
            pages.start = page + 1;
        }
        Ok(Some(best))
    }

    async fn read_page(
        &self,
        disk: &Disk,
        segment: &Segment,
        page: u32,
    ) -> Result<Option<Vec<IndexEntry>>, DiskError> {
        let Some(file) = &self.file else {
            return Ok(None);
        };
        let first = page * PAGE_ENTRIES;
        let count = PAGE_ENTRIES.min(segment.index_entries - first) as usize;
        let length = count * size_of::<Stored>();
        let bytes = disk.read(file, position_of(first), length).await?;
        let Ok(stored) = <[Stored]>::ref_from_bytes_with_elems(&bytes, count) else {
            return Ok(None);
        };
        let decode = |(number, stored)| {
            let entry = self.seed.decode(number, stored);
            entry.filter(|entry| segment.can_have(entry, number))
        };
        Ok((first..).zip(stored).map(decode).collect())
    }
}
