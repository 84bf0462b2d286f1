//! The settings of a queue. Kafka's clients know them as those of a share group.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{Span, SpanRelativeTo, Unit};

use super::definition::{
    Access, Definition, Kind, Overrides, choice, definitions, either, number, within,
};
use super::{Explanation, Rejection, Source, TopicName};

const DAY_MS: i64 = 24 * 60 * 60 * 1000;
const BOOLEAN: [&str; 2] = ["false", "true"];

/// It has the server write to a topic.
pub(crate) const DEAD_LETTERS_SETTING: &str = "errors.deadletterqueue.topic.name";

/// What each queue has been given, by its name.
pub(crate) type QueueOverrides = Arc<BTreeMap<Arc<str>, Arc<Overrides>>>;

/// Where a queue begins in a partition that is new to it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Beginning {
    Earliest,
    Latest,
    /// With the text that it was given as.
    Ago {
        milliseconds: i64,
        text: String,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct QueueSettings {
    pub beginning: Beginning,
    pub reads_committed: bool,
    pub lock_ms: i64,
    pub may_renew: bool,
    pub deliveries_max: u16,
    /// In one partition: the messages that have been delivered and are not done with.
    pub open_max: usize,
    pub backoff_ms: i64,
    pub backoff_max_ms: i64,
    pub dead_letters: Option<TopicName>,
    pub copies_dead_letters: bool,
}

definitions! {
    QueueSettings:
    "errors.deadletterqueue.copy.record.enable": Boolean, either!(copies_dead_letters, BOOLEAN),
        "Whether a dead letter has the message's key, value and headers, beside its origin.";
    "errors.deadletterqueue.topic.name": Word, DEAD_LETTERS,
        "The topic for messages that are rejected or have used up their deliveries, if any.";
    "share.auto.offset.reset": Word, BEGINNING,
        "Where the queue begins in a partition that is new to it.";
    "share.delivery.count.limit": Int, number!(deliveries_max, 1..=10_000),
        "How often a message is delivered before it is given up.";
    "share.isolation.level": Word,
        either!(reads_committed, ["read_uncommitted", "read_committed"]),
        "Whether the messages of open and aborted transactions are delivered.";
    "share.partition.max.record.locks": Int, number!(open_max, 1..=100_000),
        "How many messages of a partition may be with workers, or waiting for another delivery.";
    "share.record.lock.duration.ms": Int, number!(lock_ms, 100..=DAY_MS),
        "How long a worker has for a message before it goes to another.";
    "share.renew.acknowledge.enable": Boolean, either!(may_renew, BOOLEAN),
        "Whether a worker may ask for that time again.";
    "share.retry.backoff.max.ms": Int, number!(backoff_max_ms, 0..=DAY_MS),
        "What the wait between two deliveries grows to, if that is more than the first.";
    "share.retry.backoff.ms": Int, number!(backoff_ms, 0..=DAY_MS),
        "The wait after a message's first delivery has failed. It doubles with each further one.";
}

const DEAD_LETTERS: Access<QueueSettings> = Access {
    set: |settings, text| {
        let name = TopicName::new(text).ok().filter(|it| !it.is_internal());
        if name.is_none() && !text.is_empty() {
            return Err("the name of a topic that clients can write, or nothing".to_owned());
        }
        settings.dead_letters = name;
        Ok(())
    },
    get: |settings| {
        settings
            .dead_letters
            .as_deref()
            .unwrap_or_default()
            .to_owned()
    },
};

const BEGINNING: Access<QueueSettings> = Access {
    set: |settings, text| {
        settings.beginning = match text {
            "earliest" => Beginning::Earliest,
            "latest" => Beginning::Latest,
            _ => ago(text).ok_or("earliest, latest, or a time such as by_duration:PT1H")?,
        };
        Ok(())
    },
    get: |settings| match &settings.beginning {
        Beginning::Earliest => "earliest".to_owned(),
        Beginning::Latest => "latest".to_owned(),
        Beginning::Ago { text, .. } => text.clone(),
    },
};

fn ago(text: &str) -> Option<Beginning> {
    let span: Span = text.strip_prefix("by_duration:")?.parse().ok()?;
    let total = span.total((Unit::Millisecond, SpanRelativeTo::days_are_24_hours()));
    Some(Beginning::Ago {
        milliseconds: total.ok().filter(|it| *it >= 0.0)? as i64,
        text: text.to_owned(),
    })
}

impl Default for QueueSettings {
    fn default() -> Self {
        Self {
            beginning: Beginning::Latest,
            reads_committed: false,
            lock_ms: 30_000,
            may_renew: true,
            deliveries_max: 5,
            open_max: 2000,
            backoff_ms: 0,
            backoff_max_ms: 60_000,
            dead_letters: None,
            copies_dead_letters: true,
        }
    }
}

impl QueueSettings {
    pub(crate) fn definition(name: &str) -> Result<&'static Definition<Self>, Rejection> {
        Definition::find(
            DEFINITIONS,
            name,
            |known| known.name,
            "is not a supported group setting",
        )
    }

    /// For settings that have been committed. Any that only a newer release knows has no effect.
    pub(crate) fn in_force(own: Option<&Overrides>) -> Self {
        let mut settings = Self::default();
        for (name, text) in own.into_iter().flatten() {
            drop(Self::definition(name).and_then(|it| it.set(&mut settings, name, text)));
        }
        settings
    }

    pub(crate) fn explain(own: Option<&Overrides>) -> impl Iterator<Item = Explanation<Self>> {
        DEFINITIONS.iter().map(move |definition| {
            let given = own.and_then(|it| Some((Source::Queue, it.get(definition.name)?.clone())));
            let built_in = (Source::BuiltIn, definition.value_in(&Self::default()));
            let values = given.into_iter().chain([built_in]).collect();
            Explanation { definition, values }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_described_can_be_set_and_is_documented() {
        let manual = include_str!("../../../docs/queues.md");
        for definition in DEFINITIONS {
            let (mut settings, name) = (QueueSettings::default(), definition.name);
            let value = definition.value_in(&settings);
            definition.set(&mut settings, name, &value).unwrap();
            assert_eq!(settings, QueueSettings::default());
            assert!(manual.contains(&format!("`{name}`")), "{name}");
        }
    }

    #[test]
    fn a_beginning_may_be_some_time_ago() {
        let milliseconds = |text| match ago(text)? {
            Beginning::Ago { milliseconds, .. } => Some(milliseconds),
            _ => None,
        };
        assert_eq!(milliseconds("by_duration:P1DT1.5S"), Some(DAY_MS + 1500));
        for text in [
            "by_duration:",
            "by_duration:-PT1S",
            "by_duration:P1M",
            "PT1S",
        ] {
            assert_eq!(milliseconds(text), None, "{text}");
        }
    }
}
