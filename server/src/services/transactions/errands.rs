//! What a leader asks of a coordinator, and a coordinator of a leader, whichever nodes they are on.

use corewood_storage::LogId;
use corewood_wire::kafka::{ErrorCode, Str, offsets_log};
use corewood_wire::{LeaderEpoch, ProducerIdentity};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::{Transactions, Wish};
use crate::cluster::NodeId;
use crate::partitions::{Marker, PartitionError, Serial, Target};
use crate::services::errands::Kind;
use crate::services::machine::Topics;

const UNAVAILABLE: ErrorCode = ErrorCode::COORDINATOR_NOT_AVAILABLE;

/// It is answered with the transaction's serial, or with one of Kafka's codes.
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::services) struct Enrolment {
    id: String,
    producer: ProducerIdentity,
    logs: Vec<LogId>,
    may_add: bool,
}
impl Transactions {
    fn is_here(&self, node: NodeId) -> bool {
        node == self.host.partitions.catalog().roster.me
    }

    pub(super) async fn enrol_anywhere(
        &self,
        id: &Str,
        producer: ProducerIdentity,
        logs: Vec<LogId>,
        may_add: bool,
    ) -> Result<Serial, ErrorCode> {
        self.host.log_of(id).await?;
        let node = self.host.coordinator_of(id).ok_or(UNAVAILABLE)?;
        let enrolment = Enrolment {
            id: id.to_string(),
            producer,
            logs,
            may_add,
        };
        if self.is_here(node) {
            return self.enrol_here(enrolment).await;
        }
        let answer = self.couriers.send(node, Kind::Enrol, enrolment);
        let answer: Result<Serial, i16> = answer.await.ok_or(UNAVAILABLE)?;
        answer.map_err(ErrorCode)
    }

    pub(in crate::services) async fn enrol_here(
        &self,
        enrolment: Enrolment,
    ) -> Result<Serial, ErrorCode> {
        let Enrolment {
            id,
            producer,
            logs,
            may_add,
        } = enrolment;
        // A topic that this node has yet to hear of would pass for deleted, and get no marker.
        let is_known = |log: &LogId| self.host.partitions.catalog().name(log.topic).is_some();
        if !logs.iter().all(is_known) {
            return Err(UNAVAILABLE);
        }
        let (id, from) = (id.into(), None);
        let grant = self.wish(
            &id,
            Wish::Enrol {
                producer,
                logs,
                may_add,
                from,
            },
        );
        Ok(grant.await?.serial)
    }

    /// Gives those of `logs` that need no marker any more.
    pub(super) async fn mark_on(
        &self,
        node: NodeId,
        marker: Marker,
        logs: Vec<(LogId, LeaderEpoch)>,
    ) -> Vec<LogId> {
        match self.is_here(node) {
            true => self.mark_here(marker, logs).await,
            false => self
                .couriers
                .send(node, Kind::Mark, (marker, logs))
                .await
                .unwrap_or_default(),
        }
    }

    pub(in crate::services) async fn mark_here(
        &self,
        marker: Marker,
        logs: Vec<(LogId, LeaderEpoch)>,
    ) -> Vec<LogId> {
        let mark = async |(log, leader_epoch): (LogId, LeaderEpoch)| {
            let hosted = self.host.partitions.catalog().by_id(log.topic).cloned()?;
            let target = hosted.target(log.partition).ok()?;
            match self
                .mark(
                    Target {
                        leader_epoch,
                        ..target
                    },
                    marker,
                )
                .await
            {
                Ok(()) | Err(PartitionError::TransactionOver) => Some(log),
                Err(_) => None,
            }
        };
        join_all(logs.into_iter().map(mark))
            .await
            .into_iter()
            .flatten()
            .collect()
    }

    /// Ends a transaction in one partition that this node leads.
    pub(crate) async fn mark(&self, target: Target, marker: Marker) -> Result<(), PartitionError> {
        let partitions = &self.host.partitions;
        let holds_offsets = partitions.catalog().name(target.log.topic) == Some(offsets_log::TOPIC);
        match holds_offsets {
            true => self.groups.conclude(target, marker).await,
            false => partitions.append_marker(target, marker).await,
        }
    }
}
