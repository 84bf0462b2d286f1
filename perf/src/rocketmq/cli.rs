//! The command line of `corewood-perf rocketmq`.

use clap::builder::RangedU64ValueParser;
use clap::{Arg, Args, Subcommand, value_parser};

use crate::cli::{Common, Extent, size};

/// A connection does not read while it writes, so the socket has to hold an answer for each sender.
const SENDERS_MAX: u64 = 4096;

const AFTER_HELP: &str = "\
Examples:
  corewood-perf rocketmq produce --queues 16 --senders 64 --connections 4 --duration 10s
  corewood-perf rocketmq consume --connections 4 --json

Sizes and rates count the bodies of messages. --user is the access key, and its password is the
secret key. Ctrl-C ends a run early, with its checks and its figures.

Exit status: 0 for success, 1 for an error or a failed check, 2 for bad usage.";

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Send messages synchronously, as fast as the broker acknowledges them
    ///
    /// Runs until --duration or --bytes is reached, or for 10 seconds if neither is given. Counts
    /// only what was acknowledged, and stops at the first error. Then checks that each queue grew
    /// by exactly that much and reads it all back, so nothing else may write to the topic meanwhile.
    #[command(after_help = AFTER_HELP, mut_arg("broker", name_server))]
    Produce(Produce),

    /// Drain a backlog: pull a topic from its start to the end that it has now
    ///
    /// Stops sooner if --duration or --bytes is reached. Checks that offsets have no gap or repeat,
    /// so a topic with delayed or transactional messages may fail.
    #[command(after_help = AFTER_HELP, mut_arg("broker", name_server))]
    Consume(Consume),
}

impl Command {
    pub fn common(&self) -> &Common {
        match self {
            Self::Produce(arguments) => &arguments.shared.common,
            Self::Consume(arguments) => &arguments.shared.common,
        }
    }
}

#[derive(Debug, Args)]
pub struct Shared {
    #[command(flatten)]
    pub common: Common,

    #[command(flatten)]
    pub extent: Extent,

    /// The group that sends and pulls. Pulling overwrites its offsets
    #[arg(long, value_name = "NAME", default_value = "corewood-perf")]
    pub group: String,
}

#[derive(Debug, Args)]
pub struct Produce {
    #[command(flatten)]
    pub shared: Shared,

    /// Queues to create the topic with, if it is missing
    #[arg(long, value_name = "COUNT", default_value = "4", value_parser = value_parser!(i32).range(1..))]
    pub queues: i32,

    /// Senders for each broker, which share its connections. Each has one message in flight
    #[arg(long, value_name = "COUNT", default_value = "64")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=SENDERS_MAX))]
    pub senders: usize,

    /// Size of each message's body, which is never compressed
    #[arg(long, value_name = "SIZE", default_value = "1KiB", value_parser = body_size)]
    pub record_size: usize,

    /// Check only the offsets afterwards, and not the messages
    #[arg(long)]
    pub no_read_back: bool,
}

#[derive(Debug, Args)]
pub struct Consume {
    #[command(flatten)]
    pub shared: Shared,
}

fn name_server(broker: Arg) -> Arg {
    broker
        .long("name-server")
        .visible_alias("broker")
        .default_value("127.0.0.1:9876")
        .help("A name server, or Corewood's --rocketmq-listen")
}

fn body_size(text: &str) -> Result<usize, String> {
    match size(text)? {
        0 => Err("expected at least 1 byte, as RocketMQ has no empty messages".into()),
        bytes => Ok(bytes),
    }
}
