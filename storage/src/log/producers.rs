//! Telling an idempotent producer's retries from its new batches.

use std::collections::BTreeMap;

use corewood_wire::batch::BatchHeader;
use corewood_wire::{Offset, ProducerEpoch, ProducerId, ProducerIdentity, Sequence, Timestamp};
use serde::{Deserialize, Serialize};

use crate::error::ProducerError;

/// Kafka's clients keep at most this many batches in flight on one connection.
const BATCHES_REMEMBERED: usize = 5;
/// Sequences wrap, so one that is further back than this cannot be told from one that is ahead.
const UNBROKEN_MAX: u32 = 1 << 30;

/// Where a batch went.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Appended {
    pub base_offset: Offset,
    pub max_timestamp: Timestamp,
    /// It repeats a batch whose place is forgotten, and this is the place of a later one.
    pub is_later: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Producer {
    epoch: ProducerEpoch,
    /// By the server's clock.
    wrote_at: Timestamp,
    /// The last batches of this epoch, oldest first.
    batches: Vec<Remembered>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Remembered {
    first: Sequence,
    last: Sequence,
    /// How many sequences directly before `first` the log has taken.
    unbroken: u32,
    base_offset: Offset,
    max_timestamp: Timestamp,
}

impl Remembered {
    fn appended(&self, is_later: bool) -> Appended {
        Appended {
            base_offset: self.base_offset,
            max_timestamp: self.max_timestamp,
            is_later,
        }
    }

    /// Whether the log has taken all of these sequences before this batch.
    fn follows(&self, first: Sequence, last: Sequence) -> bool {
        let back = self.first.since(first);
        back <= self.unbroken && (1..=back).contains(&self.first.since(last))
    }
}

/// What a batch is, to the log that it was sent to.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Novelty {
    New,
    /// New, and from a producer that will have to be remembered.
    NewProducer,
    Duplicate(Appended),
}

/// The idempotent producers of one log.
#[derive(Debug, Default)]
pub(crate) struct Producers(BTreeMap<ProducerId, Producer>);

/// What a log knows of one producer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProducerStatus {
    pub producer: ProducerIdentity,
    pub last_sequence: Sequence,
    /// By the server's clock.
    pub wrote_at: Timestamp,
    /// Where its open transaction began.
    pub open_since: Option<Offset>,
}

/// The producer that a batch names, if any.
pub(super) fn named(header: &BatchHeader) -> Option<ProducerId> {
    Some(header.producer_id()).filter(|id| *id > ProducerId::NONE)
}

/// What the server writes in a producer's name, such as a marker, has no sequence.
fn idempotent(header: &BatchHeader) -> Option<ProducerId> {
    named(header).filter(|_| header.base_sequence() > Sequence::NONE)
}

impl Producers {
    pub(crate) fn check(&self, header: &BatchHeader) -> Result<Novelty, ProducerError> {
        let Some(producer) = idempotent(header) else {
            return Ok(Novelty::New);
        };
        // It may have been forgotten here, so it may start anywhere.
        let Some(known) = self.0.get(&producer) else {
            return Ok(Novelty::NewProducer);
        };
        let (current, epoch) = (known.epoch, header.producer_epoch());
        if epoch < current {
            return Err(ProducerError::Fenced {
                producer,
                current,
                found: epoch,
            });
        }
        let batches: &[_] = if epoch == current {
            &known.batches
        } else {
            &[]
        };
        let (found, last) = (header.base_sequence(), header.last_sequence());
        let mut earlier = batches.iter();
        if let Some(original) = earlier.find(|batch| (batch.first, batch.last) == (found, last)) {
            return Ok(Novelty::Duplicate(original.appended(false)));
        }
        // The Java client goes on with a new leader while a batch still waits for the old one's answer.
        if let Some(oldest) = batches.first().filter(|it| it.follows(found, last))
            && producer != ProducerId::RELEASER
        {
            return Ok(Novelty::Duplicate(oldest.appended(true)));
        }
        let expected = batches
            .last()
            .map_or(Sequence(0), |batch| batch.last.advance(1));
        if found != expected && producer != ProducerId::RELEASER {
            return Err(ProducerError::OutOfOrder {
                producer,
                expected,
                found,
            });
        }
        Ok(Novelty::New)
    }

