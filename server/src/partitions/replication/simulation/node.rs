//! One run of a node: what the drivers do with the rules, without their I/O.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use corewood_wire::{LeaderEpoch, Offset};

use super::super::{Order, Replica, Report, Session, Step, Terms, Verdict};
use super::log::{Log, Record};
use super::{LOG, Message, Sabotage, VOTERS};
use crate::cluster::{
    Command, Incarnation, Liveness, Metadata, NodeId, Pulse, Registration, Standing, Steward, Topic,
};

const LAG_MAX: Duration = Duration::from_secs(2);

pub(super) struct Run {
    pub me: NodeId,
    pub registration: Registration,
    pub now: Duration,
    pub metadata: Metadata,
    pub applied: usize,
    pub liveness: Liveness,
    pub steward: Steward,
    /// The term in which it believes that it leads the consensus.
    pub term: Option<u64>,
    pub is_stopping: bool,
    /// Once it has been registered.
    pub replica: Option<Replica>,
    /// Appends that the store has not answered, each with the epoch of a producer that waits for it.
    writing: VecDeque<(Offset, Option<LeaderEpoch>)>,
    waiters: Vec<Offset>,
    pub acknowledged: Vec<(LeaderEpoch, Offset)>,
    pub outbox: Vec<(NodeId, Message)>,
    pub sabotage: Option<Sabotage>,
}

pub(super) fn voters() -> BTreeSet<NodeId> {
    (1..=VOTERS).map(NodeId).collect()
}

pub(super) fn terms(topic: &Topic) -> Terms {
    Terms {
        in_sync_min: topic.in_sync_min,
        is_hasty: topic.overrides["flush.mode"] == "async",
    }
}

impl Run {
    pub(super) fn new(me: NodeId, registration: Registration, sabotage: Option<Sabotage>) -> Self {
        Self {
            now: Duration::ZERO,
            metadata: Metadata::default(),
            applied: 0,
            liveness: Liveness::default(),
            steward: Steward::new(Duration::from_secs(1)),
            term: None,
            is_stopping: false,
            replica: None,
            writing: VecDeque::new(),
            waiters: Vec::new(),
            acknowledged: Vec::new(),
            outbox: Vec::new(),
            me,
            registration,
            sabotage,
        }
    }

    pub(super) fn incarnation(&self) -> Incarnation {
        self.registration.incarnation
    }

    pub(super) fn pulse(&self) -> Pulse {
        let has_majority = self.liveness.reaches_majority(&voters(), self.now);
        let controls = self.term.filter(|_| has_majority);
        let other = self
            .liveness
            .controller(self.now)
            .filter(|&it| it != self.me);
        Pulse {
            incarnation: self.incarnation(),
            is_healthy: true,
            is_stopping: self.is_stopping,
            wants_controller: controls.is_none() && other.is_none(),
            last_entry: (0, 0),
            controls,
        }
    }

    fn propose(&mut self, command: Command) {
        if let Some(controller) = self.liveness.controller(self.now) {
            self.outbox.push((controller, Message::Propose(command)));
        }
    }

    /// A link leads to one run of a node, and is closed when the metadata names another.
    pub(super) fn apply(&mut self, command: &Command) {
        if let Command::Register(node, registration) = command
            && !self.metadata.is_registered(*node, registration.incarnation)
            && let Some(leader) = self.replica.as_mut().and_then(Replica::leader)
        {
            leader.disconnected(*node, self.now);
        }
        let _ = self.metadata.apply(command.clone());
    }

    /// Has the replica follow whatever metadata has been applied since the last time.
    pub(super) fn reconcile(&mut self, log: &mut Log) {
        let Some(topic) = self.metadata.topic(LOG.topic) else {
            return;
        };
        let partition = &topic.partitions[0];
        if !self.metadata.is_registered(self.me, self.incarnation()) {
        } else if partition.replicas.contains(&self.me) {
            self.replica.get_or_insert_with(|| Replica::new(self.me));
        } else {
            (self.replica, self.writing, *log) = Default::default();
        }
        let follow = |it: &mut Replica| it.follow(partition, terms(topic), self.now);
        if self.replica.as_mut().is_some_and(follow) {
            self.waiters.clear();
        }
        self.refresh(log);
    }

