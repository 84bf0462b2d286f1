//! Appending, reading, creating and deleting.

use std::path::PathBuf;

use corewood_storage::{
    AppendRules, Batches, Faults, LogError, LogId, ProducerError, ReadLimit, SimulatedDisk,
};
use corewood_wire::batch::{BatchHeader, batches};
use corewood_wire::{LeaderEpoch, Offset, Timestamp};

use crate::rig::{
    EVERYTHING, LARGE, NOW, Node, RULES, all, batch, config, idempotent, life, log, settle,
};

fn with_log<T>(disk: &SimulatedDisk, work: impl AsyncFnOnce(&Node, LogId) -> T) -> T {
    life(disk, async |mut node| {
        let id = log(1, 0);
        if !node.owners.contains_key(&id) {
            node.create("t", id).await;
        }
        work(&node, id).await
    })
}

fn segments(disk: &SimulatedDisk) -> Vec<PathBuf> {
    let mut files = disk.files("/t-0");
    files.retain(|path| path.extension().unwrap() == "log");
    files
}

#[test]
fn tail_readers_share_the_buffer_that_was_written() {
    with_log(&SimulatedDisk::new(0), async |node, id| {
        for (offset, size) in [(0, LARGE), (1, 100)] {
            node.append(id, batch(offset, size)).await.unwrap();
            let mut addresses = Vec::new();
            for _ in 0..2 {
                let read = node.store(id).read(id, Offset(offset), EVERYTHING).await;
                let Batches::Memory(batches) = read.unwrap().batches else {
                    panic!("the tail came from a file");
                };
                addresses.push(batches[0].as_ptr().addr());
            }
            assert_eq!(addresses[0], addresses[1]);
            // Where it lies in the aligned buffer: at the start of a segment write, or behind a
            // journal group's header and a record's.
            assert_eq!(addresses[0] % 4096, [0, 64 + 60][offset as usize]);
        }
    });
}

#[test]
fn new_logs_share_syncs_of_the_data_directory_and_all_outlast_a_power_cut() {
    let logs = Vec::from_iter((0..60).map(|partition| log(1, partition)));
    for seed in 0..20 {
        let disk = SimulatedDisk::new(seed);
        life(&disk, async |mut node| {
            for &id in &logs {
                node.create("t", id).await;
            }
            let before = disk.root_syncs();
            all(logs.iter().map(|&id| node.send(id, batch(7, 10)))).await;
            node.stores[0].checkpoint().await.unwrap();
            let syncs = disk.root_syncs() - before;
            assert!((1..logs.len()).contains(&syncs), "{syncs} syncs");
        });
        life(&disk, async |node| {
            for &id in &logs {
                assert_eq!(node.marks(id, EVERYTHING).await.unwrap(), [7]);
            }
        });
    }
}

#[test]
fn an_append_is_neither_answered_nor_readable_before_those_ahead_of_it() {
    let disk = SimulatedDisk::new(0);
    with_log(&disk, async |node, id| {
        let other = log(1, 1);
        node.stores[0].create_logs("t", &[other]).await.unwrap();
        disk.set_faults(Faults {
            hung_extension: Some("log"),
            ..Faults::default()
        });
        let mut large = node.send(id, idempotent(1, 0, LARGE));
        let mut retry = node.send(id, idempotent(1, 0, LARGE));
        let mut small = node.send(id, batch(1, 10));
        node.stores[0].append(other, batch(0, 10), RULES, NOW, drop);
        settle().await;
        assert!(
            [&mut large, &mut retry, &mut small]
                .iter()
                .all(|answer| answer.is_empty())
        );
        assert!(node.marks(id, EVERYTHING).await.unwrap().is_empty());
        assert_eq!(node.stores[0].bounds(other).unwrap().end, Offset(1));

        disk.set_faults(Faults::default());
        assert_eq!(retry.await.unwrap().unwrap(), large.await.unwrap().unwrap());
        assert_eq!(small.await.unwrap().unwrap().base_offset, Offset(1));
    });
}

#[test]
fn reads_give_as_many_whole_batches_as_fit() {
    with_log(&SimulatedDisk::new(0), async |node, id| {
        let size = batch(0, 900).size();
        let one_segment = AppendRules {
            segment_bytes_max: 1 << 30,
            ..RULES
        };
        let sends = (0..5000).map(|mark| node.send_with(id, batch(mark, 900), one_segment, NOW));
        all(sends).await;
        node.idle().await;
        for (offset, bytes, at_least_one, expected) in [
            (0, size - 1, false, 0),
            (0, 0, true, 1),
            (4321, 3 * size, false, 3),
            (17, 2500 * size - 1, false, 2499),
            (4990, usize::MAX, false, 10),
        ] {
            let limit = ReadLimit {
                bytes,
                memory_bytes: 0,
                at_least_one,
            };
            let read = node
                .store(id)
                .read(id, Offset(offset), limit)
                .await
                .unwrap();
            assert_eq!(read.next_offset, Offset(offset + expected));
            let bytes = node.bytes_of(read.batches).await;
            let found = batches(&bytes).map(|batch| batch.unwrap().header().base_offset().0);
            assert!(found.eq(offset..offset + expected));
        }
        for outside in [-1, 5001] {
            let read = node.store(id).read(id, Offset(outside), EVERYTHING).await;
            assert!(matches!(read, Err(LogError::OffsetOutOfRange { .. })));
        }
    });
}

