use std::sync::Arc;
use std::time::Duration;

use corewood_wire::access::Operation;
use corewood_wire::kafka::elect_leaders::{
    ElectLeadersRequest, ElectLeadersResponse, PREFERRED, PartitionResult, ReplicaElectionResult,
    TopicPartitions, UNCLEAN,
};
use corewood_wire::kafka::{ErrorCode, Str};
use tokio::time::{sleep, timeout};

use super::super::{Broker, Call};
use crate::cluster::{Election, Rejection};
use crate::partitions::Hosted;
use crate::protocols::kafka::errors::Refusal;
use crate::services::access::On;

/// How long the answer waits for the old leaders to have handed over, and how often it looks.
const HANDOVER_WAIT_MAX: Duration = Duration::from_secs(5);
const LOOK_INTERVAL: Duration = Duration::from_millis(20);

pub(in super::super) async fn handle(
    call @ Call { broker, .. }: Call<'_>,
    request: ElectLeadersRequest,
) -> ElectLeadersResponse {
    let refuse = |error_code| ElectLeadersResponse {
        error_code,
        ..Default::default()
    };
    if let Err(error_code) = call.require(Operation::Alter, On::Cluster) {
        // Version 0 has no code but those of its partitions.
        let refused = |partition_id| PartitionResult {
            partition_id,
            error_code,
            error_message: None,
        };
        let topics =
            request
                .topic_partitions
                .into_iter()
                .flatten()
                .map(|it| ReplicaElectionResult {
                    partition_result: it.partitions.into_iter().map(refused).collect(),
                    topic: it.topic,
                });
        return ElectLeadersResponse {
            replica_election_results: topics.collect(),
            ..refuse(error_code)
        };
    }
    let election = match request.election_type {
        PREFERRED => Election::Preferred,
        UNCLEAN => Election::Unclean(None),
        _ => return refuse(ErrorCode::INVALID_REQUEST),
    };
    let is_for_all = request.topic_partitions.is_none();
    let named = |it: TopicPartitions| (it.topic.as_str().into(), it.partitions);
    let whole = |it: &Arc<Hosted>| {
        let count = it.topic.partitions.len() as i32;
        (Arc::from(&*it.topic.name), (0..count).collect())
    };
    let wanted: Vec<(Arc<str>, Vec<i32>)> = match request.topic_partitions {
        Some(topics) => topics.into_iter().map(named).collect(),
        None => broker.partitions.catalog().topics().map(whole).collect(),
    };
    let wishes = wanted.iter().flat_map(|(topic, partitions)| {
        (partitions.iter()).map(move |&partition| (topic.clone(), partition, election))
    });
    let outcomes = broker.controller.elect(wishes.collect()).await;
    let mut outcomes = match outcomes {
        Ok(outcomes) => outcomes.into_iter(),
        Err(error) => return refuse(Refusal::from(error).code),
    };
    let handed_over = async {
        while is_any_handing_over(broker, &wanted) {
            sleep(LOOK_INTERVAL).await;
        }
    };
    drop(timeout(HANDOVER_WAIT_MAX, handed_over).await);

    let results = wanted.into_iter().map(|(topic, partitions)| {
        let outcomes = partitions.into_iter().zip(&mut outcomes);
        let outcomes =
            outcomes.filter(|it| !is_for_all || it.1 != Err(Rejection::ElectionNotNeeded));
        let results = outcomes.map(|(partition_id, outcome)| {
            let (error_code, error_message) = Refusal::fields(&outcome.map_err(Refusal::from));
            PartitionResult {
                partition_id,
                error_code,
                error_message,
            }
        });
        ReplicaElectionResult {
            topic: Str::copied(&topic),
            partition_result: results.collect(),
        }
    });
    ElectLeadersResponse {
        replica_election_results: results.collect(),
        ..Default::default()
    }
}

fn is_any_handing_over(broker: &Broker, wanted: &[(Arc<str>, Vec<i32>)]) -> bool {
    let catalog = broker.partitions.catalog();
    wanted.iter().any(|(topic, indexes)| {
        let partition = |&index| catalog.by_name(topic)?.topic.partition(index);
        (indexes.iter().filter_map(partition)).any(|it| it.successor.is_some())
    })
}
