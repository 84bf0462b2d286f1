//! What readers and operators see of a log's transactions.

use std::collections::BTreeMap;
use std::ops::Range;

use corewood_wire::{Offset, Sequence, Timestamp};

use super::read::despite_cleaning;
use super::{Read, Store};
use crate::error::LogError;
use crate::log::Log;
use crate::{LogId, ProducerStatus, ReadLimit};

/// Whether a reader sees the records of transactions that are open or were aborted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    Uncommitted,
    Committed,
}

impl Store {
    /// The first offset whose transaction has no marker before `high_watermark`, or else that.
    pub fn stable_end(&self, id: LogId, high_watermark: Offset) -> Result<Offset, LogError> {
        self.with_log(id, |log| log.state.stable_end(high_watermark))
    }

    /// Lets the log forget the commits before `high_watermark`. It cannot be truncated to before
    /// them any more.
    pub fn finalize(&self, id: LogId, high_watermark: Offset) {
        let state = &mut *self.0.state.borrow_mut();
        let slot = state.logs.get_mut(&id);
        if let Some(transactions) = slot.and_then(|it| it.log.state.transactions.as_mut()) {
            transactions.finalize(high_watermark);
        }
    }

    /// As [`Self::read_records`], where `offsets` end at the high watermark.
    pub async fn read_isolated(
        &self,
        id: LogId,
        offsets: Range<Offset>,
        isolation: Isolation,
        limit: ReadLimit,
    ) -> Result<Read, LogError> {
        let (from, stable_end) = (offsets.start, self.stable_end(id, offsets.end)?);
        if isolation == Isolation::Uncommitted {
            let read = self.read_records(id, offsets, limit).await?;
            return Ok(Read { stable_end, ..read });
        }
        let purged_end = |log: &Log| {
            log.state
                .transactions
                .as_ref()
                .map(|_| log.state.purged_end())
        };
        let attempt = || async {
            let before = self.with_log(id, purged_end)?;
            let mut read = self.read_records(id, from..stable_end, limit).await?;
            // The batches may be from a file whose aborted transactions have been forgotten since.
            if before.is_some() && self.with_log(id, purged_end)? != before {
                return Err(LogError::Busy);
            }
            let aborted = |log: &Log| match read.next_offset > from {
                true => log.state.aborted(from..read.next_offset),
                false => Vec::new(),
            };
            read.aborted = Some(self.with_log(id, aborted)?);
            (read.bounds.end, read.stable_end) = (offsets.end, stable_end);
            Ok(read)
        };
        despite_cleaning(attempt).await
    }

    /// The offsets with which a retry of an idempotent batch could be answered.
    pub fn remembered_batches(&self, id: LogId) -> Result<Vec<Offset>, LogError> {
        self.with_log(id, |log| log.state.producers.remembered().collect())
    }

    /// The producers that the log remembers or that have a transaction open in it, in order.
    pub fn producers(&self, id: LogId) -> Result<Vec<ProducerStatus>, LogError> {
        self.with_log(id, |log| {
            let known = log.state.producers.statuses();
            let mut all = BTreeMap::from_iter(known.map(|it| (it.producer.id, it)));
            for open in log.state.transactions.iter().flat_map(|it| it.open()) {
                let status = all.entry(open.producer.id).or_insert(ProducerStatus {
                    producer: open.producer,
                    last_sequence: Sequence::NONE,
                    wrote_at: Timestamp::NONE,
                    open_since: None,
                });
                status.open_since = Some(open.first);
            }
            all.into_values().collect()
        })
    }
}
