//! Posting a queue's dead letters. A message is done with only once its letter is stored, so a failover
//! before that has it delivered again, and may give it another.

use std::cell::Cell;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use corewood_wire::message::Message;
use tokio::time::sleep;

use super::deaths::write_letter;
use super::orders::{Refusal, Slot, weight};
use super::patron::{News, Patron};
use super::station::Station;
use crate::cluster::topology::QueueId;
use crate::runtime::{self, Turn};

/// Of the letters that are on their way. There can always be one.
const POSTED_BYTES_MAX: usize = 1 << 20;
const RETRY_WAIT: Duration = Duration::from_millis(500);

/// The queues that have yet to take it each have a reference.
struct Letter {
    slot: Cell<Option<Slot>>,
    message: Message,
}

impl Station {
    pub(super) async fn keep_posting(&self) -> Infallible {
        let queue = self.dispatch.borrow().queue.clone();
        let patron = Patron::<(Rc<Letter>, QueueId)>::new(&self.hub);
        let post = |letter: &Rc<Letter>, to| {
            patron.publish([(to, None)], &letter.message, (letter.clone(), to))
        };
        let (mut routes, mut posted_bytes, mut turn) = (Vec::new(), 0, Turn::begin());
        loop {
            let mut done = Vec::new();
            tokio::select! {
                biased;
                news = patron.news() => {
                    let mut failed = Vec::new();
                    for item in news {
                        match item {
                            // A length limit is the word of whoever has declared that queue.
                            News::Published((letter, _), Ok(()) | Err(Refusal::TooLong)) => done.push(letter),
                            News::Published((letter, _), Err(Refusal::Unfit(cause))) => {
                                tracing::warn!(queue = ?queue.name, "a dead letter is refused, so its message is set aside until the queue is next loaded: {cause}");
                                letter.slot.set(None);
                                done.push(letter);
                            }
                            News::Published(delivery, Err(_)) => failed.push(delivery),
                            _ => {}
                        }
                    }
                    if !failed.is_empty() {
                        sleep(RETRY_WAIT).await;
                    }
                    failed.into_iter().for_each(|(letter, to)| post(&letter, to));
                }
                (slot, death, message) = self.until(|it| it.take_letter()), if posted_bytes < POSTED_BYTES_MAX => {
                    let topology = self.hub.partitions.catalog().topology.clone();
                    let message = write_letter((&message, death), &queue, (&topology, &self.hub.router), runtime::now(), &mut routes).await;
                    posted_bytes += weight(&message);
                    let letter = Rc::new(Letter { slot: slot.into(), message });
                    routes.iter().for_each(|route| post(&letter, route.queue));
                    done.push(letter);
                    // The next may have to be read first.
                    self.change(|_| {});
                }
            }
            for Letter { slot, message } in done.into_iter().filter_map(Rc::into_inner) {
                posted_bytes -= weight(&message);
                self.change(|it| slot.get().and_then(|slot| it.stock.finish(slot)));
            }
            turn.yield_if_over().await;
        }
    }
}
