//! Transactions over restarts, timeouts and late requests, in both generations of the protocol.

use corewood_wire::batch::Decision::{Abort, Commit};
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::describe_transactions::DescribeTransactionsRequest;
use corewood_wire::kafka::init_producer_id::InitProducerIdRequest;

use crate::harness::{Epochs, Setup, Stop, Transactor, batch, delayed, eventually, only};

const BOTH: [Epochs; 2] = [Epochs::Kept, Epochs::Renewed];

#[tokio::test]
async fn records_and_offsets_count_together_and_over_a_crash() {
    for epochs in BOTH {
        let mut server = Setup::new().start().await;
        let mut reader = server.connect().await;
        let topic = reader.create_topic(2).await;
        let mut writer = Transactor::new(server.connect().await, "t", epochs).await;
        for (value, offset, decision) in [("a", 1, Commit), ("b", 2, Abort)] {
            writer.write(&topic, 0, value).await;
            writer.write(&topic, 1, value).await;
            writer.stage("g", &topic, offset).await;
            writer.end(decision).await;
        }
        writer.write(&topic, 0, "c").await;
        writer.stage("g", &topic, 3).await;
        reader.append(&topic, 0, batch::of(&["plain"])).await;

        server = server.restart(Stop::Kill).await;
        (reader, writer.session) = (server.connect().await, server.connect().await);
        assert_eq!(
            reader.read_committed(&topic, 0).await,
            (vec!["a".to_owned()], false)
        );
        assert_eq!(reader.stable_offset("g", &topic).await, None);
        writer.write(&topic, 1, "c").await;
        writer.end(Commit).await;

        server = server.restart(Stop::Kill).await;
        reader = server.connect().await;
        assert_eq!(reader.await_committed(&topic, 0).await, ["a", "c", "plain"]);
        assert_eq!(reader.await_committed(&topic, 1).await, ["a", "c"]);
        let offset = eventually("the offset", async || {
            reader.stable_offset("g", &topic).await
        });
        assert_eq!(offset.await, 3);
    }
}

#[tokio::test]
async fn of_two_staged_offsets_the_later_one_counts_whichever_commits_last() {
    let mut server = Setup::new().start().await;
    let topic = server.connect().await.create_topic(1).await;
    let mut first = Transactor::new(server.connect().await, "first", Epochs::Renewed).await;
    let mut second = Transactor::new(server.connect().await, "second", Epochs::Renewed).await;
    first.stage("g", &topic, 1).await;
    second.stage("g", &topic, 2).await;
    second.end(Commit).await;
    first.end(Commit).await;
    for _ in 0..2 {
        let mut reader = server.connect().await;
        let offset = eventually("the offset", async || {
            reader.stable_offset("g", &topic).await
        });
        assert_eq!(offset.await, 2);
        server = server.restart(Stop::Kill).await;
    }
}

#[tokio::test]
async fn a_new_producer_or_a_timeout_aborts_and_fences() {
    let server = Setup::new().start().await;
    let mut reader = server.connect().await;
    for (epochs, times_out) in BOTH.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let topic = reader.create_topic(1).await;
        let timeout_ms = if times_out { 1000 } else { 60_000 };
        let mut zombie =
            Transactor::with_timeout(server.connect().await, "t", epochs, timeout_ms).await;
        zombie.write(&topic, 0, "lost").await;
        if !times_out {
            Transactor::new(server.connect().await, "t", epochs).await;
        }
        assert!(reader.await_committed(&topic, 0).await.is_empty());
        let late = zombie.writing(&topic, 0, "late");
        assert_eq!(zombie.send(&late).await, ErrorCode::INVALID_PRODUCER_EPOCH);
        assert_eq!(zombie.try_end(Commit).await, ErrorCode::PRODUCER_FENCED);
    }
}

#[tokio::test]
async fn a_late_end_does_not_end_the_next_transaction() {
    let server = Setup::new().start().await;
    let mut reader = server.connect().await;
    for (epochs, late) in BOTH.into_iter().flat_map(|it| [(it, Commit), (it, Abort)]) {
        let topic = reader.create_topic(1).await;
        let mut writer = Transactor::new(server.connect().await, "t", epochs).await;
        writer.write(&topic, 0, "first").await;
        // The request is held up, so the producer sends it again on a new connection.
        let (version, held_up) = writer.ending(late);
        let mut old = std::mem::replace(&mut writer.session, server.connect().await);
        writer.end(late).await;
        writer.write(&topic, 0, "second").await;

        assert!(
            old.call_version(version, &held_up)
                .await
                .error_code
                .is_error()
        );
        writer.write(&topic, 0, "second too").await;
        writer
            .end(if late == Commit { Abort } else { Commit })
            .await;
        let expected: &[_] = if late == Commit {
            &["first"]
        } else {
            &["second", "second too"]
        };
        assert_eq!(reader.await_committed(&topic, 0).await, expected);
    }
}

