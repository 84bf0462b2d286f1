//! A producer's word on a half message.

use corewood_wire::Offset;
use corewood_wire::access::Operation;

use super::call::check_name;
use super::{Call, Job};
use crate::cluster::Side;
use crate::protocols::rocketmq::names::{self, Ticket};
use crate::protocols::rocketmq::reply::{Outcome, Refusal, Reply};
use crate::services::access::On;
use crate::services::held::Verdict;
use crate::services::relay::Decide;

const UNDECIDED: i32 = 0;
const COMMIT: i32 = 8;
const ROLL_BACK: i32 = 12;

pub(super) fn end(call: Call<'_>) -> Outcome<Job> {
    let (ticket, catalog) = (
        Ticket(call.number("commitLogOffset")?),
        call.session.broker.partitions.catalog(),
    );
    // A broker name saves a search, but not every client gives one.
    let named = call
        .command
        .field("bname")
        .and_then(|it| catalog.by_name(&names::ours(names::parse_broker_name(it)?.0)?));
    let mut topics = named.into_iter().chain(catalog.with_side(Side::Held));
    let found = topics.find_map(|it| Some((ticket.in_topic(it.topic.id)?, &it.topic.name)));
    let (log, topic) = found.ok_or(Refusal::invalid("there is no such half message"))?;
    call.session.require(Operation::Write, On::Topic(topic))?;
    let (id, group) = (
        Offset(call.number("tranStateTableOffset")?),
        check_name(call.text("producerGroup")?)?.to_owned(),
    );
    let verdict = match call.number("commitOrRollback")? {
        UNDECIDED => None,
        word @ (COMMIT | ROLL_BACK) => Some(Verdict {
            commits: word == COMMIT,
            id,
            group,
        }),
        _ => return Err(Refusal::invalid("commitOrRollback is 0, 8 or 12")),
    };
    call.job(async move |session| {
        if let Some(verdict) = verdict {
            session.broker.relay.perform(Decide(log, verdict)).await?;
        }
        Ok(Reply::default())
    })
}
