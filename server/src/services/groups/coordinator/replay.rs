//! From the records of the offsets log back to groups.
//!
//! Only the last record of each key counts, so it makes no difference what compaction has removed.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use corewood_wire::batch::{BatchHeader, Decision};

use corewood_wire::kafka::join_group::JoinGroupRequestProtocol as Protocol;
use corewood_wire::kafka::offsets_log::{Entry, GroupValue, TeamValue, TeammateValue};
use corewood_wire::kafka::{EntryError, Str};
use corewood_wire::{ProducerId, Timestamp};

use super::group::{Group, Phase};
use super::members::{Member, Profile};
use super::offsets::{Commit, Offsets};
use super::staged::Staged;
use super::team::Team;
use super::{Step, milliseconds};
use crate::services::machine::Replay;

/// What the records so far say of one group.
#[derive(Debug, Default)]
pub(super) struct Stored {
    members: Option<GroupValue>,
    team: Option<TeamValue>,
    /// Each with the number of its record.
    teammates: HashMap<Str, (u64, TeammateValue)>,
    teammate_records: u64,
    offsets: Offsets,
    staged: Staged,
    last_change: Timestamp,
}

#[derive(Debug, Default)]
pub(crate) struct Replayed {
    pub(super) groups: HashMap<Str, Stored>,
    /// The groups in which each producer has staged offsets.
    stakes: HashMap<ProducerId, HashSet<Str>>,
}

impl Replayed {
    /// Changes a group, which stays only if it then has something.
    fn change(&mut self, id: &Str, time: Timestamp, change: impl FnOnce(&mut Stored)) {
        let group = self.groups.entry(id.clone()).or_default();
        group.last_change = time;
        change(group);
        let has_members =
            group.members.is_some() || group.team.is_some() || !group.teammates.is_empty();
        if !has_members && group.offsets.is_empty() && group.staged.is_empty() {
            self.groups.remove(id);
        }
    }
}

impl Replay for Replayed {
    fn apply(
        &mut self,
        header: &BatchHeader,
        key: &Bytes,
        value: Option<&Bytes>,
    ) -> Result<(), EntryError> {
        let entry = Entry::decode(key, value)?;
        let (id, producer) = (entry.group().clone(), header.producer_id());
        if header.is_transactional() {
            self.stakes.entry(producer).or_default().insert(id.clone());
        }
        self.change(&id, header.max_timestamp(), |group| match entry {
            Entry::Offset(key, Some(value)) if header.is_transactional() => {
                group.staged.insert(producer, &key, Commit::from(&value));
            }
            Entry::Offset(key, value) => {
                group.staged.supersede(&key);
                match value {
                    Some(value) => group
                        .offsets
                        .insert(&key.topic, key.partition, (&value).into()),
                    None => group.offsets.remove(&key.topic, key.partition),
                }
            }
            // Should the end of a team have failed to be written, this shows it.
            Entry::Group(_, Some(members)) => (group.members, group.team) = (Some(members), None),
            Entry::Group(_, None) => group.members = None,
            Entry::Team(_, team) => group.team = team,
            Entry::Teammate(key, Some(value)) => {
                group.teammate_records += 1;
                group
                    .teammates
                    .insert(key.member_id, (group.teammate_records, *value));
            }
            Entry::Teammate(key, None) => drop(group.teammates.remove(&key.member_id)),
        });
        Ok(())
    }

    fn conclude(&mut self, header: &BatchHeader, body: &[u8]) {
        let (Some(decision), producer) = (Decision::of(header, body), header.producer_id()) else {
            return;
        };
        for id in self.stakes.remove(&producer).unwrap_or_default() {
            self.change(&id, header.max_timestamp(), |group| {
                for ((topic, partition), commit) in group.staged.conclude(producer, decision) {
                    group.offsets.insert(&topic, partition, commit);
                }
            });
        }
    }
}

impl Group {
    pub(super) fn restore(&mut self, stored: Stored, step: &mut Step<'_>) {
        (self.offsets, self.staged) = (stored.offsets, stored.staged);
        let producers = self.staged.producers();
        step.stakes
            .extend(producers.map(|it| (it, self.id.clone())));
        self.last_change = Some(stored.last_change);
        self.next_sweep = Some(step.now.instant);
        if let Some(record) = stored.team {
            let mut members = Vec::from_iter(stored.teammates);
            members.sort_by_key(|(_, (number, _))| *number);
            let members = members.into_iter().map(|(id, (_, record))| (id, record));
            let team = Team::restore(&record, members.collect(), step);
            self.phase = if team.is_empty() {
                Phase::Empty
            } else {
                Phase::Stable
            };
            (self.protocol_type, self.phase_began) = (team.kind().into(), record.state_timestamp);
            self.team = Some(Box::new(team));
        } else if let Some(members) = stored.members {
            self.restore_members(&members, step);
        }
    }

    /// Each member gets a whole session in which to find the server again.
    fn restore_members(&mut self, stored: &GroupValue, step: &Step<'_>) {
        self.protocol_type = Str::copied(&stored.protocol_type);
        self.generation = stored.generation;
        self.protocol = stored.protocol.as_deref().map(Str::copied);
        self.leader = stored.leader.as_deref().map(Str::copied);
        self.phase_began = stored.state_timestamp;
        for member in &stored.members {
            let profile = Profile {
                instance_id: member.group_instance_id.as_deref().map(Str::copied),
                client_id: Str::copied(&member.client_id),
                client_host: Str::copied(&member.client_host),
                session_timeout: milliseconds(member.session_timeout_ms),
                rebalance_timeout: milliseconds(member.rebalance_timeout_ms),
                protocols: vec![Protocol {
                    name: self.protocol.clone().unwrap_or_default(),
                    metadata: Bytes::copy_from_slice(&member.subscription),
                }],
            };
            let restored = Member {
                assignment: Bytes::copy_from_slice(&member.assignment),
                ..Member::new(profile, step.now.instant)
            };
            self.members
                .insert(Str::copied(&member.member_id), restored);
            self.phase = Phase::Stable;
        }
    }
}
