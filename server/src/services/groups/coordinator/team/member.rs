//! One member of a team, and its way from what it holds to its target.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::{Duration, Instant};

use corewood_wire::kafka::Str;
use corewood_wire::kafka::offsets_log::{Holding, TeammateValue};

use super::super::memory::{NAME_BYTES, PATTERN_BYTES, TEAMMATE_BYTES};
use super::super::{Step, milliseconds};
use super::Partition;
use super::assignors::Assignor;
use crate::services::Pattern;
use crate::services::access::Rights;

/// What a member says about itself.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Profile {
    pub instance_id: Option<Str>,
    pub rack_id: Option<Str>,
    pub client_id: Str,
    pub client_host: Str,
    pub rebalance_timeout: Duration,
    pub topics: BTreeSet<Str>,
    pub pattern: Option<(Str, Pattern)>,
    pub assignor: Option<Assignor>,
    /// They narrow its pattern, if it has one. They are not stored, and come with each heartbeat.
    pub rights: Option<Rights>,
}

impl Profile {
    pub(super) fn bytes(&self) -> usize {
        let names = [&self.instance_id, &self.rack_id].into_iter().flatten();
        let names = names
            .chain([&self.client_id, &self.client_host])
            .chain(&self.topics);
        let pattern = self.pattern.as_ref().map_or(0, |_| PATTERN_BYTES);
        TEAMMATE_BYTES + pattern + names.map(|it| NAME_BYTES + it.len()).sum::<usize>()
    }

    /// Whether the two would be given the same.
    pub(super) fn wants_as(&self, other: &Self) -> bool {
        (&self.topics, &self.pattern, self.assignor, &self.rights)
            == (&other.topics, &other.pattern, other.assignor, &other.rights)
    }
}

/// Partitions, each with the epoch in which the member got it.
type Held = BTreeMap<Partition, i32>;

#[derive(Debug)]
pub(super) struct Member {
    pub profile: Profile,
    pub epoch: i32,
    /// The answer that ended this one may have been lost.
    pub previous_epoch: i32,
    pub target: BTreeSet<Partition>,
    pub assigned: Held,
    /// It has been told to give these up, and has not said that it has.
    revoked: Held,
    revoke_by: Option<Instant>,
    pub session_end: Instant,
    /// Counts its changes, and says which of them is known to be durable.
    pub revision: u64,
    pub stored_revision: u64,
}

impl Member {
    pub(super) fn new(session_end: Instant) -> Self {
        Self {
            profile: Profile::default(),
            epoch: 0,
            previous_epoch: 0,
            target: BTreeSet::new(),
            assigned: Held::new(),
            revoked: Held::new(),
            revoke_by: None,
            revision: 0,
            stored_revision: 0,
            session_end,
        }
    }

    /// When it is expelled, unless it is heard from or has given up what it has to.
    pub(super) fn due(&self) -> Instant {
        self.revoke_by
            .map_or(self.session_end, |it| it.min(self.session_end))
    }

    pub(super) fn holdings(&self) -> impl Iterator<Item = Partition> {
        self.assigned.keys().chain(self.revoked.keys()).copied()
    }

    pub(super) fn holds_since(&self, partition: &Partition) -> Option<i32> {
        self.assigned
            .get(partition)
            .or(self.revoked.get(partition))
            .copied()
    }

    pub(super) fn has_arrived(&self, epoch: i32) -> bool {
        self.epoch == epoch && self.assigned.len() == self.target.len()
    }

    pub(super) fn keep_only(&mut self, is_kept: impl Fn(&Partition) -> bool) {
        self.target.retain(&is_kept);
        self.assigned.retain(|it, _| is_kept(it));
        self.revoked.retain(|it, _| is_kept(it));
    }

    /// Takes it that it has given up all that it was told to.
    pub(super) fn release(&mut self, taken: &mut HashSet<Partition>) {
        for partition in std::mem::take(&mut self.revoked).into_keys() {
            taken.remove(&partition);
        }
        self.revoke_by = None;
    }

    fn has_let_go(&self, reads: Option<&BTreeSet<Partition>>) -> bool {
        reads.is_some_and(|reads| !self.revoked.keys().any(|it| reads.contains(it)))
    }

