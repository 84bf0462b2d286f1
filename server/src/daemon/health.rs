//! Whether the cores and the disk are making progress. A node of which they are not must give up
//! its partitions, though its main thread still answers.

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::herald::Herald;
use crate::cluster::Cluster;
use crate::partitions::Partitions;
use crate::runtime::Addresses;

const INTERVAL: Duration = Duration::from_millis(500);
/// How long a core may take to answer, and its disk over one commit.
const STALL_MAX: Duration = Duration::from_secs(10);

pub(super) async fn watch(cluster: Rc<Cluster>, cores: Addresses<Partitions>, herald: Herald) {
    // For each core, its oldest commit and how often that has been seen.
    let mut oldest = vec![(None, 0); cores.cores().len()];
    let mut was_healthy = true;
    loop {
        sleep(INTERVAL).await;
        let ask = |core| cores.call(core, async |core| core.oldest_commit());
        let mut answers = std::pin::pin!(join_all(cores.cores().map(ask)));
        let answers = match timeout(STALL_MAX, &mut answers).await {
            Ok(answers) => answers,
            Err(_) => {
                tracing::error!("a core is stuck; any other nodes take over until it goes on");
                cluster.set_cores_healthy(false);
                herald.report(false, false);
                answers.await
            }
        };
        let mut is_healthy = true;
        for (answer, (commit, looks)) in answers.into_iter().zip(&mut oldest) {
            is_healthy &= answer.is_ok();
            let now = answer.unwrap_or_default();
            *looks = if now.is_some() && now == *commit {
                *looks + 1
            } else {
                0
            };
            *commit = now;
            is_healthy &= INTERVAL * *looks < STALL_MAX;
        }
        if std::mem::replace(&mut was_healthy, is_healthy) && !is_healthy {
            tracing::error!("the disk has failed or is stuck; any other nodes take over");
        }
        cluster.set_cores_healthy(is_healthy);
        herald.report(cluster.is_healthy(), cluster.is_cut_off());
    }
}
