//! Writing one log's segments: jobs start in order, overlap, and are counted as finished in order.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use bytes::Bytes;
use corewood_wire::Offset;
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use tokio::sync::{Notify, OwnedSemaphorePermit, SemaphorePermit};
use tokio::task::spawn_local;

use super::pace::Urgency;
use super::state::Slot;
use super::{Shared, directories};
use crate::buffer::Lifetime;
use crate::disk::{Access, File, IfMissing, OneWrite};
use crate::error::{Damage, DiskError, Fault};
use crate::journal::Address;
use crate::layout::LogPaths;
use crate::log::{Job, Work};
use crate::manifest::{Change, StoredDamage};
use crate::{LogId, Position};

/// With one direct write at a time, a single log could not keep the disk busy.
const JOBS_IN_FLIGHT_MAX: usize = 8;
/// A busy segment's file is kept ahead of its writes by its own length, up to this much. Writes
/// that lengthen a file cannot overlap.
const RESERVE_BYTES_MAX: usize = 64 << 20;

/// The queue of one log's jobs. A task works through it while there are any.
#[derive(Default)]
pub(super) struct Lane {
    jobs: RefCell<VecDeque<Job>>,
    arrived: Notify,
    issued: Cell<u64>,
    finished: Cell<u64>,
    /// A job has finished, or the store has failed.
    moved: Notify,
    running: Cell<bool>,
    /// What the task knows of the current segment, while there is no task.
    target: Cell<Option<Target>>,
}

struct Target {
    base_offset: Offset,
    open: Option<(File, OwnedSemaphorePermit)>,
    /// The end of the space that has been reserved ahead, if any has.
    reserved: Option<Position>,
}

impl Lane {
    pub(super) fn jobs_finished(&self) -> u64 {
        self.finished.get()
    }

    pub(super) fn is_running(&self) -> bool {
        self.running.get()
    }

    pub(super) fn tell_of_failure(&self) {
        self.moved.notify_waiters();
    }

    /// Waits until so many `jobs` have finished. The progress of other lanes does not wake it.
    pub(super) async fn finish(&self, shared: &Shared, jobs: u64) -> Result<(), DiskError> {
        loop {
            shared.state.borrow().check_online()?;
            if self.jobs_finished() >= jobs {
                return Ok(());
            }
            self.moved.notified().await;
        }
    }
}

/// Queues `jobs`. Once the number returned have finished, these and all earlier ones have.
pub(super) fn submit(
    shared: &Rc<Shared>,
    id: LogId,
    slot: &mut Slot,
    jobs: impl IntoIterator<Item = Job>,
) -> u64 {
    for job in jobs {
        let lane = slot.lane.get_or_insert_default();
        lane.jobs.borrow_mut().push_back(job);
        lane.issued.set(lane.issued.get() + 1);
        if lane.running.replace(true) {
            lane.arrived.notify_one();
        } else {
            spawn_local(run(shared.clone(), id, lane.clone()));
        }
    }
    slot.lane.as_ref().map_or(0, |lane| lane.issued.get())
}

async fn run(shared: Rc<Shared>, id: LogId, lane: Rc<Lane>) {
    let mut writer = Writer {
        target: lane.target.take(),
        shared: &shared,
        lane: &lane,
        id,
    };
    // A failure is dealt with there, for the whole store.
    let _ = shared.vital(writer.work_through_jobs().await);

    // Only a log that is streaming keeps its file open, and only while descriptors are plentiful.
    let scarce = shared.writer_descriptors.available_permits() < shared.config.descriptors / 4;
    if let Some(target) = &mut writer.target
        && (scarce || target.reserved.is_none())
    {
        target.open = None;
    }
    lane.target.set(writer.target);
    lane.running.set(false);
    shared.update(|state, _| {
        if let Some(slot) = state.logs.get_mut(&id)
            && slot.log.is_asleep()
        {
            (slot.lane, slot.waiters) = Default::default();
        }
    });
}

struct Writer<'a> {
    shared: &'a Shared,
    lane: &'a Lane,
    id: LogId,
    target: Option<Target>,
}

