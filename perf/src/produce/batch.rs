//! The batch that a run sends again and again.
//!
//! Building, compressing and checksumming it once leaves the generator only the socket's work. The
//! broker gains nothing by it: it has to check and store each copy as it would any other batch.

use bytes::Bytes;
use corewood_wire::Timestamp;
use corewood_wire::batch::{BatchBuilder, Compression};

use crate::text::Text;

const KEY_BYTES: usize = 16;

#[derive(Debug, Clone, Copy)]
pub struct Shape {
    pub value_bytes: usize,
    pub keys: bool,
    /// Before compression. A lone record may exceed it.
    pub batch_bytes_max: usize,
    pub compression: Compression,
}

#[derive(Debug)]
pub struct Prebuilt {
    pub bytes: Bytes,
    pub records: u64,
}

impl Shape {
    pub fn build(self, timestamp: Timestamp) -> Prebuilt {
        // A builder cannot take a record back, so a trial finds how many fit.
        let mut trial = BatchBuilder::new();
        let mut text = Text::new();
        while trial.uncompressed_size() <= self.batch_bytes_max {
            self.push(&mut trial, &mut text, timestamp);
        }
        let records = (trial.record_count() - 1).max(1);

        let mut builder = BatchBuilder::new();
        for _ in 0..records {
            self.push(&mut builder, &mut text, timestamp);
        }
        Prebuilt {
            bytes: builder.compression(self.compression).finish(),
            records: records as u64,
        }
    }

    fn push(self, builder: &mut BatchBuilder, text: &mut Text, timestamp: Timestamp) {
        let key = self.keys.then(|| text.take(KEY_BYTES));
        let value = text.take(self.value_bytes);
        builder.push(timestamp, key.as_deref(), Some(&value));
    }
}

#[cfg(test)]
mod tests {
    use corewood_wire::batch::{Batch, Decompressor};

    use super::*;

    const NOW: Timestamp = Timestamp(1_000);
    const SHAPE: Shape = Shape {
        value_bytes: 100,
        keys: true,
        batch_bytes_max: 64 << 10,
        compression: Compression::None,
    };

    fn within(batch_bytes_max: usize) -> Prebuilt {
        let mut shape = SHAPE;
        shape.batch_bytes_max = batch_bytes_max;
        shape.build(NOW)
    }

    #[test]
    fn holds_as_many_records_as_fit_and_at_least_one() {
        let full = within(1024);
        assert_eq!(full.records, 7);
        assert_eq!(within(full.bytes.len()).records, 7);
        assert_eq!(within(full.bytes.len() - 1).records, 6);
        assert_eq!(within(100).records, 1);
        assert_eq!(within(0).records, 1);
    }

    #[test]
    fn records_have_the_shape_asked_for_in_every_codec() {
        let mut decompressor = Decompressor::new(1 << 20);
        for (compression, keys) in Compression::ALL.into_iter().zip([true, false].repeat(3)) {
            let shape = Shape {
                compression,
                keys,
                ..SHAPE
            };
            let built = shape.build(NOW);
            let batch = Batch::parse(&built.bytes).unwrap();
            assert_eq!(batch.header().compression(), Ok(compression));
            assert!(built.bytes.len() > SHAPE.batch_bytes_max / 10);

            let records = batch.records(&mut decompressor).unwrap();
            let sizes: Vec<_> = records
                .map(Result::unwrap)
                .map(|record| (record.key.map(<[u8]>::len), record.value.map(<[u8]>::len)))
                .collect();
            let expected = (keys.then_some(KEY_BYTES), Some(100));
            assert_eq!(sizes, vec![expected; built.records as usize]);
        }
    }
}
