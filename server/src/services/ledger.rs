//! Which offsets of a log a queue is done with, and what of that has yet to be stored. No I/O.
//!
//! An offset before `next` is done with unless it is **open**. So a ledger's size follows the number of
//! open messages, however far apart they are.

use std::collections::{BTreeMap, BTreeSet};

use corewood_wire::Offset;
use serde::{Deserialize, Serialize};

/// What has become of a ledger since its last change was stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Change<S> {
    next: Offset,
    /// `None` for one that was open, and is done with.
    pub messages: Vec<(Offset, Option<S>)>,
}

#[derive(Debug)]
pub(super) struct Ledger<T> {
    pub next: Offset,
    open: BTreeMap<Offset, T>,
    stored_next: Offset,
    /// Those before `stored_next` that have changed. All open ones after it have.
    unstored: BTreeSet<Offset>,
}

impl<T> Ledger<T> {
    pub(super) fn new(next: Offset) -> Self {
        Self {
            next,
            open: BTreeMap::new(),
            stored_next: next,
            unstored: BTreeSet::new(),
        }
    }

    pub(super) fn open(&self) -> &BTreeMap<Offset, T> {
        &self.open
    }

    /// All before this are done with.
    pub(super) fn start(&self) -> Offset {
        self.open.keys().next().copied().unwrap_or(self.next)
    }

    /// Has the next change include `offset`.
    pub(super) fn touch(&mut self, offset: Offset) {
        if offset < self.stored_next {
            self.unstored.insert(offset);
        }
    }

    /// Gives what was there.
    pub(super) fn set(&mut self, offset: Offset, new: Option<T>) -> Option<T> {
        self.touch(offset);
        match new {
            Some(new) => self.open.insert(offset, new),
            None => self.open.remove(&offset),
        }
    }

    /// For what is not stored of it, unless it is touched too.
    pub(super) fn get_mut(&mut self, offset: Offset) -> Option<&mut T> {
        self.open.get_mut(&offset)
    }

    /// What is to be stored, unless that is nothing. With `is_whole`, it needs no earlier change.
    pub(super) fn take_change<S>(
        &mut self,
        is_whole: bool,
        stored: impl Fn(&T) -> S,
    ) -> Option<Change<S>> {
        let (mut unstored, mut from) = (
            std::mem::take(&mut self.unstored),
            std::mem::replace(&mut self.stored_next, self.next),
        );
        if is_whole {
            (unstored, from) = (BTreeSet::new(), Offset(i64::MIN));
        }
        let old = unstored
            .into_iter()
            .map(|offset| (offset, self.open.get(&offset).map(&stored)));
        let messages = Vec::from_iter(
            old.chain(
                self.open
                    .range(from..)
                    .map(|(&offset, it)| (offset, Some(stored(it)))),
            ),
        );
        (from != self.next || !messages.is_empty()).then_some(Change {
            next: self.next,
            messages,
        })
    }

    /// Ends the taking in of a stored change, whose messages have been set.
    pub(super) fn conclude<S>(&mut self, change: &Change<S>) {
        (self.next, self.stored_next) = (change.next, change.next);
        self.unstored.clear();
    }
}
