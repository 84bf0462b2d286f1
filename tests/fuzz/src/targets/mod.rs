//! The targets. Each panics if an input breaks one of its properties.

mod batch;
mod damage;
mod embedded;
mod forged;
mod remoting;
mod request;
mod segment;

pub struct Target {
    pub seeds: fn() -> Vec<Vec<u8>>,
    pub run: fn(&[u8]),
}

pub fn named(name: &str) -> Option<Target> {
    Some(match name {
        "request" => request::TARGET,
        "embedded" => embedded::TARGET,
        "remoting" => remoting::TARGET,
        "batch" => batch::TARGET,
        "stray" => segment::STRAY,
        "segment" => segment::VOUCHED,
        "damage" => damage::TARGET,
        "journal" => forged::JOURNAL,
        "ledger" => forged::LEDGER,
        "index" => forged::INDEX,
        _ => return None,
    })
}

/// Whether the bit with this `number` is set in an input's `flags`.
fn flag(flags: u8, number: u8) -> bool {
    flags >> number & 1 == 1
}
