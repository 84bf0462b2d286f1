//! Frames and requests that are unusual or wrong.

use corewood_tools::Error;
use corewood_wire::batch::{Compression, HEADER_BYTES};
use corewood_wire::rocketmq::properties::{DELAY_LEVEL, DELAY_MS, IS_HALF, TAGS};
use corewood_wire::rocketmq::request::*;
use corewood_wire::rocketmq::result::*;
use corewood_wire::rocketmq::{Encoding, FRAME_BYTES_MAX, Kind};

use super::asks::{self, Ask, Queue, T, batch_of, properties};
use super::client::Client;
use super::setup;
use crate::harness::{KIB, MIB, batch};

#[tokio::test]
async fn either_encoding_is_answered_in_kind_and_an_unknown_code_does_no_harm() {
    let server = setup().start().await;
    let mut client = Client::with_topic(&server).await;
    let tagged = properties(&[(TAGS, "木\"\\")]);
    for (offset, encoding) in (0..).zip([Encoding::Json, Encoding::Binary]) {
        let encoded = |ask| Ask { encoding, ..ask };
        let stray = Ask {
            kind: Kind::Response,
            ..T.send("stray")
        };
        let unanswered = [Ask::new(9999).one_way(), stray];
        client.post(&unanswered.map(encoded)).await;
        for code in [0, -1, CHECK_TRANSACTION, 9999] {
            let answer = client.call(&encoded(Ask::new(code))).await;
            assert_eq!((answer.code, answer.encoding), (NOT_SUPPORTED, encoding));
        }
        let send = T.send("body").with("properties", &tagged);
        let sent = client.succeed(&encoded(send)).await;
        assert_eq!(sent.number("queueOffset"), offset);
        let pulled = client.succeed(&encoded(T.pull(offset))).await;
        assert_eq!([sent.encoding, pulled.encoding], [encoding; 2]);
        assert_eq!(pulled.bodies(), ["body"]);
        assert!(pulled.messages()[0].content.properties.contains(&tagged));
    }
    assert!(!client.connection.has_frame());
}

fn length(bytes: usize) -> Vec<u8> {
    (bytes as u32).to_be_bytes().into()
}

fn framed(encoding: u8, header: &[u8]) -> Vec<u8> {
    let (whole, own) = (length(4 + header.len()), length(header.len()));
    [&whole[..], &[encoding], &own[1..], header].concat()
}

