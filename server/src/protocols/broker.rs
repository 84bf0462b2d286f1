//! What the connections of every protocol stand on.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use corewood_wire::access::Operation;
use corewood_wire::kafka::Str;
use tokio::sync::watch;

use crate::cluster::{Controller, NodeId};
use crate::partitions::Partitions;
use crate::runtime::{Budget, FileSenders, Lease, Timeouts};
use crate::services::access::{Access, On, Visitor};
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

    /// Whether one more client's fault may go to the log as a warning.
    pub(crate) fn may_warn(&self) -> bool {
        self.partitions.meters.warnings.take(Instant::now())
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
