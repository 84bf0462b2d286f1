//! What a message can have beside its body.

use std::ops::{Index, IndexMut};

use super::table::{Table, Value, Width};

/// First AMQP's, in its order, and then those that only JMS has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Property {
    ContentType,
    ContentEncoding,
    Headers,
    DeliveryMode,
    Priority,
    CorrelationId,
    ReplyTo,
    /// How long it lives, as milliseconds in text.
    Expiration,
    MessageId,
    Timestamp,
    Type,
    UserId,
    AppId,
    ClusterId,
    /// Which kind of JMS message has the body.
    Form,
    /// The messages of a group go to one consumer. A negative sequence ends that.
    Group,
    GroupSequence,
    /// In milliseconds since 1970, by its sender's clock.
    SentAt,
    ExpiresAt,
}

/// The value of [`Property::DeliveryMode`] for a message that is to outlast a restart.
pub const PERSISTENT: Value<'static> = Value::Integer(Width::U8, 2);
pub const TRANSIENT: Value<'static> = Value::Integer(Width::U8, 1);
/// What JMS takes a message without one to have.
pub const USUAL_PRIORITY: u8 = 4;

/// Each with its type's letter, and the name of its record header after [`super::PREFIX`]. The
/// record header of the headers has their types.
pub(crate) const PROPERTIES: [(Property, u8, &str); 19] = [
    (Property::ContentType, b'S', "content-type"),
    (Property::ContentEncoding, b'S', "content-encoding"),
    (Property::Headers, b'F', "types"),
    (Property::DeliveryMode, b'B', "delivery-mode"),
    (Property::Priority, b'B', "priority"),
    (Property::CorrelationId, b'S', "correlation-id"),
    (Property::ReplyTo, b'S', "reply-to"),
    (Property::Expiration, b'S', "expiration"),
    (Property::MessageId, b'S', "message-id"),
    (Property::Timestamp, b'T', "timestamp"),
    (Property::Type, b'S', "type"),
    (Property::UserId, b'S', "user-id"),
    (Property::AppId, b'S', "app-id"),
    (Property::ClusterId, b'S', "cluster-id"),
    (Property::Form, b'S', "form"),
    (Property::Group, b'S', "group"),
    (Property::GroupSequence, b'I', "group-sequence"),
    (Property::SentAt, b'l', "sent-at"),
    (Property::ExpiresAt, b'l', "expires-at"),
];

/// Each that is there has a value of its own type.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Properties<'a>([Option<Value<'a>>; PROPERTIES.len()]);

impl<'a> Properties<'a> {
    pub fn headers(&self) -> Table<'a> {
        self[Property::Headers]
            .and_then(Value::as_table)
            .unwrap_or_default()
    }

    pub fn text(&self, property: Property) -> Option<&'a str> {
        self[property]?.as_text()
    }

    pub fn number(&self, property: Property) -> Option<i64> {
        self[property]?.as_integer()
    }

    /// One that says nothing, as a Kafka client's does not, is.
    pub fn is_persistent(&self) -> bool {
        self[Property::DeliveryMode] != Some(TRANSIENT)
    }

    /// As JMS has it.
    pub fn priority(&self) -> i64 {
        self.number(Property::Priority)
            .map_or(USUAL_PRIORITY.into(), |it| it.min(9))
    }

    /// What a selector means by `name`.
    pub fn look_up(&self, name: &str) -> Option<Value<'a>> {
        let number = |property| Some(Value::long(self.number(property).unwrap_or(0)));
        match name {
            "JMSCorrelationID" => self[Property::CorrelationId],
            "JMSDeliveryMode" => Some(Value::text(if self.is_persistent() {
                "PERSISTENT"
            } else {
                "NON_PERSISTENT"
            })),
            "JMSExpiration" => number(Property::ExpiresAt),
            "JMSMessageID" => self[Property::MessageId],
            "JMSPriority" => Some(Value::long(self.priority())),
            "JMSTimestamp" => number(Property::SentAt),
            "JMSType" => self[Property::Type],
            "JMSXGroupID" => self[Property::Group],
            "JMSXGroupSeq" => number(Property::GroupSequence),
            _ => self.headers().get(name),
        }
    }

    #[must_use]
    pub fn with(mut self, property: Property, value: Value<'a>) -> Self {
        self[property] = Some(value);
        self
    }
}

impl<'a> Index<Property> for Properties<'a> {
    type Output = Option<Value<'a>>;

    fn index(&self, property: Property) -> &Self::Output {
        &self.0[property as usize]
    }
}

impl IndexMut<Property> for Properties<'_> {
    fn index_mut(&mut self, property: Property) -> &mut Self::Output {
        &mut self.0[property as usize]
    }
}
