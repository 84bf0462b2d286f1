use std::mem::take;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use corewood_storage::{LogError, ProducerError};
use corewood_wire::access::Operation;
use corewood_wire::kafka::produce::{
    PartitionProduceData, PartitionProduceResponse, ProduceRequest, ProduceResponse,
    TOPIC_ID_VERSION_MIN, TopicProduceResponse, ZSTD_VERSION_MIN,
};
use corewood_wire::kafka::{DecodeError, ErrorCode, Frame, RequestHeader};
use corewood_wire::{LeaderEpoch, Offset, Timestamp};

use super::targets::Named;
use super::{Call, transactions};
use crate::cluster::policy::Direction;
use crate::partitions::{Acks, Append, PartitionError, Stored};
use crate::protocols::kafka::errors::Refusal;
use crate::protocols::kafka::sequences::Sequences;
use crate::runtime::{self, Turn};
use crate::services::held::Intake;

/// The first version whose clients know KAFKA_STORAGE_ERROR.
const STORAGE_ERROR_VERSION_MIN: i16 = 4;

/// What one partition of a request takes until it is answered, beside its batch.
const ENTRY_BYTES: usize = 512;

/// The longest that a request waits for followers, whatever it asks for.
const PATIENCE_MAX: Duration = Duration::from_secs(120);

#[derive(Debug)]
pub(in super::super) enum Outcome {
    Answer(Frame),
    /// A batch has to be sent again, whose gaps may be stored and its delayed records not. A producer
    /// that heard of a later batch being taken would count this one as taken too, so it must not hear.
    LastAnswer(Frame),
    /// The producer wants no answer, even to this failure.
    Silence(Option<Refusal>),
}

/// Checks the request's batches and puts them in line. The future waits for them to be durable.
/// With it comes whether the connection may go on to its next request.
pub(in super::super) async fn begin(
    call @ Call {
        broker, version, ..
    }: Call<'_>,
    sequences: Rc<Sequences>,
    header: RequestHeader,
    body: Bytes,
) -> Result<(impl Future<Output = Outcome> + use<>, bool), DecodeError> {
    let throttle_time_ms = call.charge(Direction::Produce, body.len());
    let request: ProduceRequest = header.decode_body(body)?;
    let (acks, now) = (request.acks, runtime::now());
    let topics = request.topic_data.iter();
    let entries: usize = topics.map(|data| 1 + data.partition_data.len()).sum();
    let lease = broker.budget.charge_response(entries * ENTRY_BYTES);
    let mut response = ProduceResponse {
        throttle_time_ms,
        ..Default::default()
    };
    let (mut appends, mut sent) = (Vec::new(), Vec::with_capacity(entries));
    let (mut turn, mut intake, mut may_hold) = (Turn::begin(), Intake::default(), false);
    let id = request.transactional_id;
    let may_transact = id
        .as_ref()
        .map_or(Ok(()), |id| call.require_transacting(id));
    for data in request.topic_data {
        let has_id = version >= TOPIC_ID_VERSION_MIN;
        let topic = Named::by_either(call, Operation::Write, has_id, data.topic_id, &data.name);
        let topic = Named(may_transact.and(topic.0));
        let stamps_time = topic.hosted().is_ok_and(|it| it.settings.log_append_time);
        may_hold |= topic.hosted().is_ok_and(|it| it.settings.delays);
        let mut partition_responses = Vec::with_capacity(data.partition_data.len());
        let key = sequences.key(data.topic_id, &data.name);
        for data in data.partition_data {
            let noted = sequences.sent(key, data.index, &data.records);
            let mut answer = PartitionProduceResponse {
                index: data.index,
                base_offset: Offset::NONE,
                ..Default::default()
            };
            match prepare(call, &topic, data, acks, now, &mut intake) {
                Ok(mut append) => {
                    append.set_follows_unacknowledged(noted.follows_unacknowledged);
                    appends.push(append);
                    answer.log_append_time_ms = if stamps_time { now } else { Timestamp::NONE };
                }
                Err(refusal) => refuse(&mut answer, refusal, version),
            }
            partition_responses.push(answer);
            sent.push(noted);
            turn.yield_if_over().await;
        }
        response.responses.push(TopicProduceResponse {
            name: data.name,
            topic_id: data.topic_id,
            partition_responses,
        });
    }

    let mut may_go_on = true;
    if appends
        .iter()
        .any(|it| it.batch().header().is_transactional())
    {
        let verdicts = Box::pin(transactions::writes::vouch(call, id, take(&mut appends))).await;
        for (answer, verdict) in open_answers(&mut response).zip(verdicts) {
            match verdict {
                Ok(append) => appends.push(append),
                Err(refusal) => {
                    may_go_on &= !refusal.code.is_retriable();
                    refuse(answer, refusal, version);
                }
            }
        }
    }

    let patience = Duration::from_millis(request.timeout_ms.try_into().unwrap_or(0));
    let wanted = match acks {
        -1 => Acks::All(patience.min(PATIENCE_MAX)),
        _ => Acks::Leader,
    };
    let outcomes = broker.held.append(appends, intake, wanted, now);
    let outcome = async move {
        let (outcomes, _lease) = (outcomes.await, lease);
        // The log has nothing of these, so it takes none of their successors.
        let premature = outcomes.iter().filter(|it| is_premature(it)).count();
        for (answer, outcome) in open_answers(&mut response).zip(outcomes) {
            match outcome {
                Ok(stored) => confirm(answer, stored),
                Err(error) => refuse(answer, error.into(), version),
            }
        }
        for (answer, sent) in answers(&mut response).zip(sent) {
            let acknowledgements = [ErrorCode::NONE, ErrorCode::DUPLICATE_SEQUENCE_NUMBER];
            sequences.answered(sent, acknowledgements.contains(&answer.error_code));
        }
        if acks != 0 {
            let frame = header.encode_response::<ProduceRequest>(&response);
            let retried = answers(&mut response).filter(|it| it.error_code.is_retriable());
            return if may_hold && retried.count() > premature {
                Outcome::LastAnswer(frame)
            } else {
                Outcome::Answer(frame)
            };
        }
        let failed = answers(&mut response).find(|answer| answer.error_code.is_error());
        Outcome::Silence(failed.map(|failed| Refusal {
            code: failed.error_code,
            message: failed.error_message.take(),
        }))
    };
    Ok((outcome, may_go_on))
}

