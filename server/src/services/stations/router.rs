//! Routing on a core that has other things to do.
//!
//! Nearly every message is routed within one turn. One that is not starts again once it has one of a few
//! **places**, and then goes on in turns. So only that many hold the memory of a routing that is half done.

use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::yield_now;
use tokio::time::sleep;

use crate::cluster::topology::{Inquiry, Route, Topology};
use crate::runtime::{Lease, Turn};

const SENDERS_PLACES: usize = 4;
/// How long a sender may keep its place or its memory from others, and how often it is then checked.
const PATIENCE: (Duration, Duration) = (Duration::from_secs(3), Duration::from_millis(50));

#[derive(Debug, thiserror::Error)]
#[error(
    "routing the message has taken over {:?} while others waited; give it smaller properties, or \
     its destination fewer bindings and simpler selectors",
    PATIENCE.0
)]
pub(crate) struct Overdue;

pub(crate) struct Router {
    for_senders: Semaphore,
    /// Each sender that waits for a place has a reference.
    line: Rc<()>,
    /// Nobody could be told that a dead letter is refused, so those have a place of their own.
    for_letters: Semaphore,
}

async fn in_turns(topology: &Topology, inquiry: Inquiry<'_>, routes: &mut Vec<Route>) {
    let mut turn = Turn::begin();
    let pause = async || turn.yield_if_over().await;
    topology.route(inquiry, routes, pause).await;
}

fn at_once(topology: &Topology, inquiry: Inquiry<'_>, routes: &mut Vec<Route>) -> bool {
    let is_done = in_turns(topology, inquiry, routes).now_or_never().is_some();
    if !is_done {
        *routes = Vec::new();
    }
    is_done
}

async fn take_place(places: &Semaphore) -> SemaphorePermit<'_> {
    places.acquire().await.expect("it is never closed")
}

impl Router {
    pub(super) fn new() -> Self {
        Self {
            for_senders: Semaphore::new(SENDERS_PLACES),
            line: Rc::default(),
            for_letters: Semaphore::new(1),
        }
    }

    /// As [`Topology::route`], for the message that a sender has `lease` for.
    pub(crate) async fn route(
        &self,
        topology: &Topology,
        inquiry: Inquiry<'_>,
        routes: &mut Vec<Route>,
        lease: &Lease,
    ) -> Result<(), Overdue> {
        if at_once(topology, inquiry, routes) {
            return Ok(());
        }
        Box::pin(async {
            yield_now().await;
            let in_line = self.line.clone();
            let _place = take_place(&self.for_senders).await;
            drop(in_line);
            let overdue = async {
                sleep(PATIENCE.0).await;
                while Rc::strong_count(&self.line) == 1 && !lease.is_wanted() {
                    sleep(PATIENCE.1).await;
                }
            };
            tokio::select! {
                biased;
                () = in_turns(topology, inquiry, routes) => Ok(()),
                () = overdue => Err(Overdue),
            }
        })
        .await
    }

    pub(super) async fn route_letter(
        &self,
        topology: &Topology,
        inquiry: Inquiry<'_>,
        routes: &mut Vec<Route>,
    ) {
        if !at_once(topology, inquiry, routes) {
            yield_now().await;
            let _place = take_place(&self.for_letters).await;
            in_turns(topology, inquiry, routes).await;
        }
    }
}
