//! Sending one core's logs to one other node.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use corewood_storage::{Batches, LogError, LogId, ReadLimit};
use corewood_wire::batch::BatchHeader;
use corewood_wire::{Offset, Timestamp};
use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout_at};

use super::{FRAME_BYTES, FRAME_ENVELOPES_MAX, open, send};
use crate::cluster::{Incarnation, Link, NodeId, Purpose, Roster};
use crate::partitions::Partitions;
use crate::partitions::replication::{Envelope, Leader, Order, Report, Session, Step};
use crate::runtime::{Hangup, Inbound, Outbound, Turn};

const RECONNECT_DELAY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Outlet {
    /// The run of the node that it is connected to.
    connected: Cell<Option<Incarnation>>,
    /// The logs that may have something for followers that are waited for.
    urgent: RefCell<BTreeSet<LogId>>,
    /// And for those that are catching up, which get what room is left.
    lagging: RefCell<BTreeSet<LogId>>,
    work: Notify,
    roster_changed: Notify,
}

#[derive(Default)]
struct Frame {
    envelopes: Vec<Envelope<Order>>,
    batches: Vec<Batches>,
    bytes: usize,
}

impl Frame {
    fn is_full(&self) -> bool {
        self.bytes >= FRAME_BYTES || self.envelopes.len() >= FRAME_ENVELOPES_MAX
    }

    async fn send(&mut self, outbound: &mut Outbound) -> Result<(), Hangup> {
        match std::mem::take(self) {
            frame if frame.envelopes.is_empty() => Ok(()),
            frame => send(outbound, &frame.envelopes, frame.batches).await,
        }
    }
}

impl Partitions {
    pub(in crate::partitions) fn open_outlets(self: &Rc<Self>, roster: &Roster) {
        let mut outlets = self.links.outlets.borrow_mut();
        let others = roster.nodes.iter().filter(|it| *it.0 != roster.me);
        for (&node, _) in others.filter(|it| it.1.registration.holds_data) {
            outlets.entry(node).or_insert_with(|| {
                let outlet = Rc::<Outlet>::default();
                spawn_local(self.clone().keep_outlet(node, outlet.clone()));
                outlet
            });
        }
        outlets
            .values()
            .for_each(|it| it.roster_changed.notify_one());
    }

    pub(in crate::partitions) fn send_soon(&self, log: LogId, node: NodeId, is_urgent: bool) {
        let outlets = self.links.outlets.borrow();
        if let Some(outlet) = outlets.get(&node).filter(|it| it.connected.get().is_some()) {
            let logs = if is_urgent {
                &outlet.urgent
            } else {
                &outlet.lagging
            };
            if logs.borrow_mut().insert(log) {
                outlet.work.notify_one();
            }
        }
    }

    /// Whether or not it can act for clients.
    fn on_leader<T>(&self, log: LogId, event: impl FnOnce(&mut Leader) -> T) -> Option<T> {
        self.with_seat(log, |seat| seat.replica.leader().map(event))?
    }

    /// The run of `node` that could follow, or `None` if the cluster has no such node.
    fn run_of(&self, node: NodeId) -> Option<Option<Incarnation>> {
        let catalog = self.catalog();
        let node = catalog.roster.nodes.get(&node)?;
        Some(
            node.serves_clients()
                .then_some(node.registration.incarnation),
        )
    }

    async fn keep_outlet(self: Rc<Self>, node: NodeId, outlet: Rc<Outlet>) {
        while let Some(run) = self.run_of(node) {
            if run.is_none() {
                outlet.roster_changed.notified().await;
                continue;
            }
            if let Some(link) = self.controller.open_link(node, Purpose::Replication).await {
                outlet.connected.set(Some(link.incarnation));
                self.end_sessions(node);
                if let Err(hangup) = self.run_outlet(link, &outlet).await {
                    tracing::debug!("the link to node {node} has ended: {hangup}");
                }
                outlet.connected.set(None);
                drop((outlet.urgent.take(), outlet.lagging.take()));
                self.end_sessions(node);
            }
            sleep(RECONNECT_DELAY).await;
        }
        self.links.outlets.borrow_mut().remove(&node);
    }

    fn end_sessions(&self, node: NodeId) {
        let now = self.clock.now();
        for (&log, seat) in self.seats.borrow_mut().iter_mut() {
            if let Some(leader) = seat.replica.leader()
                && leader.followers().any(|it| it == node)
            {
                leader.disconnected(node, now);
                self.send_soon(log, node, true);
                self.watch_over(log);
            }
        }
    }

    async fn run_outlet(self: &Rc<Self>, link: Link, outlet: &Outlet) -> Result<(), Hangup> {
        let (links, follower) = (&self.links, (link.node, link.incarnation));
        let (inbound, outbound) =
            links.split(link.socket, (&links.report_budget, &links.budget))?;
        let is_outdated = async {
            while self.run_of(follower.0) == Some(Some(follower.1)) {
                outlet.roster_changed.notified().await;
            }
        };
        // A send that is cut short here takes its connection with it.
        tokio::select! {
            outcome = self.hear_reports(follower, inbound) => outcome,
            outcome = self.send_orders(follower.0, outlet, outbound) => outcome,
            () = is_outdated => Ok(()),
        }
    }

