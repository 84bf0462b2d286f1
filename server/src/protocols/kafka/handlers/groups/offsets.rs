//! OffsetCommit, OffsetFetch and OffsetDelete.

use std::collections::HashSet;

use corewood_wire::Offset;
use corewood_wire::access::Operation;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestTopic, OffsetCommitResponse,
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use corewood_wire::kafka::offset_delete::{
    OffsetDeleteRequest, OffsetDeleteResponse, OffsetDeleteResponsePartition,
    OffsetDeleteResponseTopic,
};
use corewood_wire::kafka::offset_fetch::{
    OffsetFetchRequest, OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
    OffsetFetchResponse, OffsetFetchResponseGroup, OffsetFetchResponsePartition,
    OffsetFetchResponsePartitions, OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};

use super::{ask, perform};
use crate::protocols::kafka::handlers::Call;
use crate::services::World;
use crate::services::access::On;
use crate::services::groups::{Coordinator, Stake};

/// The first version of OffsetCommit whose clients know GROUP_ID_NOT_FOUND.
const GROUP_NOT_FOUND_VERSION_MIN: i16 = 9;
/// The first version of OffsetFetch with an error code for the whole group.
const GROUP_ERROR_VERSION_MIN: i16 = 2;
const GROUP_LIST_VERSION_MIN: i16 = 8;
const DENIED: ErrorCode = ErrorCode::TOPIC_AUTHORIZATION_FAILED;

pub(crate) async fn commit(
    call @ Call { version, .. }: Call<'_>,
    request: OffsetCommitRequest,
) -> OffsetCommitResponse {
    let if_unknown = match version >= GROUP_NOT_FOUND_VERSION_MIN {
        true => ErrorCode::GROUP_ID_NOT_FOUND,
        false => ErrorCode::ILLEGAL_GENERATION,
    };
    store(call, request, Ok(None), if_unknown).await
}

/// Commits offsets, or with a `stake` stages them. If that is an error, each gets it.
pub(crate) async fn store(
    call: Call<'_>,
    mut request: OffsetCommitRequest,
    stake: Result<Option<Stake>, ErrorCode>,
    if_unknown: ErrorCode,
) -> OffsetCommitResponse {
    let stake = stake.and_then(|it| {
        call.require(Operation::Read, On::Group(&request.group_id))
            .map(|()| it)
    });
    let is_barred = matches!(
        stake,
        Err(ErrorCode::GROUP_AUTHORIZATION_FAILED
            | ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
    );
    let denied = Vec::from_iter(
        request
            .topics
            .extract_if(.., |it| !is_barred && is_denied(call, &it.name)),
    );
    let request = std::sync::Arc::new(request);
    let outcome = async {
        let (sent, stake) = (request.clone(), stake?);
        let commit = move |it: &mut Coordinator, world: World<'_>| {
            it.commit(&sent, stake, if_unknown, world)
        };
        perform(call, Operation::Read, &request.group_id, commit).await
    };
    let mut response = outcome.await.unwrap_or_else(|code| OffsetCommitResponse {
        topics: request
            .topics
            .iter()
            .map(|it| refuse_commits(it, code))
            .collect(),
        ..Default::default()
    });
    response
        .topics
        .extend(denied.iter().map(|it| refuse_commits(it, DENIED)));
    response
}

/// It takes the right to read a topic to change an offset in it.
fn is_denied(call: Call<'_>, topic: &str) -> bool {
    call.require(Operation::Read, On::Topic(topic)).is_err()
}

fn refuse_commits(
    topic: &OffsetCommitRequestTopic,
    error_code: ErrorCode,
) -> OffsetCommitResponseTopic {
    let partitions = topic
        .partitions
        .iter()
        .map(|it| OffsetCommitResponsePartition {
            partition_index: it.partition_index,
            error_code,
        });
    OffsetCommitResponseTopic {
        name: topic.name.clone(),
        partitions: partitions.collect(),
    }
}

pub(crate) async fn delete(
    call: Call<'_>,
    mut request: OffsetDeleteRequest,
) -> OffsetDeleteResponse {
    let (group, denied) = (
        request.group_id.clone(),
        Vec::from_iter(
            request
                .topics
                .extract_if(.., |it| is_denied(call, &it.name)),
        ),
    );
    let outcome = perform(
        call,
        Operation::Delete,
        &group,
        move |coordinator, world| coordinator.delete_offsets(&request, world),
    );
    let mut response = outcome
        .await
        .unwrap_or_else(|error_code| OffsetDeleteResponse {
            error_code,
            ..Default::default()
        });
    for topic in denied
        .into_iter()
        .filter(|_| !response.error_code.is_error())
    {
        let partitions = topic
            .partitions
            .iter()
            .map(|it| OffsetDeleteResponsePartition {
                partition_index: it.partition_index,
                error_code: DENIED,
            });
        response.topics.push(OffsetDeleteResponseTopic {
            partitions: partitions.collect(),
            name: topic.name,
        });
    }
    response
}

