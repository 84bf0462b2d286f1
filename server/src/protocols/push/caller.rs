//! Who a client is, what it may do, and how much it may have under way.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use corewood_wire::access::Operation;
use corewood_wire::kafka::sasl::PLAIN;
use corewood_wire::message::{Message, PREFIX, Table};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::outbox::Outbox;
use crate::cluster::policy::Direction;
use crate::cluster::topology::{QueueId, acl_name};
use crate::protocols::Broker;
use crate::runtime::{self, Hangup, Lease};
use crate::services::access::{Deleted, On, User, Visitor};
use crate::services::stations::{Credit, Parcel, Patron, Verdict, weight};

const BODY_BYTES_MAX: usize = 16 << 20;
/// Of the messages that have no answer yet. There can always be one.
const WINDOW_BYTES: usize = 2 << 20;
/// What a channel takes, a consumer, or a transaction.
const MEMBER_BYTES: usize = 1 << 10;
/// What a message takes for each queue that has yet to answer.
const TICKET_BYTES: usize = 128;

/// What a message takes until its queues have answered.
pub(in crate::protocols) fn sending_bytes(message: &Message, queue_count: usize) -> usize {
    weight(message) + TICKET_BYTES * queue_count
}

/// A client's message may have no header whose name could pass for one of the server's.
pub(in crate::protocols) fn check_names(headers: Table<'_>) -> Result<(), String> {
    match headers
        .entries()
        .find(|it| it.0.starts_with(PREFIX.as_bytes()))
    {
        Some((name, _)) => Err(format!(
            "the header '{}' has a prefix that is the server's own; rename it",
            name.escape_ascii()
        )),
        None => Ok(()),
    }
}

pub(in crate::protocols) fn body_bytes_max(broker: &Broker) -> usize {
    BODY_BYTES_MAX.min(broker.profile.request_bytes_max / 2)
}

/// Gives who a client is that has given this name and password, or none and is `known` by its certificate. That
/// is nobody where nobody has to log in.
pub(in crate::protocols) async fn log_in(
    broker: &Broker,
    known: Option<User>,
    given: Option<(&[u8], &[u8])>,
) -> Result<Option<User>, ()> {
    let (access, policy) = (&broker.access, broker.partitions.catalog().policy.clone());
    let user = match given {
        _ if !access.is_enabled() => return Ok(None),
        Some((name, password)) if access.mechanisms().any(|it| it.0 == PLAIN) => {
            access.check_password(&policy, name, password).await.ok()
        }
        Some(_) => None,
        None => known,
    };
    if user.is_none() {
        broker.note_failed_login().await;
    }
    user.map(Some).ok_or(())
}

/// `T` stands for a message that it has published.
pub(in crate::protocols) struct Caller<T> {
    pub broker: Rc<Broker>,
    pub space: Arc<str>,
    /// What its exclusive queues know it by.
    pub id: u128,
    pub outbox: Outbox,
    pub patron: Patron<T>,
    pub visitor: RefCell<Visitor>,
    pub(super) own_queues: RefCell<BTreeSet<QueueId>>,
    /// Some change that it has asked for may be made later, or never.
    pub(super) has_open_change: Cell<bool>,
    /// How often it is sent a sign of life, and how long it may go without sending one.
    pub heartbeats: Cell<(Option<Duration>, Option<Duration>)>,
    unanswered_bytes: Cell<usize>,
    answered: Notify,
    policy_version: Cell<Option<u64>>,
    paused_until: Cell<Option<Instant>>,
    /// See [`Self::without_interruption`].
    pub(super) is_bound: Cell<bool>,
    /// No further frame is read.
    pub(super) is_ending: Cell<bool>,
    serials: Cell<u64>,
}

impl<T> Caller<T> {
    pub(in crate::protocols) fn new(broker: Rc<Broker>, space: Arc<str>, visitor: Visitor) -> Self {
        Self {
            id: u128::from_ne_bytes(runtime::random_bytes()),
            outbox: Outbox::default(),
            patron: Patron::new(&broker.stations),
            visitor: visitor.into(),
            own_queues: RefCell::default(),
            has_open_change: Cell::new(false),
            heartbeats: Cell::default(),
            unanswered_bytes: Cell::new(0),
            answered: Notify::new(),
            policy_version: Cell::new(None),
            paused_until: Cell::new(None),
            is_bound: Cell::new(false),
            is_ending: Cell::new(false),
            serials: Cell::new(0),
            broker,
            space,
        }
    }

