//! OpenWire's messages as ours, and back.

use std::borrow::Cow;

use corewood_wire::message::{PERSISTENT, Properties, Property, TRANSIENT, Value, Width};
use corewood_wire::openwire::{
    self as wire, Command, Destination, Head, Message, MessageDispatch, MessageId, ProducerAck,
    ProducerId,
};

use super::connection::{Numbers, Session};
use crate::protocols::jms::{
    Address, Audience, Cause, Fault, Form, HEADERS_BYTES_MAX, Kind, Outcome, Sending, Shown,
    TransactionId,
};
use crate::protocols::push::body_bytes_max;
use crate::runtime::{Lease, RequestKind};
use crate::services::stations::ConsumerId;

/// What a client counts a message as, beside its content and its properties.
const WINDOW_OVERHEAD_BYTES: usize = 1024;
const KINDS: [(Kind, u8); 4] = [
    (Kind::Queue, Destination::QUEUE),
    (Kind::Topic, Destination::TOPIC),
    (Kind::TemporaryQueue, Destination::TEMPORARY_QUEUE),
    (Kind::TemporaryTopic, Destination::TEMPORARY_TOPIC),
];
const FORMS: [(Form, u8); 7] = [
    (Form::Bare, Message::BARE),
    (Form::Bytes, Message::BYTES),
    (Form::Map, Message::MAP),
    (Form::Object, Message::OBJECT),
    (Form::Stream, Message::STREAM),
    (Form::Text, Message::TEXT),
    (Form::NullText, Message::TEXT),
];

/// What a send is answered by.
pub(super) struct Receipt {
    head: Head,
    /// Its producer and its size, if that has a window.
    window: Option<(Numbers, usize)>,
}

pub(super) fn address<'a>(destination: &'a Option<Destination<'_>>) -> Outcome<Address<'a>> {
    let known = destination.as_ref().and_then(|it| {
        Some(Address {
            kind: KINDS.iter().find(|kind| kind.1 == it.kind)?.0,
            name: it.name.as_deref()?.into(),
        })
    });
    known.ok_or_else(|| Fault::new(Cause::Destination, "a destination is needed"))
}

