//! One partition's leader, for one epoch.
//!
//! The high watermark is the lowest durable end of the leader and of every follower that is in
//! sync, or that the controller may be about to call so. It stands still while too few are in sync.
//!
//! A topic with `flush.mode=async` is acknowledged up to the lowest end in their memory instead, but
//! only while the metadata says so, since elections have to reckon with it.

use std::time::Duration;

use corewood_storage::Ends;
use corewood_wire::{LeaderEpoch, Offset};

use super::peer::{Peer, Stage};
use super::{Lineage, Marks, Progress, Report, Session, Terms};
use crate::cluster::{Amendment, Incarnation, NodeId, Nodes, Partition};

const OFFER_INTERVAL: Duration = Duration::from_millis(50);
/// A follower that owes an answer for this long is offered a new session.
const SILENCE_MAX: Duration = Duration::from_secs(3);
/// How long a follower that is not in sync may hold the high watermark back.
const COURTSHIP: Duration = Duration::from_millis(500);
/// How long a successor has to get the whole log before the leader yields anyway.
const HANDOVER_TIME_MAX: Duration = Duration::from_secs(2);

/// What a follower is to be sent next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Offer,
    Restart,
    /// The batches from this offset on. [`Leader::sent`] is then told how far they went.
    Send(Offset),
    Marks,
}

#[derive(Debug)]
pub(crate) struct Leader {
    me: NodeId,
    epoch: LeaderEpoch,
    /// The end of the log when the epoch began.
    epoch_start: Offset,
    /// The end of the log when it last began to act for clients.
    doubtful_end: Offset,
    ends: Ends,
    high_watermark: Offset,
    /// Up to here it has acknowledged from memory.
    promised: Offset,
    wants_haste: bool,
    is_haste_allowed: bool,
    /// The high watermark that the metadata has.
    recorded: Offset,
    version: u64,
    has_enough_in_sync: bool,
    peers: Vec<Peer>,
    sessions: u64,
    /// With the time at which it was named.
    successor: Option<(NodeId, Duration)>,
    /// It may be committed at any time, until the partition has another version.
    proposed: Option<Amendment>,
}

impl Leader {
    /// `high_watermark` is the highest that this replica has known.
    pub(crate) fn new(
        me: NodeId,
        partition: &Partition,
        terms: Terms,
        high_watermark: Offset,
        ends: Ends,
        now: Duration,
    ) -> Self {
        let known = match partition.has_candidate_besides(me) {
            true => high_watermark.max(partition.committed),
            // No failover can take back any of its log.
            false => ends.durable,
        };
        let mut leader = Self {
            epoch: partition.leader_epoch,
            epoch_start: ends.placed,
            doubtful_end: ends.placed,
            high_watermark: known.min(ends.durable),
            promised: Offset::NONE,
            wants_haste: false,
            is_haste_allowed: false,
            recorded: partition.committed,
            version: partition.version,
            has_enough_in_sync: false,
            peers: Vec::new(),
            sessions: 0,
            successor: None,
            proposed: None,
            me,
            ends,
        };
        leader.follow(partition, terms, now);
        leader
    }

    /// Takes in a change of the metadata within this epoch.
    pub(crate) fn follow(&mut self, partition: &Partition, terms: Terms, now: Duration) {
        assert_eq!(partition.leader_epoch, self.epoch);
        if std::mem::replace(&mut self.version, partition.version) != partition.version {
            self.proposed = None;
        }
        self.peers
            .retain(|peer| partition.replicas.contains(&peer.node));
        for &node in &partition.replicas {
            if node != self.me && self.peer(node).is_none() {
                self.peers.push(Peer::new(node, now));
            }
        }
        for peer in &mut self.peers {
            peer.is_in_sync = partition.in_sync.contains(&peer.node);
            peer.is_courted &= !peer.is_in_sync;
        }
        self.recorded = partition.committed;
        self.has_enough_in_sync =
            partition.in_sync.len() >= partition.in_sync_min(terms.in_sync_min);
        (self.wants_haste, self.is_haste_allowed) = (terms.is_hasty, partition.haste.is_some());
        let named_at = self.successor.map_or(now, |(_, then)| then);
        self.successor = partition.successor.map(|node| (node, named_at));
        self.advance(now);
    }

