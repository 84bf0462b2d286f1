//! The messages of one queue. No I/O.
//!
//! They are in **lanes**: one for each priority, or for each partition of a topic that is only read. A
//! lane has an **entry** for each message that it has taken from the log and is not done with, and only
//! counts the rest. So a backlog takes no memory. An entry is **warm** while it has the message itself. One
//! that is handed out goes cold, and is read again if it comes back. Without a log all are warm.
//!
//! ```text
//!  log ──▶ Ready ◀──▶ Held ──▶ accepted
//!            │          │
//!            ╰─▶ Doomed ◀╯ ──▶ Posted ──▶ its dead letter is stored
//! ```

mod notes;
mod pledges;
mod reading;
mod search;

use std::collections::{BTreeSet, VecDeque};
use std::ops::{AddAssign, SubAssign};

use corewood_wire::message::{Message, Traits, USUAL_PRIORITY};
use corewood_wire::{Offset, Timestamp};
pub(super) use notes::Note;
pub(super) use pledges::Pledge;
pub(super) use reading::Demand;
use search::Sought;
pub(super) use search::{Handing, Progress};
use serde::{Deserialize, Serialize};

use super::deaths::Death;
use super::memory::Share;
use super::orders::{Delivery, Slot};
use crate::cluster::topology::{Home, Queue, QueueRules};
use crate::services::ledger::Ledger;
use crate::services::relay::Extent;

/// What an entry takes beside its message, here and with its holder.
pub(super) const ENTRY_BYTES: usize = 256;
/// While this many wait to become dead letters, no message expires or is pushed out.
const DOOMED_MAX: usize = 1024;
const NEVER: Timestamp = Timestamp(i64::MAX);

/// Of messages, and of their bodies.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Amount {
    pub messages: u64,
    pub bytes: u64,
}

impl Amount {
    pub(super) fn one(body_bytes: usize) -> Self {
        Self {
            messages: 1,
            bytes: body_bytes as u64,
        }
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        (self.messages, self.bytes) = (self.messages + other.messages, self.bytes + other.bytes);
    }
}

impl SubAssign for Amount {
    fn sub_assign(&mut self, other: Self) {
        self.messages = self.messages.saturating_sub(other.messages);
        self.bytes = self.bytes.saturating_sub(other.bytes);
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Ready,
    Held,
    Doomed,
    Posted,
}

#[derive(Debug)]
struct Entry {
    state: State,
    message: Option<Message>,
    body_bytes: u32,
    expires: Timestamp,
    returns: u32,
    group: Option<u32>,
    /// The message is stored with the entry, so it stays warm and the log need not keep it.
    is_copied: bool,
    /// The stock's `done_bytes` when it was first handed out.
    done_before: Option<u64>,
}

#[derive(Debug)]
struct Lane {
    ledger: Ledger<Entry>,
    ready: BTreeSet<Offset>,
    /// What the log has for it from the ledger's `next` on. In a topic, that counts offsets and no bytes.
    unread: Amount,
    /// Of the warm messages that are not copied.
    warm_bytes: usize,
}

/// A partition that it reads.
#[derive(Debug, Clone, Copy, Default)]
struct Source {
    extent: Option<Extent>,
    /// It has been asked for its extent, if perhaps in vain.
    is_probed: bool,
    /// An earlier station may have delivered what is before this.
    horizon: Offset,
}

#[derive(Debug)]
pub(super) struct Stock {
    home: Home,
    lifetime_ms: Option<u64>,
    has_dead_letters: bool,
    /// Of a message that names none.
    usual_priority: u8,
    /// By rising priority, or by partition.
    lanes: Vec<Lane>,
    sources: Vec<Source>,
    /// The partition that was last taken from.
    turn: usize,
    /// In a log of its own, all before this has been counted.
    counted: Offset,
    ready: Amount,
    doomed: VecDeque<(Slot, Death)>,
    sought: Sought,
    returned: Progress,
    pledges: Vec<Pledge>,
    /// The `from` of each that waits for its enrolment.
    pins: Vec<Offset>,
    /// The latest marker that has ended a pledge is before this.
    marked_end: Offset,
    /// Of all messages that it has been done with.
    done_bytes: u64,
    copied_bytes: usize,
    /// It has been loaded from notes.
    is_resumed: bool,
    is_changed: bool,
    pub share: Share,
}

impl Stock {
    /// `partitions` are those of its topic.
    pub(super) fn new(Queue { home, rules, .. }: &Queue, partitions: usize, share: Share) -> Self {
        let QueueRules {
            priority_max,
            message_lifetime_ms,
            ..
        } = *rules;
        let lane = |_| Lane {
            ledger: Ledger::new(Offset(0)),
            ready: BTreeSet::new(),
            unread: Amount::default(),
            warm_bytes: 0,
        };
        Self {
            home: *home,
            lifetime_ms: message_lifetime_ms,
            has_dead_letters: rules.dead_letter_exchange.is_some(),
            usual_priority: if rules.is_implicit { USUAL_PRIORITY } else { 0 },
            lanes: (0..partitions.max(usize::from(priority_max) + 1))
                .map(lane)
                .collect(),
            sources: vec![Source::default(); partitions],
            turn: 0,
            counted: Offset(0),
            ready: Amount::default(),
            doomed: VecDeque::new(),
            sought: Sought::default(),
            returned: Progress::default(),
            pledges: Vec::new(),
            pins: Vec::new(),
            marked_end: Offset(0),
            done_bytes: 0,
            copied_bytes: 0,
            is_resumed: false,
            is_changed: false,
            share,
        }
    }

