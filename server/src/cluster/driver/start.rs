//! From a data directory to a node that its cluster knows, and the way out again.
//!
//! Once all `peers` have answered that they are new, the one with the lowest id founds the cluster
//! alone. Every other node joins it, as one that is added later does.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use corewood_storage::{Disk, DiskError, LogId, PROMOTION_FILE, PROMOTION_TEXT};
use futures_util::future::join_all;
use tokio::sync::{Mutex, Notify, watch};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout};

use super::Cluster;
use crate::cluster::consensus::{self, Identity, LogStore, Machine, Member, Network, Raft};
use crate::cluster::liveness::BEAT;
use crate::cluster::metadata::{Command, DiskId, Registration};
use crate::cluster::peers::{CallError, ClusterName, Peers, Refusal, Request, Response, Sender};
use crate::cluster::{Archive, ChangeError, Defaults, Incarnation, NodeId, Standing, Trust};
use crate::runtime::{RunClock, random_bytes};
use crate::settings::{HostPort, Settings};

const CALL_TIME_MAX: Duration = Duration::from_secs(2);
/// Between two messages that say what the start is waiting for.
const REMINDER_INTERVAL: Duration = Duration::from_secs(10);
/// How long a new node waits for all its peers to have joined too.
const GATHERING_TIME_MAX: Duration = Duration::from_secs(10);
/// How long a node that stops waits for others to take over.
const HANDOVER_TIME_MAX: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, thiserror::Error)]
pub enum ClusterError {
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error("the data directory is that of node {0}; start it with --node-id {0}")]
    OtherNode(i32),
    #[error("this node is part of a cluster, and needs --cluster-listen")]
    NotListening,
    #[error("this node has partitions, so it cannot be --metadata-only; drain it first")]
    HasPartitions,
    #[error("node {0} refuses this one: {1}")]
    Refused(i32, Refusal),
    #[error(
        "{directory:?} holds partition {partition} of {topic:?}, which its metadata file does not \
         know; nothing was discarded: restore the data directory from a backup"
    )]
    Unaccounted {
        directory: PathBuf,
        topic: String,
        partition: i32,
    },
    #[error("cannot promote this node as {0:?} asks: {1}; remove that file")]
    Promotion(PathBuf, String),
    #[error("the metadata cannot be used: {0}; restore the data directory from a backup")]
    Consensus(String),
}

fn consensus_error(error: impl ToString) -> ClusterError {
    ClusterError::Consensus(error.to_string())
}

/// Carries out what `cwctl cluster promote` has asked for. Gives the file to remove, once the
/// outcome is durable.
fn promote_if_asked(archive: &mut Archive, root: &Path) -> Result<Option<PathBuf>, ClusterError> {
    let path = root.join(PROMOTION_FILE);
    let unclean = match fs::read_to_string(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => Err(error.to_string()),
        Ok(text) if text != PROMOTION_TEXT => Err("it is damaged, or of a newer release".into()),
        Ok(_) => archive.promote().ok_or("it is in no cluster".into()),
    };
    let unclean = unclean.map_err(|problem| ClusterError::Promotion(path.clone(), problem))?;
    tracing::warn!("this node has been promoted, and goes on without the others");
    if unclean > 0 {
        tracing::warn!("it was not in sync for {unclean} partitions, which may have lost records");
    }
    Ok(Some(path))
}

/// Says now and then why the start does not get on.
struct Reminder(Instant);

impl Reminder {
    fn new() -> Self {
        Self(Instant::now() + CALL_TIME_MAX)
    }

    fn remind(&mut self, obstacle: impl std::fmt::Display) {
        if Instant::now() >= self.0 {
            self.0 = Instant::now() + REMINDER_INTERVAL;
            tracing::warn!("waiting to join the cluster: {obstacle}");
        }
    }
}

