//! `cwctl produce --delay` and `--at`, and `cwctl queue pending` and `cancel`.

use corewood_wire::headers::{DUE_AT, HELD_ID};
use serde_json::{Value, json};

use super::rig::{Rig, column, numbers};
use crate::harness::{Stop, batch, eventually};

const HOUR_MS: i64 = 3_600_000;

async fn start(partitions: i32) -> Rig {
    let rig = Rig::start().await;
    let line = format!("topic create t -p {partitions} --set delayed.delivery.enable=true");
    rig.output(&line).await;
    rig
}

async fn pending(rig: &Rig, field: &str) -> Value {
    column(&rig.json("queue pending t").await["messages"], field)
}

#[tokio::test]
async fn a_record_is_released_no_earlier_than_it_asked() {
    let rig = start(1).await;
    let before = batch::now().0;
    rig.feed("produce t --delay 300ms", "a").await.success();
    let outcome = rig.feed("produce t --at 2020-01-01", "b").await;
    outcome.assert(0, &["has passed"]);
    let probe = async || Some(rig.records("t").await).filter(|found| found.len() == 2);
    let records = eventually("the releases", probe).await;
    let delayed = records.iter().find(|of| of["value"] == "a").unwrap();
    assert!(delayed["timestamp"].as_i64().unwrap() >= before + 300);
    assert_eq!(column(&delayed["headers"], "key"), json!([HELD_ID, DUE_AT]));
}

#[tokio::test]
async fn a_topic_that_would_not_hold_them_gets_no_records() {
    let rig = Rig::start().await;
    let outcome = rig.feed("produce t --delay 1h", "a").await;
    outcome.assert(
        1,
        &["`cwctl topic create t --set delayed.delivery.enable=true`"],
    );
    rig.output("topic create t").await;
    let remedy = "topic alter t --set delayed.delivery.enable=true";
    rig.feed("produce t --delay 1h", "a")
        .await
        .assert(1, &[remedy]);
    let described = rig.json("topic describe t").await;
    assert_eq!(described["partitions"][0]["end_offset"], 0);

    rig.output(remedy).await;
    rig.feed("produce t --delay 1h", "a").await.success();
    assert_eq!(pending(&rig, "value").await, json!(["a"]));
}

#[tokio::test]
async fn a_line_whose_own_delay_is_one_too_many_or_malformed_is_bad() {
    let rig = start(1).await;
    let own = r#"{"value": "own", "headers": {"corewood-delay-ms": "3600000"}}"#;
    let outcome = rig.feed("produce t --jsonl --delay 1h", own).await;
    outcome.assert(1, &["line 1", "own header corewood-delay-ms", "wrote 0"]);

    let malformed = r#"{"value": "bad", "headers": {"corewood-delay-ms": "1h"}}"#;
    let outcome = rig
        .feed("produce t --jsonl", [own, malformed].join("\n"))
        .await;
    outcome.assert(1, &["line 2", "corewood-delay-ms", "wrote 1 record"]);
    assert_eq!(pending(&rig, "value").await, json!(["own"]));
}

/// The server closes the connection after this refusal, while later batches are being sent.
#[tokio::test]
async fn the_reason_for_a_refused_batch_is_not_lost() {
    let rig = start(1).await;
    rig.output("topic alter t --set max.message.bytes=16000000")
        .await;
    let large = |bytes| "x".repeat(bytes) + "\n";
    let input = large(1) + &large(9 << 20) + &large(1 << 20).repeat(6);
    let outcome = rig.feed("produce t --delay 1h", input).await;
    outcome.assert(1, &["MESSAGE_TOO_LARGE", "wrote 1 record"]);
}

#[tokio::test]
async fn consume_ends_where_the_last_offsets_are_those_of_pending_messages() {
    let rig = start(1).await;
    rig.feed("produce t --delay 1h", "x\ny").await.success();
    assert_eq!(rig.output("consume t --exit").await, "");
    rig.feed("produce t", "a").await.success();
    rig.feed("produce t --delay 1h -z zstd", "x\ny")
        .await
        .success();
    assert_eq!(rig.output("consume t --exit").await, "a\n");
    assert_eq!(rig.output("consume t --exit --from -1").await, "");
    assert_eq!(rig.output("consume t --exit --group g").await, "a\n");
    assert_eq!(rig.json("group describe g").await["lag"], 0);
}

