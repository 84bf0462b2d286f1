//! What a reader of committed records sees, through crashes, truncation, compaction and repair.

use std::collections::BTreeSet;

use corewood_storage::offline::Replicas;
use corewood_storage::{AppendRules, Isolation, LogError, LogId, ProducerError, SimulatedDisk};
use corewood_wire::batch::{BatchBuilder, Decision, ValidBatch, batches};
use corewood_wire::{
    LeaderEpoch, Offset, ProducerEpoch, ProducerId, ProducerIdentity, Sequence, Timestamp, TopicId,
};

use crate::rig::{EAGER, EVERYTHING, NOW, Node, RULES, batch, life, mend};

const LOG: LogId = LogId {
    topic: TopicId([1; 16]),
    partition: 0,
};

/// Without a sequence, as the server's own are, so that a test need not count.
fn record(producer: i64, key: u8) -> ValidBatch {
    let mut bytes = BatchBuilder::new()
        .producer(ProducerId(producer), ProducerEpoch(0), Sequence::NONE)
        .transactional()
        .push(NOW, Some(&[key]), Some(&[key; 100]))
        .finish();
    ValidBatch::take_stored(&mut bytes).unwrap()
}

fn marker(producer: i64, decision: Decision) -> ValidBatch {
    let producer = ProducerIdentity::new(ProducerId(producer), ProducerEpoch(0));
    ValidBatch::take_stored(&mut decision.marker(producer, LeaderEpoch(0), NOW)).unwrap()
}

fn commit(producer: i64) -> ValidBatch {
    marker(producer, Decision::Commit)
}

fn abort(producer: i64) -> ValidBatch {
    marker(producer, Decision::Abort)
}

async fn append(node: &Node, batches: impl IntoIterator<Item = ValidBatch>) {
    for batch in batches {
        node.append(LOG, batch).await.unwrap();
    }
}

/// Appends a plain record that begins a segment.
async fn roll(node: &Node) {
    let rules = AppendRules {
        segment_bytes_max: 0,
        ..RULES
    };
    node.send_with(LOG, batch(1, 1), rules, NOW)
        .await
        .unwrap()
        .unwrap();
}

/// The offsets that a consumer is left with, when it skips as Kafka's clients do.
async fn committed(node: &Node) -> Vec<i64> {
    let (store, mut offsets) = (node.store(LOG), Vec::new());
    let bounds = store.bounds(LOG).unwrap();
    let mut from = bounds.start;
    loop {
        let read = store.read_isolated(LOG, from..bounds.end, Isolation::Committed, EVERYTHING);
        let read = read.await.unwrap();
        if read.next_offset == from {
            assert_eq!(from, read.stable_end);
            return offsets;
        }
        let (mut aborted, mut skipped) = (read.aborted.unwrap(), BTreeSet::new());
        for batch in batches(&node.bytes_of(read.batches).await).map(Result::unwrap) {
            let header = batch.header();
            let begun = aborted.extract_if(.., |it| it.first <= header.last_offset());
            skipped.extend(begun.map(|it| it.producer.id));
            if Decision::of(header, batch.body()) == Some(Decision::Abort) {
                skipped.remove(&header.producer_id());
            } else if !header.is_control()
                && header.record_count() > 0
                && !skipped.contains(&header.producer_id())
            {
                offsets.push(header.base_offset().0);
            }
        }
        from = read.next_offset;
    }
}

/// Offsets 1 and 4 are committed, 0 is aborted and 6 is open.
async fn begin(node: &mut Node) {
    node.create("t", LOG).await;
    append(node, [record(1, 0), record(2, 1), abort(1), commit(2)]).await;
    node.store(LOG).checkpoint().await.unwrap();
    append(node, [record(1, 2), commit(1), record(3, 3), batch(1, 1)]).await;
}

#[test]
fn transactions_outlast_a_crash_and_an_orderly_stop() {
    let disk = SimulatedDisk::new(1);
    life(&disk, async |mut node| {
        begin(&mut node).await;
        assert_eq!(committed(&node).await, [1, 4]);
    });
    life(&disk, async |node| {
        assert_eq!(committed(&node).await, [1, 4]);
        append(&node, [abort(3)]).await;
        node.close().await;
    });
    life(&disk, async |node| {
        assert_eq!(committed(&node).await, [1, 4, 7])
    });
}

#[test]
fn a_transaction_that_loses_its_marker_is_open_again() {
    let disk = SimulatedDisk::new(2);
    life(&disk, async |mut node| {
        begin(&mut node).await;
        node.store(LOG).truncate(LOG, Offset(5)).await.unwrap();
        assert_eq!(committed(&node).await, [1]);
    });
    life(&disk, async |node| {
        append(&node, [abort(1), batch(1, 1)]).await;
        assert_eq!(committed(&node).await, [1, 6]);

        node.store(LOG).finalize(LOG, Offset(7));
        let refused = node.store(LOG).truncate(LOG, Offset(3)).await;
        assert!(matches!(refused, Err(LogError::OffsetOutOfRange { .. })));
    });
}

#[test]
fn compaction_keeps_the_last_committed_value_and_drops_spent_markers() {
    life(&SimulatedDisk::new(3), async |mut node| {
        node.create("t", LOG).await;
        let compact = async |seconds: i64| {
            roll(&node).await;
            node.store(LOG).checkpoint().await.unwrap();
            let now = Timestamp(NOW.0 + 1000 * seconds);
            node.store(LOG)
                .compact(LOG, &EAGER, now, async || {})
                .await
                .unwrap();
            node.offsets(LOG).await
        };
        append(&node, [record(1, 0), commit(1), record(1, 0), abort(1)]).await;
        roll(&node).await;
        append(&node, [record(2, 0)]).await;
        assert_eq!(compact(0).await, [0, 1, 3, 4, 5, 6]);
        assert_eq!(committed(&node).await, [0, 4]);

        append(&node, [commit(2)]).await;
        assert_eq!(compact(2).await, [1, 4, 5, 6, 7, 8]);
        assert_eq!(compact(4).await, [4, 5, 6, 7, 8, 9]);
        assert_eq!(committed(&node).await, [4, 5, 6, 8, 9]);
    });
}

#[test]
fn a_repair_puts_back_the_marker_of_an_abort() {
    let disk = SimulatedDisk::new(4);
    life(&disk, async |mut node| {
        begin(&mut node).await;
        node.close().await;
    });
    let inside_marker = record(1, 0).size() + record(2, 1).size() + 65;
    disk.edit("/t-0/00000000000000000000.log", |bytes| {
        bytes[inside_marker] ^= 1
    });
    mend(&disk, "/t-0", Replicas::Ignore, drop)
        .unwrap()
        .unwrap();
    life(&disk, async |node| {
        assert_eq!(committed(&node).await, [1, 4])
    });
}

#[test]
fn aborted_transactions_are_bounded_until_they_are_deleted() {
    life(&SimulatedDisk::new(5), async |mut node| {
        node.create("t", LOG).await;
        append(&node, (0..100).flat_map(|_| [record(1, 0), abort(1)])).await;
        let refused = node.append(LOG, record(1, 0)).await;
        assert!(matches!(
            refused,
            Err(LogError::Producer(ProducerError::TooManyAborted { .. }))
        ));
        node.trim(LOG, 100).await.unwrap();
        node.store(LOG).tick(NOW);
        append(&node, [record(1, 0), commit(1)]).await;
        assert_eq!(committed(&node).await, [200]);
    });
}
