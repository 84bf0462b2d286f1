//! Carrying out commands.

use std::ops::Range;
use std::sync::Arc;

use corewood_storage::LogId;
use corewood_wire::TopicId;

use super::partition::is_up;
use super::{
    Command, Conflict, Metadata, Node, NodeId, Partition, Registration, Scope, Standing, Topic,
    in_sync_min_of,
};
use crate::cluster::Overrides;

/// A promoted node may have missed reservations, but not this many.
const PRODUCER_IDS_SKIPPED: i64 = 1 << 32;

fn require(condition: bool) -> Result<(), Conflict> {
    condition.then_some(()).ok_or(Conflict::Outdated)
}

impl Metadata {
    pub(crate) fn apply(&mut self, command: Command) -> Result<(), Conflict> {
        match command {
            Command::Register(id, registration) => self.register(id, registration)?,
            Command::SetStanding(id, incarnation, standing) => {
                require(self.is_registered(id, incarnation))?;
                self.nodes.entry(id).and_modify(|it| it.standing = standing);
                self.review_queues();
                self.revise_all(|_| {});
            }
            Command::Invite(id, address) => {
                require(!self.nodes.contains_key(&id))?;
                self.invited.insert(id, address);
            }
            Command::Drain(id, is_draining) => {
                let node = self.nodes.get_mut(&id).ok_or(Conflict::Outdated)?;
                node.is_draining = is_draining;
            }
            Command::Remove(id) => self.remove(id)?,
            Command::CreateTopic { id, .. } if self.topics.contains_key(&id) => {}
            Command::CreateTopic {
                id,
                name,
                overrides,
                is_mirrored,
                replicas,
            } => {
                require(!self.names.contains_key(&name) && !self.deleted.contains_key(&id))?;
                self.check_nodes(&replicas)?;
                self.names.insert(name.clone(), id);
                let topic = Topic {
                    in_sync_min: self.in_sync_min(&overrides),
                    partitions: Vec::new(),
                    id,
                    name,
                    overrides,
                    is_mirrored,
                };
                self.topics.insert(id, topic.into());
                self.add_partitions(id, replicas);
            }
            Command::AddPartitions {
                topic,
                first,
                replicas,
            } => {
                let count = self.topic(topic).map(|topic| topic.partitions.len());
                require(count == Some(first as usize))?;
                self.check_nodes(&replicas)?;
                for id in self.sides_of(topic).into_iter().chain([topic]) {
                    self.add_partitions(id, replicas.clone());
                }
            }
            Command::DeleteTopic(id) => {
                for id in self.sides_of(id).into_iter().chain([id]) {
                    self.delete_topic(id);
                }
                self.remove_homeless(self.topology.queue_on(id).into_iter().cloned().collect());
            }
            Command::Arrange(edit, creation) => self.arrange(edit, creation)?,
            Command::AddSide(topic, side) => self.add_side(topic, side)?,
            Command::ConfigureQueue { queue, old, new } => {
                self.configure_queue(queue, &old, new)?
            }
            Command::EditPolicy { version, edits } => {
                require(version == self.policy.version())?;
                Arc::make_mut(&mut self.policy).edit(edits);
            }
            Command::Purged(node, topics) => self.forget_deleted(node, topics),
            Command::Configure { scope, old, new } => self.configure(scope, &old, new)?,
            Command::ReserveProducerIds(Range { start, end }) => {
                require(start >= self.producer_ids_end)?;
                self.producer_ids_end = end;
            }
            Command::Amend(amendments) => {
                for (log, amendment) in amendments {
                    self.revise(log, |partition, nodes| partition.amend(&amendment, nodes));
                    let main = self.main_of(log.topic).map_or(log.topic, |it| it.id);
                    let sides = self.sides_of(main);
                    for topic in sides.first().map(|_| main).into_iter().chain(sides) {
                        self.revise(LogId { topic, ..log }, |_, _| {});
                    }
                }
            }
        }
        Ok(())
    }

    /// Goes on without the other nodes, whose data directories may never be used again. Gives how
    /// many partitions may have lost records by that.
    pub(in crate::cluster) fn promote(&mut self, survivor: NodeId) -> usize {
        let mut others = Vec::new();
        for (&id, node) in self.nodes.iter_mut().filter(|it| *it.0 != survivor) {
            node.standing = Standing::Down;
            self.retired.insert(node.registration.disk);
            others.push(id);
        }
        let mut unclean = 0;
        self.revise_all(|partition| {
            others.iter().for_each(|&node| partition.write_off(node));
            if partition.replicas.contains(&survivor) && !partition.is_candidate(survivor) {
                partition.elect_uncleanly(survivor);
                unclean += 1;
            }
        });
        self.producer_ids_end += PRODUCER_IDS_SKIPPED;
        self.review_queues();
        unclean
    }

    fn register(&mut self, id: NodeId, registration: Registration) -> Result<(), Conflict> {
        require(!self.is_retired(registration.disk))?;
        if self.is_registered(id, registration.incarnation) {
            return Ok(());
        }
        let old = self.nodes.get(&id);
        let replaced = old.map(|old| old.registration.disk);
        let replaced = replaced.filter(|&disk| disk != registration.disk);
        let has_crashed = old.map(|old| old.registration.incarnation) != registration.closed;
        let node = Node {
            is_draining: old.is_some_and(|old| old.is_draining),
            standing: Standing::Up,
            registration,
        };
        self.nodes.insert(id, node);
        self.invited.remove(&id);
        self.retired.extend(replaced);
        self.review_queues();
        self.revise_all(|partition| match replaced {
            Some(_) => partition.write_off(id),
            None => partition.resume(id, has_crashed),
        });
        Ok(())
    }

