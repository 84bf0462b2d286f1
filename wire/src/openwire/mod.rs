//! OpenWire, the protocol of ActiveMQ Classic's JMS client.
//!
//! Each side offers options, and those are used that both have offered. We offer none, which leaves one plain
//! encoding: a frame is its length, a byte for its type, and its fields. Every field has a type that is known
//! here, so nothing on the wire chooses what is built.
//!
//! | Part | Has |
//! |---|---|
//! | `fields` | the types of fields |
//! | `structures` | ids, destinations and commands, each declared once |
//! | `primitives` | the maps that properties and options are |
//! | `bodies` | what the bodies of messages hold |

mod bodies;
mod fields;
mod primitives;
mod structures;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

pub use bodies::{decode_text, encode_text, inflate};
pub use fields::{Absent, Path, Text, Throwable};
pub use primitives::{decode_map, encode_map};
pub use structures::*;

use crate::counted::Truncated;

/// Those in which the commands here are the same: from ActiveMQ 5.9 on.
pub const VERSIONS: RangeInclusive<i32> = 10..=12;
pub const MAGIC: [u8; 8] = *b"ActiveMQ";

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("a frame is shorter or longer than its fields")]
    WrongSize,
    #[error("a frame has the type {0} where that is not supported")]
    UnexpectedType(u8),
    #[error("a string is not Unicode")]
    NotText,
    #[error("a property has the unknown type {0}")]
    UnknownPrimitive(u8),
    #[error("maps and lists are nested too deep")]
    TooDeep,
    #[error("the name of a property has more than 255 bytes")]
    LongName,
}

impl From<Truncated> for DecodeError {
    fn from(_: Truncated) -> Self {
        Self::WrongSize
    }
}
