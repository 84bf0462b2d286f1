//! Mending logs.
//!
//! A damaged segment is rewritten as compaction does it, through a draft that the manifest names in
//! one step, so an interruption leaves it as it was or mended. Its intact batches keep their
//! offsets. An empty batch stands in for those that are lost: consumers step over it, also at the
//! end of the log, and no offset is ever used twice.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use corewood_wire::batch::{BatchHeader, Decision, HEADER_BYTES, placeholder};
use corewood_wire::{LeaderEpoch, Offset, Timestamp};
use zerocopy::IntoBytes;

use super::survey::{Expected, is_segment};
use super::{Flaw, Harm, OfflineError, SegmentFile, Step, data_directory, survey};
use crate::disk::Disk;
use crate::draft::Draft;
use crate::error::{Damage, DiskError, OpenError};
use crate::layout::{Layout, Paths};
use crate::ledger::Ledger;
use crate::manifest::{Change, Rewrite, StoredDamage};
use crate::quarantine::Exhibit;
use crate::recovery::{self, Finding, LostJournal, RunPlan, Shard};
use crate::scan::{SCAN_BYTES, Source};
use crate::{Ended, LogId, Position, index};

/// What a repair has done.
#[derive(Debug)]
pub enum Mended {
    /// It begins by recovering the data directory, as a start of the server does.
    Recovery(Finding),
    /// This many more bytes have been checked.
    Progress(u64),
    /// The index that has this flaw is rebuilt.
    Index(Flaw),
    /// The flaw is being taken out of its segment, and its bytes are kept in this file.
    Segment(Flaw, PathBuf),
    /// The log in this directory, which that damage had taken offline, can be served again, and
    /// goes on from this offset.
    Online(PathBuf, Damage, Offset),
    /// The log in this directory, which ends at this offset, has that damage. It is left offline for
    /// the server to replace.
    Referred(PathBuf, Damage, Offset),
}

/// What becomes of a damaged log that other nodes have too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Replicas {
    /// The server copies it from one of them.
    Trust,
    /// It is mended like any other.
    Ignore,
}

/// What a repair of `path` covers: a segment stands for its whole partition.
pub fn repair_scope(path: &Path) -> &Path {
    path.parent().filter(|_| is_segment(path)).unwrap_or(path)
}

/// Mends the logs in the [`repair_scope`] of `path`, which is canonical. The caller holds the lock
/// of the [`data_directory`]. `entropy` is fresh random bytes.
pub async fn repair(
    disk: &Disk,
    path: &Path,
    replicas: Replicas,
    entropy: [u8; 16],
    now: Timestamp,
    mut report: impl FnMut(Mended),
) -> Result<(), OfflineError> {
    let not_vouched = || OfflineError::NotVouched(path.to_owned());
    let root = data_directory(disk, path).await.ok_or_else(not_vouched)?;
    let (paths, path) = (Paths::new(&root), repair_scope(path));
    let layout = Ledger::<Layout>::read(disk, &paths.layout()).await?;
    let layout = layout.ok_or_else(not_vouched)?.state;
    let plan = RunPlan {
        cores: layout.cores,
        journal_bytes: layout.journal_bytes,
        entropy,
        now,
    };
    let recovered =
        recovery::recover_despite(disk, &root, plan, LostJournal::Accept, &|_| {}).await?;
    let (mut shards, findings) = (recovered.shards, recovered.findings.into_iter());
    let findings = findings.filter(|finding| !matches!(finding, Finding::Offline { .. }));
    findings.map(Mended::Recovery).for_each(&mut report);
    let mut cores = HashMap::new();
    for (core, shard) in shards.iter_mut().enumerate() {
        shard.manifest.append(disk, &[Change::Closed]).await?;
        cores.extend(shard.logs.keys().map(|&id| (id, core)));
    }

    for log in survey(disk, path).await?.logs {
        let vouched = log.vouched.ok_or_else(not_vouched)?;
        let mut mender = Mender {
            shard: &mut shards[cores[&vouched.id]],
            report: &mut report,
            run: layout.run + 1,
            disk,
        };
        if vouched.is_shared && replicas == Replicas::Trust {
            let damage = match vouched.offline.clone() {
                None => mender.find_damage(&log.segments).await?,
                known => known,
            };
            if let Some(damage) = damage {
                let (log, directory) = (vouched.id, log.directory);
                let change = Change::Damaged {
                    log,
                    damage: StoredDamage::from(&damage),
                };
                mender.shard.manifest.append(disk, &[change]).await?;
                report(Mended::Referred(directory, damage, vouched.end));
                continue;
            }
        }
        mender.catch_up(vouched.id, &log.segments).await?;
        for file in &log.segments {
            mender.mend(file).await?;
        }
        if let Some(damage) = vouched.offline {
            let mended = [Change::Mended { log: vouched.id }];
            mender.shard.manifest.append(disk, &mended).await?;
            report(Mended::Online(log.directory, damage, vouched.end));
        }
    }
    Ok(())
}

struct Mender<'a, R> {
    disk: &'a Disk,
    shard: &'a mut Shard,
    run: u64,
    report: &'a mut R,
}

