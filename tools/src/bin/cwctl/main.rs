//! `cwctl`: administers, writes and reads any broker that speaks the Kafka protocol, and looks into
//! and mends the files of a stopped server.
//!
//! Each subcommand is a module with its `Arguments` or `Command`, and a `run`.

mod acl;
mod cli;
mod cluster;
mod consume;
mod context;
mod error;
mod escape;
mod events;
mod group;
mod position;
mod produce;
mod queue;
mod quota;
mod record_json;
mod report;
mod seek;
mod segment;
mod settings;
mod signals;
mod topic;
mod user;

use std::process::ExitCode;

use tokio::runtime;

use crate::cli::{Cli, Command};
use crate::error::Error;

fn main() -> ExitCode {
    match Cli::read().and_then(run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => error.report(),
    }
}

fn run(Cli { context, command }: Cli) -> Result<(), Error> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(Error::Runtime)?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Topic(command) => topic::run(&context, command).await,
            Command::Group(command) => group::run(&context, command).await,
            Command::Queue(command) => queue::run(&context, command).await,
            Command::Cluster(command) => cluster::run(&context, command).await,
            Command::User(command) => user::run(&context, command).await,
            Command::Acl(command) => acl::run(&context, command).await,
            Command::Quota(command) => quota::run(&context, command).await,
            Command::Produce(arguments) => produce::run(&context, arguments).await,
            Command::Consume(arguments) => consume::run(&context, arguments).await,
            Command::Segment(command) => segment::run(&context, command).await,
            Command::Completions { shell } => report::print(&cli::completions(shell)),
            Command::Manual { directory } => cli::write_manual(directory),
        }
    });
    // A helper thread may be stuck on a pipe, and must not keep us from exiting.
    runtime.shutdown_background();
    outcome
}
