//! One group.
//!
//! ```text
//!            a join              all have joined           the assignment is durable
//!   Empty ───────────▶ Joining ─────────────────▶ Syncing ──────────────────────────▶ Stable
//!     ▲                 │   ▲                        │                                  │
//!     └─────────────────┘   └────────────────────────┴──────────────────────────────────┘
//!       nobody is left          a member comes, goes or changes what it wants
//! ```

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use corewood_wire::Timestamp;
use corewood_wire::kafka::{ErrorCode, Str};

use super::expiry::Death;
use super::members::Members;
use super::memory::GROUP_BYTES;
use super::offsets::Offsets;
use super::staged::Staged;
use super::team::Team;
use super::writes::InFlight;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Empty,
    Joining(Option<Delay>),
    Syncing {
        /// Whether the leader's assignment is on its way to the log.
        is_assigned: bool,
    },
    Stable,
}

/// The wait of a group that was empty, which spares members that start together a rebalance each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Delay {
    /// By how much it may yet be prolonged.
    pub remaining: Duration,
    /// Whether a member has come since it began or was last prolonged.
    pub has_grown: bool,
}

impl Phase {
    /// What Kafka calls it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Joining(_) => "PreparingRebalance",
            Self::Syncing { .. } => "CompletingRebalance",
            Self::Stable => "Stable",
        }
    }
}

#[derive(Debug)]
pub(super) struct Group {
    pub id: Str,
    pub phase: Phase,
    pub phase_began: Timestamp,
    /// By when the members must have joined, or once they have, asked for their assignments.
    pub phase_deadline: Option<Instant>,
    pub generation: i32,
    /// Empty for a group that has never had a member, and only holds offsets.
    pub protocol_type: Str,
    /// The one chosen for this generation.
    pub protocol: Option<Str>,
    pub leader: Option<Str>,
    pub members: Members,
    /// With one, the group has no other members, and its phase says only whether that has any.
    pub team: Option<Box<Team>>,
    pub offsets: Offsets,
    pub staged: Staged,
    /// Oldest first.
    pub in_flight: VecDeque<InFlight>,
    /// For the offsets in flight.
    pub reserved_bytes: usize,
    /// When it last gained a member or stored something. `None` if it never has.
    pub last_change: Option<Timestamp>,
    /// When to look for what has expired.
    pub next_sweep: Option<Instant>,
    pub death: Option<Death>,
}

impl Group {
    pub(super) fn new(id: Str, now: Timestamp) -> Self {
        Self {
            id,
            phase: Phase::Empty,
            phase_began: now,
            phase_deadline: None,
            generation: 0,
            protocol_type: Str::default(),
            protocol: None,
            leader: None,
            members: Members::default(),
            team: None,
            offsets: Offsets::default(),
            staged: Staged::default(),
            in_flight: VecDeque::new(),
            reserved_bytes: 0,
            last_change: None,
            next_sweep: None,
            death: None,
        }
    }

    pub(super) fn exists(&self) -> bool {
        self.last_change.is_some() || self.members.has_promises() || !self.in_flight.is_empty()
    }

    pub(super) fn is_dying(&self) -> bool {
        self.death.is_some()
    }

    pub(super) fn bytes(&self) -> usize {
        let names = self.id.len() + self.protocol_type.len();
        let offsets = self.offsets.bytes() + self.staged.bytes() + self.reserved_bytes;
        let team = self.team.as_ref().map_or(0, |team| team.bytes());
        GROUP_BYTES + names + self.members.bytes() + team + offsets
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        // A sweep judges by durable offsets, and must not bury a newer one that is in flight.
        let sweep = self.next_sweep.filter(|_| self.in_flight.is_empty());
        let team = self.team.as_ref().and_then(|team| team.deadline());
        let deadlines = [self.phase_deadline, self.members.next_check(), team, sweep];
        deadlines.into_iter().flatten().min()
    }

    pub(super) fn is_leader(&self, member_id: &str) -> bool {
        self.leader.as_deref() == Some(member_id)
    }

    /// Checks that a request comes from a member of this generation.
    pub(super) fn check_member(
        &self,
        member_id: &str,
        instance_id: Option<&str>,
        generation: i32,
    ) -> Result<(), ErrorCode> {
        self.members.check(member_id, instance_id)?;
        match generation == self.generation {
            true => Ok(()),
            false => Err(ErrorCode::ILLEGAL_GENERATION),
        }
    }
}
