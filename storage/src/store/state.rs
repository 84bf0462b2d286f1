//! What a store's tasks share, and the rule for when an append is answered.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::rc::Rc;

use bytes::Bytes;
use corewood_wire::batch::ValidBatch;
use corewood_wire::{Offset, Timestamp};

use super::ahead::Ahead;
use super::checkpoint::Schedule;
use super::commit::Plan;
use super::doubts::Doubts;
use super::lane::Lane;
use super::memory::Memory;
use super::space::Allowance;
use crate::error::{DiskError, LogError};
use crate::journal::{Address, Cursor, Geometry};
use crate::log::{Log, LogState};
use crate::segment::Segment;
use crate::{AppendRules, Appended, LogId, StoreConfig};

pub(super) type Done = Box<dyn FnOnce(Result<Appended, LogError>)>;
pub(super) type Answers = Vec<(Done, Result<Appended, LogError>)>;

/// An append that has no place in its log yet.
pub(super) struct Request {
    pub log: LogId,
    pub batch: ValidBatch,
    pub rules: AppendRules,
    pub now: Timestamp,
    pub done: Done,
    /// The end of its sleeping log, once that has been read.
    pub partial_block: Option<Bytes>,
}

impl Request {
    fn is_hasty(&self) -> bool {
        !self.rules.answer_ahead_max.is_zero()
    }
}

/// The requests that wait for a group.
#[derive(Default)]
pub(super) struct Queue {
    requests: VecDeque<Request>,
    bytes: usize,
    /// How many may be answered from memory.
    hasty: usize,
}

impl Queue {
    pub(super) fn push_back(&mut self, request: Request) {
        self.bytes += request.batch.size();
        self.hasty += usize::from(request.is_hasty());
        self.requests.push_back(request);
    }

    pub(super) fn push_front(&mut self, request: Request) {
        self.bytes += request.batch.size();
        self.hasty += usize::from(request.is_hasty());
        self.requests.push_front(request);
    }

    pub(super) fn pop_front(&mut self) -> Option<Request> {
        let request = self.requests.pop_front()?;
        self.bytes -= request.batch.size();
        self.hasty -= usize::from(request.is_hasty());
        Some(request)
    }

    /// Takes out the requests for the log `id`.
    pub(super) fn withdraw(&mut self, id: LogId) -> Vec<Request> {
        let all = std::mem::take(self).requests.into_iter();
        let (withdrawn, others): (Vec<_>, Vec<_>) = all.partition(|request| request.log == id);
        others
            .into_iter()
            .for_each(|request| self.push_back(request));
        withdrawn
    }

