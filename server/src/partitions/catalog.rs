//! The cluster's topics and nodes, and which core has each partition that is on this one.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::rc::Rc;
use std::sync::Arc;

use corewood_storage::{LogError, LogId};
use corewood_wire::{LeaderEpoch, TopicId};

use super::PartitionError;
use crate::cluster::policy::Policy;
use crate::cluster::topology::Topology;
use crate::cluster::{
    NodeId, Partition, QueueOverrides, QueueSettings, Roster, Side, Topic, TopicName, TopicSettings,
};
use crate::runtime::CoreId;

/// A topic, as this node serves it.
#[derive(Debug)]
pub(crate) struct Hosted {
    pub topic: Arc<Topic>,
    pub settings: TopicSettings,
    pub(super) me: NodeId,
    /// By partition, for those of which this node has a replica.
    pub(super) cores: Vec<Option<CoreId>>,
}

/// A replica on this node, and where it is.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Target {
    pub log: LogId,
    pub core: CoreId,
    pub leader_epoch: LeaderEpoch,
}

impl Hosted {
    pub(crate) fn replica(&self, partition: i32) -> Option<Target> {
        let topic = self.topic.id;
        Some(Target {
            leader_epoch: self.topic.partition(partition)?.leader_epoch,
            log: LogId { topic, partition },
            core: self.cores[partition as usize]?,
        })
    }

    pub(crate) fn replicas(&self) -> impl Iterator<Item = Target> {
        (0..self.cores.len() as i32).filter_map(|partition| self.replica(partition))
    }

    /// The replica, if it is the leader.
    pub(crate) fn target(&self, partition: i32) -> Result<Target, PartitionError> {
        let leader = self
            .topic
            .partition(partition)
            .ok_or(LogError::Unknown)?
            .leader;
        let target = self.replica(partition).filter(|_| leader == Some(self.me));
        target.ok_or(PartitionError::NotLeader)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Catalog {
    pub roster: Arc<Roster>,
    /// Counts the topics that have been created, grown or deleted.
    pub shape: u64,
    pub queues: QueueOverrides,
    pub policy: Arc<Policy>,
    /// A message that is being routed keeps the one that it began with.
    pub topology: Rc<Topology>,
    by_name: BTreeMap<TopicName, Arc<Hosted>>,
    by_id: HashMap<TopicId, Arc<Hosted>>,
}

impl Catalog {
    pub(crate) fn by_name(&self, name: &str) -> Option<&Arc<Hosted>> {
        self.by_name.get(name)
    }

    pub(crate) fn by_id(&self, id: TopicId) -> Option<&Arc<Hosted>> {
        self.by_id.get(&id)
    }

    /// In the order of their names.
    pub(crate) fn topics(&self) -> impl Iterator<Item = &Arc<Hosted>> {
        self.by_name.values()
    }

    /// Those that clients find without asking for them by name. A pattern must not match a side.
    pub(crate) fn listed(&self) -> impl Iterator<Item = &Arc<Hosted>> {
        self.listed_after("")
    }

    pub(crate) fn listed_after(&self, name: &str) -> impl Iterator<Item = &Arc<Hosted>> + use<'_> {
        let later = self
            .by_name
            .range::<str, _>((Bound::Excluded(name), Bound::Unbounded));
        later.filter(|it| it.0.side().is_none()).map(|it| it.1)
    }

    /// The topics that have `side`.
    pub(crate) fn with_side(&self, side: Side) -> impl Iterator<Item = &Arc<Hosted>> {
        let later = self
            .by_name
            .range::<str, _>((Bound::Included(side.prefix()), Bound::Unbounded));
        let sides = later.take_while(move |it| it.0.side() == Some(side));
        sides.filter_map(|it| self.by_id(it.1.topic.id.kin(0)))
    }

    /// The replica, if it is the leader.
    pub(crate) fn target(&self, log: LogId) -> Result<Target, PartitionError> {
        self.by_id(log.topic)
            .ok_or(LogError::Unknown)?
            .target(log.partition)
    }

    pub(crate) fn queue_settings(&self, queue: &str) -> QueueSettings {
        QueueSettings::in_force(self.queues.get(queue).map(|it| &**it))
    }
    /// Where to send clients. A node that is cut off cannot say, but for what it has alone.
    pub(crate) fn leader_of(&self, partition: &Partition) -> Option<NodeId> {
        let is_in_doubt = self.roster.is_cut_off && partition.replicas.len() > 1;
        partition
            .leader
            .filter(|&it| !is_in_doubt || it != self.roster.me)
    }

    /// As [`Self::leader_of`]. The outer `None` is for a log that does not exist.
    pub(crate) fn leader_of_log(&self, log: LogId) -> Option<Option<NodeId>> {
        let topic = &self.by_id(log.topic)?.topic;
        Some(self.leader_of(topic.partition(log.partition)?))
    }

    pub(super) fn insert(&mut self, hosted: Arc<Hosted>) {
        let old = self.by_id.insert(hosted.topic.id, hosted.clone());
        self.shape += u64::from(old.is_none_or(|old| old.cores.len() != hosted.cores.len()));
        self.by_name.insert(hosted.topic.name.clone(), hosted);
    }

    pub(super) fn remove(&mut self, id: TopicId) {
        if let Some(hosted) = self.by_id.remove(&id) {
            self.shape += 1;
            self.by_name.remove(&hosted.topic.name);
        }
    }
}
