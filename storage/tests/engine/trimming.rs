//! Moving a log's start, and removing the segments before it.

use std::time::Duration;

use corewood_storage::{Batches, LogError, LogId, Retention, SimulatedDisk};
use corewood_wire::batch::BatchHeader;
use corewood_wire::{Offset, Timestamp};

use crate::rig::{EVERYTHING, NOW, Node, batch, file_names, life, log};

/// Four segments, which start at 0, 3, 6 and 9, and a last record at offset 9.
async fn filled(node: &mut Node) -> LogId {
    let id = log(1, 0);
    node.create("t", id).await;
    for mark in 0..10 {
        node.append(id, batch(mark, 30_000)).await.unwrap();
    }
    id
}

#[test]
fn a_trim_is_durable_and_the_next_start_sweeps() {
    let disk = SimulatedDisk::new(0);
    let id = life(&disk, async |mut node| {
        let id = filled(&mut node).await;
        assert_eq!(node.trim(id, 7).await.unwrap(), 7);
        assert_eq!(node.trim(id, 2).await.unwrap(), 7);
        for outside in [-2, 11] {
            let refused = node.trim(id, outside).await;
            assert!(matches!(refused, Err(LogError::OffsetOutOfRange { .. })));
        }
        let early = node.store(id).read(id, Offset(6), EVERYTHING).await;
        assert!(matches!(early, Err(LogError::OffsetOutOfRange { .. })));
        id
    });
    life(&disk, async |node| {
        assert_eq!(node.offsets(id).await, [7, 8, 9]);
        assert_eq!(file_names(&disk, "log"), ["006.log", "009.log"]);
        assert!(
            file_names(&disk, "index")
                .iter()
                .all(|name| name.as_str() >= "006")
        );
    });
}

#[test]
fn a_range_that_was_handed_out_outlives_its_segment() {
    let disk = SimulatedDisk::new(0);
    life(&disk, async |mut node| {
        let id = filled(&mut node).await;
        node.idle().await;
        let read = node
            .store(id)
            .read(id, Offset(0), EVERYTHING)
            .await
            .unwrap();
        assert!(matches!(read.batches, Batches::File(_)));
        node.trim(id, 6).await.unwrap();
        assert_eq!(node.sweep(id).await, 2);
        assert_eq!(file_names(&disk, "log"), ["006.log", "009.log"]);
        let bytes = node.bytes_of(read.batches).await;
        assert_eq!(corewood_wire::batch::batches(&bytes).flatten().count(), 3);
    });
}

#[test]
fn a_log_that_is_trimmed_to_its_end_loses_its_files_and_keeps_its_offsets() {
    let disk = SimulatedDisk::new(0);
    let id = life(&disk, async |mut node| {
        let id = filled(&mut node).await;
        node.trim(id, 10).await.unwrap();
        assert_eq!(node.sweep(id).await, 3, "the last is still being written");
        node.idle().await;
        assert_eq!(node.sweep(id).await, 1);
        assert!(disk.files("/t-0").is_empty());
        assert_eq!(node.append(id, batch(10, 10)).await.unwrap(), Offset(10));
        id
    });
    life(&disk, async |node| {
        assert_eq!(node.offsets(id).await, [10]);
        assert_eq!(file_names(&disk, "log"), ["010.log"]);
    });
}

#[test]
fn an_append_does_not_revive_a_dead_segment() {
    let disk = SimulatedDisk::new(0);
    life(&disk, async |mut node| {
        let id = filled(&mut node).await;
        node.trim(id, 10).await.unwrap();
        node.append(id, batch(10, 10)).await.unwrap();
        node.store(id).checkpoint().await.unwrap();
        assert_eq!(node.sweep(id).await, 4);
        assert_eq!(file_names(&disk, "log"), ["010.log"]);
    });
}

#[test]
fn retention_and_look_ups_by_time_pass_over_what_was_trimmed() {
    life(&SimulatedDisk::new(0), async |mut node| {
        let id = filled(&mut node).await;
        let retention = Retention {
            age: Some(Duration::from_millis(NOW.0 as u64)),
            bytes: Some(100_000),
            ..Retention::default()
        };
        let store = node.store(id);
        assert_eq!(store.cutoff(id, &retention, NOW), Some(Offset(6)));
        node.trim(id, 7).await.unwrap();
        assert_eq!(store.cutoff(id, &retention, NOW), None);
        for _from_memory_and_from_files in 0..2 {
            let found = store.find_batch(id, Offset(0), Timestamp(0)).await;
            let found = found.unwrap().unwrap();
            assert_eq!(BatchHeader::parse(&found).unwrap().base_offset(), Offset(7));
            node.idle().await;
        }
    });
}
