//! What each level of `acks` waits for, and what consumers may see.

use std::time::Duration;

use corewood_tools::{Acks, Topic};
use corewood_wire::Offset;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::produce::ProduceRequest;

use super::nodes::Nodes;
use crate::harness::{DEADLINE, Session, Stop, batch, eventually, request};

fn produce(topic: &Topic, acks: Acks, value: &str) -> ProduceRequest {
    topic.produce_request([(0, batch::of(&[value]))], acks, DEADLINE)
}

async fn code(session: &mut Session, request: &ProduceRequest) -> ErrorCode {
    request::produced(session.call(request).await).error_code
}

/// A topic with the record `first`, its leader, and a follower that has been paused.
async fn with_one_paused(options: &str) -> (Nodes, Topic, i32, i32) {
    let mut nodes = Nodes::started(3).await;
    let topic = nodes.create("t", options).await;
    let leader = topic.partitions[0].leader_id;
    let mut session = nodes.connect(leader).await;
    session.append(&topic, 0, batch::of(&["first"])).await;
    let is_visible = async || session.read_values(&topic, 0).await.pop();
    eventually("the record to be on every disk", is_visible).await;
    let follower = leader % 3 + 1;
    nodes.pause(follower);
    (nodes, topic, leader, follower)
}

#[tokio::test]
async fn acks_all_waits_for_a_paused_node_to_leave_the_in_sync_set_and_acks_1_does_not() {
    for options in ["-p 1", "--set flush.mode=async"] {
        let (nodes, topic, leader, paused) = with_one_paused(options).await;
        let (mut patient, mut hasty) = (nodes.connect(leader).await, nodes.connect(leader).await);
        let one = produce(&topic, Acks::Leader, "one");
        assert_eq!(code(&mut hasty, &one).await, ErrorCode::NONE);
        let pending = patient.send(&produce(&topic, Acks::All, "all")).await;
        patient.assert_silent().await;
        // A failover could take the other two back.
        assert_eq!(hasty.read_values(&topic, 0).await, ["first"]);
        assert!(nodes.view(leader, "t").await[0].isr_nodes.contains(&paused));

        let answer = request::produced(patient.receive(pending).await);
        assert_eq!(answer.error_code, ErrorCode::NONE);
        assert_eq!(answer.base_offset, Offset(2));
        // The partition's own core knows by now, and each of the others a moment later.
        nodes
            .await_all("t", |it| !it.isr_nodes.contains(&paused))
            .await;
        // An ack from memory comes before the record can be read.
        let are_visible =
            async || Some(hasty.read_values(&topic, 0).await).filter(|values| values.len() >= 3);
        let values = eventually("the records to be on every disk", are_visible).await;
        assert_eq!(values, ["first", "one", "all"]);
    }
}

#[tokio::test]
async fn below_the_minimum_acks_all_is_refused_and_the_high_watermark_stands_still() {
    let (mut nodes, topic, leader, paused) = with_one_paused("--set min.insync.replicas=3").await;
    let mut session = nodes.connect(leader).await;
    let [stored, refused] = ["stored", "refused"].map(|it| produce(&topic, Acks::All, it));
    let after_append = ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND;
    assert_eq!(code(&mut session, &stored).await, after_append);
    let before_append = ErrorCode::NOT_ENOUGH_REPLICAS;
    assert_eq!(code(&mut session, &refused).await, before_append);
    let one = produce(&topic, Acks::Leader, "one");
    assert_eq!(code(&mut session, &one).await, ErrorCode::NONE);
    assert_eq!(session.read_values(&topic, 0).await, ["first"]);
    nodes
        .await_problems(|it| it.contains("too few replicas in sync"))
        .await;

    nodes.resume(paused);
    nodes.await_health().await;
    session.append(&topic, 0, batch::of(&["last"])).await;
    let values = session.read_values(&topic, 0).await;
    assert_eq!(values, ["first", "stored", "one", "last"]);
    nodes.assert_same_on("t", &[1, 2, 3]).await;
}

#[tokio::test]
async fn a_batch_behind_one_that_found_too_few_replicas_is_not_called_out_of_order() {
    let mut nodes = Nodes::started(3).await;
    let topic = nodes.create("t", "--set min.insync.replicas=3").await;
    let leader = topic.partitions[0].leader_id;
    let mut session = nodes.connect(leader).await;
    let id = session.producer_id().await;
    let numbered = |it: i32| batch::idempotent(id, 0, it, &[&it.to_string()]);
    session.append(&topic, 0, numbered(0)).await;
    nodes.stop(leader % 3 + 1, Stop::Kill).await;
    nodes.await_all("t", |it| it.isr_nodes.len() == 2).await;
    let refused = session.produce(&topic, 0, numbered(1)).await.error_code;
    assert!(refused.is_retriable(), "{refused}");

    let _nodes = nodes.start_all().await;
    let behind = session.produce(&topic, 0, numbered(2)).await.error_code;
    assert!(behind.is_retriable(), "{behind}");
    for sequence in 1..=2 {
        let is_taken = async || {
            let answer = session.produce(&topic, 0, numbered(sequence)).await;
            (!answer.error_code.is_error()).then_some(())
        };
        eventually("the retry to be taken", is_taken).await;
    }
    assert_eq!(session.read_values(&topic, 0).await, ["0", "1", "2"]);
}

