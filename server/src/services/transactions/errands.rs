//! What a leader asks of a coordinator, and a coordinator of a leader, whichever nodes they are on.
//!
//! Within a version of the cluster's protocol no field changes, and new kinds go at the end.

use std::cell::RefCell;
use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::rc::Rc;
use std::time::Duration;

use corewood_storage::LogId;
use corewood_wire::kafka::{ErrorCode, Str, offsets_log};
use corewood_wire::{LeaderEpoch, ProducerIdentity};
use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::{Transactions, Wish};
use crate::cluster::NodeId;
use crate::partitions::{Marker, PartitionError, Serial, Target};
use crate::services::machine::Topics;

/// Of one kind to one node, and shared out among the cores. Each takes a connection.
const IN_FLIGHT_MAX: usize = 64;
const TURN_WAIT_MAX: Duration = Duration::from_secs(3);
const UNAVAILABLE: ErrorCode = ErrorCode::COORDINATOR_NOT_AVAILABLE;

#[derive(Debug, Serialize, Deserialize)]
enum Errand {
    /// It is answered with the transaction's serial, or with one of Kafka's codes.
    Enrol {
        id: String,
        producer: ProducerIdentity,
        logs: Vec<LogId>,
        may_add: bool,
    },
    /// It is answered with the logs that need no marker any more.
    Mark(Marker, Vec<(LogId, LeaderEpoch)>),
}

type Lane = (NodeId, Discriminant<Errand>);

/// The kinds have separate limits, because an enrolment may be waiting for markers.
#[derive(Default)]
pub(super) struct Couriers(RefCell<HashMap<Lane, Rc<Semaphore>>>);

impl Transactions {
    fn is_here(&self, node: NodeId) -> bool {
        node == self.host.partitions.catalog().roster.me
    }

    async fn send<T: DeserializeOwned>(&self, node: NodeId, errand: Errand) -> Option<T> {
        let couriers = (self.couriers.0.borrow_mut())
            .entry((node, discriminant(&errand)))
            .or_insert_with(|| {
                Rc::new(Semaphore::new(
                    IN_FLIGHT_MAX.div_ceil(self.host.post.cores().count()),
                ))
            })
            .clone();
        let _turn = timeout(TURN_WAIT_MAX, couriers.acquire()).await.ok()?;
        let errand = postcard::to_stdvec(&errand).expect("it is plain data");
        let answer = self.host.controller.send_errand(node, errand).await?;
        postcard::from_bytes(&answer).ok()
    }

    pub(in crate::services) async fn run_errand(&self, errand: &[u8]) -> Option<Vec<u8>> {
        let answer = match postcard::from_bytes(errand).ok()? {
            Errand::Enrol {
                id,
                producer,
                logs,
                may_add,
            } => {
                let outcome = self.enrol_here(&id.into(), producer, logs, may_add).await;
                postcard::to_stdvec(&outcome.map_err(|code| code.0))
            }
            Errand::Mark(marker, logs) => postcard::to_stdvec(&self.mark_here(marker, logs).await),
        };
        Some(answer.expect("it is plain data"))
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
        if self.is_here(node) {
            return self.enrol_here(id, producer, logs, may_add).await;
        }
        let id = id.to_string();
        let answer = self.send(
            node,
            Errand::Enrol {
                id,
                producer,
                logs,
                may_add,
            },
        );
        let answer: Result<Serial, i16> = answer.await.ok_or(UNAVAILABLE)?;
        answer.map_err(ErrorCode)
    }

    async fn enrol_here(
        &self,
        id: &Str,
        producer: ProducerIdentity,
        logs: Vec<LogId>,
        may_add: bool,
    ) -> Result<Serial, ErrorCode> {
        // A topic that this node has yet to hear of would pass for deleted, and get no marker.
        let is_known = |log: &LogId| self.host.partitions.catalog().name(log.topic).is_some();
        if !logs.iter().all(is_known) {
            return Err(UNAVAILABLE);
        }
        let from = None;
        let grant = self.wish(
            id,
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
                .send(node, Errand::Mark(marker, logs))
                .await
                .unwrap_or_default(),
        }
    }

    async fn mark_here(&self, marker: Marker, logs: Vec<(LogId, LeaderEpoch)>) -> Vec<LogId> {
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
