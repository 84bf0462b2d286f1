//! Opening the data directory: the back end, recovery and the metadata.

use corewood_storage::{
    BackEndKind, DirectoryLock, Finding, Progress, RunPlan, Shard, recover_reporting,
};

use super::DaemonError;
use crate::cluster::Archive;
use crate::runtime;
use crate::settings::{IoChoice, Settings};

const UNUSED_JOURNAL_BYTES: u64 = 1 << 20;

pub(super) fn choose_back_end(
    choice: IoChoice,
    lock: &DirectoryLock,
) -> Result<BackEndKind, DaemonError> {
    if choice == IoChoice::Portable {
        return Ok(BackEndKind::Portable);
    }
    match BackEndKind::probe_uring(lock) {
        Ok(()) => Ok(BackEndKind::Uring),
        Err(refusal) if choice == IoChoice::Uring => Err(refusal.into()),
        Err(refusal) => {
            tracing::warn!("using the portable back end, as durable but slower: {refusal}");
            Ok(BackEndKind::Portable)
        }
    }
}

pub(super) fn open(
    lock: &DirectoryLock,
    back_end: BackEndKind,
    settings: &Settings,
    cores: usize,
    report: &dyn Fn(Progress),
) -> Result<(Vec<Shard>, Archive), DaemonError> {
    let plan = RunPlan {
        cores: cores as u32,
        journal_bytes: match settings.metadata_only {
            true => UNUSED_JOURNAL_BYTES,
            false => settings.journal_size,
        },
        entropy: runtime::random_bytes(),
        now: runtime::now(),
    };
    back_end.run(lock, async |disk| {
        let archive = Archive::read(&disk, lock.path()).await?;
        let recovered = recover_reporting(&disk, lock.path(), plan, report).await?;
        for finding in &recovered.findings {
            match finding {
                Finding::Replayed { .. } => tracing::info!("{finding}"),
                Finding::Offline { .. } => tracing::error!("{finding}"),
                _ => tracing::warn!("{finding}"),
            }
        }
        Ok((recovered.shards, archive))
    })?
}
