//! ShareAcknowledge: settles messages that were taken from a queue.

use super::share_fetch::{AcknowledgementBatch, LeaderIdAndEpoch, NodeEndpoint};
use crate::TopicId;
use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Str};

messages! {
    struct ShareAcknowledgeRequest {
        group_id: Option<Str> [0.., nullable 0..];
        member_id: Option<Str> [0.., nullable 0..] = Some(Str::default());
        share_session_epoch: i32 [0..];
        is_renew_ack: bool [2..];
        topics: Vec<AcknowledgeTopic> [0..];
    }

    struct AcknowledgeTopic {
        topic_id: TopicId [0..];
        partitions: Vec<AcknowledgePartition> [0..];
    }

    struct AcknowledgePartition {
        partition_index: i32 [0..];
        acknowledgement_batches: Vec<AcknowledgementBatch> [0..];
    }

    struct ShareAcknowledgeResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..];
        acquisition_lock_timeout_ms: i32 [2..];
        responses: Vec<ShareAcknowledgeTopicResponse> [0..];
        node_endpoints: Vec<NodeEndpoint> [0..];
    }

    struct ShareAcknowledgeTopicResponse {
        topic_id: TopicId [0..];
        partitions: Vec<PartitionData> [0..];
    }

    struct PartitionData {
        partition_index: i32 [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..];
        current_leader: LeaderIdAndEpoch [0..];
    }
}
