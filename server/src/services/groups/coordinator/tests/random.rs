//! Careless clients, a failing disk and restarts, in an order drawn from a seed.

use std::collections::BTreeMap;
use std::time::Duration;

use corewood_wire::kafka::join_group::JoinGroupResponse;
use corewood_wire::kafka::{ErrorCode, Str};
use fastrand::Rng;

use super::super::Rules;
use super::super::group::Phase;
use super::requests::{WISHES, Wishes};
use super::rig::{Answer, Client, Rig};
use crate::services::machine::Machine;

const SEEDS: u64 = 150;
const STEPS: usize = 500;
const GROUPS: [&str; 2] = ["g", "h"];
/// Each client's name, group and instance id.
const CLIENTS: [(&str, &str, Option<&str>); 6] = [
    ("a", "g", None),
    ("b", "g", None),
    ("c", "g", Some("c")),
    ("d", "h", Some("d")),
    ("e", "h", None),
    ("operator", "h", None),
];
const RETENTION: Duration = Duration::from_secs(120);

/// What the members of one generation have been told.
struct Generation {
    /// Without its unique part, which changes when a static member restarts.
    leader: String,
    protocol: Option<Str>,
}

struct Run {
    rng: Rng,
    rig: Rig,
    has_faults: bool,
    generations: BTreeMap<(Str, i32), Generation>,
    assignments_seen: usize,
    commits_seen: usize,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut rig = Rig::new(Rules {
            initial_rebalance_delay: Duration::from_secs(rng.u64(0..2)),
            session_timeouts: Duration::from_secs(6)..=Duration::from_secs(60),
            offset_retention: RETENTION,
            memory_bytes: rng.choice([10 << 10, 1 << 20, 1 << 20]).unwrap(),
            ..super::RULES
        });
        for (name, group, instance_id) in CLIENTS {
            let client = rig.client(name);
            (client.group, client.instance_id) = (group.into(), instance_id.map(Str::from));
        }
        Self {
            has_faults: rng.bool(),
            generations: BTreeMap::new(),
            assignments_seen: 0,
            commits_seen: 0,
            rng,
            rig,
        }
    }

    fn step(&mut self) {
        let (rng, rig) = (&mut self.rng, &mut self.rig);
        let mut client = rig.client(rng.choice(CLIENTS).unwrap().0).clone();
        let (topic, partition) = (rng.choice(["t", "u"]).unwrap(), rng.i32(0..5));
        match rng.u8(0..100) {
            0..22 if client.name != "operator" => {
                let group = rig.coordinator.groups.get(&client.group);
                let is_known = group.is_some_and(|it| {
                    let id = &client.member_id;
                    it.members.get(id).is_some() || it.members.is_promised(id)
                });
                if rng.u8(0..10) < if is_known { 1 } else { 9 } {
                    client.member_id = Str::default();
                }
                let protocols = ["range", "range", "range", "sticky,range", "sticky"];
                let wishes = Wishes {
                    version: rng.choice([3, 5, 9]).unwrap(),
                    protocols: rng.choice(protocols).unwrap(),
                    rebalance_timeout: Duration::from_secs(rng.u64(0..8)),
                    ..WISHES
                };
                rig.join(&client, &wishes);
            }
            0..44 => {
                let group = rig.coordinator.groups.get(&client.group);
                let members = group.iter().flat_map(|group| group.members.iter());
                let shares = members.map(|(id, _)| (id.clone(), rng.u32(..).to_string()));
                let shares = shares.collect();
                rig.sync(&client, None, shares);
            }
            44..50 => rig.heartbeat(&client),
            50..53 => rig.leave(&client),
            53..64 => {
                let offsets = [(topic, partition, rng.i64(0..)), ("t", 0, rng.i64(0..))];
                rig.commit(&client, &offsets, rng.usize(0..50), None);
            }
            64..66 => rig.delete_offset(&client, topic, partition),
            66..68 => rig.delete(&client),
            68..88 => drop(rig.finish_write(!self.has_faults || rng.u8(0..5) > 0)),
            88..96 => {
                let longest = rng.choice([2_000, 2_000, 8_000, 150_000]).unwrap();
                let span = Duration::from_millis(rng.u64(0..longest));
                self.wait(span, false);
            }
            96 => rig.delete_topic(topic),
            97 => rig.create_topic(topic),
            98 => rig.compact(),
            _ => {
                rig.restart();
                self.generations.clear();
            }
        }
        self.check();
    }

    fn wait(&mut self, span: Duration, disk_works: bool) {
        let end = self.rig.now.instant + span;
        while (disk_works && self.rig.finish_write(true).is_some()) || self.rig.advance(end) {
            self.check();
        }
    }

    fn check(&mut self) {
        let answers = self.rig.answers();
        let (live, replayed) = (&self.rig.coordinator, self.rig.replayed());
        self.generations
            .retain(|(id, _), _| live.groups.contains_key(id));
        for id in GROUPS {
            let [live, stored] = [live, &replayed].map(|it| it.fetch(id, None, self.rig.world()));
            assert_eq!(
                live, stored,
                "the offsets that can be seen are the durable ones"
            );
        }
        for (id, group) in &live.groups {
            let is_settled = matches!(group.phase, Phase::Stable | Phase::Empty)
                && group.in_flight.is_empty()
                && group.generation > 0;
            if is_settled && !self.has_faults {
                assert_eq!(live.describe(id), replayed.describe(id));
                assert_eq!(group.generation, replayed.groups[id].generation);
            }
        }
        for (client, answer) in answers {
            match answer {
                Answer::Join(it) if !it.error_code.is_error() => self.check_join(&client, it),
                Answer::Sync(it) if !it.error_code.is_error() => {
                    let stored = &replayed.groups[&client.group];
                    let member = stored.members.get(&client.member_id).unwrap();
                    assert_eq!(stored.generation, client.generation);
                    assert_eq!(member.assignment, it.assignment, "it is durable");
                    self.assignments_seen += 1;
                }
                Answer::Commit(it) if !it.topics[1].partitions[0].error_code.is_error() => {
                    assert!(replayed.groups[&client.group].offsets.get("t", 0).is_some());
                    self.commits_seen += 1;
                }
                Answer::Delete(ErrorCode::NONE) => {
                    assert_eq!(replayed.describe(&client.group), None);
                }
                _ => {}
            }
        }
    }

    fn check_join(&mut self, client: &Client, joined: JoinGroupResponse) {
        let leader = joined.leader.split('-').next().unwrap();
        let key = (client.group.clone(), joined.generation_id);
        let generation = self.generations.entry(key).or_insert(Generation {
            leader: leader.to_owned(),
            protocol: joined.protocol_name.clone(),
        });
        assert_eq!(generation.leader, leader, "a generation has one leader");
        assert_eq!(generation.protocol, joined.protocol_name);
        let leads = joined.leader == joined.member_id;
        assert_eq!(leads, !joined.members.is_empty());
    }

    /// With no more requests, everything is answered and then forgotten.
    fn wind_down(&mut self) {
        self.wait(RETENTION * 10, true);
        assert!(!self.rig.is_anyone_waiting());
        let coordinator = &self.rig.coordinator;
        assert!(coordinator.list().is_empty());
        assert_eq!(coordinator.memory.used_bytes, 0);
        assert_eq!(coordinator.deadline(), None);
        assert!(self.rig.replayed().list().is_empty());
    }
}

#[test]
fn the_rules_hold_whatever_happens() {
    let (mut assignments, mut commits) = (0, 0);
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut run = Run::new(seed);
        (0..STEPS).for_each(|_| run.step());
        run.wind_down();
        assignments += run.assignments_seen;
        commits += run.commits_seen;
    }
    assert!(
        assignments > 500 && commits > 500,
        "too little got done: {assignments} assignments and {commits} commits"
    );
}
