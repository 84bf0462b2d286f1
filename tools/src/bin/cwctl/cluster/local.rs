//! `cwctl cluster local`.

use std::env;
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use clap::{Args, value_parser};
use rustix::process::{Pid, Signal, kill_process};

use crate::context::Context;
use crate::error::Error;
use crate::report::{note, write_error};
use crate::signals::Signals;

/// From a node's port for clients to its port for the other nodes.
const CLUSTER_PORT_STEP: u16 = 100;

#[derive(Debug, Args)]
pub struct Arguments {
    /// How many nodes
    #[arg(long, default_value = "3", value_parser = value_parser!(u16).range(1..=9))]
    nodes: u16,

    /// Holds a data directory for each
    #[arg(long, value_name = "DIR", default_value = "./cluster")]
    data_dir: PathBuf,

    /// The first node's port for clients. The others follow, and the ports between nodes are 100 up
    #[arg(long, default_value = "9092", value_parser = value_parser!(u16).range(1..65_000))]
    port: u16,
}

/// Dropping it stops the node in good order.
struct Node(Child);

impl Drop for Node {
    fn drop(&mut self) {
        if matches!(self.0.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
            let _ = self.0.wait();
        }
    }
}

impl Arguments {
    fn address(&self, id: u16, step: u16) -> String {
        format!("127.0.0.1:{}", self.port + step + id - 1)
    }

    fn start(&self, id: u16) -> io::Result<Node> {
        let peer = |id| format!("{id}@{}", self.address(id, CLUSTER_PORT_STEP));
        let mut child = Command::new(env::current_exe()?.with_file_name("corewood"))
            .arg("--data-dir")
            .arg(self.data_dir.join(id.to_string()))
            .args(["--node-id", &id.to_string()])
            .args(["--listen", &self.address(id, 0)])
            .args(["--cluster-listen", &self.address(id, CLUSTER_PORT_STEP)])
            .args([
                "--peers",
                &Vec::from_iter((1..=self.nodes).map(peer)).join(","),
            ])
            .stderr(Stdio::piped())
            // Ctrl-C is for this process, which stops them one at a time.
            .process_group(0)
            .spawn()?;
        let log = BufReader::new(child.stderr.take().expect("it is piped")).lines();
        let relay = move |line| write_error(&format!("node {id}: {line}"));
        std::thread::spawn(move || log.map_while(Result::ok).for_each(relay));
        Ok(Node(child))
    }
}

pub async fn run(context: &Context, arguments: Arguments) -> Result<(), Error> {
    if context.security.are_given() {
        note("the options for TLS and login are for connecting, and do not protect these nodes");
    }
    let mut signals = Signals::catch()?;
    let mut nodes = Vec::new();
    for id in 1..=arguments.nodes {
        let node = arguments.start(id).map_err(Error::NoServer)?;
        note(format!(
            "node {id} is process {}, at {}",
            node.0.id(),
            arguments.address(id, 0)
        ));
        nodes.push(node);
    }
    // One that is killed is part of the trying. One that refuses to start is not.
    let failure = async {
        let has_failed =
            |node: &mut Node| matches!(node.0.try_wait(), Ok(Some(it)) if it.code() > Some(0));
        while !nodes.iter_mut().any(has_failed) {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    match signals.unless_stopped(failure).await {
        Some(()) => Err(Error::NodeFailed),
        None => Ok(()),
    }
}
