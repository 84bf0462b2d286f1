//! The side topics that hold delayed messages and queues' places, and the gaps in a main topic.

use std::fs;

use super::{segment, stop};
use crate::cwctl::rig::{Rig, json_lines};
use crate::harness::Stop;

#[tokio::test]
async fn side_topics_and_batches_without_records_are_no_damage() {
    let rig = Rig::start().await;
    rig.output("topic create t --set delayed.delivery.enable=true")
        .await;
    rig.feed("produce t --delay 1h", "later\x1b[2J")
        .await
        .success();
    rig.output("queue seek q -t t --to start").await;
    let setup = stop(rig, Stop::Terminate).await;
    let root = setup.data_dir();
    assert_eq!(
        segment("verify --json", &root).await.json(0)["fault_count"],
        0
    );
    let main = segment("dump --json", &root.join("t-0")).await;
    assert_eq!(main.success(), "");

    for prefix in ["__held-", "__cursors-"] {
        let mut entries = fs::read_dir(&root).unwrap().flatten();
        let side = entries.find(|of| of.file_name().to_string_lossy().starts_with(prefix));
        let side = side.unwrap().path();
        segment("verify", &side).await.success();
        segment("inspect", &side).await.success();
        let shown = segment("dump", &side).await.success();
        assert!(!shown.contains('\x1b'), "{shown:?}");
        let records = json_lines(&segment("dump --json", &side).await.success());
        assert!(records[0]["topic"].as_str().unwrap().starts_with(prefix));
    }
}
