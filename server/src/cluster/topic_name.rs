//! Topic names, which become directory names.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use corewood_wire::kafka::{offsets_log, transactions_log};
use serde::{Deserialize, Serialize};

use super::{Rejection, Side};

/// With a dash and a partition of five digits, this fills a file name.
const BYTES_MAX: usize = 249;

/// For consumer groups and their offsets, and for transactions.
const INTERNAL: [&str; 2] = [offsets_log::TOPIC, transactions_log::TOPIC];

/// A legal topic name. It cannot name anything outside the data directory.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct TopicName(Arc<str>);

impl TopicName {
    pub(crate) fn new(name: &str) -> Result<Self, Rejection> {
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        let problem = match name {
            "" => "it is empty",
            "." | ".." => "it cannot be \".\" or \"..\"",
            _ if name.len() > BYTES_MAX => "it is longer than 249 characters",
            _ if !name.bytes().all(is_legal) => "use only ASCII letters, digits, '.', '_' and '-'",
            _ => return Ok(Self(name.into())),
        };
        Err(Rejection::InvalidName(problem))
    }

    /// Whether the server keeps this topic for itself. Clients may only read it.
    pub(crate) fn is_internal(&self) -> bool {
        INTERNAL.contains(&&**self) || self.side().is_some()
    }

    /// What it holds for another topic, if it is one of the server's side topics.
    pub(crate) fn side(&self) -> Option<Side> {
        Side::ALL
            .into_iter()
            .find(|side| self.starts_with(side.prefix()))
    }

    pub(crate) fn check_not_internal(&self) -> Result<(), Rejection> {
        match self.is_internal() {
            true => Err(Rejection::Internal(self.clone())),
            false => Ok(()),
        }
    }
}

impl Deref for TopicName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for TopicName {
    fn borrow(&self) -> &str {
        self
    }
}

impl fmt::Display for TopicName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_names_are_legal() {
        let too_long = "a".repeat(BYTES_MAX + 1);
        for name in ["", ".", "..", "../x", "/x", "a b", "a\0", "é", &too_long] {
            assert!(TopicName::new(name).is_err(), "{name:?}");
        }
        for name in ["a", "...", "A.b_c-9", &too_long[1..]] {
            assert!(TopicName::new(name).is_ok(), "{name:?}");
        }
    }
}
