//! Consumers and browsers. One may have several queues, and is a consumer at the station of each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use corewood_wire::access::Operation;
use corewood_wire::selector::{Dialect, Selector};
use futures_util::future::join_all;

use super::acks::Unacked;
use super::destinations::once_free;
use super::{Address, Client, Fault, Kind, Outcome, address};
use crate::cluster::policy::Direction;
use crate::cluster::topology::{Queue, QueueId};
use crate::runtime::Lease;
use crate::services::stations::{Ask, ConsumerId, Refusal, Terms, Verdict};

/// What a client asks of a new consumer.
#[derive(Debug)]
pub(in crate::protocols) struct Wish<'a> {
    pub from: Address<'a>,
    pub selector: Option<&'a str>,
    pub dialect: Dialect,
    /// It gets no message whose id begins so.
    pub own_prefix: Option<&'a str>,
    /// The name of a durable subscription.
    pub durable: Option<&'a str>,
    /// With 0 it pulls.
    pub prefetch: u32,
    pub never_acks: bool,
    pub browses: bool,
    pub stands_alone: bool,
    pub priority: i64,
}

pub(super) struct Source {
    pub queue: Arc<Queue>,
    /// Of its unacked messages, those that the application has. They do not count as prefetched.
    pub seen_count: u32,
    _lease: Lease,
}

/// A consumer's wait for one message.
struct Pull {
    /// `None` for ever.
    deadline: Option<Instant>,
    /// The queues that have not run dry.
    left: BTreeSet<QueueId>,
}

pub(super) struct Consumer {
    pub sources: BTreeMap<QueueId, Source>,
    /// The wildcards by which it gets more.
    pub patterns: Vec<String>,
    /// It has either these or queues of its own choice.
    topics: Vec<String>,
    /// By their tags.
    pub unacked: BTreeMap<i64, Unacked>,
    terms: Terms,
    pull: Option<Pull>,
    /// That of its last pull.
    wait: Option<Duration>,
    /// How many more a browser has asked its first queue for.
    browsing: u32,
    _lease: Lease,
}

impl Consumer {
    pub(super) fn is_acked(&self) -> bool {
        !self.terms.never_acks
    }

    pub(super) fn is_browser(&self) -> bool {
        self.terms.browses
    }

    pub(super) fn is_topic(&self) -> bool {
        !self.topics.is_empty()
    }

    /// The destinations that it needs the right to read.
    pub(super) fn destinations(&self) -> impl Iterator<Item = &str> {
        let queues = self.sources.values().filter(|_| !self.is_topic());
        let topics = self.topics.iter().map(String::as_str);
        topics.chain(queues.map(|it| &*it.queue.name))
    }

    pub(super) fn remove_source(&mut self, queue: QueueId) -> Option<Source> {
        self.pull
            .iter_mut()
            .for_each(|it| _ = it.left.remove(&queue));
        self.sources.remove(&queue)
    }

    /// The prefetch count of one of its queues, unless it has none.
    pub(super) fn limit(&self, queue: QueueId) -> Option<u32> {
        (!self.terms.pulls).then_some(
            self.terms
                .prefetch
                .saturating_add(self.sources.get(&queue)?.seen_count),
        )
    }
}

impl Pull {
    fn is_vain(&self, now: Instant) -> bool {
        self.left.is_empty() && self.deadline.is_some_and(|it| it <= now)
    }

    fn ask(&self, consumer: ConsumerId) -> Ask {
        let wait = self.deadline.map_or(u64::MAX, |it| {
            it.saturating_duration_since(Instant::now()).as_millis() as u64
        });
        Ask::Pull(consumer, 1, wait)
    }
}

impl Wish<'_> {
    fn selector(&self) -> Outcome<Option<Selector>> {
        let given = self
            .selector
            .filter(|it| !it.trim().is_empty())
            .map(|it| Selector::parse(it, self.dialect))
            .transpose()?;
        let Some(prefix) = self.own_prefix else {
            return Ok(given);
        };
        let prefix = prefix
            .replace('!', "!!")
            .replace('%', "!%")
            .replace('_', "!_")
            .replace('\'', "''");
        let foreign =
            format!("JMSMessageID IS NULL OR JMSMessageID NOT LIKE '{prefix}:%' ESCAPE '!'");
        Ok(Some(match given {
            Some(given) => given.and(&foreign)?,
            None => Selector::parse(&foreign, Dialect::Jms)?,
        }))
    }
}

