//! The Corewood daemon. Each layer calls only those below it:
//!
//! | Layer | Job |
//! |---|---|
//! | `daemon` | start-up, the listener and shutdown |
//! | `protocols` | requests and responses: thin adapters |
//! | `services` | consumer groups, their offsets, and transactions |
//! | `partitions` | appending to and reading from any partition, from any core; replication |
//! | `cluster` | metadata: which nodes and topics exist, and who leads |
//! | `runtime` | mailboxes between cores, sockets and the memory budget |

mod cluster;
pub mod daemon;
pub mod host;
mod partitions;
mod protocols;
mod runtime;
mod services;
pub mod settings;
