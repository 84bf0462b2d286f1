//! Edits of the topology, and routing through it, against plain lists and a naive matcher.

use std::collections::BTreeSet;

use corewood_wire::message::{Properties, Property, Table, Value, Width};
use corewood_wire::selector::Dialect;
use fastrand::Rng;
use futures_util::FutureExt;

use super::*;

const SEEDS: u64 = 300;
const SPACES: [&str; 2] = [DEFAULT_SPACE, "other"];
/// Queues and exchanges share these, and must not be taken for each other.
const NAMES: [&str; 5] = ["a", "b", "c", "d", "amq.topic"];
const KINDS: [ExchangeKind; 4] = [
    ExchangeKind::Direct,
    ExchangeKind::Fanout,
    ExchangeKind::Topic,
    ExchangeKind::Headers,
];

fn queue(id: u128, space: &str, name: &str) -> Arc<Queue> {
    Arc::new(Queue {
        id: QueueId(id),
        space: space.into(),
        name: name.into(),
        home: Home::OwnLog(topic(id)),
        rules: QueueRules::default(),
    })
}

fn topic(number: u128) -> TopicId {
    TopicId(number.to_be_bytes())
}

fn binding(source: &str, key: &str, queue: &str, arguments: TableBuf) -> Arc<Binding> {
    let destination = Destination::Queue(queue.into());
    Arc::new(Binding {
        source: source.into(),
        key: key.into(),
        destination,
        arguments,
        selector: None,
    })
}

impl Topology {
    fn make(&mut self, edit: TopologyEdit) {
        assert!(self.admits(&edit), "{edit:?}");
        self.edit(edit);
    }

    /// Has a queue for each of `bindings`, whose id is its place there.
    fn bound(source: &str, bindings: impl IntoIterator<Item = (String, TableBuf)>) -> Self {
        let mut topology = Self::default();
        for (id, (key, arguments)) in (0..).zip(bindings) {
            let name = id.to_string();
            topology.make(TopologyEdit::AddQueue(queue(id, DEFAULT_SPACE, &name)));
            topology.make(TopologyEdit::Bind(
                DEFAULT_SPACE.into(),
                binding(source, &key, &name, arguments),
            ));
        }
        topology
    }

    fn routes(&self, space: &str, exchange: &str, keys: &[&str], headers: Table<'_>) -> Vec<Route> {
        let mut routes = vec![Route {
            queue: QueueId(u128::MAX),
            may_delay: false,
        }];
        let properties = Properties::default().with(Property::Headers, Value::Table(headers));
        let inquiry = Inquiry {
            space,
            exchange,
            keys,
            properties: &properties,
        };
        let routing = self.route(inquiry, &mut routes, async || {});
        routing.now_or_never().unwrap();
        routes
    }

    /// In routing a message that goes nowhere.
    fn pauses(&self, exchange: &str, key: &str) -> usize {
        let (mut count, mut routes) = (0, Vec::new());
        let inquiry = Inquiry {
            space: DEFAULT_SPACE,
            exchange,
            keys: &[key],
            properties: &Properties::default(),
        };
        let routing = self.route(inquiry, &mut routes, async || count += 1);
        routing.now_or_never().unwrap();
        assert_eq!(routes, []);
        count
    }

    fn reached(&self, space: &str, exchange: &str, keys: &[&str], headers: Table<'_>) -> Vec<u128> {
        self.routes(space, exchange, keys, headers)
            .iter()
            .map(|it| it.queue.0)
            .collect()
    }
}

fn words(key: &str) -> Vec<&str> {
    key.split('.').filter(|_| !key.is_empty()).collect()
}

fn matches(pattern: &[&str], words: &[&str]) -> bool {
    match (pattern, words) {
        (["#", rest @ ..], _) => (0..=words.len()).any(|taken| matches(rest, &words[taken..])),
        ([first, rest @ ..], [word, others @ ..]) => {
            ["*", word].contains(first) && matches(rest, others)
        }
        _ => pattern.is_empty() && words.is_empty(),
    }
}

