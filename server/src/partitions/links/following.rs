//! Carrying out a leader's orders, on the core that owns the log.

use std::fmt::{self, Display};
use std::rc::Rc;

use bytes::Bytes;
use corewood_storage::{AppendRules, LogError, LogId};
use corewood_wire::Offset;
use corewood_wire::batch::{ValidBatch, placeholder};
use tokio::task::spawn_local;

use super::InletId;
use crate::cluster::NodeId;
use crate::partitions::Partitions;
use crate::partitions::replication::{Envelope, Order, Report, Session, Verdict};
use crate::partitions::roles::Seat;
use crate::runtime::{self, Reply};

/// One core's share of a frame. The frame's memory counts as used until all of these are dropped.
pub(super) struct Delivery {
    owner: Rc<Partitions>,
    leader: NodeId,
    inlet: InletId,
    reply: Option<Reply<()>>,
}

impl Delivery {
    pub(super) fn new(
        owner: &Rc<Partitions>,
        leader: NodeId,
        inlet: InletId,
        reply: Reply<()>,
    ) -> Rc<Self> {
        Rc::new(Self {
            owner: owner.clone(),
            reply: Some(reply),
            leader,
            inlet,
        })
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        let reply = self.reply.take().expect("it is dropped once");
        self.owner.post.answer(reply, ());
    }
}

/// What a log needs before a session can begin.
#[derive(Debug, Clone, Copy)]
enum Preparation {
    Truncate(Offset),
    Restart(Offset),
}

impl Display for Preparation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Truncate(end) => write!(
                formatter,
                "dropped what the leader lacks, from offset {end}"
            ),
            Self::Restart(start) => {
                write!(formatter, "copying the leader afresh, at offset {start}")
            }
        }
    }
}

impl Partitions {
    pub(super) fn obey(
        self: &Rc<Self>,
        delivery: &Rc<Delivery>,
        Envelope {
            log,
            session,
            content,
        }: Envelope<Order>,
        batches: Bytes,
    ) {
        // So that it has its role, and knows of damage.
        self.refresh(log);
        let obey = |seat: &mut Seat| {
            let is_leader = seat.hosted.partition(log).leader == Some(delivery.leader);
            let follower = seat.replica.follower().filter(|_| is_leader);
            let follower = follower.ok_or(Report::Refusal)?;
            match content {
                Order::Offer(lineage) => {
                    follower
                        .open(session, lineage)
                        .then_some(())
                        .ok_or(Report::Refusal)?;
                    seat.inlet = Some(delivery.inlet);
                    self.consider_offer(log, session, seat)
                }
                Order::Restart(start) if follower.takes_restart(session, start) => {
                    self.prepare_log(log, session, seat, Preparation::Restart(start))
                }
                Order::Batches {
                    from,
                    is_hasty,
                    marks,
                    ..
                } if follower.expects(session, from) => {
                    follower.mark(session, marks);
                    self.copy(delivery, (log, session), seat, (from, batches), is_hasty)
                }
                Order::Marks(marks) => {
                    follower.mark(session, marks);
                    Ok(())
                }
                _ => Err(Report::Refusal),
            }
        };
        if let Err(report) = self.with_seat(log, obey).unwrap_or(Err(Report::Refusal)) {
            self.report(Some(delivery.inlet), log, session, report);
        }
        self.refresh(log);
    }

    /// An error is what to report at once.
    fn consider_offer(
        self: &Rc<Self>,
        log: LogId,
        session: Session,
        seat: &mut Seat,
    ) -> Result<(), Report> {
        let own = self.lineage(log);
        let verdict = seat
            .replica
            .judge(seat.hosted.partition(log), own.as_ref().ok());
        match verdict.ok_or(Report::Refusal)? {
            Verdict::EndAt(end) if own.is_ok_and(|own| own.end == end) => {
                seat.replica.follower().expect("it has judged").begin(end);
                Err(Report::Begin(Some(end)))
            }
            Verdict::EndAt(end) => self.prepare_log(log, session, seat, Preparation::Truncate(end)),
            Verdict::Discard => Err(seat.replica.follower().expect("it has judged").discard()),
            Verdict::Refuse => {
                let (topic, partition) = (&seat.hosted.topic.name, log.partition);
                tracing::error!(
                    %topic, partition,
                    "the leader lacks records that this replica knows to be committed, so it does \
                     not follow; save them with `cwctl segment dump`, or restart to give them up"
                );
                // No answer, so that the next offer comes only after a while.
                Ok(())
            }
        }
    }

