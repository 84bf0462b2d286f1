//! Hearing from the stations, and replacing lines that have broken.

use tokio::time::{Instant, timeout_at};

use super::super::hub::Place;
use super::super::orders::{Ask, Delivery, Event, Refusal, weight};
use super::{
    Claim, Credit, Line, News, PATIENCE, Parcel, Patron, Pending, RETRY_WAITS, REVIEW_EVERY, Reply,
};
use crate::cluster::topology::QueueId;

impl<T> Line<T> {
    fn unpack(
        &mut self,
        queue: QueueId,
        line: u64,
        Delivery {
            slot,
            is_held,
            message,
            returns,
            is_redelivered,
        }: Delivery,
    ) -> Parcel {
        self.held_count += usize::from(is_held);
        Parcel {
            claim: is_held.then_some(Claim { queue, line, slot }),
            place: (slot.lane, slot.offset),
            message,
            returns,
            is_redelivered,
        }
    }
}

impl<T> Patron<T> {
    /// Waits for some. Cancelling this loses nothing.
    pub(crate) async fn news(&self) -> Vec<News<T>> {
        loop {
            for (queue, number, event) in self.tray.events.take() {
                self.take_event(queue, number, event);
            }
            let retry = self.resting.borrow().first().map(|it| it.0);
            let alarm = retry.into_iter().chain(self.next_review.get()).min();
            match alarm {
                Some(alarm) if alarm <= Instant::now() => self.keep_time(Instant::now()),
                _ if !self.news.borrow().is_empty() => return self.news.take(),
                Some(alarm) => _ = timeout_at(alarm, self.tray.filled.notified()).await,
                None => self.tray.filled.notified().await,
            }
        }
    }

    fn take_event(&self, queue: QueueId, number: u64, event: Event) {
        let lines = &mut *self.lines.borrow_mut();
        let Some(line) = lines.get_mut(&queue).filter(|it| it.is(number)) else {
            return;
        };
        match event {
            Event::Opened => {
                (line.is_open, line.retry_wait) = (true, RETRY_WAITS.0);
                line.pending
                    .retain(|_, it| !matches!(it.1, Pending::Ask(_, None)));
                for (&consumer, terms) in &line.consumers {
                    line.pending.insert(
                        self.ticket(),
                        (
                            Instant::now() + PATIENCE,
                            Pending::Ask(Ask::Subscribe(consumer, terms.clone()), None),
                        ),
                    );
                }
                line.pending
                    .iter()
                    .for_each(|(&ticket, it)| line.send(it.1.order(ticket)));
            }
            Event::Published(ticket, outcome) => {
                if let Some((_, Pending::Publish(.., receipt))) = line.pending.remove(&ticket) {
                    self.sign(receipt, outcome);
                }
            }
            Event::Answer(ticket, answer) => {
                let reply = answer.map(|it| {
                    (
                        it.counts,
                        it.delivery.map(|it| line.unpack(queue, number, it)),
                    )
                });
                if let Some((_, pending)) = line.pending.remove(&ticket) {
                    self.conclude((queue, line), pending, reply);
                }
            }
            Event::Delivery(consumer, delivery) => {
                let credit = Credit {
                    bytes: weight(&delivery.message),
                    line: number,
                    queue,
                };
                self.news.borrow_mut().push(News::Delivery(
                    consumer,
                    line.unpack(queue, number, delivery),
                    credit,
                ));
            }
            Event::Closed | Event::Deleted if self.hub.locate(queue) == Place::Deleted => {
                let mut line = lines.remove(&queue).expect("it was just seen");
                for (_, pending) in std::mem::take(&mut line.pending).into_values() {
                    self.conclude((queue, &mut line), pending, Err(Refusal::Gone));
                }
                self.news.borrow_mut().extend(
                    line.consumers
                        .into_keys()
                        .map(|it| News::Cancelled(it, queue)),
                );
            }
            Event::Closed => self.rest(queue, line),
            // Nothing is lost that another could take over. The line ends when this core has heard too.
            Event::Deleted => {
                line.is_open = false;
                self.rest(queue, line);
            }
            Event::Dry(consumer) => self.news.borrow_mut().push(News::Dry(consumer, queue)),
        }
    }

