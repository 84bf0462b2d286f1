//! Delayed messages on one node.

use std::collections::BTreeSet;

use corewood_tools::Topic;
use corewood_wire::batch::{BatchBuilder, Compression, RecordHeader};
use corewood_wire::headers::{DELAY_MS, DELAY_MS_MAX, DUE_AT, HELD_ID};
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::administer_held::AdministerHeldRequest;
use corewood_wire::kafka::list_offsets::EARLIEST;
use corewood_wire::kafka::metadata::MetadataRequest;
use corewood_wire::kafka::write_txn_markers::{
    WritableTxnMarker, WritableTxnMarkerTopic, WriteTxnMarkersRequest,
};
use corewood_wire::{Offset, ProducerEpoch, ProducerId, Sequence};

use crate::harness::batch::Text;
use crate::harness::configs::{Resource, set};
use crate::harness::delayed::When::{After, At, Now};
use crate::harness::delayed::{self, ENABLED, NEVER};
use crate::harness::{Session, Setup, Stop, batch, eventually, request};

fn values(texts: &[Text]) -> Vec<&str> {
    texts.iter().map(|it| it.value.as_str()).collect()
}

async fn side_partitions(session: &mut Session, topic: &Topic) -> usize {
    session
        .describe(&format!("__held-{}", topic.id))
        .await
        .partitions
        .len()
}
#[tokio::test]
async fn delayed_records_come_in_the_order_of_their_times_and_hold_up_no_other() {
    let server = Setup::new().start().await;
    let mut session = server.connect().await;
    for codec in Compression::ALL {
        let (topic, sent) = (session.create_configured(&[ENABLED]).await, batch::now().0);
        let records = [
            ("never", NEVER),
            ("third", After(300)),
            ("plain", Now),
            ("second", After(100)),
            ("first", At(1)),
        ];
        let records = delayed::batch(BatchBuilder::new().compression(codec), &records);
        assert_eq!(session.append(&topic, 0, records).await, Offset(0));

        let read = session.await_texts(&topic, 4).await;
        assert_eq!(values(&read), ["plain", "first", "second", "third"]);
        assert_eq!(
            Vec::from_iter(read.iter().map(|it| it.offset)),
            [2, 5, 6, 7]
        );
        for (text, id, delay) in [
            (&read[1], "4", 0),
            (&read[2], "3", 100),
            (&read[3], "1", 300),
        ] {
            assert_eq!(
                Vec::from_iter(text.headers.keys()),
                [DUE_AT, HELD_ID, "own"]
            );
            assert_eq!(text.headers[HELD_ID], id);
            let due: i64 = text.headers[DUE_AT].parse().unwrap();
            assert!(sent + delay <= due && due <= text.timestamp, "{text:?}");
        }
        assert_eq!(session.pending(&topic).await[0].1, "never");
    }
}

#[tokio::test]
async fn only_a_topic_that_has_had_a_delay_has_a_side_and_that_goes_with_it() {
    let server = Setup::new().start().await;
    let mut session = server.connect().await;
    let (plain, topic) = (
        session.create_topic(1).await,
        session.create_configured(&[ENABLED]).await,
    );
    session
        .append(&plain, 0, delayed::of(&[("a", NEVER)]))
        .await;
    session.append(&topic, 0, delayed::of(&[("a", Now)])).await;
    assert!(
        session.texts(&plain).await.unwrap()[0]
            .headers
            .contains_key(DELAY_MS)
    );
    assert_eq!(
        (
            session.pending(&topic).await,
            side_partitions(&mut session, &topic).await
        ),
        (Vec::new(), 0)
    );

    session
        .append(&topic, 0, delayed::of(&[("b", NEVER)]))
        .await;
    session
        .call(&request::create_partitions(&topic.name, 3))
        .await;
    session
        .append(&topic, 2, delayed::of(&[("c", NEVER)]))
        .await;
    assert_eq!(side_partitions(&mut session, &topic).await, 3);
    let all = session
        .call(&MetadataRequest {
            topics: None,
            ..Default::default()
        })
        .await;
    assert_eq!(all.topics.len(), 2);

    session.delete_topic(&topic.name).await;
    assert_eq!(side_partitions(&mut session, &topic).await, 0);
}