    /// As [`Self::check`], for a batch whose predecessor may have been refused.
    pub(crate) fn check_successor(&self, header: &BatchHeader) -> Result<Novelty, ProducerError> {
        match self.check(header) {
            Ok(Novelty::NewProducer) | Err(ProducerError::OutOfOrder { .. }) => {
                Err(ProducerError::Premature {
                    producer: header.producer_id(),
                    found: header.base_sequence(),
                })
            }
            verdict => verdict,
        }
    }

    /// A batch that another replica has taken is never a duplicate.
    pub(crate) fn novelty_of_copy(&self, header: &BatchHeader) -> Novelty {
        match idempotent(header) {
            Some(producer) if !self.0.contains_key(&producer) => Novelty::NewProducer,
            _ => Novelty::New,
        }
    }

    /// Remembers a batch that has been given its offset.
    pub(crate) fn observe(&mut self, header: &BatchHeader, now: Timestamp) {
        let Some(id) = idempotent(header) else {
            return self.fence(header.producer(), now);
        };
        let epoch = header.producer_epoch();
        let producer = self.0.entry(id).or_insert_with(|| Producer {
            epoch,
            wrote_at: now,
            batches: Vec::with_capacity(BATCHES_REMEMBERED),
        });
        if producer.epoch != epoch {
            producer.batches.clear();
        } else if producer.batches.len() == BATCHES_REMEMBERED {
            producer.batches.remove(0);
        }
        (producer.epoch, producer.wrote_at) = (epoch, now);
        let first = header.base_sequence();
        let previous = producer.batches.last();
        let unbroken = previous
            .filter(|it| it.last.advance(1) == first)
            .map_or(0, |it| it.unbroken + first.since(it.first));
        producer.batches.push(Remembered {
            first,
            last: header.last_sequence(),
            unbroken: unbroken.min(UNBROKEN_MAX),
            base_offset: header.base_offset(),
            max_timestamp: header.max_timestamp(),
        });
    }

    /// A marker in a later epoch ends the earlier ones.
    fn fence(&mut self, ProducerIdentity { id, epoch }: ProducerIdentity, now: Timestamp) {
        if let Some(producer) = self.0.get_mut(&id).filter(|it| it.epoch < epoch) {
            (producer.epoch, producer.wrote_at) = (epoch, now);
            producer.batches.clear();
        }
    }

    pub(crate) fn statuses(&self) -> impl Iterator<Item = ProducerStatus> {
        self.0.iter().map(|(&id, it)| ProducerStatus {
            producer: ProducerIdentity::new(id, it.epoch),
            last_sequence: it.batches.last().map_or(Sequence::NONE, |batch| batch.last),
            wrote_at: it.wrote_at,
            open_since: None,
        })
    }

    /// Forgets those that last wrote `before` the given time.
    pub(crate) fn expire(&mut self, before: Timestamp) {
        self.0
            .retain(|&id, it| it.wrote_at >= before || id == ProducerId::RELEASER);
    }

    /// Forgets the batches from `end` on, and the producers of which that leaves none.
    pub(crate) fn truncate(&mut self, end: Offset) {
        self.0.retain(|_, producer| {
            producer.batches.retain(|batch| batch.base_offset < end);
            !producer.batches.is_empty()
        });
    }

    /// The base offsets of the batches whose retries would be recognised.
    pub(crate) fn remembered(&self) -> impl Iterator<Item = Offset> {
        let batches = self.0.values().flat_map(|it| &it.batches);
        batches.map(|batch| batch.base_offset)
    }

    /// The base offset of that producer's last batch.
    pub(crate) fn last_batch(&self, producer: ProducerId) -> Option<Offset> {
        Some(self.0.get(&producer)?.batches.last()?.base_offset)
    }

    /// The base offset of each producer's last batch.
    pub(crate) fn last_batches(&self) -> impl Iterator<Item = Offset> {
        let last = self.0.values().filter_map(|it| it.batches.last());
        last.map(|batch| batch.base_offset)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = ProducerId> {
        self.0.keys().copied()
    }

    pub(super) fn export(
        &self,
        ids: impl IntoIterator<Item = ProducerId>,
    ) -> Vec<(ProducerId, Producer)> {
        let entry = |id| Some((id, self.0.get(&id)?.clone()));
        ids.into_iter().filter_map(entry).collect()
    }

    pub(super) fn import(&mut self, producers: Vec<(ProducerId, Producer)>) {
        self.0.extend(producers);
    }
}

#[cfg(test)]
mod tests {
    use corewood_wire::LeaderEpoch;
    use corewood_wire::batch::BatchBuilder;

