//! The nodes of a test's cluster, and ways to look at it and to disturb it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::process::{self, Stdio};
use std::sync::atomic::{AtomicU8, Ordering};

use corewood_storage::DirectoryLock;
use corewood_tools::Topic;
use corewood_wire::kafka::alter_partition_reassignments::{
    AlterPartitionReassignmentsRequest, ReassignablePartition, ReassignableTopic,
};
use corewood_wire::kafka::list_offsets::LATEST;
use corewood_wire::kafka::metadata::MetadataResponsePartition;
use corewood_wire::kafka::{ErrorCode, Str};
use rustix::process::Signal;
use serde_json::Value;

use crate::cwctl::rig::{self, Outcome, Running, file_of, json_lines, numbers, sorted};
use crate::harness::{Server, Session, Setup, Stop, cpus, eventually, only};

pub struct Nodes {
    /// First, so that they end before their directory goes.
    running: BTreeMap<i32, Server>,
    paused: BTreeSet<i32>,
    only_voting: BTreeSet<i32>,
    setups: BTreeMap<i32, Setup>,
    common: Setup,
    /// A loopback address that no other test has, so that the ports can be fixed.
    host: String,
}

impl Nodes {
    /// Nodes 1 to `count`, which name each other as peers and have not been started.
    pub fn plan(count: i32) -> Self {
        static CLUSTERS: AtomicU8 = AtomicU8::new(1);
        rig::build();
        let [.., high, low] = process::id().to_be_bytes();
        let number = CLUSTERS.fetch_add(1, Ordering::Relaxed);
        let common = Setup::new()
            .set("memory", "256MiB")
            .set("initial-rebalance-delay", "0s")
            .set("leader-return-delay", "0s");
        let mut nodes = Self {
            running: BTreeMap::new(),
            paused: BTreeSet::new(),
            only_voting: BTreeSet::new(),
            setups: BTreeMap::new(),
            host: format!("127.{}.{low}.{number}", high | 1),
            common,
        };
        let all = Vec::from_iter(1..=count);
        all.iter().for_each(|&id| nodes.prepare(id, &all));
        nodes
    }

    pub async fn started(count: i32) -> Self {
        Self::plan(count).start_all().await
    }

    /// Gives node `id` its settings. Odd ones have two cores, and even ones one.
    pub fn prepare(&mut self, id: i32, peers: &[i32]) {
        let peers = Vec::from_iter(peers.iter().map(|&peer| self.peer(peer))).join(",");
        let mut setup = (self.common.clone())
            .set("node-id", &id.to_string())
            .set("data-dir", self.data_dir(id).to_str().unwrap())
            .set("listen", &self.address(id));
        if id % 2 == 0 {
            setup = setup.set("cores", &cpus(2)[1].to_string());
        }
        if !peers.is_empty() {
            let address = self.peer(id).split_once('@').unwrap().1.to_owned();
            setup = setup.set("cluster-listen", &address).set("peers", &peers);
        }
        self.setups.insert(id, setup);
    }

    pub fn set(mut self, id: i32, name: &'static str, value: &str) -> Self {
        let setup = self.setups[&id].clone().set(name, value);
        self.setups.insert(id, setup);
        self.only_voting
            .extend((name == "metadata-only").then_some(id));
        self
    }

    pub fn set_all(self, name: &'static str, value: &str) -> Self {
        let ids = Vec::from_iter(self.setups.keys().copied());
        ids.into_iter().fold(self, |it, id| it.set(id, name, value))
    }

    pub fn adjust_all(mut self, adjust: impl Fn(Setup) -> Setup) -> Self {
        for setup in self.setups.values_mut() {
            *setup = adjust(setup.clone());
        }
        self
    }

    pub fn setup(&self, id: i32) -> &Setup {
        &self.setups[&id]
    }

    pub fn address(&self, id: i32) -> String {
        format!("{}:{}", self.host, 9000 + id)
    }

    pub fn peer(&self, id: i32) -> String {
        format!("{id}@{}:{}", self.host, 9100 + id)
    }

    pub fn data_dir(&self, id: i32) -> PathBuf {
        self.common.home().join(format!("node-{id}"))
    }
}

/// Processes.
impl Nodes {
    /// Starts those that are not running, and waits until all is well.
    pub async fn start_all(mut self) -> Self {
        let stopped = self
            .setups
            .keys()
            .filter(|id| !self.running.contains_key(id));
        self.start(&Vec::from_iter(stopped.copied())).await;
        self.await_health().await;
        self
    }

