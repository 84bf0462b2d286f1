//! A coordinator, all that surrounds it, and the checks that hold after every event.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use bytes::Bytes;
use corewood_wire::batch::{Batch, BatchBuilder, Decompressor};
use corewood_wire::kafka::join_group::JoinGroupResponse;
use corewood_wire::kafka::leave_group::LeaveGroupResponse;
use corewood_wire::kafka::offset_commit::OffsetCommitResponse;
use corewood_wire::kafka::offset_delete::OffsetDeleteResponse;
use corewood_wire::kafka::sync_group::SyncGroupResponse;
use corewood_wire::kafka::{ErrorCode, Str};
use corewood_wire::{Timestamp, TopicId};
use tokio::sync::oneshot::error::TryRecvError;

use super::super::group::Phase;
use super::super::*;
use crate::services::machine::Replay;

#[derive(Debug)]
pub enum Answer {
    Join(JoinGroupResponse),
    Sync(SyncGroupResponse),
    Heartbeat(ErrorCode),
    Leave(LeaveGroupResponse),
    Commit(OffsetCommitResponse),
    OffsetDelete(OffsetDeleteResponse),
    Delete(ErrorCode),
}

/// What a client remembers.
#[derive(Debug, Clone)]
pub struct Client {
    pub name: Str,
    pub group: Str,
    pub member_id: Str,
    pub instance_id: Option<Str>,
    pub generation: i32,
}

/// Each topic has four partitions.
#[derive(Default)]
pub struct Catalog(BTreeMap<String, TopicId>, u64);

impl Topics for Catalog {
    fn find(&self, topic: &str) -> Option<(TopicId, i32)> {
        Some((*self.0.get(topic)?, 4))
    }

    fn name(&self, topic: TopicId) -> Option<&str> {
        Some(self.0.iter().find(|it| *it.1 == topic)?.0)
    }

    fn after(&self, name: &str) -> Option<&str> {
        self.0.keys().map(String::as_str).find(|it| *it > name)
    }

    fn shape(&self) -> u64 {
        self.1
    }
}

type Poll = Box<dyn FnMut() -> Result<Answer, TryRecvError>>;

pub struct Rig {
    pub coordinator: Coordinator,
    pub now: Moment,
    catalog: Catalog,
    pub ids_issued: u128,
    clients: BTreeMap<Str, Client>,
    /// Writes that are neither stored nor refused yet.
    pub disk: VecDeque<Write>,
    log: Vec<Bytes>,
    waiting: Vec<(Client, Poll)>,
}

/// The keys and values in `batch`.
pub fn records(batch: &[u8]) -> Vec<(Bytes, Option<Bytes>)> {
    let (mut decompressor, copy) = (Decompressor::new(0), Bytes::copy_from_slice);
    let records = Batch::parse(batch).unwrap().records(&mut decompressor);
    let records = records.unwrap().map(Result::unwrap);
    let pairs = records.map(|record| (copy(record.key.unwrap()), record.value.map(copy)));
    pairs.collect()
}

impl Rig {
    pub fn new(rules: Rules) -> Self {
        let mut rig = Self {
            coordinator: Coordinator::new(rules),
            now: Moment {
                instant: Instant::now(),
                wall: Timestamp(0),
            },
            catalog: Catalog::default(),
            ids_issued: 0,
            clients: BTreeMap::new(),
            disk: VecDeque::new(),
            log: Vec::new(),
            waiting: Vec::new(),
        };
        rig.create_topic("t");
        rig.create_topic("u");
        rig
    }

