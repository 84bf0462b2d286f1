//! The production coordinator and gates, among producers that come and go, on a network that loses,
//! repeats and delays. Leaders change, the coordinator fails over, and its writes fail.
//!
//! `SIMULATION_SEEDS=7..8` replays seed 7.

mod producer;
mod world;

use std::collections::BTreeMap;

use corewood_wire::batch::Decision;
use world::{Mistake, Stored, World};

const SEEDS: u64 = 300;

/// Runs one seed. Gives how many transactions were committed, or what has gone wrong.
fn run(seed: u64, mistake: Option<Mistake>) -> Result<usize, String> {
    let mut world = World::new(seed, mistake);
    (0..3000).for_each(|_| world.step());
    world.calm_down();

    let mut fates = BTreeMap::new();
    for (partition, log) in world.logs().enumerate() {
        for (index, stored) in log.iter().enumerate() {
            let &Stored::Record(producer, transaction) = stored else {
                continue;
            };
            let fate = log[index..].iter().find_map(|later| match *later {
                Stored::Marker(id, decision) if id == producer => Some(decision),
                _ => None,
            });
            let fate = fate.ok_or(format!("{transaction} hangs in partition {partition}"))?;
            if *fates.entry(transaction).or_insert(fate) != fate {
                return Err(format!("{transaction} is torn"));
            }
        }
    }
    for (&transaction, &fate) in &fates {
        let account = &world.accounts[transaction];
        if fate == Decision::Commit && account.asked != Some(Decision::Commit) {
            return Err(format!(
                "{transaction} is committed, which nobody asked for"
            ));
        } else if account.is_confirmed && account.asked != Some(fate) {
            return Err(format!(
                "{transaction} has not ended as its producer was told"
            ));
        }
    }
    Ok(fates.values().filter(|&&it| it == Decision::Commit).count())
}

#[test]
fn every_transaction_ends_whole_and_as_its_producer_was_told() {
    let seeds = crate::simulation_seeds(SEEDS);
    let outcome = |seed| run(seed, None).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
    let committed: usize = seeds.clone().map(outcome).sum();
    println!("{committed} transactions were committed");
    assert!(committed > seeds.count());
}

#[test]
fn each_deliberate_mistake_is_caught() {
    for mistake in [
        Mistake::AdmitLateRecords,
        Mistake::AdmitLateMarkers,
        Mistake::IgnoreLeaderEpochs,
        Mistake::IgnoreConnections,
    ] {
        let is_caught = (0..SEEDS).any(|seed| run(seed, Some(mistake)).is_err());
        assert!(is_caught, "{mistake:?}");
    }
}
