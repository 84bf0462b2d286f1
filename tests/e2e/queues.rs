//! Queues on one node.

use corewood_wire::batch::Decision::{Abort, Commit};
use corewood_wire::headers::dead_letter;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::share_fetch::acknowledge::{ACCEPT, REJECT, RELEASE, RENEW};
use futures_util::future::join;

use crate::harness::delayed::{self, ENABLED, NEVER, When};
use crate::harness::{
    Epochs, MIB, Server, Setup, Stop, Transactor, Worker, batch, eventually, only, request,
};

const DEAD_LETTERS: (&str, &str) = ("errors.deadletterqueue.topic.name", "dead");

struct Scene {
    server: Server,
    topic: corewood_tools::Topic,
}

impl Scene {
    async fn new(settings: &[(&str, &str)], values: &[&str]) -> Self {
        let server = Setup::new().start().await;
        let mut session = server.connect().await;
        let topic = session.create_configured(&[ENABLED]).await;
        session.configure_queue("q", settings).await;
        let scene = Self { server, topic };
        if !values.is_empty() {
            scene.append(values).await;
        }
        scene
    }

    async fn append(&self, values: &[&str]) {
        self.server
            .connect()
            .await
            .append(&self.topic, 0, batch::of(values))
            .await;
    }

    async fn worker(&self) -> Worker {
        Worker::new(self.server.connect().await, "q", &self.topic)
    }

    async fn crash(self) -> Self {
        Self {
            server: self.server.restart(Stop::Kill).await,
            ..self
        }
    }
}

/// Each as its value and the number of its delivery.
fn shown(messages: Vec<(i64, String, i16)>) -> String {
    Vec::from_iter(
        messages
            .iter()
            .map(|(_, value, count)| format!("{value}{count}")),
    )
    .join(" ")
}

#[tokio::test]
async fn verdicts_are_per_message_and_outlast_a_crash() {
    let scene = Scene::new(&[], &["a", "b", "c", "d", "e", "f"]).await;
    let (mut first, mut second) = (scene.worker().await, scene.worker().await);
    assert_eq!(shown(first.take(3).await), "a1 b1 c1");
    assert_eq!(shown(second.take(2).await), "d1 e1");
    assert_eq!(
        second.try_settle([2, 3], ACCEPT).await,
        ErrorCode::INVALID_RECORD_STATE
    );
    first.settle([1], ACCEPT).await;
    first.settle([2], RELEASE).await;
    second.settle([3], REJECT).await;

    let scene = scene.crash().await;
    assert_eq!(shown(scene.worker().await.take(9).await), "a2 c2 e2 f1");
    let mut other = Worker::new(scene.server.connect().await, "other", &scene.topic);
    assert_eq!(other.take(9).await, []);
    scene.append(&["g"]).await;
    let scene = scene.crash().await;
    let mut other = Worker::new(scene.server.connect().await, "other", &scene.topic);
    assert_eq!(shown(other.take(9).await), "g1");
}

#[tokio::test]
async fn a_waiting_worker_is_woken_by_a_record_a_release_a_death_and_room() {
    let scene = Scene::new(&[("share.partition.max.record.locks", "1")], &[]).await;
    let (mut first, mut second) = (scene.worker().await, scene.worker().await);
    let soon = || tokio::time::sleep(std::time::Duration::from_millis(50));
    let (taken, ()) = join(first.wait_for(9), async {
        soon().await;
        scene.append(&["a", "b"]).await
    })
    .await;
    assert_eq!(shown(taken), "a1");
    let (taken, ()) = join(second.wait_for(9), async {
        soon().await;
        first.settle([0], RELEASE).await
    })
    .await;
    assert_eq!(shown(taken), "a2");
    let (taken, ()) = join(first.wait_for(9), async {
        soon().await;
        drop(second)
    })
    .await;
    assert_eq!(shown(taken), "a3");
    let mut third = scene.worker().await;
    let (taken, ()) = join(third.wait_for(9), async {
        soon().await;
        first.settle([0], ACCEPT).await
    })
    .await;
    assert_eq!(shown(taken), "b1");
}

#[tokio::test]
async fn a_lock_runs_out_and_each_retry_waits_longer() {
    let settings = [
        ("share.record.lock.duration.ms", "100"),
        ("share.retry.backoff.ms", "150"),
    ];
    let (scene, began) = (Scene::new(&settings, &["a"]).await, batch::now().0);
    let (mut first, mut second) = (scene.worker().await, scene.worker().await);
    assert_eq!(shown(first.take(1).await), "a1");
    assert_eq!(shown(second.wait_for(1).await), "a2");
    assert_eq!(
        first.try_settle([0], RENEW).await,
        ErrorCode::INVALID_RECORD_STATE
    );
    assert_eq!(shown(first.wait_for(1).await), "a3");
    assert!(batch::now().0 - began >= 100 + 150 + 100 + 300);
}

