//! What can go wrong only in RocketMQ's protocol, and the checks of a response that find it.

use std::fmt;

use corewood_wire::Offset;
use corewood_wire::rocketmq::{Command, result};

use super::route::Queue;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("cannot {action}: code {code} ({remark}); {}", advice(*code))]
    Refused {
        action: String,
        code: i16,
        remark: String,
    },

    #[error("a response has no number in its field {field}; report this as a bug in the broker")]
    Incomplete { field: &'static str },

    #[error(
        "{address} answered a request that was not waiting; report this as a bug in the broker"
    )]
    StrayAnswer { address: String },

    #[error("the route of topic {topic} has no queue, or one without a leader; check its brokers")]
    Leaderless { topic: String },

    #[error("topic {topic} has no messages; send some with `corewood-perf rocketmq produce`")]
    Empty { topic: String },

    #[error(
        "{queue} should end at offset {expected} after this run but ends at {found}; unless \
         another client wrote to it, the broker lost or repeated messages"
    )]
    EndOffset {
        queue: Queue,
        expected: Offset,
        found: Offset,
    },

    #[error("{queue} does not hold the messages that were acknowledged, each at its offset")]
    Altered { queue: Queue },

    #[error(
        "{queue} did not give offset {expected} when that was next; unless a delayed or \
         transactional message took it, the broker skipped or repeated messages"
    )]
    Discontinuity { queue: Queue, expected: Offset },
}

/// Fails on any code but success, even one that a client would retry or take as a weaker ack, since
/// either would blur the figures. `action` follows the word "cannot".
pub fn check(response: &Command<'_>, action: fmt::Arguments<'_>) -> Result<(), Fault> {
    if response.code == result::SUCCESS {
        return Ok(());
    }
    Err(Fault::Refused {
        action: action.to_string(),
        code: response.code,
        remark: response.remark.escape_debug().to_string(),
    })
}

pub fn offset_in(response: &Command<'_>, field: &'static str) -> Result<Offset, Fault> {
    let number = response.field(field).and_then(|text| text.parse().ok());
    number.map(Offset).ok_or(Fault::Incomplete { field })
}

fn advice(code: i16) -> &'static str {
    match code {
        result::NO_TOPIC => "check the topic's name",
        result::NO_PERMISSION => "check --user, its secret key and its rights",
        result::MESSAGE_ILLEGAL => "lower --record-size",
        result::OFFSET_MOVED => "check that the topic's retention keeps a whole run",
        _ => "see the broker's log",
    }
}
