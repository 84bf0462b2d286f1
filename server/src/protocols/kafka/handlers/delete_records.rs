use corewood_wire::access::Operation;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::delete_records::{
    DeleteRecordsPartitionResult, DeleteRecordsRequest, DeleteRecordsResponse,
    DeleteRecordsTopicResult,
};
use corewood_wire::{LeaderEpoch, Offset};

use super::Call;
use super::targets::Named;
use crate::partitions::Target;
use crate::protocols::kafka::errors::partition_error_code;

pub(super) async fn handle(
    call @ Call { broker, .. }: Call<'_>,
    request: DeleteRecordsRequest,
) -> DeleteRecordsResponse {
    let (mut response, mut starts) = (DeleteRecordsResponse::default(), Vec::new());
    for wanted in request.topics {
        let topic = Named::by_name(call, Operation::Delete, &wanted.name);
        let partitions = wanted.partitions.iter().map(|wanted| {
            let target = trimmable(&topic, wanted.partition_index);
            let start = Some(wanted.offset).filter(|&offset| offset != Offset::NONE);
            starts.extend(target.map(|target| (target, start)));
            DeleteRecordsPartitionResult {
                partition_index: wanted.partition_index,
                low_watermark: Offset::NONE,
                error_code: target.err().unwrap_or(ErrorCode::NONE),
            }
        });
        response.topics.push(DeleteRecordsTopicResult {
            partitions: partitions.collect(),
            name: wanted.name,
        });
    }
    let outcomes = broker.partitions.trim(starts).await;
    let answers = response.topics.iter_mut().flat_map(|it| &mut it.partitions);
    let answers = answers.filter(|answer| answer.error_code == ErrorCode::NONE);
    for (answer, outcome) in answers.zip(outcomes) {
        match outcome {
            Ok(start) => answer.low_watermark = start,
            Err(error) => answer.error_code = partition_error_code(&error),
        }
    }
    response
}

fn trimmable(topic: &Named, partition: i32) -> Result<Target, ErrorCode> {
    let (target, hosted) = (topic.target(partition, LeaderEpoch::NONE)?, topic.hosted()?);
    if hosted.topic.name.is_internal() {
        Err(ErrorCode::INVALID_TOPIC_EXCEPTION)
    } else if hosted.settings.compact && !hosted.settings.delete {
        Err(ErrorCode::POLICY_VIOLATION)
    } else {
        Ok(target)
    }
}
