//! Looking at the server while it runs, for metrics and the status page. Nothing here changes
//! anything, or checks who asks.
//!
//! What goes between nodes is in errands, so its fields never change.
//!
//! | Part | Looks at |
//! |---|---|
//! | `load` | this node's cores, memory and disk |
//! | `census` | replicas and leaders |
//! | `backlog` | what groups and queues have yet to read, and what is delayed |
//! | `named` | named queues |
//! | `browse` | records |

mod backlog;
mod browse;
mod census;
mod load;
mod named;

use std::collections::BTreeMap;
use std::rc::Rc;

pub(crate) use backlog::{Backlogs, GroupLag};
pub(crate) use browse::{Excerpt, Search, Shown};
pub(crate) use census::Census;
use corewood_storage::LogId;
use futures_util::future::join_all;
pub(crate) use load::{Load, disk_space};
pub(crate) use named::NamedQueue;

use super::errands::{Couriers, Kind};
use super::groups::Groups;
use super::held::Held;
use super::presence::Presence;
use super::queues::Queues;
use super::stations::Hub;
use crate::cluster::{Controller, NodeId};
use crate::partitions::{Extent, Partitions};
use crate::runtime::{Addresses, Budget, Turn};

/// One core's instance of the service. Any can answer for the node, and for the cluster.
pub(crate) struct Survey {
    pub partitions: Rc<Partitions>,
    pub controller: Controller,
    pub(super) groups: Rc<Groups>,
    pub(super) held: Held,
    pub(super) queues: Queues,
    pub(super) stations: Rc<Hub>,
    pub(super) presence: Rc<Presence>,
    pub(super) couriers: Rc<Couriers>,
    pub(super) budget: Rc<Budget>,
    pub(super) cores: Addresses<Self>,
}

impl Survey {
    fn me(&self) -> NodeId {
        self.partitions.catalog().roster.me
    }

    fn leader_of(&self, log: LogId) -> Option<NodeId> {
        self.partitions.catalog().leader_of_log(log)?
    }

    /// Of those among `logs` whose leaders answer, wherever they are.
    pub(crate) async fn extents(
        &self,
        logs: impl IntoIterator<Item = LogId>,
    ) -> BTreeMap<LogId, Extent> {
        let (mut routes, mut turn) = (BTreeMap::<NodeId, Vec<LogId>>::new(), Turn::begin());
        for log in logs {
            if let Some(leader) = self.leader_of(log) {
                routes.entry(leader).or_default().push(log);
            }
            turn.yield_if_over().await;
        }
        let ask = async |(node, logs)| match node == self.me() {
            true => self.extents_here(logs).await,
            false => self
                .couriers
                .send(node, Kind::Extents, logs)
                .await
                .unwrap_or_default(),
        };
        let mut extents = BTreeMap::new();
        for (log, extent) in join_all(routes.into_iter().map(ask))
            .await
            .into_iter()
            .flatten()
        {
            extents.insert(log, extent);
            turn.yield_if_over().await;
        }
        extents
    }

    pub(crate) async fn extents_here(&self, logs: Vec<LogId>) -> Vec<(LogId, Extent)> {
        let (mut targets, mut turn) = (Vec::new(), Turn::begin());
        for log in logs {
            targets.extend(self.partitions.catalog().target(log));
            turn.yield_if_over().await;
        }
        let extents = self.partitions.extents(targets.clone()).await;
        targets
            .into_iter()
            .zip(extents)
            .filter_map(|(target, extent)| Some((target.log, extent?)))
            .collect()
    }
}
