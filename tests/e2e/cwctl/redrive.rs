//! `cwctl queue redrive`.

use corewood_wire::headers::{DELAY_MS, dead_letter};
use corewood_wire::kafka::share_fetch::acknowledge::REJECT;
use serde_json::{Value, json};

use super::queue::worker;
use super::rig::{Rig, column, json_lines};
use crate::harness::{Stop, eventually};

/// A line for `produce --jsonl`, with the headers that the server would give it.
fn letter(queue: &str, topic: &str, partition: i32, value: Option<&str>) -> String {
    let headers = json!({
        dead_letter::GROUP: queue,
        dead_letter::TOPIC: topic,
        dead_letter::PARTITION: partition.to_string(),
        dead_letter::OFFSET: "7",
    });
    format!("{}\n", json!({"value": value, "headers": headers}))
}

async fn start() -> Rig {
    let rig = Rig::start().await;
    rig.output("topic create t -p 2").await;
    let mut session = rig.server.connect().await;
    let letters = ("errors.deadletterqueue.topic.name", "dead");
    session.configure_queue("q", &[letters]).await;
    rig
}

async fn await_letters(rig: &Rig, count: usize) {
    eventually("the letters", async || {
        let printed = rig.run("consume dead -e --json").await.stdout;
        (json_lines(&printed).len() == count).then_some(())
    })
    .await;
}

async fn redrive(rig: &Rig, queue: &str) -> Value {
    rig.json(&format!("queue redrive {queue}")).await["redriven"].clone()
}

#[tokio::test]
async fn a_letter_goes_back_once_and_as_the_message_that_it_was() {
    let rig = start().await;
    rig.run("queue redrive q").await.assert(0, &["no letters"]);
    // Where delays are off the header means nothing, so it is delivered with the message.
    let line = format!("produce t -p 0 -k k -H own=1 -H {DELAY_MS}=3600000");
    rig.feed(&line, "a").await.success();
    let mut first = worker(&rig).await;
    assert_eq!(first.take(9).await.len(), 1);
    first.settle([0], REJECT).await;
    await_letters(&rig, 1).await;
    rig.output("topic alter t --set delayed.delivery.enable=true")
        .await;

    let expected = json!({
        "queue": "q", "topic": "dead", "redriven": 1, "skipped_count": 0, "skipped": [],
    });
    assert_eq!(rig.json("queue redrive q").await, expected);
    let printed = rig
        .output(r"consume t -e --from 1 -p 0 -f %k,%v,%h\n")
        .await;
    assert_eq!(printed, "k,a,own=1\n");
    assert_eq!(first.take(9).await, [(1, "a".to_owned(), 1)]);
    assert_eq!(redrive(&rig, "q").await, 0);

    first.settle([1], REJECT).await;
    await_letters(&rig, 2).await;
    assert_eq!(
        rig.output("queue redrive q").await,
        "redrove 1 letter of queue q from dead\n"
    );
    let rig = rig.restart(Stop::Kill).await;
    assert_eq!(redrive(&rig, "q").await, 0);
    assert_eq!(rig.output("consume t -e").await, "a\na\na\n");
}

#[tokio::test]
async fn each_queue_takes_its_own_letters_to_their_own_partitions() {
    let rig = start().await;
    rig.output("topic create u dead -p 3").await;
    let first = letter("q", "t", 1, Some("a")) + &letter("r", "t", 0, Some("b"));
    rig.feed("produce dead -p 0 --jsonl", first).await.success();
    let last = letter("q", "u", 2, Some("c")) + r#"{"value": "no letter"}"#;
    rig.feed("produce dead -p 2 --jsonl -z lz4", last)
        .await
        .success();

    assert_eq!(redrive(&rig, "q").await, 2);
    assert_eq!(rig.output(r"consume t -e -f %p%v\n").await, "1a\n");
    assert_eq!(rig.output(r"consume u -e -f %p%v\n").await, "2c\n");
    rig.run("queue redrive r").await.assert(1, &["--topic"]);
    rig.run("queue redrive r -t none")
        .await
        .assert(1, &["does not exist"]);
    assert_eq!(redrive(&rig, "r --topic dead").await, 1);
    assert_eq!(rig.output("consume t -e -p 0").await, "b\n");

    rig.output("group seek cwctl-redrive-q -p 2 --to start")
        .await;
    assert_eq!(redrive(&rig, "q").await, 1);
}

#[tokio::test]
async fn letters_that_cannot_go_back_are_named_and_hold_up_no_other() {
    let rig = start().await;
    rig.output("topic create keyed --set cleanup.policy=compact")
        .await;
    let letters = [
        letter("q", "t", 0, None),
        letter("q", "gone", 0, Some("a")),
        letter("q", "t", 2, Some("b")),
        letter("q", "", 0, Some("c")),
        letter("q", "keyed", 0, Some("d")),
        letter("q", "t", 0, Some("e")),
    ];
    rig.feed("produce dead --jsonl", letters.concat())
        .await
        .success();
    let outcome = rig.run("--json queue redrive q").await;
    let reasons = [
        "offset 0 of dead-0: it has no copy of the message, which was at offset 7 of t-0",
        "offset 1 of dead-0: it is from gone-0, which no longer exists",
        "offset 2 of dead-0: it is from t-2",
        "offset 3 of dead-0: its headers do not say",
        "offset 4 of dead-0: the record has no key",
        "5 letters could not be redriven",
    ];
    outcome.assert(1, &reasons);
    let tally: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(column(&tally["skipped"], "offset"), Value::from_iter(0..5));
    assert_eq!(redrive(&rig, "q").await, 0);
    assert_eq!(rig.output("consume t -e").await, "e\n");
    rig.run("topic describe gone")
        .await
        .assert(1, &["does not exist"]);
}

#[tokio::test]
async fn a_message_that_fits_its_topic_only_compressed_goes_back() {
    let rig = start().await;
    rig.output("topic alter t --set max.message.bytes=10000")
        .await;
    let large = letter("q", "t", 0, Some(&"a".repeat(50_000)));
    rig.feed("produce dead --jsonl", large).await.success();
    assert_eq!(redrive(&rig, "q").await, 1);
}

/// An internal topic refuses every producer.
#[tokio::test]
async fn a_letter_whose_append_fails_is_not_noted_as_redriven() {
    let rig = start().await;
    let refused = letter("q", "__consumer_offsets", 0, Some("a"));
    rig.feed("produce dead --jsonl -k k", refused)
        .await
        .success();
    for _ in 0..2 {
        let outcome = rig.run("queue redrive q").await;
        outcome.assert(1, &["cannot produce", "not noted as redriven"]);
    }
    assert_eq!(rig.json("group describe cwctl-redrive-q").await["lag"], 1);
}

#[tokio::test]
async fn it_stops_at_the_end_that_the_topic_had() {
    let rig = start().await;
    let letters = letter("q", "dead", 0, Some("a")).repeat(3);
    rig.feed("produce dead --jsonl", letters).await.success();
    assert_eq!(redrive(&rig, "q").await, 3);
    assert_eq!(rig.json("group describe cwctl-redrive-q").await["lag"], 3);
}
