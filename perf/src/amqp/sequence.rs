//! The bodies of messages. Each names its publisher and its place among those that this one sent to
//! its queue, so that a consumer can tell by itself that none is missing.

use std::collections::BTreeMap;

use super::fault::Fault;
use crate::text::Text;

/// The publisher and the number, of eight bytes each. Text fills the rest.
pub const LABEL_BYTES: usize = 16;

/// Makes the bodies of one publisher.
#[derive(Debug)]
pub struct Bodies(Vec<u8>);

impl Bodies {
    pub fn new(bytes: usize) -> Self {
        let mut body = vec![0; LABEL_BYTES];
        body[..8].copy_from_slice(&fastrand::u64(..).to_be_bytes());
        body.extend(Text::new().take(bytes - LABEL_BYTES));
        Self(body)
    }

    pub fn numbered(&mut self, number: u64) -> &[u8] {
        self.0[8..LABEL_BYTES].copy_from_slice(&number.to_be_bytes());
        &self.0
    }
}

/// Checks the bodies that come from any number of queues.
#[derive(Debug, Default)]
pub struct Sequences {
    /// By the queue's index and the publisher.
    next: BTreeMap<(usize, u64), u64>,
    /// As long as the longest so far. A shorter text is the beginning of a longer one.
    text: Vec<u8>,
}

impl Sequences {
    /// A publisher's first may have any number, as an earlier run may have taken some.
    pub fn check(&mut self, index: usize, queue: &str, body: &[u8]) -> Result<(), Fault> {
        let altered = || Fault::Altered {
            queue: queue.into(),
        };
        let (label, text) = body.split_first_chunk().ok_or_else(altered)?;
        if text.len() > self.text.len() {
            self.text = Text::new().take(text.len());
        }
        if !self.text.starts_with(text) {
            return Err(altered());
        }
        let label = u128::from_be_bytes(*label);
        let (publisher, found) = ((label >> 64) as u64, label as u64);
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