pub(crate) async fn fetch(
    call @ Call { version, .. }: Call<'_>,
    request: OffsetFetchRequest,
) -> OffsetFetchResponse {
    if version < GROUP_LIST_VERSION_MIN {
        return fetch_in_old_form(call, request).await;
    }
    let (mut response, mut seen) = (OffsetFetchResponse::default(), HashSet::new());
    for wanted in request.groups {
        // Each mention could ask for all of the group's offsets again.
        response
            .groups
            .push(match seen.insert(wanted.group_id.clone()) {
                true => fetch_group(call, wanted, request.require_stable).await,
                false => OffsetFetchResponseGroup {
                    group_id: wanted.group_id,
                    topics: Vec::new(),
                    error_code: ErrorCode::INVALID_REQUEST,
                },
            });
    }
    response
}

async fn fetch_group(
    call: Call<'_>,
    mut wanted: OffsetFetchRequestGroup,
    require_stable: bool,
) -> OffsetFetchResponseGroup {
    let group_id = wanted.group_id.clone();
    let is_denied = |topic: &mut OffsetFetchRequestTopics| {
        call.require(Operation::Describe, On::Topic(&topic.name))
            .is_err()
    };
    let denied = wanted
        .topics
        .as_mut()
        .map(|it| Vec::from_iter(it.extract_if(.., is_denied)));
    let found = ask(
        call,
        Operation::Describe,
        &group_id,
        move |coordinator, world| {
            let mut offsets = coordinator.fetch(&wanted.group_id, wanted.topics.as_deref(), world);
            if require_stable {
                coordinator.withhold_unstable(&wanted.group_id, &mut offsets);
            }
            offsets
        },
    );
    let found = found.await.map(|mut topics| {
        topics.retain(|it| call.may(Operation::Describe, On::Topic(&it.name)));
        topics.extend(denied.into_iter().flatten().map(|topic| {
            let refuse = |partition_index| OffsetFetchResponsePartitions {
                partition_index,
                committed_offset: Offset::NONE,
                error_code: DENIED,
                ..Default::default()
            };
            OffsetFetchResponseTopics {
                partitions: topic.partition_indexes.into_iter().map(refuse).collect(),
                name: topic.name,
            }
        }));
        topics
    });
    OffsetFetchResponseGroup {
        error_code: found.as_ref().err().copied().unwrap_or_default(),
        topics: found.unwrap_or_default(),
        group_id,
    }
}

async fn fetch_in_old_form(
    call @ Call { version, .. }: Call<'_>,
    request: OffsetFetchRequest,
) -> OffsetFetchResponse {
    let renew = |topic: &OffsetFetchRequestTopic| OffsetFetchRequestTopics {
        name: topic.name.clone(),
        partition_indexes: topic.partition_indexes.clone(),
    };
    let wanted = OffsetFetchRequestGroup {
        group_id: request.group_id,
        topics: (request.topics.as_ref()).map(|topics| topics.iter().map(renew).collect()),
        ..Default::default()
    };
    let found = fetch_group(call, wanted, request.require_stable).await;
    let error_code = found.error_code;
    let topics = match error_code.is_error() && version < GROUP_ERROR_VERSION_MIN {
        true => (request.topics.into_iter().flatten())
            .map(|topic| refuse_partitions(topic, error_code))
            .collect(),
        false => found.topics.into_iter().map(in_old_form).collect(),
    };
    OffsetFetchResponse {
        topics,
        error_code,
        ..Default::default()
    }
}

fn in_old_form(topic: OffsetFetchResponseTopics) -> OffsetFetchResponseTopic {
    let partition = |found: OffsetFetchResponsePartitions| OffsetFetchResponsePartition {
        partition_index: found.partition_index,
        committed_offset: found.committed_offset,
        committed_leader_epoch: found.committed_leader_epoch,
        metadata: found.metadata,
        error_code: found.error_code,
    };
    OffsetFetchResponseTopic {
        name: topic.name,
        partitions: topic.partitions.into_iter().map(partition).collect(),
    }
}

fn refuse_partitions(
    topic: OffsetFetchRequestTopic,
    error_code: ErrorCode,
) -> OffsetFetchResponseTopic {
    let refuse = |partition_index| OffsetFetchResponsePartition {
        partition_index,
        committed_offset: Offset::NONE,
        error_code,
        ..Default::default()
    };
    OffsetFetchResponseTopic {
        name: topic.name,
        partitions: topic.partition_indexes.into_iter().map(refuse).collect(),
    }
}
