//! Asking producers about the half messages that they have not decided.
//!
//! Nothing about this is stored. Whichever node leads a partition asks, a producer on any node.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use corewood_storage::LogId;
use corewood_wire::access::Operation;
use corewood_wire::batch::{BatchBuilder, RecordHeader};
use corewood_wire::rocketmq::message::{Content, Pulled, push_id};
use corewood_wire::rocketmq::{Command, Kind, properties, request};
use corewood_wire::{Offset, Timestamp};
use tokio::time::sleep;

use super::handlers::ensure_topic;
use super::names::{self, Ticket};
use super::records::{self, History, Stored, View};
use super::reply::Outcome;
use super::session::host_of;
use crate::protocols::Broker;
use crate::runtime;
use crate::services::access::On;
use crate::services::held::{Half, Inquiry, Place, Verdict};
use crate::services::presence::{Member, Notice, Role};
use crate::services::relay::{Decide, Fault, Write};

/// Where those go that nobody has decided in time, and what they then say of their topic.
const PARKING_TOPIC: &str = "TRANS_CHECK_MAX_TIME_TOPIC";
const REAL_TOPIC: &str = "REAL_TOPIC";
/// Applications give up by it. It begins again at 1 with a new leader.
const CHECK_TIMES: &str = "TRANSACTION_CHECK_TIMES";
/// So many are asked about at once, and then there is a pause. Clients drop what they cannot queue.
const PAGE: (usize, Duration) = (100, Duration::from_millis(50));

struct Round<'a> {
    broker: &'a Broker,
    /// For how many rounds each partition's halves have been listed. Only then was anybody asked.
    counts: &'a mut BTreeMap<LogId, u32>,
    /// By group, as they were when each was first needed.
    producers: BTreeMap<String, Vec<Member>>,
}

/// Runs on one core of the node.
pub(crate) async fn check_back(broker: Rc<Broker>) {
    let mut counts = BTreeMap::new();
    loop {
        sleep(broker.profile.settings.rocketmq_check_interval).await;
        let logs = BTreeSet::from_iter(broker.held.undecided().await);
        counts.retain(|log, _| logs.contains(log));
        let mut round = Round {
            broker: &broker,
            producers: BTreeMap::new(),
            counts: &mut counts,
        };
        for log in logs {
            if let Err(refusal) = round.visit(log).await {
                tracing::debug!(?log, "half messages cannot be checked: {refusal}");
            }
        }
    }
}

