//! `cwctl queue cancel`.

use std::collections::BTreeMap;

use clap::{Args, value_parser};
use corewood_wire::kafka::administer_held::MESSAGES_MAX;
use corewood_wire::{Offset, Timestamp};
use serde::Serialize;

use crate::cli;
use crate::context::Context;
use crate::error::Error;
use crate::position::Selection;
use crate::report::{Row, Table, date, optional};

#[derive(Debug, Args)]
pub struct Arguments {
    #[arg(value_parser = cli::name)]
    topic: String,

    /// The partition that the messages are in
    #[arg(long, short, value_name = "INDEX")]
    partition: i32,

    /// As `queue pending` shows them; each is the offset that its producer was told
    #[arg(required = true, value_name = "ID", value_parser = value_parser!(i64).range(0..))]
    ids: Vec<i64>,
}

#[derive(Debug, Serialize)]
struct Outcome {
    id: Offset,
    due: Option<Timestamp>,
    result: &'static str,
}

impl Row for Outcome {
    const HEADINGS: &[&str] = &["ID", "DUE", "RESULT"];

    fn cells(&self) -> Vec<String> {
        let due = optional(self.due.map(date));
        vec![self.id.to_string(), due, self.result.to_owned()]
    }
}

pub async fn run(context: &Context, arguments: Arguments) -> Result<(), Error> {
    let (mut client, index) = (context.connect().await?, arguments.partition);
    let selection = Selection::find(&mut client, &arguments.topic, &[index]).await?;
    let partition = selection.partition(index);
    let mut ids: Vec<_> = arguments.ids.into_iter().map(Offset).collect();
    ids.sort_unstable();
    ids.dedup();

    let (mut outcomes, mut failures) = (Vec::new(), Vec::new());
    for ids in ids.chunks(MESSAGES_MAX) {
        let places = match client.cancel_pending(&partition, ids).await {
            Ok(places) => places,
            // Those that were cancelled before it still have to be shown.
            Err(error) => {
                failures.push(error.into());
                break;
            }
        };
        let dues: BTreeMap<_, _> = places.iter().map(|of| (of.id, of.due)).collect();
        for &id in ids {
            let due = dues.get(&id).copied();
            let result = due.map_or("absent", |_| "cancelled");
            outcomes.push(Outcome { id, due, result });
        }
    }
    let absent = outcomes.iter().filter(|of| of.due.is_none());
    let absent: Vec<_> = absent.map(|of| of.id.to_string()).collect();
    if !absent.is_empty() {
        let ids = absent.join(", ");
        failures.push(Error::NotPending { partition, ids });
    }
    context.show(&Table(outcomes))?;
    Error::unless_empty(failures)
}
