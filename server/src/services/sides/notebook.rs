//! The form of a side log.
//!
//! Each batch is a **page** of one record, whose value is the format version, a [`Heading`] and a
//! list of the service's notes, all in postcard. A page that begins with a snapshot stands for all
//! before it. Every page says where the latest such one is, so loading reads only what follows that.

use std::cell::Cell;

use bytes::Bytes;
use corewood_storage::{Bounds, FORMAT_VERSION};
use corewood_wire::batch::{Batch, BatchBuilder, Decompressor, ValidBatch, batches};
use corewood_wire::{Offset, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Outcome;
use crate::partitions::PartitionError;

const REPLAY_READ_BYTES: usize = 256 << 10;
/// Snapshots take no more than this fraction of what is written.
const SNAPSHOT_SHARE_DIVISOR: u64 = 4;

/// A replicated log with one writer.
pub(in crate::services) trait SideLog {
    /// Waits until the fate of all earlier appends is known.
    async fn bounds(&self) -> Outcome<Bounds>;
    /// Whole batches from `offset` on, and at least one.
    async fn read(&self, offset: Offset, bytes_max: usize) -> Outcome<Vec<Bytes>>;
    /// Gives the offset of the first once all are committed. After a failure, any may be there.
    async fn append(&self, batches: Vec<ValidBatch>) -> Outcome<Offset>;
    /// Nothing before `end` will be read again.
    fn spend(&self, end: Offset);
    fn now(&self) -> Timestamp;
}

/// Where a page is, and about how many bytes were ever written before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::services) struct Spot {
    pub offset: Offset,
    pub bytes: u64,
}

#[derive(Debug, Serialize, Deserialize)]
struct Heading {
    bytes_before: u64,
    /// The latest snapshot, or `None` if it is this page.
    base: Option<Spot>,
}

#[derive(Debug)]
pub(in crate::services) struct Notebook<L> {
    pub log: L,
    written_bytes: Cell<u64>,
    base: Cell<Spot>,
    snapshot_bytes: Cell<u64>,
}

fn decode<N: DeserializeOwned>(batch: Batch<'_>) -> Option<(Heading, Vec<N>)> {
    batch.verify_crc().ok()?;
    // A marker's zeros would pass for an empty snapshot.
    if batch.header().is_control() {
        return None;
    }
    let mut decompressor = Decompressor::new(0);
    let value = batch.records(&mut decompressor).ok()?.next()?.ok()?.value?;
    let (version, rest) = postcard::take_from_bytes::<u16>(value).ok()?;
    (version <= FORMAT_VERSION).then(|| postcard::from_bytes(rest).ok())?
}

impl<L: SideLog> Notebook<L> {
    /// Gives `apply` every note from the latest snapshot on. It may be given earlier ones first.
    pub(in crate::services) async fn open<N: DeserializeOwned>(
        log: L,
        mut apply: impl FnMut(N),
    ) -> Outcome<Self> {
        let Bounds { start, end } = log.bounds().await?;
        let notebook = Self {
            written_bytes: Cell::default(),
            base: Cell::default(),
            snapshot_bytes: Cell::default(),
            log,
        };
        if start < end {
            notebook.replay::<N>(end + -1, |_| {}).await?;
        }
        // A page that was written beside a snapshot still names the one before, which may be gone.
        let mut next = notebook.base.get().offset.max(start);
        while next < end {
            next = notebook.replay(next, &mut apply).await?;
        }
        Ok(notebook)
    }

    /// Takes in some pages from `next` on, and gives the offset after them.
    async fn replay<N: DeserializeOwned>(
        &self,
        mut next: Offset,
        mut apply: impl FnMut(N),
    ) -> Outcome<Offset> {
        for (heading, notes, size) in self.pages(next, REPLAY_READ_BYTES).await? {
            let own = Spot {
                offset: next,
                bytes: heading.bytes_before,
            };
            self.base
                .set(self.base.get().max(heading.base.unwrap_or(own)));
            self.written_bytes.set(own.bytes + size);
            notes.into_iter().for_each(&mut apply);
            next = next + 1;
        }
        Ok(next)
    }

