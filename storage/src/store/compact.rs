//! Carrying out a compaction pass.
//!
//! Each group of segments is rewritten into a draft. Once that is durable the manifest names it,
//! which is the one step that decides; then it is renamed, and its sources are removed. Recovery
//! finishes that, or removes a draft that the manifest never named.

use std::ops::Range;

use corewood_wire::batch::{Batch, BatchError};
use corewood_wire::{Offset, Timestamp};

use super::{OPENINGS_IN_FLIGHT, Shared, Store, trim};
use crate::compaction::{Cleaned, Fates, Pass, Sieve};
use crate::disk::{Access, IfMissing};
use crate::draft::Draft;
use crate::error::LogError;
use crate::manifest::{Change, Rewrite};
use crate::scan::Verifier;
use crate::segment::Segment;
use crate::types::Generation;
use crate::{Compaction, LogId};

/// How much is read and sifted between two pauses.
const STEP_BYTES: usize = 256 << 10;

impl Store {
    /// Compacts the log if `policy` says that it is due, and gives whether it did. `pause` is
    /// awaited after each small step, and sets the pace.
    ///
    /// One log of a store is compacted at a time: while another is, this does nothing.
    pub async fn compact(
        &self,
        id: LogId,
        policy: &Compaction,
        now: Timestamp,
        pause: impl AsyncFnMut(),
    ) -> Result<bool, LogError> {
        let shared = &*self.0;
        let Ok(_alone) = shared.compacting.try_lock() else {
            return Ok(false);
        };
        let Some((pass, compactor)) = Compactor::plan(shared, id, policy, now, pause) else {
            return Ok(false);
        };
        match Box::pin(compactor.run(&pass, policy)).await {
            // The log, or a segment of the pass, has been deleted or truncated meanwhile.
            Err(LogError::Unknown | LogError::Busy) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }
}

struct Compactor<'a, P> {
    shared: &'a Shared,
    id: LogId,
    generation: Generation,
    now: Timestamp,
    pause: P,
    /// Absent while a helper thread has it.
    sieve: Option<Box<Sieve>>,
    cleaned: Cleaned,
    tombstones_expired_before: Offset,
}

impl<'a, P: AsyncFnMut()> Compactor<'a, P> {
    fn plan(
        shared: &'a Shared,
        id: LogId,
        policy: &Compaction,
        now: Timestamp,
        pause: P,
    ) -> Option<(Pass, Self)> {
        let state = shared.state.borrow();
        let log = state.usable_log(id).ok()?;
        let (start, cleaned) = (log.state.start_offset, &log.state.cleaned);
        // Only a record that has been committed may replace another.
        let policy = Compaction {
            final_end: log.state.stable_end(policy.final_end),
            ..*policy
        };
        let pass = policy.plan(log.vouched_segments(), start, cleaned, now)?;
        let expired = cleaned.tombstones_expired_before(policy.tombstone_age, now);
        let expired = expired.unwrap_or_default();
        let last_batches = log.state.producers.last_batches().collect();
        let fates = Fates::new(&log.state.aborted(start..pass.until));
        let sieve = Sieve::new(&pass, start, expired, last_batches, fates, &shared.config);
        let compactor = Self {
            sieve: Some(Box::new(sieve)),
            generation: log.state.generation,
            cleaned: cleaned.clone(),
            tombstones_expired_before: expired,
            shared,
            id,
            now,
            pause,
        };
        Some((pass, compactor))
    }

    fn sieve(&mut self) -> &mut Sieve {
        self.sieve.as_mut().expect("each step gives it back")
    }

    async fn run(mut self, pass: &Pass, policy: &Compaction) -> Result<(), LogError> {
        for segment in pass.segments.iter().filter(|it| it.end_offset > pass.from) {
            if segment.base_offset < self.sieve().until() {
                self.learn(segment).await?;
            }
        }
        let until = self.sieve().until();
        self.cleaned.learned_end = self.cleaned.learned_end.max(until);
        let reached = pass.segments.partition_point(|it| it.base_offset < until);
        let (mut segments, beyond) = pass.segments.split_at(reached);
        while let Some(group) = policy.take_group(&mut segments) {
            let next = segments.first().or(beyond.first());
            let end = next.map_or(pass.until, |next| next.base_offset);
            self.rewrite(group, group[0].base_offset..end).await?;
        }
        Ok(())
    }

    async fn learn(&mut self, segment: &Segment) -> Result<(), LogError> {
        let mut source = self.open(segment).await?;
        let learn = |sieve: &mut Sieve, batch: Batch<'_>, _: &mut Vec<u8>| sieve.learn(batch);
        while source.reached() < self.sieve().until()
            && self.step(segment, &mut source, learn).await?.is_some()
        {}
        Ok(())
    }

