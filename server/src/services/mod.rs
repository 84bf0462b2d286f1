//! What is built on the partitions and kept in internal logs.
//!
//! The rules of each service are a [`Machine`](machine::Machine), which does no I/O. A
//! [`Host`](host::Host) on each core drives one.

pub(crate) mod groups;
mod homes;
mod host;
mod machine;
mod pattern;
pub(crate) mod transactions;

use std::cell::Cell;
use std::rc::Rc;

use futures_util::FutureExt;
use groups::Groups;
use host::Host;
pub(crate) use machine::{Pending, World};
pub(crate) use pattern::Pattern;
use tokio::task::spawn_local;
use transactions::Transactions;

use crate::cluster::{Controller, ErrandRunner};
use crate::partitions::Partitions;
use crate::runtime::{Addresses, CoreId, Inbox, Post};

/// Where the services of all cores are.
#[derive(Clone)]
pub(crate) struct Directory {
    groups: Addresses<Groups>,
    transactions: Addresses<Host<transactions::Coordinator>>,
    errands: Addresses<Transactions>,
}

/// One core's ends of a [`Directory`].
pub(crate) struct Inboxes {
    groups: Inbox<Groups>,
    transactions: Inbox<Host<transactions::Coordinator>>,
    errands: Inbox<Transactions>,
}

impl Directory {
    pub(crate) fn new(cores: usize) -> (Self, Vec<Inboxes>) {
        let (groups, for_groups) = Addresses::new(cores);
        let (transactions, for_transactions) = Addresses::new(cores);
        let (errands, for_errands) = Addresses::new(cores);
        let inboxes = for_groups
            .into_iter()
            .zip(for_transactions)
            .zip(for_errands);
        let inboxes = inboxes.map(|((groups, transactions), errands)| Inboxes {
            groups,
            transactions,
            errands,
        });
        let directory = Self {
            groups,
            transactions,
            errands,
        };
        (directory, inboxes.collect())
    }

    /// Deals the errands of other nodes to the cores in turn.
    pub(crate) fn errand_runner(&self) -> ErrandRunner {
        let (cores, dealt) = (self.errands.clone(), Cell::new(0));
        Box::new(move |errand| {
            let core = CoreId(dealt.replace(dealt.get() + 1) % cores.cores().len());
            let run = async move |service: Rc<Transactions>| service.run_errand(&errand).await;
            cores.call(core, run).boxed_local()
        })
    }

    /// Starts the services of the core that this is called on.
    pub(crate) fn start(
        self,
        here: CoreId,
        inboxes: Inboxes,
        partitions: &Rc<Partitions>,
        controller: &Controller,
        (for_groups, for_transactions): (groups::Rules, transactions::Rules),
    ) -> (Rc<Groups>, Rc<Transactions>) {
        let mail = (Post::new(here, self.groups), inboxes.groups);
        let groups = groups::start(for_groups, mail, partitions, controller);
        let mail = (Post::new(here, self.transactions), inboxes.transactions);
        let transactions = Transactions::start(for_transactions, mail, &groups);
        spawn_local(inboxes.errands.serve(transactions.clone()));
        (groups, transactions)
    }
}
