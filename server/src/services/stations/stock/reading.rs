//! What a stock needs of its log, and taking that in.
//!
//! A log of its own is read once as it grows, to count each lane's messages. A lane that has kept up takes
//! its own from that reading. One that is behind reads again, from where it has come to.

use std::ops::Range;

use corewood_wire::batch::{Batch, BatchError, Decompressor, Record};
use corewood_wire::message::{Message, Traits};
use corewood_wire::{Offset, Timestamp};

use super::{Amount, ENTRY_BYTES, Entry, Lane, Slot, State, Stock};
use crate::cluster::topology::Home;
use crate::services::relay::{Extent, Page};

/// What is read ahead for consumers, in all lanes together, and for each at least.
const AHEAD: (usize, usize) = (4096, 64);
const AHEAD_BYTES: (usize, usize) = (1 << 20, 64 << 10);
/// A lane may have this many entries however little memory is left, so that none stops.
const OPEN_MIN: usize = 16;
/// A message that is still out when this much after it is done with is copied, while there is room.
const STRAGGLING_BYTES: u64 = 16 << 20;
const COPIED_BYTES_MAX: usize = 4 << 20;

/// How soon messages will be asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in super::super) enum Demand {
    /// Only the heads are looked at, since they may expire.
    None,
    Later,
    Now,
}

/// The taking in of one page.
struct Intake {
    source: usize,
    from: Offset,
    demand: Demand,
    now: Timestamp,
    /// It goes on from what has been counted.
    counts: bool,
    /// For each lane of the source, whether it has taken all that it has been offered.
    takers: Vec<bool>,
}

impl Stock {
    fn lanes_of(&self, source: usize) -> Range<usize> {
        match self.reads_topic() {
            true => source..source + 1,
            false => 0..self.lanes.len(),
        }
    }

    fn ahead(&self, (in_all, least): (usize, usize)) -> usize {
        least.max(in_all / self.lanes.len())
    }

    fn may_warm(&self, lane: usize, size: usize, bytes_max: usize) -> bool {
        self.lanes[lane].warm_bytes < bytes_max && self.share.has_room(ENTRY_BYTES + size)
    }

    /// Whether `lane` takes another entry, when it is to have at most `1 / divisor` of what it may.
    fn has_appetite(&self, index: usize, demand: Demand, size: usize, divisor: usize) -> bool {
        let lane = &self.lanes[index];
        match demand {
            _ if lane.ready.is_empty() => {
                lane.ledger.open().len() < OPEN_MIN || self.share.has_room(ENTRY_BYTES)
            }
            _ if self.sought.lanes.contains_key(&index) => {
                match lane.ready.last() < self.sought.lanes.get(&index) {
                    true => self.share.has_room(ENTRY_BYTES),
                    false => divisor == 1 && self.may_warm(index, size, self.ahead(AHEAD_BYTES)),
                }
            }
            Demand::None => {
                divisor == 1 && lane.ready.len() < AHEAD.1 && self.share.has_room(ENTRY_BYTES)
            }
            _ => {
                lane.ready.len() < self.ahead(AHEAD) / divisor
                    && self.may_warm(index, size, self.ahead(AHEAD_BYTES) / divisor)
            }
        }
    }

    /// The first entry of `lane` that its log has to keep.
    pub(super) fn first_logged(&self, lane: usize) -> Option<(Offset, &Entry)> {
        self.lanes[lane]
            .ledger
            .open()
            .iter()
            .find(|it| !it.1.is_copied)
            .map(|(offset, entry)| (*offset, entry))
    }

    fn is_straggler(&self, entry: &Entry) -> bool {
        matches!(self.home, Home::OwnLog(_))
            && !entry.is_copied
            && entry
                .done_before
                .is_some_and(|it| self.done_bytes - it > STRAGGLING_BYTES)
            && self.copied_bytes + ENTRY_BYTES + entry.body_bytes as usize <= COPIED_BYTES_MAX
            // Copies stay, so they must leave room for what other consumers are waiting for.
            && self.share.has_room(ENTRY_BYTES + entry.body_bytes as usize + AHEAD_BYTES.1)
    }

