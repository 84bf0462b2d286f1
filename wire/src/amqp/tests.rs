//! AMQP's frames, well formed and not. Bytes are made here without the codec, as the specification
//! lays them out.

use fastrand::Rng;

use super::*;
use crate::message::{DEPTH_MAX, Properties, Property, Table, TableBuf, Value, Width};

const SEEDS: u64 = 200;

/// Class, method, name and fields. A field's type is a count of bytes, or `b` for a bit, `s` and `S`
/// for a short and a long string, and `F` for a table. Reserved fields have no name.
const METHODS: &str = "
    10 10 ConnectionStart major:1 minor:1 properties:F mechanisms:S locales:S
    10 11 ConnectionStartOk properties:F mechanism:s response:S locale:s
    10 20 ConnectionSecure challenge:S
    10 21 ConnectionSecureOk response:S
    10 30 ConnectionTune channel_max:2 frame_max:4 heartbeat:2
    10 31 ConnectionTuneOk channel_max:2 frame_max:4 heartbeat:2
    10 40 ConnectionOpen vhost:s :s :b
    10 41 ConnectionOpenOk :s
    10 50 ConnectionClose code:2 text:s class:2 method:2
    10 51 ConnectionCloseOk
    10 60 ConnectionBlocked reason:s
    10 61 ConnectionUnblocked
    10 70 ConnectionUpdateSecret secret:S reason:s
    10 71 ConnectionUpdateSecretOk
    20 10 ChannelOpen :s
    20 11 ChannelOpenOk :S
    20 20 ChannelFlow active:b
    20 21 ChannelFlowOk active:b
    20 40 ChannelClose code:2 text:s class:2 method:2
    20 41 ChannelCloseOk
    40 10 ExchangeDeclare :2 exchange:s kind:s passive:b durable:b auto_delete:b internal:b \
          no_wait:b arguments:F
    40 11 ExchangeDeclareOk
    40 20 ExchangeDelete :2 exchange:s if_unused:b no_wait:b
    40 21 ExchangeDeleteOk
    40 30 ExchangeBind :2 destination:s source:s key:s no_wait:b arguments:F
    40 31 ExchangeBindOk
    40 40 ExchangeUnbind :2 destination:s source:s key:s no_wait:b arguments:F
    40 51 ExchangeUnbindOk
    50 10 QueueDeclare :2 queue:s passive:b durable:b exclusive:b auto_delete:b no_wait:b \
          arguments:F
    50 11 QueueDeclareOk queue:s messages:4 consumers:4
    50 20 QueueBind :2 queue:s exchange:s key:s no_wait:b arguments:F
    50 21 QueueBindOk
    50 30 QueuePurge :2 queue:s no_wait:b
    50 31 QueuePurgeOk messages:4
    50 40 QueueDelete :2 queue:s if_unused:b if_empty:b no_wait:b
    50 41 QueueDeleteOk messages:4
    50 50 QueueUnbind :2 queue:s exchange:s key:s arguments:F
    50 51 QueueUnbindOk
    60 10 BasicQos prefetch_size:4 prefetch_count:2 global:b
    60 11 BasicQosOk
    60 20 BasicConsume :2 queue:s consumer:s no_local:b no_ack:b exclusive:b no_wait:b arguments:F
    60 21 BasicConsumeOk consumer:s
    60 30 BasicCancel consumer:s no_wait:b
    60 31 BasicCancelOk consumer:s
    60 40 BasicPublish :2 exchange:s key:s mandatory:b immediate:b
    60 50 BasicReturn code:2 text:s exchange:s key:s
    60 60 BasicDeliver consumer:s tag:8 redelivered:b exchange:s key:s
    60 70 BasicGet :2 queue:s no_ack:b
    60 71 BasicGetOk tag:8 redelivered:b exchange:s key:s messages:4
    60 72 BasicGetEmpty :s
    60 80 BasicAck tag:8 multiple:b
    60 90 BasicReject tag:8 requeue:b
    60 100 BasicRecoverAsync requeue:b
    60 110 BasicRecover requeue:b
    60 111 BasicRecoverOk
    60 120 BasicNack tag:8 multiple:b requeue:b
    85 10 ConfirmSelect no_wait:b
    85 11 ConfirmSelectOk
    90 10 TxSelect
    90 11 TxSelectOk
    90 20 TxCommit
    90 21 TxCommitOk
    90 30 TxRollback
    90 31 TxRollbackOk";