impl<R: FnMut(Mended)> Mender<'_, R> {
    async fn find_damage(&self, files: &[SegmentFile]) -> Result<Option<Damage>, DiskError> {
        for file in files {
            let mut walker = file.walk(self.disk).await?;
            while let Some(step) = walker.next().await? {
                if let Step::Flaw(flaw) = step {
                    return Ok(Some(flaw.damage));
                }
            }
        }
        Ok(None)
    }

    /// Finds the transactions in the batches that recovery had to take on trust.
    async fn catch_up(&mut self, log: LogId, files: &[SegmentFile]) -> Result<(), DiskError> {
        let state = self.shard.logs.get_mut(&log);
        let Some(transactions) = state.and_then(|it| it.transactions.as_mut()) else {
            return Ok(());
        };
        let Some(from) = transactions.unread_from.take() else {
            return Ok(());
        };
        for file in files.iter().filter(|file| file.until > from) {
            let mut walker = file.walk(self.disk).await?;
            while let Some(step) = walker.next().await? {
                if let Step::Batch { header, bytes, .. } = step
                    && header.base_offset() >= from
                {
                    transactions.observe(&header, Decision::of(&header, &bytes[HEADER_BYTES..]));
                }
            }
        }
        let delta = transactions.delta(from);
        let change = [Change::Transactions { log, delta }];
        self.shard.manifest.append(self.disk, &change).await
    }

    async fn mend(&mut self, file: &SegmentFile) -> Result<(), OpenError> {
        let expected = file.expected.as_ref().expect("its log is vouched for");
        let mut bad_index = None;
        let observe = |step: &Step| match step {
            Step::Flaw(flaw) if flaw.harm == Harm::Index => bad_index = Some(flaw.clone()),
            step => (self.report)(Mended::Progress(step.bytes())),
        };
        // The manifest's summary is wrong without any flaw if it was taken from the journal on trust.
        let sound = file.examine(self.disk, observe).await?;
        let Some((segment, entries)) = sound.filter(|sound| sound.0 == expected.segment) else {
            return Ok(self.rewrite(file, expected).await?);
        };
        if let Some(flaw) = bad_index {
            let path = &flaw.damage.file;
            self.disk.remove_file(path).await?;
            index::write(self.disk, path, expected.log, &segment, &entries).await?;
            index::cut(self.disk, path, &segment).await?;
            self.disk.sync_parent(path).await?;
            (self.report)(Mended::Index(flaw));
        }
        Ok(())
    }

    async fn rewrite(&mut self, file: &SegmentFile, expected: &Expected) -> Result<(), DiskError> {
        let (disk, log) = (self.disk, expected.log);
        disk.create_directory(expected.paths.directory()).await?;
        let mut draft = Draft::create(disk, expected.paths.clone(), &expected.segment).await?;
        let mut walker = file.walk(disk).await?;
        while let Some(step) = walker.next().await? {
            match step {
                Step::Batch { bytes, .. } => draft.push(&bytes).await?,
                Step::Flaw(flaw) => {
                    let aborted = self.shard.logs[&log].aborted(flaw.lost.clone());
                    draft.push(&filling(&flaw.lost, &aborted, expected)).await?;
                    let kept = self.quarantine(file, &flaw).await?;
                    (self.report)(Mended::Segment(flaw, kept));
                }
            }
        }
        draft.finish().await?;
        let rewrite = Rewrite {
            replaced: file.base_offset..file.base_offset + 1,
            segment: draft.segment(),
            cleaned: self.shard.logs[&log].cleaned.clone(),
        };
        let change = [Change::Rewrite { log, rewrite }];
        self.shard.manifest.append(disk, &change).await?;
        draft.move_into_place(log).await
    }

    /// The file's name says where the bytes were, and which offsets went with them.
    async fn quarantine(&self, file: &SegmentFile, flaw: &Flaw) -> Result<PathBuf, DiskError> {
        let (start, Range { start: first, end }) = (flaw.damage.position, &flaw.lost);
        let mut name = format!("{:020}.at-{start}", file.base_offset.0);
        if first < end {
            name += &format!(".lost-{first}-{}", end.0 - 1);
        }
        let origin = file.path.parent().expect("it is in its log's directory");
        let exhibit = Exhibit::create(self.disk, &self.shard.paths, self.run, origin, &name);
        let mut exhibit = exhibit.await?;
        let mut source = file.source(self.disk).await?;
        let end = start.0 + flaw.bytes;
        for position in (start.0..end).step_by(SCAN_BYTES) {
            let length = SCAN_BYTES.min((end - position) as usize);
            let bytes = source.read(Position(position), length).await?;
            if bytes.is_empty() {
                break;
            }
            exhibit.push(bytes).await?;
        }
        exhibit.finish().await
    }
}

/// What takes the place of the `lost` offsets. The markers of `aborted` transactions are made anew,
/// because a consumer skips a producer's records until it meets one.
fn filling(lost: &Range<Offset>, aborted: &[Ended], expected: &Expected) -> Vec<u8> {
    let (mut batches, mut next) = (Vec::new(), lost.start);
    for ended in aborted.iter().filter(|it| lost.contains(&it.marker)) {
        batches.extend(stand_in(&(next..ended.marker), expected));
        let marker = Decision::Abort.marker(ended.producer, LeaderEpoch::NONE, Timestamp::NONE);
        let mut header = *BatchHeader::parse(&marker).expect("it was just made");
        header.stamp(ended.marker, epoch_at(ended.marker, expected));
        batches.extend([header.as_bytes(), &marker[HEADER_BYTES..]].concat());
        next = ended.marker + 1;
    }
    batches.extend(stand_in(&(next..lost.end), expected));
    batches
}

fn epoch_at(offset: Offset, expected: &Expected) -> LeaderEpoch {
    let epochs = &expected.epochs;
    let epoch = epochs.at(offset).or(epochs.at(expected.start));
    epoch.unwrap_or(LeaderEpoch(0))
}

/// An empty batch that ends where `lost` does, and spans as much of it as one batch can.
fn stand_in(lost: &Range<Offset>, expected: &Expected) -> Vec<u8> {
    if lost.is_empty() {
        return Vec::new();
    }
    let span = i32::try_from(lost.end - lost.start).unwrap_or(i32::MAX);
    let start = lost.end + -i64::from(span);
    placeholder(start, span, epoch_at(start, expected)).into()
}
