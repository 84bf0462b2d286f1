//! Subscriptions whose selectors take long, on one core with other clients.

use corewood_wire::message::{TableBuf, Value};
use futures_util::future::select_all;

use super::Protocol::{OpenWire, Stomp};
use super::asks::{SELECTOR, send, subscribe};
use super::client::Client;
use super::setup;
use crate::amqp::{self, asks as amqp_asks};
use crate::harness::{KIB, MIB, Server};

const TOPIC: &str = "/topic/t";
const SUBSCRIPTIONS: usize = 200;
/// Several times what fits between the steps of a send that is routed at once.
const ANSWERS_MIN: usize = 20;

/// Beside the costly subscriptions, which take nothing, the client has one that takes everything.
async fn subscribed(patterns: usize) -> (Server, Client) {
    let server = setup().cores(1).set("amqp-listen", "127.0.0.1:0");
    let server = server.set("memory", "128MiB").start().await;
    let mut subscriber = Client::of(&server, Stomp).await;
    let costly = "a LIKE '%x_y%' OR ".repeat(patterns) + "a = 'other'";
    for _ in 0..SUBSCRIPTIONS {
        let ask = subscribe(TOPIC).with(SELECTOR, &costly);
        subscriber.succeed(&ask).await;
    }
    subscriber.succeed(&subscribe(TOPIC)).await;
    (server, subscriber)
}

/// How often `bystander` is answered before `subscriber` has its next message, which has to be `body`.
async fn answers_before(subscriber: &mut Client, body: &str, bystander: &mut Client) -> usize {
    let (mut answers, elsewhere) = (0, send("/topic/elsewhere", ""));
    let delivery = subscriber.receive();
    tokio::pin!(delivery);
    loop {
        bystander.succeed(&elsewhere).await;
        tokio::select! {
            biased;
            found = &mut delivery => {
                assert_eq!(found, body.as_bytes());
                return answers;
            }
            () = async {} => answers += 1,
        }
    }
}

#[tokio::test]
async fn other_clients_are_served_while_a_message_is_matched_with_costly_selectors() {
    let (server, mut subscriber) = subscribed(30).await;
    let mut bystander = Client::of(&server, Stomp).await;
    let long = "x".repeat(60 * KIB);

    let mut sender = Client::of(&server, OpenWire).await;
    let frame = sender.encode(&send(TOPIC, "sent").with("a", &long));
    sender.send_raw(&frame).await;
    let answers = answers_before(&mut subscriber, "sent", &mut bystander).await;
    assert!(answers >= ANSWERS_MIN, "{answers} beside a send");

    let mut publisher = amqp::client::Client::of(&server).await;
    let rules = TableBuf::from_iter([
        ("x-max-length", Value::long(0)),
        ("x-dead-letter-exchange", Value::text("amq.topic")),
    ]);
    let deadly = amqp_asks::declare_with("t", false, false, rules.as_table());
    publisher.succeed(deadly).await;
    let headers = TableBuf::from_iter([("a", Value::text(&long))]);
    for (exchange, body) in [("amq.topic", "published"), ("", "dead")] {
        let method = amqp_asks::publish(exchange, "t");
        let properties = amqp_asks::with_headers(&headers);
        let frames = amqp_asks::message_with(method, &properties, body.as_bytes());
        publisher.send_raw(&frames).await;
        let answers = answers_before(&mut subscriber, body, &mut bystander).await;
        assert!(answers >= ANSWERS_MIN, "{answers} beside the {body} one");
    }
}

/// Gives why the first of these sends to be answered is refused. Each would take many times the limit.
async fn first_refusal(senders: usize, body_bytes: usize) -> String {
    let (server, _subscriber) = subscribed(220).await;
    let ask = send(TOPIC, vec![0; body_bytes]).with("a", "x".repeat(60 * KIB));
    let sending = async || Client::of(&server, OpenWire).await.attempt(&ask).await;
    let verdicts = (0..senders).map(|_| Box::pin(sending()));
    select_all(verdicts).await.0.unwrap_err()
}

#[tokio::test]
async fn a_send_that_takes_long_to_route_is_refused_when_a_fifth_waits_for_its_place() {
    let reason = first_refusal(5, 0).await;
    assert!(reason.contains("routing the message"), "{reason}");
}

#[tokio::test]
async fn a_send_that_takes_long_to_route_is_refused_when_another_waits_for_its_memory() {
    // Large requests have 16 MiB.
    let reason = first_refusal(4, 5 * MIB).await;
    assert!(reason.contains("routing the message"), "{reason}");
}
