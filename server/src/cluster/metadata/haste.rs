//! Elections for a partition whose leader may acknowledge from the memory of its replicas.
//!
//! A candidate that has crashed still has all that consumers may have seen, but perhaps not all that
//! was acknowledged. It is **shaken**, and is passed over while any other candidate is not, even one
//! that is down. When all are shaken, each says where its log ends, and the longest is elected.

use std::collections::{BTreeMap, BTreeSet};

use corewood_wire::{LeaderEpoch, Offset};
use serde::{Deserialize, Serialize};

use super::partition::is_up;
use super::{NodeId, Nodes, Partition};

/// How a log ends. The greater is the newer, or else the longer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Tip {
    pub epoch: LeaderEpoch,
    pub end: Offset,
}

impl Tip {
    /// Of a log that cannot be read.
    pub(crate) const NONE: Self = Self {
        epoch: LeaderEpoch::NONE,
        end: Offset::NONE,
    };
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Haste {
    pub shaken: BTreeSet<NodeId>,
    /// Of replicas that are up, while there is no leader.
    pub tips: BTreeMap<NodeId, Tip>,
}

impl Partition {
    pub(crate) fn is_shaken(&self, node: NodeId) -> bool {
        (self.haste.as_ref()).is_some_and(|it| it.shaken.contains(&node))
    }

    pub(super) fn tip(&self, node: NodeId) -> Option<Tip> {
        self.haste.as_ref()?.tips.get(&node).copied()
    }

    /// Whether an election may be waiting to hear how the log of `node` ends.
    pub(crate) fn lacks_tip(&self, node: NodeId) -> bool {
        self.haste.is_some() && self.leader.is_none() && self.tip(node).is_none()
    }

    /// For a replica whose node has started again.
    pub(super) fn resume(&mut self, node: NodeId, has_crashed: bool) {
        self.release(node);
        if let Some(haste) = &mut self.haste {
            haste.tips.remove(&node);
            haste.shaken.extend(has_crashed.then_some(node));
        }
    }

    /// Whom to elect if every candidate is shaken, once all that can tell their tips have done so.
    pub(super) fn longest(&self, nodes: &Nodes) -> Option<NodeId> {
        let is_pending = |&node: &NodeId| match self.is_candidate(node) {
            true => !self.is_shaken(node) || self.lacks_tip(node),
            false => is_up(nodes, node) && self.lacks_tip(node),
        };
        if self.replicas.iter().any(is_pending) {
            return None;
        }
        let candidates = self.tips().filter(|it| self.is_candidate(it.0));
        let (best, _) = candidates.max_by_key(|it| it.1)?;
        Some(self.continuation(best))
    }

    /// The replica whose log goes on furthest from that of `node`, which may be `node` itself.
    ///
    /// One with a newer epoch does not count: it may lack older records that a still later leader
    /// has committed.
    pub(super) fn continuation(&self, node: NodeId) -> NodeId {
        let is_clean = |it: &Tip| it.epoch != LeaderEpoch::NONE && it.epoch >= self.unclean_epoch;
        let longest = self.tip(node).filter(is_clean).and_then(|own| {
            let longer = self
                .tips()
                .filter(|it| it.1.epoch == own.epoch && it.1 > own);
            longer.max_by_key(|it| it.1)
        });
        longest.map_or(node, |it| it.0)
    }

    /// The preferred replica comes last, where `max_by_key` takes it from among equals.
    fn tips(&self) -> impl Iterator<Item = (NodeId, Tip)> {
        let replicas = self.replicas.iter().rev();
        replicas.filter_map(|&node| Some((node, self.tip(node)?)))
    }

    /// Forgets what no longer bears on an election.
    pub(super) fn review_haste(&mut self, nodes: &Nodes) {
        self.haste.take_if(|_| self.replicas.len() == 1);
        if let Some(haste) = &mut self.haste {
            haste.shaken.retain(|node| self.eligible.contains(node));
            haste.tips.retain(|&node, _| {
                self.leader.is_none() && is_up(nodes, node) && self.replicas.contains(&node)
            });
        }
    }
}
