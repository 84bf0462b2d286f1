//! OpenWire and STOMP, in raw frames. What stock clients can show is in `tests/interop/activemq/`.

mod access;
mod asks;
mod choosy;
mod client;
mod consuming;
mod failover;
mod frames;
mod limits;
mod openwire;
mod shown;
mod stomp;
mod transactions;

use crate::harness::Setup;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Protocol {
    OpenWire,
    Stomp,
}

const BOTH: [Protocol; 2] = [Protocol::OpenWire, Protocol::Stomp];

fn setup() -> Setup {
    let setup = Setup::new().set("openwire-listen", "127.0.0.1:0");
    setup.set("stomp-listen", "127.0.0.1:0")
}
