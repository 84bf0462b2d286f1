//! What every core needs, whatever it serves.

mod budget;
mod delimited;
mod file_senders;
mod inbound;
mod lobby;
mod mailbox;
mod meters;
mod outbound;
mod pace;
mod pieces;
mod ration;
mod socket;
mod time;
mod tls;

pub(crate) use budget::{Budget, Lease, MemoryPlan, Usage};
pub(crate) use delimited::Measure;
pub(crate) use file_senders::FileSenders;
pub(crate) use inbound::{Framing, Inbound};
pub(crate) use lobby::{Lobby, Seat};
pub(crate) use mailbox::{Addresses, CoreId, Inbox, Post, Reply};
pub(crate) use meters::{Counts, Histogram, Meters, RequestKind};
pub(crate) use outbound::Outbound;
pub(crate) use pace::{Hangup, Timeouts};
pub(crate) use ration::Seldom;
pub(crate) use socket::Socket;
pub(crate) use time::{RunClock, Turn, now};
pub use tls::FileError;
pub(crate) use tls::{Certificates, ClientCertificate, Doorman, TlsFiles, cryptography};

/// Sixteen bytes from the kernel's generator, for ids.
pub(crate) fn random_bytes() -> [u8; 16] {
    uuid::Uuid::new_v4().into_bytes()
}
