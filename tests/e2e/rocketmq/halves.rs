//! Transactional messages.
//!
//! Committed ones are released in order. So once a later one is there, what is missing stays so.

use corewood_wire::kafka::administer_held::{AdministerHeldRequest, Place};
use corewood_wire::rocketmq::properties::{self, DELAY_MS};
use corewood_wire::rocketmq::{Kind, request, result};
use corewood_wire::{Offset, Timestamp};
use serde_json::json;

use super::asks::{self, COMMIT, Queue, ROLL_BACK, T, UNDECIDED, verdict};
use super::client::Client;
use super::{LISTEN, setup};
use crate::cwctl::rig::{Rig, column};
use crate::harness::{Stop, eventually};

#[tokio::test]
async fn only_the_first_verdict_of_its_own_group_counts_even_after_a_crash() {
    let server = setup().start().await;
    let mut client = Client::with_topic(&server).await;
    let mut halves = Vec::new();
    for body in ["open", "kept", "dropped", "last"] {
        halves.push(client.succeed(&T.send_half(body)).await);
    }
    let [open, kept, dropped, last] = &halves.try_into().unwrap();
    client.succeed(&T.send("plain")).await;
    assert_eq!(client.read(T).await, ["plain"]);

    let mut eager = Client::of(&server).await;
    eager.post(&vec![verdict(kept, COMMIT); 20]).await;
    for _ in 0..20 {
        assert_eq!(eager.receive().await.code, result::SUCCESS);
    }
    let verdicts = [
        verdict(open, UNDECIDED),
        verdict(open, COMMIT).with("producerGroup", "other"),
        verdict(open, ROLL_BACK).with("producerGroup", "other"),
        verdict(open, COMMIT).with("tranStateTableOffset", 999),
        verdict(kept, ROLL_BACK),
        verdict(kept, COMMIT),
        verdict(dropped, ROLL_BACK),
        verdict(dropped, COMMIT),
        verdict(last, COMMIT),
    ];
    for ask in &verdicts {
        client.succeed(ask).await;
    }
    let garbled = client.call(&verdict(open, 4)).await;
    assert_eq!(garbled.code, result::INVALID_PARAMETER);
    assert_eq!(
        client.read_up_to(T, "last").await,
        ["plain", "kept", "last"]
    );

    let server = server.restart(Stop::Kill).await;
    let mut client = Client::of(&server).await;
    for ask in &verdicts {
        client.succeed(ask).await;
    }
    assert_eq!(client.read(T).await, ["plain", "kept", "last"]);
    client.succeed(&verdict(open, COMMIT)).await;
    let bodies = client.read_up_to(T, "open").await;
    assert_eq!(bodies, ["plain", "kept", "last", "open"]);
}

#[tokio::test]
async fn another_producer_is_asked_after_a_crash_and_its_answer_counts() {
    let server = setup().set("rocketmq-check-interval", "50ms").start().await;
    let mut sender = Client::with_topic(&server).await;
    sender.succeed(&T.send_half("half")).await;
    let server = server.restart(Stop::Kill).await;
    let mut heir = Client::of(&server).await;
    heir.succeed(&asks::producer_heartbeat("heir")).await;
    let check = heir.receive().await;
    assert_eq!(check.code, request::CHECK_TRANSACTION);
    assert_eq!(check.kind, Kind::OneWay);
    assert_eq!(check.bodies(), ["half"]);
    heir.post(&[verdict(&check, COMMIT).one_way()]).await;
    assert_eq!(heir.read_up_to(T, "half").await, ["half"]);
}

#[tokio::test]
async fn one_that_nobody_decides_is_parked_and_a_late_commit_does_nothing() {
    let setup = setup().set("rocketmq-check-interval", "50ms");
    let server = setup.set("transaction-timeout-max", "200ms").start().await;
    let mut client = Client::with_topic(&server).await;
    let half = client.succeed(&T.send_half("forgotten")).await;
    let is_parked = async || server.log().contains("not decided in time").then_some(());
    eventually("the message to be parked", is_parked).await;

    let parking = Queue("TRANS_CHECK_MAX_TIME_TOPIC", 0);
    let parked = client.succeed(&parking.pull(0)).await;
    let message = parked.messages()[0].content;
    assert_eq!(message.body, b"forgotten");
    assert!(properties::parse(message.properties).any(|it| it == ("REAL_TOPIC", T.0)));
    client.succeed(&verdict(&half, COMMIT)).await;
    client
        .succeed(&T.send_with("later", &[(DELAY_MS, "1")]))
        .await;
    assert_eq!(client.read_up_to(T, "later").await, ["later"]);
}

#[tokio::test]
async fn an_operator_can_neither_list_nor_cancel_one_among_delayed_messages() {
    let rig = Rig::start_with(&[LISTEN]).await;
    let mut client = Client::with_topic(&rig.server).await;
    let half = client.succeed(&T.send_half("half")).await;
    let delayed = T.send_with("delayed", &[(DELAY_MS, "3600000")]);
    client.succeed(&delayed).await;

    let listed = rig.json("queue pending t").await;
    assert_eq!(column(&listed["messages"], "value"), json!(["delayed"]));
    assert_eq!(listed["pending"], 1);
    let id = half.number("queueOffset");
    let cancel = rig.run(&format!("--json queue cancel t -p 0 {id}")).await;
    assert!(cancel.stdout.contains("absent"), "{cancel:?}");
    // Nor does it help to know the time under which halves are kept.
    let request = AdministerHeldRequest {
        cancel: vec![Place {
            due: Timestamp(1 << 60),
            id: Offset(id),
        }],
        ..Default::default()
    };
    let mut session = rig.server.connect().await;
    let topic = session.topic(T.0).await;
    assert_eq!(session.administer_held(&topic, request).await.cancelled, []);

    client.succeed(&verdict(&half, COMMIT)).await;
    assert_eq!(client.read_up_to(T, "half").await, ["half"]);
}
