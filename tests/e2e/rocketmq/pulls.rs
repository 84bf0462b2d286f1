//! Pulls over what Kafka's clients have written, past the ends of a queue, and that never end well.

use std::time::{Duration, Instant};

use corewood_wire::batch::{Compression, Decision};
use corewood_wire::kafka::ErrorCode;
use corewood_wire::rocketmq::request::MAX_OFFSET;
use corewood_wire::rocketmq::result::{NOTHING_NEW, OFFSET_MOVED, SUCCESS};

use super::asks::{GROUP, T};
use super::client::Client;
use super::setup;
use crate::harness::{Epochs, KIB, Member, Stop, Transactor, batch, request};

#[tokio::test]
async fn large_compressed_batches_come_whole_and_in_order_from_any_offset() {
    let server = setup().start().await;
    let mut session = server.connect().await;
    let topic = session.create_named(T.0, 1, &[]).await;
    let values = Vec::from_iter((0..8000).map(|it| format!("{it:0300}")));
    let codecs = &Compression::ALL[1..];
    for (&codec, values) in codecs.iter().zip(values.chunks(2000)) {
        let values = Vec::from_iter(values.iter().map(String::as_str));
        let batch = batch::compressed(codec, &values);
        session.append(&topic, 0, batch).await;
    }
    let mut client = Client::of(&server).await;
    assert!(client.read(T).await == values);
    // Forwards, backwards, and the same again.
    for offset in [1, 33, 1990, 33, 33, 7999] {
        let pulled = client.succeed(&T.pull(offset)).await;
        let next = pulled.number("nextBeginOffset");
        assert!((offset + 1..=offset + 32).contains(&next));
        assert!(
            pulled
                .messages()
                .iter()
                .map(|it| it.offset.0)
                .eq(offset..next)
        );
        assert!(pulled.bodies() == values[offset as usize..next as usize]);
    }
}

#[tokio::test]
async fn an_open_kafka_transaction_is_waited_for_and_an_aborted_one_is_skipped() {
    let server = setup().start().await;
    let topic = server.connect().await.create_named(T.0, 1, &[]).await;
    let mut writer = Transactor::new(server.connect().await, "w", Epochs::Renewed).await;
    let mut client = Client::of(&server).await;
    client.succeed(&T.send("before")).await;
    writer.write(&topic, 0, "aborted").await;
    client.succeed(&T.send("between")).await;
    assert_eq!(client.read(T).await, ["before"]);
    // Where a client's own send has led it, beyond what may be read so far.
    assert_eq!(client.insist(&T.pull(2)).await.code, NOTHING_NEW);

    client.post(&[T.long_poll(1)]).await;
    writer.end(Decision::Abort).await;
    assert_eq!(client.receive().await.bodies(), ["between"]);
    writer.write(&topic, 0, "committed").await;
    writer.end(Decision::Commit).await;
    let bodies = client.read_up_to(T, "committed").await;
    assert_eq!(bodies, ["before", "between", "committed"]);
}

#[tokio::test]
async fn an_offset_out_of_range_is_moved_to_the_nearer_end() {
    let server = setup().start().await;
    let mut session = server.connect().await;
    let topic = session.create_named(T.0, 1, &[]).await;
    session.append(&topic, 0, batch::of(&["a"; 5])).await;
    let trimmed = session.call(&request::delete_records(&topic, 0, 2)).await;
    assert_eq!(request::trimmed(trimmed), (ErrorCode::NONE, 2));

    let mut client = Client::of(&server).await;
    for (offset, next) in [(i64::MIN, 2), (-1, 2), (1, 2), (6, 5), (i64::MAX, 5)] {
        let answer = client.insist(&T.long_poll(offset)).await;
        assert_eq!(answer.code, OFFSET_MOVED, "{offset}: {answer:?}");
        let numbers = ["minOffset", "nextBeginOffset", "maxOffset"].map(|it| answer.number(it));
        assert_eq!(numbers, [2, next, 5], "{offset}");
    }
    assert_eq!(client.succeed(&T.pull(2)).await.bodies().len(), 3);
    assert_eq!(client.call(&T.pull(5)).await.code, NOTHING_NEW);
}

#[tokio::test]
async fn a_client_that_pulls_and_never_reads_does_not_stop_another() {
    // On one core the two share a budget, which is less than the answers would take.
    let setup = setup().cores(1).set("memory", "128MiB");
    let server = setup.set("stall-timeout", "10m").start().await;
    let (mut client, body) = (Client::with_topic(&server).await, "x".repeat(500 * KIB));
    client.succeed(&T.send(&body)).await;
    let mut hoarder = Client::of(&server).await;
    hoarder.post(&vec![T.pull(0); 400]).await;
    hoarder.receive().await;
    for offset in 1..=20 {
        client.succeed(&T.send(&body)).await;
        assert!(client.succeed(&T.pull(offset)).await.bodies() == [&*body]);
    }
}

#[tokio::test]
async fn a_server_that_is_told_to_stop_answers_its_held_pulls_and_does_not_wait_them_out() {
    let server = setup().start().await;
    let mut client = Client::with_topic(&server).await;
    client.post(&vec![T.long_poll(0); 50]).await;
    // Requests are begun in their order.
    client.offset(T, MAX_OFFSET).await;
    assert!(!client.connection.has_frame());
    server.stop(Stop::Terminate).await;
    for _ in 0..50 {
        assert_eq!(client.receive().await.code, NOTHING_NEW);
    }
}

#[tokio::test]
async fn an_offset_that_its_group_refuses_is_never_reported_as_stored() {
    /// Refused offsets are dropped every second.
    const LENGTH: Duration = Duration::from_millis(2200);
    let server = setup().start().await;
    let mut client = Client::with_topic(&server).await;
    let topic = server.connect().await.topic(T.0).await;
    let mut member = Member::new(server.address(), GROUP, &topic).await;
    member.settle().await;

    let began = Instant::now();
    client.post(&vec![T.commit(0); 20]).await;
    while began.elapsed() < LENGTH {
        assert_ne!(client.receive().await.code, SUCCESS);
        client.post(&[T.commit(0)]).await;
    }
}
