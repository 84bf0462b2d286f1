//! DescribeUserScramCredentials and AlterUserScramCredentials.

use std::collections::BTreeMap;
use std::sync::Arc;

use corewood_wire::access::{Operation, ScramHash, WILDCARD};
use corewood_wire::kafka::scram_credentials::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse,
    AlterUserScramCredentialsResult, CredentialInfo, DescribeUserScramCredentialsRequest,
    DescribeUserScramCredentialsResponse, DescribeUserScramCredentialsResult,
    ScramCredentialUpsertion,
};
use corewood_wire::kafka::{ErrorCode, Str};
use corewood_wire::scram::{Credential, ITERATIONS};

use super::super::{distinct, repeated};
use super::{Call, is_name, outcome_of, require_security};
use crate::cluster::policy::{Policy, PolicyEdit};
use crate::protocols::kafka::errors::Refusal;
use crate::runtime::Turn;

const SALT_BYTES_MAX: usize = 256;

/// What is to become of each of a user's credentials that a request names.
type Wishes = BTreeMap<ScramHash, Option<Credential>>;

pub(in super::super) async fn describe(
    call: Call<'_>,
    request: DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    let allowed = require_security(call, Operation::Describe);
    let policy = call.broker.partitions.catalog().policy.clone();
    let named = Vec::from_iter(request.users.into_iter().flatten().map(|it| it.name));
    let repeated = repeated(named.iter().cloned());
    let names = match named.is_empty() && allowed.is_ok() {
        true => policy.users().keys().map(|it| Str::copied(it)).collect(),
        false => distinct(named),
    };
    let results = names.into_iter().map(|user| {
        let found = allowed
            .clone()
            .and_then(|()| match policy.users().get(&*user) {
                _ if repeated.contains(&user) => Err(Refusal::new(
                    ErrorCode::DUPLICATE_RESOURCE,
                    "the request names this user more than once",
                )),
                found => found.ok_or(Refusal::new(
                    ErrorCode::RESOURCE_NOT_FOUND,
                    "there is no such user",
                )),
            });
        let (error_code, error_message) = Refusal::fields(&found);
        let infos = found
            .iter()
            .flat_map(|it| it.credentials.values())
            .map(|it| CredentialInfo {
                mechanism: it.hash().code(),
                iterations: it.iterations() as i32,
            });
        DescribeUserScramCredentialsResult {
            credential_infos: infos.collect(),
            user,
            error_code,
            error_message,
        }
    });
    let (error_code, error_message) = Refusal::fields(&allowed);
    DescribeUserScramCredentialsResponse {
        results: results.collect(),
        error_code,
        error_message,
        ..Default::default()
    }
}

fn unacceptable(problem: &'static str) -> Refusal {
    Refusal::new(ErrorCode::UNACCEPTABLE_CREDENTIAL, problem)
}

fn credential(hash: ScramHash, given: &ScramCredentialUpsertion) -> Result<Credential, Refusal> {
    let iterations = u32::try_from(given.iterations)
        .ok()
        .filter(|it| ITERATIONS.contains(it));
    let iterations = iterations.ok_or(unacceptable("use from 4096 to 16384 iterations"))?;
    if !(1..=SALT_BYTES_MAX).contains(&given.salt.len())
        || given.salted_password.len() != hash.bytes()
    {
        return Err(unacceptable(
            "give a salt of 1 to 256 bytes, and a salted password of the hash's size",
        ));
    }
    Ok(Credential::new(
        hash,
        &given.salted_password,
        &given.salt,
        iterations,
    ))
}

/// Adds a deletion, or with `upsertion` a new credential.
fn add(
    call: Call<'_>,
    mut wishes: Wishes,
    (user, mechanism, upsertion): (&Str, i8, Option<&ScramCredentialUpsertion>),
) -> Result<Wishes, Refusal> {
    if !is_name(user) || *user == WILDCARD {
        return Err(unacceptable(
            "a user's name has from 1 to 255 bytes, and is not *",
        ));
    } else if upsertion.is_some() && call.broker.access.is_built_in(user) {
        return Err(unacceptable(
            "this user's password is in the server's admin-password-file",
        ));
    }
    let unknown = Refusal::new(
        ErrorCode::UNSUPPORTED_SASL_MECHANISM,
        "use SCRAM-SHA-256 or SCRAM-SHA-512",
    );
    let hash = ScramHash::from_code(mechanism).ok_or(unknown)?;
    match wishes.insert(hash, upsertion.map(|it| credential(hash, it)).transpose()?) {
        None => Ok(wishes),
        Some(_) => Err(Refusal::new(
            ErrorCode::DUPLICATE_RESOURCE,
            "the request names this credential more than once",
        )),
    }
}

fn plan(policy: &Policy, user: &str, wishes: &Wishes) -> Result<Vec<PolicyEdit>, Refusal> {
    let edit = |(&hash, wish): (&ScramHash, &Option<Credential>)| match wish {
        Some(credential) => Ok(PolicyEdit::SetCredential(user.into(), credential.clone())),
        None if policy
            .users()
            .get(user)
            .is_some_and(|it| it.credentials.contains_key(&hash)) =>
        {
            Ok(PolicyEdit::RemoveCredential(user.into(), hash))
        }
        None => Err(Refusal::new(
            ErrorCode::RESOURCE_NOT_FOUND,
            "the user has no such credential",
        )),
    };
    // Deletions come last, so that a user who only changes mechanisms stays the same user.
    let (new, gone): (Vec<_>, Vec<_>) = wishes.iter().partition(|it| it.1.is_some());
    new.into_iter().chain(gone).map(edit).collect()
}

pub(in super::super) async fn alter(
    call: Call<'_>,
    request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    let allowed = require_security(call, Operation::Alter);
    let deletions = request
        .deletions
        .iter()
        .map(|it| (&it.name, it.mechanism, None));
    let (mut users, mut turn) = (
        BTreeMap::<Str, Result<Wishes, Refusal>>::new(),
        Turn::begin(),
    );
    for change in deletions.chain(
        request
            .upsertions
            .iter()
            .map(|it| (&it.name, it.mechanism, Some(it))),
    ) {
        let wishes = users
            .remove(change.0)
            .unwrap_or(allowed.clone().map(|()| Wishes::new()));
        users.insert(
            change.0.clone(),
            wishes.and_then(|it| add(call, it, change)),
        );
        turn.yield_if_over().await;
    }
    let users = Arc::new(users);
    let wanted = users.clone();
    let plan = move |policy: &Policy| {
        let plans = wanted
            .iter()
            .map(|(user, wishes)| plan(policy, user, wishes.as_ref().map_err(Refusal::clone)?));
        let plans = Vec::from_iter(plans);
        (plans.iter().flatten().flatten().cloned().collect(), plans)
    };
    let outcomes = match users.values().any(Result::is_ok) {
        true => call
            .broker
            .controller
            .edit_policy(plan)
            .await
            .map_err(Refusal::from),
        false => Ok(Vec::new()),
    };
    let results = users.iter().enumerate().map(|(index, (user, wishes))| {
        let made = outcomes
            .as_ref()
            .map_err(Refusal::clone)
            .and_then(|all| all.get(index).map_or(Ok(()), |it| outcome_of(it, &Ok(()))));
        let (error_code, error_message) = Refusal::fields(&outcome_of(wishes, &made));
        AlterUserScramCredentialsResult {
            user: user.clone(),
            error_code,
            error_message,
        }
    });
    AlterUserScramCredentialsResponse {
        results: results.collect(),
        ..Default::default()
    }
}
