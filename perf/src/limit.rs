//! When a run stops sending.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A bound in time, in bytes or in both, shared by all the connections of a run. Requests that are
/// in flight when it is reached still complete, and count. Outside a run it is reached.
#[derive(Debug, Default)]
pub struct Limit {
    deadline: Cell<Option<Instant>>,
    bytes_left: Cell<u64>,
}

impl Limit {
    pub fn begin(&self, start: Instant, duration: Option<Duration>, bytes: Option<u64>) {
        let deadline = duration.and_then(|duration| start.checked_add(duration));
        self.deadline.set(deadline);
        self.bytes_left.set(bytes.unwrap_or(u64::MAX));
    }

    pub fn end(&self) {
        self.bytes_left.set(0);
    }

    pub fn spend(&self, bytes: u64) {
        self.bytes_left
            .set(self.bytes_left.get().saturating_sub(bytes));
    }

    pub fn is_reached(&self, now: Instant) -> bool {
        self.bytes_left.get() == 0 || self.deadline.get().is_some_and(|deadline| now >= deadline)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn either_bound_ends_the_run() {
        let start = Instant::now();
        let limit = Limit::default();
        assert!(limit.is_reached(start));
        limit.begin(start, Some(SECOND), Some(100));
        limit.spend(99);
        assert!(!limit.is_reached(start + SECOND / 2));
        assert!(limit.is_reached(start + SECOND));
        limit.spend(50);
        assert!(limit.is_reached(start));
    }

    #[test]
    fn an_absent_or_endless_bound_is_never_reached() {
        let start = Instant::now();
        for duration in [None, Some(Duration::MAX)] {
            let limit = Limit::default();
            limit.begin(start, duration, None);
            limit.spend(1 << 50);
            assert!(!limit.is_reached(start + SECOND * 1_000_000));
        }
    }
}
