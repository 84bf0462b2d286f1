//! Joining and leaving groups, and who is in one.

use std::time::Instant;

use corewood_wire::rocketmq::bodies::{self, Consumers, FilterCheck, Heartbeat};
use corewood_wire::rocketmq::result;

use super::call::check_name;
use super::filters::Filter;
use super::{Call, Filters, Job};
use crate::protocols::rocketmq::reply::{Outcome, Refusal, Reply};
use crate::runtime;
use crate::services::presence::{Circle, Role};

/// Decoded, a list of small things is many times its size.
const BODY_BYTES_MAX: usize = 1 << 20;

pub(super) fn body<T: serde::de::DeserializeOwned>(call: Call<'_>) -> Outcome<T> {
    match call.command.body {
        body if body.len() > BODY_BYTES_MAX => {
            Err(Refusal::invalid("the request's body has more than 1 MiB"))
        }
        body => Ok(bodies::decode(body)?),
    }
}

/// It names all groups that the client consumes in. One that is refused does not keep it out of the rest.
pub(super) fn heartbeat(call @ Call { session, .. }: Call<'_>) -> Outcome<Job> {
    let (beat, now): (Heartbeat, _) = (body(call)?, Instant::now());
    let (client, mut filters, mut outcome) =
        (check_name(&beat.client)?, Filters::default(), Ok(()));
    let confirm = |role, group: &str| session.attend((role, group.into()), client, now);
    let starts = session.filters.take().into_starts();
    for producer in &beat.producers {
        outcome =
            outcome.and(check_name(&producer.group).and_then(|it| confirm(Role::Producer, it)));
    }
    for consumer in &beat.consumers {
        let mut join = || {
            confirm(Role::Consumer, call.group(&consumer.group)?)?;
            let start = starts
                .get(&consumer.group)
                .copied()
                .unwrap_or_else(runtime::now);
            Ok(filters.add(consumer, start, &session.broker.budget)?)
        };
        outcome = outcome.and(join());
    }
    session.filters.replace(filters);
    session
        .attendance
        .leave(|circle, heard| circle.0 == Role::Consumer && heard != now);
    let is_consumer = !beat.consumers.is_empty();
    call.job(async move |session| {
        // So that the group has a coordinator, at which operators find it.
        if is_consumer {
            session.broker.groups.ensure_log().await?;
        }
        outcome.map(|()| Reply::default())
    })
}

/// The Java client asks before it starts, so that a wrong filter is an error there.
pub(super) fn check_filter(call: Call<'_>) -> Outcome<Job> {
    let FilterCheck { subscription } = body(call)?;
    Filter::parse(&subscription.language, &subscription.expression)?;
    call.job(async |_| Ok(Reply::default()))
}

pub(super) fn unregister(call: Call<'_>) -> Outcome<Job> {
    let client = check_name(call.text("clientID")?)?.to_owned();
    let named = [
        (Role::Consumer, "consumerGroup"),
        (Role::Producer, "producerGroup"),
    ];
    let circles: [Option<Circle>; 2] =
        named.map(|(role, field)| Some((role, call.command.field(field)?.into())));
    let user = call.session.visitor.borrow().identity();
    call.job(async move |session| {
        for circle in circles.into_iter().flatten() {
            session.commits.flush(&circle.1).await;
            session
                .attendance
                .resign(circle, &client, user.clone())
                .await;
        }
        Ok(Reply::default())
    })
}

pub(super) fn list(call: Call<'_>) -> Outcome<Job> {
    let circle = (
        Role::Consumer,
        call.group(call.text("consumerGroup")?)?.into(),
    );
    call.job(async move |session| {
        let roll = session.broker.presence.roll(Some(circle)).await;
        match roll.is_empty() {
            true => Err(Refusal::new(
                result::SYSTEM_ERROR,
                "the group has no consumer",
            )),
            false => Ok(Reply::json(&Consumers {
                clients: roll.iter().map(|it| it.client.to_string()).collect(),
            })),
        }
    })
}
