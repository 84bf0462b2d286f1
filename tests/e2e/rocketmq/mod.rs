//! RocketMQ's Remoting protocol, in raw requests. What stock clients can show is in
//! `tests/interop/rocketmq/`.

mod access;
mod asks;
pub mod client;
mod cluster;
mod filters;
mod frames;
mod halves;
mod locks;
mod pulls;

use crate::harness::Setup;

const LISTEN: (&str, &str) = ("rocketmq-listen", "127.0.0.1:0");

fn setup() -> Setup {
    Setup::new().set(LISTEN.0, LISTEN.1)
}
