//! Group commit: all appends that are waiting go out in one journal write.
//!
//! There is no timer. A lone append is written at once, and groups grow by themselves when appends
//! arrive faster than the disk completes.
//!
//! An append that may be answered from memory cannot wait for the disk to get its offsets, so it
//! joins the plan at once, and the plan stays open until a write is worthwhile.

use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use corewood_wire::batch::{Decision, ValidBatch};
use tokio::task::{spawn_local, yield_now};
use zerocopy::IntoBytes;

use super::state::{Answers, Done, Request, State, Waiter};
use super::{Shared, checkpoint, lane, wake};
use crate::buffer::{Blocks, Lifetime};
use crate::error::{LogError, ProducerError};
use crate::journal::{Address, GROUP_HEADER_BYTES, GroupWriter, RECORD_HEADER_BYTES, Record};
use crate::log::Novelty;
use crate::types::{BLOCK_BYTES, whole_blocks};
use crate::{Appended, LogId};

const GROUPS_IN_FLIGHT_MAX: usize = 4;
/// A write costs far more CPU than its bytes do, so a group goes out beside another only if it
/// has this much to carry. A smaller one waits, and grows meanwhile.
const OVERLAP_BYTES_MIN: usize = 64 << 10;
/// Larger groups gain less from zeros written ahead of them than the zeros cost.
const PRIMED_GROUP_BYTES_MAX: usize = 32 << 10;

/// A group in the making.
#[derive(Default)]
pub(super) struct Plan {
    items: Vec<Item>,
    record_bytes: usize,
    /// Of the buffers for batches that skip the journal.
    bypass_bytes: usize,
}

impl Plan {
    pub(super) fn into_callbacks(self) -> impl Iterator<Item = Done> {
        self.items.into_iter().filter_map(|item| match item {
            Item::Guard(..) => None,
            Item::Batch(Placed { done, .. }) | Item::Duplicate(_, _, done) => Some(done),
        })
    }
}

enum Item {
    /// A new copy of a log's partial block.
    Guard(Record, Vec<u8>),
    Batch(Placed),
    Duplicate(LogId, Appended, Done),
}

struct Placed {
    record: Record,
    batch: ValidBatch,
    bypass: bool,
    /// Where the record's payload is in the group.
    payload: Range<usize>,
    /// It is to be answered once its bytes have been copied.
    answer_early: bool,
    done: Done,
}

impl Placed {
    fn appended(&self) -> Appended {
        Appended {
            base_offset: self.batch.header().base_offset(),
            max_timestamp: self.batch.header().max_timestamp(),
            is_later: false,
        }
    }

    /// Answers now. All that is left to do when the batch is durable is to tell the listener.
    fn answer(&mut self, shared: &Shared, answers: &mut Answers) {
        let (id, listener) = (self.record.log, shared.on_late_growth.get().cloned());
        let tell = move |_| listener.into_iter().for_each(|listener| listener(id));
        let done = std::mem::replace(&mut self.done, Box::new(tell));
        answers.push((done, Ok(self.appended())));
        self.answer_early = false;
    }
}

/// What becomes of a request.
enum Verdict {
    Place,
    Duplicate(Appended),
    /// The log is asleep, and the end of its segment has to be read first.
    Park,
}

pub(super) async fn run(shared: Rc<Shared>) {
    loop {
        shared.commit_wanted.notified().await;
        if shared.update(|state, answers| commit(&shared, state, answers)) {
            shared.commit_wanted.notify_one();
            yield_now().await;
        }
    }
}

