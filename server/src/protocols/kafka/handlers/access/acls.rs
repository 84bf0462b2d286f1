//! DescribeAcls, CreateAcls and DeleteAcls.

use std::collections::BTreeMap;
use std::net::IpAddr;

use corewood_wire::access::{
    CLUSTER_NAME, Operation, PatternKind, Permission, ResourceKind, USER_PREFIX, WILDCARD,
};
use corewood_wire::kafka::Str;
use corewood_wire::kafka::acls::{
    ANY, AclCreation, AclCreationResult, AclDescription, CreateAclsRequest, CreateAclsResponse,
    DeleteAclsFilter, DeleteAclsFilterResult, DeleteAclsMatchingAcl, DeleteAclsRequest,
    DeleteAclsResponse, DescribeAclsRequest, DescribeAclsResource, DescribeAclsResponse, MATCH,
};

use super::{Call, is_name, make, outcome_of, require_security};
use crate::cluster::policy::{Acl, Policy, PolicyEdit, Rule};
use crate::protocols::kafka::errors::Refusal;

/// Each is held against every ACL.
const FILTERS_MAX: usize = 1000;
/// The last codes that Kafka has. Its tools may ask about kinds of ACL that cannot be made here.
const RESOURCE_TYPE_MAX: i8 = 7;
const OPERATION_MAX: i8 = 15;

/// `None` is any host.
fn parse_host(text: &str) -> Result<Option<IpAddr>, Refusal> {
    let address = (text != WILDCARD).then(|| text.parse::<IpAddr>().map(|it| it.to_canonical()));
    address
        .transpose()
        .or(Err(Refusal::invalid("a host is one IP address, or *")))
}

fn translate(given: &AclCreation) -> Result<Acl, Refusal> {
    let known = |problem| Refusal::invalid(problem);
    let kind = ResourceKind::from_code(given.resource_type).ok_or(known(
        "a resource is a topic, a group, the cluster or a transactional id",
    ))?;
    let user = given
        .principal
        .strip_prefix(USER_PREFIX)
        .filter(|it| is_name(it));
    if !is_name(&given.resource_name) {
        return Err(Refusal::invalid(
            "a resource's name has from 1 to 255 bytes",
        ));
    } else if kind == ResourceKind::Cluster && given.resource_name != CLUSTER_NAME {
        return Err(Refusal::invalid(
            "the cluster's name as a resource is kafka-cluster",
        ));
    }
    Ok(Acl {
        user: user
            .ok_or(known(
                "a principal is User: and a name of at most 255 bytes, or User:*",
            ))?
            .into(),
        resource: given.resource_name.as_str().into(),
        pattern: PatternKind::from_code(given.resource_pattern_type)
            .ok_or(known("a pattern is literal or prefixed"))?,
        rule: Rule {
            operation: Operation::from_code(given.operation)
                .ok_or(known("this server has no such operation"))?,
            permission: Permission::from_code(given.permission_type)
                .ok_or(known("an ACL allows or denies"))?,
            host: parse_host(&given.host)?,
            kind,
        },
    })
}

fn show(Acl { user, rule, .. }: &Acl) -> AclDescription {
    AclDescription {
        principal: format!("{USER_PREFIX}{user}").into(),
        host: rule
            .host
            .map_or(WILDCARD.into(), |it| it.to_string().into()),
        operation: rule.operation.code(),
        permission_type: rule.permission.code(),
    }
}

/// One with a code that means nothing would match nothing, and a removal would seem to have worked.
fn check(filter: &DeleteAclsFilter) -> Result<(), Refusal> {
    let codes = [
        (filter.resource_type_filter, RESOURCE_TYPE_MAX),
        (filter.pattern_type_filter, PatternKind::Prefixed.code()),
        (filter.operation, OPERATION_MAX),
        (filter.permission_type, Permission::Allow.code()),
    ];
    let is_sound = codes
        .iter()
        .all(|&(code, last)| (ANY..=last).contains(&code));
    is_sound
        .then_some(())
        .ok_or(Refusal::invalid("the filter has an unknown code"))
}

fn matches(filter: &DeleteAclsFilter, acl: &Acl) -> bool {
    let rule = acl.rule;
    let codes = [
        (filter.resource_type_filter, rule.kind.code()),
        (filter.operation, rule.operation.code()),
        (filter.permission_type, rule.permission.code()),
    ];
    let is_named = |name: &str| match (filter.pattern_type_filter, acl.pattern) {
        (MATCH, PatternKind::Literal) => [name, WILDCARD].contains(&&*acl.resource),
        (MATCH, PatternKind::Prefixed) => name.starts_with(&*acl.resource),
        _ => name == &*acl.resource,
    };
    codes
        .iter()
        .all(|&(wanted, own)| wanted == ANY || wanted == own)
        && [ANY, MATCH, acl.pattern.code()].contains(&filter.pattern_type_filter)
        && filter.resource_name_filter.as_deref().is_none_or(is_named)
        && filter
            .principal_filter
            .as_ref()
            .is_none_or(|it| it.strip_prefix(USER_PREFIX) == Some(&acl.user))
        && filter
            .host_filter
            .as_ref()
            .is_none_or(|it| parse_host(it).is_ok_and(|host| host == rule.host))
}

