//! Dropping records from a batch, and changing its codec.

use bytes::Bytes;
use corewood_wire::batch::{Batch, BatchError, Compression, Decompressor, Validator};
use kafka_protocol::records::RecordBatchDecoder;

use crate::support::{batch_at, stored, validate};

/// The offsets and timestamps that an independent decoder finds, having checked the CRC.
fn decoded(batch: &[u8]) -> Vec<(i64, i64)> {
    let set = RecordBatchDecoder::decode(&mut Bytes::copy_from_slice(batch)).unwrap();
    let records = set.records.iter();
    records
        .map(|record| (record.offset, record.timestamp))
        .collect()
}

fn retained(batch: &[u8], offsets: &[i64]) -> Vec<u8> {
    let (mut output, mut decompressor) = (Vec::new(), Decompressor::new(1 << 20));
    let count = Batch::parse(batch).unwrap().retain(
        &mut decompressor,
        |record| offsets.contains(&record.offset.0),
        &mut output,
    );
    assert_eq!(count, Ok(offsets.len() as i32));
    output
}

#[test]
fn what_is_retained_keeps_its_offsets_and_the_batch_its_span() {
    for compression in Compression::ALL {
        let whole = batch_at(compression, &[50, 10, 30, 90]);
        assert_eq!(retained(&whole, &[0, 1, 2, 3]), whole);

        let some = retained(&whole, &[1, 2]);
        assert_eq!(decoded(&some), [(1, 10), (2, 30)]);
        let header = Batch::parse(&some).unwrap().header();
        assert_eq!(header.compression(), Ok(compression));
        assert_eq!((header.end_offset().0, header.max_timestamp().0), (4, 30));

        let none = retained(&some, &[]);
        assert_eq!(decoded(&none), []);
        assert_eq!(Batch::parse(&none).unwrap().header().end_offset().0, 4);
    }
}

#[test]
fn any_codec_becomes_any_other() {
    for sent in Compression::ALL {
        for wanted in Compression::ALL {
            let batch = validate(batch_at(sent, &[20, 10])).unwrap();
            let batch = Validator::new(1 << 20).recompress(batch, wanted, 1 << 20);
            let batch = batch.unwrap();
            assert_eq!(batch.header().compression(), Ok(wanted));
            assert_eq!(decoded(&stored(&batch)), [(0, 20), (1, 10)]);
        }
    }
}

#[test]
fn a_batch_must_fit_the_limit_in_its_new_codec() {
    let mut validator = Validator::new(1 << 20);
    for compression in Compression::ALL {
        let sent = match compression {
            Compression::Zstd => Compression::None,
            _ => Compression::Zstd,
        };
        let batch = validate(batch_at(sent, &[7; 1000])).unwrap();
        let mut within = |limit| validator.recompress(batch.clone(), compression, limit);
        let size = within(usize::MAX).unwrap().size();
        assert_eq!(within(size).unwrap().size(), size);
        for limit in [0, size / 2, size - 1] {
            let expected = BatchError::RecompressedTooLarge { compression, limit };
            assert_eq!(within(limit), Err(expected));
        }
    }
}
