//! The requests of one connection. Each goes when it is due and the window has room for it.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use bytes::Bytes;
use corewood_tools::{Acks, Connection, Pending, Receiver, Sender, Topic};
use corewood_wire::kafka::produce::ProduceRequest;
use tokio::sync::{Semaphore, mpsc};

use super::journeys::Journeys;
use super::ledger::{Ledger, answers};
use super::rotation::Rotation;
use super::schedule::{Alarm, Schedule};
use crate::error::Error;
use crate::limit::Limit;
use crate::target::PATIENCE;

/// What the connections of a run share.
#[derive(Debug)]
pub struct Run {
    pub topic: Topic,
    pub batch: Bytes,
    pub acks: Acks,
    pub in_flight: usize,
    pub limit: Rc<Limit>,
    pub ledger: RefCell<Ledger>,
    /// If there are consumers on the tail.
    pub journeys: Option<Rc<RefCell<Journeys>>>,
}

/// Without one, a request is due as soon as the window has room.
pub type Pace = Option<(Schedule, Alarm)>;

struct Unanswered {
    pending: Pending<ProduceRequest>,
    partitions: usize,
    /// Latency counts from here, so it includes any wait for room in the socket.
    due: Instant,
}

impl Run {
    /// Writes until the limit is reached, and waits for the last answer.
    pub async fn drive(
        self: Rc<Self>,
        connection: Connection,
        rotation: Rotation,
        pace: Pace,
    ) -> Result<(), Error> {
        if self.acks == Acks::None {
            return self.send_unacknowledged(connection, rotation, pace).await;
        }
        // Were the directions to take turns, a long write would add to the latency of every answer
        // that came in during it.
        let (mut sender, mut receiver) = connection.split();
        let window = Semaphore::new(self.in_flight);
        let (sent, unanswered) = mpsc::unbounded_channel();
        tokio::try_join!(
            biased;
            self.receive(&mut receiver, &window, unanswered),
            self.send(&mut sender, rotation, pace, &window, sent),
        )?;
        Ok(())
    }

    async fn send(
        &self,
        sender: &mut Sender,
        mut rotation: Rotation,
        mut pace: Pace,
        window: &Semaphore,
        sent: mpsc::UnboundedSender<Unanswered>,
    ) -> Result<(), Error> {
        loop {
            // All the requests that the window has room for share one system call.
            if window.available_permits() == 0 || pace.is_some() {
                sender.flush().await?;
            }
            let slot = window.acquire().await;
            slot.expect("the window is never closed").forget();
            let Some(due) = self.next_turn(&mut pace).await? else {
                return Ok(sender.flush().await?);
            };
            let unanswered = Unanswered {
                pending: sender.enqueue(&self.request(rotation.next_request()))?,
                partitions: rotation.per_request(),
                due,
            };
            let queued = sent.send(unanswered);
            queued.expect("the receiving side ends only after this one");
        }
    }

    async fn receive(
        &self,
        receiver: &mut Receiver,
        window: &Semaphore,
        mut unanswered: mpsc::UnboundedReceiver<Unanswered>,
    ) -> Result<(), Error> {
        while let Some(request) = unanswered.recv().await {
            let response = receiver.receive(request.pending).await?;
            let latency = request.due.elapsed();
            let mut ledger = self.ledger.borrow_mut();
            ledger.acknowledged(&response, request.partitions, latency)?;
            if let Some(journeys) = &self.journeys {
                for answer in answers(&response) {
                    let place = (answer.index, answer.base_offset);
                    journeys.borrow_mut().acknowledged(place, request.due);
                }
            }
            window.add_permits(1);
        }
        Ok(())
    }

    /// With no answers to wait for, only the socket's buffers pace the loop.
    async fn send_unacknowledged(
        &self,
        mut connection: Connection,
        mut rotation: Rotation,
        mut pace: Pace,
    ) -> Result<(), Error> {
        while self.next_turn(&mut pace).await?.is_some() {
            let partitions = rotation.next_request();
            let _never_answered = connection.send(&self.request(partitions.clone())).await?;
            self.ledger.borrow_mut().sent(partitions)?;
        }
        // A broker takes a connection's requests in order, so one round trip keeps the clock
        // running until it has read all that was still in those buffers.
        Ok(connection.negotiate().await?)
    }

    /// Waits until the next request is due, and gives that time unless the run is over by then.
    async fn next_turn(&self, pace: &mut Pace) -> Result<Option<Instant>, Error> {
        let Some((schedule, alarm)) = pace else {
            return Ok(Some(Instant::now()).filter(|&now| !self.limit.is_reached(now)));
        };
        let due = schedule.next_due();
        if !self.limit.is_reached(due) {
            alarm.sleep_until(due).await.map_err(Error::Runtime)?;
        }
        // A broker that cannot keep up must not make the run longer than it was asked to be.
        let is_over = self.limit.is_reached(due.max(Instant::now()));
        Ok((!is_over).then_some(due))
    }

    /// Builds a request, and charges it to the limit.
    fn request(&self, partitions: impl Iterator<Item = i32>) -> ProduceRequest {
        let batches = partitions.map(|partition| {
            self.limit.spend(self.batch.len() as u64);
            (partition, self.batch.clone())
        });
        // The broker gets less time than we wait, so that its own verdict arrives first.
        self.topic.produce_request(batches, self.acks, PATIENCE / 2)
    }
}
