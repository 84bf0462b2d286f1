//! The options that every subcommand has.

use std::cell::OnceCell;
use std::fmt::Display;
use std::time::Duration;

use clap::Args;
use corewood_tools::parse::address;
use corewood_tools::{Client, Options, SecurityFlags};
use jiff::SignedDuration;
use serde::Serialize;

use crate::error::Error;
use crate::report::{self, Change, Table};

#[derive(Debug, Args)]
#[command(next_help_heading = "Global options")]
pub struct Context {
    /// Any broker of the cluster
    #[arg(
        long,
        short,
        global = true,
        env = "CWCTL_BROKER",
        hide_env_values = true
    )]
    #[arg(value_name = "HOST:PORT", default_value = "127.0.0.1:9092", value_parser = address)]
    broker: String,

    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub json: bool,

    /// How long to wait for a broker that is not ready, or that goes away while records flow
    #[arg(long, global = true, value_name = "TIME", default_value = "1m", value_parser = duration)]
    pub retry_for: Duration,

    #[command(flatten)]
    pub security: SecurityFlags,

    /// The files are read only by a command that connects, and only once, as one may be a pipe.
    #[arg(skip)]
    options: OnceCell<Options>,
}

impl Context {
    pub async fn connect(&self) -> Result<Client, Error> {
        Ok(Client::connect(&self.broker, self.options()?.clone()).await?)
    }

    pub fn options(&self) -> Result<&Options, Error> {
        if let Some(options) = self.options.get() {
            return Ok(options);
        }
        let options = Options {
            client_id: "cwctl".into(),
            retry_window: self.retry_for,
            ..self.security.options()?
        };
        Ok(self.options.get_or_init(|| options))
    }

    /// Prints a result in the form that was asked for.
    pub fn show(&self, result: &(impl Serialize + Display)) -> Result<(), Error> {
        let text = match self.json {
            true => serde_json::to_string(result).expect("a result has string keys only") + "\n",
            false => result.to_string(),
        };
        report::print(text.as_bytes())
    }

    /// Applies `change` to each of `names`, whatever becomes of the others, and shows the results.
    pub async fn change_each(
        &self,
        names: Vec<String>,
        mut change: impl AsyncFnMut(&mut Client, &str) -> Result<&'static str, Error>,
    ) -> Result<(), Error> {
        let mut client = self.connect().await?;
        let (mut changes, mut failures) = (Vec::new(), Vec::new());
        for name in names {
            match change(&mut client, &name).await {
                Ok(result) => changes.push(Change { name, result }),
                Err(failure) => failures.push(failure),
            }
        }
        self.show(&Table(changes))?;
        Error::unless_empty(failures)
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse::<SignedDuration>().and_then(Duration::try_from);
    parsed.map_err(|_| "expected a length of time, such as 30s or 5m")
}
