//! `cwctl produce`.

mod delay;
mod form;
mod input;
mod json;
mod lines;

use std::fmt;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::Args;
use corewood_tools::parse::compression;
use corewood_tools::{Client, Producer, Topic, Unfit};
use corewood_wire::batch::Compression;
use serde::Serialize;

use self::form::Form;
use self::input::Input;
use crate::cli;
use crate::context::Context;
use crate::error::Error;
use crate::escape::escape;
use crate::position::{Selection, now};
use crate::report::{count, note};
use crate::signals::Signals;

/// How many times longer than the topic's largest batch a line may be. JSON can take six bytes to
/// spell one.
const LINE_TO_BATCH_RATIO: usize = 8;

const AFTER_HELP: &str = r#"Examples:
  echo hello | cwctl produce events
  cwctl produce prices prices.tsv --key-separator '\t' --header source=import
  echo "call back" | cwctl produce reminders --delay 90m
  echo '{"key": "a", "value": {"n": 1}, "headers": {"unit": "kg"}}' | cwctl produce events --jsonl

Blank lines are skipped. At a bad line it stops, with every line before it written."#;

#[derive(Debug, Args)]
#[command(after_help = AFTER_HELP)]
pub struct Arguments {
    /// Created if it is missing, and the broker creates topics on first use
    #[arg(value_parser = cli::name)]
    topic: String,

    /// The lines to write [default: standard input]
    file: Option<PathBuf>,

    #[command(flatten)]
    form: Form,

    /// How to compress batches
    #[arg(long, short = 'z', value_name = "CODEC", default_value = "none")]
    #[arg(value_parser = compression())]
    compression: Compression,
}

/// What is wrong with a line.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Line(#[from] lines::LineError),

    #[error(transparent)]
    Json(#[from] json::JsonError),

    #[error("it has no \"{0}\" to end its key; add one, or choose another --key-separator")]
    NoSeparator(String),

    #[error("it has its own header {0}; take that out, or leave out --delay and --at")]
    OwnDelay(&'static str),

    #[error(transparent)]
    Unfit(#[from] Unfit),
}

/// How far a run got.
#[derive(Debug, Serialize)]
pub struct Tally {
    topic: String,
    written: u64,
    /// Handed to the producer but not acknowledged, so they may or may not be stored.
    unconfirmed: u64,
}

pub async fn run(context: &Context, arguments: Arguments) -> Result<(), Error> {
    arguments.form.check()?;
    let source = input::open(arguments.file.as_deref())?;
    let mut client = context.connect().await?;
    let topic = find_or_create(&mut client, &arguments.topic, &arguments.form).await?;
    let mut producer = Producer::new(client, topic, arguments.compression).await?;
    let delay = &arguments.form.delay;
    if delay.header().is_some() && !producer.rules().holds_delayed {
        let topic = arguments.topic;
        return Err(match producer.rules().are_known {
            true => Error::DelaysOff { topic },
            false => Error::DelaysUnknown { topic },
        });
    }
    if delay.has_passed(now()) {
        note("the time of --at has passed, so the records are released at once");
    }
    if arguments.file.is_none() && io::stdin().is_terminal() {
        note("type a record on each line, and Ctrl-D to finish");
    }

    let mut signals = Signals::catch()?;
    let line_bytes_max = producer.rules().batch_bytes_max * LINE_TO_BATCH_RATIO;
    let input = Input::start(source, arguments.form, line_bytes_max);
    let outcome = signals.unless_stopped(copy(input, &mut producer)).await;
    let tally = Tally {
        topic: arguments.topic,
        written: producer.written(),
        unconfirmed: producer.unconfirmed(),
    };
    let Err(cause) = outcome.unwrap_or(Err(Error::Interrupted)) else {
        return context.show(&tally);
    };
    if context.json {
        context.show(&tally)?;
    }
    let cause = Box::new(cause);
    Err(Error::Stopped { cause, tally })
}

async fn find_or_create(client: &mut Client, name: &str, form: &Form) -> Result<Topic, Error> {
    match Selection::find(client, name, form.partition.as_slice()).await {
        // One that is created on first use would not hold them.
        Err(Error::NoTopic { topic }) if form.delay.header().is_some() => {
            return Err(Error::NoTopicForDelays { topic });
        }
        Err(Error::NoTopic { .. }) => {}
        found => return Ok(found?.topic),
    }
    let created = client.create_topic_by_use(name).await;
    let topic = created.map_err(|error| match Error::on_topic(name, error) {
        Error::NoTopic { topic } => Error::NotCreated { topic },
        other => other,
    })?;
    let partitions = count(topic.partitions.len() as u64, "partition");
    note(format_args!("created topic {name} with {partitions}"));
    Ok(topic)
}

/// Writes the input up to its end or its first bad line.
async fn copy(mut input: Input, producer: &mut Producer) -> Result<(), Error> {
    let ending = 'input: loop {
        producer.send().await?;
        let (is_waiting, has_room) = (producer.unconfirmed() > 0, producer.has_room());
        let chunk = tokio::select! {
            biased;
            () = producer.receive(), if is_waiting => continue,
            chunk = input.next(), if has_room => chunk,
        };
        let Some(chunk) = chunk else {
            break input.finish().await;
        };
        let now = now();
        for (number, record) in chunk {
            if let Err(unfit) = producer.push(&record, now) {
                let fault = unfit.into();
                break 'input Err(Error::Line { number, fault });
            }
        }
    };
    producer.flush().await?;
    ending
}

impl Tally {
    pub fn sentence(&self) -> String {
        let written = format!("wrote {} to {}", count(self.written, "record"), self.topic);
        match self.unconfirmed {
            0 => written,
            more => format!("{written}; {more} more may or may not be stored"),
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{}", escape(&self.sentence()))
    }
}
