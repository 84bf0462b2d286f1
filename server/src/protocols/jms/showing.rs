//! A message as a JMS consumer is shown it. No I/O.

use std::borrow::Cow;

use corewood_wire::message::{Envelope, Property, Table, TableBuf, Value};
use corewood_wire::openwire::MessageId;

use super::Address;
use crate::cluster::topology::Queue;
use crate::services::stations::{ConsumerId, Credit, Parcel};

/// What kind of message has a body.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::protocols) enum Form {
    Bare,
    Bytes,
    Map,
    Object,
    Stream,
    Text,
    NullText,
}

/// As they are stored.
const FORMS: [(Form, &str); 7] = [
    (Form::Bare, "bare"),
    (Form::Bytes, "bytes"),
    (Form::Map, "map"),
    (Form::Object, "object"),
    (Form::Stream, "stream"),
    (Form::Text, "text"),
    (Form::NullText, "null-text"),
];

impl Form {
    pub(in crate::protocols) fn value(self) -> Value<'static> {
        Value::text(FORMS[self as usize].1)
    }

    fn of(
        Envelope {
            properties, body, ..
        }: &Envelope<'_>,
    ) -> Self {
        let stored = FORMS
            .iter()
            .find(|it| properties.text(Property::Form) == Some(it.1))
            .map(|it| it.0);
        let is_text = || {
            properties
                .text(Property::ContentType)
                .is_some_and(|it| it.starts_with("text/"))
        };
        match stored.or_else(|| is_text().then_some(Self::Text)) {
            Some(Self::Text) if str::from_utf8(body).is_err() => Self::Bytes,
            form => form.unwrap_or(Self::Bytes),
        }
    }
}

pub(in crate::protocols) struct Shown<'a> {
    pub consumer: ConsumerId,
    /// Names this delivery.
    pub tag: i64,
    /// In the form of JMS's. A message that has none such gets one from its place.
    pub id: Cow<'a, str>,
    pub envelope: Envelope<'a>,
    pub form: Form,
    pub destination: Address<'a>,
    /// Where it has died, if it is a dead letter.
    pub original: Option<Address<'a>>,
    pub redeliveries: u32,
    pub sent_at: i64,
    /// 0 for never.
    pub expires_at: i64,
    pub credit: Credit,
}

/// The latest of its deaths.
fn death(headers: Table<'_>) -> Option<Table<'_>> {
    headers.get("x-death")?.items().values().next()?.as_table()
}

fn origin(death: Table<'_>) -> Option<Address<'_>> {
    let key = death
        .get("routing-keys")?
        .items()
        .values()
        .next()?
        .as_text()?;
    Address::of_route(death.get("exchange")?.as_text()?, key)
        .or_else(|| Some(Address::parse(death.get("queue")?.as_text()?)))
}

/// With what ActiveMQ says of a dead letter, in the place of what RabbitMQ does.
fn mourn(headers: Table<'_>, death: Table<'_>) -> TableBuf {
    const CAUSE: &str = "dlqDeliveryFailureCause";
    let is_kept = |name: &[u8]| {
        ["x-death", "x-first-death-", "x-last-death-", CAUSE]
            .iter()
            .all(|it| !name.starts_with(it.as_bytes()))
    };
    let cause = match death.get("reason").and_then(Value::as_text) {
        Some("expired") => "Message Expired",
        Some("maxlen") => "Message pushed out by a length limit",
        _ => {
            "Delivery exceeds the RedeliveryPolicy's limit, or a consumer has rejected the message"
        }
    };
    headers
        .entries()
        .filter(|it| is_kept(it.0))
        .chain([(CAUSE.as_bytes(), Value::text(cause))])
        .collect()
}

/// Gives `take` a delivery of `queue`, which is a subscription if `is_topic`.
pub(super) fn show<T>(
    (consumer, tag): (ConsumerId, i64),
    (parcel, credit): (&Parcel, Credit),
    (queue, is_topic): (&Queue, bool),
    take: impl FnOnce(Shown<'_>) -> T,
) -> T {
    let mut table = TableBuf::default();
    let mut envelope = parcel.message.open(&queue.name, &mut table);
    let (properties, death) = (envelope.properties, death(envelope.properties.headers()));
    let mourned = death.map(|it| mourn(properties.headers(), it));
    if let Some(headers) = &mourned {
        envelope.properties[Property::Headers] = Some(headers.as_value());
    }
    let (time, (lane, offset)) = (parcel.message.time.0, parcel.place);
    let own_id = properties
        .text(Property::MessageId)
        .filter(|it| MessageId::parse(it).is_some());
    let lifetime = properties
        .text(Property::Expiration)
        .and_then(|it| it.parse::<i64>().ok())
        .filter(|it| *it > 0);
    take(Shown {
        id: own_id.map_or_else(
            || format!("ID:corewood-{:x}:0:{lane}:{offset}", queue.id.0 as u64).into(),
            Cow::from,
        ),
        form: Form::of(&envelope),
        destination: Address::of_route(envelope.exchange, envelope.routing_key)
            .filter(|_| is_topic)
            .unwrap_or(Address::parse(&queue.name)),
        original: death.and_then(origin),
        redeliveries: parcel.returns.max(parcel.is_redelivered.into()),
        sent_at: properties.number(Property::SentAt).unwrap_or(time),
        expires_at: properties
            .number(Property::ExpiresAt)
            .or(lifetime.map(|it| time.saturating_add(it)))
            .unwrap_or(0),
        consumer,
        tag,
        envelope,
        credit,
    })
}
