//! Ending the exclusive queues of a connection that has gone.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use futures_util::future::join_all;
use tokio::task::spawn_local;

use super::hub::Hub;
use super::orders::Ask;
use super::patron::Patron;
use crate::cluster::topology::QueueId;

/// Past this the oldest are forgotten. One of those that appears lasts until its node stops.
const STRAYS_MAX: usize = 1024;

/// Queues whose creation has timed out, and may yet be committed.
#[derive(Default)]
pub(super) struct Strays(RefCell<VecDeque<QueueId>>);

impl Hub {
    /// Deletes `queues`, now or when the cluster can. If some `may_yet_appear`, they go when they do.
    pub(crate) async fn abandon(self: &Rc<Self>, queues: Vec<QueueId>, may_yet_appear: bool) {
        if may_yet_appear {
            let (strays, catalog) = (&mut *self.strays.0.borrow_mut(), self.partitions.catalog());
            let is_absent = |id: &&QueueId| catalog.topology.queue(**id).is_none();
            strays.extend(queues.iter().filter(is_absent));
            strays.drain(..strays.len().saturating_sub(STRAYS_MAX));
        }
        if !queues.is_empty() && self.delete(queues.clone()).await.is_err() {
            self.clone().retire(queues).await;
        }
    }

    /// For when the topology has changed.
    pub(super) fn retire_strays(self: &Rc<Self>) {
        let (mut found, catalog) = (Vec::new(), self.partitions.catalog());
        self.strays.0.borrow_mut().retain(|&id| {
            let has_appeared = catalog.topology.queue(id).is_some();
            found.extend(has_appeared.then_some(id));
            !has_appeared
        });
        if !found.is_empty() {
            spawn_local(self.clone().retire(found));
        }
    }

    /// Their stations then go on trying to delete them.
    async fn retire(self: Rc<Self>, queues: Vec<QueueId>) {
        let patron = Patron::<()>::new(&self);
        let ask = |id| {
            let (if_unused, if_empty) = (false, false);
            patron.ask(
                id,
                Ask::Retire {
                    if_unused,
                    if_empty,
                },
            )
        };
        tokio::select! {
            _ = join_all(queues.into_iter().map(ask)) => {}
            // Its answers come in only while it is listened to.
            () = async { loop { patron.news().await; } } => {}
        }
    }
}
