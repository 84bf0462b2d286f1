//! What the validator refuses, and what it changes.

use bytes::Bytes;
use corewood_wire::batch::BatchError::*;
use corewood_wire::batch::*;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, Sequence, Timestamp};
use zerocopy::FromBytes;

use crate::support::position::*;
use crate::support::{RULES, batch_at, edited, stored, validate, with_body};

#[track_caller]
fn refused(batch: Bytes, expected: BatchError, code: ErrorCode) {
    let error = validate(batch).unwrap_err();
    assert_eq!((error.error_code(), error), (code, expected));
}

#[track_caller]
fn invalid(batch: Bytes, expected: BatchError) {
    refused(batch, expected, ErrorCode::INVALID_RECORD);
}

fn two_records() -> Bytes {
    batch_at(Compression::None, &[10, 20])
}

fn with_number(at: usize, number: i32) -> Bytes {
    edited(&two_records(), at, &number.to_be_bytes())
}

#[test]
fn exactly_one_whole_batch_is_required() {
    let batch = two_records();
    for available in 0..batch.len() {
        let needed = if available < HEADER_BYTES {
            HEADER_BYTES
        } else {
            batch.len()
        };
        invalid(batch.slice(..available), Truncated { needed, available });
    }
    invalid(batch.repeat(2).into(), TrailingBytes { extra: batch.len() });
}

#[test]
fn damage_is_corruption() {
    let corrupt = ErrorCode::CORRUPT_MESSAGE;
    for found in [i32::MIN, -1, 0, 48, i32::MAX] {
        refused(with_number(LENGTH, found), Length { found }, corrupt);
    }
    refused(
        edited(&two_records(), MAGIC, &[3]),
        Magic { found: 3 },
        corrupt,
    );
    for at in CRC..two_records().len() {
        let mut batch = two_records().to_vec();
        batch[at] ^= 1;
        assert_eq!(
            validate(batch.into()).unwrap_err().error_code(),
            corrupt,
            "byte {at}"
        );
    }
}

#[test]
fn headers_that_a_producer_may_not_send() {
    let batch = two_records();
    invalid(edited(&batch, MAGIC, &[1]).slice(..34), Magic { found: 1 });
    invalid(
        edited(&batch, BASE_OFFSET + 7, &[5]),
        BaseOffset { found: Offset(5) },
    );
    invalid(edited(&batch, ATTRIBUTES, &[0, 0x20]), Control);
    invalid(
        with_number(LAST_OFFSET_DELTA, -1),
        LastOffsetDelta { found: -1 },
    );
    let range = |count, last_offset_delta| OffsetRange {
        count,
        last_offset_delta,
    };
    invalid(with_number(LAST_OFFSET_DELTA, i32::MAX), range(2, i32::MAX));
    invalid(with_number(RECORD_COUNT, -2), range(-2, 1));
    invalid(BatchBuilder::new().finish(), range(0, 0));
    let (producer_id, sequence) = (ProducerId(0), Sequence::NONE);
    invalid(
        edited(&batch, PRODUCER_ID, &[0; 8]),
        NegativeSequence {
            producer_id,
            sequence,
        },
    );
    let code = ErrorCode::UNSUPPORTED_COMPRESSION_TYPE;
    refused(
        edited(&batch, ATTRIBUTES, &[0, 5]),
        UnknownCompression { code: 5 },
        code,
    );
}

#[test]
fn the_body_must_hold_the_records_that_are_counted() {
    for compression in Compression::ALL {
        for declared in [1, 3, i32::MAX] {
            let batch = batch_at(compression, &[10, 20]);
            let batch = edited(&batch, RECORD_COUNT, &declared.to_be_bytes());
            let batch = edited(&batch, LAST_OFFSET_DELTA, &(declared - 1).to_be_bytes());
            invalid(batch, RecordCount { declared });
        }
    }
}

