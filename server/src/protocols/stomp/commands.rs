//! What a client sends once it is connected.

use std::str::FromStr;
use std::time::Instant;

use corewood_wire::selector::Dialect;
use corewood_wire::stomp::{Frame, Version};

use super::connection::Session;
use crate::protocols::jms::{Ack, Audience, Ending, Fault, Outcome, TransactionId, Wish};
use crate::runtime::{Lease, RequestKind};
use crate::services::stations::{ConsumerId, Verdict};

const PREFETCH: u32 = 1000;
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
const DURABLE: [&str; 3] = [
    "activemq.subscriptionName",
    "activemq.subcriptionName",
    "durable-subscription-name",
];
/// The options of ActiveMQ's that work, or that ask for what is so anyway.
const OPTIONS: [&str; 7] = [
    "prefetchSize",
    "exclusive",
    "priority",
    "noLocal",
    "subscriptionName",
    "subcriptionName",
    "dispatchAsync",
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
            _ if browses => Acking::Never,
            "auto" => Acking::Never,
            "client" => Acking::Together,
            "client-individual" => Acking::Singly,
            other => {
                return Err(Fault::other(format!(
                    "the header ack cannot be {other:?}; give auto, client or client-individual"
                )));
            }
        };
        let wish = Wish {
            from: self.address(destination).await?,
            selector: frame.get("selector"),
            dialect: Dialect::Textual,
            own_prefix: parsed(frame, "activemq.noLocal")?
                .unwrap_or(false)
                .then_some(&*own_name),
            durable: durable(frame),
            prefetch: parsed(frame, "activemq.prefetchSize")?
                .unwrap_or(PREFETCH)
                .max(1),
            never_acks: acking == Acking::Never,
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
            },
        );
        self.client
            .subscribe((id, lease), wish)
            .await
            .inspect_err(|_| _ = self.subscriptions.borrow_mut().remove(&id))?;
        self.by_name.borrow_mut().insert(name.into(), id);
        Ok(id)
    }

    /// With the name of a durable subscription, it deletes that too.
    async fn unsubscribe(&self, frame: &Frame<'_>) -> Outcome {
        let found = self
            .name_in(frame)
            .map(|name| self.by_name.borrow_mut().remove(name));
        if let Ok(Some(id)) = found {
            self.client.drain_consumer(id).await;
            self.subscriptions.borrow_mut().remove(&id);
            self.client.close_consumer(id, i64::MAX).await;
        }
        match durable(frame) {
            Some(name) => self.client.unsubscribe(name).await,
            None => found?
                .map(drop)
                .ok_or_else(|| Fault::other("there is no such subscription")),
        }
    }

    /// In 1.2 by the header `ack` of its message, and before that by its id.
    fn delivery(&self, frame: &Frame<'_>) -> Outcome<Option<(ConsumerId, i64)>> {
        if self.version.get() == Version::V1_2 {
            let numbers = needed(frame, "id")?
                .split_once('-')
                .and_then(|it| Some((ConsumerId(it.0.parse().ok()?), it.1.parse().ok()?)));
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
        Ok(match frame.get("subscription") {
            Some(name) => by_name.get(name).and_then(find),
            None => by_name.values().find_map(find),
        })
    }

    async fn ack(&self, frame: &Frame<'_>) -> Outcome {
        let verdict = if frame.command == "ACK" {
            Verdict::Accept
        } else {
            Verdict::Poison
        };
        let (consumer, tag) = self.delivery(frame)?.ok_or_else(|| {
            Fault::other(format!(
                "unexpected {}: no such message waits for one",
                frame.command
            ))
        })?;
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
