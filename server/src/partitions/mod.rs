//! Partitions. Each replica belongs to one core, and any core can append to it or read from it.

mod append;
mod catalog;
mod cleaner;
mod error;
mod extents;
mod fetch;
mod gates;
mod internal;
mod links;
mod lookup;
mod overseer;
mod placement;
mod replication;
mod roles;
mod scrubber;
mod sides;
mod subscription;
mod transactions;
mod watches;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

pub(crate) use append::{Acks, Append, Stored};
pub(crate) use catalog::{Catalog, Hosted, Target};
use corewood_storage::{DiskError, LogId, Store};
use corewood_wire::batch::Validator;
pub(crate) use error::PartitionError;
pub(crate) use extents::Extent;
pub(crate) use fetch::{Fetch, Patience};
#[cfg(test)]
pub(crate) use gates::Gates;
pub(crate) use gates::{Marker, Pass, Serial};
use links::Links;
pub(crate) use lookup::Query;
use overseer::Overseer;
pub(crate) use placement::Placement;
use roles::Seat;
pub(crate) use scrubber::ScrubPace;
pub(crate) use sides::{Loaded, Tenure};
use subscription::Subscribers;
pub(crate) use subscription::Subscription;
use tokio::sync::{Notify, watch};
use tokio::task::spawn_local;
use tokio::time::MissedTickBehavior;
pub(crate) use watches::Tag;
use watches::Watches;

use crate::cluster::Controller;
use crate::cluster::topology::QueueId;
use crate::runtime::{self, Inbox, Meters, Post, RunClock};

/// What one core's replication works within.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ReplicationLimits {
    pub memory_bytes: usize,
    pub lag_max: Duration,
    /// To each node.
    pub catch_up_bytes_per_second: Option<u64>,
}

impl ReplicationLimits {
    fn catch_up_time(self, bytes: usize) -> Duration {
        let time = |rate| Duration::from_secs_f64(bytes as f64 / rate as f64);
        self.catch_up_bytes_per_second.map_or(Duration::ZERO, time)
    }
}

/// Is told that the catalog has another topology, and of the queues that are gone from it.
type Rearranged = Box<dyn Fn(&[QueueId])>;

/// One core's instance of the partition service.
pub(crate) struct Partitions {
    /// The logs that this core owns, and their replicas.
    store: Store,
    seats: RefCell<HashMap<LogId, Seat>>,
    post: Post<Self>,
    controller: Controller,
    /// This core's copy of what all partitions are, and where.
    catalog: RefCell<Catalog>,
    topic_deleted: Notify,
    on_rearranged: OnceCell<Rearranged>,
    leadership: watch::Sender<()>,
    watches: RefCell<Watches>,
    subscribers: RefCell<Subscribers>,
    validator: RefCell<Validator>,
    replication: ReplicationLimits,
    links: Links,
    overseer: Overseer,
    clock: RunClock,
    /// A segment that a follower has complained of is being checked.
    is_investigating: Cell<bool>,
    /// The layers above count here too.
    pub meters: Meters,
}

impl Partitions {
    pub(crate) fn start(
        store: Store,
        (post, inbox): (Post<Self>, Inbox<Self>),
        controller: Controller,
        decompressed_bytes_max: usize,
        replication: ReplicationLimits,
    ) -> Rc<Self> {
        spawn_local(keep_time(store.clone()));
        let partitions = Rc::new(Self {
            seats: RefCell::default(),
            catalog: RefCell::default(),
            topic_deleted: Notify::new(),
            on_rearranged: OnceCell::new(),
            leadership: watch::Sender::new(()),
            watches: RefCell::default(),
            subscribers: RefCell::default(),
            validator: RefCell::new(Validator::new(decompressed_bytes_max)),
            links: Links::new(replication.memory_bytes),
            overseer: Overseer::default(),
            clock: RunClock::new(),
            is_investigating: Cell::default(),
            meters: Meters::default(),
            store,
            post,
            controller,
            replication,
        });
        let (store, service) = (&partitions.store, partitions.clone());
        store.on_late_growth(move |log| service.refresh(log));
        let service = partitions.clone();
        store.on_issue(move |log, end| service.issued(log, end));
        partitions.start_cleaning();
        spawn_local(partitions.clone().oversee());
        let service = partitions.clone();
        spawn_local(async move { service.post.run(&service, inbox).await });
        partitions
    }

    pub(crate) fn catalog(&self) -> std::cell::Ref<'_, Catalog> {
        self.catalog.borrow()
    }

    pub(crate) fn on_rearranged(&self, hear: Rearranged) {
        assert!(self.on_rearranged.set(hear).is_ok(), "one service listens");
    }

    /// Names the oldest commit that this core's disk has not finished.
    pub(crate) fn oldest_commit(&self) -> Result<Option<u64>, DiskError> {
        self.store.oldest_commit()
    }

    /// The bytes of batches in this core's memory, and the most that there may be.
    pub(crate) fn store_memory(&self) -> (usize, usize) {
        self.store.memory_bytes()
    }

    /// The logs that this core owns now. Some may be gone by the time that they come up.
    fn own_logs(&self) -> Vec<LogId> {
        self.seats.borrow().keys().copied().collect()
    }
}

async fn keep_time(store: Store) {
    let mut seconds = tokio::time::interval(Duration::from_secs(1));
    seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        seconds.tick().await;
        store.tick(runtime::now());
    }
}