#[tokio::test]
async fn the_wait_for_followers_ends_with_the_requests_timeout() {
    let (nodes, topic, leader, _) = with_one_paused("-p 1").await;
    let brief = Duration::from_millis(1);
    let request = topic.produce_request([(0, batch::of(&["late"]))], Acks::All, brief);
    let code = code(&mut nodes.connect(leader).await, &request).await;
    assert_eq!(code, ErrorCode::REQUEST_TIMED_OUT);
}

#[tokio::test]
async fn only_the_leader_takes_writes_and_reads() {
    let nodes = Nodes::started(3).await;
    let topic = nodes.create("t", "-p 1").await;
    let mut session = nodes.connect(topic.partitions[0].leader_id % 3 + 1).await;
    let written = code(&mut session, &produce(&topic, Acks::Leader, "astray")).await;
    let read = session.fetch(&topic, 0, 0).await.error_code;
    assert_eq!([written, read], [ErrorCode::NOT_LEADER_OR_FOLLOWER; 2]);
}

#[tokio::test]
async fn a_record_that_only_the_leader_had_is_cut_off_when_it_returns_as_a_follower() {
    let mut nodes = Nodes::started(3).await;
    let topic = nodes.create("t", "-p 1").await;
    let leader = topic.partitions[0].leader_id;
    let followers = [leader % 3 + 1, (leader + 1) % 3 + 1];
    let mut session = nodes.connect(leader).await;
    session.append(&topic, 0, batch::of(&["0"])).await;
    followers.iter().for_each(|&id| nodes.pause(id));
    let doomed = produce(&topic, Acks::Leader, "doomed");
    assert_eq!(code(&mut session, &doomed).await, ErrorCode::NONE);
    nodes.kill_all().await;

    nodes.start(&followers).await;
    nodes.write("t", 1..5).await;
    let nodes = nodes.start_all().await;
    nodes.assert_holds("t", 0..5).await;
    assert!(nodes.log(leader).contains("from offset 1"));
    nodes.assert_same_on("t", &[1, 2, 3]).await;
}

#[tokio::test]
async fn a_leader_that_is_cut_off_stops_taking_writes() {
    let mut nodes = Nodes::started(3).await;
    let topic = nodes.create("t", "-p 1").await;
    let leader = topic.partitions[0].leader_id;
    let mut session = nodes.connect(leader).await;
    nodes.stop(leader % 3 + 1, Stop::Kill).await;
    nodes.stop((leader + 1) % 3 + 1, Stop::Kill).await;
    eventually("the leader to stand down", async || {
        let code = code(&mut session, &produce(&topic, Acks::Leader, "one")).await;
        (code == ErrorCode::NOT_LEADER_OR_FOLLOWER).then_some(())
    })
    .await;
    let refused = nodes.cwctl("topic create other --retry-for 1ms").await;
    refused.assert(1, &["majority"]);
}

#[tokio::test]
async fn what_was_committed_can_be_read_from_a_leader_that_restarts_below_the_minimum() {
    let mut nodes = Nodes::started(3).await;
    let topic = nodes.create("t", "--set min.insync.replicas=3").await;
    let leader = topic.partitions[0].leader_id;
    nodes.write("t", 0..10).await;
    nodes.stop(leader % 3 + 1, Stop::Kill).await;
    nodes.await_all("t", |it| it.isr_nodes.len() == 2).await;
    nodes.stop(leader, Stop::Terminate).await;
    nodes.kill_all().await;
    nodes.start(&[leader, (leader + 1) % 3 + 1]).await;
    nodes.assert_holds("t", 0..10).await;
}

/// A topic with `flush.mode=async` and ten records, whose nodes have all been ended in this way.
async fn hasty_and_ended(how: Stop) -> Nodes {
    let mut nodes = Nodes::started(3).await;
    let options = "--set flush.mode=async --set min.insync.replicas=3";
    nodes.create("t", options).await;
    nodes.write("t", 0..10).await;
    nodes.assert_holds("t", 0..10).await;
    // Time for the metadata to allow acks from memory, which shows nowhere.
    tokio::time::sleep(Duration::from_secs(1)).await;
    match how {
        Stop::Kill => nodes.kill_all().await,
        _ => {
            for id in 1..=3 {
                nodes.stop(id, how).await;
            }
        }
    }
    nodes
}

const POSSIBLE_LOSS: &str = "acknowledged from memory may be lost";

#[tokio::test]
async fn with_acks_from_memory_replicas_that_crashed_wait_for_the_last_and_report_possible_loss() {
    let mut nodes = hasty_and_ended(Stop::Kill).await;
    nodes.start(&[1, 2]).await;
    nodes.await_all("t", |it| it.isr_nodes.is_empty()).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(nodes.partitions("t").await[0].leader_id, -1);

    let nodes = nodes.start_all().await;
    nodes.assert_holds("t", 0..10).await;
    let warnings = (1..=3).filter(|&id| nodes.log(id).contains(POSSIBLE_LOSS));
    assert_eq!(warnings.count(), 1);
}

#[tokio::test]
async fn with_acks_from_memory_a_replica_that_stopped_in_good_order_may_lead() {
    let mut nodes = hasty_and_ended(Stop::Terminate).await;
    nodes.start(&[1, 2]).await;
    nodes.await_all("t", |it| it.isr_nodes.len() == 2).await;
    nodes.assert_holds("t", 0..10).await;
    assert!((1..=2).all(|id| !nodes.log(id).contains(POSSIBLE_LOSS)));
}