/// Issues at most one group. Returns whether another could follow at once.
fn commit(shared: &Rc<Shared>, state: &mut State, answers: &mut Answers) -> bool {
    if let Err(error) = state.check_online() {
        let refused = std::iter::from_fn(|| state.queue.pop_front());
        answers.extend(refused.map(|request| (request.done, Err(error.clone().into()))));
        return false;
    }
    let writing = is_worth_a_write(state);
    if !writing && !state.queue.has_hasty() {
        return false;
    }
    let mut plan = std::mem::take(&mut state.plan);
    while has_room_for_next(shared, state, &plan) {
        let request = state.queue.pop_front().expect("there is room for it");
        admit(shared, state, request, &mut plan, answers);
    }
    let stalled = plan.record_bytes == 0 && !state.queue.is_empty();
    // Zeros that are in the way are gone sooner than a checkpoint could be taken.
    state.stalled = stalled && !state.journal.is_priming();
    state.plan = plan;
    if writing {
        issue_plan(shared, state, answers);
    }

    if state.stalled || checkpoint::is_due(state) {
        shared.checkpoint_wanted.notify_one();
    }
    if state.allowance.is_running_out() {
        shared.measurement_wanted.notify_one();
    }
    !stalled && is_worth_a_write(state)
}

fn is_worth_a_write(state: &State) -> bool {
    let (queue, plan) = (&state.queue, &state.plan);
    match state.journal.writes_in_flight() {
        0 => !queue.is_empty() || !plan.items.is_empty(),
        GROUPS_IN_FLIGHT_MAX.. => false,
        _ => queue.bytes() + plan.record_bytes + plan.bypass_bytes >= OVERLAP_BYTES_MIN,
    }
}

/// For those who need every placed append to be in a group that has been issued.
pub(super) fn issue_plan_now(shared: &Rc<Shared>) {
    shared.update(|state, answers| issue_plan(shared, state, answers));
}

fn issue_plan(shared: &Rc<Shared>, state: &mut State, answers: &mut Answers) {
    let (mut plan, address) = (std::mem::take(&mut state.plan), state.journal.end());
    let group = issue(shared, state, &mut plan);
    hand_over(shared, state, plan, address, &group, answers);
}

fn has_room_for_next(shared: &Rc<Shared>, state: &mut State, plan: &Plan) -> bool {
    let Some(request) = state.queue.front() else {
        return false;
    };
    let size = request.batch.size();
    let inline = if size >= shared.config.bypass_bytes {
        BLOCK_BYTES
    } else {
        size
    };
    let records_at_worst = 2 * RECORD_HEADER_BYTES + BLOCK_BYTES + inline;
    let group_bytes = whole_blocks(GROUP_HEADER_BYTES + plan.record_bytes + records_at_worst);
    // A group copies about a chunk. Then other tasks get a turn, and its buffers are counted.
    let has_copied_enough = plan.bypass_bytes >= state.memory.arena.chunk_bytes();
    if group_bytes > state.journal.room_bytes() || has_copied_enough {
        return false;
    }
    let wanted = group_bytes + plan.bypass_bytes + size;
    while !state.memory.admits(wanted) {
        state.memory.arena.reclaim();
        if !state.memory.admits(wanted) && !checkpoint::evict_oldest(shared, state) {
            return false;
        }
    }
    true
}

fn judge(shared: &Shared, state: &mut State, request: &Request) -> Result<Verdict, LogError> {
    let slot = state.logs.get_mut(&request.log).filter(|_| !state.closed);
    let slot = slot.ok_or(LogError::Unknown)?;
    slot.check_usable()?;
    if slot.frozen {
        return Err(LogError::Busy);
    }
    if !slot.parked.is_empty() {
        return Ok(Verdict::Park);
    }
    let (header, is_copy) = (request.batch.header(), request.rules.is_copy);
    let (found, end) = (header.base_offset(), slot.log.state.end_offset());
    let novelty = match is_copy {
        true if found != end => return Err(LogError::Misplaced { found, end }),
        true => slot.log.state.producers.novelty_of_copy(header),
        false => {
            let (log, rules) = (&slot.log.state, &request.rules);
            let verdict = match rules.follows_unacknowledged {
                true => log.producers.check_successor(header),
                false => log.producers.check(header),
            };
            (state.doubts).review((request.log, log), header, rules, verdict)?
        }
    };
    if let Novelty::Duplicate(appended) = novelty {
        return Ok(Verdict::Duplicate(appended));
    }
    let limit = shared.config.producers_max;
    if novelty == Novelty::NewProducer
        && state.producers >= limit
        && !is_copy
        && header.producer_id() != corewood_wire::ProducerId::RELEASER
    {
        return Err(ProducerError::TooMany { limit }.into());
    }
    let (limit, transactions) = (shared.config.aborted_max, &slot.log.state.transactions);
    if state.aborted >= limit
        && !is_copy
        && transactions
            .as_ref()
            .is_some_and(|it| it.is_opened_by(header))
    {
        return Err(ProducerError::TooManyAborted { limit }.into());
    }
    if slot.log.needs_partial_block() && request.partial_block.is_none() {
        return Ok(Verdict::Park);
    }
    // A log's first change may also cost blocks for its directory, index and manifest entry.
    let housekeeping = usize::from(!slot.log.is_dirty()) * 4 * BLOCK_BYTES;
    if !state.allowance.spend(
        request.batch.size() + housekeeping,
        request.rules.is_essential,
    ) {
        return Err(LogError::DiskFull);
    }
    state.producers += usize::from(novelty == Novelty::NewProducer);
    let decision = Decision::of(header, request.batch.body());
    state.aborted += usize::from(decision == Some(Decision::Abort));
    Ok(Verdict::Place)
}

