//! End-to-end tests of the `corewood` binary. Each starts a server of its own on loopback.
//!
//! The tests in [`kafka`] hold for Apache Kafka too, which is the judge of what they expect. To
//! repeat the comparison, start it with `tests/interop/kafka` and name it in `E2E_BROKER`:
//!
//! ```text
//! tests/interop/kafka start --data-dir "$(mktemp -d)" --port 19092 &
//! E2E_BROKER=127.0.0.1:19092 cargo test --test e2e kafka::
//! ```
//!
//! The topics that they leave there have names that start with `E2E_PREFIX`, or else with `e2e`.
//!
//! The other modules test what only Corewood promises, and always start Corewood.

mod activemq;
mod administration;
mod amqp;
mod back_end;
mod cluster;
mod cores;
mod crash;
mod cwctl;
mod delays;
mod fetch_sessions;
mod groups;
mod harness;
mod http;
mod isolation;
mod kafka;
mod lifetime;
mod limits;
mod overload;
mod queues;
mod restart;
mod rocketmq;
mod security;
mod shutdown;
mod start_up;
mod transactions;
