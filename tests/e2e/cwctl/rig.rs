//! Runs `cwctl` against a server of the test's own.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::harness::{Server, Setup, Stop, eventually};

/// Cargo hands a test the binaries of its own package only, so it is asked for this one. Asking by
/// way of a test target gives the features of `cargo test --workspace`, after which there is
/// nothing left to build.
static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
    // Build scripts watch these, so with them the inner cargo would build everything again.
    let is_about_us = |name: &String| {
        let prefixes = ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"];
        prefixes.iter().any(|it| name.starts_with(it))
    };
    let output = Command::new(env!("CARGO"))
        .env_clear()
        .envs(std::env::vars().filter(|it| !is_about_us(&it.0)))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["test", "--workspace", "--test=client", "--no-run"])
        .arg("--message-format=json-render-diagnostics")
        .args((!cfg!(debug_assertions)).then_some("--release"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    let messages = json_lines(&text(&output.stdout));
    let built = messages.iter().find(|of| of["target"]["name"] == "cwctl");
    built.unwrap()["executable"].as_str().unwrap().into()
});

/// Call it before taking a turn that other tests wait for.
pub fn build() {
    LazyLock::force(&BINARY);
}

#[derive(Debug)]
pub struct Rig {
    pub server: Server,
}

/// A `cwctl` process. Dropping it kills it.
#[derive(Debug)]
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// How a run ended.
#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Rig {
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    pub async fn start_with(flags: &[(&'static str, &str)]) -> Self {
        build();
        let mut setup = Setup::new().set("initial-rebalance-delay", "0s");
        for (name, value) in flags {
            setup = setup.set(name, value);
        }
        let server = setup.start().await;
        Self { server }
    }

    /// Ends the server and starts another on the same data and address.
    pub async fn restart(self, how: Stop) -> Self {
        let setup = self.server.setup().clone();
        let setup = setup.set("listen", self.server.address());
        self.server.stop(how).await;
        let server = setup.start().await;
        Self { server }
    }

    /// Starts the command whose arguments are the words of `line`. Its input stays open.
    pub fn spawn(&self, line: &str) -> Running {
        Running::start(self.server.address(), line, Stdio::piped(), None)
    }

    /// As [`Self::spawn`], with a pipe for output that the test may read, leave full or close.
    pub fn spawn_piped(&self, line: &str) -> (Running, ChildStdout) {
        let address = self.server.address();
        let mut running = Running::start(address, line, Stdio::null(), Some(Stdio::piped()));
        let pipe = running.child.stdout.take().unwrap();
        (running, pipe)
    }

    pub async fn run(&self, line: &str) -> Outcome {
        self.feed(line, "").await
    }

    pub async fn feed(&self, line: &str, input: impl AsRef<[u8]>) -> Outcome {
        let file = file_of(input);
        let stdin = File::open(file.path()).unwrap().into();
        let running = Running::start(self.server.address(), line, stdin, None);
        running.finish().await
    }

    /// As [`Self::feed`], with these variables set, in the directory of the server.
    pub async fn feed_with(&self, variables: &[(&str, &str)], line: &str, input: &str) -> Outcome {
        let mut command = command(self.server.address(), line);
        command.envs(variables.iter().copied());
        command.current_dir(self.server.setup().home());
        let stdin = file_of(input).reopen().unwrap().into();
        Running::of(command, stdin, None).finish().await
    }

    /// The output of a command that has to succeed.
    pub async fn output(&self, line: &str) -> String {
        self.run(line).await.success()
    }

    pub async fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.output(&format!("--json {line}")).await).unwrap()
    }

    /// Every record of `topic`, as `consume --json` prints it.
    pub async fn records(&self, topic: &str) -> Vec<Value> {
        json_lines(&self.output(&format!("consume {topic} -e --json")).await)
    }

    /// Repeats a command until `is_awaited` accepts its JSON. It may fail until then.
    pub async fn await_json(&self, line: &str, is_awaited: impl Fn(&Value) -> bool) -> Value {
        eventually(line, async || {
            let outcome = self.run(&format!("--json {line}")).await;
            serde_json::from_str(&outcome.stdout)
                .ok()
                .filter(&is_awaited)
        })
        .await
    }
}

impl Running {
    pub fn start(broker: &str, line: &str, stdin: Stdio, pipe: Option<Stdio>) -> Self {
        Self::of(command(broker, line), stdin, pipe)
    }

    fn of(mut command: Command, stdin: Stdio, pipe: Option<Stdio>) -> Self {
        let (stdout, stderr) = (file_of(""), file_of(""));
        let child = command
            .stdin(stdin)
            .stdout(pipe.unwrap_or(stdout.reopen().unwrap().into()))
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap();
        Self {
            child,
            stdout,
            stderr,
        }
    }

    pub fn take_input(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    /// All that it has printed so far.
    pub fn printed(&self) -> String {
        read(self.stdout.path())
    }

    pub async fn await_output(&self, expected: &str) {
        let probe = async || Some(self.printed()).filter(|text| text.len() >= expected.len());
        assert_eq!(eventually("output", probe).await, expected);
    }

    pub async fn stop(self, signal: Signal) -> Outcome {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self.finish().await
    }

    pub async fn finish(mut self) -> Outcome {
        let status = eventually("cwctl to exit", async || self.child.try_wait().unwrap()).await;
        Outcome {
            status: status.code(),
            stdout: self.printed(),
            stderr: read(self.stderr.path()),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both do nothing to a process that has been waited for.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("What cwctl said:\n{}", read(self.stderr.path()));
        }
    }
}

impl Outcome {
    #[track_caller]
    pub fn success(self) -> String {
        self.assert(0, &[]);
        self.stdout
    }

    /// Checks the exit status, and that standard error has each of `phrases`.
    #[track_caller]
    pub fn assert(&self, status: i32, phrases: &[&str]) {
        let said = &self.stderr;
        assert_eq!(self.status, Some(status), "{said}");
        for phrase in phrases {
            assert!(said.contains(phrase), "{phrase:?} is not in:\n{said}");
        }
    }

    #[track_caller]
    pub fn assert_quiet_success(&self) {
        assert_eq!((self.status, self.stderr.as_str()), (Some(0), ""));
    }
}

fn command(broker: &str, line: &str) -> Command {
    let mut command = Command::new(&*BINARY);
    command.args(["--broker", broker]).args(line.split(' '));
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"CWCTL_") {
            command.env_remove(name);
        }
    }
    command
}

pub fn file_of(contents: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::with_prefix("cwctl-").unwrap();
    file.write_all(contents.as_ref()).unwrap();
    file
}

/// A line for each number.
pub fn numbers(range: std::ops::Range<u32>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}

/// The numbers on the lines of `text`, in ascending order, as lines again.
pub fn sorted(text: &str) -> String {
    let mut found: Vec<u32> = text.lines().map(|line| line.parse().unwrap()).collect();
    found.sort_unstable();
    found.iter().map(|number| format!("{number}\n")).collect()
}

/// The field `name` of each object in an array.
pub fn column(rows: &Value, name: &str) -> Value {
    let rows = rows.as_array().unwrap();
    rows.iter().map(|row| row[name].clone()).collect()
}

pub fn json_lines(text: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap();
    text.lines().map(parse).collect()
}

fn read(path: &Path) -> String {
    text(&fs::read(path).unwrap())
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
