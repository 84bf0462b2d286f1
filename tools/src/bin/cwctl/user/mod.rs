//! `cwctl user`.

mod prompt;
mod secret_key;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use corewood_tools::{Client, read_password, read_password_file};
use serde::Serialize;

use crate::cli;
use crate::context::Context;
use crate::error::Error;
use crate::report::{Change, Row, Table, note};
use crate::signals::Signals;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Add a user, who may do nothing until `cwctl acl allow` says so
    Create(Account),
    /// Give a user another password
    Passwd(Account),
    /// Set the key with which a user's RocketMQ clients sign, in place of any earlier one
    ///
    /// By default it makes a random key and prints it. Nothing shows a key again. The access key is
    /// the user's name.
    SecretKey(secret_key::Arguments),
    /// List the users who have a password
    List,
    /// Delete users. Their ACLs and quotas stay
    Delete {
        #[arg(required = true, value_name = "USER", value_parser = cli::user)]
        users: Vec<String>,

        /// Accept a user who does not exist
        #[arg(long)]
        if_exists: bool,
    },
}

#[derive(Debug, Args)]
pub struct Account {
    #[arg(value_name = "USER", value_parser = cli::user)]
    name: String,

    /// Holds the new password, on one line; `-` is standard input. By default a terminal asks
    #[arg(long, value_name = "FILE")]
    new_password_file: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Expected {
    New,
    Existing,
}

#[derive(Debug, Serialize)]
struct Listed {
    name: String,
    mechanisms: Vec<&'static str>,
}

impl Row for Listed {
    const HEADINGS: &[&str] = &["NAME", "MECHANISMS"];

    fn cells(&self) -> Vec<String> {
        vec![self.name.clone(), self.mechanisms.join(",")]
    }
}

pub async fn run(context: &Context, command: Command) -> Result<(), Error> {
    match command {
        Command::Create(account) => set_password(context, account, Expected::New).await,
        Command::Passwd(account) => set_password(context, account, Expected::Existing).await,
        Command::SecretKey(arguments) => secret_key::run(context, arguments).await,
        Command::List => list(context).await,
        Command::Delete { users, if_exists } => {
            let delete = async |client: &mut Client, name: &str| match client.user(name).await? {
                Some(user) => Ok(client.delete_user(&user).await.map(|()| "deleted")?),
                None if if_exists => Ok("absent"),
                None => Err(Error::NoUser { user: name.into() }),
            };
            context.change_each(users, delete).await
        }
    }
}

async fn set_password(context: &Context, account: Account, of: Expected) -> Result<(), Error> {
    let name = account.name;
    let given = match account.new_password_file.as_deref() {
        Some(path) if path == Path::new("-") && io::stdin().is_terminal() => None,
        Some(path) if path == Path::new("-") => Some(read_password(io::stdin(), path)?),
        Some(path) => Some(read_password_file(path)?),
        None if io::stdin().is_terminal() => None,
        None => {
            return Err(Error::Usage(
                "there is no terminal to ask for the password; give --new-password-file FILE, or \
                 `--new-password-file -` to pipe it in",
            ));
        }
    };
    let mut client = context.connect().await?;
    // The protocol has one request for both, so only this keeps a slip from locking somebody out.
    let result = match (of, client.user(&name).await?) {
        (Expected::New, None) => "created",
        (Expected::Existing, Some(_)) => "altered",
        (Expected::New, Some(_)) => return Err(Error::UserExists { user: name }),
        (Expected::Existing, None) => return Err(Error::NoUser { user: name }),
    };
    let change = async {
        let password = match given {
            Some(password) => password,
            None => prompt::new_password().await?,
        };
        Ok(client.set_password(&name, &password).await?)
    };
    // Were a signal to end the process at the prompt, the terminal would stay without its echo.
    let outcome = Signals::catch()?.unless_stopped(change).await;
    outcome.unwrap_or(Err(Error::PasswordInterrupted))?;
    context.show(&Table(vec![Change { name, result }]))
}

async fn list(context: &Context) -> Result<(), Error> {
    let users = context.connect().await?.users().await?;
    if users.is_empty() && !context.json {
        note("there are no users, apart from any in the broker's settings");
    }
    let users = users.iter().map(|user| Listed {
        name: user.name.to_string(),
        mechanisms: user.hashes.iter().map(|hash| hash.name()).collect(),
    });
    context.show(&Table(users.collect()))
}
