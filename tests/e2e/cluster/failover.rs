//! What a client finds on the other nodes when one has gone.

use std::collections::BTreeSet;
use std::time::Duration;

use corewood_tools::{Client, Topic};
use corewood_wire::Offset;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::find_coordinator::FindCoordinatorRequest;
use futures_util::future::join;
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rustix::process::Signal;
use tokio::time::sleep;

use super::nodes::Nodes;
use crate::harness::configs::Resource;
use crate::harness::{DEADLINE, Member, Stop, batch, eventually};

#[tokio::test]
async fn each_node_can_be_killed_in_turn_and_then_all_at_once() {
    let mut nodes = Nodes::started(3).await;
    nodes.create("t", "-p 6").await;
    for (id, from) in [(1, 0), (2, 200), (3, 400)] {
        nodes.write("t", from..from + 100).await;
        nodes.stop(id, Stop::Kill).await;
        nodes.write("t", from + 100..from + 200).await;
        nodes.assert_holds("t", 0..from + 200).await;
        nodes = nodes.start_all().await;
    }
    nodes.kill_all().await;
    let nodes = nodes.start_all().await;
    nodes.assert_holds("t", 0..600).await;
    nodes.assert_same_on("t", &[1, 2, 3]).await;
}

#[tokio::test]
async fn a_new_leader_knows_a_retry_and_the_topics_settings() {
    let mut nodes = Nodes::started(3).await;
    let topic = nodes.create("t", "--set retention.ms=123456789").await;
    let old = topic.partitions[0].leader_id;
    let mut session = nodes.connect(old).await;
    let id = session.producer_id().await;
    let [first, second] = [0, 1].map(|it| batch::idempotent(id, 0, it, &[&it.to_string()]));
    session.append(&topic, 0, first.clone()).await;
    nodes.stop(old, Stop::Kill).await;

    let moved = nodes.await_all("t", |it| ![old, -1].contains(&it.leader_id));
    let mut session = nodes.connect(moved.await[0].leader_id).await;
    let retried = eventually("the new leader to take writes", async || {
        Some(session.produce(&topic, 0, first.clone()).await).filter(|it| !it.error_code.is_error())
    });
    assert_eq!(retried.await.base_offset, Offset(0));
    assert_eq!(session.append(&topic, 0, second).await, Offset(1));
    assert_eq!(session.read_values(&topic, 0).await, ["0", "1"]);
    let retention = session.setting(Resource::topic("t"), "retention.ms").await;
    assert_eq!(retention.0, "123456789");
}

#[tokio::test]
async fn no_producer_id_is_given_out_twice() {
    let (mut nodes, mut given) = (Nodes::started(3).await, BTreeSet::new());
    for _ in 0..2 {
        for id in 1..=3 {
            assert!(given.insert(nodes.connect(id).await.producer_id().await));
        }
        nodes.kill_all().await;
        nodes = nodes.start_all().await;
    }
}

/// The node that coordinates the group `g`, once that is not `gone`.
async fn coordinator(nodes: &Nodes, ask: i32, gone: i32) -> i32 {
    let mut session = nodes.connect(ask).await;
    let find = FindCoordinatorRequest {
        key: "g".into(),
        ..Default::default()
    };
    eventually("a coordinator", async || {
        let found = session.call_version(3, &find).await;
        (!found.error_code.is_error() && found.node_id != gone).then_some(found.node_id)
    })
    .await
}

#[tokio::test]
async fn a_group_goes_on_at_a_new_coordinator_with_its_members_and_offsets() {
    let mut nodes = Nodes::started(3).await;
    let topic = nodes.create("t", "-p 2").await;
    let old = coordinator(&nodes, 1, -1).await;
    let mut member = Member::new(&nodes.address(old), "g", &topic).await;
    member.settle().await;
    assert_eq!(member.commit(&topic, 1, 7).await, ErrorCode::NONE);
    let survivor = old % 3 + 1;
    assert_eq!(coordinator(&nodes, survivor, -1).await, old);
    member.session = nodes.connect(survivor).await;
    assert_eq!(member.heartbeat().await, ErrorCode::NOT_COORDINATOR);

    nodes.stop(old, Stop::Kill).await;
    let new = nodes.address(coordinator(&nodes, survivor, old).await);
    member.session = Member::new(&new, "g", &topic).await.session;
    assert_eq!(member.heartbeat().await, ErrorCode::NONE);
    assert_eq!(member.offsets().await, [(1, 7)]);
    assert_eq!(member.commit(&topic, 1, 8).await, ErrorCode::NONE);

    // The old one gets its partition back, and has to read what it has missed.
    let nodes = nodes.start_all().await;
    let is_back = async || (coordinator(&nodes, old, -1).await == old).then_some(());
    eventually("the coordinator to return", is_back).await;
    member.session = Member::new(&nodes.address(old), "g", &topic).await.session;
    assert_eq!(member.offsets().await, [(1, 8)]);
}

#[tokio::test]
async fn a_node_that_was_down_catches_up_with_topics_that_came_and_went() {
    let mut nodes = Nodes::started(3).await;
    nodes.create("t", "-p 2").await;
    nodes.write("t", 100..200).await;
    nodes.stop(3, Stop::Kill).await;
    nodes.json("topic delete t").await;
    nodes.create("t", "-p 3").await;
    nodes.write("t", 0..50).await;
    let nodes = nodes.start_all().await;
    nodes.assert_holds("t", 0..50).await;
    nodes.assert_same_on("t", &[1, 2, 3]).await;
}

/// Sends numbers with librdkafka until `stop` says so, and gives how many.
async fn keep_writing(nodes: String, topic: &Topic, stop: impl Fn() -> bool) -> u32 {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", nodes);
    config.set("enable.idempotence", "true");
    let producer: ThreadedProducer<DefaultProducerContext> = config.create().unwrap();
    let mut count = 0_u32;
    while !stop() {
        let number = count.to_string();
        let record = BaseRecord::to(&topic.name).key(&number).payload(&number);
        producer.send(record).unwrap();
        count += 1;
        sleep(Duration::from_millis(1)).await;
    }
    producer.flush(DEADLINE).unwrap();
    count
}

#[tokio::test]
async fn a_rolling_restart_fails_no_delivery_and_leadership_returns() {
    let mut nodes = Nodes::started(3).await;
    let topic = nodes.create("t", "-p 6").await;
    let (brokers, is_done) = (nodes.address(1), std::cell::Cell::new(false));
    let mut client = Client::connect(&brokers, Default::default()).await.unwrap();
    let restart = async {
        let has_begun = async || (client.offsets("t", 0).await.unwrap().end.0 > 0).then_some(());
        eventually("the first records", has_begun).await;
        for id in 1..=3 {
            let server = nodes.take(id);
            server.signal(Signal::TERM);
            // It has not left this to the others' noticing.
            let exit = server.exit().await;
            exit.assert(0, &["has left 0 partitions led here"]);
            nodes
                .await_all("t", |it| ![id, -1].contains(&it.leader_id))
                .await;
            nodes.start(&[id]).await;
            nodes.await_health().await;
        }
        is_done.set(true);
    };
    let (count, ()) = join(keep_writing(brokers, &topic, || is_done.get()), restart).await;
    nodes
        .await_all("t", |it| it.leader_id == it.replica_nodes[0])
        .await;
    nodes.assert_holds("t", 0..count).await;
    nodes.assert_same_on("t", &[1, 2, 3]).await;
}
