//! OpenWire, for ActiveMQ's JMS client.
//!
//! | Part | Job |
//! |---|---|
//! | `connection` | the first exchange, and frames in and out |
//! | `commands` | what the client sends |
//! | `messages` | its messages as ours, and back |
//! | `replay` | what it repeats after a failover |
//! | `advisories` | telling it which temporary destinations there are |

mod advisories;
mod commands;
mod connection;
mod messages;
mod replay;

pub(crate) use connection::serve;
