//! What lasts as long as a connection, and who is at its other end.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use corewood_wire::access::Operation;
use corewood_wire::amqp::{Code, Method};
use futures_util::future::join_all;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

use super::channel::Channel;
use super::exception::{Exception, Outcome};
use super::handlers::{self, Sent};
use super::handshake::Accord;
use super::outbox::Outbox;
use crate::cluster::policy::Direction;
use crate::cluster::topology::{Queue, QueueId, acl_name};
use crate::protocols::Broker;
use crate::runtime::{self, Lease};
use crate::services::access::{On, Visitor};
use crate::services::stations::{Ask, ConsumerId, Patron};

/// Of the messages that have no answer yet. There can always be one.
const WINDOW_BYTES: usize = 2 << 20;
/// How long a publisher waits for that before it is told so.
const BLOCKED_AFTER: Duration = Duration::from_secs(1);
/// What a channel takes, and a consumer.
const MEMBER_BYTES: usize = 1 << 10;

pub(super) struct Consumer {
    pub channel: u16,
    pub tag: Arc<str>,
    pub queue: Arc<Queue>,
    pub prefetch: u16,
    /// The client has had `consume-ok`.
    pub is_announced: bool,
    pub _lease: Lease,
}

pub(super) struct Session {
    pub broker: Rc<Broker>,
    pub accord: Accord,
    /// What its exclusive queues know it by.
    pub id: u128,
    pub outbox: Outbox,
    pub patron: Patron<Sent>,
    pub channels: RefCell<BTreeMap<u16, Channel>>,
    pub consumers: RefCell<BTreeMap<ConsumerId, Consumer>>,
    pub own_queues: RefCell<BTreeSet<QueueId>>,
    /// Of the messages that have no answer yet.
    pub unanswered_bytes: Cell<usize>,
    pub answered: Notify,
    /// What is leased for messages whose frames have not all come.
    pub unfinished_bytes: Rc<Cell<usize>>,
    visitor: RefCell<Visitor>,
    policy_version: Cell<Option<u64>>,
    paused_until: Cell<Option<Instant>>,
    serials: Cell<u64>,
}

impl Session {
    pub(super) fn new(broker: Rc<Broker>, accord: Accord, visitor: Visitor) -> Self {
        Self {
            id: u128::from_ne_bytes(runtime::random_bytes()),
            outbox: Outbox::new(accord.frame_bytes_max),
            patron: Patron::new(&broker.stations),
            channels: RefCell::default(),
            consumers: RefCell::default(),
            own_queues: RefCell::default(),
            unanswered_bytes: Cell::new(0),
            answered: Notify::new(),
            unfinished_bytes: Rc::default(),
            visitor: visitor.into(),
            policy_version: Cell::new(None),
            paused_until: Cell::new(None),
            serials: Cell::new(0),
            broker,
            accord,
        }
    }

    /// Gives a number for a new channel or consumer, and the memory for it.
    pub(super) fn enrol(&self) -> Outcome<(u64, Lease)> {
        let lease = self.broker.budget.session(MEMBER_BYTES);
        let lease = lease.ok_or_else(|| {
            Exception::new(
                Code::ResourceError,
                "the memory for channels and consumers is used up; close some, or raise memory",
            )
        })?;
        Ok((self.serials.replace(self.serials.get() + 1), lease))
    }

