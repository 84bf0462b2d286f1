//! Kafka's protocol.

mod connection;
mod errors;
mod handlers;
mod login;
mod response;
mod sequences;

use std::rc::Rc;
use std::sync::Arc;

pub(crate) use connection::serve;
use corewood_wire::kafka::Str;
use tokio::sync::watch;

use crate::cluster::{Controller, NodeId};
use crate::partitions::Partitions;
use crate::runtime::{Budget, FileSenders, Timeouts};
use crate::services::access::Access;
use crate::services::groups::Groups;
use crate::services::held::Held;
use crate::services::queues::Queues;
use crate::services::transactions::Transactions;
use crate::settings::Settings;

/// What the node tells clients about itself, and the limits that it holds them to.
#[derive(Debug, Clone)]
pub(crate) struct Profile {
    pub node: NodeId,
    pub cluster_id: Str,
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
}
