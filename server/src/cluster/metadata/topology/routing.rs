//! Which queues a message goes to, worked out in steps between which the core can do other things.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use corewood_wire::message::{NAME_BYTES_MAX, Properties, Table, TableIndex, Value};

use super::{Binding, Bindings, Destination, ExchangeKind, Map, QueueId, Topology};

/// The bindings of one source, by their keys.
type Bound = Map<Arc<str>, Bindings>;

/// What decides where a message goes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Inquiry<'a> {
    pub space: &'a str,
    pub exchange: &'a str,
    /// Any of them may match.
    pub keys: &'a [&'a str],
    pub properties: &'a Properties<'a>,
}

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
    fn holds(self, arguments: Table<'_>, headers: &TableIndex<'_>) -> bool {
        let counts = |name: &[u8]| {
            name != Self::ARGUMENT.as_bytes() && (self.has_x || !name.starts_with(b"x-"))
        };
        let mut verdicts = arguments
            .entries()
            .filter(|it| counts(it.0))
            .map(|(name, wanted)| {
                headers
                    .get(name)
                    .is_some_and(|it| wanted == Value::Void || wanted.is_like(it))
            });
        match self.needs_all {
            true => verdicts.all(|it| it),
            false => verdicts.any(|it| it),
        }
    }
}

/// Walks the keys of a topic exchange as the tree of words that their order makes of them. It comes to
/// each branch once, however many `#` there are, and yields the bindings there if they match.
struct Walk<'a> {
    bound: &'a Bound,
    words: Vec<&'a str>,
    /// The branch that it is on. It is empty or ends in a dot.
    stem: String,
    ahead: Vec<Branch<'a>>,
}

struct Branch<'a> {
    /// How much of the stem comes before its word.
    stem_bytes: usize,
    word: &'a str,
    /// It matches the first words of any of these, which rise. There is at least one.
    counts: Vec<usize>,
}

impl<'a> Walk<'a> {
    fn new(bound: &'a Bound, key: &'a str) -> Self {
        let mut walk = Self {
            bound,
            // An empty key has no words, rather than an empty one.
            words: key.split('.').filter(|_| !key.is_empty()).collect(),
            stem: String::new(),
            ahead: Vec::new(),
        };
        walk.fork(&[0]);
        walk
    }

    /// The stem matches the first words of any of these `counts`.
    fn fork(&mut self, counts: &[usize]) {
        let stem_bytes = self.stem.len();
        let mut add = |word, counts: Vec<usize>| {
            self.ahead.extend((!counts.is_empty()).then_some(Branch {
                stem_bytes,
                word,
                counts,
            }))
        };
        let mut next = Vec::from_iter(
            counts
                .iter()
                .filter_map(|&count| Some((*self.words.get(count)?, count + 1))),
        );
        add("#", (counts[0]..=self.words.len()).collect());
        add("*", next.iter().map(|it| it.1).collect());
        next.retain(|it| !["*", "#"].contains(&it.0));
        next.sort_unstable();
        for alike in next.chunk_by(|left, right| left.0 == right.0) {
            add(alike[0].0, alike.iter().map(|it| it.1).collect());
        }
    }

    fn goes_on(&self) -> bool {
        let stem = self.stem.as_str();
        let mut later = self.bound.range::<str, _>((Included(stem), Unbounded));
        later.next().is_some_and(|it| it.0.starts_with(stem))
    }
}

impl<'a> Iterator for Walk<'a> {
    type Item = Option<&'a Bindings>;

    fn next(&mut self) -> Option<Self::Item> {
        let branch = self.ahead.pop()?;
        self.stem.truncate(branch.stem_bytes);
        self.stem.push_str(branch.word);
        let is_whole = branch.counts.last() == Some(&self.words.len());
        let found = is_whole.then(|| self.bound.get(self.stem.as_str()));
        self.stem.push('.');
        if self.goes_on() {
            self.fork(&branch.counts);
        }
        Some(found.flatten())
    }
}

/// The bindings that any of `keys` leads to. Each item is a short step, which may have found none.
fn search<'a>(
    kind: ExchangeKind,
    bound: &'a Bound,
    keys: &'a [&'a str],
) -> Box<dyn Iterator<Item = Option<&'a Bindings>> + 'a> {
    match kind {
        ExchangeKind::Direct => Box::new(keys.iter().map(|&key| bound.get(key))),
        ExchangeKind::Fanout | ExchangeKind::Headers => Box::new(bound.values().map(Some)),
        ExchangeKind::Topic => {
            let keys = keys.iter().filter(|it| it.len() <= NAME_BYTES_MAX);
            Box::new(keys.flat_map(|key| {
                let wordless = key.is_empty().then(|| bound.get(""));
                wordless.into_iter().chain(Walk::new(bound, key))
            }))
        }
    }
}

impl Binding {
    /// `headers` are there if its source chooses by them.
    fn passes(&self, headers: Option<&TableIndex<'_>>, properties: &Properties<'_>) -> bool {
        let arguments = self.arguments.as_table();
        headers.is_none_or(|headers| {
            Matching::of(arguments).is_some_and(|it| it.holds(arguments, headers))
        }) && (self.selector.as_ref()).is_none_or(|it| it.matches(|name| properties.look_up(name)))
    }
}

impl Topology {
    /// Fills `routes` with one for each queue that a message goes to.
    ///
    /// Clients decide how long that takes, by their bindings and selectors. So it awaits `pause` after each
    /// binding, step of a search and exchange, and nothing else.
    pub(crate) async fn route(
        &self,
        Inquiry {
            space,
            exchange,
            keys,
            properties,
        }: Inquiry<'_>,
        routes: &mut Vec<Route>,
        mut pause: impl AsyncFnMut(),
    ) {
        routes.clear();
        let Some(names) = self.spaces.get(space) else {
            return;
        };
        let (mut next, mut later, mut seen) =
            (Some((exchange, false)), Vec::new(), BTreeSet::new());
        let headers = LazyCell::new(|| TableIndex::of(properties.headers()));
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
                let headers = (found.kind == ExchangeKind::Headers).then(|| &*headers);
                for bindings in search(found.kind, bound, keys) {
                    for binding in bindings.into_iter().flatten() {
                        if binding.passes(headers, properties) {
                            has_matched = true;
                            match &binding.destination {
                                Destination::Queue(name) => reach(name),
                                Destination::Exchange(name) => pass(&**name),
                            }
                        }
                        pause().await;
                    }
                    pause().await;
                }
            }
            if let Some(alternate) = found.alternate.as_deref().filter(|_| !has_matched) {
                pass(alternate);
            }
            if !later.is_empty() {
                pause().await;
            }
        }
        tidy(routes);
    }
}

fn tidy(routes: &mut Vec<Route>) {
    routes.sort_unstable();
    routes.dedup_by_key(|it| it.queue);
}
