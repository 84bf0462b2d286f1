//! The requests about users, ACLs and quotas. Any node can serve them.

pub(super) mod acls;
pub(super) mod keys;
pub(super) mod quotas;
pub(super) mod users;

use corewood_wire::access::Operation;
use corewood_wire::kafka::ErrorCode;

use super::Call;
use crate::cluster::policy::{NAME_BYTES_MAX, Policy, PolicyEdit};
use crate::protocols::kafka::errors::Refusal;
use crate::services::access::On;

/// To take users or ACLs that nothing enforces would be to let an operator feel safe.
fn require_security(call: Call<'_>, operation: Operation) -> Result<(), Refusal> {
    call.require(operation, On::Cluster)?;
    let problem = "clients do not log in, so there are no users or ACLs; see the setting auth";
    call.broker
        .access
        .is_enabled()
        .then_some(())
        .ok_or(Refusal::new(ErrorCode::SECURITY_DISABLED, problem))
}

/// A request with nothing valid in it, as a refused one, does not trouble the controller.
async fn make(call: Call<'_>, edits: Vec<PolicyEdit>) -> Result<(), Refusal> {
    if edits.is_empty() {
        return Ok(());
    }
    let plan = move |_: &Policy| (edits.clone(), ());
    Ok(call.broker.controller.edit_policy(plan).await?)
}

fn is_name(text: &str) -> bool {
    (1..=NAME_BYTES_MAX).contains(&text.len())
}

/// What becomes of one part of a change, if `whole` is the outcome of making all that are valid.
fn outcome_of<T>(part: &Result<T, Refusal>, whole: &Result<(), Refusal>) -> Result<(), Refusal> {
    part.as_ref().map_err(Refusal::clone).and(whole.clone())
}
