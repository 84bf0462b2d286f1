//! Corewood's own limits, and what it refuses though Kafka would not.

use std::fs;

use corewood_wire::Offset;
use corewood_wire::batch::{Compression, HEADER_BYTES};
use corewood_wire::kafka::ErrorCode;

use crate::harness::request::{self, creatable};
use crate::harness::{KIB, MIB, Setup, Stop, batch, eventually, only, proc};

#[tokio::test]
async fn a_decompression_bomb_is_refused_without_being_expanded() {
    let setup = Setup::new()
        .set("decompressed-size-max", "1MiB")
        .set("batch-size-max", "8MiB");
    let server = setup.start().await;
    let mut session = server.connect().await;
    let topic = session.create_topic(1).await;
    let huge = "0".repeat(64 * MIB);
    let peak_before = proc::resident_bytes_peak(server.pid());
    for &compression in &Compression::ALL[1..] {
        let bomb = batch::compressed(compression, &[&huge]);
        assert!(bomb.len() < 8 * MIB);
        let code = session.produce(&topic, 0, bomb).await.error_code;
        assert_eq!(code, ErrorCode::MESSAGE_TOO_LARGE, "{compression}");
    }
    let growth = proc::resident_bytes_peak(server.pid()) - peak_before;
    assert!(growth < 32 * MIB, "the server grew by {growth} bytes");

    let within = batch::compressed(Compression::Zstd, &[&huge[..MIB - KIB]]);
    assert_eq!(session.append(&topic, 0, within).await, Offset(0));
}

/// Kafka answers UNKNOWN_SERVER_ERROR.
#[tokio::test]
async fn a_body_that_will_not_decompress_is_an_invalid_record() {
    let server = Setup::new().start().await;
    let mut session = server.connect().await;
    let topic = session.create_topic(1).await;
    for &compression in &Compression::ALL[1..] {
        let sound = batch::compressed(compression, &["one", "two"]);
        for body in [b"not compressed", &sound[HEADER_BYTES..sound.len() - 5]] {
            let batch = batch::with_body(&sound, compression, body);
            let code = session.produce(&topic, 0, batch).await.error_code;
            assert_eq!(code, ErrorCode::INVALID_RECORD, "{compression}");
        }
    }
    assert_eq!(session.read_log(&topic, 0).await, b"");
}

#[tokio::test]
async fn no_topic_name_reaches_outside_its_own_directories() {
    let setup = Setup::new();
    let server = setup.start().await;
    let mut session = server.connect().await;
    let absolute = setup.home().join("escaped");
    let absolute = absolute.to_str().unwrap();
    for name in ["..", "../escaped", "a/../../escaped", absolute, "journal/0"] {
        let created = session.try_create(creatable(name, 1, &[])).await;
        assert_eq!(created.error_code, ErrorCode::INVALID_TOPIC_EXCEPTION);
        let used = only(session.call(&request::metadata_creating(name)).await.topics);
        assert_eq!(used.error_code, ErrorCode::INVALID_TOPIC_EXCEPTION);
        let deleted = only(session.call(&request::delete_topic(name)).await.responses);
        assert!(deleted.error_code.is_error(), "{name}");
    }

    // These are legal, and resemble the server's own files or each other's directories.
    let mut topics = Vec::new();
    for name in ["...", "journal", "layout", "manifest", "a", "a-0", "-"] {
        let topic = session.create_named(name, 1, &[]).await;
        session.append(&topic, 0, batch::of(&[name])).await;
        topics.push(topic);
    }
    let server = server.restart(Stop::Terminate).await;
    let mut session = server.connect().await;
    for topic in topics {
        assert_eq!(session.read_values(&topic, 0).await, [&*topic.name]);
    }
    for entry in fs::read_dir(setup.home()).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        assert!(name == "data" || name.starts_with("run-"), "found {name}");
    }
}

#[tokio::test]
async fn partitions_are_limited_in_one_topic() {
    let server = Setup::new().start().await;
    let mut session = server.connect().await;
    for count in [100_001, i32::MAX] {
        let refused = session.try_create(creatable("huge", count, &[])).await;
        assert_eq!(refused.error_code, ErrorCode::INVALID_PARTITIONS);
    }
}

