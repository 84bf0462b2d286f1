//! `cwctl queue redrive`.

mod courier;
mod letter;
mod origins;
mod tally;

use clap::Args;
use corewood_tools::{Client, Cursor, Fetcher, Offsets};

use self::courier::Courier;
use self::origins::Origins;
use self::tally::Tally;
use super::{find_to_change, named};
use crate::cli;
use crate::context::Context;
use crate::error::Error;
use crate::position::{Position, Selection};
use crate::report::note;
use crate::signals::Signals;

const TOPIC_SETTING: &str = "errors.deadletterqueue.topic.name";
/// With the queue's name, the group whose offsets say which letters are done with.
const GROUP_PREFIX: &str = "cwctl-redrive-";

const AFTER_HELP: &str = "\
It goes on after the letters of the last run, whose place is kept in the offsets of the group \
cwctl-redrive-QUEUE, and stops at the present end. A letter that cannot go back is named and passed \
over, and the exit status is then 1. Run one at a time for a queue.";

#[derive(Debug, Args)]
#[command(after_help = AFTER_HELP)]
pub struct Arguments {
    #[arg(value_parser = cli::name)]
    queue: String,

    /// The topic that has the letters [default: the queue's errors.deadletterqueue.topic.name]
    #[arg(long, short, value_parser = cli::name)]
    topic: Option<String>,
}

pub async fn run(context: &Context, Arguments { queue, topic }: Arguments) -> Result<(), Error> {
    let group = cli::name(&format!("{GROUP_PREFIX}{queue}"));
    let group = group.map_err(|_| Error::Usage("the queue's name is too long to redrive it"))?;
    let (mut client, is_named) = (context.connect().await?, topic.is_some());
    // The group is looked for only then, as letters outlast it and need no right on it.
    if named::exists(&mut client, &queue).await? {
        find_to_change(&mut client, &queue).await?;
    }
    let topic = match topic {
        Some(topic) => topic,
        None => letters_topic(&mut client, &queue).await?,
    };
    let tally = Tally {
        queue,
        topic,
        ..Default::default()
    };
    let selection = match Selection::find(&mut client, &tally.topic, &[]).await {
        Err(Error::NoTopic { topic }) if !is_named => {
            note(format_args!(
                "topic {topic} does not exist, so it has no letters"
            ));
            return context.show(&tally);
        }
        found => found?,
    };

    // The end is fixed now, so that a message which fails again does not go round for ever.
    let committed = client.committed(&group).await?;
    let (mut reached, mut cursors) = (Offsets::new(), Vec::new());
    for (index, place) in selection.locate(&mut client, Position::Start).await? {
        let (partition, end) = (selection.partition(index), place.offsets.end);
        let start = end.min(*committed.get(&partition).unwrap_or(&place.wanted));
        reached.insert(partition.clone(), start);
        cursors.push((partition, Cursor::new(start, Some(end))));
    }
    let mut courier = Courier {
        client: context.connect().await?,
        origins: Origins::new(context),
        group,
        reached,
        tally,
    };
    // If progress cannot be kept, that has to show before any letter is sent.
    courier
        .client
        .commit(&courier.group, &courier.reached)
        .await?;

    let fetcher = Fetcher::new(&mut client, &[selection.topic], cursors);
    let outcome = carry_all(fetcher, &mut courier).await;
    let tally = courier.tally;
    context.show(&tally)?;
    outcome?;
    match tally.skipped_count {
        0 => Ok(()),
        letters => Err(Error::LettersSkipped {
            letters,
            topic: tally.topic,
        }),
    }
}

async fn letters_topic(client: &mut Client, queue: &str) -> Result<String, Error> {
    let mut settings = client.queue_settings(queue).await?.into_iter();
    let value = settings
        .find(|of| of.name == TOPIC_SETTING)
        .and_then(|of| of.value);
    match value.filter(|name| !name.is_empty()) {
        Some(name) => Ok(name.to_string()),
        None => Err(Error::NoLettersTopic {
            queue: queue.to_owned(),
        }),
    }
}

/// A signal takes effect only between rounds, when all that was sent is committed.
async fn carry_all(mut fetcher: Fetcher<'_>, courier: &mut Courier<'_>) -> Result<(), Error> {
    let mut signals = Signals::catch()?;
    loop {
        let fetched = signals.unless_stopped(fetcher.next()).await;
        match fetched.ok_or(Error::RedriveInterrupted)?? {
            Some(events) => courier.carry(events).await?,
            None => return Ok(()),
        }
    }
}
