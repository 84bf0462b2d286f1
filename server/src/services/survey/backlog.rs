//! What is waiting: for groups, for queues, and for its time.

use std::collections::BTreeSet;
use std::sync::Arc;

use corewood_storage::LogId;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::Survey;
use crate::cluster::topology::Queue;
use crate::cluster::{NodeId, TopicName};
use crate::runtime::Turn;
use crate::services::errands::Kind;
use crate::services::groups::Summary;
use crate::services::stations::Counts;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct GroupLag {
    pub name: String,
    /// Kafka's words.
    pub kind: String,
    pub state: String,
    pub members: usize,
    /// For each partition in which it has an offset, unless the leader has not answered.
    pub lags: Vec<(LogId, Option<i64>)>,
}

impl GroupLag {
    /// Then it has no offsets, and its members are a queue's workers.
    pub(crate) fn is_queue(&self) -> bool {
        self.kind == "share"
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct QueueDepth {
    pub queue: Arc<str>,
    pub log: LogId,
    /// The offsets that are not done with.
    pub depth: i64,
    /// Those of them that have been delivered.
    pub open: usize,
}

/// A named queue.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StationDepth {
    pub queue: Arc<Queue>,
    /// Unless it is in memory.
    pub topic: Option<TopicName>,
    /// The one that serves it.
    pub node: NodeId,
    /// `None` while it is being loaded.
    pub counts: Option<Counts>,
}

/// A node's part is the groups that it coordinates, and the rest for the partitions that it leads.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Backlogs {
    pub groups: Vec<GroupLag>,
    pub queues: Vec<QueueDepth>,
    pub stations: Vec<StationDepth>,
    /// How many delayed messages each partition has.
    pub pending: Vec<(LogId, u64)>,
    /// Whether nothing is known to be missing.
    pub is_whole: bool,
}

impl Survey {
    pub(crate) async fn backlogs(&self) -> Backlogs {
        let roster = self.partitions.catalog().roster.clone();
        let others = roster
            .nodes
            .iter()
            .filter(|it| *it.0 != roster.me && it.1.serves_clients());
        let asked =
            others.map(|(&node, _)| self.couriers.send::<Backlogs>(node, Kind::Backlogs, ()));
        let (mut all, parts) = tokio::join!(self.backlogs_here(), join_all(asked));
        all.is_whole &= self.all_internal_logs_are_led();
        for part in parts.into_iter().map(Option::unwrap_or_default) {
            all.groups.extend(part.groups);
            all.queues.extend(part.queues);
            all.stations.extend(part.stations);
            all.pending.extend(part.pending);
            all.is_whole &= part.is_whole;
        }
        all
    }

    fn all_internal_logs_are_led(&self) -> bool {
        let catalog = self.partitions.catalog();
        let internal = catalog.topics().filter(|it| it.topic.name.is_internal());
        internal
            .flat_map(|it| &it.topic.partitions)
            .all(|it| catalog.leader_of(it).is_some())
    }

    async fn station_depths(&self) -> Vec<StationDepth> {
        let (counts, catalog) = (self.stations.counts().await, self.partitions.catalog());
        let describe = |(id, counts)| {
            let queue = catalog.topology.queue(id)?.clone();
            let topic = queue
                .home
                .log()
                .and_then(|it| Some(catalog.by_id(it.topic)?.topic.name.clone()));
            Some(StationDepth {
                node: catalog.roster.me,
                queue,
                topic,
                counts,
            })
        };
        counts.into_iter().filter_map(describe).collect()
    }

    pub(crate) async fn backlogs_here(&self) -> Backlogs {
        let (mut summaries, has_all_groups) =
            self.groups.gather(|it, world| it.summaries(world)).await;
        self.presence.complete(&mut summaries).await;
        let (mut logs, mut turn) = (BTreeSet::new(), Turn::begin());
        for summary in &summaries {
            logs.extend(summary.offsets.iter().map(|it| it.0));
            turn.yield_if_over().await;
        }
        let (extents, mut groups) = (self.extents(logs).await, Vec::new());
        for Summary {
            listed,
            members,
            offsets,
        } in summaries
        {
            // What retention has taken is not waiting any more.
            let lag = |(log, offset)| {
                (
                    log,
                    extents
                        .get(&log)
                        .map(|it| (it.end - it.start.max(offset)).max(0)),
                )
            };
            groups.push(GroupLag {
                name: listed.group_id.to_string(),
                kind: listed.group_type.to_string(),
                state: listed.group_state.to_string(),
                lags: offsets.into_iter().map(lag).collect(),
                members,
            });
            turn.yield_if_over().await;
        }
        let ((queues, has_all_queues), (pending, has_all_pending)) =
            (self.queues.depths().await, self.held.counts().await);
        let describe = |(log, (queue, depth, open))| QueueDepth {
            queue,
            log,
            depth,
            open,
        };
        Backlogs {
            queues: queues.into_iter().map(describe).collect(),
            stations: self.station_depths().await,
            is_whole: has_all_groups && has_all_queues && has_all_pending,
            groups,
            pending,
        }
    }
}
