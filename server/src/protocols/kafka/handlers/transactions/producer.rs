//! InitProducerId, AddPartitionsToTxn, AddOffsetsToTxn and EndTxn.

use std::time::Duration;

use corewood_storage::LogId;
use corewood_wire::access::Operation;
use corewood_wire::batch::Decision;
use corewood_wire::kafka::add_offsets_to_txn::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};
use corewood_wire::kafka::add_partitions_to_txn::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
    AddPartitionsToTxnTopic, AddPartitionsToTxnTopicResult,
};
use corewood_wire::kafka::end_txn::{EndTxnRequest, EndTxnResponse, NEW_EPOCH_VERSION_MIN};
use corewood_wire::kafka::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};
use corewood_wire::kafka::{ErrorCode, Str};
use corewood_wire::{ProducerEpoch, ProducerId, ProducerIdentity};

use super::dated;
use crate::protocols::kafka::handlers::Call;
use crate::protocols::kafka::handlers::targets::Named;
use crate::services::access::On;
use crate::services::transactions::{Connection, Grant, Wish};

/// The first versions whose clients know PRODUCER_FENCED: of InitProducerId, and of the others.
const INIT_FENCED_VERSION_MIN: i16 = 4;
const FENCED_VERSION_MIN: i16 = 2;

/// Puts `wish` to the coordinator of `id`, if the client may write that.
async fn put(call: Call<'_>, id: &Str, wish: Wish) -> Result<Grant, ErrorCode> {
    call.require_transacting(id)?;
    call.broker.transactions.wish(id, wish).await
}

async fn new_producer(call: Call<'_>) -> Result<ProducerIdentity, ErrorCode> {
    if !call.visitor.rights().allow_writing_some_topic() {
        call.require(Operation::IdempotentWrite, On::Cluster)?;
    }
    let id = call.broker.controller.new_producer_id().await;
    Ok(ProducerIdentity::new(
        id.or(Err(ErrorCode::COORDINATOR_NOT_AVAILABLE))?,
        ProducerEpoch(0),
    ))
}

/// A producer without a transactional id gets a new id every time, whatever it had before.
pub(crate) async fn init(
    call @ Call { version, .. }: Call<'_>,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let held = ProducerIdentity::new(request.producer_id, request.producer_epoch);
    let (has_id, has_epoch) = (
        held.id != ProducerId::NONE,
        held.epoch != ProducerEpoch::NONE,
    );
    let outcome = match &request.transactional_id {
        _ if has_id != has_epoch => Err(ErrorCode::INVALID_REQUEST),
        Some(id) => {
            let timeout =
                Duration::from_millis(request.transaction_timeout_ms.try_into().unwrap_or(0));
            let held = has_id.then_some(held);
            let grant = put(call, id, Wish::Begin { timeout, held });
            grant.await.map(|grant| grant.producer)
        }
        None => new_producer(call).await,
    };
    let producer = outcome.unwrap_or(ProducerIdentity::NONE);
    let code = outcome.err().unwrap_or_default();
    InitProducerIdResponse {
        error_code: dated(code, version >= INIT_FENCED_VERSION_MIN, false),
        producer_id: producer.id,
        producer_epoch: producer.epoch,
        ..Default::default()
    }
}

async fn enrol(
    call @ Call { version, .. }: Call<'_>,
    id: &Str,
    producer: ProducerIdentity,
    logs: Vec<LogId>,
    from: Connection,
) -> ErrorCode {
    let (may_add, from) = (true, Some(from));
    let grant = put(
        call,
        id,
        Wish::Enrol {
            producer,
            logs,
            may_add,
            from,
        },
    );
    let code = grant.await.err().unwrap_or_default();
    dated(code, version >= FENCED_VERSION_MIN, false)
}

/// If one partition does not exist or may not be written, none is added.
pub(crate) async fn add_partitions(
    call: Call<'_>,
    request: AddPartitionsToTxnRequest,
    from: Connection,
) -> AddPartitionsToTxnResponse {
    let find = |name: &str, partition| {
        call.require_transacting(&request.v3_and_below_transactional_id)?;
        let topic = Named::by_name(call, Operation::Write, name)
            .0?
            .topic
            .clone();
        // Its marker would be written there.
        if topic.name.is_internal() {
            return Err(ErrorCode::INVALID_TOPIC_EXCEPTION);
        }
        topic
            .partition(partition)
            .ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        Ok::<_, ErrorCode>(LogId {
            topic: topic.id,
            partition,
        })
    };
    let (id, topics) = (
        &request.v3_and_below_transactional_id,
        &request.v3_and_below_topics,
    );
    let named = topics
        .iter()
        .flat_map(|it| it.partitions.iter().map(|&index| find(&it.name, index)));
    let producer = ProducerIdentity::new(
        request.v3_and_below_producer_id,
        request.v3_and_below_producer_epoch,
    );
    let code = match named.collect() {
        Ok(logs) => enrol(call, id, producer, logs, from).await,
        Err(_) => ErrorCode::OPERATION_NOT_ATTEMPTED,
    };
    let answer = |topic: &AddPartitionsToTxnTopic| {
        let verdict = |&partition_index: &i32| AddPartitionsToTxnPartitionResult {
            partition_error_code: find(&topic.name, partition_index).err().unwrap_or(code),
            partition_index,
        };
        AddPartitionsToTxnTopicResult {
            name: topic.name.clone(),
            results_by_partition: topic.partitions.iter().map(verdict).collect(),
        }
    };
    AddPartitionsToTxnResponse {
        results_by_topic_v3_and_below: topics.iter().map(answer).collect(),
        ..Default::default()
    }
}

pub(crate) async fn add_offsets(
    call: Call<'_>,
    request: AddOffsetsToTxnRequest,
    from: Connection,
) -> AddOffsetsToTxnResponse {
    let producer = ProducerIdentity::new(request.producer_id, request.producer_epoch);
    let log = async {
        call.require_transacting(&request.transactional_id)?;
        call.require(Operation::Read, On::Group(&request.group_id))?;
        call.broker.groups.log_of(&request.group_id).await
    };
    AddOffsetsToTxnResponse {
        error_code: match log.await {
            Ok(log) => enrol(call, &request.transactional_id, producer, vec![log], from).await,
            Err(code) => code,
        },
        ..Default::default()
    }
}

pub(crate) async fn end(
    call @ Call { version, .. }: Call<'_>,
    request: EndTxnRequest,
    from: Connection,
) -> EndTxnResponse {
    let wish = Wish::End {
        producer: ProducerIdentity::new(request.producer_id, request.producer_epoch),
        decision: match request.committed {
            true => Decision::Commit,
            false => Decision::Abort,
        },
        renews: version >= NEW_EPOCH_VERSION_MIN,
        from,
    };
    let outcome = put(call, &request.transactional_id, wish).await;
    let producer = outcome.map_or(ProducerIdentity::NONE, |grant| grant.producer);
    let code = outcome.err().unwrap_or_default();
    EndTxnResponse {
        error_code: dated(code, version >= FENCED_VERSION_MIN, false),
        producer_id: producer.id,
        producer_epoch: producer.epoch,
        ..Default::default()
    }
}
