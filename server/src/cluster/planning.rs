//! From what a client wishes to the command that grants it, or to the reason why not.

use std::sync::Arc;

use corewood_wire::TopicId;

use super::arranging::QUEUE_LOG_SETTINGS;
use super::controller::Created;
use super::metadata::{Command, IN_SYNC_MIN, Metadata, TOPIC_PARTITIONS_MAX, in_sync_min_of};
use super::spread::Spread;
use super::topology::Home;
use super::{
    Defaults, Definition, Edit, NodeId, Overrides, QueueSettings, Rejection, Scope, Topic,
    TopicName, moves,
};
use crate::settings::{Replicas, Settings};

/// The place of a group or a transactional id among them follows from its name, so this can never change.
pub(crate) const INTERNAL_PARTITIONS: i32 = 50;
const QUEUES_MAX: usize = 10_000;
const QUEUE_NAME_BYTES_MAX: usize = 1024;
/// Whatever a changed default could weaken is given here. Small segments keep the log quick to load.
const INTERNAL_SETTINGS: [(&str, &str); 7] = [
    ("cleanup.policy", "compact"),
    ("compression.type", "producer"),
    ("flush.mode", "sync"),
    ("max.message.bytes", "16777216"),
    ("min.cleanable.dirty.ratio", "0.5"),
    ("min.compaction.lag.ms", "0"),
    ("segment.bytes", "2097152"),
];

#[derive(Debug, Clone)]
pub(crate) struct NewTopic {
    pub name: TopicName,
    /// `None` for the server's default.
    pub partitions: Option<i32>,
    pub replication_factor: Option<i16>,
    /// The replicas of each partition, if the client chooses them.
    pub assignment: Vec<Vec<NodeId>>,
    pub overrides: Overrides,
}

impl NewTopic {
    pub(crate) fn with_defaults(name: TopicName) -> Self {
        Self {
            name,
            partitions: None,
            replication_factor: None,
            assignment: Vec::new(),
            overrides: Overrides::new(),
        }
    }

    /// A log that the server keeps for itself.
    pub(crate) fn internal_log(name: &str) -> Self {
        let settings = INTERNAL_SETTINGS.map(|(name, value)| (name.to_owned(), value.to_owned()));
        Self {
            partitions: Some(INTERNAL_PARTITIONS),
            overrides: settings.into(),
            ..Self::with_defaults(TopicName::new(name).expect("the name is legal"))
        }
    }
}

/// More partitions for a topic.
#[derive(Debug, Clone)]
pub(crate) struct Growth {
    pub topic: TopicId,
    /// The new total.
    pub partitions: i32,
    /// The replicas of each new partition, if the client chooses them.
    pub assignment: Option<Vec<Vec<NodeId>>>,
}

