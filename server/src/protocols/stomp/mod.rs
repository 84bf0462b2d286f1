//! STOMP 1.0 to 1.2, with ActiveMQ's destinations and headers.
//!
//! | Part | Job |
//! |---|---|
//! | `connection` | frames in and out, receipts and errors |
//! | `commands` | what the client sends |
//! | `addresses`, `messages` | its destinations and messages as ours, and back |

mod addresses;
mod commands;
mod connection;
mod messages;

pub(crate) use connection::serve;
