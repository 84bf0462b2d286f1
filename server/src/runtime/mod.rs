//! What every core needs, whatever it serves.

mod budget;
mod file_senders;
mod inbound;
mod mailbox;
mod outbound;
mod pace;
mod time;

pub(crate) use budget::{Budget, Lease, MemoryPlan};
pub(crate) use file_senders::FileSenders;
pub(crate) use inbound::{Framing, Inbound};
pub(crate) use mailbox::{Addresses, CoreId, Inbox, Post, Reply};
pub(crate) use outbound::Outbound;
pub(crate) use pace::{Hangup, Timeouts};
pub(crate) use time::{RunClock, Turn, now};

/// Sixteen bytes from the kernel's generator, for ids.
pub(crate) fn random_bytes() -> [u8; 16] {
    uuid::Uuid::new_v4().into_bytes()
}
