//! AlterShareGroupOffsets: has a share group go on from other offsets.

use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Str};
use crate::{Offset, TopicId};

messages! {
    struct AlterShareGroupOffsetsRequest {
        group_id: Str [0..];
        topics: Vec<AlterShareGroupOffsetsRequestTopic> [0..];
    }

    struct AlterShareGroupOffsetsRequestTopic {
        topic_name: Str [0..];
        partitions: Vec<AlterShareGroupOffsetsRequestPartition> [0..];
    }

    struct AlterShareGroupOffsetsRequestPartition {
        partition_index: i32 [0..];
        start_offset: Offset [0..];
    }

    struct AlterShareGroupOffsetsResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..];
        responses: Vec<AlterShareGroupOffsetsResponseTopic> [0..];
    }

    struct AlterShareGroupOffsetsResponseTopic {
        topic_name: Str [0..];
        topic_id: TopicId [0..];
        partitions: Vec<AlterShareGroupOffsetsResponsePartition> [0..];
    }

    struct AlterShareGroupOffsetsResponsePartition {
        partition_index: i32 [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..];
    }
}
