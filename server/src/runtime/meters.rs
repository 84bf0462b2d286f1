//! What one core counts. No other thread touches it: a reader asks the core for a copy.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::time::Duration;

use super::ration::Ration;

#[derive(Debug, Default)]
pub(crate) struct Meters {
    counts: RefCell<Counts>,
    pub warnings: Ration,
}

impl Meters {
    pub(crate) fn counts(&self) -> RefMut<'_, Counts> {
        self.counts.borrow_mut()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RequestKind {
    /// Its number in its protocol. It comes first, so that a comparison seldom looks further.
    pub code: i16,
    pub protocol: &'static str,
    pub name: &'static str,
    /// Whether it brings messages.
    pub is_write: bool,
}

/// All since the start, but for `connections`.
#[derive(Debug, Clone, Default)]
pub(crate) struct Counts {
    pub connections: u64,
    /// From the last byte of a request until its response is ready.
    pub requests: BTreeMap<RequestKind, Histogram>,
    /// From a batch's arrival at its leader's core until that has stored it.
    pub commits: Histogram,
    /// Of clients' batches that this core has taken as their leader. A retry counts again.
    pub appended_records: u64,
    pub appended_bytes: u64,
    /// Of the batches that clients have been sent.
    pub fetched_from_memory: u64,
    pub fetched_by_sendfile: u64,
    pub fetched_by_read: u64,
    pub failed_logins: u64,
    pub denials: u64,
    pub throttled: Duration,
}

impl Counts {
    pub(crate) fn answered(&mut self, kind: RequestKind, time: Duration) {
        self.requests.entry(kind).or_default().record(time);
    }

    pub(crate) fn add(&mut self, other: &Self) {
        for (kind, times) in &other.requests {
            self.requests.entry(*kind).or_default().add(times);
        }
        self.commits.add(&other.commits);
        self.connections += other.connections;
        self.appended_records += other.appended_records;
        self.appended_bytes += other.appended_bytes;
        self.fetched_from_memory += other.fetched_from_memory;
        self.fetched_by_sendfile += other.fetched_by_sendfile;
        self.fetched_by_read += other.fetched_by_read;
        self.failed_logins += other.failed_logins;
        self.denials += other.denials;
        self.throttled += other.throttled;
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Histogram {
    /// For each bound, the times up to it that are above the one before. Then the rest.
    pub counts: [u64; Self::BOUNDS_MICROS.len() + 1],
    pub total: Duration,
}

impl Histogram {
    pub(crate) const BOUNDS_MICROS: [u32; 17] = [
        50, 100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
        1_000_000, 2_500_000, 5_000_000, 10_000_000,
    ];

    pub(crate) fn bounds_in_seconds() -> impl Iterator<Item = f64> {
        Self::BOUNDS_MICROS
            .into_iter()
            .map(|micros| f64::from(micros) / 1e6)
    }

    pub(crate) fn record(&mut self, time: Duration) {
        let is_passed = |&bound: &u32| time.as_nanos() > u128::from(bound) * 1000;
        self.counts[Self::BOUNDS_MICROS.partition_point(is_passed)] += 1;
        self.total += time;
    }

    pub(crate) fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.counts
            .iter_mut()
            .zip(other.counts)
            .for_each(|(own, other)| *own += other);
        self.total += other.total;
    }
}
