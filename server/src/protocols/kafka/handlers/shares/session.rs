//! A share session. It belongs to its connection, which has at most one.

use std::collections::BTreeSet;

use corewood_storage::LogId;
use corewood_wire::access::Operation;
use corewood_wire::kafka::share_fetch::{CLOSE, OPEN};
use corewood_wire::kafka::{ErrorCode, Str};

use super::super::{Broker, Call};
use crate::protocols::kafka::errors::Refusal;
use crate::runtime::Lease;
use crate::services::access::On;
use crate::services::queues::Worker;

/// What a session takes beside its names, and for each of its partitions.
const SESSION_BYTES: usize = 2048;
const PARTITION_BYTES: usize = 400;

/// The group and the member that a request names.
pub(super) struct Names<'a>(pub &'a Option<Str>, pub &'a Option<Str>);

pub(in super::super) struct Session {
    pub(super) worker: Worker,
    member: Str,
    /// Of the next request.
    epoch: i32,
    logs: BTreeSet<LogId>,
    /// The next fetch begins after this, so that no partition starves.
    pub(super) last_served: Option<LogId>,
    lease: Lease,
}

fn no_room() -> Refusal {
    Refusal::new(
        ErrorCode::SHARE_SESSION_LIMIT_REACHED,
        "the server has no more memory for sessions",
    )
}

impl Session {
    /// The session that a request with `epoch` belongs to. A member that opens its session again
    /// keeps its messages.
    pub(super) fn enter<'a>(
        call @ Call { broker, .. }: Call<'_>,
        kept: &'a mut Option<Box<Self>>,
        names: Names<'_>,
        epoch: i32,
    ) -> Result<&'a mut Self, Refusal> {
        let [group, member] = [names.0, names.1].map(|name| name.as_deref().unwrap_or_default());
        if group.is_empty() || member.is_empty() {
            return Err(Refusal::invalid("the group and the member need ids"));
        }
        call.require(Operation::Read, On::Group(group))?;
        let is_own = |it: &Self| it.worker.queue() == group && it.member == member;
        if epoch == OPEN && !kept.as_deref().is_some_and(is_own) {
            *kept = None;
            *kept = Some(Box::new(Self {
                lease: broker.budget.session(SESSION_BYTES).ok_or_else(no_room)?,
                worker: broker.queues.worker(group),
                member: Str::copied(member),
                logs: BTreeSet::new(),
                last_served: None,
                epoch,
            }));
        }
        let session = kept
            .as_deref_mut()
            .filter(|it| is_own(it))
            .ok_or(ErrorCode::SHARE_SESSION_NOT_FOUND)?;
        match epoch {
            OPEN => session.logs.clear(),
            _ if epoch == CLOSE || epoch == session.epoch => {}
            _ => return Err(ErrorCode::INVALID_SHARE_SESSION_EPOCH.into()),
        }
        session.epoch = epoch.checked_add(1).unwrap_or(1);
        Ok(session)
    }

    /// Ends it, if `epoch` asks for that.
    pub(super) async fn exit(kept: &mut Option<Box<Self>>, epoch: i32) {
        if let Some(mut session) = kept.take_if(|_| epoch == CLOSE) {
            session.worker.leave().await;
        }
    }

    pub(super) fn update(
        &mut self,
        added: &[LogId],
        forgotten: impl Iterator<Item = LogId>,
    ) -> Result<(), Refusal> {
        let count = self.logs.len() + added.iter().filter(|it| !self.logs.contains(it)).count();
        let names = self.worker.queue().len() + self.member.len();
        if !self
            .lease
            .try_resize(SESSION_BYTES + names + PARTITION_BYTES * count)
        {
            return Err(no_room());
        }
        self.logs.extend(added);
        forgotten.for_each(|log| _ = self.logs.remove(&log));
        Ok(())
    }

    pub(super) fn lock_ms(&self, broker: &Broker) -> i32 {
        broker
            .partitions
            .catalog()
            .queue_settings(self.worker.queue())
            .lock_ms as i32
    }

    /// Its partitions, in the order in which they are to be asked.
    pub(super) fn logs(&self) -> Vec<LogId> {
        let mut logs = Vec::from_iter(self.logs.iter().copied());
        let served = logs.partition_point(|log| Some(*log) <= self.last_served);
        logs.rotate_left(served);
        logs
    }
}
