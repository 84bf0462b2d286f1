//! Recovering one log: put the journal's bytes back in the segments, read forward from the
//! checkpoint to see which appends are whole, and remove whatever lies beyond them.

use std::collections::BTreeMap;
use std::sync::Arc;

use corewood_wire::batch::{BatchHeader, HEADER_BYTES};
use corewood_wire::{Offset, Timestamp};

use super::{Finding, cleaning};
use crate::buffer::Blocks;
use crate::disk::{self, Access, Disk, File, IfMissing};
use crate::error::{Damage, DiskError, Fault, ScanError};
use crate::index::{self, IndexEntry};
use crate::journal::{Entry, Record, Run, runs};
use crate::layout::{LogPaths, Paths, parse_segment_name};
use crate::log::{Last, LogState, Producers};
use crate::scan::{SCAN_BYTES, Window};
use crate::segment::Segment;
use crate::types::{Generation, whole_blocks};
use crate::{LogId, Position};

pub(super) struct LogRecovery<'a> {
    pub disk: &'a Disk,
    pub root: &'a Paths,
    /// The one that is starting.
    pub run: u64,
    pub paths: LogPaths,
    pub id: LogId,
    pub state: &'a mut LogState,
    pub after_crash: bool,
    pub journal_damage: Option<&'a Damage>,
    pub now: Timestamp,
}

/// The lengths of a log's segment files, by base offset.
type Lengths = BTreeMap<Offset, Position>;

fn lengths(files: &[disk::Entry]) -> Lengths {
    let segments = files.iter().filter_map(|file| {
        let (base_offset, extension) = parse_segment_name(&file.name)?;
        (extension == "log").then_some((base_offset, file.length))
    });
    segments.collect()
}

/// What becomes of the bytes that follow the last append that the journal knows of.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Beyond {
    Remove,
    Keep,
}

/// The first append that is not whole.
struct Gap<'a> {
    entry: &'a Entry,
    damage: Damage,
}

