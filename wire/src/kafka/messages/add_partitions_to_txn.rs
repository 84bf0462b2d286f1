//! AddPartitionsToTxn: a producer names the partitions that its transaction is about to write to.
//!
//! The versions after 3 are for Kafka's own brokers.

use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Str};
use crate::{ProducerEpoch, ProducerId};

messages! {
    struct AddPartitionsToTxnRequest {
        v3_and_below_transactional_id: Str [0..=3];
        v3_and_below_producer_id: ProducerId [0..=3];
        v3_and_below_producer_epoch: ProducerEpoch [0..=3];
        v3_and_below_topics: Vec<AddPartitionsToTxnTopic> [0..=3];
    }

    struct AddPartitionsToTxnTopic {
        name: Str [0..];
        partitions: Vec<i32> [0..];
    }

    struct AddPartitionsToTxnResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [4..];
        results_by_topic_v3_and_below: Vec<AddPartitionsToTxnTopicResult> [0..=3];
    }

    struct AddPartitionsToTxnTopicResult {
        name: Str [0..];
        results_by_partition: Vec<AddPartitionsToTxnPartitionResult> [0..];
    }

    struct AddPartitionsToTxnPartitionResult {
        partition_index: i32 [0..];
        partition_error_code: ErrorCode [0..];
    }
}
