//! `corewood-perf`: a load generator for any broker that speaks the Kafka protocol.
//!
//! It works on one thread, so that on a machine with two CPUs the broker can have the other.

mod cli;
mod consume;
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
use crate::report::{Operation, Report};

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
    let report = LocalSet::new().block_on(&runtime, async {
        tokio::select! {
            report = measure(command, limit.clone()) => report,
            error = interruption(&limit) => Err(error),
        }
    })?;
    let text = if command.common().json {
        report.to_json()
    } else {
        report.to_string()
    };
    writeln!(io::stdout(), "{text}").map_err(Error::Output)
}

async fn measure(command: &Command, limit: Rc<Limit>) -> Result<Report, Error> {
    match command {
        Command::Produce(arguments) => produce::run(Operation::Produce, arguments, limit).await,
        Command::Latency(arguments) => produce::run(Operation::Latency, arguments, limit).await,
        Command::Consume(arguments) => consume::run(arguments, limit).await,
    }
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
