//! What lasts as long as a connection, and what the stations send it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Deref;
use std::rc::Rc;
use std::time::Instant;

use corewood_wire::access::Operation;
use corewood_wire::message::Property;
use futures_util::future::join_all;

use super::acks::{Unacked, identity};
use super::consuming::Consumer;
use super::showing::{self, Shown};
use super::transactions::Transaction;
use super::{Address, Cause, Fault, Outcome, TransactionId};
use crate::cluster::topology::{DEFAULT_SPACE, QueueId};
use crate::protocols::Broker;
use crate::protocols::push::{self, Caller};
use crate::runtime::{self, Lease, RequestKind};
use crate::services::access::Visitor;
use crate::services::stations::{Claim, ConsumerId, Credit, News, Parcel, Verdict};

/// A protocol's way to tell its client. `R` is what it needs to answer a send.
pub(in crate::protocols) trait Audience<R> {
    /// What sends count as in the metrics.
    const SEND: RequestKind;

    fn sent(&self, receipt: R, outcome: Outcome);
    fn show(&self, shown: Shown<'_>);
    /// A pull has found nothing, or a browser has seen all.
    fn dry(&self, consumer: ConsumerId);
}

/// A send. Each message that is made of it has a reference.
pub(super) struct Receipt<R> {
    /// `None` for one of a transaction that is committed already.
    pub token: Option<R>,
    pub outcome: RefCell<Outcome>,
    pub began: Instant,
    pub _lease: Option<Lease>,
}

/// A message that waits for the answers of its queues.
pub(in crate::protocols) struct Sent<R> {
    pub(super) receipt: Rc<Receipt<R>>,
    pub(super) bytes: usize,
}

pub(in crate::protocols) struct Client<R> {
    caller: Caller<Sent<R>>,
    /// Its durable subscriptions are under this.
    pub(super) client_id: RefCell<Option<String>>,
    pub(super) consumers: RefCell<BTreeMap<ConsumerId, Consumer>>,
    pub(super) transactions: RefCell<BTreeMap<TransactionId, Transaction>>,
    /// Its first, and its next. They begin with the time, since a client that has failed over still has those of its
    /// last connection.
    tags: (i64, Cell<i64>),
    /// What the commit that is under way accepts.
    pub(super) committing: RefCell<Vec<Claim>>,
    has_lost_claims: Cell<bool>,
    topology_version: Cell<u64>,
}

impl<R> Deref for Client<R> {
    type Target = Caller<Sent<R>>;

    fn deref(&self) -> &Caller<Sent<R>> {
        &self.caller
    }
}

impl<R> Client<R> {
    pub(in crate::protocols) fn new(broker: Rc<Broker>, visitor: Visitor) -> Self {
        let first_tag = runtime::now().0 << 20 | i64::from(fastrand::u32(..1 << 19));
        Self {
            caller: Caller::new(broker, DEFAULT_SPACE.into(), visitor),
            client_id: RefCell::default(),
            consumers: RefCell::default(),
            transactions: RefCell::default(),
            tags: (first_tag, Cell::new(first_tag)),
            committing: RefCell::default(),
            has_lost_claims: Cell::new(false),
            topology_version: Cell::new(0),
        }
    }

    pub(in crate::protocols) async fn log_in(
        &self,
        name: Option<&str>,
        password: Option<&str>,
        client_id: Option<&str>,
    ) -> Outcome {
        let (known, name) = (
            self.visitor.borrow().identity(),
            name.filter(|it| !it.is_empty()),
        );
        let given = name.map(|it| (it.as_bytes(), password.unwrap_or_default().as_bytes()));
        let user = push::log_in(&self.broker, known, given).await;
        self.become_user(user.map_err(|()| {
            Fault::new(Cause::Security, "the user's name or password is invalid").fatal()
        })?);
        self.client_id.replace(client_id.map(str::to_owned));
        self.review()
    }

    /// Gives `tag` if a delivery of this connection has had it.
    pub(in crate::protocols) fn own_tag(&self, tag: i64) -> Option<i64> {
        (self.tags.0..self.tags.1.get())
            .contains(&tag)
            .then_some(tag)
    }

    /// Gives a number for something new of its own, and the memory for that.
    pub(in crate::protocols) fn enrol(&self) -> Outcome<(u64, Lease)> {
        self.caller
            .enrol()
            .map_err(|text| Fault::new(Cause::Resources, text))
    }

    pub(super) fn require(&self, operation: Operation, address: &Address<'_>) -> Outcome {
        let checked = if address.kind.is_temporary() {
            Ok(())
        } else {
            self.check_right(operation, &address.text())
        };
        checked.map_err(|reason| Fault::new(Cause::Security, format!("not authorized: {reason}")))
    }

    /// Catches up with the policy. A consumer that this no longer allows ends the connection.
    pub(in crate::protocols) fn review(&self) -> Outcome {
        if self
            .review_policy()
            .map_err(|error| Fault::new(Cause::Security, error).fatal())?
        {
            let consumers = self.consumers.borrow();
            let mut needed = consumers.values().flat_map(Consumer::destinations);
            needed
                .try_for_each(|it| self.require(Operation::Read, &Address::parse(it)))
                .map_err(Fault::fatal)?;
        }
        Ok(())
    }

    /// Gives its wildcards the queues that have been made since the last time.
    pub(in crate::protocols) fn follow_topology(&self) {
        let version = self.broker.partitions.catalog().topology.version();
        if self.topology_version.replace(version) != version {
            self.consumers
                .borrow_mut()
                .iter_mut()
                .for_each(|(id, it)| self.widen(*id, it));
        }
    }

