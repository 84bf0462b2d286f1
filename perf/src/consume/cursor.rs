//! Checks and counts what is read from one partition.

use std::ops::Range;

use bytes::Bytes;
use corewood_wire::Offset;
use corewood_wire::batch::{Batch, BatchError, batches};

use crate::error::Error;

/// Where the range ends of a consumer that follows the tail.
pub const NO_END: Offset = Offset(i64::MAX);

#[derive(Debug)]
pub struct Cursor {
    partition: i32,
    wanted: Range<Offset>,
    next: Offset,
    allows_gaps: bool,
}

/// Whole batches whose offsets are right and whose CRCs are still to be checked.
#[derive(Debug)]
#[must_use = "the CRCs have not been checked"]
pub struct Taken {
    pub partition: i32,
    pub bytes: Bytes,
    pub records: u64,
}

impl Cursor {
    pub fn new(partition: i32, wanted: Range<Offset>) -> Self {
        Self {
            partition,
            next: wanted.start,
            allows_gaps: false,
            wanted,
        }
    }

    /// For a topic with offsets that have no record. A repeat is still an error.
    pub fn allow_gaps(&mut self) {
        self.allows_gaps = true;
    }

    pub fn next_offset(&self) -> Offset {
        self.next
    }

    pub fn is_done(&self) -> bool {
        self.next >= self.wanted.end
    }

    pub fn is_endless(&self) -> bool {
        self.wanted.end == NO_END
    }

    /// Steps over the batches of a fetch by their headers alone, which is all that the next fetch
    /// has to wait for.
    pub fn advance(&mut self, fetched: &Bytes) -> Result<Taken, Error> {
        let partition = self.partition;
        let (mut length, mut records) = (0, 0);
        for batch in batches(fetched) {
            let header = match batch {
                _ if self.is_done() => break,
                Ok(batch) => batch.header(),
                // The size limit may cut the last batch, which the next fetch will bring whole.
                Err(BatchError::Truncated { .. }) => break,
                Err(cause) => return Err(damaged(partition, self.next, cause)),
            };
            let spanned = header.base_offset()..header.end_offset();
            // Deleting records can leave a log's start in the middle of a batch.
            let holds_start = self.next == self.wanted.start && spanned.contains(&self.next);
            let follows_gap = self.allows_gaps && spanned.start > self.next;
            if spanned.start != self.next && !holds_start && !follows_gap {
                return Err(Error::Discontinuity {
                    partition,
                    expected: self.next,
                    found: spanned.start,
                });
            }
            length += header.size();
            if !header.is_control() {
                let span = spanned.end - self.next;
                records += span.min(header.record_count().into()).max(0) as u64;
            }
            self.next = spanned.end;
        }
        Ok(Taken {
            partition,
            bytes: fetched.slice(..length),
            records,
        })
    }
}

impl Taken {
    /// Passes each batch on to `sound` once its CRC is found right.
    pub fn verify(&self, sound: impl Fn(Batch<'_>) -> Result<(), Error>) -> Result<(), Error> {
        for batch in batches(&self.bytes) {
            let batch = batch.expect("the cursor took only whole batches");
            let offset = batch.header().base_offset();
            let verified = batch.verify_crc();
            verified.map_err(|cause| damaged(self.partition, offset, cause))?;
            sound(batch)?;
        }
        Ok(())
    }
}

fn damaged(partition: i32, offset: Offset, cause: BatchError) -> Error {
    Error::Damaged {
        partition,
        offset,
        cause,
    }
}

#[cfg(test)]
mod tests {
    use corewood_wire::Timestamp;
    use corewood_wire::batch::BatchBuilder;

    use super::*;

    /// A batch of two records at each of `base_offsets`.
    fn log(base_offsets: &[i64]) -> Vec<u8> {
        let mut builder = BatchBuilder::new();
        builder.push(Timestamp(1), None, Some(b"first"));
        let batch = builder.push(Timestamp(1), None, Some(b"second")).finish();
        let placed = |base: &i64| [&base.to_be_bytes(), &batch[8..]].concat();
        base_offsets.iter().flat_map(placed).collect()
    }

    fn cursor(start: i64, end: i64) -> Cursor {
        Cursor::new(0, Offset(start)..Offset(end))
    }

    #[test]
    fn leaves_a_cut_batch_for_the_next_fetch() {
        let mut cursor = cursor(0, 6);
        let mut cut = log(&[0, 2, 4]);
        cut.pop();
        let taken = cursor.advance(&cut.into()).unwrap();
        assert_eq!((taken.records, taken.bytes.to_vec()), (4, log(&[0, 2])));
        taken.verify(|_| Ok(())).unwrap();
        assert_eq!(cursor.next_offset(), Offset(4));
        assert!(!cursor.is_done());

        assert_eq!(cursor.advance(&log(&[4]).into()).unwrap().records, 2);
        assert!(cursor.is_done());
    }

    #[test]
    fn counts_neither_deleted_records_nor_later_ones() {
        let taken = cursor(1, 4).advance(&log(&[0, 2, 4]).into()).unwrap();
        assert_eq!(taken.records, 3);
    }

    #[test]
    fn finds_gaps_repeats_and_overlaps() {
        for (base_offsets, wrong) in [([0, 3], 3), ([0, 0], 0), ([0, 1], 1), ([2, 4], 2)] {
            let outcome = cursor(0, 10).advance(&log(&base_offsets).into());
            let Err(Error::Discontinuity { found, .. }) = outcome else {
                panic!("{base_offsets:?} gave {outcome:?}");
            };
            assert_eq!(found, Offset(wrong));
        }
    }

    #[test]
    fn passes_gaps_but_no_repeat_if_it_is_told_to() {
        let mut cursor = cursor(0, 20);
        cursor.allow_gaps();
        assert_eq!(cursor.advance(&log(&[3, 9]).into()).unwrap().records, 4);
        assert!(cursor.advance(&log(&[9]).into()).is_err());
    }

    #[test]
    fn finds_a_changed_byte() {
        let mut bytes = log(&[0, 2]);
        *bytes.last_mut().unwrap() ^= 1;
        let taken = cursor(0, 4).advance(&bytes.into()).unwrap();
        let outcome = taken.verify(|_| Ok(()));
        assert!(matches!(outcome, Err(Error::Damaged { offset, .. }) if offset == Offset(2)));
    }

    #[test]
    fn finds_bytes_that_are_no_batch() {
        let outcome = cursor(0, 4).advance(&vec![0; 100].into());
        assert!(matches!(outcome, Err(Error::Damaged { .. })));
    }
}
