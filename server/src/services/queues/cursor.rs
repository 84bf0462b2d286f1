//! How far one queue has come in one partition. No I/O.
//!
//! A message is open in the cursor's [`Ledger`] from its first delivery until it is done with.
//!
//! ```text
//!  new ──▶ Locked ──▶ accepted
//!           ▲  │ ╰──▶ Doomed ──▶ dead letter      rejected, or out of deliveries
//!           │  ▼
//!        Ready ◀── Waiting                        released, timed out, or its worker has gone
//! ```

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use corewood_storage::Bounds;
use corewood_wire::{Offset, Timestamp};
use serde::{Deserialize, Serialize};

use crate::cluster::QueueSettings;
use crate::services::ledger::{self, Ledger};
use crate::services::machine::milliseconds;

/// Names a worker, for as long as this node runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Holder(pub u128);

/// Locks go by a clock that cannot be set, and what is stored by one that outlasts the process.
#[derive(Debug, Clone, Copy)]
pub(super) struct Now {
    pub uptime: Duration,
    pub wall: Timestamp,
}

/// What a worker says of a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Accept,
    /// It is to be delivered again.
    Release,
    Reject,
    /// The worker needs more time.
    Renew,
    /// The worker has found no record there. As [`Self::Accept`], if it has the lock.
    Absent,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Objection {
    #[error("a message is not with this worker; its lock may have run out, or its leader changed")]
    NotHeld,
    #[error("a message has never been delivered")]
    Undelivered,
    #[error("the group does not allow renewals; set share.renew.acknowledge.enable")]
    NoRenewals,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Doom {
    Rejected,
    Exhausted,
}

/// It is stored, so new ones go at the end. A lock is stored as `Ready`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum State {
    Ready,
    Doomed(Doom),
    Waiting(Timestamp),
    #[serde(skip)]
    Locked(Duration, Holder),
}

const FIRST_DOOMED: (State, Offset) = (State::Doomed(Doom::Rejected), Offset(0));
const FIRST_WAITING: (State, Offset) = (State::Waiting(Timestamp(i64::MIN)), Offset(0));
const FIRST_LOCKED: (State, Offset) = (State::Locked(Duration::ZERO, Holder(0)), Offset(0));

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Open {
    deliveries: u16,
    state: State,
}

pub(super) type Change = ledger::Change<Open>;

/// How much more a worker wants.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Appetite {
    pub messages: usize,
    pub bytes: usize,
    /// If not, it takes the rest of a batch that it has begun.
    pub is_strict: bool,
    /// It has taken nothing yet.
    pub is_fresh: bool,
}

impl Appetite {
    pub(crate) fn is_sated(self) -> bool {
        self.messages == 0 || (self.bytes == 0 && !self.is_fresh)
    }
}

/// Consecutive messages that a worker has been given, each for the same time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Delivery {
    pub offsets: Range<Offset>,
    pub count: u16,
}

/// A part of the log, as it has just been read.
#[derive(Debug)]
pub(super) struct Stretch {
    pub offsets: Range<Offset>,
    /// The runs of offsets within it that have messages, in order.
    pub messages: Vec<Range<Offset>>,
}

impl Stretch {
    fn first_from(&self, offset: Offset) -> Option<Offset> {
        let run = self
            .messages
            .get(self.messages.partition_point(|it| it.end <= offset))?;
        Some(run.start.max(offset))
    }
}

/// Who takes messages, and on what terms.
#[derive(Debug, Clone, Copy)]
pub(super) struct Taker<'a> {
    pub holder: Holder,
    pub settings: &'a QueueSettings,
    /// No new message is delivered while this many are open.
    pub open_max: usize,
    pub now: Now,
}

#[derive(Debug)]
pub(super) struct Cursor {
    ledger: Ledger<Open>,
    by_state: BTreeSet<(State, Offset)>,
}

impl Cursor {
    pub(super) fn new(next: Offset) -> Self {
        Self {
            ledger: Ledger::new(next),
            by_state: BTreeSet::new(),
        }
    }

    /// All before this are done with.
    pub(super) fn start(&self) -> Offset {
        self.ledger.start()
    }

    pub(super) fn open_count(&self) -> usize {
        self.ledger.open().len()
    }

    /// The offsets of `bounds` that are not done with.
    pub(super) fn lag(&self, bounds: Bounds) -> i64 {
        self.ledger.open().range(bounds.start..).count() as i64
            + (bounds.end - self.ledger.next.max(bounds.start)).max(0)
    }

