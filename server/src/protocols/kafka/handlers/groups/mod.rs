//! The requests about consumer groups. The rules are the coordinator's; here are the differences
//! between versions, and the requests that name several groups.

pub(super) mod admin;
pub(super) mod membership;
pub(super) mod offsets;
pub(crate) mod rebalance;
pub(super) mod teams;

use corewood_wire::kafka::ErrorCode;

use super::Broker;
use crate::services::groups::Coordinator;
use crate::services::{Pending, World};

/// Waits for the answer to a request that a coordinator has taken, if one has.
async fn answer<T>(taken: Result<Pending<T>, ErrorCode>) -> Result<T, ErrorCode> {
    // Only a coordinator that is shutting down leaves a request unanswered.
    taken?.await.or(Err(ErrorCode::NOT_COORDINATOR))
}

/// Has the coordinator of `group` do something that may take a write.
pub(super) async fn perform<T: Send + 'static>(
    broker: &Broker,
    group: &str,
    job: impl FnOnce(&mut Coordinator, World<'_>) -> Pending<T> + Send + 'static,
) -> Result<T, ErrorCode> {
    answer(broker.groups.ask(group, job).await).await
}
