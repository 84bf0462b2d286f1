use std::collections::HashSet;

use corewood_wire::Timestamp;
use corewood_wire::access::Operation;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::list_offsets::{
    EARLIEST, EARLIEST_LOCAL, LATEST, LATEST_TIERED, ListOffsetsPartitionResponse,
    ListOffsetsRequest, ListOffsetsResponse, ListOffsetsTopicResponse, MAX_TIMESTAMP,
};

use super::targets::Named;
use super::{Call, isolation, repeated};
use crate::partitions::{PartitionError, Query};
use crate::protocols::kafka::errors::partition_error_code;

/// The first version whose clients know OFFSET_NOT_AVAILABLE.
const NOT_AVAILABLE_VERSION_MIN: i16 = 5;

/// What `timestamp` asks for. `None` is a question whose answer is always "no offset".
fn query(timestamp: Timestamp, version: i16) -> Result<Option<Query>, ErrorCode> {
    match (timestamp, version) {
        (LATEST, _) => Ok(Some(Query::End)),
        (EARLIEST, _) | (EARLIEST_LOCAL, 8..) => Ok(Some(Query::Start)),
        (MAX_TIMESTAMP, 7..) => Ok(Some(Query::MaxTimestamp)),
        (LATEST_TIERED, 9..) => Ok(None),
        (Timestamp(0..), _) => Ok(Some(Query::Time(timestamp))),
        _ => Err(ErrorCode::UNSUPPORTED_VERSION),
    }
}

pub(super) async fn handle(
    call @ Call {
        broker, version, ..
    }: Call<'_>,
    request: ListOffsetsRequest,
) -> ListOffsetsResponse {
    let repeated = repeated(request.topics.iter().flat_map(|topic| {
        let partitions = topic.partitions.iter();
        partitions.map(|wanted| (topic.name.as_str(), wanted.partition_index))
    }));
    let (mut response, mut refused) = (ListOffsetsResponse::default(), HashSet::new());
    let (mut queries, mut places) = (Vec::new(), Vec::new());
    for wanted in &request.topics {
        let (name, topic) = (
            &wanted.name,
            Named::by_name(call, Operation::Describe, &wanted.name),
        );
        let mut partitions = Vec::new();
        for wanted in &wanted.partitions {
            let key = (name.as_str(), wanted.partition_index);
            if repeated.contains(&key) && !refused.insert(key) {
                continue;
            }
            let planned = || {
                if repeated.contains(&key) {
                    return Err(ErrorCode::INVALID_REQUEST);
                }
                let query = query(wanted.timestamp, version)?;
                let target = topic.target(wanted.partition_index, wanted.current_leader_epoch)?;
                Ok(query.map(|query| (target, query)))
            };
            let planned = planned();
            if let Ok(Some(query)) = planned {
                queries.push(query);
                places.push((response.topics.len(), partitions.len()));
            }
            partitions.push(ListOffsetsPartitionResponse {
                partition_index: wanted.partition_index,
                error_code: planned.err().unwrap_or(ErrorCode::NONE),
                ..Default::default()
            });
        }
        let name = name.clone();
        response
            .topics
            .push(ListOffsetsTopicResponse { name, partitions });
    }

    let isolation = isolation(request.isolation_level);
    let outcomes = broker.partitions.look_up(queries, isolation).await;
    for ((topic, partition), outcome) in places.into_iter().zip(outcomes) {
        let answer = &mut response.topics[topic].partitions[partition];
        match outcome {
            Ok(Some(found)) => {
                answer.offset = found.offset;
                answer.timestamp = found.timestamp;
                answer.leader_epoch = found.leader_epoch;
            }
            Ok(None) => {}
            Err(PartitionError::NotEstablished) if version < NOT_AVAILABLE_VERSION_MIN => {
                answer.error_code = ErrorCode::LEADER_NOT_AVAILABLE;
            }
            Err(error) => answer.error_code = partition_error_code(&error),
        }
    }
    response
}
