//! The memory that the stations of a core share.

use std::cell::Cell;
use std::rc::Rc;

const OVERDRAFT_BYTES: usize = 4 << 20;
/// Each user may have this much however far others have overdrawn, while all of those together are within an eighth.
const PITTANCE_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct Memory {
    pub capacity: usize,
    pub used: Cell<usize>,
    /// The part of that which is within each user's pittance.
    pittances: Cell<usize>,
}

/// What one user has of it, until this is dropped.
#[derive(Debug)]
pub(crate) struct Share {
    memory: Rc<Memory>,
    bytes: usize,
}

impl Memory {
    pub(super) fn new(capacity: usize) -> Rc<Self> {
        Rc::new(Self {
            capacity,
            used: Cell::new(0),
            pittances: Cell::new(0),
        })
    }

    pub(super) fn share(self: &Rc<Self>) -> Share {
        Share {
            memory: self.clone(),
            bytes: 0,
        }
    }
}

impl Share {
    /// It may have half of what the others leave, so that none keeps another from starting.
    pub(crate) fn has_room(&self, bytes: usize) -> bool {
        let spare = self.memory.capacity.saturating_sub(self.memory.used.get());
        (bytes <= spare && (self.bytes == 0 || self.bytes + bytes <= spare - bytes))
            || (self.bytes + bytes <= PITTANCE_BYTES
                && self.memory.pittances.get() + bytes <= self.memory.capacity / 8)
    }

    /// Whether what has to go on at any rate has taken as much beyond the limit as it may.
    pub(super) fn is_overdrawn(&self) -> bool {
        self.memory.used.get() > self.memory.capacity + OVERDRAFT_BYTES
    }

    pub(crate) fn add(&mut self, bytes: usize) {
        self.resize(self.bytes + bytes);
    }

    pub(crate) fn remove(&mut self, bytes: usize) {
        self.resize(self.bytes - bytes);
    }

    fn resize(&mut self, new: usize) {
        let old = std::mem::replace(&mut self.bytes, new);
        self.memory.used.update(|it| it - old + new);
        self.memory
            .pittances
            .update(|it| it - old.min(PITTANCE_BYTES) + new.min(PITTANCE_BYTES));
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.remove(self.bytes);
    }
}
