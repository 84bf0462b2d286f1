//! DeleteShareGroupOffsets: has a share group forget topics.

use crate::TopicId;
use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Str};

messages! {
    struct DeleteShareGroupOffsetsRequest {
        group_id: Str [0..];
        topics: Vec<DeleteShareGroupOffsetsRequestTopic> [0..];
    }

    struct DeleteShareGroupOffsetsRequestTopic {
        topic_name: Str [0..];
    }

    struct DeleteShareGroupOffsetsResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..];
        responses: Vec<DeleteShareGroupOffsetsResponseTopic> [0..];
    }

    struct DeleteShareGroupOffsetsResponseTopic {
        topic_name: Str [0..];
        topic_id: TopicId [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..];
    }
}
