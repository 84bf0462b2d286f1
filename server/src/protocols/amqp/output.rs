//! Putting methods and messages in a connection's outbox.

use corewood_wire::amqp::{self, FRAME_OVERHEAD_BYTES, Method};
use corewood_wire::message::{Envelope, Message, Property, TableBuf, Value};

use super::session::Session;
use crate::services::stations::Credit;

/// A smaller body is copied, which costs less than a piece of its own.
const SHARED_BYTES_MIN: usize = 16 << 10;
/// Stands in for headers that no frame has room for, and has their size.
const OMITTED: &str = "x-omitted-header-bytes";

impl Session {
    pub(super) fn put(&self, channel: u16, method: Method<'_>) {
        self.outbox.put_with(|output| method.put(output, channel));
    }

    /// `envelope` is that of `message`.
    pub(super) fn put_message(
        &self,
        channel: u16,
        method: Method<'_>,
        (message, envelope): (&Message, &Envelope<'_>),
        credit: Option<Credit>,
    ) {
        let (
            Envelope {
                properties, body, ..
            },
            frame_bytes_max,
        ) = (envelope, self.accord.frame_bytes_max);
        self.outbox.add(credit, |frames| {
            let tail = &mut frames.tail;
            method.put(tail, channel);
            let start = tail.len();
            amqp::put_header(tail, channel, body.len(), properties);
            // A header cannot be split, and a client closes the connection on a frame that is too large.
            if tail.len() - start > frame_bytes_max {
                let note = TableBuf::from_iter([(
                    OMITTED,
                    Value::long(properties.headers().as_bytes().len() as i64),
                )]);
                tail.truncate(start);
                amqp::put_header(
                    tail,
                    channel,
                    body.len(),
                    &properties.with(Property::Headers, note.as_value()),
                );
            }
            let part_bytes = frame_bytes_max - FRAME_OVERHEAD_BYTES;
            if body.len().min(part_bytes) < SHARED_BYTES_MIN {
                return amqp::put_body(tail, channel, body, frame_bytes_max);
            }
            for part in body.chunks(part_bytes) {
                amqp::put_body_front(&mut frames.tail, channel, part.len());
                frames.share(message.share(part));
                amqp::put_end(&mut frames.tail);
            }
        });
    }
}
