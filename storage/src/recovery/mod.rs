//! Start-up: from whatever the last run left, to one shard per core.
//!
//! 1. Each core of the last run has its journal replayed into the segments.
//! 2. The logs are dealt out to the new cores, and a manifest is written for each.
//! 3. The layout is replaced. This one atomic step retires every old journal and manifest.
//!
//! Before step 3 nothing that replay depends on has changed, so a crash just means doing it again.

mod cleaning;
mod core_files;
mod log;
mod salvage;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use corewood_wire::{Offset, Timestamp};
use futures_util::{StreamExt, TryStreamExt, stream};

pub(crate) use self::core_files::CoreFiles;
use self::log::LogRecovery;
use crate::disk::Disk;
use crate::error::{Damage, DiskError, Fault, OpenError};
use crate::journal::{self, Address, Geometry, Replay};
use crate::layout::{Layout, Paths, is_log_data, log_name};
use crate::ledger::Ledger;
use crate::log::LogState;
use crate::manifest::{Change, Manifest};
use crate::quarantine::Exhibit;
use crate::{LogId, Position};

const LOGS_IN_FLIGHT_MAX: usize = 16;

/// What the new run is to be like.
#[derive(Debug, Clone, Copy)]
pub struct RunPlan {
    pub cores: u32,
    /// The size of each core's journal.
    pub journal_bytes: u64,
    /// Fresh random bytes. A simulation passes seeded ones.
    pub entropy: [u8; 16],
    pub now: Timestamp,
}

/// One core's part of the data directory, for [`Store::start`](crate::Store::start).
#[derive(Debug)]
pub struct Shard {
    pub(crate) paths: Paths,
    pub(crate) run: u64,
    pub(crate) core: u32,
    pub(crate) cores: u32,
    pub(crate) geometry: Geometry,
    pub(crate) manifest: Ledger<Manifest>,
    pub(crate) logs: BTreeMap<LogId, LogState>,
}

impl Shard {
    /// Each log, with the name of its topic.
    pub fn logs(&self) -> impl Iterator<Item = (LogId, &str)> {
        self.logs.iter().map(|(id, log)| (*id, &*log.topic))
    }
}

#[derive(Debug)]
pub struct Recovered {
    pub shards: Vec<Shard>,
    pub findings: Vec<Finding>,
}

/// Something that recovery came across, and that an operator should hear of.
#[derive(Debug, thiserror::Error)]
pub enum Finding {
    #[error("the last run ended abruptly; {records} records of {journal:?} were replayed")]
    Replayed { journal: PathBuf, records: usize },
    #[error(
        "dropped {groups} unfinished writes at the end of {journal:?}; none had been \
         acknowledged, unless the disk has damaged them since"
    )]
    TornJournal { journal: PathBuf, groups: usize },
    #[error(
        "dropped offsets {from} to {until} (exclusive) of {log:?}, whose write was unfinished; \
         none had been acknowledged, unless the disk has damaged them since"
    )]
    TornLog {
        log: PathBuf,
        from: Offset,
        until: Offset,
    },
    #[error(
        "dropped an unfinished write at position {position} of {file:?}; it had not been \
         acknowledged, unless the disk has damaged it or its record since"
    )]
    TornFile { file: PathBuf, position: Position },
    #[error(
        "{damage}; each partition that may have had records there is offline, and what is left of \
         them is in {kept:?}"
    )]
    DamagedJournal { damage: Damage, kept: PathBuf },
    #[error("{directory:?}: {}", crate::LogError::Damaged(damage.clone()))]
    Offline {
        log: LogId,
        directory: PathBuf,
        damage: Arc<Damage>,
    },
}

/// How far recovery has come. It takes the journals of the last run in turn.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Progress {
    pub journals_done: u32,
    pub journals: u32,
    /// Of the present journal. There are none until it has been read.
    pub logs_done: usize,
    pub logs: usize,
}

/// What to do about a journal that is missing or shortened. It may only have been mislaid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LostJournal {
    Refuse,
    /// Treat it as damaged throughout.
    Accept,
}

/// Opens the data directory at `root`, which the caller has locked, or sets up an empty one.
pub async fn recover(disk: &Disk, root: &Path, plan: RunPlan) -> Result<Recovered, OpenError> {
    recover_reporting(disk, root, plan, &|_| {}).await
}

