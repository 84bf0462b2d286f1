//! Corewood's storage engine. It knows logs and batches, and no socket or request.
//!
//! [`recover`] brings a data directory back to a known state and divides its logs into one
//! [`Shard`] per core. Each core turns its shard into a [`Store`], which appends and reads.
//!
//! The rules that decide things are free of I/O: `log`, `segment`, `manifest`, `retention`,
//! `compaction` and the journal's cursor. `store` and `recovery` drive them over a [`Disk`], real
//! or simulated.

mod buffer;
mod compaction;
mod config;
mod disk;
mod draft;
mod error;
mod index;
mod journal;
mod layout;
mod ledger;
mod log;
mod manifest;
pub mod offline;
mod quarantine;
mod recovery;
mod retention;
mod scan;
mod segment;
mod store;
mod sys;
mod types;

pub use compaction::Compaction;
pub use config::{AppendRules, StoreConfig, Suspicion};
pub use disk::{BackEndKind, DirectoryLock, Disk, Faults, File, SimulatedDisk, UringRefused};
pub use error::{Damage, DiskError, Fault, LogError, OpenError, ProducerError};
pub use layout::{PROMOTION_FILE, PROMOTION_TEXT};
pub use ledger::{Ledger, Reading, Recorded};
pub use log::{Aborted, Appended, Ended, ProducerStatus, ReadLimit};
pub use recovery::{Finding, Progress, Recovered, RunPlan, Shard, recover, recover_reporting};
pub use retention::Retention;
pub use store::{Batches, Bounds, Ends, FileRange, Isolation, Read, Store};
pub use types::{BLOCK_BYTES, LogId, Position};

/// The version that every file of ours carries. A file with a higher one is refused.
pub const FORMAT_VERSION: u16 = 1;
