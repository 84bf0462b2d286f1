//! The arguments of queues, exchanges, bindings and consumers. One that would do nothing is refused. No I/O.

use std::sync::Arc;

use corewood_wire::message::{NAME_BYTES_MAX, Table, TableBuf, Value};

use super::exception::{Exception, Outcome};
use crate::cluster::topology::{Exchange, ExchangeKind, Matching, Overflow, QueueRules};

/// Ten years, as in RabbitMQ.
pub(super) const LIFETIME_MS_MAX: i64 = 315_360_000_000;
const BINDING_BYTES_MAX: usize = 4 << 10;
const QUORUM_RETURNS_MAX: u64 = 20;
const DELAYING: &str = "x-delayed-message";

#[derive(Clone, Copy)]
struct Argument<'a> {
    name: &'a [u8],
    value: Value<'a>,
    /// What it is an argument of.
    of: &'a str,
}

fn each<'a>(arguments: Table<'a>, of: &'a str) -> impl Iterator<Item = Argument<'a>> {
    arguments
        .entries()
        .map(move |(name, value)| Argument { name, value, of })
}

impl Argument<'_> {
    fn invalid(self, remedy: &str) -> Exception {
        Exception::precondition(format!(
            "invalid arg '{}' for {}: {remedy}",
            self.name.escape_ascii(),
            self.of
        ))
    }

    fn unknown(self) -> Exception {
        self.invalid("it is not supported; leave it out")
    }

    fn number(self, least: i64, most: i64) -> Outcome<i64> {
        let number = self
            .value
            .as_integer()
            .filter(|it| (least..=most).contains(it));
        number.ok_or_else(|| self.invalid(&format!("give a whole number from {least} to {most}")))
    }

    fn count(self, least: i64, most: i64) -> Outcome<Option<u64>> {
        Ok(Some(self.number(least, most)? as u64))
    }

    fn name(self) -> Outcome<Option<Arc<str>>> {
        let name = self.value.as_text().filter(|it| it.len() <= NAME_BYTES_MAX);
        Ok(Some(
            name.ok_or_else(|| self.invalid("give text of at most 255 bytes"))?
                .into(),
        ))
    }

    fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Outcome<T> {
        let chosen = choices.iter().find(|it| self.value.as_text() == Some(it.0));
        Ok(chosen
            .ok_or_else(|| {
                self.invalid(&format!(
                    "give one of {}",
                    Vec::from_iter(choices.iter().map(|it| it.0)).join(", ")
                ))
            })?
            .1)
    }
}

/// Adds `arguments` to `rules`, which have the flags of the declaration.
pub(super) fn queue_rules(
    mut rules: QueueRules,
    arguments: Table<'_>,
    of: &str,
) -> Outcome<QueueRules> {
    let mut returns_max = None;
    for it in each(arguments, of) {
        match it.name {
            b"x-message-ttl" => rules.message_lifetime_ms = it.count(0, LIFETIME_MS_MAX)?,
            b"x-expires" => rules.idle_ms_max = it.count(1, LIFETIME_MS_MAX)?,
            b"x-max-length" => rules.length_max = it.count(0, i64::MAX)?,
            b"x-max-length-bytes" => rules.bytes_max = it.count(0, i64::MAX)?,
            b"x-overflow" => {
                rules.overflow = it.choice(&[
                    ("drop-head", Overflow::DropHead),
                    ("reject-publish", Overflow::Refuse),
                    ("reject-publish-dlx", Overflow::RefuseAsDeadLetter),
                ])?
            }
            b"x-dead-letter-exchange" => rules.dead_letter_exchange = it.name()?,
            b"x-dead-letter-routing-key" if arguments.get("x-dead-letter-exchange").is_none() => {
                return Err(it.invalid("give x-dead-letter-exchange too"));
            }
            b"x-dead-letter-routing-key" => rules.dead_letter_key = it.name()?,
            b"x-max-priority" => rules.priority_max = it.number(0, u8::MAX.into())? as u8,
            b"x-single-active-consumer" => match it.value {
                Value::Boolean(truth) => rules.has_one_active_consumer = truth,
                _ => return Err(it.invalid("give true or false")),
            },
            b"x-delivery-limit" => returns_max = Some(it.number(-1, i64::MAX)?),
            b"x-queue-type" => {
                rules.shows_returns = it.choice(&[("classic", false), ("quorum", true)])?;
                if rules.shows_returns && (!rules.needs_log() || rules.auto_delete) {
                    return Err(it.invalid(
                        "a quorum queue is durable, and neither exclusive nor auto-delete",
                    ));
                }
            }
            // Whichever these ask for, it is so.
            b"x-dead-letter-strategy" => {
                it.choice(&[("at-most-once", ()), ("at-least-once", ())])?
            }
            b"x-queue-mode" => it.choice(&[("default", ()), ("lazy", ())])?,
            b"x-queue-version" => _ = it.number(1, 2)?,
            _ => return Err(it.unknown()),
        }
    }
    rules.returns_max = returns_max
        .map_or(rules.shows_returns.then_some(QUORUM_RETURNS_MAX), |it| {
            it.try_into().ok()
        });
    Ok(rules)
}

