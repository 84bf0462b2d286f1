//! How a server is to be started.

use std::collections::BTreeMap;
use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use corewood_tools::Options;
use rustix::thread::{CpuSet, sched_getaffinity};

use super::home::Home;
use super::{Exit, Server, seccomp, session};

/// A data directory, and the way to run a server on it. Clones share the directory.
#[derive(Debug, Clone)]
pub struct Setup {
    home: Arc<Home>,
    flags: BTreeMap<&'static str, String>,
    variables: Vec<(&'static str, String)>,
    denied_calls: Vec<i64>,
    wrapper: Vec<String>,
    /// Those of a client that gets in, and may do everything.
    pub client: Options,
    /// The one that has signed the server's certificate.
    pub(super) authority: Option<PathBuf>,
}

impl Setup {
    /// A small server in a new directory, on two cores if the machine has them.
    pub fn new() -> Self {
        let setup = Self {
            home: Arc::new(Home::new()),
            flags: BTreeMap::new(),
            variables: Vec::new(),
            denied_calls: Vec::new(),
            wrapper: Vec::new(),
            client: session::patient(),
            authority: None,
        };
        let data_dir = setup.data_dir();
        setup
            .set("data-dir", data_dir.to_str().unwrap())
            .set("listen", "127.0.0.1:0")
            .set("journal-size", "16MiB")
            .set("memory", "512MiB")
            .cores(allowed_cpus().len().min(2))
    }

    /// Gives the flag `--name`, in place of any earlier value.
    pub fn set(mut self, name: &'static str, value: &str) -> Self {
        self.flags.insert(name, value.to_owned());
        self
    }

    /// The value that `--name` has been given.
    pub fn flag(&self, name: &str) -> &str {
        &self.flags[name]
    }

    /// Runs on [`cpus`].
    pub fn cores(self, count: usize) -> Self {
        let list: Vec<_> = cpus(count).iter().map(usize::to_string).collect();
        self.set("cores", &list.join(","))
    }

    pub fn variable(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.to_owned()));
        self
    }

    /// Makes these system calls fail with EPERM.
    pub fn deny(mut self, calls: &[i64]) -> Self {
        self.denied_calls.extend(calls);
        self
    }

    /// Runs the server through `command`, which has to become the server and keep its process id.
    pub fn through(mut self, command: &[&str]) -> Self {
        self.wrapper = command.iter().map(|&word| word.to_owned()).collect();
        self
    }

    /// The server's working directory, which holds the data directory.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.home().join("data")
    }

    /// Starts a server and waits until it listens.
    pub async fn start(&self) -> Server {
        self.spawn().ready().await
    }

    /// Runs a server that should refuse to start.
    pub async fn refusal(&self) -> Exit {
        self.spawn().exit().await
    }

    /// Starts a server without waiting for it.
    pub fn spawn(&self) -> Server {
        let wrapper = self.wrapper.iter().map(String::as_str);
        let mut words = wrapper.chain([env!("CARGO_BIN_EXE_corewood")]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(self.home());
        for (name, value) in &self.flags {
            command.arg(format!("--{name}")).arg(value);
        }
        for (name, _) in env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"COREWOOD_") {
                command.env_remove(name);
            }
        }
        let log = self.home.next_output_file();
        command
            .envs(self.variables.iter().cloned())
            .stdin(Stdio::null())
            .stderr(File::create(&log).unwrap());
        let child = seccomp::spawn_denying(&mut command, &self.denied_calls)
            .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        Server::new(child, log, self.clone())
    }
}

/// The first `count` of the CPUs that this process may use.
pub fn cpus(count: usize) -> Vec<usize> {
    let allowed = allowed_cpus();
    assert!(
        allowed.len() >= count,
        "this test needs {count} CPUs, but may use only {allowed:?}"
    );
    allowed[..count].to_vec()
}

fn allowed_cpus() -> Vec<usize> {
    let mask = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU)
        .filter(|&cpu| mask.is_set(cpu))
        .collect()
}
