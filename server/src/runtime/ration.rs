//! Keeps clients from filling the log.

use std::cell::Cell;
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(10);
const LINES_PER_PERIOD: u32 = 100;

/// How many warnings about clients a core has written lately.
#[derive(Debug, Default)]
pub(crate) struct Ration {
    began: Cell<Option<Instant>>,
    taken: Cell<u32>,
}

impl Ration {
    /// Whether another may be written.
    pub(crate) fn take(&self, now: Instant) -> bool {
        if self.began.get().is_none_or(|it| now >= it + PERIOD) {
            self.began.set(Some(now));
            self.taken.set(0);
        }
        self.taken.update(|it| it.saturating_add(1));
        if self.taken.get() == LINES_PER_PERIOD + 1 {
            tracing::warn!(
                "too many warnings about clients; for some seconds they are at the level debug"
            );
        }
        self.taken.get() <= LINES_PER_PERIOD
    }
}

/// For trouble that lasts, and is met again with each retry.
#[derive(Debug, Default)]
pub(crate) struct Seldom(Cell<Option<Instant>>);

impl Seldom {
    /// Whether it is to be warned of, which is once a minute.
    pub(crate) fn take(&self, now: Instant) -> bool {
        let is_due = self
            .0
            .get()
            .is_none_or(|it| now >= it + Duration::from_secs(60));
        if is_due {
            self.0.set(Some(now));
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_gets_so_many_lines_in_each_period() {
        let (ration, start) = (Ration::default(), Instant::now());
        let flood = |now| (0..1000).filter(|_| ration.take(now)).count() as u32;
        assert_eq!(flood(start), LINES_PER_PERIOD);
        assert_eq!(flood(start + PERIOD / 2), 0);
        assert_eq!(flood(start + PERIOD), LINES_PER_PERIOD);
    }
}