impl LogRecovery<'_> {
    pub(super) async fn run(
        mut self,
        mut entries: Vec<Entry>,
    ) -> Result<Option<Finding>, DiskError> {
        entries.retain(|entry| entry.record.generation == self.state.generation);
        // Only a later record can show that a lost part of the journal had nothing for this log.
        let is_cleared = entries.last().is_some_and(|entry| entry.after_damage);
        let Some(suspicion) = self.journal_damage.filter(|_| !is_cleared) else {
            return self.restore_log(&entries, Beyond::Remove).await;
        };
        let damage = &mut self.state.damage;
        damage.get_or_insert_with(|| suspicion.clone().into());
        let finding = self.restore_log(&entries, Beyond::Keep).await?;
        self.salvage().await?;
        Ok(finding)
    }

    async fn restore_log(
        &mut self,
        entries: &[Entry],
        beyond: Beyond,
    ) -> Result<Option<Finding>, DiskError> {
        let lengths = self.finish_cleaning(entries).await?;
        let shortfall = self.find_shortfall(&self.state.segments, &lengths);
        let damage = self.state.damage.clone().or(shortfall.map(Arc::new));
        let offline = damage.map(|damage| self.offline(damage));
        let Some(last) = entries.last() else {
            if offline.is_some() {
                return Ok(offline);
            }
            let leftover = self.find_leftover(&lengths).await?;
            self.tidy(&lengths).await?;
            return Ok(leftover);
        };

        // Even for a damaged log: the journal is about to go, and these bytes are nowhere else.
        self.redo(entries).await?;
        let first_changed = entries[0].record.base_offset;
        let continued = self.state.segments_from(first_changed);
        if let Some(damage) = self.find_shortfall(continued, &lengths) {
            return Ok(Some(self.offline_for_good(damage, entries)));
        }
        let mut index_entries = Vec::new();
        let dropped = match self.replay(entries, &mut index_entries).await? {
            Some(gap) if gap.entry.settled || self.journal_damage.is_some() => {
                return Ok(Some(self.offline_for_good(gap.damage, entries)));
            }
            Some(_) => Some(Finding::TornLog {
                log: self.paths.directory().to_owned(),
                from: self.state.end_offset(),
                until: last.record.end_offset,
            }),
            None => self.find_leftover(&lengths).await?,
        };
        if beyond == Beyond::Remove {
            self.finish_segments(first_changed, &index_entries).await?;
            self.tidy(&self.list().await?).await?;
        }
        Ok(offline.or(dropped))
    }

    fn offline(&self, damage: Arc<Damage>) -> Finding {
        Finding::Offline {
            log: self.id,
            directory: self.paths.directory().to_owned(),
            damage,
        }
    }

    /// The next start will not have the journal's word on what the files should hold, so the
    /// manifest has to remember that, and that they do not.
    fn offline_for_good(&mut self, damage: Damage, entries: &[Entry]) -> Finding {
        let known_end = self.state.end_offset();
        let transactions = self.state.transactions.get_or_insert_default();
        transactions.unread_from.get_or_insert(known_end);
        for entry in entries {
            self.state.take_on_trust(&entry.record, self.now);
        }
        // Their last batches are unknown, and so each must be free to go on from anywhere.
        self.state.producers = Producers::default();
        let damage = self.state.damage.get_or_insert(damage.into()).clone();
        self.offline(damage)
    }

    /// Leaves the state and the directory with only the segments that are still needed.
    async fn finish_cleaning(&mut self, entries: &[Entry]) -> Result<Lengths, DiskError> {
        let last = self.state.segments.last().map(|last| last.base_offset);
        let continued = entries.first().map(|entry| entry.record.base_offset);
        // Lost records may have continued it too.
        let fate = if continued == last || self.journal_damage.is_some() {
            Last::Keep
        } else {
            Last::Forget
        };
        self.state.forget_dead_segments(fate);
        let files = self.disk.list(self.paths.directory()).await?;
        match cleaning::finish(self.disk, &self.paths, self.state, &files).await? {
            true => self.list().await,
            false => Ok(lengths(&files)),
        }
    }

    pub(super) async fn list(&self) -> Result<Lengths, DiskError> {
        Ok(lengths(&self.disk.list(self.paths.directory()).await?))
    }

    /// Looks for a segment that has less than the manifest vouches for.
    fn find_shortfall(&self, segments: &[Segment], lengths: &Lengths) -> Option<Damage> {
        segments.iter().find_map(|segment| {
            let expected = segment.end;
            let (position, fault) = match lengths.get(&segment.base_offset) {
                None => (Position::START, Fault::Missing),
                Some(&length) if length < expected => (length, Fault::Short { expected }),
                Some(_) => return None,
            };
            Some(Damage {
                file: self.paths.segment(segment.base_offset),
                position,
                fault,
            })
        })
    }

    /// Looks for bytes that follow the end of the log, and that no record accounts for.
    async fn find_leftover(&self, lengths: &Lengths) -> Result<Option<Finding>, DiskError> {
        if !self.after_crash {
            return Ok(None);
        }
        let last = self.state.segments.last();
        let first = last.map_or(self.state.start_offset, |last| last.base_offset);
        for (&base_offset, &length) in lengths.range(first..) {
            let vouched = last.filter(|last| last.base_offset == base_offset);
            let mut position = vouched.map_or(Position::START, |last| last.end);
            if self.state.generation != Generation::default() {
                // A truncation leaves the rest of its last block as it was.
                position = position.block_ceiling();
            }
            if length <= position {
                continue;
            }
            let file = self.open(base_offset, Access::Read).await?;
            let bytes = self.disk.read(&file, position, HEADER_BYTES).await?;
            if bytes.iter().any(|&byte| byte != 0) {
                let file = file.path().to_owned();
                return Ok(Some(Finding::TornFile { file, position }));
            }
        }
        Ok(None)
    }

    pub(super) async fn open(
        &self,
        base_offset: Offset,
        access: Access,
    ) -> Result<File, DiskError> {
        let path = self.paths.segment(base_offset);
        self.disk.open(&path, access, IfMissing::Fail).await
    }

    /// Writes every record's payload to its place.
    async fn redo(&self, entries: &[Entry]) -> Result<(), DiskError> {
        self.disk.create_directory(self.paths.directory()).await?;
        for entries in entries.chunk_by(|a, b| a.record.base_offset == b.record.base_offset) {
            let path = self.paths.segment(entries[0].record.base_offset);
            let writer = self.disk.open(&path, Access::Durable, IfMissing::Create);
            let writer = writer.await?;
            let reader = self
                .disk
                .open(&path, Access::ReadFromDevice, IfMissing::Fail);
            let reader = reader.await?;
            for run in runs(entries) {
                self.restore(&reader, &writer, run).await?;
            }
        }
        self.disk.sync_directory(self.paths.directory()).await
    }

    async fn restore(&self, reader: &File, writer: &File, run: Run) -> Result<(), DiskError> {
        let (start, lead) = (run.start.block_floor(), run.start.within_block());
        let mut buffer = Blocks::on_heap(run.end - start);
        if lead > 0 {
            let mut before = Vec::from(self.disk.read(reader, start, lead).await?);
            before.resize(lead, 0);
            buffer.put(&before);
        }
        run.pieces.iter().for_each(|piece| buffer.put(piece));
        // The rest of the last block may be the only copy of the start of a batch that skipped
        // the journal. So it is kept, and a block that is right already is left alone.
        let (last_block, ours) = (run.end.block_floor(), run.end.within_block());
        let found = self
            .disk
            .read(reader, last_block, whole_blocks(ours))
            .await?;
        buffer.put(found.get(ours..).unwrap_or_default());
        let mut bytes = buffer.finish();
        if found.starts_with(&bytes[last_block - start..run.end - start]) {
            bytes.truncate(last_block - start);
        }
        if bytes.is_empty() {
            return Ok(());
        }
        self.disk.write(writer, start, bytes).await
    }

    /// Adds to the log's state each append whose batch is as its record says, up to the first gap.
    async fn replay<'a>(
        &mut self,
        entries: &'a [Entry],
        index_entries: &mut Vec<IndexEntry>,
    ) -> Result<Option<Gap<'a>>, DiskError> {
        for entries in entries.chunk_by(|a, b| a.record.base_offset == b.record.base_offset) {
            let base_offset = entries[0].record.base_offset;
            let file = self.open(base_offset, Access::ReadFromDevice).await?;
            let mut window = Window::new(self.disk, &file, SCAN_BYTES);
            for entry in entries {
                // A record that only guards a partial block adds nothing.
                if entry.record.end_offset <= self.state.end_offset() {
                    continue;
                }
                match self.replay_one(&mut window, &entry.record).await {
                    Ok(index_entry) => index_entries.extend(index_entry),
                    Err(ScanError::Damaged(damage)) => return Ok(Some(Gap { entry, damage })),
                    Err(ScanError::Disk(error)) => return Err(error),
                }
            }
        }
        Ok(None)
    }

    async fn replay_one(
        &mut self,
        window: &mut Window,
        record: &Record,
    ) -> Result<Option<IndexEntry>, ScanError> {
        let last = self.state.segments.last().copied();
        let continued = last.filter(|last| last.base_offset == record.base_offset);
        let mut trial = continued.unwrap_or(Segment::new(self.state.end_offset(), self.now));
        let (batch, _) = window.extend(&mut trial, record.end).await?;
        let header = BatchHeader::parse(&batch).expect("it has just been checked");
        window.check_digest(&trial, record.digest)?;
        // A rewritten segment may have gaps, but an append leaves none.
        let (expected, found) = (self.state.end_offset(), header.base_offset());
        if found != expected {
            let position = continued.map_or(Position::START, |last| last.end);
            return Err(window
                .damage(position, Fault::Offset { expected, found })
                .into());
        }
        let body = &batch[HEADER_BYTES..];
        Ok(self.state.push(header, body, continued.is_none(), self.now))
    }

    /// Cuts the replayed segments to length and indexes them. Cutting rewrites a last block, which
    /// is safe here because the journal still has its bytes.
    async fn finish_segments(
        &self,
        first: Offset,
        mut index_entries: &[IndexEntry],
    ) -> Result<(), DiskError> {
        for segment in self.state.segments_from(first) {
            let file = self.open(segment.base_offset, Access::Durable).await?;
            self.disk.set_length(&file, segment.end).await?;
            self.disk.sync(&file).await?;
            let own = index::take_entries_of(segment, &mut index_entries);
            let path = self.paths.index(segment.base_offset);
            index::write(self.disk, &path, self.id, segment, own).await?;
        }
        Ok(())
    }

    /// Removes what writes that were never acknowledged have left beyond the end of the log.
    async fn tidy(&self, lengths: &Lengths) -> Result<(), DiskError> {
        let last = self.state.segments.last();
        if let Some(last) = last
            && lengths.get(&last.base_offset) > Some(&last.end.block_ceiling())
        {
            let file = self.open(last.base_offset, Access::Durable).await?;
            let length = last.end.block_ceiling();
            self.disk.set_length(&file, length).await?;
            self.disk.sync(&file).await?;
        }
        let beyond = last.map_or(self.state.start_offset, |last| last.base_offset + 1);
        let mut orphans = lengths.range(beyond..).peekable();
        if !self.after_crash || orphans.peek().is_none() {
            return Ok(());
        }
        for (&base_offset, _) in orphans {
            self.disk
                .remove_file(&self.paths.index(base_offset))
                .await?;
            self.disk
                .remove_file(&self.paths.segment(base_offset))
                .await?;
        }
        self.disk.sync_directory(self.paths.directory()).await
    }
}