fn has_headers(arguments: Table<'_>, headers: Table<'_>) -> bool {
    let way = arguments
        .get("x-match")
        .map_or("all", |it| it.as_text().unwrap());
    let mut wanted = Vec::from_iter(arguments.entries().filter(|it| it.0 != b"x-match"));
    wanted.retain(|it| way.ends_with("-with-x") || !it.0.starts_with(b"x-"));
    let is_there = |(name, value): &&(&[u8], Value<'_>)| {
        headers
            .get(name)
            .is_some_and(|it| *value == Value::Void || value.is_like(it))
    };
    let found = wanted.iter().filter(is_there).count();
    if way.starts_with("all") {
        found == wanted.len()
    } else {
        found > 0
    }
}

/// Some of the words sort between a word and that word with a dot, and some only look like wildcards.
fn any_key(random: &mut Rng, words_max: usize) -> String {
    let words = [
        "a", "a", "b", "*", "*", "#", "#", "", "a-", "ab", "#a", "*!",
    ];
    let count = random.usize(..=words_max);
    Vec::from_iter((0..count).map(|_| random.choice(words).unwrap())).join(".")
}

fn any_headers(random: &mut Rng) -> TableBuf {
    let values = [
        Value::Void,
        Value::long(1),
        Value::Integer(Width::U8, 1),
        Value::text("1"),
    ];
    let entries =
        ["a", "b", "x-c"].map(|name| (name, random.choice(values).filter(|_| random.bool())));
    entries
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .collect()
}

fn any_arguments(random: &mut Rng) -> TableBuf {
    let mut arguments = any_headers(random);
    if let Some(way) = ["all", "any", "all-with-x", "any-with-x"].get(random.usize(..5)) {
        arguments.push("x-match", Value::text(way));
    }
    arguments
}

/// One space, as lists.
#[derive(Debug, Default)]
struct Model {
    queues: Vec<Arc<Queue>>,
    exchanges: Vec<(Arc<str>, Exchange)>,
    bindings: Vec<Arc<Binding>>,
}

impl Model {
    fn queue(&self, name: &str) -> Option<&Arc<Queue>> {
        self.queues.iter().find(|it| *it.name == *name)
    }

    fn exchange(&self, name: &str) -> Option<&Exchange> {
        let own = self
            .exchanges
            .iter()
            .find(|it| *it.0 == *name)
            .map(|it| &it.1);
        own.or(BUILT_IN.iter().find(|it| it.0 == name).map(|it| &it.1))
    }

    fn is_source(&self, name: &str) -> bool {
        self.bindings.iter().any(|it| *it.source == *name)
    }

    fn has_ends_of(&self, binding: &Binding) -> bool {
        self.exchange(&binding.source).is_some()
            && match &binding.destination {
                Destination::Queue(name) => self.queue(name).is_some(),
                Destination::Exchange(name) => self.exchange(name).is_some(),
            }
    }

    fn count(&self) -> usize {
        self.queues.len() + self.exchanges.len() + self.bindings.len()
    }

    /// Whether that has changed anything.
    fn edit(&mut self, edit: TopologyEdit) -> bool {
        let (before, sources) = (
            self.count(),
            BTreeSet::from_iter(self.bindings.iter().map(|it| it.source.clone())),
        );
        match edit {
            TopologyEdit::AddQueue(queue) if self.queue(&queue.name).is_none() => {
                self.queues.push(queue)
            }
            TopologyEdit::RemoveQueues(ids) => self.queues.retain(|it| !ids.contains(&it.id)),
            TopologyEdit::AddExchange(_, name, exchange) if self.exchange(&name).is_none() => {
                self.exchanges.push((name, exchange));
            }
            TopologyEdit::RemoveExchange(_, name) => self.exchanges.retain(|it| it.0 != name),
            TopologyEdit::Bind(_, binding) if !self.bindings.contains(&binding) => {
                self.bindings.push(binding)
            }
            TopologyEdit::Unbind(_, binding) => self.bindings.retain(|it| *it != binding),
            _ => {}
        }
        // Each round may end an exchange, which may be the last destination of another.
        for _ in 0..=NAMES.len() {
            self.bindings = self
                .bindings
                .iter()
                .filter(|it| self.has_ends_of(it))
                .cloned()
                .collect();
            let is_spent = |it: &(Arc<str>, Exchange)| {
                it.1.auto_delete && sources.contains(&it.0) && !self.is_source(&it.0)
            };
            self.exchanges = self
                .exchanges
                .iter()
                .filter(|it| !is_spent(it))
                .cloned()
                .collect();
        }
        self.count() != before
    }