    pub fn world(&self) -> World<'_> {
        let (now, topics) = (self.now, &self.catalog);
        World { now, topics }
    }

    pub fn drive<T>(&mut self, event: impl FnOnce(&mut Coordinator, World<'_>) -> T) -> T {
        let (now, topics) = (self.now, &self.catalog);
        let outcome = event(&mut self.coordinator, World { now, topics });
        self.disk.extend(self.coordinator.take_writes());
        self.audit();
        outcome
    }

    /// Checks every tally and deadline against what it stands for.
    fn audit(&self) {
        let (coordinator, mut deadlines) = (&self.coordinator, BTreeSet::new());
        for (id, group) in &coordinator.groups {
            deadlines.extend(group.deadline().map(|deadline| (deadline, id.clone())));
            let members = &group.members;
            let all_joined = members.iter().all(|(_, member)| member.joining.is_some());
            assert_eq!(
                members.have_all_joined(),
                all_joined && !members.has_promises()
            );
            let leader = group.leader.as_ref().and_then(|leader| members.get(leader));
            assert_eq!(leader.is_none(), members.is_empty());
            match group.phase {
                _ if group.team.is_some() => assert!(members.is_empty()),
                Phase::Empty => assert!(members.is_empty()),
                Phase::Joining(_) => assert!(group.phase_deadline.is_some()),
                _ => assert!(members.all_offer(group.protocol.as_ref().unwrap())),
            }
        }
        assert_eq!(coordinator.deadlines, deadlines);
        let used = coordinator.groups.values().map(|group| group.bytes());
        assert_eq!(coordinator.memory.used_bytes, used.sum::<usize>());
        let unwritten = self.disk.iter().map(|write| write.batch.len());
        assert_eq!(coordinator.memory.unwritten_bytes, unwritten.sum::<usize>());
    }

    pub fn create_topic(&mut self, name: &str) {
        self.ids_issued += 1;
        let id = TopicId(self.ids_issued.to_be_bytes());
        self.catalog.0.entry(name.to_owned()).or_insert(id);
        self.catalog.1 += 1;
    }

    pub fn delete_topic(&mut self, name: &str) {
        self.catalog.0.remove(name);
        self.catalog.1 += 1;
        self.drive(Coordinator::topics_deleted);
    }

    /// Moves the clock to the next deadline and attends to it, unless `end` comes first.
    pub fn advance(&mut self, end: Instant) -> bool {
        let next = self.coordinator.deadline().map_or(end, |it| it.min(end));
        let wait = next.saturating_duration_since(self.now.instant);
        self.now.instant += wait;
        self.now.wall.0 += wait.as_millis() as i64;
        self.drive(Coordinator::wake)
    }

    /// Stores or refuses the oldest write, and gives it back.
    pub fn finish_write(&mut self, succeeds: bool) -> Option<Write> {
        let write = self.disk.pop_front()?;
        let outcome = match succeeds {
            true => Ok(()),
            false => Err("the disk is full".to_owned()),
        };
        self.log.extend(succeeds.then(|| write.batch.clone()));
        self.drive(|coordinator, world| coordinator.written(&write.key, outcome, world));
        Some(write)
    }

    /// What a restart would begin with.
    pub fn replayed(&self) -> Coordinator {
        let mut replay = Replayed::default();
        for batch in &self.log {
            replay.read(batch).unwrap();
        }
        let mut coordinator = Coordinator::new(self.coordinator.rules.clone());
        coordinator.adopt(replay, self.world());
        coordinator
    }

    /// Loses the writes and requests that are under way.
    pub fn restart(&mut self) {
        self.coordinator = self.replayed();
        self.disk.clear();
        self.waiting.clear();
    }

    /// Keeps the last value of each key, and no tombstone.
    pub fn compact(&mut self) {
        let latest = BTreeMap::from_iter(self.log.iter().flat_map(|batch| records(batch)));
        let keep = |(key, value): (Bytes, Option<Bytes>)| {
            let mut builder = BatchBuilder::new();
            Some(
                builder
                    .push(self.now.wall, Some(&key), Some(&value?))
                    .finish(),
            )
        };
        self.log = latest.into_iter().filter_map(keep).collect();
    }

    /// The answers that have come since the last call. Clients learn from them.
    pub fn answers(&mut self) -> Vec<(Client, Answer)> {
        let mut answers = Vec::new();
        self.waiting.retain_mut(|(client, poll)| match poll() {
            Ok(answer) => {
                answers.push((client.clone(), answer));
                false
            }
            Err(TryRecvError::Empty) => true,
            Err(TryRecvError::Closed) => panic!("{client:?} was dropped without an answer"),
        });
        for (client, answer) in &answers {
            if let Answer::Join(joined) = answer {
                let client = self.client(&client.name);
                if let ErrorCode::NONE | ErrorCode::MEMBER_ID_REQUIRED = joined.error_code {
                    client.member_id = joined.member_id.clone();
                    client.generation = joined.generation_id;
                }
            }
        }
        answers
    }

    pub fn is_anyone_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn client(&mut self, name: &str) -> &mut Client {
        let name = Str::copied(name);
        self.clients.entry(name.clone()).or_insert(Client {
            group: "g".into(),
            member_id: Str::default(),
            instance_id: None,
            generation: -1,
            name,
        })
    }

    pub fn ask<T: 'static>(
        &mut self,
        client: &Client,
        wrap: fn(T) -> Answer,
        request: impl FnOnce(&mut Coordinator, World<'_>) -> Pending<T>,
    ) {
        let mut pending = self.drive(request);
        let poll = Box::new(move || pending.try_recv().map(wrap));
        self.waiting.push((client.clone(), poll));
    }
}
