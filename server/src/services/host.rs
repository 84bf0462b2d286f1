//! Driving a [`Machine`]: bringing requests to the core that leads their partition of its log,
//! writing what they ask for, and keeping their time.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use corewood_storage::LogId;
use corewood_wire::TopicId;
use corewood_wire::kafka::ErrorCode;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};
use tokio::sync::{Notify, mpsc};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::homes::{Home, LOADING};
use super::machine::{Machine, Moment, Topics, World, Write, partition_of};
use crate::cluster::{ChangeError, Controller, NewTopic, NodeId};
use crate::partitions::{Catalog, PartitionError, Partitions, Target};
use crate::runtime::{self, CoreId, Inbox, Post, Turn};

/// How long a request waits for its partition of the log to be loaded.
const LOAD_WAIT_MAX: Duration = Duration::from_secs(5);

type Stored = Result<(), PartitionError>;
type Sequel<M> = Box<dyn FnOnce(&mut M, Stored, World<'_>)>;

/// A batch that the log has been given.
struct Appending<M> {
    home: Home,
    stored: LocalBoxFuture<'static, Stored>,
    sequel: Sequel<M>,
}

/// One core's instance of a service.
pub(crate) struct Host<M> {
    pub(super) machine: RefCell<M>,
    pub(super) partitions: Rc<Partitions>,
    pub(super) controller: Controller,
    pub(super) post: Post<Self>,
    /// The partitions of the log that this core has loaded.
    pub(super) homes: RefCell<BTreeMap<i32, Home>>,
    pub(super) homes_changed: Notify,
    /// The machine bounds what is in here.
    appending: mpsc::UnboundedSender<Appending<M>>,
    deadline_moved: Notify,
}

impl Topics for Catalog {
    fn find(&self, topic: &str) -> Option<(TopicId, i32)> {
        let topic = &self.by_name(topic)?.topic;
        Some((topic.id, topic.partitions.len() as i32))
    }

    fn name(&self, topic: TopicId) -> Option<&str> {
        Some(&self.by_id(topic)?.topic.name)
    }

    fn after(&self, name: &str) -> Option<&str> {
        Some(&self.listed_after(name).next()?.topic.name)
    }

    fn shape(&self) -> u64 {
        self.shape
    }
}

impl<M: Machine> Host<M> {
    pub(super) fn start(
        machine: M,
        (post, inbox): (Post<Self>, Inbox<Self>),
        partitions: &Rc<Partitions>,
        controller: &Controller,
    ) -> Rc<Self> {
        let (appending, appended) = mpsc::unbounded_channel();
        let host = Rc::new(Self {
            machine: RefCell::new(machine),
            homes: RefCell::default(),
            homes_changed: Notify::new(),
            deadline_moved: Notify::new(),
            partitions: partitions.clone(),
            controller: controller.clone(),
            post,
            appending,
        });
        let service = host.clone();
        spawn_local(async move { service.post.run(&service, inbox).await });
        spawn_local(host.clone().report_writes(appended));
        spawn_local(host.clone().follow_leadership());
        spawn_local(host.clone().keep_time());
        host
    }

    /// Creates the log, unless it exists. A server whose clients do not use the service has none.
    pub(crate) async fn ensure_log(&self) -> Result<(), ChangeError> {
        if self.partitions.catalog().by_name(M::LOG).is_some() {
            return Ok(());
        }
        self.controller
            .ensure_topic(NewTopic::internal_log(M::LOG))
            .await
    }

    /// The partition that holds `key`.
    pub(crate) async fn log_of(&self, key: &str) -> Result<LogId, ErrorCode> {
        let unavailable = ErrorCode::COORDINATOR_NOT_AVAILABLE;
        self.ensure_log().await.or(Err(unavailable))?;
        let (topic, _) = self.partitions.catalog().find(M::LOG).ok_or(unavailable)?;
        let partition = partition_of(key);
        Ok(LogId { topic, partition })
    }

    /// The node that coordinates `key`, if one does. The log must exist.
    pub(crate) fn coordinator_of(&self, key: &str) -> Option<NodeId> {
        let catalog = self.partitions.catalog();
        let partitions = &catalog.by_name(M::LOG)?.topic.partitions;
        catalog.leader_of(&partitions[partition_of(key) as usize])
    }

    /// The replica that holds `key`, if this node leads it.
    pub(crate) async fn home_of(&self, key: &str) -> Result<Target, ErrorCode> {
        let log = self.log_of(key).await?;
        let catalog = self.partitions.catalog();
        let home = catalog
            .by_id(log.topic)
            .and_then(|it| it.target(log.partition).ok());
        home.ok_or(ErrorCode::NOT_COORDINATOR)
    }

    /// Runs `job` on the coordinator of `key`.
    pub(crate) async fn ask<T: Send + 'static>(
        self: &Rc<Self>,
        key: &str,
        job: impl FnOnce(&mut M, World<'_>) -> T + Send + 'static,
    ) -> Result<T, ErrorCode> {
        let home = self.home_of(key).await?;
        self.visit(home, |owner, _| owner.drive(job)).await
    }

    /// Runs `job` on the core that has loaded `target`.
    pub(super) async fn visit<T: Send + 'static>(
        self: &Rc<Self>,
        target: Target,
        job: impl FnOnce(&Self, Home) -> T + Send + 'static,
    ) -> Result<T, ErrorCode> {
        let run = move |owner: &Self| owner.check_home(target).map(|home| job(owner, home));
        let is_ready = move |owner: &Self| owner.check_home(target).err() != Some(LOADING);
        self.when(target.core, is_ready, run).await
    }

    /// What `list` gives on all cores, and whether nothing may be missing.
    pub(crate) async fn gather<T: Send + 'static>(
        self: &Rc<Self>,
        list: impl FnOnce(&mut M, World<'_>) -> Vec<T> + Clone + Send + 'static,
    ) -> (Vec<T>, bool) {
        let is_ready = |owner: &Self| !owner.home_states().any(|it| it == Err(LOADING));
        let list = move |owner: &Self| {
            let is_whole = owner.home_states().all(|state| state.is_ok());
            (owner.drive(list), is_whole)
        };
        let cores = self.post.cores();
        let shares = join_all(cores.map(|core| self.when(core, is_ready, list.clone()))).await;
        let is_whole = shares.iter().all(|(_, is_whole)| *is_whole);
        let all = shares.into_iter().flat_map(|(share, _)| share);
        (all.collect(), is_whole)
    }

    /// Runs `job` on `core` once that `is_ready`, or once it has had its time to become so.
    fn when<T, R, J>(
        self: &Rc<Self>,
        core: CoreId,
        is_ready: R,
        job: J,
    ) -> impl Future<Output = T> + use<M, T, R, J>
    where
        T: Send + 'static,
        R: Fn(&Self) -> bool + Send + 'static,
        J: FnOnce(&Self) -> T + Send + 'static,
    {
        self.post.ask(self, core, |owner, reply| {
            if is_ready(owner) {
                return owner.post.answer(reply, job(owner));
            }
            let owner = owner.clone();
            spawn_local(async move {
                let ready = async {
                    while !is_ready(&owner) {
                        owner.homes_changed.notified().await;
                    }
                };
                drop(timeout(LOAD_WAIT_MAX, ready).await);
                owner.post.answer(reply, job(&owner));
            });
        })
    }

    /// Gives the machine an event, and does what it then wants done.
    pub(super) fn drive<T>(&self, event: impl FnOnce(&mut M, World<'_>) -> T) -> T {
        let machine = &mut *self.machine.borrow_mut();
        let deadline = machine.deadline();
        let now = Moment {
            instant: Instant::now(),
            wall: runtime::now(),
        };
        let topics = &*self.partitions.catalog();
        let outcome = event(machine, World { now, topics });
        for Write { key, batch, pass } in machine.take_writes() {
            let home = self.homes.borrow()[&partition_of(&key)];
            let stored = (self.partitions).append_internal(home.target, batch, pass, now.wall);
            self.after(home, stored, move |machine, stored, world| {
                machine.written(&key, stored.map_err(|error| error.to_string()), world);
            });
        }
        if machine.deadline() != deadline {
            self.deadline_moved.notify_one();
        }
        outcome
    }

    /// Runs `sequel` when a batch that has just been put in line has its outcome, unless `home` has
    /// been left by then.
    pub(super) fn after(
        &self,
        home: Home,
        stored: impl Future<Output = Stored> + 'static,
        sequel: impl FnOnce(&mut M, Stored, World<'_>) + 'static,
    ) {
        drop(self.appending.send(Appending {
            stored: stored.boxed_local(),
            sequel: Box::new(sequel),
            home,
        }));
    }

    /// One at a time, since the machine must learn of writes in the order of the log.
    async fn report_writes(self: Rc<Self>, mut appending: mpsc::UnboundedReceiver<Appending<M>>) {
        while let Some(Appending {
            home,
            stored,
            sequel,
        }) = appending.recv().await
        {
            let stored = stored.await;
            let present = self.homes.borrow().get(&home.target.log.partition).copied();
            if present.is_some_and(|present| present.number == home.number) {
                self.drive(|machine, world| sequel(machine, stored, world));
            }
        }
    }

    async fn keep_time(self: Rc<Self>) {
        loop {
            let deadline = self.machine.borrow().deadline();
            let due = async {
                tokio::time::sleep_until(deadline?.into()).await;
                Some(())
            };
            tokio::select! {
                () = self.deadline_moved.notified() => {}
                Some(()) = due => {}
            }
            let mut turn = Turn::begin();
            while self.drive(M::wake) {
                turn.yield_if_over().await;
            }
        }
    }
}
