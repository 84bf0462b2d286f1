//! AMQP 0-9-1, in raw frames. What stock clients can show is in `tests/interop/amqp/`.

mod access;
mod asks;
mod client;
mod durability;
mod frames;
mod limits;
mod pressure;

use crate::harness::Setup;

fn setup() -> Setup {
    Setup::new().set("amqp-listen", "127.0.0.1:0")
}
