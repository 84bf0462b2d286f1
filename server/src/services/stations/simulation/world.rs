//! A station, a clock that jumps, a neighbour that takes the memory, and crashes.

use std::collections::BTreeMap;
use std::rc::Rc;

use corewood_wire::TopicId;
use fastrand::Rng;

use super::audience::Audience;
use super::driver::{Driver, Mistake, TASKS};
use super::hearing::Pending;
use crate::cluster::topology::{Home, Overflow, Queue, QueueId, QueueRules};
use crate::cluster::{Incarnation, NodeId};
use crate::services::stations::memory::{Memory, Share};
use crate::services::stations::orders::{LineId, Order, Ticket};

/// More than any seed's messages take.
const AMPLE_BYTES: usize = 1 << 30;

pub(super) struct World {
    pub random: Rng,
    pub driver: Driver,
    pub memory: Rc<Memory>,
    pub neighbour: Share,
    /// Its messages are large, and one line keeps what it gets. So some are copied aside.
    pub has_hoarder: bool,
    /// Kafka's clients leave markers in its log, and may delete records unless it has transactions.
    pub has_markers: bool,
    pub may_delay: bool,
    pub has_transactions: bool,
    pub audience: Audience,
    pub pending: BTreeMap<Ticket, (LineId, Pending)>,
    serial: u64,
}

/// Once in `times`.
pub(super) fn seldom<T>(
    random: &mut Rng,
    times: u32,
    make: impl FnOnce(&mut Rng) -> T,
) -> Option<T> {
    (random.u32(..times) == 0).then(|| make(random))
}

fn any_rules(random: &mut Rng) -> QueueRules {
    let overflows = [
        Overflow::DropHead,
        Overflow::DropHead,
        Overflow::Refuse,
        Overflow::RefuseAsDeadLetter,
    ];
    QueueRules {
        message_lifetime_ms: seldom(random, 4, |it| it.choice([0, 5, 300]).unwrap()),
        length_max: seldom(random, 4, |it| it.choice([0, 3, 30]).unwrap()),
        bytes_max: seldom(random, 8, |it| it.u64(..3000)),
        overflow: random.choice(overflows).unwrap(),
        dead_letter_exchange: random.bool().then(|| "dead".into()),
        priority_max: random.choice([0, 0, 2, 9]).unwrap(),
        has_one_active_consumer: random.u8(..5) == 0,
        returns_max: seldom(random, 4, |it| it.u64(..3)),
        ..QueueRules::default()
    }
}

impl World {
    pub(super) fn new(seed: u64, mistake: Option<Mistake>) -> Self {
        let (mut random, has_hoarder) = (Rng::with_seed(seed), seed % 20 == 19 || seed % 100 == 97);
        let mut rules = any_rules(&mut random);
        let (home, partitions) = match seed % 4 {
            0 => (Home::Memory(NodeId(1), Incarnation(1), 0), 0),
            1 => (Home::Topic(TopicId::NONE), random.usize(1..4)),
            _ => (Home::OwnLog(TopicId::NONE), 1),
        };
        if let Home::Topic(_) = home {
            (rules.priority_max, rules.length_max, rules.bytes_max) = (0, None, None);
        } else if has_hoarder {
            (rules.message_lifetime_ms, rules.length_max, rules.bytes_max) = (None, None, None);
        }
        let may_delay = rules
            .message_lifetime_ms
            .or(rules.length_max)
            .or(rules.bytes_max)
            .is_none()
            && random.bool();
        let memory = Memory::new(
            random
                .choice([AMPLE_BYTES, AMPLE_BYTES, 200_000, 20_000])
                .unwrap(),
        );
        println!("seed {seed}: {home:?} of {partitions}, {memory:?}, {rules:?}");
        let queue = Queue {
            id: QueueId(1),
            space: "/".into(),
            name: "q".into(),
            home,
            rules,
        };
        let mut driver = Driver::new(queue, partitions, &memory, mistake);
        driver.model.is_picky = random.bool();
        Self {
            driver,
            neighbour: memory.share(),
            has_markers: random.u8(..3) == 0,
            has_transactions: partitions > 0 && random.bool(),
            audience: Audience::default(),
            pending: BTreeMap::new(),
            serial: 0,
            random,
            memory,
            has_hoarder,
            may_delay,
        }
    }

    pub(super) fn has_log(&self) -> bool {
        !self.driver.logs.is_empty()
    }

    pub(super) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub(super) fn order(&mut self, line: LineId, order: Order) {
        self.driver.obey(line, order);
        self.hear();
    }

    pub(super) fn run(&mut self, task: fn(&mut Driver, &mut Rng) -> bool) -> bool {
        let has_worked = task(&mut self.driver, &mut self.random);
        self.hear();
        has_worked
    }

    /// Whether memory keeps it from nothing.
    pub(super) fn has_room(&self) -> bool {
        self.memory.capacity == AMPLE_BYTES && self.memory.used.get() < AMPLE_BYTES / 2
    }

    pub(super) fn crash(&mut self) {
        self.driver.crash(&self.memory, &mut self.random);
        (self.audience, self.pending) = Default::default();
    }

    pub(super) fn step(&mut self) {
        match self.random.u32(..1000) {
            0..3 if self.has_log()
                && (!self.has_hoarder || self.driver.model.seen.contains("copied")) =>
            {
                self.crash()
            }
            3..9 => self.check_at_rest(),
            9..12 => {
                self.neighbour = self.memory.share();
                self.neighbour.add(if self.random.u8(..3) == 0 {
                    self.memory.capacity
                } else {
                    0
                });
            }
            12..60 => {
                self.driver.model.now.0 += self.random.choice([1, 1, 1, 1, 2, 5, 20, 100]).unwrap()
            }
            60 => self.driver.model.now.0 += 6000,
            61..75 if self.has_log() => self.use_topic(),
            75..450 => match self.audience.lines.keys().nth(self.random.usize(..3)) {
                Some(&line) => self.act(line),
                None => _ = self.open(),
            },
            _ => {
                let task = self.random.choice(TASKS).unwrap();
                self.run(task);
            }
        }
    }
}
