//! The targets. Each panics if an input breaks one of its properties.

mod amqp;
mod batch;
mod damage;
mod embedded;
mod forged;
mod openwire;
mod remoting;
mod request;
mod segment;
mod selector;
mod stomp;

pub struct Target {
    pub seeds: fn() -> Vec<Vec<u8>>,
    pub run: fn(&[u8]),
}

pub fn named(name: &str) -> Option<Target> {
    Some(match name {
        "request" => request::TARGET,
        "embedded" => embedded::TARGET,
        "remoting" => remoting::TARGET,
        "amqp" => amqp::TARGET,
        "batch" => batch::TARGET,
        "stray" => segment::STRAY,
        "segment" => segment::VOUCHED,
        "damage" => damage::TARGET,
        "journal" => forged::JOURNAL,
        "ledger" => forged::LEDGER,
        "index" => forged::INDEX,
        "openwire" => openwire::TARGET,
        "stomp" => stomp::TARGET,
        "selector" => selector::TARGET,
        _ => return None,
    })
}

/// Those of each of `parsers`, behind the byte that chooses it.
fn seeds_of(parsers: &[Target]) -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (choice, parser) in (0..).zip(parsers) {
        let own = (parser.seeds)();
        seeds.extend(own.iter().map(|it| [&[choice], &it[..]].concat()));
    }
    seeds
}

/// Gives the rest of `input` to the parser that its first byte chooses.
fn chosen(parsers: &[Target], input: &[u8]) {
    if let Some((&choice, bytes)) = input.split_first() {
        (parsers[usize::from(choice) % parsers.len()].run)(bytes);
    }
}

/// Whether the bit with this `number` is set in an input's `flags`.
fn flag(flags: u8, number: u8) -> bool {
    flags >> number & 1 == 1
}
