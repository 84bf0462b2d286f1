//! Finds a group's coordinator, and lists, describes and deletes groups.

use std::time::Duration;

use bytes::Bytes;
use corewood_wire::kafka::consumer_protocol::{Assignment, PROTOCOL_TYPE};
use corewood_wire::kafka::delete_groups::{DeleteGroupsRequest, DeleteGroupsResponse};
use corewood_wire::kafka::describe_groups::{
    DescribeGroupsRequest, DescribeGroupsResponse, DescribedGroup,
};
use corewood_wire::kafka::find_coordinator::FindCoordinatorRequest;
use corewood_wire::kafka::list_groups::{ListGroupsRequest, ListedGroup};
use corewood_wire::kafka::{ApiKey, DecodeError, ErrorCode, Request, Str, versioned};

use super::{Client, TopicPartition, address, only};
use crate::Error;
use crate::error::check;

/// The refusals that finding the coordinator again and a little time will cure.
const COORDINATOR_UNSETTLED: &[ErrorCode] = &[
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
    ErrorCode::NOT_COORDINATOR,
    ErrorCode::UNSTABLE_OFFSET_COMMIT,
];

/// A group as its coordinator sees it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Group {
    /// Kafka's word for it, such as `Stable` or `Empty`.
    pub state: Str,
    /// What its members speak, such as `consumer` or `rocketmq`. Empty if it has never had any.
    pub protocol_type: Str,
    /// Empty unless the members have agreed on one.
    pub assignor: Str,
    /// Queues and consumer groups have their names from one set.
    pub is_queue: bool,
    pub members: Vec<GroupMember>,
}

/// One member of a [`Group`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GroupMember {
    pub id: Str,
    pub instance_id: Option<Str>,
    pub client_id: Str,
    pub host: Str,
    /// Empty during a rebalance, and for members that are not consumers.
    pub partitions: Vec<TopicPartition>,
}

impl Client {
    /// The groups of every broker, in order of name.
    pub async fn groups(&mut self) -> Result<Vec<ListedGroup>, Error> {
        self.metadata(Some(&[])).await?;
        let (mut groups, mut backoff) = (Vec::new(), self.backoff());
        for address in self.brokers.clone().values() {
            loop {
                let response = self.call_at(address, &ListGroupsRequest::default()).await?;
                match check(response.error_code, None, format_args!("list groups")) {
                    Ok(()) => break groups.extend(response.groups),
                    Err(error) => backoff.pause_or_fail(error, COORDINATOR_UNSETTLED).await?,
                }
            }
        }
        groups.sort_by(|one, other| one.group_id.cmp(&other.group_id));
        Ok(groups)
    }

    /// Fails with `GROUP_ID_NOT_FOUND` if there is no such group.
    pub async fn group(&mut self, name: &str) -> Result<Group, Error> {
        let request = DescribeGroupsRequest {
            groups: vec![Str::copied(name)],
            include_authorized_operations: false,
        };
        let outcome = |response: DescribeGroupsResponse| {
            let found = only(response.groups, ApiKey::DescribeGroups)?;
            let code = match found.error_code {
                // How versions before 6 say it.
                ErrorCode::NONE if found.group_state == "Dead" => ErrorCode::GROUP_ID_NOT_FOUND,
                code => code,
            };
            let action = format_args!("find group {name}");
            check(code, found.error_message.as_deref(), action)?;
            Ok(Group::new(found))
        };
        self.call_coordinator(name, &request, Duration::ZERO, outcome)
            .await
    }

    /// Deletes a group that has no members, and its offsets.
    pub async fn delete_group(&mut self, name: &str) -> Result<(), Error> {
        let request = DeleteGroupsRequest {
            groups_names: vec![Str::copied(name)],
        };
        let outcome = |response: DeleteGroupsResponse| {
            let code = only(response.results, ApiKey::DeleteGroups)?.error_code;
            check(code, None, format_args!("delete group {name}"))
        };
        self.call_coordinator(name, &request, Duration::ZERO, outcome)
            .await
    }

    /// Sends `request` to a group's coordinator, which may take `hold` longer than usual, and gives
    /// what `outcome` makes of the response. Follows the coordinator if it has moved.
    pub(crate) async fn call_coordinator<R: Request, T>(
        &mut self,
        group: &str,
        request: &R,
        hold: Duration,
        outcome: impl Fn(R::Response) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut backoff = self.backoff();
        loop {
            let response = async {
                let address = self.coordinator(group).await?;
                self.call_held(&address, request, hold).await
            };
            match response.await.and_then(&outcome) {
                Ok(value) => return Ok(value),
                Err(error) => {
                    self.coordinators.remove(group);
                    backoff.pause_or_fail(error, COORDINATOR_UNSETTLED).await?;
                }
            }
        }
    }

    async fn coordinator(&mut self, group: &str) -> Result<String, Error> {
        if let Some(address) = self.coordinators.get(group) {
            return Ok(address.clone());
        }
        // Each version has the one key or the list, and leaves the other at its default.
        let request = FindCoordinatorRequest {
            key: Str::copied(group),
            coordinator_keys: vec![Str::copied(group)],
            ..Default::default()
        };
        let response = self.call(&request).await?;
        let action = format_args!("find the coordinator of group {group}");
        let message = response.error_message.as_deref();
        check(response.error_code, message, action)?;
        let address = match response.coordinators.first() {
            None => address(&response.host, response.port),
            Some(found) => {
                check(found.error_code, found.error_message.as_deref(), action)?;
                address(&found.host, found.port)
            }
        };
        self.coordinators.insert(request.key, address.clone());
        Ok(address)
    }
}

impl Group {
    fn new(described: DescribedGroup) -> Self {
        let has_consumers = described.protocol_type == PROTOCOL_TYPE;
        let members = described.members.into_iter().map(|member| GroupMember {
            // One member's odd bytes should not hide the rest of the group.
            partitions: match assigned_partitions(&member.member_assignment) {
                Ok(partitions) if has_consumers => partitions,
                _ => Vec::new(),
            },
            id: member.member_id,
            instance_id: member.group_instance_id,
            client_id: member.client_id,
            host: member.client_host,
        });
        let mut members: Vec<_> = members.collect();
        members.sort_by(|one, other| one.id.cmp(&other.id));
        Self {
            state: described.group_state,
            protocol_type: described.protocol_type,
            assignor: described.protocol_data,
            is_queue: false,
            members,
        }
    }
}

/// The partitions in a consumer's assignment. A member that the leader left out gets no bytes.
pub(crate) fn assigned_partitions(assignment: &Bytes) -> Result<Vec<TopicPartition>, DecodeError> {
    if assignment.is_empty() {
        return Ok(Vec::new());
    }
    let topics = versioned::decode::<Assignment>(assignment)?.assigned_partitions;
    let partitions = topics.iter().flat_map(|of| {
        let indexes = of.partitions.iter();
        indexes.map(|&index| TopicPartition::new(&of.topic, index))
    });
    Ok(partitions.collect())
}
