//! DescribeTransactions and ListTransactions.

use std::collections::HashSet;

use corewood_wire::access::Operation;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::describe_transactions::{
    DescribeTransactionsRequest, DescribeTransactionsResponse, TransactionState,
};
use corewood_wire::kafka::list_transactions::{ListTransactionsRequest, ListTransactionsResponse};
use corewood_wire::kafka::transactions_log::STATUS_NAMES;

use crate::protocols::kafka::handlers::{Call, distinct};
use crate::runtime::{self, Turn};
use crate::services::Pattern;
use crate::services::access::On;

pub(crate) async fn describe(
    call @ Call { broker, .. }: Call<'_>,
    request: DescribeTransactionsRequest,
) -> DescribeTransactionsResponse {
    let mut response = DescribeTransactionsResponse::default();
    for transactional_id in distinct(request.transactional_ids) {
        let id = transactional_id.clone();
        let found = (broker.transactions.host).ask(&transactional_id, move |it, world| {
            match id.is_empty() {
                true => Err(ErrorCode::INVALID_REQUEST),
                false => it
                    .describe(&id, world)
                    .ok_or(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND),
            }
        });
        let found = async {
            call.require(Operation::Describe, On::TransactionalId(&transactional_id))?;
            found.await?
        };
        let mut state = found.await.unwrap_or_else(|error_code| TransactionState {
            error_code,
            transactional_id,
            ..Default::default()
        });
        state
            .topics
            .retain(|it| call.may(Operation::Describe, On::Topic(&it.topic)));
        response.transaction_states.push(state);
    }
    response
}

pub(crate) async fn list(
    call @ Call { broker, .. }: Call<'_>,
    request: ListTransactionsRequest,
) -> ListTransactionsResponse {
    let mut response = ListTransactionsResponse::default();
    let pattern = request.transactional_id_pattern.filter(|it| !it.is_empty());
    let Ok(pattern) = pattern.as_deref().map(Pattern::new).transpose() else {
        response.error_code = ErrorCode::INVALID_REGULAR_EXPRESSION;
        return response;
    };
    let (all, is_whole) = broker.transactions.host.gather(|it, _| it.list()).await;
    if !is_whole {
        response.error_code = ErrorCode::COORDINATOR_LOAD_IN_PROGRESS;
        return response;
    }
    let states = HashSet::<_>::from_iter(&request.state_filters);
    let producers = HashSet::<_>::from_iter(request.producer_id_filters);
    let (now, mut turn) = (runtime::now(), Turn::begin());
    for (listed, began_at) in all {
        if call.may(
            Operation::Describe,
            On::TransactionalId(&listed.transactional_id),
        ) && (states.is_empty() || states.contains(&listed.transaction_state))
            && (producers.is_empty() || producers.contains(&listed.producer_id))
            && (request.duration_filter < 0 || now.0 - began_at.0 > request.duration_filter)
            && pattern
                .as_ref()
                .is_none_or(|it| it.matches(&listed.transactional_id))
        {
            response.transaction_states.push(listed);
        }
        turn.yield_if_over().await;
    }
    response.unknown_state_filters = distinct(request.state_filters);
    (response.unknown_state_filters).retain(|state| !STATUS_NAMES.contains(&state.as_str()));
    response
}
