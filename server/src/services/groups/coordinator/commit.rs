//! OffsetCommit and OffsetDelete.

use corewood_wire::Timestamp;
use corewood_wire::kafka::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitResponse,
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use corewood_wire::kafka::offset_delete::{
    OffsetDeleteRequest, OffsetDeleteResponse, OffsetDeleteResponsePartition,
    OffsetDeleteResponseTopic,
};
use corewood_wire::kafka::offsets_log::OffsetValue;
use corewood_wire::kafka::{ErrorCode, Str, consumer_protocol};

use super::group::{Group, Phase};
use super::memory::{Claimant, OFFSET_BYTES, STAGED_BYTES, TOPIC_BYTES, WRITE_BYTES_MAX};
use super::writes::{Draft, Sequel};
use super::{Coordinator, Pending, Reply, Stake, Step, World, at_once};

/// In UTF-16 units, as Kafka counts.
pub(crate) const METADATA_LENGTH_MAX: usize = 4096;
/// A commit's way to leave the time of its expiry to the server.
const DEFAULT_RETENTION: i64 = -1;

/// Gives `outcome` to the partitions that have no error of their own.
pub(super) fn conclude(
    mut answer: OffsetCommitResponse,
    outcome: Result<(), ErrorCode>,
) -> OffsetCommitResponse {
    let partitions = answer.topics.iter_mut().flat_map(|it| &mut it.partitions);
    for partition in partitions.filter(|partition| !partition.error_code.is_error()) {
        partition.error_code = outcome.err().unwrap_or_default();
    }
    answer
}

pub(super) fn deletion_refusal(error_code: ErrorCode) -> OffsetDeleteResponse {
    OffsetDeleteResponse {
        error_code,
        ..Default::default()
    }
}

impl Coordinator {
    /// With a `stake`, the offsets wait for its transaction. A member of a group that does not exist
    /// gets `if_unknown`.
    pub(crate) fn commit(
        &mut self,
        request: &OffsetCommitRequest,
        stake: Option<Stake>,
        if_unknown: ErrorCode,
        world: World<'_>,
    ) -> Pending<OffsetCommitResponse> {
        let id = &request.group_id;
        let is_from_member = request.generation_id_or_member_epoch >= 0;
        let admitted = match is_from_member && !self.groups.contains_key(id) {
            true => Err(if_unknown),
            false => self.check_writable(id),
        };
        self.with_group(id, world, |group, step| {
            let admitted =
                admitted.and_then(|()| group.admit_commit(request, stake.is_some(), step));
            group.commit(request, stake, admitted, step)
        })
    }

    pub(crate) fn delete_offsets(
        &mut self,
        request: &OffsetDeleteRequest,
        world: World<'_>,
    ) -> Pending<OffsetDeleteResponse> {
        let id = &request.group_id;
        let outcome = match self.check_writable(id) {
            _ if id.is_empty() => Err(ErrorCode::INVALID_GROUP_ID),
            _ if self.groups.get(id).is_none_or(|group| group.is_shared()) => {
                Err(ErrorCode::GROUP_ID_NOT_FOUND)
            }
            Ok(()) => self.with_group(id, world, |group, step| group.delete_offsets(request, step)),
            Err(code) => Err(code),
        };
        outcome.unwrap_or_else(|code| at_once(deletion_refusal(code)))
    }
}

