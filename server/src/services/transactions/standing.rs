//! How one transactional id stands, and what each wish makes of that. No I/O.
//!
//! ```text
//!            enrol            end, a timeout or a new producer          all markers are stored
//!   Empty ─────────▶ Ongoing ─────────────────────────────────▶ Ending ───────────────────────▶ Ended
//!     ▲                 ▲                                                                      │   │
//!     │                 └───────────────────────────── enrol ──────────────────────────────────┘   │
//!     └───────────────────────────────────────── a new producer ───────────────────────────────────┘
//! ```
//!
//! A transaction is decided when `Ending` is durable.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use corewood_storage::LogId;
use corewood_wire::batch::Decision;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::{ProducerEpoch, ProducerId, ProducerIdentity, Timestamp};

use crate::partitions::Serial;

/// No producer gets this epoch, so that there is always one to fence it with.
const LAST_EPOCH: ProducerEpoch = ProducerEpoch(i16::MAX);
/// They all go into one record.
pub(super) const PARTITIONS_MAX: usize = 20_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Empty,
    Ongoing,
    Ending(Decision),
    Ended(Decision),
}

/// Tells a client's connections apart, and which of them is the newer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Connection(pub Instant);

#[derive(Debug, Clone)]
pub(crate) enum Wish {
    /// A producer takes the id over. One that has `held` it before may only renew it.
    Begin {
        timeout: Duration,
        held: Option<ProducerIdentity>,
    },
    /// Makes `logs` part of the transaction or, unless it `may_add`, checks that they are.
    Enrol {
        producer: ProducerIdentity,
        logs: Vec<LogId>,
        may_add: bool,
        from: Option<Connection>,
    },
    End {
        producer: ProducerIdentity,
        decision: Decision,
        /// Whether the producer expects to go on in a new epoch.
        renews: bool,
        from: Connection,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Grant {
    pub producer: ProducerIdentity,
    pub serial: Serial,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Refusal {
    Code(ErrorCode),
    /// Something else had to come first. The wish is to be made again.
    Again,
    /// It is to be made again, with a producer id that has never been used.
    NeedsId,
}

const FENCED: Refusal = Refusal::Code(ErrorCode::PRODUCER_FENCED);
const INVALID: Refusal = Refusal::Code(ErrorCode::INVALID_TXN_STATE);
pub(super) const UNKNOWN: Refusal = Refusal::Code(ErrorCode::INVALID_PRODUCER_ID_MAPPING);

pub(super) enum Verdict {
    /// It is granted as things stand.
    Keep,
    /// It is granted once this is durable.
    Become(Standing),
    /// This has to come first.
    Interrupt(Standing),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Standing {
    /// Whom the markers name, and unless there is a successor, who may write.
    pub producer: ProducerIdentity,
    pub successor: Option<ProducerId>,
    /// Who may not have heard yet that its epoch has moved on, and is no zombie.
    pub previous: Option<ProducerIdentity>,
    pub phase: Phase,
    pub serial: Serial,
    pub timeout: Duration,
    pub logs: BTreeSet<LogId>,
    pub began_at: Timestamp,
    pub changed_at: Timestamp,
}

fn next_epoch(producer: ProducerIdentity) -> ProducerIdentity {
    ProducerIdentity::new(
        producer.id,
        ProducerEpoch(producer.epoch.0.saturating_add(1)),
    )
}

impl Standing {
    pub(super) fn new(id: ProducerId, timeout: Duration, now: Timestamp) -> Self {
        Self {
            producer: ProducerIdentity::new(id, ProducerEpoch(0)),
            successor: None,
            previous: None,
            phase: Phase::Empty,
            serial: Serial::default(),
            logs: BTreeSet::new(),
            began_at: Timestamp::NONE,
            changed_at: now,
            timeout,
        }
    }

    fn writer(&self) -> ProducerIdentity {
        let first = |id| ProducerIdentity::new(id, ProducerEpoch(0));
        self.successor.map_or(self.producer, first)
    }

    pub(super) fn grant(&self) -> Grant {
        Grant {
            producer: self.writer(),
            serial: self.serial,
        }
    }

    fn check_writer(&self, producer: ProducerIdentity) -> Result<(), Refusal> {
        let ids = [Some(self.writer()), self.previous].map(|it| it.map(|it| it.id));
        match producer == self.writer() && producer.epoch < LAST_EPOCH {
            true => Ok(()),
            false if ids.contains(&Some(producer.id)) => Err(FENCED),
            false => Err(UNKNOWN),
        }
    }

    fn in_phase(&self, phase: Phase, now: Timestamp) -> Self {
        Self {
            phase,
            changed_at: now,
            ..self.clone()
        }
    }

    /// Aborts the transaction in a new epoch, which only the `previous` producer can learn.
    pub(super) fn fenced(&self, previous: Option<ProducerIdentity>, now: Timestamp) -> Self {
        Self {
            producer: next_epoch(self.producer),
            previous,
            ..self.in_phase(Phase::Ending(Decision::Abort), now)
        }
    }

    pub(super) fn ended(&self, decision: Decision, now: Timestamp) -> Self {
        Self {
            producer: self.writer(),
            successor: None,
            logs: BTreeSet::new(),
            ..self.in_phase(Phase::Ended(decision), now)
        }
    }

    pub(super) fn judge(
        &self,
        wish: &Wish,
        fresh: Option<ProducerId>,
        now: Timestamp,
    ) -> Result<Verdict, Refusal> {
        match *wish {
            Wish::Begin { timeout, held } => self.begin(timeout, held, fresh, now),
            Wish::Enrol {
                producer,
                ref logs,
                may_add,
                ..
            } => {
                self.check_writer(producer)?;
                self.enrol(logs, may_add, now)
            }
            Wish::End {
                producer,
                decision,
                renews: true,
                ..
            } => self.end_and_renew(producer, decision, fresh, now),
            Wish::End {
                producer, decision, ..
            } => {
                self.check_writer(producer)?;
                match self.phase {
                    Phase::Ongoing => {
                        Ok(Verdict::Become(self.in_phase(Phase::Ending(decision), now)))
                    }
                    Phase::Ending(it) | Phase::Ended(it) if it == decision => Ok(Verdict::Keep),
                    _ => Err(INVALID),
                }
            }
        }
    }

    fn begin(
        &self,
        timeout: Duration,
        held: Option<ProducerIdentity>,
        fresh: Option<ProducerId>,
        now: Timestamp,
    ) -> Result<Verdict, Refusal> {
        let is_retry = held.is_some() && held == self.previous;
        if !is_retry && held.is_some_and(|held| held != self.writer()) {
            return Err(FENCED);
        }
        let producer = match (self.phase, next_epoch(self.producer)) {
            (Phase::Ongoing, _) => return Ok(Verdict::Interrupt(self.fenced(held, now))),
            (Phase::Ending(_), _) => return Err(Refusal::Again),
            (Phase::Empty, _) if is_retry => return Ok(Verdict::Keep),
            (_, next) if next.epoch < LAST_EPOCH => next,
            _ => ProducerIdentity::new(fresh.ok_or(Refusal::NeedsId)?, ProducerEpoch(0)),
        };
        Ok(Verdict::Become(Self {
            previous: held,
            serial: self.serial,
            producer,
            ..Self::new(producer.id, timeout, now)
        }))
    }

    fn enrol(&self, logs: &[LogId], may_add: bool, now: Timestamp) -> Result<Verdict, Refusal> {
        let mut next = match self.phase {
            Phase::Ongoing if logs.iter().all(|it| self.logs.contains(it)) => {
                return Ok(Verdict::Keep);
            }
            _ if !may_add => return Err(Refusal::Code(ErrorCode::TRANSACTION_ABORTABLE)),
            Phase::Ending(_) => return Err(Refusal::Again),
            Phase::Ongoing => self.in_phase(Phase::Ongoing, now),
            Phase::Empty | Phase::Ended(_) => Self {
                serial: Serial(self.serial.0 + 1),
                previous: None,
                began_at: now,
                ..self.in_phase(Phase::Ongoing, now)
            },
        };
        next.logs.extend(logs);
        match next.logs.len() <= PARTITIONS_MAX {
            true => Ok(Verdict::Become(next)),
            false => Err(Refusal::Code(ErrorCode::POLICY_VIOLATION)),
        }
    }

    fn end_and_renew(
        &self,
        producer: ProducerIdentity,
        decision: Decision,
        fresh: Option<ProducerId>,
        now: Timestamp,
    ) -> Result<Verdict, Refusal> {
        if self.previous == Some(producer) {
            return match self.phase {
                Phase::Ending(it) | Phase::Ended(it) if it == decision => match self.writer().epoch
                {
                    LAST_EPOCH => Err(FENCED),
                    _ => Ok(Verdict::Keep),
                },
                Phase::Ending(Decision::Commit) | Phase::Ended(Decision::Commit) => Err(INVALID),
                _ => Err(FENCED),
            };
        }
        self.check_writer(producer)?;
        // A producer cannot know whether a write that failed has begun a transaction.
        match (self.phase, decision) {
            (Phase::Ending(_), _) => return Err(Refusal::Again),
            (Phase::Ongoing, _) | (_, Decision::Abort) => {}
            (_, Decision::Commit) => return Err(INVALID),
        }
        let next = next_epoch(producer);
        let successor = (next.epoch == LAST_EPOCH).then_some(fresh.ok_or(Refusal::NeedsId));
        Ok(Verdict::Become(Self {
            producer: next,
            successor: successor.transpose()?,
            previous: Some(producer),
            ..self.in_phase(Phase::Ending(decision), now)
        }))
    }
}

#[cfg(test)]
mod tests {
    use corewood_wire::TopicId;

    use super::*;

    const NOW: Timestamp = Timestamp(0);
    const FRESH: ProducerIdentity = ProducerIdentity::new(ProducerId(8), ProducerEpoch(0));

    fn last_but_one() -> Standing {
        let mut standing = Standing::new(ProducerId(7), Duration::from_secs(1), NOW);
        standing.producer.epoch.0 = LAST_EPOCH.0 - 1;
        standing
    }

    fn granted(standing: &Standing, wish: &Wish) -> Standing {
        match standing.judge(wish, Some(FRESH.id), NOW) {
            Ok(Verdict::Become(next)) => next,
            Ok(Verdict::Keep) => standing.clone(),
            _ => panic!("{wish:?} was not granted"),
        }
    }

    #[test]
    fn a_producer_whose_epochs_run_out_gets_a_new_id() {
        let standing = last_but_one();
        let (producer, timeout) = (standing.producer, standing.timeout);
        let begin = Wish::Begin {
            timeout,
            held: Some(producer),
        };
        assert!(matches!(
            standing.judge(&begin, None, NOW),
            Err(Refusal::NeedsId)
        ));
        let renewed = granted(&standing, &begin);
        assert_eq!(granted(&renewed, &begin).grant().producer, FRESH);

        let logs = vec![LogId {
            topic: TopicId::NONE,
            partition: 0,
        }];
        let ongoing = granted(
            &standing,
            &Wish::Enrol {
                producer,
                logs,
                may_add: true,
                from: None,
            },
        );
        let (decision, from) = (Decision::Commit, Connection(Instant::now()));
        let end = Wish::End {
            producer,
            decision,
            renews: true,
            from,
        };
        let ending = granted(&ongoing, &end);
        assert_eq!(
            ending.producer,
            ProducerIdentity::new(producer.id, LAST_EPOCH)
        );
        for standing in [ending.ended(decision, NOW), ending] {
            assert_eq!(granted(&standing, &end).grant().producer, FRESH);
        }
    }
}