#[test]
fn every_length_in_a_record_is_checked() {
    let record = |bytes: &[u8]| with_body(&batch_at(Compression::None, &[10]), bytes);
    // Zigzagged: length 6, attributes, two deltas, null key, null value, no headers.
    assert!(validate(record(&[12, 0, 0, 0, 1, 1, 0])).is_ok());
    invalid(
        record(&[12, 0, 0, 2, 1, 1, 0]),
        OffsetDelta { index: 0, found: 1 },
    );
    let faults: [(&str, &[u8]); 9] = [
        ("null record", &[1]),
        ("longer than the body", &[14, 0, 0, 0, 1, 1, 0]),
        ("shorter than its fields", &[10, 0, 0, 0, 1, 1, 0]),
        ("longer than its fields", &[14, 0, 0, 0, 1, 1, 0, 0]),
        ("key of length -2", &[12, 0, 0, 0, 3, 1, 0]),
        ("value past the end", &[12, 0, 0, 0, 1, 4, 0]),
        ("negative header count", &[12, 0, 0, 0, 1, 1, 1]),
        ("missing header", &[12, 0, 0, 0, 1, 1, 2]),
        ("null header key", &[16, 0, 0, 0, 1, 1, 2, 1, 1]),
    ];
    for (fault, bytes) in faults {
        assert_eq!(
            validate(record(bytes)),
            Err(MalformedRecord { index: 0 }),
            "{fault}"
        );
    }
}

#[test]
fn each_rule_is_inclusive_and_has_its_code() {
    let batch = batch_at(Compression::Zstd, &[10, 20]);
    let exact = Rules {
        batch_bytes_max: batch.len(),
        timestamp_max: Timestamp(20),
        ..RULES
    };
    let code = |tighten: fn(&mut Rules)| {
        let mut rules = exact;
        tighten(&mut rules);
        let outcome = Validator::new(100).validate(batch.clone(), &rules);
        outcome.map_or_else(|error| error.error_code(), |_| ErrorCode::NONE)
    };
    assert_eq!(code(|_| ()), ErrorCode::NONE);
    assert_eq!(
        code(|rules| rules.batch_bytes_max -= 1),
        ErrorCode::MESSAGE_TOO_LARGE
    );
    assert_eq!(
        code(|rules| rules.timestamp_max.0 -= 1),
        ErrorCode::INVALID_TIMESTAMP
    );
    assert_eq!(
        code(|rules| rules.zstd_allowed = false),
        ErrorCode::UNSUPPORTED_COMPRESSION_TYPE
    );
}

#[test]
fn a_wrong_max_timestamp_is_corrected_without_copying_the_body() {
    for compression in Compression::ALL {
        let right = batch_at(compression, &[20, 30, 10]);
        for claimed in [-1, 30, i64::MAX] {
            let sent = edited(&right, MAX_TIMESTAMP, &claimed.to_be_bytes());
            let valid = validate(sent.clone()).unwrap();
            assert_eq!(stored(&valid), right);
            assert_eq!(valid.body().as_ptr(), sent[HEADER_BYTES..].as_ptr());
        }
    }
}

#[test]
fn log_append_time_replaces_every_timestamp_however_late() {
    let now = Timestamp(500);
    let rules = Rules {
        log_append_time: Some(now),
        ..RULES
    };
    let sent = edited(&two_records(), BASE_TIMESTAMP, &[0x7f]);
    let mut validator = Validator::new(0);
    let bytes = stored(&validator.validate(sent, &rules).unwrap());
    let batch = Batch::parse(&bytes).unwrap();
    assert_eq!(batch.verify_crc(), Ok(()));
    assert!(batch.header().is_log_append_time());
    assert_eq!(
        validator.first_record_at_or_after(batch, Offset(0), now),
        Ok(Some((Offset(0), now)))
    );
}

