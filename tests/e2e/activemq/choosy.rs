//! Subscriptions whose selectors take long, on one core with other clients.

use corewood_wire::message::{TableBuf, Value};

use super::Protocol::{OpenWire, Stomp};
use super::asks::{SELECTOR, send, subscribe};
use super::client::Client;
use super::setup;
use crate::amqp::{self, asks as amqp_asks};
use crate::harness::KIB;

const TOPIC: &str = "/topic/t";
const SUBSCRIPTIONS: usize = 200;
/// Several times what fits between the steps of a send that is routed at once.
const ANSWERS_MIN: usize = 20;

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
    let server = setup().cores(1).set("amqp-listen", "127.0.0.1:0");
    let server = server.start().await;
    let mut subscriber = Client::of(&server, Stomp).await;
    let costly = "a LIKE '%x_y%' OR ".repeat(30) + "a = 'other'";
    for _ in 0..SUBSCRIPTIONS {
        let ask = subscribe(TOPIC).with(SELECTOR, &costly);
        subscriber.succeed(&ask).await;
    }
    subscriber.succeed(&subscribe(TOPIC)).await;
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
