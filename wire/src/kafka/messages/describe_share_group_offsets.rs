//! DescribeShareGroupOffsets: how far share groups have come.

use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Str};
use crate::{LeaderEpoch, Offset, TopicId};

messages! {
    struct DescribeShareGroupOffsetsRequest {
        groups: Vec<DescribeShareGroupOffsetsRequestGroup> [0..];
    }

    struct DescribeShareGroupOffsetsRequestGroup {
        group_id: Str [0..];
        topics: Option<Vec<DescribeShareGroupOffsetsRequestTopic>> [0.., nullable 0..] = Some(Vec::new());
    }

    struct DescribeShareGroupOffsetsRequestTopic {
        topic_name: Str [0..];
        partitions: Vec<i32> [0..];
    }

    struct DescribeShareGroupOffsetsResponse {
        throttle_time_ms: i32 [0..];
        groups: Vec<DescribeShareGroupOffsetsResponseGroup> [0..];
    }

    struct DescribeShareGroupOffsetsResponseGroup {
        group_id: Str [0..];
        topics: Vec<DescribeShareGroupOffsetsResponseTopic> [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..];
    }

    struct DescribeShareGroupOffsetsResponseTopic {
        topic_name: Str [0..];
        topic_id: TopicId [0..];
        partitions: Vec<DescribeShareGroupOffsetsResponsePartition> [0..];
    }

    struct DescribeShareGroupOffsetsResponsePartition {
        partition_index: i32 [0..];
        start_offset: Offset [0..];
        leader_epoch: LeaderEpoch [0..];
        lag: i64 [1..] = -1;
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..];
    }
}
