//! OpenWire's commands, well formed and not.

use std::io::Write;

use fastrand::Rng;
use flate2::write::ZlibEncoder;

use super::*;
use crate::batch::Decompressor;
use crate::message::{ArrayBuf, DEPTH_MAX, Table, TableBuf, Value, Width};

const HEAD: Head = Head {
    id: 7,
    wants_response: true,
};

fn text(text: &str) -> Text<'_> {
    Some(text.into())
}

/// Without its length, which has to be right.
fn frame_of(command: &Command<'_>) -> Vec<u8> {
    let mut output = vec![9];
    command.put(&mut output);
    let frame = output.split_off(5);
    assert_eq!(output[1..], (frame.len() as u32).to_be_bytes());
    frame
}

fn map_of(table: &TableBuf) -> Vec<u8> {
    let mut map = Vec::new();
    encode_map(table.as_table(), &mut map);
    map
}

/// Each type of command, with zeros for its fields.
fn blank_frames() -> impl Iterator<Item = Vec<u8>> {
    (0..=u8::MAX).filter_map(|kind| {
        let mut frames = (0..128).map(|zeros| [vec![kind], vec![0; zeros]].concat());
        frames.find(|it| Command::decode(it).is_ok())
    })
}

/// Between them they have every type of field, and every structure that is not a command.
fn full_commands() -> Vec<Command<'static>> {
    let connection = Some(ConnectionId {
        value: text("ID:c"),
    });
    let consumer = ConsumerId {
        connection: text("ID:c"),
        session: 1,
        value: -2,
    };
    let destination = Some(Destination {
        kind: Destination::TEMPORARY_TOPIC,
        name: text("é\0😀"),
    });
    let id = MessageId::parse("ID:c:1:2:3");
    let local = LocalTransactionId {
        value: i64::MIN,
        connection: connection.clone(),
    };
    let xa = XaTransactionId {
        format: 1,
        global: Some(b"g"),
        branch: Some(b""),
    };
    let message = Message {
        kind: Message::MAP,
        destination: destination.clone(),
        transaction: Some(TransactionId::Local(local)),
        id: id.clone(),
        priority: -1,
        content: Some(b"\0body"),
        subject: Some(DestinationInfo {
            connection,
            is_removal: true,
            ..Default::default()
        }),
        is_first_of_group: true,
        ..Default::default()
    };
    vec![
        Command::WireFormatInfo(WireFormatInfo {
            magic: MAGIC,
            version: 12,
            options: Some(&[0; 4]),
        }),
        Command::BrokerInfo(BrokerInfo {
            broker: Some(BrokerId { value: text("") }),
            ..Default::default()
        }),
        Command::SessionInfo(SessionInfo {
            head: HEAD,
            session: Some(SessionId {
                connection: None,
                value: 1,
            }),
        }),
        Command::RemoveInfo(RemoveInfo {
            head: HEAD,
            member: Some(Member::Consumer(consumer.clone())),
            last_tag: -2,
        }),
        Command::MessageAck(MessageAck {
            transaction: Some(TransactionId::Xa(xa)),
            last: id,
            poison_cause: Throwable(Some((text("java.lang.Throwable"), None))),
            ..Default::default()
        }),
        Command::MessageDispatch(MessageDispatch {
            head: HEAD,
            consumer: Some(consumer),
            destination,
            message: Some(message.clone().into()),
            redeliveries: 3,
        }),
        Command::Message(message.into()),
    ]
}

fn all_frames() -> Vec<Vec<u8>> {
    blank_frames()
        .chain(full_commands().iter().map(frame_of))
        .collect()
}

#[test]
fn commands_come_back_as_they_were() {
    for command in full_commands() {
        assert_eq!(Command::decode(&frame_of(&command)), Ok(command));
    }
    for frame in blank_frames() {
        assert_eq!(frame_of(&Command::decode(&frame).unwrap()), frame);
    }
    let kinds = Vec::from_iter(blank_frames().map(|it| it[0]));
    assert!(
        (1..=12).chain(19..=28).all(|it| kinds.contains(&it)) && !kinds.contains(&Message::BLOB)
    );
}

#[test]
fn a_frame_is_its_type_its_head_and_its_fields() {
    let frame = b"\x04\0\0\0\x07\x01\x01\x79\x01\0\x02ID\0\0\0\0\0\0\0\x05";
    let session = Some(SessionId {
        connection: text("ID"),
        value: 5,
    });
    assert_eq!(
        Command::decode(frame),
        Ok(Command::SessionInfo(SessionInfo {
            head: HEAD,
            session
        }))
    );
    assert_eq!(Command::peek(&frame[..6]), Ok((4, HEAD)));
    assert_eq!(Command::peek(&frame[..5]), Err(DecodeError::WrongSize));
}