#[tokio::test]
async fn an_end_on_the_producers_own_connection_is_taken_at_once() {
    let server = Setup::new().start().await;
    let topic = server.connect().await.create_topic(1).await;
    let mut writer = Transactor::new(server.connect().await, "t", Epochs::Kept).await;
    for decision in [Commit, Abort] {
        writer.write(&topic, 0, "a").await;
        let (version, end) = writer.ending(decision);
        let answer = writer.session.call_version(version, &end).await;
        assert_eq!(answer.error_code, ErrorCode::NONE);
    }
}

#[tokio::test]
async fn a_write_after_its_marker_is_refused_and_leaves_nothing_open() {
    let server = Setup::new().start().await;
    let mut reader = server.connect().await;
    for epochs in BOTH {
        let topic = reader.create_topic(1).await;
        let mut writer = Transactor::new(server.connect().await, "t", epochs).await;
        writer.write(&topic, 0, "aborted").await;
        let late = writer.writing(&topic, 0, "late");
        writer.end(Abort).await;
        reader.await_committed(&topic, 0).await;
        assert!(writer.send(&late).await.is_error());
        assert_eq!(reader.read_committed(&topic, 0).await, (Vec::new(), true));
    }
}

#[tokio::test]
async fn a_deleted_topic_keeps_no_transaction_from_ending() {
    let server = Setup::new().start().await;
    let mut reader = server.connect().await;
    let (doomed, topic) = (reader.create_topic(1).await, reader.create_topic(1).await);
    let mut writer = Transactor::new(server.connect().await, "t", Epochs::Renewed).await;
    writer.write(&doomed, 0, "gone").await;
    reader.delete_topic(&doomed.name).await;
    for value in ["a", "b"] {
        writer.write(&topic, 0, value).await;
        writer.end(Commit).await;
    }
    assert_eq!(reader.await_committed(&topic, 0).await, ["a", "b"]);
}

#[tokio::test]
async fn an_idle_id_is_forgotten() {
    let server = Setup::new()
        .set("transactional-id-retention", "200ms")
        .start()
        .await;
    let mut writer = Transactor::new(server.connect().await, "t", Epochs::Kept).await;
    let describe = DescribeTransactionsRequest {
        transactional_ids: vec![writer.id.clone()],
    };
    eventually("the id to go", async || {
        let code = only(writer.session.call(&describe).await.transaction_states).error_code;
        (code == ErrorCode::TRANSACTIONAL_ID_NOT_FOUND).then_some(())
    })
    .await;
    assert_eq!(
        writer.try_end(Abort).await,
        ErrorCode::INVALID_PRODUCER_ID_MAPPING
    );
}

#[tokio::test]
async fn new_ids_are_refused_when_their_memory_is_used_up() {
    let server = Setup::new().cores(1).set("memory", "64MiB").start().await;
    let mut session = server.connect().await;
    let topic = session.create_topic(1).await;
    let mut writer = Transactor::new(server.connect().await, "t", Epochs::Renewed).await;
    let mut codes = Vec::new();
    for number in 0..30 {
        let init = InitProducerIdRequest {
            transactional_id: Some(format!("{number:030000}").into()),
            transaction_timeout_ms: 60_000,
            ..Default::default()
        };
        codes.push(session.call(&init).await.error_code);
    }
    codes.dedup();
    assert_eq!(
        codes,
        [ErrorCode::NONE, ErrorCode::THROTTLING_QUOTA_EXCEEDED]
    );
    writer.write(&topic, 0, "a").await;
    writer.end(Commit).await;
}

#[tokio::test]
async fn no_internal_topic_is_added_since_its_marker_would_be_written_there() {
    let server = Setup::new().start().await;
    let mut session = server.connect().await;
    let topic = session.create_configured(&[delayed::ENABLED]).await;
    session
        .append(&topic, 0, delayed::of(&[("a", delayed::NEVER)]))
        .await;
    let mut writer = Transactor::new(server.connect().await, "t", Epochs::Kept).await;
    for name in [format!("__held-{}", topic.id), "__transaction_state".into()] {
        let internal = session.topic(&name).await;
        assert_eq!(
            writer.add(&internal, 0).await,
            ErrorCode::INVALID_TOPIC_EXCEPTION,
            "{name}"
        );
    }
}

#[tokio::test]
async fn no_request_acts_under_an_id_of_the_servers_own() {
    let server = Setup::new().start().await;
    let topic = server.connect().await.create_topic(1).await;
    let mut writer = Transactor::new(server.connect().await, "t", Epochs::Renewed).await;
    writer.id = "__corewood-1-0-0".into();
    let init = InitProducerIdRequest {
        transactional_id: Some(writer.id.clone()),
        transaction_timeout_ms: 60_000,
        ..Default::default()
    };
    let write = writer.writing(&topic, 0, "a");
    let codes = [
        writer.session.call(&init).await.error_code,
        writer.add(&topic, 0).await,
        writer.send(&write).await,
        writer.try_end(Commit).await,
    ];
    assert_eq!(codes, [ErrorCode::INVALID_REQUEST; 4]);
}