/// From the highest flag down.
const PROPERTY_TYPES: [(Property, &str); 14] = [
    (Property::ContentType, "s"),
    (Property::ContentEncoding, "s"),
    (Property::Headers, "F"),
    (Property::DeliveryMode, "1"),
    (Property::Priority, "1"),
    (Property::CorrelationId, "s"),
    (Property::ReplyTo, "s"),
    (Property::Expiration, "s"),
    (Property::MessageId, "s"),
    (Property::Timestamp, "8"),
    (Property::Type, "s"),
    (Property::UserId, "s"),
    (Property::AppId, "s"),
    (Property::ClusterId, "s"),
];

fn long(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn framed(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    [&[kind][..], &channel.to_be_bytes(), &long(payload), &[0xce]].concat()
}

fn header(properties: &[u8]) -> Vec<u8> {
    let front = b"\x00\x3c\x00\x00\x00\x00\x00\x01\x00\x00\x00\x02";
    framed(2, 1, &[front, properties].concat())
}

/// The encoding of any value of a type other than the bit, and what `Debug` makes of that value.
fn any_field(kind: &str, random: &mut Rng) -> (Vec<u8>, String) {
    let mut text = String::new();
    let length = random.choice([0, 1, 2, 20, 254, 255]).unwrap();
    while text.len() < length {
        let is_wide = random.bool() && text.len() + 3 <= length;
        text.push(if is_wide { '木' } else { random.alphabetic() });
    }
    let short = [&[length as u8], text.as_bytes()].concat();
    match kind {
        "s" => (short, format!("{text:?}")),
        "S" => (long(&short.repeat(2)), format!("{:?}", short.repeat(2))),
        "F" if length == 0 => (long(b""), "{}".into()),
        "F" => {
            let entry = [&short[..], b"t\x01"].concat();
            (long(&entry), format!("{{{text:?}: Boolean(true)}}"))
        }
        bytes => {
            let bytes = bytes.parse::<usize>().unwrap();
            let number = random.u64(..) >> (64 - 8 * bytes);
            (number.to_be_bytes()[8 - bytes..].into(), number.to_string())
        }
    }
}

struct Sample {
    id: MethodId,
    name: &'static str,
    payload: Vec<u8>,
    /// As `Debug` has it.
    shown: String,
}

fn any_method(line: &'static str, random: &mut Rng) -> Sample {
    let words = Vec::from_iter(line.split_whitespace());
    let [class, method] = [0, 1].map(|at| words[at].parse::<u16>().unwrap());
    let mut payload = [class.to_be_bytes(), method.to_be_bytes()].concat();
    let (mut fields, mut bits) = (Vec::new(), 0);
    for (name, kind) in words[3..].iter().map(|it| it.split_once(':').unwrap()) {
        if kind == "b" {
            let is_set = random.bool() && !name.is_empty();
            payload.extend((bits == 0).then_some(0));
            *payload.last_mut().unwrap() |= u8::from(is_set) << bits;
            fields.extend((!name.is_empty()).then(|| format!("{name}: {is_set}")));
        } else if name.is_empty() {
            let bytes = if kind == "S" { Ok(4) } else { kind.parse() };
            payload.extend(vec![0; bytes.unwrap_or(1)]);
        } else {
            let (bytes, shown) = any_field(kind, random);
            payload.extend(bytes);
            fields.push(format!("{name}: {shown}"));
        }
        bits = if kind == "b" { bits + 1 } else { 0 };
    }
    let (id, name) = (MethodId(class, method), words[2]);
    let shown = format!("{name} {{ {} }}", fields.join(", "));
    let shown = shown.trim_end_matches(" {  }").into();
    Sample {
        id,
        name,
        payload,
        shown,
    }
}

fn every_method(seed: u64) -> impl Iterator<Item = Sample> {
    let mut random = Rng::with_seed(seed);
    METHODS
        .trim()
        .lines()
        .map(move |it| any_method(it, &mut random))
}

fn method_in(frame: &[u8]) -> Result<Method<'_>, DecodeError> {
    match Frame::decode(frame)?.payload {
        Payload::Method(method) => Ok(method),
        other => panic!("{other:?} is not a method"),
    }
}

