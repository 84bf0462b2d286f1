//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::RangedU64ValueParser;
use clap::{Args, Parser, Subcommand, value_parser};
use clap_complete::Shell;
use corewood_tools::parse::{address, compression};
use corewood_tools::{Acks, NewTopic, SecurityFlags};
use corewood_wire::batch::Compression;

use crate::delay::LABEL_BYTES;
use crate::{amqp, openwire, rocketmq};

/// Keeps a mistyped size from taking the machine's memory. No broker's default comes near it.
const SIZE_MAX: ByteSize = ByteSize::mib(64);
const DURATION_DEFAULT: Duration = Duration::from_secs(10);

const AFTER_HELP: &str = "\
Examples:
  corewood-perf produce --partitions 16 --batch-size 1MB --connections 4 --bytes 2GB
  corewood-perf produce --topic wide --partitions 1000 --partitions-per-request 1000 \\
      --record-size 100 --keys --batch-size 1KiB --duration 10s
  corewood-perf latency --partitions 16 --connections 4 --rate 50MB
  corewood-perf consume --connections 4 --json

Rates count whole record batches as they travel: with their headers, and after compression.
KB, MB and GB are powers of 1,000; KiB, MiB and GiB are powers of 1,024.
Ctrl-C ends a run early, with its checks and its figures.

Exit status: 0 for success, 1 for an error or a failed check, 2 for bad usage.";

const DELAY_AFTER_HELP: &str = "\
Example:
  corewood-perf delay --messages 10000000 --lead 2m --duration 1m

Exit status: 0 for success, 1 for an error or a failed check, 2 for bad usage.";

/// Measures how fast a Kafka-protocol, RocketMQ, AMQP or OpenWire broker takes and serves records.
#[derive(Debug, Parser)]
#[command(version, after_help = AFTER_HELP, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub task: Task,
}

#[derive(Debug, Subcommand)]
pub enum Task {
    #[command(flatten)]
    Measure(Box<Command>),

    /// Print the script that completes corewood-perf's commands in a shell
    #[command(after_help = "Example:\n  source <(corewood-perf completions bash)")]
    Completions { shell: Shell },

    /// Write a man page for each command into a directory
    #[command(hide = true)]
    Manual { directory: PathBuf },
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Write records at a fixed rate, or as fast as the broker acknowledges them
    ///
    /// Runs until --duration or --bytes is reached, or for 10 seconds if neither is given. Counts
    /// only what was acknowledged, and stops at the first error. Then checks that each partition
    /// grew by exactly that much and reads it all back, so nothing else may write to the topic
    /// meanwhile.
    #[command(after_help = AFTER_HELP)]
    Produce(Produce),

    /// Time records from a producer to a consumer
    ///
    /// This is `produce` with other defaults: one consumer, and 1 MB a second.
    #[command(after_help = AFTER_HELP)]
    #[command(mut_arg("consumers", |it| it.default_value("1")))]
    #[command(mut_arg("rate", |it| it.default_value("1MB")))]
    Latency(Produce),

    /// Drain a backlog: read a topic from its start to the end that it has now
    ///
    /// Stops sooner if --duration or --bytes is reached. Checks the CRC of every batch, and that
    /// offsets have no gap or repeat, so a compacted topic may fail. Does not decompress.
    #[command(after_help = AFTER_HELP)]
    Consume(Consume),

    /// Time the release of delayed messages. Needs Corewood
    ///
    /// Sends them in shuffled order of their times, and then reads them as they fall due. Fails if
    /// one is early, comes twice or does not come. Lateness is by this machine's clock, which has
    /// to agree with the broker's. --connections counts those that read.
    #[command(after_help = DELAY_AFTER_HELP)]
    #[command(mut_arg("topic", |it| it.default_value("perf-delay")))]
    Delay(Delay),

    /// Send or pull in RocketMQ's Remoting protocol
    #[command(name = "rocketmq", subcommand)]
    RocketMq(rocketmq::Command),

    /// Publish or consume in AMQP 0-9-1, as RabbitMQ's clients do
    #[command(subcommand)]
    Amqp(amqp::Command),

    /// Send or consume in OpenWire, as ActiveMQ's JMS client does
    #[command(name = "openwire", subcommand)]
    OpenWire(openwire::Command),
}

impl Command {
    pub fn common(&self) -> &Common {
        match self {
            Self::Produce(arguments) | Self::Latency(arguments) => &arguments.common,
            Self::Consume(arguments) => &arguments.common,
            Self::Delay(arguments) => &arguments.common,
            Self::RocketMq(command) => command.common(),
            Self::Amqp(command) => command.common(),
            Self::OpenWire(command) => command.common(),
        }
    }
}

#[derive(Debug, Args)]
pub struct Common {
    /// Any broker of the cluster
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9092", value_parser = address)]
    pub broker: String,

    /// The topic to write or read
    #[arg(long, value_name = "NAME", default_value = "perf")]
    pub topic: String,

