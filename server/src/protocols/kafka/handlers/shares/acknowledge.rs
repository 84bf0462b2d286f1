//! ShareAcknowledge, and the acknowledgements that come with a ShareFetch.

use std::collections::BTreeMap;

use corewood_storage::LogId;
use corewood_wire::Offset;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::share_acknowledge::{
    PartitionData, ShareAcknowledgeRequest, ShareAcknowledgeResponse, ShareAcknowledgeTopicResponse,
};
use corewood_wire::kafka::share_fetch::{AcknowledgementBatch, OPEN, acknowledge};

use super::super::Call;
use super::session::{Names, Session};
use super::{by_topic, leader_hint, locate};
use crate::partitions::PartitionError;
use crate::protocols::kafka::errors::Refusal;
use crate::services::queues::{Objection, Verdict, Verdicts};

const RENEW_VERSION_MIN: i16 = 2;

pub(super) type Settled = BTreeMap<LogId, Result<(), Refusal>>;

fn verdicts(batches: &[AcknowledgementBatch], may_renew: bool) -> Result<Verdicts, Refusal> {
    let (mut verdicts, mut floor) = (Verdicts::new(), Offset(0));
    for AcknowledgementBatch {
        first_offset,
        last_offset,
        acknowledge_types,
    } in batches
    {
        let (first, last) = (*first_offset, *last_offset);
        if !(floor <= first && first <= last && last < Offset(i64::MAX)) {
            return Err(Refusal::invalid(
                "acknowledge offsets in ascending order, each once",
            ));
        }
        floor = last + 1;
        let width = match acknowledge_types.len() as i64 {
            1 => floor - first,
            count if count == floor - first => 1,
            _ => {
                return Err(Refusal::invalid(
                    "give one type for a batch, or one for each of its offsets",
                ));
            }
        };
        for (index, &kind) in (0..).zip(acknowledge_types) {
            let verdict = match kind {
                acknowledge::GAP => Verdict::Absent,
                acknowledge::ACCEPT => Verdict::Accept,
                acknowledge::RELEASE => Verdict::Release,
                acknowledge::REJECT => Verdict::Reject,
                acknowledge::RENEW if may_renew => Verdict::Renew,
                _ => {
                    return Err(Refusal::invalid(
                        "a type is unknown, or a renewal lacks the request's flag",
                    ));
                }
            };
            verdicts.push((first + index..first + index + width, verdict));
        }
    }
    Ok(verdicts)
}

fn judge(outcome: Result<Result<(), Objection>, PartitionError>) -> Result<(), Refusal> {
    outcome?.map_err(|objection| {
        let code = match objection {
            Objection::NotHeld | Objection::NoRenewals => ErrorCode::INVALID_RECORD_STATE,
            Objection::Undelivered => ErrorCode::INVALID_REQUEST,
        };
        Refusal::new(code, objection.to_string())
    })
}

/// Ends when those that are taken are committed.
pub(super) async fn settle(
    call @ Call { version, .. }: Call<'_>,
    session: &Session,
    is_renewal: bool,
    named: impl Iterator<Item = (LogId, Vec<AcknowledgementBatch>)>,
) -> Settled {
    let mut batches = BTreeMap::<LogId, Vec<_>>::new();
    named.for_each(|(log, more)| batches.entry(log).or_default().extend(more));
    let (mut settled, mut valid) = (Settled::new(), Vec::new());
    for (log, batches) in batches {
        let verdicts = verdicts(&batches, is_renewal && version >= RENEW_VERSION_MIN);
        match locate(call, log).and_then(|target| Ok((target, verdicts?))) {
            Ok(entry) if !batches.is_empty() => valid.push(entry),
            outcome => _ = settled.insert(log, outcome.map(drop)),
        }
    }
    let logs = Vec::from_iter(valid.iter().map(|it| it.0.log));
    let outcomes = session.worker.settle(valid).await;
    settled.extend(logs.into_iter().zip(outcomes.into_iter().map(judge)));
    settled
}

pub(in super::super) async fn handle(
    call: Call<'_>,
    request: ShareAcknowledgeRequest,
    kept: &mut Option<Box<Session>>,
) -> ShareAcknowledgeResponse {
    let (names, epoch) = (
        Names(&request.group_id, &request.member_id),
        request.share_session_epoch,
    );
    let entered = match epoch {
        OPEN => Err(ErrorCode::INVALID_SHARE_SESSION_EPOCH.into()),
        _ => Session::enter(call, kept, names, epoch),
    };
    let (error_code, error_message) = Refusal::fields(&entered);
    let mut response = ShareAcknowledgeResponse {
        error_code,
        error_message,
        ..Default::default()
    };
    let Ok(session) = entered else {
        return response;
    };
    let named = request.topics.into_iter().flat_map(|topic| {
        let log = move |partition| LogId {
            topic: topic.topic_id,
            partition,
        };
        topic
            .partitions
            .into_iter()
            .map(move |it| (log(it.partition_index), it.acknowledgement_batches))
    });
    let settled = settle(call, session, request.is_renew_ack, named).await;
    let entries = settled.into_iter().map(|(log, outcome)| {
        let (error_code, error_message) = Refusal::fields(&outcome);
        let current_leader = leader_hint(error_code);
        (
            log,
            PartitionData {
                partition_index: log.partition,
                error_code,
                error_message,
                current_leader,
            },
        )
    });
    response.responses = by_topic(entries, |topic_id, partitions| {
        ShareAcknowledgeTopicResponse {
            topic_id,
            partitions,
        }
    });
    response.acquisition_lock_timeout_ms = session.lock_ms(call.broker);
    Session::exit(kept, epoch).await;
    response
}
