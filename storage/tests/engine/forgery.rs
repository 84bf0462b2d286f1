//! Files whose checksums are right, and whose contents no server would write.

use std::path::Path;

use corewood_storage::offline;
use corewood_storage::offline::Replicas;
use corewood_storage::{BLOCK_BYTES, Fault, Faults, LogError, LogId, OpenError, SimulatedDisk};
use corewood_wire::batch::{HEADER_BYTES, batches};
use corewood_wire::{Offset, TopicId};
use crc32c::{crc32c, crc32c_append};
use serde::Serialize;

use crate::rig::{EVERYTHING, LARGE, NOW, batch, examine, life, try_life};

const ID: LogId = LogId {
    topic: TopicId([1; 16]),
    partition: 0,
};
const SEGMENT: &str = "/t-0/00000000000000000000.log";
const INDEX: &str = "/t-0/00000000000000000000.index";
const MANIFEST: &str = "/manifest/1-0";

// The numbers of a manifest's changes.
const CREATE: u8 = 0;
const UPDATE: u8 = 1;
const DAMAGED: u8 = 2;
const CHECKPOINT: u8 = 5;
const TRIM: u8 = 8;
const REWRITE: u8 = 9;
const TRUNCATE: u8 = 10;

/// A segment, as a manifest has it.
#[derive(Debug, Clone, Copy, Default, Serialize)]
struct Summary {
    base_offset: i64,
    revision: u32,
    end_offset: i64,
    end: u64,
    digest: u32,
    times: [i64; 2],
    index_entries: u32,
    indexed: u64,
}

/// One segment of eight batches, of which every second has an index entry.
fn written() -> (SimulatedDisk, Summary) {
    let disk = SimulatedDisk::new(0);
    let index = life(&disk, async |mut node| {
        node.create("t", ID).await;
        for mark in 0..8 {
            node.append(ID, batch(mark, LARGE)).await.unwrap();
        }
        node.close().await;
        disk.edit(INDEX, |bytes| bytes.clone())
    });
    // It is not synced, and a life ends with a power cut.
    disk.put(INDEX, index);
    let size = batch(0, LARGE).size() as u64;
    let summary = Summary {
        end_offset: 8,
        end: 8 * size,
        digest: digest(&disk.edit(SEGMENT, |bytes| bytes[..8 * size as usize].to_vec())),
        times: [7, NOW.0],
        index_entries: 3,
        indexed: 6 * size,
        ..Summary::default()
    };
    (disk, summary)
}

fn digest(segment: &[u8]) -> u32 {
    let headers = batches(segment).map(|batch| &batch.unwrap().as_bytes()[..HEADER_BYTES]);
    headers.fold(0, crc32c_append)
}

fn put(bytes: &mut [u8], at: usize, value: &[u8]) {
    bytes[at..][..value.len()].copy_from_slice(value);
}

/// Adds an entry to a ledger whose entries have a block each.
fn record(disk: &SimulatedDisk, ledger: &str, change: impl Serialize) {
    let body = postcard::to_stdvec(&vec![change]).unwrap();
    disk.edit(ledger, |bytes| {
        let numbers = [bytes.len() / BLOCK_BYTES, body.len()].map(|it| (it as u64).to_le_bytes());
        let header = [&bytes[..8], numbers.as_flattened()].concat();
        let checksum = crc32c_append(crc32c(&header), &body).to_le_bytes();
        bytes.extend([&header[..], &checksum, &body].concat());
        bytes.resize(bytes.len().next_multiple_of(BLOCK_BYTES), 0);
    });
}

fn with_summary(forge: fn(&mut Summary)) -> SimulatedDisk {
    let (disk, mut summary) = written();
    forge(&mut summary);
    record(&disk, MANIFEST, (TRUNCATE, ID, summary));
    disk
}

/// Appends one more batch, crashes, and changes the header of its journal record, which is followed
/// by the batch.
fn crash_and_forge(disk: &SimulatedDisk, forge: impl FnOnce(&mut [u8])) {
    let last = batch(8, 10);
    let record_bytes = 60 + last.size();
    life(disk, async |node| node.append(ID, last).await.unwrap());
    disk.edit("/journal/0", |journal| {
        let group = &mut journal[2 * BLOCK_BYTES..];
        let end = 64 + u32::from_le_bytes(group[52..56].try_into().unwrap()) as usize;
        forge(&mut group[end - record_bytes..end]);
        put(group, 56, &crc32c(&group[64..end]).to_le_bytes());
        put(group, 60, &crc32c(&group[..60]).to_le_bytes());
    });
}

