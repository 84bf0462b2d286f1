//! The framings that producers use, the bound on their output, and damage to them.

use std::io::Write;

use bytes::Bytes;
use corewood_wire::Timestamp;
use corewood_wire::batch::*;
use fastrand::Rng;
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

use crate::support::{RULES, batch_at, edited, stored, validate, with_body};

/// The uncompressed body of a batch with one record.
fn body_holding(value: &[u8]) -> Bytes {
    let batch = BatchBuilder::new()
        .push(Timestamp(0), None, Some(value))
        .finish();
    batch.slice(HEADER_BYTES..)
}

fn batch(compression: Compression, body: &[u8]) -> Bytes {
    with_body(&batch_at(compression, &[0]), body)
}

fn gzip(builder: flate2::GzBuilder, body: &[u8]) -> Vec<u8> {
    let mut encoder = builder.write(Vec::new(), flate2::Compression::fast());
    encoder.write_all(body).unwrap();
    encoder.finish().unwrap()
}

fn lz4(layout: FrameInfo, body: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(layout, Vec::new());
    encoder.write_all(body).unwrap();
    encoder.finish().unwrap()
}

/// A batch holding `value` in each framing that is valid.
fn framings(value: &[u8]) -> Vec<(&'static str, Bytes)> {
    use Compression::{Gzip, Lz4, Snappy, Zstd};

    let body = body_holding(value);
    let built = |compression| {
        let mut builder = BatchBuilder::new();
        builder
            .compression(compression)
            .push(Timestamp(0), None, Some(value))
            .finish()
    };
    let labelled = flate2::GzBuilder::new()
        .extra(*b"extra")
        .filename("name")
        .comment("comment");
    let checked = FrameInfo::new()
        .block_size(BlockSize::Max4MB)
        .block_checksums(true)
        .content_checksum(true)
        .content_size(Some(body.len() as u64));
    let raw_snappy = snap::raw::Encoder::new().compress_vec(&body).unwrap();
    vec![
        ("gzip", built(Gzip)),
        ("gzip with labels", batch(Gzip, &gzip(labelled, &body))),
        ("xerial snappy", built(Snappy)),
        ("raw snappy", batch(Snappy, &raw_snappy)),
        ("lz4", built(Lz4)),
        ("lz4 with checksums", batch(Lz4, &lz4(checked, &body))),
        ("zstd", built(Zstd)),
        (
            "zstd of undeclared size",
            batch(Zstd, &zstd::encode_all(&body[..], 1).unwrap()),
        ),
    ]
}

#[test]
fn every_framing_is_read_up_to_exactly_the_bound() {
    let mut noise = vec![0; 150_000];
    Rng::with_seed(1).fill(&mut noise);
    for value in [noise, vec![b'a'; 3 << 20], b"short".to_vec()] {
        let size = body_holding(&value).len();
        let mut decompressor = Decompressor::new(size);
        for (name, bytes) in framings(&value) {
            let records = Batch::parse(&bytes).unwrap().records(&mut decompressor);
            assert!(
                records.expect(name).next().unwrap().unwrap().value == Some(&value),
                "{name}"
            );
            for limit in [0, size / 2, size - 1] {
                let outcome = Validator::new(limit).validate(bytes.clone(), &RULES);
                assert_eq!(
                    outcome.err(),
                    Some(BatchError::DecompressedTooLarge { limit }),
                    "{name}"
                );
            }
        }
    }
}

#[test]
fn a_body_that_is_cut_or_extended_is_refused_and_spoils_nothing() {
    let mut validator = Validator::new(1 << 20);
    for (name, bytes) in framings(&b"some text ".repeat(20)) {
        let body = &bytes[HEADER_BYTES..];
        let cut = (0..body.len()).map(|length| body[..length].to_vec());
        for body in cut.chain([[body, b"\0"].concat()]) {
            let outcome = validator.validate(with_body(&bytes, &body), &RULES);
            assert!(outcome.is_err(), "{name} with {} bytes", body.len());
        }
        assert!(validator.validate(bytes, &RULES).is_ok(), "{name}");
    }
}

