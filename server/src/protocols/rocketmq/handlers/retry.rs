//! A message that its consumer has failed with goes to the group's retry topic, or to its dead letters.

use std::cmp::Ordering;

use bytes::Bytes;
use corewood_storage::LogId;
use corewood_wire::Offset;
use corewood_wire::access::Operation;
use corewood_wire::batch::{Batch, BatchBuilder, Decompressor};
use corewood_wire::rocketmq::message::{Content, push_id};
use corewood_wire::rocketmq::properties::{self, ORIGIN_MESSAGE_ID, RETRY_TOPIC, UNIQUE_KEY};
use corewood_wire::rocketmq::result;

use super::{Call, Job, ensure_topic};
use crate::cluster::policy::Direction;
use crate::protocols::rocketmq::names::{self, Handle};
use crate::protocols::rocketmq::records::{self, History, Stored, View, property};
use crate::protocols::rocketmq::reply::{Outcome, Refusal, Reply};
use crate::protocols::rocketmq::session::Session;
use crate::runtime;
use crate::services::held::Hold;
use crate::services::locks::Wish;
use crate::services::relay::{Lock, Read, Write};

/// For a client that does not say.
pub(super) const TIMES_MAX: i32 = 16;
/// The delay of a first retry, which is ten seconds. Each further one has the next.
const FIRST_LEVEL: i64 = 3;

async fn only_queue(session: &Session, topic: &str) -> Outcome<LogId> {
    Ok(LogId {
        topic: ensure_topic(&session.broker, topic, 1).await?.topic.id,
        partition: 0,
    })
}

pub(super) async fn dead_letters(session: &Session, group: &str) -> Outcome<LogId> {
    only_queue(session, &names::dead_letter_topic(group)).await
}

/// For a message that a client has sent to the retry queue itself, with a count that compares so with its
/// limit. An orderly consumer does that when it has given up, and has the queue locked.
pub(super) async fn is_exhausted(
    session: &Session,
    group: &str,
    log: LogId,
    excess: Ordering,
) -> Outcome<bool> {
    Ok(match excess {
        Ordering::Equal => {
            session
                .broker
                .relay
                .perform(Lock {
                    log,
                    group: group.into(),
                    wish: Wish::Look,
                })
                .await?
        }
        excess => excess.is_gt(),
    })
}

pub(super) fn send_back(call: Call<'_>) -> Outcome<Job> {
    let group = call.group(call.text("group")?)?.to_owned();
    let Handle {
        is_retry,
        partition,
        offset,
    } = Handle::unpack(call.number("offset")?);
    let topic = if is_retry {
        names::retry_topic(&group)
    } else {
        call.text("originTopic")?.to_owned()
    };
    let log = call.with_topic(Operation::Read, &topic, |it| {
        Ok(LogId {
            topic: it.topic.id,
            partition,
        })
    })?;
    let view = View {
        host: call.session.host,
        topic,
        log,
        is_retry,
    };
    let level = call.optional("delayLevel")?.unwrap_or(0_i64);
    let times_max = call.optional("maxReconsumeTimes")?.unwrap_or(TIMES_MAX);
    let id = call.command.field("originMsgId").map(str::to_owned);
    call.job(async move |session| {
        let broker = &session.broker;

        let page = broker
            .relay
            .perform(Read {
                log,
                offset,
                bytes_max: 1,
            })
            .await?;
        let found = broker
            .partitions
            .with_decompressor(|it| copy(&view, page.batches.first()?, offset, id.as_deref(), it));
        let (batch, times) = found.ok_or(Refusal::new(
            result::SYSTEM_ERROR,
            "there is no such message",
        ))?;
        drop(page);
        let _lease = broker.budget.charge_response(batch.len());
        session.charge(Direction::Produce, batch.len());
        let (log, hold) = match level {
            _ if level < 0 || times >= times_max => (dead_letters(session, &group).await?, None),
            level => {
                let level = if level == 0 {
                    FIRST_LEVEL + i64::from(times)
                } else {
                    level
                };
                let due = records::due_at_level(level, runtime::now());
                (
                    only_queue(session, &names::retry_topic(&group)).await?,
                    Some(Hold::Until(due)),
                )
            }
        };
        broker.relay.perform(Write { log, batch, hold }).await?;
        Ok(Reply::default())
    })
}

/// The message at `offset` as it is to be tried next, and how often it had been tried again.
fn copy(
    view: &View,
    batch: &[u8],
    offset: Offset,
    id: Option<&str>,
    decompressor: &mut Decompressor,
) -> Option<(Bytes, i32)> {
    let mut records = Batch::parse(batch)
        .ok()?
        .records(decompressor)
        .ok()?
        .map_while(Result::ok);
    let (record, mut scratch) = (records.find(|it| it.offset == offset)?, String::new());
    let pulled = view.show(Stored::from_record(&record), &mut scratch);
    // The topic is the client's word, and an application may have changed it. Refused, it sends the message itself.
    if id.is_some_and(|it| property(pulled.content.properties, UNIQUE_KEY) != Some(it)) {
        return None;
    }
    let (mut text, mut id, mut builder) = (String::new(), String::new(), BatchBuilder::new());
    push_id(&mut id, view.host, pulled.handle);
    for (name, value) in [(RETRY_TOPIC, pulled.topic), (ORIGIN_MESSAGE_ID, &id)] {
        if property(pulled.content.properties, name).is_none() {
            properties::push(&mut text, name, value);
        }
    }
    text.push_str(pulled.content.properties);
    let history = History {
        born: pulled.born,
        reconsume_times: pulled.reconsume_times.saturating_add(1),
    };
    records::push(
        &mut builder,
        Content {
            properties: &text,
            ..pulled.content
        },
        history,
        runtime::now(),
    );
    Some((builder.finish(), pulled.reconsume_times))
}
