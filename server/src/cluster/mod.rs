//! The cluster: which nodes and topics there are, and who leads what. A lone node is a cluster of one.
//!
//! | Part | Job | Does I/O |
//! |---|---|---|
//! | `metadata` | the state machine, with the rules of elections | no |
//! | `planning`, `arranging`, `spread`, `moves` | from a client's wish to a command | no |
//! | `definition`, `defaults`, `topic_settings`, `queue_settings`, `topic_name` | what may be set, and what a topic may be called | no |
//! | `liveness` | who is alive, and when to stand for controller | no |
//! | `steward` | the commands that the controller gives of its own accord | no |
//! | `consensus` | the state machine on openraft, and its log on disk | yes |
//! | `peers` | what nodes say to each other | yes |
//! | `driver` | runs all of that on the main thread | yes |
//! | `controller` | the cores' handle on the driver | yes |

mod arranging;
mod consensus;
mod controller;
mod defaults;
mod definition;
mod driver;
mod liveness;
mod metadata;
mod moves;
mod peers;
mod planning;
mod queue_settings;
mod spread;
mod steward;
mod topic_name;
mod topic_settings;

pub(crate) use consensus::Archive;
pub(crate) use controller::{ChangeError, Controller, Overview};
pub(crate) use defaults::{Defaults, Edit, Explanation, Source};
pub(crate) use definition::{Definition, Kind, Overrides};
pub use driver::ClusterError;
pub(crate) use driver::{Cluster, ErrandRunner, Link, LocalNode, Purpose, Roster, Update};
#[cfg(test)]
pub(crate) use liveness::{Liveness, Pulse};
pub(crate) use metadata::{
    Amendment, Incarnation, Node, NodeId, Nodes, Partition, Rejection, Scope, Side, Standing, Tip,
    Topic,
};
#[cfg(test)]
pub(crate) use metadata::{Command, DiskId, Metadata, Registration};
pub(crate) use metadata::{policy, topology};
pub(crate) use moves::{Election, Reassignment, Rebalance};
pub(crate) use peers::Trust;
pub(crate) use planning::{
    Growth, INTERNAL_PARTITIONS, NewTopic, QueueReconfiguration, Reconfiguration,
};
pub(crate) use queue_settings::{Beginning, DEAD_LETTERS_SETTING, QueueOverrides, QueueSettings};
#[cfg(test)]
pub(crate) use steward::Steward;
pub(crate) use topic_name::TopicName;
pub(crate) use topic_settings::TopicSettings;
