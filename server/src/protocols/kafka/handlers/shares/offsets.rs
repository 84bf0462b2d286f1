//! The operator's requests about where a share group is. They come to its coordinator, which asks
//! the partitions' leaders.

use corewood_storage::LogId;
use corewood_wire::access::Operation;
use corewood_wire::kafka::alter_share_group_offsets::{
    AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsResponse,
    AlterShareGroupOffsetsResponsePartition, AlterShareGroupOffsetsResponseTopic,
};
use corewood_wire::kafka::delete_share_group_offsets::{
    DeleteShareGroupOffsetsRequest, DeleteShareGroupOffsetsResponse,
    DeleteShareGroupOffsetsResponseTopic,
};
use corewood_wire::kafka::describe_share_group_offsets::{
    DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsRequestGroup,
    DescribeShareGroupOffsetsResponse, DescribeShareGroupOffsetsResponseGroup,
    DescribeShareGroupOffsetsResponsePartition, DescribeShareGroupOffsetsResponseTopic,
};
use corewood_wire::kafka::{ErrorCode, Str};
use corewood_wire::{LeaderEpoch, Offset, TopicId};

use super::super::groups::{ask, perform};
use super::super::targets::Named;
use super::super::{Broker, Call, distinct};
use super::by_topic;
use crate::protocols::kafka::errors::Refusal;
use crate::services::access::On;
use crate::services::queues::{Order, Report, Standing};

const UNKNOWN: ErrorCode = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;

type Found = Result<(TopicId, i32), ErrorCode>;

/// Every client retries this one.
fn judge(report: Report) -> Result<Option<Standing>, Refusal> {
    report.map_err(|reason| Refusal::new(ErrorCode::COORDINATOR_NOT_AVAILABLE, reason))
}

/// The id of a topic that a queue can read, and its number of partitions.
fn find(call: Call<'_>, right: Operation, name: &str) -> Found {
    let hosted = Named::by_name(call, right, name).0?;
    let topic = Some(&hosted.topic)
        .filter(|it| it.name.side().is_none())
        .ok_or(UNKNOWN)?;
    Ok((topic.id, topic.partitions.len() as i32))
}

fn id_of(found: Found) -> TopicId {
    found.map_or(TopicId::NONE, |it| it.0)
}

/// Gives the same order to all of `logs`.
async fn command(broker: &Broker, group: &str, logs: &[LogId], order: Order) -> Vec<Report> {
    broker
        .queues
        .command(group, logs.iter().map(|&log| (log, order)).collect())
        .await
}

/// Gives each partition of a topic its order. Those that do not exist have no outcome.
async fn command_topic(
    broker: &Broker,
    group: &str,
    found: Found,
    orders: &[(i32, Order)],
) -> Vec<Option<Result<Option<Standing>, Refusal>>> {
    let (topic, count) = match found {
        Ok(found) => found,
        Err(code) => return vec![(code != UNKNOWN).then(|| Err(code.into())); orders.len()],
    };
    let exists = |partition: i32| (0..count).contains(&partition);
    let valid = orders.iter().filter(|it| exists(it.0));
    let valid = valid.map(|&(partition, order)| (LogId { topic, partition }, order));
    let mut reports = broker
        .queues
        .command(group, valid.collect())
        .await
        .into_iter();
    orders
        .iter()
        .map(|it| exists(it.0).then(|| reports.next().map(judge)).flatten())
        .collect()
}

/// For a client that is to delete something of it.
async fn check_idle(call: Call<'_>, group: &Str) -> Result<(), ErrorCode> {
    let id = group.clone();
    ask(call, Operation::Delete, group, move |it, _| {
        it.check_idle_share_group(&id)
    })
    .await?
}

/// If `group` is a share group that can be deleted, it loses its cursors. That comes first, so that
/// a deletion which fails can be repeated.
pub(in super::super) async fn forget_all(
    call @ Call { broker, .. }: Call<'_>,
    group: &Str,
) -> Result<(), ErrorCode> {
    let (checked, logs) = (check_idle(call, group).await, broker.queues.logs());
    let forget = command(broker, group, &logs, Order::Forget);
    if checked == Err(ErrorCode::GROUP_ID_NOT_FOUND) {
        // A worker that never joined may have left some, but that must not hold up another kind of group.
        forget.await;
        return Ok(());
    }
    checked?;
    let mut reports = forget.await.into_iter();
    reports.try_for_each(|it| judge(it).map(drop).map_err(|refusal| refusal.code))
}
fn show(
    partition_index: i32,
    outcome: Result<Option<Standing>, Refusal>,
) -> DescribeShareGroupOffsetsResponsePartition {
    let (error_code, error_message) = Refusal::fields(&outcome);
    let standing = outcome.ok().flatten();
    DescribeShareGroupOffsetsResponsePartition {
        start_offset: standing.map_or(Offset::NONE, |it| it.start),
        leader_epoch: standing.map_or(LeaderEpoch(0), |it| it.leader_epoch),
        lag: standing.map_or(-1, |it| it.lag),
        partition_index,
        error_code,
        error_message,
    }
}

