//! Fetching in a session: reading the partitions that are due, and watching the others.

use std::pin::pin;

use corewood_storage::Read;
use corewood_wire::kafka::ErrorCode;

use super::super::{Broker, Call};
use super::Terms;
use super::answer::Answer;
use super::session::{self, Finding, Session};
use super::wanted::{Forgotten, Located, Wanted};
use crate::partitions::{Subscription, Target};
use crate::runtime::{Lease, random_bytes};

/// A session, and what it holds on the cores. Dropping it leaves nothing behind.
pub(in super::super) struct OpenSession {
    session: Session,
    subscription: Subscription,
    lease: Lease,
}

/// Random, so that the id of a session on an earlier connection is not taken for this one's.
fn new_id() -> i32 {
    let [a, b, c, d, ..] = random_bytes();
    (i32::from_be_bytes([a, b, c, d]) & i32::MAX).max(1)
}

fn finding(outcome: &Result<(Target, Read), ErrorCode>) -> Finding {
    match outcome {
        Ok((_, read)) if read.batches.bytes() > 0 => Finding::Records(read.bounds),
        Ok((_, read)) => Finding::Nothing(read.bounds),
        Err(_) => Finding::Failure,
    }
}

impl OpenSession {
    /// Gives nothing if there is no memory for it.
    pub(super) fn start(broker: &Broker, has_ids: bool, wanted: &[Wanted]) -> Option<Self> {
        let lease = broker.budget.session(session::bytes_for(wanted))?;
        let mut session = Session::new(new_id(), has_ids);
        session.want(wanted);
        Some(Self {
            subscription: Subscription::new(&broker.partitions),
            session,
            lease,
        })
    }

    pub(super) fn id(&self) -> i32 {
        self.session.id()
    }

    /// Brings `kept` up to date with an incremental request. That closes it if it is left with no
    /// partitions, or with more than there is memory for.
    pub(super) fn resume(
        kept: &mut Option<Self>,
        id: i32,
        epoch: i32,
        has_ids: bool,
        wanted: &[Wanted],
        forgotten: &[Forgotten],
    ) -> Result<(), ErrorCode> {
        let open = kept.as_mut().ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)?;
        open.session.admit(id, epoch, has_ids)?;
        open.session.want(wanted);
        open.subscription.unwatch(open.session.forget(forgotten));
        if !open.lease.try_resize(open.session.bytes()) {
            *kept = None;
            // Clients know this from sessions that Kafka evicts, and answer with a full fetch.
            return Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
        }
        kept.take_if(|open| open.session.is_empty());
        Ok(())
    }

    pub(super) async fn fetch(
        &mut self,
        call @ Call { broker, .. }: Call<'_>,
        Terms {
            limit,
            patience,
            isolation,
        }: Terms,
        hurry: impl Future<Output = ()>,
        answer: &mut Answer,
    ) {
        let (session, subscription) = (&mut self.session, &mut self.subscription);
        answer.response.session_id = session.id();
        let mut time_is_up = pin!(patience.run_out(hurry));
        let mut may_wait = !patience.wait_max.is_zero() && !session.is_empty();
        if session.has_quiet_partitions() {
            subscription.catch_up().await;
        }
        loop {
            session.note_changes(subscription.take_notices());
            let (tags, wanted) = session.due();
            let located = Located::find(call, &wanted, isolation);
            let outcomes = broker.partitions.read(&located.fetches, limit).await;
            let is_last = !may_wait || located.has_refusals() || patience.is_met_by(&outcomes);

            let mut seen = Vec::new();
            let outcomes = wanted.iter().zip(located.merge(&wanted, outcomes));
            for (tag, (wanted, outcome)) in tags.into_iter().zip(outcomes) {
                let finding = finding(&outcome);
                let is_news = is_last && session.report(tag, finding);
                let is_quiet = session.settle(tag, finding);
                // One that stays due is read by the next fetch, whether or not it changes.
                if let Ok((target, read)) = &outcome
                    && (is_quiet || !is_last)
                {
                    seen.push((tag, *target, read.bounds));
                }
                if is_news {
                    answer.add(wanted, outcome.map(|(_, read)| read));
                }
            }
            subscription.watch(seen);
            if is_last {
                return;
            }
            may_wait = subscription.await_notice(time_is_up.as_mut()).await;
        }
    }
}
