use bytes::Bytes;
use corewood_wire::LeaderEpoch;
use corewood_wire::access::Operation;
use corewood_wire::kafka::Nullable;
use corewood_wire::kafka::administer_held::{
    self as wire, AdministerHeldRequest, AdministerHeldResponse, MESSAGES_MAX, PendingHeader,
    PendingMessage,
};

use super::Call;
use super::targets::Named;
use crate::protocols::kafka::errors::Refusal;
use crate::services::held::{Inquiry, Message, Place};

fn read(wire::Place { due, id }: wire::Place) -> Place {
    Place { due, id }
}

fn write(Place { due, id }: Place) -> wire::Place {
    wire::Place { due, id }
}

fn show((place, bytes): (Place, Bytes)) -> PendingMessage {
    let (message, share) = (Message::decode(&bytes), |part| bytes.slice_ref(part));
    let header = |(key, value): (_, Option<_>)| PendingHeader {
        key: share(key),
        value: value.map(share),
    };
    PendingMessage {
        place: write(place),
        key: message.key.map(share),
        value: message.value.map(share),
        headers: message.headers.into_iter().map(header).collect(),
    }
}

pub(super) async fn handle(
    call: Call<'_>,
    request: AdministerHeldRequest,
) -> AdministerHeldResponse {
    let outcome = answer(call, request).await;
    let (error_code, error_message) = Refusal::fields(&outcome);
    AdministerHeldResponse {
        error_code,
        error_message,
        ..outcome.unwrap_or_default()
    }
}

async fn answer(
    call @ Call { broker, .. }: Call<'_>,
    request: AdministerHeldRequest,
) -> Result<AdministerHeldResponse, Refusal> {
    let right = if request.cancel.is_empty() {
        Operation::Read
    } else {
        Operation::Delete
    };
    let target =
        Named::by_name(call, right, &request.topic).target(request.partition, LeaderEpoch::NONE)?;
    if request.cancel.len().max(request.ids.len()) > MESSAGES_MAX {
        return Err(Refusal::invalid(
            "name at most 1,000 messages in one request",
        ));
    }
    if !request.cancel.is_empty() {
        let places = request.cancel.into_iter().map(read).collect();
        let cancelled = broker.held.cancel(target, places).await?;
        return Ok(AdministerHeldResponse {
            cancelled: cancelled.into_iter().map(write).collect(),
            ..Default::default()
        });
    }
    let inquiry = Inquiry {
        wants_halves: false,
        after: request.after.0.map(read),
        limit: usize::try_from(request.limit)
            .unwrap_or(0)
            .min(MESSAGES_MAX),
        ids: request.ids.into_iter().collect(),
    };
    let listing = broker.held.list(target, inquiry).await?;
    Ok(AdministerHeldResponse {
        pending: listing.pending as i64,
        messages: listing.messages.into_iter().map(show).collect(),
        resume: Nullable(listing.resume.map(write)),
        ..Default::default()
    })
}
