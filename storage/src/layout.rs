//! Where things are in a data directory.
//!
//! ```text
//! layout                             the format version, and which run's files count
//! journal/<core>
//! manifest/<run>-<core>
//! <topic>-<partition>/<offset>.log
//! <topic>-<partition>/<offset>.index
//! <topic>-<partition>/<offset>.<revision>.draft   while compaction writes it
//! ```
//!
//! Only a log's directory ends in a dash and digits, so no topic can collide with another name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use corewood_wire::Offset;
use serde::{Deserialize, Serialize};

use crate::LogId;
use crate::ledger::Recorded;
use crate::segment::Segment;
use crate::types::COUNT_MAX;

/// A file with this name and text asks the server to go on without the other nodes of its cluster.
pub const PROMOTION_FILE: &str = "promote";
pub const PROMOTION_TEXT: &str = "Corewood promotion, format 1\n";

pub(crate) const DRAFT_SUFFIX: &str = ".draft";
/// As many as Linux can have.
const CORES_MAX: u32 = 8192;
/// Far more than the setting allows.
const JOURNAL_BYTES_MAX: u64 = 1 << 40;

/// The root of a data directory. Each start of the server is a new run, which writes new
/// manifests for its own number of cores and then switches to them by replacing this.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Layout {
    /// Tells this directory from every other, a wiped successor included.
    pub directory_id: [u8; 16],
    pub run: u64,
    /// Random for each run. It marks the run's journal groups, so that neither the groups of an
    /// earlier run nor a record that imitates a group can pass for one.
    pub salt: u64,
    pub cores: u32,
    pub journal_bytes: u64,
}

impl Recorded for Layout {
    type Change = Self;

    fn apply(&mut self, change: Self) {
        *self = change;
    }

    fn snapshot(&self) -> Vec<Self> {
        vec![*self]
    }

    fn is_possible(&self) -> bool {
        self.run <= COUNT_MAX
            && (self.run == 0) == (self.cores == 0)
            && self.cores <= CORES_MAX
            && self.journal_bytes <= JOURNAL_BYTES_MAX
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Paths(Arc<Path>);

impl Paths {
    pub(crate) fn new(root: &Path) -> Self {
        Self(root.into())
    }

    pub(crate) fn root(&self) -> &Path {
        &self.0
    }

    pub(crate) fn layout(&self) -> PathBuf {
        self.0.join("layout")
    }

    pub(crate) fn journals(&self) -> PathBuf {
        self.0.join("journal")
    }

    pub(crate) fn journal(&self, core: u32) -> PathBuf {
        self.journals().join(core.to_string())
    }

    pub(crate) fn manifests(&self) -> PathBuf {
        self.0.join("manifest")
    }

    pub(crate) fn manifest(&self, run: u64, core: u32) -> PathBuf {
        self.manifests().join(format!("{run}-{core}"))
    }

    pub(crate) fn log(&self, topic: &str, partition: i32) -> LogPaths {
        // The caller has checked the name. This is what stands between a slip there and the
        // rest of the filesystem.
        assert!(is_component(topic), "a topic's name is one path component");
        LogPaths(self.0.join(log_name(topic, partition)))
    }

    /// Where a directory is moved that is in the way of the new log `id`.
    pub(crate) fn stray(&self, id: LogId) -> PathBuf {
        self.0.join(format!("{}-{}.stray", id.topic, id.partition))
    }
}

/// The name of a log's directory.
pub(crate) fn log_name(topic: &str, partition: i32) -> String {
    format!("{topic}-{partition}")
}

/// The path from a data directory to its segment or journal `file`, wherever that directory is or
/// was. Each is one directory down, and both names are text.
pub(crate) fn within_root(file: &Path) -> PathBuf {
    let directory = file.parent().and_then(Path::file_name);
    directory.into_iter().chain(file.file_name()).collect()
}

/// Whether a log of `topic` has its directory directly in the root.
pub(crate) fn is_component(topic: &str) -> bool {
    !topic.contains('/')
}

/// Whether `name`, in a directory without a layout file, shows that a log server has been there.
pub(crate) fn is_log_data(name: &str) -> bool {
    let numbered = name.rsplit_once('-');
    matches!(name, "journal" | "manifest" | "meta.properties")
        || numbered.is_some_and(|(_, partition)| partition.parse::<u32>().is_ok())
}

/// The directory of one log.
#[derive(Debug, Clone)]
pub(crate) struct LogPaths(PathBuf);

impl LogPaths {
    pub(crate) fn directory(&self) -> &Path {
        &self.0
    }

    pub(crate) fn segment(&self, base_offset: Offset) -> PathBuf {
        self.0.join(format!("{:020}.log", base_offset.0))
    }

    pub(crate) fn index(&self, base_offset: Offset) -> PathBuf {
        self.0.join(format!("{:020}.index", base_offset.0))
    }

    /// Where `segment` is written before it replaces the revision before it.
    pub(crate) fn draft(&self, segment: &Segment) -> PathBuf {
        let (base_offset, revision) = (segment.base_offset.0, segment.revision);
        self.0
            .join(format!("{base_offset:020}.{revision}{DRAFT_SUFFIX}"))
    }
}

/// Splits the name of a segment's file into its base offset and its extension.
pub(crate) fn parse_segment_name(name: &str) -> Option<(Offset, &str)> {
    let (digits, extension) = name.split_once('.').filter(|parts| parts.0.len() == 20)?;
    Some((Offset(digits.parse().ok()?), extension))
}
