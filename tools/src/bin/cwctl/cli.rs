//! The top of the command line, and the kinds of value that several subcommands take.

use std::fs;
use std::path::PathBuf;

use clap::error::ContextValue;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use corewood_wire::access::USER_PREFIX;

use crate::context::Context;
use crate::error::Error;
use crate::escape::escape;
use crate::{acl, cluster, consume, group, produce, queue, quota, segment, topic, user};

/// The most that a string of the protocol holds.
const TEXT_BYTES_MAX: usize = i16::MAX as usize;

const AFTER_HELP: &str = "\
Examples:
  cwctl topic create events --partitions 6
  echo hello | cwctl produce events
  cwctl consume events --exit
  cwctl group describe billing
  cwctl queue describe jobs
  cwctl cluster status
  cwctl acl allow shop --producer --topic events
  cwctl segment verify /var/lib/corewood

Exit status: 0 for success, 1 for a failure, 2 for bad usage.";

/// Administers, writes and reads Corewood, or any broker that speaks the Kafka protocol.
#[derive(Debug, Parser)]
#[command(name = "cwctl", version, after_help = AFTER_HELP, max_term_width = 100)]
pub struct Cli {
    #[command(flatten)]
    pub context: Context,

    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Create, list, describe, alter, delete and trim topics
    #[command(subcommand)]
    Topic(topic::Command),

    /// List, describe, move and delete consumer groups
    #[command(subcommand)]
    Group(group::Command),

    /// Manage queues and their dead letters, and list and cancel delayed messages
    #[command(subcommand)]
    Queue(queue::Command),

    /// See a cluster's health, add and remove nodes, and move replicas
    #[command(subcommand)]
    Cluster(cluster::Command),

    /// Create, list and delete users, and change their passwords
    #[command(subcommand)]
    User(user::Command),

    /// Add, list and remove the rules that say who may do what
    #[command(subcommand)]
    Acl(acl::Command),

    /// Limit how fast users and clients write and read
    #[command(subcommand)]
    Quota(quota::Command),

    /// Write a record for each line of a file or of standard input
    Produce(produce::Arguments),

    /// Print the records of topics
    Consume(consume::Arguments),

    /// Inspect, dump, verify and repair the files of a stopped server
    #[command(subcommand)]
    Segment(segment::Command),

    /// Print the script that completes cwctl's commands in a shell
    #[command(after_help = "Example:\n  source <(cwctl completions bash)")]
    Completions { shell: Shell },

    /// Write a man page for each command into a directory
    #[command(hide = true)]
    Manual { directory: PathBuf },
}

impl Cli {
    /// Reads the process's arguments, and exits if they ask for help or the version.
    pub fn read() -> Result<Self, Error> {
        Self::try_parse().map_err(|mut error| {
            if !error.use_stderr() {
                error.exit();
            }
            let quoted = error.context().filter_map(|(kind, value)| match value {
                ContextValue::String(text) => Some((kind, escape(text))),
                _ => None,
            });
            for (kind, text) in Vec::from_iter(quoted) {
                error.insert(kind, ContextValue::String(text));
            }
            Error::Arguments(error)
        })
    }
}

pub fn completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "cwctl", &mut script);
    script
}

pub fn write_manual(path: PathBuf) -> Result<(), Error> {
    fs::create_dir_all(&path)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), &path))
        .map_err(|cause| Error::Manual { path, cause })
}

/// The name of a topic, a group or a setting.
pub fn name(text: &str) -> Result<String, String> {
    match text.len() {
        1..=TEXT_BYTES_MAX => Ok(text.to_owned()),
        _ => Err(format!("expected a name of 1 to {TEXT_BYTES_MAX} bytes")),
    }
}

/// A user's name, which may follow `User:` as it does for Kafka's tools.
pub fn user(text: &str) -> Result<String, String> {
    let user = name(text.strip_prefix(USER_PREFIX).unwrap_or(text))?;
    name(&format!("{USER_PREFIX}{user}")).and(Ok(user))
}

/// `NAME=VALUE`. The value may be empty, and may hold more equals signs.
pub fn pair(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((key, value)) if value.len() <= TEXT_BYTES_MAX => Ok((name(key)?, value.to_owned())),
        Some(_) => Err(format!("expected a value of up to {TEXT_BYTES_MAX} bytes")),
        None => Err("expected NAME=VALUE".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_declarations_are_consistent() {
        Cli::command().debug_assert();
    }
}
