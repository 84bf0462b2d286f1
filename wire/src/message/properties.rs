//! What a message can have beside its body.

use std::ops::{Index, IndexMut};

use super::table::{Table, Value};

/// In the order that AMQP has them in.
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
}

/// Each with its type's letter, and the name of its record header after [`super::PREFIX`]. Text has at
/// most 255 bytes. The record header of the headers has their types.
pub(crate) const PROPERTIES: [(Property, u8, &str); 14] = [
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
