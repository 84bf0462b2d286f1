//! TxnOffsetCommit, which is an OffsetCommit with a stake in a transaction.

use corewood_wire::ProducerIdentity;
use corewood_wire::access::Operation;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use corewood_wire::kafka::txn_offset_commit::{
    ENROLMENT_VERSION_MIN, TxnOffsetCommitRequest, TxnOffsetCommitRequestPartition,
    TxnOffsetCommitRequestTopic, TxnOffsetCommitResponse, TxnOffsetCommitResponsePartition,
    TxnOffsetCommitResponseTopic,
};

use super::{dated, is_passing};
use crate::protocols::kafka::handlers::{Call, groups};
use crate::services::access::On;
use crate::services::groups::Stake;

const ABORTABLE_VERSION_MIN: i16 = 4;

pub(crate) async fn commit(
    call: Call<'_>,
    request: TxnOffsetCommitRequest,
) -> TxnOffsetCommitResponse {
    let stake = stake(call, &request).await.map(Some);
    let plain = OffsetCommitRequest {
        group_id: request.group_id,
        generation_id_or_member_epoch: request.generation_id,
        member_id: request.member_id,
        group_instance_id: request.group_instance_id,
        topics: request.topics.into_iter().map(plain_topic).collect(),
        ..Default::default()
    };
    let answer = groups::offsets::store(call, plain, stake, ErrorCode::ILLEGAL_GENERATION);
    TxnOffsetCommitResponse {
        topics: answer
            .await
            .topics
            .into_iter()
            .map(answered_topic)
            .collect(),
        ..Default::default()
    }
}

async fn stake(
    call @ Call {
        broker, version, ..
    }: Call<'_>,
    request: &TxnOffsetCommitRequest,
) -> Result<Stake, ErrorCode> {
    call.require_transacting(&request.transactional_id)?;
    call.require(Operation::Read, On::Group(&request.group_id))?;
    let producer = ProducerIdentity::new(request.producer_id, request.producer_epoch);
    let home = [broker.groups.home_of(&request.group_id).await?];
    let (id, may_add) = (&request.transactional_id, version >= ENROLMENT_VERSION_MIN);
    match broker
        .transactions
        .passes(id, producer, &home, may_add)
        .await[0]
    {
        Ok(pass) => Ok(Stake { producer, pass }),
        // The client is to try again here, and not to look for the group's coordinator.
        Err(code) if is_passing(code) => Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
        Err(code) => Err(dated(code, false, version >= ABORTABLE_VERSION_MIN)),
    }
}

fn plain_topic(topic: TxnOffsetCommitRequestTopic) -> OffsetCommitRequestTopic {
    let partition = |it: TxnOffsetCommitRequestPartition| OffsetCommitRequestPartition {
        partition_index: it.partition_index,
        committed_offset: it.committed_offset,
        committed_leader_epoch: it.committed_leader_epoch,
        committed_metadata: it.committed_metadata,
    };
    OffsetCommitRequestTopic {
        name: topic.name,
        partitions: topic.partitions.into_iter().map(partition).collect(),
    }
}

fn answered_topic(topic: OffsetCommitResponseTopic) -> TxnOffsetCommitResponseTopic {
    let partition = |it: OffsetCommitResponsePartition| TxnOffsetCommitResponsePartition {
        partition_index: it.partition_index,
        error_code: match it.error_code {
            ErrorCode::STALE_MEMBER_EPOCH => ErrorCode::ILLEGAL_GENERATION,
            code => code,
        },
    };
    TxnOffsetCommitResponseTopic {
        name: topic.name,
        partitions: topic.partitions.into_iter().map(partition).collect(),
    }
}