    use super::*;

    /// A batch of two records from producer 7.
    fn header(epoch: i16, sequence: i32, offset: i64) -> BatchHeader {
        let bytes = BatchBuilder::new()
            .producer(ProducerId(7), ProducerEpoch(epoch), Sequence(sequence))
            .push(Timestamp(1), None, None)
            .push(Timestamp(1), None, None)
            .finish();
        let mut header = *BatchHeader::parse(&bytes).unwrap();
        header.stamp(Offset(offset), LeaderEpoch(0));
        header
    }

    fn after(sequences: impl IntoIterator<Item = i32>) -> Producers {
        let mut producers = Producers::default();
        for sequence in sequences {
            producers.observe(&header(1, sequence, sequence.into()), Timestamp(100));
        }
        producers
    }

    fn expected_sequence(producers: &Producers, epoch: i16, sequence: i32) -> i32 {
        match producers.check(&header(epoch, sequence, 0)) {
            Err(ProducerError::OutOfOrder { expected, .. }) => expected.0,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn the_last_five_batches_are_recognised() {
        let producers = after([0, 2, 4, 6, 8, 10]);
        let Ok(Novelty::Duplicate(original)) = producers.check(&header(1, 2, 0)) else {
            panic!("the fifth last batch was forgotten");
        };
        assert_eq!(original.base_offset, Offset(2));
        assert!(!original.is_later);
        assert_eq!(expected_sequence(&producers, 1, 13), 12);
        assert_eq!(producers.check(&header(1, 12, 0)), Ok(Novelty::New));
    }

    fn is_old_duplicate(producers: &Producers, sequence: i32) -> bool {
        let verdict = producers.check(&header(1, sequence, 0));
        matches!(verdict, Ok(Novelty::Duplicate(it)) if it.is_later)
    }

    #[test]
    fn an_older_batch_is_a_duplicate_only_if_the_log_has_taken_all_of_it() {
        let known = |producers: &Producers| {
            Vec::from_iter((0..40).filter(|it| is_old_duplicate(producers, *it)))
        };
        // What came before the log knew the producer may never have arrived.
        assert_eq!(known(&after((10..24).step_by(2))), [10, 11, 12]);
        assert_eq!(known(&after([0, 2, 10, 12, 14, 16, 18, 20])), [10]);

        let mut truncated = after([0, 2, 4, 6, 8, 20, 22]);
        truncated.truncate(Offset(20));
        assert_eq!(known(&truncated), [0, 1, 2]);

        let mut bumped = after((0..20).step_by(2));
        bumped.observe(&header(2, 0, 20), Timestamp(100));
        assert_eq!(expected_sequence(&bumped, 2, i32::MAX - 1), 2);

        let wrapped = after([i32::MAX - 2, i32::MAX, 1, 3, 5, 7, 9]);
        assert!(is_old_duplicate(&wrapped, i32::MAX) && !is_old_duplicate(&wrapped, i32::MAX - 4));
    }

    #[test]
    fn a_higher_epoch_starts_at_zero_and_a_lower_one_is_fenced() {
        let producers = after([0]);
        assert_eq!(producers.check(&header(2, 0, 0)), Ok(Novelty::New));
        assert_eq!(expected_sequence(&producers, 2, 2), 0);
        let stale = producers.check(&header(0, 2, 0));
        assert!(matches!(stale, Err(ProducerError::Fenced { .. })));
    }

    #[test]
    fn sequences_wrap() {
        let producers = after([i32::MAX]);
        assert_eq!(producers.check(&header(1, 1, 0)), Ok(Novelty::New));
    }

    #[test]
    fn a_forgotten_producer_may_start_anywhere() {
        let mut producers = after([0]);
        producers.expire(Timestamp(100));
        assert_eq!(expected_sequence(&producers, 1, 40), 2);
        producers.expire(Timestamp(101));
        assert_eq!(producers.check(&header(1, 40, 0)), Ok(Novelty::NewProducer));
    }
}
