//! JoinGroup and SyncGroup.

use bytes::Bytes;
use corewood_wire::access::Operation;
use corewood_wire::kafka::join_group::{JoinGroupRequest, JoinGroupResponse};
use corewood_wire::kafka::sync_group::{SyncGroupRequest, SyncGroupResponse};
use corewood_wire::kafka::{ApiKey, DecodeError, ErrorCode, Frame, RequestHeader, Str};
use uuid::Uuid;

use super::{answer, ask};
use crate::protocols::kafka::handlers::Call;
use crate::runtime::Lease;
use crate::services::Pending;
use crate::services::groups::Join;

const REBALANCE_TIMEOUT_VERSION_MIN: i16 = 1;
const MEMBER_ID_REQUIRED_VERSION_MIN: i16 = 4;
const SKIP_ASSIGNMENT_VERSION_MIN: i16 = 9;

/// Whether a request is one of these two, which may wait for other clients, and so for minutes.
pub(crate) fn covers(api_key: ApiKey) -> bool {
    matches!(api_key, ApiKey::JoinGroup | ApiKey::SyncGroup)
}

/// Answers JoinGroup or SyncGroup. The coordinator copies what it keeps, so the request's frame and
/// `lease` are let go of before the wait. If `hurry` ends that, the member's place is kept.
pub(crate) async fn respond(
    call: Call<'_>,
    mut header: RequestHeader,
    (body, lease): (Bytes, Lease),
    hurry: impl Future<Output = ()>,
) -> Result<Frame, DecodeError> {
    let client_id = header.client_id.take().unwrap_or_default();
    if header.api_key == ApiKey::JoinGroup {
        let join = describe_join(header.decode_body(body)?, client_id, call);
        let group = Str::copied(&join.request.group_id);
        let member_id = Str::copied(&join.request.member_id);
        let taken = ask(call, Operation::Read, &group, move |it, world| {
            it.join(&join, world)
        });
        let outcome = wait(taken.await, lease, hurry).await;
        let response = outcome.unwrap_or_else(|error_code| JoinGroupResponse {
            member_id: match error_code {
                ErrorCode::GROUP_AUTHORIZATION_FAILED => Str::default(),
                _ => member_id,
            },
            error_code,
            protocol_name: None,
            ..Default::default()
        });
        return Ok(header.encode_response::<JoinGroupRequest>(&response));
    }
    drop(client_id);
    let request: SyncGroupRequest = header.decode_body(body)?;
    let group = Str::copied(&request.group_id);
    let taken = ask(call, Operation::Read, &group, move |it, world| {
        it.sync(&request, world)
    });
    let outcome = wait(taken.await, lease, hurry).await;
    let response = outcome.unwrap_or_else(|error_code| SyncGroupResponse {
        error_code,
        ..Default::default()
    });
    Ok(header.encode_response::<SyncGroupRequest>(&response))
}

fn describe_join(
    mut request: JoinGroupRequest,
    client_id: Str,
    call @ Call { version, .. }: Call<'_>,
) -> Join {
    if version < REBALANCE_TIMEOUT_VERSION_MIN {
        request.rebalance_timeout_ms = request.session_timeout_ms;
    }
    Join {
        client_host: call.host(),
        unique: Uuid::new_v4(),
        can_retry_with_id: version >= MEMBER_ID_REQUIRED_VERSION_MIN,
        can_skip_assignment: version >= SKIP_ASSIGNMENT_VERSION_MIN,
        request,
        client_id,
    }
}

async fn wait<T>(
    taken: Result<Pending<T>, ErrorCode>,
    lease: Lease,
    hurry: impl Future<Output = ()>,
) -> Result<T, ErrorCode> {
    drop(lease);
    tokio::select! {
        biased;
        outcome = answer(taken) => outcome,
        () = hurry => Err(ErrorCode::NOT_COORDINATOR),
    }
}
