//! Runs the files in `scenarios/`. A line that starts with `>` is a command, the indented lines
//! after it are all that it must lead to, and any other line is a comment.
//!
//! | Command | Options |
//! |---|---|
//! | `reset`: a new server, with topics `t` and `u` | `delay`, `retention`, `memory` |
//! | `NAME join` | `version`, `type`, `protocols`, `topics`, `session`, `rebalance` |
//! | `NAME sync MEMBER:SHARE...` | `protocol` |
//! | `NAME commit TOPIC/PARTITION:OFFSET...` | `metadata`, which is a length, and `retention` |
//! | `NAME heartbeat`, `leave`, `forget TOPIC/PARTITION`, `delete`, `describe`, `fetch` | |
//! | `wait TIME`, `restart`, `create TOPIC`, `drop TOPIC` | |
//! | `hold`: writes wait until `store` or `fail` takes the oldest, or `release` all | |
//!
//! A client remembers `group` and `instance`. `generation` and `id` hold for one request.
//! With `REWRITE=1` the files are made to agree with what happens, for review with `git diff`.

use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;
use std::{env, fs};

use corewood_wire::kafka::Str;

use super::super::Rules;
use super::requests::{WISHES, Wishes};
use super::rig::{Client, Rig};
use super::transcript;

const INDENT: &str = "    ";

/// Whatever is left in it when its command is done was a mistake.
#[derive(Default)]
struct Options<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Options<'a> {
    fn text(&mut self, name: &str) -> Option<&'a str> {
        self.0.remove(name)
    }

    fn number<T: FromStr<Err: std::fmt::Debug>>(&mut self, name: &str) -> Option<T> {
        self.text(name).map(|text| text.parse().unwrap())
    }

    fn time(&mut self, name: &str) -> Option<Duration> {
        self.text(name).map(time)
    }
}

fn time(text: &str) -> Duration {
    humantime::parse_duration(text).unwrap()
}

fn place(text: &str) -> (&str, i32) {
    let (topic, partition) = text.split_once('/').unwrap();
    (topic, partition.parse().unwrap())
}

struct Play {
    rig: Rig,
    is_holding: bool,
    output: Vec<String>,
}

impl Play {
    fn new(options: &mut Options<'_>) -> Self {
        let rules = Rules {
            initial_rebalance_delay: options.time("delay").unwrap_or_default(),
            session_timeouts: time("6s")..=time("30m"),
            offset_retention: options.time("retention").unwrap_or(time("7d")),
            memory_bytes: options.number("memory").unwrap_or(1 << 20),
            ..super::RULES
        };
        Self {
            rig: Rig::new(rules),
            is_holding: false,
            output: Vec::new(),
        }
    }

    fn run(&mut self, command: &str) {
        let (options, words): (Vec<_>, Vec<_>) =
            command.split_whitespace().partition(|it| it.contains('='));
        let mut options = Options(options.iter().filter_map(|it| it.split_once('=')).collect());
        match words[..] {
            ["reset"] => *self = Self::new(&mut options),
            ["wait", span] => self.wait(time(span)),
            ["restart"] => self.rig.restart(),
            ["create", topic] => self.rig.create_topic(topic),
            ["drop", topic] => self.rig.delete_topic(topic),
            ["hold"] => self.is_holding = true,
            ["release"] => self.is_holding = false,
            ["store"] => assert!(self.finish_write(true)),
            ["fail"] => assert!(self.finish_write(false)),
            [name, verb, ref arguments @ ..] => {
                let client = self.client(name, &mut options);
                self.request(&client, verb, arguments, &mut options);
            }
            _ => panic!("no such command: {command}"),
        }
        assert!(options.0.is_empty(), "no such option: {command}");
        self.wait(Duration::ZERO);
    }

    fn client(&mut self, name: &str, options: &mut Options<'_>) -> Client {
        let client = self.rig.client(name);
        if let Some(group) = options.text("group") {
            client.group = Str::copied(group);
        }
        if let Some(instance) = options.text("instance") {
            client.instance_id = Some(Str::copied(instance));
        }
        let client = client.clone();
        Client {
            generation: options.number("generation").unwrap_or(client.generation),
            member_id: options.text("id").map_or(client.member_id, Str::copied),
            ..client
        }
    }

