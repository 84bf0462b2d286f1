//! Creating and deleting logs, and shutting a store down.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::state::Slot;
use super::{Store, checkpoint, commit};
use crate::LogId;
use crate::error::DiskError;
use crate::log::LogState;
use crate::manifest::Change;

const DIRECTORIES_IN_FLIGHT_MAX: usize = 16;

impl Store {
    /// Creates empty logs of the topic called `topic`, durably. They get files when they get data.
    ///
    /// An id is never used twice, and a log of the same name must have been deleted completely.
    pub async fn create_logs(&self, topic: &str, logs: &[LogId]) -> Result<(), DiskError> {
        let shared = &self.0;
        if logs.is_empty() {
            return Ok(());
        }
        let checks = stream::iter(logs).map(|&id| self.move_stray_aside(topic, id));
        let checks = checks.buffer_unordered(DIRECTORIES_IN_FLIGHT_MAX);
        checks.try_collect::<()>().await?;

        let topic = Arc::<str>::from(topic);
        let create = |&log| Change::Create {
            log,
            topic: topic.clone(),
        };
        shared
            .record(&logs.iter().map(create).collect::<Vec<_>>())
            .await?;
        for &id in logs {
            let slot = Slot::new(LogState::new(topic.clone()));
            let replaced = shared.state.borrow_mut().logs.insert(id, slot);
            assert!(replaced.is_none(), "{id:?} was created twice");
        }
        Ok(())
    }

    /// A directory that no manifest knows of is not ours to write into or to remove.
    async fn move_stray_aside(&self, topic: &str, id: LogId) -> Result<(), DiskError> {
        let (disk, paths) = (&self.0.disk, &self.0.paths);
        let (log, stray) = (paths.log(topic, id.partition), paths.stray(id));
        match disk.rename(log.directory(), &stray).await {
            Err(error) if error.is_not_found() => return Ok(()),
            outcome => outcome?,
        }
        let from = log.directory();
        tracing::warn!("{from:?} was in the way of a new partition, and is now {stray:?}");
        disk.sync_parent(&stray).await
    }

    /// Deletes those of `logs` that exist, with their files. A crash leaves each whole or gone.
    pub async fn delete_logs(&self, logs: &[LogId]) -> Result<(), DiskError> {
        let shared = &self.0;
        let no_checkpoint = shared.housekeeping.lock().await;
        let mut doomed = Vec::new();
        for &id in logs {
            if let Some(slot) = shared.state.borrow_mut().logs.get_mut(&id) {
                slot.closing = true;
                doomed.push((id, slot.log.state.topic.clone()));
            }
        }
        if doomed.is_empty() {
            return Ok(());
        }
        commit::issue_plan_now(shared);
        for (id, _) in &doomed {
            shared.until(|state| state.logs[id].is_at_rest()).await?;
        }
        let deletions = doomed.iter().map(|&(log, _)| Change::Delete { log });
        shared.record(&deletions.collect::<Vec<_>>()).await?;
        for (id, _) in &doomed {
            let state = &mut *shared.state.borrow_mut();
            let removed = state.logs.remove(id);
            state.producers -= removed.map_or(0, |slot| slot.log.state.producers.len());
        }
        let is_gone = |id| !shared.state.borrow().logs.contains_key(&id);
        shared.readers.borrow_mut().close_logs(is_gone);
        drop(no_checkpoint);

        let mut purges = Vec::new();
        for (LogId { partition, .. }, topic) in doomed {
            let paths = shared.paths.log(&topic, partition);
            shared.disk.remove_directory(paths.directory()).await?;
            purges.push(Change::Purged { topic, partition });
        }
        shared.vital(shared.disk.sync_directory(shared.paths.root()).await)?;
        shared.measurement_wanted.notify_one();
        shared.record(&purges).await
    }

    /// Finishes the appends that are under way, refuses further ones, and leaves the files so that
    /// the next start has nothing to replay.
    pub async fn close(&self) -> Result<(), DiskError> {
        let shared = &self.0;
        let is_idle = |state: &super::State| {
            state.queue.is_empty() && state.logs.values().all(|slot| slot.parked.is_empty())
        };
        shared.until(is_idle).await?;
        shared.state.borrow_mut().closed = true;
        self.checkpoint().await?;

        shared.update(|state, _| while checkpoint::evict_oldest(shared, state) {});
        let logs = Vec::from_iter(shared.state.borrow().logs.keys().copied());
        for id in logs {
            let is_at_rest =
                |state: &super::State| state.logs.get(&id).is_none_or(Slot::is_at_rest);
            shared.until(is_at_rest).await?;
        }
        shared.until(|state| !state.journal.is_priming()).await?;
        shared.record(&[Change::Closed]).await
    }
}