#[test]
fn time_lookups_agree_with_a_linear_search() {
    let mut random = fastrand::Rng::with_seed(1);
    let marks: Vec<i64> = (0..600).map(|at| at * 10 + random.i64(0..200)).collect();
    with_log(&SimulatedDisk::new(0), async |node, id| {
        assert_eq!(node.store(id).max_timestamp(id).unwrap(), None);
        for (index, &mark) in marks.iter().enumerate() {
            node.append(id, batch(mark, 700)).await.unwrap();
            if index == 400 {
                node.idle().await;
            }
        }
        for time in (0..6400).step_by(37) {
            let found = node
                .store(id)
                .find_batch(id, Offset(0), Timestamp(time))
                .await
                .unwrap();
            let found = found.map(|bytes| BatchHeader::parse(&bytes).unwrap().base_offset().0);
            let expected = marks.iter().position(|&mark| mark >= time);
            assert_eq!(found, expected.map(|index| index as i64), "at {time}");
        }
        let largest = marks.iter().copied().max().map(Timestamp);
        assert_eq!(node.store(id).max_timestamp(id).unwrap(), largest);
    });
}

#[test]
fn segments_roll_by_size_and_age_and_are_sealed_as_plain_runs_of_batches() {
    let disk = SimulatedDisk::new(0);
    with_log(&disk, async |node, id| {
        for mark in 0..4 {
            node.append(id, batch(mark, 3 * LARGE)).await.unwrap();
        }
        let later = Timestamp(NOW.0 + RULES.segment_age_max.as_millis() as i64 + 1);
        let answer = node.send_with(id, batch(4, 10), RULES, later);
        answer.await.unwrap().unwrap();
        node.close().await;
        for segment in segments(&disk) {
            let index = segment.with_extension("index");
            assert!(disk.edit(index, |bytes| bytes.starts_with(b"CWINDX")));
        }
    });
    let names = [0, 3, 4].map(|offset| PathBuf::from(format!("/t-0/{offset:020}.log")));
    assert_eq!(segments(&disk), names);
    for (name, count) in names.iter().zip([3, 1]) {
        let intact = |bytes: &mut Vec<u8>| batches(bytes).map(Result::unwrap).count();
        assert_eq!(disk.edit(name, intact), count);
    }
}

#[test]
fn producers_and_epochs_survive_a_crash_and_a_shutdown() {
    let disk = SimulatedDisk::new(0);
    with_log(&disk, async |node, id| {
        node.append(id, idempotent(7, 0, 10)).await.unwrap();
        node.store(id).checkpoint().await.unwrap();
        let rules = AppendRules {
            leader_epoch: LeaderEpoch(3),
            ..RULES
        };
        let answer = node.send_with(id, idempotent(7, 1, LARGE), rules, NOW);
        answer.await.unwrap().unwrap();
    });
    for _ in 0..2 {
        with_log(&disk, async |node, id| {
            assert_eq!(node.append(id, idempotent(7, 0, 10)).await.unwrap().0, 0);
            assert_eq!(node.append(id, idempotent(7, 1, LARGE)).await.unwrap().0, 1);
            let gap = node.append(id, idempotent(7, 3, 10)).await;
            assert!(matches!(
                gap,
                Err(LogError::Producer(ProducerError::OutOfOrder { .. }))
            ));
            let end = node.store(id).epoch_end(id, LeaderEpoch(2)).unwrap();
            assert_eq!(end, (LeaderEpoch(0), Offset(1)));
            node.close().await;
        });
    }
}

#[test]
fn too_many_producers_are_refused_until_idle_ones_expire() {
    with_log(&SimulatedDisk::new(0), async |node, id| {
        let limit = config().producers_max as i64;
        for producer in 0..limit {
            node.append(id, idempotent(producer, 0, 1)).await.unwrap();
        }
        let refused = node.append(id, idempotent(limit, 0, 1)).await;
        assert!(matches!(
            refused,
            Err(LogError::Producer(ProducerError::TooMany { .. }))
        ));
        node.append(id, idempotent(0, 1, 1)).await.unwrap();
        (0..30).for_each(|_| node.store(id).tick(Timestamp(NOW.0 + 301_000)));
        node.append(id, idempotent(limit, 0, 1)).await.unwrap();
    });
}

