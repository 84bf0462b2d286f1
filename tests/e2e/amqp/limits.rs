//! The limits in `docs/amqp.md`, at their edges. Those of frames are in `frames`, and those of the
//! memory for messages in `pressure`.

use corewood_wire::amqp::Method;
use corewood_wire::message::{ArrayBuf, TableBuf, Value};
use futures_util::future::join_all;

use super::asks::{self, announcement, numbered};
use super::client::{Client, HELLO, Hello};
use super::setup;
use crate::harness::{KIB, MIB, eventually};

#[tokio::test]
async fn a_body_has_16_mib_or_half_of_a_request_or_what_its_topic_allows() {
    for (request_limit, limit) in [("100MiB", 16 * MIB), ("2MiB", MIB)] {
        let server = setup().set("request-size-max", request_limit).start().await;
        let (mut publisher, mut client) =
            (Client::publisher(&server).await, Client::of(&server).await);
        publisher.succeed(asks::durable("q")).await;
        publisher.fill("q", 0..1, limit).await;
        assert_eq!(
            client
                .attempt_raw(&asks::message("q", &vec![0; limit + 1]))
                .await,
            406
        );
        assert_eq!(
            client.attempt_raw(&announcement(1, "q", usize::MAX)).await,
            406
        );
        let reply = client.get("q").await.unwrap();
        assert_eq!(
            (reply.number(), reply.body.len(), client.count("q").await),
            (0, limit, 0)
        );
    }

    let server = setup().start().await;
    server
        .connect()
        .await
        .create_named("t", 1, &[("max.message.bytes", "2000")])
        .await;
    let mut publisher = Client::publisher(&server).await;
    let frames = [1500, 1500, 2000, 8].map(|bytes| asks::message("t", &numbered(bytes, bytes)));
    publisher.send_raw(&frames.concat()).await;
    let mut verdicts = [None; 4];
    while verdicts.contains(&None) {
        let (tag, multiple, is_stored) = match publisher.receive().await.method() {
            Method::BasicAck { tag, multiple } => (tag as usize, multiple, true),
            Method::BasicNack { tag, multiple, .. } => (tag as usize, multiple, false),
            other => panic!("expected a confirm, got {other:?}"),
        };
        verdicts[if multiple { 0 } else { tag - 1 }..tag]
            .iter_mut()
            .for_each(|it| *it = it.or(Some(is_stored)));
    }
    assert_eq!(verdicts, [true, true, false, true].map(Some));
    assert_eq!(
        Client::consumer(&server, "t", 0).await.take(3).await,
        [1500, 1500, 8]
    );
    let mut unconfirmed = Client::of(&server).await;
    unconfirmed.send_raw(&frames[2]).await;
    assert_eq!(unconfirmed.farewell().await, Some(506));
}

#[tokio::test]
async fn channels_and_consumers_are_bounded_in_number_and_by_memory() {
    let server = setup().cores(1).set("memory", "128MiB").start().await;
    let mut modest = Client::open(
        &server,
        Hello {
            channel_max: 2,
            ..HELLO
        },
    )
    .await;
    modest.succeed(asks::temporary("q")).await;
    modest.succeed_on(2, Method::ChannelOpen {}).await;
    modest
        .send_raw(&asks::method(3, Method::ChannelOpen {}))
        .await;
    assert_eq!(modest.farewell().await, Some(530));

    // There is room for 4,096 of the two together.
    let mut wide = Client::of(&server).await;
    for channel in 2..=2047 {
        wide.succeed_on(channel, Method::ChannelOpen {}).await;
    }
    let (mut greedy, mut count) = (Client::of(&server).await, 0);
    let code = loop {
        match greedy.attempt(asks::consume("q", true)).await {
            200 if count < 4096 => count += 1,
            code => break code,
        }
    };
    assert!(
        code == 506 && (2040..=2048).contains(&count),
        "{code} after {count}"
    );
    drop(greedy);
    let is_unused =
        |it: Method<'_>| matches!(it, Method::QueueDeclareOk { consumers: 0, .. }).then_some(());
    eventually("its consumers to end", async || {
        is_unused(wide.succeed(asks::passive("q")).await.method())
    })
    .await;
    wide.succeed(asks::consume("q", true)).await;
}

