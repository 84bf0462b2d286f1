//! ShareFetch.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use corewood_storage::{Batches, LogId};
use corewood_wire::kafka::share_fetch::{
    AcquiredRecords, CLOSE, OPEN, PartitionData, RECORD_LIMIT, ShareFetchRequest,
    ShareFetchResponse, ShareFetchableTopicResponse,
};
use corewood_wire::kafka::{DecodeError, Records, RequestHeader};

use super::super::Call;
use super::acknowledge::settle;
use super::session::{Names, Session};
use super::{by_topic, leader_hint, locate};
use crate::cluster::policy::Direction;
use crate::protocols::kafka::errors::Refusal;
use crate::protocols::kafka::response::Response;
use crate::services::queues::{Appetite, Taken};

/// What a response says of one partition.
struct Entry {
    settled: Result<(), Refusal>,
    taken: Result<Taken, Refusal>,
}

impl Default for Entry {
    fn default() -> Self {
        Self {
            settled: Ok(()),
            taken: Ok(Taken::default()),
        }
    }
}

type Entries = BTreeMap<LogId, Entry>;

fn size(count: i32) -> usize {
    count.try_into().unwrap_or(0)
}

pub(in super::super) async fn respond(
    call: Call<'_>,
    kept: &mut Option<Box<Session>>,
    header: &RequestHeader,
    body: Bytes,
    hurry: impl Future<Output = ()>,
) -> Result<Response, DecodeError> {
    let outcome = serve(call, kept, header.decode_body(body)?, hurry).await;
    let (error_code, error_message) = Refusal::fields(&outcome);
    let ((entries, acquisition_lock_timeout_ms), mut batches) =
        (outcome.unwrap_or_default(), Vec::new());
    let entries = entries
        .into_iter()
        .map(|(log, entry)| (log, show(log, entry, &mut batches)));
    let mut response = ShareFetchResponse {
        responses: by_topic(entries, |topic_id, partitions| {
            ShareFetchableTopicResponse {
                topic_id,
                partitions,
            }
        }),
        error_code,
        error_message,
        acquisition_lock_timeout_ms,
        ..Default::default()
    };
    response.throttle_time_ms =
        call.charge(Direction::Consume, batches.iter().map(Batches::bytes).sum());
    Ok(Response {
        frame: header.encode_response::<ShareFetchRequest>(&response),
        batches,
    })
}

/// With the time for which messages are locked.
async fn serve(
    call: Call<'_>,
    kept: &mut Option<Box<Session>>,
    request: ShareFetchRequest,
    hurry: impl Future<Output = ()>,
) -> Result<(Entries, i32), Refusal> {
    let (broker, epoch) = (call.broker, request.share_session_epoch);
    let named = request.topics.iter().flat_map(|topic| {
        let log = |partition| LogId {
            topic: topic.topic_id,
            partition,
        };
        topic
            .partitions
            .iter()
            .map(move |it| (log(it.partition_index), &it.acknowledgement_batches))
    });
    let mut acknowledged = named.clone().filter(|it| !it.1.is_empty()).peekable();
    if epoch == OPEN && acknowledged.peek().is_some() {
        return Err(Refusal::invalid("a new session has nothing to acknowledge"));
    }
    let session = Session::enter(
        call,
        kept,
        Names(&request.group_id, &request.member_id),
        epoch,
    )?;
    let forgotten = request.forgotten_topics_data.iter().flat_map(|it| {
        it.partitions.iter().map(|&partition| LogId {
            topic: it.topic_id,
            partition,
        })
    });
    let added = Vec::from_iter(named.map(|it| it.0));
    session.update(&added, forgotten)?;

    let mut entries = Entries::from_iter(added.into_iter().map(|log| (log, Entry::default())));
    let acknowledged = acknowledged.map(|(log, batches)| (log, batches.clone()));
    for (log, settled) in settle(call, session, request.is_renew_ack, acknowledged).await {
        entries.entry(log).or_default().settled = settled;
    }
    if epoch != CLOSE && !request.is_renew_ack && request.max_records > 0 {
        take(call, session, &request, hurry, &mut entries).await;
    }
    let lock_ms = session.lock_ms(broker);
    Session::exit(kept, epoch).await;
    Ok((entries, lock_ms))
}

async fn take(
    call @ Call { broker, .. }: Call<'_>,
    session: &mut Session,
    request: &ShareFetchRequest,
    hurry: impl Future<Output = ()>,
    entries: &mut Entries,
) {
    let mut wait =
        Duration::from_millis(size(request.max_wait_ms) as u64).min(broker.profile.timeouts.idle);
    let mut targets = Vec::new();
    for log in session.logs() {
        match locate(call, log) {
            Ok(target) => targets.push(target),
            Err(refusal) => {
                (entries.entry(log).or_default().taken, wait) = (Err(refusal), Duration::ZERO)
            }
        }
    }
    let appetite = Appetite {
        messages: size(request.max_records),
        bytes: call
            .visitor
            .within_quota(size(request.max_bytes).min(broker.budget.shared_bytes_max())),
        is_strict: request.share_acquire_mode == RECORD_LIMIT,
        is_fresh: true,
    };
    let outcomes = session.worker.take(&targets, appetite, wait, hurry).await;
    // The first partition goes to the back whether or not it had anything, so each has its turn.
    session.last_served = targets.first().map(|it| it.log);
    for (log, outcome) in outcomes {
        entries.entry(log).or_default().taken = outcome.map_err(Refusal::from);
    }
}

/// Adds what the answer leaves a place for to `batches`.
fn show(log: LogId, Entry { settled, taken }: Entry, batches: &mut Vec<Batches>) -> PartitionData {
    let (error_code, error_message) = Refusal::fields(&taken);
    let (acknowledge_error_code, acknowledge_error_message) = Refusal::fields(&settled);
    let taken = taken.unwrap_or_default();
    let acquired = taken.deliveries.into_iter().map(|it| AcquiredRecords {
        first_offset: it.offsets.start,
        last_offset: it.offsets.end + -1,
        delivery_count: it.count.try_into().unwrap_or(i16::MAX),
    });
    let own = Batches::Memory(taken.batches);
    let bytes = own.bytes();
    batches.extend((bytes > 0).then_some(own));
    PartitionData {
        partition_index: log.partition,
        current_leader: leader_hint(if error_code.is_error() {
            error_code
        } else {
            acknowledge_error_code
        }),
        records: Records::External(bytes),
        acquired_records: acquired.collect(),
        error_code,
        error_message,
        acknowledge_error_code,
        acknowledge_error_message,
    }
}
