//! JoinGroup: who may join, and whether that calls for a rebalance.

use std::collections::HashSet;
use std::time::Duration;

use bytes::Bytes;
use corewood_wire::kafka::join_group::{
    JoinGroupRequest, JoinGroupRequestProtocol as Protocol, JoinGroupResponse,
    JoinGroupResponseMember,
};
use corewood_wire::kafka::{ErrorCode, Str};
use uuid::Uuid;

use super::group::{Group, Phase};
use super::members::{Member, Profile};
use super::memory::{Claimant, PROMISE_BYTES, WRITE_BYTES_MAX};
use super::writes::Sequel;
use super::{Coordinator, Pending, Reply, Step, World, at_once, milliseconds};

/// How long a member may wait for its first generation.
const FIRST_JOIN_TIME_MAX: Duration = Duration::from_secs(5 * 60);
/// Of a client's or an instance's id, at the start of a member's.
const ID_PREFIX_CHARACTERS_MAX: usize = 255;

/// A request to join, and what the connection knows about it.
#[derive(Debug, Clone)]
pub(crate) struct Join {
    pub request: JoinGroupRequest,
    pub client_id: Str,
    pub client_host: Str,
    /// Makes the member's id unique, if it needs one.
    pub unique: Uuid,
    /// Whether the client can be given an id and be asked to join again with it. Then one that
    /// times out and retries leaves no member behind.
    pub can_retry_with_id: bool,
    /// Whether it can be told that it leads, but is not to assign.
    pub can_skip_assignment: bool,
}

impl Join {
    fn new_member_id(&self) -> Str {
        let instance_id = self.request.group_instance_id.as_ref();
        let prefix = instance_id.unwrap_or(&self.client_id);
        format!("{:.ID_PREFIX_CHARACTERS_MAX$}-{}", &**prefix, self.unique).into()
    }

    /// Shares no memory with the request.
    fn profile(&self) -> Profile {
        let (request, mut seen) = (&self.request, HashSet::new());
        let distinct = request.protocols.iter().filter(|it| seen.insert(&it.name));
        let copy = |protocol: &Protocol| Protocol {
            name: Str::copied(&protocol.name),
            metadata: Bytes::copy_from_slice(&protocol.metadata),
        };
        Profile {
            instance_id: request.group_instance_id.as_deref().map(Str::copied),
            client_id: Str::copied(&self.client_id),
            client_host: self.client_host.clone(),
            session_timeout: milliseconds(request.session_timeout_ms),
            rebalance_timeout: milliseconds(request.rebalance_timeout_ms),
            protocols: distinct.map(copy).collect(),
        }
    }
}

pub(super) fn refusal(error_code: ErrorCode, member_id: &str) -> JoinGroupResponse {
    JoinGroupResponse {
        error_code,
        member_id: Str::copied(member_id),
        protocol_name: None,
        ..Default::default()
    }
}

type Outcome = Result<Pending<JoinGroupResponse>, ErrorCode>;

impl Coordinator {
    pub(crate) fn join(&mut self, join: &Join, world: World<'_>) -> Pending<JoinGroupResponse> {
        let outcome = self.try_join(join, world);
        outcome.unwrap_or_else(|code| at_once(refusal(code, &join.request.member_id)))
    }

    fn try_join(&mut self, join: &Join, world: World<'_>) -> Outcome {
        let request = &join.request;
        let session_timeout = milliseconds(request.session_timeout_ms);
        if request.group_id.is_empty() {
            return Err(ErrorCode::INVALID_GROUP_ID);
        } else if !self.rules.session_timeouts.contains(&session_timeout) {
            return Err(ErrorCode::INVALID_SESSION_TIMEOUT);
        } else if !request.member_id.is_empty() && !self.groups.contains_key(&request.group_id) {
            return Err(ErrorCode::UNKNOWN_MEMBER_ID);
        }
        self.check_writable(&request.group_id)?;
        self.with_group(&request.group_id, world, |group, step| {
            group.join(join, step)
        })
    }
}

