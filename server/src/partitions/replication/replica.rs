//! One replica, through whatever roles the metadata gives it.

use std::time::Duration;

use corewood_storage::Ends;
use corewood_wire::{LeaderEpoch, Offset};

use super::{Follower, Leader, Lineage, Verdict};
use crate::cluster::{Amendment, Incarnation, NodeId, Partition, Tip};

/// What the topic's settings ask of its replicas.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Terms {
    pub in_sync_min: usize,
    /// Batches are acknowledged from memory.
    pub is_hasty: bool,
}

#[derive(Debug)]
pub(crate) enum Role {
    /// The partition has no leader, or the log has yet to come to rest after the last role.
    None,
    Leader(Box<Leader>),
    Follower(Box<Follower>),
}

#[derive(Debug)]
pub(crate) struct Replica {
    me: NodeId,
    pub role: Role,
    /// Appends, truncations and restarts that the store has not answered.
    pub unanswered: usize,
    /// The highest that it has known. A restart forgets it.
    high_watermark: Offset,
    unclean_epoch: LeaderEpoch,
    /// The epoch in which its log was found damaged.
    damaged_in: Option<LeaderEpoch>,
}

impl Replica {
    pub(crate) fn new(me: NodeId) -> Self {
        Self {
            me,
            role: Role::None,
            unanswered: 0,
            high_watermark: Offset::default(),
            unclean_epoch: LeaderEpoch::NONE,
            damaged_in: None,
        }
    }

    pub(crate) fn leader(&mut self) -> Option<&mut Leader> {
        match &mut self.role {
            Role::Leader(leader) => Some(leader),
            _ => None,
        }
    }

    pub(crate) fn follower(&mut self) -> Option<&mut Follower> {
        match &mut self.role {
            Role::Follower(follower) => Some(follower),
            _ => None,
        }
    }

    pub(crate) fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    /// Takes in a change of the metadata. Gives whether that has ended its role.
    pub(crate) fn follow(&mut self, partition: &Partition, terms: Terms, now: Duration) -> bool {
        if self.unclean_epoch != partition.unclean_epoch {
            (self.unclean_epoch, self.high_watermark) = (partition.unclean_epoch, Offset(0));
        }
        let epoch = Some(partition.leader_epoch).filter(|_| partition.leader.is_some());
        match &mut self.role {
            Role::Leader(leader) if Some(leader.epoch()) == epoch => {
                leader.follow(partition, terms, now);
                false
            }
            Role::Follower(follower) if Some(follower.session().epoch) == epoch => false,
            role => !matches!(std::mem::replace(role, Role::None), Role::None),
        }
    }

    /// Takes in the state of the log, which has no `ends` if it is damaged. Once nothing of an
    /// earlier role is under way, it takes up the one that is due.
    pub(crate) fn refresh(
        &mut self,
        partition: &Partition,
        terms: Terms,
        ends: Option<Ends>,
        now: Duration,
    ) {
        if ends.is_none() {
            self.damaged_in.get_or_insert(partition.leader_epoch);
        }
        if matches!(self.role, Role::None) && self.unanswered == 0 {
            self.role = match (partition.leader, ends) {
                (Some(leader), _) if leader != self.me => {
                    Role::Follower(Follower::new(partition.leader_epoch).into())
                }
                (Some(me), Some(ends)) => {
                    let known = self.high_watermark;
                    Role::Leader(Leader::new(me, partition, terms, known, ends, now).into())
                }
                _ => Role::None,
            };
        }
        let marks = match (&mut self.role, ends) {
            (Role::Leader(leader), Some(ends)) => {
                leader.grew(ends, now);
                Some(leader.marks())
            }
            (Role::Leader(_), None) => {
                self.role = Role::None;
                None
            }
            (Role::Follower(follower), Some(ends)) => follower.marks(ends),
            _ => None,
        };
        let shown = marks.unwrap_or_default().high_watermark;
        self.high_watermark = self.high_watermark.max(shown);
    }

    /// Whether no leader can still be counting on what its damaged log had reported.
    fn is_written_off(&self, partition: &Partition) -> bool {
        let is_later = |epoch| partition.leader_epoch > epoch;
        self.damaged_in.is_some_and(is_later) && !partition.is_candidate(self.me)
    }

    /// What to propose about damage. The last candidate keeps its log, for an operator to repair.
    pub(crate) fn disqualification(&self, partition: &Partition) -> Option<Amendment> {
        let is_due = self.damaged_in.is_some()
            && !self.is_written_off(partition)
            && partition.has_candidate_besides(self.me)
            && (partition.leader.is_some() || partition.is_candidate(self.me));
        is_due.then_some(Amendment::Disqualify {
            version: partition.version,
            node: self.me,
        })
    }

    /// What to tell an election that [lacks its tip](Partition::lacks_tip). It has no `own` lineage
    /// if it is damaged. Gives `None` until all before its end is `durable`.
    pub(crate) fn tip(
        &self,
        partition: &Partition,
        run: Incarnation,
        own: Option<(Lineage, Offset)>,
    ) -> Option<Amendment> {
        let tip = match own {
            None => Tip::NONE,
            Some((own, durable)) if self.unanswered > 0 || durable < own.end => return None,
            Some((own, _)) => Tip {
                epoch: own.last_epoch(),
                end: own.end,
            },
        };
        Some(Amendment::Tip {
            version: partition.version,
            replica: (self.me, run),
            tip,
        })
    }

    /// What a follower's log needs, now that it has been made an offer. It has no `own` lineage if
    /// it is damaged. Gives `None` if it is not ready to follow.
    pub(crate) fn judge(&self, partition: &Partition, own: Option<&Lineage>) -> Option<Verdict> {
        match (&self.role, own) {
            (Role::Follower(follower), Some(own)) if self.unanswered == 0 => {
                let may_have_forked =
                    own.last_epoch() < partition.unclean_epoch && !partition.is_candidate(self.me);
                Some(follower.judge(own, self.high_watermark, may_have_forked))
            }
            (Role::Follower(_), None) if self.is_written_off(partition) => Some(Verdict::Discard),
            _ => None,
        }
    }

    /// Notes that its log has been begun afresh.
    pub(crate) fn restarted(&mut self) {
        (self.damaged_in, self.high_watermark) = (None, Offset(0));
    }
}
