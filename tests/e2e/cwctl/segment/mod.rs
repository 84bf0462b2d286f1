//! `cwctl segment`, on the files that a real server has left.

mod read;
mod repair;
mod sides;

use std::path::{Path, PathBuf};
use std::process::Stdio;

use corewood_storage::DirectoryLock;
use serde_json::Value;

use super::rig::{Outcome, Rig, Running};
use crate::harness::{KIB, Setup, Stop, batch, eventually, flip};

const BATCHES: usize = 25;
const BATCHES_PER_SEGMENT: usize = 10;

/// The data directory of a stopped server. Partition `t-0` has three segments, and batches of one
/// size with two records each.
struct Stopped {
    setup: Setup,
    batch_bytes: usize,
}

impl Stopped {
    async fn filled(how: Stop) -> Self {
        let rig = Rig::start_with(&[("segment-size", "1MiB")]).await;
        let mut session = rig.server.connect().await;
        let topic = session.create_named("t", 1, &[]).await;
        let mut batch_bytes = 0;
        for first in (0..2 * BATCHES).step_by(2) {
            let batch = batch::of(&[&value(first), &value(first + 1)]);
            batch_bytes = batch.len();
            session.append(&topic, 0, batch).await;
        }
        let setup = stop(rig, how).await;
        Self { setup, batch_bytes }
    }

    fn root(&self) -> PathBuf {
        self.setup.data_dir().canonicalize().unwrap()
    }

    fn segment(&self, rank: usize) -> PathBuf {
        let base_offset = rank * BATCHES_PER_SEGMENT * 2;
        self.root().join(format!("t-0/{base_offset:020}.log"))
    }

    /// Damages offsets 26 and 27, and gives the position of their batch.
    fn damage(&self) -> usize {
        let position = 3 * self.batch_bytes;
        flip(&self.segment(1), position + self.batch_bytes / 2);
        position
    }

    async fn start(&self) -> Rig {
        let server = self.setup.start().await;
        Rig { server }
    }
}

/// The lock of a killed server lasts a moment longer than its process.
async fn stop(rig: Rig, how: Stop) -> Setup {
    let setup = rig.server.setup().clone();
    rig.server.stop(how).await;
    let is_free = async || (!DirectoryLock::is_held(&setup.data_dir())).then_some(());
    eventually("the lock to be released", is_free).await;
    setup
}

fn value(offset: usize) -> String {
    format!("{offset:03}{}", ".".repeat(50 * KIB))
}

/// Runs `cwctl segment`, which needs no broker.
async fn segment(line: &str, path: &Path) -> Outcome {
    let line = format!("segment {line} {}", path.display());
    let running = Running::start("127.0.0.1:1", &line, Stdio::null(), None);
    running.finish().await
}

impl Outcome {
    #[track_caller]
    fn json(&self, status: i32) -> Value {
        self.assert(status, &[]);
        serde_json::from_str(&self.stdout).unwrap()
    }
}

fn offsets(records: &[Value]) -> Vec<usize> {
    let offset = |record: &Value| record["offset"].as_u64().unwrap() as usize;
    records.iter().map(offset).collect()
}
