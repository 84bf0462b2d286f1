//! Reading what one core of the last run has left.

use std::path::PathBuf;

use crate::Position;
use crate::disk::Disk;
use crate::error::{Damage, Fault, OpenError};
use crate::journal::{Geometry, Replay};
use crate::layout::{Layout, Paths};
use crate::ledger::Ledger;
use crate::manifest::Manifest;

#[derive(Debug)]
pub(crate) struct CoreFiles {
    pub manifest: Manifest,
    /// Where the manifest has an unfinished entry.
    pub torn_at: Option<(PathBuf, Position)>,
    pub replay: Replay,
}

impl CoreFiles {
    pub(crate) async fn read(
        disk: &Disk,
        paths: &Paths,
        layout: &Layout,
        core: u32,
    ) -> Result<Self, OpenError> {
        let path = paths.manifest(layout.run, core);
        let Some(reading) = Ledger::<Manifest>::read(disk, &path).await? else {
            return Err(Damage::whole_file(path, Fault::Missing).into());
        };
        let (mut manifest, geometry) = (reading.state, Geometry::new(layout, core));
        manifest.locate_damage(paths);
        let replay = match manifest.closed {
            true => Replay::default(),
            false => Replay::read(disk, paths, &geometry, manifest.journal_start).await?,
        };
        // A torn last entry is harmless unless something was done on the strength of it.
        if replay.manifest_sequence > reading.sequence {
            let (expected, found) = (replay.manifest_sequence, reading.sequence);
            return Err(Damage::whole_file(path, Fault::Behind { expected, found }).into());
        }
        Ok(Self {
            torn_at: reading.torn_at.map(|position| (path, position)),
            manifest,
            replay,
        })
    }
}
