//! What consumers get as they come and go, pull, and refuse messages.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use corewood_wire::amqp::Method;
use tokio::time::sleep;

use super::Protocol::{OpenWire, Stomp};
use super::asks::{
    Ask, BROWSER, DURABLE, NO_LOCAL, News, PREFETCH, Verb, begin, commit, consume, disconnect,
    send, subscribe, unsubscribe,
};
use super::client::Client;
use super::{BOTH, setup};
use crate::amqp;
use crate::harness::batch;

const DEAD_LETTERS: &str = "/queue/ActiveMQ.DLQ";

/// Sends a message to a queue, takes it, and poisons it.
async fn poison(client: &mut Client, queue: &str, body: &str) {
    client.succeed(&send(queue, body)).await;
    let consumer = client.subscribe(&consume(queue)).await;
    let delivery = client.delivery().await;
    assert_eq!(delivery.body, body.as_bytes());
    client.succeed(&delivery.nack()).await;
    client.succeed(&unsubscribe(consumer)).await;
}

#[tokio::test]
async fn a_durable_subscription_without_local_messages_keeps_its_backlog_for_the_next_connection() {
    let server = setup().start().await;
    for protocol in BOTH {
        let (name, topic) = (format!("{protocol:?}"), format!("/topic/{protocol:?}"));
        let wish = consume(&topic).with(DURABLE, "s").with(NO_LOCAL, true);
        let mut other = Client::of(&server, protocol).await;
        for backlog in [None, Some("backlog")] {
            if let Some(body) = backlog {
                other.succeed(&send(&topic, body)).await;
            }
            let mut client = Client::named(&server, protocol, &name).await;
            client.succeed(&wish).await;
            client.succeed(&send(&topic, "own")).await;
            other.succeed(&send(&topic, "foreign")).await;
            for body in backlog.into_iter().chain(["foreign"]) {
                let delivery = client.delivery().await;
                assert_eq!(delivery.body, body.as_bytes(), "{protocol:?}");
                client.succeed(&delivery.ack()).await;
            }
            client.succeed(&disconnect()).await;
        }
    }
}

#[tokio::test]
async fn a_consumer_that_never_acks_loses_nothing_by_leaving_with_messages_in_flight() {
    const COUNT: usize = 2000;
    let server = setup().start().await;
    let mut session = server.connect().await;
    let topic = session.create_named("q", 1, &[]).await;
    let mut heir = Client::of(&server, Stomp).await;
    let bodies = Vec::from_iter((0..COUNT).map(|it| format!("{it:0500}")));
    for (unsubscribes, waits) in [(true, true), (true, false), (false, true), (false, false)] {
        for some in bodies.chunks(500) {
            let some = Vec::from_iter(some.iter().map(String::as_str));
            session.append(&topic, 0, batch::of(&some)).await;
        }
        let mut client = Client::of(&server, Stomp).await;
        let (mut frames, mut seen) = (client.encode(&subscribe("/queue/q")), BTreeSet::new());
        let mut is_leaving = !waits;
        let mut leaving = Vec::new();
        if unsubscribes {
            leaving = client.encode(&unsubscribe(1));
        }
        leaving.extend(client.encode(&disconnect()));
        if is_leaving {
            frames.extend(&leaving);
        }
        client.send_raw(&frames).await;
        while let Some(news) = client.news().await {
            match news {
                News::Message(it) => _ = seen.insert(it.unwrap().body),
                news => assert!(matches!(news, News::Done | News::Beat), "{news:?}"),
            }
            if !is_leaving && !seen.is_empty() {
                client.send_raw(&leaving).await;
                is_leaving = true;
            }
        }
        let left = heir.drain("/queue/q").await;
        seen.extend(left.into_iter().map(String::into_bytes));
        assert_eq!(
            seen.len(),
            COUNT,
            "unsubscribes: {unsubscribes}, waits: {waits}"
        );
    }
}

#[tokio::test]
async fn a_dead_letter_that_is_poisoned_does_not_come_back() {
    let server = setup().start().await;
    for protocol in BOTH {
        let mut client = Client::of(&server, protocol).await;
        let mut undertaker = Client::of(&server, protocol).await;
        undertaker.succeed(&consume(DEAD_LETTERS)).await;
        for body in ["first", "second", "third"] {
            poison(&mut client, "/queue/q", body).await;
            let letter = undertaker.delivery().await;
            assert_eq!(letter.body, body.as_bytes(), "{protocol:?}");
            undertaker.succeed(&letter.nack()).await;
        }
        undertaker.succeed(&disconnect()).await;
        assert_eq!(client.drain(DEAD_LETTERS).await, [""; 0], "{protocol:?}");
    }
}

