//! Greetings and frames that are unusual, wrong or late.

use std::time::{Duration, Instant};

use corewood_wire::amqp::{FRAME_BYTES_MIN, GREETING, Method};
use corewood_wire::batch::{BatchBuilder, RecordHeader};
use corewood_wire::message::{DEPTH_MAX, Properties, TableBuf, Value};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::asks::{self, FRAME_BYTES_MAX, announcement, header, method, numbered, raw};
use super::client::{Client, HELLO, Hello};
use super::setup;
use crate::harness::{DEADLINE, KIB, batch};

#[tokio::test]
async fn another_greeting_is_answered_with_ours() {
    let server = setup().start().await;
    let greetings: [&[u8]; 4] = [
        b"AMQP\0\x01\0\0",
        b"AMQP\x03\x01\0\0",
        b"AMQP\x01\x01\x08\0",
        b"GET / HTTP/1.1\r\n\r\n",
    ];
    for greeting in greetings {
        let (mut client, mut answer) = (Client::stranger(&server).await, Vec::new());
        client.send_raw(greeting).await;
        timeout(DEADLINE, client.reader.socket.read_to_end(&mut answer))
            .await
            .unwrap()
            .unwrap();
        assert_eq!(answer, GREETING);
    }
}

#[tokio::test]
async fn a_handshake_has_its_order_and_its_limits() {
    let server = setup().start().await;
    let [greeting, start, tune, open] = HELLO.steps();
    let other = |hello: Hello<'_>| hello.steps()[1..].concat();
    let unknown = Method::ConnectionStartOk {
        properties: Default::default(),
        mechanism: "GSSAPI",
        response: b"",
        locale: "",
    };
    let cases = [
        ("a large frame", raw(1, 0, &[0; FRAME_BYTES_MIN - 7]), 501),
        ("no start-ok", tune.clone(), 503),
        ("start-ok twice", start.repeat(2), 503),
        ("no tune-ok", [&start[..], &open].concat(), 503),
        (
            "an early channel",
            [start, tune, method(1, Method::ChannelOpen {})].concat(),
            505,
        ),
        ("early content", raw(3, 0, b"body"), 505),
        ("an unknown mechanism", method(0, unknown), 403),
        (
            "small frames",
            other(Hello {
                frame_max: FRAME_BYTES_MIN as u32 - 1,
                ..HELLO
            }),
            530,
        ),
        (
            "large frames",
            other(Hello {
                frame_max: HELLO.frame_max + 1,
                ..HELLO
            }),
            530,
        ),
        (
            "many channels",
            other(Hello {
                channel_max: 2048,
                ..HELLO
            }),
            530,
        ),
        (
            "an unknown host",
            other(Hello {
                vhost: "absent",
                ..HELLO
            }),
            530,
        ),
    ];
    for (name, frames, code) in cases {
        let mut client = Client::stranger(&server).await;
        client.send_raw(&[&greeting[..], &frames].concat()).await;
        assert_eq!(client.farewell().await, Some(code), "{name}");
    }
}

/// A table with `levels`, counting itself.
fn nested(levels: usize) -> TableBuf {
    (1..levels).fold(TableBuf::default(), |inner, _| {
        TableBuf::from_iter([("n", inner.as_value())])
    })
}