fn encoded(method: Method<'_>, channel: u16) -> Vec<u8> {
    // What is there already must be left alone.
    let mut output = vec![0xaa];
    method.put(&mut output, channel);
    assert_eq!(output.remove(0), 0xaa);
    output
}

#[test]
fn every_method_has_its_layout_in_both_directions() {
    for seed in 0..SEEDS {
        for sample in every_method(seed) {
            let channel = (seed * 321) as u16;
            let frame = framed(1, channel, &sample.payload);
            let method = method_in(&frame).unwrap();
            assert_eq!(Frame::decode(&frame).unwrap().channel, channel);
            assert_eq!((method.id(), method.name()), (sample.id, sample.name));
            assert_eq!(format!("{method:?}"), sample.shown, "seed {seed}");
            assert_eq!(encoded(method, channel), frame, "seed {seed}");
        }
    }
}

#[test]
fn there_are_no_other_methods() {
    let known = Vec::from_iter(every_method(0).map(|it| it.id));
    for (class, method) in (0..=130).flat_map(|class| (0..=130).map(move |it| (class, it))) {
        let id = MethodId(class.into(), method.into());
        let outcome = method_in(&framed(1, 0, &[0, class, 0, method])).err();
        let is_unknown = outcome == Some(DecodeError::UnknownMethod(id));
        assert_eq!(is_unknown, !known.contains(&id), "{id:?}");
    }
}

#[test]
fn a_method_that_is_cut_anywhere_or_has_a_byte_more_is_refused() {
    for Sample { name, payload, .. } in (0..5).flat_map(every_method) {
        let longer = [&payload[..], &[0]].concat();
        for end in (0..payload.len()).chain([longer.len()]) {
            let outcome = method_in(&framed(1, 1, &longer[..end])).err();
            assert_eq!(outcome, Some(DecodeError::WrongSize), "{name} to {end}");
        }
    }
}

#[test]
fn some_whole_frames_are_as_the_specification_has_them() {
    let arguments = TableBuf::from_iter([("x-expires", Value::Integer(Width::I32, 1000))]);
    let declare = Method::QueueDeclare {
        queue: "q",
        passive: false,
        durable: true,
        exclusive: false,
        auto_delete: true,
        no_wait: false,
        arguments: arguments.as_table(),
    };
    let tune = Method::ConnectionTune {
        channel_max: 2047,
        frame_max: 131_072,
        heartbeat: 60,
    };
    let nack = Method::BasicNack {
        tag: 258,
        multiple: false,
        requeue: true,
    };
    let frames: [(_, _, &[u8]); 4] = [
        (
            0,
            tune,
            b"\x01\0\0\0\0\0\x0c\0\x0a\0\x1e\x07\xff\0\x02\0\0\0\x3c\xce",
        ),
        (
            1,
            Method::ChannelOpenOk {},
            b"\x01\0\x01\0\0\0\x08\0\x14\0\x0b\0\0\0\0\xce",
        ),
        (
            256,
            nack,
            b"\x01\x01\0\0\0\0\x0d\0\x3c\0\x78\0\0\0\0\0\0\x01\x02\x02\xce",
        ),
        (
            2,
            declare,
            b"\x01\0\x02\0\0\0\x1c\0\x32\0\x0a\0\0\x01q\x0a\
                       \0\0\0\x0f\x09x-expiresI\0\0\x03\xe8\xce",
        ),
    ];
    for (channel, method, frame) in frames {
        assert_eq!(encoded(method, channel), frame);
        assert_eq!(method_in(frame), Ok(method));
    }

    let properties = Properties::default()
        .with(Property::ContentType, Value::text("a/b"))
        .with(Property::DeliveryMode, Value::Integer(Width::U8, 2));
    let mut output = Vec::new();
    put_header(&mut output, 1, 2, &properties);
    put_body(&mut output, 1, b"hi", FRAME_BYTES_MIN);
    Frame::put_heartbeat(&mut output);
    let expected = b"\x02\0\x01\0\0\0\x13\0\x3c\0\0\0\0\0\0\0\0\0\x02\x90\0\x03a/b\x02\xce\
                     \x03\0\x01\0\0\0\x02hi\xce\
                     \x08\0\0\0\0\0\0\xce";
    assert_eq!(output, expected);
}

