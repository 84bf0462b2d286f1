//! RocketMQ's Remoting protocol, for both servers and clients.
//!
//! | Module | Has |
//! |---|---|
//! | `command` | the frame of every request and response |
//! | [`request`], [`result`] | their codes |
//! | [`bodies`] | the bodies that are JSON |
//! | [`message`] | messages as they are sent in batches, and as they are pulled |
//! | [`properties`] | a message's properties |

pub mod bodies;
mod codes;
mod command;
pub mod message;
pub mod properties;
#[cfg(test)]
mod tests;

pub use codes::{request, result};
pub use command::{ACCESS_KEY, Command, DecodeError, Encoding, FRAME_BYTES_MAX, Kind, SIGNATURE};
