//! Replicas that have to be copied afresh.

use std::fs;
use std::path::PathBuf;

use corewood_tools::Topic;

use super::nodes::{Nodes, ids};
use crate::cwctl::rig::sorted;
use crate::harness::{KIB, Stop, batch, eventually, flip};

const BATCHES: usize = 30;

/// A stopped node whose copy of `t-0`, which it leads by preference, has a flipped bit.
async fn with_damage(nodes: Nodes) -> (Nodes, Topic, i32, PathBuf) {
    let mut nodes = nodes.set_all("segment-size", "1MiB").start_all().await;
    let topic = nodes.create("t", "-p 1").await;
    let leader = topic.partitions[0].leader_id;
    let mut session = nodes.connect(leader).await;
    for _ in 0..BATCHES {
        session.append(&topic, 0, batch::sized(100 * KIB)).await;
    }
    nodes.stop(leader, Stop::Terminate).await;
    let segment = nodes.data_dir(leader).join(format!("t-0/{:020}.log", 0));
    flip(&segment, 250 * KIB);
    (nodes, topic, leader, segment)
}

async fn assert_healed(nodes: Nodes, topic: &Topic, id: i32) {
    let is_kept = async || nodes.data_dir(id).join("quarantine").exists().then_some(());
    eventually("the damaged segment to be put aside", is_kept).await;
    nodes
        .await_all("t", |it| it.leader_id == id && it.isr_nodes.len() == 3)
        .await;
    let mut session = nodes.connect(id).await;
    session.topic("t").await;
    assert_eq!(session.read_values(topic, 0).await.len(), BATCHES);
    nodes.assert_same_on("t", &[1, 2, 3]).await;
}

#[tokio::test]
async fn a_replica_whose_scrub_finds_damage_is_copied_from_a_peer() {
    let nodes = Nodes::plan(3).set_all("scrub-interval", "1s");
    let (mut nodes, topic, id, _) = with_damage(nodes).await;
    nodes.start(&[id]).await;
    assert_healed(nodes, &topic, id).await;
}

#[tokio::test]
async fn a_replica_that_lacks_a_segment_is_copied_from_a_peer() {
    let (mut nodes, topic, id, segment) = with_damage(Nodes::plan(3)).await;
    fs::File::create(segment).unwrap();
    nodes.start(&[id]).await;
    assert_healed(nodes, &topic, id).await;
}

#[tokio::test]
async fn a_repair_of_a_replica_leaves_no_gap() {
    let nodes = Nodes::plan(3).set_all("scrub-rate", "0");
    let (mut nodes, topic, id, segment) = with_damage(nodes).await;
    let repair = format!("segment repair {}", segment.display());
    let plan = nodes.cwctl(&repair).await;
    plan.assert(1, &[]);
    assert!(plan.stdout.contains("from another node"), "{}", plan.stdout);
    let done = nodes.json(&format!("{repair} --apply")).await;
    assert_eq!(done["actions"][0]["from_replica"], true);
    nodes.start(&[id]).await;
    assert_healed(nodes, &topic, id).await;
}

#[tokio::test]
async fn damage_that_a_follower_meets_in_catching_up_deposes_the_leader() {
    let nodes = Nodes::plan(3).set_all("scrub-rate", "0");
    let (nodes, topic, id, _) = with_damage(nodes).await;
    let mut nodes = nodes.start_all().await;
    nodes.await_all("t", |it| it.leader_id == id).await;
    let follower = id % 3 + 1;
    nodes.stop(follower, Stop::Kill).await;
    nodes.wipe(follower);
    nodes.start(&[follower]).await;
    assert_healed(nodes, &topic, id).await;
}

#[tokio::test]
async fn a_follower_that_has_fallen_behind_the_leaders_start_begins_there() {
    let mut nodes = Nodes::started(3).await;
    let leader = nodes.create("t", "-p 1").await.partitions[0].leader_id;
    let follower = leader % 3 + 1;
    nodes.write("t", 0..10).await;
    nodes.stop(follower, Stop::Kill).await;
    nodes.write("t", 10..30).await;
    nodes.json("topic trim t --to 25").await;
    let mut nodes = nodes.start_all().await;
    nodes.write("t", 30..40).await;

    nodes.assign("t", &[follower]).await;
    nodes.stop(leader, Stop::Kill).await;
    nodes.assert_holds("t", 25..40).await;
}

#[tokio::test]
async fn a_compacted_log_is_copied_with_its_offsets() {
    let mut nodes = Nodes::started(3).await;
    let eager = "--set cleanup.policy=compact --set segment.ms=1 --set min.cleanable.dirty.ratio=0";
    let leader = nodes.create("t", eager).await.partitions[0].leader_id;
    for range in [0..10, 0..10, 5..15, 15..16] {
        nodes.write("t", range).await;
    }
    let read = async |nodes: &Nodes| {
        nodes
            .cwctl("consume t --exit --format %o\\n")
            .await
            .success()
    };
    let is_compacted = async || Some(read(&nodes).await).filter(|it| it.lines().count() == 16);
    let offsets = eventually("compaction", is_compacted).await;

    let follower = leader % 3 + 1;
    nodes.stop(follower, Stop::Kill).await;
    nodes.wipe(follower);
    let nodes = nodes.start_all().await;
    nodes.assign("t", &[follower]).await;
    assert_eq!(sorted(&read(&nodes).await), offsets);
    nodes.assert_holds("t", 0..16).await;
}

#[tokio::test]
async fn a_replica_that_lacks_records_leads_only_on_an_operators_command() {
    let nodes = Nodes::plan(3).set(3, "metadata-only", "true");
    let mut nodes = nodes.start_all().await;
    nodes.create("t", "-p 1").await;
    nodes.write("t", 0..10).await;
    nodes.stop(1, Stop::Kill).await;
    nodes.write("t", 1000..1010).await;
    nodes.stop(2, Stop::Kill).await;
    nodes.start(&[1]).await;
    nodes.await_all("t", |it| it.leader_id == -1).await;

    nodes
        .cwctl("cluster elect t 0")
        .await
        .assert(2, &["--accept-loss"]);
    nodes.json("cluster elect t 0 --accept-loss").await;
    nodes.write("t", 10..15).await;
    let nodes = nodes.start_all().await;
    nodes
        .await_all("t", |it| ids(&it.isr_nodes) == [1, 2])
        .await;
    nodes.assert_holds("t", 0..15).await;
    nodes.assert_same_on("t", &[1, 2]).await;
}

#[tokio::test]
async fn a_trim_from_before_an_unclean_election_does_not_reach_the_records_after_it() {
    let nodes = Nodes::plan(3).set(3, "metadata-only", "true");
    let mut nodes = nodes.start_all().await;
    nodes.create("t", "-p 1").await;
    nodes.write("t", 0..10).await;
    nodes.stop(2, Stop::Kill).await;
    nodes.write("t", 1000..1010).await;
    nodes.json("topic trim t --to 20").await;
    nodes.stop(1, Stop::Kill).await;
    nodes.start(&[2]).await;
    nodes.await_all("t", |it| it.leader_id == -1).await;
    nodes.json("cluster elect t 0 --accept-loss").await;
    nodes.write("t", 10..20).await;

    let nodes = nodes.start_all().await;
    nodes.assign("t", &[1]).await;
    nodes.assert_holds("t", 0..20).await;
}