    fn peer(&mut self, node: NodeId) -> Option<&mut Peer> {
        self.peers.iter_mut().find(|peer| peer.node == node)
    }

    fn is_awaited(&self, peer: &Peer) -> bool {
        let is_joining = match &self.proposed {
            Some(Amendment::InSync { joining, .. }) => joining.iter().any(|it| it.0 == peer.node),
            _ => false,
        };
        peer.is_in_sync || is_joining || peer.is_courted
    }

    /// The lowest `end` of `own` and of those who are waited for. `None` if one has not told its.
    fn lowest(&self, own: Offset, end: fn(&Progress) -> Offset) -> Option<Offset> {
        let awaited = self.peers.iter().filter(|peer| self.is_awaited(peer));
        let ends = awaited.map(|peer| peer.progress.as_ref().map(|it| end(&it.0)));
        ends.fold(Some(own), Option::min)
    }

    fn advance(&mut self, now: Duration) {
        let issued = self.ends.issued;
        self.peers.iter_mut().for_each(|it| it.track(issued, now));
        let reached = self.lowest(self.ends.durable, |it| it.durable);
        let reached = reached.filter(|_| self.has_enough_in_sync);
        let floor = self.high_watermark.max(self.ends.start);
        self.high_watermark = floor.max(reached.unwrap_or(floor));
        if self.is_hasty() && self.has_enough_in_sync {
            let answered = self.lowest(self.ends.placed, |it| it.answered);
            self.promised = self.promised.max(answered.unwrap_or(Offset::NONE));
        }
    }

    fn is_hasty(&self) -> bool {
        let is_ending = matches!(self.proposed, Some(Amendment::Haste { .. }));
        self.wants_haste && (self.peers.is_empty() || (self.is_haste_allowed && !is_ending))
    }

    /// Whether anything may be acknowledged, or have been, that a follower could lose in a crash.
    fn needs_haste(&self) -> bool {
        let is_inherited = self.is_haste_allowed && self.high_watermark < self.epoch_start;
        let is_at_risk = is_inherited || self.high_watermark < self.promised;
        !self.peers.is_empty() && (self.wants_haste || is_at_risk)
    }

    pub(crate) fn epoch(&self) -> LeaderEpoch {
        self.epoch
    }

    pub(crate) fn followers(&self) -> impl Iterator<Item = NodeId> {
        self.peers.iter().map(|peer| peer.node)
    }

    pub(crate) fn marks(&self) -> Marks {
        Marks {
            start: self.ends.start,
            high_watermark: self.high_watermark,
        }
    }

    /// Until then, an earlier leader may have shown a higher watermark than this one does.
    pub(crate) fn is_established(&self) -> bool {
        self.high_watermark >= self.doubtful_end
    }

    /// Notes that it cannot act for clients, so the fate of all that it has taken is open.
    pub(crate) fn stand_aside(&mut self) {
        self.doubtful_end = self.ends.placed;
    }

    pub(crate) fn has_enough_in_sync(&self) -> bool {
        self.has_enough_in_sync
    }

    pub(crate) fn is_handing_over(&self) -> bool {
        self.successor.is_some()
    }

    /// Whether a batch that this replica has stored at `offset` can be acknowledged for all.
    pub(crate) fn is_acknowledged(&self, offset: Offset) -> bool {
        offset < self.high_watermark.max(self.promised)
    }

    /// Whether every replica that is in sync starts at `offset` or later.
    pub(crate) fn all_start_from(&self, offset: Offset) -> bool {
        self.lowest(self.ends.start, |it| it.start) >= Some(offset)
    }

