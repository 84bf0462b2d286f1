//! Raft's log and vote. Each change is on disk before anything can see it.

use std::cell::{Cell, Ref, RefCell};
use std::fmt::Debug;
use std::ops::RangeBounds;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use corewood_storage::{Disk, DiskError, Ledger, Recorded};
use openraft::storage::{LogFlushed, RaftLogStorage};
use openraft::{LogState, RaftLogReader, StorageIOError, Vote};
use tokio::sync::Mutex;

use super::archive::{Change, FILE_NAME};
use super::{Archive, Entry, EntryId, Identity, Member, StorageError, Types};
use crate::cluster::Incarnation;

/// A disk that takes longer over one write counts as hung.
const WRITE_TIME_MAX: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(in crate::cluster) struct LogStore(Rc<Shared>);

struct Shared {
    disk: Disk,
    ledger: Mutex<Ledger<Archive>>,
    archive: RefCell<Archive>,
    writing_since: Cell<Option<Instant>>,
    failure: RefCell<Option<DiskError>>,
}

impl LogStore {
    /// Writes the file afresh. `archive` has an identity.
    pub(in crate::cluster) async fn create(
        disk: Disk,
        directory: &Path,
        archive: Archive,
    ) -> Result<Self, DiskError> {
        let ledger = Ledger::create(&disk, &directory.join(FILE_NAME), &archive).await?;
        Ok(Self(Rc::new(Shared {
            ledger: ledger.into(),
            archive: archive.into(),
            writing_since: Cell::default(),
            failure: RefCell::default(),
            disk,
        })))
    }

    pub(in crate::cluster) fn archive(&self) -> Ref<'_, Archive> {
        self.0.archive.borrow()
    }

    pub(in crate::cluster) fn identity(&self) -> Identity {
        self.archive().identity.expect("it is made with one")
    }

    pub(in crate::cluster) fn failure(&self) -> Option<DiskError> {
        self.0.failure.borrow().clone()
    }

    pub(in crate::cluster) fn is_working(&self) -> bool {
        let since = self.0.writing_since.get();
        self.failure().is_none() && since.is_none_or(|since| since.elapsed() < WRITE_TIME_MAX)
    }

    pub(in crate::cluster) async fn identify(&self, identity: Identity) -> Result<(), DiskError> {
        self.write(Change::Identify(identity)).await
    }

    pub(in crate::cluster) async fn close(&self, run: Incarnation) -> Result<(), DiskError> {
        self.write(Change::Close(run)).await
    }

    /// A write that has failed is never tried again, nor is any other.
    async fn write(&self, change: Change) -> Result<(), DiskError> {
        let (shared, changes) = (&self.0, [change]);
        let mut ledger = shared.ledger.lock().await;
        self.failure().map_or(Ok(()), Err)?;
        shared.writing_since.set(Some(Instant::now()));
        if let Err(error) = ledger.append(&shared.disk, &changes).await {
            tracing::error!("{error}; topics cannot be changed until the server is restarted");
            return Err(shared.failure.borrow_mut().insert(error).clone());
        }
        shared.writing_since.set(None);
        let [change] = changes;
        shared.archive.borrow_mut().apply(change);
        Ok(())
    }

    pub(super) async fn record(&self, change: Change) -> Result<(), StorageError> {
        let written = self.write(change).await;
        Ok(written.map_err(|error| StorageIOError::write(&error))?)
    }
}

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug>(
        &mut self,
        range: R,
    ) -> Result<Vec<Entry>, StorageError> {
        let archive = self.archive();
        let entries = archive.entries.iter();
        let wanted = entries.filter(|entry| range.contains(&entry.log_id.index));
        Ok(wanted.cloned().collect())
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> Result<LogState<Types>, StorageError> {
        let archive = self.archive();
        Ok(LogState {
            last_purged_log_id: archive.purged,
            last_log_id: archive.last_entry(),
        })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote<Member>) -> Result<(), StorageError> {
        self.record(Change::Vote(*vote)).await
    }

    async fn read_vote(&mut self) -> Result<Option<Vote<Member>>, StorageError> {
        Ok(self.archive().vote)
    }

    async fn append<I: IntoIterator<Item = Entry>>(
        &mut self,
        entries: I,
        flushed: LogFlushed<Types>,
    ) -> Result<(), StorageError> {
        self.record(Change::Append(Vec::from_iter(entries))).await?;
        flushed.log_io_completed(Ok(()));
        Ok(())
    }

    async fn truncate(&mut self, first: EntryId) -> Result<(), StorageError> {
        self.record(Change::Truncate(first.index)).await
    }

    async fn purge(&mut self, last: EntryId) -> Result<(), StorageError> {
        self.record(Change::Purge(last)).await
    }
}
