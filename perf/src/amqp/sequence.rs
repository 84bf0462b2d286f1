//! Checks that each publisher's messages come in order, with none missing.

use std::collections::BTreeMap;

use super::fault::Fault;
use crate::label::Labels;

/// Checks the bodies that come from any number of queues.
#[derive(Debug, Default)]
pub struct Sequences {
    /// By the queue's index and the publisher.
    next: BTreeMap<(usize, u64), u64>,
    labels: Labels,
}

impl Sequences {
    /// A publisher's first may have any number, as an earlier run may have taken some.
    pub fn check(&mut self, index: usize, queue: &str, body: &[u8]) -> Result<(), Fault> {
        let altered = || Fault::Altered {
            queue: queue.into(),
        };
        let (publisher, found) = self.labels.read(body).ok_or_else(altered)?;
        let next = self.next.entry((index, publisher)).or_insert(found);
        if found != *next {
            return Err(Fault::Discontinuity {
                queue: queue.into(),
                expected: *next,
                found,
            });
        }
        *next = found.wrapping_add(1);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::label::{Bodies, LABEL_BYTES};

    #[test]
    fn each_publisher_counts_up_by_itself_in_each_queue() {
        let (mut short, mut long) = (Bodies::new(LABEL_BYTES), Bodies::new(100));
        let mut sequences = Sequences::default();
        let mut passes = |queue, body: &[u8]| sequences.check(queue, "q", body).is_ok();
        assert!(passes(0, short.numbered(5)) && passes(0, long.numbered(0)));
        assert!(passes(1, short.numbered(0)) && passes(0, short.numbered(6)));
        assert!(!passes(0, short.numbered(6)) && !passes(0, short.numbered(8)));
        assert!(!passes(0, b"foreign") && !passes(0, &[0; 100]));
    }
}
