//! What `consume` and `queue redrive` both do with the events of a fetcher.

use std::ops::ControlFlow;

use corewood_tools::{Delivery, TopicPartition};
use corewood_wire::Offset;
use corewood_wire::batch::{Decompressor, Record};

use crate::error::Error;
use crate::report::note;

/// Hands each record of `delivery` to `visit` until that breaks, and tells whether it did.
pub async fn walk(
    delivery: &Delivery,
    decompressor: &mut Decompressor,
    mut visit: impl AsyncFnMut(&Record<'_>) -> Result<ControlFlow<()>, Error>,
) -> Result<ControlFlow<()>, Error> {
    // A batch that compaction has emptied need not have a body that decompresses.
    for batch in delivery
        .batches()
        .filter(|of| of.header().record_count() > 0)
    {
        let unreadable = |cause| corewood_tools::Error::Unreadable {
            partition: delivery.partition.clone(),
            offset: batch.header().base_offset(),
            cause,
        };
        for record in batch.records(decompressor).map_err(unreadable)? {
            let record = record.map_err(unreadable)?;
            if delivery.offsets.contains(&record.offset) && visit(&record).await?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
    }
    Ok(ControlFlow::Continue(()))
}

pub fn note_moved(partition: &TopicPartition, from: Offset, to: Offset) {
    note(format_args!(
        "{partition} no longer has offset {from}; going on from {to}"
    ));
}
