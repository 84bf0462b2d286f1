//! The command line of `corewood-perf amqp`.

use std::time::Duration;

use clap::{Arg, Args, Subcommand, ValueEnum, value_parser};

use crate::cli::{Common, Extent, count, duration, labelled_size};
use crate::label::LABEL_BYTES;

const AFTER_HELP: &str = "\
Examples:
  corewood-perf amqp produce --kind quorum --connections 4 --window 256 --duration 10s
  corewood-perf amqp consume --prefetch 1000 --json
  corewood-perf amqp latency --kind temporary --rate 500
  corewood-perf amqp declare --connections 4

Sizes and rates count the bodies of messages. Without --user it logs in by its certificate if the
broker offers that, or else as guest. Ctrl-C ends a run early, with its checks and its figures.

Exit status: 0 for success, 1 for an error or a failed check, 2 for bad usage.";

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Publish messages as fast as the broker confirms them
    ///
    /// Runs until --duration or --bytes is reached, or for 10 seconds if neither is given. Counts
    /// only what was confirmed, and stops at the first nack. Then checks that each queue grew by
    /// exactly that much, so nothing else may use the queues meanwhile.
    #[command(after_help = AFTER_HELP, mut_args(reworded))]
    Produce(Produce),

    /// Drain a backlog: consume and ack as many messages as the queues have now
    ///
    /// Stops sooner if --duration or --bytes is reached. Each queue has one consumer. Checks that
    /// the numbers which `produce` gave the messages have no gap or repeat.
    #[command(after_help = AFTER_HELP, mut_args(reworded))]
    Consume(Consume),

    /// Time messages from a publisher to a consumer, one at a time
    ///
    /// Each is sent only when the last has been delivered and confirmed, and is timed from then.
    /// The queue has to be empty. --connections has no effect: each side has one.
    #[command(after_help = AFTER_HELP, mut_args(reworded))]
    Latency(Latency),

    /// Declare and delete temporary queues, as fast as the broker answers
    ///
    /// Each connection has one request in flight. The broker names the queues, so --queue has no
    /// effect.
    #[command(after_help = AFTER_HELP, mut_args(reworded))]
    Declare(Declare),
}

impl Command {
    pub fn common(&self) -> &Common {
        match self {
            Self::Produce(Produce { target, .. })
            | Self::Consume(Consume { target, .. })
            | Self::Latency(Latency { target, .. })
            | Self::Declare(Declare { target, .. }) => &target.common,
        }
    }
}

#[derive(Debug, Args)]
pub struct Target {
    #[command(flatten)]
    pub common: Common,

    /// The virtual host
    #[arg(long, value_name = "NAME", default_value = "/")]
    pub vhost: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    /// Durable, with persistent messages
    Classic,
    /// The same, with x-queue-type=quorum
    Quorum,
    /// Exclusive and named by the broker, with transient messages
    Temporary,
}

#[derive(Debug, Args)]
pub struct Messages {
    /// How the queues are declared
    #[arg(long, default_value = "classic")]
    pub kind: Kind,

    /// Size of each message's body
    #[arg(long, value_name = "SIZE", default_value = "1KiB", value_parser = labelled_size::<LABEL_BYTES>)]
    pub record_size: usize,
}

#[derive(Debug, Clone, Copy, Args)]
pub struct Acking {
    /// Unacked messages that each consumer may have. 0 is for no limit
    #[arg(long, value_name = "COUNT", default_value = "1000")]
    pub prefetch: u16,

    /// Send one ack for all the messages that a read has brought, and not one for each
    #[arg(long)]
    pub multiple_acks: bool,
}

#[derive(Debug, Args)]
pub struct Produce {
    #[command(flatten)]
    pub target: Target,

    #[command(flatten)]
    pub extent: Extent,

    #[command(flatten)]
    pub messages: Messages,

    /// Queues, which each connection takes in turn
    #[arg(long, value_name = "COUNT", default_value = "1", value_parser = count())]
    pub queues: usize,

    /// Unconfirmed messages that each connection keeps up
    #[arg(long, value_name = "COUNT", default_value = "256", value_parser = count())]
    pub window: usize,

    /// Drain the queues meanwhile, on one more connection, and check that all arrives. Temporary
    /// queues are always drained
    #[arg(long)]
    pub consume: bool,

    #[command(flatten)]
    pub acking: Acking,
}

#[derive(Debug, Args)]
pub struct Consume {
    #[command(flatten)]
    pub target: Target,

    #[command(flatten)]
    pub extent: Extent,

    /// Queues, as `produce` was given
    #[arg(long, value_name = "COUNT", default_value = "1", value_parser = count())]
    pub queues: usize,

    #[command(flatten)]
    pub acking: Acking,
}

#[derive(Debug, Args)]
pub struct Latency {
    #[command(flatten)]
    pub target: Target,

    #[command(flatten)]
    pub extent: Extent,

    #[command(flatten)]
    pub messages: Messages,

    /// Messages each second, if the broker keeps up
    #[arg(long, value_name = "COUNT", default_value = "250")]
    #[arg(value_parser = value_parser!(u32).range(1..=1000))]
    pub rate: u32,
}

#[derive(Debug, Args)]
pub struct Declare {
    #[command(flatten)]
    pub target: Target,

    /// Declare no more after this long, such as 500ms or 1m
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration)]
    pub duration: Duration,
}

/// Fits the options that all protocols share to this one.
fn reworded(option: Arg) -> Arg {
    match option.get_id().as_str() {
        "broker" => option
            .default_value("127.0.0.1:5672")
            .help("RabbitMQ, or Corewood's --amqp-listen"),
        "topic" => option
            .long("queue")
            .alias("topic")
            .help("The queue. Several are named NAME-0, NAME-1 and so on"),
        "connections" => option.help("Connections to the broker"),
        _ => option,
    }
}
