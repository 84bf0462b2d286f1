//! Finding a consumer's next message.
//!
//! One that does not take every message keeps its own place in each lane. What it passes over stays ready for
//! the others and goes cold, so a sparse selector costs an entry for each message, and not the message.

use std::collections::BTreeMap;

use corewood_wire::message::Message;
use corewood_wire::{Offset, Timestamp};

use super::{DOOMED_MAX, Death, Delivery, Slot, State, Stock};

/// Of the partitions of a topic. Each is read whatever memory is left.
const SOUGHT_MAX: usize = 4;
/// The steps that selectors may take before the core's other work has a turn.
const EFFORT_MAX: usize = 1 << 21;

/// For each lane, an offset before which no message is for its consumer.
#[derive(Debug, Default)]
pub(in super::super) struct Progress(BTreeMap<u32, Offset>);

impl Progress {
    pub(in super::super) fn is_begun(&self) -> bool {
        !self.0.is_empty()
    }

    fn of(&self, lane: u32) -> Offset {
        self.0.get(&lane).copied().unwrap_or_default()
    }

    pub(in super::super) fn pass(&mut self, slot: Slot) {
        self.0.insert(slot.lane, slot.offset + 1);
    }

    /// Goes back to `returned`, wherever it is further.
    pub(in super::super) fn rewind(&mut self, returned: &Self) {
        for (&lane, &offset) in &returned.0 {
            self.0.entry(lane).and_modify(|it| *it = offset.min(*it));
        }
    }

    pub(super) fn include(&mut self, Slot { lane, offset }: Slot) {
        self.0
            .entry(lane)
            .and_modify(|it| *it = offset.min(*it))
            .or_insert(offset);
    }
}

/// What the latest searches have been waiting for.
#[derive(Debug, Default)]
pub(super) struct Sought {
    /// A cold entry, for each source.
    pub entries: BTreeMap<usize, Slot>,
    /// The lanes that need an entry from that offset on.
    pub lanes: BTreeMap<usize, Offset>,
    /// The searches before these have waited for an entry, which may have been read since.
    follows_entry: bool,
    /// What selectors have taken since the last rest.
    effort: usize,
}

/// What becomes of a message that is handed out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in super::super) enum Handing {
    Hold,
    Finish,
    Copy,
}

impl Stock {
    /// Forgets what was waited for, and gives the first messages that have come back since the last time.
    pub(in super::super) fn begin_searches(&mut self) -> Progress {
        self.sought = Sought {
            follows_entry: !self.sought.entries.is_empty(),
            effort: self.sought.effort,
            ..Sought::default()
        };
        std::mem::take(&mut self.returned)
    }

    /// Then searches with selectors find nothing, until [`Self::end_rest`].
    pub(in super::super) fn needs_rest(&self) -> bool {
        self.sought.effort >= EFFORT_MAX
    }

    pub(in super::super) fn end_rest(&mut self) {
        self.sought.effort = 0;
    }

    /// Whether a search has stopped at something that has to be read.
    pub(in super::super) fn is_sought(&self) -> bool {
        !self.sought.entries.is_empty() || !self.sought.lanes.is_empty()
    }

    /// The next message that a consumer `wants`, if that is warm, with its group. Partitions take turns as they
    /// run dry. `wants` gives `None` if it cannot tell from the group alone. It takes `effort` steps for each byte
    /// of a message's properties.
    pub(in super::super) fn find(
        &mut self,
        progress: &mut Progress,
        wants: impl Fn(Option<u32>, Option<&Message>) -> Option<bool>,
        effort: usize,
        now: Timestamp,
    ) -> Option<(Slot, Option<u32>)> {
        let count = self.lanes.len();
        for step in 0..count {
            let index = if self.reads_topic() {
                (self.turn + step) % count
            } else {
                count - 1 - step
            };
            let (lane, mut cold) = (index as u32, None);
            while let Some(&offset) = self.lanes[index].ready.range(progress.of(lane)..).next() {
                let slot = Slot { lane, offset };
                let entry = self.entry(slot)?;
                if entry.expires < now {
                    (self.doomed.len() < DOOMED_MAX).then(|| self.doom(slot, Death::Expired))?;
                    continue;
                }
                if effort > 0 && self.needs_rest() {
                    return None;
                }
                let (group, message) = (entry.group, entry.message.as_ref());
                let (is_wanted, is_warm) = (wants(group, message), message.is_some());
                if let Some(message) = message.filter(|_| effort > 0) {
                    let bytes = message.size().saturating_sub(message.traits().body_bytes);
                    self.sought.effort += effort * bytes;
                }
                match is_wanted {
                    Some(false) => progress.pass(slot),
                    Some(true) if is_warm => return Some((slot, group)),
                    _ => {
                        cold = Some(slot);
                        break;
                    }
                }
            }
            match cold {
                Some(_) if self.sought.entries.len() >= SOUGHT_MAX => continue,
                Some(slot) => {
                    _ = self
                        .sought
                        .entries
                        .entry(self.source_of(index))
                        .or_insert(slot)
                }
                None if self.lanes[index].unread.messages > 0 => {
                    _ = self.sought.lanes.insert(index, progress.of(lane))
                }
                None => continue,
            }
            // Entries are read before lanes. If this one let go of an entry before the search that needs it has
            // had its turn, that would be read again and again, and neither would get further.
            if cold.is_some() || !self.sought.follows_entry {
                self.make_room(Slot {
                    lane,
                    offset: progress.of(lane),
                });
            }
            // A lower priority has to wait for it.
            self.reads_topic().then_some(())?;
        }
        None
    }

    /// The search has been given what [`Self::find`] has found.
    pub(in super::super) fn hand_out(&mut self, slot: Slot, handing: Handing) -> Option<Delivery> {
        self.turn = slot.lane as usize;
        let horizon = self
            .sources
            .get(self.source_of(self.turn))
            .map_or(Offset(0), |it| it.horizon);
        // One that is copied has been out, and may go again before the horizon is known.
        let (returns, is_copied) = self.entry(slot).map(|it| (it.returns, it.is_copied))?;
        let message = match handing {
            Handing::Hold => self.hand_over(slot, State::Held),
            Handing::Finish => self.finish(slot),
            Handing::Copy => self.entry(slot)?.message.clone(),
        };
        Some(Delivery {
            is_held: handing == Handing::Hold,
            is_redelivered: returns > 0 || is_copied || slot.offset < horizon,
            message: message?,
            slot,
            returns,
        })
    }
}
