//! Reading a file front to back, and a segment batch by batch.

use std::path::Path;

use bytes::Bytes;
use corewood_wire::Offset;
use corewood_wire::batch::{Batch, BatchError, BatchHeader, HEADER_BYTES};

use crate::Position;
use crate::disk::{Disk, File};
use crate::error::{Damage, DiskError, Fault, ScanError};
use crate::index::IndexEntry;
use crate::segment::Segment;

/// How much is read at a time when all of a file is wanted.
pub(crate) const SCAN_BYTES: usize = 1 << 20;
/// No checksum covers a batch's length, so a larger one gets a buffer only once it has proved true.
/// A batch of the size that topics allow by default stays below this, and is read only once.
const UNPROVEN_BYTES_MAX: usize = 2 << 20;

/// Where a [`Window`] gets its bytes.
pub(crate) trait Source {
    fn path(&self) -> &Path;

    /// Gives `length` bytes, or fewer if the file ends first.
    async fn read(&mut self, at: Position, length: usize) -> Result<Bytes, DiskError>;
}

impl Source for (Disk, File) {
    fn path(&self) -> &Path {
        self.1.path()
    }

    async fn read(&mut self, at: Position, length: usize) -> Result<Bytes, DiskError> {
        self.0.read(&self.1, at, length).await
    }
}

/// Serves small reads of a file from one larger one.
#[derive(Debug)]
pub(crate) struct Window<S = (Disk, File)> {
    source: S,
    read_bytes_min: usize,
    start: Position,
    bytes: Bytes,
}

impl Window {
    pub(crate) fn new(disk: &Disk, file: &File, read_bytes_min: usize) -> Self {
        Self::over((disk.clone(), file.clone()), read_bytes_min)
    }
}

impl<S: Source> Window<S> {
    pub(crate) fn over(source: S, read_bytes_min: usize) -> Self {
        Self {
            source,
            read_bytes_min,
            start: Position::START,
            bytes: Bytes::new(),
        }
    }

    /// Gives `length` bytes, or fewer if the file ends first.
    pub(crate) async fn read(&mut self, at: Position, length: usize) -> Result<Bytes, DiskError> {
        if at < self.start || at + length > self.start + self.bytes.len() {
            let wanted = length.max(self.read_bytes_min);
            self.bytes = self.source.read(at, wanted).await?;
            self.start = at;
        }
        let skipped = at - self.start;
        let end = self.bytes.len().min(skipped + length);
        Ok(self.bytes.slice(skipped..end))
    }

    pub(crate) fn damage(&self, position: Position, fault: Fault) -> Damage {
        Damage {
            file: self.source.path().to_owned(),
            position,
            fault,
        }
    }

    pub(crate) async fn read_exactly(
        &mut self,
        at: Position,
        length: usize,
    ) -> Result<Bytes, ScanError> {
        let bytes = self.read(at, length).await?;
        if bytes.len() < length {
            let expected = at + length;
            return Err(self
                .damage(at + bytes.len(), Fault::Short { expected })
                .into());
        }
        Ok(bytes)
    }

    fn bad_batch(&self, position: Position, error: &BatchError) -> Damage {
        let reason = error.to_string();
        self.damage(position, Fault::Batch { reason })
    }

    /// Reads the header of the batch at `position`, which must not reach past `end`.
    pub(crate) async fn header(
        &mut self,
        position: Position,
        end: Position,
    ) -> Result<BatchHeader, ScanError> {
        let bytes = self.read_exactly(position, HEADER_BYTES).await?;
        let header =
            BatchHeader::parse(&bytes).map_err(|error| self.bad_batch(position, &error))?;
        if position + header.size() > end {
            let size = header.size();
            let reason = format!("a batch of {size} bytes would reach past position {end}");
            return Err(self.damage(position, Fault::Batch { reason }).into());
        }
        Ok(*header)
    }

    /// Checks the checksum of the batch at `position` that starts with `header`, a piece at a time.
    pub(crate) async fn check_batch(
        &mut self,
        position: Position,
        header: &BatchHeader,
    ) -> Result<(), ScanError> {
        let mut computed = crc32c::crc32c(header.covered());
        for start in (HEADER_BYTES..header.size()).step_by(SCAN_BYTES) {
            let length = SCAN_BYTES.min(header.size() - start);
            let piece = self.read_exactly(position + start, length).await?;
            computed = crc32c::crc32c_append(computed, &piece);
        }
        let stored = header.crc();
        if computed != stored {
            let error = BatchError::Crc { stored, computed };
            return Err(self.bad_batch(position, &error).into());
        }
        Ok(())
    }

