//! The end of offsets and groups: by age, with their topic, or by DeleteGroups.

use std::collections::HashSet;
use std::time::Duration;

use corewood_wire::Timestamp;
use corewood_wire::kafka::consumer_protocol::{PROTOCOL_TYPE, Subscription};
use corewood_wire::kafka::{ErrorCode, Str, versioned};

use super::group::{Group, Phase};
use super::offsets::Commit;
use super::writes::{Draft, Sequel};
use super::{Coordinator, Pending, Reply, Step, World, at_once, earlier, milliseconds};

/// How long a group with neither members nor offsets can still be seen, unless offsets are kept
/// for less. It is also how late an offset may expire, so that many share one sweep.
const GRACE: Duration = Duration::from_secs(10 * 60);
/// A sweep is planned no further ahead than this, in case the wall clock is set meanwhile.
const SWEEP_WAIT_MAX: Duration = Duration::from_secs(24 * 60 * 60);
const RETRY_WAIT: Duration = Duration::from_secs(10);
/// Each tombstone repeats the group's name, so they are written a few at a time.
const TOMBSTONE_BYTES_MAX: usize = 256 << 10;

/// A group that is being deleted takes no members or offsets.
#[derive(Debug)]
pub(super) struct Death {
    /// `None` if nobody asked for it.
    reply: Option<Reply<ErrorCode>>,
}

/// The topics that a group's members read, or `None` if we cannot tell.
pub(super) struct Subscriptions(Option<HashSet<Str>>);

impl Subscriptions {
    pub(super) fn may_include(&self, topic: &str) -> bool {
        self.0.as_ref().is_none_or(|topics| topics.contains(topic))
    }
}

fn after(time: Timestamp, wait: Duration) -> Timestamp {
    Timestamp(time.0.saturating_add(wait.as_millis() as i64))
}

impl Coordinator {
    pub(crate) fn delete(&mut self, id: &str, world: World<'_>) -> Pending<ErrorCode> {
        match self.groups.get(id) {
            None => at_once(ErrorCode::GROUP_ID_NOT_FOUND),
            Some(group) if group.phase != Phase::Empty => at_once(ErrorCode::NON_EMPTY_GROUP),
            Some(group) if group.is_in_transaction() => at_once(ErrorCode::NON_EMPTY_GROUP),
            Some(group) if group.is_dying() => at_once(ErrorCode::COORDINATOR_NOT_AVAILABLE),
            Some(_) => {
                let (reply, pending) = Reply::new();
                self.with_group(id, world, |group, step| group.die(Some(reply), step));
                pending
            }
        }
    }

    /// Has the offsets of topics that no longer exist swept away. Nobody can see them meanwhile.
    pub(crate) fn topics_deleted(&mut self, world: World<'_>) {
        let is_affected = |group: &Group| {
            let mut offsets = group.offsets.iter();
            offsets.any(|(topic, partition, it)| !it.applies(topic, partition, world.topics))
        };
        let affected = self.groups.values().filter(|group| is_affected(group));
        for id in Vec::from_iter(affected.map(|group| group.id.clone())) {
            self.with_group(&id, world, |group, step| {
                group.next_sweep = Some(step.now.instant);
            });
        }
    }
}

impl Group {
    fn is_searching(&self) -> bool {
        self.team.as_ref().is_some_and(|team| team.is_searching())
    }

    pub(super) fn subscriptions(&self) -> Subscriptions {
        if self.is_searching() {
            return Subscriptions(None);
        }
        let of_team = self.team.iter().flat_map(|team| team.topic_names());
        let mut topics = HashSet::from_iter(of_team.cloned());
        for (_, member) in self.members.iter() {
            let metadata = member.profile.metadata(self.protocol.as_ref());
            match versioned::decode::<Subscription>(&metadata) {
                Ok(it) if self.protocol_type == PROTOCOL_TYPE => topics.extend(it.topics),
                _ => return Subscriptions(None),
            }
        }
        Subscriptions(Some(topics))
    }

    /// When `commit` expires, should no member be reading its topic then.
    fn expiry(&self, commit: &Commit, step: &Step<'_>) -> Timestamp {
        let has_emptied = self.phase == Phase::Empty && !self.protocol_type.is_empty();
        let unused_since = match has_emptied {
            true => commit.time.max(self.phase_began),
            false => commit.time,
        };
        match commit.expiry {
            Timestamp::NONE => after(unused_since, step.rules.offset_retention),
            chosen => chosen,
        }
    }

