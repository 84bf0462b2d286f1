//! The checks after a run: the topic has to hold what was acknowledged, and nothing else.

use std::iter::zip;

use bytes::Bytes;
use corewood_tools::{Client, Topic};
use corewood_wire::Offset;
use corewood_wire::batch::{Batch, Decompressor};
use corewood_wire::kafka::list_offsets::{EARLIEST, LATEST};

use super::ledger::Ledger;
use crate::cli::Produce;
use crate::consume::{self, Arrival, Reading};
use crate::error::Error;
use crate::target::{self, Mismatch};

/// Above any batch that the command line allows.
const DECOMPRESSED_BYTES_MAX: usize = 256 << 20;

pub async fn end_offsets(client: &mut Client, topic: &Topic, ledger: &Ledger) -> Result<(), Error> {
    target::await_counts(async || {
        let ends = target::offsets(client, topic, LATEST).await?;
        let mut pairs = zip(0.., zip(ledger.spans().map(|span| span.end), ends));
        let unequal = pairs.find(|(_, ends)| ends.0 != ends.1);
        Ok(unequal.map(|(partition, (expected, found))| Mismatch {
            is_too_low: found < expected,
            error: Error::EndOffset {
                partition,
                expected,
                found,
            },
        }))
    })
    .await?;
    ledger.check_acknowledged_offsets()
}

/// Reads all that the run wrote, each batch of which has to hold the records of `written`.
pub async fn read_back(
    client: &mut Client,
    topic: &Topic,
    ledger: &Ledger,
    written: Bytes,
    arguments: &Produce,
) -> Result<(), Error> {
    let compare = move |arrival: Arrival<'_>| {
        let written = Batch::parse(&written).expect("the builder made it");
        if has_same_records(arrival.batch, written) {
            return Ok(());
        }
        Err(Error::Altered {
            partition: arrival.partition,
            offset: arrival.batch.header().base_offset(),
        })
    };
    let spans: Vec<_> = ledger.spans().collect();
    let starts = target::offsets(client, topic, EARLIEST).await?;
    let kept = |index: usize| Offset::max(spans[index].start, starts[index])..spans[index].end;
    let connections = arguments.common.connections;
    let lanes = consume::connect(topic, kept, connections, client.options()).await?;
    let reading = Reading::new(topic, arguments.fetching, None, compare);
    reading.drive_all(lanes).await?;

    let (expected, found) = (ledger.totals.records, reading.totals().records);
    if found != expected {
        return Err(Error::ReadBack { expected, found });
    }
    Ok(())
}

/// A topic's settings may have the broker stamp or recompress a batch, but not alter its records.
fn has_same_records(found: Batch<'_>, written: Batch<'_>) -> bool {
    let records = |batch: Batch<'_>| {
        let mut decompressor = Decompressor::new(DECOMPRESSED_BYTES_MAX);
        let records = batch.records(&mut decompressor).ok()?;
        let owned = records.map(|record| {
            let record = record.ok()?;
            Some([record.key, record.value].map(|bytes| bytes.map(<[u8]>::to_vec)))
        });
        owned.collect::<Option<Vec<_>>>()
    };
    found.header().crc() == written.header().crc() || records(found) == records(written)
}

#[cfg(test)]
mod tests {
    use corewood_wire::Timestamp;
    use corewood_wire::batch::{BatchBuilder, Compression};

    use super::*;

    #[test]
    fn only_the_records_of_a_batch_have_to_stay_the_same() {
        let build = |time, value: &[u8], codec| {
            let mut builder = BatchBuilder::new();
            builder.push(Timestamp(time), None, Some(value));
            builder.compression(codec).finish()
        };
        let written = build(1, b"value", Compression::None);
        let matches = |found: Bytes| {
            has_same_records(
                Batch::parse(&found).unwrap(),
                Batch::parse(&written).unwrap(),
            )
        };
        assert!(matches(build(1, b"value", Compression::None)));
        assert!(matches(build(2, b"value", Compression::Gzip)));
        assert!(!matches(build(1, b"other", Compression::None)));
    }
}