#[test]
fn a_frame_that_is_cut_anywhere_or_goes_on_is_refused() {
    for mut frame in all_frames() {
        for end in 0..frame.len() {
            assert_eq!(
                Command::decode(&frame[..end]),
                Err(DecodeError::WrongSize),
                "{frame:?} at {end}"
            );
        }
        frame.push(0);
        assert_eq!(Command::decode(&frame), Err(DecodeError::WrongSize));
    }
}

#[test]
fn a_field_takes_only_its_own_type_so_nothing_holds_itself() {
    let unexpected = |kind| Err(DecodeError::UnexpectedType(kind));
    // A session's id, and then the message of a dispatch.
    for kind in (0..=u8::MAX).filter(|it| *it != 121) {
        assert_eq!(
            Command::decode(&[4, 0, 0, 0, 0, 0, 1, kind]),
            unexpected(kind)
        );
    }
    assert_eq!(
        Command::decode(&[21, 0, 0, 0, 0, 0, 0, 0, 1].repeat(10_000)),
        unexpected(21)
    );
    assert_eq!(Command::decode(&[120, 0]), unexpected(120));
}

#[test]
fn a_path_of_brokers_is_passed_over() {
    let with_path = |path: &[u8]| [&[6, 0, 0, 0, 0, 0, 0, 0], path, &[0, 0, 0, 0, 9]].concat();
    let expected = ProducerInfo {
        window_bytes: 9,
        ..Default::default()
    };
    assert_eq!(
        Command::decode(&with_path(b"\x01\0\x02\x01\x7c\x01\0\x01b\0")),
        Ok(Command::ProducerInfo(expected))
    );
    assert_eq!(Command::decode(&with_path(b"\x01\xff\xff")).ok(), None);
}

#[test]
fn a_damaged_frame_is_refused_or_is_some_other_command() {
    let (mut random, mut sound) = (Rng::with_seed(1), 0);
    for frame in all_frames() {
        for _ in 0..1000 {
            let mut frame = frame.clone();
            for _ in 0..random.usize(1..4) {
                let place = random.usize(..frame.len());
                frame[place] = [0, 1, 0xff, random.u8(..)][random.usize(..4)];
            }
            if let Ok(command) = Command::decode(&frame) {
                assert_eq!(Command::decode(&frame_of(&command)), Ok(command));
                sound += 1;
            }
        }
    }
    assert!(sound > 1000);
}

#[test]
fn text_is_javas_and_one_too_long_for_its_field_is_cut() {
    let content = b"\0\0\0\x0a\xc3\xa9\xc0\x80\xed\xa0\xbd\xed\xb8\x80";
    assert_eq!(encode_text("é\0😀"), content);
    assert_eq!(decode_text(content), Ok(text("é\0😀")));
    assert_eq!(decode_text(&[0xff; 4]), Ok(None));
    assert_eq!(decode_text(&content[..13]), Err(DecodeError::WrongSize));
    assert_eq!(decode_text(b"\0\0\0\x01\xff"), Err(DecodeError::NotText));

    for long in ["\0", "€", "😀"].map(|it| it.repeat(40_000)) {
        let frame = frame_of(&Command::ConnectionInfo(ConnectionInfo {
            user: text(&long),
            ..Default::default()
        }));
        let Ok(Command::ConnectionInfo(ConnectionInfo {
            user: Some(user), ..
        })) = Command::decode(&frame)
        else {
            panic!("it has not come back");
        };
        assert!(user.len() > 30_000 && long.starts_with(&*user));
    }
}

#[test]
fn a_map_keeps_javas_types_and_is_refused_if_it_is_cut() {
    let inner = TableBuf::from_iter([("\0", Value::Void)]);
    let list = ArrayBuf::from_iter([inner.as_value(), Value::Boolean(true)]);
    let table = TableBuf::from_iter([
        ("byte", Value::Integer(Width::I8, -1)),
        ("char", Value::Integer(Width::U16, 0xffff)),
        ("short", Value::Integer(Width::I16, -2)),
        ("int", Value::Integer(Width::I32, -3)),
        ("long", Value::long(i64::MIN)),
        ("float", Value::Float(0.5)),
        ("double", Value::Double(-1e100)),
        ("text", Value::text("😀")),
        ("bytes", Value::Bytes(b"\xff")),
        ("list", list.as_value()),
    ]);
    let map = map_of(&table);
    assert_eq!(decode_map(&map).unwrap().as_table(), table.as_table());
    for end in 0..map.len() {
        assert_eq!(decode_map(&map[..end]).err(), Some(DecodeError::WrongSize));
    }
    let short = decode_map(b"\0\0\0\x01\0\x01k\x09\0\x01v").unwrap();
    assert_eq!(short.as_table().get("k"), Some(Value::text("v")));
}

