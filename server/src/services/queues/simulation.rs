//! Workers take, accept, release, reject, renew, stall and die, while writes fail and the leader
//! crashes at any await. No message may be with two workers, come back after its acknowledgement
//! was confirmed, or come back before its wait is over. In the end each has been dealt with.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use corewood_wire::{Offset, Timestamp};
use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::book::{self, Book};
use super::cursor::{Appetite, Cursor, Holder, Now, Objection, Stretch, Taker, Verdict};
use crate::cluster::{QueueSettings, TopicName};
use crate::services::sides::fake::{FakeLog, finish, poll_once};
use crate::services::sides::{Notebook, Outcome};

const END: Offset = Offset(1500);
const WORKERS: u128 = 4;
const SNAPSHOT_INTERVAL_BYTES: u64 = 2000;

fn has_message(offset: Offset) -> bool {
    offset.0 % 7 != 3 && offset.0 % 100 < 85
}

/// The batch of ten that holds `from`.
fn stretch(from: Offset) -> Stretch {
    let end = from.0 / 10 * 10 + 10;
    let messages = (end - 10..end).map(Offset).filter(|it| has_message(*it));
    Stretch {
        offsets: from..Offset(end),
        messages: messages.map(|it| it..it + 1).collect(),
    }
}

/// What a worker is told once it is stored.
#[derive(Debug, Clone, Copy)]
enum Promise {
    Done,
    NotBefore(i64),
}

type Promises = Vec<(Offset, Promise)>;

struct World {
    random: Rng,
    queue: Arc<str>,
    settings: QueueSettings,
    time: i64,
    log: FakeLog,
    notebook: Rc<Notebook<FakeLog>>,
    book: Book,
    storing: Option<(LocalBoxFuture<'static, Outcome>, Promises)>,
    unstored: Promises,
    answers_early: bool,
    promised: BTreeMap<Offset, Promise>,
    /// Who has each message under this leader, and until when.
    locks: BTreeMap<Offset, (Holder, i64)>,
    /// What the workers believe that they have.
    hands: Vec<(Holder, Offset)>,
    accepted: BTreeSet<Offset>,
    letters: BTreeSet<Offset>,
}

impl World {
    fn new(seed: u64, answers_early: bool) -> Self {
        let (log, mut book, queue) = (FakeLog::new(seed), Book::default(), Arc::from("q"));
        let notebook = finish(Notebook::open(log.clone(), |note| book.apply(note))).unwrap();
        book.replace(&queue, Some(Offset(0)));
        finish(book::store(&notebook, book.take_notes(false))).unwrap();
        Self {
            random: Rng::with_seed(seed),
            settings: QueueSettings {
                lock_ms: 100,
                deliveries_max: 3,
                open_max: 40,
                backoff_ms: seed as i64 % 2 * 20,
                dead_letters: TopicName::new("dead").ok(),
                ..QueueSettings::default()
            },
            time: 0,
            notebook: notebook.into(),
            storing: None,
            unstored: Vec::new(),
            promised: BTreeMap::new(),
            locks: BTreeMap::new(),
            hands: Vec::new(),
            accepted: BTreeSet::new(),
            letters: BTreeSet::new(),
            queue,
            log,
            book,
            answers_early,
        }
    }

    fn change<T>(&mut self, change: impl FnOnce(&mut Cursor, &QueueSettings, Now) -> T) -> T {
        let now = Now {
            uptime: Duration::from_millis(self.time as u64),
            wall: Timestamp(self.time),
        };
        self.book
            .change(&self.queue, |cursor| change(cursor, &self.settings, now))
            .unwrap()
    }

    fn fail_over(&mut self) {
        (self.storing, self.unstored, self.locks) = Default::default();
        self.notebook = loop {
            self.book = Book::default();
            if let Ok(notebook) = finish(Notebook::open(self.log.clone(), |note| {
                self.book.apply(note)
            })) {
                break notebook.into();
            }
        };
    }

    fn store(&mut self) {
        let (write, _) = self.storing.get_or_insert_with(|| {
            let notebook = self.notebook.clone();
            let notes = self
                .book
                .take_notes(notebook.wants_snapshot(SNAPSHOT_INTERVAL_BYTES, 0));
            let write = async move { book::store(&notebook, notes).await };
            (write.boxed_local(), std::mem::take(&mut self.unstored))
        });
        match poll_once(write.as_mut()) {
            Poll::Ready(Ok(())) => self.promised.extend(self.storing.take().unwrap().1),
            Poll::Ready(Err(_)) => self.fail_over(),
            Poll::Pending => {}
        }
    }

    fn promise(&mut self, offset: Offset, promise: Promise) {
        match self.answers_early {
            true => drop(self.promised.insert(offset, promise)),
            false => self.unstored.push((offset, promise)),
        }
    }