    async fn hear_reports(
        self: &Rc<Self>,
        follower: (NodeId, Incarnation),
        mut inbound: Inbound,
    ) -> Result<(), Hangup> {
        loop {
            let (mut frame, _lease) = inbound.next().await?;
            let now = self.clock.now();
            for Envelope {
                log,
                session,
                content,
            } in open(&mut frame)?
            {
                self.on_leader(log, |leader| {
                    leader.hear(follower, session, content, now);
                    if matches!(content, Report::Begin(_)) {
                        self.send_soon(log, follower.0, leader.is_urgent(follower.0));
                    }
                });
                if let Report::Corrupt(offset) = content {
                    self.suspect(log, offset);
                }
                self.refresh(log);
            }
        }
    }

    async fn send_orders(
        &self,
        node: NodeId,
        outlet: &Outlet,
        mut outbound: Outbound,
    ) -> Result<(), Hangup> {
        let (mut frame, mut turn) = (Frame::default(), Turn::begin());
        let (mut catch_up_at, mut last_lagging) = (Instant::now(), None);
        loop {
            for log in outlet.urgent.take() {
                self.add_order(log, node, &mut frame).await;
                if frame.is_full() {
                    frame.send(&mut outbound).await?;
                }
            }
            if Instant::now() >= catch_up_at {
                let (before, count) = (frame.bytes, outlet.lagging.borrow().len());
                for _ in 0..count {
                    last_lagging = take_next(&mut outlet.lagging.borrow_mut(), last_lagging);
                    let log = last_lagging.expect("there were that many");
                    self.add_order(log, node, &mut frame).await;
                    if frame.is_full() {
                        break;
                    }
                }
                catch_up_at = Instant::now() + self.replication.catch_up_time(frame.bytes - before);
            }
            frame.send(&mut outbound).await?;
            turn.yield_if_over().await;
            if !outlet.urgent.borrow().is_empty() {
            } else if outlet.lagging.borrow().is_empty() {
                outlet.work.notified().await;
            } else if Instant::now() < catch_up_at {
                drop(timeout_at(catch_up_at, outlet.work.notified()).await);
            }
        }
    }

    /// Adds what `node` is to be sent next about `log`, if anything.
    async fn add_order(&self, log: LogId, node: NodeId, frame: &mut Frame) {
        let now = self.clock.now();
        let Some((session, step)) = self.on_leader(log, |it| it.step(node, now)).flatten() else {
            return;
        };
        let order = match step {
            Step::Offer => (self.store.epochs(log))
                .map(|epochs| self.on_leader(log, |it| Order::Offer(it.lineage(epochs)))),
            Step::Restart => self
                .first_batch(log)
                .await
                .map(|it| Some(Order::Restart(it))),
            Step::Marks => Ok(self.on_leader(log, |leader| Order::Marks(leader.marks()))),
            Step::Send(from) => self.add_batches((log, node, session), from, frame).await,
        };
        match order {
            Ok(order) => frame.envelopes.extend(order.map(|content| Envelope {
                log,
                session,
                content,
            })),
            // If it is damage, that takes the replica out of office. If not, it is tried again.
            Err(_) => self.refresh(log),
        }
    }

    /// Where the batch begins that holds the log's start.
    async fn first_batch(&self, log: LogId) -> Result<Offset, LogError> {
        let start = self.store.bounds(log)?.start;
        let first = self
            .store
            .find_batch(log, start, Timestamp(i64::MIN))
            .await?;
        let header = first.as_deref().and_then(|it| BatchHeader::parse(it).ok());
        Ok(header.map_or(start, |header| header.base_offset().min(start)))
    }

    async fn add_batches(
        &self,
        (log, node, session): (LogId, NodeId, Session),
        from: Offset,
        frame: &mut Frame,
    ) -> Result<Option<Order>, LogError> {
        let ends = self.store.ends(log)?;
        let limit = ReadLimit {
            bytes: FRAME_BYTES,
            memory_bytes: FRAME_BYTES,
            at_least_one: true,
        };
        let read = self
            .store
            .read_range(log, from.max(ends.start)..ends.issued, limit);
        let read = read.await?;
        let bytes = read.batches.bytes();
        let order = self.with_seat(log, |seat| {
            let leader = seat.replica.leader().filter(|_| bytes > 0)?;
            let marks = leader.sent(node, session, read.next_offset)?;
            if read.next_offset < ends.issued {
                self.send_soon(log, node, leader.is_urgent(node));
            }
            frame.bytes += bytes;
            frame.batches.push(read.batches);
            Some(Order::Batches {
                bytes: bytes as u32,
                is_hasty: seat.hosted.settings.flush_async,
                from,
                marks,
            })
        });
        Ok(order.flatten())
    }
}

/// Takes the logs in turn, so that none waits for another that never catches up.
fn take_next(logs: &mut BTreeSet<LogId>, last: Option<LogId>) -> Option<LogId> {
    let later = last.and_then(|last| logs.range(last..).find(|&&log| log != last));
    let next = *later.or(logs.first())?;
    logs.take(&next)
}
