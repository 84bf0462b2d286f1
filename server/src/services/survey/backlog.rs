//! What is waiting: for groups, for queues, and for its time.

use std::collections::BTreeSet;
use std::sync::Arc;

use corewood_storage::LogId;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::Survey;
use crate::services::errands::Kind;
use crate::services::groups::Summary;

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

/// A node's part is the groups that it coordinates, and the rest for the partitions that it leads.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Backlogs {
    pub groups: Vec<GroupLag>,
    pub queues: Vec<QueueDepth>,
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
        for part in parts.into_iter().map(Option::unwrap_or_default) {
            all.groups.extend(part.groups);
            all.queues.extend(part.queues);
            all.pending.extend(part.pending);
            all.is_whole &= part.is_whole;
        }
        all
    }

    pub(crate) async fn backlogs_here(&self) -> Backlogs {
        let (groups, is_whole) = self.groups.gather(|it, world| it.summaries(world)).await;
        let logs = BTreeSet::from_iter(groups.iter().flat_map(|it| &it.offsets).map(|it| it.0));
        let extents = self.extents(logs).await;
        let measure = |Summary {
                           listed,
                           members,
                           offsets,
                       }| {
            // What retention has taken is not waiting any more.
            let lag = |(log, offset)| {
                (
                    log,
                    extents
                        .get(&log)
                        .map(|it| (it.end - it.start.max(offset)).max(0)),
                )
            };
            GroupLag {
                name: listed.group_id.to_string(),
                kind: listed.group_type.to_string(),
                state: listed.group_state.to_string(),
                lags: offsets.into_iter().map(lag).collect(),
                members,
            }
        };
        let describe = |(log, (queue, depth, open))| QueueDepth {
            queue,
            log,
            depth,
            open,
        };
        Backlogs {
            groups: groups.into_iter().map(measure).collect(),
            queues: self
                .queues
                .depths()
                .await
                .into_iter()
                .map(describe)
                .collect(),
            pending: self.held.counts().await,
            is_whole,
        }
    }
}