    /// A publish gets here only when it has failed.
    fn conclude(&self, (queue, line): (QueueId, &mut Line<T>), pending: Pending<T>, reply: Reply) {
        match pending {
            Pending::Publish(.., receipt) => _ = self.sign(receipt, reply.map(drop)),
            Pending::Ask(ask, Some(asker)) => {
                match (ask, &reply) {
                    (Ask::Subscribe(consumer, terms), Ok(_)) => {
                        _ = line.consumers.insert(consumer, terms)
                    }
                    (Ask::Subscribe(consumer, _), Err(_)) if asker.is_closed() => self
                        .news
                        .borrow_mut()
                        .push(News::Cancelled(consumer, queue)),
                    (Ask::Cancel(consumer), _) => _ = line.consumers.remove(&consumer),
                    _ => {}
                }
                drop(asker.send(reply));
            }
            Pending::Ask(Ask::Subscribe(consumer, _), None)
                if reply.as_ref().is_err_and(|it| *it != Refusal::Unreached) =>
            {
                self.news.borrow_mut().extend(
                    line.consumers
                        .remove(&consumer)
                        .map(|_| News::Cancelled(consumer, queue)),
                );
            }
            Pending::Ask(_, None) => {}
            Pending::Once(_, asker) => drop(asker.send(reply)),
        }
    }

    fn rest(&self, queue: QueueId, line: &mut Line<T>) {
        if line.is_open && !self.hub.has_ended(queue) {
            let is_lost = line.held_count > 0 || line.consumers.values().any(|it| it.pulls);
            self.news.borrow_mut().extend(is_lost.then_some(News::Lost));
            for (ticket, (deadline, pending)) in std::mem::take(&mut line.pending) {
                match pending {
                    Pending::Once(_, asker) => drop(asker.send(Err(Refusal::Interrupted))),
                    pending => _ = line.pending.insert(ticket, (deadline, pending)),
                }
            }
        }
        (line.wire, line.is_open, line.held_count) = (None, false, 0);
        self.resting
            .borrow_mut()
            .insert((Instant::now() + line.retry_wait, queue));
        line.retry_wait = (2 * line.retry_wait).min(RETRY_WAITS.1);
    }

    fn keep_time(&self, now: Instant) {
        let lines = &mut *self.lines.borrow_mut();
        let later = self
            .resting
            .borrow_mut()
            .split_off(&(now, QueueId(u128::MAX)));
        for (_, queue) in self.resting.replace(later) {
            if let Some(line) = lines.get_mut(&queue).filter(|it| it.wire.is_none()) {
                line.wire = Some(self.hub.connect(queue, self.hub.locate(queue), &self.tray));
            }
        }
        if self.next_review.get().is_some_and(|it| it <= now) {
            lines.retain(|&queue, line| self.review(queue, line, now));
            lines.shrink_to(2 * lines.len());
            self.next_review
                .set((!lines.is_empty()).then_some(now + REVIEW_EVERY));
        }
    }

    /// Gives whether the line is still needed.
    fn review(&self, queue: QueueId, line: &mut Line<T>, now: Instant) -> bool {
        while let Some(first) = line.pending.first_entry().filter(|it| it.get().0 <= now) {
            let (_, pending) = first.remove();
            self.conclude((queue, line), pending, Err(Refusal::Unreached));
        }
        // A leader that has been cut off or paused says nothing when another takes over.
        if line
            .wire
            .as_ref()
            .is_some_and(|it| it.place != self.hub.locate(queue))
        {
            self.rest(queue, line);
        }
        std::mem::take(&mut line.was_used)
            || line.held_count > 0
            || !line.pending.is_empty()
            || !line.consumers.is_empty()
    }
}
