//! From the topics and partitions that a request names to the cores that have them.

use std::cmp::Ordering;
use std::sync::Arc;

use corewood_wire::kafka::ErrorCode;
use corewood_wire::{LeaderEpoch, TopicId};

use super::Call;
use crate::partitions::{Hosted, Target};
use crate::protocols::kafka::errors::partition_error_code;
use crate::services::access::On;
use corewood_wire::access::Operation;

/// A topic that a request names, or why it cannot be used. There is no way to one without a right.
pub(super) struct Named(pub Result<Arc<Hosted>, ErrorCode>);

impl Named {
    /// Only a client that has the right learns whether it exists.
    pub(super) fn by_name(call: Call<'_>, right: Operation, name: &str) -> Self {
        let hosted = call.broker.partitions.catalog().by_name(name).cloned();
        match hosted {
            Some(hosted) => Self::guarded(call, right, hosted),
            None => Self(
                call.require(right, On::Topic(name))
                    .and(Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)),
            ),
        }
    }

    pub(super) fn by_id(call: Call<'_>, right: Operation, id: TopicId) -> Self {
        let hosted = call.broker.partitions.catalog().by_id(id).cloned();
        hosted.map_or(Self(Err(ErrorCode::UNKNOWN_TOPIC_ID)), |it| {
            Self::guarded(call, right, it)
        })
    }

    /// For a client whose right on the cluster has been checked.
    pub(super) fn by_cluster_right(call: Call<'_>, name: Option<&str>, id: TopicId) -> Self {
        let catalog = call.broker.partitions.catalog();
        Self(match name {
            Some(name) => catalog
                .by_name(name)
                .cloned()
                .ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
            None => catalog
                .by_id(id)
                .cloned()
                .ok_or(ErrorCode::UNKNOWN_TOPIC_ID),
        })
    }

    /// A side has records of its main topic, and so takes the right to that too.
    fn guarded(call: Call<'_>, right: Operation, hosted: Arc<Hosted>) -> Self {
        let mut verdict = call.require(right, On::Topic(&hosted.topic.name));
        if hosted.topic.name.side().is_some()
            && let Some(main) = call
                .broker
                .partitions
                .catalog()
                .by_id(hosted.topic.id.kin(0))
        {
            verdict = verdict.and_then(|()| call.require(right, On::Topic(&main.topic.name)));
        }
        Self(verdict.map(|()| hosted))
    }

    /// Newer versions of a request carry the id, and older ones the name.
    pub(super) fn by_either(
        call: Call<'_>,
        right: Operation,
        has_id: bool,
        id: TopicId,
        name: &str,
    ) -> Self {
        match has_id {
            true => Self::by_id(call, right, id),
            false => Self::by_name(call, right, name),
        }
    }

    pub(super) fn hosted(&self) -> Result<&Hosted, ErrorCode> {
        self.0.as_deref().map_err(|code| *code)
    }

    /// One of its partitions, provided that this node leads it and that the client's idea of the leader epoch, if it has one,
    /// is right.
    pub(super) fn target(&self, partition: i32, epoch: LeaderEpoch) -> Result<Target, ErrorCode> {
        let target = self.hosted()?.target(partition);
        let target = target.map_err(|error| partition_error_code(&error))?;
        match epoch.cmp(&target.leader_epoch) {
            _ if epoch == LeaderEpoch::NONE => Ok(target),
            Ordering::Equal => Ok(target),
            Ordering::Less => Err(ErrorCode::FENCED_LEADER_EPOCH),
            Ordering::Greater => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
        }
    }
}
