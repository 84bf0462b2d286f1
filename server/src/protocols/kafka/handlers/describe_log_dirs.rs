use std::collections::{BTreeMap, BTreeSet};

use corewood_wire::access::Operation;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::describe_log_dirs::{
    DescribeLogDirsPartition, DescribeLogDirsRequest, DescribeLogDirsResponse,
    DescribeLogDirsResult, DescribeLogDirsTopic,
};

use super::{Broker, Call};
use crate::cluster::TopicName;
use crate::partitions::Target;
use crate::services::access::On;
use crate::services::survey::disk_space;

pub(super) async fn handle(
    call @ Call { broker, .. }: Call<'_>,
    request: DescribeLogDirsRequest,
) -> DescribeLogDirsResponse {
    if let Err(error_code) = call.require(Operation::Describe, On::Cluster) {
        return DescribeLogDirsResponse {
            error_code,
            ..Default::default()
        };
    }
    let chosen = choose(broker, request);
    let targets = chosen.iter().flat_map(|topic| &topic.1).copied();
    let mut sizes = broker.partitions.sizes(targets.collect()).await.into_iter();
    let topics = chosen.into_iter().map(|(name, targets)| {
        // An offline partition has no size to tell.
        let partitions = targets.iter().zip(&mut sizes).filter_map(|(target, size)| {
            Some(DescribeLogDirsPartition {
                partition_index: target.log.partition,
                partition_size: size.ok()? as i64,
                ..Default::default()
            })
        });
        DescribeLogDirsTopic {
            name: name.to_string().into(),
            partitions: partitions.collect(),
        }
    });
    let given = &broker.profile.settings.data_dir;
    let directory = std::path::absolute(given).unwrap_or(given.clone());
    let mut result = DescribeLogDirsResult {
        log_dir: directory.display().to_string().into(),
        topics: topics.collect(),
        ..Default::default()
    };
    match disk_space(directory).await {
        Some((free, total)) => {
            (result.usable_bytes, result.total_bytes) = (free as i64, total as i64)
        }
        None => result.error_code = ErrorCode::KAFKA_STORAGE_ERROR,
    }
    DescribeLogDirsResponse {
        results: vec![result],
        ..Default::default()
    }
}

/// The partitions that are asked for and exist, each once.
fn choose(broker: &Broker, request: DescribeLogDirsRequest) -> Vec<(TopicName, Vec<Target>)> {
    let wanted = request.topics.map(|topics| {
        let mut wanted: BTreeMap<_, BTreeSet<i32>> = BTreeMap::new();
        for topic in topics {
            let partitions = wanted.entry(topic.topic).or_default();
            partitions.extend(topic.partitions);
        }
        wanted
    });
    let catalog = broker.partitions.catalog();
    let chosen = catalog.topics().filter_map(|hosted| {
        let name = &hosted.topic.name;
        let target = |partition| hosted.replica(partition);
        let targets = match &wanted {
            None => Vec::from_iter(hosted.replicas()),
            Some(wanted) => Vec::from_iter(wanted.get(&**name)?.iter().copied().filter_map(target)),
        };
        (!targets.is_empty()).then(|| (name.clone(), targets))
    });
    chosen.collect()
}