    /// Connections to each broker that leads a partition
    #[arg(long, value_name = "COUNT", default_value = "1", value_parser = count())]
    pub connections: usize,

    /// Also report the CPU time that this local process uses while the clock runs. May be repeated
    #[arg(long = "broker-pid", value_name = "PID")]
    pub broker_pids: Vec<u32>,

    /// Do not print a line of progress to stderr each second
    #[arg(long)]
    pub quiet: bool,

    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub security: SecurityFlags,
}

#[derive(Debug, Clone, Copy, Args)]
pub struct Fetching {
    /// Most to ask of one partition in a fetch. The default is the Java client's
    #[arg(long, value_name = "SIZE", default_value = "1MiB", value_parser = size)]
    pub partition_fetch_size: usize,

    /// Most to ask for in a whole fetch. The default is the Java client's
    #[arg(long, value_name = "SIZE", default_value = "50MiB", value_parser = size)]
    pub fetch_size: usize,
}

#[derive(Debug, Args)]
pub struct Extent {
    /// Send no more requests after this long, such as 500ms or 1m
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub duration: Option<Duration>,

    /// Send no more requests after this much data, such as 2GB
    #[arg(long, value_name = "SIZE", value_parser = total_size)]
    pub bytes: Option<u64>,
}

impl Extent {
    /// Writing has no end of its own, so it needs one of the two bounds.
    pub fn writing_duration(&self) -> Option<Duration> {
        let default = self.bytes.is_none().then_some(DURATION_DEFAULT);
        self.duration.or(default)
    }
}

#[derive(Debug, Args)]
pub struct Creation {
    /// Partitions to create the topic with, if it is missing
    #[arg(long, value_name = "COUNT", default_value = "1", value_parser = value_parser!(i32).range(1..))]
    partitions: i32,

    /// Replicas to create the topic with, if it is missing. The default is the broker's
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(i16).range(1..))]
    replicas: Option<i16>,

    /// A setting to create the topic with, if it is missing. May be repeated
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,
}

impl Creation {
    pub fn topic(&self, name: &str) -> NewTopic {
        let mut topic = NewTopic::new(name, self.partitions);
        topic.replication_factor = self.replicas.unwrap_or(topic.replication_factor);
        topic.configs.clone_from(&self.settings);
        topic
    }
}

#[derive(Debug, Args)]
pub struct Produce {
    #[command(flatten)]
    pub common: Common,

    #[command(flatten)]
    pub fetching: Fetching,

    #[command(flatten)]
    pub extent: Extent,

    #[command(flatten)]
    pub creation: Creation,

    /// Send this much each second, on a fixed schedule. Latency then counts from when a request was
    /// due, so a stall shows in every request that it held up
    #[arg(long, value_name = "SIZE", value_parser = total_size)]
    pub rate: Option<u64>,

    /// Consumers on the tail, each of which reads all that is written. They time it end to end
    #[arg(long, value_name = "COUNT", default_value = "0", value_parser = value_parser!(u8))]
    pub consumers: u8,

    /// Check only the offsets afterwards, and not the records
    #[arg(long)]
    pub no_read_back: bool,

    /// Size of each record's value
    #[arg(long, value_name = "SIZE", default_value = "1KiB", value_parser = size)]
    pub record_size: usize,

    /// Give each record a key of 16 bytes
    #[arg(long)]
    pub keys: bool,

    /// Largest batch, before compression. A batch has at least one record, so 0 means exactly one
    #[arg(long, value_name = "SIZE", default_value = "16KiB", value_parser = size)]
    pub batch_size: usize,

    /// How batches are compressed. Values are made-up words, which compress about as text does
    #[arg(long, value_name = "CODEC", default_value = "none", value_parser = compression())]
    pub compression: Compression,

    /// Batches in each request, one to a partition. At most as many as the broker leads
    #[arg(long, value_name = "COUNT", default_value = "1", value_parser = count())]
    pub partitions_per_request: usize,

    /// Unanswered requests that each connection keeps up
    #[arg(long, value_name = "COUNT", default_value = "5", value_parser = count())]
    pub in_flight: usize,

    /// 0, 1 or all. With 0 there is no latency to report, and only the final check shows a loss
    #[arg(long, default_value = "all", value_parser = acks, allow_negative_numbers = true)]
    pub acks: Acks,
}

#[derive(Debug, Args)]
pub struct Consume {
    #[command(flatten)]
    pub common: Common,

    #[command(flatten)]
    pub fetching: Fetching,

    #[command(flatten)]
    pub extent: Extent,
}

#[derive(Debug, Args)]
pub struct Delay {
    #[command(flatten)]
    pub common: Common,

    #[command(flatten)]
    pub fetching: Fetching,

    #[command(flatten)]
    pub creation: Creation,

    /// Messages to send. Each takes 4 bytes of memory here while they are sent
    #[arg(long, value_name = "COUNT", default_value = "100000")]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000_000))]
    pub messages: u32,