/// Gives the request its offsets and a place in the plan, or else deals with it.
fn admit(
    shared: &Rc<Shared>,
    state: &mut State,
    mut request: Request,
    plan: &mut Plan,
    answers: &mut Answers,
) {
    let id = request.log;
    match judge(shared, state, &request) {
        Err(error) => return answers.push((request.done, Err(error))),
        Ok(Verdict::Duplicate(appended)) => {
            return plan.items.push(Item::Duplicate(id, appended, request.done));
        }
        Ok(Verdict::Park) => {
            let parked = &mut state.busy_slot(id).parked;
            if parked.is_empty() {
                spawn_local(wake::run(shared.clone(), id));
            }
            return parked.push(request);
        }
        Ok(Verdict::Place) => {}
    }

    let address = state.journal.end();
    let log = &mut state.busy_slot(id).log;
    if log.is_asleep() {
        log.wake(request.partial_block.unwrap_or_default());
    }
    let first_change = !log.is_dirty();
    if first_change && let Some((record, partial_block)) = log.make_dirty(id, address) {
        plan.record_bytes += RECORD_HEADER_BYTES + partial_block.len();
        plan.items.push(Item::Guard(record, partial_block));
    }
    let record = log.place(id, &mut request.batch, &request.rules, request.now);
    let size = request.batch.size();
    let bypass = size >= shared.config.bypass_bytes;
    let (inline, buffer) = if bypass {
        let buffer = whole_blocks(log.backlog_bytes() + size);
        (record.end.within_block(), buffer)
    } else {
        (size, 0)
    };
    plan.record_bytes += RECORD_HEADER_BYTES + inline;
    plan.bypass_bytes += buffer;
    let (settled, ahead_max) = (
        state.journal.marks().settled,
        request.rules.answer_ahead_max,
    );
    let mut placed = Placed {
        record,
        batch: request.batch,
        bypass,
        payload: 0..0,
        answer_early: state.ahead.admit(address, settled, ahead_max, request.now),
        done: request.done,
    };
    if placed.answer_early && !bypass {
        placed.batch.detach();
        placed.answer(shared, answers);
    }
    plan.items.push(Item::Batch(placed));
    state.memory.count_batch(buffer, first_change);
    state.dirty.extend(first_change.then_some(id));
    state.schedule.note_append();
}