pub(super) fn destination(Address { kind, name }: Address<'_>) -> Option<Destination<'_>> {
    Some(Destination {
        kind: KINDS[kind as usize].1,
        name: Some(name),
    })
}

pub(super) fn transaction(id: &Option<wire::TransactionId<'_>>) -> Outcome<Option<TransactionId>> {
    match id {
        Some(wire::TransactionId::Xa(_)) => Err(Fault::unsupported("XA transactions")),
        Some(wire::TransactionId::Local(id)) => Ok(Some(TransactionId(id.value as u64))),
        None => Ok(None),
    }
}

impl Session<'_> {
    pub(super) async fn take_message(&self, message: &Message<'_>, lease: Lease) {
        let bytes = WINDOW_OVERHEAD_BYTES
            + [message.content, message.properties]
                .iter()
                .flatten()
                .map(|it| it.len())
                .sum::<usize>();
        let producer = message.producer.as_ref().map(|it| (it.session, it.value));
        let producer = producer
            .filter(|it| !message.head.wants_response && self.windowed.borrow().contains_key(it));
        let receipt = || Receipt {
            head: message.head,
            window: producer.map(|it| (it, bytes)),
        };
        match self.send(message, lease, receipt()).await {
            Ok(None) => {}
            Ok(Some((receipt, outcome))) => self.sent(receipt, outcome),
            Err(fault) => {
                transaction(&message.transaction)
                    .into_iter()
                    .flatten()
                    .for_each(|id| self.client.spoil(id, fault.clone()));
                self.sent(receipt(), Err(fault));
            }
        }
    }

    /// It is done twice, so that nothing is kept before there is memory for it.
    async fn inflate(&self, kind: u8, content: &[u8], lease: Lease) -> Outcome<(Vec<u8>, Lease)> {
        let (broker, damaged) = (&self.client.broker, |error| {
            Fault::other(format!("the body cannot be decompressed: {error}"))
        });
        let size = broker
            .partitions
            .with_decompressor(|it| wire::inflate(kind, content, it).map(<[u8]>::len))
            .map_err(damaged)?;
        if size > body_bytes_max(broker) + size_of::<i32>() {
            return Err(Fault::new(
                Cause::Resources,
                format!(
                    "a message may have a body of {} bytes",
                    body_bytes_max(broker)
                ),
            ));
        }
        let lease = self
            .client
            .grow(lease, WINDOW_OVERHEAD_BYTES + content.len() + 2 * size)
            .await;
        Ok((
            broker
                .partitions
                .with_decompressor(|it| wire::inflate(kind, content, it).map(<[u8]>::to_vec))
                .map_err(damaged)?,
            lease,
        ))
    }

    async fn send(
        &self,
        message: &Message<'_>,
        lease: Lease,
        receipt: Receipt,
    ) -> Outcome<Option<(Receipt, Outcome)>> {
        let (content, lease) = match message.content {
            Some(content) if message.is_compressed => {
                Box::pin(self.inflate(message.kind, content, lease))
                    .await
                    .map(|(it, lease)| (Some(Cow::from(it)), lease))?
            }
            content => (content.map(Cow::from), lease),
        };
        let text = content
            .as_deref()
            .filter(|_| message.kind == Message::TEXT)
            .map(wire::decode_text)
            .transpose()?
            .flatten();
        let (form, body) = match (
            FORMS
                .iter()
                .find(|it| it.1 == message.kind)
                .map_or(Form::Bare, |it| it.0),
            &text,
        ) {
            (Form::Text, Some(text)) => (Form::Text, text.as_bytes()),
            (Form::Text, None) => (Form::NullText, &[][..]),
            (form, _) => (form, content.as_deref().unwrap_or_default()),
        };
        // Decoding copies a value once for each level around it. Java's text is at most twice as long as ours.
        if message
            .properties
            .is_some_and(|it| it.len() > 2 * HEADERS_BYTES_MAX)
        {
            return Err(self.client.too_large());
        }
        let mut headers = message
            .properties
            .map(wire::decode_map)
            .transpose()?
            .unwrap_or_default();
        // Nobody has checked it, so it is not the user that AMQP's consumers rely on.
        message
            .user
            .iter()
            .for_each(|it| headers.push("JMSXUserID", Value::text(it)));
        let (id, reply_to) = (
            message.id.as_ref().map(MessageId::to_string),
            address(&message.reply_to).ok(),
        );
        let reply_to = reply_to.as_ref().map(Address::text);
        let given = [
            (Property::Form, Some(form.value())),
            (
                Property::ContentType,
                (form == Form::Text).then_some(Value::text("text/plain")),
            ),
            (
                Property::Headers,
                Some(headers.as_value()).filter(|_| headers != Default::default()),
            ),
            (
                Property::DeliveryMode,
                Some(if message.is_persistent {
                    PERSISTENT
                } else {
                    TRANSIENT
                }),
            ),
            (
                Property::Priority,
                Some(Value::Integer(
                    Width::U8,
                    message.priority.clamp(0, 9).into(),
                )),
            ),
            (
                Property::CorrelationId,
                message.correlation_id.as_deref().map(Value::text),
            ),
            (Property::ReplyTo, reply_to.as_deref().map(Value::text)),
            (Property::MessageId, id.as_deref().map(Value::text)),
            (Property::Type, message.jms_type.as_deref().map(Value::text)),
            (Property::Group, message.group.as_deref().map(Value::text)),
            (
                Property::GroupSequence,
                (message.group_sequence != 0)
                    .then_some(Value::Integer(Width::I32, message.group_sequence.into())),
            ),
            (Property::SentAt, Some(Value::long(message.sent_at))),
            (
                Property::ExpiresAt,
                (message.expires_at > 0).then_some(Value::long(message.expires_at)),
            ),
        ];
        let mut properties = Properties::default();
        given
            .into_iter()
            .for_each(|(property, value)| properties[property] = value);
        let sending = Sending {
            to: address(&message.destination)?,
            transaction: transaction(&message.transaction)?,
            properties,
            body,
        };
        Ok(self.client.send(sending, lease, receipt).await)
    }

    /// For the consumer that has those numbers.
    pub(super) fn dispatch<'a>(
        &self,
        (session, value): Numbers,
        message: Option<Box<Message<'a>>>,
        output: &mut Vec<u8>,
    ) {
        let name = self.name.borrow();
        let dispatch = MessageDispatch {
            consumer: Some(wire::ConsumerId {
                connection: name.as_deref().map(Cow::from),
                session,
                value,
            }),
            destination: message.as_ref().and_then(|it| it.destination.clone()),
            redeliveries: message.as_ref().map_or(0, |it| it.redeliveries),
            head: Head::default(),
            message,
        };
        Command::MessageDispatch(dispatch).put(output);
    }
}