#[test]
fn what_java_has_no_type_for_keeps_its_value() {
    for (value, expected) in [
        (
            Value::Integer(Width::U8, 255),
            Value::Integer(Width::I16, 255),
        ),
        (Value::Integer(Width::U32, 1 << 31), Value::long(1 << 31)),
        (Value::Time(9), Value::long(9)),
        (Value::Decimal(25, 1), Value::Double(2.5)),
        (Value::Text(b"\xff"), Value::Bytes(b"\xff")),
    ] {
        let table = TableBuf::from_iter([(&b"\xff"[..], Value::Void), (b"k", value)]);
        let read = decode_map(&map_of(&table)).unwrap();
        assert_eq!(
            Vec::from_iter(read.as_table().entries()),
            [(&b"k"[..], expected)]
        );
    }
}

#[test]
fn a_map_is_bounded_as_a_table_is() {
    const ENTRY: &[u8] = b"\0\0\0\x01\0\x01k";
    for level in [[b"\x0b", ENTRY].concat(), b"\x0c\0\0\0\x01".into()] {
        let nested = |depth: usize| decode_map(&[ENTRY, &level.repeat(depth - 1), &[0]].concat());
        Table::parse(nested(DEPTH_MAX).unwrap().as_table().as_bytes()).unwrap();
        for depth in [DEPTH_MAX + 1, 100_000] {
            assert_eq!(nested(depth).err(), Some(DecodeError::TooDeep));
        }
    }
    let named = |bytes: u16| {
        decode_map(
            &[
                &[0, 0, 0, 1],
                &bytes.to_be_bytes()[..],
                &vec![b'k'; bytes.into()],
                &[0],
            ]
            .concat(),
        )
    };
    assert_eq!(
        [named(255).err(), named(256).err()],
        [None, Some(DecodeError::LongName)]
    );
    assert_eq!(
        decode_map(&[ENTRY, &[14]].concat()).err(),
        Some(DecodeError::UnknownPrimitive(14))
    );
    assert_eq!(
        decode_map(&i32::MAX.to_be_bytes()).err(),
        Some(DecodeError::WrongSize)
    );
}

#[test]
fn a_compressed_body_is_inflated_within_a_limit() {
    let (plain, mut encoder) = (
        [7; 100_000],
        ZlibEncoder::new(Vec::new(), Default::default()),
    );
    encoder.write_all(&plain).unwrap();
    let (packed, mut decompressor) = (encoder.finish().unwrap(), Decompressor::new(plain.len()));
    let counted = [&(plain.len() as u32).to_be_bytes()[..], &packed].concat();
    assert!(inflate(Message::TEXT, &packed, &mut decompressor).unwrap() == plain);
    assert!(inflate(Message::BYTES, &counted, &mut decompressor).unwrap() == plain);
    assert!(inflate(Message::BYTES, &counted[..3], &mut decompressor).is_err());
    let [padded, short] = [2, 100_001_u32].map(|it| [&it.to_be_bytes()[..], &packed].concat());
    assert_eq!(
        inflate(Message::BYTES, &padded, &mut decompressor).unwrap(),
        [7, 7]
    );
    assert!(inflate(Message::BYTES, &short, &mut decompressor).is_err());
    assert!(
        inflate(
            Message::TEXT,
            &packed,
            &mut Decompressor::new(plain.len() - 1)
        )
        .is_err()
    );
}

#[test]
fn an_id_is_taken_apart_only_if_it_would_be_shown_the_same() {
    let id = MessageId::parse("ID:host-1:1:2:0:40").unwrap();
    let producer = ProducerId {
        connection: text("ID:host-1:1"),
        session: 2,
        value: 0,
    };
    assert_eq!(
        (id.to_string(), id.producer, id.sequence),
        ("ID:host-1:1:2:0:40".into(), Some(producer), 40)
    );
    for text in [
        "a:1:2:3",
        "ID:1:2",
        "ID:a:1:2:03",
        "ID:a:1:2:+3",
        "ID:a:1:2:-0",
        "ID:a:1:2:-03",
        "ID:a:1:2:",
    ] {
        assert_eq!(MessageId::parse(text), None, "{text}");
    }
}
