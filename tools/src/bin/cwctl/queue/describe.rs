//! `cwctl queue describe`.

use std::fmt;

use clap::Args;
use corewood_tools::{Client, GroupMember};
use corewood_wire::Offset;
use corewood_wire::kafka::ErrorCode;
use serde::Serialize;

use super::{find, named};
use crate::cli;
use crate::context::Context;
use crate::error::Error;
use crate::report::{Row, Table, host, note, optional, write_facts};
use crate::settings::{self, Setting};

#[derive(Debug, Args)]
pub struct Arguments {
    #[arg(value_parser = cli::name)]
    queue: String,

    /// Show every setting, and not only those that the queue was given
    #[arg(long, short)]
    all: bool,

    /// Show the AMQP queue in this virtual host, even if a share group has the same name. Those of JMS and STOMP are in /
    #[arg(long, value_name = "NAME", value_parser = cli::name, conflicts_with = "all")]
    vhost: Option<String>,
}

#[derive(Debug, Serialize)]
struct Description {
    name: String,
    /// `None` for one that has settings, but does not exist.
    state: Option<String>,
    /// The sum of the lags that are known.
    lag: i64,
    partitions: Table<Partition>,
    workers: Table<Worker>,
    settings: Table<Setting>,
}

#[derive(Debug, Serialize)]
struct Partition {
    topic: String,
    partition: i32,
    start_offset: Offset,
    lag: Option<i64>,
}

#[derive(Debug, Serialize)]
struct Worker {
    member_id: String,
    client_id: String,
    host: String,
    partition_count: usize,
}

pub async fn run(
    context: &Context,
    Arguments { queue, all, vhost }: Arguments,
) -> Result<(), Error> {
    let mut client = context.connect().await?;
    let shared = match vhost {
        None => show_shared(context, &mut client, queue.clone(), all).await,
        Some(_) => Err(Error::NoQueue {
            queue: queue.clone(),
        }),
    };
    match shared {
        Err(error) if may_be_named(&error) => {
            let found = named::find(&mut client, &queue, vhost.as_deref()).await?;
            context.show(&found.ok_or(error)?)
        }
        outcome => outcome,
    }
}

/// The users of an AMQP queue need no right on the group of its name.
fn may_be_named(error: &Error) -> bool {
    match error {
        Error::NoQueue { .. } | Error::NotQueue { .. } => true,
        Error::Client(cause) => cause.code() == Some(ErrorCode::GROUP_AUTHORIZATION_FAILED),
        _ => false,
    }
}

async fn show_shared(
    context: &Context,
    client: &mut Client,
    queue: String,
    all: bool,
) -> Result<(), Error> {
    let found = find(client, &queue).await?;
    let settings = client.queue_settings(&queue).await?;
    let (mut partitions, mut failure) = (Vec::new(), None);
    for (partition, backlog) in client.backlogs(&queue).await? {
        match backlog {
            Ok(backlog) => partitions.push(Partition {
                topic: partition.topic.to_string(),
                partition: partition.index,
                start_offset: backlog.start,
                lag: backlog.lag,
            }),
            Err(error) => failure.replace(error).into_iter().for_each(note),
        }
    }
    if found.is_none() {
        let has_offsets = !partitions.is_empty() || failure.is_some();
        // The defaults are worth seeing before the first setting is given.
        let shows_settings = all || settings.iter().any(settings::is_own);
        // Settings may be left from a deleted queue, and must not hide one that exists.
        if !has_offsets && (!shows_settings || named::exists(client, &queue).await?) {
            return Err(Error::NoQueue { queue });
        }
        note(format_args!("no worker has joined queue {queue} yet"));
    }
    let workers = found.iter().flat_map(|found| &found.members);
    context.show(&Description {
        name: queue,
        state: found.as_ref().map(|found| found.state.to_string()),
        lag: partitions.iter().filter_map(|of| of.lag).sum(),
        partitions: Table(partitions),
        workers: Table(workers.map(Worker::from).collect()),
        settings: settings::table(settings, all),
    })?;
    // The lag leaves those partitions out, and must not pass for the whole.
    failure.map_or(Ok(()), |error| Err(error.into()))
}

impl From<&GroupMember> for Worker {
    fn from(member: &GroupMember) -> Self {
        Self {
            member_id: member.id.to_string(),
            client_id: member.client_id.to_string(),
            host: host(&member.host),
            partition_count: member.partitions.len(),
        }
    }
}

impl fmt::Display for Description {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let facts = [
            ("QUEUE", self.name.clone()),
            ("STATE", optional(self.state.as_ref())),
            ("WORKERS", self.workers.0.len().to_string()),
            ("LAG", self.lag.to_string()),
        ];
        write_facts(formatter, &facts)?;
        self.partitions.append_to(formatter)?;
        self.workers.append_to(formatter)?;
        self.settings.append_to(formatter)
    }
}

impl Row for Partition {
    const HEADINGS: &[&str] = &["TOPIC", "PARTITION", "START", "LAG"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.topic.clone(),
            self.partition.to_string(),
            self.start_offset.to_string(),
            optional(self.lag),
        ]
    }
}

impl Row for Worker {
    const HEADINGS: &[&str] = &["WORKER", "CLIENT", "HOST", "PARTITIONS"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.member_id.clone(),
            self.client_id.clone(),
            self.host.clone(),
            self.partition_count.to_string(),
        ]
    }
}
