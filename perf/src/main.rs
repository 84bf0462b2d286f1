//! `corewood-perf`: a load generator for any broker that speaks Kafka's protocol, RocketMQ's, AMQP
//! or OpenWire.
//!
//! It works on one thread, so that on a machine with two CPUs the broker can have the other.

mod amqp;
mod cli;
mod consume;
mod delay;
mod error;
mod label;
mod limit;
mod meter;
mod openwire;
mod produce;
mod progress;
mod report;
mod rocketmq;
mod target;
mod text;

use std::fs;
use std::io::{self, Write};
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Instant;

use clap::{CommandFactory, Parser};
use corewood_tools::SecurityFlags;
use tokio::task::LocalSet;
use tokio::{runtime, signal};

use crate::cli::{Cli, Command, Task};
use crate::error::Error;
use crate::limit::Limit;
use crate::report::Operation;

const BAD_USAGE: u8 = 2;

fn main() -> ExitCode {
    let Err(error) = perform(Cli::parse().task) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("corewood-perf: {error}");
    if let Error::Client(cause) = &error
        && let Some(hint) = SecurityFlags::hint(cause)
    {
        eprintln!("corewood-perf: {hint}");
    }
    match error {
        Error::Client(corewood_tools::Error::Usage(_)) => ExitCode::from(BAD_USAGE),
        _ => ExitCode::FAILURE,
    }
}

fn perform(task: Task) -> Result<(), Error> {
    match task {
        Task::Measure(command) => run(&command),
        Task::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "corewood-perf", &mut script);
            io::stdout().write_all(&script).map_err(Error::Output)
        }
        Task::Manual { directory } => fs::create_dir_all(&directory)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &directory))
            .map_err(|cause| Error::Manual { directory, cause }),
    }
}

fn run(command: &Command) -> Result<(), Error> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(Error::Runtime)?;
    let limit = Rc::new(Limit::default());
    let text = LocalSet::new().block_on(&runtime, async {
        tokio::select! {
            text = measure(command, limit.clone()) => text,
            error = interruption(&limit) => Err(error),
        }
    })?;
    writeln!(io::stdout(), "{text}").map_err(Error::Output)
}

/// Gives the result in the form that was asked for.
async fn measure(command: &Command, limit: Rc<Limit>) -> Result<String, Error> {
    let is_json = command.common().json;
    let report = match command {
        Command::Produce(arguments) => produce::run(Operation::Produce, arguments, limit).await?,
        Command::Latency(arguments) => produce::run(Operation::Latency, arguments, limit).await?,
        Command::Consume(arguments) => consume::run(arguments, limit).await?,
        Command::RocketMq(command) => rocketmq::run(command, limit).await?,
        Command::OpenWire(command) => openwire::run(command, limit).await?,
        Command::Amqp(command) => return amqp::run(command, limit).await,
        Command::Delay(arguments) if is_json => return Ok(delay::run(arguments).await?.to_json()),
        Command::Delay(arguments) => return Ok(delay::run(arguments).await?.to_string()),
    };
    Ok(report.to_text(is_json))
}

/// Ctrl-C stops the clock while that runs, and otherwise the program.
async fn interruption(limit: &Limit) -> Error {
    loop {
        match signal::ctrl_c().await {
            Err(cause) => return Error::Runtime(cause),
            Ok(()) if limit.is_reached(Instant::now()) => return Error::Interrupted,
            Ok(()) => limit.end(),
        }
    }
}
