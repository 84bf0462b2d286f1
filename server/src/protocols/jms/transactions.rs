//! Transactions.
//!
//! One keeps its messages and acks until its commit. What it has acked stays with its consumers meanwhile, and
//! also after a rollback, since their clients then deliver that again by themselves.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use futures_util::future::join_all;

use super::acks::identity;
use super::client::Receipt;
use super::sending::Outgoing;
use super::{Cause, Client, Fault, Outcome};
use crate::cluster::topology::QueueId;
use crate::runtime::Lease;
use crate::services::stations::{Claim, CommitError, ConsumerId, Share, Verdict, Work};

/// Names a transaction within its connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::protocols) struct TransactionId(pub u64);

impl TransactionId {
    pub(in crate::protocols) fn named(name: &str) -> Self {
        Self(identity(name))
    }
}

pub(super) struct Transaction {
    messages: Vec<Outgoing>,
    acks: Vec<(ConsumerId, i64, Verdict)>,
    /// Those of consumers that have been closed since.
    orphans: Vec<(Vec<Claim>, Verdict)>,
    /// Why it cannot commit. Its client does not wait for the answers to its sends and acks.
    fault: Option<Fault>,
    share: Share,
    _lease: Lease,
}

fn not_begun() -> Fault {
    Fault::new(Cause::RolledBack, "the transaction has not been begun")
}

impl<R> Client<R> {
    pub(in crate::protocols) fn begin(&self, id: TransactionId) -> Outcome {
        let transaction = Transaction {
            messages: Vec::new(),
            acks: Vec::new(),
            orphans: Vec::new(),
            fault: None,
            share: self.broker.stations.share(),
            _lease: self.enrol()?.1,
        };
        let transactions = &mut *self.transactions.borrow_mut();
        match transactions.contains_key(&id) {
            true => return Err(Fault::other("the transaction has been begun already")),
            false => transactions.insert(id, transaction),
        };
        Ok(())
    }

    pub(super) fn add_acks(
        &self,
        id: TransactionId,
        acks: impl Iterator<Item = (ConsumerId, i64, Verdict)>,
    ) -> Outcome {
        self.transactions
            .borrow_mut()
            .get_mut(&id)
            .ok_or_else(not_begun)?
            .acks
            .extend(acks);
        Ok(())
    }

    pub(in crate::protocols) fn spoil_all(&self, fault: &Fault) {
        for transaction in self.transactions.borrow_mut().values_mut() {
            transaction.fault.get_or_insert_with(|| fault.clone());
        }
    }

    /// Keeps it from committing.
    pub(in crate::protocols) fn spoil(&self, id: TransactionId, fault: Fault) {
        self.transactions
            .borrow_mut()
            .entry(id)
            .and_modify(|it| _ = it.fault.get_or_insert(fault));
    }

    pub(super) fn add_messages(
        &self,
        id: TransactionId,
        messages: Outcome<Vec<Outgoing>>,
    ) -> Outcome {
        let added = messages.and_then(|messages| {
            let (transactions, bytes) = (
                &mut *self.transactions.borrow_mut(),
                messages.iter().map(Outgoing::bytes).sum(),
            );
            let transaction = transactions.get_mut(&id).ok_or_else(not_begun)?;
            if !transaction.share.has_room(bytes) {
                return Err(Fault::new(
                    Cause::Resources,
                    "the transaction is too large for the server's memory; commit more often",
                ));
            }
            transaction.share.add(bytes);
            transaction.messages.extend(messages);
            Ok(())
        });
        added.inspect_err(|fault| self.spoil(id, fault.clone()))
    }

    pub(in crate::protocols) fn roll_back(&self, id: TransactionId) -> Outcome {
        let (transaction, consumers) = (
            self.transactions
                .borrow_mut()
                .remove(&id)
                .ok_or_else(not_begun)?,
            &mut *self.consumers.borrow_mut(),
        );
        transaction
            .orphans
            .iter()
            .for_each(|it| self.patron.settle(&it.0, Verdict::Requeue));
        for (consumer, tag, _) in transaction.acks {
            consumers
                .get_mut(&consumer)
                .and_then(|it| it.unacked.get_mut(&tag))
                .into_iter()
                .for_each(|it| it.pledge = None);
        }
        Ok(())
    }

