//! What the connections of every protocol stand on.

use std::fmt::Display;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use corewood_wire::access::Operation;
use corewood_wire::kafka::Str;
use tokio::sync::watch;

use crate::cluster::{Controller, NodeId};
use crate::partitions::Partitions;
use crate::runtime::{Budget, FileSenders, Framing, Inbound, Lease, Outbound, Socket, Timeouts};
use crate::services::access::{Access, On, REFUSAL_DELAY, Visitor};
use crate::services::groups::Groups;
use crate::services::held::Held;
use crate::services::presence::Presence;
use crate::services::queues::Queues;
use crate::services::relay::Relay;
use crate::services::stations::Hub;
use crate::services::survey::Survey;
use crate::services::transactions::Transactions;
use crate::settings::{HostPort, Settings};

/// What the node tells clients about itself, and the limits that it holds them to.
#[derive(Debug, Clone)]
pub(crate) struct Profile {
    pub node: NodeId,
    pub cluster_id: Str,
    /// Where RocketMQ's clients reach it, if they can.
    pub rocketmq: Option<HostPort>,
    pub settings: Arc<Settings>,
    pub request_bytes_max: usize,
    pub timeouts: Timeouts,
}

/// What the connections of one core share.
pub(crate) struct Broker {
    pub profile: Profile,
    pub access: Arc<Access>,
    pub partitions: Rc<Partitions>,
    pub groups: Rc<Groups>,
    pub transactions: Rc<Transactions>,
    pub held: Held,
    pub queues: Queues,
    pub stations: Rc<Hub>,
    pub relay: Rc<Relay>,
    pub presence: Rc<Presence>,
    pub survey: Rc<Survey>,
    pub controller: Controller,
    pub budget: Rc<Budget>,
    pub file_senders: Rc<FileSenders>,
    /// Becomes true when connections are to finish what they have begun, and close.
    pub draining: watch::Receiver<bool>,
}

impl Broker {
    pub(crate) async fn draining(&self) {
        drop(self.draining.clone().wait_for(|draining| *draining).await);
    }

    /// The two directions of a client's socket. The client may leave it unread for `stall`.
    pub(super) fn open(
        &self,
        socket: Socket,
        framing: Framing,
        stall: Duration,
    ) -> (Inbound, Outbound) {
        let ((reader, writer), budget) = (socket.split(), &self.budget);
        (
            Inbound::new(reader, budget.clone(), framing, self.profile.timeouts),
            Outbound::new(writer, budget.clone(), self.file_senders.clone(), stall),
        )
    }

    /// Whether one more client's fault may go to the log as a warning.
    pub(crate) fn may_warn(&self) -> bool {
        self.partitions.meters.warnings.take(Instant::now())
    }

    pub(super) fn note_closing(&self, client: SocketAddr, reason: &dyn Display, is_usual: bool) {
        match !is_usual && self.may_warn() {
            true => tracing::warn!(%client, "closing the connection: {reason}"),
            false => tracing::debug!(%client, "closing the connection: {reason}"),
        }
    }

    /// Completes when the client may be told.
    pub(super) async fn note_failed_login(&self) {
        self.partitions.meters.counts().failed_logins += 1;
        tokio::time::sleep(REFUSAL_DELAY).await;
    }

    #[cold]
    pub(super) fn note_denial(&self, visitor: &Visitor, operation: Operation, resource: On<'_>) {
        self.partitions.meters.counts().denials += 1;
        let (user, host) = (visitor.user(), visitor.address);
        tracing::debug!(?user, %host, "no ACL allows {} on {resource:?}", operation.name());
    }
}

/// Completes when others are waiting for memory of the kind of `lease`, but not before `grace`.
pub(super) async fn wanted(lease: &Lease, grace: Duration, interval: Duration) {
    tokio::time::sleep(grace).await;
    while !lease.is_wanted() {
        tokio::time::sleep(interval).await;
    }
}
