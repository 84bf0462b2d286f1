//! What clients have been told, which no later leader may contradict.

use std::collections::BTreeMap;

use corewood_wire::{LeaderEpoch, Offset};

use super::log::{Log, Record};

#[derive(Default)]
pub(super) struct Account {
    records: BTreeMap<Offset, Record>,
    /// What earlier leaders have told, or still tell, is forgiven.
    since: LeaderEpoch,
    pub trimmed: Offset,
}

impl Account {
    pub(super) fn forgive_before(&mut self, epoch: LeaderEpoch) {
        if epoch > self.since {
            *self = Self {
                since: epoch,
                ..Self::default()
            };
        }
    }

    pub(super) fn trim(&mut self, start: Offset) {
        self.trimmed = self.trimmed.max(start);
        self.records = self.records.split_off(&self.trimmed);
    }

    /// Notes that the leader of `epoch` has vouched for the record at `offset` of its `log`.
    pub(super) fn tell(
        &mut self,
        epoch: LeaderEpoch,
        log: &Log,
        offset: Offset,
    ) -> Result<(), String> {
        if epoch < self.since || offset < self.trimmed {
            return Ok(());
        }
        let record = log.records[&offset];
        match *self.records.entry(offset).or_insert(record) == record {
            true => Ok(()),
            false => Err(format!("epoch {epoch:?} has another record at {offset}")),
        }
    }

    /// The first that `log` does not have before `end`.
    pub(super) fn missing(&self, log: &Log, end: Offset) -> Option<Offset> {
        let is_held = |it: &(&Offset, &Record)| *it.0 < end && log.records.get(it.0) == Some(it.1);
        self.records.iter().find(|it| !is_held(it)).map(|it| *it.0)
    }
}
