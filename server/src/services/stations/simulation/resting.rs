//! Whether anything is stuck, when a station has nothing left to do.

use super::driver::{Driver, TASKS};
use super::hearing::Pending;
use super::model::Model;
use super::world::World;
use crate::cluster::topology::Home;
use crate::services::stations::orders::{Terms, Verdict};

/// A queue hands out this many, however little memory there is.
const OPEN_MIN: u64 = 16;

impl World {
    /// Lets the station do all that it can, while the clock stands still.
    fn rest(&mut self) {
        for _ in 0..20_000 {
            if !TASKS.map(|task| self.run(task)).contains(&true) {
                return;
            }
        }
        let busy = TASKS.map(|task| self.run(task));
        let (dispatch, memory) = (&self.driver.dispatch, &self.memory);
        let wanted = Vec::from_iter(
            (0..self.driver.logs.len()).map(|it| dispatch.stock.wanted(it, dispatch.demand())),
        );
        panic!("the station never rests: tasks {busy:?}, reading {wanted:?}, {memory:?}");
    }

    pub(super) fn check_at_rest(&mut self) {
        self.rest();
        // Nothing tells a station that a neighbour has made room. It has to look.
        let needs_room =
            |driver: &Driver| driver.model.is_picky || driver.dispatch.counts().unacked >= OPEN_MIN;
        if needs_room(&self.driver) {
            self.driver.model.now.0 += 1000;
            self.rest();
        }
        let (
            Driver {
                dispatch, model, ..
            },
            ready,
        ) = (&self.driver, self.driver.dispatch.counts().ready);
        let counts_markers = (self.has_markers || self.has_transactions)
            && matches!(dispatch.queue.home, Home::Topic(_));
        let expected = model.ready();
        assert!(
            expected.contains(&ready) || (counts_markers && ready > *expected.end()),
            "{ready} are ready, not {expected:?}"
        );
        if self.has_room() || !self.has_log() || !needs_room(&self.driver) {
            self.audience.check_served(model);
            let hungry = self.audience.hungry(model).next();
            assert!(
                ready == 0 || model.is_picky || hungry.is_none(),
                "{ready} are ready, and {hungry:?} gets none"
            );
            let unanswered = self
                .pending
                .values()
                .find(|it| self.has_log() || !matches!(it.1, Pending::Publish(_)));
            assert!(unanswered.is_none(), "{unanswered:?} has no answer");
            assert!(
                !model.overflows(dispatch.stock.depth()),
                "it is over its limit"
            );
            model.check_letters();
        }
    }

    /// One consumer takes all that is left.
    pub(super) fn drain(mut self) -> Model {
        while let Some(&line) = self.audience.lines.keys().next() {
            self.close(line);
        }
        self.driver.model.now.0 += 6000;
        let line = self.open();
        self.subscribe(
            line,
            Terms {
                prefetch: 7,
                ..Terms::default()
            },
            None,
        );
        self.rest();
        while self.driver.model.held().next().is_some() {
            self.settle(line, Verdict::Accept, 1.0);
            self.pass(line);
            self.rest();
        }
        self.close(line);
        self.neighbour = self.memory.share();
        for _ in 0..=u8::from(self.has_log()) {
            self.check_at_rest();
            assert_eq!(
                (self.driver.dispatch.counts().ready, self.memory.used.get()),
                (0, 0)
            );
            assert!(self.pending.is_empty(), "{:?} have no answer", self.pending);
            if let (Home::OwnLog(_), [log]) =
                (self.driver.dispatch.queue.home, &self.driver.logs[..])
            {
                assert_eq!(log.start, log.end, "the log is not freed");
            }
            // All of that has to be stored.
            if self.has_log() {
                self.crash();
            }
        }
        self.driver.model
    }
}