    pub(super) fn refresh(&mut self, log: &Log) {
        let (Some(replica), Some(topic)) = (&mut self.replica, self.metadata.topic(LOG.topic))
        else {
            return;
        };
        let partition = &topic.partitions[0];
        let mut ends = log.ends();
        if let (Some(ends), Some(Sabotage::ReportBeforeSync)) = (&mut ends, self.sabotage) {
            ends.durable = ends.placed;
        }
        replica.refresh(partition, terms(topic), ends, self.now);
        match replica.leader() {
            Some(leader) => {
                let is_answered = |offset: &mut Offset| {
                    leader.is_acknowledged(*offset) || self.sabotage == Some(Sabotage::AckAlone)
                };
                let answered = self.waiters.extract_if(.., is_answered);
                (self.acknowledged).extend(answered.map(|offset| (leader.epoch(), offset)));
            }
            None => self.waiters.clear(),
        }
        if let Some((follower, ends)) = replica.follower().zip(ends)
            && let Some((progress, leader)) = follower.progress(ends).zip(partition.leader)
        {
            let report = Message::Report(follower.session(), Report::Progress(progress));
            self.outbox.push((leader, report));
        }
    }

    pub(super) fn produce(&mut self, log: &mut Log, value: u64) {
        let Some(replica) = &mut self.replica else {
            return;
        };
        if let Some(leader) = replica.leader().filter(|it| !it.is_handing_over()) {
            let epoch = leader.epoch();
            let offset = log.append(Record { epoch, value });
            self.writing.push_back((offset, Some(epoch)));
            replica.unanswered += 1;
        }
    }

    /// The store answers for what is on disk, or for all if the topic is hasty.
    pub(super) fn answer(&mut self, log: &Log) {
        let is_hasty = (self.metadata.topic(LOG.topic)).is_some_and(|it| terms(it).is_hasty);
        let is_due = |it: &mut (Offset, _)| is_hasty || it.0 < log.ends.durable;
        while let Some((offset, epoch)) = self.writing.pop_front_if(is_due) {
            let replica = self.replica.as_mut().expect("it has appended");
            replica.unanswered -= 1;
            if let Some(follower) = replica.follower() {
                follower.answered(offset + 1);
            } else if epoch.is_some() && replica.leader().map(|it| it.epoch()) == epoch {
                self.waiters.push(offset);
            }
        }
    }

    /// What is due by now, of the node and of its replica.
    pub(super) fn attend(&mut self, log: &mut Log) {
        let (me, run) = (self.me, self.incarnation());
        if self.pulse().controls.is_some()
            && let Some(command) = self.steward.due(&self.metadata, &self.liveness, self.now)
        {
            self.propose(command);
        }
        if !self.metadata.is_registered(me, run) {
            self.propose(Command::Register(me, self.registration.clone()));
        } else if self.is_stopping && self.metadata.nodes()[&me].standing == Standing::Up {
            self.propose(Command::SetStanding(me, run, Standing::Stopping));
        }
        let Some(replica) = &mut self.replica else {
            return;
        };
        let partition = &self
            .metadata
            .topic(LOG.topic)
            .expect("it has a replica")
            .partitions[0];
        let mut amendment = replica.disqualification(partition);
        if amendment.is_none() && partition.lacks_tip(me) {
            amendment = replica.tip(partition, run, log.lineage().zip(Some(log.ends.durable)));
        }
        let is_quiet = replica.unanswered == 0 && self.waiters.is_empty();
        if let Some(leader) = replica.leader() {
            amendment = leader
                .review(self.metadata.nodes(), LAG_MAX, is_quiet, self.now)
                .cloned();
        } else if let Some(marks) = replica.follower().and_then(|it| it.marks(log.ends()?)) {
            log.trim(marks.start);
        }
        if let Some(amendment) = amendment {
            self.propose(Command::Amend(vec![(LOG, amendment)]));
        }
    }

