//! What the protocols share whose consumers are pushed messages by stations.
//!
//! | Part | Job |
//! |---|---|
//! | `caller` | who a client is, what it may do, and how much it may have under way |
//! | `declaring` | finding and making its queues |
//! | `outbox` | the frames that wait for its socket |
//! | `conversation` | running its connection, and ending that in order |

mod caller;
mod conversation;
mod declaring;
mod outbox;

pub(super) use caller::{Caller, body_bytes_max, check_names, log_in, sending_bytes};
pub(super) use conversation::{Ending, LINGER, Talk, converse, hang_up, open};
pub(super) use declaring::ATTEMPTS_MAX;
