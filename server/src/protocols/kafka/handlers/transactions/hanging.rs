//! DescribeProducers and WriteTxnMarkers: how an operator finds and aborts a transaction that is
//! open in a partition, and that no coordinator will end.

use std::collections::HashSet;

use crate::services::access::On;
use corewood_storage::ProducerStatus;
use corewood_wire::access::Operation;
use corewood_wire::batch::Decision;
use corewood_wire::kafka::describe_producers::{
    DescribeProducersRequest, DescribeProducersResponse, PartitionResponse, ProducerState,
    TopicResponse,
};
use corewood_wire::kafka::write_txn_markers::{
    WritableTxnMarker, WritableTxnMarkerPartitionResult, WritableTxnMarkerResult,
    WritableTxnMarkerTopicResult, WriteTxnMarkersRequest, WriteTxnMarkersResponse,
};
use corewood_wire::kafka::{ErrorCode, offsets_log};
use corewood_wire::{LeaderEpoch, Offset, ProducerIdentity, TopicId};

use crate::partitions::{Marker, Target};
use crate::protocols::kafka::Broker;
use crate::protocols::kafka::errors::partition_error_code;
use crate::protocols::kafka::handlers::Call;
use crate::protocols::kafka::handlers::targets::Named;

async fn producers(
    broker: &Broker,
    topic: &Named,
    partition: i32,
) -> Result<(Target, Vec<ProducerStatus>), ErrorCode> {
    let target = topic.target(partition, LeaderEpoch::NONE)?;
    let found = broker.partitions.producers(vec![target]).await.remove(0);
    Ok((target, found.map_err(|error| partition_error_code(&error))?))
}

fn show(status: ProducerStatus) -> ProducerState {
    ProducerState {
        producer_id: status.producer.id,
        producer_epoch: status.producer.epoch.0.into(),
        last_sequence: status.last_sequence.0,
        last_timestamp: status.wrote_at,
        coordinator_epoch: LeaderEpoch::NONE.0,
        current_txn_start_offset: status.open_since.unwrap_or(Offset::NONE),
    }
}

pub(crate) async fn describe_producers(
    call @ Call { broker, .. }: Call<'_>,
    request: DescribeProducersRequest,
) -> DescribeProducersResponse {
    let (mut response, mut seen) = (DescribeProducersResponse::default(), HashSet::new());
    for wanted in &request.topics {
        let (topic, mut partitions) = (
            Named::by_name(call, Operation::Read, &wanted.name),
            Vec::new(),
        );
        for &partition_index in &wanted.partition_indexes {
            if !seen.insert((&wanted.name, partition_index)) {
                continue;
            }
            let found = producers(broker, &topic, partition_index).await;
            partitions.push(PartitionResponse {
                error_code: found.as_ref().err().copied().unwrap_or_default(),
                active_producers: found.into_iter().flat_map(|it| it.1).map(show).collect(),
                error_message: None,
                partition_index,
            });
        }
        let name = wanted.name.clone();
        response.topics.push(TopicResponse { name, partitions });
    }
    response
}

fn for_operator(call: Call<'_>, name: &str) -> Named {
    let allowed = match call.may(Operation::ClusterAction, On::Cluster) {
        true => Ok(()),
        false => call.require(Operation::Alter, On::Cluster),
    };
    Named(allowed.and_then(|()| Named::by_cluster_right(call, Some(name), TopicId::NONE).0))
}

pub(crate) async fn abort(
    call @ Call { broker, .. }: Call<'_>,
    request: WriteTxnMarkersRequest,
) -> WriteTxnMarkersResponse {
    let mut response = WriteTxnMarkersResponse::default();
    for marker in &request.markers {
        let mut topics = Vec::new();
        for wanted in &marker.topics {
            let (topic, mut partitions) = (for_operator(call, &wanted.name), Vec::new());
            for &partition_index in &wanted.partition_indexes {
                let outcome = abort_one(broker, marker, &topic, partition_index).await;
                partitions.push(WritableTxnMarkerPartitionResult {
                    error_code: outcome.err().unwrap_or_default(),
                    partition_index,
                });
            }
            let name = wanted.name.clone();
            topics.push(WritableTxnMarkerTopicResult { name, partitions });
        }
        let producer_id = marker.producer_id;
        response.markers.push(WritableTxnMarkerResult {
            producer_id,
            topics,
        });
    }
    response
}

async fn abort_one(
    broker: &Broker,
    wish: &WritableTxnMarker,
    topic: &Named,
    partition: i32,
) -> Result<(), ErrorCode> {
    let (target, known) = producers(broker, topic, partition).await?;
    let producer = ProducerIdentity::new(wish.producer_id, wish.producer_epoch);
    let open = known
        .iter()
        .find(|it| it.producer.id == producer.id && it.open_since.is_some());
    match open {
        // Only a coordinator knows that the other partitions commit too.
        _ if wish.transaction_result => return Err(ErrorCode::INVALID_REQUEST),

        Some(open) if open.producer != producer => return Err(ErrorCode::INVALID_PRODUCER_EPOCH),
        // A marker in a later epoch would fence off a producer that has nothing to abort. But a repair
        // may have left one open for the groups that is closed for the store.
        None if *topic.hosted()?.topic.name != *offsets_log::TOPIC => return Ok(()),
        _ => {}
    }
    let marker = Marker {
        decision: Decision::Abort,
        serial: None,
        coordinator_epoch: wish.coordinator_epoch,
        producer,
    };
    let marked = broker.transactions.mark(target, marker).await;
    marked.map_err(|error| partition_error_code(&error))
}
