//! Things to send.

use corewood_wire::amqp::{self, Method};
use corewood_wire::message::{Properties, Property, Table, TableBuf};

use crate::harness::KIB;

pub const FRAME_BYTES_MAX: usize = 128 * KIB;
pub const CLOSE: Method<'static> = Method::ConnectionClose {
    code: 200,
    text: "",
    class: 0,
    method: 0,
};
pub const CLOSE_CHANNEL: Method<'static> = Method::ChannelClose {
    code: 200,
    text: "",
    class: 0,
    method: 0,
};

pub fn declare_with<'a>(
    queue: &'a str,
    passive: bool,
    durable: bool,
    arguments: Table<'a>,
) -> Method<'a> {
    Method::QueueDeclare {
        queue,
        passive,
        durable,
        exclusive: false,
        auto_delete: false,
        no_wait: false,
        arguments,
    }
}

pub fn durable(queue: &str) -> Method<'_> {
    declare_with(queue, false, true, Table::default())
}

pub fn temporary(queue: &str) -> Method<'_> {
    declare_with(queue, false, false, Table::default())
}

pub fn passive(queue: &str) -> Method<'_> {
    declare_with(queue, true, false, Table::default())
}

pub fn fanout<'a>(exchange: &'a str, passive: bool, arguments: Table<'a>) -> Method<'a> {
    Method::ExchangeDeclare {
        exchange,
        kind: "fanout",
        passive,
        durable: true,
        auto_delete: false,
        internal: false,
        no_wait: false,
        arguments,
    }
}

pub fn bind<'a>(
    queue: &'a str,
    exchange: &'a str,
    key: &'a str,
    arguments: Table<'a>,
) -> Method<'a> {
    Method::QueueBind {
        queue,
        exchange,
        key,
        no_wait: false,
        arguments,
    }
}

pub fn consume(queue: &str, no_ack: bool) -> Method<'_> {
    Method::BasicConsume {
        queue,
        consumer: "",
        no_local: false,
        no_ack,
        exclusive: false,
        no_wait: false,
        arguments: Table::default(),
    }
}

pub fn prefetch(prefetch_count: u16) -> Method<'static> {
    Method::BasicQos {
        prefetch_size: 0,
        prefetch_count,
        global: false,
    }
}

pub fn ack(tag: u64) -> Method<'static> {
    Method::BasicAck {
        tag,
        multiple: false,
    }
}

pub fn publish<'a>(exchange: &'a str, key: &'a str) -> Method<'a> {
    Method::BasicPublish {
        exchange,
        key,
        mandatory: false,
        immediate: false,
    }
}

pub fn with_headers(headers: &TableBuf) -> Properties<'_> {
    Properties::default().with(Property::Headers, headers.as_value())
}

pub fn raw(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    let size = (payload.len() as u32).to_be_bytes();
    [&[kind][..], &channel.to_be_bytes(), &size, payload, &[0xce]].concat()
}

pub fn method(channel: u16, method: Method<'_>) -> Vec<u8> {
    let mut frame = Vec::new();
    method.put(&mut frame, channel);
    frame
}

pub fn header(channel: u16, body_bytes: usize, properties: &Properties<'_>) -> Vec<u8> {
    let mut frame = Vec::new();
    amqp::put_header(&mut frame, channel, body_bytes, properties);
    frame
}

/// A message for `queue`, up to its body.
pub fn announcement(channel: u16, queue: &str, body_bytes: usize) -> Vec<u8> {
    [
        method(channel, publish("", queue)),
        header(channel, body_bytes, &Properties::default()),
    ]
    .concat()
}

/// On channel 1.
pub fn message_with(publish: Method<'_>, properties: &Properties<'_>, body: &[u8]) -> Vec<u8> {
    let mut frames = [method(1, publish), header(1, body.len(), properties)].concat();
    amqp::put_body(&mut frames, 1, body, FRAME_BYTES_MAX);
    frames
}

pub fn message(queue: &str, body: &[u8]) -> Vec<u8> {
    message_with(publish("", queue), &Properties::default(), body)
}

/// A body in which no part could stand in for another.
pub fn numbered(number: usize, bytes: usize) -> Vec<u8> {
    let mut body = vec![0; bytes];
    fastrand::Rng::with_seed(number as u64).fill(&mut body);
    body[..8].copy_from_slice(&number.to_be_bytes());
    body
}
