//! ShareGroupHeartbeat: all that a member of a share group says to its coordinator.

use super::consumer_group_heartbeat::Assignment;
use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Nullable, Str};

messages! {
    struct ShareGroupHeartbeatRequest {
        group_id: Str [0..];
        member_id: Str [0..];
        member_epoch: i32 [0..];
        rack_id: Option<Str> [0.., nullable 0..];
        subscribed_topic_names: Option<Vec<Str>> [0.., nullable 0..];
    }

    struct ShareGroupHeartbeatResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..];
        member_id: Option<Str> [0.., nullable 0..];
        member_epoch: i32 [0..];
        heartbeat_interval_ms: i32 [0..];
        assignment: Nullable<Assignment> [0..];
    }
}