impl Group {
    fn join(&mut self, join: &Join, step: &mut Step<'_>) -> Outcome {
        let request = &join.request;
        if !self.is_compatible(request) {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        self.disband(step)?;
        let (id, instance_id) = (&request.member_id, request.group_instance_id.as_deref());
        if id.is_empty() {
            let id = join.new_member_id();
            return match instance_id.map(|it| self.members.id_of_instance(it).cloned()) {
                Some(Some(old_id)) => self.replace(&old_id, id, join, step),
                None if join.can_retry_with_id => self.promise(id, request, step),
                _ => self.admit(id, join, step),
            };
        }
        match instance_id.is_none() && self.members.is_promised(id) {
            true => self.admit(Str::copied(id), join, step),
            false => self.rejoin(join, step),
        }
    }

    /// Whether the members would still have a protocol in common.
    fn is_compatible(&self, request: &JoinGroupRequest) -> bool {
        if self.members.is_empty() {
            return !request.protocol_type.is_empty() && !request.protocols.is_empty();
        }
        let is_shared = |protocol: &Protocol| self.members.all_offer(&protocol.name);
        request.protocol_type == self.protocol_type && request.protocols.iter().any(is_shared)
    }

    /// Takes `bytes` more for the members, who have to fit in one record too.
    pub(super) fn claim_for_members(
        &self,
        claimant: Claimant,
        bytes: usize,
        step: &mut Step<'_>,
    ) -> Result<(), ErrorCode> {
        let fits = bytes == 0 || self.members.bytes() + bytes <= WRITE_BYTES_MAX;
        match fits && step.claim(claimant, bytes) {
            true => Ok(()),
            false => Err(ErrorCode::GROUP_MAX_SIZE_REACHED),
        }
    }

    fn promise(&mut self, id: Str, request: &JoinGroupRequest, step: &mut Step<'_>) -> Outcome {
        self.claim_for_members(Claimant::Newcomer, PROMISE_BYTES + id.len(), step)?;
        let answer = refusal(ErrorCode::MEMBER_ID_REQUIRED, &id);
        let until = step.now.instant + milliseconds(request.session_timeout_ms);
        self.members.promise(id, until);
        Ok(at_once(answer))
    }

    fn admit(&mut self, id: Str, join: &Join, step: &mut Step<'_>) -> Outcome {
        let (profile, protocol_type) = (join.profile(), &join.request.protocol_type);
        let bytes = id.len() + profile.bytes() + protocol_type.len();
        self.claim_for_members(Claimant::Newcomer, bytes, step)?;
        if self.members.is_empty() {
            self.protocol_type = Str::copied(protocol_type);
        }
        let (reply, pending) = Reply::new();
        let member = Member {
            is_new: true,
            session_end: step.now.instant + FIRST_JOIN_TIME_MAX,
            joining: Some(reply),
            ..Member::new(profile, step.now.instant)
        };
        self.leader.get_or_insert_with(|| id.clone());
        self.members.withdraw_promise(&id);
        self.members.insert(id, member);
        self.last_change = Some(step.now.wall);
        if let (Phase::Joining(Some(delay)), 0) = (&mut self.phase, self.generation) {
            delay.has_grown = true;
        }
        self.rebalance(step);
        Ok(pending)
    }

    fn rejoin(&mut self, join: &Join, step: &mut Step<'_>) -> Outcome {
        let (id, mut profile) = (&join.request.member_id, join.profile());
        let known = self.members.check(id, profile.instance_id.as_deref())?;
        // A member that wants nothing new has only missed its answer. But a leader joins again
        // when it sees reason to assign anew, such as a topic with more partitions.
        let is_unchanged = profile.protocols == known.profile.protocols;
        let needs_rebalance = match self.phase {
            Phase::Syncing { .. } => !is_unchanged,
            Phase::Stable => !is_unchanged || self.is_leader(id),
            Phase::Empty | Phase::Joining(_) => true,
        };
        if !needs_rebalance {
            self.members.renew(id, step.now.instant);
            return Ok(at_once(self.welcome(&Str::copied(id))));
        }
        profile.instance_id = known.profile.instance_id.clone();
        let growth = profile.bytes().saturating_sub(known.profile.bytes());
        self.claim_for_members(Claimant::Resident, growth, step)?;
        let (reply, pending) = Reply::new();
        let superseded = self.members.update(id, |member| {
            member.profile = profile;
            member.joining.replace(reply)
        });
        if let Some(superseded) = superseded {
            superseded.send(refusal(ErrorCode::REBALANCE_IN_PROGRESS, id));
        }
        self.rebalance(step);
        Ok(pending)
    }

    /// A static member has restarted. It takes over from its old self, which is fenced off.
    fn replace(&mut self, old_id: &Str, id: Str, join: &Join, step: &mut Step<'_>) -> Outcome {
        let (profile, known) = (join.profile(), self.members.check(old_id, None)?);
        let growth = profile.bytes().saturating_sub(known.profile.bytes());
        self.claim_for_members(Claimant::Resident, growth, step)?;
        let (reply, pending) = Reply::new();
        let member = Member {
            assignment: known.assignment.clone(),
            owes_sync: known.owes_sync,
            joining: Some(reply),
            ..Member::new(profile, step.now.instant)
        };
        let (old_leader, was_leader) = (self.leader.clone(), self.is_leader(old_id));
        self.dismiss(old_id, ErrorCode::FENCED_INSTANCE_ID);
        self.members.insert(id.clone(), member);
        if was_leader {
            self.leader = Some(id.clone());
        }
        if self.phase != Phase::Stable || self.elect_protocol() != self.protocol {
            self.rebalance(step);
            return Ok(pending);
        }
        // A stable group takes no assignment, so its leader must not make one. A client that
        // cannot be told so is given its old id as the leader's, and takes itself for a follower.
        let mut answer = self.welcome(&id);
        answer.skip_assignment = was_leader && join.can_skip_assignment;
        if !answer.skip_assignment {
            (answer.leader, answer.members) = (old_leader.unwrap_or_default(), Vec::new());
        }
        self.store_members(Sequel::Replacement(Box::new(answer)), step);
        Ok(pending)
    }

    /// Answers a static member whose new id has been stored, unless a rebalance has taken that over.
    pub(super) fn finish_replacement(
        &mut self,
        answer: JoinGroupResponse,
        stored: Result<(), ErrorCode>,
        step: &Step<'_>,
    ) {
        let id = answer.member_id.clone();
        if self.phase != Phase::Stable
            || self.check_member(&id, None, answer.generation_id).is_err()
        {
            return;
        }
        let waiting = self.members.update(&id, |member| {
            member.renew(step.now.instant);
            member.joining.take()
        });
        if let Some(reply) = waiting {
            reply.send(stored.map_or_else(|code| refusal(code, ""), |()| answer));
        }
    }

    /// Tells a member about this generation, and the leader about every member too.
    pub(super) fn welcome(&self, id: &Str) -> JoinGroupResponse {
        let describe = |(id, member): (&Str, &Member)| JoinGroupResponseMember {
            member_id: id.clone(),
            group_instance_id: member.profile.instance_id.clone(),
            metadata: member.profile.metadata(self.protocol.as_ref()),
        };
        JoinGroupResponse {
            generation_id: self.generation,
            protocol_type: Some(self.protocol_type.clone()),
            protocol_name: self.protocol.clone(),
            leader: self.leader.clone().unwrap_or_default(),
            member_id: id.clone(),
            members: match self.is_leader(id) {
                true => self.members.iter().map(describe).collect(),
                false => Vec::new(),
            },
            ..Default::default()
        }
    }
}
