//! A **team**: a group whose partitions the server assigns (`group.protocol=consumer`).
//!
//! Each change of members, subscriptions or topics begins an epoch, with a **target** for every
//! member. Each member comes to its target by itself, heartbeat by heartbeat: it gives up what it
//! loses, enters the epoch, and gains each partition once its last owner has let go.
//!
//! A **shared** team is a share group. Each of its members has every partition of its topics as its
//! target, and comes to that at once.
//!
//! A member is told nothing that is not durable. Targets are not stored: a new coordinator begins an
//! epoch, and starts from what the members hold.

mod assignors;
mod describe;
mod heartbeat;
mod interest;
mod member;
mod shared;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Instant;

use assignors::{Assignor, Bid};
use corewood_wire::TopicId;
use corewood_wire::kafka::Str;
use corewood_wire::kafka::offsets_log::{TeamValue, TeammateValue};
pub(crate) use heartbeat::Beat;
pub(super) use heartbeat::Told;
use interest::Interest;
use member::Member;

use super::memory::{PARTITION_BYTES, TEAM_BYTES};
use super::{Step, Topics, earlier};

type Partition = (TopicId, i32);

#[derive(Debug, Default)]
pub(super) struct Team {
    pub is_shared: bool,
    epoch: i32,
    members: BTreeMap<Str, Box<Member>>,
    /// The member id of each static member.
    instances: HashMap<Str, Str>,
    /// All that members hold, or have yet to give up.
    taken: HashSet<Partition>,
    interest: Interest,
    /// It has been loaded, and has had no assignment since. Until then it does not know its topics.
    is_restoring: bool,
    /// There was no memory for some of its partitions, so it looks again with each heartbeat.
    is_short: bool,
    /// The topics that the targets divide, with their ids and their numbers of partitions.
    topics: BTreeMap<Str, (TopicId, i32)>,
    /// Of the catalog, when `topics` were last held against it.
    shape: Option<u64>,
    assignor: Assignor,
    members_bytes: usize,
    partitions_bytes: usize,
    /// No member is overdue much before this.
    next_check: Option<Instant>,
}

impl Team {
    /// `members` are in the order of their records. If a write has failed, two of them may claim one
    /// partition, and then the later has it.
    pub(super) fn restore(
        stored: &TeamValue,
        members: Vec<(Str, TeammateValue)>,
        step: &Step<'_>,
    ) -> Self {
        let mut team = Self {
            epoch: stored.epoch,
            is_shared: stored.is_shared,
            ..Self::default()
        };
        for (id, record) in members.into_iter().rev() {
            let mut member = Member::restore(&record, step);
            member.keep_only(|partition| team.is_shared || !team.taken.contains(partition));
            let instance = member.profile.instance_id.as_ref();
            if instance.is_none_or(|it| !team.instances.contains_key(it)) {
                team.epoch = team.epoch.max(member.epoch);
                team.insert(Str::copied(&id), Box::new(member), step.now.instant);
            }
        }
        if !team.is_empty() {
            team.is_restoring = true;
            team.review(true, step);
        }
        team
    }

