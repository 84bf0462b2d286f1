//! The offsets that a connection has given, on their way to their groups' coordinators.
//!
//! Every pull may bring one, so they are gathered. They are stored one write at a time, which keeps an
//! earlier one from overtaking a later.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::rc::Rc;
use std::time::Instant;

use corewood_storage::LogId;
use corewood_wire::Offset;
use futures_util::future::join_all;
use tokio::sync::Mutex;

use crate::protocols::Broker;
use crate::runtime::{Budget, Lease};
use crate::services::relay::{Commit, Fault, Relay};

/// What an offset takes here, beside its group's name.
const ENTRY_BYTES: usize = 160;
/// With the longest names, as many as a coordinator takes at once.
const WRITE_OFFSETS_MAX: usize = 1000;

type Offsets = BTreeMap<LogId, (Offset, Lease)>;

pub(super) struct Commits {
    relay: Rc<Relay>,
    budget: Rc<Budget>,
    /// By group. Each stays until it is stored.
    pending: RefCell<BTreeMap<String, Offsets>>,
    /// With the last write that has timed out, and when.
    writing: Mutex<Option<(Instant, Fault)>>,
    /// Has a reference for each request that is to be told whether its offset is stored.
    awaited: Rc<()>,
}

impl Commits {
    pub(super) fn new(broker: &Broker) -> Self {
        Self {
            relay: broker.relay.clone(),
            budget: broker.budget.clone(),
            pending: RefCell::default(),
            writing: Mutex::default(),
            awaited: Rc::default(),
        }
    }

    /// Gives whether there was memory for it.
    pub(super) fn note(&self, group: &str, log: LogId, offset: Offset) -> bool {
        match self
            .pending
            .borrow_mut()
            .entry(group.to_owned())
            .or_default()
            .entry(log)
        {
            Entry::Occupied(mut entry) => entry.get_mut().0 = offset,
            Entry::Vacant(entry) => match self.budget.session(ENTRY_BYTES + group.len()) {
                Some(lease) => _ = entry.insert((offset, lease)),
                None => return false,
            },
        }
        true
    }

    /// While this lives nothing is dropped, which [`Self::store`] would take for success.
    pub(super) fn keep(&self) -> Rc<()> {
        self.awaited.clone()
    }

    /// Stores all of `group` that were noted before the call.
    pub(super) async fn store(&self, group: &str) -> Result<(), Fault> {
        let (asked, mut last) = (Instant::now(), self.writing.lock().await);
        // If each in line tried in its turn, the line would grow for as long as the coordinator is away.
        if let Some((_, fault)) = last.as_ref().filter(|it| asked < it.0) {
            return Err(fault.clone());
        }
        let outcome = self.write(group).await;
        if let Err(fault @ Fault::Unavailable(_)) = &outcome {
            *last = Some((Instant::now(), fault.clone()));
        }
        outcome
    }

    /// For before something that lets another consumer go on from them. That has to happen even so, and
    /// a failure makes it read some messages again.
    pub(super) async fn flush(&self, group: &str) {
        drop(self.store(group).await);
    }

    /// Those that will never be taken are dropped.
    pub(super) async fn flush_all(&self) {
        let _turn = self.writing.lock().await;
        let groups = Vec::from_iter(self.pending.borrow().keys().cloned());
        let outcomes = join_all(groups.iter().map(|group| self.write(group))).await;
        let pending = &mut *self.pending.borrow_mut();
        for (group, outcome) in groups.iter().zip(outcomes) {
            if matches!(outcome, Err(Fault::Refused(_))) && Rc::strong_count(&self.awaited) == 1 {
                pending.remove(group);
            }
        }
        pending.retain(|_, offsets| !offsets.is_empty());
    }

    async fn write(&self, group: &str) -> Result<(), Fault> {
        let offsets = Vec::from_iter(
            self.pending
                .borrow()
                .get(group)
                .into_iter()
                .flatten()
                .map(|(log, it)| (*log, it.0)),
        );
        for offsets in offsets.chunks(WRITE_OFFSETS_MAX) {
            self.relay
                .perform(Commit {
                    group: group.to_owned(),
                    offsets: offsets.to_vec(),
                })
                .await?;
            let pending = &mut *self.pending.borrow_mut();
            let pending = pending
                .get_mut(group)
                .expect("only the writer removes a group");
            for (log, offset) in offsets {
                if pending.get(log).is_some_and(|it| it.0 == *offset) {
                    pending.remove(log);
                }
            }
        }
        Ok(())
    }
}
