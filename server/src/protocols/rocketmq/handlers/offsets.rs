//! A group's offsets, and the ends of a queue.

use corewood_wire::access::Operation;
use corewood_wire::rocketmq::result;
use corewood_wire::{Offset, Timestamp};

use super::{Call, Job};
use crate::protocols::rocketmq::names;
use crate::protocols::rocketmq::reply::{Outcome, Refusal, Reply};
use crate::services::relay::{Committed, Mark, Seek};

fn answer(offset: Offset) -> Outcome {
    Ok(Reply::default().with("offset", offset))
}

pub(super) fn query(call: Call<'_>) -> Outcome<Job> {
    let (group, log) = (
        call.group(call.text("consumerGroup")?)?.to_owned(),
        call.queue(Operation::Read)?,
    );
    let is_retry = names::retrying_group(call.text("topic")?).is_some();
    let start = call.session.filters.borrow().start_of(&group);
    call.job(async move |session| {
        session.commits.flush(&group).await;
        let relay = &session.broker.relay;
        match (relay.perform(Committed { group, log }).await?, start) {
            (Some(offset), _) => answer(offset),
            // Wherever a consumer starts in its topics, it must not skip its retries.
            _ if is_retry => answer(Offset(0)),
            // It would ask for the end, and skip what has come since it started, as in a new queue.
            (_, Some(time)) => answer(relay.perform(Seek(log, Mark::Time(time))).await?),
            _ => Err(Refusal::new(
                result::NO_OFFSET,
                "the group has no offset in this queue",
            )),
        }
    })
}

pub(super) fn update(call: Call<'_>) -> Outcome<Job> {
    let (group, log) = (
        call.group(call.text("consumerGroup")?)?.to_owned(),
        call.queue(Operation::Read)?,
    );
    let offset = Offset(call.number("commitOffset")?);
    if offset < Offset(0) {
        return Err(Refusal::invalid("an offset cannot be negative"));
    } else if !call.session.commits.note(&group, log, offset) {
        return Err(Refusal::new(
            result::NOT_AVAILABLE,
            "the server has no memory for more offsets now",
        ));
    }
    let kept = call.session.commits.keep();
    call.job(async move |session| {
        session.commits.store(&group).await?;
        drop(kept);
        Ok(Reply::default())
    })
}

pub(super) fn seek(call: Call<'_>, mark: Mark) -> Outcome<Job> {
    let log = call.queue(Operation::Describe)?;
    call.job(async move |session| answer(session.broker.relay.perform(Seek(log, mark)).await?))
}

/// The first message from a time on, or with the upper boundary the last one up to it.
pub(super) fn search(call: Call<'_>) -> Outcome<Job> {
    let time = call.number::<i64>("timestamp")?.max(0);
    if !call
        .command
        .field("boundaryType")
        .is_some_and(|it| it.eq_ignore_ascii_case("upper"))
    {
        return seek(call, Mark::Time(Timestamp(time)));
    }
    let log = call.queue(Operation::Describe)?;
    call.job(async move |session| {
        let relay = &session.broker.relay;
        let later = relay
            .perform(Seek(log, Mark::Time(Timestamp(time.saturating_add(1)))))
            .await?;
        answer(relay.perform(Seek(log, Mark::Start)).await?.max(later + -1))
    })
}
