//! The frames of STOMP 1.0, 1.1 and 1.2.

mod frame;
mod scanner;
#[cfg(test)]
mod tests;

pub use frame::{Frame, put_head};
pub use scanner::{Scan, Scanner};

/// Of a command and its headers, with the blank line after them.
pub const HEAD_BYTES_MAX: usize = 64 * 1024;
pub const HEADERS_MAX: usize = 1000;

/// None quotes the frame, which may hold a password.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("a frame has more than {HEAD_BYTES_MAX} bytes of headers; put the data in its body")]
    HeadTooLarge,
    #[error("a frame has more than {HEADERS_MAX} headers; put the data in its body")]
    TooManyHeaders,
    #[error("a frame has a NUL before its body; end the headers with a blank line")]
    NulInHead,
    #[error("a header lacks its name or its colon; write it as name:value")]
    Header,
    #[error("a command or a header is not UTF-8")]
    NotText,
    #[error("content-length is not a number of bytes below 4 GiB")]
    ContentLength,
    #[error("a frame does not end with a NUL; check that content-length counts bytes")]
    BadEnd,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    V1_0,
    V1_1,
    V1_2,
}

impl Version {
    pub const ALL: [Self; 3] = [Self::V1_0, Self::V1_1, Self::V1_2];

    pub fn name(self) -> &'static str {
        match self {
            Self::V1_0 => "1.0",
            Self::V1_1 => "1.1",
            Self::V1_2 => "1.2",
        }
    }

    /// The newest that the client lists. One that has no list speaks 1.0.
    pub fn negotiate(accept_version: Option<&str>) -> Option<Self> {
        let names = accept_version.unwrap_or("1.0").split(',');
        let is_listed = |version: &Self| names.clone().any(|it| it.trim() == version.name());
        Self::ALL.into_iter().rfind(is_listed)
    }
}
