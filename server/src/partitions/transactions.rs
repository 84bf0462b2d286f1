//! A partition's side of transactions: who may write, the markers, and who has written.

use std::rc::Rc;
use std::time::{Duration, Instant};

use corewood_storage::ProducerStatus;
use corewood_wire::ProducerIdentity;

use super::append::Part;
use super::{Acks, Marker, PartitionError, Partitions, Pass, Target};
use crate::runtime;

/// A coordinator sends a marker again if it has not been stored by then.
const MARKER_ACKS: Acks = Acks::Visible(Duration::from_secs(4));

impl Partitions {
    /// For each target, a pass if the producer's transaction has written there in this epoch.
    pub(crate) async fn passes(
        self: &Rc<Self>,
        producer: ProducerIdentity,
        targets: Vec<Target>,
    ) -> Vec<Option<Pass>> {
        let look = move |owner: &Rc<Self>, share: Vec<Target>, reply| {
            let now = Instant::now();
            let pass = |target: Target| {
                owner.with_seat(target.log, |seat| seat.gates.as_ref()?.pass(producer, now))?
            };
            owner
                .post
                .answer(reply, share.into_iter().map(pass).collect());
        };
        self.post.scatter(self, targets, |it| it.core, look).await
    }

    /// Whether an append may go to the store now, which it then has to.
    pub(super) fn pass_gate(
        &self,
        target: Target,
        producer: ProducerIdentity,
        part: Part,
    ) -> Result<(), PartitionError> {
        let passed = self.with_seat(target.log, |seat| {
            let gates = seat.gates.get_or_insert_default().of(target.leader_epoch);
            match part {
                Part::Within(pass) => gates.admit(producer, pass, Instant::now()),
                Part::End(marker) => gates.shut(&marker, Instant::now()),
            }
        });
        match passed {
            Some(true) => Ok(()),
            _ => Err(PartitionError::TransactionOver),
        }
    }

    /// Puts `marker` in line before it returns. The future ends when consumers can see it.
    pub(crate) fn append_marker(
        self: &Rc<Self>,
        target: Target,
        marker: Marker,
    ) -> impl Future<Output = Result<(), PartitionError>> + use<> {
        let now = runtime::now();
        let batch = (marker.decision).marker(marker.producer, marker.coordinator_epoch, now);
        self.append_own(target, batch, Some(Part::End(marker)), MARKER_ACKS, now)
    }

    pub(crate) async fn producers(
        self: &Rc<Self>,
        targets: Vec<Target>,
    ) -> Vec<Result<Vec<ProducerStatus>, PartitionError>> {
        let look = |owner: &Rc<Self>, share: Vec<Target>, reply| {
            let list = |Target { log, .. }| {
                owner.with_leader(log, |_| ())?;
                Ok(owner.store.producers(log)?)
            };
            owner
                .post
                .answer(reply, share.into_iter().map(list).collect());
        };
        self.post.scatter(self, targets, |it| it.core, look).await
    }
}
