//! Loading a partition's state when a tenure begins, running it, and dropping it when that ends.
//!
//! After any failure the state is dropped too, and loaded again: the log may or may not have taken
//! what was being written, and only the log can say.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use corewood_storage::{Bounds, Isolation, LogId};
use corewood_wire::batch::ValidBatch;
use corewood_wire::{Offset, Timestamp, TopicId};
use tokio::sync::{Notify, watch};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep, timeout_at};

use super::{Outcome, SideLog};
use crate::cluster::{Controller, Side};
use crate::partitions::{Fetch, PartitionError, Partitions, Target, Tenure};
use crate::runtime::{self, Inbox, Post};

/// How long a request waits for the state of its partitions to be loaded.
const LOAD_WAIT_MAX: Duration = Duration::from_secs(15);
/// Between a failure and the next load: at first, and at most.
const RETRY_WAITS: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(2));
const SETTLING_STEP: Duration = Duration::from_millis(10);

/// The state of one partition.
pub(in crate::services) trait Ward: Sized + 'static {
    const SIDE: Side;
    /// What all those of a core share.
    type Commons;

    async fn load(logs: Logs, commons: Rc<Self::Commons>) -> Outcome<Self>;
    /// Does its own work, until something fails.
    async fn run(&self) -> Outcome<Infallible>;
}

/// The two logs of a tenure.
#[derive(Clone)]
pub(in crate::services) struct Logs {
    pub partitions: Rc<Partitions>,
    pub tenure: Tenure,
    side: Side,
}

impl SideLog for Logs {
    async fn bounds(&self) -> Outcome<Bounds> {
        // Until enough replicas are in sync again, or the tenure ends.
        loop {
            match self.partitions.settled_bounds(self.tenure.side.log)? {
                Some(bounds) => return Ok(bounds),
                None => sleep(SETTLING_STEP).await,
            }
        }
    }

    async fn read(&self, offset: Offset, bytes_max: usize) -> Outcome<Vec<Bytes>> {
        let (target, isolation) = (self.tenure.side, Isolation::Uncommitted);
        let loaded = self.partitions.load(Fetch {
            target,
            offset,
            bytes_max,
            isolation,
        });
        Ok(loaded.await?.runs)
    }

    async fn append(&self, batches: Vec<ValidBatch>) -> Outcome<Offset> {
        // Workers have to go on while a disk is full, as the members of a group do.
        let essential = self.side != Side::Held;
        self.partitions
            .append_made(self.tenure.side, batches, essential)
            .await
    }

    fn spend(&self, end: Offset) {
        self.partitions.spend(self.tenure.side.log, end);
    }

    fn now(&self) -> Timestamp {
        runtime::now()
    }
}

struct Posting<W> {
    tenure: Tenure,
    task: JoinHandle<()>,
    /// Present while it is loaded.
    ward: watch::Receiver<Option<Rc<W>>>,
}

/// One core's instance of such a service.
pub(in crate::services) struct Keeper<W: Ward> {
    pub partitions: Rc<Partitions>,
    pub controller: Controller,
    pub commons: Rc<W::Commons>,
    pub post: Post<Self>,
    /// By the main log.
    postings: RefCell<HashMap<LogId, Posting<W>>>,
    /// Some state has been loaded, or its partition may have another leader.
    changed: Notify,
}

impl<W: Ward> Keeper<W> {
    pub(in crate::services) fn start(
        commons: W::Commons,
        (post, inbox): (Post<Self>, Inbox<Self>),
        partitions: &Rc<Partitions>,
        controller: &Controller,
    ) -> Rc<Self> {
        let keeper = Rc::new(Self {
            partitions: partitions.clone(),
            controller: controller.clone(),
            commons: Rc::new(commons),
            postings: RefCell::default(),
            changed: Notify::new(),
            post,
        });
        let service = keeper.clone();
        spawn_local(async move { service.post.run(&service, inbox).await });
        spawn_local(keeper.clone().follow_leadership());
        keeper
    }

    async fn follow_leadership(self: Rc<Self>) {
        let mut leadership = self.partitions.leadership();
        leadership.mark_changed();
        while leadership.changed().await.is_ok() {
            let is_over = |_: &LogId, it: &mut Posting<W>| !self.partitions.is_lasting(it.tenure);
            let over = Vec::from_iter(self.postings.borrow_mut().extract_if(is_over));
            over.iter().for_each(|(_, posting)| posting.task.abort());
            for tenure in self.partitions.tenures(W::SIDE) {
                let postings = &mut *self.postings.borrow_mut();
                postings.entry(tenure.main.log).or_insert_with(|| {
                    let (shown, ward) = watch::channel(None);
                    let task = spawn_local(self.clone().keep(tenure, shown));
                    Posting { tenure, task, ward }
                });
            }
            self.changed.notify_waiters();
        }
    }

