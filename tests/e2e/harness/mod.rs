//! What the tests share: servers to start, a way to talk to them, and things to send.

pub mod batch;
mod broker;
pub mod cgroup;
pub mod configs;
pub mod consumers;
pub mod crash;
mod damage;
pub mod delayed;
pub mod dial;
mod group;
mod home;
pub mod incremental;
pub mod load;
pub mod pki;
pub mod policy;
pub mod proc;
pub mod relay;
pub mod request;
mod seccomp;
pub mod secured;
mod server;
mod session;
mod setup;
pub mod stuck;
mod transactor;
mod wait;
pub mod web;
mod worker;

pub use broker::Broker;
pub use damage::flip;
pub use group::Member;
pub use server::{Exit, Server, Stop};
pub use session::{Session, only, unique_name};
pub use setup::{Setup, cpus};
pub use transactor::{Epochs, Transactor};
pub use wait::{DEADLINE, eventually};
pub use worker::Worker;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