    /// Messages that fall due each second
    #[arg(long, value_name = "COUNT", default_value = "10000", value_parser = value_parser!(u32).range(1..))]
    pub rate: u32,

    /// From the start of sending until the first is due. All have to be sent within it
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration)]
    pub lead: Duration,

    /// Time only those that are due within this long of the first, and leave the others pending
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub duration: Option<Duration>,

    /// Size of each record's value
    #[arg(long, value_name = "SIZE", default_value = "100", value_parser = labelled_size::<LABEL_BYTES>)]
    pub record_size: usize,
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').map(|it| (it.0.into(), it.1.into()));
    pair.ok_or("expected NAME=VALUE, such as flush.messages=1")
}

pub fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=100_000)
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = humantime::parse_duration(text).ok();
    let positive = parsed.filter(|duration| !duration.is_zero());
    positive.ok_or("expected a time above zero with its unit, such as 500ms or 10s")
}

pub fn size(text: &str) -> Result<usize, String> {
    match text.parse::<ByteSize>() {
        Ok(size) if size <= SIZE_MAX => Ok(size.as_u64() as usize),
        _ => Err(format!("expected a size up to {SIZE_MAX}, such as 16KiB")),
    }
}

/// The size of a message that begins with a label.
pub fn labelled_size<const BYTES_MIN: usize>(text: &str) -> Result<usize, String> {
    match size(text)? {
        bytes if bytes >= BYTES_MIN => Ok(bytes),
        _ => Err(format!(
            "expected at least {BYTES_MIN} bytes, which number the messages"
        )),
    }
}

fn total_size(text: &str) -> Result<u64, &'static str> {
    match text.parse() {
        Ok(ByteSize(bytes @ 1..)) => Ok(bytes),
        _ => Err("expected a size above zero, such as 500MB or 2GiB"),
    }
}

fn acks(text: &str) -> Result<Acks, &'static str> {
    match text {
        "0" => Ok(Acks::None),
        "1" => Ok(Acks::Leader),
        "all" | "-1" => Ok(Acks::All),
        _ => Err("expected 0, 1 or all"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Command, clap::Error> {
        match Cli::try_parse_from(["corewood-perf"].into_iter().chain(line.split(' ')))?.task {
            Task::Measure(command) => Ok(*command),
            other => panic!("parsed as {other:?}"),
        }
    }

    #[test]
    fn reads_units_and_names() {
        let line = "produce --batch-size 1MB --bytes 2GiB --acks -1 --compression lz4";
        let Command::Produce(produce) = parse(line).unwrap() else {
            panic!("parsed as another command");
        };
        assert_eq!((produce.batch_size, produce.record_size), (1_000_000, 1024));
        assert_eq!(produce.extent.bytes, Some(2 << 30));
        assert_eq!(produce.acks, Acks::All);
        assert_eq!(produce.compression, Compression::Lz4);
    }

    #[test]
    fn only_latency_has_a_rate_and_a_consumer_by_default() {
        let defaults = ["produce", "latency"].map(|line| match parse(line).unwrap() {
            Command::Produce(it) | Command::Latency(it) => (it.rate, it.consumers),
            _ => panic!("parsed as another command"),
        });
        assert_eq!(defaults, [(None, 0), (Some(1_000_000), 1)]);
    }

    #[test]
    fn rocketmq_begins_at_a_name_server() {
        for (line, expected) in [
            ("rocketmq produce", "127.0.0.1:9876"),
            ("rocketmq consume --name-server a:1", "a:1"),
            ("rocketmq consume --broker b:1", "b:1"),
        ] {
            assert_eq!(parse(line).unwrap().common().broker, expected);
        }
    }

    #[test]
    fn a_message_has_room_for_its_label() {
        for (command, bytes_min) in [
            ("delay", 12),
            ("amqp produce", 16),
            ("openwire produce", 16),
        ] {
            let takes = |bytes| parse(&format!("{command} --record-size {bytes}")).is_ok();
            assert!(takes(bytes_min) && !takes(bytes_min - 1), "{command}");
        }
    }

    #[test]
    fn a_bad_value_is_bad_usage_and_names_its_option() {
        for (option, value) in [
            ("--broker", "localhost"),
            ("--broker", "a:1,b:2"),
            ("--broker", "kafka://a:1"),
            ("--connections", "0"),
            ("--in-flight", "0"),
            ("--partitions", "0"),
            ("--duration", "10"),
            ("--duration", "0s"),
            ("--bytes", "0"),
            ("--record-size", "1GB"),
            ("--acks", "2"),
            ("--rate", "0"),
            ("--set", "flush.messages"),
            ("--compression", "brotli"),
        ] {
            let error = parse(&format!("produce {option} {value}")).unwrap_err();
            assert_eq!(error.exit_code(), 2);
            assert!(error.to_string().contains(option), "{error}");
        }
    }
}
