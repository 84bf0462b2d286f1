//! Batch headers in history, which lead a reader before any checksum has vouched for them.

use corewood_storage::{AppendRules, LogError, LogId, ReadLimit, SimulatedDisk};
use corewood_wire::batch::HEADER_BYTES;
use corewood_wire::{Offset, TopicId};

use crate::rig::{EAGER, EVERYTHING, NOW, Node, RULES, batch, examine, keyed, life};

const ID: LogId = LogId {
    topic: TopicId([1; 16]),
    partition: 0,
};
const SEGMENT: &str = "/t-0/00000000000000000000.log";
const ONE_BATCH: ReadLimit = ReadLimit {
    bytes: 1,
    ..EVERYTHING
};
/// Where a header has its length.
const LENGTH: usize = 8;

fn copy_of(disk: &SimulatedDisk) -> SimulatedDisk {
    let copy = SimulatedDisk::new(0);
    for path in disk.files("/") {
        copy.put(&path, disk.edit(&path, |bytes| bytes.clone()));
    }
    copy
}

/// A first segment of three batches, with gaps between them if it is compacted, and a second one.
fn small_log(is_compacted: bool) -> SimulatedDisk {
    let disk = SimulatedDisk::new(0);
    life(&disk, async |mut node| {
        node.create("t", ID).await;
        node.store(ID).share(&[ID]).await.unwrap();
        let keys: &[u8] = if is_compacted {
            &[0, 1, 1, 2, 2]
        } else {
            &[0, 1, 2]
        };
        for (sequence, &key) in (0..).zip(keys) {
            let batch = keyed(1, sequence, Some(key), Some(10));
            node.append(ID, batch).await.unwrap();
        }
        let rolling = AppendRules {
            segment_bytes_max: 1,
            ..RULES
        };
        let last = keyed(1, keys.len() as i32, Some(9), Some(10));
        let answer = node.send_with(ID, last, rolling, NOW);
        answer.await.unwrap().unwrap();
        node.idle().await;
        if is_compacted {
            let store = node.store(ID);
            store.compact(ID, &EAGER, NOW, async || ()).await.unwrap();
            assert_eq!(node.offsets(ID).await, [0, 2, 4, 5]);
        }
        node.close().await;
    });
    disk
}

/// Reads from the start to `until` as a consumer does, and gives the bytes that this yields.
async fn consume(node: &Node, until: Offset, limit: ReadLimit) -> Result<Option<usize>, LogError> {
    let (mut offset, mut bytes) = (Offset(0), 0);
    while offset < until {
        let read = node
            .store(ID)
            .read_records(ID, offset..until, limit)
            .await?;
        if read.next_offset <= offset {
            return Ok(None);
        }
        (offset, bytes) = (read.next_offset, bytes + read.batches.bytes());
    }
    Ok(Some(bytes))
}

#[test]
fn a_flipped_bit_in_a_header_hides_no_batch() {
    let size = keyed(1, 0, Some(0), Some(10)).size();
    // Whether the log is compacted, where the reader stops, how it reads, and how many batches.
    for (is_compacted, until, limit, count) in [
        (false, 4, EVERYTHING, 4),
        (false, 2, ONE_BATCH, 2),
        (true, 6, ONE_BATCH, 4),
        (true, 3, EVERYTHING, 2),
    ] {
        let sound = small_log(is_compacted);
        let read = async |node: Node| consume(&node, Offset(until), limit).await;
        assert_eq!(life(&copy_of(&sound), read).unwrap(), Some(count * size));
        for (number, bit) in (0..3).flat_map(|n| (0..8 * HEADER_BYTES).map(move |bit| (n, bit))) {
            // This moves a whole batch into the gap where the reader stops. Only a scrub can tell.
            if (until, number, bit) == (3, 1, 56) {
                continue;
            }
            let disk = copy_of(&sound);
            disk.edit(SEGMENT, |it| it[number * size + bit / 8] ^= 1 << (bit % 8));
            match life(&disk, read) {
                Ok(Some(bytes)) if bytes >= count * size => {}
                Err(LogError::Damaged(_)) => {}
                other => panic!("{is_compacted} {until}: batch {number}, bit {bit}: {other:?}"),
            }
        }
    }
}

#[test]
fn every_offset_of_a_growing_segment_can_be_read() {
    life(&SimulatedDisk::new(0), async |mut node| {
        node.create("t", ID).await;
        for end in 1..20 {
            node.append(ID, batch(end, 3000)).await.unwrap();
            // History ends before the file does, and at times before the log does.
            if end % 3 == 0 {
                node.idle().await;
            } else if end % 3 == 1 {
                node.store(ID).checkpoint().await.unwrap();
            }
            for limit in [ONE_BATCH, EVERYTHING] {
                assert_eq!(
                    node.marks(ID, limit).await.unwrap(),
                    Vec::from_iter(1..=end)
                );
            }
        }
    });
}

/// One segment with batches of these sizes.
fn large_log(sizes: &[usize]) -> SimulatedDisk {
    let disk = SimulatedDisk::new(0);
    let rules = AppendRules {
        segment_bytes_max: u64::MAX,
        ..RULES
    };
    life(&disk, async |mut node| {
        node.create("t", ID).await;
        for (mark, &size) in (0..).zip(sizes) {
            let answer = node.send_with(ID, batch(mark, size), rules, NOW);
            answer.await.unwrap().unwrap();
        }
        node.close().await;
    });
    // This brings back the index, which a power cut may take.
    let index = SEGMENT.replace(".log", ".index");
    let entries = life(&disk, async |node| {
        node.marks(ID, ONE_BATCH).await.unwrap();
        disk.edit(&index, |bytes| bytes.clone())
    });
    disk.put(index, entries);
    disk
}

#[test]
fn a_damaged_length_is_not_taken_for_the_size_of_a_buffer() {
    let sound = large_log(&[500_000; 20]);
    for reader in ["scrub", "time", "load"] {
        let disk = copy_of(&sound);
        // This adds 8 MiB.
        disk.edit(SEGMENT, |bytes| bytes[LENGTH + 1] ^= 0x80);
        let outcome = life(&disk, async |node| {
            let (store, start) = (node.store(ID), Offset(0));
            disk.take_largest_read();
            match reader {
                "scrub" => store.scrub(ID, start, async |_| ()).await.map(drop),
                "time" => {
                    let time = corewood_wire::Timestamp(0);
                    store.find_batch(ID, start, time).await.map(drop)
                }
                _ => {
                    let read = store.read(ID, start, ONE_BATCH).await?;
                    store.load(read.batches).await.map(drop)
                }
            }
        });
        assert!(disk.take_largest_read() <= 2 << 20, "{reader}");
        assert!(matches!(outcome, Err(LogError::Damaged(_))), "{reader}");
    }
}

#[test]
fn an_intact_batch_of_many_megabytes_passes_every_check() {
    let disk = large_log(&[10, 5_000_000, 3_000_000]);
    life(&disk, async |node| {
        let scrubbed = node.store(ID).scrub(ID, Offset(0), async |_| ()).await;
        assert_eq!(scrubbed.unwrap(), Some(Offset(3)));
        assert_eq!(node.marks(ID, ONE_BATCH).await.unwrap(), [0, 1, 2]);
        node.close().await;
    });
    let examined = disk.run(async |disk| examine(&disk, "/").await);
    assert_eq!(examined.unwrap().unwrap().1, []);
}
