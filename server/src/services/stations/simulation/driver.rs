//! What the tasks of `station`, `logged` and `letters` do, one step at a time. As there, the station
//! advances only when it is stirred or its alarm is due, and a reader looks for work only after that.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use corewood_wire::batch::{Batch, BatchBuilder, Decompressor};
use corewood_wire::message::Message;
use corewood_wire::{Offset, Timestamp};
use fastrand::Rng;

use super::known::{State, number_of};
use super::log::Log;
use super::model::{Memo, Model};
use super::transactions::Transaction;
use crate::cluster::topology::{Home, Queue};
use crate::services::relay::{Extent, Page};
use crate::services::stations::arrivals::Write;
use crate::services::stations::deaths::Death;
use crate::services::stations::dispatch::Dispatch;
use crate::services::stations::memory::Memory;
use crate::services::stations::orders::{Ask, LineId, Order, Part, Refusal, Slot, Ticket};
use crate::services::stations::stock::Note;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mistake {
    /// It says that a note is stored when it has been taken.
    AnswersEarly,
    /// It frees its log by a note that is not stored yet.
    FreesEarly,
    LosesNotes,
    ForgetsPledges,
    /// It lets its log be freed while it waits for an enrolment.
    PinsNothing,
    IgnoresSelectors,
    IgnoresGroups,
    /// It gives a pull one more than that asks for.
    Overfills,
}

/// Each gives whether it has had anything to do.
pub(super) const TASKS: [fn(&mut Driver, &mut Rng) -> bool; 14] = [
    Driver::advance,
    Driver::write,
    Driver::commit,
    Driver::conclude,
    Driver::release,
    Driver::watch,
    Driver::read,
    Driver::store,
    Driver::post,
    Driver::ask_for_enrolment,
    Driver::enrol,
    Driver::write_part,
    Driver::decide,
    Driver::read_markers,
];

#[derive(Default)]
struct Reader {
    extent: Option<Extent>,
    is_waiting: bool,
    /// What it has been given, and has yet to pass on.
    page: Option<(Offset, Result<Page, Range<Offset>>)>,
}

/// What ends with a station.
#[derive(Default)]
pub(super) struct Running {
    is_stirred: bool,
    alarm: Option<Timestamp>,
    writing: VecDeque<(Write, Bytes)>,
    written: VecDeque<(Write, Result<Offset, Refusal>)>,
    readers: Vec<Reader>,
    storing: Option<(Note, Memo, Offset)>,
    posted: Vec<(Slot, usize)>,
    /// Each with the end that the log had then.
    pub enrolling: Vec<((LineId, Ticket), Part, Offset)>,
    pub enrolled: Vec<((LineId, Ticket), Part)>,
}

pub(super) struct Driver {
    pub dispatch: Dispatch,
    pub model: Model,
    pub logs: Vec<Log>,
    pub running: Running,
    pub transactions: Vec<Transaction>,
    notes: Vec<Vec<u8>>,
    delayed: Vec<(Timestamp, Bytes)>,
    pub mistake: Option<Mistake>,
}

impl Driver {
    pub(super) fn new(
        queue: Queue,
        partitions: usize,
        memory: &Rc<Memory>,
        mistake: Option<Mistake>,
    ) -> Self {
        let model = Model {
            rules: queue.rules.clone(),
            now: Timestamp(1_000_000),
            ..Model::default()
        };
        let mut driver = Self {
            dispatch: Dispatch::new(Arc::new(queue), partitions, memory, model.now),
            logs: vec![Log::default(); partitions],
            running: Running::default(),
            transactions: Vec::new(),
            notes: Vec::new(),
            delayed: Vec::new(),
            model,
            mistake,
        };
        driver
            .running
            .readers
            .resize_with(partitions, Reader::default);
        driver
            .notes
            .push(postcard::to_stdvec(&driver.dispatch.take_note(true)).unwrap());
        driver.dispatch.note_stored();
        driver
    }

