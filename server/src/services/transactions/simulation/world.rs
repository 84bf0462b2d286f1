//! The coordinator, the partitions and the network between them.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytes::Bytes;
use corewood_wire::batch::Decision;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::{LeaderEpoch, ProducerId, ProducerIdentity, Timestamp, TopicId};
use fastrand::Rng;
use tokio::sync::mpsc;
use tokio::sync::oneshot::error::TryRecvError;

use super::super::coordinator::{Marking, Outcome};
use super::super::records::Replayed;
use super::super::standing::Refusal;
use super::super::{Connection, Coordinator, Rules, Wish};
use super::producer::{Account, PARTITIONS, Producer, Request, log};
use crate::partitions::{Gates, Marker, Pass};
use crate::services::machine::{self, Machine, Moment, Pending, Replay, Topics, Write};

const RULES: Rules = Rules {
    timeout_max: Duration::from_secs(60),
    id_retention: Duration::from_secs(600),
    memory_bytes: 1 << 20,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mistake {
    AdmitLateRecords,
    AdmitLateMarkers,
    IgnoreLeaderEpochs,
    IgnoreConnections,
}

#[derive(Debug, Clone, Copy)]
pub enum Stored {
    /// Of the transaction with this number.
    Record(ProducerId, usize),
    Marker(ProducerId, Decision),
}

#[derive(Default)]
struct Partition {
    epoch: LeaderEpoch,
    gates: Gates,
    log: Vec<Stored>,
}

/// A producer's number, and that of its request.
type Caller = (usize, u64);

/// A record that has come to its leader.
#[derive(Debug, Clone, Copy)]
struct Arrival {
    producer: ProducerIdentity,
    partition: usize,
    transaction: usize,
    epoch: LeaderEpoch,
    at: Instant,
}

#[derive(Debug, Clone)]
enum Message {
    Request(Caller, Request),
    Append(Caller, Arrival, Pass),
    Mark(Marker, usize, LeaderEpoch),
}

struct NoTopics;

impl Topics for NoTopics {
    fn find(&self, _: &str) -> Option<(TopicId, i32)> {
        None
    }

    fn name(&self, _: TopicId) -> Option<&str> {
        None
    }

    fn after(&self, _: &str) -> Option<&str> {
        None
    }

    fn shape(&self) -> u64 {
        0
    }
}

pub struct World {
    random: Rng,
    mistake: Option<Mistake>,
    now: Moment,
    coordinator: Coordinator,
    decided: mpsc::UnboundedReceiver<Marking>,
    markings: Vec<Marking>,
    unwritten: VecDeque<Write>,
    written: Vec<Bytes>,
    waiting: Vec<(Caller, Option<Arrival>, Pending<Outcome>)>,
    partitions: [Partition; PARTITIONS],
    producers: Vec<Producer>,
    network: Vec<Message>,
    /// These take far longer than any timeout.
    stragglers: Vec<Message>,
    ids_issued: i64,
    pub accounts: Vec<Account>,
}

impl World {
    pub fn new(seed: u64, mistake: Option<Mistake>) -> Self {
        let (markings, decided) = mpsc::unbounded_channel();
        Self {
            random: Rng::with_seed(seed),
            now: Moment {
                instant: Instant::now(),
                wall: Timestamp(0),
            },
            coordinator: Coordinator::new(RULES, markings),
            markings: Vec::new(),
            unwritten: VecDeque::new(),
            written: Vec::new(),
            waiting: Vec::new(),
            partitions: Default::default(),
            producers: Vec::new(),
            network: Vec::new(),
            stragglers: Vec::new(),
            ids_issued: 0,
            accounts: Vec::new(),
            mistake,
            decided,
        }
    }

    pub fn logs(&self) -> impl Iterator<Item = &[Stored]> {
        self.partitions.iter().map(|it| it.log.as_slice())
    }

    fn drive<T>(&mut self, event: impl FnOnce(&mut Coordinator, machine::World<'_>) -> T) -> T {
        let (now, topics) = (self.now, &NoTopics);
        let outcome = event(&mut self.coordinator, machine::World { now, topics });
        self.unwritten.extend(self.coordinator.take_writes());
        self.markings
            .extend(std::iter::from_fn(|| self.decided.try_recv().ok()));
        outcome
    }

    fn pass_time(&mut self, milliseconds: u64) {
        self.now.instant += Duration::from_millis(milliseconds);
        self.now.wall.0 += milliseconds as i64;
        while self.drive(Coordinator::wake) {}
    }

    pub fn step(&mut self) {
        self.pass_time(1);
        match self.random.u32(..1000) {
            0..2 => self.start_producer(),
            2..5 => self.fail_over(),
            5..15 => self.partitions[self.random.usize(..PARTITIONS)].epoch.0 += 1,
            15..17 => {
                let pause = self.random.u64(..40_000);
                self.pass_time(pause);
            }
            17..22 => self.finish_write(false),
            22..50 if !self.stragglers.is_empty() => {
                let message = self
                    .stragglers
                    .swap_remove(self.random.usize(..self.stragglers.len()));
                self.deliver(message);
            }
            22..300 => self.let_producer_act(),
            300..450 => self.finish_write(true),
            450..550 => self.send_markers(),
            _ => self.carry_one(),
        }
        self.collect_answers();
    }

    /// Lets every transaction that is open time out.
    pub fn calm_down(&mut self) {
        self.fail_over();
        for _ in 0..10 {
            self.send_markers();
            let late = std::mem::take(&mut self.stragglers);
            for message in std::mem::take(&mut self.network).into_iter().chain(late) {
                self.deliver(message);
            }
            while !self.unwritten.is_empty() {
                self.finish_write(true);
            }
            self.collect_answers();
            self.pass_time(25_000);
        }
    }

    /// If its id is in use, the producer that has it becomes a zombie.
    fn start_producer(&mut self) {
        let id = ["a", "b"][self.random.usize(..2)];
        self.producers
            .push(Producer::new(id, self.random.bool(), self.now.instant));
    }

    fn let_producer_act(&mut self) {
        let alive = (0..self.producers.len()).filter(|&it| !self.producers[it].is_fenced());
        let Some(number) = self.random.choice(Vec::from_iter(alive)) else {
            return self.start_producer();
        };
        let producer = &mut self.producers[number];
        if producer.is_waiting && self.random.u8(..10) > 0 {
            return;
        } else if producer.is_waiting && self.random.bool() {
            producer.lose_patience();
        }
        let request = producer.send(self.now.instant, &mut self.accounts);
        let caller = (number, producer.call);
        self.network
            .extend(request.map(|it| Message::Request(caller, it)));
    }

    fn carry_one(&mut self) {
        if self.network.is_empty() {
            return;
        }
        let message = self
            .network
            .swap_remove(self.random.usize(..self.network.len()));
        // A client's request may be sent twice, but not on one connection.
        let may_repeat = !matches!(message, Message::Request(..));
        match self.random.u8(..20) {
            0 => {}
            1 | 2 => self.stragglers.push(message),
            3 if may_repeat => {
                self.stragglers.push(message.clone());
                self.deliver(message);
            }
            _ => self.deliver(message),
        }
    }

    fn deliver(&mut self, message: Message) {
        let now = self.now.instant;
        match message {
            Message::Request(caller, request) => self.serve(caller, request),
            Message::Append(caller, arrival, pass) => {
                let (mistake, producer) = (self.mistake, arrival.producer);
                let Some(leader) = self.leader(arrival.partition, arrival.epoch) else {
                    return self.answer(caller, Err(ErrorCode::NOT_LEADER_OR_FOLLOWER));
                };
                let epoch = leader.epoch;
                if !leader.gates.of(epoch).admit(producer, pass, now)
                    && mistake != Some(Mistake::AdmitLateRecords)
                {
                    return self.answer(caller, Err(ErrorCode::INVALID_TXN_STATE));
                }
                leader
                    .log
                    .push(Stored::Record(producer.id, arrival.transaction));
                self.answer(caller, Ok(producer));
            }
            Message::Mark(marker, partition, epoch) => {
                let mistake = self.mistake;
                let Some(leader) = self.leader(partition, epoch) else {
                    return;
                };
                let epoch = leader.epoch;
                if leader.gates.of(epoch).shut(&marker, now)
                    || mistake == Some(Mistake::AdmitLateMarkers)
                {
                    leader
                        .log
                        .push(Stored::Marker(marker.producer.id, marker.decision));
                }
                let is_its = |it: &&mut Marking| {
                    (it.producer, Some(it.serial)) == (marker.producer, marker.serial)
                };
                for marking in self.markings.iter_mut().filter(is_its) {
                    marking.logs.retain(|&it| it != log(partition));
                }
            }
        }
    }

    fn leader(&mut self, partition: usize, epoch: LeaderEpoch) -> Option<&mut Partition> {
        let is_careless = self.mistake == Some(Mistake::IgnoreLeaderEpochs);
        Some(&mut self.partitions[partition]).filter(|it| it.epoch == epoch || is_careless)
    }

    fn serve(&mut self, caller: Caller, request: Request) {
        let (sender, at) = (&self.producers[caller.0], self.now.instant);
        // Where the epoch stays, nothing tells a late record or enrolment from the next transaction's.
        let is_end = matches!(request, Request::Wish(Wish::End { .. }));
        if !sender.renews && sender.call != caller.1 && !is_end {
            return;
        }
        let (mut wish, arrival) = match request {
            Request::Wish(wish) => (wish, None),
            Request::Produce {
                producer,
                partition,
                transaction,
                may_add,
            } => {
                let leader = &mut self.partitions[partition];
                let epoch = leader.epoch;
                let arrival = Arrival {
                    producer,
                    partition,
                    transaction,
                    epoch,
                    at,
                };
                if let Some(pass) = leader.gates.of(epoch).pass(producer, at) {
                    return self.network.push(Message::Append(caller, arrival, pass));
                }
                let (logs, from) = (vec![log(partition)], None);
                (
                    Wish::Enrol {
                        producer,
                        logs,
                        may_add,
                        from,
                    },
                    Some(arrival),
                )
            }
        };
        if let (Wish::End { from, .. }, Some(Mistake::IgnoreConnections)) =
            (&mut wish, self.mistake)
        {
            *from = Connection(at);
        }
        self.ids_issued += 1;
        let (id, fresh) = (sender.id, Some(ProducerId(self.ids_issued)));
        let pending = self.drive(|it, world| it.request(id, &wish, fresh, world));
        self.waiting.push((caller, arrival, pending));
    }

    fn collect_answers(&mut self) {
        for (caller, arrival, mut pending) in std::mem::take(&mut self.waiting) {
            match (pending.try_recv(), arrival) {
                (Err(TryRecvError::Empty), _) => self.waiting.push((caller, arrival, pending)),
                (Ok(Ok(grant)), Some(arrival)) => {
                    let pass = Pass {
                        serial: grant.serial,
                        leader_epoch: arrival.epoch,
                        asked_at: arrival.at,
                    };
                    self.network.push(Message::Append(caller, arrival, pass));
                }
                (Ok(Ok(grant)), None) => self.answer(caller, Ok(grant.producer)),
                (Ok(Err(Refusal::Code(code))), _) => self.answer(caller, Err(code)),
                _ => self.answer(caller, Err(ErrorCode::NOT_COORDINATOR)),
            }
        }
    }

    fn answer(&mut self, (number, call): Caller, answer: Result<ProducerIdentity, ErrorCode>) {
        let producer = &mut self.producers[number];
        if producer.call == call && self.random.u8(..20) > 0 {
            producer.receive(answer, &mut self.accounts, &mut self.random);
        }
    }

    /// One that is reported as failed may be in the log all the same.
    fn finish_write(&mut self, succeeds: bool) {
        let Some(write) = self.unwritten.pop_front() else {
            return;
        };
        if succeeds || self.random.bool() {
            self.written.push(write.batch);
        }
        let outcome = succeeds.then_some(()).ok_or("it timed out".to_owned());
        self.drive(|it, world| it.written(&write.key, outcome, world));
    }

    fn send_markers(&mut self) {
        for marking in std::mem::take(&mut self.markings) {
            if marking.logs.is_empty() {
                self.drive(|it, world| it.marked(&marking, world));
                continue;
            }
            let marker = Marker {
                producer: marking.producer,
                decision: marking.decision,
                serial: Some(marking.serial),
                coordinator_epoch: LeaderEpoch(0),
            };
            for partition in marking.logs.iter().map(|log| log.partition as usize) {
                let epoch = self.partitions[partition].epoch;
                self.network.push(Message::Mark(marker, partition, epoch));
            }
            self.markings.push(marking);
        }
    }

    /// The markers of the old coordinator stay in the network.
    fn fail_over(&mut self) {
        let kept = self.random.usize(..=self.unwritten.len());
        self.written
            .extend(self.unwritten.drain(..).take(kept).map(|write| write.batch));
        let mut replay = Replayed::default();
        self.written
            .iter()
            .for_each(|batch| replay.read(batch).unwrap());
        self.markings.clear();
        self.drive(|it, world| {
            it.abandon(|_| true);
            it.adopt(replay, world);
        });
    }
}
