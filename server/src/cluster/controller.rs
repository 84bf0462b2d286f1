//! Changing the metadata from any thread: a wish is planned on this node, and its command is
//! committed by the cluster. When a change returns, every core of this node has it.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use corewood_storage::{DiskError, LogId};
use corewood_wire::{ProducerId, TopicId};
use tokio::sync::watch;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::metadata::{Command, Metadata};
use super::peers::{Request, Response};
use super::planning::Planner;
use super::policy::{Policy, PolicyEdit};
use super::topology::TopologyEdit;
use super::{
    Amendment, Cluster, Defaults, Election, Growth, Link, NewTopic, Node, NodeId, Overrides,
    Purpose, QueueReconfiguration, Reassignment, Rebalance, Reconfiguration, Rejection, Side,
    moves,
};
use crate::runtime::{Addresses, CoreId, random_bytes};

/// Producer ids are reserved this many at a time. A restart skips the rest of a block.
const PRODUCER_ID_BLOCK: i64 = 1000;
/// How often a wish is planned afresh because another node's change has come between.
const PLANS_MAX: u32 = 8;
const REPLAN_DELAY: Duration = Duration::from_millis(20);
const TURN_WAIT_MAX: Duration = Duration::from_secs(30);
const OVERVIEW_WAIT_MAX: Duration = Duration::from_secs(2);
const CONNECT_TIME_MAX: Duration = Duration::from_secs(1);
const ERRAND_TIME_MAX: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum ChangeError {
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error("{0}; mend the disk, then restart the server")]
    Disk(#[from] DiskError),
    #[error("a majority of the cluster's voters cannot be reached; the change may yet be made")]
    NoController,
    #[error("other changes have come between; try again")]
    Outdated,
}

/// Whether a wish is only to be checked.
type DryRun = bool;
type Outcomes = Result<Vec<Result<(), Rejection>>, ChangeError>;

/// A topic as it was planned.
#[derive(Debug)]
pub(crate) struct Created {
    pub id: TopicId,
    pub overrides: Overrides,
    pub partitions: usize,
    pub replicas: usize,
}

/// The cluster's members, for an operator.
#[derive(Debug)]
pub(crate) struct Overview {
    pub controller: Option<NodeId>,
    /// Each with whether it votes.
    pub nodes: Vec<(NodeId, Node, bool)>,
    pub invited: BTreeMap<NodeId, String>,
}

/// A handle on the node's [`Cluster`]. Each call belongs to a request, or is one of a kind.
#[derive(Clone)]
pub(crate) struct Controller {
    cluster: Addresses<Cluster>,
    defaults: watch::Receiver<Arc<Defaults>>,
}

impl Cluster {
    pub(crate) fn handle(self: &Rc<Self>) -> Controller {
        let (cluster, mut inboxes) = Addresses::new(1);
        spawn_local(inboxes.remove(0).serve(self.clone()));
        let defaults = self.defaults.subscribe();
        Controller { cluster, defaults }
    }

    /// `plan` gives the command, if one is needed, and the answer to the wish.
    async fn grant<T>(
        &self,
        plan: impl Fn(Planner<'_>) -> Result<(Option<Command>, T), Rejection>,
    ) -> Result<T, ChangeError> {
        let turn = timeout(TURN_WAIT_MAX, self.planning.lock()).await;
        let turn = turn.or(Err(ChangeError::NoController))?;
        for attempt in 1..=PLANS_MAX {
            let planned = plan(Planner {
                metadata: &self.machine.metadata(),
                defaults: &self.defaults.borrow(),
                settings: &self.settings,
            });
            // Whoever is told that a topic exists must then find it.
            if let (Err(_), Some(index)) = (&planned, self.applied_index()) {
                drop(self.reconciled(index).await);
            }
            let (command, answer) = planned?;
            let Some(command) = command else {
                return Ok(answer);
            };
            match self.commit(command).await {
                Err(ChangeError::Outdated) => sleep(REPLAN_DELAY * attempt).await,
                committed => {
                    self.reconciled(committed.clone()?).await?;
                    drop(turn);
                    return self.spread(committed?).await.map(|()| answer);
                }
            }
        }
        Err(ChangeError::Outdated)
    }

    fn overview(&self) -> Overview {
        let (metadata, voters) = (self.machine.metadata(), self.voters());
        let describe = |(&id, node): (&NodeId, &Node)| {
            let votes = voters.iter().any(|it| it.disk == node.registration.disk);
            (id, node.clone(), votes)
        };
        Overview {
            controller: self.controller(),
            nodes: metadata.nodes().iter().map(describe).collect(),
            invited: metadata.invited().clone(),
        }
    }

    async fn issue_producer_id(&self) -> Result<ProducerId, ChangeError> {
        let mut ids = self.producer_ids.lock().await;
        if ids.is_empty() {
            // An entry that was dropped might have been a reservation.
            let skipped = i64::from(self.may_have_lost_an_entry()) * PRODUCER_ID_BLOCK;
            let reserve = |planner: Planner<'_>| {
                let start = planner.metadata.producer_ids_end() + skipped;
                let block = start..start + PRODUCER_ID_BLOCK;
                Ok((Some(Command::ReserveProducerIds(block.clone())), block))
            };
            *ids = self.grant(reserve).await?;
        }
        Ok(ProducerId(ids.next().expect("the block has ids left")))
    }
}

