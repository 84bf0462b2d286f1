//! Turns declarations of messages into code that encodes and decodes them.
//!
//! `declare` holds the macro, which only lists a struct's fields for each version. How a type is
//! laid out is in `field`, and every check on untrusted input is in `reader`.

mod declare;
mod field;
mod reader;
mod writer;

use std::fmt::Debug;

pub(super) use declare::messages;
pub use field::{Double, Field, Nullable};
#[cfg(test)]
pub use reader::ELEMENTS_MAX;
pub use reader::Reader;
pub use writer::Writer;

use super::ApiKey;

/// A request, a response or a struct inside one. Only this crate can implement it.
pub trait Message: Field + Debug + Clone + Default + PartialEq + Send + Sync + 'static {}

/// The version of a message, and what follows from it.
#[derive(Debug, Clone, Copy)]
pub struct Layout {
    pub version: i16,
    /// Lengths are varints, and each struct ends with tagged fields.
    pub flexible: bool,
}

impl Layout {
    /// A header's own fields keep their first form, even before a flexible message.
    pub const HEADER: Self = Self {
        version: 0,
        flexible: false,
    };

    pub fn of(api_key: ApiKey, version: i16) -> Self {
        Self {
            version,
            flexible: api_key.is_flexible(version),
        }
    }
}

/// The integer that holds a length where the layout is not flexible. Its range applies in both.
#[derive(Debug, Clone, Copy)]
pub enum Prefix {
    I16,
    I32,
}

impl Prefix {
    const fn length_max(self) -> usize {
        match self {
            Self::I16 => i16::MAX as usize,
            Self::I32 => i32::MAX as usize,
        }
    }
}
