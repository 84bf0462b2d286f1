//! The nodes, the network between them, the faults, and what must hold throughout.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use corewood_wire::{LeaderEpoch, Offset};
use fastrand::Rng;

use super::account::Account;
use super::log::Log;
use super::node::{Run, terms, voters};
use super::{LOG, Message, Sabotage, VOTERS};
use crate::cluster::{
    Amendment, Command, DiskId, Incarnation, Metadata, NodeId, Partition, Registration, Scope,
    TopicName,
};

const STEP: Duration = Duration::from_millis(10);

#[derive(Default)]
struct Machine {
    run: Option<Run>,
    log: Log,
    disk: DiskId,
    paused_until: u64,
    /// Its last run that has not crashed.
    closed: Option<Incarnation>,
    is_disk_stalled: bool,
}

struct Packet {
    sender: (NodeId, Incarnation),
    receiver: NodeId,
    message: Message,
}

pub(super) struct World {
    random: Rng,
    sabotage: Option<Sabotage>,
    time: u64,
    machines: BTreeMap<NodeId, Machine>,
    /// By the time of their arrival, and then in the order of their sending.
    network: BTreeMap<(u64, u64), Packet>,
    sent: u64,
    cuts: BTreeSet<(NodeId, NodeId)>,
    is_calm: bool,
    commands: Vec<Command>,
    metadata: Metadata,
    term: u64,
    /// Whether `flush.mode` is ever `async`, and whether the operator ever elects uncleanly.
    is_ever_hasty: bool,
    is_reckless: bool,
    /// What has been below a high watermark, or acknowledged from disk.
    committed: Account,
    promised: Account,
    pub acknowledged: usize,
}

