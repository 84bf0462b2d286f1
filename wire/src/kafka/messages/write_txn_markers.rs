//! WriteTxnMarkers: how an operator aborts a transaction that hangs in a partition.

use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Str};
use crate::{LeaderEpoch, ProducerEpoch, ProducerId};

messages! {
    struct WriteTxnMarkersRequest {
        markers: Vec<WritableTxnMarker> [0..];
    }

    struct WritableTxnMarker {
        producer_id: ProducerId [0..];
        producer_epoch: ProducerEpoch [0..];
        /// True for a commit.
        transaction_result: bool [0..];
        topics: Vec<WritableTxnMarkerTopic> [0..];
        coordinator_epoch: LeaderEpoch [0..];
    }

    struct WritableTxnMarkerTopic {
        name: Str [0..];
        partition_indexes: Vec<i32> [0..];
    }

    struct WriteTxnMarkersResponse {
        markers: Vec<WritableTxnMarkerResult> [0..];
    }

    struct WritableTxnMarkerResult {
        producer_id: ProducerId [0..];
        topics: Vec<WritableTxnMarkerTopicResult> [0..];
    }

    struct WritableTxnMarkerTopicResult {
        name: Str [0..];
        partitions: Vec<WritableTxnMarkerPartitionResult> [0..];
    }

    struct WritableTxnMarkerPartitionResult {
        partition_index: i32 [0..];
        error_code: ErrorCode [0..];
    }
}
