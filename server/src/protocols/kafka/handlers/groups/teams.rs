//! The heartbeats and descriptions of groups whose partitions the server assigns: those of the
//! consumer protocol, and share groups.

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

use super::admin::ALL_GROUP_OPERATIONS;
use super::perform;
use crate::protocols::kafka::handlers::{Broker, Call, Client, distinct};
use crate::services::groups::Beat;

pub(crate) async fn heartbeat(
    Call { broker, version }: Call<'_>,
    mut request: ConsumerGroupHeartbeatRequest,
    header: &RequestHeader,
    client: &Client,
) -> ConsumerGroupHeartbeatResponse {
    if version < OWN_ID_VERSION_MIN && request.member_epoch == JOIN && request.member_id.is_empty()
    {
        request.member_id = Uuid::new_v4().to_string().into();
    }
    let group = request.group_id.clone();
    let beat = Beat {
        client_id: header.client_id.clone().unwrap_or_default(),
        client_host: client.host(),
        is_shared: header.api_key == ApiKey::ShareGroupHeartbeat,
        request,
    };
    let outcome = perform(broker, &group, move |it, world| it.beat(&beat, world)).await;
    outcome.unwrap_or_else(|error_code| ConsumerGroupHeartbeatResponse {
        error_code,
        ..Default::default()
    })
}

pub(crate) async fn share_heartbeat(
    call: Call<'_>,
    request: ShareGroupHeartbeatRequest,
    header: &RequestHeader,
    client: &Client,
) -> ShareGroupHeartbeatResponse {
    let request = ConsumerGroupHeartbeatRequest {
        group_id: request.group_id,
        member_id: request.member_id,
        member_epoch: request.member_epoch,
        rack_id: request.rack_id,
        subscribed_topic_names: request.subscribed_topic_names,
        ..Default::default()
    };
    let answer = heartbeat(call, request, header, client).await;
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

/// A group of another kind is not found, which has the client try DescribeGroups.
async fn describe_all(
    broker: &Broker,
    ids: Vec<Str>,
    is_shared: bool,
    with_operations: bool,
) -> Vec<DescribedGroup> {
    let mut groups = Vec::new();
    for group_id in distinct(ids) {
        let id = group_id.clone();
        let found = broker
            .groups
            .ask(&group_id, move |it, world| match id.is_empty() {
                true => Err(ErrorCode::INVALID_GROUP_ID),
                false => it
                    .describe_team(&id, is_shared, world)
                    .ok_or(ErrorCode::GROUP_ID_NOT_FOUND),
            });
        let mut group = found
            .await
            .flatten()
            .unwrap_or_else(|error_code| DescribedGroup {
                error_code,
                group_id,
                ..Default::default()
            });
        if with_operations && !group.error_code.is_error() {
            group.authorized_operations = ALL_GROUP_OPERATIONS;
        }
        groups.push(group);
    }
    groups
}

pub(crate) async fn describe(
    Call { broker, .. }: Call<'_>,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let groups = describe_all(
        broker,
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
    Call { broker, .. }: Call<'_>,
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
        broker,
        request.group_ids,
        true,
        request.include_authorized_operations,
    );
    ShareGroupDescribeResponse {
        groups: groups.await.into_iter().map(group).collect(),
        ..Default::default()
    }
}
