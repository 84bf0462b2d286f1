//! Fetch, with or without a session.

mod answer;
mod incremental;
mod session;
mod wanted;

use std::time::Duration;

use answer::Answer;
use bytes::Bytes;
use corewood_storage::{Isolation, ReadLimit};
use corewood_wire::kafka::fetch::{FetchRequest, TOPIC_ID_VERSION_MIN};
use corewood_wire::kafka::{DecodeError, ErrorCode, RequestHeader};
pub(super) use incremental::OpenSession;
use wanted::{Located, Wanted, size};

use super::{Call, isolation};
use crate::partitions::Patience;
use crate::protocols::kafka::response::Response;

/// The most records that one response carries, whatever the client asks for.
const RESPONSE_BYTES_MAX: usize = 55 << 20;
/// The session epochs of requests that name all their partitions.
const NO_SESSION: i32 = -1;
const NEW_SESSION: i32 = 0;

/// How much a fetch may take, and how long it may wait.
#[derive(Clone, Copy)]
struct Terms {
    limit: ReadLimit,
    patience: Patience,
    isolation: Isolation,
}

impl Terms {
    fn new(call @ Call { broker, .. }: Call<'_>, request: &FetchRequest) -> Self {
        let wait = Duration::from_millis(size(request.max_wait_ms) as u64);
        Self {
            limit: ReadLimit {
                bytes: call
                    .visitor
                    .within_quota(size(request.max_bytes).min(RESPONSE_BYTES_MAX)),
                memory_bytes: broker.budget.shared_bytes_max(),
                at_least_one: true,
            },
            isolation: isolation(request.isolation_level),
            patience: Patience {
                bytes_min: size(request.min_bytes),
                wait_max: wait.min(broker.profile.timeouts.idle),
            },
        }
    }
}

/// `kept` is the connection's one session.
pub(super) async fn respond(
    call @ Call {
        broker, version, ..
    }: Call<'_>,
    kept: &mut Option<OpenSession>,
    header: &RequestHeader,
    body: Bytes,
    hurry: impl Future<Output = ()>,
) -> Result<Response, DecodeError> {
    let request: FetchRequest = header.decode_body(body)?;
    let terms = Terms::new(call, &request);
    let mut answer = Answer::new(version);
    let (id, epoch) = (request.session_id, request.session_epoch);
    let has_ids = version >= TOPIC_ID_VERSION_MIN;
    let wanted = wanted::named(request.topics, has_ids);

    let session = match epoch {
        NO_SESSION => {
            kept.take_if(|open| open.id() == id);
            None
        }
        NEW_SESSION => {
            // The old one goes first, so that its memory can serve the new one.
            *kept = None;
            *kept = OpenSession::start(broker, has_ids, &wanted);
            kept.as_mut()
        }
        _ => {
            let forgotten = wanted::forgotten(request.forgotten_topics_data, has_ids);
            let resumed = OpenSession::resume(kept, id, epoch, has_ids, &wanted, &forgotten);
            if resumed.is_err() || kept.is_none() {
                answer.response.error_code = resumed.err().unwrap_or(ErrorCode::NONE);
                return Ok(answer.encode(call, header));
            }
            kept.as_mut()
        }
    };
    match session {
        Some(open) => open.fetch(call, terms, hurry, &mut answer).await,
        None => fetch_all(call, &wanted, terms, hurry, &mut answer).await,
    }
    Ok(answer.encode(call, header))
}

/// The answer names no session, which tells the client to name every partition again next time.
async fn fetch_all(
    call @ Call { broker, .. }: Call<'_>,
    wanted: &[Wanted],
    mut terms: Terms,
    hurry: impl Future<Output = ()>,
    answer: &mut Answer,
) {
    let located = Located::find(call, wanted, terms.isolation);
    if located.has_refusals() {
        terms.patience.bytes_min = 0;
    }
    let partitions = &broker.partitions;
    let outcomes = partitions.fetch(&located.fetches, terms.limit, terms.patience, hurry);
    for (wanted, outcome) in wanted.iter().zip(located.merge(wanted, outcomes.await)) {
        answer.add(wanted, outcome.map(|(_, read)| read));
    }
}
