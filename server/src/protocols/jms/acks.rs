//! What a client says of the messages that it has been sent.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::RangeInclusive;

use super::consuming::Consumer;
use super::{Client, Fault, Outcome, TransactionId};
use crate::cluster::topology::QueueId;
use crate::services::stations::{Claim, ConsumerId, Verdict};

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
    pub is_redelivered: bool,
    /// What a transaction has said of it.
    pub pledge: Option<Verdict>,
}

/// What a client says of some deliveries.
#[derive(Debug, Clone)]
pub(in crate::protocols) struct Ack {
    pub consumer: ConsumerId,
    pub tags: RangeInclusive<i64>,
    /// How many are meant, if it says so.
    pub count: Option<usize>,
    /// `None` if it only says that the application has them.
    pub verdict: Option<Verdict>,
    pub transaction: Option<TransactionId>,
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
                .find(|it| it.1.identity == identity && it.1.pledge.is_none())
                .map(|it| *it.0)
        })
    }

    /// The first delivery whose message has that `id`, of those that an open transaction has acked.
    pub(in crate::protocols) fn find_pledged(&self, consumer: ConsumerId, id: &str) -> Option<i64> {
        let (consumers, identity) = (self.consumers.borrow(), identity(id));
        let mut unacked = consumers.get(&consumer)?.unacked.iter();
        let found = unacked.find(|it| it.1.identity == identity && it.1.pledge.is_some());
        found.map(|it| *it.0)
    }

    pub(in crate::protocols) async fn ack(
        &self,
        Ack {
            consumer: id,
            tags,
            count,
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
        let last = *tags.end();
        let is_known = consumer.unacked.contains_key(&last);
        if consumer.is_browser() {
            if is_known {
                consumer.unacked = consumer.unacked.split_off(&(last + 1));
                self.go_on_browsing(id, consumer);
            }
            return Ok(());
        } else if !is_known {
            transaction
                .into_iter()
                .for_each(|it| self.spoil(it, Fault::not_held()));
            return Ok(());
        }
        let Some(verdict) = verdict else {
            let unseen = consumer
                .unacked
                .range(..=last)
                .rev()
                .take_while(|it| !it.1.is_seen)
                .map(|it| *it.0);
            self.mark_seen(id, consumer, &Vec::from_iter(unseen), None);
            return Ok(());
        };
        let tags = consumer.meant(tags, count);
        match transaction {
            Some(transaction) if count.is_some_and(|it| it != tags.len()) => {
                self.spoil(transaction, Fault::not_held())
            }
            Some(transaction) => {
                self.add_acks(transaction, tags.iter().map(|&tag| (id, tag, verdict)))?;
                self.mark_seen(id, consumer, &tags, Some(verdict));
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

    fn mark_seen(
        &self,
        id: ConsumerId,
        consumer: &mut Consumer,
        tags: &[i64],
        pledge: Option<Verdict>,
    ) {
        let mut queues = BTreeSet::new();
        for tag in tags {
            let unacked = consumer.unacked.get_mut(tag).expect("it was just found");
            unacked.pledge = unacked.pledge.or(pledge);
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
    pub(super) fn take_claims(
        &self,
        id: ConsumerId,
        consumer: &mut Consumer,
        tags: &[i64],
    ) -> Vec<Claim> {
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
}

impl Consumer {
    /// The deliveries that an ack of `count` within `tags` is for. If there are more, its client has changed their
    /// order, and only the two ends are certain.
    fn meant(&self, tags: RangeInclusive<i64>, count: Option<usize>) -> Vec<i64> {
        let is_free = |tag: &i64| self.unacked.get(tag).is_some_and(|it| it.pledge.is_none());
        let ends = BTreeSet::from([*tags.start(), *tags.end()])
            .into_iter()
            .filter(is_free);
        if tags.is_empty() {
            return ends.collect();
        }
        // An earlier ack without a count was for all before it too.
        let open = self
            .unacked
            .range(tags)
            .rev()
            .take_while(|it| count.is_some() || it.1.pledge != Some(Verdict::Accept));
        let count_max = count.unwrap_or(usize::MAX);
        let mut within = Vec::from_iter(
            open.filter(|it| it.1.pledge.is_none())
                .map(|it| *it.0)
                .take(count_max.saturating_add(1)),
        );
        within.reverse();
        if within.len() <= count_max {
            within
        } else {
            ends.collect()
        }
    }

    /// What ends with its connection has no dead letters.
    pub(super) fn soften(&self, verdict: Verdict) -> Verdict {
        let is_passing = self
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
