//! `cwctl topic alter`.

use clap::{ArgGroup, Args, value_parser};
use corewood_tools::Client;

use crate::cli;
use crate::context::Context;
use crate::error::Error;
use crate::position::Selection;
use crate::report::note;
use crate::settings::Edits;

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
pub struct Arguments {
    #[arg(required = true, value_name = "TOPIC", value_parser = cli::name)]
    topics: Vec<String>,

    /// Add partitions until there are this many; keys then map to other partitions
    #[arg(long, short, group = "change", value_name = "COUNT")]
    #[arg(value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,

    #[command(flatten)]
    edits: Edits,
}

pub async fn run(context: &Context, arguments: Arguments) -> Result<(), Error> {
    let changes = arguments.edits.changes();
    let alter = async |client: &mut Client, name: &str| {
        let count = Selection::find(client, name, &[]).await?.indexes.len() as i32;
        let wanted = arguments.partitions.unwrap_or(count);
        if wanted < count {
            let topic = name.to_owned();
            return Err(Error::FewerPartitions { topic, count });
        }
        // Partitions come last, since adding them cannot be undone.
        if !changes.is_empty() {
            client.alter_topic_settings(name, &changes).await?;
        }
        if wanted > count
            && let Err(error) = client.add_partitions(name, wanted).await
        {
            if !changes.is_empty() {
                note(format_args!("the settings of topic {name} were changed"));
            }
            return Err(error.into());
        }
        Ok("altered")
    };
    context.change_each(arguments.topics, alter).await
}