    /// Where `source` has to be read to count what is new.
    pub(in super::super) fn uncounted(&self, source: usize) -> Option<Offset> {
        let is_behind = !self.reads_topic() && self.counted < self.sources[source].extent?.stable;
        is_behind.then_some(self.counted)
    }

    /// Where `source` has to be read for anything else.
    pub(in super::super) fn wanted(&self, source: usize, demand: Demand) -> Option<Offset> {
        // Reading there shows whether the log has been cut back.
        let (end, next) = (
            self.sources[source].extent?.end,
            self.lanes[source].ledger.next,
        );
        if self.reads_topic() && end < next {
            return Some(next);
        }
        let doomed = self
            .doomed
            .front()
            .map(|it| it.0)
            .filter(|it| self.source_of(it.lane as usize) == source);
        let mut awaited = doomed
            .into_iter()
            .chain(self.sought.entries.get(&source).copied());
        let cold = awaited.find(|&slot| self.entry(slot).is_some_and(|it| it.message.is_none()));
        cold.map(|it| it.offset).or_else(|| {
            let is_hungry = |&lane: &usize| {
                self.lanes[lane].unread.messages > 0
                    && self.has_appetite(lane, demand, self.usual_size(lane), 2)
            };
            Some(
                self.lanes[self.lanes_of(source).rev().find(is_hungry)?]
                    .ledger
                    .next,
            )
        })
    }

    /// Reading ahead for less than this would soon be followed by another read.
    fn usual_size(&self, lane: usize) -> usize {
        let Lane {
            ledger,
            ready,
            unread,
            ..
        } = &self.lanes[lane];
        let last = ready.last().and_then(|it| ledger.open().get(it));
        let mean = (unread.bytes / unread.messages.max(1)) as usize;
        AHEAD_BYTES
            .1
            .max(mean)
            .max(last.map_or(0, |it| it.body_bytes as usize))
    }

    /// Where its own log has to be read, to copy a message that holds up the freeing of those after it.
    pub(in super::super) fn straggler(&self) -> Option<Offset> {
        let firsts = (0..self.lanes.len()).filter_map(|lane| self.first_logged(lane));
        firsts
            .filter(|it| self.is_straggler(it.1))
            .map(|it| it.0)
            .min()
    }

    /// Takes in what `source` was read for at `from`. An entry there is warmed whatever memory is left, and
    /// given up if the log has no such message any more. Gives whether that has been of any use.
    pub(in super::super) fn take_in(
        &mut self,
        (source, from): (usize, Offset),
        page: &Page,
        demand: Demand,
        now: Timestamp,
        decompressor: &mut Decompressor,
    ) -> Result<bool, BatchError> {
        let (lanes, before) = (self.lanes_of(source), self.progress(source));
        let mut intake = Intake {
            counts: !self.reads_topic() && from <= self.counted,
            takers: lanes
                .clone()
                .map(|lane| self.lanes[lane].ledger.next >= from)
                .collect(),
            source,
            from,
            demand,
            now,
        };
        let mut has_first = false;
        for batch in &page.batches {
            for record in Batch::parse(batch)?.records(decompressor)? {
                let record = record?;
                has_first |= record.offset == from;
                if record.offset >= from {
                    self.offer(&mut intake, &record);
                }
            }
        }
        if intake.counts {
            self.counted = self.counted.max(page.next);
        }
        if let Some(extent) = &mut self.sources[source].extent {
            extent.end = extent.end.max(page.next.min(page.end));
        }
        for (index, is_taker) in lanes.zip(intake.takers) {
            let (reads_topic, lane) = (self.reads_topic(), &mut self.lanes[index]);
            if is_taker {
                lane.ledger.next = lane.ledger.next.max(page.next);
            }
            // Or it would keep the rest of the log from being freed.
            if !reads_topic && lane.unread.messages == 0 {
                lane.ledger.next = lane.ledger.next.max(self.counted);
            }
            if !reads_topic && lane.ledger.next >= self.counted {
                lane.unread = Amount::default();
            }
            let slot = Slot {
                lane: index as u32,
                offset: from,
            };
            if !has_first && page.next > from && self.entry(slot).is_some() {
                self.finish(slot);
            }
        }
        self.measure(source);
        self.is_changed = true;
        Ok(self.progress(source) != before)
    }

