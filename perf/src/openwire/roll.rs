//! Which messages have come. Consumers share a queue, so a producer's come in any order.

use std::collections::{BTreeMap, BTreeSet};

use super::fault::Fault;
use crate::label::Labels;
use crate::report::Totals;

/// Each producer numbers its messages from 0, and has had all of them acknowledged. So if as many
/// come as were sent, with no repeat and no gap, each has come once.
#[derive(Debug)]
pub struct Roll {
    pub expected: u64,
    pub totals: Totals,
    labels: Labels,
    producers: BTreeMap<u64, Numbers>,
}

#[derive(Debug, Default)]
struct Numbers {
    /// All below it have come, and it has not.
    next: u64,
    /// Those above it that have.
    ahead: BTreeSet<u64>,
}

impl Roll {
    pub fn new(expected: u64) -> Self {
        Self {
            expected,
            totals: Totals::default(),
            labels: Labels::default(),
            producers: BTreeMap::new(),
        }
    }

    pub fn is_full(&self) -> bool {
        self.totals.records == self.expected
    }

    pub fn add(&mut self, body: &[u8]) -> Result<(), Fault> {
        if self.is_full() {
            let expected = self.expected;
            return Err(Fault::Surplus { expected });
        }
        let (producer, number) = self.labels.read(body).ok_or(Fault::Altered)?;
        let numbers = self.producers.entry(producer).or_default();
        if number < numbers.next || !numbers.ahead.insert(number) {
            return Err(Fault::Repeated { number });
        }
        while numbers.ahead.remove(&numbers.next) {
            numbers.next += 1;
        }
        self.totals.add_message(body.len() as u64);
        Ok(())
    }

    /// For when no more will come.
    pub fn check(&self) -> Result<(), Fault> {
        let (expected, found) = (self.expected, self.totals.records);
        if found < expected {
            return Err(Fault::Missing { expected, found });
        }
        let gapped = self.producers.values().find(|it| !it.ahead.is_empty());
        gapped.map_or(Ok(()), |it| Err(Fault::Gap { number: it.next }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::label::Bodies;

    /// Of four messages, each given by its producer and its number.
    fn verdict(messages: &[(usize, u64)]) -> Result<(), Fault> {
        let (mut roll, mut bodies) = (Roll::new(4), [Bodies::new(16), Bodies::new(100)]);
        for &(producer, number) in messages {
            roll.add(bodies[producer].numbered(number))?;
        }
        roll.check()
    }

    #[test]
    fn each_message_has_to_come_once_in_any_order() {
        let (all, expected, found) = ([(0, 2), (1, 0), (0, 0), (0, 1)], 4, 3);
        assert_eq!(verdict(&all), Ok(()));
        assert_eq!(verdict(&all[..3]), Err(Fault::Missing { expected, found }));
        let more = [&all[..], &[(1, 1)]].concat();
        assert_eq!(verdict(&more), Err(Fault::Surplus { expected }));
        for number in [0, 2] {
            let twice = [(0, number); 2];
            assert_eq!(verdict(&twice), Err(Fault::Repeated { number }));
        }
        let gapped = [(0, 0), (1, 0), (0, 2), (1, 1)];
        assert_eq!(verdict(&gapped), Err(Fault::Gap { number: 1 }));
        assert_eq!(Roll::new(1).add(&[0; 100]), Err(Fault::Altered));
    }
}