    /// At least one, each with its size.
    async fn pages<N: DeserializeOwned>(
        &self,
        first: Offset,
        bytes_max: usize,
    ) -> Outcome<Vec<(Heading, Vec<N>, u64)>> {
        let (runs, mut pages) = (self.log.read(first, bytes_max).await?, Vec::new());
        for batch in runs.iter().flat_map(|run| batches(run)) {
            let offset = first + pages.len() as i64;
            let page = batch
                .ok()
                .filter(|it| it.header().base_offset() == offset)
                .and_then(|batch| {
                    let (heading, notes) = decode(batch)?;
                    Some((heading, notes, batch.header().size() as u64))
                });
            pages.push(page.ok_or(PartitionError::UnreadableNote(offset))?);
        }
        match pages.is_empty() {
            true => Err(PartitionError::UnreadableNote(first)),
            false => Ok(pages),
        }
    }

    /// The notes of one page.
    pub(in crate::services) async fn read<N: DeserializeOwned>(
        &self,
        offset: Offset,
    ) -> Outcome<Vec<N>> {
        Ok(self.pages(offset, 1).await?.swap_remove(0).1)
    }

    fn encode<N: Serialize>(&self, base: Option<Spot>, notes: &[N]) -> ValidBatch {
        let bytes_before = self.written_bytes.get();
        let page = (FORMAT_VERSION, Heading { bytes_before, base }, notes);
        let value = postcard::to_stdvec(&page).expect("it is plain data");
        let mut batch = BatchBuilder::new()
            .push(self.log.now(), None, Some(&value))
            .finish();
        self.written_bytes.set(bytes_before + batch.len() as u64);
        ValidBatch::take_stored(&mut batch).expect("it was just made")
    }

    /// Writes consecutive pages, and gives where the first is. Each is stored whole or not at all.
    pub(in crate::services) async fn write<N: Serialize>(
        &self,
        pages: impl IntoIterator<Item = impl AsRef<[N]>>,
    ) -> Outcome<Spot> {
        let (bytes, base) = (self.written_bytes.get(), Some(self.base.get()));
        let batches = pages
            .into_iter()
            .map(|notes| self.encode(base, notes.as_ref()));
        let offset = self.log.append(batches.collect()).await?;
        Ok(Spot { offset, bytes })
    }

    /// Writes a page whose first note is a snapshot.
    pub(in crate::services) async fn write_snapshot<N: Serialize>(
        &self,
        notes: &[N],
    ) -> Outcome<Spot> {
        let (bytes, batch) = (self.written_bytes.get(), self.encode(None, notes));
        self.snapshot_bytes.set(batch.size() as u64);
        let offset = self.log.append(vec![batch]).await?;
        self.base.set(Spot { offset, bytes });
        Ok(self.base.get())
    }

    pub(in crate::services) fn written_bytes(&self) -> u64 {
        self.written_bytes.get()
    }

    /// Whether a snapshot would save loading or keeping over `bytes_min`, and is worth its own size.
    /// Beside the pages since the last, it would free `spare_bytes`.
    pub(in crate::services) fn wants_snapshot(&self, bytes_min: u64, spare_bytes: u64) -> bool {
        let growth = self.written_bytes().saturating_sub(self.base.get().bytes);
        growth.max(spare_bytes) > bytes_min.max(SNAPSHOT_SHARE_DIVISOR * self.snapshot_bytes.get())
    }
}

#[cfg(test)]
mod tests {
    use corewood_wire::batch::Decision;
    use corewood_wire::{LeaderEpoch, ProducerEpoch, ProducerId, ProducerIdentity};

    use super::super::fake::{FakeLog, finish};
    use super::*;

    #[test]
    fn a_page_of_a_newer_format_is_refused() {
        let log = FakeLog::new(0);
        let heading = Heading {
            bytes_before: 0,
            base: None,
        };
        let value = postcard::to_stdvec(&(FORMAT_VERSION + 1, heading, vec![7_u8])).unwrap();
        let mut batch = BatchBuilder::new()
            .push(Timestamp(0), None, Some(&value))
            .finish();
        finish(log.append(vec![ValidBatch::take_stored(&mut batch).unwrap()])).unwrap();

        let error = finish(Notebook::open(log, |_: u8| {})).unwrap_err();
        assert!(error.to_string().contains("newer release"), "{error}");
    }

    #[test]
    fn a_marker_is_not_taken_for_an_empty_snapshot() {
        let log = FakeLog::new(0);
        let producer = ProducerIdentity::new(ProducerId(1), ProducerEpoch(0));
        let mut marker = Decision::Commit.marker(producer, LeaderEpoch(0), Timestamp(0));
        finish(log.append(vec![ValidBatch::take_stored(&mut marker).unwrap()])).unwrap();

        let error = finish(Notebook::open(log, |_: u8| {})).unwrap_err();
        assert!(
            matches!(error, PartitionError::UnreadableNote(Offset(0))),
            "{error}"
        );
    }
}