fn bad_frames() -> Vec<(&'static str, Vec<u8>, u16)> {
    let (publish, too_deep) = (asks::publish("", "q"), nested(DEPTH_MAX + 1));
    let after_method = |frame: Vec<u8>| [method(1, publish), frame].concat();
    let after_header = |frame: Vec<u8>| [announcement(1, "q", 4), frame].concat();
    let empty_header = header(1, 0, &Properties::default());
    let tagged = Method::BasicConsume {
        queue: "other",
        consumer: "c",
        no_local: false,
        no_ack: false,
        exclusive: false,
        no_wait: true,
        arguments: Default::default(),
    };
    vec![
        ("a wrong end", b"\x08\0\0\0\0\0\0\0".into(), 501),
        ("an unknown type", raw(9, 1, b""), 501),
        ("a huge size", b"\x01\0\x01\xff\xff\xff\xff".into(), 501),
        (
            "one byte too many",
            raw(3, 1, &vec![0; FRAME_BYTES_MAX - 7])[..8].into(),
            501,
        ),
        ("a second greeting", GREETING.into(), 501),
        ("an empty method", raw(1, 1, b""), 501),
        ("a cut method", raw(1, 1, b"\0\x3c\0\x50\0"), 501),
        ("a long body", after_header(raw(3, 1, b"12345")), 501),
        (
            "cut properties",
            after_method(raw(2, 1, b"\0\x3c\0\0\0\0\0\0\0\0\0\0\x80\0")),
            501,
        ),
        (
            "a name that is not text",
            raw(1, 1, b"\0\x3c\0\x46\0\0\x01\xff\0"),
            502,
        ),
        (
            "deep arguments",
            method(1, asks::bind("q", "amq.direct", "", too_deep.as_table())),
            502,
        ),
        (
            "deep headers",
            asks::message_with(publish, &asks::with_headers(&too_deep), b"x"),
            502,
        ),
        ("an unknown method", raw(1, 1, b"\0\x3c\0\x01"), 503),
        ("a server's method", method(1, Method::BasicQosOk {}), 503),
        ("a close on a channel", method(1, asks::CLOSE), 503),
        (
            "a channel that is not open",
            method(2, asks::passive("q")),
            504,
        ),
        ("a second open", method(1, Method::ChannelOpen {}), 504),
        (
            "a method without a channel",
            method(0, asks::passive("q")),
            504,
        ),
        ("a heartbeat on a channel", raw(8, 1, b""), 505),
        ("content without a channel", raw(3, 0, b"x"), 505),
        ("a header first", empty_header.clone(), 505),
        ("a body first", raw(3, 1, b"x"), 505),
        ("no header", after_method(raw(3, 1, b"x")), 505),
        ("two headers", after_header(empty_header), 505),
        (
            "a method for a header",
            after_method(method(1, publish)),
            505,
        ),
        (
            "a method for a body",
            after_header(method(1, asks::ack(1))),
            505,
        ),
        (
            "a channel too many",
            (2..=2048)
                .flat_map(|it| method(it, Method::ChannelOpen {}))
                .collect(),
            530,
        ),
        ("a consumer's tag twice", method(1, tagged).repeat(2), 530),
        (
            "immediate",
            method(
                1,
                Method::BasicPublish {
                    exchange: "",
                    key: "q",
                    mandatory: false,
                    immediate: true,
                },
            ),
            540,
        ),
        (
            "a prefetch size",
            method(
                1,
                Method::BasicQos {
                    prefetch_size: 1,
                    prefetch_count: 0,
                    global: false,
                },
            ),
            540,
        ),
        (
            "no flow",
            method(1, Method::ChannelFlow { active: false }),
            540,
        ),
        (
            "no requeue",
            method(1, Method::BasicRecover { requeue: false }),
            540,
        ),
    ]
}

#[tokio::test]
async fn a_bad_frame_closes_only_its_own_connection_and_stores_nothing() {
    let server = setup().start().await;
    let mut bystander = Client::of(&server).await;
    for method in [
        asks::durable("q"),
        asks::temporary("other"),
        asks::consume("q", true),
    ] {
        bystander.succeed(method).await;
    }
    for (name, frames, code) in bad_frames() {
        let mut client = Client::of(&server).await;
        client.send_raw(&frames).await;
        assert_eq!(client.farewell().await, Some(code), "{name}");
    }
    let cut = asks::message("q", b"cut");
    for end in 1..cut.len() {
        Client::of(&server).await.send_raw(&cut[..end]).await;
    }

    let deepest = nested(DEPTH_MAX);
    let whole = asks::message_with(
        asks::publish("", "q"),
        &asks::with_headers(&deepest),
        b"whole",
    );
    assert_eq!(Client::of(&server).await.attempt_raw(&whole).await, 200);
    let reply = bystander.receive().await;
    assert_eq!(
        (&reply.body[..], reply.headers()),
        (&b"whole"[..], deepest.as_table())
    );
    assert_eq!(bystander.count("q").await, 0);
}

#[tokio::test]
async fn a_closed_channel_ignores_what_was_on_its_way_and_the_others_go_on() {
    let server = setup().start().await;
    let mut client = Client::of(&server).await;
    client.succeed(asks::temporary("q")).await;
    client.succeed_on(2, Method::ChannelOpen {}).await;
    let frames = [
        announcement(2, "q", 4),
        method(1, asks::ack(7)),
        asks::message("q", b"ignored"),
        raw(3, 2, b"kept"),
    ];
    assert_eq!(client.attempt_raw(&frames.concat()).await, 406);
    assert_eq!(client.get("q").await.unwrap().body, b"kept");
    assert!(client.get("q").await.is_none());

    // The two closes cross.
    client
        .send_raw(&[method(1, asks::ack(7)), method(1, asks::CLOSE_CHANNEL)].concat())
        .await;
    assert_eq!(client.receive().await.code(), 406);
    assert_eq!(client.receive().await.method(), Method::ChannelCloseOk {});
    client.send(Method::ChannelCloseOk {}).await;
    client.succeed(Method::ChannelOpen {}).await;
}