    fn request(&mut self, client: &Client, verb: &str, rest: &[&str], options: &mut Options<'_>) {
        let rig = &mut self.rig;
        let pairs = rest.iter().map(|pair| pair.split_once(':').unwrap());
        match verb {
            "join" => {
                let wishes = Wishes {
                    version: options.number("version").unwrap_or(WISHES.version),
                    protocol_type: options.text("type").unwrap_or(WISHES.protocol_type),
                    protocols: options.text("protocols").unwrap_or(WISHES.protocols),
                    topics: options.text("topics").unwrap_or(WISHES.topics),
                    session_timeout: options.time("session").unwrap_or(WISHES.session_timeout),
                    rebalance_timeout: (options.time("rebalance"))
                        .unwrap_or(WISHES.rebalance_timeout),
                };
                rig.join(client, &wishes);
            }
            "sync" => {
                let shares = pairs.map(|(to, it)| (rig.client(to).member_id.clone(), it.into()));
                let shares = shares.collect();
                rig.sync(client, options.text("protocol"), shares);
            }
            "commit" => {
                let offsets = pairs.map(|(at, it)| (place(at).0, place(at).1, it.parse().unwrap()));
                let metadata = options.number("metadata").unwrap_or(0);
                let retention = options.time("retention");
                rig.commit(client, &Vec::from_iter(offsets), metadata, retention);
            }
            "heartbeat" => rig.heartbeat(client),
            "leave" => rig.leave(client),
            "forget" => rig.delete_offset(client, place(rest[0]).0, place(rest[0]).1),
            "delete" => rig.delete(client),
            "describe" => {
                let group = rig.coordinator.describe(&client.group);
                self.output.push(transcript::group(group));
            }
            "fetch" => {
                let offsets = rig.coordinator.fetch(&client.group, None, rig.world());
                self.output.push(transcript::offsets(&offsets));
            }
            _ => panic!("no such request: {verb}"),
        }
    }

    fn note_answers(&mut self) {
        for (client, answer) in self.rig.answers() {
            let answer = transcript::answer(&answer);
            self.output.push(format!("{} {answer}", client.name));
        }
    }

    fn finish_write(&mut self, succeeds: bool) -> bool {
        let Some(write) = self.rig.finish_write(succeeds) else {
            return false;
        };
        let verb = if succeeds { "stored" } else { "refused" };
        let batch = transcript::batch(&write.batch);
        self.output.push(format!("{verb}: {batch}"));
        true
    }

    fn wait(&mut self, span: Duration) {
        let end = self.rig.now.instant + span;
        loop {
            self.note_answers();
            if (self.is_holding || !self.finish_write(true)) && !self.rig.advance(end) {
                break;
            }
        }
    }
}

/// Gives `script` with what happens in place of what it expects.
fn perform(script: &str) -> String {
    let mut play = Play::new(&mut Options::default());
    let mut performed = String::new();
    for line in script.lines().filter(|line| !line.starts_with(INDENT)) {
        performed += &format!("{line}\n");
        if let Some(command) = line.strip_prefix('>') {
            play.run(command);
        }
        performed.extend(play.output.drain(..).map(|it| format!("{INDENT}{it}\n")));
    }
    performed
}

fn check(name: &str) {
    let directory = "src/services/groups/coordinator/tests/scenarios";
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("{directory}/{name}.txt"));
    let script = fs::read_to_string(&path).unwrap();
    let performed = perform(&script);
    if env::var_os("REWRITE").is_some() {
        fs::write(&path, &performed).unwrap();
    }
    for (number, (expected, found)) in (1..).zip(script.lines().zip(performed.lines())) {
        assert_eq!(found, expected, "line {number} of {name}.txt");
    }
    assert_eq!(performed, script);
}

macro_rules! scenarios {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name));
        }
    )*};
}

scenarios!(
    commits,
    deletion,
    expiry,
    joining,
    memory,
    rebalances,
    restarts,
    static_members,
    timeouts
);
