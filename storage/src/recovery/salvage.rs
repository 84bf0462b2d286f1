//! Going on from the end of a log by its files alone, when the journal's word on it is lost.
//!
//! Large batches never were in the journal, and small ones may have been written behind it, so the
//! segments often hold acknowledged batches that nothing vouches for any more.

use bytes::Bytes;
use corewood_wire::Offset;
use corewood_wire::batch::{BatchHeader, HEADER_BYTES};

use super::log::LogRecovery;
use crate::disk::Access;
use crate::error::{DiskError, ScanError};
use crate::scan::{SCAN_BYTES, Window};
use crate::types::Generation;
use crate::{Position, quarantine};

impl LogRecovery<'_> {
    /// Takes in the intact batches that directly follow the log, and puts the segments that they
    /// do not lead to in the quarantine.
    pub(super) async fn salvage(&mut self) -> Result<(), DiskError> {
        let lengths = self.list().await?;
        // After a truncation, the files may have batches that were taken back.
        if self.state.generation == Generation::default() {
            let last = self.state.segments.last().copied();
            let last = last.filter(|last| last.end_offset == self.state.end_offset());
            if let Some(last) = last
                && let Some(&length) = lengths.get(&last.base_offset)
            {
                self.read_on(last.base_offset, last.end, length).await?;
            }
            while let Some((&base_offset, &length)) =
                lengths.get_key_value(&self.state.end_offset())
                && self.read_on(base_offset, Position::START, length).await?
            {}
        }
        let last = self.state.segments.last();
        let beyond = last.map_or(self.state.start_offset, |last| last.base_offset + 1);
        for (&base_offset, _) in lengths.range(beyond..) {
            let segment = self.paths.segment(base_offset);
            quarantine::take(self.disk, self.root, self.run, &segment).await?;
            let index = self.paths.index(base_offset);
            self.disk.remove_file(&index).await?;
        }
        match lengths.is_empty() {
            true => Ok(()),
            false => self.disk.sync_directory(self.paths.directory()).await,
        }
    }

    /// Gives whether any batch from `start` on has continued the log.
    async fn read_on(
        &mut self,
        base_offset: Offset,
        start: Position,
        length: Position,
    ) -> Result<bool, DiskError> {
        let file = self.open(base_offset, Access::ReadFromDevice).await?;
        let mut window = Window::new(self.disk, &file, SCAN_BYTES);
        let (mut position, mut offset, mut pending) = (start, self.state.end_offset(), Vec::new());
        let before = offset;
        loop {
            let (header, body) = match self.batch_at(&mut window, position, length, offset).await {
                Ok(Some(batch)) => batch,
                Ok(None) | Err(ScanError::Damaged(_)) => {
                    return Ok(self.state.end_offset() > before);
                }
                Err(ScanError::Disk(error)) => return Err(error),
            };
            pending.push((header, body, position == Position::START));
            (position, offset) = (position + header.size(), header.end_offset());
            // The rest of a log's last block may be left from appends that a crash took back. Only
            // a batch beyond it, or the sealing of the file, shows that it has been written since.
            if position > start.block_ceiling() || position == length {
                for (header, body, roll) in pending.drain(..) {
                    self.state.push(&header, &body, roll, self.now);
                }
            }
        }
    }

    /// The header and the body of the batch at `position`, if that is intact and can come at `offset`.
    async fn batch_at(
        &self,
        window: &mut Window,
        position: Position,
        length: Position,
        offset: Offset,
    ) -> Result<Option<(BatchHeader, Bytes)>, ScanError> {
        let header = window.header(position, length).await?;
        if header.base_offset() != offset || header.leader_epoch() < self.state.epochs.last() {
            return Ok(None);
        }
        let batch = window.batch(position, &header).await?;
        Ok(Some((header, batch.slice(HEADER_BYTES..))))
    }
}
