//! Using a data directory as the server does.

use std::path::Path;
use std::time::Duration;

use corewood_storage::{
    AppendRules, Compaction, Disk, LogError, LogId, OpenError, ReadLimit, RunPlan, SimulatedDisk,
    Store, StoreConfig, Suspicion, recover,
};
use corewood_wire::batch::{BatchBuilder, Rules, Validator};
use corewood_wire::{LeaderEpoch, Offset, Timestamp};
use tokio::sync::oneshot;

pub const NOW: Timestamp = Timestamp(1_000);
pub const JOURNAL_BYTES: u64 = 64 << 10;
pub const RULES: AppendRules = AppendRules {
    leader_epoch: LeaderEpoch(2),
    segment_bytes_max: 1 << 20,
    segment_age_max: Duration::MAX,
    answer_ahead_max: Duration::ZERO,
    is_essential: false,
    is_copy: false,
    follows_unacknowledged: false,
    suspicion: Suspicion::None,
};
pub const COMPACTION: Compaction = Compaction {
    dirty_ratio_min: 0.0,
    lag_min: Duration::ZERO,
    lag_max: Duration::MAX,
    tombstone_age: Duration::from_secs(1),
    segment_bytes_max: 300,
    segment_span_max: Duration::MAX,
    final_end: Offset(i64::MAX),
};

/// Recovers the directory for one core. Gives its store and its logs.
pub async fn start(disk: Disk, entropy: u8) -> Result<(Store, Vec<LogId>), OpenError> {
    let plan = RunPlan {
        cores: 1,
        journal_bytes: JOURNAL_BYTES,
        entropy: [entropy; 16],
        now: NOW,
    };
    let config = StoreConfig {
        memory_bytes: 32 << 20,
        bypass_bytes: 8 << 10,
        compaction_bytes: 1 << 10,
        decompressed_bytes_max: 1 << 20,
        ..StoreConfig::default()
    };
    let shard = recover(&disk, Path::new("/"), plan).await?.shards.remove(0);
    let logs = shard.logs().map(|(id, _)| id).collect();
    Ok((Store::start(disk, shard, config).await?, logs))
}

/// Queues the append before it returns.
pub fn append(
    store: &Store,
    id: LogId,
    batch: &mut BatchBuilder,
    rules: AppendRules,
) -> impl Future<Output = Result<Offset, LogError>> + use<> {
    let lenient = Rules {
        batch_bytes_max: usize::MAX,
        timestamp_max: Timestamp(i64::MAX),
        zstd_allowed: true,
        log_append_time: None,
    };
    let batch = Validator::new(1 << 20).validate(batch.finish(), &lenient);
    let (done, answer) = oneshot::channel();
    store.append(id, batch.unwrap(), rules, NOW, |it| drop(done.send(it)));
    async { Ok(answer.await.expect("every append is answered")?.base_offset) }
}

/// The bytes of a log's batches. Each read must bring the consumer forward.
pub async fn consume(store: &Store, id: LogId) -> Result<Vec<u8>, LogError> {
    let limit = ReadLimit {
        bytes: 20 << 10,
        memory_bytes: 20 << 10,
        at_least_one: true,
    };
    let bounds = store.bounds(id)?;
    let (mut offset, mut bytes) = (bounds.start, Vec::new());
    while offset < bounds.end {
        let read = store.read(id, offset, limit).await?;
        assert!(read.next_offset > offset, "a consumer is stuck at {offset}");
        offset = read.next_offset;
        bytes.extend(store.load(read.batches).await?.concat());
    }
    Ok(bytes)
}

pub async fn scrub(store: &Store, id: LogId) -> Result<(), LogError> {
    let mut next = Some(Offset(0));
    while let Some(from) = next {
        next = store.scrub(id, from, async |_| ()).await?;
    }
    Ok(())
}

async fn work_on(store: &Store, id: LogId) -> Result<(), LogError> {
    let bounds = store.bounds(id)?;
    store.find_batch(id, bounds.start, Timestamp(3)).await?;
    consume(store, id).await?;
    let mut batch = BatchBuilder::new();
    batch.push(NOW, Some(b"a"), None);
    append(store, id, &mut batch, RULES).await?;
    store
        .truncate(id, bounds.start.max(bounds.end + -1))
        .await?;
    store.compact(id, &COMPACTION, NOW, async || ()).await?;
    scrub(store, id).await
}

/// Starts, and reads and changes every log. Any of that may fail, but a directory that has been
/// accepted once must be accepted again.
pub fn serve(disk: &SimulatedDisk) {
    let life = async |disk| {
        let (store, logs) = start(disk, 2).await?;
        for id in logs {
            let _may_fail = work_on(&store, id).await;
        }
        Ok::<_, OpenError>(())
    };
    if disk.run(life).unwrap().is_ok() {
        let restart = async |disk| start(disk, 3).await.map(drop);
        disk.run(restart).unwrap().unwrap();
    }
}