    /// Whether `node` has to be waited for, and so is not held to the rate of catching up.
    pub(crate) fn is_urgent(&self, node: NodeId) -> bool {
        let is_urgent = |peer: &Peer| peer.node == node && self.is_awaited(peer);
        self.peers.iter().any(is_urgent)
    }

    /// What to offer, for a log with these `epochs`.
    pub(crate) fn lineage(&self, mut epochs: Vec<(LeaderEpoch, Offset)>) -> Lineage {
        if epochs.last().is_none_or(|last| last.0 < self.epoch) {
            epochs.push((self.epoch, self.epoch_start));
        }
        Lineage {
            start: self.ends.start,
            end: self.ends.issued.max(self.epoch_start),
            epochs,
        }
    }

    pub(crate) fn grew(&mut self, ends: Ends, now: Duration) {
        self.ends = ends;
        self.advance(now);
    }

    pub(crate) fn issued(&mut self, end: Offset) {
        self.ends.issued = end;
    }

    pub(crate) fn disconnected(&mut self, node: NodeId, now: Duration) {
        if let Some(peer) = self.peer(node) {
            peer.end_session(now);
        }
        self.advance(now);
    }

    fn in_session(&mut self, node: NodeId, session: Session) -> Option<&mut Peer> {
        let is_this_epoch = session.epoch == self.epoch;
        let is_open = |peer: &&mut Peer| !matches!(peer.stage, Stage::Idle(_));
        let peer = self.peer(node).filter(is_open);
        peer.filter(|peer| is_this_epoch && peer.session == session.number)
    }

    pub(crate) fn hear(
        &mut self,
        (node, incarnation): (NodeId, Incarnation),
        session: Session,
        report: Report,
        now: Duration,
    ) {
        let Some(peer) = self.in_session(node, session) else {
            return;
        };
        peer.heard_at = now;
        match (report, peer.stage) {
            (Report::Begin(end), Stage::Asked) => {
                let next = end.unwrap_or(Offset::NONE);
                peer.stage = Stage::Streaming { next };
            }
            (Report::Progress(new), Stage::Streaming { next })
                if new.answered <= next && peer.durable() <= Some(new.durable) =>
            {
                peer.progress = Some((new, incarnation));
            }
            (Report::Refusal | Report::Corrupt(_), _) => peer.end_session(now + OFFER_INTERVAL),
            _ => {}
        }
        self.advance(now);
    }

    /// Whether [`Self::step`] has anything for `node`.
    pub(crate) fn has_step(&self, node: NodeId, now: Duration) -> bool {
        let peer = self.peers.iter().find(|peer| peer.node == node);
        peer.is_some_and(|peer| self.next_step(peer, now).is_some())
    }

    fn next_step(&self, peer: &Peer, now: Duration) -> Option<Step> {
        let Ends { start, issued, .. } = self.ends;
        match peer.stage {
            Stage::Idle(retry_at) => (now >= retry_at).then_some(Step::Offer),
            Stage::Asked => None,
            // The batch that it restarts at may begin before the start.
            Stage::Streaming { next } if next < start && peer.restarted_for != Some(start) => {
                Some(Step::Restart)
            }
            Stage::Streaming { next } if next.max(start) < issued => Some(Step::Send(next)),
            Stage::Streaming { .. } => (peer.told != self.marks()).then_some(Step::Marks),
        }
    }

    pub(crate) fn step(&mut self, node: NodeId, now: Duration) -> Option<(Session, Step)> {
        let index = self.peers.iter().position(|peer| peer.node == node)?;
        let (step, marks) = (self.next_step(&self.peers[index], now)?, self.marks());
        let peer = &mut self.peers[index];
        if !peer.is_owing() {
            peer.heard_at = now;
        }
        match step {
            Step::Offer => {
                self.sessions += 1;
                (peer.session, peer.stage) = (self.sessions, Stage::Asked);
                (peer.restarted_for, peer.told) = (None, Marks::default());
            }
            Step::Restart => {
                (peer.stage, peer.progress, peer.is_courted) = (Stage::Asked, None, false);
                peer.restarted_for = Some(marks.start);
            }
            Step::Send(_) => {}
            Step::Marks => peer.told = marks,
        }
        let session = Session {
            epoch: self.epoch,
            number: peer.session,
        };
        Some((session, step))
    }

