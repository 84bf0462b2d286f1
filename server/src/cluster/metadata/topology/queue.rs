//! What is declared of a named queue. It is stored, so its fields never change.

use std::borrow::Cow;
use std::sync::Arc;

use corewood_storage::LogId;
use corewood_wire::TopicId;
use serde::{Deserialize, Serialize};

use super::DEFAULT_SPACE;
use crate::cluster::{Incarnation, NodeId, TopicName};

/// What the names of a queue's space and of itself each bring to that of its topic, at most.
const NAME_PART_CHARS: usize = 100;

/// A queue that is declared again after it was deleted has another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct QueueId(pub u128);

/// Where a queue's messages are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Home {
    /// In a topic that was made for it, is freed by its acks, and goes with it.
    OwnLog(TopicId),
    /// In a topic that it only reads and appends to.
    Topic(TopicId),
    /// With one run of a node, on the core of that number.
    Memory(NodeId, Incarnation, usize),
}

impl Home {
    /// The partition whose leader serves the queue.
    pub(crate) fn log(self) -> Option<LogId> {
        match self {
            Self::OwnLog(topic) | Self::Topic(topic) => Some(LogId {
                topic,
                partition: 0,
            }),
            Self::Memory(..) => None,
        }
    }
}

/// What becomes of a message for which a length limit leaves no room.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Overflow {
    /// It is taken, and the oldest die.
    #[default]
    DropHead,
    Refuse,
    RefuseAsDeadLetter,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct QueueRules {
    pub is_durable: bool,
    /// The one connection that may use it, and that it ends with.
    pub owner: Option<u128>,
    /// It is deleted when the last of its consumers leaves.
    pub auto_delete: bool,
    /// It is deleted once it has been unused for this long.
    pub idle_ms_max: Option<u64>,
    pub message_lifetime_ms: Option<u64>,
    /// Of the messages that wait, and of their bodies.
    pub length_max: Option<u64>,
    pub bytes_max: Option<u64>,
    pub overflow: Overflow,
    pub dead_letter_exchange: Option<Arc<str>>,
    pub dead_letter_key: Option<Arc<str>>,
    pub priority_max: u8,
    pub has_one_active_consumer: bool,
    /// How often a message may come back.
    pub returns_max: Option<u64>,
    /// Consumers are told how often that has been.
    pub shows_returns: bool,
    /// It was made by being used, and not declared. Only its persistent messages get dead letters, and one
    /// without a priority has the usual one of JMS.
    pub is_implicit: bool,
}

impl QueueRules {
    pub(crate) fn needs_log(&self) -> bool {
        self.is_durable && self.owner.is_none()
    }

    /// Whether it has to know exactly what it has, which retention would not let it.
    pub(crate) fn needs_own_log(&self) -> bool {
        self.priority_max > 0 || self.length_max.or(self.bytes_max).is_some()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Queue {
    pub id: QueueId,
    pub space: Arc<str>,
    pub name: Arc<str>,
    pub home: Home,
    pub rules: QueueRules,
}

impl Queue {
    /// The topic that has its very name, whether that exists or not.
    pub(crate) fn namesake(space: &str, name: &str) -> Option<TopicName> {
        TopicName::new(name)
            .ok()
            .filter(|it| space == DEFAULT_SPACE && !it.is_internal())
    }

    /// A name for its topic that no other queue will want.
    pub(in crate::cluster) fn spare_name(&self) -> TopicName {
        let legible = |text: &str| {
            let keep = |it: char| {
                if it.is_ascii_alphanumeric() || ".-".contains(it) {
                    it
                } else {
                    '_'
                }
            };
            String::from_iter(text.chars().take(NAME_PART_CHARS).map(keep))
        };
        let name = format!(
            "_queue.{}.{}.{:012x}",
            legible(&self.space),
            legible(&self.name),
            self.id.0 as u64 >> 16
        );
        TopicName::new(&name).expect("the name is legal")
    }
}

/// The topic that ACLs take a queue or an exchange for.
pub(crate) fn acl_name<'a>(space: &str, name: &'a str) -> Cow<'a, str> {
    match space {
        DEFAULT_SPACE => name.into(),
        _ => format!("{space}/{name}").into(),
    }
}
