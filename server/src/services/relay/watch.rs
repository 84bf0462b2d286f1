//! Learning that a partition has grown, wherever it is led.

use std::time::Duration;

use corewood_storage::{Bounds, LogId};
use corewood_wire::Offset;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::{Fault, Kind, POLL_EVERY, Relay, Task};
use crate::partitions::{Subscription, Tag};

/// How long a leader keeps another node waiting for news.
const WAIT_MAX: Duration = Duration::from_secs(2);

/// What is committed of a partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub start: Offset,
    /// No transaction before this is open.
    pub stable: Offset,
    pub end: Offset,
}

/// Gives the extent, once it is no longer this or the wait is over.
#[derive(Serialize, Deserialize)]
pub(crate) struct Watch(LogId, Extent);

/// Gives it at once.
#[derive(Serialize, Deserialize)]
pub(crate) struct Look(LogId);

impl Task for Watch {
    const KIND: Kind = Kind::Watch;
    type Answer = Extent;

    async fn log(&self, _: &Relay) -> Result<LogId, Fault> {
        Ok(self.0)
    }

    async fn run(&self, relay: &Relay) -> Result<Extent, Fault> {
        relay.watch_here(self, sleep(WAIT_MAX)).await
    }
}

impl Task for Look {
    const KIND: Kind = Kind::Look;
    type Answer = Extent;

    async fn log(&self, _: &Relay) -> Result<LogId, Fault> {
        Ok(self.0)
    }

    async fn run(&self, relay: &Relay) -> Result<Extent, Fault> {
        let (Bounds { start, end }, stable) = relay
            .partitions
            .readable_from_afar(relay.target(self.0)?)
            .await?;
        Ok(Extent { start, stable, end })
    }
}

impl Relay {
    async fn watch_here(
        &self,
        &Watch(log, Extent { start, end, .. }): &Watch,
        time_is_up: impl Future<Output = ()>,
    ) -> Result<Extent, Fault> {
        let mut subscription = Subscription::new(&self.partitions);
        subscription.watch([(Tag(0), self.target(log)?, Bounds { start, end })]);
        subscription.await_notice(time_is_up).await;
        Look(log).run(self).await
    }

    /// Gives the extent of `log`, at once if none has been `seen`, and otherwise when it may be another.
    ///
    /// A watch at another node takes a connection. Past the limit on those, it looks now and then instead.
    pub(crate) async fn watch(&self, log: LogId, seen: Option<Extent>) -> Result<Extent, Fault> {
        match (seen, self.leader_of(log)?) {
            (None, _) => {}
            (Some(seen), _) if self.target(log).is_ok() => {
                return self
                    .watch_here(&Watch(log, seen), std::future::pending())
                    .await;
            }
            (Some(seen), Some(node)) if self.couriers.has_turn(node, Kind::Watch) => {
                return self.perform(Watch(log, seen)).await;
            }
            _ => sleep(POLL_EVERY).await,
        }
        self.perform(Look(log)).await
    }
}
