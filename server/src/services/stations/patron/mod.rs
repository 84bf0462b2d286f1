//! A client's end of its lines.
//!
//! When a station goes, the patron finds the next, brings its consumers there, and sends again what has no
//! answer, in the same order. What it held at the old one has gone back by then.

mod news;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::time::Duration;

use corewood_wire::message::Message;
use corewood_wire::{Offset, ProducerIdentity, Timestamp};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::commit::Work;
use super::hub::{Hub, Tray, Wire};
use super::orders::{Ask, ConsumerId, Counts, Order, Part, Refusal, Slot, Terms, Ticket, Verdict};
use crate::cluster::topology::QueueId;

/// How long anything waits for its answer.
const PATIENCE: Duration = Duration::from_secs(30);
/// Between two attempts to open a line: at first, and at most.
const RETRY_WAITS: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(50));
/// How often all lines are looked at. One that has nothing to do at two looks is closed.
const REVIEW_EVERY: Duration = Duration::from_secs(1);

/// The right to settle a message.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Claim {
    queue: QueueId,
    line: u64,
    slot: Slot,
}

/// For [`Patron::pass`], once a delivery has left memory.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Credit {
    queue: QueueId,
    line: u64,
    bytes: usize,
}

#[derive(Debug)]
pub(crate) struct Parcel {
    pub message: Message,
    /// `None` if it is done with already.
    pub claim: Option<Claim>,
    /// Tells it from all others of its queue.
    pub place: (u32, Offset),
    pub returns: u32,
    pub is_redelivered: bool,
}

#[derive(Debug)]
pub(crate) enum News<T> {
    /// Every queue has answered. One that has been deleted counts as having taken it.
    Published(T, Result<(), Refusal>),
    Delivery(ConsumerId, Parcel, Credit),
    /// Its queue has been deleted, or will no longer have it.
    Cancelled(ConsumerId, QueueId),
    /// A pull is over, and has not had all that it asked for.
    Dry(ConsumerId, QueueId),
    /// A station has gone, and with it claims or pulls of this patron.
    Lost,
}

type Reply = Result<(Counts, Option<Parcel>), Refusal>;

/// The queues that have yet to answer each have a reference.
struct Receipt<T> {
    token: T,
    outcome: RefCell<Result<(), Refusal>>,
}

enum Pending<T> {
    Publish(Message, Option<Timestamp>, Rc<Receipt<T>>),
    /// Nobody waits for one that brings a consumer to a new station.
    Ask(Ask, Option<oneshot::Sender<Reply>>),
    /// It would mean something else to another station, so it fails with its line.
    Once(Ask, oneshot::Sender<Reply>),
}

struct Line<T> {
    /// Absent between two attempts.
    wire: Option<Wire>,
    is_open: bool,
    retry_wait: Duration,
    pending: BTreeMap<Ticket, (Instant, Pending<T>)>,
    consumers: BTreeMap<ConsumerId, Terms>,
    held_count: usize,
    was_used: bool,
}

/// `T` stands for a message that is published, until that has its answer. Nothing is answered unless
/// [`Patron::news`] is being waited for. Dropping it gives back all that it holds.
pub(crate) struct Patron<T> {
    hub: Rc<Hub>,
    tray: Rc<Tray>,
    lines: RefCell<HashMap<QueueId, Line<T>>>,
    /// The lines without a wire, by when they are to get another.
    resting: RefCell<BTreeSet<(Instant, QueueId)>>,
    next_review: Cell<Option<Instant>>,
    news: RefCell<Vec<News<T>>>,
    tickets: Cell<Ticket>,
}

impl<T> Pending<T> {
    fn order(&self, ticket: Ticket) -> Order {
        match self {
            Self::Publish(message, due, _) => Order::Publish(ticket, message.clone(), *due),
            Self::Ask(ask, _) | Self::Once(ask, _) => Order::Ask(ticket, ask.clone()),
        }
    }
}

impl<T> Line<T> {
    fn send(&self, order: Order) {
        if let Some(wire) = self.wire.as_ref().filter(|_| self.is_open) {
            wire.send(order);
        }
    }

    fn is(&self, number: u64) -> bool {
        self.wire.as_ref().is_some_and(|it| it.number == number)
    }
}

impl<T> Patron<T> {
    pub(crate) fn new(hub: &Rc<Hub>) -> Self {
        Self {
            hub: hub.clone(),
            tray: Rc::default(),
            lines: RefCell::default(),
            resting: RefCell::default(),
            next_review: Cell::new(None),
            news: RefCell::default(),
            tickets: Cell::new(0),
        }
    }

    fn ticket(&self) -> Ticket {
        self.tickets.replace(self.tickets.get() + 1)
    }

    fn submit(&self, queue: QueueId, pending: Pending<T>) {
        let (lines, now) = (&mut *self.lines.borrow_mut(), Instant::now());
        let line = lines.entry(queue).or_insert_with(|| {
            self.next_review
                .set(self.next_review.get().or(Some(now + REVIEW_EVERY)));
            self.tray.filled.notify_one();
            let wire = Some(self.hub.connect(queue, self.hub.locate(queue), &self.tray));
            Line {
                is_open: false,
                retry_wait: RETRY_WAITS.0,
                pending: BTreeMap::new(),
                consumers: BTreeMap::new(),
                held_count: 0,
                was_used: true,
                wire,
            }
        });
        let ticket = self.ticket();
        line.send(pending.order(ticket));
        line.pending.insert(ticket, (now + PATIENCE, pending));
        line.was_used = true;
    }

