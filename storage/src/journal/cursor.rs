//! How far the journal has got: what has been issued, what is durable and what may be reused.

use std::collections::VecDeque;

use super::{Address, Geometry, Marks};
use crate::LogId;
use crate::types::whole_blocks;

/// The addresses run `start <= settled <= durable <= end`, except that a checkpoint may take
/// `start` past groups that are not settled yet.
#[derive(Debug)]
pub(crate) struct Cursor {
    geometry: Geometry,
    /// Space before this address may be used again.
    start: Address,
    /// The last durable group. It is never overwritten, even if a checkpoint has passed it.
    witness: Address,
    /// Where the next group goes.
    end: Address,
    marks: Marks,
    /// The groups from `marks.settled` to `end`.
    unsettled: VecDeque<Group>,
    writes_in_flight: usize,
    /// The end of the zeros that this run has written ahead of its groups, or is writing.
    primed: Address,
    /// The start of those that it is writing. No group may reach into them.
    priming: Option<Address>,
}

#[derive(Debug)]
struct Group {
    address: Address,
    end: Address,
    written: bool,
    /// Batches that are on their way straight to their segments.
    bypassing: usize,
    /// The logs to tell when this group and all before it have been written.
    logs: Vec<LogId>,
}

impl Cursor {
    pub(crate) fn new(geometry: Geometry) -> Self {
        Self {
            geometry,
            start: Address::FIRST,
            witness: Address::default(),
            end: Address::FIRST,
            marks: Marks {
                durable: Address::FIRST,
                settled: Address::FIRST,
                manifest_sequence: 0,
            },
            unsettled: VecDeque::new(),
            writes_in_flight: 0,
            primed: Address::FIRST,
            priming: None,
        }
    }

    pub(crate) fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    pub(crate) fn end(&self) -> Address {
        self.end
    }

    pub(crate) fn marks(&self) -> Marks {
        self.marks
    }

    /// The oldest group whose writes have not all completed.
    pub(crate) fn oldest_unsettled(&self) -> Option<Address> {
        self.unsettled.front().map(|group| group.address)
    }

    pub(crate) fn writes_in_flight(&self) -> usize {
        self.writes_in_flight
    }

    /// Whether the group at `address` is durable, along with all before it.
    pub(crate) fn is_durable(&self, address: Address) -> bool {
        address < self.marks.durable
    }

    /// The bytes that a crash would have to replay.
    pub(crate) fn used_bytes(&self) -> usize {
        self.end.since(self.start)
    }

    /// The size of the largest group that may be issued now.
    pub(crate) fn room_bytes(&self) -> usize {
        let free = self.geometry.capacity() - self.end.since(self.start.min(self.witness));
        let clear = self.priming.map_or(free, |start| start.since(self.end));
        free.min(clear).min(self.geometry.group_bytes_max())
    }

    /// Takes a stretch ahead of the groups to fill with zeros, if one is due.
    ///
    /// The first write to a reserved block also has to change the file's metadata, durably. Zeros
    /// pay that once for many small groups. They are written only on a run's first lap, when all
    /// that lies ahead is an earlier run's, and they leave room for the largest group.
    pub(crate) fn begin_priming(&mut self) -> Option<(Address, usize)> {
        let lead = self.geometry.group_bytes_max();
        let start = self.primed.max(self.end.after(lead));
        let bytes = whole_blocks(lead / 4);
        let is_first_lap = start.after(bytes).since(Address::default()) <= self.geometry.capacity();
        if self.priming.is_some() || start.since(self.end) >= 2 * lead || !is_first_lap {
            return None;
        }
        (self.priming, self.primed) = (Some(start), start.after(bytes));
        Some((start, bytes))
    }

    pub(crate) fn is_priming(&self) -> bool {
        self.priming.is_some()
    }

    pub(crate) fn end_priming(&mut self) {
        self.priming = None;
    }