    fn take(&mut self, holder: Holder) {
        let (messages, is_strict) = (self.random.usize(1..12), self.random.bool());
        let (mut appetite, mut deliveries) = (
            Appetite {
                messages,
                bytes: 1,
                is_strict,
                is_fresh: true,
            },
            Vec::new(),
        );
        self.change(|cursor, settings, now| {
            let (taker, mut floor) = (
                Taker {
                    holder,
                    settings,
                    open_max: settings.open_max,
                    now,
                },
                Offset(0),
            );
            while let Some(from) = cursor
                .wanted(floor..END, taker.open_max)
                .filter(|_| !appetite.is_sated())
            {
                cursor.take(&stretch(from), taker, &mut appetite, &mut deliveries);
                floor = stretch(from).offsets.end;
            }
            assert!(cursor.open_count() <= settings.open_max);
        });
        let offsets = Vec::from_iter(
            deliveries
                .iter()
                .flat_map(|it| it.offsets.start.0..it.offsets.end.0)
                .map(Offset),
        );
        assert!(!is_strict || offsets.len() <= messages);
        assert!(
            offsets.len() == 1
                || deliveries
                    .iter()
                    .all(|it| it.count < self.settings.deliveries_max)
        );
        for offset in offsets {
            assert!(has_message(offset));
            match self.promised.get(&offset) {
                Some(Promise::Done) => panic!("the acknowledgement of {offset} is forgotten"),
                Some(&Promise::NotBefore(time)) => assert!(self.time >= time, "{offset} is early"),
                None => {}
            }
            let last = self
                .locks
                .insert(offset, (holder, self.time + self.settings.lock_ms));
            assert!(
                last.is_none_or(|it| it.1 <= self.time),
                "{offset} is with two workers"
            );
            self.hands.push((holder, offset));
        }
    }

    fn settle(&mut self, verdict: Verdict) {
        if self.hands.is_empty() {
            return;
        }
        let (holder, offset) = self
            .hands
            .swap_remove(self.random.usize(..self.hands.len()));
        let holds = self
            .locks
            .get(&offset)
            .is_some_and(|it| it.0 == holder && it.1 > self.time);
        let (is_past, outcome) = self.change(|cursor, settings, now| {
            (
                offset < cursor.start(),
                cursor.settle(holder, &[(offset..offset + 1, verdict)], settings, now),
            )
        });
        if !holds {
            return assert!(
                is_past || matches!(outcome, Err(Objection::NotHeld | Objection::Undelivered))
            );
        }
        assert_eq!(outcome, Ok(()));
        self.locks.remove(&offset);
        match verdict {
            Verdict::Renew => {
                self.locks
                    .insert(offset, (holder, self.time + self.settings.lock_ms));
                self.hands.push((holder, offset));
            }
            Verdict::Release => self.promise(
                offset,
                Promise::NotBefore(self.time + self.settings.backoff_ms),
            ),
            Verdict::Reject => self.promise(offset, Promise::Done),
            Verdict::Accept | Verdict::Absent => {
                self.accepted.insert(offset);
                self.promise(offset, Promise::Done);
            }
        }
    }

    fn kill(&mut self, holder: Holder) {
        self.change(|cursor, settings, now| cursor.dismiss(holder, settings, now));
        self.locks.retain(|_, it| it.0 != holder);
        self.hands.retain(|it| it.0 != holder);
    }

    fn post_a_letter(&mut self) {
        if let Some((offset, ..)) = self.change(|cursor, _, _| cursor.doomed().next()) {
            self.letters.insert(offset);
            self.change(|cursor, _, _| cursor.bury(offset));
        }
    }

    fn step(&mut self, is_faulty: bool) {
        let holder = Holder(self.random.u128(..WORKERS));
        match self.random.u16(if is_faulty { 0 } else { 20 }..1000) {
            0..3 => self.fail_over(),
            3..20 => self.kill(holder),
            20..120 => self.take(holder),
            120..400 => self.settle(Verdict::Accept),
            400..500 => self.settle(Verdict::Release),
            500..520 => self.settle(Verdict::Reject),
            520..550 => self.settle(Verdict::Renew),
            550..600 => self.post_a_letter(),
            600..700 => {
                self.time += self.random.i64(..0).rem_euclid(15);
                self.change(Cursor::wake);
            }
            _ => self.store(),
        }
    }
}

fn simulate(seed: u64, answers_early: bool) {
    println!("seed {seed}");
    let mut world = World::new(seed, answers_early);
    world.log.set_faulty(true);
    (0..4000).for_each(|_| world.step(true));
    world.log.set_faulty(false);
    (0..15_000).for_each(|_| world.step(false));
    world.fail_over();

    assert_eq!(world.book.get("q").unwrap().start(), END);
    let messages = BTreeSet::from_iter((0..END.0).map(Offset).filter(|it| has_message(*it)));
    assert_eq!(&world.accepted | &world.letters, messages);
    assert!(!world.letters.is_empty());
    assert!(world.log.stored_bytes() < 2 * SNAPSHOT_INTERVAL_BYTES as usize);
}

#[test]
fn no_acknowledgement_is_forgotten_and_no_message_is_left() {
    crate::simulation_seeds(200).for_each(|seed| simulate(seed, false));
}

#[test]
#[should_panic(expected = "is forgotten")]
fn an_answer_before_the_write_is_caught() {
    (0..200).step_by(2).for_each(|seed| simulate(seed, true));
}