#[derive(Debug, Clone)]
pub(crate) struct Reconfiguration {
    pub scope: Scope,
    /// Whether the settings that have no edit return to their defaults.
    pub from_scratch: bool,
    pub edits: Vec<(&'static Definition, Edit)>,
}

#[derive(Debug, Clone)]
pub(crate) struct QueueReconfiguration {
    pub queue: Arc<str>,
    pub from_scratch: bool,
    pub edits: Vec<(&'static Definition<QueueSettings>, Edit)>,
}

pub(super) struct Planner<'a> {
    pub metadata: &'a Metadata,
    pub defaults: &'a Defaults,
    pub settings: &'a Settings,
}

impl Planner<'_> {
    pub(super) fn create(
        &self,
        mut new: NewTopic,
        id: TopicId,
    ) -> Result<(Command, Created), Rejection> {
        if self.metadata.topic_named(&new.name).is_some() {
            return Err(Rejection::TopicExists(new.name));
        }
        let mut settings = self.defaults.beneath(Scope::Topic(id))?;
        for (name, value) in &mut new.overrides {
            *value = Definition::named(name)?.plain_form(&mut settings, name, value)?;
        }
        settings.check()?;

        let mut spread = Spread::new(self.metadata);
        let (nodes, default) = (spread.node_count(), self.settings.default_replicas);
        let is_chosen = new.replication_factor.is_some() || !new.assignment.is_empty();
        let factor = match (new.replication_factor, default) {
            _ if !new.assignment.is_empty() => new.assignment[0].len(),
            (Some(factor), _) => factor.try_into().unwrap_or(0),
            (None, Replicas::Count(_)) if new.name.is_internal() => Replicas::Auto.among(nodes),
            (None, _) => default.among(nodes),
        };
        let count = match new.assignment.len() {
            0 => new.partitions.unwrap_or(self.settings.default_partitions),
            assigned => assigned as i32,
        };
        if new.assignment.is_empty() && !(1..=nodes).contains(&factor) {
            return Err(Rejection::InvalidReplicationFactor(nodes));
        } else if !(1..=TOPIC_PARTITIONS_MAX).contains(&count) {
            return Err(Rejection::InvalidPartitions);
        }
        let replicas = self.place(&mut spread, count as usize, factor, new.assignment)?;
        check_in_sync_min(&new.overrides, factor)?;
        if !new.name.is_internal() {
            self.check_room_for(replicas.len())?;
        }
        let created = Created {
            overrides: new.overrides.clone(),
            partitions: replicas.len(),
            replicas: factor,
            id,
        };
        let command = Command::CreateTopic {
            is_mirrored: default == Replicas::All && !is_chosen,
            name: new.name,
            overrides: new.overrides,
            id,
            replicas,
        };
        Ok((command, created))
    }

    fn place(
        &self,
        spread: &mut Spread<'_>,
        count: usize,
        factor: usize,
        assignment: Vec<Vec<NodeId>>,
    ) -> Result<Vec<Vec<NodeId>>, Rejection> {
        if assignment.is_empty() {
            return Ok((0..count).map(|_| spread.place(factor)).collect());
        }
        for nodes in &assignment {
            moves::check_assignment(self.metadata, nodes)?;
            if nodes.len() != factor {
                let problem = "all partitions of a topic must have the same number of replicas";
                return Err(Rejection::InvalidAssignment(problem));
            }
        }
        Ok(assignment)
    }

    fn check_room_for(&self, partitions: usize) -> Result<(), Rejection> {
        let limit = self.settings.partitions_max;
        match self.metadata.partition_count() + partitions <= limit {
            true => Ok(()),
            false => Err(Rejection::TooManyPartitions(limit)),
        }
    }

    /// A topic that clients may change.
    pub(super) fn topic(&self, id: TopicId) -> Result<&Arc<Topic>, Rejection> {
        let topic = self.metadata.topic(id).ok_or(Rejection::UnknownTopic)?;
        topic.name.check_not_internal().map(|()| topic)
    }

    pub(super) fn grow(&self, growth: Growth) -> Result<Command, Rejection> {
        let topic = self.topic(growth.topic)?;
        let present = topic.partitions.len() as i32;
        if self.is_owned(topic.id) {
            return Err(Rejection::Owned(topic.name.clone()));
        } else if growth.partitions <= present {
            return Err(Rejection::NotMorePartitions(present));
        } else if growth.partitions > TOPIC_PARTITIONS_MAX {
            return Err(Rejection::InvalidPartitions);
        }
        let count = (growth.partitions - present) as usize;
        if (growth.assignment.as_ref()).is_some_and(|given| given.len() != count) {
            let problem = "give one assignment for each new partition";
            return Err(Rejection::InvalidAssignment(problem));
        }
        let mut spread = Spread::new(self.metadata);
        let factor = topic.partitions[0].destination().len();
        if factor > spread.node_count() {
            return Err(Rejection::InvalidReplicationFactor(spread.node_count()));
        }
        let assignment = growth.assignment.unwrap_or_default();
        let replicas = self.place(&mut spread, count, factor, assignment)?;
        self.check_room_for(count)?;
        Ok(Command::AddPartitions {
            topic: growth.topic,
            first: present,
            replicas,
        })
    }