impl World {
    pub(super) fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut world = Self {
            random: Rng::with_seed(seed),
            time: 0,
            machines: voters()
                .into_iter()
                .map(|id| (id, Machine::default()))
                .collect(),
            network: BTreeMap::new(),
            sent: 0,
            cuts: BTreeSet::new(),
            is_calm: false,
            commands: Vec::new(),
            metadata: Metadata::default(),
            term: 0,
            is_ever_hasty: seed.is_multiple_of(3),
            is_reckless: seed.is_multiple_of(5),
            committed: Account::default(),
            promised: Account::default(),
            acknowledged: 0,
            sabotage,
        };
        for id in voters() {
            world.machine(id).disk = DiskId(id.0 as u128);
            let registration = world.start(id);
            world.commit(Command::Register(id, registration));
        }
        let in_sync_min = ["1", "2", "2"][world.random.usize(..3)];
        let mode = if world.is_ever_hasty { "async" } else { "sync" };
        let overrides = [("min.insync.replicas", in_sync_min), ("flush.mode", mode)];
        world.commit(Command::CreateTopic {
            id: LOG.topic,
            name: TopicName::new("t").unwrap(),
            overrides: overrides.map(|it| (it.0.into(), it.1.into())).into(),
            is_mirrored: false,
            replicas: vec![Vec::from_iter(voters())],
        });
        world
    }

    fn machine(&mut self, id: NodeId) -> &mut Machine {
        self.machines.get_mut(&id).unwrap()
    }

    pub(super) fn partition(&self) -> &Partition {
        &self.metadata.topic(LOG.topic).unwrap().partitions[0]
    }

    fn commit(&mut self, command: Command) {
        let _ = self.metadata.apply(command.clone());
        self.commands.push(command);
        if let Some(partition) = self.metadata.topic(LOG.topic).map(|it| &it.partitions[0]) {
            self.committed.forgive_before(partition.unclean_epoch);
            (self.promised).forgive_before(partition.unclean_epoch.max(partition.shaken_epoch));
        }
    }

    fn start(&mut self, id: NodeId) -> Registration {
        let registration = Registration {
            incarnation: Incarnation(self.random.u128(..)),
            disk: self.machine(id).disk,
            holds_data: true,
            closed: self.machine(id).closed,
            ..Registration::default()
        };
        self.machine(id).run = Some(Run::new(id, registration.clone(), self.sabotage));
        registration
    }

    fn crash(&mut self, id: NodeId) {
        let ends = self.machine(id).log.ends;
        let end = Offset(self.random.i64(ends.durable.0..=ends.issued.0));
        self.machine(id).log.end_at(end.max(ends.start));
        let run = self.machine(id).run.take();
        if let (Some(run), Some(Sabotage::HideCrash)) = (run, self.sabotage) {
            self.machine(id).closed = Some(run.incarnation());
        }
    }

    fn close(&mut self, id: NodeId) {
        let machine = self.machine(id);
        if let Some(run) = machine.run.take() {
            machine.log.end_at(machine.log.ends.placed);
            machine.closed = Some(run.incarnation());
        }
    }

    fn switch_flush_mode(&mut self) {
        let topic = self.metadata.topic(LOG.topic).unwrap();
        let (old, mut new) = (topic.overrides.clone(), topic.overrides.clone());
        let mode = if terms(topic).is_hasty {
            "sync"
        } else {
            "async"
        };
        new.insert("flush.mode".into(), mode.into());
        let scope = Scope::Topic(LOG.topic);
        self.commit(Command::Configure { scope, old, new });
    }

    /// Whether the metadata knows the truth about its copy.
    fn is_intact(&self, id: NodeId) -> bool {
        let machine = &self.machines[&id];
        !machine.log.is_damaged && self.metadata.nodes()[&id].registration.disk == machine.disk
    }

    pub(super) fn disturb(&mut self) {
        let [id, other] = [(); 2].map(|()| NodeId(self.random.i32(1..=VOTERS)));
        // With a minimum of two in sync, the promise covers the loss of one copy at a time.
        let are_intact = self.partition().emptied.is_empty()
            && voters().into_iter().all(|id| self.is_intact(id));
        // An unclean election leaves one copy, until another has caught up with it.
        let is_only_copy = self.partition().unclean_epoch != LeaderEpoch::NONE
            && !self.partition().has_candidate_besides(id);
        let can_lose_copy = self.metadata.topic(LOG.topic).unwrap().in_sync_min == 2
            && self.partition().replicas.len() == 3
            && self.partition().moving.is_none()
            && are_intact
            && !is_only_copy;
        let (time, length) = (self.time, self.random.u64(..400));
        match self.random.u32(..3000) {
            0..6 => self.crash(id),
            6 => voters().into_iter().for_each(|id| self.crash(id)),
            7..60 if self.machine(id).run.is_none() => drop(self.start(id)),
            60..66 => drop(self.cuts.insert((id, other))),
            66..69 => self
                .cuts
                .extend(voters().into_iter().flat_map(|it| [(id, it), (it, id)])),
            69..81 => self.cuts.clear(),
            81..85 => self.machine(id).paused_until = time + length,
            85..87 if can_lose_copy => {
                *self.machine(id) = Machine {
                    disk: DiskId(self.random.u128(..)),
                    ..Machine::default()
                };
            }
            87..89 if can_lose_copy => self.machine(id).log.is_damaged = true,
            89..93 => self.reassign(id, None),
            130..134 if are_intact => self.reassign(id, Some(other)),
            134..138 if are_intact => {
                self.reassign(id, Some(other));
                self.reassign(id, None);
            }
            138..141 => self.close(id),
            141..160 => self.machine(id).is_disk_stalled = length < 100,
            160 if self.is_ever_hasty => self.switch_flush_mode(),
            161..200 if self.is_reckless && self.is_intact(id) => {
                self.commit(Command::Amend(vec![(LOG, Amendment::ElectUncleanly(id))]));
            }
            event => {
                let Machine {
                    run: Some(run),
                    log,
                    ..
                } = self.machines.get_mut(&id).unwrap()
                else {
                    return;
                };
                let leader = run.replica.as_mut().and_then(|it| it.leader());
                match (event, leader) {
                    (93..99, _) => run.now += STEP * length as u32,
                    (99..101, _) => run.is_stopping = true,
                    (101..130, Some(leader)) => {
                        log.trim(Offset(leader.marks().high_watermark.0 - length as i64 % 20));
                        self.committed.trim(log.ends.start);
                        self.promised.trim(log.ends.start);
                    }
                    _ => {}
                }
            }
        }
    }

    /// To all nodes but `dropped`, with `first` as the preferred leader.
    fn reassign(&mut self, first: NodeId, dropped: Option<NodeId>) {
        let mut nodes = Vec::from_iter(voters().into_iter().filter(|&id| Some(id) != dropped));
        nodes.sort_by_key(|&id| id != first);
        self.commit(Command::Amend(vec![(LOG, Amendment::Move(nodes))]));
    }

    pub(super) fn calm_down(&mut self) {
        (self.is_calm, self.cuts) = (true, BTreeSet::new());
        self.reassign(NodeId(1), None);
        for id in voters() {
            self.machine(id).is_disk_stalled = false;
            if self
                .machine(id)
                .run
                .as_ref()
                .is_none_or(|run| run.is_stopping)
            {
                self.crash(id);
                self.start(id);
            }
        }
    }

    fn reaches(&self, from: NodeId, to: NodeId) -> bool {
        let is_awake = |it: &Machine| it.run.is_some() && it.paused_until <= self.time;
        is_awake(&self.machines[&to]) && (from == to || !self.cuts.contains(&(from, to)))
    }

    fn has_quorum(&self, id: NodeId) -> bool {
        let both_ways = |other: &NodeId| self.reaches(id, *other) && self.reaches(*other, id);
        voters().into_iter().filter(both_ways).count() > voters().len() / 2
    }

    fn is_controller(&self, id: NodeId) -> bool {
        let run = self.machines[&id].run.as_ref();
        run.is_some_and(|run| run.term == Some(self.term)) && self.has_quorum(id)
    }

    pub(super) fn step(&mut self, is_producing: bool) -> Result<(), String> {
        self.time += 1;
        while let Some(packet) = self
            .network
            .first_entry()
            .filter(|it| it.key().0 <= self.time)
        {
            let packet = packet.remove();
            if self.reaches(packet.sender.0, packet.receiver) {
                self.deliver(packet)?;
            }
        }
        for id in voters() {
            if self.reaches(id, id) {
                self.work(id, is_producing);
                self.collect(id)?;
            }
        }
        self.check_candidates()
    }

    fn deliver(
        &mut self,
        Packet {
            sender,
            receiver,
            message,
        }: Packet,
    ) -> Result<(), String> {
        let is_controller = self.is_controller(receiver);
        let Machine {
            run: Some(run),
            log,
            ..
        } = self.machines.get_mut(&receiver).unwrap()
        else {
            unreachable!("it has been reached");
        };
        run.refresh(log);
        match message {
            Message::Pulse(pulse) => run.liveness.heard(sender.0, pulse, run.now),
            Message::Propose(command) if is_controller => {
                self.commit(command);
                return Ok(());
            }
            Message::Propose(_) => {}
            Message::Order(session, order, records) => {
                let report = run.obey(log, (sender.0, session), order, records)?;
                run.outbox
                    .extend(report.map(|it| (sender.0, Message::Report(session, it))));
            }
            Message::Report(session, report) => {
                if let Some(leader) = run.replica.as_mut().and_then(|it| it.leader()) {
                    leader.hear(sender, session, report, run.now);
                }
            }
        }
        run.refresh(log);
        self.collect(receiver)
    }

    fn work(&mut self, id: NodeId, is_producing: bool) {
        let controller = voters().into_iter().find(|&it| self.is_controller(it));
        let is_informed = controller.is_some_and(|it| self.reaches(it, id));
        let (has_quorum, random) = (self.has_quorum(id), &mut self.random);
        let Machine {
            run: Some(run),
            log,
            is_disk_stalled,
            ..
        } = self.machines.get_mut(&id).unwrap()
        else {
            unreachable!("it is awake");
        };
        run.now += STEP;
        // Any majority has a voter that knows of the latest term.
        if is_informed || has_quorum {
            run.term = run.term.filter(|&term| term == self.term);
        }
        if is_informed && (controller == Some(id) || random.u8(..8) == 0) {
            let reached = random.usize(run.applied..=self.commands.len());
            for command in &self.commands[run.applied..reached] {
                run.apply(command);
            }
            run.applied = reached;
            run.reconcile(log);
        }
        let pulse = run.pulse();
        run.liveness.heard(id, pulse, run.now);
        run.liveness.review(id, &voters(), run.now);
        if run.liveness.stands(id, &voters(), run.now) && has_quorum {
            self.term += 1;
            run.term = Some(self.term);
        }
        if (self.time + id.0 as u64).is_multiple_of(20) {
            let others = voters().into_iter().filter(|&it| it != id);
            run.outbox
                .extend(others.map(|it| (it, Message::Pulse(pulse))));
        }
        if is_producing && random.u8(..4) == 0 {
            run.produce(log, random.u64(1..));
        }
        if random.bool() {
            log.ends.issued = log.ends.placed;
        }
        if !*is_disk_stalled {
            log.ends.durable = log.ends.issued.min(log.ends.durable + random.i64(0..3));
        }
        run.answer(log);
        run.refresh(log);
        if random.u8(..5) == 0 {
            run.attend(log);
            run.refresh(log);
        }
        run.send(log, random.i64(1..8));
    }

    /// Sends what a node has to send, and checks what it has told its clients.
    fn collect(&mut self, id: NodeId) -> Result<(), String> {
        let Machine {
            run: Some(run),
            log,
            ..
        } = self.machines.get_mut(&id).unwrap()
        else {
            unreachable!("it has just worked");
        };
        for (receiver, message) in std::mem::take(&mut run.outbox) {
            let fate = if self.is_calm {
                99
            } else {
                self.random.u16(..400)
            };
            let delays: &[u64] = match fate {
                0 => &[],
                1 => &[1, 300],
                2 => &[self.random.u64(..100)],
                _ => &[1],
            };
            for delay in delays {
                self.sent += 1;
                let packet = Packet {
                    sender: (id, run.incarnation()),
                    message: message.clone(),
                    receiver,
                };
                self.network.insert((self.time + delay, self.sent), packet);
            }
        }
        self.acknowledged += run.acknowledged.len();
        for (epoch, offset) in run
            .acknowledged
            .drain(..)
            .filter(|it| it.1 >= log.ends.start)
        {
            match self.is_ever_hasty {
                true => self.promised.tell(epoch, log, offset)?,
                false => self.committed.tell(epoch, log, offset)?,
            }
        }
        if let Some(leader) = run.replica.as_mut().and_then(|it| it.leader()) {
            for (&offset, _) in log.records.range(..leader.marks().high_watermark) {
                self.committed.tell(leader.epoch(), log, offset)?;
            }
        }
        Ok(())
    }

    /// Whoever may be elected has on disk all that has been committed. It also has all that has been
    /// promised, unless it is shaken or will be when it next registers.
    fn check_candidates(&self) -> Result<(), String> {
        let partition = self.partition();
        let is_trusted = |id: &NodeId| partition.is_candidate(*id) && self.is_intact(*id);
        for id in voters().into_iter().filter(is_trusted) {
            let Machine {
                run, log, closed, ..
            } = &self.machines[&id];
            let mut runs = run.iter().map(Run::incarnation).chain(*closed);
            let is_whole = runs.any(|it| self.metadata.is_registered(id, it));
            let is_excused = partition.is_shaken(id) || (!is_whole && partition.haste.is_some());
            let lacked = self
                .promised
                .missing(log, log.ends.placed)
                .filter(|_| !is_excused);
            if let Some(offset) = self.committed.missing(log, log.ends.durable).or(lacked) {
                return Err(format!("node {id} lacks offset {offset}"));
            }
        }
        Ok(())
    }

    pub(super) fn describe(&self) -> String {
        let nodes = self.machines.iter().map(|(id, it)| {
            let replica = it.run.as_ref().map(|run| &run.replica);
            format!("\nnode {id}: {:?}, {replica:?}", it.log.lineage())
        });
        format!("{:?}{}", self.partition(), String::from_iter(nodes))
    }

    pub(super) fn is_settled(&self) -> bool {
        let logs = Vec::from_iter(self.machines.values().map(|it| &it.log));
        // A leader may be deposed before all have heard of a trim.
        let trimmed = self.committed.trimmed;
        let kept = |log: &Log| Vec::from_iter(log.records.range(trimmed..).map(|it| *it.1));
        let agree = |pair: &[&Log]| {
            pair[0].ends.durable == pair[1].ends.placed && kept(pair[0]) == kept(pair[1])
        };
        self.partition().in_sync.len() == logs.len() && logs.windows(2).all(agree)
    }
}
