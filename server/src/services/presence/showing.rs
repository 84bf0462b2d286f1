//! Showing such groups among those that have a coordinator, where their offsets are.

use std::collections::BTreeMap;

use corewood_wire::kafka::Str;
use corewood_wire::kafka::describe_groups::{DescribedGroup, DescribedGroupMember};
use corewood_wire::kafka::list_groups::ListedGroup;

use super::{Member, Presence, Role};
use crate::services::groups::Summary;

const PROTOCOL_TYPE: &str = "rocketmq";
const STATE: &str = "Stable";

impl Presence {
    /// Adds to `summaries`, which are of all groups that this node coordinates.
    pub(crate) async fn complete(&self, summaries: &mut Vec<Summary>) {
        let roll = self.roll(None).await;
        let groups = roll
            .chunk_by(|left, right| left.circle == right.circle)
            .map(|it| (&*it[0].circle.1, it.len()));
        let mut sizes = BTreeMap::from_iter(
            groups.filter(|it| self.groups.coordinator_of(it.0) == Some(self.me())),
        );
        let listed = |group| ListedGroup {
            group_id: Str::copied(group),
            protocol_type: PROTOCOL_TYPE.into(),
            group_state: STATE.into(),
            group_type: "classic".into(),
        };
        for summary in &mut *summaries {
            if let Some((group, members)) = sizes
                .remove_entry(&*summary.listed.group_id)
                .filter(|_| summary.members == 0)
            {
                (summary.listed, summary.members) = (listed(group), members);
            }
        }
        summaries.extend(sizes.into_iter().map(|(group, members)| Summary {
            listed: listed(group),
            offsets: Vec::new(),
            members,
        }));
    }

    /// Unless it has no such members.
    pub(crate) async fn describe(&self, group: &str) -> Option<DescribedGroup> {
        let roll = self.roll(Some((Role::Consumer, group.into()))).await;
        let describe = |member: &Member| DescribedGroupMember {
            member_id: Str::copied(&member.client),
            client_id: Str::copied(&member.client),
            client_host: format!("/{}", member.host).into(),
            group_instance_id: None,
            ..Default::default()
        };
        (!roll.is_empty()).then(|| DescribedGroup {
            group_id: Str::copied(group),
            group_state: STATE.into(),
            protocol_type: PROTOCOL_TYPE.into(),
            members: roll.iter().map(describe).collect(),
            ..Default::default()
        })
    }
}