impl Round<'_> {
    async fn visit(&mut self, log: LogId) -> Outcome<()> {
        let broker = self.broker;
        let topic = broker
            .partitions
            .catalog()
            .by_id(log.topic)
            .ok_or(Fault::Unknown)?
            .topic
            .clone();
        let view = View {
            topic: names::theirs(&topic.name),
            host: host_of(broker),
            is_retry: false,
            log,
        };
        let mut after = Place::BEFORE_HALVES;
        loop {
            let target = broker
                .partitions
                .catalog()
                .target(log)
                .map_err(Fault::from)?;
            let inquiry = Inquiry {
                wants_halves: true,
                after: Some(after),
                limit: PAGE.0,
                ids: BTreeSet::new(),
            };
            let listing = broker
                .held
                .list(target, inquiry)
                .await
                .map_err(Fault::from)?;
            for (place, bytes) in listing.messages {
                self.check(&view, &topic.name, place.id, &bytes).await;
            }
            let Some(resume) = listing.resume else {
                *self.counts.entry(log).or_default() += 1;
                return Ok(());
            };
            after = resume;
            sleep(PAGE.1).await;
        }
    }

    async fn check(&mut self, view: &View, topic: &str, id: Offset, bytes: &[u8]) {
        let ((message, half), now, mut scratch) =
            (Half::decode(bytes), runtime::now(), String::new());
        if now < half.quiet_until {
            return;
        }
        let headers = message
            .headers
            .iter()
            .map(|&(key, value)| RecordHeader { key, value });
        let pulled = view.show(
            Stored {
                offset: id,
                time: half.since,
                key: message.key,
                value: message.value,
                headers,
            },
            &mut scratch,
        );
        let (settings, rounds) = (
            &self.broker.profile.settings,
            self.counts.get(&view.log).copied().unwrap_or(0),
        );
        let (interval, overdue) = (
            settings.rocketmq_check_interval,
            Duration::from_millis((now.0 - half.quiet_until.0) as u64),
        );
        let asked_for = overdue.min(interval.saturating_mul(rounds));
        if asked_for >= settings.transaction_timeout_max {
            match self.park(view.log, pulled, half.group.clone(), now).await {
                Ok(()) => {
                    return tracing::warn!(
                        topic,
                        "a transactional message was not decided in time; it is in {PARKING_TOPIC}"
                    );
                }
                Err(refusal) => tracing::debug!(topic, "a half message cannot be moved: {refusal}"),
            }
        }
        if !self.producers.contains_key(&half.group) {
            let roll = self
                .broker
                .presence
                .roll(Some((Role::Producer, half.group.as_str().into())))
                .await;
            self.producers.insert(half.group.clone(), roll);
        }
        // Another one each round, since some may not know.
        let (access, policy) = (
            &self.broker.access,
            self.broker.partitions.catalog().policy.clone(),
        );
        let may_write = |it: &&Member| {
            access
                .rights(&policy, it.user.as_ref(), it.host)
                .allow(Operation::Write, On::Topic(topic))
        };
        let producers = Vec::from_iter(self.producers[&half.group].iter().filter(may_write));
        if let Some(turn) = (rounds as usize + id.0 as usize).checked_rem(producers.len()) {
            let notice = Notice::Question {
                topic: Arc::from(topic),
                frame: question(
                    view,
                    pulled,
                    asked_for.div_duration_f32(interval) as u32 + 1,
                ),
            };
            self.broker.presence.tell(producers[turn], notice).await;
        }
    }

    /// The copy is stored before the half is dropped.
    async fn park(
        &self,
        log: LogId,
        pulled: Pulled<'_>,
        group: String,
        now: Timestamp,
    ) -> Outcome<()> {
        let (mut properties, mut builder) =
            (pulled.content.properties.to_owned(), BatchBuilder::new());
        properties::push(&mut properties, REAL_TOPIC, pulled.topic);
        let history = History {
            born: pulled.born,
            reconsume_times: 0,
        };
        records::push(
            &mut builder,
            Content {
                properties: &properties,
                ..pulled.content
            },
            history,
            now,
        );
        let topic = ensure_topic(self.broker, PARKING_TOPIC, 1).await?.topic.id;
        let relay = &self.broker.relay;
        relay
            .perform(Write {
                log: LogId {
                    topic,
                    partition: 0,
                },
                batch: builder.finish(),
                hold: None,
            })
            .await?;
        Ok(relay
            .perform(Decide(
                log,
                Verdict {
                    id: pulled.offset,
                    commits: false,
                    group,
                },
            ))
            .await?)
    }
}

fn question(view: &View, pulled: Pulled<'_>, number: u32) -> Bytes {
    let mut text = pulled.content.properties.to_owned();
    properties::push(&mut text, CHECK_TIMES, &number.to_string());
    let content = Content {
        properties: &text,
        ..pulled.content
    };
    let (handle, mut body, mut offset_id) = (Ticket::of(view.log).0, Vec::new(), String::new());
    let id =
        records::property(pulled.content.properties, properties::UNIQUE_KEY).unwrap_or_default();
    Pulled {
        handle,
        content,
        ..pulled
    }
    .put(&mut body);
    push_id(&mut offset_id, view.host, handle);
    let command = Command {
        kind: Kind::OneWay,
        code: request::CHECK_TRANSACTION,
        body: &body,
        ..Command::default()
    };
    let command = command
        .with("commitLogOffset", handle)
        .with("tranStateTableOffset", pulled.offset)
        .with("msgId", id)
        .with("transactionId", id)
        .with("offsetMsgId", offset_id)
        .with("topic", &view.topic)
        .with("bname", names::broker_name(&view.topic, view.log.partition));
    command.encode().into()
}