impl Writer<'_> {
    async fn work_through_jobs(&mut self) -> Result<(), DiskError> {
        let mut in_flight = FuturesOrdered::new();
        loop {
            if in_flight.is_empty() && self.lane.jobs.borrow().is_empty() {
                return Ok(());
            }
            let has_room = in_flight.len() < JOBS_IN_FLIGHT_MAX;
            // Looking at the jobs in flight first is also what starts the newest of them.
            let job = tokio::select! {
                biased;
                Some(outcome) = in_flight.next() => {
                    self.finished(outcome?);
                    continue;
                }
                job = self.next_job(), if has_room => job,
            };
            let resizes = matches!(job.work, Work::Seal { .. } | Work::Trim { .. });
            if resizes || job.guard.is_some() {
                while let Some(outcome) = in_flight.next().await {
                    self.finished(outcome?);
                }
            }
            let guarded =
                |state: &super::State| job.guard.is_none_or(|at| state.journal.is_durable(at));
            self.shared.until(guarded).await?;
            match job.work {
                Work::Copy { start, pieces } => {
                    let end = start + pieces.iter().map(Bytes::len).sum();
                    if in_flight.is_empty() && self.is_passing(start, end) {
                        self.copy_in_passing(job.base_offset, start, pieces).await?;
                        continue;
                    }
                    let file = self.prepare(job.base_offset, start, end).await?;
                    in_flight.push_back(write(self.shared, file, start, Source::Pieces(pieces)));
                }
                Work::Bypass {
                    start,
                    blocks,
                    address,
                } => {
                    let end = start + blocks.len();
                    let file = self.prepare(job.base_offset, start, end).await?;
                    let source = Source::Bypass(blocks, address);
                    in_flight.push_back(write(self.shared, file, start, source));
                }
                Work::Seal { end } => self.seal(job.base_offset, end).await?,
                Work::Trim { end } => self.trim(job.base_offset, end).await?,
            }
        }
    }

    async fn next_job(&self) -> Job {
        loop {
            if let Some(job) = self.lane.jobs.borrow_mut().pop_front() {
                return job;
            }
            self.lane.arrived.notified().await;
        }
    }

    fn finished(&self, bypassed: Option<Address>) {
        self.lane.finished.set(self.lane.finished.get() + 1);
        self.lane.moved.notify_waiters();
        self.shared.update(|state, answers| {
            if let Some(address) = bypassed {
                state.journal.bypassed(address);
                state.settle(self.id, answers);
            }
        });
        // The write's buffer may be what waiting appends were short of.
        self.shared.commit_wanted.notify_one();
    }

    async fn open(&mut self, base_offset: Offset, missing: IfMissing) -> Result<File, DiskError> {
        let paths = self.paths();
        let target = self.target.get_or_insert(Target {
            base_offset,
            open: None,
            reserved: None,
        });
        assert_eq!(target.base_offset, base_offset, "a seal comes between");
        if let Some((file, _)) = &target.open {
            return Ok(file.clone());
        }
        let (shared, disk) = (self.shared, &self.shared.disk);
        let descriptor = shared.writer_descriptors.clone().acquire_owned().await;
        let path = paths.segment(base_offset);
        let create = async || {
            directories::create(shared, paths.directory()).await?;
            let file = disk.open(&path, Access::Durable, IfMissing::Create).await?;
            disk.sync_directory(paths.directory()).await.map(|()| file)
        };
        let file = match missing {
            IfMissing::Create => create().await?,
            IfMissing::Fail => match disk.open(&path, Access::Durable, missing).await {
                // The journal's bytes still need a home, or the core's other logs could not go on.
                Err(error) if error.is_not_found() => {
                    let damage = Damage::whole_file(path.clone(), Fault::Missing);
                    shared.take_offline(self.id, damage.clone());
                    let (log, damage) = (self.id, StoredDamage::from(&damage));
                    shared.record(&[Change::Damaged { log, damage }]).await?;
                    create().await?
                }
                opened => opened?,
            },
        };
        target.open = Some((file.clone(), descriptor.expect("it is never closed")));
        Ok(file)
    }

    fn missing(&self, start: Position) -> IfMissing {
        match (&self.target, start) {
            (None, Position::START) => IfMissing::Create,
            _ => IfMissing::Fail,
        }
    }

    fn is_streaming(&self, start: Position, end: Position) -> bool {
        let config = &self.shared.config;
        end - start >= config.bypass_bytes.min(config.write_behind_bytes) / 2
    }

    /// Whether the segment's file exists, and would be opened for this one write and closed again.
    fn is_passing(&self, start: Position, end: Position) -> bool {
        self.target.as_ref().is_none_or(|it| it.open.is_none())
            && self.missing(start) == IfMissing::Fail
            && !(self.is_streaming(start, end) && end.within_block() == 0)
            && self.lane.jobs.borrow().is_empty()
    }

    /// A checkpoint of thousands of quiet logs is made of these.
    async fn copy_in_passing(
        &mut self,
        base_offset: Offset,
        start: Position,
        pieces: Vec<Bytes>,
    ) -> Result<(), DiskError> {
        let (shared, disk) = (self.shared, &self.shared.disk);
        let (turn, bytes) = gather(shared, pieces).await;
        let write = OneWrite {
            path: self.paths().segment(base_offset).into(),
            access: Access::Durable,
            missing: IfMissing::Fail,
            position: start,
            bytes,
        };
        let written = disk.write_once(&write).await;
        // Those who hold the descriptors may be waiting for a turn.
        drop(turn);
        match written {
            Err(error) if error.is_not_found() => {
                let file = self.open(base_offset, IfMissing::Fail).await?;
                disk.write(&file, start, write.bytes).await?;
            }
            written => written?,
        }
        self.finished(None);
        Ok(())
    }

    fn paths(&self) -> LogPaths {
        let paths = self.shared.log_paths(self.id);
        paths.expect("deletion waits for a log to be at rest")
    }

    /// Readies a segment's file for a write from `start` to `end`.
    async fn prepare(
        &mut self,
        base_offset: Offset,
        start: Position,
        end: Position,
    ) -> Result<File, DiskError> {
        let file = self.open(base_offset, self.missing(start)).await?;
        let streaming = self.is_streaming(start, end);
        let target = self.target.as_mut().expect("it was just opened");
        if streaming && end.within_block() == 0 && target.reserved.is_none_or(|at| at < end) {
            let ahead = (end - Position::START).min(RESERVE_BYTES_MAX);
            target.reserved = Some(end);
            if self.shared.state.borrow_mut().allowance.spare(ahead) {
                target.reserved = Some(end + ahead);
                // This only saves time. If space is short, the write itself will say so.
                let _ = self.shared.disk.allocate(&file, start, end + ahead).await;
            }
        }
        Ok(file)
    }

    async fn seal(&mut self, base_offset: Offset, end: Position) -> Result<(), DiskError> {
        let file = self.open(base_offset, IfMissing::Fail).await?;
        self.shared.disk.set_length(&file, end).await?;
        self.shared.disk.sync(&file).await?;
        self.target = None;
        self.finished(None);
        Ok(())
    }

    async fn trim(&mut self, base_offset: Offset, end: Position) -> Result<(), DiskError> {
        let reserved = self.target.as_ref().and_then(|target| target.reserved);
        if reserved.is_some_and(|reserved| reserved > end) {
            let file = self.open(base_offset, IfMissing::Fail).await?;
            self.shared.disk.set_length(&file, end).await?;
        }
        self.target = None;
        self.finished(None);
        Ok(())
    }
}

