//! Doing something at a partition's leader or a group's coordinator, from any node.
//!
//! This is for protocols whose clients cannot be told to go elsewhere. A [`Task`] is run here or sent
//! as an errand, and is tried again through an election. So it may be done twice.
//!
//! | Part | Has tasks that |
//! |---|---|
//! | `records` | append, read, look up, decide and lock |
//! | `offsets` | commit and fetch a group's offsets |
//! | `conduct` | begin and end a transaction |
//! | `watch` | wait for a partition to grow |

mod conduct;
mod offsets;
mod records;
mod watch;

use std::rc::Rc;
use std::time::{Duration, Instant};

pub(crate) use conduct::{Conduct, Step};
use corewood_storage::{Bounds, LogError, LogId};
use corewood_wire::Offset;
pub(crate) use offsets::{Commit, Committed};
pub(crate) use records::{Decide, Lock, Mark, Page, Read, Seek, Write};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;
pub(crate) use watch::{Extent, Look, Watch};

use super::errands::{Couriers, Kind};
use super::groups::Groups;
use super::held::Held;
use super::locks::Locks;
use super::transactions::Transactions;
use crate::cluster::NodeId;
use crate::partitions::{PartitionError, Partitions, Subscription, Tag, Target};

use crate::runtime::Budget;

/// No attempt begins later. Clients give up after three seconds, and a write that began after that
/// could land behind their next.
const PATIENCE: Duration = Duration::from_millis(2500);
const RETRY_WAIT: Duration = Duration::from_millis(50);
/// How often a partition that another node leads is read for news.
const POLL_EVERY: Duration = Duration::from_millis(100);

/// It goes between nodes, as tasks and answers do, so the fields of none of them change.
#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum Fault {
    #[error("there is no such topic or partition")]
    Unknown,
    #[error("the partition has only the offsets from {0} to {1}")]
    OutOfRange(Offset, Offset),
    /// It would be refused again.
    #[error("{0}")]
    Refused(String),
    /// It may have been done or not.
    #[error("{0}")]
    Unavailable(String),
}

impl From<PartitionError> for Fault {
    fn from(error: PartitionError) -> Self {
        match error {
            PartitionError::Log(LogError::OffsetOutOfRange { start, end, .. }) => {
                Self::OutOfRange(start, end)
            }
            error => Self::Unavailable(error.to_string()),
        }
    }
}

pub(crate) trait Task: Serialize + DeserializeOwned {
    const KIND: Kind;
    type Answer: Serialize + DeserializeOwned;

    /// The one whose leader is to run it.
    async fn log(&self, relay: &Relay) -> Result<LogId, Fault>;

    async fn run(&self, relay: &Relay) -> Result<Self::Answer, Fault>;
}

/// One core's instance of the service.
pub(crate) struct Relay {
    pub(super) partitions: Rc<Partitions>,
    pub(super) groups: Rc<Groups>,
    pub(super) held: Held,
    pub(super) transactions: Rc<Transactions>,
    pub(super) locks: Rc<Locks>,
    pub(super) couriers: Rc<Couriers>,
    pub(super) budget: Rc<Budget>,
}

impl Relay {
    pub(crate) async fn perform<T: Task>(&self, task: T) -> Result<T::Answer, Fault> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.attempt(&task, deadline).await {
                Err(Fault::Unavailable(_)) if Instant::now() + RETRY_WAIT < deadline => {
                    sleep(RETRY_WAIT).await
                }
                outcome => return outcome,
            }
        }
    }

    async fn attempt<T: Task>(&self, task: &T, deadline: Instant) -> Result<T::Answer, Fault> {
        let log = task.log(self).await?;
        let me = self.partitions.catalog().roster.me;
        match self.leader_of(log)? {
            None => Err(Fault::Unavailable("the partition has no leader".into())),
            Some(node) if node == me => task.run(self).await,
            Some(node) => {
                let time = deadline.saturating_duration_since(Instant::now());
                let answer = Box::pin(self.couriers.send_within(time, node, T::KIND, task)).await;
                answer.unwrap_or_else(|| {
                    Err(Fault::Unavailable(format!("node {node} has not answered")))
                })
            }
        }
    }

    pub(super) fn leader_of(&self, log: LogId) -> Result<Option<NodeId>, Fault> {
        self.partitions
            .catalog()
            .leader_of_log(log)
            .ok_or(Fault::Unknown)
    }

    fn target(&self, log: LogId) -> Result<Target, PartitionError> {
        self.partitions.catalog().target(log)
    }

    /// Completes when `log` may have more than it had when `page` was read.
    pub(crate) async fn news(&self, log: LogId, page: &Page) {
        let Ok(target) = self.target(log) else {
            return sleep(POLL_EVERY).await;
        };
        let mut subscription = Subscription::new(&self.partitions);
        subscription.watch([(
            Tag(0),
            target,
            Bounds {
                start: page.start,
                end: page.end,
            },
        )]);
        subscription.await_notice(std::future::pending()).await;
    }
}
