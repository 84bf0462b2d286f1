//! What a log needs to be one of several replicas.

use corewood_wire::{LeaderEpoch, Offset};

use super::state::Slot;
use super::{Store, commit};
use crate::error::{DiskError, LogError};
use crate::manifest::Change;
use crate::{LogId, quarantine};

/// How far a log's batches have come. None is lower than the one before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Ends {
    pub start: Offset,
    pub durable: Offset,
    /// These are being written, and can be read.
    pub issued: Offset,
    /// These have their offsets.
    pub placed: Offset,
}

impl Store {
    pub fn ends(&self, id: LogId) -> Result<Ends, LogError> {
        self.with_log(id, |log| Ends {
            start: log.state.start_offset,
            durable: log.durable_end,
            issued: log.issued_end(),
            placed: log.state.end_offset(),
        })
    }

    /// The first offset of each leader epoch in the log.
    pub fn epochs(&self, id: LogId) -> Result<Vec<(LeaderEpoch, Offset)>, LogError> {
        self.with_log(id, |log| log.state.epochs.starts().to_vec())
    }

    /// Has `listener` told of a log's new [`Ends::issued`] as soon as the write has begun, so that
    /// other replicas can write at the same time. It must not call the store, which has only one.
    pub fn on_issue(&self, listener: impl Fn(LogId, Offset) + 'static) {
        let first = self.0.on_issue.set(Box::new(listener));
        assert!(first.is_ok(), "the store has a listener");
    }

    /// Names the oldest commit that the disk has not finished. It fails if the store is offline.
    pub fn oldest_commit(&self) -> Result<Option<u64>, DiskError> {
        let state = self.0.state.borrow();
        state.check_online()?;
        Ok(state.journal.oldest_unsettled().map(|it| it.number()))
    }

    /// Records that other nodes have these logs too, which the repair tool has to know.
    pub async fn share(&self, logs: &[LogId]) -> Result<(), DiskError> {
        let is_news = |id: &&LogId| {
            let state = self.0.state.borrow();
            let slot = state.logs.get(id);
            slot.is_some_and(|slot| !slot.log.state.is_shared)
        };
        let logs = Vec::from_iter(logs.iter().filter(is_news).copied());
        if logs.is_empty() {
            return Ok(());
        }
        let changes = Vec::from_iter(logs.iter().map(|&log| Change::Shared { log }));
        self.0.record(&changes).await?;
        for id in logs {
            if let Some(slot) = self.0.state.borrow_mut().logs.get_mut(&id) {
                slot.log.state.is_shared = true;
            }
        }
        Ok(())
    }

    /// Discards all of the log, durably, and begins it afresh at `start`. If it was offline it is
    /// not any more, and the segment that was damaged goes to the quarantine. Appends that have no
    /// offset yet are refused.
    pub async fn restart(&self, id: LogId, start: Offset) -> Result<(), LogError> {
        let shared = &self.0;
        let _no_checkpoint = shared.hold_files().await?;
        let paths = shared.log_paths(id)?;
        shared.state.borrow_mut().busy_slot(id).closing = true;
        commit::issue_plan_now(shared);
        shared.until(|state| state.logs[&id].is_at_rest()).await?;
        shared.record(&[Change::Restart { log: id, start }]).await?;
        shared.readers.borrow_mut().close_logs(|log| log == id);

        let damage = shared.state.borrow().logs[&id].log.state.damage.clone();
        let remove = async {
            if let Some(damage) = damage.filter(|it| it.file.parent() == Some(paths.directory())) {
                match quarantine::take(&shared.disk, &shared.paths, shared.run, &damage.file).await
                {
                    Err(error) if error.is_not_found() => {}
                    outcome => outcome?,
                }
            }
            shared.disk.remove_directory(paths.directory()).await?;
            shared.disk.sync_directory(shared.paths.root()).await
        };
        shared.vital(remove.await)?;
        shared.measurement_wanted.notify_one();

        shared.update(|state, answers| {
            let waiting = state.queue.withdraw(id).into_iter();
            answers.extend(waiting.map(|request| (request.done, Err(LogError::Busy))));
            state.memory.forget(id);
            let slot = state.busy_slot(id);
            let old = std::mem::replace(slot, Slot::new(slot.log.state.restarted(start)));
            state.producers -= old.log.state.producers.len();
        });
        shared.commit_wanted.notify_one();
        Ok(())
    }
}
