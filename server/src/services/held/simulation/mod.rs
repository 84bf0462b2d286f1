//! Messages are held, sent again, cancelled and released, while runs are merged, writes fail, the
//! clock jumps and the leader crashes at any await. Each message that was acknowledged and not
//! cancelled has to be released once, and none early. Some runs have [`halves`] among them.

mod halves;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::task::Poll;

use bytes::Bytes;
use corewood_storage::Bounds;
use corewood_wire::batch::{Batch, Decompressor, ValidBatch};
use corewood_wire::{Offset, ProducerId, Sequence, Timestamp};
use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use halves::Halves;
use tokio::sync::oneshot;

use super::inventory::Origin;
use super::shelf::{Front, Outlet, Scale, Shelf, Wish};
use super::{Inquiry, Message, Place};
use crate::partitions::PartitionError;
use crate::services::sides::fake::{FakeLog, finish, poll_once};
use crate::services::sides::{Outcome, SideLog};

const SCALE: Scale = Scale(1024);
const YEAR: i64 = corewood_wire::headers::DELAY_MS_MAX;
const IN_FLIGHT_MAX: usize = 5;

/// A batch that its producer has no answer for.
struct Sent {
    base: Offset,
    messages: Vec<(Place, Bytes)>,
    answer: Option<oneshot::Receiver<Vec<Place>>>,
}

struct World {
    side: FakeLog,
    now: Cell<i64>,
    /// The furthest that the clock has been.
    latest: Cell<i64>,
    /// By id, for all that were sent. A half is never due unless its last verdict is to commit.
    dues: RefCell<BTreeMap<i64, i64>>,
    released: RefCell<BTreeSet<i64>>,
    /// The sequences of the last batch in the main log.
    last_release: Cell<Option<(Sequence, Sequence)>>,
    recognises_retries: bool,
    in_flight: RefCell<VecDeque<Sent>>,
    wishes: RefCell<Vec<Wish>>,
    /// Those that somebody has tried to cancel, and those for which that was confirmed.
    doubtful: RefCell<BTreeSet<i64>>,
    cancelled: RefCell<BTreeSet<i64>>,
    merges: Cell<usize>,
    halves: Halves,
}

impl SideLog for Rc<World> {
    async fn bounds(&self) -> Outcome<Bounds> {
        self.side.bounds().await
    }

    async fn read(&self, offset: Offset, bytes_max: usize) -> Outcome<Vec<Bytes>> {
        self.side.read(offset, bytes_max).await
    }

    async fn append(&self, batches: Vec<ValidBatch>) -> Outcome<Offset> {
        self.side.append(batches).await
    }

    fn spend(&self, end: Offset) {
        self.side.spend(end);
    }

    fn now(&self) -> Timestamp {
        self.latest.update(|it| it.max(self.now.get()));
        Timestamp(self.now.get())
    }
}

impl Outlet for Rc<World> {
    async fn release(&self, batch: ValidBatch) -> Outcome {
        self.side.falter().await?;
        let sequences = Some((
            batch.header().base_sequence(),
            batch.header().last_sequence(),
        ));
        if self.last_release.replace(sequences) != sequences || !self.recognises_retries {
            let (bytes, mut decompressor) = (batch.to_bytes(), Decompressor::new(0));
            for record in Batch::parse(&bytes)
                .unwrap()
                .records(&mut decompressor)
                .unwrap()
            {
                let id: i64 = str::from_utf8(record.unwrap().key.unwrap())
                    .unwrap()
                    .parse()
                    .unwrap();
                self.halves.note_release(id);
                assert!(
                    self.dues.borrow()[&id] <= self.latest.get(),
                    "{id} is early"
                );
                assert!(
                    self.released.borrow_mut().insert(id),
                    "{id} is released twice"
                );
            }
        }
        self.side.falter().await
    }

    fn remembered_batches(&self) -> Outcome<Vec<Offset>> {
        Ok(self.in_flight.borrow().iter().map(|it| it.base).collect())
    }
}

type Task = LocalBoxFuture<'static, Outcome>;

async fn pause() {
    let mut is_over = false;
    std::future::poll_fn(|_| match std::mem::replace(&mut is_over, true) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    })
    .await;
}

