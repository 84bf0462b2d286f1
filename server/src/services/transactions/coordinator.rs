//! The transactional ids of one core: one change of each at a time, their timers and their memory.
//! No I/O.
//!
//! A change counts once it is durable. The one exception is `Ended`: if that is lost, the markers
//! are only sent again.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use corewood_storage::LogId;
use corewood_wire::batch::Decision;
use corewood_wire::kafka::describe_transactions::TransactionState;
use corewood_wire::kafka::{ErrorCode, Str, list_transactions, transactions_log};
use corewood_wire::{ProducerId, ProducerIdentity, Timestamp};
use tokio::sync::mpsc;

use super::records::{self, Replayed};
use super::standing::{Connection, Grant, Phase, Refusal, Standing, UNKNOWN, Verdict, Wish};
use crate::partitions::Serial;
use crate::runtime::Seldom;
use crate::services::machine::{
    Machine, Moment, Pending, Reply, World, Write, at_once, milliseconds,
};

/// What each takes beside the id's own bytes, its place in a table included.
const ID_BYTES: usize = 640;
const LOG_BYTES: usize = 48;
const RETRY_WAIT: Duration = Duration::from_secs(1);
/// No timer is set further ahead than this, in case the wall clock is set meanwhile.
const WAIT_MAX: Duration = Duration::from_secs(60 * 60);

pub(super) type Outcome = Result<Grant, Refusal>;

/// What the operator decides.
#[derive(Debug, Clone)]
pub(crate) struct Rules {
    pub timeout_max: Duration,
    pub id_retention: Duration,
    pub memory_bytes: usize,
}

/// A transaction that has been decided. Each of its logs has to be given a marker, and then
/// [`Coordinator::marked`] be called.
#[derive(Debug, Clone)]
pub(super) struct Marking {
    pub id: Str,
    pub producer: ProducerIdentity,
    pub decision: Decision,
    pub serial: Serial,
    pub logs: Vec<LogId>,
}

/// A standing that is on its way to the log. Without one, the id is being forgotten.
#[derive(Debug)]
struct Change(Option<Standing>, Option<Reply<Outcome>>);

#[derive(Debug)]
struct Subject {
    id: Str,
    /// Absent until the first is durable.
    standing: Option<Standing>,
    change: Option<Change>,
    /// Writes that nothing waits for. They are all ahead of `change`.
    idle_writes: usize,
    /// To be told to try again when the standing changes.
    waiting: Vec<Reply<Outcome>>,
    /// The connection that the producer is on. After a failover, any older one may be stale.
    begun_on: Option<Connection>,
    /// An older one, on which an end has been refused once.
    doubted: Option<Connection>,
    deadline: Option<Instant>,
}

#[derive(Debug)]
pub(crate) struct Coordinator {
    rules: Rules,
    subjects: HashMap<Str, Box<Subject>>,
    deadlines: BTreeSet<(Instant, Str)>,
    used_bytes: usize,
    warnings: Seldom,
    writes: Vec<Write>,
    /// It holds one for each id at most.
    markings: mpsc::UnboundedSender<Marking>,
}

fn logs_bytes(standing: &Standing) -> usize {
    standing.logs.len() * LOG_BYTES
}

impl Subject {
    fn bytes(&self) -> usize {
        let next = self.change.iter().flat_map(|change| &change.0);
        let logs = self.standing.iter().chain(next).map(logs_bytes).max();
        ID_BYTES + self.id.len() + logs.unwrap_or(0)
    }

    /// When its transaction times out, or when it has been idle for long enough to be forgotten.
    fn due(&self, rules: &Rules) -> Option<Timestamp> {
        let standing = self.standing.as_ref().filter(|_| self.change.is_none())?;
        let (since, wait) = match standing.phase {
            Phase::Ongoing => (standing.began_at, standing.timeout),
            Phase::Empty | Phase::Ended(_) => (standing.changed_at, rules.id_retention),
            Phase::Ending(_) => return None,
        };
        Some(Timestamp(since.0.saturating_add(wait.as_millis() as i64)))
    }

