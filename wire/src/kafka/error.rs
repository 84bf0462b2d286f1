//! What can be wrong with a frame.

use super::ApiKey;

/// Why a frame could not be decoded. A `field` is named as `Struct.field`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("API key {key} is not supported; send only what ApiVersions lists")]
    UnknownApi { key: i16 },

    #[error(
        "{api_key} version {version} is not supported; use a version from {} to {}",
        api_key.versions().start(),
        api_key.versions().end()
    )]
    UnsupportedVersion {
        api_key: ApiKey,
        version: i16,
        correlation_id: i32,
    },

    #[error("the frame ends before {field} does")]
    Truncated { field: &'static str },

    #[error("{field} has an impossible length")]
    Length { field: &'static str },

    #[error("{field} is null, which this version does not allow")]
    Null { field: &'static str },

    #[error("{field} is not UTF-8")]
    Utf8 { field: &'static str },

    #[error("{field} takes the message past {limit} elements; split it into several")]
    TooManyElements { field: &'static str, limit: usize },

    #[error("the response answers request {found}, but the answer to {expected} was due")]
    Correlation { expected: i32, found: i32 },
}

/// Why a record of an internal log cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum EntryError {
    #[error("its {part} is marked {found}, which this release does not know; run a newer release")]
    Unknown { part: &'static str, found: i16 },
    #[error(transparent)]
    Malformed(#[from] DecodeError),
}
