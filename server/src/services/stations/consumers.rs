//! The lines of a station, their consumers, and whose turn it is. No I/O.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use corewood_wire::Timestamp;
use corewood_wire::message::{Message, TableBuf};

use super::groups::Groups;
use super::memory::{Memory, Share};
use super::orders::{ConsumerId, Delivery, LineId, Refusal, Slot, Terms, weight};
use super::stock::{Handing, Progress, Stock};

/// Of the deliveries that a line has not passed on. There can always be one.
const WINDOW_BYTES: usize = 512 << 10;
/// What a line takes, and a consumer.
const MEMBER_BYTES: usize = 256;

pub(super) type Key = (LineId, ConsumerId);

#[derive(Debug, Clone, Copy)]
pub(super) struct Pull {
    pub count: u32,
    pub deadline: Timestamp,
    /// See [`Arrivals::mark`](super::arrivals::Arrivals::mark).
    pub mark: u64,
}

/// The higher priority first, and then the one that has waited longer.
type Rank = (Reverse<i64>, u64);

#[derive(Debug)]
struct Consumer {
    terms: Terms,
    seniority: u64,
    held: u32,
    rank: Option<Rank>,
    progress: Progress,
    pull: Option<Pull>,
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
    /// Those that stand alone. While there are any, only the first gets messages.
    claimants: BTreeMap<Rank, Key>,
    groups: Groups,
    /// Those that are cancelled, each with how many it still holds and its rank as a claimant. They keep their groups and
    /// their claim to stand alone until those are settled, so that no later message overtakes one that comes back.
    leaving: BTreeMap<Key, (u32, Rank)>,
    pulls: BTreeSet<(Timestamp, Key)>,
    /// Some consumer has passed a message over.
    has_progress: bool,
    /// All stand alone.
    has_one_active: bool,
    has_exclusive: bool,
    held_count: u64,
    /// Of all lines.
    unpassed_bytes: usize,
    share: Share,
}

