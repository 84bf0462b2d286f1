//! Destinations. No I/O.

use std::borrow::Cow;

use corewood_wire::message::NAME_BYTES_MAX;

use super::{Cause, Fault, Outcome};

/// The exchanges of topics, and of temporary ones.
pub(super) const TOPICS: &str = "amq.topic";
pub(super) const TEMPORARY_TOPICS: &str = "amq.direct";
const ADVISORIES: &str = "ActiveMQ.Advisory.";
const SCHEDULER: &str = "ActiveMQ.Scheduler.Management";
const LIST_MAX: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::protocols) enum Kind {
    Queue,
    Topic,
    TemporaryQueue,
    TemporaryTopic,
}

impl Kind {
    const ALL: [Self; 4] = [
        Self::Queue,
        Self::Topic,
        Self::TemporaryQueue,
        Self::TemporaryTopic,
    ];

    pub(in crate::protocols) fn scheme(self) -> &'static str {
        match self {
            Self::Queue => "queue://",
            Self::Topic => "topic://",
            Self::TemporaryQueue => "temp-queue://",
            Self::TemporaryTopic => "temp-topic://",
        }
    }

    pub(in crate::protocols) fn is_temporary(self) -> bool {
        matches!(self, Self::TemporaryQueue | Self::TemporaryTopic)
    }

    pub(in crate::protocols) fn is_topic(self) -> bool {
        matches!(self, Self::Topic | Self::TemporaryTopic)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::protocols) struct Address<'a> {
    pub kind: Kind,
    pub name: Cow<'a, str>,
}

impl<'a> Address<'a> {
    fn parse_as(kind: Kind, text: &'a str) -> Self {
        let named = Kind::ALL
            .into_iter()
            .find_map(|kind| Some((kind, text.strip_prefix(kind.scheme())?)));
        let (kind, name) = named.unwrap_or((kind, text));
        Self {
            name: name.into(),
            kind,
        }
    }

    /// From what [`Self::text`] gives.
    pub(in crate::protocols) fn parse(text: &'a str) -> Self {
        Self::parse_as(Kind::Queue, text)
    }

    /// What ACLs and other protocols know it by. For all but a topic, that is the name of a queue.
    pub(in crate::protocols) fn text(&self) -> Cow<'_, str> {
        match self.kind {
            Kind::Queue => (&*self.name).into(),
            kind => format!("{}{}", kind.scheme(), self.name).into(),
        }
    }

    /// The exchange that its messages are published to, and their routing key.
    pub(super) fn route(&self) -> (&'static str, Cow<'_, str>) {
        match self.kind {
            Kind::Topic => (TOPICS, (&*self.name).into()),
            Kind::TemporaryTopic => (TEMPORARY_TOPICS, self.text()),
            _ => ("", self.text()),
        }
    }

    /// The topic that a message has been sent to, if it has.
    pub(super) fn of_route(exchange: &str, key: &'a str) -> Option<Self> {
        match exchange {
            TOPICS => Some(Self {
                kind: Kind::Topic,
                name: key.into(),
            }),
            TEMPORARY_TOPICS => Some(Self::parse(key)).filter(|it| it.kind == Kind::TemporaryTopic),
            _ => None,
        }
    }

    pub(super) fn invalid(&self, problem: &str) -> Fault {
        Fault::new(
            Cause::Destination,
            format!(
                "the destination {}{} {problem}",
                self.kind.scheme(),
                self.name
            ),
        )
    }

    /// The destinations that it lists, with commas between them. One may name another kind.
    pub(super) fn list(&self) -> Outcome<Vec<Address<'_>>> {
        let mut list = Vec::<Address<'_>>::new();
        for (count, part) in self.name.split(',').enumerate() {
            let address = Address::parse_as(self.kind, part.trim());
            if count >= LIST_MAX {
                return Err(Fault::new(
                    Cause::Destination,
                    format!("a list may have {LIST_MAX} destinations"),
                ));
            } else if address.name.is_empty() || address.text().len() > NAME_BYTES_MAX {
                return Err(Fault::new(
                    Cause::Destination,
                    format!("the name of a destination has from 1 to {NAME_BYTES_MAX} bytes"),
                ));
            } else if address.kind == Kind::Queue && address.name.contains("://") {
                return Err(address.invalid("has :// in its name; choose another"));
            } else if address.kind == Kind::Topic && address.name.starts_with(ADVISORIES) {
                return Err(Fault::unsupported("advisory topics"));
            } else if address.kind == Kind::Topic && address.name == SCHEDULER {
                return Err(Fault::unsupported(
                    "managing scheduled messages by this topic",
                ));
            }
            list.extend((!list.contains(&address)).then_some(address));
        }
        Ok(list)
    }

    pub(super) fn is_pattern(&self) -> bool {
        !self.kind.is_temporary() && self.name.split('.').any(|it| matches!(it, "*" | ">"))
    }

    /// The key that binds a subscription to it. Whatever follows `>` means nothing.
    pub(super) fn binding_key(&self) -> Outcome<String> {
        if self.kind != Kind::Topic {
            return Ok(self.text().into());
        } else if self.name.split('.').any(|it| it == "#") {
            return Err(self.invalid("has the word #; use > for any number of words"));
        }
        let mut words = Vec::from_iter(self.name.split('.').take_while(|it| *it != ">"));
        words.extend(self.name.split('.').any(|it| it == ">").then_some("#"));
        Ok(words.join("."))
    }
}

/// What all names begin with that `pattern` matches.
pub(super) fn stem(pattern: &str) -> &str {
    let bytes = pattern
        .split('.')
        .take_while(|it| !matches!(*it, "*" | ">"))
        .map(|it| it.len() + 1)
        .sum::<usize>();
    &pattern[..bytes.saturating_sub(1)]
}

pub(super) fn matches(pattern: &str, name: &str) -> bool {
    let mut words = name.split('.');
    for wanted in pattern.split('.') {
        match (wanted, words.next()) {
            (">", _) => return true,
            (_, Some(word)) if wanted == "*" || wanted == word => {}
            _ => return false,
        }
    }
    words.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_by_words_and_all_that_it_matches_has_its_stem() {
        let cases = [
            ("a.*", "a.b", true),
            ("a.*", "a", false),
            ("a.*", "a.b.c", false),
            ("a.>", "a", true),
            ("a.>", "a.b.c", true),
            ("a.>", "ab", false),
            ("*.b", "é.b", true),
            (">", "x.y", true),
        ];
        for (pattern, name, expected) in cases {
            assert_eq!(matches(pattern, name), expected, "{pattern} {name}");
            assert!(!expected || name.starts_with(stem(pattern)));
        }
        assert_eq!(
            Address::parse("topic://a.*.>.c").binding_key().unwrap(),
            "a.*.#"
        );
    }

    #[test]
    fn a_list_has_each_once_and_no_queue_poses_as_another_kind() {
        let list = Address::parse("a, topic://b,a");
        assert_eq!(
            list.list().unwrap(),
            [Address::parse("a"), Address::parse("topic://b")]
        );
        for name in [
            "",
            "a,",
            "subscription://c/n",
            "a,queue://temp-queue://x",
            "topic://ActiveMQ.Advisory.Queue",
        ] {
            assert!(Address::parse(name).list().is_err(), "{name}");
        }
    }
}
