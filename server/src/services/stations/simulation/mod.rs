//! One queue's [`Dispatch`](super::dispatch::Dispatch), with rules that its seed chooses, held against a
//! plain model. `SIMULATION_SEEDS=7..8` replays seed 7.
//!
//! | Part | Job |
//! |---|---|
//! | `log` | partitions, in memory |
//! | `driver` | what a station's tasks do, one step at a time and in any order |
//! | `transactions` | the same for its part in transactions, and their coordinator |
//! | `known`, `model`, `audience` | each message, what may become of it, and who may have it |
//! | `world` | the clock, the memory and crashes |
//! | `clients`, `hearing` | what is said to the station, and what it says |
//! | `resting` | whether anything is stuck |

mod audience;
mod clients;
mod driver;
mod hearing;
mod known;
mod log;
mod model;
mod resting;
mod transactions;
mod world;

use std::collections::BTreeSet;
use std::panic::catch_unwind;

use driver::Mistake;
use model::Model;
use world::World;

const SEEDS: u64 = 300;
const STEPS: usize = 2500;

/// The usual seeds have to bring each of these about, also for a message whose station has crashed.
const ACROSS_CRASH: [&str; 11] = [
    "aborted",
    "browsed",
    "committed",
    "ended-group",
    "followed-group",
    "kept-for-group",
    "kept-for-leaver",
    "pulled",
    "selected",
    "stood-alone",
    "unselected",
];
/// And these in any way.
const OTHERS: [&str; 13] = [
    "copied",
    "crashed",
    "delayed",
    "dry",
    "expired",
    "no-memory",
    "overflow",
    "poisoned",
    "purged",
    "redelivered",
    "rejected",
    "returned",
    "too-long",
];

fn run(seed: u64, mistake: Option<Mistake>) -> Model {
    let mut world = World::new(seed, mistake);
    (0..STEPS).for_each(|_| world.step());
    world.drain()
}

#[test]
fn no_message_is_lost_shared_revived_or_stuck() {
    let (seeds, mut failed) = (crate::simulation_seeds(SEEDS), Vec::new());
    let (mut seen, mut seen_across_crash) = (BTreeSet::new(), BTreeSet::new());
    for seed in seeds.clone() {
        match catch_unwind(|| run(seed, None)) {
            Ok(model) => {
                seen.extend(model.seen);
                seen_across_crash.extend(model.seen_across_crash);
            }
            Err(_) => failed.push(seed),
        }
    }
    assert!(failed.is_empty(), "these seeds have failed: {failed:?}");
    if seeds == (0..SEEDS) {
        assert_eq!(seen, ACROSS_CRASH.into_iter().chain(OTHERS).collect());
        assert_eq!(seen_across_crash, ACROSS_CRASH.into());
    }
}

#[test]
fn a_mistake_of_the_station_is_caught() {
    for mistake in [
        Mistake::AnswersEarly,
        Mistake::FreesEarly,
        Mistake::LosesNotes,
        Mistake::ForgetsPledges,
        Mistake::PinsNothing,
        Mistake::IgnoresSelectors,
        Mistake::IgnoresGroups,
        Mistake::Overfills,
    ] {
        // Some need a crash, or a freed log, at just the right step.
        let is_caught =
            (0..20 * SEEDS).any(|seed| catch_unwind(|| run(seed, Some(mistake))).is_err());
        assert!(is_caught, "{mistake:?}");
    }
}
