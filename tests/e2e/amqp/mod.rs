//! AMQP 0-9-1, in raw frames. What stock clients can show is in `tests/interop/amqp/`.

mod access;
pub mod asks;
pub mod client;
mod cluster;
mod durability;
mod frames;
mod limits;
mod pressure;
mod shown;

use crate::harness::Setup;

fn setup() -> Setup {
    Setup::new().set("amqp-listen", "127.0.0.1:0")
}