#[tokio::test]
async fn rejected_and_exhausted_messages_become_dead_letters_with_their_origin() {
    let scene = Scene::new(
        &[DEAD_LETTERS, ("share.delivery.count.limit", "2")],
        &["a", "b", "c"],
    )
    .await;
    let mut worker = scene.worker().await;
    worker.take(9).await;
    worker.settle([0], REJECT).await;
    worker.settle([1, 2], RELEASE).await;
    assert_eq!(shown(worker.take(9).await), "b2");
    drop(worker);
    let mut worker = scene.worker().await;
    assert_eq!(shown(worker.take(9).await), "c2");
    worker.settle([2], ACCEPT).await;

    let dead = worker.session.topic("dead").await;
    let letters = worker.session.await_texts(&dead, 2).await;
    let expected = [
        ("a", "0", "1", "rejected by a worker"),
        ("b", "1", "2", "reached share.delivery.count.limit"),
    ];
    assert_eq!(letters.len(), expected.len());
    for (letter, (value, offset, count, reason)) in letters.iter().zip(expected) {
        use dead_letter::{DELIVERY_COUNT, GROUP, MESSAGE, OFFSET, PARTITION, TOPIC};
        let origin = [TOPIC, PARTITION, OFFSET, GROUP, DELIVERY_COUNT, MESSAGE]
            .map(|it| &*letter.headers[it]);
        assert_eq!(
            (&*letter.value, origin),
            (value, [&*scene.topic.name, "0", offset, "q", count, reason])
        );
    }
    assert_eq!(scene.crash().await.worker().await.take(9).await, []);
}

#[tokio::test]
async fn a_dead_letter_waits_for_its_topic_even_over_a_crash() {
    let server = Setup::new()
        .set("auto-create-topics", "false")
        .start()
        .await;
    let mut session = server.connect().await;
    let scene = Scene {
        topic: session.create_topic(1).await,
        server,
    };
    session.configure_queue("q", &[DEAD_LETTERS]).await;
    scene.append(&["a"]).await;
    let mut worker = scene.worker().await;
    worker.take(1).await;
    worker.settle([0], REJECT).await;

    let scene = scene.crash().await;
    assert_eq!(scene.worker().await.take(9).await, []);
    let has_warned = async || {
        scene
            .server
            .log()
            .contains("does not exist; create it")
            .then_some(())
    };
    eventually("a warning", has_warned).await;
    let mut session = scene.server.connect().await;
    let dead = session.create_named("dead", 1, &[]).await;
    assert_eq!(session.await_texts(&dead, 1).await[0].value, "a");
}

#[tokio::test]
async fn gaps_markers_aborted_and_deleted_records_are_no_messages() {
    let scene = Scene::new(
        &[("share.isolation.level", "read_committed")],
        &["gone", "going"],
    )
    .await;
    let (topic, mut worker) = (&scene.topic, scene.worker().await);
    worker.take(1).await;
    worker.settle([0], RELEASE).await;
    worker
        .session
        .call(&request::delete_records(topic, 0, 2))
        .await;
    worker
        .session
        .append(
            topic,
            0,
            delayed::of(&[("x", NEVER), ("a", When::Now), ("x", NEVER)]),
        )
        .await;
    worker
        .session
        .append(topic, 0, delayed::of(&[("x", NEVER)]))
        .await;
    let mut writer = Transactor::new(scene.server.connect().await, "t", Epochs::Renewed).await;
    writer.write(topic, 0, "aborted").await;
    writer.end(Abort).await;
    writer.write(topic, 0, "b").await;
    assert_eq!(shown(worker.take(9).await), "a1");
    writer.end(Commit).await;
    assert_eq!(shown(worker.wait_for(9).await), "b1");
}

/// The long name makes each acknowledgement's note large.
#[tokio::test]
async fn one_open_message_holds_up_no_other_and_keeps_no_disk() {
    let (scene, queue) = (Scene::new(&[], &[]).await, "q".repeat(30_000));
    let mut stuck = Worker::new(scene.server.connect().await, &queue, &scene.topic);
    stuck.take(1).await;
    scene.append(&["m"; 4001]).await;
    assert_eq!(shown(stuck.take(1).await), "m1");
    let mut worker = Worker::new(scene.server.connect().await, &queue, &scene.topic);
    let mut accepted = 0;
    while accepted < 4000 {
        // On a slow machine the first one's lock may run out.
        let mut offsets = Vec::from_iter(worker.take(10).await.iter().map(|it| it.0));
        offsets.retain(|&offset| offset > 0);
        accepted += offsets.len();
        worker.settle(offsets, ACCEPT).await;
    }
    let side = scene
        .server
        .setup()
        .data_dir()
        .join(format!("__cursors-{}-0", scene.topic.id));
    eventually("the side log to be cut back", async || {
        let files = std::fs::read_dir(&side).unwrap().flatten();
        (files
            .filter_map(|it| Some(it.metadata().ok()?.len()))
            .sum::<u64>()
            < 6 * MIB as u64)
            .then_some(())
    })
    .await;
    let scene = scene.crash().await;
    let mut worker = Worker::new(scene.server.connect().await, &queue, &scene.topic);
    assert_eq!(only(worker.take(9).await).0, 0);
}
