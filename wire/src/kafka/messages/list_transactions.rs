//! ListTransactions.

use crate::ProducerId;
use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Str};

messages! {
    struct ListTransactionsRequest {
        state_filters: Vec<Str> [0..];
        producer_id_filters: Vec<ProducerId> [0..];
        /// Only those that began longer ago than this many milliseconds, unless it is negative.
        duration_filter: i64 [1..] = -1;
        transactional_id_pattern: Option<Str> [2.., nullable 2..];
    }

    struct ListTransactionsResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
        unknown_state_filters: Vec<Str> [0..];
        transaction_states: Vec<TransactionState> [0..];
    }

    struct TransactionState {
        transactional_id: Str [0..];
        producer_id: ProducerId [0..];
        transaction_state: Str [0..];
    }
}
