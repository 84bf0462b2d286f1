//! RocketMQ's Remoting protocol. What decodes must come back the same from our encoder.
//!
//! The input is a byte that chooses a parser, and then what that parses.

use std::cell::RefCell;

use corewood_wire::batch::{BatchBuilder, Compression, Decompressor, HEADER_BYTES};
use corewood_wire::rocketmq::bodies::{
    self, Broker, Consumer, Consumers, Heartbeat, Locked, Locking, Queue, Route, Topics,
};
use corewood_wire::rocketmq::message::{Content, Pulled, expand};
use corewood_wire::rocketmq::{Command, Encoding, properties, request};
use corewood_wire::{Offset, Timestamp};

use super::{Target, chosen, seeds_of};

pub const TARGET: Target = Target {
    seeds: || seeds_of(&PARSERS),
    run: |input| chosen(&PARSERS, input),
};

const DECOMPRESSED_BYTES_MAX: usize = 256 << 10;
const KEY: &[u8] = b"key";
const CONTENT: Content<'static> = Content {
    flag: 1,
    body: b"body",
    properties: "KEYS\u{1}k\u{2}TAGS\u{1}t\u{2}",
};

const PARSERS: [Target; 6] = [
    Target {
        seeds: command_seeds,
        run: command,
    },
    Target {
        seeds: batch_seeds,
        run: batch,
    },
    Target {
        seeds: pulled_seeds,
        run: pulled,
    },
    Target {
        seeds: compressed_seeds,
        run: compressed,
    },
    Target {
        seeds: || vec![CONTENT.properties.into()],
        run: property_list,
    },
    Target {
        seeds: json_seeds,
        run: json,
    },
];

fn command_seeds() -> Vec<Vec<u8>> {
    let seed = |encoding| {
        let command = Command {
            code: request::SEND_V2,
            remark: "é".into(),
            body: CONTENT.body,
            encoding,
            ..Command::default()
        };
        let command = command.with("i", CONTENT.properties).signed("user", KEY);
        command.with("SecurityToken", "t").encode().split_off(4)
    };
    [Encoding::Json, Encoding::Binary].map(seed).into()
}

fn command(frame: &[u8]) {
    let Ok(command) = Command::decode(frame) else {
        return;
    };
    assert!(!command.is_signed_with(b"another key"));
    for encoding in [Encoding::Json, Encoding::Binary] {
        let command = Command {
            encoding,
            ..command.clone()
        };
        let frame = command.encode();
        assert_eq!(frame[..4], (frame.len() as u32 - 4).to_be_bytes());
        assert_eq!(Command::decode(&frame[4..]), Ok(command));
    }
}

fn batch_seeds() -> Vec<Vec<u8>> {
    let mut seed = Vec::new();
    CONTENT.put(&mut seed);
    vec![seed.repeat(2)]
}

fn batch(mut body: &[u8]) {
    while let Ok(content) = Content::take(&mut body) {
        let mut encoded = Vec::new();
        content.put(&mut encoded);
        let mut rest = &encoded[..];
        assert_eq!(Content::take(&mut rest), Ok(content));
        assert!(rest.is_empty());
    }
}

fn pulled_seeds() -> Vec<Vec<u8>> {
    let seed = |host: &str| {
        let (stamp, mut seed) = ((Timestamp(1), host.parse().unwrap()), Vec::new());
        let pulled = Pulled {
            content: CONTENT,
            topic: "t",
            offset: Offset(2),
            handle: 3,
            born: stamp,
            stored: stamp,
            reconsume_times: 4,
        };
        pulled.put(&mut seed);
        seed.repeat(2)
    };
    ["127.0.0.1:5", "[::1]:5"].map(seed).into()
}

fn pulled(mut body: &[u8]) {
    while let Ok(pulled) = Pulled::take(&mut body) {
        let mut encoded = Vec::new();
        pulled.put(&mut encoded);
        let mut rest = &encoded[..];
        assert_eq!(Pulled::take(&mut rest), Ok(pulled));
        assert!(rest.is_empty());
    }
}

/// Each is a codec's number and a stream. Kafka's batches have the same, but for deflate's wrapping.
fn compressed_seeds() -> Vec<Vec<u8>> {
    let stream = |compression| {
        let batch = BatchBuilder::new()
            .compression(compression)
            .push(Timestamp(1), None, Some(&[7; 400]))
            .finish();
        batch[HEADER_BYTES..].to_vec()
    };
    let (plain, gzip) = (stream(Compression::None), stream(Compression::Gzip));
    let (low, high) = plain.iter().fold((1, 0), |(low, high), &byte| {
        let low = (low + u32::from(byte)) % 65_521;
        (low, (high + low) % 65_521)
    });
    let adler = (high << 16 | low).to_be_bytes();
    vec![
        [&[0, 0x78, 0x9c], &gzip[10..gzip.len() - 8], &adler].concat(),
        [vec![1], stream(Compression::Lz4)].concat(),
        [vec![2], stream(Compression::Zstd)].concat(),
    ]
}

/// A server has one decompressor for all clients of a core, so none may leave anything behind in it.
fn compressed(input: &[u8]) {
    thread_local! {
        static USED: RefCell<Decompressor> = Decompressor::new(DECOMPRESSED_BYTES_MAX).into();
    }
    let Some((&codec, body)) = input.split_first() else {
        return;
    };
    let system_flag = i32::from(codec) << 8 | 1;
    let mut fresh = Decompressor::new(DECOMPRESSED_BYTES_MAX);
    let expanded = expand(body, system_flag, &mut fresh).ok();
    assert!(expanded.is_none_or(|it| it.len() <= DECOMPRESSED_BYTES_MAX));
    USED.with_borrow_mut(|used| assert_eq!(expand(body, system_flag, used).ok(), expanded));
}

fn property_list(bytes: &[u8]) {
    let (text, mut encoded) = (String::from_utf8_lossy(bytes), String::new());
    for (name, value) in properties::parse(&text) {
        properties::push(&mut encoded, name, value);
    }
    let expressible = properties::parse(&text).filter(|it| !it.1.contains('\u{1}'));
    assert!(properties::parse(&encoded).eq(expressible));
}

fn json_seeds() -> Vec<Vec<u8>> {
    let (queues, names) = (vec![Queue::default()], vec!["a".to_owned()]);
    vec![
        bodies::encode(&Heartbeat {
            client: "c".into(),
            producers: vec![Default::default()],
            consumers: vec![Consumer {
                subscriptions: vec![Default::default()],
                ..Consumer::default()
            }],
        }),
        bodies::encode(&Locking {
            queues: queues.clone(),
            ..Locking::default()
        }),
        bodies::encode(&Locked { queues }),
        bodies::encode(&Route {
            brokers: vec![Broker {
                addresses: [("0".into(), "host:1".into())].into(),
                ..Broker::default()
            }],
            queues: vec![Default::default()],
            filter_servers: [("f".into(), names.clone())].into(),
        }),
        bodies::encode(&Consumers {
            clients: names.clone(),
        }),
        bodies::encode(&Topics { names }),
    ]
}

fn json(bytes: &[u8]) {
    macro_rules! round_trips {
        ($($body:ty),*) => {$(
            if let Ok(body) = bodies::decode::<$body>(bytes) {
                assert_eq!(bodies::decode(&bodies::encode(&body)), Ok(body));
            }
        )*};
    }
    round_trips!(Heartbeat, Locking, Locked, Route, Consumers, Topics);
}
