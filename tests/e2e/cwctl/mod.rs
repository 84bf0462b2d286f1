//! The `cwctl` binary, run as a person or a script runs it.

mod access;
mod consume;
mod delay;
mod group;
mod login;
mod produce;
mod queue;
mod redrive;
pub mod rig;
mod rocketmq;
mod segment;
mod topic;
mod usage;
