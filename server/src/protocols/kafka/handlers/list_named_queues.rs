use corewood_wire::access::Operation;
use corewood_wire::kafka::list_named_queues::{
    self as wire, ListNamedQueuesRequest, ListNamedQueuesResponse, NamedQueueCounts,
};
use corewood_wire::kafka::{Nullable, Str};

use super::Call;
use crate::cluster::topology::acl_name;
use crate::runtime::Turn;
use crate::services::access::On;
use crate::services::survey::NamedQueue;

pub(super) async fn handle(
    call: Call<'_>,
    request: ListNamedQueuesRequest,
) -> ListNamedQueuesResponse {
    let (mut queues, mut turn) = (Vec::new(), Turn::begin());
    for named in call.broker.survey.named_queues().await {
        let (space, name) = (&*named.queue.space, &*named.queue.name);
        if request.name.as_deref().is_none_or(|it| it == name)
            && call.may(Operation::Describe, On::Topic(&acl_name(space, name)))
        {
            queues.push(show(&named));
        }
        turn.yield_if_over().await;
    }
    ListNamedQueuesResponse { queues }
}

fn show(named: &NamedQueue) -> wire::NamedQueue {
    let counts = named.counts.map(|it| NamedQueueCounts {
        ready: it.ready as i64,
        unacked: it.unacked as i64,
        consumers: it.consumers as i64,
    });
    wire::NamedQueue {
        vhost: Str::copied(&named.queue.space),
        name: Str::copied(&named.queue.name),
        topic: named.topic.as_deref().map(Str::copied),
        node_id: named.node.map_or(-1, |it| it.0),
        counts: Nullable(counts),
    }
}
