//! Who may lead a partition, and who does.
//!
//! A **candidate** has every record that a consumer may have seen, or that was acknowledged with
//! `acks=all`. The in-sync replicas are candidates, since the leader waits for each of them. So are
//! the **eligible** ones, which left when too few were in sync for the high watermark to move on.
//! Only an operator can elect a replica that may lack such a record. Acks from memory add the rules
//! in [`super::haste`].

use std::cmp::Reverse;

use corewood_wire::{LeaderEpoch, Offset};
use serde::{Deserialize, Serialize};

use super::haste::Haste;
use super::{Amendment, NodeId, Nodes, Standing};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Partition {
    /// The first is the preferred leader. During a move they are the new ones and then the old.
    pub replicas: Vec<NodeId>,
    pub leader: Option<NodeId>,
    pub leader_epoch: LeaderEpoch,
    /// Counts every change. A leader's amendment holds only for the version that it has seen.
    pub version: u64,
    pub in_sync: Vec<NodeId>,
    pub eligible: Vec<NodeId>,
    /// These have lost their copy, and have not caught up since.
    pub emptied: Vec<NodeId>,
    /// The leader is to finish what it has begun, and yield to this replica.
    pub successor: Option<NodeId>,
    pub moving: Option<Box<Move>>,
    /// The last epoch whose leader was not a candidate.
    pub unclean_epoch: LeaderEpoch,
    /// Where the high watermark last stood still. A leader that restarts with too few followers
    /// could not learn it from them.
    pub committed: Offset,
    /// Present while `acks=all` may be answered before the replicas have the batch on disk.
    pub haste: Option<Box<Haste>>,
    /// The last epoch whose leader may have lacked batches that were answered so.
    pub shaken_epoch: LeaderEpoch,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Move {
    pub from: Vec<NodeId>,
    pub to: Vec<NodeId>,
}

fn remove(nodes: &mut Vec<NodeId>, node: NodeId) -> bool {
    let count = nodes.len();
    nodes.retain(|&other| other != node);
    nodes.len() < count
}

impl Partition {
    /// It has no leader until its first review.
    pub(super) fn new(replicas: Vec<NodeId>) -> Self {
        Self {
            in_sync: replicas.clone(),
            replicas,
            leader: None,
            leader_epoch: LeaderEpoch::NONE,
            version: 0,
            eligible: Vec::new(),
            emptied: Vec::new(),
            successor: None,
            moving: None,
            unclean_epoch: LeaderEpoch::NONE,
            committed: Offset(0),
            haste: None,
            shaken_epoch: LeaderEpoch::NONE,
        }
    }

    /// The replicas that it has once any move is complete.
    pub(crate) fn destination(&self) -> &[NodeId] {
        self.moving.as_ref().map_or(&self.replicas, |it| &it.to)
    }

    /// How many must be in sync, given the topic's `setting`. Copies that are still being made for
    /// a move do not raise it.
    pub(crate) fn in_sync_min(&self, setting: usize) -> usize {
        let before = self.moving.as_ref().map_or(usize::MAX, |it| it.from.len());
        setting.min(before).min(self.destination().len())
    }

    pub(crate) fn is_candidate(&self, node: NodeId) -> bool {
        self.in_sync.contains(&node) || self.eligible.contains(&node)
    }

    pub(crate) fn has_candidate_besides(&self, node: NodeId) -> bool {
        let mut candidates = self.in_sync.iter().chain(&self.eligible);
        candidates.any(|&other| other != node)
    }

    /// For a replica that is no longer waited for, and has its data still.
    pub(super) fn release(&mut self, node: NodeId) {
        if remove(&mut self.in_sync, node) {
            self.eligible.push(node);
        }
        self.leader.take_if(|leader| *leader == node);
    }

    /// For a replica whose data is gone.
    pub(super) fn write_off(&mut self, node: NodeId) {
        self.release(node);
        remove(&mut self.eligible, node);
        if self.replicas.contains(&node) && !self.emptied.contains(&node) {
            self.emptied.push(node);
        }
    }

    fn elect(&mut self, node: NodeId) {
        self.admit(node);
        (self.leader, self.successor) = (Some(node), None);
        self.leader_epoch.0 += 1;
    }

    fn admit(&mut self, node: NodeId) {
        remove(&mut self.eligible, node);
        remove(&mut self.emptied, node);
        if !self.in_sync.contains(&node) {
            self.in_sync.push(node);
        }
    }

    pub(crate) fn has_replica_up(&self, nodes: &Nodes, node: NodeId) -> bool {
        self.replicas.contains(&node) && is_up(nodes, node)
    }

    pub(super) fn elect_uncleanly(&mut self, node: NodeId) {
        (self.in_sync, self.eligible) = (Vec::new(), Vec::new());
        self.elect(node);
        (self.unclean_epoch, self.committed) = (self.leader_epoch, Offset(0));
    }

    /// The replica that an unclean election would choose: the one that seems to have most.
    pub(crate) fn last_resort(&self, nodes: &Nodes) -> Option<NodeId> {
        let up = self.replicas.iter().copied().filter(|&it| is_up(nodes, it));
        let worth = |it| {
            (
                self.is_candidate(it),
                !self.emptied.contains(&it),
                self.tip(it),
            )
        };
        let best = up.min_by_key(|&node| Reverse(worth(node)))?;
        Some(self.continuation(best))
    }

    pub(super) fn amend(&mut self, amendment: &Amendment, nodes: &Nodes) {
        match *amendment {
            Amendment::InSync { version, .. }
            | Amendment::Yield { version }
            | Amendment::Committed { version, .. }
            | Amendment::Disqualify { version, .. }
            | Amendment::Haste { version, .. }
            | Amendment::Tip { version, .. }
                if version != self.version => {}
            Amendment::InSync {
                ref leaving,
                ref joining,
                ..
            } => {
                // Even if nobody is admitted: that is how the leader learns that it is settled.
                self.version += 1;
                leaving.iter().for_each(|&node| self.release(node));
                for &(node, incarnation) in joining {
                    let is_fit = nodes.get(&node).is_some_and(|it| it.is_up_as(incarnation));
                    if is_fit && self.replicas.contains(&node) {
                        self.admit(node);
                    }
                }
            }
            Amendment::Yield { .. } => self.successor.into_iter().for_each(|it| self.elect(it)),
            Amendment::Committed { end, .. } => self.committed = end,
            Amendment::Disqualify { node, .. } => {
                if self.has_candidate_besides(node) {
                    self.write_off(node);
                    // A new epoch has the leader forget how far that replica had come.
                    self.leader_epoch.0 += i32::from(self.leader.is_some());
                }
            }
            Amendment::Haste { is_allowed, .. } => {
                let haste = self.haste.take().unwrap_or_default();
                self.haste = is_allowed.then_some(haste);
            }
            Amendment::Tip {
                replica: (node, incarnation),
                tip,
                ..
            } => {
                let is_current = nodes.get(&node).is_some_and(|it| it.is_up_as(incarnation));
                if let Some(haste) = self.haste.as_mut().filter(|_| is_current) {
                    haste.tips.insert(node, tip);
                }
            }
            Amendment::Prefer => self.successor = self.replicas.first().copied(),
            Amendment::ElectUncleanly(node) => {
                if self.leader.is_none() && self.has_replica_up(nodes, node) {
                    self.elect_uncleanly(node);
                }
            }
            Amendment::Move(ref to) => {
                let holds_data =
                    |node| nodes.get(node).is_some_and(|it| it.registration.holds_data);
                if !to.is_empty() && to.iter().all(holds_data) {
                    self.begin_move(to.clone());
                }
            }
            Amendment::CancelMove => {
                if let Some(from) = self.moving.as_ref().map(|it| it.from.clone()) {
                    self.begin_move(from);
                }
            }
        }
    }

    /// No replica is given up before the move is complete, so none that is a candidate can be.
    pub(super) fn begin_move(&mut self, to: Vec<NodeId>) {
        let from = self
            .moving
            .take()
            .map_or(self.replicas.clone(), |it| it.from);
        self.replicas.retain(|node| !to.contains(node));
        self.replicas.splice(..0, to.iter().copied());
        self.moving = Some(Box::new(Move { from, to }));
    }

    fn finish_move(&mut self, setting: usize) {
        let Some(Move { from, to }) = self.moving.as_deref() else {
            return;
        };
        let is_in_sync = |node: &&NodeId| self.in_sync.contains(node);
        let is_copied = |node| from.contains(node) || is_in_sync(&node);
        let is_spared = |node: &NodeId| to.contains(node) || !self.is_candidate(*node);
        let is_safe = self.replicas.iter().all(is_spared)
            || to.iter().filter(is_in_sync).count() >= setting.min(to.len());
        if !to.iter().all(is_copied) || !is_safe {
            return;
        }
        if self.leader.is_some_and(|leader| !to.contains(&leader)) {
            self.successor = to.iter().find(is_in_sync).copied();
            return;
        }
        // A replica that is dropped deletes its log, so what it has reported must be forgotten.
        let is_dropping = self.replicas.len() > to.len();
        self.leader_epoch.0 += i32::from(is_dropping && self.leader.is_some());
        self.replicas = to.clone();
        for nodes in [&mut self.in_sync, &mut self.eligible, &mut self.emptied] {
            nodes.retain(|node| to.contains(node));
        }
        self.moving = None;
    }

    /// Draws the consequences of any change to the partition, the nodes or the topic's `setting`.
    pub(super) fn review(&mut self, nodes: &Nodes, setting: usize) {
        for node in self.in_sync.clone() {
            let is_stopping = |it: &super::Node| it.standing == Standing::Stopping;
            let hands_over = self.leader == Some(node) && nodes.get(&node).is_some_and(is_stopping);
            if !is_up(nodes, node) && !hands_over {
                self.release(node);
            }
        }
        self.review_haste(nodes);
        if self.leader.is_none() {
            let best = |among: &[NodeId]| {
                let mut replicas = self.replicas.iter().copied();
                replicas.find(|&it| among.contains(&it) && is_up(nodes, it) && !self.is_shaken(it))
            };
            if let Some(node) = best(&self.in_sync).or(best(&self.eligible)) {
                self.elect(node);
            } else if let Some(node) = self.longest(nodes) {
                self.elect(node);
                self.shaken_epoch = self.leader_epoch;
            }
        }
        self.finish_move(setting);
        let can_succeed = |node: &NodeId| self.in_sync.contains(node) && self.leader != Some(*node);
        self.successor = self.successor.filter(can_succeed);
        if self.leader.is_some_and(|leader| !is_up(nodes, leader)) {
            let first = self.replicas.iter().copied().find(can_succeed);
            self.successor = self.successor.or(first);
        }
        if self.in_sync.len() >= self.in_sync_min(setting) {
            self.eligible.clear();
        }
        self.review_haste(nodes);
    }
}

pub(super) fn is_up(nodes: &Nodes, node: NodeId) -> bool {
    nodes
        .get(&node)
        .is_some_and(|it| it.standing == Standing::Up)
}