/// Adds its type and `arguments` to `exchange`, which has the flags of the declaration.
pub(super) fn exchange(
    mut exchange: Exchange,
    kind: &str,
    arguments: Table<'_>,
    of: &str,
) -> Outcome<Exchange> {
    const KINDS: [(&str, ExchangeKind); 4] = [
        ("direct", ExchangeKind::Direct),
        ("fanout", ExchangeKind::Fanout),
        ("topic", ExchangeKind::Topic),
        ("headers", ExchangeKind::Headers),
    ];
    let mut known = KINDS.iter().find(|it| it.0 == kind).map(|it| it.1);
    exchange.delays = kind == DELAYING;
    for it in each(arguments, of) {
        match it.name {
            b"alternate-exchange" => exchange.alternate = it.name()?,
            b"x-delayed-type" if exchange.delays => known = Some(it.choice(&KINDS)?),
            _ if known.is_none() && !exchange.delays => {}
            _ => return Err(it.unknown()),
        }
    }
    exchange.kind = known.ok_or_else(|| match exchange.delays {
        true => Exception::precondition(format!("{of} needs the arg 'x-delayed-type'")),
        false => Exception::precondition(format!("unknown exchange type '{kind}'")),
    })?;
    Ok(exchange)
}

/// In one order, since they tell one binding from another.
pub(super) fn binding(kind: ExchangeKind, arguments: Table<'_>) -> Outcome<TableBuf> {
    if arguments.as_bytes().len() > BINDING_BYTES_MAX {
        return Err(Exception::precondition(format!(
            "the arguments of a binding may have {BINDING_BYTES_MAX} bytes"
        )));
    } else if kind == ExchangeKind::Headers && Matching::of(arguments).is_none() {
        return Err(Exception::precondition(
            "invalid x-match: give all, any, all-with-x or any-with-x",
        ));
    }
    let mut entries = Vec::from_iter(arguments.entries());
    entries.sort_by_key(|it| it.0);
    Ok(entries.into_iter().collect())
}

pub(super) fn consumer_priority(arguments: Table<'_>, of: &str) -> Outcome<i64> {
    each(arguments, of).try_fold(0, |priority, it| match (it.name, it.value) {
        (b"x-priority", _) => it.number(i64::MIN, i64::MAX),
        (b"x-cancel-on-ha-failover", Value::Boolean(false)) => Ok(priority),
        _ => Err(it.unknown()),
    })
}

/// Refuses a declaration that is not as the first was, and names the first thing in which it differs.
fn require_same(differences: &[(&str, bool)], of: &str) -> Outcome {
    match differences.iter().find(|it| it.1) {
        Some((name, _)) => Err(Exception::precondition(format!(
            "inequivalent arg '{name}' for {of}: declare it as it is, or delete it first"
        ))),
        None => Ok(()),
    }
}

pub(super) fn require_same_queue(old: &QueueRules, new: &QueueRules, of: &str) -> Outcome {
    // Nobody has chosen the rules of one that JMS has made, so asking for no more than a durable one will do.
    if old.is_implicit
        && *new
            == (QueueRules {
                is_durable: true,
                ..QueueRules::default()
            })
    {
        return Ok(());
    }
    let differences = [
        ("durable", old.is_durable != new.is_durable),
        ("auto_delete", old.auto_delete != new.auto_delete),
        ("x-queue-type", old.shows_returns != new.shows_returns),
        ("x-expires", old.idle_ms_max != new.idle_ms_max),
        (
            "x-message-ttl",
            old.message_lifetime_ms != new.message_lifetime_ms,
        ),
        (
            "x-dead-letter-exchange",
            old.dead_letter_exchange != new.dead_letter_exchange,
        ),
        (
            "x-dead-letter-routing-key",
            old.dead_letter_key != new.dead_letter_key,
        ),
        ("x-max-length", old.length_max != new.length_max),
        ("x-max-length-bytes", old.bytes_max != new.bytes_max),
        ("x-overflow", old.overflow != new.overflow),
        ("x-max-priority", old.priority_max != new.priority_max),
        (
            "x-single-active-consumer",
            old.has_one_active_consumer != new.has_one_active_consumer,
        ),
        ("x-delivery-limit", old.returns_max != new.returns_max),
    ];
    require_same(&differences, of)
}

pub(super) fn require_same_exchange(old: &Exchange, new: &Exchange, of: &str) -> Outcome {
    let differences = [
        ("type", (old.kind, old.delays) != (new.kind, new.delays)),
        ("durable", old.is_durable != new.is_durable),
        ("auto_delete", old.auto_delete != new.auto_delete),
        ("internal", old.is_internal != new.is_internal),
        ("alternate-exchange", old.alternate != new.alternate),
    ];
    require_same(&differences, of)
}
