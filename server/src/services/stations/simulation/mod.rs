//! One queue's [`Dispatch`](super::dispatch::Dispatch), with rules that its seed chooses, held against a
//! plain model. `SIMULATION_SEEDS=7..8` replays seed 7.
//!
//! | Part | Job |
//! |---|---|
//! | `log` | partitions, in memory |
//! | `driver` | what a station's tasks do, one step at a time and in any order |
//! | `model` | what may become of each message |
//! | `world` | clients, the clock, crashes, and whether anything is stuck |

mod driver;
mod log;
mod model;
mod world;

use std::collections::BTreeSet;
use std::panic::catch_unwind;

use driver::Mistake;
use world::World;

const SEEDS: u64 = 300;
const STEPS: usize = 2500;

/// Gives the names of what has happened.
fn run(seed: u64, mistake: Option<Mistake>) -> BTreeSet<&'static str> {
    let mut world = World::new(seed, mistake);
    (0..STEPS).for_each(|_| world.step());
    world.drain()
}

#[test]
fn no_message_is_lost_shared_revived_or_stuck() {
    let (seeds, mut seen, mut failed) =
        (crate::simulation_seeds(SEEDS), BTreeSet::new(), Vec::new());
    for seed in seeds.clone() {
        match catch_unwind(|| run(seed, None)) {
            Ok(names) => seen.extend(names),
            Err(_) => failed.push(seed),
        }
    }
    assert!(failed.is_empty(), "these seeds have failed: {failed:?}");
    if seeds == (0..SEEDS) {
        let expected = "copied crashed delayed expired no-memory overflow purged redelivered rejected returned too-long";
        assert_eq!(Vec::from_iter(seen).join(" "), expected);
    }
}

#[test]
fn a_mistake_of_the_station_is_caught() {
    for mistake in [
        Mistake::AnswersEarly,
        Mistake::FreesEarly,
        Mistake::LosesNotes,
    ] {
        let is_caught = (0..SEEDS).any(|seed| catch_unwind(|| run(seed, Some(mistake))).is_err());
        assert!(is_caught, "{mistake:?}");
    }
}
