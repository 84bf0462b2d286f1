//! What the tasks of `pledging` do, and a coordinator that ends each transaction as it likes.

use corewood_wire::batch::{BatchBuilder, Decision};
use corewood_wire::{Offset, ProducerEpoch, ProducerId, ProducerIdentity};
use fastrand::Rng;

use super::Mistake;
use super::driver::Driver;
use super::known::{State, number_of};
use crate::services::stations::orders::{Refusal, Verdict};
use crate::services::stations::stock::Pledge;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Asked,
    Enrolled,
    /// The station has answered that it is prepared.
    Prepared,
    /// It is enrolled, and has been refused or has lost its station.
    Failed,
    Ended,
}

/// Its epoch is its place among all.
#[derive(Debug)]
pub(super) struct Transaction {
    pub producer: ProducerIdentity,
    pub stage: Stage,
    pub accepted: Vec<usize>,
    /// The numbers of its messages, which are in the log from that offset on.
    written: Option<(Offset, Vec<usize>)>,
}

fn place(producer: ProducerIdentity) -> usize {
    producer.epoch.0 as usize
}

impl Driver {
    /// A producer has one at a time. The messages of `accepted` are nobody's from now on.
    pub(super) fn begin(&mut self, accepted: Vec<usize>) -> ProducerIdentity {
        let is_free = |id: &ProducerId| {
            self.transactions
                .iter()
                .all(|it| it.producer.id != *id || it.stage == Stage::Ended)
        };
        let producer = ProducerIdentity {
            id: (0..).map(ProducerId).find(is_free).unwrap(),
            epoch: ProducerEpoch(self.transactions.len() as i16),
        };
        accepted
            .iter()
            .for_each(|&it| self.model.messages[it].state = State::Promised);
        self.transactions.push(Transaction {
            stage: Stage::Asked,
            written: None,
            producer,
            accepted,
        });
        producer
    }

    /// The station has answered.
    pub(super) fn take_vote(&mut self, producer: ProducerIdentity, is_prepared: bool) {
        let transaction = &mut self.transactions[place(producer)];
        transaction.stage = match (transaction.stage, is_prepared) {
            (Stage::Enrolled, true) => Stage::Prepared,
            (Stage::Enrolled, false) => Stage::Failed,
            (Stage::Asked, false) => {
                transaction
                    .accepted
                    .iter()
                    .for_each(|&it| self.model.settle(it, Verdict::Requeue));
                Stage::Ended
            }
            (Stage::Ended, _) => Stage::Ended,
            other => panic!("{other:?}"),
        };
    }

    pub(super) fn orphan_transactions(&mut self) {
        for transaction in &mut self.transactions {
            transaction.stage = match transaction.stage {
                Stage::Asked => Stage::Ended,
                Stage::Enrolled => Stage::Failed,
                stage => stage,
            };
        }
    }

    pub(super) fn ask_for_enrolment(&mut self, _: &mut Rng) -> bool {
        let Some((asker, part)) = self.dispatch.parts.pop_front() else {
            return false;
        };
        let from = self.logs[0].end;
        if self.mistake != Some(Mistake::PinsNothing) {
            self.change().stock.pin(from);
        }
        self.running.enrolling.push((asker, *part, from));
        true
    }

    pub(super) fn enrol(&mut self, random: &mut Rng) -> bool {
        let Some((asker, mut part, from)) = self.running.enrolling.pop() else {
            return false;
        };
        if self.mistake != Some(Mistake::PinsNothing) {
            self.change().stock.unpin(from);
        }
        if random.u8(..10) == 0 {
            self.change()
                .refuse_part(asker, &part.accepted, Refusal::Interrupted);
            return true;
        }
        let producer = part.producer;
        self.change().stock.pledge(Pledge {
            slots: std::mem::take(&mut part.accepted),
            producer,
            from,
        });
        let transaction = &mut self.transactions[place(producer)];
        transaction.stage = Stage::Enrolled;
        transaction
            .accepted
            .iter()
            .for_each(|&it| self.model.messages[it].state = State::Pledged(producer));
        self.running.enrolled.push((asker, part));
        true
    }

    pub(super) fn write_part(&mut self, random: &mut Rng) -> bool {
        let Some((asker, part)) = self.running.enrolled.pop() else {
            return false;
        };
        let transaction = &mut self.transactions[place(part.producer)];
        if transaction.stage == Stage::Ended || random.u8(..10) == 0 {
            self.change().refuse_part(asker, &[], Refusal::Interrupted);
            return true;
        } else if !part.messages.is_empty() {
            let mut builder = BatchBuilder::new();
            part.messages.iter().for_each(|it| it.push_to(&mut builder));
            let first = self.logs[0].append_open(&builder.finish(), part.messages.len());
            transaction.written = Some((first, part.messages.iter().map(number_of).collect()));
        }
        let dispatch = self.change();
        dispatch.answer_when_stored(asker, dispatch.counts());
        true
    }

    /// One that is not prepared yet may time out.
    pub(super) fn decide(&mut self, random: &mut Rng) -> bool {
        let is_late = random.u8(..20) == 0;
        let is_due = |it: &&mut Transaction| {
            matches!(it.stage, Stage::Prepared | Stage::Failed)
                || (is_late && it.stage == Stage::Enrolled)
        };
        let Some(transaction) =
            random.choice(Vec::from_iter(self.transactions.iter_mut().filter(is_due)))
        else {
            return false;
        };
        let commits = transaction.stage == Stage::Prepared && random.u8(..3) > 0;
        let (first, numbers) = transaction.written.take().unzip();
        let marker = ProducerIdentity {
            epoch: ProducerEpoch(transaction.producer.epoch.0 + 1),
            ..transaction.producer
        };
        self.logs[0].conclude(
            first,
            marker,
            if commits {
                Decision::Commit
            } else {
                Decision::Abort
            },
        );
        transaction.stage = Stage::Ended;
        if commits {
            transaction
                .accepted
                .iter()
                .for_each(|&it| self.model.messages[it].is_consumed = true);
            for (step, number) in (0..).zip(numbers.unwrap_or_default()) {
                self.model.arrive(number, 0, first.map(|it| it + step));
            }
        }
        true
    }

    pub(super) fn read_markers(&mut self, random: &mut Rng) -> bool {
        let Some((log, start)) = self
            .logs
            .first()
            .and_then(|it| Some((it, self.dispatch.stock.unmarked()?)))
        else {
            return false;
        };
        assert!(start >= log.start, "a marker may have been freed");
        let end = log.end.min(start + random.choice([1, 4, 100]).unwrap());
        let markers = Vec::from_iter(
            log.markers
                .iter()
                .copied()
                .filter(|it| (start..end).contains(&it.0)),
        );
        self.change().take_markers((start, end), Some(&markers));
        for (_, marker, decision) in markers {
            self.model
                .conclude(self.transactions[place(marker) - 1].producer, decision);
        }
        true
    }
}
