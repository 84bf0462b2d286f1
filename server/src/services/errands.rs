//! What a service asks of its like on another node.
//!
//! An errand is its [`Kind`] and then what that kind takes, in postcard. Within a version of the
//! cluster's protocol no field changes, and new kinds go at the end.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::Services;
use super::relay::{self, Task};
use crate::cluster::{Controller, NodeId};

/// Of one kind to one node, and shared out among the cores. Each takes a connection.
const IN_FLIGHT_MAX: usize = 64;
const TURN_WAIT_MAX: Duration = Duration::from_secs(3);

/// The kinds have separate limits, because one may be waiting for another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Kind {
    Enrol,
    Mark,
    DeadLetters,
    Cursors,
    Extents,
    Backlogs,
    Browse,
    Write,
    Read,
    Seek,
    Decide,
    Lock,
    Commit,
    Committed,
    Roll,
    Tidings,
    Watch,
    Look,
    Conduct,
}

/// One core's way to the other nodes.
pub(super) struct Couriers {
    controller: Controller,
    in_flight_max: usize,
    lanes: RefCell<HashMap<(NodeId, Kind), Rc<Semaphore>>>,
}

impl Couriers {
    pub(super) fn new(controller: Controller, cores: usize) -> Self {
        Self {
            in_flight_max: IN_FLIGHT_MAX.div_ceil(cores),
            lanes: RefCell::default(),
            controller,
        }
    }

    /// Whether an errand would leave at once.
    pub(super) fn has_turn(&self, node: NodeId, kind: Kind) -> bool {
        self.lanes
            .borrow()
            .get(&(node, kind))
            .is_none_or(|it| it.available_permits() > 0)
    }

    /// Without an answer, the errand may still be run, even twice.
    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        node: NodeId,
        kind: Kind,
        errand: impl Serialize,
    ) -> Option<T> {
        self.send_within(TURN_WAIT_MAX, node, kind, errand).await
    }

    /// As [`Self::send`], unless it cannot leave within `time`.
    pub(super) async fn send_within<T: DeserializeOwned>(
        &self,
        time: Duration,
        node: NodeId,
        kind: Kind,
        errand: impl Serialize,
    ) -> Option<T> {
        let lane = (self.lanes.borrow_mut().entry((node, kind)))
            .or_insert_with(|| Rc::new(Semaphore::new(self.in_flight_max)))
            .clone();
        let _turn = timeout(time, lane.acquire()).await.ok()?;
        let errand = postcard::to_stdvec(&(kind, errand)).expect("it is plain data");
        postcard::from_bytes(&self.controller.send_errand(node, errand).await?).ok()
    }
}

async fn answer<E: DeserializeOwned, T: Serialize>(
    errand: &[u8],
    run: impl AsyncFnOnce(E) -> T,
) -> Option<Vec<u8>> {
    let answer = run(postcard::from_bytes(errand).ok()?).await;
    Some(postcard::to_stdvec(&answer).expect("it is plain data"))
}

impl Services {
    async fn run_task<T: Task>(&self, errand: &[u8]) -> Option<Vec<u8>> {
        Box::pin(answer(errand, async |task: T| task.run(&self.relay).await)).await
    }
    pub(super) async fn run_errand(&self, errand: &[u8]) -> Option<Vec<u8>> {
        let (transactions, queues) = (&self.transactions, &self.queues);
        let (kind, errand) = postcard::take_from_bytes(errand).ok()?;
        match kind {
            Kind::Extents => {
                answer(errand, async |logs| self.survey.extents_here(logs).await).await
            }
            Kind::Backlogs => answer(errand, async |()| self.survey.backlogs_here().await).await,
            Kind::Browse => answer(errand, async |it| self.survey.browse_here(it).await).await,
            Kind::Write => self.run_task::<relay::Write>(errand).await,
            Kind::Read => self.run_task::<relay::Read>(errand).await,
            Kind::Watch => self.run_task::<relay::Watch>(errand).await,
            Kind::Look => self.run_task::<relay::Look>(errand).await,
            Kind::Conduct => self.run_task::<relay::Conduct>(errand).await,
            Kind::Seek => self.run_task::<relay::Seek>(errand).await,
            Kind::Decide => self.run_task::<relay::Decide>(errand).await,
            Kind::Lock => self.run_task::<relay::Lock>(errand).await,
            Kind::Commit => self.run_task::<relay::Commit>(errand).await,
            Kind::Committed => self.run_task::<relay::Committed>(errand).await,
            Kind::Roll => answer(errand, async |it| self.presence.roll_here(it).await).await,
            Kind::Tidings => answer(errand, async |it| self.presence.spread_here(it).await).await,
            Kind::Enrol => {
                answer(errand, async |it| {
                    transactions.enrol_here(it).await.map_err(|code| code.0)
                })
                .await
            }
            Kind::Mark => {
                answer(errand, async |(marker, logs)| {
                    transactions.mark_here(marker, logs).await
                })
                .await
            }
            Kind::DeadLetters => {
                answer(errand, async |(log, batch)| {
                    queues.take_letters(log, batch).await
                })
                .await
            }
            Kind::Cursors => {
                answer(errand, async |(queue, orders)| {
                    queues.command_here(queue, orders).await
                })
                .await
            }
        }
    }
}
