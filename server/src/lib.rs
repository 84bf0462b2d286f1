//! The Corewood daemon. Each layer calls only those below it:
//!
//! | Layer | Job |
//! |---|---|
//! | `daemon` | start-up, the listener and shutdown |
//! | `protocols` | requests and responses: thin adapters |
//! | `services` | access control, consumer groups, transactions, held messages, queues, stations, locks, the relay, presence and surveys |
//! | `partitions` | appending to and reading from any partition, from any core; replication |
//! | `cluster` | metadata: which nodes, topics, users, named queues and exchanges exist, and who leads |
//! | `runtime` | mailboxes between cores, sockets, TLS and the memory budget |
//! | `settings`, `host` | what the operator has chosen, and what the machine allows |
//!
//! `tests/layers.rs` holds the code to this order.

mod cluster;
pub mod daemon;
pub mod host;
mod partitions;
mod protocols;
mod runtime;
mod services;
pub mod settings;

/// The seeds for a simulation: those in `SIMULATION_SEEDS`, or else the first `count`.
#[cfg(test)]
fn simulation_seeds(count: u64) -> std::ops::Range<u64> {
    std::env::var("SIMULATION_SEEDS").map_or(0..count, |text| {
        let (first, end) = text.split_once("..").expect("a range such as 0..100");
        first.parse().unwrap()..end.parse().unwrap()
    })
}
