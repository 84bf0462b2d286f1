//! Keeping each record and each marker with its own transaction. No I/O.
//!
//! A coordinator numbers the transactions of a producer. A leader has a **gate** for each producer,
//! which a [`Pass`] from the coordinator opens and a [`Marker`] shuts. So a record that comes after
//! its marker is refused, and a marker that comes after the next transaction has begun is ignored.
//!
//! Gates last for one leader epoch, and need not be stored. A pass or a marker is good only in the
//! epoch that its sender knew. If a later transaction has begun, the marker that ended the earlier
//! one was sent with no less knowledge, and so has come through these same gates.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use corewood_wire::batch::Decision;
use corewood_wire::{LeaderEpoch, ProducerEpoch, ProducerId, ProducerIdentity};
use serde::{Deserialize, Serialize};

/// A shut gate is remembered for as long as a pass that it has to refuse may be valid.
const PASS_LIFE: Duration = Duration::from_secs(60);

/// Counts the transactions of one transactional id.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Serial(pub i64);

/// Says that a partition was part of a transaction that was under way.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Pass {
    pub serial: Serial,
    /// The partition's, when it was asked for. It is good in no other.
    pub leader_epoch: LeaderEpoch,
    /// Before the coordinator had said so.
    pub asked_at: Instant,
}

/// The end of a transaction.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Marker {
    pub producer: ProducerIdentity,
    pub decision: Decision,
    /// An operator knows none, and means whichever is open.
    pub serial: Option<Serial>,
    pub coordinator_epoch: LeaderEpoch,
}

#[derive(Debug, Clone, Copy)]
enum Gate {
    Open(ProducerEpoch),
    Shut(Instant),
}

#[derive(Debug, Default)]
pub(crate) struct Gates {
    leader_epoch: LeaderEpoch,
    by_producer: HashMap<ProducerId, (Serial, Gate)>,
}

impl Gates {
    /// The gates of `leader_epoch`, which is the present one.
    pub(crate) fn of(&mut self, leader_epoch: LeaderEpoch) -> &mut Self {
        if self.leader_epoch != leader_epoch {
            *self = Self::default();
            self.leader_epoch = leader_epoch;
        }
        self
    }

    /// Forgets the gates that have been shut for long enough. Gives whether none is left.
    pub(crate) fn sweep(&mut self, now: Instant) -> bool {
        let is_old = |gate| matches!(gate, Gate::Shut(since) if since + PASS_LIFE <= now);
        self.by_producer.retain(|_, (_, gate)| !is_old(*gate));
        self.by_producer.shrink_to(2 * self.by_producer.len());
        self.by_producer.is_empty()
    }

    /// Spares a producer whose gate is open the way to the coordinator.
    pub(crate) fn pass(&self, producer: ProducerIdentity, now: Instant) -> Option<Pass> {
        match *self.by_producer.get(&producer.id)? {
            (serial, Gate::Open(epoch)) if epoch == producer.epoch => Some(Pass {
                serial,
                leader_epoch: self.leader_epoch,
                asked_at: now,
            }),
            _ => None,
        }
    }

    /// Whether a batch may be appended now.
    pub(crate) fn admit(&mut self, producer: ProducerIdentity, pass: Pass, now: Instant) -> bool {
        let is_over = match self.by_producer.get(&producer.id) {
            Some((serial, Gate::Open(_))) => *serial > pass.serial,
            Some((serial, Gate::Shut(_))) => *serial >= pass.serial,
            None => false,
        };
        let admitted =
            !is_over && pass.leader_epoch == self.leader_epoch && now < pass.asked_at + PASS_LIFE;
        if admitted {
            let gate = (pass.serial, Gate::Open(producer.epoch));
            self.by_producer.insert(producer.id, gate);
        }
        admitted
    }

    /// Whether the marker may be appended now. If not, its transaction has had another.
    pub(crate) fn shut(&mut self, marker: &Marker, now: Instant) -> bool {
        let known = self.by_producer.get(&marker.producer.id).copied();
        let serial = match (marker.serial, known) {
            (Some(serial), Some((later, _))) if later > serial => return false,
            (None, Some((_, Gate::Open(epoch)))) if epoch != marker.producer.epoch => return false,
            (Some(serial), _) | (None, Some((serial, _))) => serial,
            (None, None) => return true,
        };
        let gate = (serial, Gate::Shut(now));
        self.by_producer.insert(marker.producer.id, gate);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operator_shuts_only_the_epoch_that_was_named_and_old_gates_go() {
        let (mut gates, now) = (Gates::default(), Instant::now());
        let producer = |epoch| ProducerIdentity::new(ProducerId(1), ProducerEpoch(epoch));
        let pass = Pass {
            serial: Serial(2),
            leader_epoch: LeaderEpoch(0),
            asked_at: now,
        };
        let abort = |epoch| Marker {
            producer: producer(epoch),
            decision: Decision::Abort,
            serial: None,
            coordinator_epoch: LeaderEpoch(0),
        };
        assert!(gates.admit(producer(2), pass, now));
        assert!(!gates.shut(&abort(1), now) && !gates.sweep(now + PASS_LIFE));
        assert!(gates.shut(&abort(2), now) && !gates.admit(producer(2), pass, now));
        assert!(!gates.sweep(now) && gates.sweep(now + PASS_LIFE));
    }
}