#[tokio::test]
async fn a_temporary_queue_has_no_dead_letters() {
    let server = setup().start().await;
    for protocol in BOTH {
        let mut client = Client::of(&server, protocol).await;
        if protocol == OpenWire {
            client
                .succeed(&Ask::new(Verb::Create, "/temp-queue/own"))
                .await;
        }
        poison(&mut client, "/temp-queue/own", "temporary").await;
        poison(&mut client, "/queue/q", "durable").await;
        let consumer = client.subscribe(&consume(DEAD_LETTERS)).await;
        let letter = client.delivery().await;
        assert_eq!(letter.body, b"durable", "{protocol:?}");
        client.succeed(&letter.ack()).await;
        client.succeed(&unsubscribe(consumer)).await;
        assert_eq!(client.drain(DEAD_LETTERS).await, [""; 0], "{protocol:?}");
    }
}

#[tokio::test]
async fn a_pull_from_a_wildcard_is_answered_when_one_of_its_queues_is_deleted() {
    let server = setup().set("amqp-listen", "127.0.0.1:0").start().await;
    let mut operator = amqp::client::Client::of(&server).await;
    let mut client = Client::of(&server, OpenWire).await;
    for queue in ["/queue/w.a", "/queue/w.b", "/queue/w.c"] {
        client.succeed(&Ask::new(Verb::Create, queue)).await;
    }
    let consumer = client
        .subscribe(&consume("/queue/w.*").with(PREFETCH, 0))
        .await;
    // OpenWire deletes no queue that has a consumer.
    let mut delete_in_pull = async |client: &mut Client, timeout_ms, queue: &'static str| {
        client.pull(consumer, timeout_ms).await;
        // Its answer shows that the pull has begun.
        client.succeed(&send("/topic/t", "")).await;
        let delete = Method::QueueDelete {
            queue,
            if_unused: false,
            if_empty: false,
            no_wait: false,
        };
        operator.succeed(delete).await;
    };

    delete_in_pull(&mut client, 1000, "w.a").await;
    assert_eq!(client.dispatch().await, None);

    delete_in_pull(&mut client, 0, "w.b").await;
    client.succeed(&send("/queue/w.c", "kept")).await;
    assert_eq!(client.receive().await, b"kept");

    delete_in_pull(&mut client, 1000, "w.c").await;
    assert_eq!(client.dispatch().await, None);
}

#[tokio::test]
async fn a_timed_pull_from_a_wildcard_without_queues_waits_for_one() {
    const WAIT_MS: i64 = 200;
    let server = setup().start().await;
    let mut client = Client::of(&server, OpenWire).await;
    let consumer = client
        .subscribe(&consume("/queue/w.*").with(PREFETCH, 0))
        .await;

    let began = Instant::now();
    client.pull(consumer, WAIT_MS).await;
    assert_eq!(client.dispatch().await, None);
    assert!(began.elapsed().as_millis() >= WAIT_MS as u128);

    client.pull(consumer, 600_000).await;
    client.succeed(&send("/queue/w.new", "first")).await;
    assert_eq!(client.receive().await, b"first");
}

#[tokio::test]
async fn a_browser_of_a_wildcard_ends_when_its_last_queue_is_deleted() {
    let server = setup().start().await;
    let mut client = Client::of(&server, OpenWire).await;
    for body in ["first", "second"] {
        client.succeed(&send("/queue/w.a", body)).await;
    }
    let browse = consume("/queue/w.*").with(BROWSER, true).with(PREFETCH, 1);
    client.succeed(&browse).await;
    assert_eq!(client.receive().await, b"first");

    client.succeed(&Ask::new(Verb::Delete, "/queue/w.a")).await;
    assert_eq!(client.dispatch().await, None);
}

#[tokio::test]
async fn the_lifetime_of_a_message_in_a_transaction_does_not_begin_again_at_the_commit() {
    const LIFETIME: Duration = Duration::from_secs(1);
    let server = setup().start().await;
    let mut client = Client::of(&server, Stomp).await;
    client.succeed(&send("/queue/q", "before")).await;
    let end = SystemTime::now() + LIFETIME;
    let expires = end.duration_since(UNIX_EPOCH).unwrap().as_millis();
    let late = send("/queue/q", "late").with("expires", expires);
    for ask in [begin(), late.transacted()] {
        client.succeed(&ask).await;
    }
    sleep(LIFETIME / 2).await;
    client.succeed(&commit()).await;
    sleep(LIFETIME * 6 / 10).await;
    client.succeed(&send("/queue/q", "after")).await;

    client.succeed(&consume("/queue/q")).await;
    assert_eq!(client.receive().await, b"before");
    assert_eq!(client.receive().await, b"after");
}