impl Controller {
    fn on_main<T, F>(
        &self,
        work: impl FnOnce(Rc<Cluster>) -> F + Send + 'static,
    ) -> impl Future<Output = T>
    where
        T: Send + 'static,
        F: Future<Output = T> + 'static,
    {
        self.cluster.call(CoreId(0), work)
    }

    async fn grant<T: Send + 'static>(
        &self,
        plan: impl Fn(Planner<'_>) -> Result<(Option<Command>, T), Rejection> + Send + 'static,
    ) -> Result<T, ChangeError> {
        self.on_main(async |cluster| cluster.grant(plan).await)
            .await
    }

    async fn command(
        &self,
        dry_run: DryRun,
        plan: impl Fn(Planner<'_>) -> Result<Command, Rejection> + Send + 'static,
    ) -> Result<(), ChangeError> {
        self.grant(move |planner| Ok((Some(plan(planner)?).filter(|_| !dry_run), ())))
            .await
    }

    /// Grants those of `wishes` that `plan` accepts, together.
    async fn amend_each<W: Send + 'static>(
        &self,
        wishes: Vec<W>,
        plan: impl Fn(&Metadata, &W) -> Result<(LogId, Amendment), Rejection> + Send + 'static,
    ) -> Outcomes {
        self.grant(move |planner| {
            let mut amendments = Vec::new();
            let plan = |wish| plan(planner.metadata, wish).map(|it| amendments.push(it));
            let outcomes = wishes.iter().map(plan).collect();
            let command = (!amendments.is_empty()).then_some(Command::Amend(amendments));
            Ok((command, outcomes))
        })
        .await
    }

    pub(crate) fn defaults(&self) -> Arc<Defaults> {
        self.defaults.borrow().clone()
    }

