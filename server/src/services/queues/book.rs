//! The cursors of all queues in one partition, and the notes that store them. No I/O.
//!
//! A cursor changes in memory first. Nobody is told that an acknowledgement has been taken until the
//! notes that were next taken are committed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use corewood_wire::Offset;
use serde::{Deserialize, Serialize};

use super::cursor::{Change, Cursor};
use crate::services::sides::{Notebook, Outcome, SideLog};

/// What a cursor takes in memory beside its name, and each of its open messages.
pub(super) const CURSOR_BYTES: usize = 1024;
pub(super) const OPEN_BYTES: usize = 192;

/// These are stored, so their fields never change and new ones go at the end.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Note {
    /// A snapshot begins so.
    ForgetAll,
    Forget(Arc<str>),
    Change(Arc<str>, Change),
}

#[derive(Debug, Default)]
pub(super) struct Book {
    cursors: BTreeMap<Arc<str>, Cursor>,
    /// The queues whose cursors may differ from what is stored.
    touched: BTreeSet<Arc<str>>,
    /// Those among them whose stored cursor no longer counts at all.
    replaced: BTreeSet<Arc<str>>,
    bytes: usize,
}

fn bytes(queue: &str, cursor: &Cursor) -> usize {
    CURSOR_BYTES + queue.len() + OPEN_BYTES * cursor.open_count()
}

impl Book {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn get(&self, queue: &str) -> Option<&Cursor> {
        self.cursors.get(queue)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Arc<str>, &Cursor)> {
        self.cursors.iter()
    }

    pub(super) fn change<T>(
        &mut self,
        queue: &Arc<str>,
        change: impl FnOnce(&mut Cursor) -> T,
    ) -> Option<T> {
        let cursor = self.cursors.get_mut(queue)?;
        self.bytes -= bytes(queue, cursor);
        let outcome = change(cursor);
        self.bytes += bytes(queue, cursor);
        self.touched.insert(queue.clone());
        Some(outcome)
    }

    /// Has `queue` begin afresh at `next`, or with `None` have no cursor here.
    pub(super) fn replace(&mut self, queue: &Arc<str>, next: Option<Offset>) {
        self.bytes -= self
            .cursors
            .remove(queue)
            .map_or(0, |old| bytes(queue, &old));
        if let Some(cursor) = next.map(Cursor::new) {
            self.bytes += bytes(queue, &cursor);
            self.cursors.insert(queue.clone(), cursor);
        }
        self.touched.insert(queue.clone());
        self.replaced.insert(queue.clone());
    }

    /// What has to be stored, on one page, to bring the log up to date.
    pub(super) fn take_notes(&mut self, as_snapshot: bool) -> Vec<Note> {
        let (mut touched, replaced) = (
            std::mem::take(&mut self.touched),
            std::mem::take(&mut self.replaced),
        );
        let mut notes = Vec::from_iter(replaced.iter().cloned().map(Note::Forget));
        if as_snapshot {
            (notes, touched) = (
                vec![Note::ForgetAll],
                self.cursors.keys().cloned().collect(),
            );
        }
        for queue in touched {
            let is_whole = as_snapshot || replaced.contains(&queue);
            let change = self
                .cursors
                .get_mut(&queue)
                .and_then(|it| it.take_change(is_whole));
            notes.extend(change.map(|change| Note::Change(queue, change)));
        }
        notes
    }

    pub(super) fn apply(&mut self, note: Note) {
        match note {
            Note::ForgetAll => *self = Self::default(),
            Note::Forget(queue) => self.replace(&queue, None),
            Note::Change(queue, change) => {
                if self.get(&queue).is_none() {
                    self.replace(&queue, Some(Offset(0)));
                }
                self.change(&queue, |cursor| cursor.apply(change));
            }
        }
        self.touched.clear();
        self.replaced.clear();
    }
}

/// Stores what [`Book::take_notes`] has given.
pub(super) async fn store<L: SideLog>(notebook: &Notebook<L>, notes: Vec<Note>) -> Outcome {
    match notes.first() {
        None => {}
        Some(Note::ForgetAll) => notebook
            .log
            .spend(notebook.write_snapshot(&notes).await?.offset),
        Some(_) => _ = notebook.write([notes]).await?,
    }
    Ok(())
}
