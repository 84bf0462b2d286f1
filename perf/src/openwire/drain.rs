//! Consumers that share a queue, and check and ack what they are pushed.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use corewood_tools::Error::Timeout;
use tokio::sync::Notify;

use super::cli::Draining;
use super::fault::Fault;
use super::roll::Roll;
use super::session::{self, Session};
use crate::cli::Common;
use crate::error::Error;
use crate::meter::{Cost, Meter};
use crate::report::Totals;
use crate::{progress, target};

#[derive(Debug)]
struct Drain {
    roll: RefCell<Roll>,
    /// Wakes the consumers that wait for a message, when another has had the last.
    filled: Notify,
}

/// Takes the `expected` messages, which have to be all that the queue has.
pub async fn run(
    common: &Common,
    draining: Draining,
    expected: u64,
) -> Result<(Totals, Cost), Error> {
    let drain = Rc::new(Drain {
        roll: RefCell::new(Roll::new(expected)),
        filled: Notify::new(),
    });
    let mut consumers = Vec::new();
    for _ in 0..common.connections {
        let mut session = Session::open(common).await?;
        // That is written only once the clock runs.
        session.subscribe(draining.prefetch, false);
        consumers.push(drain.clone().consume(session));
    }

    let meter = Meter::start(&common.broker_pids)?;
    let work = target::drive_all(consumers);
    tokio::select! {
        outcome = progress::shown(common.quiet, || drain.totals(), work) => outcome?,
        () = drain.stall(draining.patience) => {}
    }
    let cost = meter.stop()?;

    drain.roll.borrow().check()?;
    if !session::is_queue_empty(common).await? {
        return Err(Fault::Surplus { expected }.into());
    }
    Ok((drain.totals(), cost))
}

impl Drain {
    fn totals(&self) -> Totals {
        self.roll.borrow().totals
    }

    fn is_full(&self) -> bool {
        self.roll.borrow().is_full()
    }

    /// Returns when messages are due, and none has come for `patience`.
    async fn stall(&self, patience: Duration) {
        loop {
            let before = self.totals();
            tokio::time::sleep(patience).await;
            if self.totals() == before && !self.is_full() {
                return;
            }
        }
    }

    async fn consume(self: Rc<Self>, mut session: Session) -> Result<(), Error> {
        loop {
            // The acks for all that one read has brought share one write.
            if !session.connection.has_frame() {
                session.connection.flush().await?;
            }
            if self.is_full() {
                self.filled.notify_waiters();
                return session.close().await;
            }
            let frame = tokio::select! {
                biased;
                () = self.filled.notified() => continue,
                frame = session.connection.receive() => match frame {
                    // The broker may be serving only the others.
                    Err(Timeout { .. }) => continue,
                    frame => frame?,
                },
            };
            if let Some(message) = session::dispatch(frame.decode()?).and_then(|it| it.message) {
                let body = message.content.unwrap_or_default();
                self.roll.borrow_mut().add(body)?;
                session.ack(message.id);
            }
        }
    }
}
