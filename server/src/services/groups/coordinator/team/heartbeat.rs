//! ConsumerGroupHeartbeat and ShareGroupHeartbeat: how members come, stay and go.

use std::collections::BTreeSet;
use std::time::Duration;

use corewood_wire::kafka::consumer_group_heartbeat::{
    Assignment, ConsumerGroupHeartbeatRequest as Request, ConsumerGroupHeartbeatResponse as Answer,
    JOIN, LEAVE, STEP_OUT, TopicPartitions,
};

use corewood_wire::kafka::offset_commit::OffsetCommitRequest;
use corewood_wire::kafka::offsets_log::{Entry, GroupKey, TeamValue, TeammateKey};
use corewood_wire::kafka::{ErrorCode, Nullable, Str};

use super::super::group::{Group, Phase};
use super::super::memory::{Claimant, TEAM_BYTES, WRITE_BYTES_MAX};
use super::super::writes::{Draft, Sequel};
use super::super::{Coordinator, Pending, Reply, Step, World, at_once, earlier, milliseconds};
use super::assignors::Assignor;
use super::member::{Member, Profile};
use super::{Partition, Team, by_topic};
use crate::services::Pattern;
use crate::services::access::Rights;

/// A member that waits for partitions is asked to come back this soon.
const WAITING_INTERVAL: Duration = Duration::from_millis(500);
/// Looking for overdue members visits them all, so those that are due this close share one look.
const CHECK_INTERVAL_MIN: Duration = Duration::from_millis(100);

/// A heartbeat, and what the connection knows about it.
#[derive(Debug, Clone)]
pub(crate) struct Beat {
    pub request: Request,
    pub client_id: Str,
    pub client_host: Str,
    pub rights: Rights,
    /// Whether it is for a share group.
    pub is_shared: bool,
}

/// An answer that waits for its member's record to be durable.
#[derive(Debug)]
pub(in super::super) struct Told {
    reply: Reply<Answer>,
    answer: Answer,
    revision: u64,
}

type Refusal = (ErrorCode, Str);

fn refusal((error_code, message): Refusal) -> Answer {
    Answer {
        error_code,
        error_message: Some(message),
        ..Default::default()
    }
}

fn check_form(
    Beat {
        request, is_shared, ..
    }: &Beat,
) -> Result<(), Refusal> {
    let is_empty = |text: &Option<Str>| text.as_deref() == Some("");
    let joins = request.member_epoch == JOIN;
    let problem = match request.member_epoch {
        _ if request.group_id.is_empty() || request.member_id.is_empty() => {
            "the group and the member need ids"
        }
        _ if is_empty(&request.instance_id) || is_empty(&request.rack_id) => {
            "an instance or a rack needs a name"
        }
        ..STEP_OUT => "there is no such epoch",
        STEP_OUT if request.instance_id.is_none() => "only a static member can leave for a while",
        _ if joins && *is_shared => match request.subscribed_topic_names.as_deref() {
            None | Some([]) => "a member joins with topics",
            Some(_) => return Ok(()),
        },
        _ if joins && request.rebalance_timeout_ms < 0 => "a member joins with a rebalance timeout",
        _ if joins
            && request
                .topic_partitions
                .as_ref()
                .is_none_or(|it| !it.is_empty()) =>
        {
            "a member joins with an empty list of partitions"
        }
        _ if joins
            && request.subscribed_topic_names.is_none()
            && request.subscribed_topic_regex.is_none() =>
        {
            "a member joins with topics or a pattern"
        }
        _ => return Ok(()),
    };
    Err((ErrorCode::INVALID_REQUEST, problem.into()))
}

impl Beat {
    /// What `known` becomes by this heartbeat. It shares no memory with the request.
    fn profile(&self, known: &Profile) -> Result<Profile, Refusal> {
        let (request, mut profile) = (&self.request, known.clone());
        let copy = |text: &Str| Str::copied(text);
        (profile.client_id, profile.client_host) =
            (copy(&self.client_id), self.client_host.clone());
        profile.rack_id = request.rack_id.as_ref().map(copy).or(profile.rack_id);
        if request.member_epoch == JOIN {
            profile.instance_id = request.instance_id.as_ref().map(copy);
            (profile.topics, profile.pattern, profile.assignor) = Default::default();
        }
        if request.rebalance_timeout_ms >= 0 {
            profile.rebalance_timeout = milliseconds(request.rebalance_timeout_ms);
        }
        if let Some(names) = &request.subscribed_topic_names {
            profile.topics = names.iter().map(copy).collect();
        }
        if let Some(text) = &request.subscribed_topic_regex {
            let pattern = (!text.is_empty()).then(|| Pattern::new(text)).transpose();
            let pattern =
                pattern.map_err(|it| (ErrorCode::INVALID_REGULAR_EXPRESSION, it.into()))?;
            profile.pattern = pattern.map(|it| (copy(text), it));
        }
        if let Some(name) = &request.server_assignor {
            let unknown = (
                ErrorCode::UNSUPPORTED_ASSIGNOR,
                "the assignors are uniform and range".into(),
            );
            profile.assignor = Some(Assignor::named(name).ok_or(unknown)?);
        }
        let is_narrowed = profile.pattern.is_some() && self.rights != Rights::Unlimited;
        profile.rights = is_narrowed.then(|| self.rights.clone());
        Ok(profile)
    }

