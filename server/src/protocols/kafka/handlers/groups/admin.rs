//! ListGroups, DescribeGroups and DeleteGroups.

use std::collections::HashSet;

use corewood_wire::access::Operation;
use corewood_wire::kafka::delete_groups::{
    DeletableGroupResult, DeleteGroupsRequest, DeleteGroupsResponse,
};
use corewood_wire::kafka::describe_groups::{
    DescribeGroupsRequest, DescribeGroupsResponse, DescribedGroup,
};
use corewood_wire::kafka::list_groups::{ListGroupsRequest, ListGroupsResponse};
use corewood_wire::kafka::{ErrorCode, Str};

use super::{answer, ask};
use crate::protocols::kafka::handlers::{Call, distinct, shares};
use crate::services::access::On;

/// The first version of DescribeGroups in which a missing group is an error.
const GROUP_NOT_FOUND_VERSION_MIN: i16 = 6;

/// An empty filter lets everything through.
fn filter(words: &[Str]) -> impl Fn(&str) -> bool + use<> {
    let words = HashSet::<_>::from_iter(words.iter().map(|word| word.trim().to_lowercase()));
    move |word| words.is_empty() || words.contains(&word.to_lowercase())
}

pub(crate) async fn list(
    call @ Call { broker, .. }: Call<'_>,
    request: ListGroupsRequest,
) -> ListGroupsResponse {
    let (mut summaries, is_whole) = broker.groups.gather(|it, _| it.list()).await;
    broker.presence.complete(&mut summaries).await;
    let mut groups = Vec::from_iter(summaries.into_iter().map(|it| it.listed));
    let (has_state, has_type) = (
        filter(&request.states_filter),
        filter(&request.types_filter),
    );
    groups.retain(|group| has_state(&group.group_state) && has_type(&group.group_type));
    if !call.may(Operation::Describe, On::Cluster) {
        groups.retain(|group| call.may(Operation::Describe, On::Group(&group.group_id)));
    }
    groups.sort_unstable_by(|left, right| left.group_id.cmp(&right.group_id));
    ListGroupsResponse {
        error_code: match is_whole {
            true => ErrorCode::NONE,
            false => ErrorCode::COORDINATOR_NOT_AVAILABLE,
        },
        groups,
        ..Default::default()
    }
}

pub(crate) async fn describe(
    call: Call<'_>,
    request: DescribeGroupsRequest,
) -> DescribeGroupsResponse {
    let mut response = DescribeGroupsResponse::default();
    for group_id in distinct(request.groups) {
        let id = group_id.clone();
        let found = ask(call, Operation::Describe, &group_id, move |it, _| {
            it.describe(&id)
        });
        let mut group = match found.await {
            Ok(Some(group)) if !group.members.is_empty() => group,
            Ok(found) => {
                let found = call.broker.presence.describe(&group_id).await.or(found);
                found.unwrap_or_else(|| missing(group_id, call.version))
            }
            Err(error_code) => DescribedGroup {
                error_code,
                group_id,
                ..Default::default()
            },
        };
        let is_asked = request.include_authorized_operations && !group.error_code.is_error();
        group.authorized_operations = call.operations(is_asked, On::Group(&group.group_id));
        response.groups.push(group);
    }
    response
}

fn missing(group_id: Str, version: i16) -> DescribedGroup {
    let is_error = version >= GROUP_NOT_FOUND_VERSION_MIN;
    DescribedGroup {
        error_code: match is_error {
            true => ErrorCode::GROUP_ID_NOT_FOUND,
            false => ErrorCode::NONE,
        },
        // With the id in it, the response could be many times the size of its request.
        error_message: is_error.then(|| "there is no such group".into()),
        group_state: "Dead".into(),
        group_id,
        ..Default::default()
    }
}

pub(crate) async fn delete(call: Call<'_>, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    // All are begun before any is awaited, so that they share their writes to the disk.
    let mut begun = Vec::new();
    for group_id in distinct(request.groups_names) {
        let id = group_id.clone();
        let taken = async {
            shares::offsets::forget_all(call, &group_id).await?;
            if call.may(Operation::Delete, On::Group(&id))
                && call.broker.presence.describe(&id).await.is_some()
            {
                return Err(ErrorCode::NON_EMPTY_GROUP);
            }
            ask(call, Operation::Delete, &group_id, move |it, world| {
                it.delete(&id, world)
            })
            .await
        };
        begun.push((taken.await, group_id));
    }
    let mut response = DeleteGroupsResponse::default();
    for (taken, group_id) in begun {
        let (Ok(error_code) | Err(error_code)) = answer(taken).await;
        response.results.push(DeletableGroupResult {
            group_id,
            error_code,
        });
    }
    response
}
