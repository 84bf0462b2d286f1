//! AMQP's frames and tables, and messages as records. What decodes must come back the same from our
//! encoder, and a message from the record that it has become.
//!
//! The input is a byte that chooses a parser, and then what that parses.

use corewood_wire::Timestamp;
use corewood_wire::amqp::{FRAME_OVERHEAD_BYTES, Frame, LEAD_BYTES, Method, Payload, put_header};
use corewood_wire::batch::{Batch, BatchBuilder, Decompressor};
use corewood_wire::message::{
    ArrayBuf, Envelope, Message, PREFIX, Properties, Property, Table, TableBuf, Traits, Value,
    Width,
};

use super::{Target, chosen, seeds_of};
use crate::seal;

pub const TARGET: Target = Target {
    seeds: || seeds_of(&PARSERS),
    run: |input| chosen(&PARSERS, input),
};

const PARSERS: [Target; 5] = [
    Target {
        seeds: frame_seeds,
        run: frame,
    },
    Target {
        seeds: method_seeds,
        run: method,
    },
    Target {
        seeds: || vec![every_type().as_table().as_bytes().into()],
        run: table,
    },
    Target {
        seeds: properties_seeds,
        run: published,
    },
    Target {
        seeds: batch_seeds,
        run: produced,
    },
];
const DECOMPRESSED_BYTES_MAX: usize = 64 << 10;
const TIME: Timestamp = Timestamp(1);

fn every_type() -> TableBuf {
    let inner = TableBuf::from_iter([("k", Value::Void)]);
    let array = ArrayBuf::from_iter([inner.as_value(), Value::long(1)]);
    let widths = [
        Width::I8,
        Width::U8,
        Width::I16,
        Width::U16,
        Width::I32,
        Width::U32,
    ];
    let others = [
        Value::Boolean(true),
        Value::Float(0.5),
        Value::Double(-1e100),
        Value::Decimal(314, 2),
        Value::Time(9),
        Value::text("é"),
        Value::Bytes(b"\xff"),
        array.as_value(),
        inner.as_value(),
    ];
    let values = widths
        .map(|it| Value::Integer(it, 100))
        .into_iter()
        .chain(others);
    values.map(|it| ("h", it)).collect()
}

fn with_properties(headers: &TableBuf) -> Envelope<'_> {
    let properties = Properties::default()
        .with(Property::Headers, headers.as_value())
        .with(Property::Priority, Value::Integer(Width::U8, 5))
        .with(Property::Expiration, Value::text("60"))
        .with(Property::Timestamp, Value::Time(7));
    Envelope {
        exchange: "e",
        routing_key: "k",
        properties,
        body: b"body",
    }
}

fn framed(method: Method<'_>) -> Vec<u8> {
    let mut frame = Vec::new();
    method.put(&mut frame, 1);
    frame
}

fn header_of(properties: &Properties<'_>) -> Vec<u8> {
    let mut frame = Vec::new();
    put_header(&mut frame, 1, 4, properties);
    frame
}

fn properties_in(frame: &[u8]) -> &[u8] {
    match Frame::decode(frame).unwrap().payload {
        Payload::Header(4, properties) => properties,
        other => panic!("{other:?} is not that header"),
    }
}

fn frame_seeds() -> Vec<Vec<u8>> {
    let (table, mut heartbeat) = (every_type(), Vec::new());
    Frame::put_heartbeat(&mut heartbeat);
    let (queue, arguments) = ("q", table.as_table());
    let unbind = Method::QueueUnbind {
        queue,
        exchange: "e",
        key: "k",
        arguments,
    };
    vec![
        framed(unbind),
        header_of(&with_properties(&table).properties),
        heartbeat,
    ]
}

fn frame(bytes: &[u8]) {
    let Some(bytes) = Frame::size(bytes).and_then(|size| bytes.get(..size)) else {
        return;
    };
    match Frame::decode(bytes).map(|it| it.payload) {
        Ok(Payload::Method(method)) => {
            let payload = Payload::Method(method);
            assert_eq!(
                Frame::decode(&framed(method)),
                Ok(Frame {
                    channel: 1,
                    payload
                })
            );
        }
        Ok(Payload::Header(_, properties)) => published(properties),
        Ok(Payload::Body(part)) => assert_eq!(part.len() + FRAME_OVERHEAD_BYTES, bytes.len()),
        Ok(Payload::Heartbeat) | Err(_) => {}
    }
}

