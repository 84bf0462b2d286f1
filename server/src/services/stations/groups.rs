//! Which consumer has each group of messages. No I/O.
//!
//! Groups share 65,536 buckets, which bounds their memory. All groups of a bucket go to one consumer.

use std::collections::BTreeMap;

use super::consumers::Key;
use super::memory::Share;

const BUCKET_BYTES: usize = 64;

#[derive(Debug)]
struct Bucket {
    owner: Key,
    /// Its group, for as long as it has had only one.
    sole: Option<u32>,
}

#[derive(Debug)]
pub(super) struct Groups {
    buckets: BTreeMap<u16, Bucket>,
    share: Share,
}

impl Groups {
    pub(super) fn new(share: Share) -> Self {
        Self {
            buckets: BTreeMap::new(),
            share,
        }
    }

    pub(super) fn count(&self) -> usize {
        self.buckets.len()
    }

    pub(super) fn owner(&self, group: u32) -> Option<Key> {
        self.buckets.get(&(group as u16)).map(|it| it.owner)
    }

    pub(super) fn assign(&mut self, group: u32, owner: Key) {
        let bucket = self.buckets.entry(group as u16).or_insert_with(|| {
            self.share.add(BUCKET_BYTES);
            Bucket {
                sole: Some(group),
                owner,
            }
        });
        *bucket = Bucket {
            sole: bucket.sole.filter(|it| *it == group),
            owner,
        };
    }

    /// Gives whether that has freed its bucket. One that another group has used stays with its consumer.
    pub(super) fn end(&mut self, group: u32) -> bool {
        let is_sole = self
            .buckets
            .get(&(group as u16))
            .is_some_and(|it| it.sole == Some(group));
        if is_sole {
            self.buckets.remove(&(group as u16));
            self.share.remove(BUCKET_BYTES);
        }
        is_sole
    }

    /// Gives whether `owner` had any.
    pub(super) fn end_all_of(&mut self, owner: Key) -> bool {
        let count = self.count();
        self.buckets.retain(|_, it| it.owner != owner);
        self.share.remove(BUCKET_BYTES * (count - self.count()));
        self.count() < count
    }
}

#[cfg(test)]
mod tests {
    use super::super::memory::Memory;
    use super::super::orders::{ConsumerId, LineId};
    use super::*;
    use crate::runtime::CoreId;

    #[test]
    fn the_end_of_a_group_does_not_move_another_of_its_bucket() {
        let (memory, owner) = (Memory::new(1 << 20), (LineId(CoreId(0), 1), ConsumerId(1)));
        let (mut groups, [first, neighbour, apart]) =
            (Groups::new(memory.share()), [7, 0x1_0007, 8]);
        for group in [first, neighbour, apart] {
            groups.assign(group, owner);
        }
        assert_eq!([groups.end(first), groups.end(apart)], [false, true]);
        assert_eq!(
            [groups.owner(neighbour), groups.owner(apart)],
            [Some(owner), None]
        );
        assert!(groups.end_all_of(owner));
        assert_eq!((groups.owner(neighbour), memory.used.get()), (None, 0));
    }
}