    /// What was being written may have got there.
    pub(super) fn crash(&mut self, memory: &Rc<Memory>, random: &mut Rng) {
        while random.bool() && self.commit(random) {}
        if self.running.storing.is_some() && random.bool() {
            self.store(random);
        }
        self.dispatch = Dispatch::new(
            self.dispatch.queue.clone(),
            self.logs.len(),
            memory,
            self.model.now,
        );
        self.notes
            .iter()
            .for_each(|it| self.dispatch.stock.apply(postcard::from_bytes(it).unwrap()));
        if self.mistake != Some(Mistake::ForgetsPledges) {
            self.dispatch.stock.resume_pledges();
        }
        self.orphan_transactions();
        self.running = Running {
            is_stirred: true,
            ..Running::default()
        };
        self.running
            .readers
            .resize_with(self.logs.len(), Reader::default);
        self.model.crash();
    }

    /// For each partition, the station has heard of all before this.
    pub(super) fn counted(&self) -> Vec<Offset> {
        let stock = &self.dispatch.stock;
        let stable = self
            .running
            .readers
            .iter()
            .map(|it| it.extent.map_or(Offset(0), |it| it.stable));
        let mut ends = Vec::from_iter(stable);
        match ends.first_mut() {
            Some(end) => {
                while end.0 > 0 && !stock.has_counted(*end) {
                    end.0 -= 1;
                }
            }
            None => ends.push(Offset(i64::MAX)),
        }
        ends
    }

    pub(super) fn change(&mut self) -> &mut Dispatch {
        self.running.is_stirred = true;
        &mut self.dispatch
    }

    pub(super) fn obey(&mut self, line: LineId, mut order: Order) {
        match (self.mistake, &mut order) {
            (Some(Mistake::IgnoresSelectors), Order::Ask(_, Ask::Subscribe(_, terms))) => {
                terms.selector = None
            }
            (Some(Mistake::Overfills), Order::Ask(_, Ask::Pull(_, count, _))) => *count += 1,
            _ => {}
        }
        let now = self.model.now;
        self.change().obey(line, order, now);
    }

    pub(super) fn advance(&mut self, _: &mut Rng) -> bool {
        let (running, now) = (&mut self.running, self.model.now);
        let is_due =
            std::mem::take(&mut running.is_stirred) || running.alarm.is_some_and(|it| it <= now);
        if is_due {
            running.alarm = self.dispatch.advance(now);
            running
                .readers
                .iter_mut()
                .for_each(|it| it.is_waiting = false);
        }
        is_due
    }

    fn write(&mut self, random: &mut Rng) -> bool {
        let (mut builder, bytes_max) = (
            BatchBuilder::new(),
            random.choice([1, 1000, 256 << 10]).unwrap(),
        );
        let write = self
            .logs
            .first()
            .and_then(|_| self.dispatch.arrivals.take_write(&mut builder, bytes_max));
        write
            .map(|it| self.running.writing.push_back((it, builder.finish())))
            .is_some()
    }

    pub(super) fn append(&mut self, partition: usize, batch: &[u8]) -> Offset {
        let mut decompressor = Decompressor::new(0);
        let records = Batch::parse(batch)
            .unwrap()
            .records(&mut decompressor)
            .unwrap();
        let numbers = Vec::from_iter(records.map(|it| number_of(&Message::copied(&it.unwrap()))));
        let first = self.logs[partition].append(batch, numbers.len());
        (0..)
            .zip(numbers)
            .for_each(|(place, number)| self.model.arrive(number, partition, Some(first + place)));
        first
    }

    fn commit(&mut self, random: &mut Rng) -> bool {
        let Some((write, batch)) = self.running.writing.pop_front() else {
            return false;
        };
        let outcome = match write.due {
            _ if random.u8(..30) == 0 => Err(Refusal::NotStored("the disk is full".into())),
            Some(due) => {
                self.delayed.push((due, batch));
                Ok(Offset(-1))
            }
            None => Ok(self.append(0, &batch)),
        };
        self.running.written.push_back((write, outcome));
        true
    }

    fn conclude(&mut self, _: &mut Rng) -> bool {
        let Some((write, outcome)) = self.running.written.pop_front() else {
            return false;
        };
        let dispatch = self.change();
        dispatch
            .arrivals
            .conclude(write, outcome, &mut dispatch.events);
        true
    }

    fn release(&mut self, _: &mut Rng) -> bool {
        let due = self
            .delayed
            .extract_if(.., |it| it.0 <= self.model.now)
            .next();
        due.map(|it| self.append(0, &it.1)).is_some()
    }

