//! Checkpoints: making the journal's records redundant, so that its space and the memory of their
//! batches can be used again.
//!
//! The order is what makes this safe: segments and their directories are durable, then the
//! manifest, and only then is the journal's space released. Appends carry on throughout.

use std::rc::Rc;

use corewood_wire::Timestamp;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::state::State;
use super::{Shared, commit, lane, pace};
use crate::error::DiskError;
use crate::log::Flush;
use crate::manifest::Change;
use crate::{LogId, index};

/// A checkpoint begins when appends have paused for this many ticks.
const QUIET_TICKS: u64 = 5;
/// A checkpoint begins when the oldest append without one is this many ticks old.
const DIRTY_TICKS_MAX: u64 = 30;
/// How long checkpointed batches stay in memory, if nothing else needs it.
const KEPT_TICKS_MAX: u64 = 30;
const EXPIRY_EVERY_TICKS: u64 = 30;
const PRODUCER_IDLE_MS_MAX: i64 = 24 * 60 * 60 * 1000;
/// When producers are many, they are forgotten sooner, but not while a client might still retry.
const PRODUCER_IDLE_MS_MIN: i64 = 5 * 60 * 1000;

/// Decides on checkpoints by time. It counts ticks, so a clock that jumps does not matter.
#[derive(Debug, Default)]
pub(super) struct Schedule {
    tick: u64,
    /// The ticks of the first and last append since a checkpoint began.
    appends: Option<(u64, u64)>,
    /// An expiry that the manifest has yet to hear of.
    producers_expired_before: Option<Timestamp>,
}

impl Schedule {
    pub(super) fn note_append(&mut self) {
        self.appends.get_or_insert((self.tick, self.tick)).1 = self.tick;
    }

    fn is_due(&self) -> bool {
        self.appends.is_some_and(|(first, last)| {
            self.tick - first >= DIRTY_TICKS_MAX || self.tick - last >= QUIET_TICKS
        })
    }
}

/// Half of the journal is left for the appends that arrive during the checkpoint.
pub(super) fn is_due(state: &State) -> bool {
    state.journal.used_bytes() >= state.journal.geometry().capacity() / 2
        || state.memory.wants_checkpoint()
        || state.schedule.is_due()
}

pub(super) fn tick(shared: &Rc<Shared>, now: Timestamp) {
    let state = &mut *shared.state.borrow_mut();
    state.schedule.tick += 1;
    let tick = state.schedule.tick;
    if is_due(state) {
        shared.checkpoint_wanted.notify_one();
    }
    let is_old = |since| tick - since >= KEPT_TICKS_MAX;
    while state.memory.oldest_kept_since().is_some_and(is_old) {
        evict_oldest(shared, state);
    }
    if state.memory.is_empty() {
        state.memory.arena.shrink();
    }
    if state.aborted >= shared.config.aborted_max / 2 {
        let logs = state.logs.values();
        state.aborted = logs.map(|slot| slot.log.state.aborted_count()).sum();
    }
    if tick.is_multiple_of(EXPIRY_EVERY_TICKS) {
        state.doubts.age();
    }
    let crowded = state.producers >= shared.config.producers_max / 2;
    if tick.is_multiple_of(EXPIRY_EVERY_TICKS) && state.producers > 0 {
        let idle = [PRODUCER_IDLE_MS_MAX, PRODUCER_IDLE_MS_MIN][usize::from(crowded)];
        expire_producers(state, Timestamp(now.0 - idle));
    }
}

fn expire_producers(state: &mut State, before: Timestamp) {
    let remaining = state.logs.values_mut().map(|slot| {
        slot.log.state.producers.expire(before);
        slot.log.state.producers.len()
    });
    let remaining = remaining.sum();
    if remaining < state.producers {
        let recorded = &mut state.schedule.producers_expired_before;
        *recorded = Some(before).max(*recorded);
    }
    state.producers = remaining;
}

