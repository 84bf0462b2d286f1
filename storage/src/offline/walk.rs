//! Reading a segment batch by batch, and finding the next intact one after damage.

use std::collections::VecDeque;

use bytes::Bytes;
use corewood_wire::Offset;
use corewood_wire::batch::{BatchHeader, HEADER_BYTES};

use super::patched::Patched;
use super::{Flaw, Harm, SegmentFile};
use crate::Position;
use crate::disk::Disk;
use crate::error::{Damage, DiskError, Fault, ScanError};
use crate::scan::Window;
use crate::segment::Segment;

/// A larger length is taken for damage, rather than for the size of a buffer.
const BATCH_BYTES_MAX: usize = 128 << 20;
/// How much is searched for a header at a time.
const SEARCH_BYTES: usize = 64 << 10;
/// A record can be full of headers that each claim a large batch. So a walk checks at most this
/// many bytes for each that it has passed, and a few of the largest batches besides.
const EFFORT_PER_BYTE: usize = 64;

/// What a segment holds next.
#[derive(Debug)]
pub enum Step {
    /// A whole batch, with the right checksum and a possible offset.
    Batch {
        position: Position,
        header: BatchHeader,
        bytes: Bytes,
    },
    Flaw(Flaw),
}

impl Step {
    /// How much of the segment this covers.
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Batch { bytes, .. } => bytes.len() as u64,
            Self::Flaw(flaw) => flaw.bytes,
        }
    }
}

#[derive(Debug)]
pub struct Walker<'a> {
    file: &'a SegmentFile,
    window: Window<Patched>,
    is_missing: bool,
    /// No batch reaches past this.
    end: Position,
    position: Position,
    /// The offset after the last step.
    offset: Offset,
    /// The summary of the batches so far, until there is a flaw.
    sound: Option<Segment>,
    ready: VecDeque<Step>,
    /// The bytes of all the batches, true or not, that have been looked into.
    effort: usize,
}

impl SegmentFile {
    pub(super) async fn source(&self, disk: &Disk) -> Result<Patched, DiskError> {
        let patches = self.expected.as_ref().map(|it| it.patches.clone());
        Patched::open(disk, &self.path, patches.unwrap_or_default()).await
    }

    pub async fn walk(&self, disk: &Disk) -> Result<Walker<'_>, DiskError> {
        let (source, mut end) = (self.source(disk).await?, Position(self.bytes));
        // A backup of a segment that has been rewritten since is longer than the manifest says.
        if self
            .expected
            .as_ref()
            .is_some_and(|it| it.segment.revision > 0)
        {
            end = end.max(source.length);
        }
        Ok(Walker {
            file: self,
            is_missing: source.is_missing(),
            window: Window::over(source, 0),
            end,
            position: Position::START,
            offset: self.base_offset,
            sound: self.expected.as_ref().map(|it| it.segment.emptied()),
            ready: VecDeque::new(),
            effort: 0,
        })
    }
}

fn header_of(batch: &[u8]) -> BatchHeader {
    *BatchHeader::parse(batch).expect("the batch has been checked")
}

