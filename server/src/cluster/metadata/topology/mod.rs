//! Named queues, exchanges and bindings, in separate **spaces** of names. No I/O.
//!
//! Its maps are persistent: a copy costs nothing and an edit copies one path. So each core can have all of
//! it after every change, though clients make and delete temporary queues all the time.
//!
//! | Part | Job |
//! |---|---|
//! | `queue` | what is declared of a queue |
//! | `edits` | the changes |
//! | `routing` | which queues a message goes to |

mod edits;
mod queue;
mod routing;
#[cfg(test)]
mod tests;

use std::ops::Bound;
use std::sync::Arc;

use corewood_wire::TopicId;
use corewood_wire::message::TableBuf;
use corewood_wire::selector::Selector;
pub(crate) use edits::{TopologyEdit, WEIGHT_MAX};
pub(crate) use queue::{Home, Overflow, Queue, QueueId, QueueRules, acl_name};
pub(crate) use routing::{Inquiry, Matching, Route};
use rpds::{RedBlackTreeMapSync as Map, RedBlackTreeSetSync as Set};
use serde::{Deserialize, Serialize};

/// The one whose queues share their names with topics.
pub(crate) const DEFAULT_SPACE: &str = "/";

/// How an exchange chooses among its bindings. It is stored, so new ones go at the end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ExchangeKind {
    Direct,
    Fanout,
    Topic,
    Headers,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Exchange {
    pub kind: ExchangeKind,
    /// What passes through it may ask for a delay.
    pub delays: bool,
    pub is_durable: bool,
    /// It is deleted with the last of its bindings.
    pub auto_delete: bool,
    /// Only other exchanges and queues may publish to it.
    pub is_internal: bool,
    /// It gets what matches no binding.
    pub alternate: Option<Arc<str>>,
}

impl Exchange {
    const fn built_in(kind: ExchangeKind) -> Self {
        Self {
            kind,
            delays: false,
            is_durable: true,
            auto_delete: false,
            is_internal: false,
            alternate: None,
        }
    }
}

/// Every space has these. To the first, each queue is bound by its name, and nothing else can be.
static BUILT_IN: [(&str, Exchange); 6] = [
    ("", Exchange::built_in(ExchangeKind::Direct)),
    ("amq.direct", Exchange::built_in(ExchangeKind::Direct)),
    ("amq.fanout", Exchange::built_in(ExchangeKind::Fanout)),
    ("amq.topic", Exchange::built_in(ExchangeKind::Topic)),
    ("amq.headers", Exchange::built_in(ExchangeKind::Headers)),
    ("amq.match", Exchange::built_in(ExchangeKind::Headers)),
];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Destination {
    Queue(Arc<str>),
    Exchange(Arc<str>),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Binding {
    pub source: Arc<str>,
    pub key: Arc<str>,
    pub destination: Destination,
    /// In the order of their names.
    pub arguments: TableBuf,
    /// It passes only the messages that match this too.
    pub selector: Option<Selector>,
}

type Bindings = Set<Arc<Binding>>;

/// No map in it has an empty value.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Space {
    queues: Map<Arc<str>, Arc<Queue>>,
    exchanges: Map<Arc<str>, Exchange>,
    /// By their sources, and then by their keys.
    outbound: Map<Arc<str>, Map<Arc<str>, Bindings>>,
    inbound: Map<Destination, Bindings>,
}

/// It is stored as it is in snapshots, so its fields never change.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Topology {
    spaces: Map<Arc<str>, Space>,
    by_id: Map<QueueId, Arc<Queue>>,
    by_topic: Map<TopicId, QueueId>,
    /// About the bytes that it takes.
    weight: usize,
    /// Counts the changes.
    version: u64,
}

impl Topology {
    pub(crate) fn version(&self) -> u64 {
        self.version
    }

    pub(crate) fn queues(&self) -> impl Iterator<Item = &Arc<Queue>> {
        self.by_id.values()
    }

    pub(crate) fn queue(&self, id: QueueId) -> Option<&Arc<Queue>> {
        self.by_id.get(&id)
    }

    pub(crate) fn queue_named(&self, space: &str, name: &str) -> Option<&Arc<Queue>> {
        self.spaces.get(space)?.queues.get(name)
    }

    /// A topic has at most one.
    pub(crate) fn queue_on(&self, topic: TopicId) -> Option<&Arc<Queue>> {
        self.queue(*self.by_topic.get(&topic)?)
    }

    pub(crate) fn exchange(&self, space: &str, name: &str) -> Option<&Exchange> {
        match BUILT_IN.iter().find(|it| it.0 == name) {
            Some((_, exchange)) => Some(exchange),
            None => self.spaces.get(space)?.exchanges.get(name),
        }
    }

    /// Whether anything is bound to `exchange`.
    pub(crate) fn is_source(&self, space: &str, exchange: &str) -> bool {
        self.spaces
            .get(space)
            .is_some_and(|it| it.outbound.contains_key(exchange))
    }

    pub(crate) fn bindings_to(&self, space: &str, destination: &Destination) -> Vec<Arc<Binding>> {
        self.spaces
            .get(space)
            .map_or_else(Vec::new, |it| it.bindings_to(destination).collect())
    }

    /// Those whose names begin with `prefix`.
    pub(crate) fn queues_from<'a>(
        &'a self,
        space: &str,
        prefix: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Queue>> + use<'a> {
        let later = self.spaces.get(space).into_iter().flat_map(move |it| {
            it.queues
                .range::<str, _>((Bound::Included(prefix), Bound::Unbounded))
        });
        later
            .map(|it| it.1)
            .take_while(move |it| it.name.starts_with(prefix))
    }

    pub(crate) fn has_binding(&self, space: &str, binding: &Binding) -> bool {
        let bindings = self
            .spaces
            .get(space)
            .and_then(|it| it.inbound.get(&binding.destination));
        bindings.is_some_and(|it| it.contains(binding))
    }
}
