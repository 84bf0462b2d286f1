//! The lines of a station, their consumers, and whose turn it is. No I/O.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::memory::Share;
use super::orders::{ConsumerId, LineId, Refusal, Slot, Terms};

/// Of the deliveries that a line has not passed on. There can always be one.
const WINDOW_BYTES: usize = 512 << 10;
/// What a line takes, and a consumer.
const MEMBER_BYTES: usize = 256;

/// The higher priority first, and then the one that has waited longer.
type Rank = (Reverse<i64>, u64);

#[derive(Debug)]
struct Consumer {
    terms: Terms,
    seniority: u64,
    held: u32,
    rank: Option<Rank>,
}

#[derive(Debug, Default)]
struct Line {
    consumers: BTreeMap<ConsumerId, Consumer>,
    /// Each with its consumer, unless it was asked for.
    held: BTreeMap<Slot, Option<ConsumerId>>,
    unpassed_bytes: usize,
}

#[derive(Debug)]
pub(super) struct Consumers {
    lines: BTreeMap<LineId, Line>,
    /// Those that may have room. One that is found to have none leaves, until that changes.
    rota: BTreeMap<Rank, (LineId, ConsumerId)>,
    by_seniority: BTreeMap<u64, (LineId, ConsumerId)>,
    /// Counts up, for ranks and seniority.
    clock: u64,
    /// Only the most senior gets messages.
    has_one_active: bool,
    has_exclusive: bool,
    held_count: u64,
    /// Of all lines.
    unpassed_bytes: usize,
    share: Share,
}

impl Consumers {
    pub(super) fn new(has_one_active: bool, share: Share) -> Self {
        Self {
            lines: BTreeMap::new(),
            rota: BTreeMap::new(),
            by_seniority: BTreeMap::new(),
            clock: 0,
            has_exclusive: false,
            held_count: 0,
            unpassed_bytes: 0,
            has_one_active,
            share,
        }
    }

    pub(super) fn count(&self) -> u64 {
        self.by_seniority.len() as u64
    }

