//! Counting partitions by what they lack. No I/O.

use crate::cluster::{Partition, Topic};

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Census {
    pub total: usize,
    /// Without a leader.
    pub offline: usize,
    /// With a replica that is not in sync.
    pub under_replicated: usize,
    /// With too few in sync for `acks=all`.
    pub under_min_in_sync: usize,
}

impl Census {
    /// Of those partitions of `topics` that are `counted`.
    pub(crate) fn take<'a>(
        topics: impl IntoIterator<Item = &'a Topic>,
        counted: impl Fn(&Partition) -> bool,
    ) -> Self {
        let mut census = Self::default();
        for topic in topics {
            for partition in topic.partitions.iter().filter(|it| counted(it)) {
                let in_sync = partition.in_sync.len();
                census.total += 1;
                census.offline += usize::from(partition.leader.is_none());
                census.under_replicated += usize::from(in_sync < partition.replicas.len());
                census.under_min_in_sync +=
                    usize::from(in_sync < partition.in_sync_min(topic.in_sync_min));
            }
        }
        census
    }
}
