//! Which messages a queue has at which offsets, in a few bytes however many they are.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use corewood_wire::Offset;

/// It does not depend on the order in which they are added, as acks come in any.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Digest {
    pub count: i64,
    hashes_sum: u64,
}

impl Digest {
    pub fn add(&mut self, offset: Offset, id: &str) {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((offset.0, id));
        self.hashes_sum = self.hashes_sum.wrapping_add(hash);
        self.count += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(messages: &[(i64, &str)]) -> Digest {
        let mut digest = Digest::default();
        for &(offset, id) in messages {
            digest.add(Offset(offset), id);
        }
        digest
    }

    #[test]
    fn only_the_order_of_adding_makes_no_difference() {
        let acknowledged = digest(&[(1, "b"), (0, "a")]);
        assert_eq!(acknowledged, digest(&[(0, "a"), (1, "b")]));
        assert_ne!(acknowledged, digest(&[(0, "b"), (1, "a")]));
        assert_ne!(acknowledged, digest(&[(0, "a"), (1, "a")]));
        assert_ne!(acknowledged, digest(&[(0, "a")]));
    }
}
