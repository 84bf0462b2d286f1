//! Between a [`Standing`] and its record in the log, or its description for a client.

use std::collections::HashMap;

use bytes::Bytes;
use corewood_storage::LogId;
use corewood_wire::batch::{BatchBuilder, BatchHeader, Decision};
use corewood_wire::kafka::describe_transactions::{TopicData, TransactionState};
use corewood_wire::kafka::transactions_log::{
    Entry, STATUS_NAMES, TransactionKey, TransactionTopic, TransactionValue,
};
use corewood_wire::kafka::{EntryError, Str};
use corewood_wire::{ProducerId, ProducerIdentity};

use super::standing::{Phase, Standing};
use crate::partitions::Serial;
use crate::services::machine::{Replay, Topics, World, Write, milliseconds};

/// By Kafka's numbers for them.
const PHASES: [Phase; 6] = [
    Phase::Empty,
    Phase::Ongoing,
    Phase::Ending(Decision::Commit),
    Phase::Ending(Decision::Abort),
    Phase::Ended(Decision::Commit),
    Phase::Ended(Decision::Abort),
];

impl Phase {
    fn status(self) -> usize {
        let found = PHASES.iter().position(|&phase| phase == self);
        found.expect("every phase is listed")
    }

    pub(super) fn name(self) -> &'static str {
        STATUS_NAMES[self.status()]
    }
}

impl Standing {
    /// A topic that has been deleted has no name.
    fn topics(&self, topics: &dyn Topics) -> Vec<TransactionTopic> {
        let logs = Vec::from_iter(self.logs.iter().copied());
        let topic = |run: &[LogId]| TransactionTopic {
            topic: Str::copied(topics.name(run[0].topic).unwrap_or_default()),
            partitions: run.iter().map(|log| log.partition).collect(),
            topic_id: run[0].topic,
        };
        logs.chunk_by(|a, b| a.topic == b.topic)
            .map(topic)
            .collect()
    }

    fn to_record(&self, topics: &dyn Topics) -> TransactionValue {
        let previous = self.previous.unwrap_or(ProducerIdentity::NONE);
        TransactionValue {
            producer_id: self.producer.id,
            producer_epoch: self.producer.epoch,
            timeout_ms: self.timeout.as_millis() as i32,
            status: self.phase.status() as i8,
            topics: Some(self.topics(topics)),
            update_timestamp: self.changed_at,
            start_timestamp: self.began_at,
            previous_producer_id: previous.id,
            previous_producer_epoch: previous.epoch,
            next_producer_id: self.successor.unwrap_or(ProducerId::NONE),
            serial: self.serial.0,
        }
    }

    fn from_record(value: TransactionValue) -> Result<Self, EntryError> {
        let (part, found) = ("status", value.status.into());
        let phase = usize::try_from(value.status)
            .ok()
            .and_then(|it| PHASES.get(it));
        let previous =
            ProducerIdentity::new(value.previous_producer_id, value.previous_producer_epoch);
        let logs = |TransactionTopic {
                        partitions,
                        topic_id: topic,
                        ..
                    }| {
            let partitions = Vec::into_iter(partitions);
            partitions.map(move |partition| LogId { topic, partition })
        };
        Ok(Self {
            producer: ProducerIdentity::new(value.producer_id, value.producer_epoch),
            successor: Some(value.next_producer_id).filter(|&it| it != ProducerId::NONE),
            previous: Some(previous).filter(|&it| it != ProducerIdentity::NONE),
            phase: *phase.ok_or(EntryError::Unknown { part, found })?,
            serial: Serial(value.serial),
            timeout: milliseconds(value.timeout_ms),
            logs: value.topics.into_iter().flatten().flat_map(logs).collect(),
            began_at: value.start_timestamp,
            changed_at: value.update_timestamp,
        })
    }

    pub(super) fn describe(&self, id: &Str, topics: &dyn Topics) -> TransactionState {
        let existing = self
            .topics(topics)
            .into_iter()
            .filter(|it| !it.topic.is_empty());
        let show = |it: TransactionTopic| TopicData {
            topic: it.topic,
            partitions: it.partitions,
        };
        TransactionState {
            transactional_id: id.clone(),
            transaction_state: self.phase.name().into(),
            transaction_timeout_ms: self.timeout.as_millis() as i32,
            transaction_start_time_ms: self.began_at,
            producer_id: self.producer.id,
            producer_epoch: self.producer.epoch,
            topics: existing.map(show).collect(),
            ..Default::default()
        }
    }
}

/// The write that stores how `id` stands, or that it is forgotten.
pub(super) fn write(id: &Str, standing: Option<&Standing>, world: World<'_>) -> Write {
    let transactional_id = id.clone();
    let value = standing.map(|it| it.to_record(world.topics));
    let (key, value) = Entry(TransactionKey { transactional_id }, value).encode();
    let batch = BatchBuilder::new()
        .push(world.now.wall, Some(&key), value.as_deref())
        .finish();
    Write {
        key: id.clone(),
        pass: None,
        batch,
    }
}

#[derive(Debug, Default)]
pub(crate) struct Replayed(pub(super) HashMap<Str, Standing>);

impl Replay for Replayed {
    fn apply(
        &mut self,
        _: &BatchHeader,
        key: &Bytes,
        value: Option<&Bytes>,
    ) -> Result<(), EntryError> {
        match Entry::decode(key, value)? {
            Entry(key, Some(value)) => self
                .0
                .insert(key.transactional_id, Standing::from_record(value)?),
            Entry(key, None) => self.0.remove(&key.transactional_id),
        };
        Ok(())
    }
}