fn repair(disk: &SimulatedDisk) {
    let examined = disk.run(async |disk| {
        offline::repair(&disk, "/".as_ref(), Replicas::Trust, [9; 16], NOW, drop).await?;
        examine(&disk, "/").await
    });
    assert_eq!(examined.unwrap().unwrap().1, []);
}

#[track_caller]
fn assert_refused(disk: &SimulatedDisk, ledger: &str) {
    let Err(OpenError::Damaged(damage)) = try_life(disk, async |_| ()) else {
        panic!("it was not refused as damaged");
    };
    assert_eq!(
        (&*damage.file, &damage.fault),
        (Path::new(ledger), &Fault::Malformed)
    );
    let examined = disk.run(async |disk| examine(&disk, "/").await);
    assert_eq!(examined.unwrap().unwrap().0.damage, [damage]);
}

#[track_caller]
fn assert_has_offsets_until(disk: &SimulatedDisk, end: i64) {
    let offsets = life(disk, async |node| node.offsets(ID).await);
    assert_eq!(offsets, Vec::from_iter(0..end));
}

#[test]
fn a_manifest_with_an_impossible_segment_is_refused() {
    assert_has_offsets_until(&with_summary(|_| ()), 8);
    let forgeries: [fn(&mut Summary); 7] = [
        |it| it.base_offset = -1,
        |it| it.end_offset = 0,
        |it| it.end_offset = i64::MAX,
        |it| it.end = u64::MAX,
        |it| it.indexed = it.end + 1,
        |it| it.index_entries = u32::MAX,
        // It overlaps the first.
        |it| it.base_offset = 4,
    ];
    for forge in forgeries {
        assert_refused(&with_summary(forge), MANIFEST);
    }
}

#[test]
fn a_manifest_with_an_impossible_name_or_number_is_refused() {
    let forgeries: [fn(&SimulatedDisk); 4] = [
        |disk| record(disk, MANIFEST, (CREATE, ID, "../t")),
        |disk| record(disk, MANIFEST, (CHECKPOINT, u64::MAX)),
        |disk| record(disk, MANIFEST, (TRIM, ID, i64::MAX)),
        // A backward range, no segment, and how far the log is compacted.
        |disk| {
            record(
                disk,
                MANIFEST,
                (REWRITE, ID, [9_i64, 0], 0_u8, [i64::MAX; 2], 0_u8),
            )
        },
    ];
    for forge in forgeries {
        let (disk, _) = written();
        forge(&disk);
        assert_refused(&disk, MANIFEST);
    }
}

#[test]
fn an_impossible_layout_is_refused() {
    let layouts: [(u64, u32, u64); 4] = [
        (u64::MAX, 1, 256 << 10),
        (1, 0, 256 << 10),
        (1, u32::MAX, 256 << 10),
        (1, 1, u64::MAX),
    ];
    for (run, cores, journal_bytes) in layouts {
        let (disk, _) = written();
        record(
            &disk,
            "/layout",
            ([0_u8; 16], run, 0_u64, cores, journal_bytes),
        );
        assert_refused(&disk, "/layout");
    }
}

#[test]
fn a_short_journal_is_not_read_as_far_as_the_layout_says() {
    let (disk, _) = written();
    crash_and_forge(&disk, |_| ());
    record(
        &disk,
        "/layout",
        ([0_u8; 16], 2_u64, 0_u64, 1_u32, 16_u64 << 30),
    );
    disk.set_faults(Faults {
        power_cut_at: Some(100),
        ..Faults::default()
    });
    let outcome = try_life(&disk, async |_| ());
    assert!(matches!(outcome, Err(OpenError::JournalLost(_))));
}

