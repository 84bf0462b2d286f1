//! One core's logs and journal, at work.
//!
//! | Task | Does |
//! |---|---|
//! | `commit` | turns the waiting appends into a journal group |
//! | `lane`, one per busy log | writes the log's segments |
//! | `checkpoint` | moves what the journal vouches for into the manifest |
//! | `space` | watches the disk's free space |
//!
//! They share one [`State`], borrowed only between awaits. Whenever it is not borrowed, it
//! describes exactly the groups that have been issued, and the plan for the next.
//!
//! Trimming, sweeping, truncating, compacting and scrubbing run in their caller's task.

mod ahead;
mod checkpoint;
mod commit;
mod compact;
mod directories;
mod doubts;
mod history;
mod lane;
mod lifecycle;
mod memory;
mod pace;
mod read;
mod replica;
mod scrub;
mod space;
mod state;
mod transactions;
mod trim;
mod truncate;
mod wake;

use std::cell::{OnceCell, RefCell};
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use corewood_wire::batch::ValidBatch;
use corewood_wire::{Offset, Timestamp};
pub use read::{Batches, Bounds, FileRange, Read};
pub use replica::Ends;
use state::{Answers, Request, State};
use tokio::sync::{Mutex, MutexGuard, Notify, Semaphore};
use tokio::task::spawn_local;
pub use transactions::Isolation;

use crate::disk::{Access, Disk, File, IfMissing};
use crate::error::{Damage, DiskError, Fault, LogError, ScanError};
use crate::layout::{LogPaths, Paths};
use crate::ledger::Ledger;
use crate::manifest::{Change, Manifest, StoredDamage};
use crate::segment::Segment;
use crate::types::BLOCK_BYTES;
use crate::{AppendRules, Appended, LogId, Shard, StoreConfig};

/// Segments that may be open for reading beside those in the table of open ones.
const OPENINGS_IN_FLIGHT: usize = 4;

/// A handle to one core's store. It stays on that core.
#[derive(Clone)]
pub struct Store(Rc<Shared>);

struct Shared {
    disk: Disk,
    paths: Paths,
    run: u64,
    config: StoreConfig,
    journal_file: File,
    state: RefCell<State>,
    readers: RefCell<history::Readers>,
    manifest: Mutex<Ledger<Manifest>>,
    /// Held by whatever needs the set of logs and their files to stay as they are.
    housekeeping: Mutex<()>,
    /// Held while an index is rebuilt, so that many readers cause one rebuild.
    rebuilding: Mutex<()>,
    /// Held through a compaction pass, so that a core has one table of keys.
    compacting: Mutex<()>,
    on_late_growth: OnceCell<Rc<dyn Fn(LogId)>>,
    on_issue: OnceCell<Box<dyn Fn(LogId, Offset)>>,
    writer_descriptors: Arc<Semaphore>,
    copies: pace::Pace,
    directories: directories::Directories,
    openings: Arc<Semaphore>,
    commit_wanted: Notify,
    checkpoint_wanted: Notify,
    measurement_wanted: Notify,
    /// Signalled whenever I/O completes.
    progress: Notify,
}

impl fmt::Debug for Store {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Store")
    }
}

impl Store {
    /// Starts the store's tasks on the current thread.
    pub async fn start(disk: Disk, shard: Shard, config: StoreConfig) -> Result<Self, DiskError> {
        let largest_records = config.bypass_bytes + 2 * BLOCK_BYTES;
        assert!(config.bypass_bytes >= BLOCK_BYTES);
        assert!(largest_records <= shard.geometry.group_bytes_max());

        let journal = shard.paths.journal(shard.core);
        let journal_file = disk
            .open(&journal, Access::Durable, IfMissing::Fail)
            .await?;
        let state = State::new(shard.logs, shard.geometry, &config);
        let chunk_bytes = state.memory.arena.chunk_bytes();
        let shared = Rc::new(Shared {
            state: RefCell::new(state),
            readers: RefCell::new(history::Readers::new(config.descriptors / 4)),
            manifest: Mutex::new(shard.manifest),
            housekeeping: Mutex::default(),
            rebuilding: Mutex::default(),
            compacting: Mutex::default(),
            on_late_growth: OnceCell::new(),
            on_issue: OnceCell::new(),
            writer_descriptors: Semaphore::new(config.descriptors.div_ceil(2)).into(),
            copies: pace::Pace::new(config.write_behind_bytes, chunk_bytes),
            directories: Default::default(),
            openings: Semaphore::new(OPENINGS_IN_FLIGHT).into(),
            commit_wanted: Notify::new(),
            checkpoint_wanted: Notify::new(),
            measurement_wanted: Notify::new(),
            progress: Notify::new(),
            paths: shard.paths,
            run: shard.run,
            journal_file,
            config,
            disk,
        });
        space::measure(&shared, shard.cores).await?;
        spawn_local(space::run(shared.clone(), shard.cores));
        spawn_local(commit::run(shared.clone()));
        spawn_local(checkpoint::run(shared.clone()));
        Ok(Self(shared))
    }

    /// Appends `batch` after all that was passed here before, and calls `done` once it is durable
    /// or refused, or sooner if `rules` say so. A retry of an idempotent batch is answered as the
    /// original, once that is durable.
    ///
    /// When memory or the journal is full, batches wait. The caller bounds how many: `batch` is
    /// dropped before `done` is called.
    pub fn append(
        &self,
        log: LogId,
        batch: ValidBatch,
        rules: AppendRules,
        now: Timestamp,
        done: impl FnOnce(Result<Appended, LogError>) + 'static,
    ) {
        self.0.state.borrow_mut().queue.push_back(Request {
            log,
            batch,
            rules,
            now,
            done: Box::new(done),
            partial_block: None,
        });
        self.0.commit_wanted.notify_one();
    }