#[tokio::test]
async fn a_batch_that_cannot_be_held_is_refused_whole_and_told_why() {
    let server = Setup::new().start().await;
    let mut session = server.connect().await;
    let topic = session.create_configured(&[ENABLED]).await;
    let header = RecordHeader {
        key: DELAY_MS.as_bytes(),
        value: Some(b"soon"),
    };
    let mut malformed = BatchBuilder::new();
    malformed
        .push(batch::now(), None, None)
        .push_with_headers(batch::now(), None, None, &[header]);
    let (id, large) = (session.producer_id().await, "x".repeat(5 << 20));
    let mut transactional = BatchBuilder::new();
    transactional
        .producer(id, ProducerEpoch(0), Sequence(0))
        .transactional();
    let bomb = delayed::batch(
        BatchBuilder::new().compression(Compression::Zstd),
        &[(&large, NEVER)],
    );
    for (records, code, words) in [
        (
            malformed.finish(),
            ErrorCode::INVALID_RECORD,
            "record 1 cannot be held: the header corewood-delay-ms",
        ),
        (
            delayed::of(&[("a", After(DELAY_MS_MAX + 1))]),
            ErrorCode::INVALID_RECORD,
            "more than a year",
        ),
        (
            delayed::batch(&mut transactional, &[("a", NEVER)]),
            ErrorCode::INVALID_RECORD,
            "transaction",
        ),
        (
            batch::idempotent(ProducerId::RELEASER, 0, 0, &["a"]),
            ErrorCode::INVALID_RECORD,
            "own producer id",
        ),
        (bomb, ErrorCode::MESSAGE_TOO_LARGE, "delayed records"),
    ] {
        let answer = session.produce(&topic, 0, records).await;
        assert_eq!(answer.error_code, code);
        assert!(
            answer.error_message.as_ref().unwrap().contains(words),
            "{answer:?}"
        );
    }
    assert_eq!(
        session
            .append(&topic, 0, delayed::of(&[("a", After(DELAY_MS_MAX))]))
            .await,
        Offset(0)
    );
}

#[tokio::test]
async fn a_retry_is_held_once_even_after_a_crash() {
    let mut server = Setup::new().start().await;
    let mut session = server.connect().await;
    let (topic, mut builder) = (
        session.create_configured(&[ENABLED]).await,
        BatchBuilder::new(),
    );
    builder.producer(session.producer_id().await, ProducerEpoch(0), Sequence(0));
    let first = delayed::batch(&mut builder, &[("soon", After(0)), ("never", NEVER)]);
    for _ in 0..3 {
        assert_eq!(session.append(&topic, 0, first.clone()).await, Offset(0));
        session.await_texts(&topic, 1).await;
        server = server.restart(Stop::Kill).await;
        session = server.connect().await;
    }
    session
        .append(
            &topic,
            0,
            delayed::batch(&mut builder, &[("last", After(0))]),
        )
        .await;
    assert_eq!(
        values(&session.await_texts(&topic, 2).await),
        ["soon", "last"]
    );
    assert_eq!(session.pending(&topic).await.len(), 1);
}

#[tokio::test]
async fn an_abort_by_hand_cannot_fence_off_the_releases() {
    let server = Setup::new().start().await;
    let mut session = server.connect().await;
    let topic = session.create_configured(&[ENABLED]).await;
    let marker = WritableTxnMarker {
        producer_id: ProducerId::RELEASER,
        producer_epoch: ProducerEpoch(1),
        topics: vec![WritableTxnMarkerTopic {
            name: topic.name.clone(),
            partition_indexes: vec![0],
        }],
        ..Default::default()
    };
    for count in [1, 2] {
        session
            .append(&topic, 0, delayed::of(&[("a", After(0))]))
            .await;
        assert_eq!(session.await_texts(&topic, count).await.len(), count);
        session
            .call(&WriteTxnMarkersRequest {
                markers: vec![marker.clone()],
            })
            .await;
    }
}