#[test]
fn reserved_fields_and_spare_bits_may_have_anything() {
    let get = framed(1, 1, b"\0\x3c\0\x46\xff\xff\x01q\xfe");
    assert_eq!(
        method_in(&get),
        Ok(Method::BasicGet {
            queue: "q",
            no_ack: false
        })
    );
    let open = framed(1, 0, b"\0\x0a\0\x28\x01/\x03old\x01");
    assert_eq!(method_in(&open), Ok(Method::ConnectionOpen { vhost: "/" }));
}

#[test]
fn a_long_text_is_cut_between_characters() {
    for (lead, kept) in [("", 255), ("a", 253), ("ab", 254)] {
        let reason = lead.to_owned() + &"木".repeat(100);
        let frame = encoded(Method::ConnectionBlocked { reason: &reason }, 0);
        let reason = &reason[..kept];
        assert_eq!(method_in(&frame), Ok(Method::ConnectionBlocked { reason }));
    }
}

#[test]
fn every_set_of_properties_has_its_layout_in_both_directions() {
    let mut random = Rng::with_seed(1);
    for flags in (0..=u16::MAX).step_by(4) {
        let (mut bytes, mut expected) = (flags.to_be_bytes().to_vec(), Vec::new());
        for (place, (_, kind)) in PROPERTY_TYPES.into_iter().enumerate() {
            let field = (flags << place >= 0x8000).then(|| any_field(kind, &mut random));
            bytes.extend(field.iter().flat_map(|it| &it.0));
            expected.push(field.map(|it| it.1));
        }
        let frame = header(&bytes);
        let payload = Frame::decode(&frame).unwrap().payload;
        assert_eq!(payload, Payload::Header((1 << 32) + 2, &bytes));
        let properties = Properties::decode(&bytes).unwrap();
        let shown = PROPERTY_TYPES.map(|(property, _)| {
            Some(match properties[property]? {
                Value::Integer(Width::U8, octet) => octet.to_string(),
                Value::Time(seconds) => seconds.to_string(),
                Value::Table(table) => format!("{table:?}"),
                text => format!("{:?}", text.as_text().unwrap()),
            })
        });
        assert_eq!(shown[..], expected);
        let mut output = Vec::new();
        put_header(&mut output, 1, (1 << 32) + 2, &properties);
        assert_eq!(output, frame);

        if flags % 500 == 0 || flags == 0xfffc {
            let longer = [&bytes[..], &[0]].concat();
            for end in (0..bytes.len()).chain([longer.len()]) {
                assert_eq!(
                    Properties::decode(&longer[..end]),
                    Err(DecodeError::WrongSize)
                );
            }
        }
    }
}

#[test]
fn a_property_need_not_be_text() {
    let properties = Properties::decode(b"\x04\0\x02\xff\0").unwrap();
    assert_eq!(
        properties[Property::CorrelationId],
        Some(Value::Text(b"\xff\0"))
    );
}

