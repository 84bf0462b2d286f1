//! `cwctl queue pending`.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use clap::{Args, value_parser};
use corewood_wire::kafka::administer_held::{PendingMessage, Place};
use corewood_wire::{Offset, Timestamp};
use serde::Serialize;

use crate::cli;
use crate::context::Context;
use crate::error::Error;
use crate::escape::escape_bytes;
use crate::position::Selection;
use crate::record_json::Pair;
use crate::report::{Row, Table, date, note, optional, write_facts};

/// How much of a key or a value a table shows.
const CELL_CHARACTERS_MAX: usize = 60;

#[derive(Debug, Args)]
#[command(
    after_help = "The table shortens long keys and values. --json has them whole, with the headers."
)]
pub struct Arguments {
    #[arg(value_parser = cli::name)]
    topic: String,

    /// Only these partitions, such as 0,2
    #[arg(long, short, value_name = "INDEX", value_delimiter = ',')]
    partition: Vec<i32>,

    /// List at most this many, those that are due first; 0 only counts them
    #[arg(long, short = 'n', value_name = "COUNT", default_value = "100")]
    #[arg(value_parser = value_parser!(u32).range(..=100_000))]
    limit: u32,

    /// Go on from the mark that the last list ended with
    #[arg(long, value_name = "MARK")]
    after: Option<Mark>,
}

/// A message's place among those of all partitions. It stays good when that message is gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Mark {
    due: Timestamp,
    partition: i32,
    id: Offset,
}

#[derive(Debug, Serialize)]
struct Listing<'a> {
    topic: String,
    /// All that the partitions have, whether listed or not.
    pending: u64,
    messages: Table<Message<'a>>,
    /// For `--after`, if there are more.
    next: Option<String>,
}

#[derive(Debug, Serialize)]
struct Message<'a> {
    #[serde(flatten)]
    mark: Mark,
    #[serde(flatten)]
    data: Pair<'a>,
    headers: Vec<Pair<'a>>,
}

pub async fn run(context: &Context, arguments: Arguments) -> Result<(), Error> {
    let (mut client, limit) = (context.connect().await?, arguments.limit as usize);
    let selection = Selection::find(&mut client, &arguments.topic, &arguments.partition).await?;
    let (mut pending, mut first) = (0, Vec::new());
    for &index in &selection.indexes {
        let after = arguments.after.map(|mark| mark.place_in(index));
        // The one beyond the limit shows whether there is a next page.
        let partition = selection.partition(index);
        let held = client.pending(&partition, after, limit + 1).await?;
        pending += held.count;
        let marked = |message: PendingMessage| (Mark::new(index, &message.place), message);
        first.extend(held.messages.into_iter().map(marked));
        first.sort_by_key(|(mark, _)| *mark);
        first.truncate(limit + 1);
    }
    let (listed, beyond) = first.split_at(limit.min(first.len()));
    let last = listed.last().filter(|_| !beyond.is_empty());
    let listing = Listing {
        topic: arguments.topic,
        pending,
        messages: Table(listed.iter().map(Message::new).collect()),
        next: last.map(|(mark, _)| mark.to_string()),
    };
    context.show(&listing)?;
    if let (Some(next), false) = (listing.next, context.json) {
        note(format_args!("there are more; go on with --after {next}"));
    }
    Ok(())
}

impl Mark {
    fn new(partition: i32, &Place { due, id }: &Place) -> Self {
        Self { due, partition, id }
    }

    /// The place in `partition` after which its messages come after this mark.
    fn place_in(self, partition: i32) -> Place {
        let (due, id) = match partition.cmp(&self.partition) {
            Ordering::Less => (Timestamp(self.due.0.saturating_add(1)), Offset::NONE),
            Ordering::Equal => (self.due, self.id),
            Ordering::Greater => (self.due, Offset::NONE),
        };
        Place { due, id }
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}:{}", self.due, self.partition, self.id)
    }
}

impl FromStr for Mark {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let mut parts = text.splitn(3, ':');
            Some(Self {
                due: Timestamp(parts.next()?.parse().ok()?),
                partition: parts.next()?.parse().ok()?,
                id: Offset(parts.next()?.parse().ok()?),
            })
        };
        parse().ok_or("expected the mark that a list ended with, such as 1772357400000:0:15")
    }
}

impl<'a> Message<'a> {
    fn new((mark, message): &'a (Mark, PendingMessage)) -> Self {
        let headers = message.headers.iter().map(|header| Pair {
            key: Some(&header.key),
            value: header.value.as_deref(),
        });
        Self {
            mark: *mark,
            data: Pair {
                key: message.key.as_deref(),
                value: message.value.as_deref(),
            },
            headers: headers.collect(),
        }
    }
}

impl fmt::Display for Listing<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let facts = [
            ("TOPIC", self.topic.clone()),
            ("PENDING", self.pending.to_string()),
        ];
        write_facts(formatter, &facts)?;
        self.messages.append_to(formatter)
    }
}

impl Row for Message<'_> {
    const HEADINGS: &'static [&'static str] = &["PARTITION", "ID", "DUE", "KEY", "VALUE"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.mark.partition.to_string(),
            self.mark.id.to_string(),
            date(self.mark.due),
            optional(self.data.key.map(shortened)),
            optional(self.data.value.map(shortened)),
        ]
    }
}

fn shortened(bytes: &[u8]) -> String {
    // No character takes more than four bytes, so this has one too many if there is any more.
    let front = &bytes[..bytes.len().min(4 * (CELL_CHARACTERS_MAX + 1))];
    let mut text = escape_bytes(front, &[]);
    if let Some((cut, _)) = text.char_indices().nth(CELL_CHARACTERS_MAX) {
        text.replace_range(cut.., "...");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_is_cut_between_characters() {
        let fitting = "🙂".repeat(CELL_CHARACTERS_MAX);
        assert_eq!(shortened(fitting.as_bytes()), fitting);
        assert_eq!(shortened(fitting.repeat(2).as_bytes()), fitting + "...");
        assert_eq!(shortened(b"a\n\xff"), r"a\n\xff");
    }
}
