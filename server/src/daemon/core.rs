//! The thread of one core.

use std::net::{SocketAddr, TcpStream};
use std::rc::Rc;
use std::sync::Arc;
use std::{io, thread};

use corewood_storage::{BackEndKind, DirectoryLock, Disk, Shard, Store};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot, watch};
use tokio::task::spawn_local;

use super::DaemonError;
use super::limits::Limits;
use crate::cluster::Controller;
use crate::host;
use crate::partitions::{Partitions, ScrubPace};
use crate::protocols::kafka::{self, Broker, Profile};
use crate::runtime::{Addresses, Budget, CoreId, FileSenders, Inbox, MemoryPlan, Post};
use crate::services::{self, Directory, groups, queues, transactions};
use crate::settings::Settings;

/// Connections that a core has been dealt and has not picked up yet.
const ARRIVALS_MAX: usize = 256;

/// What all cores are started with.
#[derive(Clone)]
pub(super) struct Common {
    pub lock: Arc<DirectoryLock>,
    pub back_end: BackEndKind,
    pub limits: Limits,
    pub profile: Profile,
    pub controller: Controller,
    pub partitions: Addresses<Partitions>,
    pub services: Directory,
    pub draining: watch::Receiver<bool>,
}

/// Where the other cores reach a core's services.
pub(super) struct Inboxes {
    pub partitions: Inbox<Partitions>,
    pub services: services::Inboxes,
}

/// A new connection. It counts against the limit until its permit is dropped.
pub(super) struct Arrival {
    pub socket: TcpStream,
    pub client: SocketAddr,
    pub permit: OwnedSemaphorePermit,
}

/// A running core, as the main thread sees it.
pub(super) struct Core {
    pub arrivals: mpsc::Sender<Arrival>,
    ended: oneshot::Receiver<Result<(), DaemonError>>,
}

impl Core {
    /// Starts the thread, and waits until its store is ready.
    pub(super) async fn start(
        id: CoreId,
        common: Common,
        shard: Shard,
        inboxes: Inboxes,
    ) -> Result<Self, DaemonError> {
        let (arrivals, arriving) = mpsc::channel(ARRIVALS_MAX);
        let (report_ready, ready) = oneshot::channel();
        let (report_end, ended) = oneshot::channel();
        let thread = thread::Builder::new().name(format!("core-{}", id.0));
        thread.spawn(move || {
            let cpu = common.limits.cpus[id.0];
            if let Err(error) = host::pin_current_thread(cpu) {
                tracing::warn!(
                    "core {} runs unpinned: CPU {cpu} was refused: {error}",
                    id.0
                );
            }
            let (back_end, lock) = (common.back_end, common.lock.clone());
            let ran = back_end.run(&lock, async |disk| {
                let (broker, store) = assemble(id, common, disk, shard, inboxes).await?;
                let _ = report_ready.send(());
                serve(Rc::new(broker), arriving).await;
                Ok(store.close().await?)
            });
            drop(report_end.send(ran.unwrap_or_else(|error| Err(error.into()))));
        })?;
        let core = Self { arrivals, ended };
        match ready.await {
            Ok(()) => Ok(core),
            Err(_) => Err(core.stop().await.expect_err("it ended before it was ready")),
        }
    }

    /// Closes the core's store, and ends its thread.
    pub(super) async fn stop(self) -> Result<(), DaemonError> {
        drop(self.arrivals);
        self.ended.await.map_err(io::Error::other)?
    }
}

async fn assemble(
    id: CoreId,
    common: Common,
    disk: Disk,
    shard: Shard,
    inboxes: Inboxes,
) -> Result<(Broker, Store), DaemonError> {
    let limits = common.limits;
    let store = Store::start(disk, shard, limits.store).await?;
    let post = Post::new(id, common.partitions);
    let partitions = Partitions::start(
        store.clone(),
        (post, inboxes.partitions),
        common.controller.clone(),
        limits.decompressed_bytes,
        limits.replication,
    );
    let settings = &common.profile.settings;
    if settings.scrub_rate > 0 {
        spawn_local(partitions.clone().scrub(ScrubPace {
            bytes_per_second: settings.scrub_rate.div_ceil(limits.cpus.len() as u64),
            interval: settings.scrub_interval,
        }));
    }
    let rules = services::Rules {
        groups: group_rules(settings, limits.memory),
        transactions: transaction_rules(settings, limits.memory),
        held_bytes: limits.memory.held_bytes(),
        queues: queues::Rules {
            memory_bytes: limits.memory.queues_bytes(),
            creates_topics: settings.auto_create_topics,
        },
    };
    let services =
        (common.services).start(id, inboxes.services, &partitions, &common.controller, rules);
    let writer = store.clone();
    let broker = Broker {
        partitions,
        groups: services.groups.clone(),
        transactions: services.transactions.clone(),
        held: services.held.clone(),
        queues: services.queues.clone(),
        budget: Rc::new(Budget::new(limits.memory)),
        file_senders: Rc::new(FileSenders::giving_way(move || writer.is_committing())),
        profile: common.profile,
        controller: common.controller,
        draining: relay(common.draining),
    };
    Ok((broker, store))
}

fn group_rules(settings: &Settings, memory: MemoryPlan) -> groups::Rules {
    groups::Rules {
        initial_rebalance_delay: settings.initial_rebalance_delay,
        session_timeouts: settings.session_timeout_min..=settings.session_timeout_max,
        team_heartbeat_interval: settings.consumer_heartbeat_interval,
        team_session_timeout: settings.consumer_session_timeout,
        offset_retention: settings.offset_retention,
        memory_bytes: memory.groups_bytes(),
    }
}

fn transaction_rules(settings: &Settings, memory: MemoryPlan) -> transactions::Rules {
    transactions::Rules {
        timeout_max: settings.transaction_timeout_max,
        id_retention: settings.transactional_id_retention,
        memory_bytes: memory.transactions_bytes(),
    }
}

/// Connections look at the signal with every request, and its lock must not be one between cores.
fn relay(mut shared: watch::Receiver<bool>) -> watch::Receiver<bool> {
    let (sender, own) = watch::channel(false);
    spawn_local(async move {
        drop(shared.wait_for(|draining| *draining).await);
        sender.send_replace(true);
    });
    own
}

async fn serve(broker: Rc<Broker>, mut arriving: mpsc::Receiver<Arrival>) {
    while let Some(arrival) = arriving.recv().await {
        let (broker, client) = (broker.clone(), arrival.client);
        spawn_local(async move {
            match tokio::net::TcpStream::from_std(arrival.socket) {
                Ok(socket) => kafka::serve(broker, socket, client).await,
                Err(error) => tracing::warn!(%client, "cannot serve the connection: {error}"),
            }
            drop(arrival.permit);
        });
    }
}
