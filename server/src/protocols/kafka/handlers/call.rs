//! What a handler knows beside its request, and asking whether the client has a right.

use corewood_wire::access::Operation;
use corewood_wire::kafka::{ErrorCode, Str};

use super::Broker;
use crate::cluster::policy::Direction;
use crate::services::access::{On, Visitor};
use crate::services::stations::OWN_ID_PREFIX;

#[derive(Clone, Copy)]
pub(in super::super) struct Call<'a> {
    pub broker: &'a Broker,
    pub version: i16,
    pub visitor: &'a Visitor,
}

impl Call<'_> {
    /// For choosing what a list shows.
    pub(super) fn may(self, operation: Operation, resource: On<'_>) -> bool {
        self.visitor.rights().allow(operation, resource)
    }

    pub(super) fn require(self, operation: Operation, resource: On<'_>) -> Result<(), ErrorCode> {
        match self.may(operation, resource) {
            true => Ok(()),
            false => Err(self.deny(operation, resource)),
        }
    }

    pub(super) fn require_creating(self, topic: &str) -> Result<(), ErrorCode> {
        match self.visitor.rights().allow_creating(topic) {
            true => Ok(()),
            false => Err(self.deny(Operation::Create, On::Topic(topic))),
        }
    }

    /// No right is one to the server's own transactions.
    pub(super) fn require_transacting(self, id: &str) -> Result<(), ErrorCode> {
        match id.starts_with(OWN_ID_PREFIX) {
            true => Err(ErrorCode::INVALID_REQUEST),
            false => self.require(Operation::Write, On::TransactionalId(id)),
        }
    }

    #[cold]
    fn deny(self, operation: Operation, resource: On<'_>) -> ErrorCode {
        self.broker.note_denial(self.visitor, operation, resource);
        match resource {
            On::Topic(_) => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            On::Group(_) => ErrorCode::GROUP_AUTHORIZATION_FAILED,
            On::Cluster => ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
            On::TransactionalId(_) => ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
        }
    }

    /// A bit for each thing that the client may do to `resource`, if it has `asked`.
    pub(super) fn operations(self, asked: bool, resource: On<'_>) -> i32 {
        let allowed = resource
            .parts()
            .0
            .operations()
            .iter()
            .filter(|&&it| self.may(it, resource));
        if asked {
            allowed.map(|it| 1 << it.code()).sum()
        } else {
            i32::MIN
        }
    }

    /// Counts `bytes` against the client's quota, and gives the response's `throttle_time_ms`.
    pub(super) fn charge(self, direction: Direction, bytes: usize) -> i32 {
        let pause = self.visitor.charge(direction, bytes);
        self.broker.partitions.meters.counts().throttled += pause;
        pause.as_millis() as i32
    }

    /// As Java prints an address, which is what Kafka's tools expect.
    pub(super) fn host(self) -> Str {
        format!("/{}", self.visitor.address).into()
    }
}
