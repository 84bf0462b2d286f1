//! ConsumerGroupHeartbeat and ConsumerGroupDescribe.

use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::RequestHeader;
use corewood_wire::kafka::consumer_group_describe::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DescribedGroup,
};
use corewood_wire::kafka::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, JOIN, OWN_ID_VERSION_MIN,
};
use uuid::Uuid;

use super::admin::ALL_GROUP_OPERATIONS;
use super::perform;
use crate::protocols::kafka::handlers::{Call, Client, distinct};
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
        request,
    };
    let outcome = perform(broker, &group, move |it, world| it.beat(&beat, world)).await;
    outcome.unwrap_or_else(|error_code| ConsumerGroupHeartbeatResponse {
        error_code,
        ..Default::default()
    })
}

/// A classic group is not found, which has the client try DescribeGroups.
pub(crate) async fn describe(
    Call { broker, .. }: Call<'_>,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let mut response = ConsumerGroupDescribeResponse::default();
    for group_id in distinct(request.group_ids) {
        let id = group_id.clone();
        let found = broker
            .groups
            .ask(&group_id, move |it, world| match id.is_empty() {
                true => Err(ErrorCode::INVALID_GROUP_ID),
                false => it
                    .describe_team(&id, world)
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
        if request.include_authorized_operations && !group.error_code.is_error() {
            group.authorized_operations = ALL_GROUP_OPERATIONS;
        }
        response.groups.push(group);
    }
    response
}
