//! `cwctl queue seek`.

use clap::Args;
use corewood_tools::{Client, Offsets};

use super::{find_to_change, on_queue};
use crate::context::Context;
use crate::error::Error;
use crate::seek::Seek;
use crate::{cli, position};

#[derive(Debug, Args)]
#[command(after_help = position::HELP)]
pub struct Arguments {
    #[arg(value_parser = cli::name)]
    queue: String,

    #[command(flatten)]
    seek: Seek,
}

pub async fn run(context: &Context, Arguments { queue, seek }: Arguments) -> Result<(), Error> {
    let mut client = context.connect().await?;
    let found = find_to_change(&mut client, &queue).await?;
    if found.is_some_and(|found| !found.members.is_empty()) && !seek.dry_run {
        return Err(Error::QueueActive { queue });
    }
    let old = client.persist(async |client| starts(client, &queue, &seek.topic).await);
    let old = old.await?;
    if old.is_empty() && seek.topic.is_empty() {
        return Err(Error::NoQueueOffsets { queue });
    }
    let apply = async |client: &mut Client, new: &Offsets| {
        let moved = client.seek_queue(&queue, new).await;
        moved.map_err(|error| on_queue(queue, error))
    };
    seek.run(context, &mut client, &old, apply).await
}

/// Where the queue is in `topics`, or in all if that is empty. Leaving out a partition that cannot
/// tell might leave a whole topic unmoved, so that is a failure.
async fn starts(
    client: &mut Client,
    queue: &str,
    topics: &[String],
) -> Result<Offsets, corewood_tools::Error> {
    let mut backlogs = client.backlogs(queue).await?;
    backlogs.retain(|of, _| topics.is_empty() || topics.iter().any(|name| of.topic == **name));
    let each = backlogs.into_iter();
    each.map(|(partition, backlog)| Ok((partition, backlog?.start)))
        .collect()
}
