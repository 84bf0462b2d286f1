//! What lasts as long as a connection.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use corewood_wire::access::Operation;
use corewood_wire::amqp::{Code, Method};
use tokio::time::timeout;

use super::channel::Channel;
use super::exception::{Exception, Outcome};
use super::handlers::{self, Sent};
use super::handshake::Accord;
use crate::cluster::topology::Queue;
use crate::protocols::Broker;
use crate::protocols::push::Caller;
use crate::runtime::Lease;
use crate::services::access::Visitor;
use crate::services::stations::{Ask, ConsumerId};

/// How long a publisher waits for room before it is told so.
const BLOCKED_AFTER: Duration = Duration::from_secs(1);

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
    caller: Caller<Sent>,
    pub accord: Accord,
    pub channels: RefCell<BTreeMap<u16, Channel>>,
    pub consumers: RefCell<BTreeMap<ConsumerId, Consumer>>,
    /// What is leased for messages whose frames have not all come.
    pub unfinished_bytes: Rc<Cell<usize>>,
}

impl Deref for Session {
    type Target = Caller<Sent>;

    fn deref(&self) -> &Caller<Sent> {
        &self.caller
    }
}

impl Session {
    pub(super) fn new(broker: Rc<Broker>, accord: Accord, visitor: Visitor) -> Self {
        let caller = Caller::new(broker, accord.space.clone(), visitor);
        caller.heartbeats.set((
            accord.heartbeat.map(|it| it / 2),
            accord.heartbeat.map(|it| 2 * it),
        ));
        Self {
            channels: RefCell::default(),
            consumers: RefCell::default(),
            unfinished_bytes: Rc::default(),
            caller,
            accord,
        }
    }

    /// Gives a number for a new channel or consumer, and the memory for it.
    pub(super) fn enrol(&self) -> Outcome<(u64, Lease)> {
        self.caller
            .enrol()
            .map_err(|text| Exception::new(Code::ResourceError, text))
    }

    /// One that is known to be there.
    pub(super) fn channel(&self, number: u16) -> RefMut<'_, Channel> {
        RefMut::map(self.channels.borrow_mut(), |it| {
            it.get_mut(&number).expect("only its own frames remove it")
        })
    }

    /// Such as `queue 'a' in vhost '/'`.
    pub(super) fn describe(&self, kind: &str, name: &str) -> String {
        format!("{kind} '{name}' in vhost '{}'", self.space)
    }

    /// Catches up with the policy, and cancels the consumers that it no longer allows.
    pub(super) fn review(&self) -> Outcome {
        if !self
            .review_policy()
            .map_err(|error| Exception::new(Code::ConnectionForced, error.to_string()))?
        {
            return Ok(());
        }
        let is_barred = |Consumer { queue, .. }: &Consumer| {
            !handlers::is_for_replies(self, &queue.name) && !self.may(Operation::Read, &queue.name)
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

    /// On the queue or the exchange that `kind` says it is.
    pub(super) fn require(&self, operation: Operation, kind: &str, name: &str) -> Outcome {
        let refuse = |reason| {
            Exception::new(
                Code::AccessRefused,
                format!(
                    "access to {} refused for {reason}",
                    self.describe(kind, name)
                ),
            )
        };
        self.check_right(operation, name).map_err(refuse)
    }

    pub(super) async fn room_to_publish(&self) {
        if self.is_window_full()
            && Box::pin(timeout(BLOCKED_AFTER, self.room_in_window()))
                .await
                .is_err()
        {
            let tell = |method| self.accord.hears_of_blocks.then(|| self.put(0, method));
            tell(Method::ConnectionBlocked {
                reason: "a queue is not taking messages for now",
            });
            self.room_in_window().await;
            tell(Method::ConnectionUnblocked {});
        }
    }
}
