//! Running a [`Dispatch`] on a core.

use std::cell::RefCell;
use std::convert::Infallible;
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use corewood_wire::Timestamp;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::dispatch::Dispatch;
use super::hub::Hub;
use super::orders::{Event, LineId, Order};
use crate::runtime;
use crate::services::machine::milliseconds;

/// In case the wall clock is set.
const SLEEP_MAX: Duration = Duration::from_secs(10);
const DELETION_RETRY_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Station {
    pub hub: Rc<Hub>,
    pub dispatch: RefCell<Dispatch>,
    /// Its queue is gone from the topology.
    pub deleted: Notify,
    /// Something has been done to it. Whatever else is done before its task next runs is taken up with that.
    stirred: Notify,
    advanced: Notify,
}

/// A station that takes orders. Dropping it closes all its lines.
pub(super) struct OpenStation(Rc<Station>);

impl Deref for OpenStation {
    type Target = Rc<Station>;

    fn deref(&self) -> &Rc<Station> {
        &self.0
    }
}

impl Drop for OpenStation {
    fn drop(&mut self) {
        let id = self.dispatch.borrow().queue.id;
        let stations = &self.hub.stations;
        if stations
            .borrow()
            .get(&id)
            .is_some_and(|it| Rc::ptr_eq(it, self))
        {
            stations.borrow_mut().remove(&id);
        }
        let farewell = match self.hub.has_ended(id) {
            true => Event::Deleted,
            false => Event::Closed,
        };
        self.dispatch.borrow_mut().end(&farewell);
        self.send_events();
    }
}

impl Station {
    pub(super) fn open(hub: &Rc<Hub>, dispatch: Dispatch) -> OpenStation {
        let id = dispatch.queue.id;
        let station = Rc::new(Self {
            hub: hub.clone(),
            dispatch: dispatch.into(),
            deleted: Notify::new(),
            stirred: Notify::new(),
            advanced: Notify::new(),
        });
        hub.stations.borrow_mut().insert(id, station.clone());
        OpenStation(station)
    }

    pub(super) fn obey(&self, line: LineId, order: Order) {
        self.change(|it| it.obey(line, order, runtime::now()));
    }

    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Dispatch) -> T) -> T {
        self.stirred.notify_one();
        change(&mut self.dispatch.borrow_mut())
    }

    fn send_events(&self) {
        let events = std::mem::take(&mut self.dispatch.borrow_mut().events);
        self.hub.send_events(events);
    }

    pub(super) fn advance(&self, now: Timestamp) -> Option<Timestamp> {
        let alarm = self.dispatch.borrow_mut().advance(now);
        self.send_events();
        self.advanced.notify_waiters();
        alarm
    }

    /// Waits until `look` finds something. Cancelling this loses nothing.
    pub(super) async fn until<T>(&self, mut look: impl FnMut(&mut Dispatch) -> Option<T>) -> T {
        loop {
            if let Some(found) = { look(&mut self.dispatch.borrow_mut()) } {
                return found;
            }
            self.advanced.notified().await;
        }
    }

    /// Ends when its queue has been deleted.
    pub(super) async fn run(&self) {
        tokio::select! {
            biased;
            () = self.deleted.notified() => {}
            never = self.keep_advancing() => match never {},
            never = Box::pin(self.keep_posting()) => match never {},
        }
    }

    async fn keep_advancing(&self) -> Infallible {
        while !self.dispatch.borrow().is_retired() {
            let now = runtime::now();
            match self.advance(now) {
                _ if self.dispatch.borrow().is_retired() => {}
                Some(alarm) => {
                    _ = timeout(
                        milliseconds(alarm.0.saturating_sub(now.0)).min(SLEEP_MAX),
                        self.stirred.notified(),
                    )
                    .await
                }
                None => self.stirred.notified().await,
            }
        }
        let id = self.dispatch.borrow().queue.id;
        loop {
            self.send_events();
            drop(Box::pin(self.hub.delete(vec![id])).await);
            sleep(DELETION_RETRY_WAIT).await;
        }
    }
}