#[test]
fn a_body_is_split_into_full_frames_and_a_rest() {
    const ROOM: usize = FRAME_BYTES_MIN - 8;
    for bytes in [0, 1, ROOM - 1, ROOM, ROOM + 1, 3 * ROOM] {
        let body = Vec::from_iter((0..bytes).map(|it| (it % 251) as u8));
        let mut output = Vec::new();
        put_body(&mut output, 7, &body, FRAME_BYTES_MIN);
        let (mut rest, mut parts) = (&output[..], body.chunks(ROOM));
        while let Some(size) = Frame::size(rest) {
            assert!(Frame::is_body(rest) && size <= FRAME_BYTES_MIN);
            let frame = Frame::decode(rest.split_off(..size).unwrap());
            let payload = Payload::Body(parts.next().unwrap());
            assert_eq!(
                frame,
                Ok(Frame {
                    channel: 7,
                    payload
                })
            );
        }
        assert!(rest.is_empty() && parts.next().is_none());
    }
}

#[test]
fn a_frame_is_taken_only_whole() {
    let method = framed(1, 1, b"\0\x5a\0\x0a");
    for frame in [
        method,
        header(&[0, 0]),
        framed(3, 1, &[0xce; 9]),
        framed(8, 0, b""),
    ] {
        assert!(Frame::decode(&frame).is_ok());
        assert_eq!(Frame::is_body(&frame), frame[0] == 3);
        let longer = [&frame[..], &[0xce]].concat();
        for end in (0..frame.len()).chain([longer.len()]) {
            assert_eq!(
                Frame::size(&longer[..end]),
                (end >= 7).then_some(frame.len())
            );
            assert_eq!(Frame::decode(&longer[..end]), Err(DecodeError::BadEnd));
        }
    }
    assert_eq!(Frame::size(&[0xff; 7]), Some((1 << 32) + 7));
}

/// `queue.unbind`, with these entries as its arguments.
fn with_arguments(entries: &[u8]) -> Vec<u8> {
    framed(
        1,
        1,
        &[&b"\0\x32\0\x32\0\0\0\0\0"[..], &long(entries)].concat(),
    )
}

/// The entries of a table that has `levels`, counting itself.
fn nested(levels: usize) -> Vec<u8> {
    (1..levels).fold(Vec::new(), |inner, _| [&b"\0F"[..], &long(&inner)].concat())
}

#[test]
fn each_fault_has_its_reply_code() {
    let headers = |entries: &[u8]| header(&[&[0x20, 0][..], &long(entries)].concat());
    let code = |frame: &[u8]| {
        let outcome = Frame::decode(frame).and_then(|frame| match frame.payload {
            Payload::Header(_, properties) => Properties::decode(properties).map(drop),
            _ => Ok(()),
        });
        outcome.map_or_else(DecodeError::code, |()| Code::Success) as u16
    };
    let faults = [
        ("a wrong end", b"\x08\0\0\0\0\0\0\xcd".into(), 501),
        ("an unknown type", framed(4, 0, b""), 501),
        (
            "a short header",
            framed(2, 1, b"\0\x3c\0\0\0\0\0\0\0\0\0"),
            501,
        ),
        ("an unknown method", framed(1, 1, b"\0\x3c\0\x01"), 503),
        (
            "content of a queue",
            framed(2, 1, b"\0\x32\0\0\0\0\0\0\0\0\0\0\0\0"),
            505,
        ),
        ("a fifteenth property", header(&[0, 2]), 505),
        ("more flags", header(&[0, 1, 0, 0]), 505),
        (
            "a name that is not text",
            framed(1, 1, b"\0\x3c\0\x15\x01\xff"),
            502,
        ),
        ("an unknown type of argument", with_arguments(b"\0?"), 502),
        ("a cut argument", with_arguments(b"\0I\0"), 502),
        (
            "the deepest arguments",
            with_arguments(&nested(DEPTH_MAX)),
            200,
        ),
        (
            "deeper arguments",
            with_arguments(&nested(DEPTH_MAX + 1)),
            502,
        ),
        ("the deepest headers", headers(&nested(DEPTH_MAX)), 200),
        ("deeper headers", headers(&nested(DEPTH_MAX + 1)), 502),
    ];
    for (name, frame, expected) in faults {
        assert_eq!(code(&frame), expected, "{name}");
    }
    assert!(Table::parse(&nested(20_000)).is_err());
}
