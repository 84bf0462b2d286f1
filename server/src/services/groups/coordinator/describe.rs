//! The requests that only look: OffsetFetch, DescribeGroups and ListGroups.

use std::collections::HashSet;

use bytes::Bytes;
use corewood_storage::LogId;
use corewood_wire::Offset;
use corewood_wire::kafka::describe_groups::{DescribedGroup, DescribedGroupMember};
use corewood_wire::kafka::list_groups::ListedGroup;
use corewood_wire::kafka::offset_fetch::{
    OffsetFetchRequestTopics, OffsetFetchResponsePartitions, OffsetFetchResponseTopics,
};
use corewood_wire::kafka::{ErrorCode, Str};

use super::group::{Group, Phase};
use super::members::Member;
use super::offsets::Commit;
use super::{Coordinator, World};

#[derive(Debug)]
pub(crate) struct Summary {
    pub listed: ListedGroup,
    pub members: usize,
    pub offsets: Vec<(LogId, Offset)>,
}

fn show(partition_index: i32, commit: Option<&Commit>) -> OffsetFetchResponsePartitions {
    let mut shown = OffsetFetchResponsePartitions {
        partition_index,
        committed_offset: Offset::NONE,
        ..Default::default()
    };
    if let Some(commit) = commit {
        shown.committed_offset = commit.offset;
        shown.committed_leader_epoch = commit.leader_epoch;
        shown.metadata = Some(Str::copied(&commit.metadata));
    }
    shown
}

impl Coordinator {
    /// The offsets of a group in the `wanted` partitions, or else all that it has.
    pub(crate) fn fetch(
        &self,
        id: &str,
        wanted: Option<&[OffsetFetchRequestTopics]>,
        World { topics, .. }: World<'_>,
    ) -> Vec<OffsetFetchResponseTopics> {
        let offsets = self.groups.get(id).map(|group| &group.offsets);
        let Some(wanted) = wanted else {
            let all = offsets.iter().flat_map(|offsets| offsets.iter());
            let all = all.filter(|(topic, partition, it)| it.applies(topic, *partition, topics));
            let by_topic = |run: &[(&str, i32, &Commit)]| OffsetFetchResponseTopics {
                name: Str::copied(run[0].0),
                partitions: run.iter().map(|it| show(it.1, Some(it.2))).collect(),
            };
            let all = Vec::from_iter(all);
            return all.chunk_by(|a, b| a.0 == b.0).map(by_topic).collect();
        };
        // Four bytes of a request could otherwise ask for the same metadata again and again.
        let mut seen = HashSet::new();
        let mut answers = Vec::new();
        for topic in wanted {
            let name = &topic.name;
            let find = |&partition: &i32| {
                let commit = offsets.and_then(|offsets| offsets.get(name, partition));
                let commit = commit.filter(|commit| commit.applies(name, partition, topics));
                let is_repeat = commit.is_some() && !seen.insert((name, partition));
                (!is_repeat).then(|| show(partition, commit))
            };
            answers.push(OffsetFetchResponseTopics {
                name: name.clone(),
                partitions: topic.partition_indexes.iter().filter_map(find).collect(),
            });
        }
        answers
    }

    /// Withholds those of `offsets` that a transaction may be about to change.
    pub(crate) fn withhold_unstable(&self, id: &str, offsets: &mut [OffsetFetchResponseTopics]) {
        let Some(staged) = self.groups.get(id).map(|group| &group.staged) else {
            return;
        };
        for OffsetFetchResponseTopics { name, partitions } in offsets {
            for shown in partitions
                .iter_mut()
                .filter(|it| staged.has(name, it.partition_index))
            {
                *shown = show(shown.partition_index, None);
                shown.error_code = ErrorCode::UNSTABLE_OFFSET_COMMIT;
            }
        }
    }

    /// A share group is not found, or a client would take it for a consumer group.
    pub(crate) fn describe(&self, id: &str) -> Option<DescribedGroup> {
        let group = self.groups.get(id).filter(|group| !group.is_shared());
        group.map(|group| group.describe())
    }

    /// Without their offsets.
    pub(crate) fn list(&self) -> Vec<Summary> {
        self.groups
            .values()
            .map(|group| group.summary(Vec::new()))
            .collect()
    }

    pub(crate) fn summaries(&self, World { topics, .. }: World<'_>) -> Vec<Summary> {
        let summary = |group: &Group| {
            let offsets = group
                .offsets
                .iter()
                .filter(|(topic, partition, it)| it.applies(topic, *partition, topics));
            group.summary(
                offsets
                    .map(|(_, partition, it)| {
                        (
                            LogId {
                                topic: it.topic_id,
                                partition,
                            },
                            it.offset,
                        )
                    })
                    .collect(),
            )
        };
        self.groups.values().map(|group| summary(group)).collect()
    }
}

impl Group {
    fn summary(&self, offsets: Vec<(LogId, Offset)>) -> Summary {
        let members = self.team.as_ref().map_or(self.members.len(), |it| it.len());
        Summary {
            listed: self.listed(),
            members,
            offsets,
        }
    }

    fn listed(&self) -> ListedGroup {
        ListedGroup {
            group_id: self.id.clone(),
            protocol_type: self.protocol_type.clone(),
            group_state: self.state().into(),
            group_type: self.team.as_ref().map_or("classic", |it| it.kind()).into(),
        }
    }
    fn state(&self) -> &'static str {
        self.team
            .as_ref()
            .map_or(self.phase.name(), |team| team.state())
    }

    /// What members want and have is shown only while it is settled.
    fn describe(&self) -> DescribedGroup {
        let protocol = self.protocol.as_ref();
        let protocol = protocol.filter(|_| self.phase == Phase::Stable);
        let member = |(id, member): (&Str, &Member)| DescribedGroupMember {
            member_id: id.clone(),
            group_instance_id: member.profile.instance_id.clone(),
            client_id: member.profile.client_id.clone(),
            client_host: member.profile.client_host.clone(),
            member_metadata: member.profile.metadata(protocol),
            member_assignment: protocol.map_or_else(Bytes::new, |_| member.assignment.clone()),
        };
        let (protocol_data, members) = match &self.team {
            Some(team) => team.in_classic_form(),
            None => (
                protocol.cloned().unwrap_or_default(),
                self.members.iter().map(member).collect(),
            ),
        };
        DescribedGroup {
            group_id: self.id.clone(),
            group_state: self.state().into(),
            protocol_type: self.protocol_type.clone(),
            protocol_data,
            members,
            ..Default::default()
        }
    }
}
