//! A seeded simulation of the rules of replication, of elections and of the controller.
//!
//! The replicas, the metadata, the steward and the liveness are the production ones. The disks are
//! models, and so is Raft: one list of committed commands, to which only the latest controller can
//! add while it reaches a majority, and which each node applies in its own time.
//!
//! Nodes crash, stop, pause, are wiped and find damage. Messages are lost, repeated, delayed and cut
//! off in one direction. Clocks jump. Some topics are acknowledged from memory, and some have an
//! operator who elects uncleanly. `SIMULATION_SEEDS=7..8` replays seed 7.

mod account;
mod log;
mod node;
mod world;

use std::ops::Range;

use corewood_storage::LogId;
use corewood_wire::{LeaderEpoch, Offset, TopicId};

use self::log::Record;
use self::world::World;
use super::{Order, Report, Session};
use crate::cluster::{Command, Pulse};

const VOTERS: i32 = 3;
const LOG: LogId = LogId {
    topic: TopicId([1; 16]),
    partition: 0,
};
/// Each is 10 ms.
const STORMY_STEPS: usize = 3000;
const CALM_STEPS_MAX: usize = 6000;

#[derive(Debug, Clone)]
enum Message {
    Pulse(Pulse),
    Propose(Command),
    Order(Session, Order, Vec<(Offset, Record)>),
    Report(Session, Report),
}

/// Mistakes that the checks have to catch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Sabotage {
    AckAlone,
    ReportBeforeSync,
    NeverTruncate,
    HideCrash,
}

fn simulate(seed: u64, sabotage: Option<Sabotage>) -> Result<World, String> {
    let mut world = World::new(seed, sabotage);
    match weather(&mut world) {
        Ok(()) => Ok(world),
        Err(problem) => Err(format!("{problem}\n{}", world.describe())),
    }
}

fn weather(world: &mut World) -> Result<(), String> {
    for _ in 0..STORMY_STEPS {
        world.disturb();
        world.step(true)?;
    }
    world.calm_down();
    let acknowledged = world.acknowledged;
    for _ in 0..CALM_STEPS_MAX {
        world.step(world.acknowledged == acknowledged)?;
        if world.acknowledged > acknowledged && world.is_settled() {
            return Ok(());
        }
    }
    Err("it has not recovered".into())
}

fn seeds() -> Range<u64> {
    crate::simulation_seeds(300)
}
#[test]
fn nothing_that_was_committed_is_lost_and_the_replicas_come_to_agree() {
    let (mut acknowledged, mut epochs, mut shaken, mut unclean) = (0, 0, 0, 0);
    for seed in seeds() {
        let world = simulate(seed, None).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        acknowledged += world.acknowledged;
        epochs += world.partition().leader_epoch.0 as usize;
        shaken += usize::from(world.partition().shaken_epoch != LeaderEpoch::NONE);
        unclean += usize::from(world.partition().unclean_epoch != LeaderEpoch::NONE);
    }
    println!("{acknowledged} records acknowledged, over {epochs} elections");
    assert!(acknowledged > 20 * seeds().count() && epochs > 2 * seeds().count());
    println!("{shaken} runs have elected the longest log, and {unclean} uncleanly");
    assert!(shaken.min(unclean) >= seeds().count() / 50);
}

#[test]
fn each_sabotage_is_caught() {
    for sabotage in [
        Sabotage::AckAlone,
        Sabotage::ReportBeforeSync,
        Sabotage::NeverTruncate,
        Sabotage::HideCrash,
    ] {
        let is_caught = |seed| simulate(seed, Some(sabotage)).is_err();
        assert!((0..200).any(is_caught), "{sabotage:?}");
    }
}
