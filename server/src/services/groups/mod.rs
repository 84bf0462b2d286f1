//! Consumer groups and their committed offsets.
//!
//! A group's name picks a partition of the offsets log, and the core that leads that partition
//! coordinates the group. The rules are in [`coordinator`].

mod coordinator;

use std::rc::Rc;
use std::time::Duration;

pub(crate) use coordinator::{Beat, Coordinator, Join, Rules, Stake, Summary};
use corewood_wire::kafka::ErrorCode;
use tokio::task::spawn_local;

use super::host::Host;
use super::machine::Reply;
use crate::cluster::Controller;
use crate::partitions::{Marker, PartitionError, Partitions, Target};
use crate::runtime::{Inbox, Post};

/// Looking for the offsets of deleted topics visits every offset, so one look serves many deletions.
const DELETIONS_GATHER: Duration = Duration::from_secs(1);

/// One core's instance of the group service.
pub(crate) type Groups = Host<Coordinator>;

pub(super) fn start(
    rules: Rules,
    mail: (Post<Groups>, Inbox<Groups>),
    partitions: &Rc<Partitions>,
    controller: &Controller,
) -> Rc<Groups> {
    let groups = Host::start(Coordinator::new(rules), mail, partitions, controller);
    spawn_local(groups.clone().follow_deletions());
    groups
}

impl Groups {
    /// Ends a transaction in a partition of the offsets log, and so for the groups in it.
    pub(super) async fn conclude(
        self: &Rc<Self>,
        target: Target,
        marker: Marker,
    ) -> Result<(), PartitionError> {
        let taken = self.visit(target, move |owner, home| {
            let (reply, pending) = Reply::new();
            let stored = owner.partitions.append_marker(target, marker);
            owner.after(home, stored, move |coordinator, stored, world| {
                if stored.is_ok() {
                    let (producer, partition) = (marker.producer.id, target.log.partition);
                    coordinator.conclude(producer, partition, marker.decision, world);
                }
                reply.send(stored);
            });
            pending
        });
        let stored = async { taken.await?.await.or(Err(ErrorCode::NOT_COORDINATOR)) };
        stored.await.unwrap_or(Err(PartitionError::NotLeader))
    }

    async fn follow_deletions(self: Rc<Self>) {
        loop {
            self.partitions.topic_deleted().await;
            self.drive(Coordinator::topics_deleted);
            tokio::time::sleep(DELETIONS_GATHER).await;
        }
    }
}
