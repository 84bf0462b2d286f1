//! `corewood-perf`: a load generator for any broker that speaks the Kafka protocol.
//!
//! It works on one thread, so that on a machine with two CPUs the broker can have the other.

mod cli;
mod consume;
mod delay;
mod error;
mod limit;
mod meter;
mod produce;
mod progress;
mod report;
mod target;

use std::io::{self, Write};
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Instant;

use clap::Parser;
use tokio::task::LocalSet;
use tokio::{runtime, signal};

use crate::cli::{Cli, Command};
use crate::error::Error;
use crate::limit::Limit;
use crate::report::Operation;

fn main() -> ExitCode {
    match run(&Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("corewood-perf: {error}");
            ExitCode::FAILURE
        }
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
        Command::Delay(arguments) if is_json => return Ok(delay::run(arguments).await?.to_json()),
        Command::Delay(arguments) => return Ok(delay::run(arguments).await?.to_string()),
    };
    Ok(match is_json {
        true => report.to_json(),
        false => report.to_string(),
    })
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