    pub(super) fn has_log(&self) -> bool {
        !self.sources.is_empty()
    }

    fn reads_topic(&self) -> bool {
        matches!(self.home, Home::Topic(_))
    }

    fn source_of(&self, lane: usize) -> usize {
        if self.reads_topic() { lane } else { 0 }
    }

    fn lane_of(&self, source: usize, traits: Traits) -> usize {
        match self.reads_topic() {
            true => source,
            false => usize::from(traits.priority.unwrap_or(self.usual_priority))
                .min(self.lanes.len() - 1),
        }
    }

    /// What waits for a consumer.
    pub(super) fn depth(&self) -> Amount {
        let mut depth = self.ready;
        self.lanes.iter().for_each(|lane| depth += lane.unread);
        depth
    }

    fn entry(&self, slot: Slot) -> Option<&Entry> {
        self.lanes[slot.lane as usize]
            .ledger
            .open()
            .get(&slot.offset)
    }

    fn first_ready(&self, lane: usize) -> Option<Slot> {
        Some(Slot {
            offset: *self.lanes[lane].ready.first()?,
            lane: lane as u32,
        })
    }

    /// A message with no lifetime at all is given the moment at which it is first seen.
    fn new_entry(&self, traits: Traits, time: Timestamp, now: Timestamp) -> Entry {
        let expires = match self.lifetime_ms.into_iter().chain(traits.lifetime_ms).min() {
            None => NEVER,
            Some(0) => now,
            Some(lifetime) => Timestamp(time.0.saturating_add_unsigned(lifetime)),
        };
        Entry {
            state: State::Ready,
            message: None,
            body_bytes: traits.body_bytes as u32,
            returns: 0,
            group: traits.group,
            is_copied: false,
            done_before: None,
            expires,
        }
    }

    /// Counts `entry`, which is being put at `slot`.
    fn count_in(&mut self, slot: Slot, entry: &Entry) {
        let (lane, size) = (
            &mut self.lanes[slot.lane as usize],
            entry.message.as_ref().map_or(0, Message::size),
        );
        if entry.state == State::Ready {
            lane.ready.insert(slot.offset);
            self.ready += Amount::one(entry.body_bytes as usize);
        }
        *(if entry.is_copied {
            &mut self.copied_bytes
        } else {
            &mut lane.warm_bytes
        }) += size;
        self.share.add(ENTRY_BYTES + size);
    }

    fn count_out(&mut self, slot: Slot, entry: &Entry) {
        let (lane, size) = (
            &mut self.lanes[slot.lane as usize],
            entry.message.as_ref().map_or(0, Message::size),
        );
        if entry.state == State::Ready {
            lane.ready.remove(&slot.offset);
            self.ready -= Amount::one(entry.body_bytes as usize);
        }
        *(if entry.is_copied {
            &mut self.copied_bytes
        } else {
            &mut lane.warm_bytes
        }) -= size;
        self.share.remove(ENTRY_BYTES + size);
    }

    /// With [`Self::edit`], the only way in which entries change. Gives the one that was there.
    fn set(&mut self, slot: Slot, new: Option<Entry>) -> Option<Entry> {
        let ledger = &mut self.lanes[slot.lane as usize].ledger;
        let old = ledger.set(slot.offset, None);
        old.iter().for_each(|old| self.count_out(slot, old));
        if let Some(new) = new {
            self.count_in(slot, &new);
            self.lanes[slot.lane as usize]
                .ledger
                .set(slot.offset, Some(new));
        }
        self.is_changed = true;
        old
    }

    /// For what is not stored of an entry, unless [`Self::touch`] follows.
    fn edit<T>(&mut self, slot: Slot, change: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        let place = self.lanes[slot.lane as usize].ledger.get_mut(slot.offset)?;
        let mut entry = Entry {
            message: place.message.take(),
            ..*place
        };
        self.count_out(slot, &entry);
        let outcome = change(&mut entry);
        self.count_in(slot, &entry);
        *self.lanes[slot.lane as usize].ledger.get_mut(slot.offset)? = entry;
        Some(outcome)
    }

