//! AddOffsetsToTxn: a producer names the group whose offsets its transaction is about to commit.

use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Str};
use crate::{ProducerEpoch, ProducerId};

messages! {
    struct AddOffsetsToTxnRequest {
        transactional_id: Str [0..];
        producer_id: ProducerId [0..];
        producer_epoch: ProducerEpoch [0..];
        group_id: Str [0..];
    }

    struct AddOffsetsToTxnResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
    }
}
