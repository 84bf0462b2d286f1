//! Bringing the node's cores in line with the metadata.

use std::rc::Rc;
use std::sync::Arc;

use corewood_storage::DiskError;
use corewood_wire::TopicId;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, spawn_local};

use super::Cluster;
use crate::cluster::policy::Policy;
use crate::cluster::topology::{QueueId, Topology};
use crate::cluster::{NodeId, Nodes, QueueOverrides, Topic, TopicSettings};

/// The nodes, as one of them sees them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Roster {
    pub me: NodeId,
    pub nodes: Nodes,
    pub controller: Option<NodeId>,
    /// This node has lost touch, so others may by now lead the partitions that it shares with them.
    pub is_cut_off: bool,
}

/// What has changed. It is all of one moment of the metadata.
#[derive(Debug)]
pub(crate) struct Update {
    pub roster: Arc<Roster>,
    pub topics: Vec<(Arc<Topic>, TopicSettings)>,
    pub deleted: Vec<TopicId>,
    /// All of them, whether or not they have changed.
    pub queues: QueueOverrides,
    pub policy: Arc<Policy>,
}

pub(crate) trait LocalNode {
    /// Creates and deletes logs as needed, and has each replica take its role.
    async fn follow(&mut self, update: Update) -> Result<(), DiskError>;
    /// Gives every core `topology`, which no longer has the `ended` queues.
    async fn rearrange(&mut self, topology: Topology, ended: Vec<QueueId>);
}

pub(crate) struct Reconciler {
    running: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Reconciler {
    /// Lets an update that is under way finish, so that the stores can be closed.
    pub(crate) async fn stop(self) {
        drop(self.running);
        drop(self.task.await);
    }
}

impl Cluster {
    /// Brings `node` in line, and from then on keeps it so. This run must have been registered:
    /// until then, the metadata may give it roles that were meant for the last.
    pub(crate) async fn reconcile(
        self: &Rc<Self>,
        mut node: impl LocalNode + 'static,
    ) -> Result<Reconciler, DiskError> {
        let (mut last, mut applied) = (Default::default(), self.machine.applied());
        self.bring_in_line(&mut node, &mut last).await;
        self.failure.borrow().clone().map_or(Ok(()), Err)?;
        let (cluster, (running, mut stopped)) = (self.clone(), oneshot::channel());
        let task = spawn_local(async move {
            loop {
                tokio::select! {
                    _ = &mut stopped => return,
                    _ = applied.changed() => {}
                    () = cluster.reviewed.notified() => {}
                }
                cluster.bring_in_line(&mut node, &mut last).await;
            }
        });
        Ok(Reconciler { running, task })
    }

    async fn bring_in_line(
        &self,
        node: &mut impl LocalNode,
        (last, last_topology): &mut ((Arc<Roster>, QueueOverrides, u64), u64),
    ) {
        let index = self.applied_index();
        let update = self.update(index != *self.reconciled.borrow());
        let (ended, topology) = (
            self.machine.take_ended_queues(),
            self.machine.metadata().topology().clone(),
        );
        let present = (
            update.roster.clone(),
            update.queues.clone(),
            update.policy.version(),
        );
        let has_topics = !update.topics.is_empty() || !update.deleted.is_empty();
        let is_news = std::mem::replace(last, present) != *last || has_topics;
        if is_news && let Err(error) = node.follow(update).await {
            tracing::error!("{error}; topics cannot be changed until the server is restarted");
            self.failure.borrow_mut().get_or_insert(error);
        }
        // Apart from the rest, since it changes often and is nothing to the replicas.
        if std::mem::replace(last_topology, topology.version()) != *last_topology {
            node.rearrange(topology, ended).await;
        }
        self.reconciled.send_replace(index);
    }

    fn update(&self, has_changed: bool) -> Update {
        let (touched, metadata) = (self.machine.take_touched(), self.machine.metadata());
        if has_changed {
            self.defaults
                .send_modify(|it| Arc::make_mut(it).follow(&metadata, self.member.node));
        }
        let defaults = self.defaults.borrow();
        let (mut topics, mut deleted) = (Vec::new(), Vec::new());
        for id in touched {
            match metadata.topic(id) {
                Some(topic) => topics.push((topic.clone(), defaults.in_force(&topic.overrides))),
                None => deleted.push(id),
            }
        }
        let roster = Roster {
            me: self.member.node,
            nodes: metadata.nodes().clone(),
            controller: self.controller(),
            is_cut_off: self.is_cut_off(),
        };
        Update {
            roster: roster.into(),
            queues: metadata.queues().clone(),
            policy: metadata.policy().clone(),
            topics,
            deleted,
        }
    }
}
