//! The records in a batch's decompressed body.
//!
//! ```text
//! record  length  attributes  timestamp delta  offset delta  key  value  header count  headers
//! header  key  value
//! ```
//!
//! The attributes are one unused byte. Every number is a signed varint. A key or a value is its
//! length and then its bytes, with length -1 for null; only a header's key cannot be null.

use std::iter::FusedIterator;

use super::{BatchError, BatchHeader};
use crate::{Offset, Timestamp, varint};

/// One record, as a consumer sees it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Record<'a> {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// Known to be whole headers and nothing else.
    headers: &'a [u8],
    content: &'a [u8],
}

impl<'a> Record<'a> {
    /// About as many bytes as it takes, uncompressed.
    pub fn size(&self) -> usize {
        let parts = [self.key, self.value, Some(self.headers)];
        parts
            .into_iter()
            .map(|it| 1 + it.map_or(0, <[u8]>::len))
            .sum()
    }

    /// Its key, value and headers as they are stored, which is the same in any batch.
    pub(crate) fn content(&self) -> &'a [u8] {
        self.content
    }

    /// The headers in the order they were written. Keys may repeat.
    pub fn headers(&self) -> RecordHeaders<'a> {
        RecordHeaders { rest: self.headers }
    }
}

/// A label that a producer attached to a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RecordHeader<'a> {
    /// Meant to be UTF-8, but Kafka stores it unchecked, so we do too.
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}

/// See [`Record::headers`].
#[derive(Debug, Clone)]
pub struct RecordHeaders<'a> {
    rest: &'a [u8],
}

impl<'a> Iterator for RecordHeaders<'a> {
    type Item = RecordHeader<'a>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some(RecordHeader {
            key: read_nullable(&mut self.rest)??,
            value: read_nullable(&mut self.rest)?,
        })
    }
}

/// The records of one batch. Stops after the first error; reaching the end without one shows that
/// the body holds exactly as many well-formed records as the header counts.
#[derive(Debug, Clone)]
pub struct RecordIter<'a> {
    header: &'a BatchHeader,
    rest: &'a [u8],
    index: i32,
}

impl<'a> RecordIter<'a> {
    pub(super) fn new(header: &'a BatchHeader, records: &'a [u8]) -> Self {
        Self {
            header,
            rest: records,
            index: 0,
        }
    }

    /// The bytes of the records that are still to come.
    pub(super) fn unread(&self) -> &'a [u8] {
        self.rest
    }

    #[inline(always)]
    fn read(&mut self) -> Option<Record<'a>> {
        let mut input = read_nullable(&mut self.rest)??;
        let _attributes = input.split_off_first()?;
        let timestamp_delta = varint::read_i64(&mut input)?;
        let offset_delta = varint::read_i32(&mut input)?;
        let content = input;
        let key = read_nullable(&mut input)?;
        let value = read_nullable(&mut input)?;
        let header_count = u32::try_from(varint::read_i32(&mut input)?).ok()?;
        let mut headers = RecordHeaders { rest: input };
        for _ in 0..header_count {
            headers.next()?;
        }
        if !headers.rest.is_empty() {
            return None;
        }

        let timestamp = if self.header.is_log_append_time() {
            self.header.max_timestamp()
        } else {
            // Clients wrap here, and we must judge the timestamp that they will see.
            Timestamp(self.header.base_timestamp().0.wrapping_add(timestamp_delta))
        };
        Some(Record {
            offset: Offset(
                self.header
                    .base_offset()
                    .0
                    .checked_add(offset_delta.into())?,
            ),
            timestamp,
            key,
            value,
            headers: input,
            content,
        })
    }

    fn fail(&mut self, error: BatchError) -> BatchError {
        self.rest = &[];
        self.index = self.header.record_count();
        error
    }
}

impl<'a> Iterator for RecordIter<'a> {
    type Item = Result<Record<'a>, BatchError>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (index, declared) = (self.index, self.header.record_count());
        if index < declared && !self.rest.is_empty() {
            self.index += 1;
            let record = self.read();
            Some(record.ok_or_else(|| self.fail(BatchError::MalformedRecord { index })))
        } else if index == declared && self.rest.is_empty() {
            None
        } else {
            Some(Err(self.fail(BatchError::RecordCount { declared })))
        }
    }
}

impl FusedIterator for RecordIter<'_> {}

/// What [`Record::content`] has.
pub(crate) struct Content<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: RecordHeaders<'a>,
}

impl<'a> Content<'a> {
    /// It has been checked as a part of its batch, so nothing is reported here.
    pub(crate) fn read(mut rest: &'a [u8]) -> Self {
        let (key, value) = (
            read_nullable(&mut rest).flatten(),
            read_nullable(&mut rest).flatten(),
        );
        let _count = varint::read_i32(&mut rest);
        Self {
            key,
            value,
            headers: RecordHeaders { rest },
        }
    }
}

/// Gives `None` for malformed input and `Some(None)` for null.
#[inline(always)]
fn read_nullable<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match varint::read_i32(input)? {
        -1 => Some(None),
        length => input.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}