    /// Something that any useful read of `source` changes.
    fn progress(&self, source: usize) -> (Offset, usize, i64, usize, usize) {
        let lanes = self.lanes[self.lanes_of(source)].iter();
        let sums = lanes.fold((0_i64, 0, 0), |sum, it| {
            (
                sum.0.wrapping_add(it.ledger.next.0),
                sum.1 + it.warm_bytes,
                sum.2 + it.ledger.open().len(),
            )
        });
        (self.counted, self.copied_bytes, sums.0, sums.1, sums.2)
    }

    fn offer(&mut self, intake: &mut Intake, record: &Record<'_>) {
        let (traits, offset, size) = (Traits::of(record), record.offset, record.size());
        let lane = self.lane_of(intake.source, traits);
        let (slot, amount) = (
            Slot {
                lane: lane as u32,
                offset,
            },
            Amount::one(traits.body_bytes),
        );
        let is_new = intake.counts && offset >= self.counted;
        if is_new {
            self.counted = offset + 1;
        }
        if offset < self.lanes[lane].ledger.next {
            return self.rewarm(intake, slot, record);
        } else if is_new {
            self.lanes[lane].unread += amount;
        }
        let is_taker = &mut intake.takers[lane - intake.source];
        // One that is larger than the read has reckoned with is taken cold, or that read would be made again.
        *is_taker = *is_taker && self.has_appetite(lane, intake.demand, size.min(AHEAD_BYTES.1), 1);
        if *is_taker {
            // One with no lifetime has only the moment of its arrival.
            let seen = if is_new || self.reads_topic() {
                intake.now
            } else {
                Timestamp(0)
            };
            let entry = self.new_entry(traits, record.timestamp, seen);
            let is_warm =
                intake.demand > Demand::None && self.may_warm(lane, size, self.ahead(AHEAD_BYTES));
            self.lanes[lane].unread -= amount;
            self.lanes[lane].ledger.next = offset + 1;
            self.set(
                slot,
                Some(Entry {
                    message: is_warm.then(|| Message::copied(record)),
                    ..entry
                }),
            );
        }
    }

    /// These may have twice the room, since what has been read ahead has to wait for them.
    fn rewarm(&mut self, intake: &Intake, slot: Slot, record: &Record<'_>) {
        let Some(entry) = self.entry(slot) else {
            return;
        };
        let is_awaited = entry.state == State::Doomed
            || (entry.state == State::Ready && intake.demand > Demand::None);
        let has_room = slot.offset == intake.from
            || self.may_warm(
                slot.lane as usize,
                record.size(),
                2 * self.ahead(AHEAD_BYTES),
            );
        let is_copied = self.is_straggler(entry);
        if is_copied || (is_awaited && has_room && entry.message.is_none()) {
            // What has been read ahead has to wait for it anyway.
            if record.size() > AHEAD_BYTES.1 && !self.share.has_room(record.size()) {
                self.cool();
            }
            self.edit(slot, |entry| {
                (entry.message, entry.is_copied) = (Some(Message::copied(record)), is_copied)
            });
        }
        if is_copied {
            self.touch(slot);
        }
    }

    /// Whether anything is being read for a consumer.
    pub(in super::super) fn is_reading(&self) -> bool {
        self.is_sought()
            && (0..self.sources.len()).any(|source| self.wanted(source, Demand::Now).is_some())
    }

