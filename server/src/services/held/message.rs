//! From a producer's records to held messages, and from those to the records that are released.

use bytes::Bytes;
use corewood_wire::batch::{
    Batch, BatchBuilder, BatchError, BatchHeader, Decompressor, Record, RecordHeader, ValidBatch,
};
use corewood_wire::headers::{self, DUE_AT, HELD_ID};
use corewood_wire::{Offset, ProducerEpoch, ProducerId, Sequence, Timestamp};
use serde::{Deserialize, Serialize};

use super::Half;
use super::inventory::Origin;
use super::runs::{Place, entry_bytes};

/// What the delayed records of one batch may take in memory.
const BATCH_BYTES_MAX: usize = 8 << 20;
/// What the lengths of a message's fields, or of one header's, take at most.
const LENGTHS_BYTES: usize = 16;

/// It is stored in postcard, so its fields never change.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Message<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Vec<(&'a [u8], Option<&'a [u8]>)>,
}

impl<'a> Message<'a> {
    /// Without its delay, so that copying the released record to a topic does not delay it again.
    fn of(record: &Record<'a>) -> Self {
        let is_ours = |key| {
            headers::delay_named(key).is_some()
                || [HELD_ID, DUE_AT].map(str::as_bytes).contains(&key)
        };
        let headers = record.headers().filter(|it| !is_ours(it.key));
        Self {
            key: record.key,
            value: record.value,
            headers: headers.map(|it| (it.key, it.value)).collect(),
        }
    }

    pub(super) fn encode(&self) -> Bytes {
        self.encode_with(())
    }

    /// [`Self::decode`] passes over the `sequel`.
    pub(super) fn encode_with(&self, sequel: impl Serialize) -> Bytes {
        postcard::to_stdvec(&(self, sequel))
            .expect("it is plain data")
            .into_boxed_slice()
            .into()
    }

    pub(crate) fn decode(bytes: &'a [u8]) -> Self {
        postcard::from_bytes(bytes).expect("its page had our checksum and version")
    }
}

/// What becomes of all records of a batch, whatever their headers say.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Hold {
    Until(Timestamp),
    Half(Half),
}

/// A producer's batch that has records to hold.
#[derive(Debug)]
pub(super) struct Delayed {
    batch: Bytes,
    hold: Option<Hold>,
    arrived: Timestamp,
    /// No less than those will take.
    pub bytes: usize,
}

impl Delayed {
    /// If `batch` has such records, gives it together with what is left without them. That spans the
    /// same offsets, so the producer's sequence goes on as if nothing had been taken.
    pub(super) fn split(
        batch: &ValidBatch,
        hold: Option<Hold>,
        now: Timestamp,
        decompressor: &mut Decompressor,
    ) -> Result<Option<(Self, ValidBatch)>, BatchError> {
        let (whole, mut bytes) = (batch.to_bytes(), 0);
        let batch = Batch::parse(&whole)?;
        for (record, index) in batch.records(decompressor)?.zip(0..) {
            let record = record?;
            let due = headers::due(record.headers(), now);
            if hold.is_some()
                || due
                    .map_err(|error| BatchError::Delay { index, error })?
                    .is_some()
            {
                let pairs = record.headers().map(|it| [Some(it.key), it.value]);
                let sizes = pairs.chain([[record.key, record.value]]).map(|pair| {
                    LENGTHS_BYTES + pair.into_iter().flatten().map(<[u8]>::len).sum::<usize>()
                });
                bytes += entry_bytes(&None) + sizes.sum::<usize>();
            }
        }
        if bytes == 0 {
            return Ok(None);
        } else if batch.header().is_transactional() {
            return Err(BatchError::DelayInTransaction);
        } else if bytes > BATCH_BYTES_MAX {
            return Err(BatchError::TooMuchDelayed {
                limit: BATCH_BYTES_MAX,
            });
        }
        let mut rest = Vec::new();
        batch.retain(
            decompressor,
            |it| hold.is_none() && headers::due(it.headers(), now) == Ok(None),
            &mut rest,
        )?;
        let delayed = Self {
            batch: whole.clone(),
            arrived: now,
            hold,
            bytes,
        };
        Ok(Some((delayed, ValidBatch::take_stored(&mut rest.into())?)))
    }

    /// If it is idempotent.
    pub(super) fn origin(&self, offset: Offset) -> Option<Origin> {
        let header = BatchHeader::parse(&self.batch).ok()?;
        let (producer, sequence) = (header.producer_id(), header.base_sequence());
        (producer > ProducerId::NONE).then_some(Origin {
            offset,
            producer,
            sequence,
        })
    }

    /// For a batch that has been given the offsets from `base` on.
    pub(super) fn messages(
        &self,
        base: Offset,
        decompressor: &mut Decompressor,
    ) -> Vec<(Place, Bytes)> {
        let records = Batch::parse(&self.batch).and_then(|it| it.records(decompressor));
        let held = records
            .expect("it has been read before")
            .flatten()
            .filter_map(|record| {
                let (id, message) = (base + record.offset.0, Message::of(&record));
                let due = match &self.hold {
                    Some(Hold::Half(half)) => {
                        return Some((Place::of_half(id), message.encode_with(half)));
                    }
                    Some(Hold::Until(due)) => *due,
                    None => headers::due(record.headers(), self.arrived).ok()??,
                };
                Some((
                    Place {
                        due: due.max(self.arrived),
                        id,
                    },
                    message.encode(),
                ))
            });
        held.collect()
    }
}

/// The records get the time of their release, so that retention counts from then.
pub(super) fn release_batch(
    messages: &[(Place, Bytes)],
    sequence: Sequence,
    now: Timestamp,
) -> ValidBatch {
    let mut builder = BatchBuilder::new();
    builder.producer(ProducerId::RELEASER, ProducerEpoch(0), sequence);
    for (place, message) in messages {
        let (message, id, due) = (
            Message::decode(message),
            place.id.to_string(),
            place.due.to_string(),
        );
        let ours = [(HELD_ID, &id), (DUE_AT, &due)]
            .map(|(key, text)| (key.as_bytes(), Some(text.as_bytes())));
        let headers = message.headers.into_iter().chain(ours);
        let headers = Vec::from_iter(headers.map(|(key, value)| RecordHeader { key, value }));
        builder.push_with_headers(now, message.key, message.value, &headers);
    }
    ValidBatch::take_stored(&mut builder.finish()).expect("it was just made")
}
