//! Messages that are done with if a transaction commits.
//!
//! The queue's log is enrolled in the transaction before its **pledge** is stored, so a marker will follow in
//! that log, whoever fails. Until then the messages are nobody's.

use corewood_wire::batch::Decision;
use corewood_wire::{Offset, ProducerIdentity};
use serde::{Deserialize, Serialize};

use super::{Slot, State, Stock};

/// It is stored, so its fields never change.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in super::super) struct Pledge {
    pub producer: ProducerIdentity,
    /// Its marker is not before this.
    pub from: Offset,
    pub slots: Vec<Slot>,
}

impl Stock {
    /// Keeps the log from `from` on until [`Self::unpin`]. A marker may come as soon as the log is enrolled, which
    /// is before there is a pledge to keep it.
    pub(in super::super) fn pin(&mut self, from: Offset) {
        self.pins.push(from);
    }

    pub(in super::super) fn unpin(&mut self, from: Offset) {
        let place = self.pins.iter().position(|it| *it == from);
        self.pins.swap_remove(place.expect("it has been pinned"));
    }

    pub(in super::super) fn pledge(&mut self, pledge: Pledge) {
        self.pledges.push(pledge);
        self.is_changed = true;
    }

    /// After its notes have been applied.
    pub(in super::super) fn resume_pledges(&mut self) {
        for slot in Vec::from_iter(self.pledges.iter().flat_map(|it| it.slots.iter().copied())) {
            self.edit(slot, |entry| entry.state = State::Held);
        }
    }

    /// Where the log has to be read for markers.
    pub(in super::super) fn unmarked(&self) -> Option<Offset> {
        let end = self.sources[0].extent?.end;
        self.pledges
            .iter()
            .map(|it| it.from)
            .min()
            .filter(|it| *it < end)
    }

    /// Whether the transaction of `producer` has ended, and what it has sent is counted.
    pub(in super::super) fn has_concluded(&self, producer: ProducerIdentity) -> bool {
        self.pledges.iter().all(|it| it.producer != producer)
            && (!self.has_log() || self.has_counted(self.marked_end))
    }

    /// Takes in all `markers` that the log has from `start` to `end`, in their order. A marker has the epoch after
    /// its transaction's. Without any list, that part is lost, and with it the outcome of whatever waits for it.
    /// Gives the messages of the transactions that are aborted, which are still nobody's.
    pub(in super::super) fn take_markers(
        &mut self,
        (start, end): (Offset, Offset),
        markers: Option<&[(Offset, ProducerIdentity, Decision)]>,
    ) -> Vec<Slot> {
        let mut aborted = Vec::new();
        for mut pledge in std::mem::take(&mut self.pledges) {
            let is_own = |it: &&(Offset, ProducerIdentity, _)| {
                it.0 >= pledge.from
                    && it.1.id == pledge.producer.id
                    && it.1.epoch > pledge.producer.epoch
            };
            let decision = match markers {
                _ if !(start..end).contains(&pledge.from) => None,
                Some(markers) => markers.iter().find(is_own).map(|it| it.2),
                None => Some(Decision::Abort),
            };
            let Some(decision) = decision else {
                pledge.from = if (start..end).contains(&pledge.from) {
                    end
                } else {
                    pledge.from
                };
                self.pledges.push(pledge);
                continue;
            };
            for slot in pledge.slots {
                match decision {
                    Decision::Commit => _ = self.finish(slot),
                    Decision::Abort => aborted.push(slot),
                }
            }
            (self.marked_end, self.is_changed) = (
                if markers.is_some() {
                    end
                } else {
                    self.marked_end
                },
                true,
            );
        }
        aborted
    }
}
