//! The changes to the metadata, and why one may be refused.
//!
//! Commands are stored and sent between nodes, so their fields never change and new ones go at the
//! end. One whose outcome is unknown is sent again, so giving it twice must do no harm.

use std::ops::Range;
use std::sync::Arc;

use corewood_storage::LogId;
use corewood_wire::{Offset, TopicId};
use serde::{Deserialize, Serialize};

use super::policy::PolicyEdit;
use super::topology::TopologyEdit;
use super::{Incarnation, NodeId, Registration, Scope, Side, Standing, TOPIC_PARTITIONS_MAX, Tip};
use crate::cluster::{Overrides, TopicName};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Command {
    /// The node has started. A crash may have taken back batches that it had sent to others, so it
    /// leaves every in-sync set, and leads only in a new epoch.
    Register(NodeId, Registration),
    SetStanding(NodeId, Incarnation, Standing),
    /// A node with this id, at this address, may join.
    Invite(NodeId, String),
    Drain(NodeId, bool),
    Remove(NodeId),
    CreateTopic {
        id: TopicId,
        name: TopicName,
        overrides: Overrides,
        is_mirrored: bool,
        replicas: Vec<Vec<NodeId>>,
    },
    AddPartitions {
        topic: TopicId,
        /// The number of the first of them.
        first: i32,
        replicas: Vec<Vec<NodeId>>,
    },
    /// The topic is gone, and its logs are to be deleted.
    DeleteTopic(TopicId),
    /// The node has deleted its logs of these topics.
    Purged(NodeId, Vec<TopicId>),
    /// Replaces all the settings of the scope, unless another change has come between.
    Configure {
        scope: Scope,
        old: Overrides,
        new: Overrides,
    },
    /// Succeeds for one proposer only.
    ReserveProducerIds(Range<i64>),
    Amend(Vec<(LogId, Amendment)>),
    AddSide(TopicId, Side),
    /// As [`Command::Configure`].
    ConfigureQueue {
        queue: Arc<str>,
        old: Overrides,
        new: Overrides,
    },
    /// Only for that version of the policy, so that a late copy cannot bring back what was revoked.
    EditPolicy {
        version: u64,
        edits: Vec<PolicyEdit>,
    },
    /// With the [`Command::CreateTopic`] for a new queue that is to have a log of its own.
    Arrange(TopologyEdit, Option<Box<Command>>),
}

/// A change to one partition. It does nothing if it no longer fits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Amendment {
    /// From the leader.
    InSync {
        version: u64,
        leaving: Vec<NodeId>,
        joining: Vec<(NodeId, Incarnation)>,
    },
    /// From the leader, whose successor now has all of its log.
    Yield {
        version: u64,
    },
    /// From the leader, whose high watermark has come to stand still at `end`.
    Committed {
        version: u64,
        end: Offset,
    },
    /// From a replica that has found its copy damaged.
    Disqualify {
        version: u64,
        node: NodeId,
    },
    /// Has the leader hand over to the first replica.
    Prefer,
    ElectUncleanly(NodeId),
    Move(Vec<NodeId>),
    CancelMove,
    /// From the leader, before it first acknowledges from memory, and when it is done with that.
    Haste {
        version: u64,
        is_allowed: bool,
    },
    /// From a replica of a partition without a leader.
    Tip {
        version: u64,
        replica: (NodeId, Incarnation),
        tip: Tip,
    },
}

/// Why the state machine has not carried out a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Conflict {
    /// What it was planned on has changed.
    Outdated,
}

/// Why a change to the metadata is not allowed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("the topic name is not valid: {0}")]
    InvalidName(&'static str),
    #[error("Topic '{0}' already exists.")]
    TopicExists(TopicName),
    #[error("the topic does not exist")]
    UnknownTopic,
    #[error("the partition does not exist")]
    UnknownPartition,
    #[error("a topic has from 1 to {TOPIC_PARTITIONS_MAX} partitions")]
    InvalidPartitions,
    #[error("the topic has {0} partitions already; ask for a higher total, as none can be removed")]
    NotMorePartitions(i32),
    #[error("{0} is the server's own topic, and can only be read")]
    Internal(TopicName),
    #[error(
        "the server would have more than {0} partitions; delete topics or raise partitions-max"
    )]
    TooManyPartitions(usize),
    #[error("the replication factor must be from 1 to {0}, the number of nodes that take replicas")]
    InvalidReplicationFactor(usize),
    #[error("{0}")]
    InvalidAssignment(&'static str),
    #[error("{0}")]
    InvalidSetting(String),
    #[error("the cluster has no node {0}")]
    UnknownNode(NodeId),
    #[error("{0}")]
    InvalidMembership(String),
    #[error("the partition has that leader already")]
    ElectionNotNeeded,
    #[error("the preferred replica is not in sync")]
    PreferredNotInSync,
    #[error("no such replica is up")]
    NoReplicaUp,
    #[error("the partition is not being moved")]
    NotMoving,
    #[error("that would change the number of replicas, which the request forbids")]
    Resized,
    #[error("the cluster would have more than {0} {1}; delete some")]
    PolicyFull(usize, &'static str),
    #[error("that would change more than {0} users, ACLs or quotas at once; do it in parts")]
    TooManyEdits(usize),
    #[error("another change to queues, exchanges or bindings has come between; try again")]
    Outrun,
    #[error("the topic {0} is a queue's own, and so has one partition")]
    Owned(TopicName),
}
