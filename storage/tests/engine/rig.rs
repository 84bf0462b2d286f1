//! Stores and batches for tests.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use corewood_storage::offline::{self, Flaw, Mended, OfflineError, Replicas, Step, Survey};
use corewood_storage::{
    AppendRules, Appended, Batches, Compaction, Disk, Finding, LogError, LogId, OpenError,
    Progress, ReadLimit, RunPlan, SimulatedDisk, Store, StoreConfig, Suspicion, recover_reporting,
};
use corewood_wire::batch::{
    BatchBuilder, Decompressor, Record, Rules, ValidBatch, Validator, batches,
};
use corewood_wire::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, Sequence, Timestamp, TopicId};
use tokio::sync::oneshot;

/// Batches with a value of this size skip the journal.
pub const LARGE: usize = 10_000;
pub const NOW: Timestamp = Timestamp(1_000_000_000);
pub const RULES: AppendRules = AppendRules {
    leader_epoch: LeaderEpoch(0),
    segment_bytes_max: 100_000,
    segment_age_max: Duration::from_secs(3600),
    answer_ahead_max: Duration::ZERO,
    is_essential: false,
    is_copy: false,
    follows_unacknowledged: false,
    suspicion: Suspicion::None,
};
/// Compacts whatever is dirty, and keeps tombstones for a second.
pub const EAGER: Compaction = Compaction {
    dirty_ratio_min: 0.0,
    lag_min: Duration::ZERO,
    lag_max: Duration::MAX,
    tombstone_age: Duration::from_secs(1),
    segment_bytes_max: RULES.segment_bytes_max,
    segment_span_max: Duration::MAX,
    final_end: Offset(i64::MAX),
};
pub const EVERYTHING: ReadLimit = ReadLimit {
    bytes: usize::MAX,
    memory_bytes: usize::MAX,
    at_least_one: true,
};

/// Sizes so small that a short test wraps the journal, rolls segments and runs out of descriptors.
pub fn config() -> StoreConfig {
    StoreConfig {
        memory_bytes: 32 << 20,
        bypass_bytes: 8 << 10,
        write_behind_bytes: 16 << 10,
        disk_reserve_bytes: 1 << 20,
        descriptors: 8,
        producers_max: 100,
        aborted_max: 100,
        compaction_bytes: 1 << 10,
        decompressed_bytes_max: 1 << 20,
    }
}

pub fn log(topic: u8, partition: i32) -> LogId {
    let topic = TopicId([topic; 16]);
    LogId { topic, partition }
}

pub fn validated(bytes: Bytes) -> ValidBatch {
    let rules = Rules {
        batch_bytes_max: usize::MAX,
        timestamp_max: Timestamp(i64::MAX),
        zstd_allowed: true,
        log_append_time: None,
    };
    Validator::new(1 << 20).validate(bytes, &rules).unwrap()
}

/// A batch of one record, whose timestamp is `mark` and whose value follows from it.
pub fn batch(mark: i64, value_bytes: usize) -> ValidBatch {
    let value = value(mark, value_bytes);
    validated(
        BatchBuilder::new()
            .push(Timestamp(mark), None, Some(&value))
            .finish(),
    )
}

pub fn idempotent(producer: i64, sequence: i32, value_bytes: usize) -> ValidBatch {
    keyed(producer, sequence, None, Some(value_bytes))
}

/// As [`idempotent`], with a key. Without a value it is a tombstone.
pub fn keyed(producer: i64, sequence: i32, key: Option<u8>, bytes: Option<usize>) -> ValidBatch {
    let (mark, key) = (i64::from(sequence), key.map(|key| vec![key]));
    let value = bytes.map(|bytes| value(mark, bytes));
    let batch = BatchBuilder::new()
        .producer(ProducerId(producer), ProducerEpoch(0), Sequence(sequence))
        .push(Timestamp(mark), key.as_deref(), value.as_deref())
        .finish();
    validated(batch)
}

fn value(mark: i64, bytes: usize) -> Vec<u8> {
    let mut value = vec![0; bytes];
    fastrand::Rng::with_seed(mark as u64).fill(&mut value);
    value
}

/// The stores of all cores, on one thread.
pub struct Node {
    pub disk: Disk,
    pub stores: Vec<Store>,
    pub owners: BTreeMap<LogId, usize>,
    pub findings: Vec<Finding>,
}

