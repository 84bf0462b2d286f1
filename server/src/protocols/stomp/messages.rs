//! STOMP's messages as ours, and back.

use std::borrow::Cow;
use std::collections::BTreeSet;

use corewood_wire::message::{
    NAME_BYTES_MAX, PERSISTENT, Properties, Property, TRANSIENT, TableBuf, Value, Width,
};
use corewood_wire::stomp::{Frame, Version};

use super::addresses::has_prefix;
use super::commands::{Acking, needed, parsed, transaction};
use super::connection::Session;
use crate::protocols::jms::{Address, Audience, Fault, Form, Outcome, Sending, Shown};
use crate::runtime::{self, Lease, RequestKind};
use crate::services::stations::ConsumerId;

/// What a frame has asked to be answered with.
pub(super) type Receipt = Option<Box<str>>;

const TEXTS: [(Property, &str); 3] = [
    (Property::ContentType, "content-type"),
    (Property::CorrelationId, "correlation-id"),
    (Property::Type, "type"),
];
/// A SEND may also have these by their names in JMS, which then count.
const FIELDS: [(&str, &str); 7] = [
    ("correlation-id", "JMSCorrelationID"),
    ("expires", "JMSExpiration"),
    ("persistent", "JMSDeliveryMode"),
    ("priority", "JMSPriority"),
    ("reply-to", "JMSReplyTo"),
    ("timestamp", "JMSTimestamp"),
    ("type", "JMSType"),
];
/// The other headers of a SEND that become no properties.
const INSTRUCTIONS: [&str; 6] = [
    "JMSXGroupID",
    "JMSXGroupSeq",
    "JMSXUserID",
    "amq-msg-type",
    "receipt",
    "transaction",
];
/// What only the server says in a MESSAGE. Any other header there gives way to a property of its name.
const SERVERS: [&str; 7] = [
    "ack",
    "browser",
    "content-length",
    "destination",
    "message-id",
    "redelivered",
    "subscription",
];

fn is_property(name: &str) -> bool {
    !INSTRUCTIONS.contains(&name)
        && !SERVERS.contains(&name)
        && !FIELDS.iter().any(|it| it.0 == name || it.1 == name)
}

/// The name by which `frame` has a field.
fn name_in(frame: &Frame<'_>, name: &'static str) -> &'static str {
    let other = FIELDS.iter().find(|it| it.0 == name).map(|it| it.1);
    other.filter(|it| frame.get(it).is_some()).unwrap_or(name)
}

