//! The control batch that ends a transaction in one log.
//!
//! It has one record. The key is a version and the decision, each in 16 bits. The value is a version
//! and the 32-bit epoch of the coordinator.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use zerocopy::IntoBytes;

use super::{BatchBuilder, BatchHeader, HEADER_BYTES, RecordIter};
use crate::{LeaderEpoch, ProducerIdentity, Sequence, Timestamp};

/// How a transaction ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Decision {
    Abort = 0,
    Commit = 1,
}

impl Decision {
    /// What a batch says, if it is a marker.
    pub fn of(header: &BatchHeader, body: &[u8]) -> Option<Self> {
        if !header.is_control() {
            return None;
        }
        match RecordIter::new(header, body).next()?.ok()?.key? {
            [_, _, 0, 0] => Some(Self::Abort),
            [_, _, 0, 1] => Some(Self::Commit),
            _ => None,
        }
    }

    /// The marker that ends the transaction of `producer` in this way.
    pub fn marker(
        self,
        producer: ProducerIdentity,
        coordinator_epoch: LeaderEpoch,
        now: Timestamp,
    ) -> Bytes {
        let key = [0, 0, 0, self as u8];
        let value = [&[0, 0][..], &coordinator_epoch.0.to_be_bytes()].concat();
        let batch = BatchBuilder::new()
            .producer(producer.id, producer.epoch, Sequence::NONE)
            .transactional()
            .push(now, Some(&key), Some(&value))
            .finish();
        let mut header = *BatchHeader::parse(&batch).expect("it was just built");
        header.set_control();
        [header.as_bytes(), &batch[HEADER_BYTES..]].concat().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::Batch;
    use crate::{ProducerEpoch, ProducerId};

    #[test]
    fn a_marker_reads_back_and_a_record_like_it_does_not() {
        let producer = ProducerIdentity::new(ProducerId(7), ProducerEpoch(3));
        for decision in [Decision::Abort, Decision::Commit] {
            let bytes = decision.marker(producer, LeaderEpoch(2), Timestamp(5));
            let batch = Batch::parse(&bytes).unwrap();
            batch.verify_crc().unwrap();
            assert!(batch.header().is_transactional());
            assert_eq!(batch.header().producer(), producer);
            assert_eq!(Decision::of(batch.header(), batch.body()), Some(decision));
        }
        let plain = BatchBuilder::new()
            .push(Timestamp(5), Some(&[0, 0, 0, 1]), None)
            .finish();
        let plain = Batch::parse(&plain).unwrap();
        assert_eq!(Decision::of(plain.header(), plain.body()), None);
    }
}
