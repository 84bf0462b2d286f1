//! Finding the messages in a partition's batches. No I/O.

use std::ops::Range;

use bytes::Bytes;
use corewood_storage::LogError;
use corewood_wire::Offset;
use corewood_wire::batch::{Batch, BatchError, Decompressor, batches};

use super::cursor::Stretch;
use crate::partitions::Loaded;

/// Each batch that was read, as a slice of its run.
pub(super) fn slices(
    loaded: &Loaded,
) -> impl Iterator<Item = Result<(Batch<'_>, Bytes), LogError>> {
    loaded.runs.iter().flat_map(|run| {
        batches(run).map(|batch| {
            let batch = batch.map_err(LogError::Unreadable)?;
            Ok((batch, run.slice_ref(batch.as_bytes())))
        })
    })
}
/// What `batch` has from `from` on, where nothing else lies between the two. Markers, aborted
/// records and gaps are no messages.
pub(super) fn survey(
    batch: Batch<'_>,
    from: Offset,
    loaded: &Loaded,
    decompressor: &mut Decompressor,
) -> Result<Stretch, BatchError> {
    let header = batch.header();
    let (base, end) = (header.base_offset(), header.end_offset());

    let mut messages: Vec<Range<Offset>> = Vec::new();
    if !loaded.shows(header) {
    } else if i64::from(header.record_count()) == end - base {
        messages.push(base..end);
    } else {
        for record in batch.records(decompressor)? {
            let offset = record?.offset;
            match messages.last_mut() {
                Some(last) if last.end == offset => last.end = offset + 1,
                _ => messages.push(offset..offset + 1),
            }
        }
    }
    Ok(Stretch {
        offsets: from..end,
        messages,
    })
}
