//! AMQP 0-9-1, as RabbitMQ speaks it.
//!
//! | Part | Has |
//! |---|---|
//! | `frame` | frames, and the two kinds that carry a message |
//! | `methods` | each method, declared once |
//! | `fields` | the types of their fields |

mod fields;
mod frame;
mod methods;
#[cfg(test)]
mod tests;

pub use frame::{
    FRAME_BYTES_MIN, FRAME_OVERHEAD_BYTES, Frame, GREETING, LEAD_BYTES, Payload, put_body,
    put_body_front, put_end, put_header,
};
pub use methods::{Method, MethodId};

use crate::counted::Truncated;
use crate::message::TableError;

/// The reply codes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u16)]
pub enum Code {
    Success = 200,
    NoRoute = 312,
    ConnectionForced = 320,
    AccessRefused = 403,
    NotFound = 404,
    ResourceLocked = 405,
    PreconditionFailed = 406,
    FrameError = 501,
    SyntaxError = 502,
    CommandInvalid = 503,
    ChannelError = 504,
    UnexpectedFrame = 505,
    ResourceError = 506,
    NotAllowed = 530,
    NotImplemented = 540,
}

impl Code {
    /// What a reply's text begins with.
    pub fn name(self) -> &'static str {
        match self {
            Self::Success => "OK",
            Self::NoRoute => "NO_ROUTE",
            Self::ConnectionForced => "CONNECTION_FORCED",
            Self::AccessRefused => "ACCESS_REFUSED",
            Self::NotFound => "NOT_FOUND",
            Self::ResourceLocked => "RESOURCE_LOCKED",
            Self::PreconditionFailed => "PRECONDITION_FAILED",
            Self::FrameError => "FRAME_ERROR",
            Self::SyntaxError => "SYNTAX_ERROR",
            Self::CommandInvalid => "COMMAND_INVALID",
            Self::ChannelError => "CHANNEL_ERROR",
            Self::UnexpectedFrame => "UNEXPECTED_FRAME",
            Self::ResourceError => "RESOURCE_ERROR",
            Self::NotAllowed => "NOT_ALLOWED",
            Self::NotImplemented => "NOT_IMPLEMENTED",
        }
    }

    /// Any other error ends the whole connection.
    pub fn ends_only_channel(self) -> bool {
        (400..500).contains(&(self as u16))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("a frame does not end as its size says")]
    BadEnd,
    #[error("a frame has the unknown type {0}")]
    UnknownFrame(u8),
    #[error("class {} has no method {}", .0.0, .0.1)]
    UnknownMethod(MethodId),
    #[error("a frame is shorter or longer than its fields")]
    WrongSize,
    #[error("a name or a routing key is not UTF-8")]
    NotText,
    #[error("a content header is not of the class basic, or has unknown properties")]
    UnknownContent,
    #[error(transparent)]
    Table(#[from] TableError),
}

impl From<Truncated> for DecodeError {
    fn from(_: Truncated) -> Self {
        Self::WrongSize
    }
}

impl DecodeError {
    pub fn code(self) -> Code {
        match self {
            Self::BadEnd | Self::UnknownFrame(_) | Self::WrongSize => Code::FrameError,
            Self::UnknownMethod(_) => Code::CommandInvalid,
            Self::UnknownContent => Code::UnexpectedFrame,
            Self::NotText | Self::Table(_) => Code::SyntaxError,
        }
    }
}
