//! Refusing, once, a batch that may have overtaken its predecessor on the way to a new leader.
//!
//! A client that hears of a failed batch and of a new leader at the same moment may send the next
//! batch first. Any refusal that it retries puts its batches back in order.

use std::collections::HashMap;
use std::mem::replace;

use corewood_wire::batch::BatchHeader;
use corewood_wire::{LeaderEpoch, ProducerId, Sequence};

use crate::LogId;
use crate::config::{AppendRules, Suspicion};
use crate::error::ProducerError;
use crate::log::{LogState, Novelty};

type Verdict = Result<Novelty, ProducerError>;

/// The producers that have had their refusal lately.
#[derive(Debug)]
pub(super) struct Doubts {
    /// Each with whether it has outlasted a call of [`Self::age`].
    refused: HashMap<(LogId, ProducerId, LeaderEpoch), bool>,
    /// With so many, no more are refused.
    limit: usize,
}

impl Doubts {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            refused: HashMap::new(),
            limit,
        }
    }

    /// Lets the log's `verdict` on a batch stand, or has the batch sent again.
    pub(super) fn review(
        &mut self,
        (id, log): (LogId, &LogState),
        header: &BatchHeader,
        rules: &AppendRules,
        verdict: Verdict,
    ) -> Verdict {
        let (producer, found) = (header.producer_id(), header.base_sequence());
        let is_new_to_leader = || {
            let last = log.producers.last_batch(producer);
            last.is_some_and(|it| log.epochs.at(it) < Some(rules.leader_epoch))
        };
        let is_suspect = match (rules.suspicion, &verdict) {
            (Suspicion::None, _) => false,
            _ if found <= Sequence(0) => false,
            (_, Ok(Novelty::NewProducer) | Err(ProducerError::OutOfOrder { .. })) => true,
            (Suspicion::First, Ok(Novelty::New)) => is_new_to_leader(),
            _ => false,
        };
        if is_suspect
            && self.refused.len() < self.limit
            && (self
                .refused
                .insert((id, producer, rules.leader_epoch), false))
            .is_none()
        {
            return Err(ProducerError::Premature { producer, found });
        }
        verdict
    }

    /// Forgets those that have not been in doubt since the last call.
    pub(super) fn age(&mut self) {
        self.refused.retain(|_, is_old| !replace(is_old, true));
        self.refused.shrink_to_fit();
    }
}
