//! How hard this node is working.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use rustix::time::{ClockId, clock_gettime};
use tokio::task::spawn_blocking;

use super::Survey;
use crate::runtime::{Counts, Usage};

#[derive(Debug, Default)]
pub(crate) struct Load {
    /// Of all cores together.
    pub counts: Counts,
    pub cores: Vec<CoreLoad>,
    pub resident_bytes: Option<usize>,
}

#[derive(Debug)]
pub(crate) struct CoreLoad {
    /// Of its own thread, without its helpers'.
    pub cpu_time: Duration,
    pub connections: u64,
    pub memory: Vec<Usage>,
}

fn resident_bytes() -> Option<usize> {
    let pages = std::fs::read_to_string("/proc/self/statm").ok()?;
    Some(pages.split(' ').nth(1)?.parse::<usize>().ok()? * rustix::param::page_size())
}

/// The free and the total bytes of the filesystem that has `directory`.
pub(crate) async fn disk_space(directory: PathBuf) -> Option<(u64, u64)> {
    let disk = spawn_blocking(|| rustix::fs::statvfs(directory))
        .await
        .ok()?
        .ok()?;
    Some((disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize))
}

impl Survey {
    pub(crate) async fn load(&self) -> Load {
        let ask = |core| {
            self.cores
                .call(core, async |core: Rc<Self>| core.own_load())
        };
        let mut load = Load {
            resident_bytes: resident_bytes(),
            ..Load::default()
        };
        for (counts, core) in join_all(self.cores.cores().map(ask)).await {
            load.counts.add(&counts);
            load.cores.push(core);
        }
        load
    }

    fn own_load(&self) -> (Counts, CoreLoad) {
        let counts = self.partitions.meters.counts().clone();
        let (used_bytes, limit_bytes) = self.partitions.store_memory();
        let store = Usage {
            part: "batches",
            used_bytes,
            limit_bytes,
        };
        let (used_bytes, limit_bytes) = self.stations.memory_bytes();
        let stations = Usage {
            part: "named_queues",
            used_bytes,
            limit_bytes,
        };
        let load = CoreLoad {
            cpu_time: clock_gettime(ClockId::ThreadCPUTime)
                .try_into()
                .unwrap_or_default(),
            connections: counts.connections,
            memory: [store]
                .into_iter()
                .chain(self.budget.usage())
                .chain((limit_bytes > 0).then_some(stations))
                .collect(),
        };
        (counts, load)
    }

    /// The bytes in this node's segments, and how many of its replicas are offline.
    pub(crate) async fn holdings(&self) -> (u64, usize) {
        let ask = |core| {
            self.cores.call(core, async |core: Rc<Self>| {
                core.partitions.holdings().await
            })
        };
        let shares = join_all(self.cores.cores().map(ask)).await.into_iter();
        shares.fold((0, 0), |sum, share| (sum.0 + share.0, sum.1 + share.1))
    }
}