    fn reads(&self) -> Option<BTreeSet<Partition>> {
        let topics = self.request.topic_partitions.as_ref()?.iter();
        Some(
            topics
                .flat_map(|it| it.partitions.iter().map(|&index| (it.topic_id, index)))
                .collect(),
        )
    }
}

impl Coordinator {
    pub(crate) fn beat(&mut self, beat: &Beat, world: World<'_>) -> Pending<Answer> {
        let (id, joins) = (&beat.request.group_id, beat.request.member_epoch == JOIN);
        let outcome = check_form(beat).and_then(|()| {
            self.check_writable(id)
                .map_err(|code| (code, "the group cannot be written to now".into()))?;
            self.with_group(id, world, |group, step| match &group.team {
                _ if group.exists() && group.is_shared() != beat.is_shared => {
                    let message = "a share group and a consumer group cannot have the same name";
                    Err((ErrorCode::GROUP_ID_NOT_FOUND, message.into()))
                }
                None if group.phase != Phase::Empty || group.members.has_promises() => {
                    let message = "the group has members of the classic protocol; stop them first";
                    Err((ErrorCode::GROUP_ID_NOT_FOUND, message.into()))
                }
                None if !joins => Err((
                    ErrorCode::GROUP_ID_NOT_FOUND,
                    "there is no such group".into(),
                )),
                _ => group.beat(beat, step),
            })
        });
        outcome.unwrap_or_else(|it| at_once(refusal(it)))
    }
}

impl Team {
    /// The id under which the sender is known, if it is. A static member may be known by another.
    fn identify(
        &self,
        request: &Request,
        reads: Option<&BTreeSet<Partition>>,
    ) -> Result<Option<Str>, Refusal> {
        let (id, epoch) = (&request.member_id, request.member_epoch);
        let holder = request
            .instance_id
            .as_ref()
            .map(|it| self.instances.get(it));
        let known = self.members.get_key_value(id);
        let (code, message) = match (holder, known) {
            (Some(Some(holder)), None)
                if epoch == JOIN && self.members[holder].epoch == STEP_OUT =>
            {
                return Ok(Some(holder.clone()));
            }
            (Some(Some(holder)), _) if holder != id => match epoch {
                JOIN => (
                    ErrorCode::UNRELEASED_INSTANCE_ID,
                    "another member still has this instance id",
                ),
                _ => (
                    ErrorCode::FENCED_INSTANCE_ID,
                    "another member has taken this instance id over",
                ),
            },
            (_, None) if epoch == JOIN => return Ok(None),
            (Some(None), _) | (_, None) if epoch != JOIN => {
                (ErrorCode::UNKNOWN_MEMBER_ID, "it is not a member")
            }
            (_, Some((id, member)))
                if epoch <= JOIN
                    || epoch == member.epoch
                    || (epoch == member.previous_epoch && self.is_shared)
                    || (epoch == member.previous_epoch
                        && reads.is_some_and(|it| {
                            it.iter().all(|it| member.holds_since(it).is_some())
                        })) =>
            {
                return Ok(Some(id.clone()));
            }
            _ => (
                ErrorCode::FENCED_MEMBER_EPOCH,
                "its epoch is over; it has to join again",
            ),
        };
        Err((code, message.into()))
    }

