//! AMQP 0-9-1, on the topology and the stations.
//!
//! | Part | Job |
//! |---|---|
//! | `handshake`, `connection`, `output` | frames in and out |
//! | `session`, `channel` | what lasts as long as a connection, and as a channel |
//! | `handlers` | what the client sends |
//! | `news` | what the stations send |
//! | `arguments`, `exception` | RabbitMQ's arguments and errors, as ours and back |

mod arguments;
mod channel;
mod connection;
mod exception;
mod handlers;
mod handshake;
mod news;
mod output;
mod session;

pub(crate) use connection::serve;
