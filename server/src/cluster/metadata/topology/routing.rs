//! Which queues a message goes to.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use corewood_wire::message::{NAME_BYTES_MAX, Properties, Table, Value};

use super::{Binding, Bindings, Destination, ExchangeKind, Map, QueueId, Topology};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Route {
    pub queue: QueueId,
    /// It leads through an exchange that delays.
    pub may_delay: bool,
}

/// How the arguments of a binding are held against a message's headers.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Matching {
    needs_all: bool,
    /// Whether names that begin with `x-` count.
    has_x: bool,
}

impl Matching {
    const ARGUMENT: &str = "x-match";

    /// `None` if `arguments` name an unknown one.
    pub(crate) fn of(arguments: Table<'_>) -> Option<Self> {
        let (needs_all, has_x) = match arguments
            .get(Self::ARGUMENT)
            .map_or(Some("all"), Value::as_text)?
        {
            "all" => (true, false),
            "any" => (false, false),
            "all-with-x" => (true, true),
            "any-with-x" => (false, true),
            _ => return None,
        };
        Some(Self { needs_all, has_x })
    }

    /// An argument without a value asks only that the header is there.
    fn holds(self, arguments: Table<'_>, headers: &BTreeMap<&[u8], Value<'_>>) -> bool {
        let counts = |name: &[u8]| {
            name != Self::ARGUMENT.as_bytes() && (self.has_x || !name.starts_with(b"x-"))
        };
        let mut verdicts = arguments
            .entries()
            .filter(|it| counts(it.0))
            .map(|(name, wanted)| {
                headers
                    .get(name)
                    .is_some_and(|&it| wanted == Value::Void || wanted.is_like(it))
            });
        match self.needs_all {
            true => verdicts.all(|it| it),
            false => verdicts.any(|it| it),
        }
    }
}

/// Walks the keys of a topic exchange as the tree of words that their order makes of them. It comes to
/// each branch once, however many `#` there are.
struct Walk<'a, 'f, F> {
    keys: &'a Map<Arc<str>, Bindings>,
    words: Vec<&'f str>,
    found: F,
}

impl<'a, F: FnMut(&'a Bindings)> Walk<'a, '_, F> {
    fn has_branch(&self, stem: &str) -> bool {
        let mut later = self
            .keys
            .range::<str, _>((Bound::Included(stem), Bound::Unbounded));
        later.next().is_some_and(|it| it.0.starts_with(stem))
    }

    /// `stem` is empty or ends in a dot. It matches the first words of any of these rising `counts`.
    fn branch(&mut self, stem: &mut String, counts: &[usize]) {
        let mut next = Vec::from_iter(
            counts
                .iter()
                .filter_map(|&count| Some((*self.words.get(count)?, count + 1))),
        );
        self.step(stem, "#", counts[0]..=self.words.len());
        self.step(stem, "*", next.iter().map(|it| it.1));
        next.retain(|it| !["*", "#"].contains(&it.0));
        next.sort_unstable();
        for alike in next.chunk_by(|left, right| left.0 == right.0) {
            self.step(stem, alike[0].0, alike.iter().map(|it| it.1));
        }
    }

    fn step(
        &mut self,
        stem: &mut String,
        word: &str,
        counts: impl DoubleEndedIterator<Item = usize> + Clone,
    ) {
        let (length, Some(most)) = (stem.len(), counts.clone().next_back()) else {
            return;
        };
        stem.push_str(word);
        if most == self.words.len() {
            self.keys
                .get(stem.as_str())
                .into_iter()
                .for_each(&mut self.found);
        }
        stem.push('.');
        if self.has_branch(stem) {
            self.branch(stem, &Vec::from_iter(counts));
        }
        stem.truncate(length);
    }
}

fn choose<'a>(
    kind: ExchangeKind,
    bound: &'a Map<Arc<str>, Bindings>,
    (keys, headers): (&[&str], Table<'_>),
    mut take: impl FnMut(&'a Binding),
) {
    let mut found = |bindings: &'a Bindings| bindings.iter().for_each(|it| take(it));
    match kind {
        ExchangeKind::Direct => keys
            .iter()
            .filter_map(|&key| bound.get(key))
            .for_each(found),
        ExchangeKind::Fanout => bound.values().for_each(found),
        ExchangeKind::Topic => {
            for key in keys.iter().filter(|it| it.len() <= NAME_BYTES_MAX) {
                // An empty key has no words, rather than an empty one.
                let words = key.split('.').filter(|_| !key.is_empty()).collect();
                bound
                    .get("")
                    .filter(|_| key.is_empty())
                    .into_iter()
                    .for_each(&mut found);
                Walk {
                    keys: bound,
                    words,
                    found: &mut found,
                }
                .branch(&mut String::new(), &[0]);
            }
        }
        ExchangeKind::Headers => {
            let headers = headers.entries().collect();
            for binding in bound.values().flatten() {
                let arguments = binding.arguments.as_table();
                if Matching::of(arguments).is_some_and(|it| it.holds(arguments, &headers)) {
                    take(binding);
                }
            }
        }
    }
}

impl Topology {
    /// Fills `routes` with one for each queue that `exchange` leads a message to, by any of its `keys`.
    pub(crate) fn route(
        &self,
        space: &str,
        exchange: &str,
        keys: &[&str],
        properties: &Properties<'_>,
        routes: &mut Vec<Route>,
    ) {
        routes.clear();
        let Some(names) = self.spaces.get(space) else {
            return;
        };
        let (mut next, mut later, mut seen) =
            (Some((exchange, false)), Vec::new(), BTreeSet::new());
        while let Some((name, may_delay)) = next.take().or_else(|| later.pop()) {
            let Some(found) = self.exchange(space, name) else {
                continue;
            };
            let (may_delay, mut has_matched) = (may_delay || found.delays, false);
            let mut reach = |queue: &str| {
                // Many keys may each lead to all of them.
                if routes.len() > 2 * names.queues.size() {
                    tidy(routes);
                }
                routes.extend(names.queues.get(queue).map(|it| Route {
                    queue: it.id,
                    may_delay,
                }))
            };
            let mut pass = |name| {
                later.extend((name != exchange && seen.insert(name)).then_some((name, may_delay)))
            };
            if name.is_empty() {
                keys.iter().for_each(|key| reach(key));
            } else if let Some(bound) = names.outbound.get(name) {
                choose(found.kind, bound, (keys, properties.headers()), |binding| {
                    if binding
                        .selector
                        .as_ref()
                        .is_some_and(|it| !it.matches(|name| properties.look_up(name)))
                    {
                        return;
                    }
                    has_matched = true;
                    match &binding.destination {
                        Destination::Queue(name) => reach(name),
                        Destination::Exchange(name) => pass(&**name),
                    }
                });
            }
            found
                .alternate
                .as_deref()
                .filter(|_| !has_matched)
                .into_iter()
                .for_each(pass);
        }
        tidy(routes);
    }
}

fn tidy(routes: &mut Vec<Route>) {
    routes.sort_unstable();
    routes.dedup_by_key(|it| it.queue);
}
