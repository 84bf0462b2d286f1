//! Why a channel or a connection is closed.

use std::fmt::Display;

use corewood_wire::amqp::{Code, DecodeError, Method, MethodId};

use crate::cluster::{ChangeError, Rejection};
use crate::protocols::push;
use crate::services::stations::Refusal;

pub(super) type Outcome<T = ()> = Result<T, Exception>;

/// Its code says which of the two.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{} - {text}", code.name())]
pub(super) struct Exception {
    pub code: Code,
    text: String,
    /// The method that has caused it, if one has.
    cause: MethodId,
}

impl Exception {
    pub(super) fn new(code: Code, text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            cause: MethodId::default(),
            code,
        }
    }

    pub(super) fn caused_by(self, cause: MethodId) -> Self {
        Self { cause, ..self }
    }

    pub(super) fn precondition(text: impl Into<String>) -> Self {
        Self::new(Code::PreconditionFailed, text)
    }

    /// `what` is such as `queue 'a' in vhost '/'`.
    pub(super) fn not_found(what: impl Display) -> Self {
        Self::new(Code::NotFound, format!("no {what}"))
    }

    /// By the queue that is `what`.
    pub(super) fn refused(what: impl Display, refusal: &Refusal) -> Self {
        match refusal {
            Refusal::Gone => Self::not_found(what),
            Refusal::Exclusive => {
                Self::new(Code::AccessRefused, format!("{what} in exclusive use"))
            }
            Refusal::InUse => Self::precondition(format!("{what} in use")),
            Refusal::NotEmpty => Self::precondition(format!("{what} not empty")),
            _ => Self::new(Code::ResourceError, format!("{what}: {refusal}")),
        }
    }

    /// The `close` of `channel`, or with 0 of the connection.
    pub(super) fn put(&self, output: &mut Vec<u8>, channel: u16) {
        let (code, text, MethodId(class, method)) =
            (self.code as u16, &*self.to_string(), self.cause);
        match channel {
            0 => Method::ConnectionClose {
                code,
                text,
                class,
                method,
            }
            .put(output, 0),
            _ => Method::ChannelClose {
                code,
                text,
                class,
                method,
            }
            .put(output, channel),
        }
    }
}

impl From<DecodeError> for Exception {
    fn from(error: DecodeError) -> Self {
        Self::new(error.code(), error.to_string())
    }
}

impl From<ChangeError> for Exception {
    fn from(error: ChangeError) -> Self {
        match error {
            ChangeError::Rejected(Rejection::InvalidSetting(text)) => Self::precondition(text),
            error => Self::new(Code::ResourceError, error.to_string()),
        }
    }
}

pub(super) type Ending = push::Ending<Exception>;

impl From<Exception> for Ending {
    fn from(exception: Exception) -> Self {
        Self::Fault(exception)
    }
}

impl From<DecodeError> for Ending {
    fn from(error: DecodeError) -> Self {
        Self::Fault(error.into())
    }
}