    pub(super) fn watch(&mut self, _: &mut Rng) -> bool {
        let is_stale = |&source: &usize| {
            self.running.readers[source].extent != Some(self.logs[source].extent())
        };
        let Some(source) = (0..self.logs.len()).find(is_stale) else {
            return false;
        };
        let extent = Some(self.logs[source].extent());
        self.running.readers[source].extent = extent;
        self.change().stock.extend(source, extent);
        true
    }

    fn read(&mut self, random: &mut Rng) -> bool {
        let (count, first) = (self.logs.len(), random.usize(..6));
        (0..count).any(|step| self.read_source((first + step) % count, random))
    }

    fn read_source(&mut self, source: usize, random: &mut Rng) -> bool {
        let (reader, stock) = (&mut self.running.readers[source], &self.dispatch.stock);
        if let Some((offset, page)) = reader.page.take() {
            self.take_in((source, offset), page, random);
            return true;
        } else if reader.is_waiting {
            return false;
        }
        let offsets = [
            stock.uncounted(source),
            stock.wanted(source, self.dispatch.demand()),
        ];
        let offset = random.choice(Vec::from_iter(offsets.into_iter().flatten()));
        reader.page = offset.map(|it| {
            (
                it,
                self.logs[source].read(it, random.choice([1, 3, 50]).unwrap()),
            )
        });
        reader.is_waiting = offset.is_none();
        offset.is_some()
    }

    fn take_in(
        &mut self,
        place: (usize, Offset),
        page: Result<Page, Range<Offset>>,
        random: &mut Rng,
    ) {
        let (demand, now) = (self.dispatch.demand(), self.model.now);
        match page {
            Ok(page) => {
                self.change()
                    .stock
                    .take_in(place, &page, demand, now, &mut Decompressor::new(0))
                    .unwrap();
                self.advance(random);
            }
            Err(offsets) => self.change().stock.fit(place.0, offsets),
        }
    }

    fn free(&mut self, floor: Offset) {
        if let Home::OwnLog(_) = self.dispatch.queue.home {
            self.logs[0].trim(floor);
            self.model.free(floor);
        }
    }

    fn store(&mut self, random: &mut Rng) -> bool {
        if let Some((note, memo, floor)) = self.running.storing.take() {
            self.notes
                .truncate(if note.is_snapshot { 0 } else { usize::MAX });
            if self.mistake != Some(Mistake::LosesNotes) || random.u8(..10) > 0 {
                self.notes.push(postcard::to_stdvec(&note).unwrap());
            }
            self.model.stored = memo;
            self.change().note_stored();
            self.free(floor);
            return true;
        }
        // The events of this have to reach the model before the note does.
        if let Some(offset) = self.dispatch.stock.straggler() {
            self.take_in((0, offset), self.logs[0].read(offset, 2), random);
            return true;
        } else if !self.dispatch.stock.is_changed() {
            return false;
        }
        let note = self.change().take_note(random.u8(..10) == 0);
        let (floor, _) = self.dispatch.stock.floor();
        match self.mistake {
            Some(Mistake::AnswersEarly) => self.dispatch.note_stored(),
            Some(Mistake::FreesEarly) => self.free(floor),
            _ => {}
        }
        self.running.storing = Some((note, self.model.memo(), floor));
        true
    }

    fn post(&mut self, random: &mut Rng) -> bool {
        if self.running.posted.is_empty() || random.bool() {
            if let Some((slot, death, message)) = self.dispatch.take_letter() {
                let number = number_of(&message);
                match slot {
                    Some(_) => self.model.post(number, death),
                    None => assert_eq!(
                        (death, self.model.messages[number].state),
                        (Death::Overflow, State::Sent)
                    ),
                }
                self.running.posted.extend(slot.map(|it| (it, number)));
                self.change();
                return true;
            } else if self.running.posted.is_empty() {
                return false;
            }
        }
        let (slot, number) = self
            .running
            .posted
            .swap_remove(random.usize(..self.running.posted.len()));
        self.change().stock.finish(slot);
        self.model.messages[number].state = State::Done;
        true
    }
}
