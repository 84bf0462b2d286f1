//! What the `metadata` file holds: who this node is, its vote, a snapshot and the entries since.

use std::collections::{BTreeSet, VecDeque};
use std::path::Path;
use std::sync::Arc;

use corewood_storage::{Disk, Ledger, OpenError, Recorded};
use openraft::{CommittedLeaderId, EntryPayload, Membership, StoredMembership, Vote};
use serde::{Deserialize, Serialize};

use super::{Entry, EntryId, Member, SnapshotMeta};
use crate::cluster::metadata::{Incarnation, Metadata};
use crate::cluster::peers::ClusterName;

pub(in crate::cluster) const FILE_NAME: &str = "metadata";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub member: Member,
    /// `None` until it has founded a cluster or been admitted to one.
    pub cluster: Option<ClusterName>,
    pub is_founder: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub meta: SnapshotMeta,
    /// A [`Metadata`].
    pub bytes: Arc<[u8]>,
}

/// These are stored, so their fields never change and new ones go at the end.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Change {
    Identify(Identity),
    Vote(Vote<Member>),
    Append(Vec<Entry>),
    /// The entries from this index on are gone.
    Truncate(u64),
    /// So are those up to and including this one.
    Purge(EntryId),
    Snapshot(Snapshot),
    /// This run has stopped, with all on disk that it had taken.
    Close(Incarnation),
}

#[derive(Debug, Default)]
pub(crate) struct Archive {
    pub(in crate::cluster) identity: Option<Identity>,
    pub(super) vote: Option<Vote<Member>>,
    pub(super) snapshot: Option<Snapshot>,
    pub(super) purged: Option<EntryId>,
    pub(super) entries: VecDeque<Entry>,
    pub(in crate::cluster) closed: Option<Incarnation>,
    /// The file ended in an entry that was unfinished, or has been damaged.
    pub(in crate::cluster) was_torn: bool,
}

impl Snapshot {
    pub(super) fn of(metadata: &Metadata, meta: SnapshotMeta) -> Self {
        let bytes = postcard::to_stdvec(metadata).expect("metadata is plain data");
        let bytes = bytes.into();
        Self { meta, bytes }
    }

    pub(super) fn metadata(&self) -> postcard::Result<Metadata> {
        postcard::from_bytes(&self.bytes)
    }
}

impl Archive {
    /// Reads the file in `directory`, if there is one. It writes nothing.
    pub(crate) async fn read(disk: &Disk, directory: &Path) -> Result<Self, OpenError> {
        let path = directory.join(FILE_NAME);
        let Some(reading) = Ledger::<Self>::read(disk, &path).await? else {
            return Ok(Self::default());
        };
        if reading.torn_at.is_some() {
            tracing::warn!(
                "dropped an unfinished change at the end of {path:?}; it had not been \
                 acknowledged, unless the disk has damaged it since"
            );
        }
        Ok(Self {
            was_torn: reading.torn_at.is_some(),
            ..reading.state
        })
    }

    pub(in crate::cluster) fn last_entry(&self) -> Option<EntryId> {
        self.entries
            .back()
            .map(|entry| entry.log_id)
            .or(self.purged)
    }

    /// The state of the snapshot.
    pub(super) fn metadata(&self) -> Metadata {
        let decoded = self.snapshot.as_ref().map(Snapshot::metadata).transpose();
        decoded
            .expect("it was checked when it came")
            .unwrap_or_default()
    }

    /// Takes every entry for committed, and makes this node the only voter of the cluster's next
    /// generation. Gives how many partitions may have lost records by that.
    pub(in crate::cluster) fn promote(&mut self) -> Option<usize> {
        let (last, mut metadata) = (self.last_entry()?, self.metadata());
        let identity = self.identity.as_mut()?;
        let (member, cluster) = (identity.member, identity.cluster.as_mut()?);
        cluster.generation += 1;
        cluster.promoted = member.disk;

        let applied = self.snapshot.as_ref().and_then(|it| it.meta.last_log_id);
        for entry in self.entries.drain(..) {
            if let EntryPayload::Normal(command) = entry.payload
                && Some(entry.log_id) > applied
            {
                // It is refused here as it was everywhere.
                let _ = metadata.apply(command);
            }
        }
        let unclean = metadata.promote(member.node);
        let term = self.vote.map_or(0, |vote| vote.leader_id.term) + 1;
        let id = EntryId::new(CommittedLeaderId::new(term, member), last.index + 1);
        let membership = Membership::new(vec![BTreeSet::from([member])], ());
        let meta = SnapshotMeta {
            last_log_id: Some(id),
            last_membership: StoredMembership::new(Some(id), membership),
            snapshot_id: id.to_string(),
        };
        self.snapshot = Some(Snapshot::of(&metadata, meta));
        (self.vote, self.purged) = (Some(Vote::new(term, member)), Some(id));
        Some(unclean)
    }
}

impl Recorded for Archive {
    type Change = Change;

    fn apply(&mut self, change: Change) {
        let count_before = |index| self.entries.partition_point(|it| it.log_id.index < index);
        match change {
            Change::Identify(identity) => self.identity = Some(identity),
            Change::Vote(vote) => self.vote = Some(vote),
            Change::Append(entries) => self.entries.extend(entries),
            Change::Truncate(index) => self.entries.truncate(count_before(index)),
            Change::Purge(last) => {
                self.entries
                    .drain(..count_before(last.index.saturating_add(1)));
                self.purged = Some(last);
            }
            Change::Snapshot(snapshot) => self.snapshot = Some(snapshot),
            Change::Close(run) => self.closed = Some(run),
        }
    }

    fn snapshot(&self) -> Vec<Change> {
        let changes = [
            self.identity.map(Change::Identify),
            self.vote.map(Change::Vote),
            self.snapshot.clone().map(Change::Snapshot),
            self.purged.map(Change::Purge),
            self.closed.map(Change::Close),
            Some(Change::Append(self.entries.iter().cloned().collect())),
        ];
        changes.into_iter().flatten().collect()
    }

    fn is_possible(&self) -> bool {
        self.identity.is_some() && self.snapshot.iter().all(|it| it.metadata().is_ok())
    }
}
