//! ShareFetch: takes messages from a queue, and may settle earlier ones on the way.

use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Records, Str};
use crate::{LeaderEpoch, Offset, TopicId};

/// The session epochs that are wishes.
pub const OPEN: i32 = 0;
pub const CLOSE: i32 = -1;

/// The `share_acquire_mode` in which `max_records` holds even in the middle of a batch.
pub const RECORD_LIMIT: i8 = 1;

/// Values of `acknowledge_types`. A batch has one for all its offsets, or one for each.
pub mod acknowledge {
    /// There was no record at the offset.
    pub const GAP: i8 = 0;
    pub const ACCEPT: i8 = 1;
    pub const RELEASE: i8 = 2;
    pub const REJECT: i8 = 3;
    /// From version 2 on.
    pub const RENEW: i8 = 4;
}

messages! {
    struct ShareFetchRequest {
        group_id: Option<Str> [0.., nullable 0..];
        member_id: Option<Str> [0.., nullable 0..] = Some(Str::default());
        share_session_epoch: i32 [0..];
        max_wait_ms: i32 [0..];
        min_bytes: i32 [0..];
        max_bytes: i32 [0..] = i32::MAX;
        max_records: i32 [1..];
        batch_size: i32 [1..];
        share_acquire_mode: i8 [2..];
        is_renew_ack: bool [2..];
        topics: Vec<FetchTopic> [0..];
        forgotten_topics_data: Vec<ForgottenTopic> [0..];
    }

    struct FetchTopic {
        topic_id: TopicId [0..];
        partitions: Vec<FetchPartition> [0..];
    }

    struct FetchPartition {
        partition_index: i32 [0..];
        acknowledgement_batches: Vec<AcknowledgementBatch> [0..];
    }

    struct AcknowledgementBatch {
        first_offset: Offset [0..];
        last_offset: Offset [0..];
        acknowledge_types: Vec<i8> [0..];
    }

    struct ForgottenTopic {
        topic_id: TopicId [0..];
        partitions: Vec<i32> [0..];
    }

    struct ShareFetchResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..];
        acquisition_lock_timeout_ms: i32 [1..];
        responses: Vec<ShareFetchableTopicResponse> [0..];
        node_endpoints: Vec<NodeEndpoint> [0..];
    }

    struct ShareFetchableTopicResponse {
        topic_id: TopicId [0..];
        partitions: Vec<PartitionData> [0..];
    }

    struct PartitionData {
        partition_index: i32 [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..];
        acknowledge_error_code: ErrorCode [0..];
        acknowledge_error_message: Option<Str> [0.., nullable 0..];
        current_leader: LeaderIdAndEpoch [0..];
        records: Records [0..];
        acquired_records: Vec<AcquiredRecords> [0..];
    }

    struct LeaderIdAndEpoch {
        leader_id: i32 [0..];
        leader_epoch: LeaderEpoch [0..];
    }

    struct AcquiredRecords {
        first_offset: Offset [0..];
        last_offset: Offset [0..];
        delivery_count: i16 [0..];
    }

    struct NodeEndpoint {
        node_id: i32 [0..];
        host: Str [0..];
        port: i32 [0..];
        rack: Option<Str> [0.., nullable 0..];
    }
}
