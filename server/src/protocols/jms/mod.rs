//! What OpenWire and STOMP have in common: JMS's destinations, consumers and transactions, on the topology and
//! the stations. The two only read and write frames.
//!
//! | Part | Job |
//! |---|---|
//! | `client` | what lasts as long as a connection, and what the stations send it |
//! | `address`, `showing`, `fault` | JMS's names, messages and errors, as ours and back |
//! | `destinations` | the queues and bindings that stand for destinations and subscriptions |
//! | `sending`, `consuming`, `acks`, `transactions` | what a client does |

mod acks;
mod address;
mod client;
mod consuming;
mod destinations;
mod fault;
mod sending;
mod showing;
mod transactions;

pub(super) use acks::Ack;
pub(super) use address::{Address, Kind};
pub(super) use client::{Audience, Client, Sent};
pub(super) use consuming::Wish;
pub(super) use fault::{Cause, Ending, Fault, Outcome};
pub(super) use sending::{HEADERS_BYTES_MAX, Sending, frame_bytes_max};
pub(super) use showing::{Form, Shown};
pub(super) use transactions::TransactionId;