    fn route(
        &self,
        name: &str,
        keys: &[&str],
        headers: Table<'_>,
        seen: &mut Vec<String>,
    ) -> BTreeSet<u128> {
        let Some(exchange) = self
            .exchange(name)
            .filter(|_| !seen.iter().any(|it| it == name))
        else {
            return BTreeSet::new();
        };
        seen.push(name.into());
        let chosen = self.bindings.iter().filter(|it| {
            *it.source == *name
                && (it.selector.is_none()
                    || headers.get("a").and_then(Value::as_integer) == Some(1))
                && keys.iter().any(|key| match exchange.kind {
                    ExchangeKind::Direct => *it.key == **key,
                    ExchangeKind::Fanout => true,
                    ExchangeKind::Topic => matches(&words(&it.key), &words(key)),
                    ExchangeKind::Headers => has_headers(it.arguments.as_table(), headers),
                })
        });
        let mut next = Vec::from_iter(chosen.map(|it| it.destination.clone()));
        if name.is_empty() {
            next.extend(keys.iter().map(|&key| Destination::Queue(key.into())));
        } else if next.is_empty() {
            next.extend(exchange.alternate.clone().map(Destination::Exchange));
        }
        let reached = next.iter().flat_map(|it| match it {
            Destination::Queue(name) => self.queue(name).iter().map(|it| it.id.0).collect(),
            Destination::Exchange(name) => self.route(name, keys, headers, seen),
        });
        reached.collect()
    }

    fn any_edit(&self, space: &str, id: u128, random: &mut Rng) -> TopologyEdit {
        let [name, other] = [(); 2].map(|()| Arc::<str>::from(random.choice(NAMES).unwrap()));
        let binding = Arc::new(Binding {
            source: name.clone(),
            key: any_key(random, 2).into(),
            destination: if random.bool() {
                Destination::Queue(other.clone())
            } else {
                Destination::Exchange(other.clone())
            },
            arguments: any_arguments(random),
            selector: (random.u8(..4) == 0)
                .then(|| Selector::parse("a = 1", Dialect::Jms).unwrap()),
        });
        let known = random.choice(&self.bindings).unwrap_or(&binding).clone();
        match random.u8(..16) {
            0 | 1 => TopologyEdit::AddQueue(queue(id, space, &name)),
            2 => {
                let ids = [name, other].map(|it| self.queue(&it).map_or(QueueId(id), |it| it.id));
                TopologyEdit::RemoveQueues(ids.into())
            }
            3..6 => {
                let exchange = Exchange {
                    auto_delete: random.bool(),
                    alternate: random
                        .choice([None, Some("".into()), Some(other.clone()), Some(other)])
                        .unwrap(),
                    ..Exchange::built_in(random.choice(KINDS).unwrap())
                };
                TopologyEdit::AddExchange(space.into(), name, exchange)
            }
            6 => TopologyEdit::RemoveExchange(space.into(), name),
            7 => TopologyEdit::Unbind(space.into(), binding),
            8 => TopologyEdit::Unbind(space.into(), known),
            9 => TopologyEdit::Bind(space.into(), known),
            _ => TopologyEdit::Bind(space.into(), binding),
        }
    }