    fn remove(&mut self, id: NodeId) -> Result<(), Conflict> {
        require(self.partitions().all(|it| !it.1.replicas.contains(&id)))?;
        self.invited.remove(&id);
        let removed = self.nodes.remove(&id);
        self.retired.extend(removed.map(|it| it.registration.disk));
        self.defaults.remove(&Scope::Node(id));
        self.review_queues();
        self.forget_deleted(id, self.to_purge(id));
        self.revise_all(|_| {});
        Ok(())
    }

    fn forget_deleted(&mut self, node: NodeId, topics: Vec<TopicId>) {
        for id in topics {
            let nodes = self.deleted.entry(id).or_default();
            nodes.remove(&node);
            if nodes.is_empty() {
                self.deleted.remove(&id);
            }
        }
    }

    fn check_nodes(&self, replicas: &[Vec<NodeId>]) -> Result<(), Conflict> {
        let mut nodes = replicas.iter().flatten();
        require(nodes.all(|node| self.nodes.contains_key(node)))
    }

    fn delete_topic(&mut self, id: TopicId) {
        if let Some(topic) = self.topics.remove(&id) {
            self.partition_count -= topic.counted_partitions();
            self.names.remove(&topic.name);
            self.deleted.insert(id, self.data_nodes().collect());
            self.touched.insert(id);
        }
    }

    fn configure_queue(
        &mut self,
        queue: Arc<str>,
        old: &Overrides,
        new: Overrides,
    ) -> Result<(), Conflict> {
        let current = self.queues.get(&queue).cloned().unwrap_or_default();
        require(*current == *old || *current == new)?;
        let queues = Arc::make_mut(&mut self.queues);
        match new.is_empty() {
            true => queues.remove(&queue),
            false => queues.insert(queue, new.into()),
        };
        Ok(())
    }

    pub(super) fn add_partitions(&mut self, id: TopicId, replicas: Vec<Vec<NodeId>>) {
        let topic = Arc::make_mut(self.topics.get_mut(&id).expect("it has been checked"));
        self.partition_count -= topic.counted_partitions();
        for mut partition in replicas.into_iter().map(Partition::new) {
            partition.review(&self.nodes, topic.in_sync_min);
            topic.partitions.push(partition);
        }
        self.partition_count += topic.counted_partitions();
        self.touched.insert(id);
    }

    fn configure(&mut self, scope: Scope, old: &Overrides, new: Overrides) -> Result<(), Conflict> {
        let current = self.overrides(scope);
        require(current == *old || current == new)?;
        let affected = match scope {
            Scope::Topic(id) => {
                let topic = self.topics.get_mut(&id).ok_or(Conflict::Outdated)?;
                Arc::make_mut(topic).overrides = new;
                [vec![id], self.sides_of(id)].concat()
            }
            _ => {
                self.defaults.insert(scope, new);
                self.topics.keys().copied().collect()
            }
        };
        for id in affected {
            self.touched.insert(id);
            self.revise_topic(id, &mut |_| {});
        }
        Ok(())
    }

    fn in_sync_min(&self, own: &Overrides) -> usize {
        let default = || in_sync_min_of(self.defaults.get(&Scope::Cluster)?);
        let given = in_sync_min_of(own).or_else(default);
        given.unwrap_or_else(|| self.usual_in_sync_min())
    }

    /// A side's id comes after that of its main topic, so it follows what that has become.
    fn revise_all(&mut self, mut change: impl FnMut(&mut Partition)) {
        for id in Vec::from_iter(self.topics.keys().copied()) {
            self.revise_topic(id, &mut change);
        }
    }

    pub(super) fn revise_topic(&mut self, id: TopicId, change: &mut impl FnMut(&mut Partition)) {
        let in_sync_min =
            self.in_sync_min(&self.main_of(id).unwrap_or(&self.topics[&id]).overrides);
        let topic = self.topics.get_mut(&id).expect("it was just seen");
        if topic.in_sync_min != in_sync_min {
            Arc::make_mut(topic).in_sync_min = in_sync_min;
            self.touched.insert(id);
        }
        for partition in 0..topic.partitions.len() as i32 {
            let topic = id;
            self.revise(LogId { topic, partition }, |it, _| change(it));
        }
    }

    /// The one way in which a partition changes. The cores share the topic, so it is copied only
    /// if there is a difference.
    fn revise(&mut self, log: LogId, change: impl FnOnce(&mut Partition, &super::Nodes)) {
        let main = self
            .main_of(log.topic)
            .and_then(|it| it.partition(log.partition).cloned());
        let Some(topic) = self.topics.get(&log.topic) else {
            return;
        };
        let Some(old) = topic.partition(log.partition) else {
            return;
        };
        let mut new = old.clone();
        change(&mut new, &self.nodes);
        main.inspect(|main| new.accompany(main));
        new.review(&self.nodes, topic.in_sync_min);
        if let Some(unready) = new.successor.filter(|&node| !self.has_sides_on(log, node)) {
            let mut others = new
                .in_sync
                .iter()
                .copied()
                .filter(|&node| new.leader != Some(node));
            let ready = others.find(|&node| self.has_sides_on(log, node));
            let can_stay = new.leader.is_some_and(|leader| is_up(&self.nodes, leader));
            new.successor = (!can_stay).then(|| ready.unwrap_or(unready));
        }
        if new != *old {
            new.version = old.version + 1;
            let topic = self.topics.get_mut(&log.topic).expect("it was just seen");
            Arc::make_mut(topic).partitions[log.partition as usize] = new;
            self.touched.insert(log.topic);
        }
    }
}