/// Arguments of that size.
fn padding(bytes: usize) -> TableBuf {
    TableBuf::from_iter([("", Value::Bytes(&vec![0; bytes - 6]))])
}

#[tokio::test]
async fn bindings_copies_transactions_and_durable_queues_have_their_limits() {
    let server = setup()
        .cores(1)
        .set("memory", "128MiB")
        .set("partitions-max", "60")
        .start()
        .await;
    let mut client = Client::of(&server).await;
    client.succeed(asks::durable("q")).await;
    for (bytes, code) in [(4 * KIB, 200), (4 * KIB + 1, 406)] {
        assert_eq!(
            client
                .attempt(asks::bind("q", "amq.direct", "", padding(bytes).as_table()))
                .await,
            code
        );
    }
    for (blind_count, code) in [(128, 200), (129, 406)] {
        let [open, blind] =
            [128, blind_count].map(|count| ArrayBuf::from_iter(vec![Value::text("q"); count]));
        let headers = TableBuf::from_iter([("CC", open.as_value()), ("BCC", blind.as_value())]);
        let frames = asks::message_with(asks::publish("", "q"), &asks::with_headers(&headers), b"");
        assert_eq!(client.attempt_raw(&frames).await, code);
    }
    assert_eq!(client.count("q").await, 1);

    // Half of three parts is 6 MiB. What a refused one has taken comes back.
    let message = asks::message("q", &vec![0; MIB]);
    for (count, code) in [(6, 406), (6, 406), (5, 200)] {
        client.succeed(Method::TxSelect {}).await;
        assert_eq!(client.attempt_raw(&message.repeat(count)).await, code);
    }
    client.succeed(Method::TxCommit {}).await;
    assert_eq!(client.count("q").await, 6);

    let mut codes = Vec::new();
    while codes.len() < 60 && codes.last().is_none_or(|it| *it == 200) {
        codes.push(
            client
                .attempt(asks::durable(&format!("q{}", codes.len())))
                .await,
        );
    }
    assert_eq!(codes.last(), Some(&506), "{codes:?}");
    let (mut client, refused) = (Client::of(&server).await, format!("q{}", codes.len() - 1));
    assert_eq!(client.attempt(asks::passive(&refused)).await, 404);
    client.succeed(asks::temporary(&refused)).await;
}

#[tokio::test]
async fn the_topology_has_32_mib() {
    const CLIENTS: usize = 16;
    let server = setup().start().await;
    let mut owner = Client::of(&server).await;
    owner.succeed(asks::temporary("q")).await;
    // Each then weighs 4 KiB.
    let arguments = padding(4 * KIB - 256 - 19);
    let flood = async |first: usize| {
        let (mut client, mut count) = (Client::of(&server).await, 0);
        loop {
            let key = format!("{first:02}{count:06}");
            match client
                .attempt(asks::bind("q", "amq.direct", &key, arguments.as_table()))
                .await
            {
                200 if count < 8192 => count += 1,
                code => break assert_eq!(code, 506),
            }
        }
        count
    };
    let counts = join_all((0..CLIENTS).map(flood)).await;
    assert_eq!(counts.iter().sum::<usize>(), 8191);
    owner
        .succeed(Method::QueueDelete {
            queue: "q",
            if_unused: false,
            if_empty: false,
            no_wait: false,
        })
        .await;
    owner.succeed(asks::temporary("q")).await;
    owner
        .succeed(asks::bind(
            "q",
            "amq.direct",
            "12345678",
            arguments.as_table(),
        ))
        .await;
}
