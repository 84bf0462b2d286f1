//! The requests of one node to another.
//!
//! Within a version of the protocol no field changes, and new kinds go at the end.

use openraft::error::InstallSnapshotError;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, InstallSnapshotRequest, InstallSnapshotResponse,
    VoteRequest, VoteResponse,
};
use serde::{Deserialize, Serialize};

use crate::cluster::consensus::{Member, Types};
use crate::cluster::liveness::Pulse;
use crate::cluster::metadata::{Command, Conflict, DiskId};
use crate::cluster::{Incarnation, NodeId, Purpose};

/// Which cluster a node belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ClusterName {
    pub id: [u8; 16],
    /// How often an operator has promoted a survivor, and the last such.
    pub generation: u32,
    pub promoted: DiskId,
}

/// Comes with every request and every response.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Sender {
    pub cluster: Option<ClusterName>,
    pub member: Member,
    pub incarnation: Incarnation,
    pub address: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Call {
    pub sender: Sender,
    /// Whom it is for: this node and, if the caller cares, this data directory.
    pub node: NodeId,
    pub disk: Option<DiskId>,
    pub request: Request,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    Pulse,
    /// To the controller: send me the metadata.
    Join,
    /// To the controller.
    Propose(Command),
    /// It is answered once the node's cores have followed the metadata up to this index.
    Await(u64),
    /// Once this is answered, the connection goes to a core.
    Link(Purpose),
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Member>),
    Snapshot(InstallSnapshotRequest<Types>),
    /// From a service to its like on the other node, which knows what the bytes mean.
    Errand(Vec<u8>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Response {
    Refused(Refusal),
    Done,
    /// With the controller that the node knows, and its address.
    Pulse(Pulse, Option<(NodeId, String)>),
    /// The index of the command's entry.
    Proposed(Result<u64, Conflict>),
    Append(AppendEntriesResponse<Member>),
    Vote(VoteResponse<Member>),
    Snapshot(Result<InstallSnapshotResponse<Member>, InstallSnapshotError>),
    Errand(Vec<u8>),
}

/// Each is worded for the log of the node that was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error(
        "it belongs to another cluster; check --peers, or start this node with an empty data \
         directory to join it"
    )]
    OtherCluster,
    #[error(
        "it has been promoted to go on without this node; start this one with an empty data \
         directory"
    )]
    Superseded,
    #[error(
        "this node has been removed from the cluster or replaced; to add it again, start it with \
         an empty data directory"
    )]
    Dismissed,
    #[error("another node is at its address; check --peers and --node-id")]
    Misdirected,
    #[error("it does not know this node; run `cwctl cluster add ID@HOST:PORT`")]
    Uninvited,
    #[error("a node with this one's id is running already; stop that, or choose another --node-id")]
    Duplicate,
    #[error("it cannot do that now")]
    Unavailable,
}

impl Call {
    /// Whether the node that is `own` may take this up.
    pub(crate) fn check(&self, own: &Sender) -> Result<(), Refusal> {
        let Member { node, disk } = own.member;
        if self.node != node || self.disk.is_some_and(|wanted| wanted != disk) {
            return Err(Refusal::Misdirected);
        }
        match (self.sender.cluster, own.cluster, &self.request) {
            (Some(theirs), Some(ours), _) if theirs == ours => Ok(()),
            (Some(theirs), Some(ours), _) => {
                match theirs.id == ours.id && theirs.generation < ours.generation {
                    true => Err(Refusal::Superseded),
                    false => Err(Refusal::OtherCluster),
                }
            }
            (_, _, Request::Pulse) | (None, Some(_), Request::Join) => Ok(()),
            _ => Err(Refusal::Unavailable),
        }
    }
}