#[tokio::test]
async fn partitions_are_limited_over_all_topics() {
    let server = Setup::new().set("partitions-max", "10").start().await;
    let mut session = server.connect().await;
    let first = session.create_topic(6).await;
    let refused = session.try_create(creatable("second", 5, &[])).await;
    let message = refused.error_message.unwrap_or_default();
    assert!(refused.error_code.is_error() && !refused.error_code.is_retriable());
    assert!(message.contains("partitions-max"), "{message}");

    session.delete_topic(&first.name).await;
    session.create_named("second", 10, &[]).await;
}

#[tokio::test]
async fn creation_on_first_use_can_be_turned_off() {
    let setup = Setup::new().set("auto-create-topics", "false");
    let server = setup.start().await;
    let mut session = server.connect().await;
    let metadata = request::metadata_creating("wanted");
    let found = only(session.call(&metadata).await.topics);
    assert_eq!(found.error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    session.create_named("wanted", 1, &[]).await;
}

#[tokio::test]
async fn a_setting_that_would_have_no_effect_is_refused_by_name() {
    let server = Setup::new().start().await;
    let topic = creatable("tiered", 1, &[("remote.storage.enable", "true")]);
    let refused = server.connect().await.try_create(topic).await;
    assert_eq!(refused.error_code, ErrorCode::INVALID_CONFIG);
    let message = refused.error_message.unwrap();
    assert!(message.contains("remote.storage.enable"), "{message}");
}

#[tokio::test]
async fn idle_partitions_hold_no_descriptors() {
    const PARTITIONS: i32 = 200;
    let server = Setup::new().start().await;
    let mut session = server.connect().await;
    let descriptors = || proc::open_files(server.pid());
    let before = descriptors().len();
    let topic = session.create_named("idle", PARTITIONS, &[]).await;
    assert!(descriptors().len() < before + 10, "{:?}", descriptors());

    for partition in 0..PARTITIONS {
        // The large ones open their segments at once, and the others at the next checkpoint.
        let bytes = if partition % 5 == 0 { 200 * KIB } else { 1 };
        session.append(&topic, partition, batch::sized(bytes)).await;
    }
    let data_dir = server.setup().data_dir();
    eventually("the segments to be written and closed", async || {
        let written = (0..PARTITIONS).all(|index| data_dir.join(format!("idle-{index}")).exists());
        let mut open = descriptors().into_iter();
        let held = open.any(|path| path.to_string_lossy().contains("/idle-"));
        (written && !held).then_some(())
    })
    .await;
}

#[tokio::test]
async fn more_partitions_can_be_in_use_than_the_server_has_descriptors() {
    const PARTITIONS: i32 = 400;
    let limited = ["sh", "-c", r#"ulimit -n 320 && exec "$@""#, "sh"];
    let server = Setup::new().through(&limited).start().await;
    let mut session = server.connect().await;
    let topic = session.create_topic(PARTITIONS).await;
    // Large enough to go straight to its segment.
    let batch = batch::sized(128 * KIB);
    for partition in 0..PARTITIONS {
        session.append(&topic, partition, batch.clone()).await;
    }
    let server = server.restart(Stop::Kill).await;
    let mut session = server.connect().await;
    for partition in 0..PARTITIONS {
        assert_eq!(session.read_log(&topic, partition).await.len(), batch.len());
    }
}

#[tokio::test]
async fn below_the_disk_reserve_writes_are_refused_and_reads_go_on() {
    let setup = Setup::new();
    let server = setup.start().await;
    let mut session = server.connect().await;
    let topic = session.create_topic(1).await;
    session.append(&topic, 0, batch::of(&["kept"])).await;
    server.stop(Stop::Terminate).await;

    let server = setup.set("disk-reserve", "1000000GiB").start().await;
    let mut session = server.connect().await;
    let answer = session.produce(&topic, 0, batch::of(&["refused"])).await;
    assert_eq!(answer.error_code, ErrorCode::KAFKA_STORAGE_ERROR);
    assert_eq!(session.read_values(&topic, 0).await, ["kept"]);
    assert!(server.log().contains("the disk is nearly full"));
}
