//! `cwctl group`, and `cwctl consume --group`.

use std::io::{self, Read};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::rig::{Rig, column, numbers, sorted};
use crate::harness::{Stop, batch, eventually};

async fn committed(rig: &Rig) -> Value {
    let described = rig.json("group describe g").await;
    column(&described["partitions"], "committed_offset")
}

/// Waits until group `g` has settled with `count` members.
async fn await_members(rig: &Rig, count: usize) -> Value {
    rig.await_json("group describe g", |group| {
        group["state"] == "Stable" && group["members"].as_array().unwrap().len() == count
    })
    .await
}

#[tokio::test]
async fn each_run_goes_on_after_the_last_record_that_was_printed() {
    let rig = Rig::start().await;
    rig.feed("produce t", numbers(0..10)).await.success();
    assert_eq!(rig.output("consume t -g g -n 3").await, numbers(0..3));
    let expected = json!({
        "name": "g", "state": "Empty", "protocol_type": "consumer", "assignor": null,
        "lag": 7, "members": [],
        "partitions": [{
            "topic": "t", "partition": 0, "committed_offset": 3, "end_offset": 10, "lag": 7,
            "member_id": null,
        }],
    });
    assert_eq!(rig.json("group describe g").await, expected);
    let shown = rig.output("group describe g").await;
    assert!(
        shown.ends_with("t      0          3          10   7    -\n"),
        "{shown}"
    );
    assert_eq!(
        rig.output("consume t -g g -e --from end").await,
        numbers(3..10)
    );
    assert_eq!(rig.output("consume t -g g -e").await, "");

    assert_eq!(rig.output("consume t -g late -e --from end").await, "");
    rig.feed("produce t", "10\n").await.success();
    assert_eq!(rig.output("consume t -g late -e --from end").await, "10\n");

    let listed = json!({"name": "g", "state": "Empty", "protocol_type": "consumer"});
    assert_eq!(rig.json("group list").await[0], listed);
    rig.output("group delete g late").await;
    assert_eq!(rig.json("group list").await, json!([]));
    for line in ["group describe g", "group delete g"] {
        rig.run(line).await.assert(1, &["cwctl group list"]);
    }
}

#[tokio::test]
async fn seek_moves_a_group_to_either_end_an_offset_or_a_time() {
    let rig = Rig::start().await;
    rig.output("topic create t -p 2").await;
    let start = batch::now().0 - 1_000;
    let line = |number: i64| {
        let record = json!({"value": 0, "partition": number % 2, "timestamp": start + number});
        format!("{record}\n")
    };
    rig.feed("produce t --jsonl", String::from_iter((0..9).map(line)))
        .await
        .success();

    rig.run("group seek g --to end")
        .await
        .assert(1, &["--topic"]);
    let moved = json!({"topic": "t", "partition": 0, "old_offset": null, "offset": 5});
    assert_eq!(rig.json("group seek g --to end -t t").await[0], moved);
    for (options, expected) in [
        ("--to start --dry-run", [5, 4]),
        ("--to start", [0, 0]),
        ("--to 2 -p 1", [0, 2]),
        ("--to -1", [4, 3]),
        (&format!("--to @{}", start + 3), [2, 1]),
        ("--to 99", [5, 4]),
    ] {
        rig.output(&format!("group seek g {options}")).await;
        assert_eq!(committed(&rig).await, json!(expected), "{options}");
    }

    let _consumer = rig.spawn("consume t -g g");
    await_members(&rig, 1).await;
    for line in ["group seek g --to start", "group delete g"] {
        rig.run(line).await.assert(1, &["consumers first"]);
    }
}

#[tokio::test]
async fn members_share_a_topic_and_hand_over_without_repeats_when_stopped() {
    let rig = Rig::start().await;
    rig.output("topic create t -p 2").await;
    let [one, other] = [(); 2].map(|()| rig.spawn("consume t -g g"));
    await_members(&rig, 2).await;
    rig.feed("produce t -p 0", numbers(0..5)).await.success();
    rig.feed("produce t -p 1", numbers(5..10)).await.success();
    let lines = |text: String| text.lines().count();
    let is_shared =
        async || (lines(one.printed()) == 5 && lines(other.printed()) == 5).then_some(());
    eventually("each to print its partition", is_shared).await;

    let first = one.stop(Signal::TERM).await.success();
    let members = &rig.json("group describe g").await["members"];
    assert_eq!(column(members, "client_id"), json!(["cwctl"]));
    rig.output("topic alter t -p 3").await;
    for partition in 0..3 {
        let line = format!("produce t -p {partition}");
        rig.feed(&line, (10 + partition).to_string())
            .await
            .success();
    }
    eventually("the rest", async || {
        (lines(other.printed()) >= 8).then_some(())
    })
    .await;
    let second = other.stop(Signal::INT).await.success();
    assert_eq!(sorted(&(first + &second)), numbers(0..13));
    assert_eq!(committed(&rig).await, json!([6, 6, 1]));
    assert_eq!(rig.json("group describe g").await["state"], "Empty");
}