    /// Lets go of the messages that a search has just passed over, before `slot`, if they leave it little room.
    pub(super) fn make_room(&mut self, Slot { lane, mut offset }: Slot) {
        if self.has_log() && self.lanes[lane as usize].warm_bytes >= self.ahead(AHEAD_BYTES) / 2 {
            while let Some(&earlier) = self.lanes[lane as usize].ready.range(..offset).next_back()
                && self.edit(
                    Slot {
                        lane,
                        offset: earlier,
                    },
                    |it| it.is_copied || it.message.take().is_some(),
                ) == Some(true)
            {
                offset = earlier;
            }
        }
    }

    /// Lets go of what was read ahead.
    pub(in super::super) fn cool(&mut self) {
        for lane in 0..self.lanes.len() {
            if self.has_log() && self.lanes[lane].warm_bytes > 0 {
                for offset in self.lanes[lane].ready.clone() {
                    self.edit(
                        Slot {
                            lane: lane as u32,
                            offset,
                        },
                        |it| it.message.take_if(|_| !it.is_copied),
                    );
                }
            }
        }
    }

    /// Takes in how far `source` reaches now, or that this is not known.
    pub(in super::super) fn extend(&mut self, index: usize, extent: Option<Extent>) {
        let source = &mut self.sources[index];
        if let Some(extent) = extent
            .filter(|_| self.is_resumed && source.horizon == Offset(0) && source.extent.is_none())
        {
            source.horizon = extent.end;
        }
        // A later one may be older than the last read. The first of its own partition is exact.
        let is_exact = index == 0 && !source.is_probed;
        (source.extent, source.is_probed) = (extent, true);
        if let Some(Extent { start, end, .. }) = extent {
            self.fit(index, start..if is_exact { end } else { Offset(i64::MAX) });
        }
        self.measure(index);
    }

    fn measure(&mut self, source: usize) {
        if self.reads_topic() {
            let (lane, extent) = (&mut self.lanes[source], self.sources[source].extent);
            lane.unread.messages =
                extent.map_or(0, |it| (it.stable - lane.ledger.next).max(0) as u64);
        }
    }

    /// Gives up what `source` no longer has. Only an unclean election takes back its end.
    pub(in super::super) fn fit(&mut self, source: usize, Range { start, end }: Range<Offset>) {
        let mut is_miscounted = self.counted > end;
        for index in self.lanes_of(source) {
            let ledger = &mut self.lanes[index].ledger;
            let unreadable = ledger
                .open()
                .range(..start)
                .filter(|it| !it.1.is_copied && it.1.message.is_none());
            let lost = Vec::from_iter(unreadable.chain(ledger.open().range(end..)).map(|it| *it.0));
            is_miscounted |= !(start..=end).contains(&ledger.next);
            ledger.next = ledger.next.clamp(start, end);
            for offset in lost {
                self.finish(Slot {
                    lane: index as u32,
                    offset,
                });
            }
        }
        if is_miscounted && !self.reads_topic() {
            self.counted = self
                .lanes
                .iter()
                .map(|it| it.ledger.next)
                .min()
                .expect("it has a lane");
            self.lanes
                .iter_mut()
                .for_each(|it| it.unread = Amount::default());
        }
        self.is_changed |= is_miscounted;
        self.measure(source);
    }

    /// Whether its counts include all that its first partition has before `end`, as far as that can be read.
    pub(in super::super) fn has_counted(&self, end: Offset) -> bool {
        let reach = self.sources[0].extent.filter(|it| it.end >= end);
        reach.is_some_and(|it| self.reads_topic() || self.counted >= end.min(it.stable))
    }

    /// Whether its counts include what was there when it began.
    pub(in super::super) fn has_caught_up(&self) -> bool {
        self.sources.iter().all(|it| it.is_probed)
            && self
                .sources
                .first()
                .is_none_or(|it| self.has_counted(it.horizon))
    }
}
