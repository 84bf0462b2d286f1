//! Offsets that wait for their transactions to end.
//!
//! Of two offsets for one partition, the one whose record is later in the log counts, whichever
//! transaction commits first. That is what compaction keeps.

use std::collections::BTreeMap;

use corewood_wire::batch::Decision;
use corewood_wire::kafka::Str;
use corewood_wire::kafka::offsets_log::OffsetKey;
use corewood_wire::{ProducerId, ProducerIdentity};

use super::memory::STAGED_BYTES;
use super::offsets::Commit;
use super::{Coordinator, World};
use crate::partitions::Pass;
use crate::services::machine::partition_of;

/// A transaction's leave to write to a group's partition of the log.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stake {
    pub producer: ProducerIdentity,
    pub pass: Pass,
}

type Partition = (Str, i32);

/// The staged offsets of one group.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Staged {
    /// In the order of the log, and one of each producer.
    by_partition: BTreeMap<Partition, Vec<(ProducerId, Commit)>>,
    by_producer: BTreeMap<ProducerId, Vec<Partition>>,
    bytes: usize,
}

impl Staged {
    pub(super) fn is_empty(&self) -> bool {
        self.by_producer.is_empty()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn producers(&self) -> impl Iterator<Item = ProducerId> {
        self.by_producer.keys().copied()
    }

    pub(super) fn has(&self, topic: &Str, partition: i32) -> bool {
        self.by_partition.contains_key(&(topic.clone(), partition))
    }

    pub(super) fn insert(&mut self, producer: ProducerId, key: &OffsetKey, commit: Commit) {
        let partition = (Str::copied(&key.topic), key.partition);
        let line = self.by_partition.entry(partition.clone()).or_default();
        match line.iter().position(|it| it.0 == producer) {
            Some(index) => self.bytes -= line.remove(index).1.metadata.len(),
            None => {
                self.bytes += STAGED_BYTES + key.topic.len();
                self.by_producer
                    .entry(producer)
                    .or_default()
                    .push(partition);
            }
        }
        self.bytes += commit.metadata.len();
        line.push((producer, commit));
    }

    /// Notes that the log has a later record for this partition, outside any transaction.
    pub(super) fn supersede(&mut self, key: &OffsetKey) {
        let line = self
            .by_partition
            .remove(&(key.topic.clone(), key.partition));
        self.bytes -= line
            .iter()
            .flatten()
            .map(|it| it.1.metadata.len())
            .sum::<usize>();
    }

    /// Ends a transaction, and gives the offsets that count from now on.
    pub(super) fn conclude(
        &mut self,
        producer: ProducerId,
        decision: Decision,
    ) -> Vec<(Partition, Commit)> {
        let mut committed = Vec::new();
        for partition in self.by_producer.remove(&producer).unwrap_or_default() {
            self.bytes -= STAGED_BYTES + partition.0.len();
            let Some(line) = self.by_partition.get_mut(&partition) else {
                continue;
            };
            let Some(index) = line.iter().position(|it| it.0 == producer) else {
                continue;
            };
            let first = if decision == Decision::Commit {
                0
            } else {
                index
            };
            let mut gone = Vec::from_iter(line.drain(first..=index));
            self.bytes -= gone.iter().map(|it| it.1.metadata.len()).sum::<usize>();
            if line.is_empty() {
                self.by_partition.remove(&partition);
            }
            let own = gone.pop().filter(|_| decision == Decision::Commit);
            committed.extend(own.map(|(_, commit)| (partition, commit)));
        }
        committed
    }
}

impl Coordinator {
    /// Takes in a marker that is durable in `partition` of the log.
    pub(crate) fn conclude(
        &mut self,
        producer: ProducerId,
        partition: i32,
        decision: Decision,
        world: World<'_>,
    ) {
        let stakes = self.stakes.range((producer, Str::default())..);
        let stakes = stakes.take_while(|stake| stake.0 == producer);
        for stake in Vec::from_iter(
            stakes
                .filter(|it| partition_of(&it.1) == partition)
                .cloned(),
        ) {
            self.stakes.remove(&stake);
            self.with_group(&stake.1, world, |group, step| {
                for ((topic, partition), commit) in group.staged.conclude(producer, decision) {
                    group.settle_offset((&topic, partition), commit, step);
                }
                group.note_change(step);
            });
        }
    }
}