    pub(crate) async fn create_topic(
        &self,
        topic: NewTopic,
        dry_run: DryRun,
    ) -> Result<Created, ChangeError> {
        let (id, name) = (TopicId(random_bytes()), topic.name.clone());
        let plan = move |planner: Planner<'_>| {
            let (command, created) = planner.create(topic.clone(), id)?;
            Ok((Some(command).filter(|_| !dry_run), created))
        };
        let created = self.grant(plan).await?;
        if !dry_run {
            tracing::info!(topic = %name, partitions = created.partitions, "created");
        }
        Ok(created)
    }

    /// Creates `topic`, unless there is one of its name.
    pub(crate) async fn ensure_topic(&self, topic: NewTopic) -> Result<(), ChangeError> {
        match self.create_topic(topic, false).await {
            Ok(_) | Err(ChangeError::Rejected(Rejection::TopicExists(_))) => Ok(()),
            Err(error) => Err(error),
        }
    }

    pub(crate) async fn grow_topic(
        &self,
        wish: Growth,
        dry_run: DryRun,
    ) -> Result<(), ChangeError> {
        self.command(dry_run, move |planner| planner.grow(wish.clone()))
            .await
    }

    pub(crate) async fn reconfigure(
        &self,
        wish: Reconfiguration,
        dry_run: DryRun,
    ) -> Result<(), ChangeError> {
        self.command(dry_run, move |planner| planner.reconfigure(wish.clone()))
            .await
    }

    pub(crate) async fn reconfigure_queue(
        &self,
        wish: QueueReconfiguration,
        dry_run: DryRun,
    ) -> Result<(), ChangeError> {
        self.command(dry_run, move |planner| {
            planner.reconfigure_queue(wish.clone())
        })
        .await
    }

    /// Makes all the edits that `plan` gives, or none. It may be asked several times.
    pub(crate) async fn edit_policy<T: Send + 'static>(
        &self,
        plan: impl Fn(&Policy) -> (Vec<PolicyEdit>, T) + Send + 'static,
    ) -> Result<T, ChangeError> {
        self.grant(move |planner| {
            let policy = planner.metadata.policy();
            let ((edits, answer), version) = (plan(policy), policy.version());
            policy.check_room_for(&edits)?;
            Ok((
                (!edits.is_empty()).then_some(Command::EditPolicy { version, edits }),
                answer,
            ))
        })
        .await
    }

    pub(crate) async fn arrange(&self, edit: TopologyEdit) -> Result<(), ChangeError> {
        self.command(false, move |planner| planner.arrange(edit.clone()))
            .await
    }

    /// Gives `topic` that side, unless it has it.
    pub(crate) async fn add_side(&self, topic: TopicId, side: Side) -> Result<(), ChangeError> {
        self.grant(move |planner| {
            planner
                .metadata
                .topic(topic)
                .ok_or(Rejection::UnknownTopic)?;
            let is_lacking = planner.metadata.topic(side.of_topic(topic)).is_none();
            Ok((is_lacking.then_some(Command::AddSide(topic, side)), ()))
        })
        .await
    }

    /// When this returns, the topic's files are gone from this node.
    pub(crate) async fn delete_topic(&self, id: TopicId) -> Result<(), ChangeError> {
        let plan = move |planner: Planner<'_>| {
            let name = planner.topic(id)?.name.clone();
            Ok((Some(Command::DeleteTopic(id)), name))
        };
        let name = self.grant(plan).await?;
        tracing::info!(topic = %name, "deleted");
        Ok(())
    }

    pub(crate) async fn new_producer_id(&self) -> Result<ProducerId, ChangeError> {
        self.on_main(async |cluster| cluster.issue_producer_id().await)
            .await
    }

    /// A preferred leader takes over a moment after this has returned.
    pub(crate) async fn elect(&self, wishes: Vec<(Arc<str>, i32, Election)>) -> Outcomes {
        self.amend_each(wishes, |metadata, (topic, partition, election)| {
            moves::elect(metadata, (topic, *partition), *election)
        })
        .await
    }

    pub(crate) async fn reassign(&self, wishes: Vec<Reassignment>) -> Outcomes {
        self.amend_each(wishes, moves::reassign).await
    }

    pub(crate) async fn rebalance(&self, wish: Rebalance) -> Result<(), ChangeError> {
        self.grant(move |planner| {
            let moves = moves::rebalance(planner.metadata, &wish)?;
            Ok(((!moves.is_empty()).then_some(Command::Amend(moves)), ()))
        })
        .await
    }

    pub(crate) async fn add_node(&self, node: NodeId, address: String) -> Result<(), ChangeError> {
        self.command(false, move |it| moves::invite(it.metadata, node, &address))
            .await
    }

    pub(crate) async fn drain_node(&self, node: NodeId) -> Result<(), ChangeError> {
        self.command(false, move |it| moves::drain(it.metadata, node))
            .await
    }

    pub(crate) async fn remove_node(&self, node: NodeId) -> Result<(), ChangeError> {
        let voters = self.on_main(async |cluster| cluster.voting_nodes()).await;
        self.command(false, move |it| moves::remove(it.metadata, node, &voters))
            .await
    }

    /// When this returns, what the cores know of the partitions is no older, unless they are stuck.
    pub(crate) async fn overview(&self) -> Overview {
        self.on_main(async |cluster| {
            let overview = cluster.overview();
            if let Some(index) = cluster.applied_index() {
                drop(timeout(OVERVIEW_WAIT_MAX, cluster.reconciled(index)).await);
            }
            overview
        })
        .await
    }

    /// For replicas. They learn the outcome from the metadata, and until then propose again.
    pub(crate) async fn amend(&self, amendments: Vec<(LogId, Amendment)>) {
        self.on_main(async |cluster| {
            if let Ok(index) = cluster.commit(Command::Amend(amendments)).await {
                drop(cluster.reconciled(index).await);
            }
        })
        .await;
    }

    /// Has `node` run an errand, which it may do twice, or after this has given up.
    pub(crate) async fn send_errand(&self, node: NodeId, errand: Vec<u8>) -> Option<Vec<u8>> {
        self.on_main(async move |cluster| {
            let call = cluster.peers.call(node, None, Request::Errand(errand));
            match timeout(ERRAND_TIME_MAX, call).await {
                Ok(Ok((_, Response::Errand(answer)))) => Some(answer),
                _ => None,
            }
        })
        .await
    }

    pub(crate) async fn open_link(&self, node: NodeId, purpose: Purpose) -> Option<Link> {
        self.on_main(async move |cluster| {
            let open = cluster.peers.exchange(node, None, Request::Link(purpose));
            let (connection, sender, response) =
                timeout(CONNECT_TIME_MAX, open).await.ok()?.ok()?;
            matches!(response, Response::Done).then_some(Link {
                socket: connection.into_socket(),
                incarnation: sender.incarnation,
                node,
            })
        })
        .await
    }
}
