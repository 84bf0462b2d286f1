//! Sending one message or a batch.

use std::time::{Duration, Instant};

use bytes::Bytes;
use corewood_storage::LogId;
use corewood_wire::Timestamp;
use corewood_wire::access::Operation;
use corewood_wire::batch::BatchBuilder;
use corewood_wire::headers::DELAY_MS_MAX;
use corewood_wire::rocketmq::message::{Content, expand, push_id};
use corewood_wire::rocketmq::properties::{self, CHECK_IMMUNITY_SECONDS, IS_HALF, PRODUCER_GROUP};
use corewood_wire::rocketmq::request;

use super::call::{check_name, queue_of};
use super::{Call, Job, retry};
use crate::cluster::policy::Direction;
use crate::protocols::rocketmq::names::{self, Handle, Ticket};
use crate::protocols::rocketmq::records::{self, History, property};
use crate::protocols::rocketmq::reply::{Outcome, Refusal, Reply};
use crate::protocols::rocketmq::session::Session;
use crate::runtime;
use crate::services::access::On;
use crate::services::held::{Half, Hold};
use crate::services::presence::Role;
use crate::services::relay::{Fault, Write};

/// The answer has an id for each.
const BATCH_MESSAGES_MAX: i32 = 100_000;
/// How long a producer is given to decide before it is asked, unless it is asked more often than that.
const QUIET_TIME: Duration = Duration::from_secs(6);
/// As much as is kept for a request that has not been inflated.
const UNCHARGED_BYTES: usize = 1 << 10;

/// The names of the fields, in the old form and in the short one.
struct Fields {
    topic: &'static str,
    system_flag: &'static str,
    born: &'static str,
    flag: &'static str,
    properties: &'static str,
    reconsume_times: &'static str,
    reconsume_times_max: &'static str,
    is_batch: &'static str,
    broker_name: &'static str,
}

const LONG: Fields = Fields {
    topic: "topic",
    system_flag: "sysFlag",
    born: "bornTimestamp",
    flag: "flag",
    properties: "properties",
    reconsume_times: "reconsumeTimes",
    reconsume_times_max: "maxReconsumeTimes",
    is_batch: "batch",
    broker_name: "bname",
};
const SHORT: Fields = Fields {
    topic: "b",
    system_flag: "f",
    born: "g",
    flag: "h",
    properties: "i",
    reconsume_times: "j",
    reconsume_times_max: "l",
    is_batch: "m",
    broker_name: "n",
};

pub(super) fn begin(call @ Call { session, command }: Call<'_>) -> Outcome<Job> {
    let (fields, now) = (
        if command.code == request::SEND {
            &LONG
        } else {
            &SHORT
        },
        runtime::now(),
    );
    let (topic, properties) = (
        call.text(fields.topic)?,
        command.field(fields.properties).unwrap_or_default(),
    );
    session.charge(Direction::Produce, command.body.len() + properties.len());
    let (log, bytes_max) = call.with_topic(Operation::Write, topic, |hosted| {
        let name = command
            .field(fields.broker_name)
            .or(command.field(LONG.broker_name));
        Ok((
            queue_of(hosted, name)?,
            hosted.settings.max_message_bytes as usize,
        ))
    })?;
    let history = History {
        born: (
            Timestamp(call.optional(fields.born)?.unwrap_or(now.0)),
            session.client,
        ),
        reconsume_times: call.optional(fields.reconsume_times)?.unwrap_or(0),
    };
    let is_batch =
        command.code == request::SEND_BATCH || command.field(fields.is_batch) == Some("true");
    let (system_flag, flag) = (
        call.optional(fields.system_flag)?.unwrap_or(0),
        call.optional(fields.flag)?.unwrap_or(0),
    );
    let mut builder = BatchBuilder::new();
    session
        .broker
        .partitions
        .with_decompressor(|decompressor| {
            let body = expand(command.body, system_flag, decompressor)
                .map_err(|error| Refusal::illegal(error.to_string()))?;
            if body.len() > bytes_max {
                return Err(Refusal::illegal(format!(
                    "the message has {} bytes, and the limit is {bytes_max}; see max.message.bytes",
                    body.len()
                )));
            }
            match is_batch {
                true => push_batch(&mut builder, body, history, now),
                false => push_one(
                    &mut builder,
                    Content {
                        flag,
                        body,
                        properties,
                    },
                    history,
                    now,
                ),
            }
        })?;
    let hold = hold_of(session, properties, history, now)?;
    if is_batch && (hold.is_some() || names::retrying_group(topic).is_some()) {
        return Err(not_in_a_batch());
    }
    let (count, batch) = (builder.record_count(), builder.finish());
    let lease = (batch.len() > command.body.len() + UNCHARGED_BYTES)
        .then(|| session.broker.budget.charge_response(batch.len()));
    if let Some(group) = names::retrying_group(topic).map(str::to_owned) {
        let excess = history.reconsume_times.cmp(
            &call
                .optional(fields.reconsume_times_max)?
                .unwrap_or(retry::TIMES_MAX),
        );
        let may_bury = session.may(Operation::Read, On::Group(&group));
        return call.job(async move |session| {
            let _lease = lease;
            match may_bury && retry::is_exhausted(session, &group, log, excess).await? {
                true => {
                    store(
                        session,
                        retry::dead_letters(session, &group).await?,
                        batch,
                        None,
                        count,
                    )
                    .await
                }
                false => store(session, log, batch, hold, count).await,
            }
        });
    }
    call.job(async move |session| {
        let _lease = lease;
        store(session, log, batch, hold, count).await
    })
}

