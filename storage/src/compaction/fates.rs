//! What a pass has to know of transactions: which records were aborted, and which markers still
//! have records to speak for.

use std::collections::{BTreeMap, BTreeSet};

use corewood_wire::batch::BatchHeader;
use corewood_wire::{Offset, ProducerId};

use crate::Ended;

#[derive(Debug)]
pub(crate) struct Fates {
    /// The first offset of each aborted transaction, by its producer and its marker.
    aborted: BTreeMap<(ProducerId, Offset), Offset>,
    /// Those of whom the pass has met records since their last markers.
    writing: BTreeSet<ProducerId>,
}

impl Fates {
    pub(crate) fn new(aborted: &[Ended]) -> Self {
        let entry = |it: &Ended| ((it.producer.id, it.marker), it.first);
        Self {
            aborted: aborted.iter().map(entry).collect(),
            writing: BTreeSet::new(),
        }
    }

    pub(super) fn is_aborted(&self, header: &BatchHeader) -> bool {
        let (id, offset) = (header.producer_id(), header.base_offset());
        let next = self.aborted.range((id, offset)..).next();
        header.is_transactional()
            && next.is_some_and(|(key, &first)| key.0 == id && first <= offset)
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
