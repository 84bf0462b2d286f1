//! `cwctl queue` on queues themselves, and `cwctl group` beside them.

use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::share_fetch::acknowledge::ACCEPT;
use corewood_wire::kafka::share_group_heartbeat::ShareGroupHeartbeatRequest;
use serde_json::{Value, json};

use super::rig::{Rig, column, numbers};
use crate::harness::{Stop, Worker, eventually};

const JOIN: i32 = 0;
const LEAVE: i32 = -1;

/// A worker of queue `q` in `t-0`, which is no member of it.
pub async fn worker(rig: &Rig) -> Worker {
    let mut session = rig.server.connect().await;
    let topic = session.topic("t").await;
    Worker::new(session, "q", &topic)
}

/// Has the member `m` of queue `q` join or leave.
async fn beat(rig: &Rig, member_epoch: i32) {
    let request = ShareGroupHeartbeatRequest {
        group_id: "q".into(),
        member_id: "m".into(),
        subscribed_topic_names: (member_epoch == JOIN).then(|| vec!["t".into()]),
        member_epoch,
        ..Default::default()
    };
    let mut session = rig.server.connect().await;
    let code = eventually("the coordinator", async || {
        Some(session.call(&request).await.error_code).filter(|code| !code.is_retriable())
    });
    assert_eq!(code.await, ErrorCode::NONE);
}

async fn await_starts(rig: &Rig, expected: Value) -> Value {
    let has_them = |queue: &Value| column(&queue["partitions"], "start_offset") == expected;
    rig.await_json("queue describe q", has_them).await
}

/// Topic `t` has ten records in the first of its two partitions, and queue `q` is at its start.
async fn start() -> Rig {
    // A member that a test has joined sends no further heartbeat.
    let rig = Rig::start_with(&[("consumer-session-timeout", "20m")]).await;
    rig.output("topic create t -p 2").await;
    rig.feed("produce t -p 0", numbers(0..10)).await.success();
    rig.output("queue seek q -t t --to start").await;
    rig
}

#[tokio::test]
async fn describe_shows_what_is_not_done_with() {
    let rig = start().await;
    rig.output("queue alter q --set share.record.lock.duration.ms=600000")
        .await;
    let mut worker = worker(&rig).await;
    assert_eq!(worker.take(4).await.len(), 4);
    worker.settle([0, 1, 3], ACCEPT).await;
    let expected = json!({
        "name": "q", "state": "Empty", "lag": 7, "workers": [],
        "partitions": [
            {"topic": "t", "partition": 0, "start_offset": 2, "lag": 7},
            {"topic": "t", "partition": 1, "start_offset": 0, "lag": 0},
        ],
        "settings": [
            {"name": "share.record.lock.duration.ms", "value": "600000", "source": "queue"},
        ],
    });
    assert_eq!(await_starts(&rig, json!([2, 0])).await, expected);
    let shown = rig.output("queue describe q").await;
    assert!(
        shown.contains("TOPIC  PARTITION  START  LAG\nt      0          2      7"),
        "{shown}"
    );
    let listed = json!([{"name": "q", "state": "Empty"}]);
    assert_eq!(rig.json("queue list").await, listed);
}

#[tokio::test]
async fn settings_may_come_before_the_queue() {
    let rig = Rig::start().await;
    rig.run("queue list").await.assert(0, &["no queues"]);
    rig.run("queue describe q")
        .await
        .assert(1, &["does not exist"]);
    let defaults = rig.json("queue describe q --all").await;
    assert_eq!(defaults["settings"][0]["source"], "default");

    let line = "queue alter q -s share.delivery.count.limit=2 -s share.retry.backoff.ms=5";
    rig.run(line).await.assert(0, &["does not exist yet"]);
    let outcome = rig
        .run("queue alter q --set share.delivery.count.limit=many")
        .await;
    outcome.assert(1, &["share.delivery.count.limit", "queue describe --all"]);
    let altered = rig
        .json("queue alter q --unset share.retry.backoff.ms")
        .await;
    assert_eq!(altered, json!([{"name": "q", "result": "altered"}]));
    let described = rig.json("queue describe q").await;
    assert_eq!(described["state"], Value::Null);
    assert_eq!(column(&described["settings"], "value"), json!(["2"]));
}

