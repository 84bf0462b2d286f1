//! A node's part in its cluster, at work on the main thread.
//!
//! | File | Does |
//! |---|---|
//! | `start` | opens the metadata, and founds or joins a cluster |
//! | `beat` | takes the others' pulses, and stands for controller |
//! | `duties` | what is due to be proposed, on any node and on the controller |
//! | `propose` | gets a command committed |
//! | `answer` | serves the other nodes' requests |
//! | `reconcile` | brings the cores in line with the metadata |

mod answer;
mod beat;
mod duties;
mod propose;
mod reconcile;
mod start;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use corewood_storage::DiskError;
use futures_util::future::LocalBoxFuture;
pub(crate) use reconcile::{LocalNode, Roster, Update};
pub use start::ClusterError;
use tokio::sync::{Mutex, Notify, watch};

use super::consensus::{LogStore, Machine, Member, Raft};
use super::liveness::Liveness;
use super::metadata::Registration;
use super::peers::Peers;
use super::{Defaults, Incarnation, NodeId};
use crate::runtime::{RunClock, Socket};
use crate::settings::Settings;

/// What a [`Link`] carries. It goes between nodes, so new ones go at the end.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(crate) enum Purpose {
    Replication,
    Stations,
}

/// A connection between cores of two nodes, and who is at its other end.
#[derive(Debug)]
pub(crate) struct Link {
    pub socket: Socket,
    pub node: NodeId,
    pub incarnation: Incarnation,
}

/// Does what a service on another node has asked for, and gives the answer if it has understood.
pub(crate) type ErrandRunner = Box<dyn Fn(Vec<u8>) -> LocalBoxFuture<'static, Option<Vec<u8>>>>;

pub(crate) struct Cluster {
    pub(super) settings: Arc<Settings>,
    pub(super) member: Member,
    registration: Registration,
    raft: Raft,
    log: LogStore,
    pub(super) machine: Machine,
    pub(super) peers: Rc<Peers>,
    clock: RunClock,
    liveness: RefCell<Liveness>,
    /// Signalled whenever `liveness` has been reviewed.
    reviewed: Notify,
    /// Asks for a review now.
    stirred: Notify,
    pub(super) defaults: watch::Sender<Arc<Defaults>>,
    /// The index up to which the cores have followed the metadata.
    reconciled: watch::Sender<Option<u64>>,
    /// Clients' wishes are planned one at a time, each on the outcome of the last.
    pub(super) planning: Mutex<()>,
    pub(super) producer_ids: Mutex<Range<i64>>,
    errand_runner: OnceCell<ErrandRunner>,
    cores_are_healthy: Cell<bool>,
    is_stopping: Cell<bool>,
    /// After this the cores may be out of line with the metadata. A restart puts them in line again.
    failure: RefCell<Option<DiskError>>,
    /// Why this node can no longer be part of the cluster.
    expulsion: watch::Sender<Option<ClusterError>>,
}

impl Cluster {
    pub(crate) fn id(&self) -> [u8; 16] {
        self.log.identity().cluster.map_or([0; 16], |name| name.id)
    }

    /// Until this has been called, errands are refused.
    pub(crate) fn run_errands_with(&self, runner: ErrandRunner) {
        assert!(self.errand_runner.set(runner).is_ok(), "there is a runner");
    }

    pub(crate) fn set_cores_healthy(&self, are_healthy: bool) {
        self.cores_are_healthy.set(are_healthy);
    }

    /// Completes if this node has to leave the cluster.
    pub(crate) async fn expelled(&self) -> ClusterError {
        let mut expulsion = self.expulsion.subscribe();
        let reason = expulsion.wait_for(Option::is_some).await;
        let reason = reason.expect("the sender is here").clone();
        reason.expect("it was waited for")
    }

    fn failure(&self) -> Option<DiskError> {
        self.log.failure().or(self.failure.borrow().clone())
    }

    pub(super) fn may_have_lost_an_entry(&self) -> bool {
        self.log.archive().was_torn
    }

    pub(super) fn applied_index(&self) -> Option<u64> {
        self.machine.applied().borrow().map(|entry| entry.index)
    }

    fn is_registered(&self) -> bool {
        let metadata = self.machine.metadata();
        metadata.is_registered(self.member.node, self.registration.incarnation)
    }

    /// Those who get the metadata, whether or not they vote.
    fn members(&self) -> BTreeSet<Member> {
        let metrics = self.raft.metrics();
        let membership = &metrics.borrow().membership_config;
        membership.nodes().map(|(member, _)| *member).collect()
    }

    pub(super) fn voters(&self) -> BTreeSet<Member> {
        let metrics = self.raft.metrics();
        metrics.borrow().membership_config.voter_ids().collect()
    }

    /// Whether no other node has a say.
    fn is_alone(&self) -> bool {
        self.voters().into_iter().eq([self.member])
    }

    pub(super) fn controller(&self) -> Option<NodeId> {
        self.liveness.borrow().controller(self.clock.now())
    }

    pub(crate) fn is_cut_off(&self) -> bool {
        !self.is_alone() && self.liveness.borrow().is_cut_off(self.clock.now())
    }

    /// The voters, by node. Of one that is being replaced, only the new run answers.
    pub(super) fn voting_nodes(&self) -> BTreeSet<NodeId> {
        self.voters().iter().map(|member| member.node).collect()
    }
}
