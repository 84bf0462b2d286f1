//! `cwctl group seek`.

use clap::Args;
use corewood_tools::{Client, Offsets};
use corewood_wire::kafka::ErrorCode;

use super::find;
use crate::context::Context;
use crate::error::Error;
use crate::seek::Seek;
use crate::{cli, position};

#[derive(Debug, Args)]
#[command(after_help = position::HELP)]
pub struct Arguments {
    #[arg(value_parser = cli::name)]
    group: String,

    #[command(flatten)]
    seek: Seek,
}

pub async fn run(context: &Context, Arguments { group, seek }: Arguments) -> Result<(), Error> {
    let mut client = context.connect().await?;
    let found = find(&mut client, &group).await?;
    if found.is_some_and(|found| !found.members.is_empty()) && !seek.dry_run {
        return Err(Error::GroupActive { group });
    }
    let old = client.committed(&group).await?;
    if old.is_empty() && seek.topic.is_empty() {
        return Err(Error::NoOffsets { group });
    }
    let apply = async |client: &mut Client, new: &Offsets| {
        let committed = client.commit(&group, new).await;
        committed.map_err(|error| match error.code() {
            // A consumer has joined since we looked.
            Some(ErrorCode::UNKNOWN_MEMBER_ID) => Error::GroupActive { group },
            _ => error.into(),
        })
    };
    seek.run(context, &mut client, &old, apply).await
}
