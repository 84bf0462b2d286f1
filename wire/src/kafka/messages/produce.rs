//! Produce: appends one batch to each of some partitions.

use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Records, Str};
use crate::{LeaderEpoch, Offset, Timestamp, TopicId};

/// The first version whose batches may be compressed with zstd.
pub const ZSTD_VERSION_MIN: i16 = 7;
/// The first version that needs no AddPartitionsToTxn before it.
pub const ENROLMENT_VERSION_MIN: i16 = 12;
/// The first version that names topics by id only.
pub const TOPIC_ID_VERSION_MIN: i16 = 13;

messages! {
    struct ProduceRequest {
        transactional_id: Option<Str> [3.., nullable 3..];
        /// 0 gets no response, 1 waits for the leader, and -1 for every in-sync replica.
        acks: i16 [0..];
        timeout_ms: i32 [0..];
        topic_data: Vec<TopicProduceData> [0..];
    }

    struct TopicProduceData {
        name: Str [0..=12];
        topic_id: TopicId [13..];
        partition_data: Vec<PartitionProduceData> [0..];
    }

    struct PartitionProduceData {
        index: i32 [0..];
        records: Records [0..];
    }

    struct ProduceResponse {
        responses: Vec<TopicProduceResponse> [0..];
        throttle_time_ms: i32 [1..];
        /// Where to find the brokers that a `current_leader` names.
        node_endpoints: Vec<NodeEndpoint> [10.., tag 0];
    }

    struct TopicProduceResponse {
        name: Str [0..=12];
        topic_id: TopicId [13..];
        partition_responses: Vec<PartitionProduceResponse> [0..];
    }

    struct PartitionProduceResponse {
        index: i32 [0..];
        error_code: ErrorCode [0..];
        base_offset: Offset [0..];
        /// None unless the topic replaces producers' timestamps.
        log_append_time_ms: Timestamp [2..] = Timestamp::NONE;
        log_start_offset: Offset [5..] = Offset::NONE;
        record_errors: Vec<BatchIndexAndErrorMessage> [8..];
        error_message: Option<Str> [8.., nullable 8..];
        current_leader: LeaderIdAndEpoch [10.., tag 0];
    }

    struct BatchIndexAndErrorMessage {
        /// The record's index within its batch.
        batch_index: i32 [8..];
        batch_index_error_message: Option<Str> [8.., nullable 8..];
    }

    struct LeaderIdAndEpoch {
        leader_id: i32 [10..] = -1;
        leader_epoch: LeaderEpoch [10..] = LeaderEpoch::NONE;
    }

    struct NodeEndpoint {
        node_id: i32 [10..];
        host: Str [10..];
        port: i32 [10..];
        rack: Option<Str> [10.., nullable 10..];
    }
}
