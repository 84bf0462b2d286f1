//! The shape that the rules of a service have.
//!
//! Requests, finished writes and the time go in. Out come answers, batches for the service's log,
//! and the next deadline. An answer that may have to wait is a [`Pending`], which is answered unless
//! its subject moves away, and which its holder may drop at any time.

use std::time::{Duration, Instant};

use bytes::Bytes;
use corewood_wire::batch::{BatchError, BatchHeader, Decompressor, Record, batches};
use corewood_wire::kafka::{EntryError, Str};
use corewood_wire::{Offset, Timestamp, TopicId};
use tokio::sync::oneshot;

use crate::cluster::INTERNAL_PARTITIONS;
use crate::partitions::Pass;

/// The state of one core's subjects, such as groups. Each has a key, which picks its partition of
/// the log.
pub(crate) trait Machine: 'static {
    const LOG: &'static str;
    type Replay: Replay;

    /// Takes up all subjects of a partition, however little memory there is: they are not new.
    fn adopt(&mut self, replay: Self::Replay, world: World<'_>);

    /// Forgets the subjects whose key `has_moved` to another coordinator, with their writes.
    fn abandon(&mut self, has_moved: impl Fn(&str) -> bool);

    /// Each is to be appended in this order, and reported to [`Machine::written`] in it.
    fn take_writes(&mut self) -> Vec<Write>;

    /// Takes the outcome of the oldest write of `key` that has not had one. After a failure the log
    /// may have it or not.
    fn written(&mut self, key: &str, outcome: Result<(), String>, world: World<'_>);

    /// When [`Machine::wake`] next has something to do.
    fn deadline(&self) -> Option<Instant>;

    /// Attends to one subject whose deadline has come. Returns whether there was one.
    fn wake(&mut self, world: World<'_>) -> bool;
}

/// What the records of one partition say so far.
pub(crate) trait Replay: Default {
    /// The key and the value are copies, so keeping them keeps nothing else.
    fn apply(
        &mut self,
        header: &BatchHeader,
        key: &Bytes,
        value: Option<&Bytes>,
    ) -> Result<(), EntryError>;

    /// Takes in a control batch.
    fn conclude(&mut self, _header: &BatchHeader, _body: &[u8]) {}

    /// Takes in the next whole batches of the log.
    fn read(&mut self, run: &Bytes) -> Result<(), ReplayError> {
        // Our batches are never compressed.
        let mut decompressor = Decompressor::new(0);
        for batch in batches(run) {
            let batch = batch?;
            batch.verify_crc()?;
            if batch.header().is_control() {
                self.conclude(batch.header(), batch.body());
                continue;
            }
            for record in batch.records(&mut decompressor)? {
                let Record {
                    offset, key, value, ..
                } = record?;
                let key = Bytes::copy_from_slice(key.unwrap_or_default());
                let value = value.map(Bytes::copy_from_slice);
                let applied = self.apply(batch.header(), &key, value.as_ref());
                applied.map_err(|error| ReplayError::Entry(offset, error))?;
            }
        }
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReplayError {
    #[error("a batch is damaged: {0}; restore the data directory from a backup")]
    Batch(#[from] BatchError),
    #[error("the record at offset {0} cannot be read: {1}")]
    Entry(Offset, EntryError),
}

/// A batch for the partition that holds `key`.
#[derive(Debug)]
pub(crate) struct Write {
    pub key: Str,
    pub batch: Bytes,
    /// For a batch that is part of a transaction.
    pub pass: Option<Pass>,
}

/// As Kafka chooses, from Java's hash of the key, so that its tools look in the right partition.
pub(super) fn partition_of(key: &str) -> i32 {
    let step = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    let hash = key.encode_utf16().fold(0, step);
    hash.checked_abs().unwrap_or(0) % INTERNAL_PARTITIONS
}

/// An answer, now or later.
pub(crate) type Pending<T> = oneshot::Receiver<T>;

/// The other end of a [`Pending`].
#[derive(Debug)]
pub(super) struct Reply<T>(oneshot::Sender<T>);

impl<T> Reply<T> {
    pub(super) fn new() -> (Self, Pending<T>) {
        let (sender, pending) = oneshot::channel();
        (Self(sender), pending)
    }

    pub(super) fn send(self, answer: T) {
        drop(self.0.send(answer));
    }

    pub(super) fn is_awaited(&self) -> bool {
        !self.0.is_closed()
    }
}

pub(super) fn at_once<T>(answer: T) -> Pending<T> {
    let (reply, pending) = Reply::new();
    reply.send(answer);
    pending
}

/// Sessions go by a clock that cannot be set, and what is stored by one that outlasts the process.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Moment {
    pub instant: Instant,
    pub wall: Timestamp,
}

pub(crate) trait Topics {
    /// The id of a topic, and how many partitions it has.
    fn find(&self, topic: &str) -> Option<(TopicId, i32)>;

    fn name(&self, topic: TopicId) -> Option<&str>;

    /// The name of the next topic after `name` .
    fn after(&self, name: &str) -> Option<&str>;

    /// Changes whenever a topic is created, grown or deleted.
    fn shape(&self) -> u64;

    /// The id of `topic`, if it exists and has `partition`.
    fn id(&self, topic: &str, partition: i32) -> Option<TopicId> {
        let (id, count) = self.find(topic)?;
        (0..count).contains(&partition).then_some(id)
    }
}

/// How things stand when an event happens.
#[derive(Clone, Copy)]
pub(crate) struct World<'a> {
    pub now: Moment,
    pub topics: &'a dyn Topics,
}

/// A negative time, which only a careless client sends, is none.
pub(super) fn milliseconds(count: impl Into<i64>) -> Duration {
    Duration::from_millis(count.into().try_into().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_in_the_partition_that_kafka_chooses() {
        // Their hashes are 99162322, a negative one, one of two UTF-16 units, and i32::MIN.
        let names = ["hello", "console-consumer", "😀", "polygenelubricants", ""];
        assert_eq!(names.map(partition_of), [22, 40, 49, 0, 0]);
    }
}
