//! Kafka's protocol.
//!
//! | Part | Job |
//! |---|---|
//! | `connection`, `response` | requests in, and their answers out in the same order |
//! | `login` | SASL |
//! | `sequences` | which of a connection's batches have been acknowledged |
//! | `handlers` | the requests |
//! | `errors` | our failures as its codes |

mod connection;
mod errors;
mod handlers;
mod login;
mod response;
mod sequences;

pub(crate) use connection::serve;

use super::Broker;
