//! The rows about topics and their records.

use corewood_tools::Topic;
use corewood_wire::LeaderEpoch;
use corewood_wire::access::Operation::{
    Alter, ClusterAction, Create, Delete, Describe, IdempotentWrite, Read, Write,
};
use corewood_wire::access::WILDCARD;
use corewood_wire::kafka::administer_held::AdministerHeldRequest;
use corewood_wire::kafka::delete_topics::{DeleteTopicState, DeleteTopicsRequest};
use corewood_wire::kafka::init_producer_id::InitProducerIdRequest;
use corewood_wire::kafka::list_offsets::LATEST;
use corewood_wire::kafka::metadata::{MetadataRequest, MetadataRequestTopic};

use super::row::Row;
use crate::harness::delayed::{self, NEVER};
use crate::harness::policy::{on_cluster, on_topic};
use crate::harness::request::{self, AT_ONCE, creatable};
use crate::harness::{Session, batch, incremental, only};

pub const DELAYED: &str = "reminders";

pub async fn rows(admin: &mut Session, topic: &Topic) -> Vec<Row> {
    let mut rows = Vec::from(writing_and_reading(topic));
    rows.extend(metadata(topic));
    rows.extend(held(admin).await);
    rows.extend(lifetime(admin).await);
    rows
}

fn writing_and_reading(topic: &Topic) -> [Row; 7] {
    let may = |operation| on_topic(operation, &topic.name);
    let produce = request::produce(topic, 0, batch::of(&["more"]));
    let fetch = request::fetch(topic, 0, 0, AT_ONCE);
    let mut as_replica = fetch.clone();
    (as_replica.replica_id, as_replica.replica_state.replica_id) = (2, 2);
    let epoch_end = request::epoch_end(topic, 0, LeaderEpoch(0));
    let producer_id = InitProducerIdRequest {
        transactional_id: None,
        ..Default::default()
    };
    [
        Row::new(&produce, &[may(Write)]).changing(),
        Row::new(&fetch, &[may(Read)]).showing("precious"),
        Row::new(&incremental::opening(topic), &[may(Read)]).showing("precious"),
        // Kafka would take ClusterAction, but Corewood's replicas do not fetch.
        Row::new(&as_replica, &[may(Read)]).showing("precious"),
        Row::new(&request::list_offset(topic, 0, LATEST), &[may(Describe)]),
        Row::new(&epoch_end, &[may(Describe)]).or(on_cluster(ClusterAction)),
        Row::new(&producer_id, &[on_cluster(IdempotentWrite)]).or(on_topic(Write, WILDCARD)),
    ]
}

fn metadata(topic: &Topic) -> [Row; 3] {
    let needs = [on_topic(Describe, &topic.name)];
    let asking = |topics| MetadataRequest {
        topics,
        ..request::metadata(&[])
    };
    let by_id = MetadataRequestTopic {
        topic_id: topic.id,
        name: None,
    };
    [
        Row::new(&request::metadata(&[&topic.name]), &needs).showing("leader_id"),
        Row::new(&asking(None), &needs)
            .listing(&format!("{:?}", topic.name))
            .in_versions(1..=13),
        Row::new(&asking(Some(vec![by_id])), &needs)
            .showing(&topic.name)
            .in_versions(12..=13),
    ]
}

async fn held(admin: &mut Session) -> [Row; 3] {
    let topic = admin.create_named(DELAYED, 1, &[delayed::ENABLED]).await;
    admin
        .append(&topic, 0, delayed::of(&[("surprise", NEVER)]))
        .await;
    let list = AdministerHeldRequest {
        topic: topic.name.clone(),
        limit: 10,
        ..Default::default()
    };
    let cancel = AdministerHeldRequest {
        cancel: vec![only(admin.pending(&topic).await).0],
        ..list.clone()
    };
    let side = admin.topic(&format!("__held-{}", topic.id)).await;
    let both = [on_topic(Read, &side.name), on_topic(Read, DELAYED)];
    [
        Row::new(&list, &[on_topic(Read, DELAYED)]).showing("surprise"),
        Row::new(&request::fetch(&side, 0, 0, AT_ONCE), &both).showing("surprise"),
        Row::new(&cancel, &[on_topic(Delete, DELAYED)]).changing(),
    ]
}

async fn lifetime(admin: &mut Session) -> [Row; 5] {
    let spare = admin.create_named("spare", 1, &[]).await;
    admin.append(&spare, 0, batch::of(&["old"])).await;
    let doomed = admin.create_named("doomed", 1, &[]).await;
    let by_id = DeleteTopicsRequest {
        topics: vec![DeleteTopicState {
            name: None,
            topic_id: doomed.id,
        }],
        ..request::delete_topic("doomed")
    };
    let create = request::create_topic(creatable("new", 1, &[]));
    [
        Row::new(&create, &[on_topic(Create, "new")]).or(on_cluster(Create)),
        Row::new(
            &request::create_partitions("spare", 2),
            &[on_topic(Alter, "spare")],
        ),
        Row::new(
            &request::delete_records(&spare, 0, 1),
            &[on_topic(Delete, "spare")],
        ),
        Row::new(
            &request::delete_topic("spare"),
            &[on_topic(Delete, "spare")],
        )
        .or(on_cluster(Delete)),
        Row::new(&by_id, &[on_topic(Delete, "doomed")])
            .or(on_cluster(Delete))
            .in_versions(6..=6),
    ]
    .map(Row::changing)
}
