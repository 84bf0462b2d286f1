//! `cwctl queue`: queues, their dead letters, and delayed messages.

mod cancel;
mod describe;
mod list;
mod named;
mod pending;
mod redrive;
mod seek;

use clap::{ArgGroup, Args, Subcommand};
use corewood_tools::{Client, Group};
use corewood_wire::kafka::ErrorCode;

use crate::cli;
use crate::context::Context;
use crate::error::Error;
use crate::report::note;
use crate::settings::Edits;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List the queues: share groups, and then those of AMQP, JMS and STOMP
    List,
    /// Show a queue's workers, offsets, lag and settings, or the counts of an AMQP, JMS or STOMP queue
    Describe(describe::Arguments),
    /// Change a queue's settings, which may be given before it exists
    Alter(Alter),
    /// Set where a queue that has no workers will go on delivering
    Seek(seek::Arguments),
    /// Delete queues that have no workers, and their offsets; their settings stay
    Delete {
        #[arg(required = true, value_name = "QUEUE", value_parser = cli::name)]
        queues: Vec<String>,
    },
    /// Append a queue's dead letters to the partitions that they came from
    Redrive(redrive::Arguments),
    /// List a topic's delayed messages that are not yet released
    Pending(pending::Arguments),
    /// Cancel delayed messages, so that they are never released
    Cancel(cancel::Arguments),
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
pub struct Alter {
    #[arg(required = true, value_name = "QUEUE", value_parser = cli::name)]
    queues: Vec<String>,

    #[command(flatten)]
    edits: Edits,
}

pub async fn run(context: &Context, command: Command) -> Result<(), Error> {
    match command {
        Command::List => list::run(context).await,
        Command::Describe(arguments) => describe::run(context, arguments).await,
        Command::Alter(arguments) => alter(context, arguments).await,
        Command::Seek(arguments) => seek::run(context, arguments).await,
        Command::Delete { queues } => context.change_each(queues, delete).await,
        Command::Redrive(arguments) => redrive::run(context, arguments).await,
        Command::Pending(arguments) => pending::run(context, arguments).await,
        Command::Cancel(arguments) => cancel::run(context, arguments).await,
    }
}

async fn alter(context: &Context, Alter { queues, edits }: Alter) -> Result<(), Error> {
    let changes = edits.changes();
    let alter = async |client: &mut Client, name: &str| {
        let found = find_to_change(client, name).await?;
        let altered = client.alter_queue_settings(name, &changes).await;
        altered.map_err(|error| match error.code() {
            Some(ErrorCode::INVALID_CONFIG) => Error::QueueSetting(error),
            _ => error.into(),
        })?;
        // Nothing else would show that the name is mistyped.
        if found.is_none() {
            note(format_args!(
                "queue {name} does not exist yet; its settings are kept for when it does"
            ));
        }
        Ok("altered")
    };
    context.change_each(queues, alter).await
}

async fn delete(client: &mut Client, name: &str) -> Result<&'static str, Error> {
    let queue = name.to_owned();
    // The request itself would delete a consumer group just as well.
    if find_to_change(client, name).await?.is_none() {
        return Err(Error::NoQueue { queue });
    }
    match client.delete_group(name).await {
        Ok(()) => Ok("deleted"),
        Err(error) => Err(on_queue(queue, error)),
    }
}

/// Gives `None` if the name is free, and fails if a consumer group has it.
async fn find(client: &mut Client, name: &str) -> Result<Option<Group>, Error> {
    let is_missing =
        |error: &corewood_tools::Error| error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND);
    let found = match client.queue(name).await {
        Err(error) if is_missing(&error) => client.group(name).await,
        found => found,
    };
    match found {
        Ok(found) if found.is_queue => Ok(Some(found)),
        Ok(_) => Err(Error::NotQueue {
            group: name.to_owned(),
        }),
        Err(error) if is_missing(&error) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// As [`find`], but it also fails if only an AMQP queue has the name. A change would not reach that
/// queue, and might make a share group that hides it.
async fn find_to_change(client: &mut Client, name: &str) -> Result<Option<Group>, Error> {
    match find(client, name).await? {
        None if named::exists(client, name).await? => Err(Error::NamedQueue {
            queue: name.to_owned(),
        }),
        found => Ok(found),
    }
}

/// For an operation that needs a queue to have no workers.
fn on_queue(queue: String, error: corewood_tools::Error) -> Error {
    match error.code() {
        Some(ErrorCode::NON_EMPTY_GROUP) => Error::QueueActive { queue },
        _ => error.into(),
    }
}