impl Consumers {
    pub(super) fn new(has_one_active: bool, memory: &Rc<Memory>) -> Self {
        Self {
            lines: BTreeMap::new(),
            rota: BTreeMap::new(),
            by_seniority: BTreeMap::new(),
            clock: 0,
            claimants: BTreeMap::new(),
            groups: Groups::new(memory.share()),
            leaving: BTreeMap::new(),
            pulls: BTreeSet::new(),
            has_progress: false,
            has_exclusive: false,
            held_count: 0,
            unpassed_bytes: 0,
            has_one_active,
            share: memory.share(),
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
        let own = (id, ConsumerId(0))..=(id, ConsumerId(u64::MAX));
        while let Some((&key, &(_, claim))) = self.leaving.range(own.clone()).next() {
            self.dismiss(key, claim);
        }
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
        if !terms.browses && (self.has_exclusive || (terms.is_exclusive && self.count() > 0)) {
            return Err(Refusal::Exclusive);
        }
        self.cancel(line, id);
        self.clock += 1;
        let consumer = Consumer {
            held: 0,
            rank: None,
            progress: Progress::default(),
            pull: None,
            seniority: self.clock,
            terms,
        };
        if !consumer.terms.browses {
            self.by_seniority.insert(consumer.seniority, (line, id));
            if self.has_one_active || consumer.terms.stands_alone {
                self.claimants.insert(self.claim_of(&consumer), (line, id));
            }
            self.has_exclusive = consumer.terms.is_exclusive;
        }
        self.share.add(consumer.bytes());
        self.line(line).consumers.insert(id, consumer);
        self.enlist(line, id);
        Ok(())
    }

    /// What it holds stays with its line.
    pub(super) fn cancel(&mut self, line: LineId, id: ConsumerId) {
        self.delist(line, id);
        self.set_pull((line, id), None);
        let Some(consumer) = self.line(line).consumers.remove(&id) else {
            return;
        };
        self.share.remove(consumer.bytes());
        self.has_exclusive &= self.by_seniority.remove(&consumer.seniority).is_none();
        let claim = self.claim_of(&consumer);
        // Such a queue's next consumer takes over at once, as RabbitMQ's does.
        if self.has_one_active {
            self.end_claim(claim);
        }
        match consumer.held {
            0 => self.dismiss((line, id), claim),
            held => _ = self.leaving.insert((line, id), (held, claim)),
        }
    }

    /// Priority counts among ActiveMQ's exclusive consumers, but not for RabbitMQ's single active one.
    fn claim_of(&self, consumer: &Consumer) -> Rank {
        let priority = if self.has_one_active {
            0
        } else {
            consumer.terms.priority
        };
        (Reverse(priority), consumer.seniority)
    }

    fn dismiss(&mut self, key: Key, claim: Rank) {
        self.leaving.remove(&key);
        self.end_claim(claim);
        if self.groups.end_all_of(key) {
            self.search_afresh();
        }
    }

    fn end_claim(&mut self, claim: Rank) {
        if self.claimants.remove(&claim).is_some() {
            self.wake_active();
        }
    }

    /// The first that stands alone, or else all.
    fn wake_active(&mut self) {
        let active = match self.claimants.values().next() {
            Some(&first) => vec![first],
            None => self.by_seniority.values().copied().collect(),
        };
        active
            .into_iter()
            .for_each(|(line, id)| self.enlist(line, id));
    }

    fn consumer(&mut self, (line, id): Key) -> Option<&mut Consumer> {
        self.line(line).consumers.get_mut(&id)
    }

    /// The messages of a group that has ended are for anybody, also for those who have passed them over.
    fn search_afresh(&mut self) {
        self.rewind(|progress| *progress = Progress::default());
    }

    /// A browser never goes back.
    pub(super) fn rewind(&mut self, change: impl Fn(&mut Progress)) {
        if self.has_progress {
            let consumers = self
                .lines
                .values_mut()
                .flat_map(|it| it.consumers.values_mut());
            consumers
                .filter(|it| !it.terms.browses)
                .for_each(|it| change(&mut it.progress));
        }
    }

    pub(super) fn set_pull(&mut self, key: Key, new: Option<Pull>) {
        let Some(consumer) = self.consumer(key) else {
            return;
        };
        if let Some(old) = std::mem::replace(&mut consumer.pull, new) {
            self.pulls.remove(&(old.deadline, key));
        }
        if let Some(new) = new {
            self.pulls.insert((new.deadline, key));
            self.enlist(key.0, key.1);
        }
    }

    /// The pulls whose time is over, each with its mark and whether its consumer stands by.
    pub(super) fn due_pulls(&self, now: Timestamp) -> Vec<(Key, u64, bool)> {
        let due = self.pulls.iter().take_while(|it| it.0 <= now);
        let describe = |&(_, key): &(Timestamp, Key)| {
            let consumer = &self.lines[&key.0].consumers[&key.1];
            Some((key, consumer.pull?.mark, !self.is_active(consumer)))
        };
        due.filter_map(describe).collect()
    }

    pub(super) fn next_deadline(&self, now: Timestamp) -> Option<Timestamp> {
        self.pulls.iter().map(|it| it.0).find(|it| *it > now)
    }

    fn is_active(&self, consumer: &Consumer) -> bool {
        consumer.terms.browses
            || self
                .claimants
                .keys()
                .next()
                .is_none_or(|it| it.1 == consumer.seniority)
    }

    /// Gives `key` its next message, if `stock` has that at hand. Otherwise it gives whether the consumer would
    /// have taken any.
    pub(super) fn serve(
        &mut self,
        key @ (line, id): Key,
        stock: &mut Stock,
        now: Timestamp,
    ) -> Result<Delivery, bool> {
        let (groups, is_alone) = (&self.groups, !self.claimants.is_empty());
        let consumer = self
            .lines
            .get_mut(&line)
            .and_then(|it| it.consumers.get_mut(&id))
            .expect("it is in the rota");
        let Consumer {
            terms, progress, ..
        } = consumer;
        let wants = |group: Option<u32>, message: Option<&Message>| match &terms.selector {
            _ if !terms.browses
                && !is_alone
                && group
                    .and_then(|it| groups.owner(it))
                    .is_some_and(|it| it != key) =>
            {
                Some(false)
            }
            None => Some(true),
            Some(selector) => {
                let mut table = TableBuf::default();
                let properties = message?.open("", &mut table).properties;
                Some(selector.matches(|name| properties.look_up(name)))
            }
        };
        let effort = terms.selector.as_ref().map_or(0, |it| it.effort());
        let found = stock.find(progress, wants, effort, now);
        self.has_progress |= progress.is_begun();
        let (slot, group) = found.ok_or(!progress.is_begun() && !stock.needs_rest())?;
        let handing = match (terms.browses, terms.never_acks) {
            (true, _) => Handing::Copy,
            (_, true) => Handing::Finish,
            _ => Handing::Hold,
        };
        if handing == Handing::Copy {
            progress.pass(slot);
        }
        let delivery = stock
            .hand_out(slot, handing)
            .expect("it was just found warm");
        if let Some(pull) = consumer.pull {
            self.set_pull(
                key,
                Some(Pull {
                    count: pull.count - 1,
                    ..pull
                })
                .filter(|it| it.count > 0),
            );
        }
        if let Some(group) = group.filter(|_| handing != Handing::Copy) {
            self.groups.assign(group, key);
            if delivery.message.traits().ends_group && self.groups.end(group) {
                self.search_afresh();
            }
        }
        if delivery.is_held {
            self.hold(line, Some(id), slot);
        }
        self.sent(line, id, weight(&delivery.message));
        Ok(delivery)
    }

    /// Takes `key` out of the rota, and gives what puts it back in its place.
    pub(super) fn park(&mut self, key: Key) -> Option<(Rank, Key)> {
        self.rota
            .remove_entry(&self.lines[&key.0].consumers[&key.1].rank?)
    }

    pub(super) fn unpark(&mut self, parked: &[(Rank, Key)]) {
        self.rota.extend(parked.iter().copied());
    }

    pub(super) fn group_count(&self) -> usize {
        self.groups.count()
    }

    pub(super) fn set_prefetch(&mut self, line: LineId, id: ConsumerId, prefetch: u32) {
        self.line(line)
            .consumers
            .entry(id)
            .and_modify(|it| it.terms.set_prefetch(prefetch));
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

    /// The one whose turn it is.
    pub(super) fn next(&mut self) -> Option<Key> {
        if self.unpassed_bytes > 0 && self.share.is_overdrawn() {
            return None;
        }
        loop {
            let &(line_id, id) = self.rota.values().next()?;
            let line = &self.lines[&line_id];
            let (consumer, unpassed) = (&line.consumers[&id], line.unpassed_bytes);
            if self.is_active(consumer)
                && consumer.has_room()
                && (unpassed == 0 || (unpassed < WINDOW_BYTES && self.share.has_room(0)))
            {
                return Some((line_id, id));
            }
            self.delist(line_id, id);
        }
    }

    /// `consumer` has been sent a message of that `weight`, and goes to the back.
    fn sent(&mut self, line: LineId, consumer: ConsumerId, weight: usize) {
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
        let Some(id) = holder else {
            return true;
        };
        match self.leaving.get_mut(&(line, id)) {
            Some(&mut (1, claim)) => self.dismiss((line, id), claim),
            Some((held, _)) => *held -= 1,
            None => {
                self.line(line)
                    .consumers
                    .entry(id)
                    .and_modify(|it| it.held -= 1);
                self.enlist(line, id);
            }
        }
        true
    }
}

impl Consumer {
    fn has_room(&self) -> bool {
        match self.terms.pulls {
            true => self.pull.is_some(),
            false => self.terms.prefetch == 0 || self.held < self.terms.prefetch,
        }
    }

    fn bytes(&self) -> usize {
        MEMBER_BYTES + self.terms.selector.as_ref().map_or(0, |it| it.bytes())
    }
}