    fn check(&self, topology: &Topology, space: &str, random: &mut Rng) {
        for name in NAMES.into_iter().chain([""]) {
            assert_eq!(topology.queue_named(space, name), self.queue(name));
            assert_eq!(topology.exchange(space, name), self.exchange(name));
            assert_eq!(topology.is_source(space, name), self.is_source(name));
            let (keys, headers) = ([(); 2].map(|()| any_key(random, 2)), any_headers(random));
            let keys = &[&*keys[0], &*keys[1]][random.usize(..2)..];
            let expected = self.route(name, keys, headers.as_table(), &mut Vec::new());
            let reached = topology.reached(space, name, keys, headers.as_table());
            assert_eq!(
                reached,
                Vec::from_iter(expected),
                "{name} {keys:?} {headers:?} in {self:#?}"
            );
        }
        for queue in &self.queues {
            assert_eq!(
                [
                    topology.queue(queue.id),
                    topology.queue_on(topic(queue.id.0))
                ],
                [Some(queue); 2]
            );
        }
        assert!(
            self.bindings
                .iter()
                .all(|it| topology.has_binding(space, it))
        );
    }

    fn add_to(&self, topology: &mut Topology, space: &str) {
        let queues = self.queues.iter().cloned().map(TopologyEdit::AddQueue);
        let exchanges = self
            .exchanges
            .iter()
            .map(|it| TopologyEdit::AddExchange(space.into(), it.0.clone(), it.1.clone()));
        let bindings = self
            .bindings
            .iter()
            .map(|it| TopologyEdit::Bind(space.into(), it.clone()));
        queues
            .chain(exchanges)
            .chain(bindings)
            .for_each(|it| topology.make(it));
    }
}

/// All that it has, whichever edits have led to that.
fn contents(topology: &Topology) -> Vec<u8> {
    let spaces = SPACES.map(|it| topology.spaces.get(it).cloned().unwrap_or_default());
    postcard::to_stdvec(&(spaces, &topology.by_id, &topology.by_topic, topology.weight)).unwrap()
}

#[test]
fn any_edits_leave_what_plain_lists_have_and_nothing_else() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let (mut topology, mut models) = (Topology::default(), SPACES.map(|_| Model::default()));
        let mut random = Rng::with_seed(seed);
        for id in 0..120 {
            let place = usize::from(random.u8(..4) == 0);
            let (space, model) = (SPACES[place], &mut models[place]);
            let (edit, queues) = (model.any_edit(space, id, &mut random), model.queues.clone());
            assert_eq!(topology.admits(&edit), model.edit(edit.clone()), "{edit:?}");
            if topology.admits(&edit) {
                let (copy, before) = (topology.clone(), contents(&topology));
                let gone = BTreeSet::from_iter(topology.edit(edit).iter().map(|it| it.id));
                let expected = queues.iter().filter(|it| !model.queues.contains(it));
                assert_eq!(gone, expected.map(|it| it.id).collect());
                assert!(topology.version() > copy.version() && contents(&copy) == before);
            }
            if id % 40 == 0 {
                topology = postcard::from_bytes(&postcard::to_stdvec(&topology).unwrap()).unwrap();
            }
            let mut afresh = Topology::default();
            for (model, space) in models.iter().zip(SPACES) {
                model.check(&topology, space, &mut random);
                model.add_to(&mut afresh, space);
            }
            assert!(
                contents(&topology) == contents(&afresh),
                "{topology:#?} is not {afresh:#?}"
            );
        }
    }
}

#[test]
fn a_topic_exchange_chooses_as_a_naive_matcher_does() {
    for seed in 0..SEEDS {
        let mut random = Rng::with_seed(seed);
        let patterns = Vec::from_iter((0..random.usize(1..80)).map(|_| any_key(&mut random, 5)));
        let topology = Topology::bound(
            "amq.topic",
            patterns.iter().map(|it| (it.clone(), TableBuf::default())),
        );
        for key in (0..100).map(|_| any_key(&mut random, 6)) {
            let expected = (0..)
                .zip(&patterns)
                .filter(|it| matches(&words(it.1), &words(&key)));
            let reached = topology.reached(DEFAULT_SPACE, "amq.topic", &[&key], Table::default());
            assert_eq!(
                reached,
                Vec::from_iter(expected.map(|it| it.0)),
                "seed {seed}: {key:?} in {patterns:?}"
            );
        }
    }
}

