//! What a request is answered with.

use std::borrow::Cow;

use corewood_wire::rocketmq::{Command, DecodeError, Encoding, Kind, bodies, result};
use serde::Serialize;

use crate::cluster::{ChangeError, Rejection};
use crate::services::presence::NoRoom;
use crate::services::relay::Fault;

pub(super) type Outcome<T = Reply> = Result<T, Refusal>;

#[derive(Debug, Default)]
pub(super) struct Reply {
    pub code: i16,
    pub remark: Cow<'static, str>,
    pub fields: Vec<(Cow<'static, str>, Cow<'static, str>)>,
    pub body: Vec<u8>,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{remark}")]
pub(super) struct Refusal {
    pub code: i16,
    remark: Cow<'static, str>,
}

impl Reply {
    pub(super) fn json(body: &impl Serialize) -> Self {
        Self {
            body: bodies::encode(body),
            ..Self::default()
        }
    }

    pub(super) fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.fields.push((name.into(), value.to_string().into()));
        self
    }

    /// The frame up to its body, and then that.
    pub(super) fn encode(self, encoding: Encoding, opaque: i32) -> [Vec<u8>; 2] {
        let Self {
            code,
            remark,
            fields,
            body,
        } = self;
        let command = Command {
            kind: Kind::Response,
            body: &body,
            encoding,
            code,
            opaque,
            remark,
            fields,
        };
        [command.encode_head(), body]
    }
}

impl Refusal {
    pub(super) fn new(code: i16, remark: impl Into<Cow<'static, str>>) -> Self {
        Self {
            code,
            remark: remark.into(),
        }
    }

    /// Of a message.
    pub(super) fn illegal(remark: impl Into<Cow<'static, str>>) -> Self {
        Self::new(result::MESSAGE_ILLEGAL, remark)
    }

    /// Of anything else in a request.
    pub(super) fn invalid(remark: impl Into<Cow<'static, str>>) -> Self {
        Self::new(result::INVALID_PARAMETER, remark)
    }
}

impl From<Refusal> for Reply {
    fn from(Refusal { code, remark }: Refusal) -> Self {
        Self {
            code,
            remark,
            ..Self::default()
        }
    }
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        let code = match fault {
            Fault::Unknown => result::NO_TOPIC,
            Fault::Unavailable(_) => result::NOT_AVAILABLE,
            Fault::Refused(_) | Fault::OutOfRange(..) => result::SYSTEM_ERROR,
        };
        Self::new(code, fault.to_string())
    }
}

impl From<ChangeError> for Refusal {
    fn from(error: ChangeError) -> Self {
        match error {
            ChangeError::Rejected(rejection) => rejection.into(),
            error => Self::new(result::NOT_AVAILABLE, error.to_string()),
        }
    }
}

impl From<Rejection> for Refusal {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Internal(_) => Self::new(result::NO_PERMISSION, rejection.to_string()),
            _ => Self::invalid(rejection.to_string()),
        }
    }
}

impl From<NoRoom> for Refusal {
    fn from(error: NoRoom) -> Self {
        Self::new(result::NOT_AVAILABLE, error.to_string())
    }
}

impl From<DecodeError> for Refusal {
    fn from(error: DecodeError) -> Self {
        Self::invalid(format!("the request's body cannot be read: {error}"))
    }
}