async fn open(world: &Rc<World>) -> Outcome<Shelf<Rc<World>>> {
    let shelf = Shelf::load(world.clone(), SCALE).await?;
    shelf.resume(world.now()).await.map(|()| shelf)
}

async fn serve(world: Rc<World>, shelf: Rc<Shelf<Rc<World>>>) -> Outcome {
    let mut front = Front::default();
    loop {
        let wishes = if shelf.has_room(SCALE) {
            world.wishes.take()
        } else {
            Vec::new()
        };
        let is_due = shelf
            .deadline(&mut front, SCALE)
            .is_some_and(|due| due <= world.now());
        if is_due || !wishes.is_empty() {
            shelf.step(&mut front, wishes, SCALE, world.now()).await?;
        }
        pause().await;
    }
}

async fn merge(world: Rc<World>, shelf: Rc<Shelf<Rc<World>>>) -> Outcome {
    loop {
        if let Some(claimed) = shelf.claim(SCALE) {
            shelf.merge(claimed, SCALE).await?;
            world.merges.update(|count| count + 1);
        }
        pause().await;
    }
}

async fn cancel_some(world: Rc<World>, shelf: Rc<Shelf<Rc<World>>>, mut random: Rng) -> Outcome {
    loop {
        for _ in 0..random.usize(..40) {
            pause().await;
        }
        let after = Some(Place::last_at(Timestamp(
            world.now.get() + random.i64(..0).rem_euclid(600),
        )));
        // An inquiry may be overtaken by a merge.
        let Ok(listing) = shelf
            .list(&Inquiry {
                wants_halves: false,
                after,
                limit: 3,
                ids: BTreeSet::new(),
            })
            .await
        else {
            continue;
        };
        let Ok(found) = shelf
            .find(listing.messages.iter().map(|it| it.0).collect())
            .await
        else {
            continue;
        };
        world
            .doubtful
            .borrow_mut()
            .extend(found.places.iter().map(|it| it.id.0));
        let (done, answer) = oneshot::channel();
        world.wishes.borrow_mut().push(Wish::Cancel(found, done));
        for place in answer.await.or(Err(PartitionError::Unloaded))? {
            assert!(
                world.cancelled.borrow_mut().insert(place.id.0),
                "it is cancelled twice"
            );
        }
    }
}

struct Run {
    world: Rc<World>,
    random: Rng,
    shelf: Rc<Shelf<Rc<World>>>,
    tasks: Vec<Task>,
}

impl Run {
    fn new(seed: u64, recognises_retries: bool) -> Self {
        let world = Rc::new(World {
            side: FakeLog::new(seed),
            now: Cell::new(100_000),
            latest: Cell::default(),
            dues: RefCell::default(),
            released: RefCell::default(),
            last_release: Cell::default(),
            in_flight: RefCell::default(),
            wishes: RefCell::default(),
            doubtful: RefCell::default(),
            cancelled: RefCell::default(),
            merges: Cell::default(),
            halves: Halves::default(),
            recognises_retries,
        });
        let shelf = finish(open(&world)).unwrap().into();
        let mut run = Self {
            world,
            random: Rng::with_seed(seed),
            shelf,
            tasks: Vec::new(),
        };
        run.fail_over(true);
        run
    }

    /// If the new leader `is_pestered`, it is asked to cancel messages and to decide halves.
    fn fail_over(&mut self, is_pestered: bool) {
        let world = &self.world;
        self.tasks.clear();
        world.wishes.take();
        self.shelf = loop {
            match finish(open(world)) {
                Err(PartitionError::TimedOut) => {}
                opened => break opened.unwrap().into(),
            }
        };
        self.tasks
            .push(serve(world.clone(), self.shelf.clone()).boxed_local());
        self.tasks
            .extend([(); 2].map(|()| merge(world.clone(), self.shelf.clone()).boxed_local()));
        if is_pestered {
            let decide = halves::decide_some(world.clone(), self.shelf.clone(), self.random.fork());
            self.tasks.push(decide.boxed_local());
            self.tasks.push(
                cancel_some(world.clone(), self.shelf.clone(), self.random.fork()).boxed_local(),
            );
        }
    }

