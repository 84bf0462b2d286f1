//! A group's records on their way to the log, and what follows when they are there.

use corewood_wire::batch::BatchBuilder;
use corewood_wire::kafka::join_group::JoinGroupResponse;
use corewood_wire::kafka::leave_group::LeaveGroupResponse;
use corewood_wire::kafka::offset_commit::OffsetCommitResponse;
use corewood_wire::kafka::offset_delete::OffsetDeleteResponse;
use corewood_wire::kafka::offsets_log::{
    Entry, GroupKey, GroupMember, GroupValue, OffsetKey, OffsetValue,
};
use corewood_wire::kafka::{ErrorCode, Str};
use corewood_wire::{ProducerId, Sequence};

use super::group::Group;
use super::members::Member;
use super::offsets::Commit;
use super::team::Told;
use super::{Reply, Stake, Step, Write, commit};

/// What an offset's record takes at most, beside its strings.
const RECORD_BYTES: usize = 96;

/// What waits for a write.
#[derive(Debug)]
pub(super) enum Sequel {
    None,
    /// Of this generation.
    Assignment(i32),
    Replacement(Box<JoinGroupResponse>),
    Leave(Reply<LeaveGroupResponse>, LeaveGroupResponse),
    Commit(Reply<OffsetCommitResponse>, OffsetCommitResponse),
    OffsetDelete(Reply<OffsetDeleteResponse>, OffsetDeleteResponse),
    Beat(Box<Told>),
    Founding(Reply<Result<(), ErrorCode>>),
    Sweep,
    /// A part of the group's deletion.
    Burial {
        is_last: bool,
    },
}

#[derive(Debug)]
pub(super) struct InFlight {
    entries: Vec<Entry>,
    /// Whose transaction they are part of.
    pub producer: Option<ProducerId>,
    batch_bytes: usize,
    /// What the offsets will grow by.
    reserved_bytes: usize,
    sequel: Sequel,
}

impl InFlight {
    pub(super) fn then_answer(
        &mut self,
        reply: Reply<LeaveGroupResponse>,
        answer: LeaveGroupResponse,
    ) {
        assert!(matches!(self.sequel, Sequel::None));
        self.sequel = Sequel::Leave(reply, answer);
    }
}

/// The entries for one batch, while they are gathered.
#[derive(Debug, Default)]
pub(super) struct Draft {
    pub entries: Vec<Entry>,
    /// No less than the records of the offsets among them will take.
    pub bytes: usize,
    pub reserved_bytes: usize,
    pub stake: Option<Stake>,
}

impl Draft {
    pub(super) fn push_offset(
        &mut self,
        group: &Str,
        (topic, partition): (Str, i32),
        value: Option<OffsetValue>,
    ) {
        let metadata_bytes = value.as_ref().map_or(0, |value| value.metadata.len());
        self.bytes += RECORD_BYTES + group.len() + topic.len() + metadata_bytes;
        let key = OffsetKey {
            group: group.clone(),
            topic,
            partition,
        };
        self.entries.push(Entry::Offset(key, value));
    }

    pub(super) fn push_end_of_team(&mut self, group: &Str) {
        let group = group.clone();
        self.entries.push(Entry::Team(GroupKey { group }, None));
    }

    pub(super) fn push_group(&mut self, group: &Str, value: Option<GroupValue>) {
        let group = group.clone();
        self.entries.push(Entry::Group(GroupKey { group }, value));
    }
}

impl Group {
    pub(super) fn write(&mut self, draft: Draft, sequel: Sequel, step: &mut Step<'_>) {
        let mut builder = BatchBuilder::new();
        if let Some(Stake { producer, .. }) = draft.stake {
            builder
                .producer(producer.id, producer.epoch, Sequence::NONE)
                .transactional();
        }
        for (key, value) in draft.entries.iter().map(Entry::encode) {
            builder.push(step.now.wall, Some(&key), value.as_deref());
        }
        let (key, batch) = (self.id.clone(), builder.finish());
        step.memory.unwritten_bytes += batch.len();
        self.reserved_bytes += draft.reserved_bytes;
        self.in_flight.push_back(InFlight {
            entries: draft.entries,
            producer: draft.stake.map(|stake| stake.producer.id),
            batch_bytes: batch.len(),
            reserved_bytes: draft.reserved_bytes,
            sequel,
        });
        let pass = draft.stake.map(|stake| stake.pass);
        step.writes.push(Write { key, batch, pass });
    }

