//! The requests by which a share group reads: it is a queue, and each session is one of its workers.
//! Its members are in [`super::groups::teams`].

pub(super) mod acknowledge;
pub(super) mod fetch;
pub(super) mod offsets;
mod session;

use corewood_storage::LogId;
use corewood_wire::access::Operation;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::share_fetch::LeaderIdAndEpoch;
use corewood_wire::{LeaderEpoch, TopicId};
pub(super) use session::Session;

use super::Call;
use super::targets::Named;
use crate::partitions::Target;
use crate::protocols::kafka::errors::Refusal;

fn locate(call: Call<'_>, log: LogId) -> Result<Target, Refusal> {
    let topic = Named::by_id(call, Operation::Read, log.topic);
    if topic.hosted()?.topic.name.side().is_some() {
        return Err(ErrorCode::UNKNOWN_TOPIC_ID.into());
    }
    Ok(topic.target(log.partition, LeaderEpoch::NONE)?)
}

/// After an error, a client is to ask for the metadata.
fn leader_hint(code: ErrorCode) -> LeaderIdAndEpoch {
    match code.is_error() {
        true => LeaderIdAndEpoch {
            leader_id: -1,
            leader_epoch: LeaderEpoch::NONE,
        },
        false => LeaderIdAndEpoch::default(),
    }
}

/// Gives each run of entries that share a topic together.
fn by_topic<P, T>(
    entries: impl IntoIterator<Item = (LogId, P)>,
    topic: impl Fn(TopicId, Vec<P>) -> T,
) -> Vec<T> {
    let mut topics: Vec<(_, Vec<P>)> = Vec::new();
    for (log, entry) in entries {
        match topics.last_mut() {
            Some((id, entries)) if *id == log.topic => entries.push(entry),
            _ => topics.push((log.topic, vec![entry])),
        }
    }
    topics
        .into_iter()
        .map(|(id, entries)| topic(id, entries))
        .collect()
}