async fn describe_group(
    call @ Call { broker, .. }: Call<'_>,
    wanted: &DescribeShareGroupOffsetsRequestGroup,
) -> Result<Vec<DescribeShareGroupOffsetsResponseTopic>, ErrorCode> {
    let group = &wanted.group_id;
    call.require(Operation::Describe, On::Group(group))?;
    if group.is_empty() {
        return Err(ErrorCode::INVALID_GROUP_ID);
    }
    broker.groups.home_of(group).await?;
    let Some(named) = &wanted.topics else {
        let name_of = |id| Some(broker.partitions.catalog().by_id(id)?.topic.name.clone());
        let mut logs = broker.queues.logs();
        logs.retain(|log| {
            name_of(log.topic).is_some_and(|it| call.may(Operation::Describe, On::Topic(&it)))
        });
        let reports = logs
            .iter()
            .zip(command(broker, group, &logs, Order::Describe).await);
        let reports = reports.filter(|it| !matches!(it.1, Ok(None)));
        let entries = reports.map(|(&log, report)| (log, show(log.partition, judge(report))));
        return Ok(by_topic(entries, |topic_id, partitions| {
            let topic_name = name_of(topic_id)
                .map(|it| Str::copied(&it))
                .unwrap_or_default();
            DescribeShareGroupOffsetsResponseTopic {
                topic_name,
                topic_id,
                partitions,
            }
        }));
    };
    let mut topics = Vec::new();
    for topic in named {
        let found = find(call, Operation::Describe, &topic.topic_name);
        let orders = Vec::from_iter(topic.partitions.iter().map(|&it| (it, Order::Describe)));
        let outcomes = topic
            .partitions
            .iter()
            .zip(command_topic(broker, group, found, &orders).await);
        topics.push(DescribeShareGroupOffsetsResponseTopic {
            topic_name: topic.topic_name.clone(),
            topic_id: id_of(found),
            partitions: outcomes
                .map(|(&index, it)| show(index, it.unwrap_or(Ok(None))))
                .collect(),
        });
    }
    Ok(topics)
}

pub(in super::super) async fn describe(
    call: Call<'_>,
    request: DescribeShareGroupOffsetsRequest,
) -> DescribeShareGroupOffsetsResponse {
    let (mut response, mut seen) = (
        DescribeShareGroupOffsetsResponse::default(),
        std::collections::HashSet::new(),
    );
    for wanted in request.groups.iter().filter(|it| seen.insert(&it.group_id)) {
        let outcome = describe_group(call, wanted).await;
        response
            .groups
            .push(DescribeShareGroupOffsetsResponseGroup {
                group_id: wanted.group_id.clone(),
                error_code: outcome.as_ref().err().copied().unwrap_or_default(),
                topics: outcome.unwrap_or_default(),
                error_message: None,
            });
    }
    response
}

pub(in super::super) async fn alter(
    call @ Call { broker, .. }: Call<'_>,
    request: AlterShareGroupOffsetsRequest,
) -> AlterShareGroupOffsetsResponse {
    let (group, id, mut response) = (
        &request.group_id,
        request.group_id.clone(),
        AlterShareGroupOffsetsResponse::default(),
    );
    if let Err(error_code) = perform(call, Operation::Read, group, move |it, world| {
        it.ensure_idle_share_group(&id, world)
    })
    .await
    .flatten()
    {
        return AlterShareGroupOffsetsResponse {
            error_code,
            ..response
        };
    }
    let order = |offset| match offset {
        Offset::NONE => Order::Forget,
        _ => Order::Seek(offset),
    };
    for topic in request.topics {
        let found = find(call, Operation::Read, &topic.topic_name);
        let orders = Vec::from_iter(
            topic
                .partitions
                .iter()
                .map(|it| (it.partition_index, order(it.start_offset))),
        );
        let outcomes = orders
            .iter()
            .zip(command_topic(broker, group, found, &orders).await);
        let partitions = outcomes.map(|(&(partition_index, _), outcome)| {
            let (error_code, error_message) =
                Refusal::fields(&outcome.unwrap_or(Err(UNKNOWN.into())));
            AlterShareGroupOffsetsResponsePartition {
                partition_index,
                error_code,
                error_message,
            }
        });
        response
            .responses
            .push(AlterShareGroupOffsetsResponseTopic {
                topic_id: id_of(found),
                topic_name: topic.topic_name,
                partitions: partitions.collect(),
            });
    }
    response
}

pub(in super::super) async fn delete(
    call @ Call { broker, .. }: Call<'_>,
    request: DeleteShareGroupOffsetsRequest,
) -> DeleteShareGroupOffsetsResponse {
    let (group, mut response) = (
        &request.group_id,
        DeleteShareGroupOffsetsResponse::default(),
    );
    let checked = match group.is_empty() {
        true => Err(ErrorCode::INVALID_GROUP_ID),
        false => check_idle(call, group).await,
    };
    if let Err(error_code) = checked {
        return DeleteShareGroupOffsetsResponse {
            error_code,
            ..response
        };
    }
    for topic_name in distinct(request.topics.into_iter().map(|it| it.topic_name).collect()) {
        let found = find(call, Operation::Read, &topic_name);
        let (topic_id, count) = found.unwrap_or((TopicId::NONE, 0));
        let logs = Vec::from_iter((0..count).map(|partition| LogId {
            topic: topic_id,
            partition,
        }));
        let outcome = match found {
            Err(code) => Err(code.into()),
            Ok(_) => command(broker, group, &logs, Order::Forget)
                .await
                .into_iter()
                .try_for_each(|it| judge(it).map(drop)),
        };
        let (error_code, error_message) = Refusal::fields(&outcome);
        response
            .responses
            .push(DeleteShareGroupOffsetsResponseTopic {
                topic_name,
                topic_id,
                error_code,
                error_message,
            });
    }
    response
}
