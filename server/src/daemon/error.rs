//! Why the server could not start, or could not stop cleanly.

use std::io;

use std::process::ExitCode;

use corewood_storage::{DiskError, OpenError, UringRefused};

use crate::cluster::ClusterError;
use crate::host::HostError;
use crate::runtime::FileError;
use crate::settings::HostPort;

#[derive(Debug, thiserror::Error)]
pub enum DaemonError {
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error("--io uring was asked for, but {0}; or use --io auto or --io portable")]
    Uring(#[from] UringRefused),
    #[error("cannot listen on {address}: {cause}; choose another address with --{flag}")]
    Listen {
        address: HostPort,
        flag: &'static str,
        cause: io::Error,
    },
    #[error(
        "{flag} is {address}, which other machines can reach, and anybody who does would be let in; {remedy}, or accept that with --allow-anonymous"
    )]
    Exposed {
        address: HostPort,
        flag: &'static str,
        remedy: &'static str,
    },
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error("the limit of {0} open files is too low for this many cores; raise it with ulimit -n")]
    Descriptors(u64),
    #[error("cannot start a thread or its runtime: {0}")]
    Runtime(#[from] io::Error),
    #[error("the disk did not finish its work in time; the next start will replay the journal")]
    ShutdownTimedOut,
}

impl DaemonError {
    pub fn exit_code(&self) -> ExitCode {
        match self {
            Self::Host(_) | Self::Exposed { .. } | Self::File(_) => ExitCode::from(2),
            _ => ExitCode::FAILURE,
        }
    }
}