    fn touch(&mut self, slot: Slot) {
        self.lanes[slot.lane as usize].ledger.touch(slot.offset);
        self.is_changed = true;
    }

    /// For a queue without a log.
    pub(super) fn push(&mut self, message: Message, now: Timestamp) {
        let traits = message.traits();
        let (lane, entry) = (self.lane_of(0, traits), self.new_entry(traits, now, now));
        let offset = self.lanes[lane].ledger.next;
        self.lanes[lane].ledger.next = offset + 1;
        self.set(
            Slot {
                lane: lane as u32,
                offset,
            },
            Some(Entry {
                message: Some(message),
                ..entry
            }),
        );
    }

    /// The next to go, if it has an entry.
    fn head(&self) -> Option<Slot> {
        self.first_ready(
            self.lanes
                .iter()
                .rposition(|it| !it.ready.is_empty() || it.unread.messages > 0)?,
        )
    }

    /// Moves a warm entry to `state`, and gives its message.
    fn hand_over(&mut self, slot: Slot, state: State) -> Option<Message> {
        let (has_log, done_bytes) = (self.has_log(), self.done_bytes);
        self.edit(slot, |entry| {
            (entry.state, entry.done_before) = (state, entry.done_before.or(Some(done_bytes)));
            match has_log && !entry.is_copied {
                true => entry.message.take(),
                false => entry.message.clone(),
            }
        })?
    }

    /// Is done with a message, and gives it if it was warm.
    pub(super) fn finish(&mut self, slot: Slot) -> Option<Message> {
        let entry = self.set(slot, None)?;
        self.done_bytes += u64::from(entry.body_bytes) + 32;
        entry.message
    }

    /// Gives how often the message has come back, now that it counts `returns` more.
    pub(super) fn requeue(&mut self, slot: Slot, returns: u32) -> Option<u32> {
        self.returned.include(slot);
        self.touch(slot);
        self.edit(slot, |entry| {
            (entry.state, entry.returns) = (State::Ready, entry.returns.saturating_add(returns));
            entry.returns
        })
    }

    pub(super) fn doom(&mut self, slot: Slot, death: Death) {
        if !self.has_dead_letters && death != Death::Poisoned {
            self.finish(slot);
        } else if self
            .edit(slot, |entry| entry.state = State::Doomed)
            .is_some()
        {
            self.doomed.push_back((slot, death));
        }
    }

    /// Gives whether it could.
    pub(super) fn push_out_head(&mut self) -> bool {
        let head = self.head().filter(|_| self.doomed.len() < DOOMED_MAX);
        head.map(|slot| self.doom(slot, Death::Overflow)).is_some()
    }

    /// When the first at the head of any lane expires, unless nothing could be done about it.
    pub(super) fn first_expiry(&self) -> Option<(Timestamp, Slot)> {
        let heads = (0..self.lanes.len()).filter_map(|lane| self.first_ready(lane));
        let first = heads
            .filter_map(|slot| Some((self.entry(slot)?.expires, slot)))
            .min()?;
        (first.0 != NEVER && self.doomed.len() < DOOMED_MAX).then_some(first)
    }

    /// Dooms the heads that expire by `time`, and gives whether there were any.
    pub(super) fn expire(&mut self, time: Timestamp) -> bool {
        let mut has_doomed = false;
        while let Some((_, slot)) = self.first_expiry().filter(|it| it.0 <= time) {
            self.doom(slot, Death::Expired);
            has_doomed = true;
        }
        has_doomed
    }

    /// The next to become a dead letter, once it is warm. [`Self::finish`] follows when that is stored.
    pub(super) fn take_doomed(&mut self) -> Option<(Slot, Death, Message)> {
        loop {
            let &(slot, death) = self.doomed.front()?;
            if self.entry(slot).is_some_and(|it| it.message.is_none()) {
                return None;
            }
            self.doomed.pop_front();
            if let Some(message) = self.hand_over(slot, State::Posted) {
                return Some((slot, death, message));
            }
        }
    }

    /// Is done with all that waits for a consumer.
    pub(super) fn purge(&mut self) {
        for lane in 0..self.lanes.len() {
            while let Some(slot) = self.first_ready(lane) {
                self.finish(slot);
            }
            let Lane { ledger, unread, .. } = &mut self.lanes[lane];
            ledger.next = match self.home {
                Home::Topic(_) => ledger.next + unread.messages as i64,
                _ => ledger.next.max(self.counted),
            };
            self.done_bytes += std::mem::take(unread).bytes;
        }
        self.is_changed = true;
    }
}