    pub(in crate::protocols) async fn wind_up(&self) {
        self.transactions.take();
        let consumers = Vec::from_iter(self.consumers.borrow().keys().copied());
        let close = async |id| {
            self.drain_consumer(id).await;
            self.close_consumer(id, i64::MAX).await;
        };
        join_all(consumers.into_iter().map(close)).await;
    }

    /// See [`Talk::hear_news`](push::Talk::hear_news).
    pub(in crate::protocols) async fn hear_news<A: Audience<R>>(&self, audience: &A) -> Fault {
        loop {
            let news = self.patron.news().await;
            let mut outcome = self.review();
            for item in news {
                match item {
                    News::Published(Sent { receipt, bytes }, answer) => {
                        self.note_answer(bytes);
                        if let Err(refusal) = answer {
                            *receipt.outcome.borrow_mut() =
                                Err(Fault::refused("a queue has refused the message", &refusal));
                        }
                        Rc::into_inner(receipt)
                            .into_iter()
                            .for_each(|it| self.answer_send(it, audience));
                    }
                    // It goes back when the connection ends, which is soon.
                    News::Delivery(_, parcel, _) if self.may_be_repeat(&parcel) => {}
                    News::Delivery(consumer, parcel, credit) if outcome.is_ok() => {
                        self.take_delivery(consumer, &parcel, credit, audience)
                    }
                    News::Delivery(_, parcel, credit) => self.give_back(&parcel, credit),
                    News::Dry(consumer, queue) if self.take_dry(consumer, queue) => {
                        audience.dry(consumer)
                    }
                    News::Dry(..) => {}
                    News::Cancelled(consumer, queue) if self.is_browsing(consumer, queue) => {
                        if self.take_dry(consumer, queue) {
                            audience.dry(consumer);
                        }
                    }
                    News::Cancelled(consumer, queue) => {
                        outcome = outcome.and(self.take_cancel(consumer, queue))
                    }
                    // Its client would go on redelivering by itself what is no longer its own.
                    News::Lost => {
                        self.has_lost_claims.set(true);
                        outcome = Err(Fault::new(
                            Cause::Interrupted,
                            "the leader of one of its queues has changed; connect again",
                        ))
                    }
                }
            }
            if let Err(fault) = outcome {
                return fault;
            }
        }
    }

    /// Whether the client may have this message still. It would take a second copy for poison.
    fn may_be_repeat(&self, parcel: &Parcel) -> bool {
        let is_committing =
            |claim: Claim| self.committing.borrow().iter().any(|it| it.is_like(claim));
        parcel.claim.is_some_and(|it| {
            self.has_lost_claims.get() || (parcel.is_redelivered && is_committing(it))
        })
    }

    fn answer_send<A: Audience<R>>(&self, receipt: Receipt<R>, audience: &A) {
        match (receipt.token, receipt.outcome.into_inner()) {
            (Some(token), outcome) => {
                self.broker
                    .partitions
                    .meters
                    .counts()
                    .answered(A::SEND, receipt.began.elapsed());
                audience.sent(token, outcome);
            }
            (None, Err(fault)) if self.broker.may_warn() => {
                tracing::warn!(
                    "a queue in memory has missed a message of a committed transaction: {fault}"
                )
            }
            (None, _) => {}
        }
    }

    fn take_cancel(&self, consumer: ConsumerId, queue: QueueId) -> Outcome {
        let consumers = &mut *self.consumers.borrow_mut();
        let gone = consumers
            .get_mut(&consumer)
            .and_then(|it| Some((it.remove_source(queue)?, it.patterns.is_empty())));
        match gone {
            Some((source, true)) => Err(Fault::new(
                Cause::Interrupted,
                format!("the queue {:?} has been deleted", source.queue.name),
            )),
            _ => Ok(()),
        }
    }

    fn take_delivery(
        &self,
        id: ConsumerId,
        parcel: &Parcel,
        credit: Credit,
        audience: &impl Audience<R>,
    ) {
        let consumers = &mut *self.consumers.borrow_mut();
        let Some((queue, consumer)) = consumers
            .get_mut(&id)
            .and_then(|it| Some((it.sources.get(&credit.queue())?.queue.clone(), it)))
        else {
            return self.give_back(parcel, credit);
        };
        let tag = self.tags.1.replace(self.tags.1.get() + 1);
        showing::show(
            (id, tag),
            (parcel, credit),
            (&queue, consumer.is_topic()),
            |shown| {
                // Its queue counts its lifetime from its arrival, which for one of a transaction is the commit.
                if shown
                    .envelope
                    .properties
                    .number(Property::ExpiresAt)
                    .is_some_and(|it| it < runtime::now().0)
                {
                    self.patron.settle(parcel.claim.as_slice(), Verdict::Expire);
                    self.patron.pass(&[credit]);
                    return self.pull_again(id, consumer, queue.id);
                } else if consumer.is_acked() {
                    consumer.unacked.insert(
                        tag,
                        Unacked {
                            claim: parcel.claim,
                            identity: identity(&shown.id),
                            is_seen: false,
                            is_redelivered: shown.redeliveries > 0,
                            pledge: None,
                        },
                    );
                }
                self.note_pulled(id, consumer, queue.id);
                audience.show(shown);
            },
        );
    }
}