    /// An end in the same epoch as the last could be that one's, delayed. Then it has come on a
    /// connection that the producer has given up. A producer that is still there will ask again.
    fn doubts(&mut self, wish: &Wish) -> bool {
        match *wish {
            Wish::Enrol {
                from: Some(from), ..
            } => self.begun_on = self.begun_on.max(Some(from)),
            Wish::End {
                renews: false,
                from,
                ..
            } if Some(from) < self.begun_on => {
                if self.doubted.replace(from) != Some(from) {
                    return true;
                }
                self.begun_on = Some(from);
            }
            _ => {}
        }
        false
    }

    fn wait(&mut self) -> Pending<Outcome> {
        let (reply, pending) = Reply::new();
        self.waiting.retain(Reply::is_awaited);
        self.waiting.push(reply);
        pending
    }

    fn release_waiting(&mut self) {
        for reply in std::mem::take(&mut self.waiting) {
            reply.send(Err(Refusal::Again));
        }
    }

    fn marking(&self) -> Option<Marking> {
        let standing = self.standing.as_ref()?;
        let Phase::Ending(decision) = standing.phase else {
            return None;
        };
        Some(Marking {
            id: self.id.clone(),
            producer: standing.producer,
            serial: standing.serial,
            logs: standing.logs.iter().copied().collect(),
            decision,
        })
    }
}

impl Coordinator {
    pub(super) fn new(rules: Rules, markings: mpsc::UnboundedSender<Marking>) -> Self {
        Self {
            subjects: HashMap::new(),
            deadlines: BTreeSet::new(),
            used_bytes: 0,
            warnings: Seldom::default(),
            writes: Vec::new(),
            rules,
            markings,
        }
    }

    /// Takes a subject out of the tables, or makes it, for [`Self::put`] to bring back.
    fn take(&mut self, id: &str) -> Box<Subject> {
        let Some(subject) = self.subjects.remove(id) else {
            return Box::new(Subject {
                id: Str::copied(id),
                standing: None,
                change: None,
                idle_writes: 0,
                waiting: Vec::new(),
                begun_on: None,
                doubted: None,
                deadline: None,
            });
        };
        self.used_bytes -= subject.bytes();
        if let Some(deadline) = subject.deadline {
            self.deadlines.remove(&(deadline, subject.id.clone()));
        }
        subject
    }

    /// Its timer will not go off sooner than in `rest`.
    fn put(&mut self, mut subject: Box<Subject>, now: Moment, rest: Duration) {
        if subject.standing.is_none() && subject.change.is_none() {
            return;
        }
        let wait = |due: Timestamp| milliseconds(due.0.saturating_sub(now.wall.0));
        let wait = subject
            .due(&self.rules)
            .map(|due| wait(due).clamp(rest, WAIT_MAX));
        subject.deadline = wait.map(|wait| now.instant + wait);
        self.deadlines
            .extend(subject.deadline.map(|it| (it, subject.id.clone())));
        self.used_bytes += subject.bytes();
        self.subjects.insert(subject.id.clone(), subject);
    }

    fn begin_change(&mut self, subject: &mut Subject, change: Change, world: World<'_>) {
        self.writes
            .push(records::write(&subject.id, change.0.as_ref(), world));
        subject.change = Some(change);
    }

    /// For trouble that clients cannot be told the cause of, and run into again with each retry.
    fn warn(&mut self, now: Moment, message: std::fmt::Arguments<'_>) {
        if self.warnings.take(now.instant) {
            tracing::warn!("{message}");
        }
    }

