//! The options for TLS and logging in that all of the tools take.

use std::env::{self, VarError};
use std::path::PathBuf;

use clap::builder::{FalseyValueParser, PossibleValue};
use clap::{Args, ValueEnum};
use corewood_wire::access::ScramHash;
use corewood_wire::kafka::ErrorCode;

use super::{Login, Mechanism, Tls, read_password_file};
use crate::{Error, Options};

const HEADING: &str = "TLS and login";
/// It has no flag, since every user of a machine can see a command's arguments.
const PASSWORD_VARIABLE: &str = "CWCTL_PASSWORD";

// These are global, so no subcommand may have an argument of the same name. They are checked against
// each other by hand, because clap cannot when a subcommand's name stands between two of them.
#[derive(Debug, Args)]
pub struct SecurityFlags {
    /// Connect by TLS, and trust the system's authorities
    #[arg(long, global = true, help_heading = HEADING, value_parser = FalseyValueParser::new())]
    #[arg(env = "CWCTL_TLS", hide_env_values = true)]
    tls: bool,

    /// Connect by TLS, and trust only the authorities in this PEM file
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE")]
    #[arg(env = "CWCTL_TLS_CA", hide_env_values = true)]
    tls_ca: Option<PathBuf>,

    /// Connect by TLS, and show the client certificate in this PEM file
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE")]
    #[arg(env = "CWCTL_TLS_CERT", hide_env_values = true)]
    tls_cert: Option<PathBuf>,

    /// The key of --tls-cert
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE")]
    #[arg(env = "CWCTL_TLS_KEY", hide_env_values = true)]
    tls_key: Option<PathBuf>,

    /// Log in as this user, with the password in --password-file or else in CWCTL_PASSWORD
    #[arg(long, global = true, help_heading = HEADING, value_name = "NAME")]
    #[arg(env = "CWCTL_USER", hide_env_values = true)]
    user: Option<String>,

    /// Holds the password of --user, on one line
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE")]
    #[arg(env = "CWCTL_PASSWORD_FILE", hide_env_values = true)]
    password_file: Option<PathBuf>,

    /// How to log in. With plain, only TLS hides the password
    #[arg(long, global = true, help_heading = HEADING, value_name = "NAME", ignore_case = true)]
    #[arg(
        env = "CWCTL_MECHANISM",
        hide_env_values = true,
        default_value = "scram-sha-512"
    )]
    mechanism: Mechanism,
}

impl SecurityFlags {
    /// Reads the files, and gives the default options with what these flags ask for.
    pub fn options(&self) -> Result<Options, Error> {
        Ok(Options {
            login: self.login()?,
            tls: self.tls()?,
            ..Options::default()
        })
    }

    /// Whether they ask for TLS or for a login.
    pub fn are_given(&self) -> bool {
        self.wants_tls() || self.user.is_some()
    }

    /// What the advice in `error` comes to in these flags.
    pub fn hint(error: &Error) -> Option<&'static str> {
        Some(match (error, error.code()) {
            (Error::TlsRequired { .. }, _) => {
                "add --tls, or --tls-ca FILE if the broker's authority is a private one"
            }
            (Error::Tls { .. } | Error::NoAuthorities, _) => {
                "--tls-ca names the authority, and --tls-cert and --tls-key a client certificate"
            }
            (Error::LoginRequired { .. }, _) => "log in with --user and --password-file",
            (_, Some(ErrorCode::UNSUPPORTED_SASL_MECHANISM)) => "--mechanism chooses another",
            (_, Some(ErrorCode::ILLEGAL_SASL_STATE)) => "leave out --user and CWCTL_USER",
            _ => return None,
        })
    }

    fn wants_tls(&self) -> bool {
        self.tls || self.tls_ca.is_some() || self.tls_cert.is_some()
    }

    fn tls(&self) -> Result<Option<Tls>, Error> {
        if self.tls_cert.is_some() != self.tls_key.is_some() {
            return Err(Error::Usage(
                "--tls-cert and --tls-key go together; give both",
            ));
        }
        let identity = self.tls_cert.as_deref().zip(self.tls_key.as_deref());
        let load = || Tls::load(self.tls_ca.as_deref(), identity);
        self.wants_tls().then(load).transpose()
    }

    fn login(&self) -> Result<Option<Login>, Error> {
        let user = self.user.as_deref().filter(|user| !user.is_empty());
        let (user, password) = match (user, &self.password_file) {
            (None, None) => return Ok(None),
            (None, Some(_)) => {
                return Err(Error::Usage("--password-file needs --user or CWCTL_USER"));
            }
            (Some(user), Some(path)) => (user, read_password_file(path)?),
            (Some(user), None) => (user, password_variable()?),
        };
        Ok(Some(Login::new(self.mechanism, user, &password)))
    }
}

fn password_variable() -> Result<String, Error> {
    match env::var(PASSWORD_VARIABLE) {
        Ok(password) if !password.is_empty() => Ok(password),
        Err(VarError::NotUnicode(_)) => Err(Error::Usage("CWCTL_PASSWORD has to be in UTF-8")),
        _ => Err(Error::Usage(
            "--user needs a password; give --password-file, or set CWCTL_PASSWORD",
        )),
    }
}

impl ValueEnum for Mechanism {
    fn value_variants<'a>() -> &'a [Self] {
        &[
            Self::Scram(ScramHash::Sha512),
            Self::Scram(ScramHash::Sha256),
            Self::Plain,
        ]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(match self {
            Self::Scram(ScramHash::Sha512) => "scram-sha-512",
            Self::Scram(ScramHash::Sha256) => "scram-sha-256",
            Self::Plain => "plain",
        }))
    }
}
