//! What a pass has to know of transactions: which records were aborted, and which markers still
//! have records to speak for.

use std::collections::BTreeSet;

use corewood_wire::ProducerId;
use corewood_wire::batch::BatchHeader;

use crate::{Aborted, Ended};

#[derive(Debug)]
pub(crate) struct Fates {
    pub(super) aborted: Aborted,
    /// Those of whom the pass has met records since their last markers.
    writing: BTreeSet<ProducerId>,
}

impl Fates {
    pub(crate) fn new(aborted: &[Ended]) -> Self {
        Self {
            aborted: Aborted::new(aborted),
            writing: BTreeSet::new(),
        }
    }

    /// Takes in the next batch that is no marker.
    pub(super) fn meet(&mut self, header: &BatchHeader) {
        if header.is_transactional() && header.record_count() > 0 {
            self.writing.insert(header.producer_id());
        }
    }

    /// Takes in the next marker, and gives whether it had records when the pass began. Those may
    /// outlast a pass that is interrupted, so then it has to stay.
    pub(super) fn end(&mut self, marker: &BatchHeader) -> bool {
        self.writing.remove(&marker.producer_id())
    }
}
