use std::io::Write;

use super::message::{Content, Pulled, expand};
use super::*;
use crate::batch::{BatchError, Decompressor};
use crate::{Offset, Timestamp};

fn framed(header: &str) -> Vec<u8> {
    [
        &(header.len() as u32).to_be_bytes(),
        header.as_bytes(),
        b"body",
    ]
    .concat()
}

fn sample(encoding: Encoding) -> Command<'static> {
    let command = Command {
        encoding,
        kind: Kind::OneWay,
        code: 310,
        opaque: -7,
        remark: "é\"".into(),
        body: b"\0\xff",
        ..Default::default()
    };
    command.with("b", "topic").with("i", "a\u{1}木\u{2}")
}

#[test]
fn a_command_comes_back_the_same_in_either_encoding() {
    for command in [Encoding::Json, Encoding::Binary].map(sample) {
        let frame = command.encode();
        assert_eq!(frame[..4], (frame.len() as u32 - 4).to_be_bytes());
        assert_eq!(Command::decode(&frame[4..]), Ok(command.clone()));
        for end in 4..frame.len() - command.body.len() {
            assert_eq!(Command::decode(&frame[4..end]), Err(DecodeError::Truncated));
        }
    }
}

#[test]
fn a_header_may_have_nulls_and_unknown_keys() {
    let frame =
        framed(r#"{"code":11,"x":[{}],"remark":null,"extFields":{"a":null,"b":"","c":"d"}}"#);
    let command = Command::decode(&frame).unwrap();
    assert_eq!(
        ["a", "b", "c"].map(|it| command.field(it)),
        [None, None, Some("d")]
    );
    assert_eq!(
        (command.code, command.kind, command.body),
        (11, Kind::Request, &b"body"[..])
    );
    assert!(Command::decode(&framed(r#"{"code":1,"extFields":null}"#)).is_ok());
}

#[test]
fn a_header_is_bounded_in_size_fields_and_depth() {
    let many = |encoding| {
        (0..65)
            .fold(sample(encoding), |it, _| it.with("a", 1))
            .encode()
    };
    let long = sample(Encoding::Json)
        .with("a", "x".repeat(300_000))
        .encode();
    for frame in [many(Encoding::Json), many(Encoding::Binary), long] {
        assert!(Command::decode(&frame[4..]).is_err());
    }
    assert!(
        Command::decode(&framed(&format!(
            r#"{{"code":1,"x":{}"#,
            "[".repeat(200_000)
        )))
        .is_err()
    );
}

#[test]
fn a_signature_covers_every_value_and_the_body() {
    let signed = sample(Encoding::Json).signed("me", b"secret");
    assert!(signed.is_signed_with(b"secret") && !signed.is_signed_with(b"secreT"));
    let other_body = Command {
        body: b"other",
        ..signed.clone()
    };
    for changed in [other_body, signed.with("z", 1), sample(Encoding::Json)] {
        assert!(!changed.is_signed_with(b"secret"));
    }
}

#[test]
fn messages_come_back_the_same() {
    let content = Content {
        flag: -3,
        body: b"body",
        properties: "a\u{1}b\u{2}",
    };
    let hosts = ["10.0.0.1:1", "[::1]:65535"].map(|it| it.parse().unwrap());
    for (born, stored) in [(hosts[0], hosts[1]), (hosts[1], hosts[0])] {
        let (born, stored) = ((Timestamp(1), born), (Timestamp(2), stored));
        let pulled = Pulled {
            topic: "t",
            offset: Offset(3),
            handle: 4,
            reconsume_times: 5,
            content,
            born,
            stored,
        };
        let mut bytes = Vec::new();
        pulled.put(&mut bytes);
        assert_eq!(bytes[..4], (bytes.len() as u32).to_be_bytes());
        content.put(&mut bytes);
        let input = &mut &bytes[..];
        assert_eq!(
            (Pulled::take(input), Content::take(input), input.len()),
            (Ok(pulled), Ok(content), 0)
        );
    }
}

#[test]
fn what_properties_cannot_express_is_left_out() {
    let (mut text, long) = (String::new(), "x".repeat(properties::BYTES_MAX));
    for (name, value) in [
        ("a", "1"),
        ("b\u{1}", "2"),
        ("c", "\u{2}"),
        ("", "4"),
        ("e", &long),
        ("f", "6"),
    ] {
        properties::push(&mut text, name, value);
    }
    assert_eq!(
        Vec::from_iter(properties::parse(&text)),
        [("a", "1"), ("f", "6")]
    );
}

#[test]
fn a_zlib_body_is_expanded_within_the_limit() {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
    encoder.write_all(&[7; 5000]).unwrap();
    let body = encoder.finish().unwrap();
    let (roomy, small) = (
        &mut Decompressor::new(1 << 20),
        &mut Decompressor::new(4000),
    );
    assert_eq!(expand(&body, 0x301, roomy), Ok(&[7; 5000][..]));
    assert_eq!(expand(&body, 0x300, roomy), Ok(&body[..]));
    assert!(expand(&body[..body.len() - 1], 1, roomy).is_err());
    assert_eq!(
        expand(&body, 1, small),
        Err(BatchError::DecompressedTooLarge { limit: 4000 })
    );
}