    /// Gives a number for something new of its own, and the memory for that, or else what to tell it.
    pub(in crate::protocols) fn enrol(&self) -> Result<(u64, Lease), &'static str> {
        let lease = self.broker.budget.session(MEMBER_BYTES);
        let lease = lease.ok_or(
            "the memory for channels and consumers is used up; close some, or raise memory",
        )?;
        Ok((self.serials.replace(self.serials.get() + 1), lease))
    }

    pub(in crate::protocols) fn become_user(&self, user: Option<User>) {
        user.into_iter()
            .for_each(|it| self.visitor.borrow_mut().log_in(it));
        self.policy_version.set(None);
    }

    /// Catches up with the policy, and gives whether that has changed.
    pub(in crate::protocols) fn review_policy(&self) -> Result<bool, Deleted> {
        let policy = &self.broker.partitions.catalog().policy;
        if self.policy_version.get() == Some(policy.version()) {
            return Ok(false);
        }
        self.visitor.borrow_mut().review(policy, "")?;
        self.policy_version.set(Some(policy.version()));
        Ok(true)
    }

    pub(in crate::protocols) fn may(&self, operation: Operation, name: &str) -> bool {
        let (visitor, name) = (self.visitor.borrow(), acl_name(&self.space, name));
        match operation {
            Operation::Create => visitor.rights().allow_creating(&name),
            _ => visitor.rights().allow(operation, On::Topic(&name)),
        }
    }

    /// A refusal is such as `user 'a': it needs an ACL that...`.
    pub(in crate::protocols) fn check_right(
        &self,
        operation: Operation,
        name: &str,
    ) -> Result<(), String> {
        if self.may(operation, name) {
            return Ok(());
        }
        let (visitor, topic) = (self.visitor.borrow(), acl_name(&self.space, name));
        self.broker
            .note_denial(&visitor, operation, On::Topic(&topic));
        Err(format!(
            "user '{}': it needs an ACL that allows {} on the topic '{topic}'",
            visitor.user(),
            operation.name()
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

    /// Puts off reading its next frame, if its quota asks for that.
    pub(in crate::protocols) fn pay(&self, direction: Direction, bytes: usize) {
        let pause = self.charge(direction, bytes);
        if !pause.is_zero() {
            self.paused_until.set(Some(Instant::now() + pause));
        }
    }

    /// See [`Visitor::inherit_debt`].
    pub(in crate::protocols) async fn inherit_debt(&self, direction: Direction) {
        let pause = self.visitor.borrow().inherit_debt(direction);
        if !pause.is_zero() {
            Box::pin(sleep(pause)).await;
        }
    }

    /// The end of the connection waits for `work`, which has to be bounded.
    pub(in crate::protocols) async fn without_interruption<O>(
        &self,
        work: impl Future<Output = O>,
    ) -> O {
        self.is_bound.set(true);
        let outcome = work.await;
        self.is_bound.set(false);
        outcome
    }

    /// Waits until its next frame may be read. Its heartbeats are behind that, so its reading stands for them.
    pub(in crate::protocols) async fn await_turn(&self) -> Result<(), Hangup> {
        if self.is_ending.get() {
            return Err(Hangup::Closed);
        }
        if let Some(deadline) = self.paused_until.take() {
            Box::pin(sleep_until(deadline)).await;
        }
        if !self.outbox.has_room() {
            let patience = self.heartbeats.get().1.map_or(Duration::MAX, |it| {
                it.max(self.broker.profile.timeouts.stall)
            });
            Box::pin(timeout(patience, self.outbox.until(Outbox::has_room)))
                .await
                .or(Err(Hangup::Stalled))?;
        }
        Ok(())
    }

    /// A message of so many `bytes` is on its way, until [`Self::note_answer`].
    pub(in crate::protocols) fn note_sent(&self, bytes: usize) {
        self.unanswered_bytes.update(|it| it + bytes);
    }

    pub(in crate::protocols) fn note_answer(&self, bytes: usize) {
        self.unanswered_bytes.update(|it| it - bytes);
        self.answered.notify_waiters();
    }

    async fn answered_down_to(&self, bytes: usize) {
        while self.unanswered_bytes.get() > bytes {
            self.answered.notified().await;
        }
    }

    pub(in crate::protocols) async fn all_answered(&self) {
        self.answered_down_to(0).await;
    }

    pub(in crate::protocols) fn is_window_full(&self) -> bool {
        self.unanswered_bytes.get() > WINDOW_BYTES
    }

    pub(in crate::protocols) async fn room_in_window(&self) {
        self.answered_down_to(WINDOW_BYTES).await;
    }

    /// For a delivery that the client has not been sent.
    pub(in crate::protocols) fn give_back(&self, parcel: &Parcel, credit: Credit) {
        self.patron
            .settle(parcel.claim.as_slice(), Verdict::GiveBack);
        self.patron.pass(&[credit]);
    }
}