impl Walker<'_> {
    pub async fn next(&mut self) -> Result<Option<Step>, DiskError> {
        let is_complete = self.position.0 >= self.file.bytes && self.offset >= self.file.until;
        if self.ready.is_empty() && self.position < self.end && !is_complete {
            match self.candidate(self.position).await {
                Ok(batch) => self.accept(batch),
                Err(ScanError::Damaged(damage)) => self.skip(damage).await?,
                Err(ScanError::Disk(error)) => return Err(error),
            }
        }
        if self.ready.is_empty() {
            self.check_end();
        }
        Ok(self.ready.pop_front())
    }

    /// The batch at `position`, if it is intact and can follow the last.
    async fn candidate(&mut self, position: Position) -> Result<Bytes, ScanError> {
        let header = self.window.header(position, self.end).await?;
        if let Some(fault) = self.objection(&header) {
            return Err(self.window.damage(position, fault).into());
        }
        if !self.afford(position, &header) {
            let reason = "too many false batches come before this one to check it".to_owned();
            return Err(self.window.damage(position, Fault::Batch { reason }).into());
        }
        let batch = self.window.bounded_batch(position, &header).await?;
        let (expected, found) = (self.offset, header.base_offset());
        let follows_directly = (position, found) == (self.position, expected);
        if !follows_directly && !self.fits_successor(&header, position + batch.len()).await? {
            let fault = Fault::Offset { expected, found };
            return Err(self.window.damage(position, fault).into());
        }
        Ok(batch)
    }

    /// Counts the batch at `position` as looked into, unless that is too much effort.
    fn afford(&mut self, position: Position, header: &BatchHeader) -> bool {
        let allowed = 4 * BATCH_BYTES_MAX + EFFORT_PER_BYTE * (position - Position::START);
        let is_allowed = self.effort + header.size() <= allowed;
        if is_allowed {
            self.effort += header.size();
        }
        is_allowed
    }

    /// No checksum covers an offset, so one that its predecessor does not confirm is held against
    /// the header at `after`.
    async fn fits_successor(
        &mut self,
        header: &BatchHeader,
        after: Position,
    ) -> Result<bool, DiskError> {
        let next = match after < self.end {
            true => BatchHeader::parse(&self.window.read(after, HEADER_BYTES).await?)
                .map(BatchHeader::base_offset),
            false => Ok(self.file.until),
        };
        let Some(next) = next
            .ok()
            .filter(|&next| self.offset < next && next <= self.file.until)
        else {
            return Ok(true);
        };
        let vouched = self.file.expected.as_ref();
        let is_dense = vouched.is_some_and(|it| it.segment.revision == 0) && after < self.end;
        Ok(next == header.end_offset() || (next > header.end_offset() && !is_dense))
    }

    /// What speaks against the fields that a batch's checksum leaves out.
    fn objection(&self, header: &BatchHeader) -> Option<Fault> {
        let (expected, found) = (self.offset, header.base_offset());
        if found < expected || header.last_offset() >= self.file.until {
            return Some(Fault::Offset { expected, found });
        }
        if header.size() > BATCH_BYTES_MAX {
            let reason = format!("a batch of {} bytes is too large to be true", header.size());
            return Some(Fault::Batch { reason });
        }
        let expected = self.file.expected.as_ref()?.epochs.at(found)?;
        let found = header.leader_epoch();
        (found != expected).then_some(Fault::Epoch { expected, found })
    }

    fn accept(&mut self, bytes: Bytes) {
        let header = header_of(&bytes);
        let (expected, found) = (self.offset, header.base_offset());
        let vouched = self.file.expected.as_ref();
        if vouched.is_some_and(|it| !it.segment.allows(expected, found)) {
            let damage = self
                .window
                .damage(self.position, Fault::Offset { expected, found });
            self.flaw(damage, self.position, found);
        }
        if let Some(sound) = &mut self.sound {
            sound.push(&header);
        }
        let position = self.position;
        (self.position, self.offset) = (position + bytes.len(), header.end_offset());
        self.ready.push_back(Step::Batch {
            position,
            header,
            bytes,
        });
    }

    /// Reports what lies between here and the given position and offset, and moves there.
    fn flaw(&mut self, mut damage: Damage, position: Position, offset: Offset) {
        let expected = self.file.expected.as_ref();
        let is_torn =
            expected.is_some_and(|it| self.offset >= it.settled_end && offset > it.settled_end);
        if self.is_missing {
            damage.fault = Fault::Missing;
        }
        damage.position = self.position;
        self.ready.push_back(Step::Flaw(Flaw {
            harm: if is_torn { Harm::Torn } else { Harm::Segment },
            bytes: (position - self.position) as u64,
            lost: self.offset..offset,
            is_open_ended: expected.is_none() && position == self.end,
            damage,
        }));
        (self.position, self.offset, self.sound) = (position, offset, None);
    }

    async fn skip(&mut self, damage: Damage) -> Result<(), DiskError> {
        let is_vouched = self.file.expected.is_some();
        match self.find_intact().await? {
            Some((position, offset)) => self.flaw(damage, position, offset),
            None if is_vouched => self.flaw(damage, self.end, self.file.until),
            None if self.is_padding().await? => self.position = self.end,
            None => self.flaw(damage, self.end, self.offset),
        }
        Ok(())
    }

    async fn offset_at(&mut self, position: Position) -> Result<Option<Offset>, DiskError> {
        match self.candidate(position).await {
            Ok(batch) => Ok(Some(header_of(&batch).base_offset())),
            Err(ScanError::Damaged(_)) => Ok(None),
            Err(ScanError::Disk(error)) => Err(error),
        }
    }

    /// The first intact batch after the damaged one here.
    async fn find_intact(&mut self) -> Result<Option<(Position, Offset)>, DiskError> {
        // If the damaged batch's length still leads to its successor, nothing inside it is looked
        // at. A record's value may itself be a batch.
        if let Ok(header) = self.window.header(self.position, self.end).await
            && header.size() <= BATCH_BYTES_MAX
            && self.afford(self.position, &header)
        {
            let next = self.position + header.size();
            let span = i64::from(header.last_offset_delta()) + 1;
            if let Some(offset) = self.offset_at(next).await?
                && (offset == header.end_offset() || offset - self.offset == span)
            {
                return Ok(Some((next, offset)));
            }
        }
        let mut start = self.position + 1;
        while start < self.end {
            let bytes = self
                .window
                .read(start, SEARCH_BYTES + HEADER_BYTES - 1)
                .await?;
            if bytes.len() < HEADER_BYTES {
                break;
            }
            for (skipped, header) in bytes.windows(HEADER_BYTES).enumerate() {
                if BatchHeader::parse(header).is_ok_and(|header| self.is_plausible(header))
                    && let Some(offset) = self.offset_at(start + skipped).await?
                {
                    return Ok(Some((start + skipped, offset)));
                }
            }
            start = start + SEARCH_BYTES;
        }
        Ok(None)
    }

    /// Spares most bytes that merely parse as a header the reading of a whole batch.
    fn is_plausible(&self, header: &BatchHeader) -> bool {
        let span = i64::from(header.last_offset_delta()) + 1;
        (0..=span).contains(&header.record_count().into())
            && header.compression().is_ok()
            && self.objection(header).is_none()
    }

    /// Whether the rest of the file is zeros, as space that was reserved ahead is.
    async fn is_padding(&mut self) -> Result<bool, DiskError> {
        for start in (self.position.0..self.end.0).step_by(SEARCH_BYTES) {
            let bytes = self.window.read(Position(start), SEARCH_BYTES).await?;
            if bytes.iter().any(|&byte| byte != 0) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn check_end(&mut self) {
        let Some(expected) = self.file.expected.as_ref().map(|it| it.segment) else {
            return;
        };
        if self.offset < expected.end_offset {
            let (expected, found) = (expected.end_offset, self.offset);
            let damage = self
                .window
                .damage(self.position, Fault::Offset { expected, found });
            self.flaw(damage, self.position, expected);
        } else if let Some(found) = self.sound.take()
            && let Err(damage) = self.window.check_digest(&found, expected.digest)
        {
            self.flaw(damage, self.position, self.offset);
        }
    }
}
