//! `cwctl segment repair`.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use clap::Args;
use corewood_storage::offline::{self, Mended, OfflineError, Replicas};
use corewood_storage::{DirectoryLock, Disk, Finding};
use serde::Serialize;

use super::faults::{Fault, Faults, Kind};
use super::subject::{Subject, no_path, resolve};
use super::{Target, verify};
use crate::context::Context;
use crate::error::Error;
use crate::escape::escape;
use crate::position;
use crate::report::{note, optional};

#[derive(Debug, Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,

    /// Carry the plan out. Damaged bytes are kept in the data directory's quarantine folder
    #[arg(long)]
    apply: bool,

    /// Mend a replica from its own files, though other nodes have had copies. It may lose records
    #[arg(long)]
    alone: bool,
}

#[derive(Debug, Default, Serialize)]
struct Repair {
    applied: bool,
    actions: Vec<Action>,
}

/// A fault, which is dealt with as its kind calls for.
#[derive(Debug, Serialize)]
struct Action {
    #[serde(flatten)]
    fault: Fault,
    /// Where its bytes are now.
    quarantine: Option<String>,
    /// The server is to copy the partition from another node.
    from_replica: bool,
}

pub async fn run(context: &Context, arguments: Arguments) -> Result<(), Error> {
    let (path, disk) = (resolve(&arguments.target.path)?, Disk::portable());
    let Some(root) = offline::data_directory(&disk, &path).await else {
        // What is not even a segment deserves that message more.
        Subject::survey(disk, path.clone()).await?;
        return Err(OfflineError::NotVouched(path).into());
    };
    let _lock = DirectoryLock::acquire(&root)?;
    let mut subject = Subject::survey(disk.clone(), path.clone()).await?;
    let scope = match Faults::of(&subject.survey).has(Kind::Journal) {
        true => &root,
        false => offline::repair_scope(&path),
    };
    if scope != path {
        if scope == root {
            note("a journal serves many partitions, so the repair covers the whole data directory");
        }
        subject = Subject::survey(disk, scope.to_owned()).await?;
    }
    let faults = Faults::of(&subject.survey);
    if faults.has(Kind::Ledger) {
        faults.listed.iter().for_each(note);
        return subject.verdict(&faults);
    }
    if !subject.is_vouched() {
        return Err(OfflineError::NotVouched(path).into());
    }
    let replicas = if arguments.alone {
        Replicas::Ignore
    } else {
        Replicas::Trust
    };
    match arguments.apply {
        true => apply(context, &subject, &root, replicas).await,
        false => plan(context, &subject, replicas).await,
    }
}

async fn plan(context: &Context, subject: &Subject, replicas: Replicas) -> Result<(), Error> {
    let faults = verify::check(subject).await?.faults;
    let mut repair = Repair::default();
    let logs = subject
        .survey
        .logs
        .iter()
        .filter(|_| replicas == Replicas::Trust);
    let shared = logs.filter(|log| log.vouched.as_ref().is_some_and(|it| it.is_shared));
    let shared = HashSet::<&Path>::from_iter(shared.map(|log| log.directory.as_path()));
    for fault in faults.unfinished.into_iter().chain(faults.listed) {
        match fault
            .harmed_partition()
            .is_some_and(|it| shared.contains(it))
        {
            true => repair.refer(fault),
            false => repair.add(fault, None),
        }
    }
    context.show(&repair)?;
    match faults.count {
        0 => Ok(()),
        faults => Err(Error::Damaged {
            advice: "nothing was changed: add --apply to carry this plan out".to_owned(),
            faults,
        }),
    }
}

async fn apply(
    context: &Context,
    subject: &Subject,
    root: &Path,
    replicas: Replicas,
) -> Result<(), Error> {
    require_owner(root)?;
    let mut repair = Repair {
        applied: true,
        ..Default::default()
    };
    let progress = subject.progress();
    let report = |mended| match mended {
        Mended::Progress(bytes) => progress.inc(bytes),
        Mended::Index(flaw) => repair.add((&flaw).into(), None),
        Mended::Segment(flaw, kept) => {
            let (fault, file) = (Fault::from(&flaw), &flaw.damage.file);
            // At once, because a repair that is interrupted and run again does not meet it again.
            if let Some(offsets) = fault.offsets() {
                progress.suspend(|| note(format!("giving up {offsets} of {file:?}")));
            }
            repair.add(fault, Some(kept));
        }
        Mended::Online(partition, damage, end) => {
            repair.add(Fault::offline(&partition, &damage, end), None);
        }
        Mended::Referred(partition, damage, end) => {
            repair.refer(Fault::offline(&partition, &damage, end));
        }
        Mended::Recovery(Finding::DamagedJournal { damage, kept }) => {
            repair.add(Fault::new(Kind::Journal, &damage), Some(kept));
        }
        Mended::Recovery(finding) => progress.suspend(|| note(finding)),
    };
    let entropy = fastrand::u128(..).to_le_bytes();
    let now = position::now();
    let outcome =
        offline::repair(&subject.disk, &subject.path, replicas, entropy, now, report).await;
    progress.finish_and_clear();
    // Offsets that are gone have to be told of, even if the rest could not be finished.
    if outcome.is_ok() || !repair.actions.is_empty() {
        context.show(&repair)?;
    }
    Ok(outcome?)
}

/// A repair makes new files, which the server has to be able to write.
fn require_owner(root: &Path) -> Result<(), Error> {
    let path = root.join("layout");
    let metadata = fs::metadata(&path).map_err(no_path(&path))?;
    match metadata.uid() {
        owner if owner == rustix::process::geteuid().as_raw() => Ok(()),
        owner => Err(Error::NotOwner { owner }),
    }
}

impl Repair {
    fn add(&mut self, fault: Fault, kept: Option<PathBuf>) {
        let quarantine = kept.map(|path| path.to_string_lossy().into_owned());
        self.actions.push(Action {
            fault,
            quarantine,
            from_replica: false,
        });
    }

    fn refer(&mut self, fault: Fault) {
        self.actions.push(Action {
            fault,
            quarantine: None,
            from_replica: true,
        });
    }
}

impl Action {
    fn remedy(&self) -> String {
        let place = self.quarantine.as_deref().unwrap_or("quarantine");
        match self.fault.kind {
            _ if self.from_replica => "have the server copy the partition from another node when \
                it starts; if no other has it, repair again with --alone"
                .to_owned(),
            Kind::Segment => format!(
                "keep what is left of the bytes in {place}, and lose {}",
                self.fault.offsets().as_deref().unwrap_or("no offset")
            ),
            Kind::Journal => format!(
                "keep what is left of the damaged part in {place}, and lose the records that are \
                 in no segment"
            ),
            Kind::Index => "rebuild the index".to_owned(),
            Kind::Offline => format!(
                "bring the partition back online, to go on from offset {}",
                optional(self.fault.end_offset)
            ),
            Kind::Torn => "drop it, as the next start would".to_owned(),
            Kind::Ledger => unreachable!("a repair stops at a damaged ledger"),
        }
    }
}

impl Display for Repair {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.actions.is_empty() {
            return writeln!(formatter, "nothing needs repair");
        }
        let stage = if self.applied { "done" } else { "plan" };
        for action in &self.actions {
            let remedy = escape(&action.remedy());
            writeln!(formatter, "{}\n  {stage}: {remedy}", action.fault)?;
        }
        Ok(())
    }
}
