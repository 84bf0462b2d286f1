//! Kafka's protocol.

mod connection;
mod errors;
mod handlers;
mod login;
mod response;
mod sequences;

pub(crate) use connection::serve;

use super::Broker;
