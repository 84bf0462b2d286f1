//! `cwctl topic describe`.

use std::fmt;

use bytesize::ByteSize;
use clap::Args;
use corewood_wire::{LeaderEpoch, Offset};
use serde::Serialize;

use crate::cli;
use crate::context::Context;
use crate::error::Error;
use crate::position::Selection;
use crate::report::{Row, Table, list, optional, topic_id, write_facts};
use crate::settings::{self, Setting};

#[derive(Debug, Args)]
pub struct Arguments {
    #[arg(value_parser = cli::name)]
    topic: String,

    /// Show every setting, and not only those that the topic sets itself
    #[arg(long, short)]
    all: bool,
}

#[derive(Debug, Serialize)]
struct Description {
    name: String,
    /// As Kafka's tools print it.
    id: String,
    partitions: Table<Partition>,
    settings: Table<Setting>,
}

#[derive(Debug, Serialize)]
struct Partition {
    partition: i32,
    leader: Option<i32>,
    leader_epoch: LeaderEpoch,
    replicas: Vec<i32>,
    in_sync_replicas: Vec<i32>,
    start_offset: Option<Offset>,
    end_offset: Option<Offset>,
    size_bytes: Option<u64>,
}

pub async fn run(context: &Context, arguments: Arguments) -> Result<(), Error> {
    let (name, mut client) = (arguments.topic, context.connect().await?);
    let selection = Selection::find(&mut client, &name, &[]).await?;
    let offsets = selection.known_offsets(&mut client).await?;
    let sizes = match client.partition_sizes(&selection.topic).await {
        // They take a right on the whole cluster, which a topic's owner need not have.
        Err(error) if error.lacks_right() => Default::default(),
        sizes => sizes?,
    };

    let found = client.metadata(Some(&[&name])).await?.topics.into_iter();
    let partitions = found.flat_map(|topic| topic.partitions).map(|found| {
        let index = found.partition_index;
        Partition {
            partition: index,
            leader: (found.leader_id >= 0).then_some(found.leader_id),
            leader_epoch: found.leader_epoch,
            replicas: found.replica_nodes,
            in_sync_replicas: found.isr_nodes,
            start_offset: offsets.get(&index).map(|offsets| offsets.start),
            end_offset: offsets.get(&index).map(|offsets| offsets.end),
            size_bytes: sizes.get(&index).copied(),
        }
    });
    let mut partitions: Vec<_> = partitions.collect();
    partitions.sort_by_key(|of| of.partition);

    let settings = client.topic_settings(&name).await?;
    context.show(&Description {
        name,
        id: topic_id(selection.topic.id),
        partitions: Table(partitions),
        settings: settings::table(settings, arguments.all),
    })
}

impl fmt::Display for Description {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes = self.partitions.0.iter().map(|of| of.size_bytes);
        let facts = [
            ("TOPIC", self.name.clone()),
            ("ID", self.id.clone()),
            ("PARTITIONS", self.partitions.0.len().to_string()),
            ("SIZE", optional(sizes.sum::<Option<u64>>().map(ByteSize))),
        ];
        write_facts(formatter, &facts)?;
        self.partitions.append_to(formatter)?;
        self.settings.append_to(formatter)
    }
}

impl Row for Partition {
    const HEADINGS: &[&str] = &[
        "PARTITION",
        "LEADER",
        "EPOCH",
        "REPLICAS",
        "IN-SYNC",
        "START",
        "END",
        "SIZE",
    ];

    fn cells(&self) -> Vec<String> {
        vec![
            self.partition.to_string(),
            optional(self.leader),
            self.leader_epoch.to_string(),
            list(&self.replicas),
            list(&self.in_sync_replicas),
            optional(self.start_offset),
            optional(self.end_offset),
            optional(self.size_bytes.map(ByteSize)),
        ]
    }
}
