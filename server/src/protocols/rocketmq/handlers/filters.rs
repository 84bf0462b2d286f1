//! Which messages a consumer wants, and from when. No I/O.
//!
//! Clients check tags again themselves. So when it is in doubt which they want, they get all. They
//! do not check SQL92, so a pull that may be meant to have such a filter gets nothing until it is known.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use corewood_wire::Timestamp;
use corewood_wire::message::Value;
use corewood_wire::rocketmq::bodies::{
    Consumer, FROM_LAST, PUSH, SQL_LANGUAGE, Subscription, TAG_LANGUAGE,
};
use corewood_wire::rocketmq::properties::{self, TAGS};
use corewood_wire::rocketmq::result;
use corewood_wire::selector::{Dialect, Selector};

use crate::protocols::rocketmq::records::property;
use crate::protocols::rocketmq::reply::{Outcome, Refusal};
use crate::runtime::{Budget, Lease};
use crate::services::presence::NoRoom;

/// What a subscription takes beside its text, and each tag of it.
const ENTRY_BYTES: usize = 128;
/// A longer list is left to the client.
const EXPRESSION_BYTES_MAX: usize = 4 << 10;

#[derive(Debug, Clone)]
pub(super) enum Filter {
    /// Those without a tag included.
    All,
    Tags(Rc<BTreeSet<Box<str>>>),
    Sql(Selector),
}

impl Filter {
    pub(super) fn parse(language: &str, expression: &str) -> Outcome<Self> {
        match language {
            "" | TAG_LANGUAGE => Ok(Self::of_tags(expression)),
            SQL_LANGUAGE => Selector::parse(expression, Dialect::Textual)
                .map(Self::Sql)
                .map_err(|error| Refusal::new(result::BAD_FILTER, error.to_string())),
            _ => Err(Refusal::new(
                result::BAD_FILTER,
                "the type of a filter is TAG or SQL92",
            )),
        }
    }

    fn of_tags(expression: &str) -> Self {
        if expression.trim() == "*" || expression.len() > EXPRESSION_BYTES_MAX {
            return Self::All;
        }
        let tags = expression
            .split("||")
            .map(str::trim)
            .filter(|it| !it.is_empty());
        match BTreeSet::from_iter(tags.map(Into::into)) {
            tags if tags.is_empty() => Self::All,
            tags => Self::Tags(tags.into()),
        }
    }

    /// Whether a message with these properties does.
    pub(super) fn passes(&self, properties: &[u8]) -> bool {
        let text = || str::from_utf8(properties).unwrap_or_default();
        match self {
            Self::All => true,
            Self::Tags(tags) => property(text(), TAGS).is_some_and(|it| tags.contains(it)),
            Self::Sql(selector) => {
                let by_name = BTreeMap::from_iter(properties::parse(text()));
                selector.matches(|name| by_name.get(name).map(|it| Value::text(it)))
            }
        }
    }

    /// About the most steps that [`Self::passes`] takes for each byte.
    pub(super) fn effort(&self) -> usize {
        match self {
            Self::All | Self::Tags(_) => 1,
            Self::Sql(selector) => selector.effort(),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::All => 0,
            Self::Tags(tags) => tags.iter().map(|it| ENTRY_BYTES + it.len()).sum(),
            Self::Sql(selector) => selector.bytes(),
        }
    }
}

/// What a pull says of its filter.
pub(super) struct Claim<'a> {
    pub language: &'a str,
    /// Without one, that of the heartbeat is meant.
    pub expression: Option<&'a str>,
    pub version: i64,
    /// The Go client calls every filter one of tags here, and says the truth in its heartbeats.
    pub may_be_mislabelled: bool,
}

/// A single word would parse too, but that is a tag.
fn looks_like_sql(expression: &str) -> bool {
    let is_word = expression
        .trim()
        .chars()
        .all(|it| it.is_alphanumeric() || "_$".contains(it));
    !is_word && Selector::parse(expression, Dialect::Textual).is_ok()
}

struct Entry {
    filter: Outcome<Filter>,
    version: i64,
    _lease: Lease,
}

struct Group {
    by_topic: BTreeMap<String, Entry>,
    /// When it joined, if it wants only what comes after that.
    start: Option<Timestamp>,
}

/// Those of a connection's last heartbeat.
#[derive(Default)]
pub(in super::super) struct Filters(BTreeMap<String, Group>);

impl Filters {
    pub(super) fn add(
        &mut self,
        consumer: &Consumer,
        joined: Timestamp,
        budget: &Budget,
    ) -> Result<(), NoRoom> {
        let start = (consumer.manner == PUSH && consumer.beginning == FROM_LAST).then_some(joined);
        let group = self.0.entry(consumer.group.clone()).or_insert(Group {
            by_topic: BTreeMap::new(),
            start,
        });
        for Subscription {
            topic,
            expression,
            language,
            version,
        } in &consumer.subscriptions
        {
            let filter = Filter::parse(language, expression);
            let bytes = 2 * ENTRY_BYTES + topic.len() + filter.as_ref().map_or(0, Filter::bytes);
            let lease = budget.spare_session(bytes).ok_or(NoRoom::Memory)?;
            group.by_topic.insert(
                topic.clone(),
                Entry {
                    _lease: lease,
                    version: *version,
                    filter,
                },
            );
        }
        Ok(())
    }

    pub(super) fn start_of(&self, group: &str) -> Option<Timestamp> {
        self.0.get(group)?.start
    }

    pub(super) fn into_starts(self) -> BTreeMap<String, Timestamp> {
        self.0
            .into_iter()
            .filter_map(|(name, group)| Some((name, group.start?)))
            .collect()
    }

    /// The one that a pull means.
    pub(super) fn find(&self, group: &str, topic: &str, claim: &Claim<'_>) -> Outcome<Filter> {
        let known = (self.0.get(group).and_then(|it| it.by_topic.get(topic)))
            .filter(|it| it.version >= claim.version)
            .map(|it| it.filter.clone());
        let unknown = || {
            let remark = "no heartbeat on this connection has told of the subscription yet; pull again after one";
            Err(Refusal::new(result::NO_SUBSCRIPTION, remark))
        };
        match (claim.expression, known) {
            (None, Some(known)) => known,
            (None, None) if claim.may_be_mislabelled || claim.language == SQL_LANGUAGE => unknown(),
            (Some(text), known) if claim.may_be_mislabelled => match known.transpose()? {
                Some(Filter::Sql(selector)) if selector.text() == text => Ok(Filter::Sql(selector)),
                // Taken for a tag, it would have the group pass over all its messages.
                None | Some(Filter::All | Filter::Sql(_)) if looks_like_sql(text) => unknown(),
                _ => Ok(Filter::of_tags(text)),
            },
            (text, _) => Filter::parse(claim.language, text.unwrap_or_default()),
        }
    }
}