    async fn rewrite(&mut self, group: &[Segment], span: Range<Offset>) -> Result<(), LogError> {
        let (shared, id) = (self.shared, self.id);
        let log_stays = shared.hold_files().await?;
        let mut draft = Draft::create(&shared.disk, shared.log_paths(id)?, &group[0]).await?;
        drop(log_stays);
        if let Err(error) = self.fill(&mut draft, group).await {
            self.discard(draft).await;
            return Err(error);
        }
        let end = span.end.min(self.sieve().until());
        let has_tombstones = self.sieve().take_new_tombstones();
        let cleared = self.tombstones_expired_before.min(end);
        self.cleaned.forget_tombstones_before(cleared);
        self.cleaned.advance(end, has_tombstones, self.now);
        let rewrite = Rewrite {
            replaced: span,
            segment: draft.segment(),
            cleaned: self.cleaned.clone(),
        };
        let outcome = self.install(&draft, group, rewrite).await;
        if matches!(outcome, Err(LogError::Busy)) {
            self.discard(draft).await;
        }
        outcome
    }

    /// If this fails, the next draft or the next start removes the file.
    async fn discard(&self, draft: Draft) {
        if let Ok(_log_stays) = self.shared.hold_files().await
            && self.shared.log_paths(self.id).is_ok()
        {
            let _ = draft.remove().await;
        }
    }

    async fn fill(&mut self, draft: &mut Draft, group: &[Segment]) -> Result<(), LogError> {
        for segment in group {
            let mut source = self.open(segment).await?;
            while let Some(kept) = self.step(segment, &mut source, Sieve::sift).await? {
                if !self
                    .shared
                    .state
                    .borrow_mut()
                    .allowance
                    .spend(kept.len(), false)
                {
                    return Err(LogError::DiskFull);
                }
                draft.push(&kept).await?;
            }
        }
        Ok(draft.finish().await?)
    }

    async fn open(&self, segment: &Segment) -> Result<Verifier, LogError> {
        let file = self
            .shared
            .open_segment(self.id, segment, Access::Read)
            .await?;
        Ok(Verifier::new(&self.shared.disk, &file, segment, STEP_BYTES))
    }

    /// Applies `work` to the next batches of `source`, on a helper thread, and gives its output.
    async fn step(
        &mut self,
        segment: &Segment,
        source: &mut Verifier,
        work: fn(&mut Sieve, Batch<'_>, &mut Vec<u8>) -> Result<(), BatchError>,
    ) -> Result<Option<Vec<u8>>, LogError> {
        let batches = source.take(STEP_BYTES).await;
        let batches = self.shared.scanned(self.id, segment, batches).await?;
        if batches.is_empty() {
            return Ok(None);
        }
        let mut sieve = self.sieve.take().expect("each step gives it back");
        let worked = self.shared.disk.off_core(move || {
            let mut output = Vec::new();
            let mut batches = batches.iter().map(|bytes| Batch::parse(bytes));
            let outcome = batches.try_for_each(|batch| work(&mut sieve, batch?, &mut output));
            (sieve, outcome.map(|()| output))
        });
        let (sieve, output) = worked.await;
        self.sieve = Some(sieve);
        (self.pause)().await;
        output.map(Some).map_err(LogError::Unreadable)
    }

    async fn install(
        &self,
        draft: &Draft,
        group: &[Segment],
        rewrite: Rewrite,
    ) -> Result<(), LogError> {
        let (shared, id) = (self.shared, self.id);
        let files_stay = shared.hold_files().await?;
        shared.check_current(id, &group[0])?;
        if shared.state.borrow().usable_log(id)?.state.generation != self.generation {
            return Err(LogError::Busy);
        }
        let change = Change::Rewrite {
            log: id,
            rewrite: rewrite.clone(),
        };
        shared.record(&[change]).await?;

        // The name and what the log knows of it change together, as far as any reader can tell.
        let no_openings = shared.openings.acquire_many(OPENINGS_IN_FLIGHT as u32);
        let no_openings = no_openings.await;
        let is_empty = rewrite.segment.is_none();
        // It is held open for the reason that a swept segment is.
        let replaced = shared.log_paths(id)?.segment(group[0].base_offset);
        let replaced = shared
            .disk
            .open(&replaced, Access::Read, IfMissing::Fail)
            .await;
        let moved = match is_empty {
            true => draft.remove().await,
            false => draft.move_into_place(id).await,
        };
        shared.state.borrow_mut().busy_slot(id).in_doubt = moved.clone().err();
        shared.vital(moved)?;
        shared.state.borrow_mut().busy_slot(id).log.rewrite(rewrite);
        shared
            .readers
            .borrow_mut()
            .close_segment(id, group[0].base_offset);
        drop((no_openings, files_stay));
        shared.disk.off_core(move || drop(replaced)).await;

        for source in &group[usize::from(!is_empty)..] {
            let log_stays = shared.hold_files().await?;
            let paths = shared.log_paths(id)?;
            let removed = trim::remove_segment(shared, id, &paths, source.base_offset).await?;
            drop(log_stays);
            shared.disk.off_core(move || drop(removed)).await;
        }
        shared.measurement_wanted.notify_one();
        Ok(())
    }
}
