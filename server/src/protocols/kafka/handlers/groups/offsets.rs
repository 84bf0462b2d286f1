//! OffsetCommit, OffsetFetch and OffsetDelete.

use std::collections::HashSet;

use corewood_wire::Offset;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestTopic, OffsetCommitResponse,
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use corewood_wire::kafka::offset_delete::{OffsetDeleteRequest, OffsetDeleteResponse};
use corewood_wire::kafka::offset_fetch::{
    OffsetFetchRequest, OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
    OffsetFetchResponse, OffsetFetchResponseGroup, OffsetFetchResponsePartition,
    OffsetFetchResponsePartitions, OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};

use super::perform;
use crate::protocols::kafka::Broker;
use crate::protocols::kafka::handlers::Call;
use crate::services::World;
use crate::services::groups::{Coordinator, Stake};

/// The first version of OffsetCommit whose clients know GROUP_ID_NOT_FOUND.
const GROUP_NOT_FOUND_VERSION_MIN: i16 = 9;
/// The first version of OffsetFetch with an error code for the whole group.
const GROUP_ERROR_VERSION_MIN: i16 = 2;
const GROUP_LIST_VERSION_MIN: i16 = 8;

pub(crate) async fn commit(
    Call { broker, version }: Call<'_>,
    request: OffsetCommitRequest,
) -> OffsetCommitResponse {
    let if_unknown = match version >= GROUP_NOT_FOUND_VERSION_MIN {
        true => ErrorCode::GROUP_ID_NOT_FOUND,
        false => ErrorCode::ILLEGAL_GENERATION,
    };
    store(broker, request, Ok(None), if_unknown).await
}

/// Commits offsets, or with a `stake` stages them. If that is an error, each gets it.
pub(crate) async fn store(
    broker: &Broker,
    request: OffsetCommitRequest,
    stake: Result<Option<Stake>, ErrorCode>,
    if_unknown: ErrorCode,
) -> OffsetCommitResponse {
    let request = std::sync::Arc::new(request);
    let outcome = async {
        let (sent, stake) = (request.clone(), stake?);
        let commit = move |it: &mut Coordinator, world: World<'_>| {
            it.commit(&sent, stake, if_unknown, world)
        };
        perform(broker, &request.group_id, commit).await
    };
    outcome.await.unwrap_or_else(|error_code| {
        let refuse = |topic: &OffsetCommitRequestTopic| OffsetCommitResponseTopic {
            name: topic.name.clone(),
            partitions: (topic.partitions.iter())
                .map(|partition| OffsetCommitResponsePartition {
                    partition_index: partition.partition_index,
                    error_code,
                })
                .collect(),
        };
        OffsetCommitResponse {
            topics: request.topics.iter().map(refuse).collect(),
            ..Default::default()
        }
    })
}

pub(crate) async fn delete(
    Call { broker, .. }: Call<'_>,
    request: OffsetDeleteRequest,
) -> OffsetDeleteResponse {
    let group = request.group_id.clone();
    let outcome = perform(broker, &group, move |coordinator, world| {
        coordinator.delete_offsets(&request, world)
    });
    outcome
        .await
        .unwrap_or_else(|error_code| OffsetDeleteResponse {
            error_code,
            ..Default::default()
        })
}

pub(crate) async fn fetch(
    Call { broker, version }: Call<'_>,
    request: OffsetFetchRequest,
) -> OffsetFetchResponse {
    if version < GROUP_LIST_VERSION_MIN {
        return fetch_in_old_form(broker, version, request).await;
    }
    let (mut response, mut seen) = (OffsetFetchResponse::default(), HashSet::new());
    for wanted in request.groups {
        // Each mention could ask for all of the group's offsets again.
        response
            .groups
            .push(match seen.insert(wanted.group_id.clone()) {
                true => fetch_group(broker, wanted, request.require_stable).await,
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
    broker: &Broker,
    wanted: OffsetFetchRequestGroup,
    require_stable: bool,
) -> OffsetFetchResponseGroup {
    let group_id = wanted.group_id.clone();
    let found = broker.groups.ask(&group_id, move |coordinator, world| {
        let mut offsets = coordinator.fetch(&wanted.group_id, wanted.topics.as_deref(), world);
        if require_stable {
            coordinator.withhold_unstable(&wanted.group_id, &mut offsets);
        }
        offsets
    });
    let found = found.await;
    OffsetFetchResponseGroup {
        error_code: found.as_ref().err().copied().unwrap_or_default(),
        topics: found.unwrap_or_default(),
        group_id,
    }
}

async fn fetch_in_old_form(
    broker: &Broker,
    version: i16,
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
    let found = fetch_group(broker, wanted, request.require_stable).await;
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