impl<R> Client<R> {
    /// Its messages may come before this returns.
    pub(in crate::protocols) async fn subscribe(
        &self,
        seat: (ConsumerId, Lease),
        wish: Wish<'_>,
    ) -> Outcome {
        let name = self.subscription_name(wish.durable)?;
        let outcome = self.add_consumer(seat, &wish, &name).await;
        // Without a consumer, it would fill up and keep the publishers waiting.
        if outcome.is_err()
            && wish.durable.is_none()
            && let Some(queue) = self.queue(&name)
        {
            drop(self.delete_queue(queue.id, false, false).await);
        }
        outcome
    }

    /// For topics, its queue is called `subscription`.
    async fn add_consumer(
        &self,
        (id, lease): (ConsumerId, Lease),
        wish: &Wish<'_>,
        subscription: &str,
    ) -> Outcome {
        let addresses = wish.from.list()?;
        let (topics, queues): (Vec<_>, Vec<_>) =
            addresses.iter().partition(|it| it.kind.is_topic());
        let (is_topic, selector) = (!topics.is_empty(), wish.selector()?);
        if is_topic && (wish.browses || !queues.is_empty()) || !is_topic && wish.durable.is_some() {
            return Err(Fault::other(
                "a consumer has either queues or topics; only queues are browsed, and only topics have durable subscriptions",
            ));
        }
        let (patterns, named): (Vec<_>, Vec<_>) =
            queues.into_iter().partition(|it| it.is_pattern());
        let mut sources = Vec::new();
        for address in &named {
            sources.push(self.queue_of(address, Operation::Read).await?);
        }
        if is_topic {
            sources.push(
                self.subscription(subscription, &topics, selector.clone(), wish)
                    .await?,
            );
        }
        self.inherit_debt(Direction::Consume).await;
        let terms = Terms {
            prefetch: wish.prefetch.max(wish.browses.into()),
            never_acks: wish.never_acks,
            is_exclusive: is_topic,
            priority: wish.priority,
            // That of a subscription is on its bindings.
            selector: selector.filter(|_| !is_topic),
            stands_alone: wish.stands_alone,
            pulls: wish.browses || wish.prefetch == 0,
            browses: wish.browses,
        };
        let consumer = Consumer {
            sources: sources
                .iter()
                .map(|it| Ok((it.id, self.source(it)?)))
                .collect::<Outcome<_>>()?,
            patterns: patterns.iter().map(|it| it.name.to_string()).collect(),
            topics: topics.iter().map(|it| it.text().into()).collect(),
            unacked: BTreeMap::new(),
            terms: terms.clone(),
            pull: None,
            wait: Some(Duration::ZERO),
            browsing: 0,
            _lease: lease,
        };
        self.consumers.borrow_mut().insert(id, consumer);
        for queue in &sources {
            let is_own = || {
                self.consumers
                    .borrow()
                    .iter()
                    .any(|it| *it.0 != id && it.1.sources.contains_key(&queue.id))
            };
            let attempt = async || match self
                .patron
                .ask(queue.id, Ask::Subscribe(id, terms.clone()))
                .await
            {
                Err(refusal @ Refusal::Exclusive) if is_own() => {
                    Err(Fault::other(format!("{}: {refusal}", queue.name)))
                }
                Err(Refusal::Exclusive) => Ok(None),
                answer => answer
                    .map(|_| Some(()))
                    .map_err(|it| Fault::refused(&queue.name, &it)),
            };
            if let Err(fault) = once_free(attempt)
                .await
                .and_then(|it| it.ok_or_else(|| Fault::refused(&queue.name, &Refusal::Exclusive)))
            {
                self.close_consumer(id, i64::MAX).await;
                return Err(fault);
            }
        }
        if let Some(consumer) = self.consumers.borrow_mut().get_mut(&id) {
            self.add_matching(id, consumer);
        }
        Ok(())
    }

    fn source(&self, queue: &Arc<Queue>) -> Outcome<Source> {
        Ok(Source {
            queue: queue.clone(),
            seen_count: 0,
            _lease: self.enrol()?.1,
        })
    }

    /// Gives a consumer the queues that its wildcards have come to match.
    pub(super) fn widen(&self, id: ConsumerId, consumer: &mut Consumer) {
        if !consumer.terms.browses {
            self.add_matching(id, consumer);
        }
    }

