//! Acks, and transactions.
//!
//! A transaction keeps its messages and acks until its commit. What it has acked stays with its consumers
//! meanwhile, and also after a rollback, since their clients then deliver that again by themselves.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::RangeInclusive;
use std::time::Instant;

use super::client::Receipt;
use super::consuming::Consumer;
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

/// Stands for an id among those of one client.
pub(super) fn identity(id: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    hasher.finish()
}

pub(super) struct Unacked {
    /// A browser has none.
    pub claim: Option<Claim>,
    pub identity: u64,
    /// The application has it.
    pub is_seen: bool,
    /// A transaction has acked it.
    pub is_pledged: bool,
}

/// What a client says of some deliveries.
#[derive(Debug, Clone)]
pub(in crate::protocols) struct Ack {
    pub consumer: ConsumerId,
    pub tags: RangeInclusive<i64>,
    /// If there are more in that range, its client has changed their order, and only its ends are meant.
    pub count_max: usize,
    /// `None` if it only says that the application has them.
    pub verdict: Option<Verdict>,
    pub transaction: Option<TransactionId>,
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
    /// The delivery that has `tag`, or else the first whose message has that `id`. A client that has failed over
    /// knows only the tags of its last connection.
    pub(in crate::protocols) fn find_delivery(
        &self,
        consumer: ConsumerId,
        tag: Option<i64>,
        id: impl FnOnce() -> String,
    ) -> Option<i64> {
        let consumers = self.consumers.borrow();
        let unacked = &consumers.get(&consumer)?.unacked;
        tag.filter(|it| unacked.contains_key(it)).or_else(|| {
            let identity = identity(&id());
            unacked
                .iter()
                .find(|it| it.1.identity == identity && !it.1.is_pledged)
                .map(|it| *it.0)
        })
    }

    pub(in crate::protocols) async fn ack(
        &self,
        Ack {
            consumer: id,
            tags,
            count_max,
            verdict,
            transaction,
        }: Ack,
    ) -> Outcome {
        if verdict == Some(Verdict::Poison) {
            Box::pin(self.ensure_dead_letters()).await?;
        }
        let consumers = &mut *self.consumers.borrow_mut();
        let Some(consumer) = consumers.get_mut(&id) else {
            return Ok(());
        };
        let (first, last) = tags.clone().into_inner();
        let is_browser = consumer
            .unacked
            .get(&last)
            .is_some_and(|it| it.claim.is_none());
        if is_browser {
            consumer.unacked = consumer.unacked.split_off(&(last + 1));
            self.go_on_browsing(id, consumer);
            return Ok(());
        }
        let Some(verdict) = verdict else {
            let unseen = consumer
                .unacked
                .range(..=last)
                .rev()
                .take_while(|it| !it.1.is_seen)
                .map(|it| *it.0);
            self.mark_seen(id, consumer, &Vec::from_iter(unseen), false);
            return Ok(());
        };
        let is_free = |tag: &i64| consumer.unacked.get(tag).is_some_and(|it| !it.is_pledged);
        let within = (first <= last).then(|| {
            Vec::from_iter(
                consumer
                    .unacked
                    .range(tags)
                    .map(|it| *it.0)
                    .filter(is_free)
                    .take(count_max.saturating_add(1)),
            )
        });
        let tags = within
            .filter(|it| it.len() <= count_max)
            .unwrap_or_else(|| {
                BTreeSet::from([first, last])
                    .into_iter()
                    .filter(is_free)
                    .collect()
            });
        match transaction {
            Some(transaction) => {
                let transactions = &mut *self.transactions.borrow_mut();
                transactions
                    .get_mut(&transaction)
                    .ok_or_else(not_begun)?
                    .acks
                    .extend(tags.iter().map(|&tag| (id, tag, verdict)));
                self.mark_seen(id, consumer, &tags, true);
            }
            None => {
                let verdict = consumer.soften(verdict);
                self.patron
                    .settle(&self.take_claims(id, consumer, &tags), verdict);
            }
        }
        Ok(())
    }

    fn update_prefetch(&self, id: ConsumerId, consumer: &Consumer, queues: BTreeSet<QueueId>) {
        queues
            .into_iter()
            .filter_map(|it| Some((it, consumer.limit(it)?)))
            .for_each(|(queue, limit)| self.patron.set_prefetch(queue, id, limit));
    }

    fn mark_seen(&self, id: ConsumerId, consumer: &mut Consumer, tags: &[i64], is_pledged: bool) {
        let mut queues = BTreeSet::new();
        for tag in tags {
            let unacked = consumer.unacked.get_mut(tag).expect("it was just found");
            unacked.is_pledged |= is_pledged;
            if let Some(claim) = unacked
                .claim
                .filter(|_| !std::mem::replace(&mut unacked.is_seen, true))
            {
                consumer
                    .sources
                    .entry(claim.queue())
                    .and_modify(|it| it.seen_count += 1);
                queues.insert(claim.queue());
            }
        }
        self.update_prefetch(id, consumer, queues);
    }

    /// The prefetch counts fall first, so that no more are sent than they allow.
    fn take_claims(&self, id: ConsumerId, consumer: &mut Consumer, tags: &[i64]) -> Vec<Claim> {
        let (mut claims, mut queues) = (Vec::with_capacity(tags.len()), BTreeSet::new());
        for Unacked { claim, is_seen, .. } in
            tags.iter().filter_map(|it| consumer.unacked.remove(it))
        {
            if let Some(claim) = claim.filter(|_| is_seen) {
                consumer
                    .sources
                    .entry(claim.queue())
                    .and_modify(|it| it.seen_count -= 1);
                queues.insert(claim.queue());
            }
            claims.extend(claim);
        }
        self.update_prefetch(id, consumer, queues);
        claims
    }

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
                .for_each(|it| it.is_pledged = false);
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
        let committed = match &fault {
            Some(fault) => Err(CommitError::RolledBack(fault.to_string())),
            None => self.patron.commit(work).await,
        };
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
        self.all_answered().await;
        Ok(())
    }
}

impl Consumer {
    /// A subscription that is not durable has no dead letters.
    fn soften(&self, verdict: Verdict) -> Verdict {
        let is_passing = self.is_topic
            && self
                .sources
                .values()
                .all(|it| it.queue.rules.owner.is_some());
        if verdict == Verdict::Poison && is_passing {
            Verdict::Reject
        } else {
            verdict
        }
    }
}