    pub(super) fn reconfigure_queue(
        &self,
        wish: QueueReconfiguration,
    ) -> Result<Command, Rejection> {
        let (queue, all) = (wish.queue, self.metadata.queues());
        let old = all
            .get(&queue)
            .map(|it| Overrides::clone(it))
            .unwrap_or_default();
        let mut new = old.clone();
        new.retain(|_, _| !wish.from_scratch);
        for (definition, edit) in wish.edits {
            edit.apply(
                definition,
                definition.name,
                &mut new,
                &QueueSettings::default(),
            )?;
        }
        let is_one_more = old.is_empty() && !new.is_empty();
        if is_one_more && (all.len() >= QUEUES_MAX || queue.len() > QUEUE_NAME_BYTES_MAX) {
            return Err(Rejection::InvalidSetting(format!(
                "at most {QUEUES_MAX} groups can have settings, each with a name of at most \
                 {QUEUE_NAME_BYTES_MAX} bytes"
            )));
        }
        Ok(Command::ConfigureQueue { queue, old, new })
    }

    /// Whether it is a queue's own log.
    fn is_owned(&self, topic: TopicId) -> bool {
        let queue = self.metadata.topology().queue_on(topic);
        queue.is_some_and(|it| matches!(it.home, Home::OwnLog(_)))
    }

    pub(super) fn reconfigure(&self, wish: Reconfiguration) -> Result<Command, Rejection> {
        let scope = wish.scope;
        let replicas = match scope {
            Scope::Topic(id) => {
                let partitions = self.topic(id)?.partitions.iter();
                partitions.map(|it| it.destination().len()).min()
            }
            _ => None,
        };
        let old = self.metadata.overrides(scope);
        let mut new = old.clone();
        if wish.from_scratch {
            new.clear();
        }
        let beneath = self.defaults.beneath(scope)?;
        for (definition, edit) in wish.edits {
            let name = match scope {
                Scope::Topic(_) => definition.name,
                _ => definition.broker_name,
            };
            edit.apply(definition, name, &mut new, &beneath)?;
        }
        // What is unset of these goes back to the queue's own default.
        if matches!(scope, Scope::Topic(id) if self.is_owned(id)) {
            for (name, value) in QUEUE_LOG_SETTINGS {
                new.entry(name.into()).or_insert_with(|| value.into());
            }
        }
        if new.get(IN_SYNC_MIN) != old.get(IN_SYNC_MIN) {
            check_in_sync_min(&new, replicas.unwrap_or(self.metadata.data_nodes().count()))?;
        }

        let mut defaults = self.defaults.clone();
        match scope {
            Scope::Topic(_) => {
                defaults.resolve(&new)?;
                return Ok(Command::Configure { scope, old, new });
            }
            Scope::Node(_) if new.contains_key(IN_SYNC_MIN) => {
                let problem = "is the same on all brokers; set it as their default, or on a topic";
                return Err(Rejection::InvalidSetting(format!(
                    "{IN_SYNC_MIN} {problem}"
                )));
            }
            Scope::Node(_) => defaults.node = new.clone(),
            Scope::Cluster => defaults.cluster = new.clone(),
        }
        defaults.resolve(&Overrides::new())?;
        for topic in self.metadata.topics() {
            defaults.resolve(&topic.overrides).map_err(|problem| {
                Rejection::InvalidSetting(format!("on topic {}, {problem}", topic.name))
            })?;
        }
        Ok(Command::Configure { scope, old, new })
    }
}

/// To take a number that can never be met would be to promise copies that are not made.
fn check_in_sync_min(overrides: &Overrides, replicas: usize) -> Result<(), Rejection> {
    match in_sync_min_of(overrides) {
        Some(wanted) if wanted > replicas => Err(Rejection::InvalidSetting(format!(
            "{IN_SYNC_MIN} cannot be {wanted}; use at most {replicas}, the number of replicas"
        ))),
        _ => Ok(()),
    }
}
