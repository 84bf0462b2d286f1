//! Committing sends and acks in many queues as one.
//!
//! It is a transaction as a Kafka producer's is, under an id of the server's own. So a coordinator decides it,
//! and aborts it if this node is not heard of again.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use corewood_wire::ProducerIdentity;
use corewood_wire::batch::Decision;
use corewood_wire::message::Message;
use futures_util::future::join_all;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::hub::Hub;
use super::orders::{Ask, Refusal, Verdict};
use super::patron::{Claim, Patron};
use crate::cluster::topology::{Home, QueueId};
use crate::services::relay::{Conduct, Fault, Step};

/// Of the transactional ids that are the server's own.
pub(crate) const OWN_ID_PREFIX: &str = "__corewood-";
/// Of one core, at once.
const COMMITS_MAX: usize = 64;
/// A queue shows nothing behind a transaction that is open, so this is how long a node that fails in the middle
/// of a commit can hold it up.
const TIMEOUT: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(30);
/// A coordinator forgets an id that is not used, so one that has rested this long begins afresh.
const REST_MAX: Duration = Duration::from_secs(60);
/// For the queues to show what has been committed.
const SHOWING_WAIT_MAX: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub(crate) enum CommitError {
    #[error("the transaction has been rolled back: {0}")]
    RolledBack(String),
    #[error(
        "the transaction is either committed or rolled back as a whole, and it is not known which: {0}"
    )]
    InDoubt(String),
}

/// What a transaction sends to a queue, and which of its messages it accepts.
pub(crate) type Work = (Vec<Message>, Vec<Claim>);

/// A core's transactional ids.
pub(super) struct Seats {
    turns: Semaphore,
    /// Each with its producer, if its last transaction is known to have ended, and when that was.
    free: RefCell<Vec<(String, Option<ProducerIdentity>, Instant)>>,
    count: Cell<usize>,
}

struct Seat<'a> {
    seats: &'a Seats,
    id: String,
    producer: Option<ProducerIdentity>,
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.seats.free.borrow_mut().push((
            std::mem::take(&mut self.id),
            self.producer,
            Instant::now(),
        ));
    }
}

impl Default for Seats {
    fn default() -> Self {
        Self {
            turns: Semaphore::new(COMMITS_MAX),
            free: RefCell::default(),
            count: Cell::new(0),
        }
    }
}

impl Hub {
    fn seat(&self) -> Seat<'_> {
        let Home::Memory(node, _, core) = self.home_here() else {
            unreachable!("that is its kind")
        };
        let new = || {
            (
                format!(
                    "{OWN_ID_PREFIX}{node}-{core}-{}",
                    self.seats.count.replace(self.seats.count.get() + 1)
                ),
                None,
                Instant::now(),
            )
        };
        let (id, producer, used) = self.seats.free.borrow_mut().pop().unwrap_or_else(new);
        Seat {
            seats: &self.seats,
            producer: producer.filter(|_| used.elapsed() < REST_MAX),
            id,
        }
    }

    /// Through a failover of the coordinator.
    async fn conduct(&self, id: &str, step: Step) -> Result<ProducerIdentity, Fault> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self
                .relay
                .perform(Conduct {
                    id: id.into(),
                    step,
                })
                .await
            {
                Err(Fault::Unavailable(_)) if Instant::now() < deadline => {}
                outcome => return outcome,
            }
        }
    }
}

impl<T> Patron<T> {
    /// For queues that have logs. After a failure, the claims count for nothing.
    pub(crate) async fn commit(
        &self,
        mut work: BTreeMap<QueueId, Work>,
    ) -> Result<(), CommitError> {
        let rolled_back = |cause: &dyn ToString| CommitError::RolledBack(cause.to_string());
        if !work
            .values()
            .flat_map(|it| &it.1)
            .all(|it| self.is_good(*it))
        {
            return Err(rolled_back(&"the leader of a queue has changed"));
        }
        // One note is whole or not there at all.
        if work.len() <= 1 && work.values().all(|it| it.0.is_empty()) {
            let Some((queue, (_, claims))) = work.pop_first() else {
                return Ok(());
            };
            self.settle(&claims, Verdict::Accept);
            return self.sync(queue, None).await.map_err(|refusal| {
                CommitError::InDoubt(format!("a queue has answered that {refusal}"))
            });
        }
        let hub = self.hub();
        let _turn = timeout(PATIENCE, hub.seats.turns.acquire())
            .await
            .map_err(|_| rolled_back(&"too many others are under way"))?;
        let mut seat = hub.seat();
        let producer = match seat.producer.take() {
            Some(producer) => producer,
            None => hub
                .conduct(&seat.id, Step::Begin(TIMEOUT))
                .await
                .map_err(|it| rolled_back(&it))?,
        };
        let queues = Vec::from_iter(work.keys().copied());
        let answers = join_all(
            work.into_iter()
                .map(|(queue, work)| self.prepare(queue, (&seat.id, producer), work)),
        )
        .await;
        let is_begun = answers.iter().any(Result::is_ok);
        let refusal = answers
            .into_iter()
            .filter_map(Result::err)
            .find(|it| *it != Refusal::Gone);
        let decision = if is_begun && refusal.is_none() {
            Decision::Commit
        } else {
            Decision::Abort
        };
        let ended = hub.conduct(&seat.id, Step::End(producer, decision)).await;
        seat.producer = ended.as_ref().ok().copied();
        match (refusal, ended) {
            (Some(refusal), _) => Err(rolled_back(&format!("a queue has answered that {refusal}"))),
            (None, Err(Fault::Refused(cause))) => Err(rolled_back(&cause)),
            (None, Err(fault)) => Err(CommitError::InDoubt(fault.to_string())),
            (None, Ok(_)) => {
                drop(
                    timeout(
                        SHOWING_WAIT_MAX,
                        join_all(
                            queues
                                .into_iter()
                                .map(|it| self.ask(it, Ask::Conclusion(producer))),
                        ),
                    )
                    .await,
                );
                Ok(())
            }
        }
    }
}