    fn add_matching(&self, id: ConsumerId, consumer: &mut Consumer) {
        let topology = self.broker.partitions.catalog().topology.clone();
        for pattern in &consumer.patterns {
            for queue in topology.queues_from(&self.space, address::stem(pattern)) {
                let is_plain = queue.rules.owner.is_none()
                    && !queue.name.contains("://")
                    && Address::parse(&queue.name).kind == Kind::Queue;
                if is_plain
                    && !consumer.sources.contains_key(&queue.id)
                    && address::matches(pattern, &queue.name)
                    && self.may(Operation::Read, &queue.name)
                    && let Ok(source) = self.source(queue)
                {
                    consumer.sources.insert(queue.id, source);
                    drop(
                        self.patron
                            .ask(queue.id, Ask::Subscribe(id, consumer.terms.clone())),
                    );
                    if let Some(pull) = &mut consumer.pull {
                        pull.left.insert(queue.id);
                        drop(self.patron.ask(queue.id, pull.ask(id)));
                    }
                }
            }
        }
    }

    /// Has a browser begin, or go on once half of what it may have is acked. Gives whether it has seen all.
    pub(in crate::protocols) fn browse(&self, id: ConsumerId) -> bool {
        let consumers = &mut *self.consumers.borrow_mut();
        consumers
            .get_mut(&id)
            .filter(|it| it.terms.browses)
            .is_some_and(|it| self.go_on_browsing(id, it))
    }

    pub(super) fn go_on_browsing(&self, id: ConsumerId, consumer: &mut Consumer) -> bool {
        let (room, count) = (consumer.terms.prefetch, consumer.unacked.len() as u32);
        let Some(&queue) = consumer.sources.keys().next() else {
            return true;
        };
        if consumer.terms.browses && consumer.browsing == 0 && count <= room / 2 {
            consumer.browsing = room - count;
            drop(self.patron.ask(queue, Ask::Pull(id, consumer.browsing, 0)));
        }
        false
    }

    /// Has a consumer that pulls wait for one message, for ever without a time. Gives whether that is in vain already.
    pub(in crate::protocols) fn pull(&self, id: ConsumerId, wait: Option<Duration>) -> bool {
        let consumers = &mut *self.consumers.borrow_mut();
        let Some(consumer) = consumers
            .get_mut(&id)
            .filter(|it| it.terms.pulls && !it.terms.browses)
        else {
            return false;
        };
        consumer.wait = wait;
        let pull = Pull {
            deadline: wait.and_then(|it| Instant::now().checked_add(it)),
            left: consumer.sources.keys().copied().collect(),
        };
        consumer
            .sources
            .keys()
            .for_each(|&queue| drop(self.patron.ask(queue, pull.ask(id))));
        consumer.pull = Some(pull).filter(|it| !it.is_vain(Instant::now()));
        consumer.pull.is_none()
    }

    /// As [`Self::pull`], with the time of the last.
    pub(in crate::protocols) fn repeat_pull(&self, id: ConsumerId) -> bool {
        let wait = self.consumers.borrow().get(&id).map(|it| it.wait);
        wait.is_some_and(|it| self.pull(id, it))
    }

    /// Gives the consumers whose pulls are over, and have no queue to say so.
    pub(in crate::protocols) fn end_vain_pulls(&self, now: Instant) -> Vec<ConsumerId> {
        let consumers = &mut *self.consumers.borrow_mut();
        consumers
            .iter_mut()
            .filter_map(|(id, it)| it.pull.take_if(|pull| pull.is_vain(now)).map(|_| *id))
            .collect()
    }

    /// The consumer has been sent a message of `queue`.
    pub(super) fn note_pulled(&self, id: ConsumerId, consumer: &mut Consumer, queue: QueueId) {
        if consumer.pull.take().is_some() {
            let others = consumer.sources.keys().filter(|it| **it != queue);
            others.for_each(|&other| drop(self.patron.ask(other, Ask::Pull(id, 0, 0))));
        } else if consumer.terms.browses {
            consumer.browsing = consumer.browsing.saturating_sub(1);
            self.go_on_browsing(id, consumer);
        }
    }

    /// What `queue` has sent was not for the consumer after all.
    pub(super) fn pull_again(&self, id: ConsumerId, consumer: &mut Consumer, queue: QueueId) {
        match &consumer.pull {
            Some(pull) => drop(self.patron.ask(queue, pull.ask(id))),
            None => self.note_pulled(id, consumer, queue),
        }
    }