    /// Sends each follower its next order, with up to `count` batches.
    pub(super) fn send(&mut self, log: &Log, count: i64) {
        let Some((leader, own)) =
            (self.replica.as_mut().and_then(Replica::leader)).zip(log.lineage())
        else {
            return;
        };
        for node in Vec::from_iter(leader.followers()) {
            let Some((session, step)) = leader.step(node, self.now) else {
                continue;
            };
            let mut records = Vec::new();
            let order = match step {
                Step::Offer => Order::Offer(leader.lineage(own.epochs.clone())),
                Step::Restart => Order::Restart(own.start),
                Step::Marks => Order::Marks(leader.marks()),
                Step::Send(from) => {
                    let until = log.ends.issued.min(from.max(own.start) + count);
                    records.extend(log.records.range(from..until).map(|(at, it)| (*at, *it)));
                    Order::Batches {
                        marks: leader.sent(node, session, until).expect("it is in session"),
                        bytes: 0,
                        is_hasty: false,
                        from,
                    }
                }
            };
            self.outbox
                .push((node, Message::Order(session, order, records)));
        }
    }

    /// Gives what to report.
    pub(super) fn obey(
        &mut self,
        log: &mut Log,
        (sender, session): (NodeId, Session),
        order: Order,
        records: Vec<(Offset, Record)>,
    ) -> Result<Option<Report>, &'static str> {
        let refusal = Ok(Some(Report::Refusal));
        let (Some(replica), Some(topic)) = (&mut self.replica, self.metadata.topic(LOG.topic))
        else {
            return refusal;
        };
        let (partition, is_busy) = (&topic.partitions[0], replica.unanswered > 0);
        let Some(follower) = replica
            .follower()
            .filter(|_| partition.leader == Some(sender))
        else {
            return refusal;
        };
        match order {
            Order::Offer(lineage) => {
                if !follower.open(session, lineage) {
                    return refusal;
                }
                match replica.judge(partition, log.lineage().as_ref()) {
                    None => return refusal,
                    Some(Verdict::Refuse) => return Err("a leader lacks committed records"),
                    Some(Verdict::Discard) => return Ok(replica.follower().map(|it| it.discard())),
                    Some(Verdict::EndAt(_)) if self.sabotage == Some(Sabotage::NeverTruncate) => {}
                    Some(Verdict::EndAt(end)) if end == log.ends.placed => {}
                    Some(Verdict::EndAt(end)) => log.end_at(end),
                }
            }
            Order::Restart(start) if follower.takes_restart(session, start) && !is_busy => {
                *log = Log::beginning_at(start);
                replica.restarted();
            }
            Order::Batches { from, marks, .. } if follower.expects(session, from) => {
                follower.mark(session, marks);
                let mut placed = Vec::new();
                for (offset, record) in records.into_iter().filter(|_| !log.is_damaged) {
                    let placement = follower.place(offset..offset + 1, record.epoch, true);
                    let gaps = placement
                        .ok_or("a follower has rejected a sound batch")?
                        .gaps;
                    for (gap, epoch) in gaps {
                        placed.extend((gap.start.0..gap.end.0).map(|_| Record { epoch, value: 0 }));
                    }
                    placed.push(record);
                }
                replica.unanswered += placed.len();
                self.writing
                    .extend(placed.into_iter().map(|it| (log.append(it), None)));
                return Ok(None);
            }
            Order::Marks(marks) => {
                follower.mark(session, marks);
                return Ok(None);
            }
            _ => return refusal,
        }
        replica
            .follower()
            .expect("it still is")
            .begin(log.ends.placed);
        Ok(Some(Report::Begin(Some(log.ends.placed))))
    }
}