    fn produce(&mut self, has_halves: bool) {
        let (dues, random) = (&mut *self.world.dues.borrow_mut(), &mut self.random);
        let base = Offset(dues.len() as i64);
        let messages = (0..random.i64(1..8)).map(|index| {
            let (id, span) = (
                base + index,
                *random.choice(&[1, 20, 600, 3000, YEAR]).unwrap(),
            );
            let due = self.world.now.get() + random.i64(-2..span);
            let (key, value) = (id.to_string(), vec![0; random.usize(..200)]);
            let message = Message {
                key: Some(key.as_bytes()),
                value: Some(&value),
                headers: Vec::new(),
            };
            if has_halves && random.u8(..3) == 0 {
                dues.insert(id.0, i64::MAX);
                return self.world.halves.make(id, &message);
            }
            dues.insert(id.0, due);
            (
                Place {
                    due: Timestamp(due),
                    id,
                },
                message.encode(),
            )
        });
        let sent = Sent {
            base,
            messages: messages.collect(),
            answer: None,
        };
        self.world.in_flight.borrow_mut().push_back(sent);
    }

    /// Sends what has no answer coming, and lets one task go on.
    fn advance(&mut self) {
        self.world.in_flight.borrow_mut().retain_mut(|sent| {
            match sent.answer.as_mut().map(oneshot::Receiver::try_recv) {
                Some(Ok(_)) => return false,
                Some(Err(oneshot::error::TryRecvError::Empty)) => return true,
                _ => {}
            }
            let ((done, answer), messages) = (oneshot::channel(), sent.messages.clone());
            self.world.wishes.borrow_mut().push(Wish::Hold {
                batch: Some(Origin {
                    offset: sent.base,
                    producer: ProducerId(0),
                    sequence: Sequence(0),
                }),
                messages,
                done,
            });
            sent.answer = Some(answer);
            true
        });
        let task = self.random.usize(..self.tasks.len());
        match poll_once(self.tasks[task].as_mut()) {
            Poll::Ready(Err(PartitionError::TimedOut)) => self.fail_over(true),
            Poll::Ready(outcome) => panic!("{outcome:?}"),
            Poll::Pending => {}
        }
    }

    fn storm(&mut self, has_halves: bool) {
        self.world.side.set_faulty(true);
        for _ in 0..12_000 {
            match self.random.u16(..3000) {
                0 => self.fail_over(true),
                1 => self.world.now.update(|now| now - 50),
                2 => self.world.now.update(|now| now - 500),
                3 => self.audit_in_the_storm(),
                4..300 => self.world.now.update(|now| now + 1),
                300..500 if self.world.in_flight.borrow().len() < IN_FLIGHT_MAX => {
                    self.produce(has_halves)
                }
                _ => self.advance(),
            }
        }
        self.world.side.set_faulty(false);
        self.fail_over(false);
    }

    /// Until nothing is left to do at the present time.
    fn settle(&mut self) {
        let mut quiet = 0;
        while quiet < 200 {
            let operations = self.world.side.operations();
            self.advance();
            let is_quiet = operations == self.world.side.operations();
            quiet = if is_quiet { quiet + 1 } else { 0 };
        }
    }

    /// Goes through all pages of a listing.
    fn places(&self, wants_halves: bool, after: Option<Place>) -> Vec<Place> {
        let mut inquiry = Inquiry {
            limit: 50,
            ids: BTreeSet::new(),
            wants_halves,
            after,
        };
        let mut places = Vec::new();
        loop {
            let listing = finish(self.shelf.list(&inquiry)).unwrap();
            assert_eq!(listing.pending, self.shelf.inventory.borrow().pending);
            places.extend(listing.messages.iter().map(|it| it.0));
            inquiry.after = listing.resume;
            if inquiry.after.is_none() {
                return places;
            }
        }
    }

    /// The messages that wait for a time.
    fn listed(&self) -> BTreeSet<i64> {
        let places = self.places(false, None);
        let ids = BTreeSet::from_iter(places.iter().map(|it| it.id.0));
        assert_eq!(ids.len(), places.len(), "one is listed twice");
        assert_eq!(self.shelf.inventory.borrow().pending, ids.len() as u64);
        ids
    }

