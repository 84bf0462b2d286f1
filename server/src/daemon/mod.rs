//! The process: start-up, the threads, and shutdown.
//!
//! The main thread runs the cluster and the listeners. Everything on the message path runs on
//! the cores.

mod core;
mod data_directory;
mod error;
mod guard;
mod health;
mod herald;
mod limits;
mod listener;

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use base64::Engine;
use bytesize::ByteSize;
use corewood_storage::{BackEndKind, DirectoryLock, Disk, Shard};
pub use error::DaemonError;
use futures_util::future::join_all;
use guard::Guard;
use herald::Herald;
use limits::Limits;
use listener::{Bound, Listeners, Places};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::task::spawn_local;
use tokio::time::timeout;

use self::core::{Common, Core, Inboxes, Protocol};
use crate::cluster::{Archive, Cluster, NodeId, Purpose};
use crate::partitions::{Partitions, Placement};
use crate::protocols::Profile;
use crate::protocols::http::{self, Stage};
use crate::runtime::{Addresses, ClientCertificate, CoreId, Doorman, Timeouts};
use crate::services::Directory;
use crate::services::stations::Hub;
use crate::settings::{HostPort, Settings};

/// How long clients get to take the answers to the requests that were under way.
const DRAIN_TIME_MAX: Duration = Duration::from_secs(5);
/// How long the disk then gets for the last checkpoint.
const CLOSE_TIME_MAX: Duration = Duration::from_secs(60);

/// Runs the server until SIGTERM or SIGINT.
pub fn run(settings: &Settings) -> Result<(), DaemonError> {
    let limits = Limits::new(settings)?;
    let (wanted, guard) = (Listeners::resolve(settings)?, Guard::load(settings)?);
    let lock = Arc::new(DirectoryLock::acquire(&settings.data_dir)?);
    let listeners = wanted.bind()?;
    let back_end = data_directory::choose_back_end(settings.io, &lock)?;
    let daemon = Daemon {
        settings: Arc::new(settings.clone()),
        limits,
        lock: lock.clone(),
        herald: Herald::new(),
        back_end,
    };
    let serve = async |disk| daemon.serve(disk, guard, listeners).await;
    BackEndKind::Portable.run(&lock, serve)??;
    lock.release()?;
    tracing::info!("stopped");
    Ok(())
}

struct Daemon {
    settings: Arc<Settings>,
    limits: Limits,
    lock: Arc<DirectoryLock>,
    back_end: BackEndKind,
    herald: Herald,
}

impl Daemon {
    fn announce(&self) {
        let io = match self.back_end {
            BackEndKind::Uring => "uring",
            BackEndKind::Portable => "portable",
        };
        tracing::info!(
            io = %io,
            cpus = ?self.limits.cpus,
            memory = %ByteSize(self.limits.memory_bytes),
            request_size_max = %ByteSize(self.limits.request_bytes as u64),
            connections_max = self.limits.connections,
            data_dir = ?self.lock.path(),
            "Corewood {} is starting",
            env!("CARGO_PKG_VERSION"),
        );
    }

    fn serve_http(&self, bound: Bound, guard: &Guard) -> Result<(), DaemonError> {
        let site = http::Site {
            settings: self.settings.clone(),
            access: guard.access.clone(),
            memory_bytes: self.limits.memory_bytes,
            stage: self.herald.stage.subscribe(),
            node: self.herald.node.subscribe(),
        };
        // A health check has no certificate.
        let doorman = Doorman::new(guard.certificates.clone(), ClientCertificate::Optional);
        herald::serve_http(bound, site, doorman)
    }

    fn profile(&self, cluster: &Cluster, rocketmq: Option<HostPort>) -> Profile {
        let settings = &self.settings;
        let cluster_id = base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(cluster.id());
        Profile {
            node: NodeId(settings.node_id),
            cluster_id: cluster_id.into(),
            rocketmq,
            settings: settings.clone(),
            request_bytes_max: self.limits.request_bytes,
            timeouts: Timeouts {
                idle: settings.idle_timeout,
                stall: settings.stall_timeout,
            },
        }
    }

    /// On a thread of its own, since the back end brings its own runtime.
    fn recover(&self) -> Result<(Vec<Shard>, Archive), DaemonError> {
        let cores = self.limits.cpus.len();
        let report = |progress| self.herald.enter(Stage::Recovering(progress));
        let open =
            || data_directory::open(&self.lock, self.back_end, &self.settings, cores, &report);
        thread::scope(|scope| scope.spawn(open).join()).expect("a panic ends the process")
    }

    /// Deals the links that other nodes open to the cores in turn.
    fn accept_peers(
        &self,
        cluster: &Rc<Cluster>,
        listener: TcpListener,
        (cores, hubs): (Addresses<Partitions>, Addresses<Hub>),
    ) {
        let dealt = Cell::new(0);
        let adopt = move |purpose, link, permit| {
            let core = CoreId(dealt.replace(dealt.get() + 1) % cores.cores().len());
            match purpose {
                Purpose::Replication => {
                    drop(cores.call(core, async |it| drop((it.run_inlet(link).await, permit))))
                }
                Purpose::Stations => {
                    drop(hubs.call(core, async |it| drop((it.answer(link).await, permit))))
                }
            }
        };
        spawn_local((cluster.clone()).accept(listener, self.limits.peer_connections, adopt));
    }