/// As [`recover`], and tells `report` of each step.
pub async fn recover_reporting(
    disk: &Disk,
    root: &Path,
    plan: RunPlan,
    report: &dyn Fn(Progress),
) -> Result<Recovered, OpenError> {
    recover_despite(disk, root, plan, LostJournal::Refuse, report).await
}

pub(crate) async fn recover_despite(
    disk: &Disk,
    root: &Path,
    plan: RunPlan,
    lost_journal: LostJournal,
    report: &dyn Fn(Progress),
) -> Result<Recovered, OpenError> {
    let paths = Paths::new(root);
    let present = disk.list(root).await?.into_iter().map(|entry| entry.name);
    let mut recovery = Recovery {
        present: present.collect(),
        findings: Vec::new(),
        paths: &paths,
        now: plan.now,
        lost_journal,
        disk,
    };
    let old = recovery.read_layout(plan.entropy).await?;
    let mut logs = BTreeMap::new();
    for core in 0..old.cores {
        let report = |logs_done, logs| {
            report(Progress {
                journals_done: core,
                journals: old.cores,
                logs_done,
                logs,
            })
        };
        report(0, 0);
        logs.append(&mut recovery.recover_core(&old, core, report).await?);
    }
    report(Progress {
        journals_done: old.cores,
        journals: old.cores,
        ..Progress::default()
    });
    disk.sync_directory(root).await?;

    let salt = plan.entropy.first_chunk().expect("there are 16 bytes");
    let new = Layout {
        run: old.run + 1,
        salt: u64::from_le_bytes(*salt),
        cores: plan.cores,
        journal_bytes: plan.journal_bytes,
        ..old
    };
    let mut shards = write_shards(disk, &paths, &new, logs).await?;
    Ledger::create(disk, &paths.layout(), &new).await?;
    remove_old_runs(disk, &paths, &new).await?;
    for shard in &mut shards {
        shard.geometry.begin(disk, &paths).await?;
        let journal_start = Address::FIRST;
        let begun = [Change::Checkpoint { journal_start }];
        shard.manifest.append(disk, &begun).await?;
    }

    // Damage that the manifest does not record is looked for afresh at each start, so putting a
    // missing file back is enough to mend it.
    for finding in &recovery.findings {
        if let Finding::Offline { log, damage, .. } = finding {
            let states = shards
                .iter_mut()
                .filter_map(|shard| shard.logs.get_mut(log));
            states.for_each(|state| state.damage = Some(damage.clone()));
        }
    }
    Ok(Recovered {
        shards,
        findings: recovery.findings,
    })
}

struct Recovery<'a> {
    disk: &'a Disk,
    paths: &'a Paths,
    now: Timestamp,
    lost_journal: LostJournal,
    /// The names in the data directory.
    present: HashSet<String>,
    findings: Vec<Finding>,
}

