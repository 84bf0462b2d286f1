//! One consumer of a queue, on the core of its connection.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use corewood_storage::LogId;
use corewood_wire::Offset;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};

use super::cursor::{Appetite, Holder, Objection, Verdict};
use super::delivery::{Request, Taken};
use super::{Mailbox, Queues};
use crate::partitions::{Subscription, Tag, Target};
use crate::runtime::{self, CoreId, Turn};
use crate::services::sides::Outcome;

/// How long a worker waits for partitions that are not loaded. Its others have to wait too.
const LOAD_WAIT_MAX: Duration = Duration::from_millis(100);

/// What a worker says of the messages of one partition, in the order of their offsets.
pub(crate) type Verdicts = Vec<(Range<Offset>, Verdict)>;

/// Dropping it gives its messages to the others.
pub(crate) struct Worker {
    keeper: Rc<Mailbox>,
    request: Request,
    /// The partitions in which it may hold messages, or be in line.
    visited: HashMap<LogId, Target>,
}

impl Queues {
    pub(crate) fn worker(&self, queue: &str) -> Worker {
        Worker {
            keeper: self.0.clone(),
            request: Request {
                queue: queue.into(),
                holder: Holder(u128::from_ne_bytes(runtime::random_bytes())),
                bell: Arc::default(),
            },
            visited: HashMap::new(),
        }
    }
}

impl Worker {
    pub(crate) fn queue(&self) -> &str {
        &self.request.queue
    }

    /// Takes messages from `targets`, the earlier ones first. If there are none, waits for some until
    /// `wait` is over or `hurry` completes. Only partitions with messages or errors are in the answer.
    pub(crate) async fn take(
        &mut self,
        targets: &[Target],
        appetite: Appetite,
        wait: Duration,
        hurry: impl Future<Output = ()>,
    ) -> Vec<(LogId, Outcome<Taken>)> {
        let mut time_is_up = pin!(async {
            tokio::select! {
                () = sleep(wait) => {}
                () = hurry => {}
            }
        });
        loop {
            let mut outcomes = self.take_now(targets, appetite).await;
            let awaited = outcomes
                .iter()
                .filter_map(|(target, it)| Some((*target, it.as_ref().ok()?.awaited?)));
            let awaited = Vec::from_iter(awaited);
            outcomes.retain(|(_, it)| !it.as_ref().is_ok_and(|it| it.deliveries.is_empty()));
            if !outcomes.is_empty() || wait.is_zero() {
                return outcomes
                    .into_iter()
                    .map(|(target, it)| (target.log, it))
                    .collect();
            }
            let mut subscription = Subscription::new(&self.keeper.partitions);
            subscription.watch(
                (0..)
                    .zip(awaited)
                    .map(|(index, (target, seen))| (Tag(index), target, seen)),
            );
            tokio::select! {
                biased;
                is_noticed = subscription.await_notice(time_is_up.as_mut()) => if !is_noticed {
                    return Vec::new();
                },
                () = self.request.bell.notified() => {}
            }
        }
    }

    /// One core after the other, since a message cannot be given back as if it had not been taken.
    async fn take_now(
        &mut self,
        targets: &[Target],
        mut appetite: Appetite,
    ) -> Vec<(Target, Outcome<Taken>)> {
        let (mut outcomes, mut shares) =
            (Vec::new(), BTreeMap::<CoreId, (usize, Vec<Target>)>::new());
        let mut sides = HashMap::new();
        for (rank, &target) in targets.iter().enumerate() {
            let topic = target.log.topic;
            if !self.keeper.has_side(topic) && !sides.contains_key(&topic) {
                sides.insert(topic, self.keeper.ensure_side(topic).await);
            }
            match sides.get(&topic) {
                Some(Err(error)) => outcomes.push((target, Err(error.clone()))),
                _ => shares
                    .entry(target.core)
                    .or_insert((rank, Vec::new()))
                    .1
                    .push(target),
            }
        }
        let mut shares = Vec::from_iter(shares);
        shares.sort_by_key(|(_, (rank, _))| *rank);
        for (core, (_, share)) in shares {
            if appetite.is_sated() {
                break;
            }
            self.visited.extend(share.iter().map(|it| (it.log, *it)));
            let request = self.request.clone();
            let asked = self
                .keeper
                .post
                .ask(&self.keeper, core, move |owner, reply| {
                    let owner = owner.clone();
                    spawn_local(async move {
                        owner
                            .post
                            .answer(reply, take_here(&owner, request, share, appetite).await)
                    });
                });
            let (taken, left) = asked.await;
            outcomes.extend(taken);
            appetite = left;
        }
        outcomes
    }

    /// Ends when all that were taken are committed.
    pub(crate) async fn settle(
        &self,
        verdicts: Vec<(Target, Verdicts)>,
    ) -> Vec<Outcome<Result<(), Objection>>> {
        let Request { queue, holder, .. } = self.request.clone();
        self.keeper
            .each(verdicts, async move |desk, it| {
                Ok(desk.settle(&queue, holder, &it).await)
            })
            .await
    }

    /// Gives back all its messages, before it returns. The future ends when others can take them.
    pub(crate) fn leave(&mut self) -> impl Future<Output = ()> + use<> {
        let Request { queue, holder, .. } = self.request.clone();
        let visited = std::mem::take(&mut self.visited).into_values().collect();
        let dismiss = move |owner: &Rc<Mailbox>, share: Vec<Target>, reply| {
            let desks = share.iter().map(|it| owner.loaded(it.log));
            let dismissed = desks.map(|desk| desk.iter().for_each(|it| it.dismiss(&queue, holder)));
            owner.post.answer(reply, dismissed.collect());
        };
        let dismissed = self
            .keeper
            .post
            .scatter(&self.keeper, visited, |it| it.core, dismiss);
        async { drop(dismissed.await) }
    }
}
impl Drop for Worker {
    fn drop(&mut self) {
        drop(self.leave());
    }
}

async fn take_here(
    keeper: &Mailbox,
    request: Request,
    share: Vec<Target>,
    mut appetite: Appetite,
) -> (Vec<(Target, Outcome<Taken>)>, Appetite) {
    let settings = keeper.partitions.catalog().queue_settings(&request.queue);
    let (mut outcomes, deadline, mut turn) =
        (Vec::new(), Instant::now() + LOAD_WAIT_MAX, Turn::begin());
    for target in share {
        if appetite.is_sated() {
            break;
        }
        let deadline = if appetite.is_fresh {
            deadline
        } else {
            Instant::now()
        };
        let taken = keeper.with(target.log, deadline, async |desk| {
            desk.take(&request, &settings, &mut appetite).await
        });
        outcomes.push((target, taken.await));
        turn.yield_if_over().await;
    }
    (outcomes, appetite)
}