    /// Reads the batch at `position` that starts with `header`, and checks its checksum.
    pub(crate) async fn batch(
        &mut self,
        position: Position,
        header: &BatchHeader,
    ) -> Result<Bytes, ScanError> {
        if header.size() > UNPROVEN_BYTES_MAX {
            self.check_batch(position, header).await?;
        }
        self.bounded_batch(position, header).await
    }

    /// As [`Self::batch`], in one read, for a caller that can afford the length even if it is false.
    pub(crate) async fn bounded_batch(
        &mut self,
        position: Position,
        header: &BatchHeader,
    ) -> Result<Bytes, ScanError> {
        let bytes = self.read_exactly(position, header.size()).await?;
        Batch::parse(&bytes)
            .and_then(|batch| batch.verify_crc())
            .map_err(|error| self.bad_batch(position, &error))?;
        Ok(bytes)
    }

    /// Reads and checks the batch that follows those in `segment`, and adds it to them.
    pub(crate) async fn extend(
        &mut self,
        segment: &mut Segment,
        end: Position,
    ) -> Result<(Bytes, Option<IndexEntry>), ScanError> {
        let header = self.header(segment.end, end).await?;
        let (expected, found) = (segment.end_offset, header.base_offset());
        if !segment.allows(expected, found) {
            let fault = Fault::Offset { expected, found };
            return Err(self.damage(segment.end, fault).into());
        }
        let batch = self.batch(segment.end, &header).await?;
        Ok((batch, segment.push(&header)))
    }

    /// Checks that the batches found are the ones that had been written.
    pub(crate) fn check_digest(&self, found: &Segment, expected: u32) -> Result<(), Damage> {
        if found.digest == expected {
            return Ok(());
        }
        let fault = Fault::Digest {
            expected,
            found: found.digest,
        };
        Err(self.damage(found.end, fault))
    }
}

/// Reads a whole segment, and checks it against what is known of it.
#[derive(Debug)]
pub(crate) struct Verifier {
    window: Window,
    found: Segment,
    expected: Segment,
}

impl Verifier {
    pub(crate) fn new(disk: &Disk, file: &File, expected: &Segment, read_bytes: usize) -> Self {
        Self {
            window: Window::new(disk, file, read_bytes),
            found: expected.emptied(),
            expected: *expected,
        }
    }

    /// The offset after the batches given so far.
    pub(crate) fn reached(&self) -> Offset {
        self.found.end_offset
    }

    /// The next batch, with its index entry if it has one. Only `None` shows that the headers'
    /// fields outside the checksum were right too.
    pub(crate) async fn next(&mut self) -> Result<Option<(Bytes, Option<IndexEntry>)>, ScanError> {
        if self.found.end < self.expected.end {
            let next = self.window.extend(&mut self.found, self.expected.end);
            return match next.await {
                Err(ScanError::Disk(error)) if error.is_bad_sector() => {
                    Err(self.window.damage(self.found.end, Fault::Unreadable).into())
                }
                outcome => outcome.map(Some),
            };
        }
        self.window
            .check_digest(&self.found, self.expected.digest)?;
        let counts = |it: &Segment| (it.end_offset, it.index_entries);
        if counts(&self.found) != counts(&self.expected) {
            return Err(self.window.damage(self.found.end, Fault::Summary).into());
        }
        Ok(None)
    }

    /// The next batches, until they have `bytes` between them. Empty once the segment has passed.
    pub(crate) async fn take(&mut self, bytes: usize) -> Result<Vec<Bytes>, ScanError> {
        let (mut batches, end) = (Vec::new(), self.found.end + bytes);
        while self.found.end < end
            && let Some((batch, _)) = self.next().await?
        {
            batches.push(batch);
        }
        Ok(batches)
    }
}

/// Checks all of `file` against `expected`, and gives the entries that its index should have.
pub(crate) async fn verify(
    disk: &Disk,
    file: &File,
    expected: &Segment,
) -> Result<Vec<IndexEntry>, ScanError> {
    let mut verifier = Verifier::new(disk, file, expected, SCAN_BYTES);
    let mut entries = Vec::new();
    while let Some((_, entry)) = verifier.next().await? {
        entries.extend(entry);
    }
    Ok(entries)
}
