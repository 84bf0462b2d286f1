//! The partitions that a fetch asks for, and where they are.

use std::rc::Rc;

use corewood_storage::{Isolation, LogError, Read};
use corewood_wire::access::Operation;
use corewood_wire::kafka::fetch::{FetchTopic, ForgottenTopic};
use corewood_wire::kafka::{ErrorCode, Str};
use corewood_wire::{LeaderEpoch, Offset, TopicId};

use super::super::Call;
use super::super::targets::Named;
use crate::partitions::{Fetch, PartitionError, Target};
use crate::protocols::kafka::errors::partition_error_code;

/// A topic as a client names it. It need not exist.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TopicKey {
    Id(TopicId),
    Name(Str),
}

impl TopicKey {
    /// The name is copied, so that a session does not keep the whole request in memory.
    fn new(has_id: bool, id: TopicId, name: &str) -> Self {
        match has_id {
            true => Self::Id(id),
            false => Self::Name(Str::copied(name)),
        }
    }

    fn find(&self, call: Call<'_>) -> Named {
        match self {
            Self::Id(id) => Named::by_id(call, Operation::Read, *id),
            Self::Name(name) => Named::by_name(call, Operation::Read, name),
        }
    }
}

/// What a client wants of one partition.
#[derive(Debug, Clone)]
pub(super) struct Wanted {
    /// Neighbours of one topic share this, so that it is looked up once for them all.
    pub topic: Rc<TopicKey>,
    pub partition: i32,
    pub leader_epoch: LeaderEpoch,
    pub offset: Offset,
    pub bytes_max: usize,
}

/// Partitions that are to leave a session.
pub(super) type Forgotten = (TopicKey, Vec<i32>);

pub(super) fn size(bytes: i32) -> usize {
    usize::try_from(bytes).unwrap_or(0)
}

pub(super) fn named(topics: Vec<FetchTopic>, has_ids: bool) -> Vec<Wanted> {
    let mut all = Vec::new();
    for given in topics {
        let topic = Rc::new(TopicKey::new(has_ids, given.topic_id, &given.topic));
        all.extend(given.partitions.into_iter().map(|given| Wanted {
            topic: topic.clone(),
            partition: given.partition,
            // In a fetch, unlike other requests, Kafka takes any negative epoch for none.
            leader_epoch: given.current_leader_epoch.max(LeaderEpoch::NONE),
            offset: given.fetch_offset,
            bytes_max: size(given.partition_max_bytes),
        }));
    }
    all
}

pub(super) fn forgotten(topics: Vec<ForgottenTopic>, has_ids: bool) -> Vec<Forgotten> {
    let translate = |given: ForgottenTopic| {
        let topic = TopicKey::new(has_ids, given.topic_id, &given.topic);
        (topic, given.partitions)
    };
    topics.into_iter().map(translate).collect()
}

/// The runs of neighbours that share a topic.
pub(super) fn by_topic(wanted: &[Wanted]) -> impl Iterator<Item = (&Rc<TopicKey>, &[Wanted])> {
    let runs = wanted.chunk_by(|one, next| Rc::ptr_eq(&one.topic, &next.topic));
    runs.map(|run| (&run[0].topic, run))
}

/// Wanted partitions, divided into those that can be read and those that cannot.
pub(super) struct Located {
    pub fetches: Vec<Fetch>,
    /// One for each wanted partition.
    refusals: Vec<Option<ErrorCode>>,
}

impl Located {
    pub(super) fn find(call: Call<'_>, wanted: &[Wanted], isolation: Isolation) -> Self {
        let mut fetches = Vec::with_capacity(wanted.len());
        let mut refusals = Vec::with_capacity(wanted.len());
        for (topic, run) in by_topic(wanted) {
            let topic = topic.find(call);
            for wanted in run {
                let target = topic.target(wanted.partition, wanted.leader_epoch);
                refusals.push(target.err());
                fetches.extend(target.map(|target| Fetch {
                    target,
                    offset: wanted.offset,
                    bytes_max: wanted.bytes_max,
                    isolation,
                }));
            }
        }
        Self { fetches, refusals }
    }

    pub(super) fn has_refusals(&self) -> bool {
        self.fetches.len() < self.refusals.len()
    }

    /// From the outcomes of the fetches to one for each wanted partition.
    pub(super) fn merge(
        &self,
        wanted: &[Wanted],
        outcomes: Vec<Result<Read, PartitionError>>,
    ) -> impl Iterator<Item = Result<(Target, Read), ErrorCode>> {
        let mut outcomes = self.fetches.iter().zip(outcomes);
        let merged = wanted.iter().zip(&self.refusals);
        merged.map(move |(wanted, refusal)| {
            refusal.map_or(Ok(()), Err)?;
            let (fetch, outcome) = outcomes.next().expect("every fetch has an outcome");
            match (outcome, &*wanted.topic) {
                (Ok(read), _) => Ok((fetch.target, read)),
                (Err(PartitionError::Log(LogError::Unknown)), TopicKey::Id(_)) => {
                    Err(ErrorCode::UNKNOWN_TOPIC_ID)
                }
                (Err(error), _) => Err(partition_error_code(&error)),
            }
        })
    }
}
