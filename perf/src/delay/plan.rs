//! Which messages a run has, when each is due, and how one is recognised.

use std::time::Duration;

use corewood_wire::Timestamp;

/// A value begins with its run's tag and its own number.
pub const LABEL_BYTES: usize = size_of::<u64>() + size_of::<u32>();

/// The messages are numbered in the order in which they are due.
#[derive(Debug, Clone, Copy)]
pub struct Plan {
    /// Tells this run's messages from those that an earlier one has left pending.
    pub tag: u64,
    pub messages: u32,
    pub per_second: u32,
    pub first_due: Timestamp,
}

impl Plan {
    pub fn due(&self, number: u32) -> Timestamp {
        let later_ms = i64::from(number) * 1000 / i64::from(self.per_second);
        Timestamp(self.first_due.0.saturating_add(later_ms))
    }

    /// How many are due within `duration` of the first.
    pub fn due_within(&self, duration: Duration) -> u32 {
        let count = (duration.as_nanos() * u128::from(self.per_second)).div_ceil(1_000_000_000);
        count.min(self.messages.into()) as u32
    }

    pub fn label(&self, number: u32, value: &mut [u8]) {
        let (tag, rest) = value[..LABEL_BYTES].split_at_mut(size_of::<u64>());
        tag.copy_from_slice(&self.tag.to_be_bytes());
        rest.copy_from_slice(&number.to_be_bytes());
    }

    /// `None` unless `value` is that of a message of this run.
    pub fn number(&self, value: &[u8]) -> Option<u32> {
        let rest = value.strip_prefix(&self.tag.to_be_bytes())?;
        Some(u32::from_be_bytes(*rest.first_chunk()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAN: Plan = Plan {
        tag: 7,
        messages: 10_000_000,
        per_second: 10_000,
        first_due: Timestamp(5_000),
    };

    #[test]
    fn messages_fall_due_at_the_rate() {
        let dues = [0, 9, 10, 9_999_999].map(|number| PLAN.due(number).0);
        assert_eq!(dues, [5_000, 5_000, 5_001, 1_004_999]);
        assert_eq!(PLAN.due_within(Duration::from_nanos(1)), 1);
        assert_eq!(PLAN.due_within(Duration::from_secs(60)), 600_000);
        assert_eq!(PLAN.due_within(Duration::MAX), PLAN.messages);
    }

    #[test]
    fn only_its_own_labels_are_recognised() {
        let mut value = [b'x'; 20];
        PLAN.label(42, &mut value);
        assert_eq!(PLAN.number(&value), Some(42));
        assert_eq!(Plan { tag: 8, ..PLAN }.number(&value), None);
        assert_eq!(PLAN.number(&value[..LABEL_BYTES - 1]), None);
    }
}
