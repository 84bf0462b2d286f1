//! Taking up the subjects in a partition of a service's log when this core comes to lead it, and
//! letting go of them when it ceases to.

use std::rc::Rc;
use std::time::{Duration, Instant};

use corewood_storage::{LogError, LogId};
use corewood_wire::kafka::ErrorCode;
use tokio::time::sleep;

use super::host::Host;
use super::machine::{Machine, Replay, ReplayError, partition_of};
use crate::partitions::{PartitionError, Target};
use crate::runtime::{Seldom, Turn};

pub(super) const LOADING: ErrorCode = ErrorCode::COORDINATOR_LOAD_IN_PROGRESS;
const RETRY_WAIT: Duration = Duration::from_secs(1);

/// A partition of the log that has been loaded.
#[derive(Debug, Clone, Copy)]
pub(super) struct Home {
    pub target: Target,
    /// Tells this load from every other.
    pub number: u64,
    /// If not, a part of it would give old state, or none, as if it were the latest.
    is_readable: bool,
}

#[derive(Debug, thiserror::Error)]
enum LoadError {
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    Replay(#[from] ReplayError),
}

impl<M: Machine> Host<M> {
    /// Whether the subjects in `target`, a replica of this core's, can be served.
    pub(super) fn check_home(&self, target: Target) -> Result<Home, ErrorCode> {
        let home = self.homes.borrow().get(&target.log.partition).copied();
        let home = home.filter(|home| home.target.leader_epoch == target.leader_epoch);
        match (self.partitions.is_established(target), home) {
            (Ok(true), Some(home)) if home.is_readable => Ok(home),
            (Ok(_), None) | (Ok(false), _) => Err(LOADING),
            // Another core has heard of the log first.
            (Err(PartitionError::Log(LogError::Unknown)), _) => Err(LOADING),
            (Err(PartitionError::NotLeader), _) => Err(ErrorCode::NOT_COORDINATOR),
            _ => Err(ErrorCode::COORDINATOR_NOT_AVAILABLE),
        }
    }

    /// The partitions of the log that the metadata has this core lead.
    fn led(&self) -> Vec<Target> {
        let log = self.partitions.catalog().by_name(M::LOG).cloned();
        let replicas = log
            .iter()
            .flat_map(|log| log.replicas().map(move |it| (log, it)));
        let led = replicas.filter_map(|(log, it)| log.target(it.log.partition).ok());
        led.filter(|it| it.core == self.post.here()).collect()
    }

    pub(super) fn home_states(&self) -> impl Iterator<Item = Result<(), ErrorCode>> {
        self.led()
            .into_iter()
            .map(|target| self.check_home(target).map(drop))
    }

    pub(super) fn is_current(&self, target: Target) -> bool {
        self.partitions.is_established(target).unwrap_or(false)
    }

    fn leave_home(&self, partition: i32) {
        self.homes.borrow_mut().remove(&partition);
        self.drive(|machine, _| machine.abandon(|key| partition_of(key) == partition));
    }

    pub(super) async fn follow_leadership(self: Rc<Self>) {
        let (mut loads, mut leadership) = (0, self.partitions.leadership());
        leadership.mark_changed();
        let (mut has_failed, warnings) = (false, Seldom::default());
        loop {
            tokio::select! {
                Ok(()) = leadership.changed() => {}
                () = sleep(RETRY_WAIT), if has_failed => {}
                else => return,
            }
            has_failed = false;
            let homes = Vec::from_iter(self.homes.borrow().values().copied());
            for home in homes.into_iter().filter(|it| !self.is_current(it.target)) {
                self.leave_home(home.target.log.partition);
            }
            for target in self.led() {
                let is_loaded = self.homes.borrow().contains_key(&target.log.partition);
                if !is_loaded && self.is_current(target) {
                    loads += 1;
                    has_failed |= !self.load(target, loads, &warnings).await;
                }
            }
            self.homes_changed.notify_waiters();
        }
    }

    /// Gives whether the outcome is final.
    async fn load(&self, target: Target, number: u64, warnings: &Seldom) -> bool {
        let (replay, partition) = (self.replay(target.log).await, target.log.partition);
        if let Err(LoadError::Log(error @ (LogError::Busy | LogError::Disk(_)))) = &replay {
            if warnings.take(Instant::now()) {
                tracing::warn!("{}-{partition} cannot be read for now: {error}", M::LOG);
            }
            return false;
        }
        let home = Home {
            is_readable: replay.is_ok(),
            target,
            number,
        };
        // If it has been deposed meanwhile, this is undone before any request can see it.
        self.homes.borrow_mut().insert(partition, home);
        match replay {
            Ok(replay) => self.drive(|machine, world| machine.adopt(replay, world)),
            Err(error) => {
                tracing::error!(
                    "the records in {}-{partition} are unavailable: {error}",
                    M::LOG
                );
            }
        }
        true
    }

    async fn replay(&self, log: LogId) -> Result<M::Replay, LoadError> {
        let (mut scan, mut turn) = (self.partitions.scan(log), Turn::begin());
        let mut replay = M::Replay::default();
        while let Some(runs) = scan.next().await? {
            for run in runs {
                replay.read(&run)?;
                turn.yield_if_over().await;
            }
        }
        Ok(replay)
    }
}