fn delivery_mode(frame: &Frame<'_>) -> Outcome<Value<'static>> {
    let name = name_in(frame, "persistent");
    let is_persistent = match frame.get(name) {
        Some("2" | "PERSISTENT") if name != "persistent" => true,
        Some("1" | "NON_PERSISTENT") if name != "persistent" => false,
        _ => parsed(frame, name)?.unwrap_or(false),
    };
    Ok(if is_persistent { PERSISTENT } else { TRANSIENT })
}

/// Tables, arrays and bytes have none.
fn text_of(value: Value<'_>) -> Option<Cow<'_, str>> {
    Some(match value {
        Value::Text(_) => value.as_text()?.into(),
        Value::Integer(_, number) => number.to_string().into(),
        Value::Boolean(truth) => truth.to_string().into(),
        Value::Float(number) => format!("{number:?}").into(),
        Value::Double(number) => format!("{number:?}").into(),
        Value::Time(seconds) => seconds.to_string().into(),
        _ => return None,
    })
}

impl Session<'_> {
    pub(super) async fn take_message(&self, frame: &Frame<'_>, lease: Lease, receipt: Receipt) {
        match self.send(frame, lease, receipt.clone()).await {
            Ok(None) => {}
            Ok(Some((receipt, outcome))) => self.sent(receipt, outcome),
            Err(fault) => {
                transaction(frame)
                    .into_iter()
                    .for_each(|id| self.client.spoil(id, fault.clone()));
                self.sent(receipt, Err(fault));
            }
        }
    }

    async fn send(
        &self,
        frame: &Frame<'_>,
        lease: Lease,
        receipt: Receipt,
    ) -> Outcome<Option<(Receipt, Outcome)>> {
        if frame.get("transformation").is_some() {
            return Err(Fault::unsupported("the header transformation"));
        } else if frame.headers.iter().any(|it| it.0.len() > NAME_BYTES_MAX) {
            return Err(Fault::other(format!(
                "the name of a header may have {NAME_BYTES_MAX} bytes"
            )));
        }
        let to = self.address(needed(frame, "destination")?).await?;
        let field = |name| name_in(frame, name);
        // Without a prefix, it is whatever the clients have agreed on.
        let has_own_reply = frame.get("reply-to").is_some_and(|it| !has_prefix(it));
        let reply_to = match (frame.get("JMSReplyTo"), frame.get("reply-to")) {
            (Some(text), _) => Some(Address::parse(text).text().into_owned()),
            (_, Some(text)) if !has_own_reply => {
                Some(self.address(text).await?.text().into_owned())
            }
            _ => None,
        };
        let mut names = BTreeSet::new();
        let headers = frame.headers.iter().filter(|(name, _)| {
            (is_property(name) || name == "reply-to" && has_own_reply) && names.insert(name)
        });
        let headers =
            TableBuf::from_iter(headers.map(|(name, value)| (&**name, Value::text(value))));
        let is_text = frame
            .get("amq-msg-type")
            .map_or(frame.get("content-length").is_none(), |it| {
                it.eq_ignore_ascii_case("text")
            });
        self.sent_count.update(|count| count + 1);
        let id = format!("{}:-1:1:{}", self.name(), self.sent_count.get());
        let given = [
            (
                Property::Form,
                Some(if is_text { Form::Text } else { Form::Bytes }.value()),
            ),
            (
                Property::Headers,
                Some(headers.as_value()).filter(|_| headers != TableBuf::default()),
            ),
            (Property::DeliveryMode, Some(delivery_mode(frame)?)),
            (
                Property::Priority,
                Some(Value::Integer(
                    Width::U8,
                    parsed::<i64>(frame, field("priority"))?
                        .unwrap_or(4)
                        .clamp(0, 9),
                )),
            ),
            (Property::ReplyTo, reply_to.as_deref().map(Value::text)),
            (Property::MessageId, Some(Value::text(&id))),
            (Property::Group, frame.get("JMSXGroupID").map(Value::text)),
            (
                Property::GroupSequence,
                parsed::<i32>(frame, "JMSXGroupSeq")?
                    .map(|it| Value::Integer(Width::I32, it.into())),
            ),
            (
                Property::SentAt,
                Some(Value::long(
                    parsed(frame, field("timestamp"))?.unwrap_or(runtime::now().0),
                )),
            ),
            (
                Property::ExpiresAt,
                parsed(frame, field("expires"))?
                    .filter(|it| *it > 0)
                    .map(Value::long),
            ),
        ];
        let mut properties = Properties::default();
        let texts =
            TEXTS.map(|(property, name)| (property, frame.get(field(name)).map(Value::text)));
        given
            .into_iter()
            .chain(texts)
            .for_each(|(property, value)| properties[property] = value);
        Ok(self
            .client
            .send(
                Sending {
                    body: frame.body,
                    transaction: transaction(frame),
                    to,
                    properties,
                },
                lease,
                receipt,
            )
            .await)
    }
}

impl Audience<Receipt> for Session<'_> {
    const SEND: RequestKind = RequestKind {
        code: 0,
        protocol: "stomp",
        name: "SEND",
        is_write: true,
    };

    fn sent(&self, receipt: Receipt, outcome: Outcome) {
        self.answer(&receipt, &outcome);
    }

    fn show(&self, shown: Shown<'_>) {
        let (subscriptions, properties, body) = (
            self.subscriptions.borrow(),
            shown.envelope.properties,
            shown.envelope.body,
        );
        let subscription = subscriptions.get(&shown.consumer);
        let has_ack = self.version.get() == Version::V1_2
            && subscription.is_some_and(|it| it.acking != Acking::Never);
        // Text goes without a length, which is how a client knows it, unless its end could not be told then.
        let has_length =
            !matches!(shown.form, Form::Text | Form::NullText | Form::Bare) || body.contains(&0);
        let own = [
            ("destination", Some(self.destination(&shown.destination))),
            ("message-id", Some(shown.id.to_string())),
            ("subscription", subscription.and_then(|it| it.id.clone())),
            (
                "ack",
                has_ack.then(|| format!("{}-{}", shown.consumer.0, shown.tag)),
            ),
            ("content-length", has_length.then(|| body.len().to_string())),
            ("expires", Some(shown.expires_at.to_string())),
            ("priority", Some(properties.priority().to_string())),
            ("timestamp", Some(shown.sent_at.to_string())),
            (
                "persistent",
                properties.is_persistent().then(|| "true".into()),
            ),
            (
                "redelivered",
                (shown.redeliveries > 0).then(|| "true".into()),
            ),
            (
                "reply-to",
                properties
                    .text(Property::ReplyTo)
                    .map(|it| self.destination(&Address::parse(it))),
            ),
            (
                "original-destination",
                shown.original.map(|it| self.destination(&it)),
            ),
        ];
        let others = properties.headers().entries().filter_map(|(name, value)| {
            Some((
                str::from_utf8(name)
                    .ok()
                    .filter(|it| !SERVERS.contains(it))?,
                text_of(value)?,
            ))
        });
        let others = Vec::from_iter(others);
        let own = own
            .iter()
            .filter_map(|(name, value)| Some((*name, value.as_deref()?)));
        let texts = TEXTS
            .iter()
            .filter_map(|&(property, name)| Some((name, properties.text(property)?)));
        let headers = own
            .chain(texts)
            .filter(|it| others.iter().all(|other| other.0 != it.0))
            .chain(others.iter().map(|(name, value)| (*name, &**value)));
        self.client.outbox.add(Some(shown.credit), |it| {
            self.frame(&mut it.tail, "MESSAGE", headers, body)
        });
    }

    fn dry(&self, consumer: ConsumerId) {
        if let Some(subscription) = self.subscriptions.borrow().get(&consumer) {
            let headers = [
                ("browser", "end"),
                ("destination", &*subscription.destination),
                ("message-id", "0"),
            ];
            let headers = headers
                .into_iter()
                .chain(subscription.id.as_deref().map(|it| ("subscription", it)));
            self.client
                .outbox
                .put_with(|output| self.frame(output, "MESSAGE", headers, b""));
        }
    }
}
