//! DescribeTransactions.

use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Str};
use crate::{ProducerEpoch, ProducerId, Timestamp};

messages! {
    struct DescribeTransactionsRequest {
        transactional_ids: Vec<Str> [0..];
    }

    struct DescribeTransactionsResponse {
        throttle_time_ms: i32 [0..];
        transaction_states: Vec<TransactionState> [0..];
    }

    struct TransactionState {
        error_code: ErrorCode [0..];
        transactional_id: Str [0..];
        transaction_state: Str [0..];
        transaction_timeout_ms: i32 [0..];
        transaction_start_time_ms: Timestamp [0..];
        producer_id: ProducerId [0..];
        producer_epoch: ProducerEpoch [0..];
        topics: Vec<TopicData> [0..];
    }

    struct TopicData {
        topic: Str [0..];
        partitions: Vec<i32> [0..];
    }
}
