//! ShareGroupDescribe: the members of share groups.

use super::consumer_group_describe::Assignment;
use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Str};

messages! {
    struct ShareGroupDescribeRequest {
        group_ids: Vec<Str> [0..];
        include_authorized_operations: bool [0..];
    }

    struct ShareGroupDescribeResponse {
        throttle_time_ms: i32 [0..];
        groups: Vec<DescribedGroup> [0..];
    }

    struct DescribedGroup {
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..];
        group_id: Str [0..];
        group_state: Str [0..];
        group_epoch: i32 [0..];
        assignment_epoch: i32 [0..];
        assignor_name: Str [0..];
        members: Vec<Member> [0..];
        authorized_operations: i32 [0..] = i32::MIN;
    }

    struct Member {
        member_id: Str [0..];
        rack_id: Option<Str> [0.., nullable 0..];
        member_epoch: i32 [0..];
        client_id: Str [0..];
        client_host: Str [0..];
        subscribed_topic_names: Vec<Str> [0..];
        assignment: Assignment [0..];
    }
}
