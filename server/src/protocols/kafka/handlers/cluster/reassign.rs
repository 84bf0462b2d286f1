use std::sync::Arc;

use corewood_wire::access::Operation;
use corewood_wire::kafka::alter_partition_reassignments::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use corewood_wire::kafka::list_partition_reassignments::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
    OngoingPartitionReassignment, OngoingTopicReassignment,
};

use super::super::Call;
use super::numbers;
use crate::cluster::{NodeId, Reassignment, Topic};
use crate::protocols::kafka::errors::Refusal;
use crate::services::access::On;

pub(in super::super) async fn alter(
    call @ Call { broker, .. }: Call<'_>,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    let may_resize = request.allow_replication_factor_change;
    let wishes = request.topics.iter().flat_map(|topic| {
        let name = Arc::<str>::from(topic.name.as_str());
        topic.partitions.iter().map(move |wanted| Reassignment {
            topic: name.clone(),
            partition: wanted.partition_index,
            to: (wanted.replicas.as_ref()).map(|it| it.iter().copied().map(NodeId).collect()),
            may_resize,
        })
    });
    let outcomes = async {
        call.require(Operation::Alter, On::Cluster)?;
        Ok(broker.controller.reassign(wishes.collect()).await?)
    };
    let outcomes = outcomes.await;
    let (error_code, error_message) = Refusal::fields(&outcomes);
    let mut outcomes = match outcomes {
        Ok(each) => Vec::from_iter(each.into_iter().map(|it| it.map_err(Refusal::from))),
        Err(refusal) => {
            vec![Err(refusal); request.topics.iter().map(|it| it.partitions.len()).sum()]
        }
    }
    .into_iter();
    let responses = request.topics.into_iter().map(|topic| {
        let answers = topic
            .partitions
            .iter()
            .zip(&mut outcomes)
            .map(|(wanted, outcome)| {
                let (error_code, error_message) = Refusal::fields(&outcome);
                ReassignablePartitionResponse {
                    partition_index: wanted.partition_index,
                    error_code,
                    error_message,
                }
            });
        ReassignableTopicResponse {
            partitions: answers.collect(),
            name: topic.name,
        }
    });
    AlterPartitionReassignmentsResponse {
        allow_replication_factor_change: may_resize,
        responses: responses.collect(),
        error_code,
        error_message,
        ..Default::default()
    }
}

pub(in super::super) async fn list(
    call @ Call { broker, .. }: Call<'_>,
    request: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    if let Err(error_code) = call.require(Operation::Describe, On::Cluster) {
        return ListPartitionReassignmentsResponse {
            error_code,
            error_message: None,
            ..Default::default()
        };
    }
    let catalog = broker.partitions.catalog();
    let topics = match request.topics {
        None => (catalog.listed())
            .filter_map(|it| moves(&it.topic, 0..it.topic.partitions.len() as i32))
            .collect(),
        Some(wanted) => (wanted.into_iter())
            .filter_map(|it| moves(&catalog.by_name(&it.name)?.topic, it.partition_indexes))
            .collect(),
    };
    ListPartitionReassignmentsResponse {
        error_message: None,
        topics,
        ..Default::default()
    }
}

fn moves(
    topic: &Topic,
    indexes: impl IntoIterator<Item = i32>,
) -> Option<OngoingTopicReassignment> {
    let partitions = Vec::from_iter(indexes.into_iter().filter_map(|index| {
        let partition = topic.partition(index)?;
        let (moving, replicas) = (partition.moving.as_ref()?, &partition.replicas);
        Some(OngoingPartitionReassignment {
            partition_index: index,
            replicas: numbers(replicas),
            adding_replicas: numbers(moving.to.iter().filter(|it| !moving.from.contains(it))),
            removing_replicas: numbers(replicas.iter().filter(|it| !moving.to.contains(it))),
        })
    }));
    (!partitions.is_empty()).then(|| OngoingTopicReassignment {
        name: topic.name.to_string().into(),
        partitions,
    })
}
