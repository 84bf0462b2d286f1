//! Named queues, whose messages are pushed to consumers.
//!
//! Each is served by one **station**: on the core that leads its log, or that has its messages in memory.
//! A connection is a **patron**, on any core of any node, and has a **line** to each station that it uses.
//! Messages belong to a line for as long as that lasts, so nothing here has a lock that runs out.
//!
//! | Part | Job | Does I/O |
//! |---|---|---|
//! | `orders` | what goes over a line | no |
//! | `dispatch` | the rules of a queue | no |
//! | `stock`, `arrivals` | its messages, and those on their way in | no |
//! | `consumers`, `groups` | whose turn it is, and who has each group | no |
//! | `deaths`, `memory` | what a dead letter says; what the stations of a core share | no |
//! | `router` | sharing a core between the messages that take long to route | no |
//! | `station`, `letters` | running a queue: its time, its end, its dead letters | yes |
//! | `logged` | writing, reading and storing for one that has a log | yes |
//! | `commit`, `pledging` | a transaction, at its patron and at each station | yes |
//! | `hub`, `trunk` | lines between cores, and between nodes | yes |
//! | `strays` | ending the queues of a connection that has gone | yes |
//! | `patron` | a client's end of its lines, which outlasts their stations | yes |

mod arrivals;
mod commit;
mod consumers;
mod deaths;
mod dispatch;
mod groups;
mod hub;
mod letters;
mod logged;
mod memory;
mod orders;
mod patron;
mod pledging;
mod router;
#[cfg(test)]
mod simulation;
mod station;
mod stock;
mod strays;
mod trunk;

pub(crate) use commit::{CommitError, OWN_ID_PREFIX, Work};
pub(crate) use deaths::{COPIES, SHARED_DEAD_LETTERS};
pub(crate) use hub::Hub;
pub(crate) use memory::Share;
pub(crate) use orders::{Ask, ConsumerId, Counts, Refusal, Terms, Verdict, weight};
pub(crate) use patron::{Claim, Credit, News, Parcel, Patron};

/// Where the keepers of the stations that have logs are reached.
pub(super) type Mailbox = super::sides::Keeper<logged::Logged>;
