//! Every setting: its name, meaning, default and accepted values.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::{GIB, KIB, MIB, PIB};
use clap::{Arg, ArgAction, Args, Command, FromArgMatches, value_parser};
use corewood_wire::access::ScramHash;
use tracing::level_filters::LevelFilter;

use super::{HostPort, Peer, address, form};

/// The flag and variable that name the file. It is not a setting, so no file can name another.
pub(super) const CONFIG: &str = "config";

/// The value name of settings that the file may give as an array.
pub(super) const LIST: &str = "LIST";

// Clap reads a field spelled `Vec` as a flag that repeats, but this list is a single value.
type CpuList = Vec<usize>;
type PeerList = Vec<Peer>;
type WayList = Vec<Way>;
type NameList = Vec<String>;
// Likewise it reads `Option` as a flag that may be left out, but this has a word for `None`.
type Limit<T> = Option<T>;

/// What the operator chose, checked and with defaults filled in. Made by [`Settings::load`].
// A field's name is the setting's name, and its comment is its text in `--help`.
#[derive(Args, Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// Directory that holds the logs.
    #[arg(long, value_name = "DIR", default_value = "./data", value_parser = form::path)]
    pub data_dir: PathBuf,

    /// Address on which to accept Kafka clients. Port 0 takes any free port.
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9092")]
    #[arg(value_parser = address::listen)]
    pub listen: HostPort,

    /// Address that clients are told to connect to. By default, the listen address.
    #[arg(long, value_name = "HOST:PORT", value_parser = address::advertise)]
    pub advertise: Option<HostPort>,

    /// Address on which to accept RocketMQ clients, as name server and broker. Without it there are none.
    #[arg(long, value_name = "HOST:PORT", value_parser = address::listen)]
    pub rocketmq_listen: Option<HostPort>,

    /// Address that RocketMQ clients are told to connect to. By default, rocketmq-listen with the host of advertise.
    #[arg(long, value_name = "HOST:PORT", value_parser = address::advertise)]
    pub rocketmq_advertise: Option<HostPort>,

    /// Queues of a topic that is created for a RocketMQ client on first use.
    #[arg(long, value_name = "COUNT", default_value = "4", value_parser = form::count::<i32>)]
    pub rocketmq_queues: i32,

    /// How long an orderly RocketMQ consumer keeps a queue without renewing its lock.
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = form::duration)]
    pub rocketmq_lock_time: Duration,

    /// How often RocketMQ producers are asked about transactional messages that they have not decided.
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = form::duration)]
    pub rocketmq_check_interval: Duration,

    /// Address on which to accept AMQP 0-9-1 clients, such as RabbitMQ's. Without it there are none.
    #[arg(long, value_name = "HOST:PORT", value_parser = address::listen)]
    pub amqp_listen: Option<HostPort>,

    /// Virtual hosts that AMQP clients may open.
    #[arg(long, value_name = LIST, default_value = "/", value_parser = form::virtual_hosts)]
    pub amqp_vhosts: NameList,

    /// Address on which to accept ActiveMQ's JMS clients, by OpenWire. Without it there are none.
    #[arg(long, value_name = "HOST:PORT", value_parser = address::listen)]
    pub openwire_listen: Option<HostPort>,

    /// Address on which to accept STOMP clients. Without it there are none.
    #[arg(long, value_name = "HOST:PORT", value_parser = address::listen)]
    pub stomp_listen: Option<HostPort>,

    /// Address on which to serve metrics, health checks and the status page. Without it there are none.
    #[arg(long, value_name = "HOST:PORT", value_parser = address::listen)]
    pub http_listen: Option<HostPort>,

    /// Whether the metrics have series for each partition: true or false.
    #[arg(long, value_name = "BOOL", default_value = "false", value_parser = form::switch)]
    #[arg(action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub metrics_per_partition: bool,

    /// How clients log in: any of plain, scram-sha-256, scram-sha-512, password for those three,
    /// access-key and certificate. Unless it is none, every client has to, and may do only what an ACL allows.
    #[arg(long, value_name = LIST, default_value = "none", value_parser = form::ways)]
    pub auth: WayList,

    /// File with the password of the user admin, who may do everything.
    #[arg(long, value_name = "FILE", value_parser = form::path)]
    pub admin_password_file: Option<PathBuf>,

    /// Further users who may do everything.
    #[arg(long, value_name = LIST, value_parser = form::user_names)]
    pub super_users: Option<NameList>,

    /// Whether an address beyond loopback may be served with no authentication: true or false.
    #[arg(long, value_name = "BOOL", default_value = "false", value_parser = form::switch)]
    #[arg(action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub allow_anonymous: bool,

    /// PEM file with the server's certificate chain. With it, clients and HTTP have to use TLS.
    #[arg(long, value_name = "FILE", value_parser = form::path)]
    pub tls_cert: Option<PathBuf>,

    /// PEM file with the key of that certificate.
    #[arg(long, value_name = "FILE", value_parser = form::path)]
    pub tls_key: Option<PathBuf>,

    /// PEM file with the authorities that sign the certificates of users.
    #[arg(long, value_name = "FILE", value_parser = form::path)]
    pub tls_client_ca: Option<PathBuf>,

    /// This node's number in its cluster.
    #[arg(long, value_name = "ID", default_value = "1", value_parser = form::node_id)]
    pub node_id: i32,

    /// Address on which to accept the other nodes of a cluster. Without it, the node is alone.
    #[arg(long, value_name = "HOST:PORT", value_parser = address::listen)]
    pub cluster_listen: Option<HostPort>,

    /// The nodes to form a cluster with or to join, such as 1@10.0.0.1:9093,2@10.0.0.2:9093.
    #[arg(long, value_name = LIST, value_parser = address::peers)]
    pub peers: Option<PeerList>,

    /// File with the secret by which the nodes of a cluster know each other.
    #[arg(long, value_name = "FILE", value_parser = form::path)]
    pub cluster_secret_file: Option<PathBuf>,

    /// Whether this node's connections to and from the others are encrypted: true or false.
    #[arg(long, value_name = "BOOL", default_value = "false", value_parser = form::switch)]
    #[arg(action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub cluster_encrypt: bool,

    /// Rack or zone of this node. A partition's replicas are spread over as many as possible.
    #[arg(long, value_name = "NAME", value_parser = form::rack)]
    pub rack: Option<String>,

    /// Whether this node only votes, and has neither partitions nor clients: true or false.
    #[arg(long, value_name = "BOOL", default_value = "false", value_parser = form::switch)]
    #[arg(action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub metadata_only: bool,

    /// Replicas of a topic that is created without a count: a number, all for one on every node, or
    /// auto for three if there are that many nodes.
    #[arg(long, value_name = "COUNT", default_value = "auto", value_parser = form::replicas)]
    pub default_replicas: Replicas,

    /// How long a replica may keep a batch waiting before it is no longer counted as in sync.
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = form::duration)]
    pub replica_lag_max: Duration,

    /// Bytes a second that are sent to each node for replicas that are not in sync, or unlimited.
    #[arg(long, value_name = "SIZE", default_value = "256MiB")]
    #[arg(value_parser = form::or_unlimited(form::size::<u64>(64 * KIB..=PIB)))]
    pub catch_up_rate: Limit<u64>,

    /// How long a node must have been up before its partitions are handed back to it.
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = form::delay)]
    pub leader_return_delay: Duration,

    /// CPUs to run on, such as 0,1 or 0-3. By default, all that are allowed.
    #[arg(long, value_name = LIST, value_parser = form::cpu_list)]
    pub cores: Option<CpuList>,

    /// Budget for buffers, shared equally among cores. By default a quarter of the memory, kept
    /// between 64MiB and 1GiB per core.
    #[arg(long, value_name = "SIZE", value_parser = form::size::<u64>(0..=PIB))]
    pub memory: Option<u64>,

    /// Disk back end: auto, uring or portable.
    #[arg(long, value_name = "BACKEND", default_value = "auto", value_parser = form::io_choice)]
    pub io: IoChoice,

    /// Size of each core's journal.
    #[arg(long, value_name = "SIZE", default_value = "256MiB")]
    #[arg(value_parser = form::size::<u64>(16 * MIB..=16 * GIB))]
    pub journal_size: u64,

    /// Free disk space below which produce requests are refused.
    #[arg(long, value_name = "SIZE", default_value = "256MiB")]
    #[arg(value_parser = form::size::<u64>(0..=PIB))]
    pub disk_reserve: u64,

    /// Bytes a second that are read, over all cores, to find rot in segments. 0 turns that off.
    #[arg(long, value_name = "SIZE", default_value = "8MiB")]
    #[arg(value_parser = form::size::<u64>(0..=PIB))]
    pub scrub_rate: u64,

    /// Least time between two readings of all segments.
    #[arg(long, value_name = "DURATION", default_value = "1d", value_parser = form::duration)]
    pub scrub_interval: Duration,

    /// Size at which a segment is rolled; the default for a topic's segment.bytes.
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    #[arg(value_parser = form::size::<u64>(MIB..=2 * GIB - 1))]
    pub segment_size: u64,

    /// Age at which a segment is rolled; the default for a topic's segment.ms.
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = form::duration)]
    pub segment_age: Duration,

    /// Age at which old records are deleted, or unlimited; the default for a topic's retention.ms.
    #[arg(long, value_name = "DURATION", default_value = "7d")]
    #[arg(value_parser = form::or_unlimited(form::duration))]
    pub retention_age: Limit<Duration>,

    /// Size beyond which a partition's old records are deleted, or unlimited; the default for a
    /// topic's retention.bytes.
    #[arg(long, value_name = "SIZE", default_value = "unlimited")]
    #[arg(value_parser = form::or_unlimited(form::size::<u64>(0..=PIB)))]
    pub retention_size: Limit<u64>,

    /// Largest record batch; the default for a topic's max.message.bytes.
    #[arg(long, value_name = "SIZE", default_value = "1048588")]
    #[arg(value_parser = form::size::<usize>(KIB..=64 * MIB))]
    pub batch_size_max: usize,

    /// Largest size to which a compressed batch may expand.
    #[arg(long, value_name = "SIZE", default_value = "64MiB")]
    #[arg(value_parser = form::size::<usize>(KIB..=GIB))]
    pub decompressed_size_max: usize,

    /// Largest request.
    #[arg(long, value_name = "SIZE", default_value = "100MiB")]
    #[arg(value_parser = form::size::<usize>(KIB..=GIB))]
    pub request_size_max: usize,

    /// Whether a topic is created on first use: true or false.
    #[arg(long, value_name = "BOOL", default_value = "true", value_parser = form::switch)]
    #[arg(action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub auto_create_topics: bool,

    /// Partitions of a topic that is created without a count.
    #[arg(long, value_name = "COUNT", default_value = "1", value_parser = form::count::<i32>)]
    pub default_partitions: i32,

    /// Most partitions, over all topics.
    #[arg(long, value_name = "COUNT", default_value = "200000")]
    #[arg(value_parser = form::count::<usize>)]
    pub partitions_max: usize,

    /// How long a consumer group that was empty waits for more members before it rebalances.
    #[arg(long, value_name = "DURATION", default_value = "3s", value_parser = form::delay)]
    pub initial_rebalance_delay: Duration,

    /// Shortest session timeout that a member of a group may ask for.
    #[arg(long, value_name = "DURATION", default_value = "6s", value_parser = form::duration)]
    pub session_timeout_min: Duration,

    /// Longest session timeout that a member of a group may ask for.
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = form::duration)]
    pub session_timeout_max: Duration,

    /// How often a member with group.protocol=consumer is told to send a heartbeat.
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = form::duration)]
    pub consumer_heartbeat_interval: Duration,

    /// How long such a member may be silent before it loses its partitions.
    #[arg(long, value_name = "DURATION", default_value = "45s", value_parser = form::duration)]
    pub consumer_session_timeout: Duration,

    /// How long committed offsets are kept once their group no longer reads the topic.
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = form::duration)]
    pub offset_retention: Duration,

    /// Longest timeout that a producer may ask for its transactions to have.
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = form::duration)]
    pub transaction_timeout_max: Duration,

    /// How long a transactional id is remembered after its last transaction.
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = form::duration)]
    pub transactional_id_retention: Duration,

    /// Most open client connections.
    #[arg(long, value_name = "COUNT", default_value = "20000")]
    #[arg(value_parser = form::count::<usize>)]
    pub connections_max: usize,

    /// Most open client connections from one IP address, or unlimited.
    #[arg(long, value_name = "COUNT", default_value = "unlimited")]
    #[arg(value_parser = form::or_unlimited(form::count::<usize>))]
    pub connections_per_address_max: Limit<usize>,

    /// Time that a new connection has for its TLS handshake and for logging in.
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = form::duration)]
    pub login_timeout: Duration,

    /// Time after which a Kafka or RocketMQ connection with no request is closed.
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = form::duration)]
    pub idle_timeout: Duration,

    /// Time after which a client that stops in the middle of a request or a response is closed.
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = form::duration)]
    pub stall_timeout: Duration,

    /// Detail of the server's own log: off, error, warn, info, debug or trace.
    #[arg(long, value_name = "LEVEL", default_value = "info", value_parser = form::log_level)]
    pub log_level: LevelFilter,
}