impl Audience<Receipt> for Session<'_> {
    const SEND: RequestKind = RequestKind {
        code: Message::BARE as i16,
        protocol: "openwire",
        name: "Message",
        is_write: true,
    };

    fn sent(&self, Receipt { head, window }: Receipt, outcome: Outcome) {
        self.answer(head, &outcome);
        if let Some(((session, value), bytes)) = window {
            let producer = Some(ProducerId {
                connection: self.name.borrow().clone().map(Cow::from),
                value,
                session,
            });
            self.put(&Command::ProducerAck(ProducerAck {
                head: Head::default(),
                bytes: bytes as i32,
                producer,
            }));
        }
    }

    fn show(&self, shown: Shown<'_>) {
        let (properties, body, mut headers) =
            (shown.envelope.properties, shown.envelope.body, Vec::new());
        let (text, reply_to) = (
            |property| properties.text(property).map(Cow::from),
            properties.text(Property::ReplyTo).map(Address::parse),
        );
        self.announce_changes();
        reply_to.iter().for_each(|it| self.announce(it));
        let content = match shown.form {
            Form::Text => Some(wire::encode_text(str::from_utf8(body).unwrap_or_default()).into()),
            _ => Some(Cow::from(body)).filter(|it| !it.is_empty()),
        };
        if properties[Property::Headers].is_some() {
            wire::encode_map(properties.headers(), &mut headers);
        }
        let id = MessageId {
            text: text(Property::MessageId).filter(|it| *it != shown.id),
            tag: shown.tag,
            ..MessageId::parse(&shown.id).unwrap_or_default()
        };
        let message = Message {
            kind: FORMS[shown.form as usize].1,
            producer: id.producer.clone(),
            destination: destination(shown.destination),
            original_destination: shown.original.and_then(destination),
            id: Some(id),
            group: text(Property::Group),
            group_sequence: properties.number(Property::GroupSequence).unwrap_or(0) as i32,
            correlation_id: text(Property::CorrelationId),
            is_persistent: properties.is_persistent(),
            expires_at: shown.expires_at,
            priority: properties.priority() as i8,
            reply_to: reply_to.and_then(destination),
            sent_at: shown.sent_at,
            jms_type: text(Property::Type),
            content: content.as_deref(),
            properties: Some(&headers[..]).filter(|it| !it.is_empty()),
            redeliveries: shown.redeliveries.try_into().unwrap_or(i32::MAX),
            user: text(Property::UserId).or_else(|| {
                properties
                    .headers()
                    .get("JMSXUserID")?
                    .as_text()
                    .map(Cow::from)
            }),
            ..Message::default()
        };
        let numbers = self
            .consumer_numbers
            .borrow()
            .get(&shown.consumer)
            .copied()
            .unwrap_or_default();
        self.client.outbox.add(Some(shown.credit), |it| {
            self.dispatch(numbers, Some(message.into()), &mut it.tail)
        });
    }

    fn dry(&self, consumer: ConsumerId) {
        if let Some(&numbers) = self.consumer_numbers.borrow().get(&consumer) {
            self.client
                .outbox
                .put_with(|output| self.dispatch(numbers, None, output));
        }
    }
}