#[test]
fn a_summary_that_only_its_digest_bears_out_is_damage_that_a_repair_mends() {
    let forgeries: [fn(&mut Summary); 3] = [
        |it| it.index_entries = 1,
        |it| it.end_offset = 1 << 60,
        |it| (it.end_offset, it.revision) = (9, u32::MAX),
    ];
    for forge in forgeries {
        let disk = with_summary(forge);
        disk.remove(INDEX).unwrap();
        let read = life(&disk, async |node| node.marks(ID, EVERYTHING).await);
        assert!(matches!(read, Err(LogError::Damaged(_))), "{read:?}");
        repair(&disk);
        assert_has_offsets_until(&disk, 8);
    }
}

#[test]
fn a_repair_keeps_no_more_of_a_segment_than_there_is() {
    let disk = with_summary(|it| it.end = 1 << 40);
    disk.set_faults(Faults {
        power_cut_at: Some(1000),
        ..Faults::default()
    });
    repair(&disk);
    assert_has_offsets_until(&disk, 8);
}

#[test]
fn a_repair_agrees_with_epochs_that_begin_before_the_log() {
    let (disk, summary) = written();
    let (generation, start, no_producers) = (0_u32, 4_i64, 0_u8);
    let epochs = vec![(0_i32, 0_i64), (5, 4)];
    let update = (generation, start, vec![summary], epochs, no_producers);
    record(&disk, MANIFEST, (UPDATE, ID, update));
    disk.remove(SEGMENT).unwrap();
    repair(&disk);
}

#[test]
fn a_journal_record_with_an_impossible_number_is_not_replayed() {
    let (base_offset, end_offset, end) = (28, 36, 44);
    let forgeries = [
        (base_offset, -1),
        (base_offset, i64::MAX),
        (end_offset, i64::MAX),
        (end, i64::MAX),
        (end, -1),
    ];
    for (field, value) in forgeries {
        let (disk, _) = written();
        crash_and_forge(&disk, |record| put(record, field, &value.to_le_bytes()));
        assert_has_offsets_until(&disk, 8);
    }
    let (disk, _) = written();
    crash_and_forge(&disk, |_| ());
    assert_has_offsets_until(&disk, 9);
}

#[test]
fn a_journalled_batch_that_skips_offsets_is_not_replayed() {
    let (disk, summary) = written();
    // A rewritten segment may have gaps, but not in what is appended to it.
    record(
        &disk,
        MANIFEST,
        (
            TRUNCATE,
            ID,
            Summary {
                revision: 1,
                ..summary
            },
        ),
    );
    crash_and_forge(&disk, |record| {
        put(record, 60, &20_i64.to_be_bytes());
        let digest = crc32c_append(summary.digest, &record[60..][..HEADER_BYTES]);
        put(record, 52, &digest.to_le_bytes());
    });
    assert_has_offsets_until(&disk, 8);
}

#[test]
fn index_entries_that_lead_astray_are_rebuilt() {
    let size = batch(0, LARGE).size() as i64;
    // The number of an entry, its offset and its position.
    for (number, offset, position) in [(2, 6, -1), (2, 6, 8 * size), (2, 0, 0), (2, 2, 2 * size)] {
        let (disk, _) = written();
        disk.edit(INDEX, |index| {
            let seed = crc32c(&[&index[6..8], &ID.topic.0[..], &[0; 16]].concat());
            let entry = &mut index[8 + 32 * number..][..32];
            put(
                entry,
                0,
                [offset, position].map(i64::to_le_bytes).as_flattened(),
            );
            let checksum = crc32c_append(seed ^ number as u32, &entry[..28]);
            put(entry, 28, &checksum.to_le_bytes());
        });
        life(&disk, async |node| {
            let truncated = node.store(ID).truncate(ID, Offset(7)).await;
            assert_eq!(truncated.unwrap(), Offset(7));
        });
        assert_has_offsets_until(&disk, 7);
    }
}

#[test]
fn damage_is_looked_for_in_this_data_directory_whatever_path_leads_to_it() {
    for prefix in ["", "data/", "/elsewhere/data/", "../"] {
        let (disk, _) = written();
        let (position, missing) = (0_u64, 0_u8);
        let damage = (format!("{prefix}{}", &SEGMENT[1..]), position, missing);
        record(&disk, MANIFEST, (DAMAGED, ID, damage));
        let refusal = life(&disk, async |node| node.store(ID).bounds(ID));
        let Err(LogError::Damaged(damage)) = refusal else {
            panic!("{refusal:?}");
        };
        assert_eq!(damage.file, Path::new(SEGMENT));
    }
}