    fn prepare_log(
        self: &Rc<Self>,
        log: LogId,
        session: Session,
        seat: &mut Seat,
        preparation: Preparation,
    ) -> Result<(), Report> {
        if seat.replica.unanswered > 0 {
            return Err(Report::Refusal);
        }
        seat.replica.unanswered += 1;
        let (core, topic) = (self.clone(), seat.hosted.topic.name.clone());
        spawn_local(async move {
            let outcome = match preparation {
                Preparation::Truncate(end) => core.store.truncate(log, end).await,
                Preparation::Restart(start) => core.store.restart(log, start).await.map(|()| start),
            };
            if outcome.is_ok() {
                tracing::info!(%topic, partition = log.partition, "{preparation}");
            }
            core.with_seat(log, |seat| {
                seat.replica.unanswered = seat.replica.unanswered.saturating_sub(1);
                if let (Preparation::Restart(_), Ok(_)) = (preparation, &outcome) {
                    seat.replica.restarted();
                }
                let follower = seat.replica.follower().filter(|it| it.session() == session);
                let report = match (outcome, follower) {
                    (Ok(end), Some(follower)) => {
                        follower.begin(end);
                        Report::Begin(Some(end))
                    }
                    // Compaction has passed that offset, which takes an unclean election.
                    (Err(LogError::OffsetOutOfRange { .. }), Some(follower)) => follower.discard(),
                    _ => Report::Refusal,
                };
                core.report(seat.inlet, log, session, report);
            });
            core.refresh(log);
        });
        Ok(())
    }

    fn copy(
        self: &Rc<Self>,
        delivery: &Rc<Delivery>,
        (log, session): (LogId, Session),
        seat: &mut Seat,
        (mut from, mut run): (Offset, Bytes),
        is_hasty: bool,
    ) -> Result<(), Report> {
        let now = runtime::now();
        while !run.is_empty() {
            let follower = seat.replica.follower().expect("it expects them");
            let Ok(batch) = ValidBatch::take_stored(&mut run) else {
                follower.suspend();
                return Err(Report::Corrupt(from));
            };
            let header = *batch.header();
            let offsets = header.base_offset()..header.end_offset();
            let placed = follower.place(offsets, header.leader_epoch(), header.record_count() > 0);
            let placed = placed.ok_or(Report::Corrupt(from))?;
            let stand_ins = placed.gaps.into_iter().map(|(gap, epoch)| {
                let bytes = placeholder(gap.start, (gap.end - gap.start) as i32, epoch);
                ValidBatch::take_stored(&mut bytes.to_vec().into()).expect("it is well-formed")
            });
            for batch in stand_ins.chain(placed.is_kept.then_some(batch)) {
                let (epoch, end) = (batch.header().leader_epoch(), batch.header().end_offset());
                let rules = AppendRules {
                    is_copy: true,
                    ..seat.hosted.append_rules(epoch, is_hasty)
                };
                seat.replica.unanswered += 1;
                let delivery = delivery.clone();
                let done = move |outcome: Result<_, _>| {
                    delivery.owner.copied(log, session, outcome.map(|_| end));
                };
                self.store.append(log, batch, rules, now, done);
            }
            from = header.end_offset();
        }
        Ok(())
    }

    fn copied(&self, log: LogId, session: Session, outcome: Result<Offset, LogError>) {
        self.with_seat(log, |seat| {
            seat.replica.unanswered = seat.replica.unanswered.saturating_sub(1);
            match (
                seat.replica.follower().filter(|it| it.session() == session),
                outcome,
            ) {
                (Some(follower), Ok(end)) => follower.answered(end),
                (Some(follower), Err(_)) => {
                    follower.suspend();
                    self.report(seat.inlet, log, session, Report::Refusal);
                }
                (None, _) => {}
            }
        });
        self.refresh(log);
    }
}
