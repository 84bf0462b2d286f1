//! Clients that do anything, a clock that jumps, a neighbour that takes the memory, and crashes.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use corewood_wire::batch::BatchBuilder;
use corewood_wire::message::Message;
use corewood_wire::{Offset, Timestamp, TopicId};
use fastrand::Rng;

use super::driver::{Driver, Mistake, TASKS};
use super::model::State;
use crate::cluster::topology::{Home, Overflow, Queue, QueueId, QueueRules};
use crate::cluster::{Incarnation, NodeId};
use crate::runtime::CoreId;
use crate::services::stations::memory::{Memory, Share};
use crate::services::stations::orders::{
    Ask, ConsumerId, Delivery, Event, LineId, Order, Refusal, Terms, Ticket, Verdict, weight,
};

/// More than any seed's messages take.
const AMPLE_BYTES: usize = 1 << 30;
/// A queue hands out this many, however little memory there is.
const OPEN_MIN: u64 = 16;

#[derive(Debug)]
enum Pending {
    Publish(usize),
    Ask(Ask),
    /// With the messages whose end has to be stored by its answer.
    Sync(Vec<usize>),
}

pub(super) struct World {
    random: Rng,
    driver: Driver,
    memory: Rc<Memory>,
    neighbour: Share,
    /// Its messages are large, and one line keeps what it gets. So some are copied aside.
    has_hoarder: bool,
    has_markers: bool,
    may_delay: bool,
    /// Each with the weight that it has not passed on.
    lines: BTreeMap<LineId, usize>,
    /// In the order in which they have come.
    consumers: BTreeMap<ConsumerId, (LineId, Terms)>,
    pending: BTreeMap<Ticket, (LineId, Pending)>,
    serial: u64,
}