    pub(super) fn held_count(&self) -> u64 {
        self.held_count
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = LineId> {
        self.lines.keys().copied()
    }

    pub(super) fn has_line(&self, line: LineId) -> bool {
        self.lines.contains_key(&line)
    }

    pub(super) fn open(&mut self, line: LineId) {
        self.lines.insert(line, Line::default());
        self.share.add(MEMBER_BYTES);
    }

    /// Gives what it held.
    pub(super) fn close(&mut self, id: LineId) -> Vec<Slot> {
        let consumers = self
            .lines
            .get(&id)
            .into_iter()
            .flat_map(|it| it.consumers.keys().copied());
        Vec::from_iter(consumers)
            .into_iter()
            .for_each(|it| self.cancel(id, it));
        let Some(line) = self.lines.remove(&id) else {
            return Vec::new();
        };
        self.share.remove(MEMBER_BYTES + line.unpassed_bytes);
        self.held_count -= line.held.len() as u64;
        self.unpassed_bytes -= line.unpassed_bytes;
        line.held.into_keys().collect()
    }

    fn line(&mut self, line: LineId) -> &mut Line {
        self.lines
            .get_mut(&line)
            .expect("orders of other lines are dropped")
    }

    fn enlist(&mut self, line: LineId, id: ConsumerId) {
        let consumer = self
            .lines
            .get_mut(&line)
            .and_then(|it| it.consumers.get_mut(&id));
        if let Some(consumer) = consumer.filter(|it| it.rank.is_none()) {
            self.clock += 1;
            self.rota.insert(
                *consumer
                    .rank
                    .insert((Reverse(consumer.terms.priority), self.clock)),
                (line, id),
            );
        }
    }

    fn delist(&mut self, line: LineId, id: ConsumerId) {
        if let Some(rank) = self
            .line(line)
            .consumers
            .get_mut(&id)
            .and_then(|it| it.rank.take())
        {
            self.rota.remove(&rank);
        }
    }

    pub(super) fn subscribe(
        &mut self,
        line: LineId,
        id: ConsumerId,
        terms: Terms,
    ) -> Result<(), Refusal> {
        if self.has_exclusive || (terms.is_exclusive && self.count() > 0) {
            return Err(Refusal::Exclusive);
        }
        self.cancel(line, id);
        self.clock += 1;
        let seniority = self.clock;
        self.line(line).consumers.insert(
            id,
            Consumer {
                held: 0,
                rank: None,
                terms,
                seniority,
            },
        );
        self.by_seniority.insert(seniority, (line, id));
        self.has_exclusive = terms.is_exclusive;
        self.share.add(MEMBER_BYTES);
        self.enlist(line, id);
        Ok(())
    }

    /// What it holds stays with its line.
    pub(super) fn cancel(&mut self, line: LineId, id: ConsumerId) {
        self.delist(line, id);
        if let Some(consumer) = self.line(line).consumers.remove(&id) {
            self.by_seniority.remove(&consumer.seniority);
            self.has_exclusive = false;
            self.share.remove(MEMBER_BYTES);
        }
        if let Some(&(line, id)) = self.by_seniority.values().next() {
            self.enlist(line, id);
        }
    }

    pub(super) fn set_prefetch(&mut self, line: LineId, id: ConsumerId, prefetch: u32) {
        self.line(line)
            .consumers
            .entry(id)
            .and_modify(|it| it.terms.prefetch = prefetch);
        self.enlist(line, id);
    }

    pub(super) fn passed(&mut self, id: LineId, bytes: usize) {
        let line = self.line(id);
        let (bytes, consumers) = (bytes.min(line.unpassed_bytes), line.consumers.iter());
        let waiting = Vec::from_iter(
            consumers
                .filter(|it| it.1.rank.is_none() && it.1.has_room())
                .map(|it| *it.0),
        );
        line.unpassed_bytes -= bytes;
        self.unpassed_bytes -= bytes;
        self.share.remove(bytes);
        waiting.into_iter().for_each(|it| self.enlist(id, it));
    }

    /// The one that is to get the next message, and whether it never acks.
    pub(super) fn next(&mut self) -> Option<(LineId, ConsumerId, bool)> {
        if self.unpassed_bytes > 0 && self.share.is_overdrawn() {
            return None;
        }
        loop {
            let &(line_id, id) = self.rota.values().next()?;
            let line = &self.lines[&line_id];
            let (consumer, unpassed) = (&line.consumers[&id], line.unpassed_bytes);
            let is_active = !self.has_one_active
                || self.by_seniority.keys().next() == Some(&consumer.seniority);
            if is_active
                && consumer.has_room()
                && (unpassed == 0 || (unpassed < WINDOW_BYTES && self.share.has_room(0)))
            {
                return Some((line_id, id, consumer.terms.never_acks));
            }
            self.delist(line_id, id);
        }
    }

    /// `consumer` has been sent a message of that `weight`, and goes to the back.
    pub(super) fn sent(&mut self, line: LineId, consumer: ConsumerId, weight: usize) {
        self.line(line).unpassed_bytes += weight;
        self.unpassed_bytes += weight;
        self.share.add(weight);
        if self.rota.len() > 1 {
            self.delist(line, consumer);
            self.enlist(line, consumer);
        }
    }

    pub(super) fn hold(&mut self, line: LineId, consumer: Option<ConsumerId>, slot: Slot) {
        let line = self.line(line);
        let is_new = line.held.insert(slot, consumer).is_none();
        consumer
            .and_then(|it| line.consumers.get_mut(&it))
            .into_iter()
            .for_each(|it| it.held += 1);
        self.held_count += u64::from(is_new);
    }

    /// Gives whether `line` held it.
    pub(super) fn release(&mut self, line: LineId, slot: Slot) -> bool {
        let Some(holder) = self.line(line).held.remove(&slot) else {
            return false;
        };
        self.held_count -= 1;
        if let Some(id) = holder {
            self.line(line)
                .consumers
                .entry(id)
                .and_modify(|it| it.held -= 1);
            self.enlist(line, id);
        }
        true
    }
}

impl Consumer {
    fn has_room(&self) -> bool {
        self.terms.prefetch == 0 || self.held < self.terms.prefetch
    }
}
