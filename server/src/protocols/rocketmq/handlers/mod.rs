//! The requests. Each handler reads its frame and checks rights at once, and leaves a [`Job`].

mod call;
mod filters;
mod lanes;
mod locks;
mod members;
mod offsets;
mod pull;
mod retry;
mod send;
mod stocks;
mod topics;
mod transactions;

pub(super) use call::Call;
use corewood_wire::rocketmq::{request, result};
pub(super) use filters::Filters;
use futures_util::future::LocalBoxFuture;
pub(super) use lanes::Lanes;
pub(super) use stocks::Stocks;
pub(super) use topics::ensure_topic;

use super::reply::{Outcome, Refusal};
use crate::runtime::Lease;
use crate::services::relay::Mark;

/// The rest of a request's work.
pub(super) type Job = LocalBoxFuture<'static, Outcome>;

/// A handler whose job may wait for long takes the request's `lease`.
pub(super) fn begin(call: Call<'_>, lease: &mut Option<Lease>) -> Outcome<Job> {
    match call.command.code {
        request::SEND | request::SEND_V2 | request::SEND_BATCH => send::begin(call),
        request::PULL | request::LITE_PULL => pull::begin(call, lease.take().expect("it has one")),
        request::SEND_BACK => retry::send_back(call),
        request::END_TRANSACTION => transactions::end(call),
        request::QUERY_OFFSET => offsets::query(call),
        request::UPDATE_OFFSET => offsets::update(call),
        request::SEARCH_OFFSET => offsets::search(call),
        request::MIN_OFFSET => offsets::seek(call, Mark::Start),
        request::MAX_OFFSET => offsets::seek(call, Mark::End),
        request::HEARTBEAT => members::heartbeat(call),
        request::UNREGISTER => members::unregister(call),
        request::LIST_CONSUMERS => members::list(call),
        request::LOCK => locks::lock(call),
        request::UNLOCK => locks::unlock(call),
        request::ROUTE => topics::route(call),
        request::CREATE_TOPIC => topics::create(call),
        request::DELETE_TOPIC | request::FORGET_TOPIC => topics::delete(call),
        request::LIST_TOPICS => topics::list(call),
        request::CHECK_FILTER => members::check_filter(call),
        code => Err(Refusal::new(
            result::NOT_SUPPORTED,
            format!("request type {code} not supported"),
        )),
    }
}
