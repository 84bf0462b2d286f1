//! ListNamedQueues, which is Corewood's own: it lists the queues that AMQP's clients declare. Any
//! node answers for the whole cluster, with those that the user may describe.

use crate::kafka::codec::messages;
use crate::kafka::{Nullable, Str};

messages! {
    struct ListNamedQueuesRequest {
        /// Unless this is null, only the queues of this name, in whichever virtual hosts.
        name: Option<Str> [0.., nullable 0..];
    }

    struct ListNamedQueuesResponse {
        /// In the order of their virtual hosts, and then of their names.
        queues: Vec<NamedQueue> [0..];
    }

    struct NamedQueue {
        vhost: Str [0..];
        name: Str [0..];
        /// Null for one in memory.
        topic: Option<Str> [0.., nullable 0..];
        /// The node that serves it, or -1 if none has said so.
        node_id: i32 [0..];
        /// Null if it has no node, or that is still loading it.
        counts: Nullable<NamedQueueCounts> [0..];
    }

    struct NamedQueueCounts {
        ready: i64 [0..];
        unacked: i64 [0..];
        consumers: i64 [0..];
    }
}