    /// One that is known to be there.
    pub(super) fn channel(&self, number: u16) -> RefMut<'_, Channel> {
        RefMut::map(self.channels.borrow_mut(), |it| {
            it.get_mut(&number).expect("only its own frames remove it")
        })
    }

    /// Such as `queue 'a' in vhost '/'`.
    pub(super) fn describe(&self, kind: &str, name: &str) -> String {
        format!("{kind} '{name}' in vhost '{}'", self.accord.space)
    }

    /// Catches up with the policy, and cancels the consumers that it no longer allows.
    pub(super) fn review(&self) -> Outcome {
        let policy = &self.broker.partitions.catalog().policy;
        if self.policy_version.get() == Some(policy.version()) {
            return Ok(());
        }
        let reviewed = self.visitor.borrow_mut().review(policy, "");
        reviewed.map_err(|error| Exception::new(Code::ConnectionForced, error.to_string()))?;
        self.policy_version.set(Some(policy.version()));
        let is_barred = |it: &Consumer| {
            !handlers::is_for_replies(&it.queue.name) && !self.may(Operation::Read, &it.queue.name)
        };
        let barred = Vec::from_iter(
            self.consumers
                .borrow()
                .iter()
                .filter(|it| is_barred(it.1))
                .map(|(id, it)| (*id, it.queue.id)),
        );
        for (consumer, queue) in barred {
            drop(self.patron.ask(queue, Ask::Cancel(consumer)));
            self.cancelled(consumer);
        }
        Ok(())
    }

    fn may(&self, operation: Operation, name: &str) -> bool {
        let (visitor, name) = (self.visitor.borrow(), acl_name(&self.accord.space, name));
        match operation {
            Operation::Create => visitor.rights().allow_creating(&name),
            _ => visitor.rights().allow(operation, On::Topic(&name)),
        }
    }

    /// On the queue or the exchange that `kind` says it is.
    pub(super) fn require(&self, operation: Operation, kind: &str, name: &str) -> Outcome {
        if self.may(operation, name) {
            return Ok(());
        }
        let (visitor, topic) = (self.visitor.borrow(), acl_name(&self.accord.space, name));
        self.broker
            .note_denial(&visitor, operation, On::Topic(&topic));
        let (what, user, right) = (self.describe(kind, name), visitor.user(), operation.name());
        Err(Exception::new(
            Code::AccessRefused,
            format!(
                "access to {what} refused for user '{user}': it needs an ACL that allows {right} on the topic '{topic}'"
            ),
        ))
    }

    /// Gives how long its quota then asks for a pause.
    pub(super) fn charge(&self, direction: Direction, bytes: usize) -> Duration {
        let (pause, mut counts) = (
            self.visitor.borrow().charge(direction, bytes),
            self.broker.partitions.meters.counts(),
        );
        counts.throttled += pause;
        counts.fetched_by_read += if direction == Direction::Consume {
            bytes as u64
        } else {
            0
        };
        pause
    }

    /// Puts off reading the next frame.
    pub(super) fn pause_for(&self, time: Duration) {
        if !time.is_zero() {
            self.paused_until.set(Some(Instant::now() + time));
        }
    }

    /// See [`Visitor::inherit_debt`].
    pub(super) async fn inherit_debt(&self, direction: Direction) {
        self.pause_for(self.visitor.borrow().inherit_debt(direction));
        self.pause().await;
    }

    pub(super) async fn pause(&self) {
        if let Some(deadline) = self.paused_until.take() {
            Box::pin(sleep_until(deadline)).await;
        }
    }

    /// Waits until at most `bytes` of its messages have no answer.
    pub(super) async fn answered_down_to(&self, bytes: usize) {
        while self.unanswered_bytes.get() > bytes {
            self.answered.notified().await;
        }
    }

    pub(super) async fn room_to_publish(&self) {
        if self.unanswered_bytes.get() > WINDOW_BYTES
            && Box::pin(timeout(BLOCKED_AFTER, self.answered_down_to(WINDOW_BYTES)))
                .await
                .is_err()
        {
            let tell = |method| {
                self.accord
                    .hears_of_blocks
                    .then(|| self.outbox.put(0, method))
            };
            tell(Method::ConnectionBlocked {
                reason: "a queue is not taking messages for now",
            });
            self.answered_down_to(WINDOW_BYTES).await;
            tell(Method::ConnectionUnblocked {});
        }
    }

    /// Finishes what the client has sent, and deletes its exclusive queues.
    pub(super) async fn close(&self) {
        let numbers = Vec::from_iter(self.channels.borrow().keys().copied());
        let channels = join_all(numbers.into_iter().map(|it| handlers::wind_up(self, it)));
        tokio::join!(channels, self.answered_down_to(0));
        let queues = Vec::from_iter(self.own_queues.take());
        if !queues.is_empty() && self.broker.stations.delete(queues.clone()).await.is_err() {
            // Their stations go on trying.
            let retire = Ask::Retire {
                if_unused: false,
                if_empty: false,
            };
            join_all(queues.into_iter().map(|it| self.patron.ask(it, retire))).await;
        }
    }
}
