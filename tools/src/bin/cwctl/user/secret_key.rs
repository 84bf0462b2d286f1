//! `cwctl user secret-key`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::Args;
use corewood_tools::read_secret_key_file;
use corewood_wire::kafka::ErrorCode;
use ring::rand::{SystemRandom, generate};
use serde::Serialize;

use crate::cli;
use crate::context::Context;
use crate::error::Error;
use crate::report::{Change, Row, Table, note, print};

#[derive(Debug, Args)]
pub struct Arguments {
    #[arg(value_name = "USER", value_parser = cli::user)]
    name: String,

    /// Holds the key, of 8 to 255 bytes on one line; `-` is standard input
    #[arg(long, value_name = "FILE")]
    secret_key_file: Option<PathBuf>,

    /// Take the key away. The user's password stays
    #[arg(long, conflicts_with = "secret_key_file")]
    remove: bool,
}

#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    change: Change,
    /// Only one that was made here.
    secret_key: Option<String>,
}

impl Row for Outcome {
    const HEADINGS: &[&str] = Change::HEADINGS;

    fn cells(&self) -> Vec<String> {
        self.change.cells()
    }
}

pub async fn run(context: &Context, arguments: Arguments) -> Result<(), Error> {
    let name = arguments.name;
    let given = arguments.secret_key_file.as_deref().map(read).transpose()?;
    let made = (given.is_none() && !arguments.remove).then(random_key);
    let key = given.as_deref().or(made.as_deref());
    match context.connect().await?.set_secret_key(&name, key).await {
        Err(error) if error.code() == Some(ErrorCode::RESOURCE_NOT_FOUND) => {
            return Err(Error::NoUser { user: name });
        }
        outcome => outcome?,
    }
    match made {
        // Alone on standard output, so that it can be sent straight to a file.
        Some(key) if !context.json => {
            note(format_args!(
                "user {name} has a new secret key, which is shown only now"
            ));
            print(format!("{key}\n").as_bytes())
        }
        secret_key => {
            let result = if arguments.remove { "removed" } else { "set" };
            let change = Change { name, result };
            context.show(&Table(vec![Outcome { change, secret_key }]))
        }
    }
}

fn read(path: &Path) -> Result<String, Error> {
    if path == Path::new("-") && io::stdin().is_terminal() {
        return Err(Error::Usage(
            "a terminal would show the key as it is typed; pipe it in, or name a file",
        ));
    }
    Ok(read_secret_key_file(path)?)
}

/// In hexadecimal, which no shell and no configuration file needs quoted.
fn random_key() -> String {
    let random = generate(&SystemRandom::new()).expect("the kernel gives random bytes");
    format!("{:032x}", u128::from_ne_bytes(random.expose()))
}