pub(in super::super) async fn describe(
    call: Call<'_>,
    request: DescribeAclsRequest,
) -> DescribeAclsResponse {
    let allowed = require_security(call, Operation::Describe);
    let filter = DeleteAclsFilter {
        resource_type_filter: request.resource_type_filter,
        resource_name_filter: request.resource_name_filter,
        pattern_type_filter: request.pattern_type_filter,
        principal_filter: request.principal_filter,
        host_filter: request.host_filter,
        operation: request.operation,
        permission_type: request.permission_type,
    };
    let (policy, mut by_resource) = (
        call.broker.partitions.catalog().policy.clone(),
        BTreeMap::<_, Vec<_>>::new(),
    );
    for acl in allowed
        .iter()
        .flat_map(|()| policy.acls())
        .filter(|it| matches(&filter, it))
    {
        by_resource
            .entry((acl.rule.kind, acl.resource.clone(), acl.pattern))
            .or_default()
            .push(show(&acl));
    }
    let resources = by_resource
        .into_iter()
        .map(|((kind, name, pattern), acls)| DescribeAclsResource {
            resource_type: kind.code(),
            resource_name: Str::copied(&name),
            pattern_type: pattern.code(),
            acls,
        });
    let (error_code, error_message) = Refusal::fields(&allowed);
    DescribeAclsResponse {
        resources: resources.collect(),
        error_code,
        error_message,
        ..Default::default()
    }
}

pub(in super::super) async fn create(
    call: Call<'_>,
    request: CreateAclsRequest,
) -> CreateAclsResponse {
    let allowed = require_security(call, Operation::Alter);
    let acls = Vec::from_iter(
        request
            .creations
            .iter()
            .map(|it| allowed.clone().and_then(|()| translate(it))),
    );
    let edits = Vec::from_iter(acls.iter().flatten().cloned().map(PolicyEdit::Grant));
    let made = make(call, edits).await;
    let results = acls.iter().map(|acl| {
        let (error_code, error_message) = Refusal::fields(&outcome_of(acl, &made));
        AclCreationResult {
            error_code,
            error_message,
        }
    });
    CreateAclsResponse {
        results: results.collect(),
        ..Default::default()
    }
}

/// Gives each ACL that is gone, under the first of `filters` that it matches. Under all of them, as
/// Kafka has it, the answer could be a thousand times the size of the policy.
async fn revoke(call: Call<'_>, filters: Vec<DeleteAclsFilter>) -> Result<Vec<Vec<Acl>>, Refusal> {
    require_security(call, Operation::Alter)?;
    if filters.len() > FILTERS_MAX {
        return Err(Refusal::invalid(
            "give at most 1,000 filters in one request",
        ));
    }
    let plan = move |policy: &Policy| {
        let mut found = vec![Vec::new(); filters.len()];
        for acl in policy.acls() {
            if let Some(index) = filters.iter().position(|it| matches(it, &acl)) {
                found[index].push(acl);
            }
        }
        (
            found
                .iter()
                .flatten()
                .cloned()
                .map(PolicyEdit::Revoke)
                .collect(),
            found,
        )
    };
    Ok(call.broker.controller.edit_policy(plan).await?)
}

pub(in super::super) async fn delete(
    call: Call<'_>,
    request: DeleteAclsRequest,
) -> DeleteAclsResponse {
    let checks = Vec::from_iter(request.filters.iter().map(check));
    let outcome = revoke(call, request.filters).await;
    let made = outcome.as_ref().map(drop).map_err(Refusal::clone);
    let describe = |acl: Acl| {
        let AclDescription {
            principal,
            host,
            operation,
            permission_type,
        } = show(&acl);
        DeleteAclsMatchingAcl {
            resource_type: acl.rule.kind.code(),
            resource_name: Str::copied(&acl.resource),
            pattern_type: acl.pattern.code(),
            error_message: None,
            principal,
            host,
            operation,
            permission_type,
            ..Default::default()
        }
    };
    let mut found = outcome.unwrap_or_default().into_iter();
    let results = checks.into_iter().map(|checked| {
        let (error_code, error_message) = Refusal::fields(&made.clone().and(checked));
        DeleteAclsFilterResult {
            matching_acls: found.next().into_iter().flatten().map(describe).collect(),
            error_message,
            error_code,
        }
    });
    DeleteAclsResponse {
        filter_results: results.collect(),
        ..Default::default()
    }
}
