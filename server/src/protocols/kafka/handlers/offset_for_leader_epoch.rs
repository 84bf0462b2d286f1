use corewood_storage::Isolation;
use corewood_wire::access::Operation;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::offset_for_leader_epoch::{
    EpochEndOffset, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
    OffsetForLeaderTopicResult,
};

use super::Call;
use super::targets::Named;
use crate::partitions::Query;
use crate::protocols::kafka::errors::partition_error_code;

pub(super) async fn handle(
    call @ Call { broker, .. }: Call<'_>,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let mut response = OffsetForLeaderEpochResponse::default();
    let mut queries = Vec::new();
    for wanted in request.topics {
        let topic = Named::by_name(call, Operation::Describe, &wanted.topic);
        let partitions = wanted.partitions.iter().map(|wanted| {
            let target = topic.target(wanted.partition, wanted.current_leader_epoch);
            queries.extend(target.map(|target| (target, Query::EpochEnd(wanted.leader_epoch))));
            EpochEndOffset {
                partition: wanted.partition,
                error_code: target.err().unwrap_or(ErrorCode::NONE),
                ..Default::default()
            }
        });
        response.topics.push(OffsetForLeaderTopicResult {
            partitions: partitions.collect(),
            topic: wanted.topic,
        });
    }

    let outcomes = broker
        .partitions
        .look_up(queries, Isolation::Uncommitted)
        .await;
    let topics = response.topics.iter_mut();
    let answers = topics.flat_map(|topic| &mut topic.partitions);
    let answers = answers.filter(|answer| answer.error_code == ErrorCode::NONE);
    for (answer, outcome) in answers.zip(outcomes) {
        match outcome {
            Ok(Some(end)) => {
                (answer.leader_epoch, answer.end_offset) = (end.leader_epoch, end.offset)
            }
            Ok(None) => {}
            Err(error) => answer.error_code = partition_error_code(&error),
        }
    }
    response
}
