//! What is built on the partitions and kept in internal logs.
//!
//! Groups and transactions are spread over logs of their own by their names. The rules of each are
//! a [`Machine`](machine::Machine), which does no I/O, and a [`Host`](host::Host) on each core
//! drives one. Held messages, queues, stations and locks belong to a partition, and are kept in its [`sides`].

pub(crate) mod access;
mod errands;
pub(crate) mod groups;
pub(crate) mod held;
mod homes;
mod host;
mod ledger;
pub(crate) mod locks;
mod machine;
mod pattern;
pub(crate) mod presence;
pub(crate) mod queues;
pub(crate) mod relay;
mod sides;
pub(crate) mod stations;
pub(crate) mod survey;
pub(crate) mod transactions;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use errands::Couriers;
use futures_util::FutureExt;
use groups::Groups;
use held::Held;
use host::Host;
use locks::Locks;
pub(crate) use machine::{Pending, World};
pub(crate) use pattern::Pattern;
use presence::Presence;
use queues::Queues;
use relay::Relay;
use stations::Hub;
use survey::Survey;
use tokio::task::spawn_local;
use transactions::Transactions;

use crate::cluster::{Controller, ErrandRunner};
use crate::partitions::Partitions;
use crate::runtime::{Addresses, Budget, CoreId, Inbox, Post};

/// One core's instances.
pub(crate) struct Services {
    pub groups: Rc<Groups>,
    pub transactions: Rc<Transactions>,
    pub held: Held,
    pub queues: Queues,
    pub relay: Rc<Relay>,
    pub presence: Rc<Presence>,
    pub stations: Rc<Hub>,
    pub survey: Rc<Survey>,
}

/// Where the services of all cores are.
#[derive(Clone)]
pub(crate) struct Directory {
    groups: Addresses<Groups>,
    transactions: Addresses<Host<transactions::Coordinator>>,
    held: Addresses<held::Mailbox>,
    queues: Addresses<queues::Mailbox>,
    locks: Addresses<Locks>,
    presence: Addresses<Presence>,
    pub stations: Addresses<Hub>,
    station_keepers: Addresses<stations::Mailbox>,
    errands: Addresses<Services>,
    pub surveys: Addresses<Survey>,
}

/// One core's ends of a [`Directory`].
pub(crate) struct Inboxes {
    groups: Inbox<Groups>,
    transactions: Inbox<Host<transactions::Coordinator>>,
    held: Inbox<held::Mailbox>,
    queues: Inbox<queues::Mailbox>,
    locks: Inbox<Locks>,
    presence: Inbox<Presence>,
    stations: Inbox<Hub>,
    station_keepers: Inbox<stations::Mailbox>,
    errands: Inbox<Services>,
    surveys: Inbox<Survey>,
}

impl Directory {
    pub(crate) fn new(cores: usize) -> (Self, Vec<Inboxes>) {
        let (groups, mut for_groups) = Addresses::new(cores);
        let (transactions, mut for_transactions) = Addresses::new(cores);
        let (held, mut for_held) = Addresses::new(cores);
        let (queues, mut for_queues) = Addresses::new(cores);
        let (locks, mut for_locks) = Addresses::new(cores);
        let (presence, mut for_presence) = Addresses::new(cores);
        let (stations, mut for_stations) = Addresses::new(cores);
        let (station_keepers, mut for_station_keepers) = Addresses::new(cores);
        let (errands, mut for_errands) = Addresses::new(cores);
        let (surveys, mut for_surveys) = Addresses::new(cores);
        let inboxes = (0..cores).map(|_| Inboxes {
            groups: for_groups.remove(0),
            transactions: for_transactions.remove(0),
            held: for_held.remove(0),
            queues: for_queues.remove(0),
            locks: for_locks.remove(0),
            presence: for_presence.remove(0),
            stations: for_stations.remove(0),
            station_keepers: for_station_keepers.remove(0),
            errands: for_errands.remove(0),
            surveys: for_surveys.remove(0),
        });
        (
            Self {
                groups,
                transactions,
                held,
                queues,
                locks,
                presence,
                stations,
                station_keepers,
                errands,
                surveys,
            },
            inboxes.collect(),
        )
    }

    /// Deals the errands of other nodes to the cores in turn.
    pub(crate) fn errand_runner(&self) -> ErrandRunner {
        let (cores, dealt) = (self.errands.clone(), Cell::new(0));
        Box::new(move |errand| {
            let core = CoreId(dealt.replace(dealt.get() + 1) % cores.cores().len());
            let run = async move |services: Rc<Services>| services.run_errand(&errand).await;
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
        budget: Rc<Budget>,
        rules: Rules,
    ) -> Rc<Services> {
        let couriers = Rc::new(Couriers::new(
            controller.clone(),
            self.errands.cores().len(),
        ));
        let mail = (Post::new(here, self.groups), inboxes.groups);
        let groups = groups::start(rules.groups, mail, partitions, controller);
        let mail = (Post::new(here, self.transactions), inboxes.transactions);
        let transactions = Transactions::start(rules.transactions, mail, &groups, couriers.clone());
        let mail = (Post::new(here, self.held), inboxes.held);
        let held = Held::start(rules.held_bytes, mail, partitions, controller);
        let mail = (Post::new(here, self.queues), inboxes.queues);
        let queues = Queues::start(
            &rules.queues,
            mail,
            partitions,
            controller,
            couriers.clone(),
        );
        let mail = (Post::new(here, self.locks), inboxes.locks);
        let relay = Rc::new(Relay {
            transactions: transactions.clone(),
            locks: Locks::start(rules.lock_time, mail, partitions, controller),
            partitions: partitions.clone(),
            groups: groups.clone(),
            held: held.clone(),
            couriers: couriers.clone(),
            budget: budget.clone(),
        });
        let mail = (self.presence, inboxes.presence);
        let presence = Presence::start(here, mail, &groups, couriers.clone(), budget.clone());
        let mail = (Post::new(here, self.stations), inboxes.stations);
        let keepers_mail = (
            Post::new(here, self.station_keepers),
            inboxes.station_keepers,
        );
        let stations = Hub::start(rules.stations_bytes, mail, keepers_mail, &relay, controller);
        let survey = Rc::new(Survey {
            stations: stations.clone(),
            presence: presence.clone(),
            partitions: partitions.clone(),
            controller: controller.clone(),
            groups: groups.clone(),
            held: held.clone(),
            queues: queues.clone(),
            cores: self.surveys,
            couriers,
            budget,
        });
        spawn_local(inboxes.surveys.serve(survey.clone()));
        let services = Rc::new(Services {
            stations,
            survey,
            relay,
            presence,
            groups,
            transactions,
            held,
            queues,
        });
        spawn_local(inboxes.errands.serve(services.clone()));
        services
    }
}

/// What the operator decides.
#[derive(Debug)]
pub(crate) struct Rules {
    pub groups: groups::Rules,
    pub transactions: transactions::Rules,
    pub held_bytes: usize,
    pub stations_bytes: usize,
    pub lock_time: Duration,
    pub queues: queues::Rules,
}
