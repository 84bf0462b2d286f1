//! **Side topics**, in which the server keeps what belongs to the partitions of one other topic.
//!
//! A side is made when it is first needed, and from then on grows, moves and goes with its **main**
//! topic. Each of its partitions is replicated by the usual rules, so its promises do not rest on
//! the main one's. It only hands over to the main one's leader whenever that is in sync with it. In
//! turn, a leader that can stay does not hand over to a node that has yet to copy the sides.

use corewood_storage::LogId;
use corewood_wire::TopicId;
use serde::{Deserialize, Serialize};

use super::{Conflict, Metadata, NodeId, Partition, Topic};
use crate::cluster::{Overrides, TopicName};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Side {
    Held = 1,
    Cursors = 2,
    Locks = 3,
    Station = 4,
}

impl Side {
    pub(crate) const ALL: [Self; 4] = [Self::Held, Self::Cursors, Self::Locks, Self::Station];

    /// The id of the main topic follows it.
    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::Held => "__held-",
            Self::Cursors => "__cursors-",
            Self::Locks => "__locks-",
            Self::Station => "__station-",
        }
    }

    pub(crate) fn of_topic(self, main: TopicId) -> TopicId {
        main.kin(self as u8)
    }

    pub(crate) fn of(self, main: LogId) -> LogId {
        main.kin(self as u8)
    }

    /// No default may delete or weaken anything. Its service says what is no longer needed.
    fn overrides(self) -> Overrides {
        let segment_bytes = match self {
            Self::Held => "16777216",
            Self::Cursors | Self::Station => "2097152",
            Self::Locks => "1048576",
        };
        let settings = [
            ("cleanup.policy", "delete"),
            ("flush.mode", "sync"),
            ("retention.bytes", "-1"),
            ("retention.ms", "-1"),
            ("segment.bytes", segment_bytes),
        ];
        settings
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .into()
    }
}

impl Partition {
    /// Has a side's partition follow `main`. During a move it is on the old nodes and the new.
    pub(super) fn accompany(&mut self, main: &Self) {
        if self.destination() != main.replicas {
            self.begin_move(main.replicas.clone());
        }
        self.successor = main.leader;
    }
}

impl Metadata {
    /// The topics that are placed and led for their own sake.
    pub(in crate::cluster) fn main_topics(&self) -> impl Iterator<Item = &Topic> {
        self.topics()
            .map(|it| &**it)
            .filter(|it| it.name.side().is_none())
    }

    /// The topic that `id` is a side of, if it is one.
    pub(super) fn main_of(&self, id: TopicId) -> Option<&Topic> {
        self.topic(id)?.name.side()?;
        Some(self.topic(id.kin(0))?)
    }

    pub(super) fn sides_of(&self, id: TopicId) -> Vec<TopicId> {
        let sides = Side::ALL.map(|side| side.of_topic(id)).into_iter();
        sides
            .filter(|&side| self.main_of(side).is_some_and(|it| it.id == id))
            .collect()
    }

    /// Whether `node` could serve `log` and its sides at once.
    pub(in crate::cluster) fn could_take_over(&self, log: LogId, node: NodeId) -> bool {
        let main = self
            .topic(log.topic)
            .and_then(|it| it.partition(log.partition));
        main.is_some_and(|it| it.in_sync.contains(&node)) && self.has_sides_on(log, node)
    }

    /// Whether `node` could serve the sides of `log` at once, or nobody can.
    pub(in crate::cluster) fn has_sides_on(&self, log: LogId, node: NodeId) -> bool {
        let sides = self.sides_of(log.topic).into_iter();
        let mut sides = sides.filter_map(|id| self.topic(id)?.partition(log.partition));
        sides.all(|it| it.in_sync.contains(&node) || it.leader.is_none())
    }

    pub(super) fn add_side(&mut self, main: TopicId, side: Side) -> Result<(), Conflict> {
        let (main, id) = (
            self.topic(main).ok_or(Conflict::Outdated)?,
            side.of_topic(main),
        );
        if self.topics.contains_key(&id) {
            return Ok(());
        }
        let replicas = main
            .partitions
            .iter()
            .map(|it| it.replicas.clone())
            .collect();
        let name = format!("{}{}", side.prefix(), main.id);
        let topic = Topic {
            name: TopicName::new(&name).expect("the name is legal"),
            overrides: side.overrides(),
            is_mirrored: false,
            in_sync_min: main.in_sync_min,
            partitions: Vec::new(),
            id,
        };
        self.names.insert(topic.name.clone(), id);
        self.topics.insert(id, topic.into());
        self.add_partitions(id, replicas);
        self.revise_topic(id, &mut |_| {});
        Ok(())
    }
}
