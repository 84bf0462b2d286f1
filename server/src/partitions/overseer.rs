//! What one core's replicas do as time passes: retries, time-outs and proposals.
//!
//! Only replicas with something under way are looked at often, so idle ones cost next to nothing.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use corewood_storage::LogId;
use corewood_wire::Offset;
use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout_at};

use super::roles::Seat;
use super::{PartitionError, Partitions};
use crate::cluster::{Amendment, Node, Standing};
use crate::runtime::Turn;

const INTERVAL: Duration = Duration::from_millis(50);
/// Between two looks at all shared replicas, for damage that a reader or a compaction has met.
const SWEEP_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Overseer {
    restless: RefCell<HashSet<LogId>>,
    stirred: Notify,
    is_proposing: Cell<bool>,
    is_trimming: Cell<bool>,
}

/// What one look at the replicas has found to do.
#[derive(Default)]
struct Agenda {
    amendments: Vec<(LogId, Amendment)>,
    starts: Vec<(LogId, Offset)>,
}

impl Partitions {
    pub(super) fn watch_over(&self, log: LogId) {
        if self.overseer.restless.borrow_mut().insert(log) {
            self.overseer.stirred.notify_one();
        }
    }

    pub(super) async fn oversee(self: Rc<Self>) {
        let mut next_sweep = Instant::now();
        loop {
            if self.overseer.restless.borrow().is_empty() {
                drop(timeout_at(next_sweep, self.overseer.stirred.notified()).await);
            }
            let mut logs = self.overseer.restless.take();
            if Instant::now() >= next_sweep {
                next_sweep = Instant::now() + SWEEP_INTERVAL;
                let seats = self.seats.borrow();
                let shared = seats
                    .keys()
                    .filter(|_| self.catalog().roster.nodes.len() > 1);
                logs.extend(shared.filter(|&&log| self.store.bounds(log).is_err()));
            }
            let (mut agenda, mut turn) = (Agenda::default(), Turn::begin());
            for log in logs {
                self.refresh(log);
                let is_at_rest = self.with_seat(log, |seat| self.look_at(log, seat, &mut agenda));
                // The look may have moved the high watermark.
                self.refresh(log);
                if is_at_rest != Some(false) {
                    self.overseer.restless.borrow_mut().remove(&log);
                }
                turn.yield_if_over().await;
            }
            self.carry_out(agenda);
            sleep(INTERVAL).await;
        }
    }

    /// Gives whether the replica is at rest.
    fn look_at(&self, log: LogId, seat: &mut Seat, agenda: &mut Agenda) -> bool {
        let (now, catalog) = (self.clock.now(), self.catalog());
        while let Some(index) = seat.waiters.iter().position(|it| it.deadline <= now) {
            let waiter = seat.waiters.remove(index).expect("it was just seen");
            (waiter.done)(Err(PartitionError::TimedOut));
        }
        let (partition, roster) = (seat.hosted.partition(log), &catalog.roster);
        if let Some(amendment) = seat.replica.disqualification(partition) {
            agenda.amendments.push((log, amendment));
            return false;
        }
        let is_up = |node: &&Node| node.standing == Standing::Up;
        if let Some(me) = roster.nodes.get(&roster.me).filter(is_up)
            && partition.lacks_tip(roster.me)
        {
            let own = (self.lineage(log).ok()).zip(self.store.ends(log).ok().map(|it| it.durable));
            let tip = (seat.replica).tip(partition, me.registration.incarnation, own);
            agenda.amendments.extend(tip.map(|it| (log, it)));
            return false;
        }
        let is_quiet = seat.replica.unanswered == 0 && seat.waiters.is_empty();
        if let Some(leader) = seat.replica.leader() {
            let (nodes, lag_max) = (&roster.nodes, self.replication.lag_max);
            let proposed = leader.review(nodes, lag_max, is_quiet, now);
            agenda
                .amendments
                .extend(proposed.map(|it| (log, it.clone())));
            for node in leader.followers().filter(|&it| leader.has_step(it, now)) {
                self.send_soon(log, node, leader.is_urgent(node));
            }
            return is_quiet && leader.is_at_rest(nodes);
        }
        let ends = self.store.ends(log).ok();
        let marks = seat.replica.follower().zip(ends);
        let start = marks.and_then(|(it, ends)| it.marks(ends).filter(|it| it.start > ends.start));
        agenda.starts.extend(start.map(|marks| (log, marks.start)));
        start.is_none()
    }

    /// What has to wait for the last of its kind comes up again at the next look.
    fn carry_out(self: &Rc<Self>, Agenda { amendments, starts }: Agenda) {
        if !amendments.is_empty() && !self.overseer.is_proposing.replace(true) {
            let core = self.clone();
            spawn_local(async move {
                core.controller.amend(amendments).await;
                core.overseer.is_proposing.set(false);
            });
        }
        if !starts.is_empty() && !self.overseer.is_trimming.replace(true) {
            let core = self.clone();
            spawn_local(async move {
                core.trim_here(&starts).await;
                core.overseer.is_trimming.set(false);
            });
        }
    }
}
