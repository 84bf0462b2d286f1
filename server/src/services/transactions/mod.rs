//! Transactions: writes to many partitions, offsets among them, that count together or not at all.
//!
//! A transactional id picks a partition of the transactions log, and the core that leads that
//! coordinates it. A partition takes a transaction's records only once the coordinator has stored
//! that it is **enrolled**. The coordinator ends a transaction by storing its decision, and then
//! sending a **marker** to each of those partitions.
//!
//! | Part | Job | Does I/O |
//! |---|---|---|
//! | `standing` | the rules for one id | no |
//! | `coordinator` | all ids of a core, with their writes and timers | no |
//! | `records` | their form in the log | no |
//! | `errands` | what coordinators and leaders ask of each other, on any node | yes |

mod coordinator;
mod errands;
mod records;
#[cfg(test)]
mod simulation;
mod standing;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use coordinator::Marking;
pub(crate) use coordinator::{Coordinator, Rules};
use corewood_storage::LogId;
use corewood_wire::kafka::{ErrorCode, Str};
use corewood_wire::{LeaderEpoch, ProducerIdentity};

use futures_util::future::join_all;
use standing::Refusal;
pub(crate) use standing::{Connection, Grant, Wish};
use tokio::sync::mpsc;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::errands::Couriers;
use super::groups::Groups;
use super::host::Host;
use super::machine::partition_of;
use crate::cluster::NodeId;
use crate::partitions::{Marker, Pass, Target};
use crate::runtime::{Inbox, Post};

/// How long a wish may take, the end of the transaction before it included.
const WISH_TIME_MAX: Duration = Duration::from_secs(3);
/// Between two attempts at a transaction's markers: at first, and at most.
const RETRY_WAITS: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(500));

type Routes = BTreeMap<NodeId, Vec<(LogId, LeaderEpoch)>>;

/// One core's instance of the transaction service.
pub(crate) struct Transactions {
    pub host: Rc<Host<Coordinator>>,
    groups: Rc<Groups>,
    couriers: Rc<Couriers>,
}

impl Transactions {
    pub(super) fn start(
        rules: Rules,
        mail: (Post<Host<Coordinator>>, Inbox<Host<Coordinator>>),
        groups: &Rc<Groups>,
        couriers: Rc<Couriers>,
    ) -> Rc<Self> {
        let (markings, mut due) = mpsc::unbounded_channel();
        let coordinator = Coordinator::new(rules, markings);
        let transactions = Rc::new(Self {
            host: Host::start(coordinator, mail, &groups.partitions, &groups.controller),
            groups: groups.clone(),
            couriers,
        });
        let service = transactions.clone();
        spawn_local(async move {
            while let Some(marking) = due.recv().await {
                spawn_local(service.clone().carry_out(marking));
            }
        });
        transactions
    }

    /// Puts `wish` to the coordinator of `id`, which has to be on this node.
    pub(crate) async fn wish(&self, id: &Str, wish: Wish) -> Result<Grant, ErrorCode> {
        let mut fresh = None;
        let attempts = async {
            loop {
                let (own_id, wish) = (id.clone(), wish.clone());
                let request = move |it: &mut Coordinator, world: super::World<'_>| {
                    it.request(&own_id, &wish, fresh, world)
                };
                match self.host.ask(id, request).await?.await {
                    Ok(Ok(grant)) => return Ok(grant),
                    Ok(Err(Refusal::Code(code))) => return Err(code),
                    Ok(Err(Refusal::Again)) => {}
                    Ok(Err(Refusal::NeedsId)) => {
                        let issued = self.host.controller.new_producer_id().await;
                        fresh = Some(issued.or(Err(ErrorCode::COORDINATOR_NOT_AVAILABLE))?);
                    }
                    Err(_) => return Err(ErrorCode::NOT_COORDINATOR),
                }
            }
        };
        let outcome = timeout(WISH_TIME_MAX, attempts).await;
        outcome.unwrap_or(Err(ErrorCode::CONCURRENT_TRANSACTIONS))
    }

    /// For each of `targets`, leave for the transaction of `producer` to write there. Unless it
    /// `may_add` them, they must have been enrolled.
    pub(crate) async fn passes(
        &self,
        id: &Str,
        producer: ProducerIdentity,
        targets: &[Target],
        may_add: bool,
    ) -> Vec<Result<Pass, ErrorCode>> {
        let at_hand = self
            .host
            .partitions
            .passes(producer, targets.to_vec())
            .await;
        let lacking = targets.iter().zip(&at_hand).filter(|it| it.1.is_none());
        let logs = Vec::from_iter(lacking.map(|(target, _)| target.log));
        if logs.is_empty() {
            return at_hand.into_iter().flatten().map(Ok).collect();
        }
        let asked_at = Instant::now();
        let serial = self.enrol_anywhere(id, producer, logs, may_add).await;
        let grant = |&Target { leader_epoch, .. }| {
            serial.map(|serial| Pass {
                serial,
                leader_epoch,
                asked_at,
            })
        };
        let passes = at_hand.into_iter().zip(targets);
        passes
            .map(|(pass, target)| pass.map_or_else(|| grant(target), Ok))
            .collect()
    }

    /// Sends the markers until every log has one, or until that is another's job.
    async fn carry_out(self: Rc<Self>, mut marking: Marking) {
        let mut wait = RETRY_WAITS.0;
        while let Some((marker, routes)) = self.route(&mut marking) {
            if marking.logs.is_empty() {
                return self.host.drive(|it, world| it.marked(&marking, world));
            }
            let send = |(node, logs)| self.mark_on(node, marker, logs);
            let mut marked = join_all(routes.into_iter().map(send)).await.concat();
            marked.sort_unstable();
            marking
                .logs
                .retain(|log| marked.binary_search(log).is_err());
            if !marking.logs.is_empty() {
                sleep(wait).await;
                wait = (2 * wait).min(RETRY_WAITS.1);
            }
        }
    }

    /// Where the markers have to go, by the same metadata that has this core for their coordinator.
    /// The partitions' gates rely on that. The logs of deleted topics are dropped.
    fn route(&self, marking: &mut Marking) -> Option<(Marker, Routes)> {
        let home = *self.host.homes.borrow().get(&partition_of(&marking.id))?;
        if !self.host.machine.borrow().is_marking(marking) {
            return None;
        }
        let marker = Marker {
            producer: marking.producer,
            decision: marking.decision,
            serial: Some(marking.serial),
            coordinator_epoch: home.target.leader_epoch,
        };
        let (catalog, mut routes) = (self.host.partitions.catalog(), Routes::new());
        if self.host.is_current(home.target) {
            marking.logs.retain(|&log| {
                let hosted = catalog.by_id(log.topic);
                let partition = hosted.and_then(|it| it.topic.partition(log.partition));
                if let Some((node, epoch)) =
                    partition.and_then(|it| Some((it.leader?, it.leader_epoch)))
                {
                    routes.entry(node).or_default().push((log, epoch));
                }
                hosted.is_some()
            });
        }
        Some((marker, routes))
    }
}
