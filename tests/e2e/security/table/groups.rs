//! The rows about consumer groups.

use corewood_tools::Topic;
use corewood_wire::access::Operation::{Delete, Describe, Read};
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::consumer_group_describe::ConsumerGroupDescribeRequest;
use corewood_wire::kafka::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest;
use corewood_wire::kafka::delete_groups::DeleteGroupsRequest;
use corewood_wire::kafka::describe_groups::DescribeGroupsRequest;
use corewood_wire::kafka::find_coordinator::FindCoordinatorRequest;
use corewood_wire::kafka::join_group::JoinGroupRequest;
use corewood_wire::kafka::list_groups::ListGroupsRequest;
use corewood_wire::kafka::offset_delete::{
    OffsetDeleteRequest, OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use corewood_wire::kafka::offset_fetch::{
    OffsetFetchRequest, OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};

use super::row::Row;
use crate::harness::policy::{on_cluster, on_group, on_topic};
use crate::harness::{Member, Server, eventually};

const GROUP: &str = "readers";

pub async fn rows(server: &Server, topic: &Topic) -> Vec<Row> {
    let mut member = Member::on(server.connect().await, GROUP, topic).await;
    member.settle().await;
    assert_eq!(member.commit(topic, 0, 4711).await, ErrorCode::NONE);
    let mut rows = Vec::from(looking(&member));
    rows.extend(fetching_offsets(topic));
    rows.extend(taking_part(&member, topic));
    rows.extend(deleting(server, topic).await);
    rows.extend(consumer_protocol(server, topic).await);
    rows
}

fn looking(member: &Member) -> [Row; 4] {
    let find = FindCoordinatorRequest {
        key: GROUP.into(),
        key_type: 0,
        coordinator_keys: vec![GROUP.into()],
    };
    let describe = DescribeGroupsRequest {
        groups: vec![GROUP.into()],
        ..Default::default()
    };
    let list = |needed, other| {
        Row::new(&ListGroupsRequest::default(), &[needed])
            .or(other)
            .listing(GROUP)
    };
    [
        Row::new(&find, &[on_group(Describe, GROUP)]),
        Row::new(&describe, &[on_group(Describe, GROUP)]).showing(&member.id),
        list(on_group(Describe, GROUP), on_cluster(Describe)),
        list(on_cluster(Describe), on_group(Describe, GROUP)),
    ]
}

fn fetching_offsets(topic: &Topic) -> [Row; 2] {
    let named = OffsetFetchRequest {
        group_id: GROUP.into(),
        topics: Some(vec![OffsetFetchRequestTopic {
            name: topic.name.clone(),
            partition_indexes: vec![0],
        }]),
        groups: vec![OffsetFetchRequestGroup {
            group_id: GROUP.into(),
            topics: Some(vec![OffsetFetchRequestTopics {
                name: topic.name.clone(),
                partition_indexes: vec![0],
            }]),
            ..Default::default()
        }],
        require_stable: false,
    };
    let mut all = named.clone();
    (all.topics, all.groups[0].topics) = (None, None);
    let (group, topic) = (on_group(Describe, GROUP), on_topic(Describe, &topic.name));
    [
        Row::new(&named, &[group.clone(), topic.clone()]).showing("4711"),
        Row::new(&all, &[group, topic])
            .showing("4711")
            .omitting_topics()
            .in_versions(2..=9),
    ]
}

fn taking_part(member: &Member, topic: &Topic) -> [Row; 5] {
    let needs = [on_group(Read, GROUP)];
    let join = JoinGroupRequest {
        group_id: "newcomers".into(),
        member_id: "".into(),
        // A static member is let in at its first request.
        group_instance_id: Some("first".into()),
        ..member.join_request()
    };
    let commit = member.commit_request(&topic.name, 0, 1);
    [
        Row::new(&join, &[on_group(Read, "newcomers")]).changing(),
        Row::new(&member.sync_request(&[]), &needs).showing("b\"all\""),
        Row::new(&member.heartbeat_request(), &needs),
        Row::new(
            &commit,
            &[on_group(Read, GROUP), on_topic(Read, &topic.name)],
        )
        .changing(),
        Row::new(&member.leave_request(), &needs).changing(),
    ]
}

async fn deleting(server: &Server, topic: &Topic) -> [Row; 2] {
    for group in ["idle", "retired"] {
        let mut outsider = Member::on(server.connect().await, group, topic).await;
        assert_eq!(outsider.commit(topic, 0, 1).await, ErrorCode::NONE);
    }
    let offsets = OffsetDeleteRequest {
        group_id: "idle".into(),
        topics: vec![OffsetDeleteRequestTopic {
            name: topic.name.clone(),
            partitions: vec![OffsetDeleteRequestPartition::default()],
        }],
    };
    let groups_names = vec!["retired".into()];
    [
        Row::new(
            &offsets,
            &[on_group(Delete, "idle"), on_topic(Read, &topic.name)],
        ),
        Row::new(
            &DeleteGroupsRequest { groups_names },
            &[on_group(Delete, "retired")],
        ),
    ]
    .map(Row::changing)
}

async fn consumer_protocol(server: &Server, topic: &Topic) -> [Row; 2] {
    let join = |member: &'static str| ConsumerGroupHeartbeatRequest {
        group_id: "team".into(),
        member_id: member.into(),
        rebalance_timeout_ms: 300_000,
        subscribed_topic_names: Some(vec![topic.name.clone()]),
        topic_partitions: Some(Vec::new()),
        ..Default::default()
    };
    let mut admin = server.connect().await;
    eventually("the member to have the partition", async || {
        let assignment = admin.call(&join("veteran")).await.assignment.0;
        assignment.filter(|it| !it.topic_partitions.is_empty())
    })
    .await;
    let describe = ConsumerGroupDescribeRequest {
        group_ids: vec!["team".into()],
        ..Default::default()
    };
    let needs = |operation| [on_group(operation, "team"), on_topic(Describe, &topic.name)];
    [
        Row::new(&describe, &needs(Describe)).showing("veteran"),
        Row::new(&join("recruit"), &needs(Read)).changing(),
    ]
}
