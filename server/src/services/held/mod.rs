//! Held messages: stored and replicated now, and appended to their partition when they are due.
//!
//! A producer's batch goes to the main log without its delayed records, which leave gaps. That gives
//! them their ids, and lets the log tell a retry from a new batch as it always does. Once the gaps
//! are committed the records go to the side log, and then the producer has its answer.
//!
//! The side log is a sorted store. New messages gather in memory and are written out as a run. Runs
//! are merged as they pile up, and a release reads the front of each. So memory does not grow with
//! the number that are pending.
//!
//! | Part | Job | Does I/O |
//! |---|---|---|
//! | `message` | from records to messages and back | no |
//! | `inventory` | what a partition holds, and the notes that change it | no |
//! | `runs` | writing and reading sorted runs | through a trait |
//! | `shelf`, `merge`, `inquiry` | holding, releasing, merging, listing and cancelling | through a trait |
//! | `halves` | messages that wait for their producer's word, and not for a time | through a trait |
//! | `clerk` | runs a shelf on a core | yes |

mod clerk;
mod halves;
mod inquiry;
mod inventory;
mod merge;
mod message;
mod runs;
mod shelf;
#[cfg(test)]
mod simulation;

use std::collections::BTreeSet;
use std::rc::Rc;

use clerk::{Clerk, Commons};
use corewood_storage::LogId;
use corewood_wire::Timestamp;
use corewood_wire::batch::BatchError;
use futures_util::future::Either;
pub(crate) use halves::{Half, Verdict};
pub(crate) use inquiry::{Inquiry, Listing};
use message::Delayed;
pub(crate) use message::{Hold, Message};
pub(crate) use runs::Place;
use tokio::task::spawn_local;

use super::sides::{Keeper, Outcome};
use crate::cluster::Controller;
use crate::partitions::{Acks, Append, Hosted, Partitions, Stored, Target};
use crate::runtime::{Inbox, Post};

/// One core's instance of the service.
#[derive(Clone)]
pub(crate) struct Held(Rc<Keeper<Clerk>>);

/// Where the instances are reached.
pub(super) type Mailbox = Keeper<Clerk>;

/// The delayed records of one request, by the appends that they were taken from.
#[derive(Debug, Default)]
pub(crate) struct Intake(Vec<Delayed>);

impl Held {
    pub(super) fn start(
        memory_bytes: usize,
        mail: (Post<Mailbox>, Inbox<Mailbox>),
        partitions: &Rc<Partitions>,
        controller: &Controller,
    ) -> Self {
        Self(Keeper::start(
            Commons::new(memory_bytes),
            mail,
            partitions,
            controller,
        ))
    }

    /// Moves records from `append` to `intake`: with a `hold` all, and otherwise those that ask for a
    /// delay, if its topic has delays.
    pub(crate) fn sift(
        &self,
        hosted: &Hosted,
        append: &mut Append,
        hold: Option<Hold>,
        intake: &mut Intake,
        now: Timestamp,
    ) -> Result<(), BatchError> {
        if (hold.is_some() || hosted.settings.delays)
            && let Some((delayed, rest)) = (self.0.partitions)
                .with_decompressor(|it| Delayed::split(append.batch(), hold, now, it))?
        {
            append.leave_gaps(rest);
            intake.0.push(delayed);
        }
        Ok(())
    }

    /// As [`Partitions::append`], for appends that have been sifted into `intake`. One with gaps
    /// succeeds only once its delayed records are held. If it fails, its gaps may be in the log, so
    /// a later batch that succeeds does not show that it has.
    pub(crate) fn append(
        &self,
        appends: Vec<Append>,
        intake: Intake,
        acks: Acks,
        now: Timestamp,
    ) -> impl Future<Output = Vec<Outcome<Stored>>> + use<> {
        let with_gaps = appends.iter().enumerate().filter(|it| it.1.has_gaps());
        let with_gaps = Vec::from_iter(with_gaps.map(|(index, it)| (index, it.target())));
        assert_eq!(with_gaps.len(), intake.0.len());
        let outcomes = self.0.partitions.append(appends, acks, now);
        if with_gaps.is_empty() {
            return Either::Left(outcomes);
        }
        // A task of its own, so that it goes on while its caller waits for earlier requests.
        let keeper = self.0.clone();
        let task = spawn_local(async move {
            let (mut outcomes, mut indexes, mut holds) = (outcomes.await, Vec::new(), Vec::new());
            for ((index, target), delayed) in with_gaps.into_iter().zip(intake.0) {
                let Ok(stored) = outcomes[index] else {
                    continue;
                };
                match keeper.ensure_side(target.log.topic).await {
                    Ok(()) => {
                        indexes.push(index);
                        holds.push((target, (delayed, stored.appended.base_offset)));
                    }
                    Err(error) => outcomes[index] = Err(error),
                }
            }
            let held = keeper.each(holds, async |clerk, (delayed, base)| {
                clerk.hold(delayed, base).await
            });
            for (index, held) in indexes.into_iter().zip(held.await) {
                outcomes[index] = held.and(outcomes[index].clone());
            }
            outcomes
        });
        Either::Right(async { task.await.expect("it is never aborted") })
    }

    /// How many are pending in each partition that this node leads, and whether none is missing.
    pub(super) async fn counts(&self) -> (Vec<(LogId, u64)>, bool) {
        self.0.gather(|clerk| vec![clerk.pending()]).await
    }

    /// The partitions that this node leads, and that have half messages.
    pub(crate) async fn undecided(&self) -> Vec<LogId> {
        let (found, _) = self
            .0
            .gather(|clerk| Vec::from_iter(clerk.has_halves().then_some(())))
            .await;
        found.into_iter().map(|it| it.0).collect()
    }

    /// Ends when the verdict is committed. A message that has had one is left as it is.
    pub(crate) async fn decide(&self, target: Target, verdict: Verdict) -> Outcome {
        if !self.0.has_side(target.log.topic) {
            return Ok(());
        }
        let decided = self.0.each(vec![(target, verdict)], async |clerk, it| {
            clerk.decide(it).await
        });
        decided.await.remove(0)
    }

    pub(crate) async fn list(&self, target: Target, inquiry: Inquiry) -> Outcome<Listing> {
        if !self.0.has_side(target.log.topic) {
            return Ok(Listing::default());
        }
        let listings = self.0.each(vec![(target, inquiry)], async |clerk, it| {
            clerk.list(it).await
        });
        listings.await.remove(0)
    }

    /// Gives those of `places` that were pending, once it is committed that they never will be
    /// released.
    pub(crate) async fn cancel(
        &self,
        target: Target,
        places: BTreeSet<Place>,
    ) -> Outcome<Vec<Place>> {
        if !self.0.has_side(target.log.topic) {
            return Ok(Vec::new());
        }
        let cancelled = self.0.each(vec![(target, places)], async |clerk, it| {
            clerk.cancel(it).await
        });
        cancelled.await.remove(0)
    }
}