fn around(payload: &[u8]) -> Vec<u8> {
    let lead: [u8; LEAD_BYTES] = [1, 0, 1];
    [
        &lead[..],
        &(payload.len() as u32).to_be_bytes(),
        payload,
        &[0xce],
    ]
    .concat()
}

/// Each method, with zeros for its fields.
fn method_seeds() -> Vec<Vec<u8>> {
    let ids = (0..=90).flat_map(|class| (0..=120).map(move |method| [0, class, 0, method]));
    let fitting = |id: [u8; 4]| {
        let mut payloads = (0..20).map(|zeros| [&id[..], &[0; 20][..zeros]].concat());
        payloads.find(|it| Frame::decode(&around(it)).is_ok())
    };
    ids.filter_map(fitting).collect()
}

/// Its frame is made here, so that a mutation of its length reaches the fields.
fn method(payload: &[u8]) {
    frame(&around(payload));
}

/// Down to every value. NaN is not equal to itself, and a letter may have two spellings.
fn described(value: Value<'_>) -> String {
    match value {
        Value::Table(table) => {
            let entries = table
                .entries()
                .map(|it| format!("{:?} {},", it.0, described(it.1)));
            format!("{{{}}}", String::from_iter(entries))
        }
        Value::Array(array) => format!("[{}]", String::from_iter(array.values().map(described))),
        _ => format!("{value:?}"),
    }
}

fn table(bytes: &[u8]) {
    let Ok(table) = Table::parse(bytes) else {
        return;
    };
    let copy = TableBuf::from_iter(table.entries());
    assert_eq!(copy.as_table().as_bytes().len(), bytes.len());
    assert_eq!(described(copy.as_value()), described(Value::Table(table)));
    check_sealing(with_properties(&copy));
}

fn properties_seeds() -> Vec<Vec<u8>> {
    vec![properties_in(&header_of(&with_properties(&every_type()).properties)).into()]
}

fn published(bytes: &[u8]) {
    let Ok(properties) = Properties::decode(bytes) else {
        return;
    };
    assert_eq!(properties_in(&header_of(&properties)), bytes);
    check_sealing(Envelope {
        properties,
        ..Envelope::default()
    });
}

fn messages_in(batch: &[u8]) -> Option<Vec<Message>> {
    let mut decompressor = Decompressor::new(DECOMPRESSED_BYTES_MAX);
    let records = Batch::parse(batch).ok()?.records(&mut decompressor).ok()?;
    let messages = records.map_while(Result::ok).map(|record| {
        let message = Message::copied(&record);
        assert_eq!(message.traits(), Traits::of(&record));
        message
    });
    Some(messages.collect())
}

fn batch_of(message: &Message) -> Vec<u8> {
    let mut builder = BatchBuilder::new();
    message.push_to(&mut builder);
    builder.finish().into()
}

fn check_sealing(mut envelope: Envelope<'_>) {
    let message = Message::seal(&envelope, TIME);
    assert_eq!(
        messages_in(&batch_of(&message)).unwrap(),
        std::slice::from_ref(&message)
    );
    let mut table = TableBuf::default();
    let mut opened = message.open("queue", &mut table);

    let entries = envelope.properties.headers().entries();
    let kept = TableBuf::from_iter(entries.filter(|it| !it.0.starts_with(PREFIX.as_bytes())));
    let expected = envelope.properties[Property::Headers]
        .take()
        .map(|_| kept.as_value());
    let headers = opened.properties[Property::Headers].take();
    assert_eq!(headers.map(described), expected.map(described));
    assert_eq!(opened, envelope);
}

fn batch_seeds() -> Vec<Vec<u8>> {
    vec![batch_of(&Message::seal(
        &with_properties(&every_type()),
        TIME,
    ))]
}

/// Whatever a Kafka client has written has to make a header that an AMQP client can read.
fn produced(bytes: &[u8]) {
    let (mut batch, mut table) = (bytes.to_vec(), TableBuf::default());
    seal::batch(&mut batch);
    for message in messages_in(&batch).unwrap_or_default() {
        let opened = message.open("queue", &mut table);
        assert_eq!(
            message.share(opened.body).len(),
            message.traits().body_bytes
        );
        let header = header_of(&opened.properties);
        assert_eq!(
            Properties::decode(properties_in(&header)),
            Ok(opened.properties)
        );
        check_sealing(opened);
    }
}
