//! Conditions on a message's properties: JMS's selectors, and RocketMQ's SQL92 filters.
//!
//! The grammar and the treatment of types are ActiveMQ's, but for three places where that departs from
//! JMS: `NOT a = 1` is `NOT (a = 1)`, a missing property is unknown on either side of `=`, and whole
//! numbers do not wrap around.

mod evaluate;
mod like;
mod parse;
#[cfg(test)]
mod tests;
mod token;
mod tree;

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::message::Value;

pub const TEXT_BYTES_MAX: usize = 4096;
/// Of parentheses, signs and `NOT` within each other.
pub const DEPTH_MAX: usize = 32;
const TEXTUAL_PREFIX: &str = "convert_string_expressions:";

/// It is stored by its position, so new ones go at the end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Dialect {
    Jms,
    /// All properties are text, which is read as a number or boolean where it is compared with one.
    /// It also has RocketMQ's `CONTAINS`, `STARTSWITH` and `ENDSWITH`.
    Textual,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the selector is wrong at character {place}: {problem}")]
pub struct SelectorError {
    /// The first character is 1.
    pub place: usize,
    pub problem: Problem,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("it has more than {TEXT_BYTES_MAX} bytes; shorten it")]
    TooLong,
    #[error("it is nested more than {DEPTH_MAX} deep; use fewer parentheses, signs and NOTs")]
    TooDeep,
    #[error("put {0} there")]
    Expected(&'static str),
    #[error("what begins there does not end; close it with {0}")]
    Unclosed(&'static str),
    #[error("no operator or name has this character; write text in single quotes, and != as <>")]
    Character,
    #[error("the number is malformed or too large; write it like 12, 014, 0xC or 1.2E1")]
    Number,
    #[error("nothing can be compared with NULL; write IS NULL or IS NOT NULL")]
    Null,
    #[error("{0} is not supported; select by a property that the sender sets")]
    Unsupported(&'static str),
}

/// A problem, and the offset in bytes where it is.
type Fault = (usize, Problem);

#[derive(Clone)]
pub struct Selector(Arc<Parsed>);

struct Parsed {
    text: Box<str>,
    dialect: Dialect,
    root: tree::Node,
}

impl Selector {
    /// A blank text selects every message, as in JMS.
    pub fn parse(text: &str, dialect: Dialect) -> Result<Self, SelectorError> {
        let (start, dialect) = match text.starts_with(TEXTUAL_PREFIX) {
            true => (TEXTUAL_PREFIX.len(), Dialect::Textual),
            false => (0, dialect),
        };
        let root = match text.len() {
            ..=TEXT_BYTES_MAX => parse::parse(text, start, dialect),
            _ => Err((TEXT_BYTES_MAX, Problem::TooLong)),
        };
        let root = root.map_err(|(offset, problem)| SelectorError {
            place: 1 + text.char_indices().take_while(|it| it.0 < offset).count(),
            problem,
        })?;
        Ok(Self(Arc::new(Parsed {
            text: text.into(),
            dialect,
            root,
        })))
    }

    /// Selects what both it and `condition` do.
    pub fn and(&self, condition: &str) -> Result<Self, SelectorError> {
        let (text, dialect) = self.source();
        let own = text.strip_prefix(TEXTUAL_PREFIX).unwrap_or(text);
        let prefix = &text[..text.len() - own.len()];
        Self::parse(&format!("{prefix}({own}) AND ({condition})"), dialect)
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// About how much memory it takes, together with its clones.
    pub fn bytes(&self) -> usize {
        size_of::<Parsed>() + self.0.text.len() + self.0.root.heap_bytes()
    }

    /// About the most steps that [`Self::matches`] takes for each byte of the properties.
    pub fn effort(&self) -> usize {
        1 + self.text().len() / 8
    }

    /// Whether it is true, and so neither false nor unknown, of the properties that `lookup` gives by name.
    pub fn matches<'a>(&self, lookup: impl Fn(&str) -> Option<Value<'a>>) -> bool {
        evaluate::is_true(&self.0.root, self.0.dialect, &lookup)
    }

    fn source(&self) -> (&str, Dialect) {
        (self.text(), self.0.dialect)
    }
}

impl fmt::Debug for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Selector{:?}", self.source())
    }
}

impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        self.source() == other.source()
    }
}

impl Eq for Selector {}

impl PartialOrd for Selector {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Selector {
    fn cmp(&self, other: &Self) -> Ordering {
        self.source().cmp(&other.source())
    }
}

impl Serialize for Selector {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.source().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Selector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (text, dialect) = <(String, Dialect)>::deserialize(deserializer)?;
        Self::parse(&text, dialect).map_err(de::Error::custom)
    }
}