fn is_premature(outcome: &Result<Stored, PartitionError>) -> bool {
    let Err(PartitionError::Log(LogError::Producer(error))) = outcome else {
        return false;
    };
    matches!(error, ProducerError::Premature { .. })
}

fn answers(response: &mut ProduceResponse) -> impl Iterator<Item = &mut PartitionProduceResponse> {
    let topics = response.responses.iter_mut();
    topics.flat_map(|topic| &mut topic.partition_responses)
}

fn prepare(
    Call {
        broker, version, ..
    }: Call<'_>,
    topic: &Named,
    data: PartitionProduceData,
    acks: i16,
    now: Timestamp,
    intake: &mut Intake,
) -> Result<Append, Refusal> {
    let target = topic.target(data.index, LeaderEpoch::NONE)?;
    if !(-1..=1).contains(&acks) {
        return Err(ErrorCode::INVALID_REQUIRED_ACKS.into());
    }
    topic.hosted()?.topic.name.check_not_internal()?;
    let records = data.records.into_bytes().unwrap_or_default();
    let zstd_allowed = version >= ZSTD_VERSION_MIN;
    let hosted = topic.hosted()?;
    let mut append = broker
        .partitions
        .prepare(hosted, target, records, zstd_allowed, now)?;
    broker.held.sift(hosted, &mut append, None, intake, now)?;
    Ok(append)
}

/// The answers that are still open, which are in the order of the appends.
fn open_answers(
    response: &mut ProduceResponse,
) -> impl Iterator<Item = &mut PartitionProduceResponse> {
    answers(response).filter(|answer| answer.error_code == ErrorCode::NONE)
}

fn confirm(answer: &mut PartitionProduceResponse, stored: Stored) {
    answer.base_offset = stored.appended.base_offset;
    answer.log_start_offset = stored.log_start;
    // A retry is told the time that its original was given.
    if answer.log_append_time_ms != Timestamp::NONE {
        answer.log_append_time_ms = stored.appended.max_timestamp;
    }
}

fn refuse(answer: &mut PartitionProduceResponse, refusal: Refusal, version: i16) {
    answer.error_code = match refusal.code {
        ErrorCode::KAFKA_STORAGE_ERROR if version < STORAGE_ERROR_VERSION_MIN => {
            ErrorCode::NOT_LEADER_OR_FOLLOWER
        }
        code => code,
    };
    answer.error_message = refusal.message;
    answer.log_append_time_ms = Timestamp::NONE;
}
