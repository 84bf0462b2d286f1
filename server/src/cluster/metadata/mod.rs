//! The metadata state machine. It changes only by [`Command`]s, which carry everything that is
//! random or local, so every node that applies the same commands has the same state.

mod apply;
mod arrange;
mod command;
mod haste;
mod node;
mod partition;
pub(crate) mod policy;
mod side;
#[cfg(test)]
mod tests;
pub(crate) mod topology;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) use command::{Amendment, Command, Conflict, Rejection};
use corewood_storage::LogId;
use corewood_wire::TopicId;
pub(crate) use haste::Tip;
pub(crate) use node::{DiskId, Incarnation, Node, NodeId, Nodes, Registration, Standing};
pub(crate) use partition::Partition;
use serde::{Deserialize, Serialize};

use policy::Policy;
pub(crate) use side::Side;
use topology::{QueueId, Topology};

use super::{Overrides, QueueOverrides, TopicName};
use crate::settings::Replicas;

/// The most whose numbers fit in a directory's name beside the longest topic name.
pub(crate) const TOPIC_PARTITIONS_MAX: i32 = 100_000;
pub(super) const IN_SYNC_MIN: &str = "min.insync.replicas";

/// Whose settings they are. Those of a node or of the cluster are defaults for topics.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Scope {
    Topic(TopicId),
    Node(NodeId),
    Cluster,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Topic {
    pub id: TopicId,
    pub name: TopicName,
    pub overrides: Overrides,
    /// Every node that takes replicas is to have all of it.
    pub is_mirrored: bool,
    /// Its `min.insync.replicas`. Elections depend on it, so it changes in one step with them.
    pub in_sync_min: usize,
    pub partitions: Vec<Partition>,
}

impl Topic {
    pub(crate) fn logs(&self) -> impl Iterator<Item = (LogId, &Partition)> {
        let topic = self.id;
        let logs = (0..).map(move |partition| LogId { topic, partition });
        logs.zip(&self.partitions)
    }

    pub(crate) fn partition(&self, index: i32) -> Option<&Partition> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    /// The fewest replicas that its own settings allow.
    pub(super) fn replicas_min(&self) -> usize {
        in_sync_min_of(&self.overrides).unwrap_or(1)
    }

    fn counted_partitions(&self) -> usize {
        self.partitions.len() * usize::from(!self.name.is_internal())
    }
}

pub(super) fn in_sync_min_of(overrides: &Overrides) -> Option<usize> {
    overrides.get(IN_SYNC_MIN)?.parse().ok()
}

/// This is stored as it is in snapshots, so its fields never change.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Metadata {
    nodes: Nodes,
    /// The nodes that may join, and their addresses.
    invited: BTreeMap<NodeId, String>,
    /// The data directories of nodes that were removed or replaced. They never come back.
    retired: BTreeSet<DiskId>,
    topics: BTreeMap<TopicId, Arc<Topic>>,
    names: BTreeMap<TopicName, TopicId>,
    /// Deleted topics, and the nodes that may still have their logs.
    deleted: BTreeMap<TopicId, BTreeSet<NodeId>>,
    defaults: BTreeMap<Scope, Overrides>,
    queues: QueueOverrides,
    /// Of the topics that are not internal.
    partition_count: usize,
    producer_ids_end: i64,
    policy: Arc<Policy>,
    topology: Topology,
    #[serde(skip)]
    ended_queues: Vec<QueueId>,
    /// The topics that have changed since this node last looked.
    #[serde(skip)]
    touched: BTreeSet<TopicId>,
}

impl Metadata {
    pub(crate) fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    pub(super) fn invited(&self) -> &BTreeMap<NodeId, String> {
        &self.invited
    }

    pub(super) fn is_retired(&self, disk: DiskId) -> bool {
        self.retired.contains(&disk)
    }

    pub(crate) fn is_registered(&self, node: NodeId, incarnation: Incarnation) -> bool {
        let node = self.nodes.get(&node);
        node.is_some_and(|it| it.registration.incarnation == incarnation)
    }

    pub(super) fn topics(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.topics.values()
    }

    pub(crate) fn topic(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.topics.get(&id)
    }

    pub(super) fn topic_named(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topic(*self.names.get(name)?)
    }

    pub(super) fn partitions(&self) -> impl Iterator<Item = (LogId, &Partition)> {
        self.topics().flat_map(|topic| topic.logs())
    }

    /// The deleted topics of which `node` has yet to say that its logs are gone.
    pub(super) fn to_purge(&self, node: NodeId) -> Vec<TopicId> {
        let deleted = self.deleted.iter().filter(|it| it.1.contains(&node));
        deleted.map(|(id, _)| *id).collect()
    }

    /// Whether `log` is, or was until lately, a partition of some topic.
    pub(super) fn accounts_for(&self, log: LogId) -> bool {
        let partition = self
            .topic(log.topic)
            .and_then(|it| it.partition(log.partition));
        partition.is_some() || self.deleted.contains_key(&log.topic)
    }

    pub(super) fn overrides(&self, scope: Scope) -> Overrides {
        let overrides = match scope {
            Scope::Topic(id) => self.topic(id).map(|topic| &topic.overrides),
            _ => self.defaults.get(&scope),
        };
        overrides.cloned().unwrap_or_default()
    }

    pub(super) fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }

    pub(super) fn queues(&self) -> &QueueOverrides {
        &self.queues
    }

    pub(super) fn data_nodes(&self) -> impl Iterator<Item = NodeId> {
        let nodes = self.nodes.iter().filter(|it| it.1.registration.holds_data);
        nodes.map(|(id, _)| *id)
    }

    /// The `min.insync.replicas` that applies if nobody has set it.
    pub(super) fn usual_in_sync_min(&self) -> usize {
        1 + usize::from(self.data_nodes().count() >= Replicas::USUAL)
    }

    pub(super) fn partition_count(&self) -> usize {
        self.partition_count
    }

    pub(super) fn producer_ids_end(&self) -> i64 {
        self.producer_ids_end
    }

    pub(super) fn take_touched(&mut self) -> BTreeSet<TopicId> {
        std::mem::take(&mut self.touched)
    }

    /// Becomes a snapshot's state, in which any topic may have changed.
    pub(super) fn replace(&mut self, mut new: Self) {
        new.touched = self.take_touched();
        let topics = self.topics.keys().chain(new.topics.keys());
        new.touched.extend(topics.chain(new.deleted.keys()));
        new.ended_queues = self.take_ended_queues();
        let queues = self.topology.queues().map(|it| it.id);
        new.ended_queues
            .extend(queues.filter(|&id| new.topology.queue(id).is_none()));
        *self = new;
    }
}
