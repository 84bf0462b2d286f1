//! `cwctl group describe`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use clap::Args;
use corewood_tools::{Client, GroupMember, Offsets};
use corewood_wire::Offset;
use corewood_wire::kafka::consumer_protocol::PROTOCOL_TYPE;
use serde::Serialize;

use super::{unless_empty, unless_queue};
use crate::cli;
use crate::context::Context;
use crate::error::Error;
use crate::position::Selection;
use crate::report::{Row, Table, host, optional, write_facts};

#[derive(Debug, Args)]
pub struct Arguments {
    #[arg(value_parser = cli::name)]
    group: String,
}

#[derive(Debug, Serialize)]
struct Description {
    name: String,
    state: String,
    protocol_type: Option<String>,
    assignor: Option<String>,
    /// The sum of the lags that are known.
    lag: i64,
    partitions: Table<Partition>,
    members: Table<Member>,
}

#[derive(Debug, Serialize)]
struct Partition {
    topic: String,
    partition: i32,
    committed_offset: Option<Offset>,
    end_offset: Option<Offset>,
    lag: Option<i64>,
    member_id: Option<String>,
}

#[derive(Debug, Serialize)]
struct Member {
    member_id: String,
    instance_id: Option<String>,
    client_id: String,
    host: String,
    /// Other protocols do not tell the broker. RocketMQ's members share queues out by themselves.
    partition_count: Option<usize>,
}

pub async fn run(context: &Context, arguments: Arguments) -> Result<(), Error> {
    let (name, mut client) = (arguments.group, context.connect().await?);
    let group = unless_queue(client.group_or_queue(&name).await?, &name)?;
    // Read before the ends, so that a busy group is never seen to be ahead of the log.
    let committed = client.committed(&name).await?;

    let mut owners: BTreeMap<_, _> = committed.keys().map(|of| (of, None)).collect();
    for member in &group.members {
        owners.extend(member.partitions.iter().map(|of| (of, Some(&member.id))));
    }
    let ends = ends(&mut client, owners.keys().map(|of| &*of.topic).collect()).await?;
    let partitions = owners.into_iter().map(|(partition, owner)| {
        let (committed, end) = (committed.get(partition), ends.get(partition));
        Partition {
            topic: partition.topic.to_string(),
            partition: partition.index,
            committed_offset: committed.copied(),
            end_offset: end.copied(),
            lag: committed.zip(end).map(|(&at, &end)| (end - at).max(0)),
            member_id: owner.map(ToString::to_string),
        }
    });
    let partitions: Vec<_> = partitions.collect();
    let has_consumers = group.protocol_type == PROTOCOL_TYPE;
    let members = group
        .members
        .iter()
        .map(|it| Member::new(it, has_consumers));
    context.show(&Description {
        name,
        state: group.state.to_string(),
        protocol_type: unless_empty(&group.protocol_type),
        assignor: unless_empty(&group.assignor),
        lag: partitions.iter().filter_map(|of| of.lag).sum(),
        partitions: Table(partitions),
        members: Table(members.collect()),
    })
}

/// Where each partition of `topics` ends. A group can outlive a topic, so those may be missing.
async fn ends(client: &mut Client, topics: BTreeSet<&str>) -> Result<Offsets, Error> {
    let mut ends = Offsets::new();
    for topic in topics {
        let selection = match Selection::find(client, topic, &[]).await {
            Err(Error::NoTopic { .. }) => continue,
            found => found?,
        };
        for (index, offsets) in selection.known_offsets(client).await? {
            ends.insert(selection.partition(index), offsets.end);
        }
    }
    Ok(ends)
}

impl Member {
    fn new(member: &GroupMember, is_consumer: bool) -> Self {
        Self {
            member_id: member.id.to_string(),
            instance_id: member.instance_id.as_ref().map(ToString::to_string),
            client_id: member.client_id.to_string(),
            host: host(&member.host),
            partition_count: is_consumer.then_some(member.partitions.len()),
        }
    }
}

impl fmt::Display for Description {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let facts = [
            ("GROUP", self.name.clone()),
            ("STATE", self.state.clone()),
            ("PROTOCOL", optional(self.protocol_type.as_ref())),
            ("ASSIGNOR", optional(self.assignor.as_ref())),
            ("MEMBERS", self.members.0.len().to_string()),
            ("LAG", self.lag.to_string()),
        ];
        write_facts(formatter, &facts)?;
        self.partitions.append_to(formatter)?;
        self.members.append_to(formatter)
    }
}

impl Row for Partition {
    const HEADINGS: &[&str] = &["TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.topic.clone(),
            self.partition.to_string(),
            optional(self.committed_offset),
            optional(self.end_offset),
            optional(self.lag),
            optional(self.member_id.as_ref()),
        ]
    }
}

impl Row for Member {
    const HEADINGS: &[&str] = &["MEMBER", "INSTANCE", "CLIENT", "HOST", "PARTITIONS"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.member_id.clone(),
            optional(self.instance_id.as_ref()),
            self.client_id.clone(),
            self.host.clone(),
            optional(self.partition_count),
        ]
    }
}
