//! Dropping records from a batch.

use zerocopy::IntoBytes;

use super::{Batch, BatchError, Compression, Decompressor, HEADER_BYTES, Record};
use crate::Timestamp;

impl Batch<'_> {
    /// Appends to `output` this batch with only the records to `keep`, and gives their number.
    ///
    /// The records keep their offsets and the batch its span and its producer, even if it is left
    /// empty: sequences, and a consumer's next offset, are counted from the span.
    pub fn retain(
        &self,
        decompressor: &mut Decompressor,
        mut keep: impl FnMut(&Record<'_>) -> bool,
        output: &mut Vec<u8>,
    ) -> Result<i32, BatchError> {
        let (mut kept, mut count, mut max_timestamp) = (Vec::new(), 0, Timestamp::NONE);
        let mut records = self.records(decompressor)?;
        loop {
            let before = records.unread();
            let Some(record) = records.next().transpose()? else {
                break;
            };
            if keep(&record) {
                kept.extend_from_slice(&before[..before.len() - records.unread().len()]);
                max_timestamp = max_timestamp.max(record.timestamp);
                count += 1;
            }
        }
        let mut header = *self.header();
        if count == header.record_count() {
            output.extend_from_slice(self.as_bytes());
            return Ok(count);
        }
        let compression = match count {
            0 => Compression::None,
            _ => header.compression()?,
        };
        header.set_max_timestamp(max_timestamp);
        let start = output.len();
        output.resize(start + HEADER_BYTES, 0);
        compression.compress(&kept, output);
        let (front, body) = output[start..].split_at_mut(HEADER_BYTES);
        header.set_body(body, compression, count);
        front.copy_from_slice(header.as_bytes());
        Ok(count)
    }
}