    /// Takes the next `bytes` for a group that is about to be written.
    pub(crate) fn issue(&mut self, bytes: usize, bypassing: usize, logs: Vec<LogId>) {
        assert!(bytes <= self.room_bytes(), "a group overran the journal");
        let address = self.end;
        self.end = address.after(bytes);
        self.writes_in_flight += 1;
        self.unsettled.push_back(Group {
            address,
            end: self.end,
            written: false,
            bypassing,
            logs,
        });
    }

    /// Notes that a group has been written, and gives the logs of those that this makes durable.
    pub(crate) fn written(&mut self, address: Address) -> Vec<LogId> {
        self.group(address).written = true;
        self.writes_in_flight -= 1;
        let mut logs = Vec::new();
        for group in self.unsettled.iter_mut().take_while(|group| group.written) {
            (self.witness, self.marks.durable) = (group.address, group.end);
            logs.append(&mut group.logs);
        }
        self.settle();
        logs
    }

    /// Notes that a batch whose record is in the group at `address` has reached its segment.
    pub(crate) fn bypassed(&mut self, address: Address) {
        self.group(address).bypassing -= 1;
        self.settle();
    }

    pub(crate) fn manifest_written(&mut self, sequence: u64) {
        self.marks.manifest_sequence = sequence;
    }

    /// Allows the space before `address` to be used again. A checkpoint must say so durably first.
    pub(crate) fn release(&mut self, address: Address) {
        assert!(self.start <= address && address <= self.marks.durable);
        self.start = address;
    }

    fn group(&mut self, address: Address) -> &mut Group {
        let found = self
            .unsettled
            .binary_search_by_key(&address, |group| group.address);
        &mut self.unsettled[found.expect("a group stays until all of it is complete")]
    }

    fn settle(&mut self) {
        while let Some(group) = self.unsettled.front()
            && group.written
            && group.bypassing == 0
        {
            self.marks.settled = group.end;
            self.unsettled.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use corewood_wire::TopicId;

    use super::*;
    use crate::types::BLOCK_BYTES;

    fn log(partition: i32) -> LogId {
        let topic = TopicId([1; 16]);
        LogId { topic, partition }
    }

    #[test]
    fn marks_advance_only_over_a_complete_prefix() {
        let mut cursor = Cursor::new(Geometry {
            salt: 1,
            core: 0,
            capacity: 16 * BLOCK_BYTES,
        });
        let [first, second, third] = [1, 2, 3].map(|blocks| Address(blocks * BLOCK_BYTES as u64));
        cursor.issue(BLOCK_BYTES, 1, vec![log(0)]);
        cursor.issue(BLOCK_BYTES, 0, vec![log(1)]);

        assert_eq!(cursor.written(second), []);
        assert!(!cursor.is_durable(second));

        assert_eq!(cursor.written(first), [log(0), log(1)]);
        assert_eq!(cursor.marks().durable, third);
        assert_eq!(cursor.marks().settled, first);

        cursor.bypassed(first);
        assert_eq!(cursor.marks().settled, third);
    }

    #[test]
    fn zeros_stay_ahead_of_the_groups_and_within_the_first_lap() {
        let capacity = 64 * BLOCK_BYTES;
        let mut cursor = Cursor::new(Geometry {
            salt: 1,
            core: 0,
            capacity,
        });
        let mut stretches = 0;
        while cursor.end() < Address(3 * capacity as u64) {
            let room = cursor.room_bytes();
            if room == 0 {
                assert!(cursor.is_priming());
                cursor.end_priming();
            } else if let Some((start, bytes)) = cursor.begin_priming() {
                assert!(cursor.end().after(room) <= start);
                assert!(start.after(bytes) <= Address(capacity as u64));
                assert_eq!(cursor.room_bytes(), room);
                stretches += 1;
            } else {
                let address = cursor.end();
                cursor.issue(BLOCK_BYTES, 0, Vec::new());
                assert!(cursor.priming.is_none_or(|start| cursor.end() <= start));
                cursor.written(address);
                cursor.release(cursor.end());
            }
        }
        assert!(stretches > 1);
    }
}
