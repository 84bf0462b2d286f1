//! Producers that decide half messages, again and again and in contradiction, and what they may
//! expect of the shelf.
//!
//! A verdict that a crash has cut short may be stored or not. If the half is found again it was not,
//! so the only one that can count is the last that was wished for.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bytes::Bytes;
use corewood_wire::{Offset, Timestamp};
use fastrand::Rng;
use tokio::sync::oneshot::{self, Receiver, error::TryRecvError};

use super::{Run, World, pause};
use crate::services::held::shelf::{Shelf, Wish};
use crate::services::held::{Half, Message, Place, Verdict};
use crate::services::sides::fake::finish;
use crate::services::sides::{Outcome, SideLog};

const GROUP: &str = "own";

#[derive(Debug, Clone, Copy, Default)]
struct Fate {
    /// The last verdict that was wished for.
    commits: Option<bool>,
    /// That verdict has been answered, or has had an effect.
    is_sealed: bool,
}

/// All that were sent, by id.
#[derive(Default)]
pub(super) struct Halves(RefCell<BTreeMap<i64, Fate>>);

impl Halves {
    pub(super) fn make(&self, id: Offset, message: &Message<'_>) -> (Place, Bytes) {
        self.0.borrow_mut().insert(id.0, Fate::default());
        let half = Half {
            group: GROUP.into(),
            since: Timestamp(0),
            quiet_until: Timestamp(0),
        };
        (Place::of_half(id), message.encode_with(half))
    }

    pub(super) fn count(&self) -> usize {
        self.0.borrow().len()
    }

    pub(super) fn is_rolled_back(&self, id: i64) -> bool {
        self.0.borrow().get(&id).and_then(|it| it.commits) == Some(false)
    }

    /// For a message of any kind.
    pub(super) fn note_release(&self, id: i64) {
        if let Some(fate) = self.0.borrow_mut().get_mut(&id) {
            assert_eq!(fate.commits, Some(true), "{id} is released uncommitted");
            fate.is_sealed = true;
        }
    }

    fn note_undecided(&self, id: i64) {
        let fate = self.0.borrow()[&id];
        assert!(!fate.is_sealed, "{id} is undecided again after {fate:?}");
    }

    fn note_decided(&self, id: i64) {
        let fates = &mut *self.0.borrow_mut();
        let fate = fates.get_mut(&id).unwrap();
        assert!(fate.commits.is_some(), "{id} is gone without a verdict");
        fate.is_sealed = true;
    }

    /// Those whose producers have had an answer, and so know their ids.
    fn acknowledged(&self, world: &World) -> Vec<i64> {
        let in_flight = world.in_flight.borrow();
        let messages = in_flight.iter().flat_map(|it| &it.messages);
        let unanswered = BTreeSet::from_iter(messages.map(|it| it.0.id.0));
        let fates = self.0.borrow();
        Vec::from_iter(fates.keys().copied().filter(|id| !unanswered.contains(id)))
    }
}

/// Does as the clerk does, and gives the answer that is to come if the half was undecided.
async fn decide(
    world: &World,
    shelf: &Shelf<Rc<World>>,
    verdict: Verdict,
) -> Option<Receiver<Vec<Place>>> {
    let Verdict { id, commits, .. } = verdict;
    // The search may fail, or be overtaken by a merge.
    let found = shelf.find_half(&verdict).await.ok()?;
    if verdict.group != GROUP {
        assert_eq!(found, None, "{id} is found for another group");
        return None;
    }
    let Some(message) = found else {
        world.halves.note_decided(id.0);
        return None;
    };
    world.halves.note_undecided(id.0);
    let key = Message::decode(&message).key;
    assert_eq!(key, Some(id.to_string().as_bytes()));

    let (now, (done, answer)) = (shelf.notebook.log.now(), oneshot::channel());
    let fate = Fate {
        commits: Some(commits),
        is_sealed: false,
    };
    world.halves.0.borrow_mut().insert(id.0, fate);
    let due = if commits { now.0 } else { i64::MAX };
    world.dues.borrow_mut().insert(id.0, due);
    let release = commits.then_some((now, message));
    let wish = Wish::Decide { id, release, done };
    world.wishes.borrow_mut().push(wish);
    Some(answer)
}

pub(super) async fn decide_some(
    world: Rc<World>,
    shelf: Rc<Shelf<Rc<World>>>,
    mut random: Rng,
) -> Outcome {
    let mut deciding = BTreeMap::<i64, Receiver<_>>::new();
    loop {
        pause().await;
        deciding.retain(|&id, answer| match answer.try_recv() {
            Ok(_) => {
                world.halves.note_decided(id);
                false
            }
            Err(error) => {
                assert_eq!(error, TryRecvError::Empty);
                true
            }
        });
        // The newest are still in memory, and the others in runs.
        let known = world.halves.acknowledged(&world);
        let span = *random.choice(&[3, 20, usize::MAX]).unwrap();
        let chosen = random.choice(&known[known.len().saturating_sub(span)..]);
        if let Some(&id) = chosen.filter(|id| !deciding.contains_key(id)) {
            let verdict = Verdict {
                id: Offset(id),
                group: if random.u8(..8) == 0 { "other" } else { GROUP }.into(),
                commits: random.bool(),
            };
            deciding.extend(decide(&world, &shelf, verdict).await.map(|it| (id, it)));
        }
    }
}

impl Run {
    /// The halves that are listed, checked against the count and against what has been decided.
    pub(super) fn undecided(&self) -> BTreeSet<i64> {
        let (world, places) = (&self.world, self.places(true, Some(Place::BEFORE_HALVES)));
        let delayed = self.places(false, None);
        assert!(!delayed.iter().any(|it| it.is_half()));
        assert_eq!(self.places(true, None), [&delayed[..], &places].concat());
        assert_eq!(self.shelf.inventory.borrow().undecided, places.len() as u64);
        let to_cancel = finish(self.shelf.find(places.iter().copied().collect())).unwrap();
        assert_eq!(to_cancel.places, [], "a half can be cancelled");

        let ids = BTreeSet::from_iter(places.iter().map(|it| it.id.0));
        ids.iter().for_each(|&id| world.halves.note_undecided(id));
        let known = world.halves.acknowledged(world).into_iter();
        known
            .filter(|id| !ids.contains(id))
            .for_each(|id| world.halves.note_decided(id));
        ids
    }

    /// For when the faults are over.
    pub(super) fn decide_the_rest(&mut self) {
        for id in self.undecided() {
            let verdict = Verdict {
                id: Offset(id),
                group: GROUP.into(),
                commits: self.random.bool(),
            };
            assert!(finish(decide(&self.world, &self.shelf, verdict)).is_some());
        }
        self.settle();
        self.world.now.update(|now| now + 1);
        self.settle();
        assert_eq!(self.undecided(), BTreeSet::new());
        assert_eq!(self.listed(), BTreeSet::new());
    }
}
