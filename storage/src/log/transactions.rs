//! The transactions in one log: which are open, and which were aborted.
//!
//! ```text
//!         first                 marker
//!   ───────●────●──────●──────────■──────────●───────●─────────│──────▶
//!          └──── aborted ─────────┘          └─ open ──────    high watermark
//!                                            ▲ stable end
//! ```
//!
//! All of it follows from the batches, so every replica comes to the same.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use corewood_wire::batch::{BatchHeader, Decision};
use corewood_wire::{Offset, ProducerId, ProducerIdentity};
use serde::{Deserialize, Serialize};

use crate::types::is_possible;

/// A transaction that has records in the log, and a marker after them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ended {
    pub producer: ProducerIdentity,
    pub first: Offset,
    pub marker: Offset,
    /// Neither this transaction nor any that ended later began before this. It ends a search.
    floor: Offset,
}

/// The first offsets of some aborted transactions, by their producers and their markers.
#[derive(Debug)]
pub struct Aborted(BTreeMap<(ProducerId, Offset), Offset>);

impl Aborted {
    pub fn new(transactions: &[Ended]) -> Self {
        let entry = |it: &Ended| ((it.producer.id, it.marker), it.first);
        Self(transactions.iter().map(entry).collect())
    }

    /// Whether the batch that has `header` belongs to one of them.
    pub fn covers(&self, header: &BatchHeader) -> bool {
        let (id, offset) = (header.producer_id(), header.base_offset());
        let next = self.0.range((id, offset)..).next();
        header.is_transactional()
            && next.is_some_and(|(key, &first)| key.0 == id && first <= offset)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Open {
    pub producer: ProducerIdentity,
    pub first: Offset,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Transactions {
    open: BTreeMap<ProducerId, Open>,
    /// The first offsets of `open`.
    firsts: BTreeSet<Offset>,
    /// In the order of their markers, for as long as the log has any of their records.
    aborted: VecDeque<Ended>,
    /// Likewise in order, but only for as long as a truncation could take their markers back.
    committed: VecDeque<Ended>,
    /// Commits before this have been forgotten, so the log cannot be truncated to less.
    final_end: Offset,
    /// Damage has kept the batches from here on from being looked at. A repair catches up.
    pub unread_from: Option<Offset>,
}

/// What has changed since the batch at `from`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Delta {
    from: Offset,
    aborted: Vec<Ended>,
    /// These and the rest are whole.
    open: Vec<Open>,
    committed: Vec<Ended>,
    final_end: Offset,
    unread_from: Option<Offset>,
}

/// Those of `ended` whose markers are at `offset` or later.
fn since(ended: &VecDeque<Ended>, offset: Offset) -> impl Iterator<Item = &Ended> {
    ended.range(ended.partition_point(|it| it.marker < offset)..)
}

impl Transactions {
    /// Whether the batch would begin a transaction.
    pub(crate) fn is_opened_by(&self, header: &BatchHeader) -> bool {
        // Compaction may leave a batch without records, and remove its marker.
        header.is_transactional()
            && !header.is_control()
            && header.record_count() > 0
            && !self.open.contains_key(&header.producer_id())
    }

    /// Takes in a batch that has been given its offset. A marker comes with its `decision`.
    pub(crate) fn observe(&mut self, header: &BatchHeader, decision: Option<Decision>) {
        let (producer, offset) = (header.producer(), header.base_offset());
        if self.unread_from.is_some() {
            return;
        } else if self.is_opened_by(header) {
            return self.begin(producer, offset);
        }
        let Some(decision) = decision else {
            return;
        };
        let Some(Open { producer, first }) = self.open.remove(&producer.id) else {
            return;
        };
        let ended = Ended {
            floor: self.firsts.first().copied().unwrap_or(first),
            marker: offset,
            producer,
            first,
        };
        self.firsts.remove(&first);
        match decision {
            Decision::Abort => self.aborted.push_back(ended),
            Decision::Commit => self.committed.push_back(ended),
        }
    }

    fn begin(&mut self, producer: ProducerIdentity, first: Offset) {
        self.open.insert(producer.id, Open { producer, first });
        self.firsts.insert(first);
    }

    pub(crate) fn open(&self) -> impl Iterator<Item = &Open> {
        self.open.values()
    }

    /// The first offset whose fate is not known from the batches before `high_watermark`.
    pub(crate) fn stable_end(&self, high_watermark: Offset) -> Offset {
        let ending = since(&self.aborted, high_watermark);
        let ending = ending.chain(since(&self.committed, high_watermark));
        let firsts = ending
            .map(|it| it.first)
            .chain(self.firsts.first().copied());
        firsts.fold(high_watermark, Offset::min)
    }

    /// The aborted transactions that reach into `from..until`, in the order of their markers.
    pub(crate) fn aborted(&self, from: Offset, until: Offset) -> impl Iterator<Item = &Ended> {
        let candidates = since(&self.aborted, from).take_while(move |it| it.floor < until);
        candidates.filter(move |it| it.first < until)
    }

    pub(crate) fn aborted_count(&self) -> usize {
        self.aborted.len()
    }

    pub(crate) fn final_end(&self) -> Offset {
        self.final_end
    }

    /// Notes that nothing before `high_watermark` will be taken back.
    pub(crate) fn finalize(&mut self, high_watermark: Offset) {
        while let Some(oldest) = self.committed.front()
            && oldest.marker < high_watermark
        {
            self.final_end = oldest.marker + 1;
            self.committed.pop_front();
        }
    }

    /// Notes that no aborted record is left before `offset`.
    pub(crate) fn forget_aborted_before(&mut self, offset: Offset) {
        let gone = self.aborted.partition_point(|it| it.marker < offset);
        self.aborted.drain(..gone);
        self.aborted.shrink_to(2 * self.aborted.len());
    }

    /// Forgets the batches from `end` on. A transaction that loses its marker is open again.
    pub(crate) fn truncate(&mut self, end: Offset) {
        self.open.retain(|_, open| open.first < end);
        self.firsts.split_off(&end);
        let take = |ended: &mut VecDeque<Ended>| {
            ended.split_off(ended.partition_point(|it| it.marker < end))
        };
        let undone = [take(&mut self.aborted), take(&mut self.committed)];
        for ended in undone.iter().flatten().filter(|it| it.first < end) {
            self.begin(ended.producer, ended.first);
        }
    }

    pub(crate) fn delta(&self, from: Offset) -> Delta {
        Delta {
            aborted: since(&self.aborted, from).copied().collect(),
            open: self.open().copied().collect(),
            committed: self.committed.clone().into(),
            final_end: self.final_end,
            unread_from: self.unread_from,
            from,
        }
    }

    pub(crate) fn apply(&mut self, delta: Delta) {
        let mut aborted = std::mem::take(&mut self.aborted);
        aborted.truncate(aborted.partition_point(|it| it.marker < delta.from));
        aborted.extend(delta.aborted);
        *self = Self {
            committed: delta.committed.into(),
            final_end: delta.final_end,
            unread_from: delta.unread_from,
            aborted,
            ..Self::default()
        };
        for open in delta.open {
            self.begin(open.producer, open.first);
        }
    }

    /// Whether some batches could have led to this.
    pub(crate) fn is_possible(&self) -> bool {
        let is_sound = |ended: &VecDeque<Ended>| {
            let markers = ended.iter().map(|it| it.marker);
            markers.clone().all(is_possible) && markers.is_sorted_by(|a, b| a < b)
        };
        is_sound(&self.aborted) && is_sound(&self.committed) && is_possible(self.final_end)
    }
}

#[cfg(test)]
mod tests {
    use corewood_wire::batch::BatchBuilder;
    use corewood_wire::{LeaderEpoch, ProducerEpoch, Sequence, Timestamp};

    use super::*;

    /// A record of a producer, or with a decision its marker.
    type Event = (i64, Option<Decision>);

    fn play(transactions: &mut Transactions, events: &[Event], from: usize) {
        for (offset, &(id, decision)) in events.iter().enumerate().skip(from) {
            let producer = ProducerIdentity::new(ProducerId(id), ProducerEpoch(0));
            let bytes = match decision {
                Some(decision) => decision.marker(producer, LeaderEpoch(0), Timestamp(0)),
                None => BatchBuilder::new()
                    .producer(producer.id, producer.epoch, Sequence(0))
                    .transactional()
                    .push(Timestamp(0), None, None)
                    .finish(),
            };
            let mut header = *BatchHeader::parse(&bytes).unwrap();
            header.stamp(Offset(offset as i64), LeaderEpoch(0));
            transactions.observe(&header, decision);
        }
    }

    fn after(events: &[Event]) -> Transactions {
        let mut transactions = Transactions::default();
        play(&mut transactions, events, 0);
        transactions
    }

    /// What becomes of the record at `index`, found the slow way.
    fn fate(events: &[Event], index: usize) -> Option<Decision> {
        let own = events[index..].iter().filter(|it| it.0 == events[index].0);
        own.filter_map(|it| it.1).next()
    }

    #[test]
    fn random_histories_agree_with_a_plain_reading() {
        let kinds = [None, None, Some(Decision::Abort), Some(Decision::Commit)];
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let events =
                Vec::from_iter((0..40).map(|_| (random.i64(0..4), kinds[random.usize(..4)])));
            let (whole, cut) = (after(&events), random.usize(..=40));
            let offset = |index: usize| Offset(index as i64);

            let undecided = (0..cut).find(|&index| fate(&events[..cut], index).is_none());
            let stable = offset(undecided.unwrap_or(cut));
            assert_eq!(whole.stable_end(offset(cut)), stable, "seed {seed}");

            let from = random.usize(..=cut);
            let listed = Vec::from_iter(whole.aborted(offset(from), offset(cut)));
            for index in (from..cut).filter(|&index| events[index].1.is_none()) {
                let covers = |it: &&Ended| {
                    it.producer.id.0 == events[index].0
                        && (it.first..it.marker).contains(&offset(index))
                };
                let is_aborted = fate(&events, index) == Some(Decision::Abort);
                assert_eq!(listed.iter().any(covers), is_aborted, "seed {seed}");
            }

            let mut stored = after(&events[..cut]);
            stored.apply(whole.delta(offset(cut)));
            assert_eq!(stored, whole, "seed {seed}");
            stored.truncate(offset(cut));
            assert_eq!(stored, after(&events[..cut]), "seed {seed}");
        }
    }
}
