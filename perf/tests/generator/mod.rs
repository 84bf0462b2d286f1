//! Runs `corewood-perf`.

use std::net::SocketAddr;
use std::process::{Command, Output};

use serde_json::{Value, json};

/// The commands of the protocol that it names. A user's password is "secret".
pub struct Generator(pub &'static str);

impl Generator {
    fn run(&self, address: SocketAddr, line: &str) -> Output {
        let line = format!("{} {line} --json --quiet --broker {address}", self.0);
        let mut command = Command::new(env!("CARGO_BIN_EXE_corewood-perf"));
        command.env_clear().env("CWCTL_PASSWORD", "secret");
        command.args(line.split(' ')).output().unwrap()
    }

    pub fn report(&self, address: SocketAddr, line: &str) -> Value {
        let output = self.run(address, line);
        assert!(output.status.success(), "{output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    }

    pub fn assert_fails(&self, address: SocketAddr, line: &str, status: i32, phrase: &str) {
        let output = self.run(address, line);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(said.contains(phrase), "{phrase}: {said}");
        assert_eq!(output.status.code(), Some(status));
        assert!(output.stdout.is_empty());
    }
}

pub fn counts(report: &Value) -> Value {
    json!(["records", "bytes", "connections", "check"].map(|name| &report[name]))
}
