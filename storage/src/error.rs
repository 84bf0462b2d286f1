//! What can go wrong, and what to do about it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use corewood_wire::batch::BatchError;
use corewood_wire::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, Sequence};
use serde::{Deserialize, Serialize};

use crate::Position;

/// A file operation failed.
#[derive(Debug, Clone, thiserror::Error)]
#[error("cannot {action} {path:?}: {cause}")]
pub struct DiskError {
    pub action: &'static str,
    pub path: Arc<Path>,
    pub cause: Arc<io::Error>,
}

impl DiskError {
    pub(crate) fn new(action: &'static str, path: impl Into<Arc<Path>>, cause: io::Error) -> Self {
        Self {
            action,
            path: path.into(),
            cause: Arc::new(cause),
        }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.cause.kind() == io::ErrorKind::NotFound
    }

    /// Whether this, from a read, is the device's word that the bytes are gone.
    pub(crate) fn is_bad_sector(&self) -> bool {
        self.cause.raw_os_error() == Some(libc::EIO)
    }
}

/// Bytes that were durable are not as they were written.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{file:?} is damaged at position {position}: {fault}")]
pub struct Damage {
    pub file: PathBuf,
    pub position: Position,
    pub fault: Fault,
}

impl Damage {
    pub(crate) fn whole_file(file: PathBuf, fault: Fault) -> Self {
        Self {
            file,
            position: Position::START,
            fault,
        }
    }

    /// What to give the repair tool: a segment's partition, or a journal's data directory.
    fn repair_path(&self) -> &Path {
        let levels = if self.file.extension().is_some() {
            1
        } else {
            2
        };
        self.file.ancestors().nth(levels).unwrap_or(&self.file)
    }
}

/// The kinds of damage. They are stored in the manifest, so new ones go at the end.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Fault {
    #[error("the file is missing")]
    Missing,
    #[error("the file ends here, but should reach position {expected}")]
    Short { expected: Position },
    #[error("{reason}")]
    Batch { reason: String },
    #[error("expected offset {expected}, found {found}")]
    Offset { expected: Offset, found: Offset },
    #[error("the batch headers up to here should have digest {expected:08x}, not {found:08x}")]
    Digest { expected: u32, found: u32 },
    #[error("this part is unreadable, though later writes show that it had been durable")]
    Hole,
    #[error("the contents are not in Corewood's format")]
    Malformed,
    #[error("its last entry is number {found}, but the journal had seen number {expected}")]
    Behind { expected: u64, found: u64 },
    #[error("expected leader epoch {expected}, found {found}")]
    Epoch {
        expected: LeaderEpoch,
        found: LeaderEpoch,
    },
    #[error("the index is missing, or does not match its segment")]
    Index,
    #[error("the device cannot read it")]
    Unreadable,
    #[error("its batches do not add up to what the manifest says of them")]
    Summary,
    #[error("it holds nothing of the last run, so it has been wiped or replaced")]
    Alien,
}

/// Why a data directory cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error("{0}; nothing was discarded: restore the data directory from a backup")]
    Damaged(#[from] Damage),
    #[error(
        "{0}; nothing was discarded: put the file back, or give up its records with \
         `cwctl segment repair {path:?}`",
        path = .0.repair_path()
    )]
    JournalLost(Damage),
    #[error("{path:?} is in use by another process; stop that one first")]
    Locked { path: PathBuf },
    #[error(
        "{path:?} has format version {found}, but this release reads versions up to {known}; \
         run a newer release"
    )]
    NewerFormat {
        path: PathBuf,
        found: u16,
        known: u16,
    },
    #[error(
        "{path:?} holds {entry:?} but no layout file, so it is another program's data or has lost \
         that file; use an empty directory, or restore this one from a backup"
    )]
    Foreign { path: PathBuf, entry: String },
}

/// Why an operation on one log failed.
#[derive(Debug, Clone, thiserror::Error)]
pub enum LogError {
    #[error("the partition does not exist")]
    Unknown,
    #[error("offset {offset} is outside the log, which runs from {start} to {end}")]
    OffsetOutOfRange {
        offset: Offset,
        start: Offset,
        end: Offset,
    },
    #[error(transparent)]
    Producer(#[from] ProducerError),
    #[error("a copy of offset {found} cannot follow a log that ends at {end}")]
    Misplaced { found: Offset, end: Offset },
    #[error("the disk is nearly full; writes resume once space is freed")]
    DiskFull,
    #[error("the partition's files are being changed; try again")]
    Busy,
    #[error("a stored batch cannot be read: {0}")]
    Unreadable(BatchError),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(
        "{0}; the partition is offline: stop the server and run `cwctl segment repair {path:?}`",
        path = .0.repair_path()
    )]
    Damaged(Arc<Damage>),
}

/// Why an idempotent producer's batch was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ProducerError {
    #[error("producer {producer} wrote with epoch {found}, but has moved on to epoch {current}")]
    Fenced {
        producer: ProducerId,
        current: ProducerEpoch,
        found: ProducerEpoch,
    },
    #[error("producer {producer} sent sequence {found}, but the next one is {expected}")]
    OutOfOrder {
        producer: ProducerId,
        expected: Sequence,
        found: Sequence,
    },
    #[error(
        "producer {producer} has to send sequence {found} again, after all that comes before it"
    )]
    Premature {
        producer: ProducerId,
        found: Sequence,
    },
    #[error(
        "{limit} producers have written to this core's partitions in the last few minutes; \
         reuse producers, or give the server more memory"
    )]
    TooMany { limit: usize },
    #[error(
        "this core's partitions hold {limit} aborted transactions; delete old records, or give the \
         server more memory"
    )]
    TooManyAborted { limit: usize },
}

/// Why reading a file that should be intact failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ScanError {
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    Damaged(#[from] Damage),
}
