//! The records of `__transaction_state`, in Kafka's layout, so that its formatter can read them.
//! That skips our own tags, which start at 1000.
//!
//! The key is a transactional id. A record without a value takes back the earlier ones of its key.

use bytes::Bytes;

use super::codec::{Layout, Reader, messages};
use super::versioned::{decode_value, encode, encode_in};
use super::{EntryError, Str};
use crate::{ProducerEpoch, ProducerId, Timestamp, TopicId};

pub const TOPIC: &str = "__transaction_state";

/// What Kafka calls each status, by its number.
pub const STATUS_NAMES: [&str; 8] = [
    "Empty",
    "Ongoing",
    "PrepareCommit",
    "PrepareAbort",
    "CompleteCommit",
    "CompleteAbort",
    "Dead",
    "PrepareEpochFence",
];

const KIND: i16 = 0;
const VALUE: Layout = Layout {
    version: 1,
    flexible: true,
};

messages! {
    struct TransactionKey {
        transactional_id: Str [0..];
    }

    struct TransactionValue {
        /// With `producer_epoch`, who the markers of this transaction name.
        producer_id: ProducerId [0..];
        producer_epoch: ProducerEpoch [0..];
        timeout_ms: i32 [0..];
        status: i8 [0..];
        topics: Option<Vec<TransactionTopic>> [0.., nullable 0..];
        update_timestamp: Timestamp [0..];
        start_timestamp: Timestamp [0..];
        previous_producer_id: ProducerId [1.., tag 0] = ProducerId::NONE;
        /// Takes over at epoch 0, if the epochs of `producer_id` have run out.
        next_producer_id: ProducerId [1.., tag 1] = ProducerId::NONE;
        previous_producer_epoch: ProducerEpoch [1.., tag 1000] = ProducerEpoch::NONE;
        /// Counts the transactions of this transactional id.
        serial: i64 [1.., tag 1001];
    }

    struct TransactionTopic {
        topic: Str [0..];
        partitions: Vec<i32> [0..];
        topic_id: TopicId [1.., tag 1000];
    }
}

/// What one record says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry(pub TransactionKey, pub Option<TransactionValue>);

impl Entry {
    /// The record's key and value.
    pub fn encode(&self) -> (Bytes, Option<Bytes>) {
        let value = self.1.as_ref().map(|value| encode_in(VALUE, value));
        (encode(KIND, &self.0), value)
    }

    /// The entry's strings are slices of `key` and `value`.
    pub fn decode(key: &Bytes, value: Option<&Bytes>) -> Result<Self, EntryError> {
        let mut key = Reader::new(key, Layout::HEADER);
        match key.field("the kind", false)? {
            KIND => Ok(Self(
                key.field("the key", false)?,
                decode_value(VALUE, value)?,
            )),
            found => Err(EntryError::Unknown { part: "key", found }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kafka::tests::Source;

    #[test]
    fn entries_read_back_as_they_were_written() {
        let mut source = Source::full(1);
        for value in [Some(source.message()), None] {
            let entry = Entry(source.message(), value);
            let (key, value) = entry.encode();
            assert_eq!(Entry::decode(&key, value.as_ref()), Ok(entry));
        }
    }
}