    fn plan_sweep(&mut self, time: Timestamp, step: &Step<'_>) {
        let wait = milliseconds(time.0.saturating_sub(step.now.wall.0)).min(SWEEP_WAIT_MAX);
        self.next_sweep = earlier(self.next_sweep, Some(step.now.instant + wait));
    }

    pub(super) fn plan_sweep_for(&mut self, key: (&str, i32), commit: &Commit, step: &Step<'_>) {
        match commit.applies(key.0, key.1, step.topics) {
            true => self.plan_sweep(self.expiry(commit, step), step),
            false => self.plan_sweep(step.now.wall, step),
        }
    }

    /// If it is time, removes the offsets that have expired, or the group if it has nothing left.
    pub(super) fn sweep(&mut self, step: &mut Step<'_>) {
        let now = step.now;
        let is_due = |sweep: &mut _| *sweep <= now.instant && self.in_flight.is_empty();
        // A share group has its cursors for as long as it is not deleted.
        if self.next_sweep.take_if(is_due).is_none() || self.is_shared() {
            return;
        }
        let grace = GRACE.min(step.rules.offset_retention);
        // A tombstone would take back an offset that is staged, or whose topic is yet to be found.
        if self.is_in_transaction() || self.is_searching() {
            return self.plan_sweep(after(now.wall, grace.min(RETRY_WAIT)), step);
        }
        if let (Phase::Empty, true, Some(last_change)) =
            (self.phase, self.offsets.is_empty(), self.last_change)
        {
            return match after(last_change, grace) {
                end if end > now.wall => self.plan_sweep(end, step),
                _ if self.members.has_promises() => self.plan_sweep(after(now.wall, grace), step),
                _ => self.die(None, step),
            };
        }

        // In a rebalance the subscriptions are in doubt. A sweep follows its end.
        let subscriptions = match self.phase {
            Phase::Empty | Phase::Stable => self.subscriptions(),
            _ => Subscriptions(None),
        };
        let (mut draft, mut next) = (Draft::default(), None);
        for (topic, partition, commit) in self.offsets.iter() {
            let expiry = match commit.applies(topic, partition, step.topics) {
                true if subscriptions.may_include(topic) => continue,
                true => self.expiry(commit, step),
                false => now.wall,
            };
            if expiry > now.wall {
                next = earlier(next, Some(expiry));
            } else if draft.bytes < TOMBSTONE_BYTES_MAX {
                draft.push_offset(&self.id, (Str::copied(topic), partition), None);
            } else {
                break;
            }
        }
        if !draft.entries.is_empty() {
            self.write(draft, Sequel::Sweep, step);
        } else if let Some(next) = next {
            self.plan_sweep(next.max(after(now.wall, grace)), step);
        }
    }

    pub(super) fn finish_sweep(&mut self, stored: Result<(), ErrorCode>, step: &Step<'_>) {
        let wait = stored.map_or(RETRY_WAIT, |()| Duration::ZERO);
        self.next_sweep = Some(step.now.instant + wait);
    }

    fn die(&mut self, reply: Option<Reply<ErrorCode>>, step: &mut Step<'_>) {
        self.death = Some(Death { reply });
        self.bury(step);
    }

    /// Writes the next tombstones of a dying group, once it is known which offsets it has.
    pub(super) fn bury(&mut self, step: &mut Step<'_>) {
        if !self.is_dying() || !self.in_flight.is_empty() {
            return;
        }
        let mut draft = Draft::default();
        let is_last = self.offsets.iter().all(|(topic, partition, _)| {
            draft.push_offset(&self.id, (Str::copied(topic), partition), None);
            draft.bytes < TOMBSTONE_BYTES_MAX
        });
        if is_last {
            draft.push_group(&self.id, None);
            if self.team.is_some() {
                draft.push_end_of_team(&self.id);
            }
        }
        self.write(draft, Sequel::Burial { is_last }, step);
    }

    pub(super) fn finish_burial(
        &mut self,
        is_last: bool,
        stored: Result<(), ErrorCode>,
        step: &Step<'_>,
    ) {
        if stored.is_ok() && !is_last {
            return;
        }
        if let Some(reply) = self.death.take().and_then(|death| death.reply) {
            reply.send(stored.err().unwrap_or_default());
        }
        match stored {
            Ok(()) => *self = Self::new(self.id.clone(), step.now.wall),
            Err(_) => self.finish_sweep(stored, step),
        }
    }
}