    /// Notes that batches up to `next` are about to go out. Gives the marks to go with them, unless
    /// the session has ended while they were being read.
    pub(crate) fn sent(&mut self, node: NodeId, session: Session, next: Offset) -> Option<Marks> {
        let marks = self.marks();
        let peer = self.in_session(node, session)?;
        (peer.stage, peer.told) = (Stage::Streaming { next }, marks);
        Some(marks)
    }

    /// Looks at the followers' lag, and gives what to propose. That stays the same until the
    /// metadata answers. `is_quiet` says that no append is waiting, for the disk or for followers.
    pub(crate) fn review(
        &mut self,
        nodes: &Nodes,
        lag_max: Duration,
        is_quiet: bool,
        now: Duration,
    ) -> Option<&Amendment> {
        self.advance(now);
        let (mut leaving, mut joining) = (Vec::new(), Vec::new());
        let (needed, promised) = (self.high_watermark.max(self.epoch_start), self.promised);
        for peer in &mut self.peers {
            if peer.is_owing() && now - peer.heard_at >= SILENCE_MAX {
                peer.end_session(now);
            }
            let is_up_as = |run: &_| nodes.get(&peer.node).is_some_and(|it| it.is_up_as(*run));
            let run = peer.progress.map(|it| it.1).filter(is_up_as);
            peer.is_courted = !peer.is_in_sync && run.is_some() && peer.keeps_up(COURTSHIP, now);
            let has_all = |(it, _): (Progress, _)| it.durable >= needed && it.answered >= promised;
            match run {
                _ if peer.is_in_sync && peer.lag(now) > lag_max => leaving.push(peer.node),
                Some(run) if peer.is_courted && peer.progress.is_some_and(has_all) => {
                    joining.push((peer.node, run));
                }
                _ => {}
            }
        }
        let version = self.version;
        let is_ready = |(node, named_at): (NodeId, Duration)| {
            let has_all = |it: &Peer| it.node == node && it.durable() >= Some(self.ends.placed);
            (is_quiet && self.peers.iter().any(has_all)) || now - named_at >= HANDOVER_TIME_MAX
        };
        if self.proposed.is_some() {
        } else if !self.has_enough_in_sync && self.high_watermark > self.recorded {
            let end = self.high_watermark;
            self.proposed = Some(Amendment::Committed { version, end });
        } else if self.needs_haste() != self.is_haste_allowed {
            let is_allowed = !self.is_haste_allowed;
            self.proposed = Some(Amendment::Haste {
                version,
                is_allowed,
            });
        } else if self.successor.is_some_and(is_ready) {
            self.proposed = Some(Amendment::Yield { version });
        } else if !leaving.is_empty() || !joining.is_empty() {
            self.proposed = Some(Amendment::InSync {
                version,
                leaving,
                joining,
            });
        }
        self.advance(now);
        self.proposed.as_ref()
    }

    /// Whether nothing will need doing until a batch, a report or a change of the metadata comes.
    pub(crate) fn is_at_rest(&self, nodes: &Nodes) -> bool {
        let is_at_rest = |peer: &Peer| match peer.is_in_sync {
            true => peer.durable() >= Some(self.ends.placed) && peer.told == self.marks(),
            false => {
                !peer.is_courted && !nodes.get(&peer.node).is_some_and(|it| it.serves_clients())
            }
        };
        self.proposed.is_none() && self.successor.is_none() && self.peers.iter().all(is_at_rest)
    }
}