#[test]
fn idle_logs_do_not_pin_the_journal() {
    let disk = SimulatedDisk::new(0);
    let logs: Vec<_> = (0..1000).map(|partition| log(1, partition)).collect();
    life(&disk, async |mut node| {
        node.stores[0].create_logs("t", &logs).await.unwrap();
        node.owners.extend(logs.iter().map(|&id| (id, 0)));
        let idle = logs[1..].iter().map(|&id| node.send(id, batch(0, 10)));
        all(idle).await;
        for mark in 0..500 {
            node.append(logs[0], batch(mark, 5000)).await.unwrap();
        }
    });
    life(&disk, async |node| {
        assert_eq!(node.marks(logs[0], EVERYTHING).await.unwrap().len(), 500);
        for &id in &logs[1..] {
            assert_eq!(node.marks(id, EVERYTHING).await.unwrap(), [0]);
        }
    });
}

#[test]
fn a_nearly_full_disk_refuses_appends_until_there_is_room_again() {
    let disk = SimulatedDisk::new(0);
    with_log(&disk, async |node, id| {
        node.append(id, batch(0, 10)).await.unwrap();
        for (free_bytes, accepted) in [(config().disk_reserve_bytes, false), (1 << 30, true)] {
            disk.set_faults(Faults {
                free_bytes: Some(free_bytes),
                ..Faults::default()
            });
            node.store(id).tick(NOW);
            settle().await;
            match node.append(id, batch(1, 10)).await {
                Err(LogError::DiskFull) => assert!(!accepted),
                outcome => assert!(accepted && outcome.is_ok()),
            }
            node.store(id).checkpoint().await.unwrap();
        }
        assert_eq!(node.marks(id, EVERYTHING).await.unwrap(), [0, 1]);
    });
}

#[test]
fn a_failed_write_stops_appends_for_good_and_leaves_reads_working() {
    let disk = SimulatedDisk::new(0);
    with_log(&disk, async |node, id| {
        node.append(id, batch(0, 10)).await.unwrap();
        disk.set_faults(Faults {
            write_error_at: Some(0),
            ..Faults::default()
        });
        for mark in 1..3 {
            let outcome = node.append(id, batch(mark, 10)).await;
            assert!(matches!(outcome, Err(LogError::Disk(_))));
        }
        assert!(node.store(id).close().await.is_err());
        assert_eq!(node.marks(id, EVERYTHING).await.unwrap(), [0]);
    });
}

#[test]
fn a_deleted_log_is_not_revived_in_its_successor() {
    let disk = SimulatedDisk::new(0);
    let (old, new) = (log(1, 0), log(2, 0));
    life(&disk, async |mut node| {
        node.create("t", old).await;
        node.append(old, batch(1, LARGE)).await.unwrap();
        node.append(old, batch(2, 10)).await.unwrap();
        node.store(old).delete_logs(&[old]).await.unwrap();
        assert!(segments(&disk).is_empty());
        assert!(matches!(
            node.append(old, batch(3, 10)).await,
            Err(LogError::Unknown)
        ));
        node.create("t", new).await;
        node.append(new, batch(4, 10)).await.unwrap();
    });
    life(&disk, async |node| {
        assert!(node.owners.keys().eq([&new]));
        assert_eq!(node.marks(new, EVERYTHING).await.unwrap(), [4]);
    });
}

#[test]
fn ranges_that_are_never_sent_keep_nobody_from_reading() {
    life(&SimulatedDisk::new(0), async |mut node| {
        let id = log(1, 0);
        node.create("t", id).await;
        all((0..60).map(|mark| node.send(id, batch(mark, LARGE)))).await;
        node.idle().await;
        let mut held = Vec::new();
        for offset in (0..60).step_by(10) {
            let read = node.store(id).read(id, Offset(offset), EVERYTHING).await;
            held.push(read.unwrap().batches);
        }
        let files = held.iter().filter(|held| matches!(held, Batches::File(_)));
        assert_eq!(files.count(), config().descriptors / 4);
        assert_eq!(node.marks(id, EVERYTHING).await.unwrap().len(), 60);
    });
}

#[test]
fn an_essential_append_may_take_half_of_the_reserve() {
    for (free_bytes, fits) in [(900 << 10, true), (500 << 10, false)] {
        let disk = SimulatedDisk::new(0);
        disk.set_free_bytes(Some(free_bytes));
        life(&disk, async |mut node| {
            let id = log(1, 0);
            node.create("t", id).await;
            assert!(matches!(
                node.append(id, batch(0, 10)).await,
                Err(LogError::DiskFull)
            ));
            let rules = AppendRules {
                is_essential: true,
                ..RULES
            };
            let outcome = node.send_with(id, batch(0, 10), rules, NOW).await.unwrap();
            assert_eq!(outcome.is_ok(), fits);
        });
    }
}