#[tokio::test]
async fn it_shares_a_group_with_a_stock_client_whichever_leads() {
    let rig = Rig::start().await;
    for (topic, cwctl_leads) in [("ours", true), ("theirs", false)] {
        rig.output(&format!("topic create {topic} -p 2")).await;
        let line = format!("consume {topic} -g g");
        let mut ours = cwctl_leads.then(|| rig.spawn(&line));
        if cwctl_leads {
            await_members(&rig, 1).await;
        }
        let stock: BaseConsumer = ClientConfig::new()
            .set("bootstrap.servers", rig.server.address())
            .set("group.id", "g")
            .set("auto.offset.reset", "earliest")
            .set("heartbeat.interval.ms", "200")
            .create()
            .unwrap();
        stock.subscribe(&[topic]).unwrap();
        let await_share = async |count| {
            eventually("the stock client's share", async || {
                assert!(stock.poll(Duration::ZERO).is_none());
                (stock.assignment().unwrap().count() == count).then_some(())
            })
            .await;
        };
        if !cwctl_leads {
            await_share(2).await;
            ours = Some(rig.spawn(&line));
        }
        await_share(1).await;

        for partition in 0..2 {
            let line = format!("produce {topic} -p {partition}");
            rig.feed(&line, partition.to_string()).await.success();
        }
        let poll = async || Some(stock.poll(Duration::ZERO)?.unwrap().partition());
        let theirs = eventually("a record", poll).await;
        let ours = ours.unwrap();
        ours.await_output(&format!("{}\n", 1 - theirs)).await;
        drop(stock);
        ours.stop(Signal::TERM).await.assert_quiet_success();
    }
}

#[tokio::test]
async fn a_full_pipe_stops_no_rebalance_and_only_what_it_took_is_committed() {
    const RECORDS: u32 = 200_000;
    let rig = Rig::start().await;
    rig.feed("produce t", numbers(0..RECORDS)).await.success();
    rig.output("topic create other").await;
    let (blocked, mut pipe) = rig.spawn_piped("consume t -g g");
    let mut first = [0; 2];
    pipe.read_exact(&mut first).unwrap();
    let member_id = await_members(&rig, 1).await["members"][0]["member_id"].clone();

    // Only a heartbeat can tell it of the newcomer, and it has to join again to stay.
    let newcomer = rig.spawn("consume other -g g");
    let members = column(&await_members(&rig, 2).await["members"], "member_id");
    assert!(members.as_array().unwrap().contains(&member_id));
    newcomer.stop(Signal::TERM).await.assert_quiet_success();
    await_members(&rig, 1).await;

    blocked.stop(Signal::TERM).await.assert_quiet_success();
    let taken = io::read_to_string((&first[..]).chain(pipe)).unwrap();
    assert!(numbers(0..RECORDS).starts_with(&taken));
    let rest = rig.output("consume t -g g -e").await;
    let resumed = rest.lines().next().unwrap().parse().unwrap();
    assert!(
        taken.starts_with(&numbers(0..resumed)),
        "{resumed} was not written"
    );
    assert!(rest == numbers(resumed..RECORDS));
}

#[tokio::test]
async fn a_member_outlasts_a_crash_of_the_server_and_repeats_nothing() {
    let rig = Rig::start().await;
    rig.feed("produce t", numbers(0..5)).await.success();
    let consumer = rig.spawn("consume t -g g");
    consumer.await_output(&numbers(0..5)).await;
    let rig = rig.restart(Stop::Kill).await;
    rig.feed("produce t", numbers(5..10)).await.success();
    let is_level = |group: &Value| group["partitions"][0]["committed_offset"] == 10;
    rig.await_json("group describe g", is_level).await;
    assert_eq!(consumer.stop(Signal::TERM).await.success(), numbers(0..10));
}
