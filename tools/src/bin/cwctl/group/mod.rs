//! `cwctl group`.

mod describe;
mod seek;

use clap::Subcommand;
use corewood_tools::{Client, Group, QUEUE_TYPE};
use corewood_wire::kafka::{ErrorCode, Str};
use serde::Serialize;

use crate::cli;
use crate::context::Context;
use crate::error::Error;
use crate::report::{Row, Table, note, optional};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List the groups, without the queues
    List,
    /// Show a group's members, offsets and lag
    Describe(describe::Arguments),
    /// Set where a group that has no members will go on reading
    Seek(seek::Arguments),
    /// Delete groups that have no members, and their offsets
    Delete {
        #[arg(required = true, value_name = "GROUP", value_parser = cli::name)]
        groups: Vec<String>,
    },
}

#[derive(Debug, Serialize)]
struct Listed {
    name: String,
    state: Option<String>,
    protocol_type: Option<String>,
}

impl Row for Listed {
    const HEADINGS: &[&str] = &["NAME", "STATE", "PROTOCOL"];

    fn cells(&self) -> Vec<String> {
        let state = optional(self.state.as_ref());
        vec![
            self.name.clone(),
            state,
            optional(self.protocol_type.as_ref()),
        ]
    }
}

pub async fn run(context: &Context, command: Command) -> Result<(), Error> {
    match command {
        Command::List => list(context).await,
        Command::Describe(arguments) => describe::run(context, arguments).await,
        Command::Seek(arguments) => seek::run(context, arguments).await,
        Command::Delete { groups } => context.change_each(groups, delete).await,
    }
}

async fn list(context: &Context) -> Result<(), Error> {
    let all = context.connect().await?.groups().await?.into_iter();
    let (queues, found): (Vec<_>, Vec<_>) = all.partition(|of| of.group_type == QUEUE_TYPE);
    if found.is_empty() && !context.json {
        note("there are no groups; `cwctl consume --group` starts one");
    }
    if !queues.is_empty() && !context.json {
        note("queues are left out; `cwctl queue list` shows them");
    }
    let groups = found.iter().map(|group| Listed {
        name: group.group_id.to_string(),
        state: unless_empty(&group.group_state),
        protocol_type: unless_empty(&group.protocol_type),
    });
    context.show(&Table(groups.collect()))
}

async fn delete(client: &mut Client, name: &str) -> Result<&'static str, Error> {
    // The request itself would delete a queue just as well.
    find(client, name).await?;
    client.delete_group(name).await?;
    Ok("deleted")
}

/// Gives `None` if the name is free, and fails if a queue has it.
async fn find(client: &mut Client, name: &str) -> Result<Option<Group>, Error> {
    match client.group_or_queue(name).await {
        Err(error) if error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND) => Ok(None),
        found => unless_queue(found?, name).map(Some),
    }
}

/// A queue has no committed offsets, so it would pass for a group that has read nothing.
fn unless_queue(group: Group, name: &str) -> Result<Group, Error> {
    match group.is_queue {
        true => Err(Error::NotGroup {
            queue: name.to_owned(),
        }),
        false => Ok(group),
    }
}

/// The protocol has an empty string for what is not known or not set.
fn unless_empty(text: &Str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_string())
}