    async fn keep(self: Rc<Self>, tenure: Tenure, shown: watch::Sender<Option<Rc<W>>>) {
        let mut wait = RETRY_WAITS.0;
        loop {
            let (partitions, began) = (self.partitions.clone(), Instant::now());
            let serve = async {
                let logs = Logs {
                    partitions,
                    tenure,
                    side: W::SIDE,
                };
                let ward = Rc::new(W::load(logs, self.commons.clone()).await?);
                shown.send_replace(Some(ward.clone()));
                self.changed.notify_waiters();
                ward.run().await
            };
            let Err(error) = serve.await;
            shown.send_replace(None);
            if began.elapsed() > 2 * RETRY_WAITS.1 {
                wait = RETRY_WAITS.0;
            }
            // Not for a handover, and once for trouble that lasts.
            if wait < RETRY_WAITS.1 && 2 * wait >= RETRY_WAITS.1 {
                let LogId { topic, partition } = tenure.main.log;
                tracing::warn!(
                    "{}{topic}-{partition} is unavailable: {error}",
                    W::SIDE.prefix()
                );
            }
            sleep(wait).await;
            wait = (2 * wait).min(RETRY_WAITS.1);
        }
    }

    pub(in crate::services) fn has_side(&self, topic: TopicId) -> bool {
        self.partitions
            .catalog()
            .by_id(W::SIDE.of_topic(topic))
            .is_some()
    }

    /// Creates the side of `topic`, unless it exists.
    pub(in crate::services) async fn ensure_side(&self, topic: TopicId) -> Outcome {
        match self.has_side(topic) {
            true => Ok(()),
            false => {
                (self.controller.add_side(topic, W::SIDE).await).or(Err(PartitionError::Unloaded))
            }
        }
    }

    /// Runs `job` for each of `items` on the core of its target, all at once, and gives the
    /// outcomes in order.
    pub(in crate::services) fn each<I, T, J>(
        self: &Rc<Self>,
        items: Vec<(Target, I)>,
        job: J,
    ) -> impl Future<Output = Vec<Outcome<T>>> + use<W, I, T, J>
    where
        I: Send + 'static,
        T: Send + 'static,
        J: AsyncFn(&W, I) -> Outcome<T> + Clone + Send + 'static,
    {
        let run = move |owner: &Rc<Self>, share: Vec<(Target, I)>, reply| {
            let (owner, deadline) = (owner.clone(), Instant::now() + LOAD_WAIT_MAX);
            spawn_local(async move {
                let run = |(target, item): (Target, I)| {
                    owner.with(target.log, deadline, async |ward| job(ward, item).await)
                };
                let outcomes = futures_util::future::join_all(share.into_iter().map(run)).await;
                owner.post.answer(reply, outcomes);
            });
        };
        self.post.scatter(self, items, |item| item.0.core, run)
    }

    /// What `look` finds in the state of each partition that this node has loaded, and whether that is
    /// every one that it has taken up.
    pub(in crate::services) async fn gather<T: Send + 'static>(
        self: &Rc<Self>,
        look: fn(&W) -> Vec<T>,
    ) -> (Vec<(LogId, T)>, bool) {
        let ask = |core| {
            self.post.ask(self, core, move |owner, reply| {
                let postings = owner.postings.borrow();
                let wards = postings
                    .keys()
                    .filter_map(|&log| Some((log, owner.loaded(log)?)));
                let found =
                    wards.flat_map(|(log, ward)| look(&ward).into_iter().map(move |it| (log, it)));
                let is_whole = postings.values().all(|it| it.ward.borrow().is_some());
                owner.post.answer(reply, (Vec::from_iter(found), is_whole));
            })
        };
        let shares = futures_util::future::join_all(self.post.cores().map(ask)).await;
        let is_whole = shares.iter().all(|it| it.1);
        (shares.into_iter().flat_map(|it| it.0).collect(), is_whole)
    }

    /// The state of a partition of this core's, if that is there now.
    pub(in crate::services) fn loaded(&self, log: LogId) -> Option<Rc<W>> {
        self.postings.borrow().get(&log)?.ward.borrow().clone()
    }

    /// Runs `job` on the state of a partition of this core's, which has until `deadline` to be loaded.
    /// It is cut short if that is dropped.
    pub(in crate::services) async fn with<T>(
        &self,
        log: LogId,
        deadline: Instant,
        job: impl AsyncFnOnce(&W) -> Outcome<T>,
    ) -> Outcome<T> {
        let (ward, mut shown) = loop {
            let shown = self.postings.borrow().get(&log).map(|it| it.ward.clone());
            if let Some(mut shown) = shown
                && let Some(ward) = { shown.borrow_and_update().clone() }
            {
                break (ward, shown);
            }
            self.partitions.catalog().target(log)?;
            let changed = timeout_at(deadline, self.changed.notified()).await;
            changed.or(Err(PartitionError::Unloaded))?;
        };
        tokio::select! {
            biased;
            outcome = job(&ward) => outcome,
            _ = shown.changed() => Err(PartitionError::Unloaded),
        }
    }
}