#[test]
fn damage_under_a_right_crc_is_refused_or_leaves_a_sound_batch() {
    let (mut validator, mut random) = (Validator::new(1 << 16), Rng::with_seed(2));
    let mut originals = framings(&b"some text ".repeat(20));
    originals.push(("none", batch_at(Compression::None, &[3, 1, 2])));
    for (name, original) in originals {
        for _ in 0..5_000 {
            let mut bytes = original.clone();
            for _ in 0..random.u8(1..4) {
                bytes = edited(&bytes, random.usize(..bytes.len()), &[random.u8(..)]);
            }
            if let Ok(valid) = validator.validate(bytes, &RULES) {
                assert_eq!(validate(stored(&valid).into()), Ok(valid), "{name}");
            }
        }
    }
}

#[test]
fn what_stock_consumers_cannot_read_and_what_cannot_be_true_are_refused() {
    let linked = lz4(
        FrameInfo::new().block_mode(BlockMode::Linked),
        &body_holding(b"value"),
    );
    let half_a_megabyte_in_three_bytes = b"\x80\x80\x20";
    let body = body_holding(b"value");
    let member = |half| gzip(flate2::GzBuilder::new(), half);
    let members = [member(&body[..6]), member(&body[6..])].concat();
    for bytes in [
        batch(Compression::Gzip, &members),
        batch(Compression::Lz4, &linked),
        batch(Compression::Snappy, half_a_megabyte_in_three_bytes),
    ] {
        assert!(matches!(
            validate(bytes),
            Err(BatchError::Decompression { .. })
        ));
    }
}

#[test]
fn a_zstd_frame_is_admitted_if_the_streaming_decoder_takes_its_window() {
    let body = body_holding(b"value");
    let frame = |window, part: &[u8]| {
        let last_plain_block = [(part.len() << 3 | 1) as u8, 0, 0];
        [
            &b"\x28\xb5\x2f\xfd\0"[..],
            &[window],
            &last_plain_block,
            part,
        ]
        .concat()
    };
    let skipped = b"\x50\x2a\x4d\x18\x02\0\0\0\0\xff".to_vec();
    let mut verdicts = Vec::new();
    for window in [0, 0x87, 0x88, 0x89, 0xa0, 0xff] {
        let later = [
            frame(0, &body[..6]),
            skipped.clone(),
            frame(window, &body[6..]),
        ];
        for frames in [frame(window, &body), later.concat()] {
            let is_admitted = validate(batch(Compression::Zstd, &frames)).is_ok();
            assert_eq!(
                is_admitted,
                zstd::decode_all(&frames[..]).is_ok(),
                "{frames:x?}"
            );
            verdicts.push(is_admitted);
        }
    }
    assert_eq!(verdicts, [[true; 6], [false; 6]].concat());
}

#[test]
fn an_lz4_block_needs_literals_and_room_after_its_last_match() {
    // A record of `bytes` that ends in zeros: 14 literals, a long match, the last match, and the last literals.
    let admits = |bytes: usize, matched: usize, literals: usize| {
        let mut bodies = (bytes - 16..).map(|it| body_holding(&vec![0; it]));
        let body = bodies.find(|it| it.len() == bytes).unwrap();
        let further = bytes - 14 - (4 + 15) - matched - literals;
        let block = [
            &[0xef][..],
            &body[..14],
            &[1, 0],
            &vec![u8::MAX; further / 255],
            &[(further % 255) as u8],
            &[matched as u8 - 4, 1, 0],
            &[(literals as u8) << 4],
            &vec![0; literals],
        ]
        .concat();
        let start = &lz4(FrameInfo::new().block_size(BlockSize::Max64KB), b"")[..7];
        let frame = [start, &(block.len() as u32).to_le_bytes(), &block, &[0; 4]].concat();
        validate(batch(Compression::Lz4, &frame)).is_ok()
    };
    assert!(admits(1000, 4, 5) && !admits(1000, 18, 4) && !admits(1000, 4, 1));
    assert!(admits(64 << 10, 7, 5) && !admits(64 << 10, 6, 5));
}