#[tokio::test]
async fn pending_shows_messages_whole_in_json_and_safely_in_a_table() {
    let rig = start(1).await;
    let nothing = json!({"topic": "t", "pending": 0, "messages": [], "next": null});
    assert_eq!(rig.json("queue pending t").await, nothing);
    rig.run("queue pending u")
        .await
        .assert(1, &["does not exist"]);

    let due = batch::now().0 + HOUR_MS;
    let line = format!("produce t --at @{due} --key k\x1b[2J --header a=1");
    rig.feed(&line, [0xff; 300]).await.assert_quiet_success();
    let expected = json!([{
        "partition": 0, "id": 0, "due": due, "key": "k\x1b[2J", "value_base64": "/".repeat(400),
        "headers": [{"key": "a", "value": "1"}],
    }]);
    assert_eq!(rig.json("queue pending t").await["messages"], expected);
    let shown = rig.output("queue pending t").await;
    assert!(
        shown.contains(r"k\u{1b}[2J") && shown.ends_with("\\xff...\n"),
        "{shown}"
    );
}

#[tokio::test]
async fn pages_follow_the_due_times_across_partitions() {
    let rig = start(3).await;
    let due = batch::now().0 + HOUR_MS;
    for (partition, later, input) in [(2, 0, "d\ne"), (0, 1, "f"), (1, 0, "b\nc"), (0, 0, "a")] {
        let line = format!("produce t -p {partition} --at @{}", due + later);
        rig.feed(&line, input).await.success();
    }
    for limit in [1, 2, 6] {
        let (mut after, mut values) = (Some(String::new()), String::new());
        while let Some(option) = after {
            let page = rig
                .json(&format!("queue pending t -n {limit}{option}"))
                .await;
            let messages = page["messages"].as_array().unwrap();
            assert_eq!((&page["pending"], messages.len()), (&json!(6), limit));
            values.extend(messages.iter().map(|of| of["value"].as_str().unwrap()));
            after = page["next"].as_str().map(|mark| format!(" --after {mark}"));
        }
        assert_eq!(values, "abcdef");
    }
    let counted = rig.json("queue pending t -p 0,2 -n 0").await;
    assert_eq!(
        (&counted["pending"], &counted["messages"]),
        (&json!(4), &json!([]))
    );
    let hint = format!("--after {due}:1:0");
    rig.run("queue pending t -n 2").await.assert(0, &[&hint]);
}

#[tokio::test]
async fn cancel_is_for_good_and_names_those_that_were_not_pending() {
    let rig = start(2).await;
    let due = batch::now().0 + HOUR_MS;
    let line = format!("produce t -p 1 --at @{due}");
    rig.feed(&line, "a\nb\nc").await.success();
    let cancelled = json!([{"id": 1, "due": due, "result": "cancelled"}]);
    assert_eq!(rig.json("queue cancel t -p 1 1 1").await, cancelled);

    let rig = rig.restart(Stop::Kill).await;
    let outcome = rig.run("--json queue cancel t -p 1 9 1 0").await;
    outcome.assert(1, &["not pending in t-1: 1, 9;"]);
    let results = column(&serde_json::from_str(&outcome.stdout).unwrap(), "result");
    assert_eq!(results, json!(["cancelled", "absent", "absent"]));
    rig.run("queue cancel t -p 0 2")
        .await
        .assert(1, &["not pending in t-0"]);
    rig.run("queue cancel t -p 2 2")
        .await
        .assert(1, &["no partition 2"]);
    assert_eq!(pending(&rig, "value").await, json!(["c"]));
}

#[tokio::test]
async fn more_messages_than_one_answer_holds_are_listed_and_cancelled() {
    let rig = start(1).await;
    rig.feed("produce t --delay 1h", numbers(0..2_500))
        .await
        .success();
    let listed = rig.json("queue pending t -n 3000").await;
    assert_eq!(
        column(&listed["messages"], "id"),
        Value::from_iter(0..2_500)
    );
    let ids = numbers(1..2_500).trim_end().replace('\n', " ");
    rig.output(&format!("queue cancel t -p 0 {ids}")).await;
    assert_eq!(pending(&rig, "id").await, json!([0]));
}

/// The server searches 16 MiB for one answer.
#[tokio::test]
async fn cancel_finds_a_message_that_one_search_does_not_reach() {
    let rig = start(1).await;
    let input = ("x".repeat(256 << 10) + "\n").repeat(72);
    rig.feed("produce t --delay 1h", input).await.success();
    rig.output("queue cancel t -p 0 71").await;
    assert_eq!(rig.json("queue pending t -n 0").await["pending"], 71);
}