enum Source {
    Pieces(Vec<Bytes>),
    Bypass(Bytes, Address),
}

/// Gives the address of the batch's record, if the write was a bypass.
async fn write(
    shared: &Shared,
    file: File,
    start: Position,
    source: Source,
) -> Result<Option<Address>, DiskError> {
    match source {
        Source::Bypass(blocks, address) => {
            shared.disk.write(&file, start, blocks).await?;
            Ok(Some(address))
        }
        Source::Pieces(pieces) => {
            let (_turn, blocks) = gather(shared, pieces).await;
            shared.disk.write(&file, start, blocks).await?;
            Ok(None)
        }
    }
}

/// Waits for a turn to copy `pieces`, and puts them in aligned blocks.
async fn gather(shared: &Shared, pieces: Vec<Bytes>) -> (SemaphorePermit<'_>, Bytes) {
    let bytes = pieces.iter().map(Bytes::len).sum();
    let urgency = Urgency::of(&shared.state.borrow());
    let turn = shared.copies.turn(bytes, urgency).await;
    let arena = &mut shared.state.borrow_mut().memory.arena;
    let mut blocks = arena.allocate(bytes, Lifetime::Transient);
    pieces.into_iter().for_each(|piece| blocks.put(&piece));
    (turn, blocks.finish())
}
