//! The protocols that clients speak. An adapter only translates.

pub(crate) mod http;
pub(crate) mod kafka;
