//! One setting, of a topic or of a queue: its name, and the way between its text and its value.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::{Rejection, TopicSettings};

/// Settings that were given, as text.
pub(crate) type Overrides = BTreeMap<String, String>;

/// No value needs more, and this much of a client's text is enough to recognise it in a message.
const TEXT_CHARACTERS_MAX: usize = 255;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Boolean,
    Int,
    Long,
    Ratio,
    Word,
    /// Words with commas between them.
    List,
}

#[derive(Debug)]
pub(crate) struct Definition<S = TopicSettings> {
    pub name: &'static str,
    /// The name under which a broker holds the default.
    pub broker_name: &'static str,
    pub kind: Kind,
    pub meaning: &'static str,
    pub(super) access: Access<S>,
}

#[derive(Debug)]
pub(super) struct Access<S> {
    /// On failure, says what is accepted.
    pub set: fn(&mut S, &str) -> Result<(), String>,
    pub get: fn(&S) -> String,
}

macro_rules! number {
    ($field:ident, $range:expr) => {
        Access {
            set: |settings, text| within(text, $range).map(|value| settings.$field = value),
            // This keeps the point in a whole ratio, as Kafka does.
            get: |settings| format!("{:?}", settings.$field),
        }
    };
}

/// Two words, for false and for true.
macro_rules! either {
    ($field:ident, $words:expr) => {
        Access {
            set: |settings, text| choice(text, &$words).map(|index| settings.$field = index == 1),
            get: |settings| $words[usize::from(settings.$field)].to_owned(),
        }
    };
}

macro_rules! definitions {
    ($settings:ty: $($name:literal $(, $broker_name:literal)?: $kind:ident, $access:expr, $meaning:literal;)*) => {
        pub(super) const DEFINITIONS: &[Definition<$settings>] = &[$(Definition {
            name: $name,
            broker_name: [$($broker_name,)? $name][0],
            kind: Kind::$kind,
            meaning: $meaning,
            access: $access,
        }),*];
    };
}

pub(super) use {definitions, either, number};

pub(super) fn within<T>(text: &str, range: RangeInclusive<T>) -> Result<T, String>
where
    T: FromStr + PartialOrd + Display,
{
    let value = text.parse().ok().filter(|value| range.contains(value));
    value.ok_or_else(|| format!("a number from {} to {}", range.start(), range.end()))
}

pub(super) fn choice(text: &str, choices: &[&str]) -> Result<usize, String> {
    let index = choices.iter().position(|choice| *choice == text);
    index.ok_or_else(|| choices.join(" or "))
}

/// The items of a [`Kind::List`].
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(',').map(str::trim);
    words.filter(|word| !word.is_empty())
}

fn excerpt(text: &str) -> String {
    text.chars().take(TEXT_CHARACTERS_MAX).collect()
}

impl<S> Definition<S> {
    pub(super) fn find(
        all: &'static [Self],
        name: &str,
        name_of: fn(&Self) -> &str,
        problem: &str,
    ) -> Result<&'static Self, Rejection> {
        let found = all.iter().find(|known| name_of(known) == name);
        found.ok_or_else(|| {
            let known = Vec::from_iter(all.iter().map(name_of)).join(", ");
            let name = excerpt(name);
            Rejection::InvalidSetting(format!("{name:?} {problem}; those are {known}"))
        })
    }

    pub(super) fn value_in(&self, settings: &S) -> String {
        (self.access.get)(settings)
    }

    /// A refusal calls the setting `name`.
    pub(super) fn set(&self, settings: &mut S, name: &str, text: &str) -> Result<(), Rejection> {
        let outcome = match text.len() {
            ..=TEXT_CHARACTERS_MAX => (self.access.set)(settings, text),
            _ => Err(format!("at most {TEXT_CHARACTERS_MAX} characters")),
        };
        outcome.map_err(|accepted| {
            let text = excerpt(text);
            Rejection::InvalidSetting(format!("{name} cannot be {text:?}; use {accepted}"))
        })
    }

    /// Checks what a client gave under `name` by trying it on `scratch`, and gives the form in which
    /// it is stored and described.
    pub(super) fn plain_form(
        &self,
        scratch: &mut S,
        name: &str,
        text: &str,
    ) -> Result<String, Rejection> {
        let text = match self.kind {
            Kind::Boolean => &text.trim().to_ascii_lowercase(),
            _ => text.trim(),
        };
        self.set(scratch, name, text)?;
        if self.kind != Kind::List {
            return Ok(self.value_in(scratch));
        }
        // The order stays, since tools compare what they set with what they read.
        let mut seen = BTreeSet::new();
        Ok(Vec::from_iter(words(text).filter(|word| seen.insert(*word))).join(","))
    }
}
