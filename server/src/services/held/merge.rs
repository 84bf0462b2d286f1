//! Merging runs, beside the steps of their shelf. That bounds how many are read at once, and moves
//! messages with long delays out of the way of the log's start.

use super::runs::{self, Place, Reader, Run, entry_bytes, write_extent};
use super::shelf::{Outlet, Scale, Shelf};
use crate::services::sides::{Outcome, SideLog};

/// Runs, and how their shelf stood when they were set aside.
#[derive(Debug)]
pub(super) struct Claim {
    runs: Vec<Run>,
    passed: Place,
    rewinds: usize,
}

impl<L: SideLog + Outlet> Shelf<L> {
    /// Sets aside runs that should be merged, if there are any.
    pub(super) fn claim(&self, scale: Scale) -> Option<Claim> {
        let (busy, written_bytes) = (&mut *self.busy.borrow_mut(), self.notebook.written_bytes());
        let runs = self
            .inventory
            .borrow()
            .to_merge(busy, written_bytes, scale.slack_bytes());
        busy.extend(runs.iter().map(Run::spot));
        let (passed, rewinds) = (
            self.inventory.borrow().release.from,
            self.rewinds.borrow().len(),
        );
        (!runs.is_empty()).then_some(Claim {
            runs,
            passed,
            rewinds,
        })
    }

    /// The next snapshot makes the outcome count. Until then the log still has the claimed runs.
    pub(super) async fn merge(&self, claim: Claim, scale: Scale) -> Outcome {
        let Claim {
            runs: claimed,
            passed,
            rewinds,
        } = claim;
        let mut readers =
            Vec::from_iter(claimed.iter().map(|it| Reader::of_run(it.clone(), passed)));
        let mut merged = self.write_run(&mut readers, scale).await?;
        merged
            .iter_mut()
            .for_each(|run| run.floor = self.floor_since(rewinds));
        let (inventory, busy) = (
            &mut *self.inventory.borrow_mut(),
            &mut *self.busy.borrow_mut(),
        );
        for run in claimed {
            inventory.runs.retain(|it| it.spot() != run.spot());
            busy.remove(&run.spot());
        }
        inventory.runs.extend(merged);
        Ok(())
    }

    /// Writes all that `readers` have, but for messages that meet their cancellation.
    pub(super) async fn write_run(
        &self,
        readers: &mut [Reader],
        scale: Scale,
    ) -> Outcome<Option<Run>> {
        let mut extents = Vec::new();
        loop {
            let (mut entries, mut bytes) = (Vec::new(), 0);
            while bytes < scale.extent_bytes()
                && let Some(met) = runs::next(readers, Place::LAST, &self.notebook).await?
            {
                if !(met.is_cancelled && met.message.is_some()) {
                    bytes += entry_bytes(&met.message);
                    entries.push((met.place, met.message));
                }
            }
            if entries.is_empty() {
                return Ok(Run::new(extents));
            }
            extents.push(write_extent(&self.notebook, entries, scale.chunk_bytes()).await?);
        }
    }
}
