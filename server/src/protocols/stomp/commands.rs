//! What a client sends once it is connected.

use std::str::FromStr;
use std::time::Instant;

use corewood_wire::selector::Dialect;
use corewood_wire::stomp::{Frame, Version};

use super::connection::Session;
use crate::protocols::jms::{Ack, Audience, Ending, Fault, Outcome, TransactionId, Wish};
use crate::runtime::{Lease, RequestKind};
use crate::services::stations::{ConsumerId, Verdict};

/// Unless a subscription says otherwise. The second is for one to a topic that is not durable.
const PREFETCH: (u32, u32) = (1000, 32_767);
/// In the order of their numbers in the metrics, after `SEND`.
const COMMANDS: [&str; 7] = [
    "SUBSCRIBE",
    "UNSUBSCRIBE",
    "ACK",
    "NACK",
    "BEGIN",
    "COMMIT",
    "ABORT",
];
const DURABLE: [&str; 2] = ["activemq.subscriptionName", "activemq.subcriptionName"];
/// The options of ActiveMQ's that work, or that ask for what is so anyway.
const OPTIONS: [&str; 8] = [
    "prefetchSize",
    "exclusive",
    "priority",
    "noLocal",
    "subscriptionName",
    "subcriptionName",
    "dispatchAsync",
    "retroactive",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Acking {
    Never,
    /// An ack is for all before it too.
    Together,
    Singly,
}

pub(super) struct Subscription {
    /// In 1.0 it may have none.
    pub id: Option<String>,
    pub destination: String,
    pub acking: Acking,
    /// Its acks mean nothing.
    pub browses: bool,
}

pub(super) fn needed<'a>(frame: &'a Frame<'_>, name: &str) -> Outcome<&'a str> {
    frame
        .get(name)
        .ok_or_else(|| Fault::other(format!("{} needs the header {name}", frame.command)))
}

pub(super) fn parsed<T: FromStr>(frame: &Frame<'_>, name: &str) -> Outcome<Option<T>> {
    let parse = |text: &str| {
        text.trim()
            .to_ascii_lowercase()
            .parse()
            .map_err(|_| Fault::other(format!("the header {name} cannot be {text:?}")))
    };
    frame.get(name).map(parse).transpose()
}

pub(super) fn transaction(frame: &Frame<'_>) -> Option<TransactionId> {
    frame.get("transaction").map(TransactionId::named)
}

fn durable<'a>(frame: &'a Frame<'_>) -> Option<&'a str> {
    DURABLE.iter().find_map(|it| frame.get(it))
}

/// The consumer and the tag in the header `ack` of a message.
fn numbers_in(text: &str) -> Option<(ConsumerId, i64)> {
    let (consumer, tag) = text.split_once('-')?;
    Some((ConsumerId(consumer.parse().ok()?), tag.parse().ok()?))
}

impl Session<'_> {
    /// `lease` is the frame's.
    pub(super) async fn take(&self, frame: &Frame<'_>, lease: Lease) -> Result<(), Ending> {
        let (receipt, began, client) = (
            frame.get("receipt").map(Box::from),
            Instant::now(),
            &self.client,
        );
        let named = || needed(frame, "transaction").map(TransactionId::named);
        let mut subscribed = None;
        let outcome = match frame.command {
            "SEND" => {
                self.take_message(frame, lease, receipt).await;
                return Ok(());
            }
            "DISCONNECT" => {
                self.last_receipt.replace(receipt);
                return Err(Ending::Asked);
            }
            "ACK" | "NACK" => self.ack(frame).await.inspect_err(|fault| {
                transaction(frame)
                    .into_iter()
                    .for_each(|id| client.spoil(id, fault.clone()))
            }),
            "SUBSCRIBE" => Box::pin(self.subscribe(frame))
                .await
                .map(|id| subscribed = Some(id)),
            "UNSUBSCRIBE" => Box::pin(self.unsubscribe(frame)).await,
            "BEGIN" => named().and_then(|id| client.begin(id)),
            "COMMIT" => Box::pin(async { client.commit(named()?).await }).await,
            "ABORT" => named().and_then(|id| client.roll_back(id)),
            command => Err(Fault::other(format!("unknown STOMP action: {command}")).fatal()),
        };
        if let Some((code, name)) = (1..).zip(COMMANDS).find(|it| it.1 == frame.command) {
            client.broker.partitions.meters.counts().answered(
                RequestKind {
                    protocol: "stomp",
                    is_write: false,
                    code,
                    name,
                },
                began.elapsed(),
            );
        }
        if let Some(fault) = outcome.as_ref().err().filter(|it| it.is_fatal) {
            self.last_receipt.replace(receipt);
            return Err(fault.clone().into());
        }
        self.answer(&receipt, &outcome);
        subscribed
            .filter(|&it| client.browse(it))
            .into_iter()
            .for_each(|it| self.dry(it));
        Ok(())
    }

    /// What a subscription is known by.
    fn name_in<'a>(&self, frame: &'a Frame<'_>) -> Outcome<&'a str> {
        needed(frame, "id").or_else(|fault| {
            frame
                .get("destination")
                .filter(|_| self.version.get() == Version::V1_0)
                .ok_or(fault)
        })
    }

    async fn subscribe(&self, frame: &Frame<'_>) -> Outcome<ConsumerId> {
        let (name, destination, own_name) = (
            self.name_in(frame)?,
            needed(frame, "destination")?,
            self.name(),
        );
        let is_unknown = |name: &&str| {
            name.strip_prefix("activemq.")
                .is_some_and(|it| !OPTIONS.contains(&it))
                || *name == "transformation"
        };
        if let Some(name) = frame.headers.iter().map(|it| &*it.0).find(is_unknown) {
            return Err(Fault::unsupported(&format!("the header {name}")));
        } else if parsed(frame, "activemq.retroactive")?.unwrap_or(false) {
            return Err(Fault::unsupported("retroactive consumers"));
        } else if self.by_name.borrow().contains_key(name) {
            return Err(Fault::other(format!(
                "there is a subscription {name:?} already"
            )));
        } else if name.len() + destination.len() > 768 {
            return Err(Fault::other(
                "the id and the destination of a subscription may have 768 bytes together",
            ));
        }
        let browses = parsed(frame, "browser")?.unwrap_or(false);
        let acking = match frame.get("ack").unwrap_or("auto") {
            "auto" => Acking::Never,
            "client" => Acking::Together,
            "client-individual" => Acking::Singly,
            other => {
                return Err(Fault::other(format!(
                    "the header ack cannot be {other:?}; give auto, client or client-individual"
                )));
            }
        };
        let from = self.address(destination).await?;
        let prefetch = match from.kind.is_topic() && durable(frame).is_none() {
            true => PREFETCH.1,
            false => PREFETCH.0,
        };
        let wish = Wish {
            from,
            selector: frame.get("selector"),
            dialect: Dialect::Textual,
            own_prefix: parsed(frame, "activemq.noLocal")?
                .unwrap_or(false)
                .then_some(&*own_name),
            durable: durable(frame),
            prefetch: parsed(frame, "activemq.prefetchSize")?
                .unwrap_or(prefetch)
                .max(1),
            never_acks: browses || acking == Acking::Never,
            stands_alone: parsed(frame, "activemq.exclusive")?.unwrap_or(false),
            priority: parsed(frame, "activemq.priority")?.unwrap_or(0),
            browses,
        };
        let (serial, lease) = self.client.enrol()?;
        let id = ConsumerId(serial);
        self.subscriptions.borrow_mut().insert(
            id,
            Subscription {
                id: frame.get("id").map(str::to_owned),
                destination: destination.into(),
                acking,
                browses,
            },
        );
        self.client
            .subscribe((id, lease), wish)
            .await
            .inspect_err(|_| _ = self.subscriptions.borrow_mut().remove(&id))?;
        self.by_name.borrow_mut().insert(name.into(), id);
        Ok(id)
    }

    /// With the name of a durable subscription, it deletes that instead, unless it is in use.
    async fn unsubscribe(&self, frame: &Frame<'_>) -> Outcome {
        if let Some(name) = durable(frame) {
            return self.client.unsubscribe(name).await;
        }
        let name = self.name_in(frame)?;
        let is_meant = |it: &Subscription| frame.get("id").is_none() && it.destination == name;
        let id = self.by_name.borrow().get(name).copied().or_else(|| {
            let subscriptions = self.subscriptions.borrow();
            subscriptions
                .iter()
                .find(|it| is_meant(it.1))
                .map(|it| *it.0)
        });
        let id = id.ok_or_else(|| Fault::other("there is no such subscription"))?;
        self.client.drain_consumer(id).await;
        if let Some(Subscription {
            id, destination, ..
        }) = self.subscriptions.borrow_mut().remove(&id)
        {
            self.by_name.borrow_mut().remove(&id.unwrap_or(destination));
        }
        self.client.close_consumer(id, i64::MAX).await;
        Ok(())
    }

    /// Whether an ACK or a NACK is for a browser, as far as it tells.
    fn is_for_browser(&self, frame: &Frame<'_>) -> bool {
        let named = match self.version.get() {
            Version::V1_2 => frame.get("id").and_then(numbers_in).map(|it| it.0),
            _ => frame
                .get("subscription")
                .and_then(|it| self.by_name.borrow().get(it).copied()),
        };
        let subscriptions = self.subscriptions.borrow();
        match named {
            Some(id) => subscriptions.get(&id).is_some_and(|it| it.browses),
            None => {
                self.version.get() == Version::V1_0 && subscriptions.values().any(|it| it.browses)
            }
        }
    }

    /// In 1.2 by the header `ack` of its message, and before that by its id.
    fn delivery(&self, frame: &Frame<'_>) -> Outcome<Option<(ConsumerId, i64)>> {
        if self.version.get() == Version::V1_2 {
            let numbers = numbers_in(needed(frame, "id")?);
            return Ok(numbers.filter(|&(consumer, tag)| {
                self.client
                    .find_delivery(consumer, Some(tag), String::new)
                    .is_some()
            }));
        }
        let (id, by_name) = (needed(frame, "message-id")?, self.by_name.borrow());
        let find = |&consumer: &ConsumerId| {
            Some((
                consumer,
                self.client.find_delivery(consumer, None, || id.into())?,
            ))
        };
        // An ack for a later one may have covered it in a transaction that is still open.
        let find_pledged =
            |&consumer: &ConsumerId| Some((consumer, self.client.find_pledged(consumer, id)?));
        Ok(match frame.get("subscription") {
            Some(name) => by_name
                .get(name)
                .and_then(|it| find(it).or_else(|| find_pledged(it))),
            None => by_name
                .values()
                .find_map(find)
                .or_else(|| by_name.values().find_map(find_pledged)),
        })
    }

    async fn ack(&self, frame: &Frame<'_>) -> Outcome {
        let verdict = if frame.command == "ACK" {
            Verdict::Accept
        } else {
            Verdict::Poison
        };
        let (consumer, tag) = match self.delivery(frame)? {
            Some(delivery) => delivery,
            None if self.is_for_browser(frame) => return Ok(()),
            None => {
                let command = frame.command;
                return Err(Fault::other(format!(
                    "unexpected {command}: no such message waits for one"
                )));
            }
        };
        // As in ActiveMQ, a NACK is for its own message alone.
        let is_together = verdict == Verdict::Accept
            && self
                .subscriptions
                .borrow()
                .get(&consumer)
                .is_some_and(|it| it.acking == Acking::Together);
        let (first, transaction) = (if is_together { i64::MIN } else { tag }, transaction(frame));
        self.client
            .ack(Ack {
                tags: first..=tag,
                count: None,
                verdict: Some(verdict),
                consumer,
                transaction,
            })
            .await?;
        match frame.get("receipt").is_some() && transaction.is_none() {
            true => Box::pin(self.client.sync(consumer)).await,
            false => Ok(()),
        }
    }
}
