//! The rules of Kafka's group protocols, for the groups of one core. No I/O. The newer one is in
//! [`team`], and offsets are the same under both.
//!
//! Members change in memory first, and are stored when a generation has its assignment. Offsets
//! change in memory only when their records are durable, so nobody sees what a crash could undo.

mod commit;
mod describe;
mod expiry;
mod group;
mod join;
mod members;
mod memory;
mod offsets;
mod rebalance;
mod replay;
mod session;
mod staged;
mod sync;
mod team;
#[cfg(test)]
mod tests;
mod writes;

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use corewood_wire::ProducerId;
use corewood_wire::kafka::{ErrorCode, Str, offsets_log};
pub(crate) use describe::Summary;
use group::Group;
pub(crate) use join::Join;
use memory::Memory;
use replay::Replayed;
pub(crate) use staged::Stake;
pub(crate) use team::Beat;

use crate::services::machine::{
    Machine, Moment, Pending, Reply, Topics, World, Write, at_once, milliseconds,
};

/// What the operator decides.
#[derive(Debug, Clone)]
pub(crate) struct Rules {
    pub initial_rebalance_delay: Duration,
    pub session_timeouts: RangeInclusive<Duration>,
    pub team_heartbeat_interval: Duration,
    pub team_session_timeout: Duration,
    pub offset_retention: Duration,
    pub memory_bytes: usize,
}

/// What a group may use while it handles one event.
struct Step<'a> {
    now: Moment,
    topics: &'a dyn Topics,
    rules: &'a Rules,
    memory: &'a mut Memory,
    writes: &'a mut Vec<Write>,
    stakes: &'a mut BTreeSet<(ProducerId, Str)>,
}

#[derive(Debug)]
pub(crate) struct Coordinator {
    rules: Rules,
    groups: HashMap<Str, Box<Group>>,
    /// The next deadline of each group that has one.
    deadlines: BTreeSet<(Instant, Str)>,
    memory: Memory,
    writes: Vec<Write>,
    /// The groups in which each producer has staged offsets.
    stakes: BTreeSet<(ProducerId, Str)>,
}

impl Machine for Coordinator {
    const LOG: &'static str = offsets_log::TOPIC;
    type Replay = Replayed;

    fn adopt(&mut self, replay: Replayed, world: World<'_>) {
        for (id, stored) in replay.groups {
            self.with_group(&id, world, |group, step| group.restore(stored, step));
        }
    }

    fn take_writes(&mut self) -> Vec<Write> {
        std::mem::take(&mut self.writes)
    }

    fn written(&mut self, id: &str, outcome: Result<(), String>, world: World<'_>) {
        self.with_group(id, world, |group, step| {
            let outcome = outcome.map_err(|cause| {
                step.warn(format_args!("cannot store group {:?}: {cause}", group.id));
                ErrorCode::COORDINATOR_NOT_AVAILABLE
            });
            group.written(outcome, step);
        });
    }

    fn deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|(deadline, _)| *deadline)
    }

    fn wake(&mut self, world: World<'_>) -> bool {
        let first = self.deadlines.first();
        let Some((_, id)) = first.filter(|first| first.0 <= world.now.instant).cloned() else {
            return false;
        };
        self.with_group(&id, world, |group, step| {
            group.expire_sessions(step);
            group.enforce_phase_deadline(step);
            group.tend_team(step);
            group.sweep(step);
        });
        true
    }

    fn abandon(&mut self, has_moved: impl Fn(&str) -> bool) {
        self.stakes.retain(|(_, id)| !has_moved(id));
        for (id, group) in self.groups.extract_if(|id, _| has_moved(id)) {
            self.memory.used_bytes -= group.bytes();
            self.memory.unwritten_bytes -= group.unwritten_bytes();
            if let Some(deadline) = group.deadline() {
                self.deadlines.remove(&(deadline, id));
            }
        }
    }
}

impl Coordinator {
    pub(super) fn new(rules: Rules) -> Self {
        Self {
            groups: HashMap::new(),
            deadlines: BTreeSet::new(),
            memory: Memory::new(rules.memory_bytes),
            writes: Vec::new(),
            stakes: BTreeSet::new(),
            rules,
        }
    }

    /// Whether a request that would write may go to the group, if there is one, or must try again.
    fn check_writable(&self, id: &str) -> Result<(), ErrorCode> {
        let is_dying = self.groups.get(id).is_some_and(|group| group.is_dying());
        match is_dying || self.memory.is_congested() {
            true => Err(ErrorCode::COORDINATOR_NOT_AVAILABLE),
            false => Ok(()),
        }
    }

    /// Lets a group handle an event, and keeps the accounts and the deadlines in line with it. A
    /// group that does not exist is made for the occasion, and stays only if it gains something.
    fn with_group<T>(
        &mut self,
        id: &str,
        World { now, topics }: World<'_>,
        event: impl FnOnce(&mut Group, &mut Step<'_>) -> T,
    ) -> T {
        if !self.groups.contains_key(id) {
            let group = Box::new(Group::new(Str::copied(id), now.wall));
            self.memory.used_bytes += group.bytes();
            self.groups.insert(group.id.clone(), group);
        }
        let group = self.groups.get_mut(id).expect("it was just made");
        let (others_bytes, deadline) = (self.memory.used_bytes - group.bytes(), group.deadline());
        let mut step = Step {
            rules: &self.rules,
            memory: &mut self.memory,
            writes: &mut self.writes,
            stakes: &mut self.stakes,
            now,
            topics,
        };
        let outcome = event(group, &mut step);

        let stays = group.exists();
        let next_deadline = group.deadline().filter(|_| stays);
        self.memory.used_bytes = others_bytes + if stays { group.bytes() } else { 0 };
        if next_deadline != deadline {
            let entry = |deadline| (deadline, group.id.clone());
            if let Some(old) = deadline.map(entry) {
                self.deadlines.remove(&old);
            }
            self.deadlines.extend(next_deadline.map(entry));
        }
        if !stays {
            self.groups.remove(id);
        }
        outcome
    }
}

/// The earlier of two deadlines, either of which may be never.
fn earlier<T: Ord>(left: Option<T>, right: Option<T>) -> Option<T> {
    left.into_iter().chain(right).min()
}