/// A matcher that tries every way to divide the words would never end.
#[test]
fn the_longest_keys_are_matched_with_the_most_wildcards() {
    let patterns = [
        "#.".repeat(127) + "b",
        "#.".repeat(127) + "#",
        "#.a.".repeat(63) + "b",
        ".".repeat(254) + "*",
    ];
    let topology = Topology::bound("amq.topic", patterns.map(|it| (it, TableBuf::default())));
    let reached =
        |key: String| topology.reached(DEFAULT_SPACE, "amq.topic", &[&key], Table::default());
    assert_eq!(reached("a.".repeat(127) + "a"), [1]);
    assert_eq!(reached("a.".repeat(127) + "b"), [0, 1, 2]);
    assert_eq!(reached(".".repeat(254) + "b"), [0, 1, 3]);
    assert_eq!(reached(".".repeat(255)), [1]);
}

#[test]
fn routing_pauses_at_each_selector_argument_list_branch_and_exchange() {
    const COUNT: usize = 200;
    let space = || Arc::<str>::from(DEFAULT_SPACE);

    let mut choosy = Topology::bound("amq.direct", [Default::default()]);
    for number in 0..COUNT {
        let mut binding = Arc::unwrap_or_clone(binding("amq.topic", "k", "0", TableBuf::default()));
        binding.selector = Selector::parse(&format!("a = {number}"), Dialect::Jms).ok();
        choosy.make(TopologyEdit::Bind(space(), binding.into()));
    }
    assert!(choosy.pauses("amq.topic", "k") >= COUNT);

    let wanting = |number| {
        (
            String::new(),
            TableBuf::from_iter([("a", Value::long(number))]),
        )
    };
    let by_headers = Topology::bound("amq.match", (0..COUNT as i64).map(wanting));
    assert!(by_headers.pauses("amq.match", "") >= COUNT);

    // Each of these is followed to its last word, which does not match.
    let pattern = |number| {
        format!("{number:08b}b")
            .replace('0', "#.")
            .replace('1', "*.")
    };
    let forked = Topology::bound(
        "amq.topic",
        (0..COUNT).map(|it| (pattern(it), TableBuf::default())),
    );
    assert!(forked.pauses("amq.topic", "a.a.a.a.a.a.a.a.a") >= COUNT);

    let mut chained = Topology::default();
    for number in 0..COUNT {
        let exchange = Exchange {
            alternate: Some((number + 1).to_string().into()),
            ..Exchange::built_in(ExchangeKind::Fanout)
        };
        chained.make(TopologyEdit::AddExchange(
            space(),
            number.to_string().into(),
            exchange,
        ));
    }
    assert!(chained.pauses("0", "") >= COUNT);
}

#[test]
fn a_headers_exchange_chooses_as_a_naive_matcher_does() {
    for seed in 0..SEEDS {
        let mut random = Rng::with_seed(seed);
        let bindings = [(); 20].map(|()| (any_key(&mut random, 1), any_arguments(&mut random)));
        let topology = Topology::bound("amq.match", bindings.clone());
        for headers in (0..20).map(|_| any_headers(&mut random)) {
            let expected = (0..)
                .zip(&bindings)
                .filter(|it| has_headers(it.1.1.as_table(), headers.as_table()));
            let reached =
                topology.reached(DEFAULT_SPACE, "amq.match", &["ignored"], headers.as_table());
            assert_eq!(
                reached,
                Vec::from_iter(expected.map(|it| it.0)),
                "seed {seed}"
            );
        }
    }
    for way in [Value::text("most"), Value::long(1), Value::Void] {
        assert!(Matching::of(TableBuf::from_iter([("x-match", way)]).as_table()).is_none());
    }
}

