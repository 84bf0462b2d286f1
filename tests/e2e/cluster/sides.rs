//! Delayed messages and queues follow their partition from leader to leader.

use corewood_wire::kafka::share_fetch::acknowledge::{ACCEPT, REJECT};

use super::nodes::Nodes;
use crate::harness::delayed::When::After;
use crate::harness::delayed::{self, NEVER};
use crate::harness::{Session, Stop, Worker, eventually};

async fn leader(nodes: &Nodes, gone: i32) -> (i32, Session) {
    let id = nodes
        .await_all("t", |it| ![gone, -1].contains(&it.leader_id))
        .await[0]
        .leader_id;
    (id, nodes.connect(id).await)
}

#[tokio::test]
async fn each_delayed_message_is_released_once_though_its_leader_is_killed_or_moved() {
    let mut nodes = Nodes::started(3).await;
    let topic = nodes
        .create("t", "--set delayed.delivery.enable=true")
        .await;
    let (old, mut session) = leader(&nodes, -1).await;
    let values = Vec::from_iter((0..3000).map(|it| it.to_string()));
    let records = (0..)
        .zip(&values)
        .map(|(delay, value)| (value.as_str(), After(delay)));
    session
        .append(
            &topic,
            0,
            delayed::of(&Vec::from_iter(records.chain([("never", NEVER)]))),
        )
        .await;
    session.await_texts(&topic, 100).await;
    nodes.stop(old, Stop::Kill).await;
    leader(&nodes, old).await.1.await_texts(&topic, 200).await;

    let nodes = nodes.start_all().await;
    for only in [old, old % 3 + 1] {
        nodes.assign("t", &[only]).await;
        let mut session = nodes.connect(only).await;
        let read = session.await_texts(&topic, values.len()).await;
        assert!(read.iter().map(|it| &it.value).eq(&values));
        assert_eq!(session.pending(&topic).await.len(), 1);
        nodes
            .await_all(&format!("__held-{}", topic.id), |it| {
                it.replica_nodes == [only]
            })
            .await;
    }
}

#[tokio::test]
async fn verdicts_outlast_their_leader_and_dead_letters_reach_another_node() {
    let mut nodes = Nodes::started(3).await;
    let (topic, dead) = (
        nodes.create("t", "-p 1").await,
        nodes.create("dead", "-p 1").await,
    );
    nodes.assign("t", &[1, 2, 3]).await;
    nodes.assign("dead", &[3]).await;
    nodes.write("t", 0..5).await;
    let mut session = nodes.connect(1).await;
    session
        .configure_queue("q", &[("errors.deadletterqueue.topic.name", "dead")])
        .await;
    let mut worker = Worker::new(session, "q", &topic);
    assert_eq!(worker.wait_for(4).await.len(), 4);
    worker.settle([0, 2], ACCEPT).await;
    worker.settle([3], REJECT).await;
    assert_eq!(
        nodes.connect(3).await.await_texts(&dead, 1).await[0].value,
        "3"
    );

    nodes.stop(1, Stop::Kill).await;
    let mut worker = Worker::new(leader(&nodes, 1).await.1, "q", &topic);
    let taken = eventually("messages", async || {
        Some(worker.take(9).await).filter(|it| !it.is_empty())
    });
    assert_eq!(
        taken.await,
        [(1, "1".to_owned(), 2), (4, "4".to_owned(), 1)]
    );
    worker.settle([1], ACCEPT).await;

    let nodes = nodes.start_all().await;
    nodes.await_all("t", |it| it.leader_id == 1).await;
    let mut worker = Worker::new(nodes.connect(1).await, "q", &topic);
    assert_eq!(worker.wait_for(9).await, [(4, "4".to_owned(), 2)]);
}

#[tokio::test]
async fn a_leader_that_wakes_from_a_pause_delivers_nothing_that_its_successor_has_settled() {
    let mut nodes = Nodes::started(3).await;
    let topic = nodes.create("t", "-p 1").await;
    nodes.assign("t", &[1, 2, 3]).await;
    nodes.write("t", 0..5).await;
    let mut session = nodes.connect(1).await;
    session.configure_queue("q", &[]).await;
    let mut stale = Worker::new(session, "q", &topic);
    assert_eq!(stale.wait_for(1).await.len(), 1);
    stale.settle([0], ACCEPT).await;

    nodes.pause(1);
    let succession = async {
        let mut fresh = Worker::new(leader(&nodes, 1).await.1, "q", &topic);
        assert_eq!(fresh.wait_for(9).await.len(), 4);
        fresh.settle(1..5, ACCEPT).await;
        nodes.resume(1);
    };
    let (taken, ()) = tokio::join!(stale.fetch(9, 0), succession);
    assert_eq!(taken.unwrap_or_default(), []);
}
