//! The numbers that name things in a log. Each has a type of its own, so that one cannot be passed
//! for another.

use std::fmt;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl $name {
            /// Kafka's way to say that there is none.
            pub const NONE: Self = Self(-1);
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

number! {
    /// A record's place in its partition, counted in records.
    Offset(i64)
}
number! {
    /// Counts the changes of a partition's leader.
    LeaderEpoch(i32)
}
number! {
    /// Milliseconds since the Unix epoch.
    Timestamp(i64)
}
number! {
    /// Names an idempotent producer. Never issued twice.
    ProducerId(i64)
}
number! {
    /// Counts the times that a producer started its sequences again.
    ProducerEpoch(i16)
}
number! {
    /// Counts one producer's records in one partition.
    Sequence(i32)
}

impl Add<i64> for Offset {
    type Output = Self;

    fn add(self, records: i64) -> Self {
        Self(self.0 + records)
    }
}

impl Sub for Offset {
    type Output = i64;

    fn sub(self, earlier: Self) -> i64 {
        self.0 - earlier.0
    }
}

impl ProducerId {
    /// The server's own, for the held records that it releases. A log never forgets it, and takes
    /// any of its batches that is no retry.
    pub const RELEASER: Self = Self(i64::MAX);
}

impl Timestamp {
    /// The first time at which all of `delay_ms` is over. Some of the present millisecond has passed,
    /// and that must not count.
    #[must_use]
    pub fn after(self, delay_ms: i64) -> Self {
        Self(self.0.saturating_add(delay_ms).saturating_add(1))
    }
}

impl Sequence {
    /// The sequence `records` later. Sequences wrap from `i32::MAX` to 0.
    #[must_use]
    pub fn advance(self, records: i32) -> Self {
        Self(self.0.wrapping_add(records) & i32::MAX)
    }

    /// How many records it takes to advance from `earlier` to this.
    pub fn since(self, earlier: Self) -> u32 {
        (self.0.wrapping_sub(earlier.0) & i32::MAX).unsigned_abs()
    }
}

/// One life of a producer. A later epoch fences off the earlier ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProducerIdentity {
    pub id: ProducerId,
    pub epoch: ProducerEpoch,
}

impl ProducerIdentity {
    /// Kafka's way to say that there is none.
    pub const NONE: Self = Self::new(ProducerId::NONE, ProducerEpoch::NONE);

    pub const fn new(id: ProducerId, epoch: ProducerEpoch) -> Self {
        Self { id, epoch }
    }
}

/// Names one life of a topic: a topic that is deleted and created again gets a new id.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct TopicId(pub [u8; 16]);

impl TopicId {
    /// Kafka's way to say that there is none.
    pub const NONE: Self = Self([0; 16]);

    /// Where a random UUID has three zeros, and which bit of a companion's number each takes.
    const KIN_BYTE: usize = 6;
    const KIN_BITS: [u8; 3] = [0x10, 0x20, 0x80];

    /// The id of this topic's companion `number`, from 1 to 7. Number 0 is the topic itself.
    /// Partitions of kin that have the same number are kept on one core.
    #[must_use]
    pub fn kin(mut self, number: u8) -> Self {
        assert!(number < 1 << Self::KIN_BITS.len());
        let byte = &mut self.0[Self::KIN_BYTE];
        for (place, bit) in Self::KIN_BITS.into_iter().enumerate() {
            *byte = *byte & !bit | if number >> place & 1 != 0 { bit } else { 0 };
        }
        self
    }
}

impl fmt::Display for TopicId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:032x}", u128::from_be_bytes(self.0))
    }
}
