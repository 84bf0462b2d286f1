//! What a team looks like: to ConsumerGroupDescribe, and to tools that know only DescribeGroups.

use corewood_wire::kafka::consumer_group_describe::{self as shown, DescribedGroup};
use corewood_wire::kafka::describe_groups::DescribedGroupMember;
use corewood_wire::kafka::{Str, consumer_protocol, versioned};

use super::super::{Coordinator, Topics, World};
use super::member::Member;
use super::{Partition, Team, by_topic};

/// Kafka's number for a member that speaks this protocol.
const MEMBER_TYPE: i8 = 1;

/// Those of deleted topics are left out.
fn show<'a>(
    partitions: impl IntoIterator<Item = &'a Partition>,
    topics: &dyn Topics,
) -> shown::Assignment {
    let name = |(topic_id, partitions)| {
        let topic_name = Str::copied(topics.name(topic_id)?);
        Some(shown::TopicPartitions {
            topic_id,
            topic_name,
            partitions,
        })
    };
    let topic_partitions = by_topic(partitions).into_iter().filter_map(name).collect();
    shown::Assignment { topic_partitions }
}

impl Coordinator {
    pub(crate) fn describe_team(
        &self,
        id: &str,
        is_shared: bool,
        World { topics, .. }: World<'_>,
    ) -> Option<DescribedGroup> {
        let group = self.groups.get(id)?;
        let team = group.team.as_ref().filter(|it| it.is_shared == is_shared)?;
        let member = |(id, member): (&Str, &Member)| shown::Member {
            member_id: id.clone(),
            instance_id: member.profile.instance_id.clone(),
            rack_id: member.profile.rack_id.clone(),
            member_epoch: member.epoch,
            client_id: member.profile.client_id.clone(),
            client_host: member.profile.client_host.clone(),
            subscribed_topic_names: member.profile.topics.iter().cloned().collect(),
            subscribed_topic_regex: Some(
                member
                    .profile
                    .pattern
                    .as_ref()
                    .map(|it| it.0.clone())
                    .unwrap_or_default(),
            ),
            assignment: show(member.assigned.keys(), topics),
            target_assignment: show(&member.target, topics),
            member_type: MEMBER_TYPE,
        };
        Some(DescribedGroup {
            group_id: group.id.clone(),
            group_state: team.state().into(),
            group_epoch: team.epoch,
            assignment_epoch: team.epoch,
            assignor_name: team.assignor_name().into(),
            members: team
                .members
                .iter()
                .map(|(id, it)| member((id, it)))
                .collect(),
            ..Default::default()
        })
    }
}

impl Team {
    /// What Kafka calls it.
    pub(in super::super) fn state(&self) -> &'static str {
        match self
            .members
            .values()
            .all(|it| self.is_shared || it.has_arrived(self.epoch))
        {
            _ if self.is_empty() => "Empty",
            true => "Stable",
            false => "Reconciling",
        }
    }

    /// Its assignor, and its members as if they spoke the classic protocol.
    pub(in super::super) fn in_classic_form(&self) -> (Str, Vec<DescribedGroupMember>) {
        let names = self.topics.iter().map(|(name, (id, _))| (*id, name));
        let names = std::collections::HashMap::<_, _>::from_iter(names);
        let member = |(id, member): (&Str, &Member)| {
            let name = |(topic, partitions)| {
                let topic = Str::clone(names.get(&topic)?);
                Some(consumer_protocol::TopicPartitions { topic, partitions })
            };
            let assignment = consumer_protocol::Assignment {
                assigned_partitions: by_topic(member.assigned.keys())
                    .into_iter()
                    .filter_map(name)
                    .collect(),
                user_data: None,
            };
            let subscription = consumer_protocol::Subscription {
                topics: member.profile.topics.iter().cloned().collect(),
                ..Default::default()
            };
            DescribedGroupMember {
                member_id: id.clone(),
                group_instance_id: member.profile.instance_id.clone(),
                client_id: member.profile.client_id.clone(),
                client_host: member.profile.client_host.clone(),
                member_metadata: versioned::encode(0, &subscription),
                member_assignment: versioned::encode(0, &assignment),
            }
        };
        let members = self.members.iter().map(|(id, it)| member((id, it)));
        (self.assignor_name().into(), members.collect())
    }
}
