//! Which topics the patterns of a team's members match.
//!
//! There may be very many topics, so a pattern is held against a few of them at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use corewood_wire::access::Operation;
use corewood_wire::kafka::Str;

use super::super::Topics;
use super::super::memory::NAME_BYTES;
use super::member::Profile;
use crate::services::Pattern;
use crate::services::access::On;

const NAMES_PER_STEP: usize = 100;

#[derive(Debug)]
struct Matcher {
    pattern: Pattern,
    users: usize,
    topics: BTreeSet<Str>,
    /// Of the catalog, when the latest search began.
    shape: Option<u64>,
    /// The last name that a search has looked at, and what it has found.
    search: Option<(String, BTreeSet<Str>)>,
    /// Whether any search has come to its end.
    has_searched: bool,
}

#[derive(Debug, Default)]
pub(super) struct Interest {
    matchers: BTreeMap<Str, Matcher>,
    /// Set while a search may be unfinished.
    due: Option<Instant>,
}

impl Interest {
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.due
    }

    pub(super) fn add(&mut self, profile: &Profile, now: Instant) {
        let Some((text, pattern)) = &profile.pattern else {
            return;
        };
        let matcher = self
            .matchers
            .entry(text.clone())
            .or_insert_with(|| Matcher {
                pattern: pattern.clone(),
                users: 0,
                topics: BTreeSet::new(),
                shape: None,
                search: None,
                has_searched: false,
            });
        matcher.users += 1;
        self.due = self.due.or(matcher.shape.is_none().then_some(now));
    }

    /// What it has matched is kept until the next [`Self::follow`], in case its user comes back.
    pub(super) fn subtract(&mut self, profile: &Profile) {
        if let Some(matcher) = profile
            .pattern
            .as_ref()
            .and_then(|it| self.matchers.get_mut(&it.0))
        {
            matcher.users -= 1;
        }
    }

    /// Whether some pattern has yet to be held against all topics for the first time.
    pub(super) fn is_incomplete(&self) -> bool {
        self.due.is_some() && self.matchers.values().any(|it| !it.has_searched)
    }

    /// What the names that have been matched take.
    pub(super) fn bytes(&self) -> usize {
        let names = self.matchers.values().map(|it| it.topics.len());
        2 * NAME_BYTES * names.sum::<usize>()
    }

    /// Those that it names, and those that its pattern matches. One may be both.
    pub(super) fn topics_of<'a>(&'a self, profile: &'a Profile) -> impl Iterator<Item = &'a Str> {
        let matcher = profile
            .pattern
            .as_ref()
            .and_then(|it| self.matchers.get(&it.0));
        let is_seen = |name: &&Str| {
            profile
                .rights
                .as_ref()
                .is_none_or(|it| it.allow(Operation::Describe, On::Topic(name)))
        };
        let matched = matcher.into_iter().flat_map(|it| &it.topics);
        profile.topics.iter().chain(matched.filter(is_seen))
    }

    /// Takes one step towards being up to date. Gives whether a pattern now matches other topics.
    pub(super) fn follow(&mut self, topics: &dyn Topics, now: Instant) -> bool {
        self.matchers.retain(|_, matcher| matcher.users > 0);
        let shape = Some(topics.shape());
        let is_behind = |matcher: &Matcher| matcher.search.is_some() || matcher.shape != shape;
        let next = self.matchers.values_mut().find(|it| is_behind(it));
        let is_news = next.is_some_and(|matcher| matcher.step(topics));
        self.due = self.matchers.values().any(is_behind).then_some(now);
        is_news
    }
}

impl Matcher {
    fn step(&mut self, topics: &dyn Topics) -> bool {
        let (mut last, mut found) = self.search.take().unwrap_or_else(|| {
            self.shape = Some(topics.shape());
            Default::default()
        });
        for _ in 0..NAMES_PER_STEP {
            let Some(name) = topics.after(&last) else {
                self.has_searched = true;
                return std::mem::replace(&mut self.topics, found) != self.topics;
            };
            found.extend(self.pattern.matches(name).then(|| Str::copied(name)));
            name.clone_into(&mut last);
        }
        self.search = Some((last, found));
        false
    }
}