    /// Leaves what transactions have acked of a consumer with them.
    pub(super) fn orphan_acks(&self, id: ConsumerId) {
        for transaction in self.transactions.borrow_mut().values_mut() {
            let acks = Vec::from_iter(transaction.acks.extract_if(.., |it| it.0 == id));
            transaction.orphans.extend(self.take_acks(&acks));
        }
    }

    /// Gives their claims, by their verdicts.
    fn take_acks(&self, acks: &[(ConsumerId, i64, Verdict)]) -> Vec<(Vec<Claim>, Verdict)> {
        let consumers = &mut *self.consumers.borrow_mut();
        let take = |run: &[(ConsumerId, i64, Verdict)]| {
            let ((id, _, verdict), tags) = (run[0], Vec::from_iter(run.iter().map(|it| it.1)));
            let consumer = consumers.get_mut(&id)?;
            Some((
                self.take_claims(id, consumer, &tags),
                consumer.soften(verdict),
            ))
        };
        acks.chunk_by(|left, right| (left.0, left.2) == (right.0, right.2))
            .filter_map(take)
            .collect()
    }

    /// If it fails after any ack, the connection has to end: its messages have gone back, and the client would go
    /// on delivering them by itself.
    pub(in crate::protocols) async fn commit(&self, id: TransactionId) -> Outcome {
        self.without_interruption(self.carry_out(id)).await
    }

    async fn carry_out(&self, id: TransactionId) -> Outcome {
        let Transaction {
            mut messages,
            acks,
            mut orphans,
            fault,
            share: _share,
            ..
        } = self
            .transactions
            .borrow_mut()
            .remove(&id)
            .ok_or_else(not_begun)?;
        let has_log = |queue| {
            self.broker
                .partitions
                .catalog()
                .topology
                .queue(queue)
                .is_some_and(|it| it.home.log().is_some())
        };
        let (mut work, mut later) = (BTreeMap::<QueueId, Work>::new(), Vec::new());
        orphans.extend(self.take_acks(&acks));
        for (claims, verdict) in &orphans {
            for &claim in claims {
                match *verdict == Verdict::Accept && has_log(claim.queue()) {
                    true => work.entry(claim.queue()).or_default().1.push(claim),
                    false => later.push((claim, *verdict)),
                }
            }
        }
        for Outgoing {
            message, queues, ..
        } in &mut messages
        {
            queues
                .extract_if(.., |it| has_log(*it))
                .for_each(|it| work.entry(it).or_default().0.push(message.clone()));
        }
        self.committing
            .replace(work.values().flat_map(|it| &it.1).copied().collect());
        let committed = match &fault {
            Some(fault) => Err(CommitError::RolledBack(fault.to_string())),
            None => self.patron.commit(work).await,
        };
        self.committing.take();
        match committed {
            Ok(()) => {}
            Err(error @ CommitError::InDoubt(_)) => {
                return Err(Fault::new(Cause::Interrupted, error));
            }
            Err(error) if orphans.is_empty() && !fault.is_some_and(|it| it.is_fatal) => {
                return Err(Fault::new(Cause::RolledBack, error));
            }
            Err(error) => return Err(Fault::new(Cause::RolledBack, error).fatal()),
        }
        let unsynced = BTreeSet::from_iter(
            later
                .iter()
                .map(|it| it.0.queue())
                .filter(|it| has_log(*it)),
        );
        later
            .into_iter()
            .for_each(|(claim, verdict)| self.patron.settle(&[claim], verdict));
        messages.retain(|it| !it.queues.is_empty());
        self.publish(
            messages,
            Receipt {
                token: None,
                outcome: RefCell::new(Ok(())),
                began: Instant::now(),
                _lease: None,
            },
        );
        // It is decided, so a failure here only has those messages delivered again.
        join_all(unsynced.into_iter().map(|it| self.patron.sync(it, None))).await;
        self.all_answered().await;
        Ok(())
    }
}
