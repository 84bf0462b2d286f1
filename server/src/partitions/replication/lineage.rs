//! Comparing two logs by their leader epochs.
//!
//! Each epoch has one leader, which only appends. So two logs that have a record of the same epoch
//! at the same offset agree up to there.

use corewood_wire::{LeaderEpoch, Offset};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Lineage {
    pub start: Offset,
    pub end: Offset,
    /// The first offset of each, in order.
    pub epochs: Vec<(LeaderEpoch, Offset)>,
}

impl Lineage {
    pub(super) fn last_epoch(&self) -> LeaderEpoch {
        self.epochs.last().map_or(LeaderEpoch::NONE, |it| it.0)
    }

    fn end_of(&self, epoch: LeaderEpoch) -> Option<Offset> {
        let index = self.epochs.binary_search_by_key(&epoch, |it| it.0).ok()?;
        Some(self.epochs.get(index + 1).map_or(self.end, |next| next.1))
    }

    /// Up to where this log is known to be the same as `other`. What it has trimmed was committed,
    /// so only an unclean election can have made that differ.
    pub(super) fn agreement(&self, other: &Self) -> Option<Offset> {
        let mut epochs = self.epochs.iter().rev();
        let shared = epochs.find_map(|it| Some(self.end_of(it.0)?.min(other.end_of(it.0)?)));
        let end = shared.unwrap_or(self.start).max(self.start);
        (end <= other.end).then_some(end)
    }

    /// The epoch of `offset`, and where the next epoch begins, if one does.
    pub(super) fn at(&self, offset: Offset) -> Option<(LeaderEpoch, Option<Offset>)> {
        let next = self.epochs.partition_point(|it| it.1 <= offset).max(1);
        let epoch = self.epochs.get(next - 1)?.0;
        Some((epoch, self.epochs.get(next).map(|it| it.1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(epochs: &[(i32, i64)], end: i64) -> Lineage {
        let epochs = Vec::from_iter(epochs.iter().map(|it| (LeaderEpoch(it.0), Offset(it.1))));
        Lineage {
            start: epochs.first().map_or(Offset(end), |first| first.1),
            end: Offset(end),
            epochs,
        }
    }

    #[test]
    fn logs_agree_to_the_end_of_the_last_epoch_that_they_share() {
        let leader = log(&[(1, 10), (3, 20), (6, 30)], 40);
        let table = [
            (log(&[(1, 0)], 15), Some(15)),
            (log(&[(1, 0)], 25), Some(20)),
            (log(&[(1, 0), (2, 18), (4, 22)], 50), Some(18)),
            (log(&[(1, 0), (3, 20), (5, 35)], 36), Some(30)),
            (log(&[(6, 32)], 40), Some(40)),
            (log(&[(0, 0), (2, 8)], 12), Some(0)),
            (log(&[(2, 25)], 35), Some(25)),
            (log(&[], 25), Some(25)),
            (log(&[], 41), None),
        ];
        for (follower, end) in table {
            assert_eq!(follower.agreement(&leader), end.map(Offset), "{follower:?}");
        }
    }
}
