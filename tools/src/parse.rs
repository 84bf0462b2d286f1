//! Parsers for the values that more than one tool takes on its command line.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use corewood_wire::batch::Compression;

/// One broker, as `HOST:PORT`.
pub fn address(text: &str) -> Result<String, &'static str> {
    match text.rsplit_once(':') {
        Some((host, port)) if is_host(host) && port.parse::<u16>().is_ok() => Ok(text.to_owned()),
        _ => Err("expected one HOST:PORT, such as 127.0.0.1:9092"),
    }
}

/// Refuses what other tools take here: a list of brokers, or a URL.
fn is_host(text: &str) -> bool {
    !text.is_empty() && !text.contains([',', '/', ' '])
}

/// A codec, by its name.
pub fn compression() -> impl TypedValueParser<Value = Compression> {
    PossibleValuesParser::new(Compression::ALL.map(Compression::name))
        .try_map(|name| Compression::from_name(&name).ok_or("unknown codec"))
}