    /// Takes in what a member says of itself, unless there is no room for that.
    fn seat(
        &mut self,
        known: Option<&Str>,
        beat: &Beat,
        step: &mut Step<'_>,
    ) -> Result<(), Refusal> {
        let (id, now) = (&beat.request.member_id, step.now.instant);
        let stranger = Profile::default();
        let old = known.map_or(&stranger, |it| &self.members[it].profile);
        let (profile, joins) = (beat.profile(old)?, beat.request.member_epoch == JOIN);
        if profile == *old && !joins {
            self.review(false, step);
            return Ok(());
        }
        let have_changed = known.is_none() || !profile.wants_as(old);
        let (claimant, had) = match known {
            Some(known) => (Claimant::Resident, known.len() + old.bytes()),
            None => (Claimant::Newcomer, 0),
        };
        let own = id.len() + profile.bytes();
        let divided = self.bytes_to_divide(&profile.topics, step.topics);
        let growth = own.saturating_sub(had) + divided;
        if own > WRITE_BYTES_MAX / 2
            || !step.claim(claimant, growth + usize::from(self.is_empty()) * TEAM_BYTES)
        {
            let message = "the server has no more memory for groups";
            return Err((ErrorCode::GROUP_MAX_SIZE_REACHED, message.into()));
        }
        // The review asks for this part again.
        step.memory.used_bytes -= divided;
        let member = known.and_then(|it| self.remove(it));
        let mut member = member.unwrap_or_else(|| Box::new(Member::new(now)));
        if joins {
            member.epoch = JOIN;
        }
        (member.profile, member.revision) = (profile, member.revision + 1);
        member.session_end = now + step.rules.team_session_timeout;
        self.insert(Str::copied(id), member, now);
        self.review(have_changed, step);
        Ok(())
    }

    /// Lets the member advance, and tells it how it stands.
    fn guide(
        &mut self,
        beat: &Beat,
        reads: Option<&BTreeSet<Partition>>,
        step: &Step<'_>,
    ) -> Answer {
        let (request, now) = (&beat.request, step.now.instant);
        let member = self
            .members
            .get_mut(&request.member_id)
            .expect("it has been seated");
        member.session_end = now + step.rules.team_session_timeout;
        // A new coordinator must not take partitions away only because it is still searching.
        if self.is_shared {
            member.revision += u64::from(member.leap(self.epoch));
        } else if member.epoch == JOIN || !self.interest.is_incomplete() {
            member.revision += u64::from(member.advance(self.epoch, reads, &mut self.taken, now));
        }
        self.next_check = earlier(self.next_check, Some(member.due()));

        // One that repeats everything has missed an answer.
        let is_in_doubt = request.rebalance_timeout_ms >= 0
            || (self.is_shared && request.member_epoch != member.epoch)
            || reads.is_some_and(|it| !it.iter().eq(member.assigned.keys()));
        let assignment = (is_in_doubt || member.revision != member.stored_revision).then(|| {
            let list = |(topic_id, partitions)| TopicPartitions {
                topic_id,
                partitions,
            };
            let topic_partitions = by_topic(member.assigned.keys())
                .into_iter()
                .map(list)
                .collect();
            Assignment { topic_partitions }
        });
        let interval = match member.has_arrived(self.epoch) && self.interest.deadline().is_none() {
            true => step.rules.team_heartbeat_interval,
            false => step.rules.team_heartbeat_interval.min(WAITING_INTERVAL),
        };
        Answer {
            member_id: Some(Str::copied(&request.member_id)),
            member_epoch: member.epoch,
            heartbeat_interval_ms: interval.as_millis().try_into().unwrap_or(i32::MAX),
            assignment: Nullable(assignment),
            ..Default::default()
        }
    }

    fn part(&mut self, id: &Str, epoch: i32, step: &Step<'_>) -> Answer {
        match self.members.get_mut(id) {
            Some(member) if epoch == STEP_OUT => {
                member.release(&mut self.taken);
                (member.epoch, member.previous_epoch) = (STEP_OUT, STEP_OUT);
                member.revision += 1;
            }
            _ => {
                self.remove(id);
                self.review(true, step);
            }
        }
        Answer {
            member_id: Some(id.clone()),
            member_epoch: epoch,
            ..Default::default()
        }
    }

    /// A member that lags may commit for what it has held without a break since the epoch it names.
    pub(in super::super) fn admit_commit(
        &self,
        request: &OffsetCommitRequest,
        step: &Step<'_>,
    ) -> Result<(), ErrorCode> {
        let member = self
            .members
            .get(&request.member_id)
            .ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        let epoch = request.generation_id_or_member_epoch;
        let has_held = |name: &str, index| {
            let since = step
                .topics
                .id(name, index)
                .map(|id| member.holds_since(&(id, index)));
            since.is_none_or(|since| since.is_some_and(|since| since <= epoch))
        };
        let mut topics = request.topics.iter();
        let is_own = epoch < member.epoch
            && topics.all(|topic| {
                topic
                    .partitions
                    .iter()
                    .all(|it| has_held(&topic.name, it.partition_index))
            });
        match epoch == member.epoch || is_own {
            true => Ok(()),
            false => Err(ErrorCode::STALE_MEMBER_EPOCH),
        }
    }
}