#[tokio::test]
async fn seek_moves_a_queue_within_the_offsets_that_there_are() {
    let rig = start().await;
    rig.run("queue seek other --to end")
        .await
        .assert(1, &["--topic"]);
    rig.run("queue seek q -t u --to end")
        .await
        .assert(1, &["does not exist"]);
    let outcome = rig.run("queue seek q --to end --dry-run").await;
    outcome.assert(0, &["dry run"]);
    let moved = json!([{"topic": "t", "partition": 0, "old_offset": 0, "offset": 8}]);
    assert_eq!(rig.json("queue seek q -p 0 --to -2").await, moved);
    assert_eq!(worker(&rig).await.take(1).await, [(8, "8".to_owned(), 1)]);

    rig.run("queue seek q --to 99")
        .await
        .assert(0, &["no offset 99"]);
    await_starts(&rig, json!([10, 0])).await;
}

#[tokio::test]
async fn a_queue_with_workers_is_neither_moved_nor_deleted() {
    let rig = start().await;
    beat(&rig, JOIN).await;
    let described = rig.json("queue describe q").await;
    assert_eq!(described["state"], "Stable");
    assert_eq!(column(&described["workers"], "member_id"), json!(["m"]));
    assert_eq!(described["workers"][0]["host"], "127.0.0.1");
    for line in ["queue seek q --to end", "queue delete q"] {
        rig.run(line).await.assert(1, &["has workers"]);
    }
    rig.output("queue seek q --to end --dry-run").await;
    await_starts(&rig, json!([0, 0])).await;

    beat(&rig, LEAVE).await;
    let outcome = rig.run("--json queue delete none q").await;
    outcome.assert(1, &["queue none does not exist"]);
    assert_eq!(
        outcome.stdout,
        "[{\"name\":\"q\",\"result\":\"deleted\"}]\n"
    );
    assert_eq!(rig.json("queue list").await, json!([]));
    rig.run("queue describe q")
        .await
        .assert(1, &["does not exist"]);
}

#[tokio::test]
async fn queues_and_consumer_groups_are_not_taken_for_each_other() {
    let rig = start().await;
    rig.output("group seek g -t t --to start").await;
    let check = async |rig: &Rig| {
        for line in ["describe q", "seek q -t t --to end", "delete q"] {
            let outcome = rig.run(&format!("group {line}")).await;
            outcome.assert(1, &["q is a queue", "cwctl queue"]);
        }
        for line in [
            "describe g",
            "seek g -t t --to end",
            "delete g",
            "alter g --unset a",
        ] {
            let outcome = rig.run(&format!("queue {line}")).await;
            outcome.assert(1, &["g is a consumer group", "cwctl group"]);
        }
        assert_eq!(column(&rig.json("group list").await, "name"), json!(["g"]));
        assert_eq!(column(&rig.json("queue list").await, "name"), json!(["q"]));
        rig.run("group list").await.assert(0, &["cwctl queue list"]);
    };
    check(&rig).await;
    check(&rig.restart(Stop::Kill).await).await;
}

#[tokio::test]
async fn a_queues_name_cannot_act_on_the_terminal() {
    let (rig, name) = (start().await, "a\x1b[2J\nb");
    rig.output(&format!("queue seek {name} -t t --to start"))
        .await;
    for line in [
        "queue list".to_owned(),
        format!("queue describe {name}"),
        format!("queue redrive {name}"),
        format!("queue redrive {name} --topic t"),
        format!("queue delete {name}"),
    ] {
        let outcome = rig.run(&line).await;
        let shown = outcome.stdout + &outcome.stderr;
        assert!(shown.contains(r"a\u{1b}[2J\nb"), "{shown}");
        assert!(!shown.contains('\x1b'), "{shown:?}");
    }
}
