//! The layers of the server call only downwards, and no adapter uses another.
//!
//! Cargo keeps the crates in order. Within the server, this reads every path that starts at `crate`
//! or `super`, which is the only way to name another layer.

use std::fs;
use std::path::Path;

/// From the top. The modules of one row may not use each other.
const LAYERS: &[&[&str]] = &[
    &["daemon"],
    &["protocols"],
    &["services"],
    &["partitions"],
    &["cluster"],
    &["runtime"],
    &["settings", "host"],
];
/// The same, within `protocols`.
const PROTOCOLS: &[&[&str]] = &[
    &["kafka", "rocketmq", "amqp", "openwire", "stomp", "http"],
    &["jms"],
    &["push"],
    &["broker"],
];
/// The codecs in `corewood_wire` that are only for these parts of `protocols`. Kafka's is for all,
/// since its words are those of groups and transactions too. JMS's bodies are OpenWire's.
const CODECS: &[(&str, &[&str])] = &[
    ("amqp", &["amqp"]),
    ("openwire", &["openwire", "jms"]),
    ("rocketmq", &["rocketmq"]),
    ("stomp", &["stomp"]),
];

/// Adds the paths that follow `prefix` in `text`, with braces opened, and gives what is left.
fn read_paths<'a>(prefix: &[&'a str], text: &'a str, paths: &mut Vec<Vec<&'a str>>) -> &'a str {
    if let Some(mut rest) = text.strip_prefix('{') {
        loop {
            rest = read_paths(prefix, rest.trim_start(), paths);
            let end = rest.find([',', '}']).expect("braces are closed");
            if rest[end..].starts_with('}') {
                return &rest[end + 1..];
            }
            rest = &rest[end + 1..];
        }
    }
    let (word, rest) = text.split_at(text.find(|it| !is_in_word(it)).unwrap_or(text.len()));
    let mut path = prefix.to_vec();
    match word {
        "super" => _ = path.pop(),
        _ => path.push(word),
    }
    if let Some(rest) = rest.strip_prefix("::") {
        return read_paths(&path, rest, paths);
    }
    paths.push(path);
    rest
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The paths in `code` that begin with `root`, each from the root of its crate.
fn paths<'a>(root: &str, module: &[&'a str], code: &'a str) -> Vec<Vec<&'a str>> {
    let mut paths = Vec::new();
    for (start, found) in code.match_indices(&format!("{root}::")) {
        if code[..start].ends_with(|it| is_in_word(it) || it == ':') {
            continue;
        }
        let prefix = match root {
            "super" => &module[..module.len().saturating_sub(1)],
            _ => &[],
        };
        read_paths(prefix, &code[start + found.len()..], &mut paths);
    }
    paths
}

fn row(table: &[&[&str]], name: &str) -> Option<usize> {
    table.iter().position(|row| row.contains(&name))
}

fn may_use(table: &[&[&str]], user: &str, used: &str) -> bool {
    let own = row(table, user).unwrap_or_else(|| panic!("give {user} a row in tests/layers.rs"));
    user == used || row(table, used).is_none_or(|it| it > own)
}

/// What `source`, the file of `module`, names and may not.
fn breaches(module: &[&str], source: &str) -> Vec<String> {
    let lines = source
        .lines()
        .filter(|it| !it.trim_start().starts_with("//"));
    let code = Vec::from_iter(lines).join("\n");
    let mut own = [paths("crate", module, &code), paths("super", module, &code)].concat();
    own.retain(|path| match (module, &path[..]) {
        (["protocols", user, ..], ["protocols", used, ..]) => !may_use(PROTOCOLS, user, used),
        ([user, ..], [used, ..]) => !may_use(LAYERS, user, used),
        _ => false,
    });
    let mut codecs = paths("corewood_wire", module, &code);
    codecs.retain(|path| {
        CODECS.iter().any(|(codec, users)| {
            path[0] == *codec && !matches!(module, ["protocols", it, ..] if users.contains(it))
        })
    });
    own.iter().chain(&codecs).map(|it| it.join("::")).collect()
}

/// Gives the number of files.
fn walk(directory: &Path, parent: &[&str], found: &mut Vec<String>) -> usize {
    let visit = |entry: std::io::Result<fs::DirEntry>| {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module = match name {
            "mod" | "lib" | "main" => parent.to_vec(),
            _ => [parent, &[name]].concat(),
        };
        if path.is_dir() {
            return walk(&path, &module, found);
        } else if path.extension().is_none_or(|it| it != "rs") {
            return 0;
        }
        let breaches = breaches(&module, &fs::read_to_string(&path).unwrap());
        found.extend(breaches.iter().map(|it| format!("{path:?} uses {it}")));
        1
    };
    fs::read_dir(directory).unwrap().map(visit).sum()
}

#[test]
fn each_layer_uses_only_those_below_it() {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut found = Vec::new();
    assert!(walk(&sources, &[], &mut found) > 100);
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn a_breach_is_found_however_it_is_written() {
    for (module, source, expected) in [
        ("cluster::a", "crate::services::b()", "services::b"),
        ("cluster::a", "use super::super::daemon;", "daemon"),
        (
            "runtime",
            "use crate::{host::{a, b as c}, cluster::D};",
            "cluster::D",
        ),
        ("settings", "use crate::host::a;", "host::a"),
        (
            "protocols::stomp",
            "use super::{amqp::A, jms::B};",
            "protocols::amqp::A",
        ),
        (
            "protocols::push::a",
            "use crate::protocols::jms;",
            "protocols::jms",
        ),
        (
            "services",
            "use corewood_wire::{amqp::A, kafka::B};",
            "amqp::A",
        ),
    ] {
        let module = Vec::from_iter(module.split("::"));
        assert_eq!(breaches(&module, source), [expected], "{source}");
    }
}