impl Group {
    fn beat(&mut self, beat: &Beat, step: &mut Step<'_>) -> Result<Pending<Answer>, Refusal> {
        let (request, reads, is_new) = (&beat.request, beat.reads(), self.team.is_none());
        let team = self.team.get_or_insert_default();
        team.is_shared = beat.is_shared;
        let outcome = team.identify(request, reads.as_ref()).and_then(|known| {
            let answer = match (&known, request.member_epoch) {
                (Some(id), epoch @ (LEAVE | STEP_OUT)) => team.part(id, epoch, step),
                _ => {
                    team.seat(known.as_ref(), beat, step)?;
                    team.guide(beat, reads.as_ref(), step)
                }
            };
            Ok((known, answer))
        });
        let (known, answer) = outcome.inspect_err(|_| drop(self.team.take_if(|_| is_new)))?;

        let id = Str::copied(&request.member_id);
        let member = self.team.as_ref().and_then(|team| team.members.get(&id));
        if member.is_some_and(|it| it.revision == it.stored_revision) {
            return Ok(at_once(answer));
        }
        let revision = member.map_or(0, |it| it.revision);
        let mut draft = Draft::default();
        if is_new {
            draft.push_group(&self.id, None);
        }
        let (reply, pending) = Reply::new();
        let sequel = Sequel::Beat(Box::new(Told {
            reply,
            answer,
            revision,
        }));
        let replaced = known.filter(|known| *known != id);
        self.store_team(draft, replaced.into_iter().chain([id]), sequel, step);
        Ok(pending)
    }

    /// Writes the team's epoch, and how these members stand or that they are gone.
    pub(super) fn store_team(
        &mut self,
        mut draft: Draft,
        members: impl IntoIterator<Item = Str>,
        sequel: Sequel,
        step: &mut Step<'_>,
    ) {
        let is_empty = self.team.as_ref().is_none_or(|team| team.is_empty());
        let phase = if is_empty {
            Phase::Empty
        } else {
            Phase::Stable
        };
        if phase != self.phase {
            self.enter(phase, step);
        }
        self.last_change = Some(step.now.wall);
        let (team, group) = (self.team.as_ref().expect("it is a team"), self.id.clone());
        self.protocol_type = team.kind().into();
        let value = TeamValue {
            epoch: team.epoch,
            is_shared: team.is_shared,
            state_timestamp: self.phase_began,
        };
        draft
            .entries
            .push(Entry::Team(GroupKey { group }, Some(value)));
        for member_id in members {
            let value = team
                .members
                .get(&member_id)
                .map(|it| Box::new(it.to_record()));
            let group = self.id.clone();
            draft
                .entries
                .push(Entry::Teammate(TeammateKey { group, member_id }, value));
        }
        self.write(draft, sequel, step);
    }

    pub(in super::super) fn finish_beat(&mut self, told: Told, stored: Result<(), ErrorCode>) {
        if let Err(code) = stored {
            return told
                .reply
                .send(refusal((code, "the group cannot be stored".into())));
        }
        let id = told.answer.member_id.as_deref().unwrap_or_default();
        if let Some(member) = self.team.as_mut().and_then(|team| team.members.get_mut(id)) {
            member.stored_revision = told.revision;
        }
        told.reply.send(told.answer);
    }

    /// Expels the members that are overdue, and goes on with the search for topics.
    pub(in super::super) fn tend_team(&mut self, step: &mut Step<'_>) {
        let now = step.now.instant;
        let Some(team) = self
            .team
            .as_mut()
            .filter(|it| it.deadline().is_some_and(|it| it <= now))
        else {
            return;
        };
        let mut overdue = Vec::new();
        if team.next_check.is_some_and(|check| check <= now) {
            let late = team.members.iter().filter(|it| it.1.due() <= now);
            // Each tombstone repeats the group's name, so the rest wait for the next look.
            overdue.extend(late.take(WRITE_BYTES_MAX >> 17).map(|it| it.0.clone()));
            for id in &overdue {
                tracing::info!(
                    "group {:?} has lost member {id:?}: it has timed out",
                    self.id
                );
                team.remove(id);
            }
            let next = team.members.values().map(|it| it.due()).min();
            team.next_check = next.map(|next| next.max(now + CHECK_INTERVAL_MIN));
        }
        team.review(!overdue.is_empty(), step);
        if !overdue.is_empty() {
            self.store_team(Draft::default(), overdue, Sequel::None, step);
        }
    }

    /// Lets members of the classic protocol have the group, unless a team is at work in it.
    pub(in super::super) fn disband(&mut self, step: &mut Step<'_>) -> Result<(), ErrorCode> {
        match &self.team {
            Some(team) if team.is_shared || !team.is_empty() => {
                return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
            }
            Some(_) => self.team = None,
            None => return Ok(()),
        }
        let mut draft = Draft::default();
        draft.push_end_of_team(&self.id);
        draft.push_group(&self.id, Some(self.to_record()));
        self.write(draft, Sequel::None, step);
        Ok(())
    }
}