    /// Whether that is the queue which a browser of several has come to.
    pub(super) fn is_browsing(&self, id: ConsumerId, queue: QueueId) -> bool {
        let is_at = |it: &Consumer| {
            it.terms.browses && !it.patterns.is_empty() && it.sources.keys().next() == Some(&queue)
        };
        self.consumers.borrow().get(&id).is_some_and(is_at)
    }

    /// One queue has nothing more for a consumer. Gives whether none has.
    pub(super) fn take_dry(&self, id: ConsumerId, queue: QueueId) -> bool {
        let consumers = &mut *self.consumers.borrow_mut();
        match consumers.get_mut(&id) {
            Some(browser) if browser.terms.browses => {
                browser
                    .sources
                    .pop_first()
                    .into_iter()
                    .for_each(|it| drop(self.patron.ask(it.0, Ask::Cancel(id))));
                browser.browsing = 0;
                self.go_on_browsing(id, browser)
            }
            Some(consumer) => {
                let was_last = |pull: &mut Pull| pull.left.remove(&queue) && pull.left.is_empty();
                consumer.pull.take_if(was_last).is_some()
            }
            None => false,
        }
    }

    /// From then on it is pushed messages. A client does this once it has failed over.
    pub(in crate::protocols) fn set_prefetch(&self, id: ConsumerId, count: u32) {
        if let Some(consumer) = self
            .consumers
            .borrow_mut()
            .get_mut(&id)
            .filter(|it| count > 0 && !it.terms.browses)
        {
            consumer.terms.set_prefetch(count);
            consumer
                .sources
                .keys()
                .filter_map(|&it| Some((it, consumer.limit(it)?)))
                .for_each(|(queue, limit)| self.patron.set_prefetch(queue, id, limit));
        }
    }

    /// What is on its way to a consumer that never acks is done with already. This waits until it has all of that.
    pub(in crate::protocols) async fn drain_consumer(&self, id: ConsumerId) {
        let mut cancels = Vec::new();
        if let Some(consumer) = self
            .consumers
            .borrow_mut()
            .get_mut(&id)
            .filter(|it| !it.is_acked())
        {
            consumer.patterns.clear();
            cancels.extend(
                consumer
                    .sources
                    .keys()
                    .map(|&it| self.patron.ask(it, Ask::Cancel(id))),
            );
        }
        join_all(cancels).await;
    }

    /// Its messages go back, and those up to `last_tag` count as delivered. It is gone when this is called, and the
    /// future ends when its verdicts are stored.
    pub(in crate::protocols) fn close_consumer(
        &self,
        id: ConsumerId,
        last_tag: i64,
    ) -> impl Future<Output = ()> {
        self.orphan_acks(id);
        let consumer = self.consumers.borrow_mut().remove(&id);
        let queues = Vec::from_iter(consumer.iter().flat_map(|it| it.sources.keys().copied()));
        queues
            .iter()
            .for_each(|&queue| drop(self.patron.ask(queue, Ask::Cancel(id))));
        if let Some(Consumer { unacked, .. }) = consumer {
            // If the tag is another consumer's or is settled, the application may never have had those before it.
            // They are marked, but counting them at each close would make them dead letters.
            let is_sure = last_tag == i64::MAX || unacked.contains_key(&last_tag);
            let (counted, others): (Vec<_>, Vec<_>) = unacked.iter().partition(|&(&tag, it)| {
                tag <= last_tag && (is_sure || it.is_seen || !it.is_redelivered)
            });
            for (unacked, verdict) in [(counted, Verdict::Requeue), (others, Verdict::GiveBack)] {
                let claims = Vec::from_iter(unacked.iter().filter_map(|it| it.1.claim));
                self.patron.settle(&claims, verdict);
            }
        }
        async move { drop(join_all(queues.into_iter().map(|it| self.patron.sync(it, None))).await) }
    }

    /// Waits until its verdicts so far are stored.
    pub(in crate::protocols) async fn sync(&self, id: ConsumerId) -> Outcome {
        let queues = Vec::from_iter(
            self.consumers
                .borrow()
                .get(&id)
                .into_iter()
                .flat_map(|it| it.sources.keys().copied()),
        );
        let outcomes = join_all(queues.into_iter().map(|it| self.patron.sync(it, None))).await;
        outcomes.into_iter().try_for_each(|it| {
            it.map_err(|refusal| Fault::refused("the ack may not be stored", &refusal))
        })
    }
}
