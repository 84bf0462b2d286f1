//! EndTxn: commits or aborts a transaction.

use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Str};
use crate::{ProducerEpoch, ProducerId};

/// The first version after which the producer goes on in a new epoch.
pub const NEW_EPOCH_VERSION_MIN: i16 = 5;

messages! {
    struct EndTxnRequest {
        transactional_id: Str [0..];
        producer_id: ProducerId [0..];
        producer_epoch: ProducerEpoch [0..];
        committed: bool [0..];
    }

    struct EndTxnResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
        producer_id: ProducerId [5..] = ProducerId::NONE;
        producer_epoch: ProducerEpoch [5..] = ProducerEpoch::NONE;
    }
}
