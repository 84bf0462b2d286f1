use std::io::{self, IsTerminal};
use std::process::{self, ExitCode};
use std::{env, panic};

use corewood::daemon;
use corewood::settings::{Extra, Settings};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

fn main() -> ExitCode {
    // A panic is a bug of ours, and a core that went on after one could break its promises.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort();
    }));
    let args = Vec::from_iter(env::args_os());
    if let Some(extra) = Extra::asked_for(&args) {
        let written = extra
            .write()
            .inspect_err(|error| eprintln!("error: cannot write it: {error}"));
        return written.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let settings = match Settings::load(args, env::vars_os()) {
        Ok(settings) => settings,
        Err(error) => return error.exit(),
    };
    // openraft tells of every unreachable peer at every try, and the server tells what matters itself.
    let of_raft = match settings.log_level {
        LevelFilter::TRACE => LevelFilter::INFO,
        _ => LevelFilter::OFF,
    };
    let targets = Targets::new().with_default(settings.log_level);
    tracing_subscriber::fmt()
        .with_max_level(settings.log_level)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false)
        .finish()
        .with(targets.with_target("openraft", of_raft))
        .init();
    match daemon::run(&settings) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            error.exit_code()
        }
    }
}