/// Encodes the plan's records and starts writing them. Gives the group's bytes.
fn issue(shared: &Rc<Shared>, state: &mut State, plan: &mut Plan) -> Bytes {
    if plan.record_bytes == 0 {
        return Bytes::new();
    }
    let bytes = GROUP_HEADER_BYTES + plan.record_bytes;
    let mut writer = GroupWriter::new(state.memory.arena.allocate(bytes, Lifetime::Cached));
    let (mut logs, mut bypassing) = (Vec::new(), 0);
    for item in &mut plan.items {
        match item {
            Item::Guard(record, partial_block) => drop(writer.push(record, [partial_block, &[]])),
            Item::Batch(placed) => {
                let (header, body) = (placed.batch.header().as_bytes(), placed.batch.body());
                let parts = if placed.bypass {
                    last_of([header, body], placed.record.end.within_block())
                } else {
                    [header, body]
                };
                placed.payload = writer.push(&placed.record, parts);
                bypassing += usize::from(placed.bypass);
                if logs.last() != Some(&placed.record.log) {
                    logs.push(placed.record.log);
                }
            }
            Item::Duplicate(..) => {}
        }
    }
    let (geometry, address) = (*state.journal.geometry(), state.journal.end());
    let group = writer.finish(&geometry, address, state.journal.marks());
    state.journal.issue(group.len(), bypassing, logs);
    state.memory.count_buffer(group.len());

    let position = geometry.position(address);
    let write = shared
        .disk
        .write(&shared.journal_file, position, group.clone());
    if group.len() <= PRIMED_GROUP_BYTES_MAX {
        prime(shared, state);
    }
    let shared = shared.clone();
    spawn_local(async move {
        if shared.vital(write.await).is_ok() {
            shared.commit_wanted.notify_one();
            shared.update(|state, answers| {
                for id in state.journal.written(address) {
                    state.settle(id, answers);
                }
            });
        }
    });
    group
}

/// Starts writing zeros ahead of the groups, if any are due.
fn prime(shared: &Rc<Shared>, state: &mut State) {
    let Some((address, bytes)) = state.journal.begin_priming() else {
        return;
    };
    let position = state.journal.geometry().position(address);
    let zeros = Blocks::zeros(bytes);
    let write = shared.disk.write(&shared.journal_file, position, zeros);
    let shared = shared.clone();
    spawn_local(async move {
        if shared.vital(write.await).is_ok() {
            shared.commit_wanted.notify_one();
            shared.update(|state, _| state.journal.end_priming());
        }
    });
}

/// The last `count` bytes of `parts`.
fn last_of([first, second]: [&[u8]; 2], count: usize) -> [&[u8]; 2] {
    let from_second = count.min(second.len());
    [
        &first[first.len() - (count - from_second)..],
        &second[second.len() - from_second..],
    ]
}

/// Gives each batch of the issued `group` to its log, and makes its request wait.
fn hand_over(
    shared: &Rc<Shared>,
    state: &mut State,
    plan: Plan,
    address: Address,
    group: &Bytes,
    answers: &mut Answers,
) {
    let mut jobs = Vec::new();
    for item in plan.items {
        match item {
            Item::Guard(..) => {}
            Item::Duplicate(id, appended, done) => {
                // The original is durable, or it is among those that wait.
                let waiters = &mut state.busy_slot(id).waiters;
                match waiters.back() {
                    Some(last) => waiters.push_back(Waiter {
                        appended,
                        done,
                        ..*last
                    }),
                    None => answers.push((done, Ok(appended))),
                }
            }
            Item::Batch(mut placed) => {
                if placed.answer_early {
                    placed.answer(shared, answers);
                }
                let Placed { record, batch, .. } = &placed;
                let slot = state.logs.get_mut(&record.log).expect("it was just placed");
                if placed.bypass {
                    let arena = &mut state.memory.arena;
                    slot.log
                        .take_bypassing(record, batch, address, arena, &mut jobs);
                } else {
                    let threshold = shared.config.write_behind_bytes;
                    let bytes = group.slice(placed.payload.clone());
                    slot.log
                        .take_journalled(record, bytes, threshold, &mut jobs);
                }
                let jobs_issued = lane::submit(shared, record.log, slot, jobs.drain(..));
                if let Some(listener) = shared.on_issue.get() {
                    listener(record.log, record.end_offset);
                }
                slot.waiters.push_back(Waiter {
                    group: address,
                    jobs: if placed.bypass { jobs_issued } else { 0 },
                    end_offset: record.end_offset,
                    appended: placed.appended(),
                    done: placed.done,
                });
            }
        }
    }
}