    fn set(&mut self, offset: Offset, new: Option<Open>) {
        if let Some(old) = self.ledger.set(offset, new) {
            self.by_state.remove(&(old.state, offset));
        }
        self.by_state.extend(new.map(|new| (new.state, offset)));
    }

    fn enter(&mut self, offset: Offset, state: State) {
        self.set(
            offset,
            Some(Open {
                state,
                ..self.ledger.open()[&offset]
            }),
        );
    }

    fn first_ready(&self, from: Offset) -> Option<Offset> {
        let ready = self.by_state.range((State::Ready, from)..FIRST_DOOMED);
        ready.map(|it| it.1).next()
    }

    /// Gives up what the log no longer has. Only an unclean election takes back its end.
    pub(super) fn fit(&mut self, bounds: Bounds) {
        while let Some(offset) = self.first_ready(Offset(0)).filter(|it| *it < bounds.start) {
            self.set(offset, None);
        }
        while let Some((&offset, _)) = self.ledger.open().range(bounds.end..).next() {
            self.set(offset, None);
        }
        self.ledger.next = self.ledger.next.clamp(bounds.start, bounds.end);
    }

    /// The first offset in `offsets` that may have a message to deliver.
    pub(super) fn wanted(&self, offsets: Range<Offset>, open_max: usize) -> Option<Offset> {
        let new = (self.ledger.open().len() < open_max).then_some(self.ledger.next);
        self.first_ready(offsets.start)
            .or(new)
            .filter(|it| offsets.contains(it))
    }

    /// Locks the messages of `stretch` that can be delivered, as far as `appetite` goes.
    ///
    /// A message's last delivery is made alone. One that kills its worker would otherwise take
    /// others with it to the dead letters.
    pub(super) fn take(
        &mut self,
        stretch: &Stretch,
        taker: Taker<'_>,
        appetite: &mut Appetite,
        deliveries: &mut Vec<Delivery>,
    ) {
        let state = State::Locked(
            taker.now.uptime + milliseconds(taker.settings.lock_ms),
            taker.holder,
        );
        let mut from = stretch.offsets.start;
        while let Some(wanted) = self.wanted(from..stretch.offsets.end, taker.open_max)
            && !(appetite.is_strict && appetite.messages == 0)
        {
            let (is_new, found) = (wanted == self.ledger.next, stretch.first_from(wanted));
            if found != Some(wanted) {
                match is_new {
                    true => self.ledger.next = found.unwrap_or(stretch.offsets.end),
                    false => self.set(wanted, None),
                }
                continue;
            }
            let count = self
                .ledger
                .open()
                .get(&wanted)
                .map_or(1, |it| it.deliveries.saturating_add(1));
            let is_alone = count > 1 && count >= taker.settings.deliveries_max;
            if is_alone && !appetite.is_fresh {
                return appetite.messages = 0;
            }
            from = wanted + 1;
            self.ledger.next = self.ledger.next.max(from);
            self.set(
                wanted,
                Some(Open {
                    deliveries: count,
                    state,
                }),
            );
            match deliveries.last_mut() {
                Some(last) if last.offsets.end == wanted && last.count == count => {
                    last.offsets.end = from
                }
                _ => deliveries.push(Delivery {
                    offsets: wanted..from,
                    count,
                }),
            }
            (appetite.messages, appetite.is_fresh) = (appetite.messages.saturating_sub(1), false);
            if is_alone {
                return appetite.messages = 0;
            }
        }
    }

    fn held(&self, offsets: Range<Offset>, holder: Holder) -> impl Iterator<Item = Offset> {
        let is_held = move |open: &Open| matches!(open.state, State::Locked(_, it) if it == holder);
        self.ledger
            .open()
            .range(offsets)
            .filter(move |it| is_held(it.1))
            .map(|it| *it.0)
    }

