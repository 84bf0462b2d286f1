//! ConsumerGroupHeartbeat: all that a member says in a group whose partitions the server assigns.

use crate::TopicId;
use crate::kafka::codec::messages;
use crate::kafka::{ErrorCode, Nullable, Str};

/// The epochs that are wishes: to join, to leave, and to leave for a while as a static member.
pub const JOIN: i32 = 0;
pub const LEAVE: i32 = -1;
pub const STEP_OUT: i32 = -2;

/// The first version in which a member chooses its own id.
pub const OWN_ID_VERSION_MIN: i16 = 1;

messages! {
    /// Null, or -1, says that a field is as it was in the last request.
    struct ConsumerGroupHeartbeatRequest {
        group_id: Str [0..];
        member_id: Str [0..];
        member_epoch: i32 [0..];
        instance_id: Option<Str> [0.., nullable 0..];
        rack_id: Option<Str> [0.., nullable 0..];
        rebalance_timeout_ms: i32 [0..] = -1;
        subscribed_topic_names: Option<Vec<Str>> [0.., nullable 0..];
        subscribed_topic_regex: Option<Str> [1.., nullable 1..];
        server_assignor: Option<Str> [0.., nullable 0..];
        /// Those that it reads.
        topic_partitions: Option<Vec<TopicPartitions>> [0.., nullable 0..];
    }

    struct TopicPartitions {
        topic_id: TopicId [0..];
        partitions: Vec<i32> [0..];
    }

    struct ConsumerGroupHeartbeatResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0.., nullable 0..];
        member_id: Option<Str> [0.., nullable 0..];
        member_epoch: i32 [0..];
        heartbeat_interval_ms: i32 [0..];
        /// Null if it is as it was.
        assignment: Nullable<Assignment> [0..];
    }

    struct Assignment {
        topic_partitions: Vec<TopicPartitions> [0..];
    }
}
