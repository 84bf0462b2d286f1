//! The metadata as Raft's state machine. It lives in memory, and is stored only in snapshots.

use std::cell::{Ref, RefCell};
use std::collections::BTreeSet;
use std::io::Cursor;
use std::rc::Rc;

use corewood_wire::TopicId;
use openraft::storage::RaftStateMachine;
use openraft::{EmptyNode, EntryPayload, RaftSnapshotBuilder, StorageIOError, StoredMembership};
use tokio::sync::watch;

use super::archive::{Change, Snapshot};
use super::{Entry, EntryId, LogStore, Member, SnapshotMeta, StorageError, Types};
use crate::cluster::metadata::{Conflict, Metadata};

type Membership = StoredMembership<Member, EmptyNode>;

#[derive(Clone)]
pub(in crate::cluster) struct Machine(Rc<Shared>);

struct Shared {
    log: LogStore,
    metadata: RefCell<Metadata>,
    membership: RefCell<Membership>,
    applied: watch::Sender<Option<EntryId>>,
}

impl Machine {
    pub(in crate::cluster) fn new(log: LogStore) -> Self {
        let machine = Self(Rc::new(Shared {
            metadata: RefCell::default(),
            membership: RefCell::default(),
            applied: watch::Sender::default(),
            log: log.clone(),
        }));
        let archive = log.archive();
        if let Some(snapshot) = &archive.snapshot {
            machine.adopt(archive.metadata(), &snapshot.meta);
        }
        machine
    }

    pub(in crate::cluster) fn metadata(&self) -> Ref<'_, Metadata> {
        self.0.metadata.borrow()
    }

    pub(in crate::cluster) fn take_touched(&self) -> BTreeSet<TopicId> {
        self.0.metadata.borrow_mut().take_touched()
    }

    pub(in crate::cluster) fn take_ended_queues(&self) -> Vec<crate::cluster::topology::QueueId> {
        self.0.metadata.borrow_mut().take_ended_queues()
    }

    pub(in crate::cluster) fn has_member(&self, member: Member) -> bool {
        self.0.membership.borrow().nodes().any(|it| *it.0 == member)
    }

    /// Gives the last entry that [`Self::metadata`] reflects.
    pub(in crate::cluster) fn applied(&self) -> watch::Receiver<Option<EntryId>> {
        self.0.applied.subscribe()
    }

    fn adopt(&self, metadata: Metadata, meta: &SnapshotMeta) {
        self.0.metadata.borrow_mut().replace(metadata);
        self.0.membership.replace(meta.last_membership.clone());
        self.0.applied.send_replace(meta.last_log_id);
    }
}

impl From<Snapshot> for openraft::Snapshot<Types> {
    fn from(Snapshot { meta, bytes }: Snapshot) -> Self {
        let snapshot = Box::new(Cursor::new(bytes.to_vec()));
        Self { meta, snapshot }
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    async fn build_snapshot(&mut self) -> Result<openraft::Snapshot<Types>, StorageError> {
        let last_log_id = *self.0.applied.borrow();
        let meta = SnapshotMeta {
            last_membership: self.0.membership.borrow().clone(),
            snapshot_id: format!("{last_log_id:?}"),
            last_log_id,
        };
        let snapshot = Snapshot::of(&self.metadata(), meta);
        self.0
            .log
            .record(Change::Snapshot(snapshot.clone()))
            .await?;
        Ok(snapshot.into())
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> Result<(Option<EntryId>, Membership), StorageError> {
        Ok((*self.0.applied.borrow(), self.0.membership.borrow().clone()))
    }

    async fn apply<I: IntoIterator<Item = Entry>>(
        &mut self,
        entries: I,
    ) -> Result<Vec<Result<(), Conflict>>, StorageError> {
        let apply = |Entry { log_id, payload }| {
            self.0.applied.send_replace(Some(log_id));
            match payload {
                EntryPayload::Normal(command) => self.0.metadata.borrow_mut().apply(command)?,
                EntryPayload::Membership(new) => {
                    self.0
                        .membership
                        .replace(Membership::new(Some(log_id), new));
                }
                EntryPayload::Blank => {}
            }
            Ok(())
        };
        Ok(entries.into_iter().map(apply).collect())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn begin_receiving_snapshot(&mut self) -> Result<Box<Cursor<Vec<u8>>>, StorageError> {
        Ok(Box::default())
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMeta,
        bytes: Box<Cursor<Vec<u8>>>,
    ) -> Result<(), StorageError> {
        let snapshot = Snapshot {
            meta: meta.clone(),
            bytes: bytes.into_inner().into(),
        };
        let metadata = snapshot.metadata();
        let metadata = metadata.map_err(|error| StorageIOError::read_snapshot(None, &error))?;
        self.0.log.record(Change::Snapshot(snapshot)).await?;
        self.adopt(metadata, meta);
        Ok(())
    }

    async fn get_current_snapshot(
        &mut self,
    ) -> Result<Option<openraft::Snapshot<Types>>, StorageError> {
        Ok(self.0.log.archive().snapshot.clone().map(Into::into))
    }
}