/// Once in `times`.
fn seldom<T>(random: &mut Rng, times: u32, make: impl FnOnce(&mut Rng) -> T) -> Option<T> {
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
        let (mut random, has_hoarder) = (Rng::with_seed(seed), seed % 20 == 19);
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
        Self {
            driver: Driver::new(queue, partitions, &memory, mistake),
            neighbour: memory.share(),
            has_markers: random.u8(..3) == 0,
            lines: BTreeMap::new(),
            consumers: BTreeMap::new(),
            pending: BTreeMap::new(),
            serial: 0,
            random,
            memory,
            has_hoarder,
            may_delay,
        }
    }

    fn has_log(&self) -> bool {
        !self.driver.logs.is_empty()
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn order(&mut self, line: LineId, order: Order) {
        let now = self.driver.model.now;
        self.driver.change().obey(line, order, now);
        self.hear();
    }

    fn ask(&mut self, line: LineId, ask: Ask) {
        let (ticket, messages) = (
            self.next_serial(),
            self.driver.model.messages.iter().enumerate(),
        );
        let pending = match ask {
            Ask::Sync | Ask::Purge => Pending::Sync(
                messages
                    .filter(|it| it.1.state == State::Done)
                    .map(|it| it.0)
                    .collect(),
            ),
            _ => Pending::Ask(ask),
        };
        self.pending.insert(ticket, (line, pending));
        self.order(line, Order::Ask(ticket, ask));
    }

    fn run(&mut self, task: fn(&mut Driver, &mut Rng) -> bool) -> bool {
        let has_worked = task(&mut self.driver, &mut self.random);
        self.hear();
        has_worked
    }

    /// The consumers that are due a message, each with its priority. A line may have to pass on what it has.
    fn hungry(&self) -> impl Iterator<Item = (ConsumerId, LineId, i64)> {
        let model = &self.driver.model;
        let active = self
            .consumers
            .iter()
            .take(if model.rules.has_one_active_consumer {
                1
            } else {
                usize::MAX
            });
        active.filter_map(|(&id, &(line, terms))| {
            let has_room = terms.prefetch == 0
                || model.held().filter(|it| it.2 == Some(id)).count() < terms.prefetch as usize;
            has_room.then_some((id, line, terms.priority))
        })
    }

    fn take_delivery(&mut self, line: LineId, consumer: Option<ConsumerId>, delivery: &Delivery) {
        if let Some(id) = consumer {
            let (own_line, terms) = self.consumers[&id];
            assert_eq!(
                (own_line, terms.never_acks),
                (line, delivery.slot.is_none())
            );
            assert!(
                self.hungry().any(|it| it.0 == id),
                "{id:?} has no room, or is not the active one"
            );
            assert!(
                !self
                    .hungry()
                    .any(|it| it.2 > terms.priority && self.lines[&it.1] == 0),
                "another has priority"
            );
            assert!(self.lines[&line] < 512 << 10, "the line's window is full");
            *self.lines.get_mut(&line).unwrap() += weight(&delivery.message);
        }
        let Driver {
            dispatch, model, ..
        } = &mut self.driver;
        model.deliver(line, consumer, delivery, |offset| {
            !dispatch.stock.has_log() || dispatch.stock.has_counted(offset + 1)
        });
    }

    fn take_confirm(&mut self, number: usize, outcome: Result<(), Refusal>) {
        let (has_log, place, model) = (
            self.has_log(),
            Offset(self.next_serial() as i64),
            &mut self.driver.model,
        );
        let known = &mut model.messages[number];
        match outcome {
            Ok(()) if has_log => assert!(
                known.state != State::Sent || known.due.is_some(),
                "it is confirmed, and not stored"
            ),
            Ok(()) => {
                known.since = model.now;
                let offset = known.due.is_none().then_some(place);
                model.arrive(number, 0, offset);
            }
            Err(Refusal::NotStored(_)) => {}
            Err(Refusal::NoMemory) if !has_log => _ = model.seen.insert("no-memory"),
            Err(Refusal::TooLong) if model.rules.overflow != Overflow::DropHead => {
                _ = model.seen.insert("too-long")
            }
            Err(refusal) => panic!("{refusal:?} for {known:?}"),
        }
    }

    fn hear(&mut self) {
        for (line, event) in std::mem::take(&mut self.driver.dispatch.events) {
            let (ticket, outcome) = match event {
                Event::Opened => continue,
                Event::Closed => panic!("the station has ended"),
                Event::Delivery(consumer, delivery) => {
                    self.take_delivery(line, Some(consumer), &delivery);
                    continue;
                }
                Event::Published(ticket, outcome) => (ticket, outcome.map(|()| None)),
                Event::Answer(ticket, outcome) => (ticket, outcome.map(|it| it.delivery)),
            };
            let (asker, pending) = self.pending.remove(&ticket).expect("each has one answer");
            assert_eq!(asker, line);
            match (pending, outcome) {
                (Pending::Publish(number), outcome) => self.take_confirm(number, outcome.map(drop)),
                (Pending::Sync(numbers), Ok(None)) => {
                    let is_stored = |&number: &usize| {
                        self.driver.model.stored.get(number).is_some_and(|it| it.0)
                    };
                    // The model may have learnt of such an end only after it was stored.
                    let is_sure = |number: &&usize| {
                        !self.driver.model.messages[**number].may_be_gone(self.driver.model.now)
                    };
                    assert!(
                        !self.has_log() || numbers.iter().filter(is_sure).all(is_stored),
                        "the answer is early"
                    );
                }
                (Pending::Ask(Ask::Subscribe(id, terms)), outcome) => {
                    let is_barred = self
                        .consumers
                        .values()
                        .any(|it| it.1.is_exclusive || terms.is_exclusive);
                    assert_eq!(outcome.err(), is_barred.then_some(Refusal::Exclusive));
                    self.consumers
                        .extend((!is_barred).then_some((id, (line, terms))));
                }
                (Pending::Ask(Ask::Get { never_acks }), Ok(Some(delivery))) => {
                    assert_eq!(delivery.slot.is_none(), never_acks);
                    self.take_delivery(line, None, &delivery);
                }
                (Pending::Ask(_), Ok(None)) => {}
                (pending, outcome) => panic!("{pending:?} has got {outcome:?}"),
            }
        }
        let counts = self.driver.dispatch.counts();
        assert_eq!(
            (counts.unacked, counts.consumers),
            (
                self.driver.model.held().count() as u64,
                self.consumers.len() as u64
            )
        );
    }

    fn any_message(&mut self, may_delay: bool) -> (Message, Option<Timestamp>) {
        let (random, model) = (&mut self.random, &mut self.driver.model);
        let body_bytes = random.usize(8..if self.has_hoarder { 400_000 } else { 300 });
        let due =
            seldom(random, 8, |it| Timestamp(model.now.0 + it.i64(1..200))).filter(|_| may_delay);
        let lifetime_ms = seldom(random, 10, |it| it.u64(..50)).filter(|_| !self.may_delay);
        (
            model.make(
                body_bytes,
                random.choice([0, 0, 1, 2, 200]).unwrap(),
                lifetime_ms,
                due,
            ),
            due,
        )
    }

    fn publish(&mut self, line: LineId) {
        let ((message, due), ticket) = (self.any_message(self.may_delay), self.next_serial());
        self.pending.insert(
            ticket,
            (line, Pending::Publish(self.driver.model.messages.len() - 1)),
        );
        self.order(line, Order::Publish(ticket, message, due));
    }

    /// As Kafka's clients do.
    fn use_topic(&mut self) {
        let partition = self.random.usize(..self.driver.logs.len());
        let log = &mut self.driver.logs[partition];
        match self.random.u8(..30) {
            0 if self.has_markers => {
                let start = Offset(self.random.i64(log.start.0..=log.end.0));
                log.trim(start);
                self.driver.model.trim(partition, start);
            }
            1..10 if self.has_markers => log.append_marker(),
            _ => {
                let mut builder = BatchBuilder::new();
                (0..self.random.usize(1..8))
                    .for_each(|_| self.any_message(false).0.push_to(&mut builder));
                self.driver.append(partition, &builder.finish());
            }
        }
    }

    fn settle(&mut self, line: LineId, verdict: Verdict, share: f32) {
        // Those of other lines must be ignored.
        let mut chosen = Vec::from_iter(
            self.driver
                .model
                .held()
                .filter(|_| self.random.f32() < share),
        );
        self.random.shuffle(&mut chosen);
        chosen
            .iter()
            .filter(|it| it.1 == line)
            .for_each(|it| self.driver.model.settle(it.0, verdict));
        self.order(
            line,
            Order::Settle(chosen.iter().map(|it| it.3).collect(), verdict),
        );
    }

    fn pass(&mut self, line: LineId) {
        let bytes = self.lines.insert(line, 0).unwrap();
        self.order(line, Order::Passed(bytes));
    }

    fn open(&mut self) -> LineId {
        let line = LineId(CoreId(0), self.next_serial());
        self.lines.insert(line, 0);
        self.order(line, Order::Open);
        line
    }

    fn close(&mut self, line: LineId) {
        let held = Vec::from_iter(self.driver.model.held().filter(|it| it.1 == line));
        held.iter()
            .for_each(|it| self.driver.model.settle(it.0, Verdict::Requeue));
        self.lines.remove(&line);
        self.consumers.retain(|_, it| it.0 != line);
        self.pending
            .retain(|_, it| it.0 != line || !matches!(it.1, Pending::Ask(_)));
        self.order(line, Order::Close);
    }

    /// Only when nothing keeps it waiting, since its answer does not say when it was done.
    fn purge(&mut self, line: LineId) {
        while self.run(Driver::watch) {}
        self.driver.change();
        self.run(Driver::advance);
        let Driver {
            dispatch,
            model,
            logs,
            ..
        } = &mut self.driver;
        let is_counted = logs.first().is_none_or(|it| {
            dispatch.stock.has_counted(it.end) && dispatch.arrivals.pending().messages == 0
        });
        if is_counted
            && !model.overflows(dispatch.stock.depth())
            && self
                .pending
                .values()
                .all(|it| matches!(it.1, Pending::Sync(_)))
        {
            model.purge();
            self.ask(line, Ask::Purge);
            self.run(Driver::advance);
            assert_eq!(self.driver.dispatch.counts().ready, 0);
        }
    }

    fn act(&mut self, line: LineId) {
        let random = &mut self.random;
        let is_hoarder = self.has_hoarder && self.lines.keys().next() == Some(&line);
        let consumer = random.choice(Vec::from_iter(
            self.consumers
                .iter()
                .filter(|it| it.1.0 == line)
                .map(|it| *it.0),
        ));
        let (prefetch, verdicts) = (
            random.choice([0, 1, 1, 3, 40]).unwrap(),
            [Verdict::Requeue, Verdict::Reject, Verdict::GiveBack],
        );
        let (verdict, share, never_acks) = (
            random.choice(verdicts).unwrap(),
            random.f32(),
            random.u8(..5) == 0,
        );
        match (random.u8(..100), consumer) {
            (0..30, _) => self.publish(line),
            (30..45, _) => self.pass(line),
            (45..48, _) => self.ask(line, Ask::Sync),
            (48, _) => self.ask(line, Ask::Count(true)),
            _ if is_hoarder && self.driver.model.held().any(|it| it.1 == line) => {}
            (49..55, _) => self.ask(line, Ask::Get { never_acks }),
            _ if is_hoarder => {}
            (55..72, _) => self.settle(line, Verdict::Accept, share),
            (72..82, _) => self.settle(line, verdict, share / 2.0),
            (82..88, _) if self.consumers.len() < 4 => {
                let terms = Terms {
                    is_exclusive: random.u8(..10) == 0,
                    priority: random.i64(..).signum().min(0),
                    prefetch,
                    never_acks,
                };
                let id = ConsumerId(self.next_serial());
                self.ask(line, Ask::Subscribe(id, terms));
            }
            (88..95, Some(id)) => {
                self.consumers.remove(&id);
                self.ask(line, Ask::Cancel(id));
            }
            (95..97, Some(id)) => {
                self.consumers
                    .entry(id)
                    .and_modify(|it| it.1.prefetch = prefetch);
                self.order(line, Order::Prefetch(id, prefetch));
            }
            (97 | 98, _) => self.close(line),
            (99, _) => self.purge(line),
            _ => {}
        }
    }

    fn crash(&mut self) {
        self.driver.crash(&self.memory, &mut self.random);
        (self.lines, self.consumers, self.pending) = Default::default();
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
            75..450 => match self.lines.keys().nth(self.random.usize(..3)) {
                Some(&line) => self.act(line),
                None => _ = self.open(),
            },
            _ => {
                let task = self.random.choice(TASKS).unwrap();
                self.run(task);
            }
        }
    }

    /// Lets the station do all that it can, while the clock stands still.
    fn rest(&mut self) {
        for _ in 0..20_000 {
            if !TASKS.map(|task| self.run(task)).contains(&true) {
                return;
            }
        }
        panic!("the station never rests");
    }

    fn check_at_rest(&mut self) {
        let has_room = |world: &Self| {
            world.memory.capacity == AMPLE_BYTES && world.memory.used.get() < AMPLE_BYTES / 2
        };
        self.rest();
        // Nothing tells a station that a neighbour has made room. It has to look.
        if self.driver.dispatch.counts().unacked >= OPEN_MIN {
            self.driver.model.now.0 += 1000;
            self.rest();
        }
        let (
            Driver {
                dispatch, model, ..
            },
            ready,
        ) = (&self.driver, self.driver.dispatch.counts().ready);
        let counts_markers = self.has_markers && matches!(dispatch.queue.home, Home::Topic(_));
        let expected = model.ready();
        assert!(
            expected.contains(&ready) || (counts_markers && ready > *expected.end()),
            "{ready} are ready, not {expected:?}"
        );
        if has_room(self) || !self.has_log() || dispatch.counts().unacked < OPEN_MIN {
            let hungry = self.hungry().find(|it| self.lines[&it.1] == 0);
            assert!(
                ready == 0 || hungry.is_none(),
                "{ready} are ready, and {hungry:?} gets none"
            );
            let unanswered = self
                .pending
                .values()
                .find(|it| self.has_log() || !matches!(it.1, Pending::Publish(_)));
            assert!(unanswered.is_none(), "{unanswered:?} has no answer");
            assert!(
                !model.overflows(dispatch.stock.depth()),
                "it is over its limit"
            );
            model.check_letters();
        }
    }

    /// One consumer takes all that is left. Gives the names of what has happened.
    pub(super) fn drain(mut self) -> BTreeSet<&'static str> {
        while let Some(&line) = self.lines.keys().next() {
            self.close(line);
        }
        self.driver.model.now.0 += 6000;
        let (line, id) = (self.open(), ConsumerId(self.next_serial()));
        self.ask(
            line,
            Ask::Subscribe(
                id,
                Terms {
                    prefetch: 7,
                    ..Terms::default()
                },
            ),
        );
        self.rest();
        while self.driver.model.held().next().is_some() {
            self.settle(line, Verdict::Accept, 1.0);
            self.pass(line);
            self.rest();
        }
        self.close(line);
        self.neighbour = self.memory.share();
        for _ in 0..=u8::from(self.has_log()) {
            self.check_at_rest();
            assert_eq!(
                (self.driver.dispatch.counts().ready, self.memory.used.get()),
                (0, 0)
            );
            assert!(self.pending.is_empty(), "{:?} have no answer", self.pending);
            if let (Home::OwnLog(_), [log]) =
                (self.driver.dispatch.queue.home, &self.driver.logs[..])
            {
                assert_eq!(log.start, log.end, "the log is not freed");
            }
            // All of that has to be stored.
            if self.has_log() {
                self.crash();
            }
        }
        self.driver.model.seen
    }
}