impl Settings {
    /// The defaults alone.
    pub(crate) fn built_in() -> Self {
        let matches = command().get_matches_from(["corewood"]);
        Self::from_arg_matches(&matches).expect("every setting has a default")
    }

    pub(crate) fn peers(&self) -> &[Peer] {
        self.peers.as_deref().unwrap_or_default()
    }

    /// Whether it has a listener for a protocol with named queues.
    pub(crate) fn pushes_messages(&self) -> bool {
        [&self.amqp_listen, &self.openwire_listen, &self.stomp_listen]
            .iter()
            .any(|it| it.is_some())
    }

    /// Where RocketMQ's clients reach this node, if it is `listening` for them there.
    pub(crate) fn rocketmq_address(&self, listening: HostPort) -> HostPort {
        let host = self
            .advertise
            .as_ref()
            .map_or(listening.host, |it| it.host.clone());
        self.rocketmq_advertise.clone().unwrap_or(HostPort {
            host,
            port: listening.port,
        })
    }

    /// Where the other nodes reach this one.
    pub(crate) fn cluster_address(&self) -> Option<&HostPort> {
        let own = self.peers().iter().find(|peer| peer.id == self.node_id);
        (own.map(|peer| &peer.address)).or(self.cluster_listen.as_ref())
    }
}