fn not_in_a_batch() -> Refusal {
    Refusal::illegal(
        "a batch cannot have delayed, transactional or retried messages; send those one by one",
    )
}

fn push_one(
    builder: &mut BatchBuilder,
    content: Content<'_>,
    history: History,
    now: Timestamp,
) -> Outcome<()> {
    if content.properties.len() > properties::BYTES_MAX {
        return Err(Refusal::illegal(
            "a message's properties have at most 32,767 bytes",
        ));
    }
    records::push(builder, content, history, now);
    Ok(())
}

fn push_batch(
    builder: &mut BatchBuilder,
    mut body: &[u8],
    history: History,
    now: Timestamp,
) -> Outcome<()> {
    loop {
        let content = Content::take(&mut body)
            .map_err(|error| Refusal::illegal(format!("the batch cannot be read: {error}")))?;
        if records::due(content.properties, now)?.is_some() || is_half(content.properties) {
            return Err(not_in_a_batch());
        } else if builder.record_count() == BATCH_MESSAGES_MAX {
            return Err(Refusal::illegal("a batch has at most 100,000 messages"));
        }
        push_one(builder, content, history, now)?;
        if body.is_empty() {
            return Ok(());
        }
    }
}

fn is_half(properties: &str) -> bool {
    property(properties, IS_HALF).is_some_and(|it| it.eq_ignore_ascii_case("true"))
}

fn hold_of(
    session: &Session,
    properties: &str,
    history: History,
    now: Timestamp,
) -> Outcome<Option<Hold>> {
    let due = records::due(properties, now)?;
    // A retry of a transactional message is an ordinary one.
    if !is_half(properties) || (history.reconsume_times > 0 && due.is_some()) {
        return Ok(due.map(Hold::Until));
    } else if due.is_some() {
        return Err(Refusal::illegal(
            "a transactional message cannot be delayed",
        ));
    }
    let group = check_name(property(properties, PRODUCER_GROUP).unwrap_or_default())?;
    // Its first heartbeat may be half a minute away. Without room here, that will have to do.
    let circle = (Role::Producer, group.into());
    if !session.attendance.has(&circle) {
        _ = session.attend(circle, &session.client.to_string(), Instant::now());
    }
    let usual = QUIET_TIME.min(session.broker.profile.settings.rocketmq_check_interval);
    let asked = property(properties, CHECK_IMMUNITY_SECONDS).and_then(|it| it.parse::<u32>().ok());
    let quiet = asked.map_or(usual, |it| Duration::from_secs(it.into()));
    let quiet_until = Timestamp(now.0 + (quiet.as_millis() as i64).min(DELAY_MS_MAX));
    Ok(Some(Hold::Half(Half {
        group: group.into(),
        since: now,
        quiet_until,
    })))
}

async fn store(
    session: &Session,
    log: LogId,
    batch: Bytes,
    hold: Option<Hold>,
    count: i32,
) -> Outcome {
    let is_half = matches!(hold, Some(Hold::Half(_)));
    let first = session
        .broker
        .relay
        .perform(Write { log, batch, hold })
        .await
        .map_err(|fault| match fault {
            Fault::Refused(remark) => Refusal::illegal(remark),
            fault => fault.into(),
        })?;
    let mut ids = String::with_capacity(33 * count as usize);
    for index in 0..count {
        let handle = Handle {
            is_retry: false,
            partition: log.partition,
            offset: first + i64::from(index),
        };
        ids.extend((index > 0).then_some(','));
        push_id(
            &mut ids,
            session.host,
            if is_half {
                Ticket::of(log).0
            } else {
                handle.pack()
            },
        );
    }
    let fields = [
        ("msgId", ids.into()),
        ("queueId", "0".into()),
        ("queueOffset", first.to_string().into()),
    ];
    Ok(Reply {
        fields: fields.map(|(name, value)| (name.into(), value)).into(),
        ..Reply::default()
    })
}
