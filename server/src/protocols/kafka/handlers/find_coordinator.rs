//! A coordinator is a node. Which of its cores does the work is no concern of the client's.

use corewood_wire::access::Operation;
use corewood_wire::kafka::find_coordinator::{
    Coordinator, FindCoordinatorRequest, FindCoordinatorResponse,
};
use corewood_wire::kafka::{ErrorCode, Str};

use super::{Broker, Call};
use crate::protocols::kafka::errors::Refusal;
use crate::services::access::On;

const KEY_LIST_VERSION_MIN: i16 = 4;
const KEY_TYPE_GROUP: i8 = 0;
const KEY_TYPE_TRANSACTION: i8 = 1;

fn unavailable(reason: impl ToString) -> Refusal {
    Refusal::new(ErrorCode::COORDINATOR_NOT_AVAILABLE, reason.to_string())
}

pub(super) async fn handle(
    call @ Call { broker, .. }: Call<'_>,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let allow = |key: &str| match request.key_type {
        KEY_TYPE_GROUP => call.require(Operation::Describe, On::Group(key)),
        KEY_TYPE_TRANSACTION => call.require(Operation::Describe, On::TransactionalId(key)),
        _ => Ok(()),
    };
    let keys = match call.version >= KEY_LIST_VERSION_MIN {
        true => request.coordinator_keys,
        false => vec![request.key],
    };
    let keys = Vec::from_iter(keys.into_iter().map(|key| (allow(&key), key)));
    let ready = match request.key_type {
        _ if keys.iter().all(|it| it.0.is_err()) => Ok(()),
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
    let answer = |(allowed, key): (Result<(), ErrorCode>, Str)| match allowed
        .map_err(Refusal::from)
        .and(ready.clone())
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
    let mut coordinators = Vec::from_iter(keys.into_iter().map(answer));
    if call.version >= KEY_LIST_VERSION_MIN {
        return FindCoordinatorResponse {
            coordinators,
            ..Default::default()
        };
    }
    let single = coordinators.remove(0);
    FindCoordinatorResponse {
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