impl Recovery<'_> {
    async fn read_layout(&self, directory_id: [u8; 16]) -> Result<Layout, OpenError> {
        let path = self.paths.layout();
        if let Some(reading) = Ledger::read(self.disk, &path).await? {
            return Ok(reading.state);
        }
        if let Some(entry) = self.present.iter().find(|name| is_log_data(name)) {
            return Err(OpenError::Foreign {
                path: self.paths.root().to_owned(),
                entry: entry.clone(),
            });
        }
        // This comes before any other file, so that data without a layout is never a mere crash.
        let layout = Layout {
            directory_id,
            ..Layout::default()
        };
        Ledger::create(self.disk, &path, &layout).await?;
        Ok(layout)
    }

    async fn recover_core(
        &mut self,
        layout: &Layout,
        core: u32,
        report: impl Fn(usize, usize),
    ) -> Result<BTreeMap<LogId, LogState>, OpenError> {
        let CoreFiles {
            mut manifest,
            torn_at,
            replay,
        } = CoreFiles::read(self.disk, self.paths, layout, core).await?;
        if !manifest.closed {
            self.report_journal(layout, core, &replay).await?;
        }
        let torn = torn_at.map(|(file, position)| Finding::TornFile { file, position });
        self.findings.extend(torn);
        for (topic, partition) in &manifest.doomed {
            let paths = self.paths.log(topic, *partition);
            self.disk.remove_directory(paths.directory()).await?;
        }

        // Records of a log that the manifest does not have are from before its deletion.
        let mut entries = journal::by_log(replay.entries);
        let count = manifest.logs.len();
        let recoveries =
            manifest
                .logs
                .iter_mut()
                .enumerate()
                .filter_map(|(index, (&id, state))| {
                    report(index.saturating_sub(LOGS_IN_FLIGHT_MAX), count);
                    let entries = entries.remove(&id).unwrap_or_default();
                    let name = log_name(&state.topic, id.partition);
                    let untouched = state.segments.is_empty()
                        && state.damage.is_none()
                        && !self.present.contains(&name);
                    let recovery = LogRecovery {
                        disk: self.disk,
                        root: self.paths,
                        run: layout.run + 1,
                        paths: self.paths.log(&state.topic, id.partition),
                        after_crash: !manifest.closed,
                        journal_damage: replay.damage.as_ref(),
                        now: self.now,
                        state,
                        id,
                    };
                    (!untouched || !entries.is_empty() || replay.damage.is_some())
                        .then(|| recovery.run(entries))
                });
        let findings = stream::iter(recoveries).buffered(LOGS_IN_FLIGHT_MAX);
        let findings: Vec<_> = findings.try_collect().await?;
        self.findings.extend(findings.into_iter().flatten());
        Ok(manifest.logs)
    }

    async fn report_journal(
        &mut self,
        layout: &Layout,
        core: u32,
        replay: &Replay,
    ) -> Result<(), OpenError> {
        let journal = self.paths.journal(core);
        self.findings.push(Finding::Replayed {
            journal: journal.clone(),
            records: replay.entries.len(),
        });
        if let groups @ 1.. = replay.groups_dropped {
            self.findings.push(Finding::TornJournal { journal, groups });
        }
        let Some(damage) = replay.damage.clone() else {
            return Ok(());
        };
        if damage.fault != Fault::Hole && self.lost_journal == LostJournal::Refuse {
            return Err(OpenError::JournalLost(damage));
        }
        let (origin, name) = (
            self.paths.journals(),
            format!("{core}.at-{}", damage.position),
        );
        let exhibit = Exhibit::create(self.disk, self.paths, layout.run + 1, &origin, &name);
        let mut exhibit = exhibit.await?;
        for block in &replay.damaged_blocks {
            exhibit.push(block.clone()).await?;
        }
        let kept = exhibit.finish().await?;
        self.findings.push(Finding::DamagedJournal { damage, kept });
        Ok(())
    }
}

/// Deals `logs` out in order, which spreads the partitions of each topic evenly. Kin go with the
/// log that they accompany, which comes before them.
async fn write_shards(
    disk: &Disk,
    paths: &Paths,
    layout: &Layout,
    logs: BTreeMap<LogId, LogState>,
) -> Result<Vec<Shard>, DiskError> {
    let mut manifests = Vec::from_iter((0..layout.cores).map(|_| Manifest::default()));
    let mut turns = (0..manifests.len()).cycle();
    for (id, state) in logs {
        let main = id.kin(0);
        let beside = manifests.iter().position(|it| it.logs.contains_key(&main));
        let core = beside.or_else(|| turns.next()).expect("there is a core");
        manifests[core].logs.insert(id, state);
    }
    disk.create_directory(&paths.journals()).await?;
    disk.create_directory(&paths.manifests()).await?;
    let mut shards = Vec::new();
    for (core, manifest) in (0..).zip(manifests) {
        let geometry = Geometry::new(layout, core);
        geometry.prepare(disk, paths).await?;
        shards.push(Shard {
            manifest: Ledger::create(disk, &paths.manifest(layout.run, core), &manifest).await?,
            logs: manifest.logs,
            paths: paths.clone(),
            cores: layout.cores,
            run: layout.run,
            geometry,
            core,
        });
    }
    disk.sync_directory(&paths.journals()).await?;
    Ok(shards)
}

async fn remove_old_runs(disk: &Disk, paths: &Paths, layout: &Layout) -> Result<(), DiskError> {
    let files_of = |core| [paths.journal(core), paths.manifest(layout.run, core)];
    let current: HashSet<_> = (0..layout.cores).flat_map(files_of).collect();
    for directory in [paths.journals(), paths.manifests()] {
        for entry in disk.list(&directory).await? {
            let path = directory.join(&entry.name);
            if !current.contains(&path) && entry.name.starts_with(|c: char| c.is_ascii_digit()) {
                disk.remove_file(&path).await?;
            }
        }
        disk.sync_directory(&directory).await?;
    }
    for core in 0..layout.cores {
        Geometry::new(layout, core).shrink(disk, paths).await?;
    }
    Ok(())
}
