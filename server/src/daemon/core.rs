//! The thread of one core.

use std::net::{SocketAddr, TcpStream};
use std::rc::Rc;
use std::sync::Arc;
use std::{io, thread};

use corewood_storage::{BackEndKind, DirectoryLock, Disk, Shard, Store};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::spawn_local;

use super::DaemonError;
use super::limits::Limits;
use super::listener::Place;
use crate::cluster::Controller;
use crate::host;
use crate::partitions::{Partitions, ScrubPace};
use crate::protocols::{Broker, Profile, amqp, kafka, openwire, rocketmq, stomp};
use crate::runtime::{
    Addresses, Budget, Certificates, ClientCertificate, CoreId, Doorman, FileSenders, Inbox, Lobby,
    MemoryPlan, Post, Seat,
};
use crate::services::access::{Access, User, Visitor};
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
    pub access: Arc<Access>,
    pub certificates: Option<Certificates>,
    pub draining: watch::Receiver<bool>,
}

/// Where the other cores reach a core's services.
pub(super) struct Inboxes {
    pub partitions: Inbox<Partitions>,
    pub services: services::Inboxes,
}

#[derive(Clone, Copy)]
pub(super) enum Protocol {
    Kafka,
    RocketMq,
    Amqp,
    OpenWire,
    Stomp,
}

/// A new connection.
pub(super) struct Arrival {
    pub protocol: Protocol,
    pub socket: TcpStream,
    pub client: SocketAddr,
    pub place: Place,
    /// Few places are left.
    pub is_crowded: bool,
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
                let wanted = match common.access.takes_passwords() {
                    true => ClientCertificate::Optional,
                    false => ClientCertificate::Required,
                };
                let doorman = Doorman::new(common.certificates.clone(), wanted);
                let (broker, store) = assemble(id, common, disk, shard, inboxes).await?;
                let _ = report_ready.send(());
                let broker = Rc::new(broker);
                if id == CoreId(0) && broker.profile.rocketmq.is_some() {
                    spawn_local(rocketmq::check_back(broker.clone()));
                }
                serve(broker, Rc::new(doorman), arriving).await;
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
        stations_bytes: limits.stations_bytes,
        lock_time: settings.rocketmq_lock_time,
        queues: queues::Rules {
            memory_bytes: limits.memory.queues_bytes(),
            creates_topics: settings.auto_create_topics,
        },
    };
    let budget = Rc::new(Budget::new(limits.memory));
    let services = (common.services).start(
        id,
        inboxes.services,
        &partitions,
        &common.controller,
        budget.clone(),
        rules,
    );
    let writer = store.clone();
    let broker = Broker {
        partitions,
        groups: services.groups.clone(),
        transactions: services.transactions.clone(),
        held: services.held.clone(),
        queues: services.queues.clone(),
        stations: services.stations.clone(),
        relay: services.relay.clone(),
        presence: services.presence.clone(),
        survey: services.survey.clone(),
        budget,
        access: common.access,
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

async fn serve(broker: Rc<Broker>, doorman: Rc<Doorman>, mut arriving: mpsc::Receiver<Arrival>) {
    let lobby = Lobby::new(broker.profile.settings.login_timeout);
    while let Some(Arrival {
        socket,
        client,
        place,
        is_crowded,
        protocol,
    }) = arriving.recv().await
    {
        let (broker, doorman, seat) = (broker.clone(), doorman.clone(), lobby.enter(is_crowded));
        spawn_local(async move {
            broker.partitions.meters.counts().connections += 1;
            tokio::select! {
                biased;
                () = attend(&broker, &doorman, protocol, socket, client, &seat) => {}
                () = seat.lost() => tracing::debug!(%client, "closing the connection: it has not logged in in time"),
            }
            broker.partitions.meters.counts().connections -= 1;
            drop(place);
        });
    }
}

async fn attend(
    broker: &Rc<Broker>,
    doorman: &Doorman,
    protocol: Protocol,
    socket: TcpStream,
    client: SocketAddr,
    seat: &Seat,
) {
    let opened = async { doorman.open(tokio::net::TcpStream::from_std(socket)?).await };
    let opened = tokio::select! {
        biased;
        opened = opened => opened,
        () = broker.draining() => return,
    };
    match opened {
        Ok((socket, certified)) => {
            let user = certified.map(|name| User::ByCertificate(name.into()));
            let visitor = Visitor::new(broker.access.clone(), client.ip(), user);
            let broker = broker.clone();
            match protocol {
                Protocol::Kafka => kafka::serve(broker, socket, client, visitor, seat).await,
                Protocol::RocketMq => {
                    Box::pin(rocketmq::serve(broker, socket, client, visitor, seat)).await
                }
                Protocol::OpenWire => {
                    Box::pin(openwire::serve(broker, socket, client, visitor, seat)).await
                }
                Protocol::Stomp => {
                    Box::pin(stomp::serve(broker, socket, client, visitor, seat)).await
                }
                Protocol::Amqp => {
                    Box::pin(amqp::serve(broker, socket, client, visitor, seat)).await
                }
            }
        }
        // As a load balancer's check does.
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset
            ) => {}
        Err(_) if !broker.may_warn() => {}
        Err(error) => {
            tracing::warn!(%client, "closing the connection: its TLS handshake has failed: {error}")
        }
    }
}
