//! The manifest: the authority on which logs a core has, and what is in their segments.
//!
//! A segment is a plain run of batches, and cannot show that it was shortened or lost. Whatever
//! the manifest vouches for was durable in the segments before the manifest said so. What came
//! later is in the journal.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use corewood_wire::{Offset, ProducerId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::LogId;
use crate::compaction::Cleaned;
use crate::error::Damage;
use crate::journal::Address;
use crate::layout::{Paths, is_component, within_root};
use crate::ledger::Recorded;
use crate::log::{Delta, Epochs, Last, LogState, Producer};
use crate::segment::Segment;
use crate::types::Generation;

#[derive(Debug, Default)]
pub(crate) struct Manifest {
    pub logs: BTreeMap<LogId, LogState>,
    /// The topic and partition of each deleted log whose directory may still exist.
    pub doomed: BTreeSet<(Arc<str>, i32)>,
    /// Where replay starts.
    pub journal_start: Address,
    /// The store was shut down in order, so there is nothing to replay.
    pub closed: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Change {
    Create {
        log: LogId,
        topic: Arc<str>,
    },
    Update {
        log: LogId,
        update: Update,
    },
    /// The log stays offline until it has been mended.
    Damaged {
        log: LogId,
        damage: StoredDamage,
    },
    /// The log is gone, and its directory is to be removed.
    Delete {
        log: LogId,
    },
    /// The directory of a deleted log has been removed.
    Purged {
        topic: Arc<str>,
        partition: i32,
    },
    Checkpoint {
        journal_start: Address,
    },
    /// Producers that last wrote before this time are forgotten.
    ExpireProducers {
        before: Timestamp,
    },
    Closed,
    /// The log's records before `start` are deleted.
    Trim {
        log: LogId,
        start: Offset,
    },
    Rewrite {
        log: LogId,
        rewrite: Rewrite,
    },
    /// The log ends with what is `kept` of one segment, which may be nothing.
    Truncate {
        log: LogId,
        kept: Segment,
    },
    Mended {
        log: LogId,
    },
    Shared {
        log: LogId,
    },
    /// All of the log is gone, and it goes on from `start`.
    Restart {
        log: LogId,
        start: Offset,
    },
    /// Follows each update of a log that has had a transaction.
    Transactions {
        log: LogId,
        delta: Delta,
    },
}

/// Damage whose file is named from the data directory, which may be moved and have any name.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StoredDamage(Damage);

impl From<&Damage> for StoredDamage {
    fn from(damage: &Damage) -> Self {
        Self(Damage {
            file: within_root(&damage.file),
            ..damage.clone()
        })
    }
}

/// One step of compaction, or of a repair.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Rewrite {
    /// The segments with a base offset in this range are gone.
    pub replaced: Range<Offset>,
    /// What is left of them, if anything. It may still be in its draft.
    pub segment: Option<Segment>,
    pub cleaned: Cleaned,
}

/// What has changed in one log.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Update {
    pub generation: Generation,
    pub start_offset: Offset,
    /// These take the place of the segment where the first of them starts, and of all after it.
    pub segments: Vec<Segment>,
    pub epochs: Epochs,
    pub producers: Vec<(ProducerId, Producer)>,
}

impl Manifest {
    /// Has the damage of a manifest that was just read name its files in the directory `paths`.
    pub(crate) fn locate_damage(&mut self, paths: &Paths) {
        for damage in self.logs.values_mut().filter_map(|it| it.damage.as_mut()) {
            let file = &mut Arc::make_mut(damage).file;
            *file = paths.root().join(within_root(file));
        }
    }
}

impl Recorded for Manifest {
    type Change = Change;

    fn apply(&mut self, change: Change) {
        match change {
            Change::Create { log, topic } => {
                self.logs.insert(log, LogState::new(topic));
            }
            Change::Update { log, update } => {
                if let Some(state) = self.logs.get_mut(&log) {
                    state.apply(update);
                    state.forget_dead_segments(Last::Keep);
                }
            }
            Change::Trim { log, start } => {
                if let Some(state) = self.logs.get_mut(&log) {
                    state.trim(start);
                    state.forget_dead_segments(Last::Keep);
                }
            }
            Change::Rewrite { log, rewrite } => {
                if let Some(state) = self.logs.get_mut(&log) {
                    state.rewrite(rewrite);
                }
            }
            Change::Truncate { log, kept } => {
                if let Some(state) = self.logs.get_mut(&log) {
                    state.truncate(kept);
                }
            }
            Change::Transactions { log, delta } => {
                if let Some(state) = self.logs.get_mut(&log) {
                    state.transactions.get_or_insert_default().apply(delta);
                }
            }
            Change::Mended { log } => {
                if let Some(state) = self.logs.get_mut(&log) {
                    state.damage = None;
                }
            }
            Change::Shared { log } => {
                if let Some(state) = self.logs.get_mut(&log) {
                    state.is_shared = true;
                }
            }
            Change::Restart { log, start } => {
                if let Some(state) = self.logs.get_mut(&log) {
                    *state = state.restarted(start);
                }
            }
            Change::Damaged { log, damage } => {
                if let Some(state) = self.logs.get_mut(&log) {
                    state.damage = Some(Arc::new(damage.0));
                }
            }
            Change::Delete { log } => {
                let deleted = self.logs.remove(&log);
                self.doomed
                    .extend(deleted.map(|state| (state.topic, log.partition)));
            }
            Change::Purged { topic, partition } => {
                self.doomed.remove(&(topic, partition));
            }
            Change::Checkpoint { journal_start } => self.journal_start = journal_start,
            Change::ExpireProducers { before } => {
                for state in self.logs.values_mut() {
                    state.producers.expire(before);
                }
            }
            Change::Closed => self.closed = true,
        }
    }

    fn snapshot(&self) -> Vec<Change> {
        let mut changes = Vec::new();
        for (topic, partition) in self.doomed.iter().cloned() {
            // Only the directory's name matters any more, so any id will do.
            let log = LogId {
                topic: corewood_wire::TopicId::NONE,
                partition,
            };
            changes.extend([Change::Create { log, topic }, Change::Delete { log }]);
        }
        for (&log, state) in &self.logs {
            let (topic, update) = (state.topic.clone(), state.whole_update());
            changes.extend([
                Change::Create { log, topic },
                Change::Update { log, update },
            ]);
            if state.cleaned.end.max(state.cleaned.learned_end) > Offset(0) {
                let rewrite = Rewrite {
                    replaced: Range::default(),
                    segment: None,
                    cleaned: state.cleaned.clone(),
                };
                changes.push(Change::Rewrite { log, rewrite });
            }
            let delta = state.transactions_since(Offset(0));
            changes.extend(delta.map(|delta| Change::Transactions { log, delta }));
            changes.extend(state.is_shared.then_some(Change::Shared { log }));
            let damage = state.damage.as_deref().map(StoredDamage::from);
            changes.extend(damage.map(|damage| Change::Damaged { log, damage }));
        }
        changes.push(Change::Checkpoint {
            journal_start: self.journal_start,
        });
        changes.extend(self.closed.then_some(Change::Closed));
        changes
    }

    fn is_possible(&self) -> bool {
        let topics = self.logs.values().map(|state| &state.topic);
        let mut topics = topics.chain(self.doomed.iter().map(|(topic, _)| topic));
        topics.all(|topic| is_component(topic))
            && self.logs.values().all(LogState::is_possible)
            && self.journal_start.is_possible()
    }
}