    /// New ids leave a quarter of the memory to the transactions of the others.
    fn check_room(
        &mut self,
        subject: &Subject,
        next: &Standing,
        now: Moment,
    ) -> Result<(), Refusal> {
        let limit = self.rules.memory_bytes;
        let allowed = match &subject.standing {
            Some(old) if next.logs.len() <= old.logs.len() => return Ok(()),
            Some(_) => limit,
            None => limit / 4 * 3,
        };
        if self.used_bytes + ID_BYTES + subject.id.len() + logs_bytes(next) <= allowed {
            return Ok(());
        }
        self.warn(
            now,
            format_args!(
                "transactions have used up their {} on this core, so new ones are refused; reuse \
             transactional ids, lower transactional-id-retention, or give the server more memory",
                ByteSize(limit as u64)
            ),
        );
        Err(Refusal::Code(ErrorCode::THROTTLING_QUOTA_EXCEEDED))
    }

    /// `fresh` is for a wish that has been told [`Refusal::NeedsId`].
    pub(super) fn request(
        &mut self,
        id: &str,
        wish: &Wish,
        fresh: Option<ProducerId>,
        world: World<'_>,
    ) -> Pending<Outcome> {
        let mut subject = self.take(id);
        let outcome = match self.consider(&mut subject, wish, fresh, world) {
            Err(Refusal::Again) => subject.wait(),
            outcome => outcome.unwrap_or_else(|refusal| at_once(Err(refusal))),
        };
        self.put(subject, world.now, Duration::ZERO);
        outcome
    }

    fn consider(
        &mut self,
        subject: &mut Subject,
        wish: &Wish,
        fresh: Option<ProducerId>,
        world: World<'_>,
    ) -> Result<Pending<Outcome>, Refusal> {
        let now = world.now.wall;
        let verdict = match (&subject.standing, wish) {
            _ if subject.id.is_empty() => Err(Refusal::Code(ErrorCode::INVALID_REQUEST)),
            (_, Wish::Begin { timeout, .. })
                if timeout.is_zero() || *timeout > self.rules.timeout_max =>
            {
                Err(Refusal::Code(ErrorCode::INVALID_TRANSACTION_TIMEOUT))
            }
            _ if subject.change.is_some() => Err(Refusal::Again),
            (Some(standing), _) => standing.judge(wish, fresh, now),
            (None, Wish::Begin { timeout, .. }) => {
                let first = fresh.map(|id| Verdict::Become(Standing::new(id, *timeout, now)));
                first.ok_or(Refusal::NeedsId)
            }
            (None, _) => Err(UNKNOWN),
        }?;
        let is_repeat = matches!((&verdict, wish), (Verdict::Keep, Wish::End { .. }));
        if !is_repeat && subject.doubts(wish) {
            return Err(Refusal::Code(ErrorCode::CONCURRENT_TRANSACTIONS));
        }
        match verdict {
            Verdict::Keep => Ok(at_once(
                subject
                    .standing
                    .as_ref()
                    .map(Standing::grant)
                    .ok_or(UNKNOWN),
            )),
            Verdict::Become(next) => {
                self.check_room(subject, &next, world.now)?;
                let (reply, pending) = Reply::new();
                self.begin_change(subject, Change(Some(next), Some(reply)), world);
                Ok(pending)
            }
            Verdict::Interrupt(next) => {
                self.begin_change(subject, Change(Some(next), None), world);
                Err(Refusal::Again)
            }
        }
    }

    /// Whether the markers of `marking` are still this coordinator's to send.
    pub(super) fn is_marking(&self, marking: &Marking) -> bool {
        let standing = self
            .subjects
            .get(&marking.id)
            .and_then(|it| it.standing.as_ref());
        standing.is_some_and(|it| {
            it.phase == Phase::Ending(marking.decision)
                && (it.producer, it.serial) == (marking.producer, marking.serial)
        })
    }

    pub(super) fn marked(&mut self, marking: &Marking, world: World<'_>) {
        if !self.is_marking(marking) {
            return;
        }
        let mut subject = self.take(&marking.id);
        subject.standing = subject
            .standing
            .map(|it| it.ended(marking.decision, world.now.wall));
        self.writes.push(records::write(
            &subject.id,
            subject.standing.as_ref(),
            world,
        ));
        subject.idle_writes += 1;
        subject.release_waiting();
        self.put(subject, world.now, Duration::ZERO);
    }