#[tokio::test]
async fn a_bad_frame_closes_only_its_own_connection() {
    let server = setup().start().await;
    let mut bystander = Client::with_topic(&server).await;
    bystander.post(&[T.long_poll(0)]).await;
    let padded = format!(r#"{{"code":206,"remark":"{}"}}"#, "x".repeat(300 * KIB));
    let frames = [
        ("an empty frame", length(0)),
        ("a negative length", vec![0xff; 4]),
        ("an oversized frame", length(FRAME_BYTES_MAX + 1)),
        ("HTTP", b"GET / HTTP/1.1\r\n\r\n".into()),
        ("a header past the end", [length(4), length(1)].concat()),
        ("a third encoding", framed(2, br#"{"code":206}"#)),
        ("cut JSON", framed(0, br#"{"code":206"#)),
        ("no code", framed(0, b"{}")),
        ("no UTF-8", framed(0, b"{\"code\":206,\"remark\":\"\xff\"}")),
        ("an oversized header", framed(0, padded.as_bytes())),
        ("a cut binary header", framed(1, &[0; 12])),
        ("a remark past the end", framed(1, &[0x7f; 21])),
    ];
    for (name, frame) in frames {
        let mut connection = Client::of(&server).await.connection;
        connection.send_raw(&frame).await.unwrap();
        let outcome = connection.receive().await;
        let is_closed = matches!(outcome, Err(Error::Closed { .. }));
        assert!(is_closed, "expected a close after {name}, got {outcome:?}");
    }
    let (mut quitter, frame) = (Client::of(&server).await, T.send("cut").command().encode());
    let cut = &frame[..frame.len() - 1];
    quitter.connection.send_raw(cut).await.unwrap();
    drop(quitter);

    Client::of(&server).await.succeed(&T.send("whole")).await;
    assert_eq!(bystander.receive().await.bodies(), ["whole"]);
}

/// A body of about `bytes`, and a send of it in each codec. Kafka's batches have the same streams,
/// but for the wrapping of deflate.
fn compressed(bytes: usize) -> (Vec<u8>, [Ask; 3]) {
    let text = "x".repeat(bytes);
    let body = |codec| batch::compressed(codec, &[&text])[HEADER_BYTES..].to_vec();
    let (plain, gzip) = (body(Compression::None), body(Compression::Gzip));
    let (low, high) = plain.iter().fold((1, 0), |(low, high), &byte| {
        let low = (low + u32::from(byte)) % 65_521;
        (low, (high + low) % 65_521)
    });
    let adler = (high << 16 | low).to_be_bytes();
    let zlib = [&[0x78, 0x9c], &gzip[10..gzip.len() - 8], &adler].concat();
    let bodies = [
        (1, zlib),
        (0x101, body(Compression::Lz4)),
        (0x201, body(Compression::Zstd)),
    ];
    let send = |(flag, body): (i32, Vec<u8>)| T.send("").with("sysFlag", flag).with_body(&body);
    (plain, bodies.map(send))
}

fn bad_messages() -> Vec<(Ask, &'static str)> {
    let batch = |body: &[u8]| T.send_short(SEND_BATCH, body);
    let second = |pairs| batch(&batch_of(&[("a", ""), ("b", &properties(pairs))]));
    let sound = batch_of(&[("a", ""), ("b", "")]);
    let long = format!("a\u{1}{}", "x".repeat(32 * KIB));
    let mut asks = vec![
        (T.send(&"x".repeat(MIB + 1)), "max.message.bytes"),
        (T.send("a").with("properties", long), "32,767"),
        (T.send_with("a", &[(DELAY_MS, "soon")]), DELAY_MS),
        (T.send_with("a", &[(DELAY_MS, "99999999999")]), "a year"),
        (batch(b""), "cannot be read"),
        (batch(&sound[..sound.len() - 1]), "cannot be read"),
        (batch(&[&sound[..], b"?"].concat()), "cannot be read"),
        (second(&[(DELAY_LEVEL, "1")]), "one by one"),
        (second(&[(IS_HALF, "true")]), "one by one"),
    ];
    asks.extend(compressed(2 * MIB).1.map(|it| (it, "max.message.bytes")));
    asks.extend(compressed(5 * MIB).1.map(|it| (it, "decompresses to more")));
    for ask in compressed(KIB).1 {
        let cut = ask.body[..ask.body.len() - 5].to_vec();
        asks.push((ask.clone().with_body(&cut), "not valid"));
        asks.push((ask.with_body(b"not compressed"), "not valid"));
    }
    asks
}

fn bad_parameters() -> Vec<(Ask, &'static str)> {
    vec![
        (T.send("a").without("topic"), "topic is missing"),
        (T.send("a").with("topic", "a b.c"), "a topic's name"),
        (T.send("a").with("bname", "broker-a"), "broker name"),
        (T.send("a").with("flag", 1_i64 << 31), "flag is not"),
        (T.send_with("a", &[(IS_HALF, "true")]), "name of a group"),
        (T.pull(0).without("queueOffset"), "queueOffset is missing"),
        (T.pull(0).with("queueOffset", "one"), "queueOffset is not"),
        (T.pull(0).with("consumerGroup", "g".repeat(256)), "255"),
        (T.commit(-1), "negative"),
        (T.ask(SEARCH_OFFSET), "timestamp is missing"),
        (Ask::new(HEARTBEAT).with_body(b"{"), "body cannot be read"),
        (Ask::new(LOCK).with_body(&vec![b' '; MIB + 1]), "1 MiB"),
        (T.locking(LOCK, ""), "name of a group or a client"),
        (asks::create("u").with("readQueueNums", 2), "equal counts"),
        (
            Ask::new(END_TRANSACTION).with("commitLogOffset", -1),
            "no such half",
        ),
    ]
}

#[tokio::test]
async fn a_bad_request_is_refused_with_its_reason_and_stores_nothing() {
    let server = setup().set("decompressed-size-max", "4MiB").start().await;
    let limit = [("max.message.bytes", &*MIB.to_string())];
    server.connect().await.create_named(T.0, 1, &limit).await;
    let mut client = Client::with_topic(&server).await;
    let absent = [Queue("t", 1), Queue("t", -1), Queue("u", 0)];
    let absent = Vec::from(absent.map(|it| (it.send("a"), "no ")));
    let unknown = T.pull(0).with("expressionType", "REGEX");
    let refusals = [
        (MESSAGE_ILLEGAL, bad_messages()),
        (INVALID_PARAMETER, bad_parameters()),
        (NO_TOPIC, absent),
        (BAD_FILTER, vec![(unknown, "TAG or SQL92")]),
    ];
    for (code, asks) in refusals {
        for (ask, phrase) in asks {
            let answer = client.call(&ask).await;
            let is_right = answer.code == code && answer.remark.contains(phrase);
            assert!(is_right, "expected {code} and {phrase:?}, got {answer:?}");
        }
    }
    assert_eq!(client.offset(T, MAX_OFFSET).await, 0);

    let (plain, sends) = compressed(KIB);
    for (offset, send) in (0..).zip(sends) {
        client.succeed(&send).await;
        let pulled = client.succeed(&T.pull(offset)).await;
        assert_eq!(pulled.messages()[0].content.body, plain);
    }
}
