//! Every named queue, with what the node that serves it has told.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Survey;
use super::backlog::StationDepth;
use crate::cluster::topology::Queue;
use crate::cluster::{NodeId, TopicName};
use crate::runtime::Turn;
use crate::services::stations::Counts;

#[derive(Debug)]
pub(crate) struct NamedQueue {
    pub queue: Arc<Queue>,
    /// Unless it is in memory.
    pub topic: Option<TopicName>,
    /// `None` if no node has said that it serves the queue.
    pub node: Option<NodeId>,
    /// `None` then too, and while it is being loaded.
    pub counts: Option<Counts>,
}

impl Survey {
    pub(crate) async fn named_queues(&self) -> Vec<NamedQueue> {
        // Without any, a node that does not answer is not worth waiting for.
        if self.partitions.catalog().topology.queues().next().is_none() {
            return Vec::new();
        }
        self.named_queues_with(&self.backlogs().await.stations)
            .await
    }

    /// In the order of their spaces and names. The list is the topology's, since a queue must not
    /// drop out of sight just when its node is in trouble.
    pub(crate) async fn named_queues_with(&self, stations: &[StationDepth]) -> Vec<NamedQueue> {
        let (mut told, mut turn) = (HashMap::new(), Turn::begin());
        for station in stations {
            // During a failover two nodes may tell of one queue.
            let known = told.entry(station.queue.id).or_insert(station);
            if known.counts.is_none() {
                *known = station;
            }
            turn.yield_if_over().await;
        }
        let topic_of = |queue: &Queue| {
            let catalog = self.partitions.catalog();
            Some(catalog.by_id(queue.home.log()?.topic)?.topic.name.clone())
        };
        let (topology, mut all) = (self.partitions.catalog().topology.clone(), BTreeMap::new());
        for queue in topology.queues() {
            let station = told.get(&queue.id);
            let named = NamedQueue {
                queue: queue.clone(),
                topic: topic_of(queue),
                node: station.map(|it| it.node),
                counts: station.and_then(|it| it.counts),
            };
            all.insert((&queue.space, &queue.name), named);
            turn.yield_if_over().await;
        }
        all.into_values().collect()
    }
}
