//! The command line of `corewood-perf openwire`.

use std::time::Duration;

use clap::{Arg, Args, Subcommand, value_parser};

use crate::cli::{Common, Extent, duration, labelled_size};
use crate::label::LABEL_BYTES;

const AFTER_HELP: &str = "\
Examples:
  corewood-perf openwire produce --connections 16 --duration 10s
  corewood-perf openwire produce --connections 16 --bytes 100MiB --no-read-back
  corewood-perf openwire consume --connections 4 --messages 102400 --json

Sizes and rates count the bodies of messages. Ctrl-C ends the sending early, with its checks and
its figures.

Exit status: 0 for success, 1 for an error or a failed check, 2 for bad usage.";

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Send persistent messages synchronously, as fast as the broker acknowledges them
    ///
    /// Each connection has one producer, with one message in flight. Runs until --duration or
    /// --bytes is reached, or for 10 seconds if neither is given. Counts only what was
    /// acknowledged, and stops at the first error. Then drains the queue as `consume` does, so that
    /// has to be empty at first, and nothing else may use it meanwhile.
    #[command(after_help = AFTER_HELP, mut_args(reworded))]
    Produce(Produce),

    /// Drain a backlog: consume and ack all that `produce --no-read-back` has left
    ///
    /// Each connection has one consumer, which acks every message by itself, as AUTO_ACKNOWLEDGE
    /// does. Checks that each message comes once and unaltered, and that the queue is then empty.
    #[command(after_help = AFTER_HELP, mut_args(reworded))]
    Consume(Consume),
}

impl Command {
    pub fn common(&self) -> &Common {
        match self {
            Self::Produce(Produce { common, .. }) | Self::Consume(Consume { common, .. }) => common,
        }
    }
}

#[derive(Debug, Clone, Copy, Args)]
pub struct Draining {
    /// Unacked messages that each consumer may have. The default is the JMS client's
    #[arg(long, value_name = "COUNT", default_value = "1000")]
    #[arg(value_parser = value_parser!(i16).range(1..))]
    pub prefetch: i16,

    /// Take the rest for lost when no message has come for this long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration)]
    pub patience: Duration,
}

#[derive(Debug, Args)]
pub struct Produce {
    #[command(flatten)]
    pub common: Common,

    #[command(flatten)]
    pub extent: Extent,

    /// Size of each message's body
    #[arg(long, value_name = "SIZE", default_value = "1KiB", value_parser = labelled_size::<LABEL_BYTES>)]
    pub record_size: usize,

    /// Leave the messages in the queue, for `consume` to check
    #[arg(long)]
    pub no_read_back: bool,

    #[command(flatten)]
    pub draining: Draining,
}

#[derive(Debug, Args)]
pub struct Consume {
    #[command(flatten)]
    pub common: Common,

    /// How many messages the queue has, which OpenWire does not tell
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u64).range(1..))]
    pub messages: u64,

    #[command(flatten)]
    pub draining: Draining,
}

/// Fits the options that all protocols share to this one.
fn reworded(option: Arg) -> Arg {
    match option.get_id().as_str() {
        "broker" => option
            .default_value("127.0.0.1:61616")
            .help("ActiveMQ, or Corewood's --openwire-listen"),
        "topic" => option.long("queue").alias("topic").help("The queue"),
        "connections" => option.help("Connections, each with one producer or consumer"),
        _ => option,
    }
}
