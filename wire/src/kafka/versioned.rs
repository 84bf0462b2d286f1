//! Messages that travel inside another's bytes, and so start with their own 16-bit version.

use bytes::Bytes;

use super::codec::{Field, Layout, Reader, Writer};
use super::{DecodeError, EntryError, LENGTH_PREFIX_BYTES, Message};

pub fn encode(version: i16, message: &impl Message) -> Bytes {
    let flexible = false;
    encode_in(Layout { version, flexible }, message)
}

pub(super) fn encode_in(layout: Layout, message: &impl Message) -> Bytes {
    let mut writer = Writer::frame(layout);
    layout.version.encode(&mut writer, false);
    message.encode(&mut writer, false);
    writer.into_frame().bytes.slice(LENGTH_PREFIX_BYTES..)
}

/// A later version than we know only adds fields at the end, and those are ignored.
pub fn decode<M: Message>(bytes: &Bytes) -> Result<M, DecodeError> {
    let mut reader = Reader::new(bytes, Layout::HEADER);
    reader.layout.version = reader.field("the version", false)?;
    reader.field("the message", false)
}

/// Reads the value of a record in an internal log, which has to be in just this `layout`.
pub(super) fn decode_value<M: Message>(
    layout: Layout,
    value: Option<&Bytes>,
) -> Result<Option<M>, EntryError> {
    let Some(value) = value else {
        return Ok(None);
    };
    let mut reader = Reader::of_stored(value, layout);
    let found = reader.field("the version", false)?;
    if found != layout.version {
        let part = "value";
        return Err(EntryError::Unknown { part, found });
    }
    Ok(Some(reader.field("the value", false)?))
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::ConsumerProtocolSubscription;
    use kafka_protocol::protocol::{Decodable, Encodable};

    use super::*;
    use crate::kafka::consumer_protocol::Subscription;
    use crate::kafka::tests::Source;

    #[test]
    fn a_subscription_agrees_with_the_reference() {
        for version in 0..=3 {
            let ours: Subscription = Source::full(version).message();
            let bytes = encode(version, &ours);
            let theirs = ConsumerProtocolSubscription::decode(&mut bytes.slice(2..), version);
            let mut echo = version.to_be_bytes().to_vec();
            theirs.unwrap().encode(&mut echo, version).unwrap();
            assert_eq!(echo, bytes);
            assert_eq!(decode(&bytes), Ok(ours));
        }
    }
}