impl Cluster {
    /// `logs` are those that the data directory at `root` holds, with their topics' names.
    pub(crate) async fn open(
        disk: Disk,
        root: &Path,
        mut archive: Archive,
        logs: &[(LogId, Arc<str>)],
        settings: Arc<Settings>,
        (advertised, rocketmq): (&HostPort, Option<&HostPort>),
        trust: Trust,
    ) -> Result<Rc<Self>, ClusterError> {
        let node = NodeId(settings.node_id);
        match (archive.identity, logs.first()) {
            (None, Some(log)) => return Err(unaccounted(root, log)),
            (Some(known), _) if known.member.node != node => {
                return Err(ClusterError::OtherNode(known.member.node.0));
            }
            (_, Some(_)) if settings.metadata_only => return Err(ClusterError::HasPartitions),
            _ => {}
        }
        let identity = *archive.identity.get_or_insert(Identity {
            member: Member {
                disk: DiskId(u128::from_le_bytes(random_bytes())),
                node,
            },
            cluster: None,
            is_founder: false,
        });
        let promotion = promote_if_asked(&mut archive, root)?;
        let log = LogStore::create(disk, root, archive).await?;
        if let Some(path) = promotion {
            let remove = fs::remove_file(&path).and_then(|()| fs::File::open(root)?.sync_all());
            remove.map_err(|error| ClusterError::Promotion(path, error.to_string()))?;
        }

        let registration = Registration {
            disk: identity.member.disk,
            incarnation: Incarnation(u128::from_le_bytes(random_bytes())),
            host: advertised.host.clone(),
            port: advertised.port,
            rocketmq: rocketmq.map(HostPort::to_string),
            address: settings.cluster_address().map(HostPort::to_string),
            rack: settings.rack.clone(),
            holds_data: !settings.metadata_only,
            closed: log.archive().closed,
        };
        let peers = Rc::new(Peers::new(
            Sender {
                cluster: log.identity().cluster,
                member: identity.member,
                incarnation: registration.incarnation,
                address: registration.address.clone().unwrap_or_default(),
            },
            trust,
        ));
        for peer in settings.peers() {
            peers.locate(NodeId(peer.id), &peer.address.to_string());
        }
        let (config, network) = (consensus::config().into(), Network(peers.clone()));
        let machine = Machine::new(log.clone());
        let raft = Raft::new(
            identity.member,
            config,
            network,
            log.clone(),
            machine.clone(),
        );
        Ok(Rc::new(Self {
            raft: raft.await.map_err(consensus_error)?,
            member: identity.member,
            clock: RunClock::new(),
            liveness: RefCell::default(),
            reviewed: Notify::new(),
            stirred: Notify::new(),
            defaults: watch::Sender::new(Defaults::new(&settings).into()),
            reconciled: watch::Sender::default(),
            planning: Mutex::default(),
            errand_runner: Default::default(),
            producer_ids: Mutex::new(0..0),
            cores_are_healthy: Cell::new(true),
            is_stopping: Cell::new(false),
            failure: RefCell::default(),
            expulsion: watch::Sender::default(),
            settings,
            registration,
            log,
            machine,
            peers,
        }))
    }

    /// Waits, for as long as it takes, until the cluster has registered this run of the node.
    pub(crate) async fn enter(
        self: &Rc<Self>,
        root: &Path,
        logs: &[(LogId, Arc<str>)],
    ) -> Result<(), ClusterError> {
        let is_new = self.log.identity().cluster.is_none();
        if is_new {
            self.find_cluster().await?;
        }
        let is_begun = self.raft.is_initialized().await.map_err(consensus_error)?;
        if self.log.identity().is_founder && !is_begun {
            let founders = std::collections::BTreeSet::from([self.member]);
            let founded = self.raft.initialize(founders).await;
            founded.map_err(consensus_error)?;
        }
        let members = self.raft.with_raft_state(|state| {
            let voters = state.membership_state.effective().voter_ids();
            voters.count()
        });
        if members.await.map_err(consensus_error)? > 1 && self.registration.address.is_none() {
            return Err(ClusterError::NotListening);
        }
        self.check_peers().await?;

        spawn_local(self.clone().beat());
        let mut reminder = Reminder::new();
        while !self.is_registered() {
            match self.register().await {
                Err(ChangeError::Disk(error)) => return Err(error.into()),
                Err(error) => reminder.remind(error),
                Ok(()) => break,
            }
            sleep(BEAT).await;
        }
        let is_unknown = |log: &&(LogId, _)| !self.machine.metadata().accounts_for(log.0);
        if let Some(log) = logs.iter().find(is_unknown) {
            return Err(unaccounted(root, log));
        }
        spawn_local(self.clone().keep_house());
        spawn_local(self.clone().govern());
        if is_new {
            // Or the first topics would get fewer replicas than the cluster is about to allow.
            drop(timeout(GATHERING_TIME_MAX, self.all_peers_vote()).await);
        }
        Ok(())
    }

    pub(super) async fn register(&self) -> Result<(), ChangeError> {
        let command = Command::Register(self.member.node, self.registration.clone());
        self.commit(command).await.map(drop)
    }

