//! DescribeProducers: who has written to a partition lately, and whose transaction is open there.

use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Str};
use crate::{Offset, ProducerId, Timestamp};

messages! {
    struct DescribeProducersRequest {
        topics: Vec<TopicRequest> [0..];
    }

    struct TopicRequest {
        name: Str [0..];
        partition_indexes: Vec<i32> [0..];
    }

    struct DescribeProducersResponse {
        throttle_time_ms: i32 [0..];
        topics: Vec<TopicResponse> [0..];
    }

    struct TopicResponse {
        name: Str [0..];
        partitions: Vec<PartitionResponse> [0..];
    }

    struct PartitionResponse {
        partition_index: i32 [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..];
        active_producers: Vec<ProducerState> [0..];
    }

    struct ProducerState {
        producer_id: ProducerId [0..];
        producer_epoch: i32 [0..];
        last_sequence: i32 [0..] = -1;
        last_timestamp: Timestamp [0..] = Timestamp::NONE;
        coordinator_epoch: i32 [0..];
        current_txn_start_offset: Offset [0..] = Offset::NONE;
    }
}
