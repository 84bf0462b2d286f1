//! Times batches from the producer to the consumers.
//!
//! Every batch is the same, so only its ack says which request a batch at some offset came from. A
//! consumer may have the batch before the producer has the ack.

use std::collections::HashMap;
use std::time::Instant;

use corewood_wire::Offset;

use crate::report::Latencies;

/// A partition, and the base offset of a batch in it.
pub type Place = (i32, Offset);

#[derive(Debug)]
pub struct Journeys {
    consumers: usize,
    /// As many as the slowest consumer is behind.
    open: HashMap<Place, Journey>,
    pub latencies: Latencies,
}

#[derive(Debug, Default)]
struct Journey {
    due: Option<Instant>,
    arrivals: Vec<Instant>,
}

impl Journeys {
    pub fn new(consumers: usize) -> Self {
        Self {
            consumers,
            open: HashMap::new(),
            latencies: Latencies::new(),
        }
    }

    pub fn acknowledged(&mut self, place: Place, due: Instant) {
        self.note(place, |journey| journey.due = Some(due));
    }

    pub fn arrived(&mut self, place: Place, now: Instant) {
        self.note(place, |journey| journey.arrivals.push(now));
    }

    fn note(&mut self, place: Place, change: impl FnOnce(&mut Journey)) {
        let journey = self.open.entry(place).or_default();
        change(journey);
        if let Some(due) = journey.due
            && journey.arrivals.len() == self.consumers
        {
            for &arrival in &journey.arrivals {
                self.latencies.record(arrival - due);
            }
            self.open.remove(&place);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn each_consumer_is_timed_whether_it_or_the_ack_comes_first() {
        let due = Instant::now();
        let after = |milliseconds| due + Duration::from_millis(milliseconds);
        let mut journeys = Journeys::new(2);
        journeys.arrived((0, Offset(5)), after(10));
        journeys.acknowledged((1, Offset(5)), after(5));
        journeys.acknowledged((0, Offset(5)), due);
        assert!(journeys.latencies.percentiles().is_none());

        journeys.arrived((0, Offset(5)), after(30));
        let found = journeys.latencies.percentiles().unwrap();
        assert_eq!((found.p50.round(), found.max.round()), (10.0, 30.0));
        assert_eq!(journeys.open.len(), 1);
    }
}