    pub async fn start(&mut self, ids: &[i32]) {
        let spawned = Vec::from_iter(ids.iter().map(|&id| (id, self.setups[&id].spawn())));
        for (id, server) in spawned {
            self.adopt(id, server).await;
        }
    }

    pub async fn adopt(&mut self, id: i32, server: Server) {
        let server = match self.only_voting.contains(&id) {
            true => server,
            false => server.ready().await,
        };
        self.running.insert(id, server);
    }

    /// For a node that is to end by itself.
    pub fn take(&mut self, id: i32) -> Server {
        self.paused.remove(&id);
        self.running.remove(&id).unwrap()
    }

    pub async fn stop(&mut self, id: i32, how: Stop) {
        self.take(id).stop(how).await;
        let is_free = async || (!DirectoryLock::is_held(&self.data_dir(id))).then_some(());
        eventually("the lock to be released", is_free).await;
    }

    /// At one moment, so that none can take over from another.
    pub async fn kill_all(&mut self) {
        self.running.values().for_each(|it| it.signal(Signal::STOP));
        self.running.values().for_each(Server::pause);
        for id in Vec::from_iter(self.running.keys().copied()) {
            self.stop(id, Stop::Kill).await;
        }
    }

    pub fn wipe(&self, id: i32) {
        fs::remove_dir_all(self.data_dir(id)).unwrap();
    }

    pub fn pause(&mut self, id: i32) {
        self.running[&id].pause();
        self.paused.insert(id);
    }

    pub fn resume(&mut self, id: i32) {
        self.running[&id].signal(Signal::CONT);
        self.paused.remove(&id);
    }

    pub fn server(&self, id: i32) -> &Server {
        &self.running[&id]
    }

    pub fn log(&self, id: i32) -> String {
        self.running[&id].log()
    }
}

/// Requests. Those that name no node go to the first that can take them.
impl Nodes {
    fn serving(&self) -> impl Iterator<Item = i32> {
        let is_mute = |id: &i32| self.paused.contains(id) || self.only_voting.contains(id);
        self.running.keys().copied().filter(move |id| !is_mute(id))
    }

    fn any(&self) -> i32 {
        self.serving().next().unwrap_or(1)
    }

    pub async fn connect(&self, id: i32) -> Session {
        Session::connect(&self.address(id)).await
    }

    pub fn spawn_cwctl(&self, line: &str, stdin: Stdio) -> Running {
        Running::start(&self.address(self.any()), line, stdin, None)
    }

    pub async fn cwctl(&self, line: &str) -> Outcome {
        self.spawn_cwctl(line, Stdio::null()).finish().await
    }

    /// Runs a command that has to succeed.
    pub async fn json(&self, line: &str) -> Value {
        let output = self.cwctl(&format!("--json {line}")).await.success();
        serde_json::from_str(&output).unwrap()
    }

    pub async fn await_json(&self, line: &str, is_awaited: impl Fn(&Value) -> bool) -> Value {
        eventually(line, async || {
            Some(self.json(line).await).filter(&is_awaited)
        })
        .await
    }

    /// Waits until every node that takes requests says so.
    pub async fn await_health(&self) {
        for id in self.serving() {
            let line = "cluster health --wait --retry-for 30s";
            let health = Running::start(&self.address(id), line, Stdio::null(), None);
            assert_eq!(health.finish().await.stdout, "healthy\n", "on node {id}");
        }
    }

    /// Waits until `cluster health` fails, and prints what `is_awaited` wants.
    pub async fn await_problems(&self, is_awaited: impl Fn(&str) -> bool) {
        let mut last = String::new();
        eventually("the problems to be named", async || {
            let health = self.cwctl("cluster health").await;
            if last != health.stdout {
                eprintln!("cluster health: {}", health.stdout);
                last.clone_from(&health.stdout);
            }
            (health.status == Some(1) && is_awaited(&last)).then_some(())
        })
        .await;
    }

