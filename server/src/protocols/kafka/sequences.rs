//! Which of a connection's idempotent batches come directly behind one that is not acknowledged.
//!
//! A producer sends several batches to a partition without waiting, and the first may be refused
//! for a reason that has passed when the second is looked at. The second must then be refused in a
//! way that has it sent again. Told that it is out of order, librdkafka takes a new epoch, in which
//! the retries of all its partitions count as new. And were it taken, as the first that the log sees
//! of its producer, librdkafka would report both as delivered.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::hash::BuildHasher;

use corewood_wire::batch::BatchHeader;
use corewood_wire::kafka::Records;
use corewood_wire::{ProducerId, Sequence, TopicId};

/// A refused batch is remembered until its retry is acknowledged here, or its successor comes.
const REFUSALS_MAX: usize = 2000;
/// The room that a connection keeps while it has nothing to remember.
const IDLE_CAPACITY: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Sequences {
    /// Where the batches end that are not acknowledged. A collision costs at most one retry.
    open_ends: RefCell<HashSet<u64>>,
    unanswered: Cell<usize>,
}

#[derive(Debug, Clone, Copy, Hash)]
pub(super) struct TopicKey(u64);

/// A batch that has yet to be answered.
#[derive(Debug, Default)]
pub(super) struct Sent {
    /// Absent unless it is idempotent.
    end: Option<u64>,
    pub follows_unacknowledged: bool,
}

fn idempotent(records: &Records) -> Option<&BatchHeader> {
    let Records::Bytes(bytes) = records else {
        return None;
    };
    let header = BatchHeader::parse(bytes).ok()?;
    (header.producer_id() > ProducerId::NONE && header.base_sequence() > Sequence::NONE)
        .then_some(header)
}

impl Sequences {
    /// For a topic as a request names it. It need not exist.
    pub(super) fn key(&self, id: TopicId, name: &str) -> TopicKey {
        TopicKey(self.open_ends.borrow().hasher().hash_one((id, name)))
    }

    /// Takes in `records`, which need not be valid.
    pub(super) fn sent(&self, topic: TopicKey, partition: i32, records: &Records) -> Sent {
        let Some(header) = idempotent(records) else {
            return Sent::default();
        };
        let open_ends = &mut *self.open_ends.borrow_mut();
        let stream = (
            topic,
            partition,
            header.producer_id().0,
            header.producer_epoch().0,
        );
        let [start, end] = [header.base_sequence(), header.last_sequence().advance(1)]
            .map(|sequence| open_ends.hasher().hash_one((&stream, sequence.0)));
        // Only once, so that a producer that has given the earlier batch up is told of the gap.
        let follows_unacknowledged = open_ends.remove(&start);
        open_ends.insert(end);
        self.unanswered.set(self.unanswered.get() + 1);
        Sent {
            end: Some(end),
            follows_unacknowledged,
        }
    }

    pub(super) fn answered(&self, sent: Sent, is_acknowledged: bool) {
        let Some(end) = sent.end else {
            return;
        };
        let open_ends = &mut *self.open_ends.borrow_mut();
        if is_acknowledged {
            open_ends.remove(&end);
        }
        self.unanswered.set(self.unanswered.get() - 1);
        if self.unanswered.get() == 0 {
            open_ends.shrink_to(IDLE_CAPACITY);
        }
    }

    /// Then the connection has to end. On the next, a producer starts with its oldest batches.
    pub(super) fn is_full(&self) -> bool {
        self.open_ends.borrow().len() > self.unanswered.get() + REFUSALS_MAX
    }
}
