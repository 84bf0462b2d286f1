//! The units of storage.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use corewood_wire::{Offset, Timestamp, TopicId};
use serde::{Deserialize, Serialize};

/// Every durable write starts and ends on a multiple of this. It is also the most that a power
/// cut is assumed to damage around a byte that is being written.
pub const BLOCK_BYTES: usize = 4096;

/// No count that a file holds can have come this far, and sums with one that has not cannot
/// overflow. A checksum shows only that a number is as it was written.
pub(crate) const COUNT_MAX: u64 = 1 << 62;

pub(crate) fn is_possible(offset: Offset) -> bool {
    (0..=COUNT_MAX as i64).contains(&offset.0)
}

/// `bytes`, rounded up to whole blocks.
pub(crate) const fn whole_blocks(bytes: usize) -> usize {
    bytes.next_multiple_of(BLOCK_BYTES)
}

/// The moment `duration` after `time`, or the end of time.
pub(crate) fn after(time: Timestamp, duration: Duration) -> Timestamp {
    let milliseconds = i64::try_from(duration.as_millis()).unwrap_or(i64::MAX);
    Timestamp(time.0.saturating_add(milliseconds))
}

/// A place in a file, counted in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position(pub u64);

impl Position {
    pub const START: Self = Self(0);

    /// How far this position lies into its block.
    pub(crate) fn within_block(self) -> usize {
        (self.0 % BLOCK_BYTES as u64) as usize
    }

    pub(crate) fn block_floor(self) -> Self {
        Self(self.0 - self.within_block() as u64)
    }

    pub(crate) fn block_ceiling(self) -> Self {
        Self(self.0.next_multiple_of(BLOCK_BYTES as u64))
    }
}

impl Add<usize> for Position {
    type Output = Self;

    fn add(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }
}

impl Sub for Position {
    type Output = usize;

    fn sub(self, earlier: Self) -> usize {
        let bytes = self.0.checked_sub(earlier.0);
        bytes.expect("positions are subtracted in order") as usize
    }
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Names the log of one partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LogId {
    pub topic: TopicId,
    pub partition: i32,
}

impl LogId {
    /// The same partition of [`TopicId::kin`].
    #[must_use]
    pub fn kin(self, number: u8) -> Self {
        let topic = self.topic.kin(number);
        Self { topic, ..self }
    }
}

/// Counts the truncations of a log, so that replay cannot revive what one of them discarded.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Generation(pub u32);