    /// Counts and listings have to be right in the middle of any step or merge.
    fn audit_in_the_storm(&self) {
        self.world.side.set_faulty(false);
        assert!(self.listed().is_disjoint(&self.undecided()));
        self.world.side.set_faulty(true);
    }
}

/// Gives how many merges there were.
fn simulate(seed: u64, recognises_retries: bool, has_halves: bool) -> usize {
    let mut run = Run::new(seed, recognises_retries);
    let world = run.world.clone();
    run.storm(has_halves);
    world.now.set(world.latest.get() + 5000);
    run.settle();
    assert!(world.in_flight.borrow().is_empty());
    let (listed, released) = (run.listed(), world.released.borrow().clone());
    assert!(
        listed
            .iter()
            .all(|id| world.dues.borrow()[id] > world.now.get()),
        "one is overdue"
    );
    // The messages that wait for a year keep no more of the log than their own size calls for.
    // A half may stay after its verdict, until a merge brings the two together.
    let halves_bytes = 5 * 220 * world.halves.count();
    let allowed_bytes = 5 * 220 * listed.len() + halves_bytes + 2 * SCALE.slack_bytes() as usize;
    assert!(world.side.stored_bytes() <= allowed_bytes);

    world.now.update(|now| now + YEAR);
    run.settle();
    assert_eq!(*world.released.borrow(), &released | &listed);
    run.decide_the_rest();
    let all = world.released.borrow();
    assert!(
        all.is_disjoint(&world.cancelled.borrow()),
        "a cancelled one was released"
    );
    let is_excused = |id| world.doubtful.borrow().contains(&id) || world.halves.is_rolled_back(id);
    let is_lost = |id: &&i64| !all.contains(id) && !is_excused(**id);
    assert_eq!(world.dues.borrow().keys().find(is_lost), None, "it is lost");
    assert!(world.side.stored_bytes() <= halves_bytes + SCALE.slack_bytes() as usize);
    world.merges.get()
}

fn simulate_many(usual_count: u64, has_halves: bool) {
    let run = |seed| {
        println!("seed {seed}");
        simulate(seed, true, has_halves)
    };
    let seeds = crate::simulation_seeds(usual_count);
    assert!(seeds.clone().map(run).sum::<usize>() > seeds.count());
}

#[test]
fn each_message_is_released_once_and_never_early() {
    simulate_many(60, false);
}

#[test]
fn a_half_is_released_once_if_it_is_committed_and_otherwise_never() {
    simulate_many(20, true);
}

#[test]
fn a_clock_that_was_far_ahead_does_not_hold_up_later_messages() {
    let mut run = Run::new(1, true);
    run.fail_over(false);
    let world = run.world.clone();
    for jump in [YEAR, -YEAR, 0] {
        for _ in 0..20 {
            run.produce(false);
            run.settle();
        }
        world.now.update(|now| now + jump + 5000);
        run.fail_over(false);
        run.settle();
    }
    let listed = run.listed();
    assert!(
        listed
            .iter()
            .all(|id| world.dues.borrow()[id] > world.now.get()),
        "one is overdue"
    );
    assert_eq!(
        listed.len() + world.released.borrow().len(),
        world.dues.borrow().len()
    );
}

/// As after an unclean election.
#[test]
fn another_batch_at_the_same_offset_is_no_retry() {
    let (run, mut front) = (Run::new(0, true), Front::default());
    for producer in [1, 2, 2] {
        let place = Place {
            due: Timestamp(YEAR + producer),
            id: Offset(0),
        };
        let wish = Wish::Hold {
            batch: Some(Origin {
                offset: place.id,
                producer: ProducerId(producer),
                sequence: Sequence(0),
            }),
            messages: vec![(place, Message::default().encode())],
            done: oneshot::channel().0,
        };
        finish(
            run.shelf
                .step(&mut front, vec![wish], SCALE, run.world.now()),
        )
        .unwrap();
    }
    assert_eq!(run.shelf.inventory.borrow().pending, 2);
}

#[test]
#[should_panic(expected = "is released twice")]
fn a_main_log_that_takes_a_retry_for_news_is_caught() {
    (0..60).for_each(|seed| _ = simulate(seed, false, false));
}