#[tokio::test]
async fn no_answer_follows_that_of_a_batch_that_has_to_be_sent_again() {
    let server = Setup::new().start().await;
    let mut session = server.connect().await;
    let topic = session.create_configured(&[ENABLED]).await;

    let answer = session
        .produce(&topic, 1, delayed::of(&[("a", NEVER)]))
        .await;
    assert!(answer.error_code.is_retriable());
    session.assert_closed("a failure to hold").await;
}
#[tokio::test]
async fn a_pending_message_outlasts_retention_compaction_and_the_setting() {
    let server = Setup::new().start().await;
    let mut session = server.connect().await;
    let node = [
        set("log.retention.ms", "1"),
        set("log.roll.ms", "1"),
        set("log.cleanup.policy", "compact,delete"),
    ];
    session.edit(Resource::ALL_BROKERS, &node).await;
    let topic = session.create_configured(&[ENABLED]).await;
    session
        .append(&topic, 0, delayed::of(&[("key", NEVER), ("key", NEVER)]))
        .await;
    session
        .edit(Resource::topic(&topic.name), &[set(ENABLED.0, "false")])
        .await;
    // A second round shows that the first has been through all logs.
    for end in [3, 4] {
        session
            .append(&topic, 0, batch::keyed(&[("key", None)]))
            .await;
        let has_gone =
            async || (session.list_offset(&topic, 0, EARLIEST).await.offset.0 == end).then_some(());
        eventually("retention", has_gone).await;
    }

    let server = server.restart(Stop::Kill).await;
    assert_eq!(server.connect().await.pending(&topic).await.len(), 2);
}

/// With this memory the messages fill many runs, and the restarts give the logs other cores.
#[tokio::test]
async fn more_than_fit_in_memory_are_listed_cancelled_and_released_once_over_crashes() {
    const COUNT: usize = 30_000;
    let mut server = Setup::new().set("memory", "256MiB").start().await;
    let mut session = server.connect().await;
    let (topic, mut random) = (
        session.create_named("t", 8, &[ENABLED]).await,
        fastrand::Rng::with_seed(1),
    );
    for numbers in Vec::from_iter(0..COUNT).chunks(500) {
        let texts = Vec::from_iter(numbers.iter().map(|it| format!("{it:050}")));
        let when = |number: &usize| {
            After(
                random.i64(0..3000)
                    + if number.is_multiple_of(3) {
                        3_600_000
                    } else {
                        0
                    },
            )
        };
        let records = Vec::from_iter(
            texts
                .iter()
                .map(String::as_str)
                .zip(numbers.iter().map(when)),
        );
        session.append(&topic, 0, delayed::of(&records)).await;
    }
    for cores in [1, 2, 1, 2] {
        let setup = server.setup().clone().cores(cores);
        server.stop(Stop::Kill).await;
        server = setup.start().await;
        session = server.connect().await;
        session
            .administer_held(&topic, AdministerHeldRequest::default())
            .await;
    }
    let number = |value: &str| value.parse::<usize>().unwrap();
    let read = session.await_texts(&topic, COUNT / 3 * 2).await;
    let mut numbers = Vec::from_iter(read.iter().map(|it| number(&it.value)));
    numbers.sort_unstable();
    assert!(
        numbers
            .into_iter()
            .eq((0..COUNT).filter(|it| !it.is_multiple_of(3)))
    );
    assert!(read.is_sorted_by_key(|it| &it.headers[DUE_AT]));

    let pending = session.pending(&topic).await;
    assert_eq!(
        BTreeSet::from_iter(pending.iter().map(|it| number(&it.1))).len(),
        COUNT / 3
    );
    let cancel = Vec::from_iter(pending.iter().step_by(20).map(|it| it.0.clone()));
    let request = AdministerHeldRequest {
        cancel: cancel.clone(),
        ..Default::default()
    };
    assert_eq!(
        session
            .administer_held(&topic, request.clone())
            .await
            .cancelled,
        cancel
    );
    let server = server.restart(Stop::Kill).await;
    let mut session = server.connect().await;
    assert_eq!(session.administer_held(&topic, request).await.cancelled, []);
    let listing = session
        .administer_held(&topic, AdministerHeldRequest::default())
        .await;
    assert_eq!(listing.pending as usize, pending.len() - cancel.len());
    assert_eq!(
        session.pending(&topic).await.len(),
        pending.len() - cancel.len()
    );
}