    /// Acts on all of `verdicts`, whose offsets do not overlap, or on none. Those before the start
    /// are passed over, so a worker whose answer was lost may say the same again.
    pub(super) fn settle(
        &mut self,
        holder: Holder,
        verdicts: &[(Range<Offset>, Verdict)],
        settings: &QueueSettings,
        now: Now,
    ) -> Result<(), Objection> {
        for (offsets, verdict) in verdicts {
            let count = (offsets.end - offsets.start.max(self.start())).max(0);
            match verdict {
                Verdict::Renew if !settings.may_renew => return Err(Objection::NoRenewals),
                Verdict::Absent => {}
                _ if offsets.end > self.ledger.next => return Err(Objection::Undelivered),
                _ if (self.held(offsets.clone(), holder).count() as i64) < count => {
                    return Err(Objection::NotHeld);
                }
                _ => {}
            }
        }
        for (offsets, verdict) in verdicts {
            for offset in Vec::from_iter(self.held(offsets.clone(), holder)) {
                match verdict {
                    Verdict::Accept | Verdict::Absent => self.set(offset, None),
                    Verdict::Release => self.fail(offset, settings, now),
                    Verdict::Reject => self.doom(offset, Doom::Rejected, settings),
                    Verdict::Renew => self.enter(
                        offset,
                        State::Locked(now.uptime + milliseconds(settings.lock_ms), holder),
                    ),
                }
            }
        }
        Ok(())
    }

    /// A delivery has ended with no result.
    fn fail(&mut self, offset: Offset, settings: &QueueSettings, now: Now) {
        let deliveries = self.ledger.open()[&offset].deliveries;
        let wait_max = settings.backoff_max_ms.max(settings.backoff_ms);
        match (settings.backoff_ms << (deliveries - 1).min(30)).min(wait_max) {
            _ if deliveries >= settings.deliveries_max => {
                self.doom(offset, Doom::Exhausted, settings)
            }
            0 => self.enter(offset, State::Ready),
            wait => self.enter(offset, State::Waiting(now.wall.after(wait))),
        }
    }

    fn doom(&mut self, offset: Offset, doom: Doom, settings: &QueueSettings) {
        match settings.dead_letters {
            Some(_) => self.enter(offset, State::Doomed(doom)),
            None => self.set(offset, None),
        }
    }

    pub(super) fn dismiss(&mut self, holder: Holder, settings: &QueueSettings, now: Now) {
        for offset in Vec::from_iter(self.held(self.start()..self.ledger.next, holder)) {
            self.fail(offset, settings, now);
        }
    }

    /// The first of those that wait, and of those that are locked, each with the time that it has left.
    fn timers(&self, now: Now) -> impl Iterator<Item = (Duration, State, Offset)> {
        let firsts = [FIRST_WAITING, FIRST_LOCKED].map(|it| self.by_state.range(it..).next());
        firsts
            .into_iter()
            .flatten()
            .filter_map(move |&(state, offset)| match state {
                State::Waiting(until) => Some((milliseconds(until.0 - now.wall.0), state, offset)),
                State::Locked(until, _) => Some((until.saturating_sub(now.uptime), state, offset)),
                _ => None,
            })
    }

    /// How long it is until [`Self::wake`] has something to do.
    pub(super) fn patience(&self, now: Now) -> Option<Duration> {
        self.timers(now).map(|it| it.0).min()
    }

    pub(super) fn wake(&mut self, settings: &QueueSettings, now: Now) {
        loop {
            let over = self.timers(now).find(|it| it.0.is_zero());
            match over {
                Some((_, State::Waiting(_), offset)) => self.enter(offset, State::Ready),
                Some((_, _, offset)) => self.fail(offset, settings, now),
                None => return,
            }
        }
    }

    /// Those that are to become dead letters, each with the number of its deliveries.
    pub(super) fn doomed(&self) -> impl Iterator<Item = (Offset, Doom, u16)> {
        let doomed = self.by_state.range(FIRST_DOOMED..FIRST_WAITING);
        doomed.filter_map(|&(state, offset)| match state {
            State::Doomed(doom) => Some((offset, doom, self.ledger.open()[&offset].deliveries)),
            _ => None,
        })
    }

    /// Its dead letter is committed.
    pub(super) fn bury(&mut self, offset: Offset) {
        if self
            .ledger
            .open()
            .get(&offset)
            .is_some_and(|it| matches!(it.state, State::Doomed(_)))
        {
            self.set(offset, None);
        }
    }

    /// See [`Ledger::take_change`].
    pub(super) fn take_change(&mut self, is_whole: bool) -> Option<Change> {
        self.ledger.take_change(is_whole, |open| match open.state {
            State::Locked(..) => Open {
                state: State::Ready,
                ..*open
            },
            _ => *open,
        })
    }

    /// Takes in a change that has been stored.
    pub(super) fn apply(&mut self, change: Change) {
        for &(offset, open) in &change.messages {
            self.set(offset, open);
        }
        self.ledger.conclude(&change);
    }
}