impl Node {
    pub async fn open(disk: Disk, root: &Path, cores: u32, seed: u64) -> Result<Self, OpenError> {
        Self::open_sized(disk, root, cores, seed, 256 << 10, config()).await
    }

    pub async fn open_sized(
        disk: Disk,
        root: &Path,
        cores: u32,
        seed: u64,
        journal_bytes: u64,
        config: StoreConfig,
    ) -> Result<Self, OpenError> {
        let plan = RunPlan {
            cores,
            journal_bytes,
            entropy: fastrand::Rng::with_seed(seed).u128(..).to_le_bytes(),
            now: NOW,
        };
        let last = std::cell::Cell::new(None);
        let report = |it: Progress| {
            let step = Some((it.journals_done, it.logs_done, it.journals));
            assert!(
                last.replace(step) <= step && it.logs_done <= it.logs,
                "{it:?}"
            );
        };
        let recovered = recover_reporting(&disk, root, plan, &report).await?;
        assert!(last.get().is_some_and(|(done, _, all)| done == all));
        let (mut stores, mut owners) = (Vec::new(), BTreeMap::new());
        for (core, shard) in recovered.shards.into_iter().enumerate() {
            owners.extend(shard.logs().map(|(id, _)| (id, core)));
            stores.push(Store::start(disk.clone(), shard, config.clone()).await?);
        }
        let findings = recovered.findings;
        Ok(Self {
            disk,
            stores,
            owners,
            findings,
        })
    }

    pub fn store(&self, id: LogId) -> &Store {
        &self.stores[self.owners[&id]]
    }

    pub async fn create(&mut self, topic: &str, id: LogId) {
        self.owners
            .insert(id, self.owners.len() % self.stores.len());
        self.store(id).create_logs(topic, &[id]).await.unwrap();
    }

    /// Queues the append before it returns.
    pub fn send(&self, id: LogId, batch: ValidBatch) -> Answer {
        self.send_with(id, batch, RULES, NOW)
    }

    pub fn send_with(
        &self,
        id: LogId,
        batch: ValidBatch,
        rules: AppendRules,
        now: Timestamp,
    ) -> Answer {
        let (done, answer) = oneshot::channel();
        let done = |outcome| drop(done.send(outcome));
        self.store(id).append(id, batch, rules, now, done);
        answer
    }

    pub async fn append(&self, id: LogId, batch: ValidBatch) -> Result<Offset, LogError> {
        Ok(self.send(id, batch).await.unwrap()?.base_offset)
    }

    pub async fn bytes_of(&self, batches: Batches) -> Vec<u8> {
        match batches {
            Batches::Memory(batches) => batches.concat(),
            Batches::File(range) => {
                let bytes = self.disk.read(&range.file, range.position, range.bytes);
                bytes.await.unwrap().into()
            }
        }
    }

    /// The marks of all batches of a log, each checked against its checksum and its offset.
    pub async fn marks(&self, id: LogId, limit: ReadLimit) -> Result<Vec<i64>, LogError> {
        let mut marks = Vec::new();
        let mut offset = self.store(id).bounds(id)?.start;
        loop {
            let read = self.store(id).read(id, offset, limit).await?;
            if offset == read.bounds.end {
                return Ok(marks);
            }
            for batch in batches(&self.bytes_of(read.batches).await) {
                let batch = batch.unwrap();
                batch.verify_crc().unwrap();
                assert_eq!(batch.header().base_offset(), offset);
                offset = batch.header().end_offset();
                marks.push(batch.header().max_timestamp().0);
            }
            assert_eq!(offset, read.next_offset);
        }
    }

    /// The offset and mark of every record of a log that may have gaps, or lose its start while it
    /// is read, and the end that the reading reached.
    pub async fn records(&self, id: LogId, limit: ReadLimit) -> Result<Reading, LogError> {
        let mut reading = Reading::default();
        let mut decompressor = Decompressor::new(1 << 20);
        loop {
            let read = match self.store(id).read(id, reading.end, limit).await {
                Err(LogError::OffsetOutOfRange { offset, start, .. }) if offset < start => {
                    reading.end = start;
                    continue;
                }
                read => read?,
            };
            if reading.end == read.bounds.end {
                return Ok(reading);
            }
            for batch in batches(&self.bytes_of(read.batches).await) {
                let batch = batch.unwrap();
                batch.verify_crc().unwrap();
                assert!(batch.header().end_offset() > reading.end);
                let records = batch
                    .records(&mut decompressor)
                    .unwrap()
                    .map(Result::unwrap);
                let records = records.filter(|record| record.offset >= reading.end);
                let content =
                    |record: Record<'_>| (record.timestamp.0, record.value.map(<[u8]>::len));
                reading
                    .records
                    .extend(records.map(|record| (record.offset.0, content(record))));
                reading.end = batch.header().end_offset();
            }
            assert!(reading.end <= read.next_offset);
        }
    }