    /// Goes as far towards its target in `epoch` as it can, given what it says that it `reads`.
    /// Gives whether anything has changed.
    pub(super) fn advance(
        &mut self,
        epoch: i32,
        reads: Option<&BTreeSet<Partition>>,
        taken: &mut HashSet<Partition>,
        now: Instant,
    ) -> bool {
        let summary = |it: &Self| (it.epoch, it.assigned.len(), it.revoked.len());
        let before = summary(self);
        if !self.revoked.is_empty() {
            if !self.has_let_go(reads) {
                return false;
            }
            self.release(taken);
        }
        if self.has_arrived(epoch) {
            return summary(self) != before;
        }
        let (kept, lost) = std::mem::take(&mut self.assigned)
            .into_iter()
            .partition(|it| self.target.contains(&it.0));
        (self.assigned, self.revoked) = (kept, lost);
        if self.has_let_go(reads) {
            self.release(taken);
        } else if !self.revoked.is_empty() {
            self.revoke_by = Some(now + self.profile.rebalance_timeout);
            return true;
        }
        if self.epoch != epoch {
            (self.previous_epoch, self.epoch) = (self.epoch, epoch);
        }
        let free = self
            .target
            .iter()
            .filter(|&&partition| taken.insert(partition));
        self.assigned
            .extend(free.map(|&partition| (partition, epoch)));
        summary(self) != before
    }

    /// As [`Self::advance`], where it need not wait for anybody.
    pub(super) fn leap(&mut self, epoch: i32) -> bool {
        let is_behind = self.epoch != epoch;
        if is_behind {
            (self.previous_epoch, self.epoch) = (self.epoch, epoch);
            self.assigned = self.target.iter().map(|&it| (it, epoch)).collect();
        }
        is_behind
    }

    pub(super) fn to_record(&self) -> TeammateValue {
        let mut holdings: Vec<Holding> = Vec::new();
        for (held, is_revoked) in [(&self.assigned, false), (&self.revoked, true)] {
            for (&(topic_id, index), &since) in held {
                match holdings.last_mut() {
                    Some(it)
                        if (it.topic_id, it.since, it.is_revoked)
                            == (topic_id, since, is_revoked) =>
                    {
                        it.partitions.push(index);
                    }
                    _ => holdings.push(Holding {
                        topic_id,
                        partitions: vec![index],
                        since,
                        is_revoked,
                    }),
                }
            }
        }
        let profile = &self.profile;
        TeammateValue {
            instance_id: profile.instance_id.clone(),
            rack_id: profile.rack_id.clone(),
            client_id: profile.client_id.clone(),
            client_host: profile.client_host.clone(),
            rebalance_timeout_ms: profile.rebalance_timeout.as_millis() as i32,
            topics: profile.topics.iter().cloned().collect(),
            pattern: profile.pattern.as_ref().map(|it| it.0.clone()),
            assignor: profile.assignor.map(|it| it.name().into()),
            epoch: self.epoch,
            previous_epoch: self.previous_epoch,
            holdings,
        }
    }

    /// It gets a whole session in which to find the server again.
    pub(super) fn restore(record: &TeammateValue, step: &Step<'_>) -> Self {
        let (now, copy) = (step.now.instant, |text: &Str| Str::copied(text));
        let mut member = Self::new(now + step.rules.team_session_timeout);
        member.profile = Profile {
            instance_id: record.instance_id.as_ref().map(copy),
            rack_id: record.rack_id.as_ref().map(copy),
            client_id: copy(&record.client_id),
            client_host: copy(&record.client_host),
            rebalance_timeout: milliseconds(record.rebalance_timeout_ms),
            topics: record.topics.iter().map(copy).collect(),
            pattern: record
                .pattern
                .as_ref()
                .and_then(|it| Some((copy(it), Pattern::new(it).ok()?))),
            assignor: record.assignor.as_deref().and_then(Assignor::named),
            rights: None,
        };
        (member.epoch, member.previous_epoch) = (record.epoch, record.previous_epoch);
        for holding in &record.holdings {
            let held = if holding.is_revoked {
                &mut member.revoked
            } else {
                &mut member.assigned
            };
            held.extend(
                holding
                    .partitions
                    .iter()
                    .map(|&it| ((holding.topic_id, it), holding.since)),
            );
        }
        member.target = member.assigned.keys().copied().collect();
        member.revoke_by =
            (!member.revoked.is_empty()).then(|| now + member.profile.rebalance_timeout);
        member
    }
}
