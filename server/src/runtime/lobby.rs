//! The connections that have yet to show who they are. Each has a short while to do so, and when
//! places run short the oldest makes way, so that strangers cannot keep anybody out.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

/// One thread's.
#[derive(Debug)]
pub(crate) struct Lobby {
    patience: Duration,
    /// In order of arrival.
    seats: RefCell<BTreeMap<u64, Rc<Notify>>>,
    arrivals: Cell<u64>,
}

#[derive(Debug)]
pub(crate) struct Seat {
    lobby: Rc<Lobby>,
    number: u64,
    deadline: Instant,
    evicted: Rc<Notify>,
    is_admitted: Cell<bool>,
}

impl Lobby {
    pub(crate) fn new(patience: Duration) -> Rc<Self> {
        Rc::new(Self {
            patience,
            seats: RefCell::default(),
            arrivals: Cell::new(0),
        })
    }

    /// Whether a newcomer that leaves `free` of all `places` is to push out the oldest.
    pub(crate) fn is_crowded(free: usize, places: usize) -> bool {
        free < places / 8
    }

    pub(crate) fn enter(self: &Rc<Self>, is_crowded: bool) -> Seat {
        let seats = &mut *self.seats.borrow_mut();
        if is_crowded && let Some((_, oldest)) = seats.pop_first() {
            oldest.notify_one();
        }
        let (number, evicted) = (
            self.arrivals.replace(self.arrivals.get() + 1),
            Rc::<Notify>::default(),
        );
        seats.insert(number, evicted.clone());
        Seat {
            lobby: self.clone(),
            deadline: Instant::now() + self.patience,
            is_admitted: Cell::new(false),
            number,
            evicted,
        }
    }
}

impl Seat {
    /// The connection has shown who it is, or need not.
    pub(crate) fn admit(&self) {
        self.is_admitted.set(true);
        self.lobby.seats.borrow_mut().remove(&self.number);
    }

    /// Completes if the connection has to end before it is admitted.
    pub(crate) async fn lost(&self) {
        drop(timeout_at(self.deadline, self.evicted.notified()).await);
        if self.is_admitted.get() {
            std::future::pending().await
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.admit();
    }
}
