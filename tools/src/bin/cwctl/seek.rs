//! What `group seek` and `queue seek` have in common.

use std::collections::BTreeSet;

use clap::Args;
use corewood_tools::{Client, Offsets};
use corewood_wire::Offset;
use serde::Serialize;

use crate::cli;
use crate::context::Context;
use crate::error::Error;
use crate::position::{Position, Selection};
use crate::report::{Row, Table, note, optional};

#[derive(Debug, Args)]
pub struct Seek {
    /// The next record to read
    #[arg(long, value_name = "POSITION", allow_hyphen_values = true)]
    to: Position,

    /// Only these topics [default: those in which it has offsets]
    #[arg(long, short, value_delimiter = ',', value_parser = cli::name)]
    pub topic: Vec<String>,

    /// Only these partitions, such as 0,2
    #[arg(long, short, value_name = "INDEX", value_delimiter = ',')]
    partition: Vec<i32>,

    /// Show what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Debug, Serialize)]
struct Moved {
    topic: String,
    partition: i32,
    old_offset: Option<Offset>,
    offset: Offset,
}

impl Seek {
    /// Finds the new offsets of one that is at `old`, has `apply` set them, and shows the move.
    pub async fn run(
        &self,
        context: &Context,
        client: &mut Client,
        old: &Offsets,
        apply: impl AsyncFnOnce(&mut Client, &Offsets) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let topics: BTreeSet<&str> = match &self.topic[..] {
            [] => old.keys().map(|partition| &*partition.topic).collect(),
            named => named.iter().map(String::as_str).collect(),
        };
        let mut new = Offsets::new();
        for topic in topics {
            let selection = Selection::find(client, topic, &self.partition).await?;
            new.extend(selection.starts(client, self.to).await?);
        }
        match self.dry_run {
            true => note("nothing is changed, as this is a dry run"),
            false => apply(client, &new).await?,
        }
        let moved = new.iter().map(|(partition, &offset)| Moved {
            topic: partition.topic.to_string(),
            partition: partition.index,
            old_offset: old.get(partition).copied(),
            offset,
        });
        context.show(&Table(moved.collect()))
    }
}

impl Row for Moved {
    const HEADINGS: &[&str] = &["TOPIC", "PARTITION", "OLD-OFFSET", "OFFSET"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.topic.clone(),
            self.partition.to_string(),
            optional(self.old_offset),
            self.offset.to_string(),
        ]
    }
}
