//! The requests about consumer groups. The rules are the coordinator's; here are the differences
//! between versions, and the requests that name several groups.

pub(super) mod admin;
pub(super) mod membership;
pub(super) mod offsets;
pub(crate) mod rebalance;
pub(super) mod teams;

use corewood_wire::access::Operation;
use corewood_wire::kafka::ErrorCode;

use super::Call;
use crate::services::access::On;
use crate::services::groups::Coordinator;
use crate::services::{Pending, World};

/// Waits for the answer to a request that a coordinator has taken, if one has.
async fn answer<T>(taken: Result<Pending<T>, ErrorCode>) -> Result<T, ErrorCode> {
    // Only a coordinator that is shutting down leaves a request unanswered.
    taken?.await.or(Err(ErrorCode::NOT_COORDINATOR))
}

/// Runs `job` on the coordinator of `group`, if the client has that `right` to it.
pub(super) async fn ask<T: Send + 'static>(
    call: Call<'_>,
    right: Operation,
    group: &str,
    job: impl FnOnce(&mut Coordinator, World<'_>) -> T + Send + 'static,
) -> Result<T, ErrorCode> {
    call.require(right, On::Group(group))?;
    call.broker.groups.ask(group, job).await
}

/// As [`ask`], for something that may take a write.
pub(super) async fn perform<T: Send + 'static>(
    call: Call<'_>,
    right: Operation,
    group: &str,
    job: impl FnOnce(&mut Coordinator, World<'_>) -> Pending<T> + Send + 'static,
) -> Result<T, ErrorCode> {
    answer(ask(call, right, group, job).await).await
}
