//! A request's fields, and the topics and groups that they name.

use std::borrow::Cow;
use std::rc::Rc;
use std::str::FromStr;

use corewood_storage::LogId;
use corewood_wire::access::Operation;
use corewood_wire::rocketmq::{Command, result};

use super::Job;
use crate::partitions::Hosted;
use crate::protocols::rocketmq::names::{self, NAME_BYTES_MAX};
use crate::protocols::rocketmq::reply::{Outcome, Refusal};
use crate::protocols::rocketmq::session::Session;
use crate::services::access::On;

#[derive(Clone, Copy)]
pub(in super::super) struct Call<'a> {
    pub session: &'a Rc<Session>,
    pub command: &'a Command<'a>,
}

pub(super) fn our_name(topic: &str) -> Outcome<Cow<'_, str>> {
    let ours = names::ours(topic).filter(|_| topic.len() <= NAME_BYTES_MAX);
    ours.ok_or(Refusal::invalid(
        "a topic's name has letters, digits and %|_-, and at most 249 of them; write % for a dot",
    ))
}

/// Of a group or a client.
pub(super) fn check_name(name: &str) -> Outcome<&str> {
    let is_sound = (1..=NAME_BYTES_MAX).contains(&name.len());
    is_sound.then_some(name).ok_or(Refusal::invalid(
        "the name of a group or a client has from 1 to 255 bytes",
    ))
}

pub(super) fn no_topic(topic: &str) -> Refusal {
    Refusal::new(
        result::NO_TOPIC,
        format!("there is no topic {topic:?}; create it"),
    )
}

/// The queue that has the broker name `name`.
pub(super) fn queue_of(hosted: &Hosted, name: Option<&str>) -> Outcome<LogId> {
    let count = hosted.topic.partitions.len() as i32;
    let partition = name.map_or((count == 1).then_some(0), |it| {
        Some(names::parse_broker_name(it)?.1)
    });
    let partition = partition.ok_or(Refusal::invalid(
        "the request has no broker name of ours; use a client of 4.9.4 or later",
    ))?;
    let log = (0..count).contains(&partition).then_some(LogId {
        topic: hosted.topic.id,
        partition,
    });
    log.ok_or(Refusal::new(
        result::NO_TOPIC,
        "the topic has no such queue",
    ))
}

impl<'a> Call<'a> {
    pub(super) fn job(self, work: impl AsyncFnOnce(&Session) -> Outcome + 'static) -> Outcome<Job> {
        let session = self.session.clone();
        Ok(Box::pin(async move { work(&session).await }))
    }

    pub(super) fn text(self, name: &str) -> Outcome<&'a str> {
        self.command
            .field(name)
            .ok_or_else(|| Refusal::invalid(format!("the field {name} is missing")))
    }

    pub(super) fn optional<T: FromStr>(self, name: &str) -> Outcome<Option<T>> {
        self.command
            .field(name)
            .map(|_| self.number(name))
            .transpose()
    }

    pub(super) fn number<T: FromStr>(self, name: &str) -> Outcome<T> {
        self.text(name)?.parse().map_err(|_| {
            Refusal::invalid(format!("the field {name} is not a number within its range"))
        })
    }

    /// A group of consumers that the client may be in.
    pub(super) fn group(self, name: &'a str) -> Outcome<&'a str> {
        self.session
            .require(Operation::Read, On::Group(check_name(name)?))
            .map(|()| name)
    }

    /// Gives our name for `topic`. A retry topic is part of its group, and takes only the right to that.
    pub(super) fn allowed<'t>(self, right: Operation, topic: &'t str) -> Outcome<Cow<'t, str>> {
        let ours = our_name(topic)?;
        let is_own = names::retrying_group(topic)
            .is_some_and(|it| self.session.may(Operation::Read, On::Group(it)));
        if !is_own {
            self.session.require(right, On::Topic(&ours))?;
        }
        Ok(ours)
    }

    /// Looks at `topic`, for a client that has the `right` to it. The server's own topics are not shown.
    pub(super) fn with_topic<T>(
        self,
        right: Operation,
        topic: &str,
        look: impl FnOnce(&Hosted) -> Outcome<T>,
    ) -> Outcome<T> {
        let (ours, catalog) = (
            self.allowed(right, topic)?,
            self.session.broker.partitions.catalog(),
        );
        let hosted = catalog.by_name(&ours).ok_or_else(|| no_topic(topic))?;
        hosted.topic.name.check_not_internal()?;
        look(hosted)
    }

    /// The one in the usual fields.
    pub(super) fn queue(self, right: Operation) -> Outcome<LogId> {
        self.with_topic(right, self.text("topic")?, |it| {
            queue_of(it, self.command.field("bname"))
        })
    }
}