    /// What Kafka calls its type and its protocol.
    pub(super) fn kind(&self) -> &'static str {
        if self.is_shared { "share" } else { "consumer" }
    }

    fn assignor_name(&self) -> &'static str {
        if self.is_shared {
            "simple"
        } else {
            self.assignor.name()
        }
    }

    pub(super) fn len(&self) -> usize {
        self.members.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(super) fn bytes(&self) -> usize {
        TEAM_BYTES + self.members_bytes + self.partitions_bytes + self.interest.bytes()
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        earlier(self.next_check, self.interest.deadline())
    }

    /// Whether its patterns may match more than [`Self::topic_names`] has.
    pub(super) fn is_searching(&self) -> bool {
        self.interest.deadline().is_some()
    }

    /// The topics that its members read.
    pub(super) fn topic_names(&self) -> impl Iterator<Item = &Str> {
        self.topics.keys()
    }

    fn insert(&mut self, id: Str, member: Box<Member>, now: Instant) {
        self.taken.extend(member.holdings());
        let instance = member.profile.instance_id.clone();
        self.instances.extend(instance.map(|it| (it, id.clone())));
        self.interest.add(&member.profile, now);
        self.members_bytes += id.len() + member.profile.bytes();
        self.next_check = earlier(self.next_check, Some(member.due()));
        self.members.insert(id, member);
    }

    fn remove(&mut self, id: &str) -> Option<Box<Member>> {
        let member = self.members.remove(id)?;
        for partition in member.holdings() {
            self.taken.remove(&partition);
        }
        if let Some(instance) = &member.profile.instance_id {
            self.instances.remove(instance);
        }
        self.interest.subtract(&member.profile);
        self.members_bytes -= id.len() + member.profile.bytes();
        Some(member)
    }

    /// Begins an epoch if the members `have_changed`, or else if the topics have.
    fn review(&mut self, have_changed: bool, step: &Step<'_>) {
        let is_news = self.interest.follow(step.topics, step.now.instant);
        if self.is_restoring && self.interest.is_incomplete() {
            return;
        }
        let was_restoring = std::mem::take(&mut self.is_restoring);
        let (have_changed, shape) = (have_changed || was_restoring, Some(step.topics.shape()));
        let has_new_shape = std::mem::replace(&mut self.shape, shape) != shape;
        if !have_changed && !is_news && !has_new_shape && !self.is_short {
            return;
        }
        let wanted = self
            .members
            .values()
            .flat_map(|it| self.interest.topics_of(&it.profile));
        let find = |name: &Str| Some((name.clone(), step.topics.find(name)?));
        let mut topics =
            BTreeMap::from_iter(BTreeSet::from_iter(wanted).into_iter().filter_map(find));
        let growth = self
            .bytes_for(&topics)
            .saturating_sub(self.bytes_for(&self.topics));
        let was_short = std::mem::replace(
            &mut self.is_short,
            !was_restoring && !step.memory.has_room(growth),
        );
        if self.is_short {
            if !was_short {
                tracing::warn!(
                    "a group gets no new partitions, as groups have used up their memory"
                );
            }
            topics.retain(|name, (id, count)| match self.topics.get(name) {
                Some(old) if old.0 == *id => {
                    *count = old.1;
                    true
                }
                _ => false,
            });
        }
        if have_changed || is_news || topics != self.topics {
            self.topics = topics;
            self.assign();
        }
    }

    fn assign(&mut self) {
        // Epoch 0 stands for a wish to join.
        self.epoch = self.epoch.checked_add(1).unwrap_or(1);
        self.assignor = Assignor::elect(self.members.values().map(|it| it.profile.assignor));
        let mut members = Vec::from_iter(self.members.iter_mut());
        // A static member keeps its place in line when it gets a new id.
        members
            .sort_by_cached_key(|(id, it)| it.profile.instance_id.clone().unwrap_or((*id).clone()));
        let bid = |(_, member): &mut (&Str, &mut Box<Member>)| {
            let names = self.interest.topics_of(&member.profile);
            Bid {
                topics: names
                    .filter_map(|name| self.topics.get(name).copied())
                    .collect(),
                target: std::mem::take(&mut member.target),
            }
        };
        let mut bids = Vec::from_iter(members.iter_mut().map(bid));
        match self.is_shared {
            true => bids.iter_mut().for_each(Bid::take_all),
            false => self.assignor.assign(&mut bids),
        }

        for ((_, member), bid) in members.into_iter().zip(bids) {
            member.target = bid.target;
        }
        self.partitions_bytes = self.bytes_for(&self.topics);
    }

    fn bytes_for(&self, topics: &BTreeMap<Str, (TopicId, i32)>) -> usize {
        let copies = if self.is_shared {
            self.members.len()
        } else {
            1
        };
        copies
            * topics
                .values()
                .map(|it| partitions_bytes(it.1))
                .sum::<usize>()
    }
    /// What the topics among `names` that are new to it would add.
    fn bytes_to_divide(&self, names: &BTreeSet<Str>, topics: &dyn Topics) -> usize {
        let new = names
            .iter()
            .filter(|name| self.is_shared || !self.topics.contains_key(*name));
        new.filter_map(|name| topics.find(name))
            .map(|it| partitions_bytes(it.1))
            .sum()
    }
}

fn partitions_bytes(count: i32) -> usize {
    (count as usize + 1) * PARTITION_BYTES
}

/// The runs of `partitions` that share a topic.
fn by_topic<'a>(partitions: impl IntoIterator<Item = &'a Partition>) -> Vec<(TopicId, Vec<i32>)> {
    let mut runs: Vec<(TopicId, Vec<i32>)> = Vec::new();
    for &(topic, index) in partitions {
        match runs.last_mut() {
            Some(run) if run.0 == topic => run.1.push(index),
            _ => runs.push((topic, vec![index])),
        }
    }
    runs
}
