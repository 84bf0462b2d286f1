//! What the cluster knows of a node.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::settings::HostPort;

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct NodeId(pub i32);

impl fmt::Display for NodeId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Tells a node's data directory from every other, its own wiped successor included.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct DiskId(pub u128);

/// Tells one run of a node from every other.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Incarnation(pub u128);

/// What a node says of itself each time that it starts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Registration {
    pub disk: DiskId,
    pub incarnation: Incarnation,
    /// Where clients reach it.
    pub host: String,
    pub port: u16,
    /// Where RocketMQ's clients do.
    pub rocketmq: Option<String>,
    /// Where other nodes do.
    pub address: Option<String>,
    pub rack: Option<String>,
    /// If not, it only votes.
    pub holds_data: bool,
    /// Its last run that stopped with all on disk that it had taken.
    pub closed: Option<Incarnation>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Standing {
    Up,
    /// It leads only until others have taken over.
    Stopping,
    Down,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Node {
    pub registration: Registration,
    pub standing: Standing,
    /// Its replicas are to move elsewhere, and it gets no new ones.
    pub is_draining: bool,
}

impl Registration {
    /// `HOST:PORT`, unless it takes no clients.
    pub(crate) fn client_address(&self) -> Option<String> {
        let (host, port) = (self.host.clone(), self.port);
        self.holds_data.then(|| HostPort { host, port }.to_string())
    }
}

impl Standing {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Up => "up",
            Self::Stopping => "stopping",
            Self::Down => "down",
        }
    }
}

pub(crate) type Nodes = BTreeMap<NodeId, Node>;

impl Node {
    pub(crate) fn takes_replicas(&self) -> bool {
        self.registration.holds_data && !self.is_draining
    }

    pub(crate) fn serves_clients(&self) -> bool {
        self.registration.holds_data && self.standing != Standing::Down
    }

    /// Whether this run of it may join an in-sync set.
    pub(crate) fn is_up_as(&self, incarnation: Incarnation) -> bool {
        self.standing == Standing::Up && self.registration.incarnation == incarnation
    }
}