#[tokio::test]
async fn the_frames_of_channels_may_come_between_each_other_in_any_pieces() {
    const SIZES: [usize; 4] = [8, 5000, 40 * KIB, 300 * KIB];
    let server = setup().start().await;
    let (mut client, mut random) = (Client::of(&server).await, fastrand::Rng::with_seed(1));
    client.succeed(asks::durable("q")).await;
    let mut lanes = Vec::new();
    for channel in 2..10 {
        client.succeed_on(channel, Method::ChannelOpen {}).await;
        let mut frames = Vec::new();
        for (place, bytes) in SIZES.into_iter().enumerate() {
            frames.extend([
                method(channel, asks::publish("", "q")),
                header(channel, bytes, &Properties::default()),
            ]);
            frames.extend([raw(3, channel, b""), raw(8, 0, b"")]);
            let body = numbered(10 * usize::from(channel) + place, bytes);
            frames.extend(
                body.chunks(random.usize(bytes / 8..=bytes.min(100 * KIB)))
                    .map(|it| raw(3, channel, it)),
            );
        }
        lanes.push(frames.into_iter().peekable());
    }
    let mut stream = Vec::new();
    while let Some(lane) = random.choice(lanes.iter_mut()) {
        stream.extend(lane.next().unwrap());
        lanes.retain_mut(|it| it.peek().is_some());
    }
    let (slowly, rest) = stream.split_at(500);
    for piece in slowly.chunks(1).chain(rest.chunks(7001)) {
        client.send_raw(piece).await;
    }

    let mut consumer = Client::open(
        &server,
        Hello {
            frame_max: FRAME_BYTES_MIN as u32,
            ..HELLO
        },
    )
    .await;
    consumer.succeed(asks::consume("q", false)).await;
    let mut numbers = consumer.take(8 * SIZES.len()).await;
    // This keeps the order within each channel.
    numbers.sort_by_key(|it| it / 10);
    assert_eq!(
        numbers,
        Vec::from_iter((20..100).filter(|it| it % 10 < SIZES.len()))
    );
    consumer
        .send_raw(&raw(3, 1, &[0; FRAME_BYTES_MIN - 7]))
        .await;
    assert_eq!(consumer.farewell().await, Some(501));
}

#[tokio::test]
async fn headers_that_fit_no_frame_are_left_out_and_the_consumer_goes_on() {
    let server = setup().start().await;
    let mut session = server.connect().await;
    let (topic, mut builder) = (session.create_named("t", 1, &[]).await, BatchBuilder::new());
    for bytes in [FRAME_BYTES_MAX, 1] {
        let header = RecordHeader {
            key: b"h",
            value: Some(&vec![b'x'; bytes]),
        };
        builder.push_with_headers(batch::now(), None, Some(b"body"), &[header]);
    }
    session.append(&topic, 0, builder.finish()).await;
    let mut consumer = Client::consumer(&server, "t", 0).await;
    for header in [
        (
            "x-omitted-header-bytes",
            Value::long(FRAME_BYTES_MAX as i64 + 7),
        ),
        ("h", Value::text("x")),
    ] {
        let reply = consumer.receive().await;
        assert_eq!(
            (reply.headers(), &reply.body[..]),
            (TableBuf::from_iter([header]).as_table(), &b"body"[..])
        );
    }
}

#[tokio::test]
async fn one_that_stops_in_its_handshake_or_its_message_is_closed() {
    let server = setup()
        .with_auth()
        .set("auth", "plain")
        .set("login-timeout", "5s")
        .set("stall-timeout", "5s")
        .start()
        .await;
    let (mut patient, mut stopped) = (Client::of(&server).await, Vec::new());
    for count in 0..4 {
        stopped.push(Client::stranger(&server).await);
        stopped[count]
            .send_raw(&HELLO.steps()[..count].concat())
            .await;
    }
    for frames in [&raw(3, 1, b"cut")[..8], &announcement(1, "q", 4)] {
        stopped.push(Client::of(&server).await);
        stopped.last_mut().unwrap().send_raw(frames).await;
    }
    for client in stopped {
        assert_eq!(client.farewell().await, None);
    }
    patient.succeed(asks::temporary("q")).await;
}

#[tokio::test]
async fn heartbeats_go_both_ways_and_the_messages_of_a_silent_client_come_back() {
    const BEAT: Hello<'static> = Hello {
        heartbeat: 2,
        ..HELLO
    };
    let server = setup().start().await;
    let mut unbeaten = Client::publisher(&server).await;
    unbeaten.succeed(asks::durable("q")).await;
    unbeaten.fill("q", 0..1, 8).await;
    let (mut lively, mut silent) = (
        Client::open(&server, BEAT).await,
        Client::open(&server, BEAT).await,
    );
    let began = Instant::now();
    silent
        .succeed(Method::BasicGet {
            queue: "q",
            no_ack: false,
        })
        .await
        .number();
    let answer_beats = async {
        loop {
            assert_eq!(lively.reader.frame().await, Some(raw(8, 0, b"")));
            lively.send_raw(&raw(8, 0, b"")).await;
        }
    };
    tokio::select! {
        () = answer_beats => {}
        code = silent.farewell() => assert_eq!(code, None),
    }
    assert!(
        began.elapsed() >= Duration::from_secs(4),
        "it has not had two intervals"
    );
    lively.await_count("q", 1).await;
    // It has asked for none, so it gets none and need send none.
    unbeaten.send(asks::prefetch(1)).await;
    assert_eq!(
        unbeaten.reader.frame().await,
        Some(method(1, Method::BasicQosOk {}))
    );
}
