//! A running server.

use std::path::PathBuf;
use std::process::{Child, ExitStatus};
use std::{fs, thread};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use super::{Session, Setup, eventually};

/// The ways to end a server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Terminate,
    Interrupt,
    Kill,
}

/// A `corewood` process. Dropping it kills it and, if the test is failing, prints its log.
#[derive(Debug)]
pub struct Server {
    child: Child,
    log: PathBuf,
    /// Empty until the server is ready.
    address: String,
    setup: Setup,
}

/// How a server ended.
#[derive(Debug)]
pub struct Exit {
    status: ExitStatus,
    pub log: String,
}

impl Exit {
    /// Checks the exit status, and that the log has each of `phrases`.
    #[track_caller]
    pub fn assert(&self, status: i32, phrases: &[&str]) {
        let log = &self.log;
        assert_eq!(self.status.code(), Some(status), "{}:\n{log}", self.status);
        for phrase in phrases {
            assert!(log.contains(phrase), "the log lacks {phrase:?}:\n{log}");
        }
    }
}

impl Server {
    pub(super) fn new(child: Child, log: PathBuf, setup: Setup) -> Self {
        Self {
            child,
            log,
            address: String::new(),
            setup,
        }
    }

    pub async fn ready(mut self) -> Self {
        self.address = eventually("the server to listen", async || {
            let status = self.child.try_wait().unwrap();
            assert_eq!(status, None, "the server ended before it listened");
            listen_address(&self.log())
        })
        .await;
        self
    }

    pub async fn exit(mut self) -> Exit {
        let status = eventually("the server to exit", async || {
            self.child.try_wait().unwrap()
        })
        .await;
        let log = self.log();
        Exit { status, log }
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// All that the server has written to its standard error.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub async fn connect(&self) -> Session {
        Session::open(&self.address, &self.setup.client).await
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Returns once every thread has stopped. Some may run on for a while after the signal.
    pub fn pause(&self) {
        self.signal(Signal::STOP);
        let changes = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&self.child)), changes).unwrap();
    }

    /// Ends the server. Unless it is killed, it has to exit with status 0.
    pub async fn stop(mut self, how: Stop) -> Exit {
        let status = self.child.try_wait().unwrap();
        assert_eq!(status, None, "the server had already ended");
        let signal = match how {
            Stop::Terminate => Signal::TERM,
            Stop::Interrupt => Signal::INT,
            Stop::Kill => Signal::KILL,
        };
        self.signal(signal);
        let exit = self.exit().await;
        if how != Stop::Kill {
            exit.assert(0, &[]);
        }
        exit
    }

    /// Ends the server and starts another on the same data. It has a new address.
    pub async fn restart(self, how: Stop) -> Self {
        let setup = self.setup.clone();
        self.stop(how).await;
        setup.start().await
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Both do nothing to a process that has been waited for.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("The server's log:\n{}", self.log());
        }
    }
}

fn listen_address(log: &str) -> Option<String> {
    let (_, rest) = log.split_once("listening on ")?;
    // An address with nothing after it may be only half written.
    Some(rest.split_once('\n')?.0.to_owned())
}
