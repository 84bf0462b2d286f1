//! AdministerKeys.

use std::ops::RangeInclusive;
use std::sync::Arc;

use corewood_wire::access::Operation;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::administer_keys::{AdministerKeysRequest, AdministerKeysResponse};

use super::{Call, require_security};
use crate::cluster::policy::{Policy, PolicyEdit, SecretKey};
use crate::protocols::kafka::errors::Refusal;

/// Whoever sees one signed request can guess at its key at leisure.
const KEY_BYTES: RangeInclusive<usize> = 8..=255;

pub(in super::super) async fn handle(
    call: Call<'_>,
    request: AdministerKeysRequest,
) -> AdministerKeysResponse {
    let (error_code, error_message) = Refusal::fields(&set(call, request).await);
    AdministerKeysResponse {
        error_code,
        error_message,
    }
}

async fn set(
    call @ Call { broker, .. }: Call<'_>,
    request: AdministerKeysRequest,
) -> Result<(), Refusal> {
    require_security(call, Operation::Alter)?;
    let (user, key) = (
        Arc::<str>::from(&*request.user),
        request.secret_key.map(|it| SecretKey(it.into())),
    );
    if broker.access.is_built_in(&user) {
        return Err(Refusal::invalid("the secret key of admin is its password"));
    } else if key.is_some() && !broker.access.takes_access_keys() {
        return Err(Refusal::invalid(
            "nobody can use a secret key; add access-key to the setting auth",
        ));
    } else if key
        .as_ref()
        .is_some_and(|it| !KEY_BYTES.contains(&it.0.len()))
    {
        return Err(Refusal::invalid("a secret key has from 8 to 255 bytes"));
    }
    let plan = move |policy: &Policy| {
        let exists = policy.users().contains_key(&user);
        (
            Vec::from_iter(exists.then(|| PolicyEdit::SetSecretKey(user.clone(), key.clone()))),
            exists,
        )
    };
    let missing = Refusal::new(
        ErrorCode::RESOURCE_NOT_FOUND,
        "there is no such user; give it a password first",
    );
    broker
        .controller
        .edit_policy(plan)
        .await?
        .then_some(())
        .ok_or(missing)
}
