//! Which tags a consumer wants, and from when. No I/O.
//!
//! Clients check tags again themselves. So when it is in doubt which they want, they get all.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use corewood_wire::Timestamp;
use corewood_wire::rocketmq::bodies::{Consumer, FROM_LAST, PUSH, Subscription, TAG_LANGUAGE};
use corewood_wire::rocketmq::result;

use crate::protocols::rocketmq::reply::{Outcome, Refusal};
use crate::runtime::{Budget, Lease};
use crate::services::presence::NoRoom;

/// What a subscription takes beside its text, and each tag of it.
const ENTRY_BYTES: usize = 128;
/// A longer list is left to the client.
const EXPRESSION_BYTES_MAX: usize = 4 << 10;

pub(super) fn unsupported() -> Refusal {
    Refusal::new(
        result::BAD_FILTER,
        "SQL92 filters are not supported; filter by tags",
    )
}

/// `None` is all, those without a tag included.
#[derive(Debug, Clone, Default)]
pub(super) struct Filter(Option<Rc<BTreeSet<Box<str>>>>);

impl Filter {
    pub(super) fn parse(language: &str, expression: &str) -> Outcome<Self> {
        if !["", TAG_LANGUAGE].contains(&language) {
            return Err(unsupported());
        } else if expression.trim() == "*" || expression.len() > EXPRESSION_BYTES_MAX {
            return Ok(Self(None));
        }
        let tags = BTreeSet::from_iter(
            expression
                .split("||")
                .map(str::trim)
                .filter(|it| !it.is_empty())
                .map(Into::into),
        );
        Ok(Self((!tags.is_empty()).then(|| tags.into())))
    }

    /// `tag` is looked for only if that matters.
    pub(super) fn passes<'a>(&self, tag: impl FnOnce() -> Option<&'a str>) -> bool {
        self.0
            .as_ref()
            .is_none_or(|tags| tag().is_some_and(|it| tags.contains(it)))
    }

    pub(super) fn bytes(&self) -> usize {
        self.0
            .iter()
            .flat_map(|it| it.iter())
            .map(|it| ENTRY_BYTES + it.len())
            .sum()
    }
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

    /// For a pull that has only the `version` of its subscription.
    pub(super) fn find(&self, group: &str, topic: &str, version: i64) -> Outcome<Filter> {
        let entry = self
            .0
            .get(group)
            .and_then(|it| it.by_topic.get(topic))
            .filter(|it| it.version >= version);
        entry.map_or(Ok(Filter::default()), |it| it.filter.clone())
    }
}