    /// `options` are those of `cwctl topic create`. Waits until every node that takes requests
    /// knows the topic, and its leaders serve it.
    pub async fn create(&self, name: &str, options: &str) -> Topic {
        self.json(&format!("topic create {name} {options}")).await;
        let broker = self.address(self.any());
        let client = corewood_tools::Client::connect(&broker, Default::default());
        let mut client = client.await.unwrap();
        eventually(&format!("{name} to be served"), async || {
            let topic = client.topic(name).await.unwrap();
            for id in self.serving() {
                let known = self.connect(id).await.describe(name).await;
                (known.topic_id == topic.id).then_some(())?;
            }
            for partition in &topic.partitions {
                let leader = self.serving().find(|&id| id == partition.leader_id)?;
                let mut session = self.connect(leader).await;
                let listed = session.list_offset(&topic, partition.index, LATEST).await;
                (!listed.error_code.is_error()).then_some(())?;
            }
            Some(topic)
        })
        .await
    }

    /// What node `id` believes, in order.
    pub async fn view(&self, id: i32, topic: &str) -> Vec<MetadataResponsePartition> {
        let mut partitions = self.connect(id).await.describe(topic).await.partitions;
        partitions.sort_by_key(|it| it.partition_index);
        partitions
    }

    pub async fn partitions(&self, topic: &str) -> Vec<MetadataResponsePartition> {
        self.view(self.any(), topic).await
    }

    /// Waits until every partition of `topic` is as `is_awaited` wants it, on every node that
    /// takes requests.
    pub async fn await_all(
        &self,
        topic: &str,
        is_awaited: impl Fn(&MetadataResponsePartition) -> bool,
    ) -> Vec<MetadataResponsePartition> {
        eventually(&format!("the partitions of {topic}"), async || {
            let mut view = Vec::new();
            for id in self.serving() {
                view = self.view(id, topic).await;
                (!view.is_empty() && view.iter().all(&is_awaited)).then_some(())?;
            }
            Some(view)
        })
        .await
    }

    /// Begins to move partition 0 of `topic` to just these nodes, or cancels its move.
    pub async fn reassign(&self, topic: &str, to: Option<&[i32]>) {
        let request = AlterPartitionReassignmentsRequest {
            topics: vec![ReassignableTopic {
                name: Str::copied(topic),
                partitions: vec![ReassignablePartition {
                    partition_index: 0,
                    replicas: to.map(<[i32]>::to_vec),
                }],
            }],
            ..Default::default()
        };
        let answer = self.connect(self.any()).await.call(&request).await;
        let answer = only(only(answer.responses).partitions);
        assert_eq!(answer.error_code, ErrorCode::NONE, "{answer:?}");
    }

    pub async fn assign(&self, topic: &str, to: &[i32]) {
        self.reassign(topic, Some(to)).await;
        self.await_all(topic, |it| it.replica_nodes == to && it.leader_id == to[0])
            .await;
    }

    /// Writes a record for each number, over all partitions, with `acks=all`.
    pub async fn write(&self, topic: &str, range: Range<u32>) {
        let input = file_of(String::from_iter(range.map(|it| format!("{it}:{it}\n"))));
        let path = input.path().display();
        let line = format!("produce {topic} {path} --key-separator :");
        self.cwctl(&line).await.success();
    }

    /// Checks that a consumer finds a record for each number, once.
    pub async fn assert_holds(&self, topic: &str, range: Range<u32>) {
        let read = self.cwctl(&format!("consume {topic} --exit")).await;
        assert_eq!(sorted(&read.success()), numbers(range));
    }

    /// Kills the nodes, and checks that the disks of `ids` have the same batches of `topic`.
    pub async fn assert_same_on(mut self, topic: &str, ids: &[i32]) {
        let count = self.partitions(topic).await.len();
        self.kill_all().await;
        for partition in 0..count {
            let mut copies = Vec::new();
            for &id in ids {
                let path = self.data_dir(id).join(format!("{topic}-{partition}"));
                let line = format!("--json segment dump --batches {}", path.display());
                let dump = Running::start("127.0.0.1:1", &line, Stdio::null(), None);
                let identify = |batch: &Value| {
                    ["first_offset", "leader_epoch", "crc"].map(|name| batch[name].clone())
                };
                let batches = json_lines(&dump.finish().await.success());
                copies.push(Vec::from_iter(batches.iter().map(identify)));
            }
            assert!(!copies[0].is_empty());
            assert!(copies.iter().all(|it| *it == copies[0]), "{copies:?}");
        }
    }
}

/// In ascending order.
pub fn ids(nodes: &[i32]) -> Vec<i32> {
    Vec::from_iter(BTreeSet::from_iter(nodes.iter().copied()))
}