    async fn serve(
        &self,
        disk: Disk,
        guard: Guard,
        listeners: Listeners<Bound>,
    ) -> Result<(), DaemonError> {
        // A signal that comes during recovery takes effect after it.
        let mut stop = Stop::catch()?;
        self.announce();
        if let Some(bound) = listeners.http {
            self.serve_http(bound, &guard)?;
        }
        let (bound, for_peers) = (listeners.kafka, listeners.peers);
        let (shards, archive) = self.recover()?;
        self.herald.enter(Stage::Joining);
        guard.reloading.map(spawn_local);
        let (root, settings) = (self.lock.path(), &self.settings);
        let unbound = HostPort {
            port: 0,
            ..settings.listen.clone()
        };
        let listening = bound.as_ref().map_or(unbound, Bound::address);
        let advertised = settings.advertise.as_ref().unwrap_or(&listening);
        let rocketmq = listeners
            .rocketmq
            .as_ref()
            .map(|it| settings.rocketmq_address(it.address()));
        let logs = shards.iter().flat_map(Shard::logs);
        let logs = Vec::from_iter(logs.map(|(log, topic)| (log, topic.into())));
        let cluster = Cluster::open(
            disk,
            root,
            archive,
            &logs,
            settings.clone(),
            (advertised, rocketmq.as_ref()),
            guard.trust,
        )
        .await?;
        let (partitions, partition_inboxes) = Addresses::new(shards.len());
        let (services, service_inboxes) = Directory::new(shards.len());
        if let Some(bound) = for_peers {
            self.accept_peers(
                &cluster,
                bound.listen()?,
                (partitions.clone(), services.stations.clone()),
            );
        }
        // Nothing has been appended yet, so there is nothing to close.
        tokio::select! {
            biased;
            entered = cluster.enter(root, &logs) => entered?,
            reason = cluster.expelled() => return Err(reason.into()),
            () = stop.requested() => return Ok(()),
        }
        drop(logs);
        if settings.cluster_listen.is_some() || settings.http_listen.is_some() {
            spawn_local(health::watch(
                cluster.clone(),
                partitions.clone(),
                self.herald.clone(),
            ));
        }

        let inboxes = partition_inboxes.into_iter().zip(service_inboxes);
        let inboxes = inboxes.map(|(partitions, services)| Inboxes {
            partitions,
            services,
        });
        let placement = Placement::new(partitions.clone(), &shards);
        let (drain, draining) = watch::channel(false);
        let common = Common {
            lock: self.lock.clone(),
            back_end: self.back_end,
            limits: self.limits.clone(),
            profile: self.profile(&cluster, rocketmq),
            controller: cluster.handle(),
            access: guard.access,
            certificates: guard.certificates,
            partitions,
            services,
            draining,
        };
        let mut cores = Vec::new();
        for ((id, shard), inboxes) in common.partitions.cores().zip(shards).zip(inboxes) {
            cores.push(Core::start(id, common.clone(), shard, inboxes).await?);
        }
        let reconciler = cluster.reconcile(placement).await?;
        cluster.run_errands_with(common.services.errand_runner());

        self.herald.node.send_replace(Some(http::Node {
            cluster_id: common.profile.cluster_id.clone(),
            surveys: common.services.surveys.clone(),
        }));
        let places = Places::new(
            self.limits.connections,
            settings.connections_per_address_max,
        );
        let accept = async {
            let Some(bound) = bound else {
                self.herald.enter(Stage::Serving);
                tracing::info!("this node only votes, and takes no clients");
                return std::future::pending().await;
            };
            let mut accepting = vec![listener::accept(
                bound.listen()?,
                Protocol::Kafka,
                &cores,
                &places,
            )];
            let others = [
                (listeners.rocketmq, Protocol::RocketMq, "RocketMQ"),
                (listeners.amqp, Protocol::Amqp, "AMQP"),
                (listeners.openwire, Protocol::OpenWire, "OpenWire"),
                (listeners.stomp, Protocol::Stomp, "STOMP"),
            ];
            for (bound, protocol, name) in others {
                if let Some(bound) = bound {
                    let address = bound.address();
                    accepting.push(listener::accept(bound.listen()?, protocol, &cores, &places));
                    tracing::info!("serving {name} on {address}");
                }
            }
            self.herald.enter(Stage::Serving);
            tracing::info!("listening on {listening}");
            tracing::info!("connect any Kafka client with bootstrap.servers={advertised}");
            join_all(accepting).await;
            Ok(())
        };
        // Clients are served until others have taken over, so that they can be told where to go.
        let hand_over = async {
            stop.requested().await;
            self.herald.enter(Stage::Stopping);
            tracing::info!("shutting down");
            cluster.hand_over().await;
        };
        let outcome = tokio::select! {
            biased;
            outcome = accept => outcome,
            () = hand_over => Ok(()),
            reason = cluster.expelled() => Err(reason.into()),
        };

        self.herald.enter(Stage::Stopping);
        drain.send_replace(true);
        if timeout(DRAIN_TIME_MAX, places.all_free()).await.is_err() {
            tracing::warn!("some clients have not taken their last responses");
        }
        let close = async {
            reconciler.stop().await;
            for stopped in join_all(cores.into_iter().map(Core::stop)).await {
                stopped?;
            }
            Ok(cluster.close().await?)
        };
        let closed = timeout(CLOSE_TIME_MAX, close).await;
        closed
            .unwrap_or(Err(DaemonError::ShutdownTimedOut))
            .and(outcome)
    }
}

/// From its making on, SIGTERM and SIGINT no longer end the process.
struct Stop([Signal; 2]);

impl Stop {
    fn catch() -> io::Result<Self> {
        Ok(Self([
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        ]))
    }

    async fn requested(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