    async fn all_peers_vote(&self) {
        let peers = self.settings.peers();
        let is_complete = || {
            let nodes = self.machine.metadata();
            let is_in = |peer: &crate::settings::Peer| nodes.nodes().contains_key(&NodeId(peer.id));
            peers.iter().all(is_in) && self.membership_change().is_none()
        };
        while !is_complete() {
            self.reviewed.notified().await;
        }
    }

    /// Each peer's answer to a request for its pulse.
    async fn canvass(&self) -> Vec<(NodeId, Result<(Sender, Response), CallError>)> {
        let ask = async |node| {
            let answer = timeout(CALL_TIME_MAX, self.peers.call(node, None, Request::Pulse)).await;
            (
                node,
                answer.unwrap_or_else(|late| Err(io::Error::from(late).into())),
            )
        };
        join_all(self.peers.nodes().into_iter().map(ask)).await
    }

    /// A node that is its own majority would otherwise serve, as if it had joined them.
    async fn check_peers(&self) -> Result<(), ClusterError> {
        if !self.is_alone() {
            return Ok(());
        }
        for (node, answer) in self.canvass().await {
            let is_promoted = self
                .log
                .identity()
                .cluster
                .is_some_and(|it| it.generation > 0);
            if let Err(CallError::Refused(refusal @ Refusal::OtherCluster)) = answer
                && !is_promoted
            {
                return Err(ClusterError::Refused(node.0, refusal));
            }
        }
        Ok(())
    }

    async fn find_cluster(&self) -> Result<(), ClusterError> {
        let mut reminder = Reminder::new();
        let (cluster, is_founder) = loop {
            let (mut may_found, mut controller) = (true, None);
            for (node, answer) in self.canvass().await {
                match answer {
                    Ok((sender, Response::Pulse(_, known))) => {
                        may_found &= sender.cluster.is_none() && node > self.member.node;
                        controller = controller.or(known);
                    }
                    other => {
                        may_found = false;
                        let error = other.err().unwrap_or(CallError::Unexpected);
                        reminder.remind(format_args!("node {node}: {error}"));
                    }
                }
            }
            if may_found {
                let cluster = ClusterName {
                    id: random_bytes(),
                    generation: 0,
                    promoted: DiskId::default(),
                };
                break (cluster, true);
            }
            if let Some((node, address)) = controller {
                self.peers.suppose(node, &address);
                match timeout(CALL_TIME_MAX, self.peers.call(node, None, Request::Join)).await {
                    Ok(Ok((
                        Sender {
                            cluster: Some(it), ..
                        },
                        _,
                    ))) => break (it, false),
                    Ok(Err(error)) => reminder.remind(format_args!("node {node}: {error}")),
                    _ => {}
                }
            }
            sleep(BEAT / 2).await;
        };
        let identity = Identity {
            member: self.member,
            cluster: Some(cluster),
            is_founder,
        };
        self.log.identify(identity).await?;
        self.peers.set_cluster(cluster);
        Ok(())
    }

    /// Has other nodes take over the partitions that this one leads, as far as they can.
    pub(crate) async fn hand_over(&self) {
        self.is_stopping.set(true);
        let (node, incarnation) = (self.member.node, self.registration.incarnation);
        let is_handing_over = || {
            let metadata = self.machine.metadata();
            let mut partitions = metadata.partitions();
            partitions.any(|(_, it)| it.leader == Some(node) && it.successor.is_some())
        };
        let hand_over = async {
            let stop = Command::SetStanding(node, incarnation, Standing::Stopping);
            if self.commit(stop).await.is_ok() {
                while is_handing_over() && !self.is_cut_off() {
                    self.reviewed.notified().await;
                }
                let metadata = self.machine.metadata();
                let led = metadata.partitions().filter(|it| it.1.leader == Some(node));
                tracing::info!("handing over has left {} partitions led here", led.count());
            }
        };
        let has_company = self.machine.metadata().nodes().len() > 1;
        if has_company && timeout(HANDOVER_TIME_MAX, hand_over).await.is_err() {
            tracing::warn!("no other node has taken over some partitions in time");
        }
    }

    /// Records that the stores have been closed, so that this run does not count as a crash.
    pub(crate) async fn close(&self) -> Result<(), DiskError> {
        self.log.close(self.registration.incarnation).await
    }
}

fn unaccounted(root: &Path, (log, topic): &(LogId, Arc<str>)) -> ClusterError {
    ClusterError::Unaccounted {
        directory: root.to_owned(),
        topic: topic.to_string(),
        partition: log.partition,
    }
}