    /// To each of `queues`, with when it is due there if it is delayed.
    pub(crate) fn publish(
        &self,
        queues: impl IntoIterator<Item = (QueueId, Option<Timestamp>)>,
        message: &Message,
        token: T,
    ) {
        let receipt = Rc::new(Receipt {
            outcome: RefCell::new(Ok(())),
            token,
        });
        for (queue, due) in queues {
            self.submit(
                queue,
                Pending::Publish(message.clone(), due, receipt.clone()),
            );
        }
        if self.sign(receipt, Ok(())) {
            self.tray.filled.notify_one();
        }
    }

    /// Gives whether that was the last answer.
    fn sign(&self, receipt: Rc<Receipt<T>>, outcome: Result<(), Refusal>) -> bool {
        // A length limit is the least of the reasons.
        if outcome.as_ref().is_err_and(|it| *it != Refusal::Gone)
            && matches!(*receipt.outcome.borrow(), Ok(()) | Err(Refusal::TooLong))
        {
            *receipt.outcome.borrow_mut() = outcome;
        }
        let news =
            Rc::into_inner(receipt).map(|it| News::Published(it.token, it.outcome.into_inner()));
        news.map(|it| self.news.borrow_mut().push(it)).is_some()
    }

    /// It is in line when this returns. The news that has come before its answer is given first. A consumer that is
    /// refused while nobody waits for that is [`News::Cancelled`].
    pub(crate) fn ask(&self, queue: QueueId, ask: Ask) -> impl Future<Output = Reply> + use<T> {
        if let (Ask::Cancel(consumer), Some(line)) = (&ask, self.lines.borrow_mut().get_mut(&queue))
        {
            line.consumers.remove(consumer);
        }
        let (reply, answer) = oneshot::channel();
        self.submit(queue, Pending::Ask(ask, Some(reply)));
        async { answer.await.unwrap_or(Err(Refusal::Unreached)) }
    }

    pub(super) fn hub(&self) -> &Hub {
        &self.hub
    }

    /// As [`Self::ask`], but of one station only.
    fn ask_once(&self, queue: QueueId, ask: Ask) -> impl Future<Output = Reply> + use<T> {
        let (reply, answer) = oneshot::channel();
        self.submit(queue, Pending::Once(ask, reply));
        async { answer.await.unwrap_or(Err(Refusal::Unreached)) }
    }

    /// Whether its station is still there, or its queue is no more.
    pub(crate) fn is_good(&self, claim: Claim) -> bool {
        self.lines
            .borrow()
            .get(&claim.queue)
            .is_some_and(|it| it.is(claim.line))
            || self.hub.has_ended(claim.queue)
    }

    pub(super) async fn prepare(
        &self,
        queue: QueueId,
        (id, producer): (&str, ProducerIdentity),
        (messages, claims): Work,
    ) -> Reply {
        claims
            .iter()
            .all(|it| self.is_good(*it))
            .then_some(())
            .ok_or(Refusal::Interrupted)?;
        if let Some(line) = self.lines.borrow_mut().get_mut(&queue) {
            line.held_count = line.held_count.saturating_sub(claims.len());
        }
        let part = Part {
            id: id.into(),
            accepted: claims.iter().map(|it| it.slot).collect(),
            producer,
            messages,
        };
        self.ask_once(queue, Ask::Prepare(part.into())).await
    }

    /// Waits until the verdicts are stored that have been passed on `claim` and since, or with none all that the
    /// present station has had.
    pub(crate) async fn sync(&self, queue: QueueId, claim: Option<Claim>) -> Result<(), Refusal> {
        claim
            .is_none_or(|it| self.is_good(it))
            .then_some(())
            .ok_or(Refusal::Interrupted)?;
        match self.ask_once(queue, Ask::Sync).await {
            Ok(_) | Err(Refusal::Gone) => Ok(()),
            Err(refusal) => Err(refusal),
        }
    }

    /// A claim on a station that has gone counts for nothing.
    pub(crate) fn settle(&self, claims: &[Claim], verdict: Verdict) {
        let lines = &mut *self.lines.borrow_mut();
        for run in claims.chunk_by(|left, right| left.line == right.line) {
            if let Some(line) = lines.get_mut(&run[0].queue).filter(|it| it.is(run[0].line)) {
                line.held_count -= run.len();
                line.send(Order::Settle(
                    run.iter().map(|it| it.slot).collect(),
                    verdict,
                ));
            }
        }
    }

    pub(crate) fn pass(&self, credits: &[Credit]) {
        let lines = self.lines.borrow();
        for run in credits.chunk_by(|left, right| left.line == right.line) {
            if let Some(line) = lines.get(&run[0].queue).filter(|it| it.is(run[0].line)) {
                line.send(Order::Passed(run.iter().map(|it| it.bytes).sum()));
            }
        }
    }

    pub(crate) fn set_prefetch(&self, queue: QueueId, consumer: ConsumerId, count: u32) {
        if let Some(line) = self.lines.borrow_mut().get_mut(&queue) {
            line.consumers
                .entry(consumer)
                .and_modify(|it| it.set_prefetch(count));
            // One that is still on its way may be sent again.
            for (_, pending) in line.pending.values_mut() {
                if let Pending::Ask(Ask::Subscribe(id, terms), _) = pending
                    && *id == consumer
                {
                    terms.set_prefetch(count);
                }
            }
            line.send(Order::Prefetch(consumer, count));
        }
    }
}

impl Claim {
    /// Whether the two are for one message, if perhaps for two deliveries of it.
    pub(crate) fn is_like(self, other: Self) -> bool {
        (self.queue, self.slot) == (other.queue, other.slot)
    }

    pub(crate) fn queue(self) -> QueueId {
        self.queue
    }
}

impl Credit {
    pub(crate) fn queue(self) -> QueueId {
        self.queue
    }
    pub(crate) fn bytes(self) -> usize {
        self.bytes
    }
}
