//! Checks and times each release.

use std::mem;
use std::time::Duration;

use corewood_wire::Timestamp;

use super::plan::Plan;
use crate::error::Error;
use crate::report::Latencies;

#[derive(Debug)]
pub struct Register {
    plan: Plan,
    /// For each message of the window, by number.
    has_arrived: Vec<bool>,
    /// How many of those have.
    pub arrived: u32,
    /// Records that are not of this run.
    pub others: u64,
    pub lateness: Latencies,
}

impl Register {
    /// The first `window` messages are the ones that are measured.
    pub fn new(plan: Plan, window: u32) -> Self {
        Self {
            plan,
            has_arrived: vec![false; window as usize],
            arrived: 0,
            others: 0,
            lateness: Latencies::new(),
        }
    }

    /// `released` is the record's timestamp, and `received` counts from 1970 too. The first shows
    /// a release that was early even if no one was reading yet.
    pub fn note(
        &mut self,
        value: &[u8],
        released: Timestamp,
        received: Duration,
    ) -> Result<(), Error> {
        let Some(number) = self.plan.number(value) else {
            self.others += 1;
            return Ok(());
        };
        let due = self.plan.due(number);
        let early_ms = due.0 - released.0.clamp(0, received.as_millis() as i64);
        if early_ms > 0 {
            return Err(Error::Early { number, early_ms });
        }
        let Some(has_arrived) = self.has_arrived.get_mut(number as usize) else {
            return Ok(());
        };
        if mem::replace(has_arrived, true) {
            return Err(Error::ReleasedTwice { number });
        }
        self.arrived += 1;
        let due = Duration::from_millis(due.0 as u64);
        self.lateness.record(received - due);
        Ok(())
    }

    pub fn check_complete(&self) -> Result<(), Error> {
        match self.has_arrived.iter().position(|has_arrived| !has_arrived) {
            None => Ok(()),
            Some(first) => Err(Error::Unreleased {
                missing: self.has_arrived.len() - self.arrived as usize,
                first,
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::plan::LABEL_BYTES;
    use super::*;

    /// Message `n` is due at second `n + 1`.
    const PLAN: Plan = Plan {
        tag: 7,
        messages: 5,
        per_second: 1,
        first_due: Timestamp(1_000),
    };

    fn note(
        register: &mut Register,
        number: u32,
        released: i64,
        received: u64,
    ) -> Result<(), Error> {
        let mut value = [0; LABEL_BYTES];
        PLAN.label(number, &mut value);
        register.note(&value, Timestamp(released), Duration::from_millis(received))
    }

    #[test]
    fn times_the_window_and_finds_what_is_missing_from_it() {
        let mut register = Register::new(PLAN, 2);
        note(&mut register, 0, 1_000, 1_004).unwrap();
        note(&mut register, 2, 3_000, 9_000).unwrap();
        register
            .note(b"other", Timestamp(1), Duration::ZERO)
            .unwrap();
        let outcome = register.check_complete();
        assert!(matches!(
            outcome,
            Err(Error::Unreleased {
                missing: 1,
                first: 1
            })
        ));
        note(&mut register, 1, 2_000, 2_000).unwrap();
        register.check_complete().unwrap();
        assert_eq!((register.arrived, register.others), (2, 1));
        assert_eq!(register.lateness.percentiles().unwrap().max.round(), 4.0);
    }

    #[test]
    fn finds_an_early_release_by_either_clock_and_a_second_one() {
        let mut register = Register::new(PLAN, 2);
        for (number, released, received) in [(0, 999, 1_500), (0, 1_000, 999), (4, 4_999, 6_000)] {
            let outcome = note(&mut register, number, released, received);
            assert!(matches!(outcome, Err(Error::Early { early_ms: 1, .. })));
        }
        note(&mut register, 1, 2_000, 2_001).unwrap();
        let outcome = note(&mut register, 1, 2_000, 2_001);
        assert!(matches!(outcome, Err(Error::ReleasedTwice { number: 1 })));
    }
}
