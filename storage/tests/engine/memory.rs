//! Stores with the least memory that the server gives them.

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;

use corewood_storage::{AppendRules, BLOCK_BYTES, SimulatedDisk, StoreConfig};
use tokio::task::{spawn_local, yield_now};

use crate::rig::{NOW, Node, RULES, all, batch, log};

const MIB: usize = 1 << 20;
const BUDGETS: [usize; 5] = [10 * MIB, 16 * MIB, 20 * MIB, 22 * MIB, 32 * MIB];

/// Appends `rounds` times to each of `logs` at once. Gives the number of checkpoints that this
/// took, and the most memory that it held.
fn load(memory_bytes: usize, logs: i32, rounds: usize, value_bytes: usize) -> (usize, usize) {
    let config = StoreConfig {
        memory_bytes,
        ..StoreConfig::default()
    };
    let rules = AppendRules {
        segment_bytes_max: 4 << 20,
        ..RULES
    };
    let disk = SimulatedDisk::new(0);
    // Each checkpoint is an entry of the manifest, and those are numbered.
    let entries = || {
        disk.edit("/manifest/1-0", |bytes| {
            let mut blocks = bytes.chunks(BLOCK_BYTES);
            let last = blocks.rfind(|it| it.starts_with(b"CWLEDG")).unwrap();
            u64::from_le_bytes(last[8..16].try_into().unwrap()) as usize
        })
    };
    let outcome = disk.run(async |disk| {
        let node = Node::open_sized(disk, Path::new("/"), 1, 0, 16 << 20, config);
        let mut node = node.await.unwrap();
        for partition in 0..logs {
            node.create("t", log(1, partition)).await;
        }
        let (before, peak) = (entries(), Rc::new(Cell::new(0)));
        let (store, seen) = (node.stores[0].clone(), peak.clone());
        spawn_local(async move {
            loop {
                seen.set(store.memory_bytes().0.max(seen.get()));
                yield_now().await;
            }
        });
        let batch = batch(0, value_bytes);
        for _ in 0..rounds {
            let send = |partition| node.send_with(log(1, partition), batch.clone(), rules, NOW);
            all((0..logs).map(send)).await;
        }
        (entries() - before, peak.get())
    });
    outcome.unwrap()
}

#[test]
fn small_appends_share_their_checkpoints() {
    for budget in BUDGETS {
        // Each takes a block, so together they take 4 MiB.
        let (checkpoints, _) = load(budget, 1, 1000, 100);
        assert!(checkpoints <= 2, "{checkpoints} with {budget} bytes");
    }
}

#[test]
fn a_busy_store_keeps_to_its_budget_and_fills_it_between_checkpoints() {
    for budget in BUDGETS {
        for (logs, value_bytes) in [(32, 5000), (8, 100_000), (16, 450_000), (8, MIB)] {
            let rounds = 2 * budget / (logs as usize * value_bytes) + 1;
            let (checkpoints, peak) = load(budget, logs, rounds, value_bytes);
            let bytes = rounds * logs as usize * value_bytes;
            let case = format!("{budget}, {value_bytes}: {checkpoints} checkpoints, {peak} bytes");
            assert!(peak <= budget, "{case}");
            assert!(checkpoints <= bytes / (budget / 6), "{case}");
        }
    }
}
