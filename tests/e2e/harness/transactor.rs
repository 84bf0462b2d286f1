//! A transactional producer, played with raw requests, and a reader of what has been committed.

use std::collections::{BTreeMap, BTreeSet};

use corewood_tools::Topic;
use corewood_wire::batch::{BatchBuilder, Decision};
use corewood_wire::kafka::add_offsets_to_txn::AddOffsetsToTxnRequest;
use corewood_wire::kafka::add_partitions_to_txn::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnTopic,
};
use corewood_wire::kafka::end_txn::EndTxnRequest;
use corewood_wire::kafka::init_producer_id::InitProducerIdRequest;
use corewood_wire::kafka::offset_fetch::{OffsetFetchRequest, OffsetFetchRequestTopic};
use corewood_wire::kafka::produce::ProduceRequest;
use corewood_wire::kafka::txn_offset_commit::{
    TxnOffsetCommitRequest, TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use corewood_wire::kafka::{ErrorCode, Str};
use corewood_wire::{Offset, ProducerIdentity, Sequence};

use super::{Session, batch, eventually, only, request};

/// The two generations of the protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Epochs {
    /// Partitions are added by a request of their own.
    Kept,
    /// Each transaction has an epoch, and a write adds its partition.
    Renewed,
}

#[derive(Debug)]
pub struct Transactor {
    pub session: Session,
    pub id: Str,
    pub producer: ProducerIdentity,
    epochs: Epochs,
    sequences: BTreeMap<(Str, i32), i32>,
}

/// The outcome, unless it is to be asked for again.
fn settled(code: ErrorCode) -> Option<ErrorCode> {
    Some(code).filter(|&it| !it.is_retriable() && it != ErrorCode::CONCURRENT_TRANSACTIONS)
}

impl Transactor {
    pub async fn new(session: Session, id: &str, epochs: Epochs) -> Self {
        Self::with_timeout(session, id, epochs, 60_000).await
    }

    pub async fn with_timeout(
        mut session: Session,
        id: &str,
        epochs: Epochs,
        timeout_ms: i32,
    ) -> Self {
        let init = InitProducerIdRequest {
            transactional_id: Some(Str::copied(id)),
            transaction_timeout_ms: timeout_ms,
            ..Default::default()
        };
        let granted = eventually("a producer id", async || {
            Some(session.call(&init).await).filter(|it| settled(it.error_code).is_some())
        });
        let granted = granted.await;
        assert_eq!(granted.error_code, ErrorCode::NONE);
        Self {
            producer: ProducerIdentity::new(granted.producer_id, granted.producer_epoch),
            id: Str::copied(id),
            sequences: BTreeMap::new(),
            session,
            epochs,
        }
    }

    fn version(&self, kept: i16, renewed: i16) -> i16 {
        if self.epochs == Epochs::Kept {
            kept
        } else {
            renewed
        }
    }