    pub(super) fn front(&self) -> Option<&Request> {
        self.requests.front()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub(super) fn has_hasty(&self) -> bool {
        self.hasty > 0
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}

/// An append that has its place, and waits to be durable.
pub(super) struct Waiter {
    /// The group with its record.
    pub group: Address,
    /// How many of its lane's jobs must have finished.
    pub jobs: u64,
    pub end_offset: Offset,
    pub appended: Appended,
    pub done: Done,
}

pub(super) struct State {
    pub logs: HashMap<LogId, Slot>,
    pub queue: Queue,
    pub plan: Plan,
    pub ahead: Ahead,
    pub journal: Cursor,
    pub memory: Memory,
    pub allowance: Allowance,
    pub schedule: Schedule,
    /// The logs that have changed since the last checkpoint began.
    pub dirty: Vec<LogId>,
    /// The producers that all logs together remember.
    pub producers: usize,
    pub doubts: Doubts,
    /// No fewer than the aborted transactions that they remember. Near its limit it is counted afresh.
    pub aborted: usize,
    /// The first request in the queue is waiting for memory or journal space.
    pub stalled: bool,
    /// No more appends are taken.
    pub closed: bool,
    failure: Option<DiskError>,
}

/// A log, and the I/O under way for it.
pub(super) struct Slot {
    pub log: Log,
    pub waiters: VecDeque<Waiter>,
    /// Present while the log is awake, and until its last job has finished.
    pub lane: Option<Rc<Lane>>,
    /// Appends that wait for the log to be woken.
    pub parked: Vec<Request>,
    /// It takes no more appends or reads.
    pub closing: bool,
    /// It is being truncated, and takes no appends until that is done.
    pub frozen: bool,
    /// This interrupted the replacing of a segment, so what its file holds is unknown.
    pub in_doubt: Option<DiskError>,
}

impl Slot {
    pub(super) fn new(state: LogState) -> Self {
        Self {
            log: Log::new(state),
            waiters: VecDeque::new(),
            lane: None,
            parked: Vec::new(),
            closing: false,
            frozen: false,
            in_doubt: None,
        }
    }

    pub(super) fn check_usable(&self) -> Result<(), LogError> {
        match &self.log.state.damage {
            _ if self.closing => Err(LogError::Unknown),
            Some(damage) => Err(LogError::Damaged(damage.clone())),
            None => self
                .in_doubt
                .clone()
                .map_or(Ok(()), |error| Err(error.into())),
        }
    }

    pub(super) fn is_at_rest(&self) -> bool {
        self.waiters.is_empty()
            && self.parked.is_empty()
            && self.lane.as_ref().is_none_or(|lane| !lane.is_running())
    }
}

impl State {
    pub(super) fn new(
        logs: BTreeMap<LogId, LogState>,
        geometry: Geometry,
        config: &StoreConfig,
    ) -> Self {
        let producers = logs.values().map(|log| log.producers.len()).sum();
        let aborted = logs.values().map(LogState::aborted_count).sum();
        let slots = logs.into_iter().map(|(id, log)| (id, Slot::new(log)));
        Self {
            logs: slots.collect(),
            queue: Queue::default(),
            plan: Plan::default(),
            ahead: Ahead::default(),
            journal: Cursor::new(geometry),
            memory: Memory::new(config.memory_bytes),
            allowance: Allowance::default(),
            schedule: Schedule::default(),
            dirty: Vec::new(),
            producers,
            doubts: Doubts::new(config.producers_max),
            aborted,
            stalled: false,
            closed: false,
            failure: None,
        }
    }

    pub(super) fn usable_log(&self, id: LogId) -> Result<&Log, LogError> {
        let slot = self.logs.get(&id).ok_or(LogError::Unknown)?;
        slot.check_usable()?;
        Ok(&slot.log)
    }

    /// The slot of a log that cannot have been deleted, because work on it is under way.
    pub(super) fn busy_slot(&mut self, id: LogId) -> &mut Slot {
        let slot = self.logs.get_mut(&id);
        slot.expect("deletion waits for a log to be at rest")
    }

    /// Gives the segments that are gone.
    pub(super) fn truncate(&mut self, id: LogId, kept: Segment) -> Vec<Segment> {
        let log = &mut self.busy_slot(id).log;
        let producers = log.state.producers.len();
        let removed = log.truncate(kept);
        self.producers -= producers - log.state.producers.len();
        removed
    }

    /// Answers the appends to `id` that are durable, as are all before them, whichever way each
    /// one went to the disk. Nothing else moves a log's durable end.
    pub(super) fn settle(&mut self, id: LogId, answers: &mut Answers) {
        let Some(slot) = self.logs.get_mut(&id) else {
            return;
        };
        let jobs_finished = slot.lane.as_ref().map_or(0, |lane| lane.jobs_finished());
        while let Some(waiter) = slot.waiters.front()
            && self.journal.is_durable(waiter.group)
            && waiter.jobs <= jobs_finished
        {
            let waiter = slot.waiters.pop_front().expect("it was just seen");
            slot.log.durable_end = waiter.end_offset;
            answers.push((waiter.done, Ok(waiter.appended)));
        }
    }

    pub(super) fn check_online(&self) -> Result<(), DiskError> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Fails every append that is under way. Their batches may or may not be found after a restart.
    pub(super) fn go_offline(&mut self, error: &DiskError, answers: &mut Answers) {
        if self.failure.is_some() {
            return;
        }
        tracing::error!(
            "{error}; this core takes no more writes: mend the disk, then restart the server"
        );
        self.failure = Some(error.clone());
        let lanes = self.logs.values().filter_map(|slot| slot.lane.as_deref());
        lanes.for_each(Lane::tell_of_failure);
        let waiters = self
            .logs
            .values_mut()
            .flat_map(|slot| slot.waiters.drain(..));
        let waiting = waiters.map(|waiter| waiter.done);
        let waiting = waiting.chain(std::mem::take(&mut self.plan).into_callbacks());
        answers.extend(waiting.map(|done| (done, Err(error.clone().into()))));
    }
}