    /// Has `listener` told whenever an append that was answered from memory becomes durable, and
    /// so readable. A store has one listener.
    pub fn on_late_growth(&self, listener: impl Fn(LogId) + 'static) {
        let first = self.0.on_late_growth.set(Rc::new(listener));
        assert!(first.is_ok(), "the store has a listener");
    }

    /// What its batches take now, and what they may.
    pub fn memory_bytes(&self) -> (usize, usize) {
        (
            self.0.state.borrow().memory.held_bytes(),
            self.0.config.memory_bytes,
        )
    }

    /// Whether appends are waiting for the disk at this moment.
    pub fn is_committing(&self) -> bool {
        self.0.state.borrow().journal.oldest_unsettled().is_some()
    }

    /// Does what depends on time rather than on traffic. Call it about once a second.
    pub fn tick(&self, now: Timestamp) {
        self.0.readers.borrow_mut().tick();
        self.0.measurement_wanted.notify_one();
        checkpoint::tick(&self.0, now);
    }

    /// Puts every durable batch in its segment, and the manifest up to date.
    pub async fn checkpoint(&self) -> Result<(), DiskError> {
        checkpoint::take(&self.0).await
    }
}

impl Shared {
    /// Waits for I/O to make `condition` true, or to fail.
    async fn until(&self, condition: impl Fn(&State) -> bool) -> Result<(), DiskError> {
        loop {
            let progress = self.progress.notified();
            {
                let state = self.state.borrow();
                state.check_online()?;
                if condition(&state) {
                    return Ok(());
                }
            }
            progress.await;
        }
    }

    /// Changes the state, and then, with the state released, gives the answers that this led to.
    fn update<T>(&self, change: impl FnOnce(&mut State, &mut Answers) -> T) -> T {
        let mut answers = Answers::new();
        let outcome = change(&mut self.state.borrow_mut(), &mut answers);
        for (done, answer) in answers {
            done(answer);
        }
        self.progress.notify_waiters();
        outcome
    }

    /// Takes the store offline if `outcome`, of a write or a sync, is a failure.
    ///
    /// It is never tried again: the kernel may have dropped the bytes and would report success.
    fn vital<T>(&self, outcome: Result<T, DiskError>) -> Result<T, DiskError> {
        if let Err(error) = &outcome {
            self.update(|state, answers| state.go_offline(error, answers));
            self.commit_wanted.notify_one();
        }
        outcome
    }

    async fn record(&self, changes: &[Change]) -> Result<(), DiskError> {
        let mut manifest = self.manifest.lock().await;
        self.state.borrow().check_online()?;
        self.vital(manifest.append(&self.disk, changes).await)?;
        let journal = &mut self.state.borrow_mut().journal;
        journal.manifest_written(manifest.sequence());
        Ok(())
    }

    /// Takes one log offline until the next start, which looks at its files afresh.
    fn take_offline(&self, id: LogId, damage: Damage) -> LogError {
        let damage = Arc::new(damage);
        if let Some(slot) = self.state.borrow_mut().logs.get_mut(&id) {
            slot.log.state.damage = Some(damage.clone());
        }
        let error = LogError::Damaged(damage);
        tracing::error!("{error}");
        error
    }

    /// Takes the log offline if reading `segment` has found damage. A start does not read
    /// segments and would not find it again, so the manifest remembers.
    async fn scanned<T>(
        &self,
        id: LogId,
        segment: &Segment,
        outcome: Result<T, ScanError>,
    ) -> Result<T, LogError> {
        let damage = match outcome {
            Ok(found) => return Ok(found),
            Err(ScanError::Disk(error)) => return Err(error.into()),
            Err(ScanError::Damaged(damage)) => damage,
        };
        let _log_stays = self.hold_files().await?;
        self.check_current(id, segment)?;
        let error = self.take_offline(id, damage.clone());
        let damage = StoredDamage::from(&damage);
        self.record(&[Change::Damaged { log: id, damage }]).await?;
        Err(error)
    }

    /// Keeps checkpoints, deletions and shutdown from touching the logs' files.
    ///
    /// After a failed write nobody may touch them: the manifest may or may not have taken its last
    /// entry, so it is unknown which files it names.
    async fn hold_files(&self) -> Result<MutexGuard<'_, ()>, LogError> {
        let held = self.housekeeping.lock().await;
        self.state.borrow().check_online()?;
        match self.state.borrow().closed {
            true => Err(LogError::Unknown),
            false => Ok(held),
        }
    }

    /// Fails with [`LogError::Busy`] if `segment` has been swept, rewritten or truncated.
    fn check_current(&self, id: LogId, segment: &Segment) -> Result<(), LogError> {
        let is_current = self.state.borrow().usable_log(id)?.has(segment);
        is_current.then_some(()).ok_or(LogError::Busy)
    }

    async fn open_segment(
        &self,
        id: LogId,
        segment: &Segment,
        access: Access,
    ) -> Result<File, LogError> {
        let path = self.log_paths(id)?.segment(segment.base_offset);
        let file = self.disk.open(&path, access, IfMissing::Fail).await;
        // Had the segment gone meanwhile, this could be the file of its successor.
        self.check_current(id, segment)?;
        match file {
            Err(error) if error.is_not_found() => {
                Err(self.take_offline(id, Damage::whole_file(path, Fault::Missing)))
            }
            opened => Ok(opened?),
        }
    }

    fn log_paths(&self, id: LogId) -> Result<LogPaths, LogError> {
        let state = self.state.borrow();
        let slot = state.logs.get(&id).ok_or(LogError::Unknown)?;
        Ok(self.paths.log(&slot.log.state.topic, id.partition))
    }
}