/// Drops the oldest checkpoint's batches from memory. Returns whether there was one.
pub(super) fn evict_oldest(shared: &Rc<Shared>, state: &mut State) -> bool {
    let Some(ends) = state.memory.take_oldest() else {
        return false;
    };
    for (id, segment) in ends {
        if let Some(slot) = state.logs.get_mut(&id) {
            let trim = slot.log.evict(segment).filter(|_| !slot.closing);
            lane::submit(shared, id, slot, trim);
        }
    }
    state.memory.arena.reclaim();
    true
}

pub(super) async fn run(shared: Rc<Shared>) {
    loop {
        shared.checkpoint_wanted.notified().await;
        let wanted = {
            let state = shared.state.borrow();
            is_due(&state) || state.stalled
        };
        if wanted && take(&shared).await.is_err() {
            return;
        }
    }
}

pub(super) async fn take(shared: &Rc<Shared>) -> Result<(), DiskError> {
    let _logs_stay = shared.housekeeping.lock().await;
    commit::issue_plan_now(shared);
    let (journal_start, flushes, expiry) = {
        let state = &mut *shared.state.borrow_mut();
        if state.dirty.is_empty() {
            return state.check_online();
        }
        let begin = |id| Some((id, state.logs.get_mut(&id)?.log.begin_flush()?));
        let flushes: Vec<_> = state.dirty.drain(..).filter_map(begin).collect();
        state.memory.begin_checkpoint();
        (state.schedule.appends, state.stalled) = (None, false);
        let expiry = state.schedule.producers_expired_before.take();
        (state.journal.end(), flushes, expiry)
    };

    // Only what is durable may enter an index or the manifest.
    shared
        .until(|state| state.journal.marks().durable >= journal_start)
        .await?;
    let writes = stream::iter(&flushes).map(|(id, flush)| write_out(shared, *id, flush));
    let mut writes = writes.buffer_unordered(pace::COPIES_IN_FLIGHT_MAX);
    while writes.try_next().await?.is_some() {}
    drop(writes);

    let mut ends = Vec::with_capacity(flushes.len());
    let mut changes = Vec::from_iter(expiry.map(|before| Change::ExpireProducers { before }));
    for (log, flush) in flushes {
        let (update, delta) = (flush.update, flush.transactions);
        ends.extend(update.segments.last().map(|segment| (log, *segment)));
        changes.push(Change::Update { log, update });
        changes.extend(delta.map(|delta| Change::Transactions { log, delta }));
    }
    changes.push(Change::Checkpoint { journal_start });
    shared.record(&changes).await?;

    shared.update(|state, _| {
        state.journal.release(journal_start);
        for (id, segment) in &ends {
            state.busy_slot(*id).log.vouched_end = segment.end_offset;
        }
        state.memory.end_checkpoint(ends, state.schedule.tick);
        while state.memory.keeps_too_much() {
            evict_oldest(shared, state);
        }
    });
    shared.commit_wanted.notify_one();
    Ok(())
}

/// Puts one log's flushed batches in their segments, and their entries in the indexes.
async fn write_out(shared: &Rc<Shared>, id: LogId, flush: &Flush) -> Result<(), DiskError> {
    let segments = &flush.update.segments;
    let last = segments.last().expect("a changed log has a batch");
    let (lane, jobs) = {
        let mut state = shared.state.borrow_mut();
        let slot = state.busy_slot(id);
        let job = slot.log.write_through(last);
        let jobs = lane::submit(shared, id, slot, job);
        (slot.lane.clone().expect("the log has had jobs"), jobs)
    };
    lane.finish(shared, jobs).await?;

    let paths = shared.log_paths(id).expect("deletion waits its turn");
    let mut entries = flush.index_entries.as_slice();
    for segment in segments {
        let own = index::take_entries_of(segment, &mut entries);
        if !own.is_empty() || segment.base_offset >= flush.first_offset {
            let path = paths.index(segment.base_offset);
            index::write_or_warn(&shared.disk, &path, id, segment, own).await;
        }
    }
    Ok(())
}