/// A way to log in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    Plain,
    Scram(ScramHash),
    Certificate,
    /// Each request is signed with a user's secret key.
    AccessKey,
}

impl Way {
    pub(crate) fn takes_password(self) -> bool {
        matches!(self, Self::Plain | Self::Scram(_))
    }
}

/// How many replicas a topic gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replicas {
    /// Three, or as many as there are nodes.
    Auto,
    /// One on every node, also on those that are added later.
    All,
    Count(usize),
}

impl Replicas {
    pub(crate) const USUAL: usize = 3;

    /// When this many `nodes` take replicas.
    pub(crate) fn among(self, nodes: usize) -> usize {
        match self {
            Self::Auto => Self::USUAL.min(nodes),
            Self::All => nodes,
            Self::Count(count) => count,
        }
    }
}

/// Which disk back end the operator asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IoChoice {
    /// io_uring where the system permits it, otherwise the portable back end.
    Auto,
    /// io_uring, or a failure to start.
    Uring,
    /// Ordinary system calls.
    Portable,
}

/// The command line that the declaration above describes.
pub(super) fn command() -> Command {
    let config = Arg::new(CONFIG)
        .long(CONFIG)
        .value_name("FILE")
        .value_parser(value_parser!(PathBuf))
        .help("TOML file to read settings from");
    Settings::augment_args(Command::new("corewood").arg(config))
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .after_help(
            "Each setting is also a variable and a key in the file: --data-dir is \
             COREWOOD_DATA_DIR and data-dir. Flags win, then variables, then the file.\n\n\
             A SIZE is bytes or has a unit, as in 256MiB. A DURATION has a unit, as in 30s or 7d.",
        )
}

/// The name of each flag of `command`, without its dashes.
pub(super) fn names(command: &Command) -> impl Iterator<Item = &str> {
    command.get_arguments().filter_map(Arg::get_long)
}
