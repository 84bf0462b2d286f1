//! Locks, by which one member of a group has a partition to itself.
//!
//! They are for groups that divide their partitions without a coordinator. The holders are in a side
//! log, so a new leader cannot give away what its predecessor has promised.

mod table;

use std::convert::Infallible;
use std::rc::Rc;
use std::time::{Duration, Instant};

pub(crate) use table::Wish;
use table::{Holders, Table};
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;

use super::sides::{Keeper, Logs, Notebook, Outcome, SideLog, Ward};
use crate::cluster::Side;
use crate::partitions::{PartitionError, Target};

/// One core's instance of the service.
pub(super) type Locks = Keeper<Warden>;

/// The locks of one partition.
pub(super) struct Warden {
    notebook: Notebook<Logs>,
    /// It is gone after a write that has failed, since the log may have that or not.
    table: Mutex<Option<Table>>,
    failed: Notify,
    time: Duration,
}

impl Ward for Warden {
    const SIDE: Side = Side::Locks;
    /// How long a lock lasts.
    type Commons = Duration;

    async fn load(logs: Logs, time: Rc<Duration>) -> Outcome<Self> {
        let mut holders = Holders::new();
        Ok(Self {
            notebook: Notebook::open(logs, |later| holders = later).await?,
            table: Some(Table::restored(holders, *time, Instant::now())).into(),
            failed: Notify::new(),
            time: *time,
        })
    }

    async fn run(&self) -> Outcome<Infallible> {
        loop {
            drop(timeout(self.time, self.failed.notified()).await);
            self.change(Table::expire).await?;
        }
    }
}

impl Warden {
    async fn change<T>(&self, change: impl FnOnce(&mut Table, Instant) -> T) -> Outcome<T> {
        let mut turn = self.table.lock().await;
        let mut table = turn.take().ok_or(PartitionError::Unloaded)?;
        let answer = change(&mut table, Instant::now());
        if let Some(holders) = table.take_change() {
            let stored = self.notebook.write_snapshot(&[holders]).await;
            self.notebook
                .log
                .spend(stored.inspect_err(|_| self.failed.notify_one())?.offset);
        }
        *turn = Some(table);
        Ok(answer)
    }
}

impl Locks {
    pub(super) async fn grant(
        self: &Rc<Self>,
        target: Target,
        group: String,
        wish: Wish,
    ) -> Outcome<bool> {
        if !matches!(wish, Wish::Take(_)) && !self.has_side(target.log.topic) {
            return Ok(false);
        }
        self.ensure_side(target.log.topic).await?;
        let granted = self.each(
            vec![(target, (group, wish))],
            async |warden, (group, wish)| {
                warden
                    .change(|table, now| table.grant(group, wish, now))
                    .await
            },
        );
        granted.await.remove(0)
    }
}
