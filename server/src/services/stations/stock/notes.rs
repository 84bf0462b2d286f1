//! What is stored of a stock. Who holds a message is not: after a load, all are ready again.

use corewood_wire::message::Message;
use corewood_wire::{Offset, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Amount, Entry, Pledge, Slot, State, Stock};
use crate::cluster::topology::QueueId;
use crate::services::ledger::Change;

/// It is stored, so its fields never change. Nor do those of its parts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in super::super) struct Note {
    /// A topic may have had another before.
    pub queue: QueueId,
    pub is_snapshot: bool,
    counted: Offset,
    /// All that there are.
    pledges: Vec<Pledge>,
    lanes: Vec<(u32, Amount, Option<Change<Mark>>)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Mark {
    body_bytes: u32,
    expires: Option<Timestamp>,
    returns: u32,
    group: Option<u32>,
    copy: Option<Message>,
}

impl Stock {
    pub(in super::super) fn is_changed(&self) -> bool {
        self.is_changed && self.has_log()
    }

    pub(in super::super) fn is_resumed(&self) -> bool {
        self.is_resumed
    }

    pub(in super::super) fn take_note(&mut self, queue: QueueId, is_snapshot: bool) -> Note {
        let mark = |entry: &Entry| Mark {
            body_bytes: entry.body_bytes,
            expires: Some(entry.expires).filter(|it| *it != super::NEVER),
            returns: entry.returns,
            group: entry.group,
            copy: entry.is_copied.then(|| entry.message.clone()).flatten(),
        };
        let is_counting = !self.reads_topic();
        let lanes = (0..).zip(&mut self.lanes).map(|(index, lane)| {
            (
                index,
                lane.unread,
                lane.ledger.take_change(is_snapshot, mark),
            )
        });
        let lanes = lanes.filter(|it| is_counting || it.2.is_some()).collect();
        self.is_changed = false;
        Note {
            counted: self.counted,
            pledges: self.pledges.clone(),
            queue,
            is_snapshot,
            lanes,
        }
    }

    /// Takes in a note that has been stored.
    pub(in super::super) fn apply(&mut self, note: Note) {
        for (lane, unread, change) in note.lanes {
            if note.is_snapshot {
                while let Some(&offset) = self.lanes[lane as usize].ledger.open().keys().next() {
                    self.set(Slot { lane, offset }, None);
                }
            }
            for (offset, mark) in change.iter().flat_map(|it| &it.messages).cloned() {
                let entry = mark.map(|mark| Entry {
                    state: State::Ready,
                    body_bytes: mark.body_bytes,
                    expires: mark.expires.unwrap_or(super::NEVER),
                    returns: mark.returns,
                    group: mark.group,
                    is_copied: mark.copy.is_some(),
                    message: mark.copy,
                    done_before: None,
                });
                self.set(Slot { lane, offset }, entry);
            }
            let lane = &mut self.lanes[lane as usize];
            change.inspect(|it| lane.ledger.conclude(it));
            lane.unread = unread;
        }
        self.pledges = note.pledges;
        (self.counted, self.is_resumed, self.is_changed) = (note.counted, true, false);
    }

    /// Once its next note is stored, its own log need not keep what is before this. With that, how much it
    /// has been done with so far.
    pub(in super::super) fn floor(&self) -> (Offset, u64) {
        let floors = self
            .lanes
            .iter()
            .enumerate()
            .map(|(index, lane)| self.first_logged(index).map_or(lane.ledger.next, |it| it.0));
        (
            floors
                .chain(self.pledges.iter().map(|it| it.from))
                .chain(self.pins.iter().copied())
                .min()
                .expect("it has a lane"),
            self.done_bytes,
        )
    }
}
