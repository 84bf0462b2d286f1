//! From a message that has died to its dead letter, with the headers that RabbitMQ gives one. No I/O.

use corewood_wire::Timestamp;
use corewood_wire::message::{ArrayBuf, Envelope, Message, Property, Table, TableBuf, Value};

use super::router::Router;
use crate::cluster::topology::{Inquiry, Queue, Route, Topology};

const HISTORY: &str = "x-death";
/// A message that goes round through ever new queues forgets the oldest.
const HISTORY_MAX: usize = 64;
/// The queue for the dead letters of JMS.
pub(crate) const SHARED_DEAD_LETTERS: &str = "ActiveMQ.DLQ";
/// Further routing keys, which consumers are shown.
pub(crate) const COPIES: &str = "CC";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Death {
    Rejected,
    Expired,
    Overflow,
    DeliveryLimit,
    Poisoned,
}

impl Death {
    fn name(self) -> &'static str {
        match self {
            Self::Rejected | Self::Poisoned => "rejected",
            Self::Expired => "expired",
            Self::Overflow => "maxlen",
            Self::DeliveryLimit => "delivery_limit",
        }
    }
}

fn text<'a>(event: Table<'a>, name: &str) -> Option<&'a str> {
    event.get(name)?.as_text()
}

/// Gives the letter, and fills `routes` with where it is to go.
///
/// That leaves out any queue in which it has died before, unless a consumer has rejected it since. Such a
/// cycle would never end.
pub(super) async fn write_letter(
    (message, death): (&Message, Death),
    queue: &Queue,
    (topology, router): (&Topology, &Router),
    now: Timestamp,
    routes: &mut Vec<Route>,
) -> Message {
    let mut table = TableBuf::default();
    let old = message.open(&queue.name, &mut table);
    let (old_headers, rules) = (old.properties.headers(), &queue.rules);
    let copies = old_headers
        .get(COPIES)
        .into_iter()
        .flat_map(|it| it.items().values());
    let old_keys = Vec::from_iter(
        [old.routing_key]
            .into_iter()
            .chain(copies.filter_map(Value::as_text)),
    );

    let history = old_headers
        .get(HISTORY)
        .into_iter()
        .flat_map(|it| it.items().values())
        .filter_map(Value::as_table);
    let is_same = |it: &Table<'_>| {
        text(*it, "queue") == Some(&queue.name) && text(*it, "reason") == Some(death.name())
    };
    let (same, others): (Vec<_>, Vec<_>) = history.take(HISTORY_MAX).partition(is_same);
    let mut event = same.first().map_or_else(
        || first_event(&old, &old_keys, death, queue, now),
        |it| it.without(&["count"]),
    );
    let count = same
        .first()
        .and_then(|it| it.get("count")?.as_integer())
        .unwrap_or(0);
    event.push("count", Value::long(count.saturating_add(1)));
    let history = Vec::from_iter([event.as_table()].into_iter().chain(others));

    let facts = [
        ("reason", death.name()),
        ("queue", &queue.name),
        ("exchange", old.exchange),
    ];
    let last = facts.map(|it| format!("x-last-death-{}", it.0));
    let dropped = Vec::from_iter(last.iter().map(String::as_str).chain([HISTORY]));
    let mut headers = old_headers.without(&dropped);
    headers.push(
        HISTORY,
        history
            .iter()
            .map(|it| Value::Table(*it))
            .collect::<ArrayBuf>()
            .as_value(),
    );
    for ((name, value), last) in facts.into_iter().zip(&last) {
        let first = format!("x-first-death-{name}");
        if old_headers.get(&first).is_none() {
            headers.push(first, Value::text(value));
        }
        headers.push(last, Value::text(value));
    }

    if let Some(time) = old.properties[Property::ExpiresAt] {
        headers.push("originalExpiration", time);
    }
    let is_shared = rules.is_implicit || rules.dead_letter_exchange.is_none();
    let keys = rules
        .dead_letter_key
        .as_deref()
        .or(is_shared.then_some(SHARED_DEAD_LETTERS))
        .map_or(old_keys, |it| vec![it]);
    let mut letter = Envelope {
        exchange: rules.dead_letter_exchange.as_deref().unwrap_or_default(),
        routing_key: keys[0],
        properties: old.properties.with(Property::Headers, headers.as_value()),
        body: old.body,
    };
    letter.properties[Property::Expiration] = None;
    letter.properties[Property::ExpiresAt] = None;
    let inquiry = Inquiry {
        space: &queue.space,
        exchange: letter.exchange,
        keys: &keys,
        properties: &letter.properties,
    };
    router.route_letter(topology, inquiry, routes).await;
    let unrejected = history
        .iter()
        .take_while(|it| text(**it, "reason") != Some(Death::Rejected.name()));
    let cycle = Vec::from_iter(
        unrejected
            .filter_map(|it| Some(topology.queue_named(&queue.space, text(*it, "queue")?)?.id)),
    );
    let may_share = |to| to != queue.id && letter.properties.is_persistent();
    routes.retain(|it| !cycle.contains(&it.queue) && (!is_shared || may_share(it.queue)));
    Message::seal(&letter, now)
}

/// Without its count.
fn first_event(
    old: &Envelope<'_>,
    keys: &[&str],
    death: Death,
    queue: &Queue,
    now: Timestamp,
) -> TableBuf {
    let keys = ArrayBuf::from_iter(keys.iter().map(|it| Value::text(it)));
    let fields = [
        ("reason", Value::text(death.name())),
        ("queue", Value::text(&queue.name)),
        ("time", Value::Time(now.0 as u64 / 1000)),
        ("exchange", Value::text(old.exchange)),
        ("routing-keys", keys.as_value()),
    ];
    fields
        .into_iter()
        .chain(old.properties[Property::Expiration].map(|it| ("original-expiration", it)))
        .collect()
}