    pub(super) fn unwritten_bytes(&self) -> usize {
        self.in_flight.iter().map(|write| write.batch_bytes).sum()
    }

    pub(super) fn store_members(&mut self, sequel: Sequel, step: &mut Step<'_>) {
        let mut draft = Draft::default();
        draft.push_group(&self.id, Some(self.to_record()));
        self.write(draft, sequel, step);
    }

    pub(super) fn to_record(&self) -> GroupValue {
        let member = |(id, member): (&Str, &Member)| GroupMember {
            member_id: id.clone(),
            group_instance_id: member.profile.instance_id.clone(),
            client_id: member.profile.client_id.clone(),
            client_host: member.profile.client_host.clone(),
            rebalance_timeout_ms: member.profile.rebalance_timeout.as_millis() as i32,
            session_timeout_ms: member.profile.session_timeout.as_millis() as i32,
            subscription: member.profile.metadata(self.protocol.as_ref()),
            assignment: member.assignment.clone(),
        };
        GroupValue {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            state_timestamp: self.phase_began,
            members: self.members.iter().map(member).collect(),
        }
    }

    pub(super) fn written(&mut self, outcome: Result<(), ErrorCode>, step: &mut Step<'_>) {
        let write = self
            .in_flight
            .pop_front()
            .expect("a write is reported once");
        if self.in_flight.is_empty() {
            self.in_flight.shrink_to_fit();
        }
        step.memory.unwritten_bytes -= write.batch_bytes;
        self.reserved_bytes -= write.reserved_bytes;
        if outcome.is_ok() {
            self.apply(&write.entries, write.producer, step);
        }
        match write.sequel {
            Sequel::None => {}
            Sequel::Assignment(generation) => self.finish_assignment(generation, outcome, step),
            Sequel::Replacement(answer) => self.finish_replacement(*answer, outcome, step),
            // The member has left whatever the log says. At worst, it times out after a restart.
            Sequel::Leave(reply, answer) => reply.send(answer),
            Sequel::Commit(reply, answer) => reply.send(commit::conclude(answer, outcome)),
            Sequel::OffsetDelete(reply, answer) => {
                reply.send(outcome.map_or_else(commit::deletion_refusal, |()| answer));
            }
            Sequel::Beat(told) => self.finish_beat(*told, outcome),
            Sequel::Founding(reply) => reply.send(outcome),
            Sequel::Sweep => self.finish_sweep(outcome, step),
            Sequel::Burial { is_last } => self.finish_burial(is_last, outcome, step),
        }
        self.bury(step);
    }

    /// The members are ahead of their records already, so only offsets change here.
    fn apply(&mut self, entries: &[Entry], producer: Option<ProducerId>, step: &mut Step<'_>) {
        for entry in entries {
            let Entry::Offset(key, value) = entry else {
                continue;
            };
            match (value.as_ref().map(Commit::from), producer) {
                (Some(commit), Some(producer)) => self.staged.insert(producer, key, commit),
                (Some(commit), None) => {
                    self.settle_offset((&key.topic, key.partition), commit, step)
                }
                (None, _) => self.offsets.remove(&key.topic, key.partition),
            }
            if producer.is_none() {
                self.staged.supersede(key);
            }
        }
        step.stakes.extend(producer.map(|it| (it, self.id.clone())));
        self.note_change(step);
    }

    pub(super) fn settle_offset(&mut self, key: (&str, i32), commit: Commit, step: &Step<'_>) {
        self.plan_sweep_for(key, &commit, step);
        self.offsets.insert(key.0, key.1, commit);
    }

    pub(super) fn note_change(&mut self, step: &Step<'_>) {
        self.last_change = Some(step.now.wall);
        if self.offsets.is_empty() {
            self.next_sweep = Some(step.now.instant);
        }
    }

    /// Whether a transaction that has not ended has offsets here, durable or not.
    pub(super) fn is_in_transaction(&self) -> bool {
        !self.staged.is_empty() || self.in_flight.iter().any(|it| it.producer.is_some())
    }
}