#[test]
fn a_producers_log_append_time_flag_is_cleared_or_refused_as_kafka_does() {
    let flagged = edited(&two_records(), ATTRIBUTES, &[0, 8]);
    let flagged = edited(&flagged, MAX_TIMESTAMP, &[0; 8]);
    assert_eq!(stored(&validate(flagged.clone()).unwrap()), two_records());

    let rules = Rules {
        log_append_time: Some(Timestamp(500)),
        ..RULES
    };
    let error = Validator::new(0).validate(flagged, &rules).unwrap_err();
    assert_eq!(
        (error.error_code(), error),
        (ErrorCode::INVALID_TIMESTAMP, LogAppendTime)
    );
}

#[test]
fn a_stamped_batch_keeps_its_crc_and_is_searched_in_offset_order() {
    let mut validator = Validator::new(1_000);
    for compression in Compression::ALL {
        let mut valid = validate(batch_at(compression, &[20, 10, 40, 30])).unwrap();
        valid.stamp(Offset(100), LeaderEpoch(3));
        let bytes = stored(&valid);
        let batch = Batch::parse(&bytes).unwrap();
        assert_eq!(batch.verify_crc(), Ok(()));
        assert_eq!(batch.header().end_offset(), Offset(104));
        assert_eq!(batch.header().leader_epoch(), LeaderEpoch(3));

        let mut find = |time| {
            validator
                .first_record_at_or_after(batch, Offset(0), Timestamp(time))
                .unwrap()
        };
        assert_eq!(find(10), Some((Offset(100), Timestamp(20))));
        assert_eq!(find(30), Some((Offset(102), Timestamp(40))));
        assert_eq!(find(40), Some((Offset(102), Timestamp(40))));
        assert_eq!(find(41), None);
    }
}

#[test]
fn an_empty_key_is_a_key_and_a_null_one_is_not() {
    let keys = |second| {
        let time = Timestamp(0);
        let batch = BatchBuilder::new()
            .push(time, Some(b"a"), None)
            .push(time, second, None)
            .finish();
        validate(batch).unwrap().require_keys()
    };
    assert_eq!(keys(Some(b"")), Ok(()));
    assert_eq!(keys(None), Err(MissingKey { index: 1 }));
}

#[test]
fn sequences_wrap() {
    let (id, epoch, base) = (ProducerId(9), ProducerEpoch(2), Sequence(i32::MAX));
    let mut builder = BatchBuilder::new();
    builder.producer(id, epoch, base);
    let mut build = || {
        for time in [10, 20] {
            builder.push(Timestamp(time), Some(b"key"), Some(b"value"));
        }
        builder.finish()
    };
    assert_eq!(
        validate(build()).unwrap().header().last_sequence(),
        Sequence(0)
    );
    assert_eq!(
        validate(build()).unwrap().header().base_sequence(),
        Sequence(1)
    );
}

#[test]
fn a_scan_stops_at_a_partial_batch() {
    let batch = two_records();
    let bytes = batch.repeat(3);
    let scan = batches(&bytes[..bytes.len() - 1]);
    let sizes: Vec<_> = scan.map(|batch| Ok(batch?.as_bytes().len())).collect();
    let (needed, available) = (batch.len(), batch.len() - 1);
    assert_eq!(
        sizes,
        [Ok(needed), Ok(needed), Err(Truncated { needed, available })]
    );
}

#[test]
fn getters_saturate_on_damaged_bytes() {
    let mut header = BatchHeader::read_from_bytes(&[0x7f; HEADER_BYTES]).unwrap();
    header.stamp(Offset(i64::MAX), LeaderEpoch(0));
    assert_eq!(header.end_offset(), Offset(i64::MAX));

    let mut header = BatchHeader::read_from_bytes(&[0x80; HEADER_BYTES]).unwrap();
    header.stamp(Offset(i64::MIN), LeaderEpoch(0));
    assert_eq!(header.last_offset(), Offset(i64::MIN));
    assert_eq!(header.size(), HEADER_BYTES);
}