    pub async fn offsets(&self, id: LogId) -> Vec<i64> {
        let reading = self.records(id, EVERYTHING).await.unwrap();
        reading.records.into_keys().collect()
    }

    pub async fn trim(&self, id: LogId, start: i64) -> Result<i64, LogError> {
        let mut outcomes = self.store(id).trim(&[(id, Offset(start))]).await;
        Ok(outcomes.remove(0)?.0)
    }

    /// Gives the number of segments removed.
    pub async fn sweep(&self, id: LogId) -> usize {
        let mut removed = 0;
        while self.store(id).sweep(id).await.unwrap() {
            removed += 1;
        }
        removed
    }

    /// Lets enough time pass for every log to be checkpointed and to fall asleep.
    pub async fn idle(&self) {
        for store in &self.stores {
            store.checkpoint().await.unwrap();
            (0..31).for_each(|_| store.tick(NOW));
        }
        settle().await;
    }

    pub async fn close(&self) {
        for store in &self.stores {
            store.close().await.unwrap();
        }
    }
}

#[derive(Debug, Default)]
pub struct Reading {
    /// The mark and the length of the value, by offset.
    pub records: BTreeMap<i64, (i64, Option<usize>)>,
    pub end: Offset,
}

/// The names of the files of partition 0 of the topic `t`, cut to three digits.
pub fn file_names(disk: &SimulatedDisk, extension: &str) -> Vec<String> {
    let files = disk.files("/t-0").into_iter();
    let files = files.filter(|path| path.extension().unwrap() == extension);
    let name =
        |path: std::path::PathBuf| path.file_name().unwrap().to_str().unwrap()[17..].to_owned();
    files.map(name).collect()
}

/// Surveys `path`, and verifies every segment there.
pub async fn examine(
    disk: &Disk,
    path: &str,
) -> Result<(Survey, Vec<(LogId, Flaw)>), OfflineError> {
    let (survey, mut flaws) = (offline::survey(disk, path.as_ref()).await?, Vec::new());
    for found in &survey.logs {
        let id = found.vouched.as_ref().map_or(log(0, 0), |it| it.id);
        for segment in &found.segments {
            let observe = |step: &Step| {
                if let Step::Flaw(flaw) = step {
                    flaws.push((id, flaw.clone()));
                }
            };
            segment.verify(disk, observe).await?;
        }
    }
    Ok((survey, flaws))
}

/// Repairs `path`. Gives `None` if the power is cut.
pub fn mend(
    disk: &SimulatedDisk,
    path: &str,
    replicas: Replicas,
    report: impl FnMut(Mended),
) -> Option<Result<(), OfflineError>> {
    disk.run(async |disk| {
        offline::repair(&disk, path.as_ref(), replicas, [9; 16], NOW, report).await
    })
}

pub type Answer = oneshot::Receiver<Result<Appended, LogError>>;

/// Makes all the appends at once, and expects each to succeed.
pub async fn all(appends: impl Iterator<Item = Answer>) {
    for answer in appends.collect::<Vec<_>>() {
        answer.await.unwrap().unwrap();
    }
}

/// Lets every simulated operation that can complete do so.
pub async fn settle() {
    for _ in 0..500 {
        tokio::task::yield_now().await;
    }
}

/// Runs one life of a one-core node at the root of `disk`. It ends with a power cut.
pub fn try_life<T>(
    disk: &SimulatedDisk,
    work: impl AsyncFnOnce(Node) -> T,
) -> Result<T, OpenError> {
    let seed = disk.files("/manifest").iter().fold(0, |seed, path| {
        crc32c::crc32c_append(seed, path.as_os_str().as_encoded_bytes())
    });
    let life = async |disk| Ok(work(Node::open(disk, Path::new("/"), 1, seed.into()).await?).await);
    disk.run(life).expect("no earlier power cut was asked for")
}

pub fn life<T>(disk: &SimulatedDisk, work: impl AsyncFnOnce(Node) -> T) -> T {
    try_life(disk, work).unwrap()
}
