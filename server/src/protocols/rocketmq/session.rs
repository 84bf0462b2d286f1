//! What lasts as long as a connection, and who is at its other end.

use std::cell::RefCell;
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::{Duration, Instant};

use corewood_storage::LogId;
use corewood_wire::access::Operation;
use corewood_wire::rocketmq::{ACCESS_KEY, Command, result};
use tokio::sync::{mpsc, watch};
use tokio::time::sleep_until;

use super::commits::Commits;
use super::handlers::{Filters, Lanes, Stocks};
use super::outbox::Outbox;
use super::reply::{Outcome, Refusal};
use crate::cluster::policy::Direction;
use crate::protocols::Broker;
use crate::protocols::broker::wanted;
use crate::runtime::{Hangup, Lease};
use crate::services::access::{On, User, Visitor};
use crate::services::presence::{Attendance, Circle, Notice};

/// How often a request that waits for its quota looks whether others need its memory.
const DEBTORS_LOOK_EVERY: Duration = Duration::from_millis(20);

pub(super) struct Session {
    pub broker: Rc<Broker>,
    pub client: SocketAddr,
    /// This node, as it is in the ids of messages.
    pub host: SocketAddr,
    pub visitor: RefCell<Visitor>,
    /// Who it is by its certificate, and so in a request that is not signed.
    certified: Option<User>,
    pub outbox: Outbox,
    pub attendance: Attendance,
    pub commits: Commits,
    /// By group and partition.
    pub locking: Lanes<(String, LogId)>,
    pub filters: RefCell<Filters>,
    pub stocks: RefCell<Stocks>,
    is_closing: watch::Sender<bool>,
}

/// An id has room only for an IP address, so a node that is known by a name has none there.
pub(super) fn host_of(broker: &Broker) -> SocketAddr {
    let address = broker.profile.rocketmq.as_ref().expect("it has a listener");
    SocketAddr::new(
        address.host.parse().unwrap_or(Ipv4Addr::UNSPECIFIED.into()),
        address.port,
    )
}

impl Session {
    pub(super) fn new(
        broker: Rc<Broker>,
        client: SocketAddr,
        visitor: Visitor,
    ) -> (Rc<Self>, mpsc::Receiver<(Notice, Lease)>) {
        let (attendance, notices) = Attendance::new(&broker.presence, visitor.address);
        let session = Self {
            client: SocketAddr::new(visitor.address, client.port()),
            host: host_of(&broker),
            certified: visitor.identity(),
            visitor: visitor.into(),
            outbox: Outbox::new(),
            commits: Commits::new(&broker),
            locking: Lanes::new(),
            filters: RefCell::default(),
            stocks: RefCell::default(),
            is_closing: watch::Sender::new(false),
            attendance,
            broker,
        };
        (session.into(), notices)
    }

    /// Finds out who has sent `command`. Its rights are the session's until the next.
    pub(super) fn admit(&self, command: &Command<'_>) -> Outcome<()> {
        let (access, catalog) = (&self.broker.access, self.broker.partitions.catalog());
        let visitor = &mut *self.visitor.borrow_mut();
        let refusal = || {
            self.broker.partitions.meters.counts().failed_logins += 1;
            let remedy = "the request is not signed, or its access key or secret key is wrong; check the client's credentials";
            Refusal::new(result::NO_PERMISSION, remedy)
        };
        if access.is_enabled() {
            let user = match command.field(ACCESS_KEY) {
                Some(name) => {
                    access.check_signature(&catalog.policy, name, |key| command.is_signed_with(key))
                }
                None => self.certified.clone(),
            };
            visitor.log_in(user.ok_or_else(refusal)?);
        }
        visitor.review(&catalog.policy, "").map_err(|_| refusal())
    }

    pub(super) fn may(&self, operation: Operation, resource: On<'_>) -> bool {
        self.visitor.borrow().rights().allow(operation, resource)
    }

    /// As the policy stands now, for what no request has asked for.
    pub(super) fn may_still(&self, operation: Operation, resource: On<'_>) -> bool {
        let reviewed = self
            .visitor
            .borrow_mut()
            .review(&self.broker.partitions.catalog().policy, "");
        reviewed.is_ok() && self.may(operation, resource)
    }

    pub(super) fn require(&self, operation: Operation, resource: On<'_>) -> Outcome<()> {
        if self.may(operation, resource) {
            return Ok(());
        }
        self.broker
            .note_denial(&self.visitor.borrow(), operation, resource);
        let (kind, name) = resource.parts();
        let remark = format!(
            "this needs an ACL that allows {} on the {} {name:?}",
            operation.name(),
            kind.name()
        );
        Err(Refusal::new(result::NO_PERMISSION, remark))
    }

    /// Joins `circle` as `client`, or stays in it.
    pub(super) fn attend(&self, circle: Circle, client: &str, now: Instant) -> Outcome<()> {
        Ok(self
            .attendance
            .confirm(circle, client, self.visitor.borrow().identity(), now)?)
    }

    pub(super) fn charge(&self, direction: Direction, bytes: usize) {
        self.broker.partitions.meters.counts().throttled +=
            self.visitor.borrow().charge(direction, bytes);
    }

    /// Completes when its quota lets it make the next request.
    pub(super) async fn pause(&self) {
        let paused_until = self.visitor.borrow().paused_until();
        if let Some(deadline) = paused_until.filter(|it| it.into_std() > Instant::now()) {
            Box::pin(sleep_until(deadline)).await;
        }
    }

    /// See [`Visitor::inherit_debt`]. The request that waits has `lease`.
    pub(super) async fn inherit_debt(
        &self,
        direction: Direction,
        lease: &Lease,
    ) -> Result<(), Hangup> {
        if self.visitor.borrow().inherit_debt(direction).is_zero() {
            return Ok(());
        }
        tokio::select! {
            () = self.pause() => Ok(()),
            () = Box::pin(wanted(lease, Duration::ZERO, DEBTORS_LOOK_EVERY)) => Err(Hangup::Slow),
        }
    }

    pub(super) async fn tick(&self, now: Instant) {
        self.attendance.tick(now);
        self.stocks.borrow_mut().expire(now);
        self.commits.flush_all().await;
    }

    pub(super) async fn closing(&self) {
        drop(self.is_closing.subscribe().wait_for(|it| *it).await);
    }

    /// Finishes all requests. Its offsets are stored before others hear that its queues are free.
    pub(super) async fn close(&self) {
        self.is_closing.send_replace(true);
        self.outbox.settled().await;
        self.commits.flush_all().await;
        self.attendance.leave(|_, _| true);
    }
}