#[test]
fn only_what_lies_behind_an_exchange_that_delays_may_be_delayed() {
    let mut topology = Topology::bound("amq.fanout", [Default::default()]);
    let slow = Exchange {
        delays: true,
        ..Exchange::built_in(ExchangeKind::Fanout)
    };
    let link = |source: &str, destination: &str| {
        let destination = Destination::Exchange(destination.into());
        Arc::new(Binding {
            source: source.into(),
            key: "".into(),
            destination,
            arguments: TableBuf::default(),
            selector: None,
        })
    };
    topology.make(TopologyEdit::AddQueue(queue(1, DEFAULT_SPACE, "1")));
    topology.make(TopologyEdit::AddExchange(
        DEFAULT_SPACE.into(),
        "slow".into(),
        slow,
    ));
    let direct = binding("amq.direct", "", "1", TableBuf::default());
    for binding in [
        direct,
        link("amq.direct", "slow"),
        link("slow", "amq.fanout"),
    ] {
        topology.make(TopologyEdit::Bind(DEFAULT_SPACE.into(), binding));
    }
    let delays = |exchange| {
        let routes = topology.routes(DEFAULT_SPACE, exchange, &[""], Table::default());
        Vec::from_iter(routes.iter().map(|it| (it.queue.0, it.may_delay)))
    };
    assert_eq!(delays("amq.fanout"), [(0, false)]);
    assert_eq!(delays("slow"), [(0, true)]);
    assert_eq!(delays("amq.direct"), [(0, true), (1, false)]);
}

#[test]
fn a_full_topology_takes_only_removals_and_then_has_room_again() {
    let mut topology = Topology::bound("amq.direct", [Default::default()]);
    // It weighs 4 KiB.
    let arguments = TableBuf::from_iter([("", Value::Bytes(&[0; 4096 - 256 - 25]))]);
    let nth = |number: usize| {
        binding(
            "amq.direct",
            &format!("{number:08}"),
            "0",
            arguments.clone(),
        )
    };
    let bind = |number| TopologyEdit::Bind(DEFAULT_SPACE.into(), nth(number));
    let fitting = WEIGHT_MAX / 4096 - 1;
    for edit in (0..fitting).map(bind) {
        assert!(topology.has_room_for(&edit));
        topology.make(edit);
    }
    assert!(!topology.has_room_for(&bind(fitting)));
    let unbind = TopologyEdit::Unbind(DEFAULT_SPACE.into(), nth(0));
    assert!(topology.has_room_for(&unbind));
    topology.make(unbind);
    assert!(topology.has_room_for(&bind(fitting)));
    topology.make(TopologyEdit::RemoveQueues(vec![QueueId(0)]));
    assert_eq!(contents(&topology), contents(&Topology::default()));
}

#[test]
fn a_topic_has_one_queue_and_any_queue_can_have_a_topic() {
    let topology = Topology::bound("amq.direct", [Default::default()]);
    let second = Queue {
        home: Home::Topic(topic(0)),
        ..Queue::clone(&queue(1, "other", "1"))
    };
    assert!(!topology.admits(&TopologyEdit::AddQueue(second.into())));

    assert_eq!(
        Queue::namesake(DEFAULT_SPACE, "jobs").unwrap().to_string(),
        "jobs"
    );
    let long = "木".repeat(85);
    for (space, name) in [
        ("other", "jobs"),
        ("/", "a b"),
        ("/", ".."),
        ("/", "__consumer_offsets"),
        (&long, &long),
    ] {
        assert_eq!(Queue::namesake(space, name), None);
        let [first, second] = [1 << 16, 2 << 16].map(|id| queue(id, space, name).spare_name());
        assert!(first != second && first.starts_with("_queue."));
    }
    assert_eq!(
        [acl_name("/", "jobs"), acl_name("other", "jobs")],
        ["jobs", "other/jobs"]
    );
}