impl Group {
    /// Anybody may commit for a group without members. Members may while others join, which is
    /// their last chance before their partitions move, but not once the new generation has begun.
    ///
    /// A transaction's producer need not say who it commits for, and only a later generation fences it.
    fn admit_commit(
        &mut self,
        request: &OffsetCommitRequest,
        is_transactional: bool,
        step: &Step<'_>,
    ) -> Result<(), ErrorCode> {
        let generation = request.generation_id_or_member_epoch;
        if self.is_shared() {
            return Err(ErrorCode::GROUP_ID_NOT_FOUND);
        } else if generation < 0 && self.phase == Phase::Empty {
            return Ok(());
        }
        let (id, instance_id) = (&request.member_id, request.group_instance_id.as_deref());
        if is_transactional && generation < 0 && id.is_empty() && instance_id.is_none() {
            return Ok(());
        }
        if let Some(team) = &self.team {
            return team.admit_commit(request, step);
        }
        self.check_member(id, instance_id, generation)?;
        if is_transactional {
            return Ok(());
        }
        if matches!(self.phase, Phase::Syncing { .. }) {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        self.members.renew(id, step.now.instant);
        Ok(())
    }

    fn commit(
        &mut self,
        request: &OffsetCommitRequest,
        stake: Option<Stake>,
        admitted: Result<(), ErrorCode>,
        step: &mut Step<'_>,
    ) -> Pending<OffsetCommitResponse> {
        let (mut draft, mut answer) = (Draft::default(), OffsetCommitResponse::default());
        draft.stake = stake;
        let expiry = match request.retention_time_ms {
            DEFAULT_RETENTION => Timestamp::NONE,
            retention => Timestamp(step.now.wall.0.saturating_add(retention).max(0)),
        };
        for topic in &request.topics {
            let name = &topic.name;
            let mut topic_bytes = match self.offsets.has_topic(name) {
                true => 0,
                false => TOPIC_BYTES + name.len(),
            };
            let mut stage = |wish: &OffsetCommitRequestPartition| {
                let partition = wish.partition_index;
                let topic_id = step.topics.id(name, partition);
                let topic_id = topic_id.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
                admitted?;
                let metadata = wish.committed_metadata.clone().unwrap_or_default();
                if metadata.encode_utf16().count() > METADATA_LENGTH_MAX {
                    return Err(ErrorCode::OFFSET_METADATA_TOO_LARGE);
                }
                draft.reserved_bytes +=
                    self.claim((name, partition), topic_bytes, &metadata, step)?;
                topic_bytes = 0;
                if stake.is_some() {
                    let bytes = STAGED_BYTES + name.len() + metadata.len();
                    if !step.claim(Claimant::Resident, bytes) {
                        return Err(ErrorCode::INVALID_COMMIT_OFFSET_SIZE);
                    }
                    draft.reserved_bytes += bytes;
                }
                let value = OffsetValue {
                    offset: wish.committed_offset,
                    leader_epoch: wish.committed_leader_epoch,
                    commit_timestamp: step.now.wall,
                    expire_timestamp: expiry,
                    metadata,
                    topic_id,
                };
                draft.push_offset(&self.id, (name.clone(), partition), Some(value));
                Ok(())
            };
            let verdict = |wish: &OffsetCommitRequestPartition| OffsetCommitResponsePartition {
                partition_index: wish.partition_index,
                error_code: stage(wish).err().unwrap_or_default(),
            };
            answer.topics.push(OffsetCommitResponseTopic {
                name: name.clone(),
                partitions: topic.partitions.iter().map(verdict).collect(),
            });
        }
        if draft.entries.is_empty() {
            return at_once(answer);
        } else if draft.bytes > WRITE_BYTES_MAX {
            return at_once(conclude(answer, Err(ErrorCode::INVALID_COMMIT_OFFSET_SIZE)));
        }
        let (reply, pending) = Reply::new();
        self.write(draft, Sequel::Commit(reply, answer), step);
        pending
    }

    /// Takes the memory that a commit would add, and says how much that is.
    fn claim(
        &self,
        (topic, partition): (&Str, i32),
        topic_bytes: usize,
        metadata: &str,
        step: &mut Step<'_>,
    ) -> Result<usize, ErrorCode> {
        let length = metadata.len();
        let (claimant, bytes) = match self.offsets.get(topic, partition) {
            Some(old) => (
                Claimant::Resident,
                length.saturating_sub(old.metadata.len()),
            ),
            None => (Claimant::Newcomer, topic_bytes + OFFSET_BYTES + length),
        };
        match step.claim(claimant, bytes) {
            true => Ok(bytes),
            false => Err(ErrorCode::INVALID_COMMIT_OFFSET_SIZE),
        }
    }

    fn delete_offsets(
        &mut self,
        request: &OffsetDeleteRequest,
        step: &mut Step<'_>,
    ) -> Result<Pending<OffsetDeleteResponse>, ErrorCode> {
        if self.phase != Phase::Empty && self.protocol_type != consumer_protocol::PROTOCOL_TYPE {
            return Err(ErrorCode::NON_EMPTY_GROUP);
        }
        let subscriptions = self.subscriptions();
        let (mut draft, mut answer) = (Draft::default(), OffsetDeleteResponse::default());
        for topic in &request.topics {
            let name = &topic.name;
            let mut partitions = Vec::new();
            for partition_index in topic.partitions.iter().map(|it| it.partition_index) {
                let mut error_code = ErrorCode::NONE;
                if step.topics.id(name, partition_index).is_none() {
                    error_code = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
                } else if subscriptions.may_include(name) {
                    error_code = ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC;
                } else {
                    // Even if there is no such offset, since one may be in flight.
                    draft.push_offset(&self.id, (name.clone(), partition_index), None);
                }
                partitions.push(OffsetDeleteResponsePartition {
                    partition_index,
                    error_code,
                });
            }
            let name = name.clone();
            answer
                .topics
                .push(OffsetDeleteResponseTopic { name, partitions });
        }
        if draft.entries.is_empty() {
            return Ok(at_once(answer));
        } else if draft.bytes > WRITE_BYTES_MAX {
            return Err(ErrorCode::INVALID_COMMIT_OFFSET_SIZE);
        }
        let (reply, pending) = Reply::new();
        self.write(draft, Sequel::OffsetDelete(reply, answer), step);
        Ok(pending)
    }
}
