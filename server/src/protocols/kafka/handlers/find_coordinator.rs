//! A coordinator is a node. Which of its cores does the work is no concern of the client's.

use corewood_wire::kafka::find_coordinator::{
    Coordinator, FindCoordinatorRequest, FindCoordinatorResponse,
};
use corewood_wire::kafka::{ErrorCode, Str};

use super::{Broker, Call};
use crate::protocols::kafka::errors::Refusal;

const KEY_TYPE_GROUP: i8 = 0;
const KEY_TYPE_TRANSACTION: i8 = 1;

fn unavailable(reason: impl ToString) -> Refusal {
    Refusal::new(ErrorCode::COORDINATOR_NOT_AVAILABLE, reason.to_string())
}

pub(super) async fn handle(
    Call { broker, .. }: Call<'_>,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let ready = match request.key_type {
        KEY_TYPE_GROUP => broker.groups.ensure_log().await.map_err(unavailable),
        KEY_TYPE_TRANSACTION => broker
            .transactions
            .host
            .ensure_log()
            .await
            .map_err(unavailable),
        _ => Err(Refusal::invalid(
            "only groups and transactional ids have coordinators",
        )),
    };
    let answer = |key: Str| match ready
        .clone()
        .and_then(|()| find(broker, request.key_type, &key))
    {
        Ok(found) => Coordinator { key, ..found },
        Err(refusal) => Coordinator {
            node_id: -1,
            port: -1,
            error_code: refusal.code,
            error_message: refusal.message,
            key,
            ..Default::default()
        },
    };
    // Older versions ask about one key and newer ones about a list. Each reads its own fields.
    let single = answer(request.key);
    FindCoordinatorResponse {
        coordinators: request.coordinator_keys.into_iter().map(answer).collect(),
        error_code: single.error_code,
        error_message: single.error_message,
        node_id: single.node_id,
        host: single.host,
        port: single.port,
        ..Default::default()
    }
}

fn find(broker: &Broker, key_type: i8, key: &str) -> Result<Coordinator, Refusal> {
    let catalog = broker.partitions.catalog();
    let id = match key_type {
        KEY_TYPE_GROUP => broker.groups.coordinator_of(key),
        _ => broker.transactions.host.coordinator_of(key),
    };
    let found = id.and_then(|id| catalog.roster.nodes.get_key_value(&id));
    let (id, node) = found.ok_or_else(|| unavailable("its partition has no leader"))?;
    Ok(Coordinator {
        node_id: id.0,
        host: node.registration.host.clone().into(),
        port: node.registration.port.into(),
        error_message: None,
        ..Default::default()
    })
}
