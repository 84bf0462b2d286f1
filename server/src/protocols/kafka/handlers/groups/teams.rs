//! The heartbeats and descriptions of groups whose partitions the server assigns: those of the
//! consumer protocol, and share groups.

use corewood_wire::access::Operation;
use corewood_wire::kafka::consumer_group_describe::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DescribedGroup, Member,
};
use corewood_wire::kafka::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, JOIN, OWN_ID_VERSION_MIN,
};
use corewood_wire::kafka::share_group_describe::{
    self as shared, ShareGroupDescribeRequest, ShareGroupDescribeResponse,
};
use corewood_wire::kafka::share_group_heartbeat::{
    ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse,
};
use corewood_wire::kafka::{ApiKey, ErrorCode, RequestHeader, Str};
use uuid::Uuid;

use super::{ask, perform};
use crate::protocols::kafka::handlers::{Call, distinct};
use crate::services::access::On;
use crate::services::groups::Beat;

pub(crate) async fn heartbeat(
    call @ Call { version, .. }: Call<'_>,
    mut request: ConsumerGroupHeartbeatRequest,
    header: &RequestHeader,
) -> ConsumerGroupHeartbeatResponse {
    if version < OWN_ID_VERSION_MIN && request.member_epoch == JOIN && request.member_id.is_empty()
    {
        request.member_id = Uuid::new_v4().to_string().into();
    }
    let group = request.group_id.clone();
    let beat = Beat {
        client_id: header.client_id.clone().unwrap_or_default(),
        client_host: call.host(),
        rights: call.visitor.rights().clone(),
        is_shared: header.api_key == ApiKey::ShareGroupHeartbeat,
        request,
    };
    let outcome = async {
        call.require(Operation::Read, On::Group(&group))?;
        let mut topics = beat.request.subscribed_topic_names.iter().flatten();
        topics.try_for_each(|it| call.require(Operation::Describe, On::Topic(it)))?;
        perform(call, Operation::Read, &group, move |it, world| {
            it.beat(&beat, world)
        })
        .await
    };
    outcome
        .await
        .unwrap_or_else(|error_code| ConsumerGroupHeartbeatResponse {
            error_code,
            ..Default::default()
        })
}

pub(crate) async fn share_heartbeat(
    call: Call<'_>,
    request: ShareGroupHeartbeatRequest,
    header: &RequestHeader,
) -> ShareGroupHeartbeatResponse {
    let request = ConsumerGroupHeartbeatRequest {
        group_id: request.group_id,
        member_id: request.member_id,
        member_epoch: request.member_epoch,
        rack_id: request.rack_id,
        subscribed_topic_names: request.subscribed_topic_names,
        ..Default::default()
    };
    let answer = heartbeat(call, request, header).await;
    ShareGroupHeartbeatResponse {
        error_code: answer.error_code,
        error_message: answer.error_message,
        member_id: answer.member_id,
        member_epoch: answer.member_epoch,
        heartbeat_interval_ms: answer.heartbeat_interval_ms,
        assignment: answer.assignment,
        ..Default::default()
    }
}

/// As with Kafka, a description is only for those who may know of all that is assigned.
fn check_topics(call: Call<'_>, group: DescribedGroup) -> Result<DescribedGroup, ErrorCode> {
    for member in &group.members {
        let assigned = [&member.assignment, &member.target_assignment]
            .into_iter()
            .flat_map(|it| &it.topic_partitions);
        let mut names = assigned.map(|it| &it.topic_name);
        names.try_for_each(|it| call.require(Operation::Describe, On::Topic(it)))?;
    }
    Ok(group)
}

/// A group of another kind is not found, which has the client try DescribeGroups.
async fn describe_all(
    call: Call<'_>,
    ids: Vec<Str>,
    is_shared: bool,
    with_operations: bool,
) -> Vec<DescribedGroup> {
    let mut groups = Vec::new();
    for group_id in distinct(ids) {
        let id = group_id.clone();
        let found = ask(
            call,
            Operation::Describe,
            &group_id,
            move |it, world| match id.is_empty() {
                true => Err(ErrorCode::INVALID_GROUP_ID),
                false => it
                    .describe_team(&id, is_shared, world)
                    .ok_or(ErrorCode::GROUP_ID_NOT_FOUND),
            },
        );
        let mut group = found
            .await
            .flatten()
            .and_then(|group| check_topics(call, group))
            .unwrap_or_else(|error_code| DescribedGroup {
                error_code,
                group_id,
                ..Default::default()
            });
        let is_asked = with_operations && !group.error_code.is_error();
        group.authorized_operations = call.operations(is_asked, On::Group(&group.group_id));
        groups.push(group);
    }
    groups
}

pub(crate) async fn describe(
    call: Call<'_>,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let groups = describe_all(
        call,
        request.group_ids,
        false,
        request.include_authorized_operations,
    );
    ConsumerGroupDescribeResponse {
        groups: groups.await,
        ..Default::default()
    }
}

pub(crate) async fn describe_shared(
    call: Call<'_>,
    request: ShareGroupDescribeRequest,
) -> ShareGroupDescribeResponse {
    let member = |member: Member| shared::Member {
        member_id: member.member_id,
        rack_id: member.rack_id,
        member_epoch: member.member_epoch,
        client_id: member.client_id,
        client_host: member.client_host,
        subscribed_topic_names: member.subscribed_topic_names,
        assignment: member.assignment,
    };
    let group = |group: DescribedGroup| shared::DescribedGroup {
        error_code: group.error_code,
        error_message: group.error_message,
        group_id: group.group_id,
        group_state: group.group_state,
        group_epoch: group.group_epoch,
        assignment_epoch: group.assignment_epoch,
        assignor_name: group.assignor_name,
        members: group.members.into_iter().map(member).collect(),
        authorized_operations: group.authorized_operations,
    };
    let groups = describe_all(
        call,
        request.group_ids,
        true,
        request.include_authorized_operations,
    );
    ShareGroupDescribeResponse {
        groups: groups.await.into_iter().map(group).collect(),
        ..Default::default()
    }
}
