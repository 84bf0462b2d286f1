//! The rows about queues, which Kafka calls share groups, and about AMQP's.

use corewood_tools::Topic;
use corewood_wire::Offset;
use corewood_wire::access::Operation::{Delete, Describe, Read};
use corewood_wire::kafka::alter_share_group_offsets::{
    AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsRequestPartition,
    AlterShareGroupOffsetsRequestTopic,
};
use corewood_wire::kafka::delete_share_group_offsets::{
    DeleteShareGroupOffsetsRequest, DeleteShareGroupOffsetsRequestTopic,
};
use corewood_wire::kafka::describe_share_group_offsets::{
    DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsRequestGroup,
    DescribeShareGroupOffsetsRequestTopic,
};
use corewood_wire::kafka::list_named_queues::ListNamedQueuesRequest;
use corewood_wire::kafka::share_acknowledge::{
    AcknowledgePartition, AcknowledgeTopic, ShareAcknowledgeRequest,
};
use corewood_wire::kafka::share_fetch::{
    AcknowledgementBatch, FetchPartition, FetchTopic, ShareFetchRequest, acknowledge,
};
use corewood_wire::kafka::share_group_describe::ShareGroupDescribeRequest;
use corewood_wire::kafka::share_group_heartbeat::ShareGroupHeartbeatRequest;
use corewood_wire::kafka::{ErrorCode, Str};

use super::row::Row;
use crate::amqp::asks;
use crate::amqp::client::{Client, HELLO, Hello};
use crate::harness::policy::{on_group, on_topic};
use crate::harness::request::{self, AT_ONCE};
use crate::harness::secured::ADMIN;
use crate::harness::{DEADLINE, Server, Session, eventually, only};

pub const QUEUE: &str = "jobs";
/// No worker reads this one, so it can be moved.
pub const PARKED: &str = "parked";
const PEEKED: &str = "peeked";

pub async fn rows(server: &Server, topic: &Topic) -> Vec<Row> {
    let mut admin = server.connect().await;
    for queue in [QUEUE, PARKED, PEEKED] {
        eventually("the queue to have its place", async || {
            let answer = admin.call(&moving(queue, topic, 0)).await;
            let moved = only(answer.responses.into_iter().next()?.partitions);
            (moved.error_code == ErrorCode::NONE).then_some(())
        })
        .await;
    }
    let side = admin.topic(&format!("__cursors-{}", topic.id)).await;
    let both = [on_topic(Read, &side.name), on_topic(Read, &topic.name)];
    let mut rows = vec![Row::new(&request::fetch(&side, 0, 0, AT_ONCE), &both).showing(PARKED)];
    rows.extend(membership(&mut admin, topic).await);
    rows.extend(working(topic));
    rows.extend(offsets(topic));
    rows.push(named(server).await);
    rows
}

async fn named(server: &Server) -> Row {
    let (user, queue) = (ADMIN, "errands");
    let mut client = Client::open(server, Hello { user, ..HELLO }).await;
    client.succeed(asks::temporary(queue)).await;
    let request = ListNamedQueuesRequest { name: None };
    Row::new(&request, &[on_topic(Describe, queue)]).listing(queue)
}

/// Where `queue` is in each partition that it reads.
pub async fn starts(admin: &mut Session, queue: &str) -> Vec<Offset> {
    let answer = only(admin.call(&describing(queue, None)).await.groups);
    let partitions = answer.topics.into_iter().flat_map(|it| it.partitions);
    partitions.map(|it| it.start_offset).collect()
}

fn describing(queue: &str, topic: Option<&Topic>) -> DescribeShareGroupOffsetsRequest {
    let named = |topic: &Topic| DescribeShareGroupOffsetsRequestTopic {
        topic_name: topic.name.clone(),
        partitions: vec![0],
    };
    let groups = vec![DescribeShareGroupOffsetsRequestGroup {
        group_id: Str::copied(queue),
        topics: topic.map(|it| vec![named(it)]),
    }];
    DescribeShareGroupOffsetsRequest { groups }
}

fn moving(queue: &str, topic: &Topic, offset: i64) -> AlterShareGroupOffsetsRequest {
    AlterShareGroupOffsetsRequest {
        group_id: Str::copied(queue),
        topics: vec![AlterShareGroupOffsetsRequestTopic {
            topic_name: topic.name.clone(),
            partitions: vec![AlterShareGroupOffsetsRequestPartition {
                partition_index: 0,
                start_offset: Offset(offset),
            }],
        }],
    }
}

async fn membership(admin: &mut Session, topic: &Topic) -> [Row; 2] {
    let join = |queue: &'static str| ShareGroupHeartbeatRequest {
        group_id: queue.into(),
        member_id: "veteran".into(),
        subscribed_topic_names: Some(vec![topic.name.clone()]),
        ..Default::default()
    };
    eventually("the worker to have the partition", async || {
        let assignment = admin.call(&join("crew")).await.assignment.0;
        assignment.filter(|it| !it.topic_partitions.is_empty())
    })
    .await;
    let describe = ShareGroupDescribeRequest {
        group_ids: vec!["crew".into()],
        ..Default::default()
    };
    let needs = |operation, queue| [on_group(operation, queue), on_topic(Describe, &topic.name)];
    [
        Row::new(&describe, &needs(Describe, "crew")).showing("veteran"),
        Row::new(&join("gang"), &needs(Read, "gang")).changing(),
    ]
}

fn working(topic: &Topic) -> [Row; 2] {
    let fetch = |queue: &'static str| ShareFetchRequest {
        group_id: Some(queue.into()),
        member_id: Some("worker".into()),
        max_wait_ms: DEADLINE.as_millis() as i32,
        max_records: 1,
        topics: vec![FetchTopic {
            topic_id: topic.id,
            partitions: vec![FetchPartition::default()],
        }],
        ..Default::default()
    };
    let accept = ShareAcknowledgeRequest {
        group_id: Some(QUEUE.into()),
        member_id: Some("worker".into()),
        share_session_epoch: 1,
        is_renew_ack: false,
        topics: vec![AcknowledgeTopic {
            topic_id: topic.id,
            partitions: vec![AcknowledgePartition {
                partition_index: 0,
                acknowledgement_batches: vec![AcknowledgementBatch {
                    first_offset: Offset(0),
                    last_offset: Offset(0),
                    acknowledge_types: vec![acknowledge::ACCEPT],
                }],
            }],
        }],
    };
    let needs = |queue| [on_group(Read, queue), on_topic(Read, &topic.name)];
    [
        Row::new(&fetch(PEEKED), &needs(PEEKED)).showing("precious"),
        Row::new(&accept, &needs(QUEUE))
            .after(&fetch(QUEUE))
            .changing(),
    ]
}

fn offsets(topic: &Topic) -> [Row; 4] {
    let needs = |on_queue, on_its_topic| {
        [
            on_group(on_queue, PARKED),
            on_topic(on_its_topic, &topic.name),
        ]
    };
    let delete = DeleteShareGroupOffsetsRequest {
        group_id: PARKED.into(),
        topics: vec![DeleteShareGroupOffsetsRequestTopic {
            topic_name: topic.name.clone(),
        }],
    };
    let all = Row::new(&describing(PARKED, None), &needs(Describe, Describe));
    [
        Row::new(&describing(PARKED, Some(topic)), &needs(Describe, Describe)),
        all.showing(&topic.name).omitting_topics(),
        Row::new(&moving(PARKED, topic, 1), &needs(Read, Read)).changing(),
        Row::new(&delete, &needs(Delete, Read)).changing(),
    ]
}