    pub(crate) fn describe(&self, id: &str, world: World<'_>) -> Option<TransactionState> {
        let subject = self.subjects.get(id)?;
        Some(
            subject
                .standing
                .as_ref()?
                .describe(&subject.id, world.topics),
        )
    }

    /// Each with the time at which its latest transaction began, if it has had one.
    pub(crate) fn list(&self) -> Vec<(list_transactions::TransactionState, Timestamp)> {
        let entry = |subject: &Subject| {
            let standing = subject.standing.as_ref()?;
            let listed = list_transactions::TransactionState {
                transactional_id: subject.id.clone(),
                producer_id: standing.producer.id,
                transaction_state: standing.phase.name().into(),
            };
            Some((listed, standing.began_at))
        };
        self.subjects.values().filter_map(|it| entry(it)).collect()
    }

    fn start_marking(&self, subject: &Subject) {
        if let Some(marking) = subject.marking() {
            drop(self.markings.send(marking));
        }
    }
}

impl Machine for Coordinator {
    const LOG: &'static str = transactions_log::TOPIC;
    type Replay = Replayed;

    fn adopt(&mut self, replay: Replayed, world: World<'_>) {
        for (id, standing) in replay.0 {
            let mut subject = self.take(&id);
            subject.standing = Some(standing);
            subject.begun_on = Some(Connection(world.now.instant));
            self.start_marking(&subject);
            self.put(subject, world.now, Duration::ZERO);
        }
    }

    fn abandon(&mut self, has_moved: impl Fn(&str) -> bool) {
        self.deadlines.retain(|(_, id)| !has_moved(id));
        for (_, subject) in self.subjects.extract_if(|id, _| has_moved(id)) {
            self.used_bytes -= subject.bytes();
        }
    }

    fn take_writes(&mut self) -> Vec<Write> {
        std::mem::take(&mut self.writes)
    }

    fn written(&mut self, id: &str, outcome: Result<(), String>, world: World<'_>) {
        let (mut subject, mut rest) = (self.take(id), Duration::ZERO);
        if subject.idle_writes > 0 {
            subject.idle_writes -= 1;
            return self.put(subject, world.now, rest);
        }
        let Change(next, reply) = subject.change.take().expect("a write is reported once");
        let answer = match outcome {
            Ok(()) => {
                (subject.standing, subject.doubted) = (next, None);
                self.start_marking(&subject);
                subject
                    .standing
                    .as_ref()
                    .map(Standing::grant)
                    .ok_or(UNKNOWN)
            }
            Err(cause) => {
                self.warn(
                    world.now,
                    format_args!("cannot store transactional id {id:?}: {cause}"),
                );
                let unavailable = Err(Refusal::Code(ErrorCode::COORDINATOR_NOT_AVAILABLE));
                subject
                    .waiting
                    .drain(..)
                    .for_each(|reply| reply.send(unavailable));
                rest = RETRY_WAIT;
                unavailable
            }
        };
        reply.into_iter().for_each(|reply| reply.send(answer));
        subject.release_waiting();
        self.put(subject, world.now, rest);
    }

    fn deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|(deadline, _)| *deadline)
    }

    fn wake(&mut self, world: World<'_>) -> bool {
        let (now, first) = (world.now, self.deadlines.first());
        let Some((_, id)) = first.filter(|first| first.0 <= now.instant).cloned() else {
            return false;
        };
        let mut subject = self.take(&id);
        if subject.due(&self.rules).is_some_and(|due| due <= now.wall) {
            let ongoing = subject
                .standing
                .as_ref()
                .filter(|it| it.phase == Phase::Ongoing);
            let next = ongoing.map(|it| it.fenced(Some(it.producer), now.wall));
            if next.is_some() {
                tracing::info!("the transaction of {id:?} has timed out, and is aborted");
            }
            self.begin_change(&mut subject, Change(next, None), world);
        }
        self.put(subject, now, Duration::ZERO);
        true
    }
}
