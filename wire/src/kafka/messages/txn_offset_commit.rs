//! TxnOffsetCommit: offsets that count only if their transaction commits.

use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Str};
use crate::{LeaderEpoch, Offset, ProducerEpoch, ProducerId};

/// The first version that needs no AddOffsetsToTxn before it.
pub const ENROLMENT_VERSION_MIN: i16 = 5;

messages! {
    struct TxnOffsetCommitRequest {
        transactional_id: Str [0..];
        group_id: Str [0..];
        producer_id: ProducerId [0..];
        producer_epoch: ProducerEpoch [0..];
        generation_id: i32 [3..] = -1;
        member_id: Str [3..];
        group_instance_id: Option<Str> [3.., nullable 3..];
        topics: Vec<TxnOffsetCommitRequestTopic> [0..];
    }

    struct TxnOffsetCommitRequestTopic {
        name: Str [0..];
        partitions: Vec<TxnOffsetCommitRequestPartition> [0..];
    }

    struct TxnOffsetCommitRequestPartition {
        partition_index: i32 [0..];
        committed_offset: Offset [0..];
        committed_leader_epoch: LeaderEpoch [2..] = LeaderEpoch::NONE;
        committed_metadata: Option<Str> [0.., nullable 0..] = Some(Str::default());
    }

    struct TxnOffsetCommitResponse {
        throttle_time_ms: i32 [0..];
        topics: Vec<TxnOffsetCommitResponseTopic> [0..];
    }

    struct TxnOffsetCommitResponseTopic {
        name: Str [0..];
        partitions: Vec<TxnOffsetCommitResponsePartition> [0..];
    }

    struct TxnOffsetCommitResponsePartition {
        partition_index: i32 [0..];
        error_code: ErrorCode [0..];
    }
}
