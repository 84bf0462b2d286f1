//! RocketMQ's Remoting protocol. Each node is both name server and broker.
//!
//! A partition is shown as a broker name with one queue, at its leader's address. Clients learn of a
//! new leader only when they next ask for routes, so any node serves any partition by the relay.
//!
//! | Part | Job |
//! |---|---|
//! | `connection`, `outbox` | frames in and out, in any order |
//! | `session`, `commits` | what lasts as long as a connection |
//! | `names`, `records` | RocketMQ's names and messages, as ours and back |
//! | `handlers`, `reply` | the requests, and what they are answered with |
//! | `checks` | asking producers about half messages |

mod checks;
mod commits;
mod connection;
mod handlers;
mod names;
mod outbox;
mod records;
mod reply;
mod session;

pub(crate) use checks::check_back;
pub(crate) use connection::serve;
