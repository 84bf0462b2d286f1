//! What services share that keep state for a partition, at its leader and in one of its side logs.
//!
//! | Part | Job |
//! |---|---|
//! | `notebook` | the form of a side log: notes, and snapshots that make earlier ones needless |
//! | `keeper` | loading and running that state for as long as this core leads both logs |
//! | `fake` | a side log for simulations |

#[cfg(test)]
pub(super) mod fake;
mod keeper;
mod notebook;

pub(super) use keeper::{Keeper, Logs, Ward};
pub(super) use notebook::{Notebook, SideLog, Spot};

use crate::partitions::PartitionError;

pub(super) type Outcome<T = ()> = Result<T, PartitionError>;
