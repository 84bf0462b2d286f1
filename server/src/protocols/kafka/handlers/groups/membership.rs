//! Heartbeat and LeaveGroup.

use corewood_wire::access::Operation;
use corewood_wire::kafka::heartbeat::{HeartbeatRequest, HeartbeatResponse};
use corewood_wire::kafka::leave_group::{LeaveGroupRequest, LeaveGroupResponse, MemberIdentity};

use super::{ask, perform};
use crate::protocols::kafka::handlers::Call;

const LEAVE_LIST_VERSION_MIN: i16 = 3;

pub(crate) async fn heartbeat(call: Call<'_>, request: HeartbeatRequest) -> HeartbeatResponse {
    let group = request.group_id.clone();
    let heard = ask(call, Operation::Read, &group, move |it, world| {
        it.heartbeat(&request, world)
    });
    HeartbeatResponse {
        error_code: heard.await.flatten().err().unwrap_or_default(),
        ..Default::default()
    }
}

pub(crate) async fn leave(call: Call<'_>, mut request: LeaveGroupRequest) -> LeaveGroupResponse {
    let has_list = call.version >= LEAVE_LIST_VERSION_MIN;
    if !has_list {
        request.members.push(MemberIdentity {
            member_id: request.member_id,
            ..Default::default()
        });
    }
    let group = request.group_id.clone();
    let outcome = perform(call, Operation::Read, &group, move |coordinator, world| {
        coordinator.leave(&request.group_id, request.members, world)
    });
    let mut response = outcome
        .await
        .unwrap_or_else(|error_code| LeaveGroupResponse {
            error_code,
            ..Default::default()
        });
    if !has_list && let Some(member) = response.members.pop() {
        response.error_code = member.error_code;
    }
    response
}
