//! The rules by which a leader copies its log to its followers. No I/O.
//!
//! ```text
//! leader                                  follower
//!   Offer: my epochs, and where they end  ->  cuts off what differs
//!                                         <-  Begin: where to go on
//!   Batches, as soon as their write has begun ->
//!                                         <-  Progress: what is on my disk
//!   Marks: the high watermark and the start  ->
//! ```
//!
//! An offer opens a **session**, and anything that goes wrong ends it. Then the leader forgets how
//! far the follower had come, and offers again.
//!
//! Times are the core's running time. They decide who is in sync, and never what is safe.

mod follower;
mod leader;
mod lineage;
mod messages;
mod peer;
mod replica;
#[cfg(test)]
mod simulation;

use follower::Follower;
pub(super) use follower::Verdict;
pub(super) use leader::{Leader, Step};
pub(super) use lineage::Lineage;
pub(super) use messages::{Envelope, Marks, Order, Progress, Report, Session};
pub(super) use replica::{Replica, Role, Terms};