    pub async fn add(&mut self, topic: &Topic, partition: i32) -> ErrorCode {
        let add = AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: self.id.clone(),
            v3_and_below_producer_id: self.producer.id,
            v3_and_below_producer_epoch: self.producer.epoch,
            v3_and_below_topics: vec![AddPartitionsToTxnTopic {
                name: topic.name.clone(),
                partitions: vec![partition],
            }],
        };
        eventually("the partition to be added", async || {
            let topic = only(self.session.call(&add).await.results_by_topic_v3_and_below);
            settled(only(topic.results_by_partition).partition_error_code)
        })
        .await
    }

    /// The next write to a partition.
    pub fn writing(&mut self, topic: &Topic, partition: i32, value: &str) -> ProduceRequest {
        let sequence = self
            .sequences
            .entry((topic.name.clone(), partition))
            .or_default();
        let records = BatchBuilder::new()
            .producer(self.producer.id, self.producer.epoch, Sequence(*sequence))
            .transactional()
            .push(batch::now(), Some(value.as_bytes()), Some(value.as_bytes()))
            .finish();
        *sequence += 1;
        ProduceRequest {
            transactional_id: Some(self.id.clone()),
            ..request::produce(topic, partition, records)
        }
    }

    pub async fn send(&mut self, write: &ProduceRequest) -> ErrorCode {
        let version = self.version(10, 13);
        request::produced(self.session.call_version(version, write).await).error_code
    }

    pub async fn write(&mut self, topic: &Topic, partition: i32, value: &str) {
        if self.epochs == Epochs::Kept {
            assert_eq!(self.add(topic, partition).await, ErrorCode::NONE);
        }
        let write = self.writing(topic, partition, value);
        assert_eq!(self.send(&write).await, ErrorCode::NONE);
    }

    /// Stages an offset of partition 0.
    pub async fn stage(&mut self, group: &str, topic: &Topic, offset: i64) {
        let commit = TxnOffsetCommitRequest {
            transactional_id: self.id.clone(),
            group_id: Str::copied(group),
            producer_id: self.producer.id,
            producer_epoch: self.producer.epoch,
            topics: vec![TxnOffsetCommitRequestTopic {
                name: topic.name.clone(),
                partitions: vec![TxnOffsetCommitRequestPartition {
                    committed_offset: Offset(offset),
                    ..Default::default()
                }],
            }],
            ..Default::default()
        };
        if self.epochs == Epochs::Kept {
            let add = AddOffsetsToTxnRequest {
                transactional_id: self.id.clone(),
                group_id: commit.group_id.clone(),
                producer_id: self.producer.id,
                producer_epoch: self.producer.epoch,
            };
            let added = eventually("the group", async || {
                settled(self.session.call(&add).await.error_code)
            });
            assert_eq!(added.await, ErrorCode::NONE);
        }
        let version = self.version(3, 5);
        let staged = eventually("the offset to be staged", async || {
            let topic = only(self.session.call_version(version, &commit).await.topics);
            settled(only(topic.partitions).error_code)
        });
        assert_eq!(staged.await, ErrorCode::NONE);
    }

    /// The version and the request that end the transaction.
    pub fn ending(&self, decision: Decision) -> (i16, EndTxnRequest) {
        let end = EndTxnRequest {
            transactional_id: self.id.clone(),
            producer_id: self.producer.id,
            producer_epoch: self.producer.epoch,
            committed: decision == Decision::Commit,
        };
        (self.version(3, 5), end)
    }

    pub async fn try_end(&mut self, decision: Decision) -> ErrorCode {
        let (version, end) = self.ending(decision);
        let ended = eventually("the transaction to end", async || {
            let answer = self.session.call_version(version, &end).await;
            settled(answer.error_code).map(|_| answer)
        });
        let ended = ended.await;
        if self.epochs == Epochs::Renewed && !ended.error_code.is_error() {
            self.producer = ProducerIdentity::new(ended.producer_id, ended.producer_epoch);
            self.sequences.clear();
        }
        ended.error_code
    }

    pub async fn end(&mut self, decision: Decision) {
        assert_eq!(self.try_end(decision).await, ErrorCode::NONE);
    }
}

impl Session {
    /// The values that a consumer with `read_committed` is left with now, and whether no
    /// transaction holds it back.
    pub async fn read_committed(&mut self, topic: &Topic, partition: i32) -> (Vec<String>, bool) {
        let (mut values, mut next) = (Vec::new(), Offset(0));
        loop {
            let mut fetch = request::fetch(topic, partition, next.0, request::AT_ONCE);
            fetch.isolation_level = 1;
            let answer = request::fetched(self.call(&fetch).await);
            let records = request::records(&answer);
            if records.is_empty() {
                return (values, answer.last_stable_offset == answer.high_watermark);
            }
            let (mut aborted, mut skipped) =
                (answer.aborted_transactions.unwrap(), BTreeSet::new());
            for whole in batch::whole(&records) {
                let header = whole.header();
                let begun = aborted.extract_if(.., |it| it.first_offset <= header.last_offset());
                skipped.extend(begun.map(|it| it.producer_id));
                if header.is_control() {
                    skipped.remove(&header.producer_id());
                } else if !skipped.contains(&header.producer_id()) {
                    values.extend(batch::values(whole.as_bytes()));
                }
                next = header.end_offset();
            }
        }
    }

    /// The committed values, once no transaction is open in the partition.
    pub async fn await_committed(&mut self, topic: &Topic, partition: i32) -> Vec<String> {
        eventually("the markers", async || {
            let (values, is_stable) = self.read_committed(topic, partition).await;
            is_stable.then_some(values)
        })
        .await
    }

    /// A group's offset of partition 0, unless a transaction may be about to change it.
    pub async fn stable_offset(&mut self, group: &str, topic: &Topic) -> Option<i64> {
        let fetch = OffsetFetchRequest {
            group_id: Str::copied(group),
            topics: Some(vec![OffsetFetchRequestTopic {
                name: topic.name.clone(),
                partition_indexes: vec![0],
            }]),
            require_stable: true,
            ..Default::default()
        };
        let found = only(only(self.call_version(7, &fetch).await.topics).partitions);
        if found.error_code == ErrorCode::UNSTABLE_OFFSET_COMMIT {
            return None;
        }
        assert_eq!(found.error_code, ErrorCode::NONE);
        Some(found.committed_offset.0)
    }
}
