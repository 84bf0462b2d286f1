//! How cores talk. A service has one instance per core, and an instance reaches another by sending
//! it a closure. What one core sends to another runs there in the order it was sent.
//!
//! Closures gather in an outbox until the core's ready tasks have all run, so one wake-up of the
//! other core carries many. The channels have no limit of their own: every closure belongs to a
//! request or a fetch session, which holds a lease on the memory budget.

use std::cell::RefCell;
use std::mem;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Notify, oneshot};

/// One of the server's cores, counted from 0 whichever CPU it is on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CoreId(pub usize);

type Job<S> = Box<dyn FnOnce(&Rc<S>) + Send>;

/// Where the instances of service `S` can be reached from any thread.
pub(crate) struct Addresses<S>(Arc<[UnboundedSender<Vec<Job<S>>>]>);

pub(crate) struct Inbox<S>(UnboundedReceiver<Vec<Job<S>>>);

impl<S> Inbox<S> {
    /// Runs what is sent to `service`.
    pub(crate) async fn serve(mut self, service: Rc<S>) {
        while let Some(jobs) = self.0.recv().await {
            jobs.into_iter().for_each(|job| job(&service));
        }
    }
}

impl<S> Clone for Addresses<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: 'static> Addresses<S> {
    pub(crate) fn new(cores: usize) -> (Self, Vec<Inbox<S>>) {
        let channels = (0..cores).map(|_| unbounded_channel());
        let (senders, receivers): (Vec<_>, Vec<_>) = channels.unzip();
        let inboxes = receivers.into_iter().map(Inbox).collect();
        (Self(senders.into()), inboxes)
    }

    pub(crate) fn cores(&self) -> impl ExactSizeIterator<Item = CoreId> + use<S> {
        (0..self.0.len()).map(CoreId)
    }

    fn send(&self, core: CoreId, jobs: Vec<Job<S>>) {
        // A core stops only when the process is about to end.
        let _ = self.0[core.0].send(jobs);
    }

    /// Starts `work` on `core`. This is for rare events, and is not batched.
    pub(crate) fn call<T, F, W>(
        &self,
        core: CoreId,
        work: W,
    ) -> impl Future<Output = T> + use<S, T, F, W>
    where
        T: Send + 'static,
        F: Future<Output = T> + 'static,
        W: FnOnce(Rc<S>) -> F + Send + 'static,
    {
        let (done, answer) = oneshot::channel();
        let job = |service: &Rc<S>| {
            let work = work(service.clone());
            tokio::task::spawn_local(async { drop(done.send(work.await)) });
        };
        self.send(core, vec![Box::new(job)]);
        arrival(answer)
    }
}

/// Waits for an answer. One that can no longer come means that the process is ending.
async fn arrival<T>(answer: oneshot::Receiver<T>) -> T {
    match answer.await {
        Ok(answer) => answer,
        Err(_) => std::future::pending().await,
    }
}

/// Where an answer is awaited.
pub(crate) struct Reply<T> {
    core: CoreId,
    sender: oneshot::Sender<T>,
}

/// One instance's way to the others.
pub(crate) struct Post<S> {
    here: CoreId,
    addresses: Addresses<S>,
    outboxes: RefCell<Vec<Vec<Job<S>>>>,
    filled: Notify,
}

impl<S: 'static> Post<S> {
    pub(crate) fn new(here: CoreId, addresses: Addresses<S>) -> Self {
        Self {
            outboxes: RefCell::new(addresses.cores().map(|_| Vec::new()).collect()),
            filled: Notify::new(),
            addresses,
            here,
        }
    }

    pub(crate) fn here(&self) -> CoreId {
        self.here
    }

    pub(crate) fn cores(&self) -> impl Iterator<Item = CoreId> + use<S> {
        self.addresses.cores()
    }

    /// Moves mail in and out for `service`, which this belongs to.
    pub(crate) async fn run(&self, service: &Rc<S>, inbox: Inbox<S>) {
        let send = async {
            loop {
                self.filled.notified().await;
                for (core, outbox) in self.outboxes.borrow_mut().iter_mut().enumerate() {
                    if !outbox.is_empty() {
                        self.addresses.send(CoreId(core), mem::take(outbox));
                    }
                }
            }
        };
        tokio::join!(inbox.serve(service.clone()), send);
    }

    /// Runs `job` on `core`, which is another one.
    pub(crate) fn queue(&self, core: CoreId, job: Job<S>) {
        let outbox = &mut self.outboxes.borrow_mut()[core.0];
        if outbox.is_empty() {
            self.filled.notify_one();
        }
        outbox.push(job);
    }

    /// Runs `job` on `core`: at once, if that is this one.
    pub(crate) fn tell(
        &self,
        service: &Rc<S>,
        core: CoreId,
        job: impl FnOnce(&Rc<S>) + Send + 'static,
    ) {
        if core == self.here {
            job(service);
        } else {
            self.queue(core, Box::new(job));
        }
    }

    /// As [`Post::tell`], for a job that passes its [`Reply`] to [`Post::answer`] sooner or later.
    pub(crate) fn ask<T, J>(
        &self,
        service: &Rc<S>,
        core: CoreId,
        job: J,
    ) -> impl Future<Output = T> + use<S, T, J>
    where
        T: Send + 'static,
        J: FnOnce(&Rc<S>, Reply<T>) + Send + 'static,
    {
        let (sender, answer) = oneshot::channel();
        let reply = Reply {
            core: self.here,
            sender,
        };
        self.tell(service, core, |service| job(service, reply));
        arrival(answer)
    }

    /// The answer travels in the batch, and wakes its task from that task's own thread.
    pub(crate) fn answer<T: Send + 'static>(&self, Reply { core, sender }: Reply<T>, answer: T) {
        if core == self.here {
            drop(sender.send(answer));
        } else {
            self.queue(core, Box::new(|_| drop(sender.send(answer))));
        }
    }

    /// Sends each core its share of `items` before it returns. `job` answers each item of a share,
    /// and the future gives all answers in the order of the items.
    pub(crate) fn scatter<I, T, J>(
        &self,
        service: &Rc<S>,
        items: Vec<I>,
        core_of: fn(&I) -> CoreId,
        job: J,
    ) -> impl Future<Output = Vec<T>> + use<S, I, T, J>
    where
        I: Send + 'static,
        T: Send + 'static,
        J: FnOnce(&Rc<S>, Vec<I>, Reply<Vec<T>>) + Clone + Send + 'static,
    {
        let (shares, order) = divide(items, core_of);
        let ask = |(core, share)| {
            let job = job.clone();
            self.ask(service, core, |service, reply| job(service, share, reply))
        };
        let asked: Vec<_> = shares.into_iter().map(ask).collect();
        async move {
            let mut answers = Vec::with_capacity(asked.len());
            for share in asked {
                answers.push(share.await.into_iter());
            }
            if order.is_empty() {
                return answers.pop().map_or_else(Vec::new, Vec::from_iter);
            }
            let next = |share: usize| answers[share].next().expect("every item is answered");
            order.into_iter().map(next).collect()
        }
    }
}

/// Gives each core's items, and the share that each item went to unless there is only one.
fn divide<I>(items: Vec<I>, core_of: fn(&I) -> CoreId) -> (Vec<(CoreId, Vec<I>)>, Vec<usize>) {
    if let Some(core) = items.first().map(core_of)
        && items.iter().all(|item| core_of(item) == core)
    {
        return (vec![(core, items)], Vec::new());
    }
    let mut shares: Vec<(CoreId, Vec<I>)> = Vec::new();
    let mut order = Vec::with_capacity(items.len());
    for item in items {
        let core = core_of(&item);
        let known = shares.iter().position(|share| share.0 == core);
        order.push(known.unwrap_or(shares.len()));
        match known {
            Some(share) => shares[share].1.push(item),
            None => shares.push((core, vec![item])),
        }
    }
    (shares, order)
}

#[cfg(test)]
mod tests {
    use tokio::task::{LocalSet, spawn_local};

    use super::*;

    struct Echo(Post<Echo>);

    #[tokio::test]
    async fn scattered_items_are_answered_by_their_cores_and_in_their_order() {
        let test = async {
            let (addresses, inboxes) = Addresses::new(3);
            let start = |(core, inbox)| {
                let echo = Rc::new(Echo(Post::new(core, addresses.clone())));
                let service = echo.clone();
                spawn_local(async move { service.0.run(&service, inbox).await });
                echo
            };
            let services: Vec<_> = addresses.cores().zip(inboxes).map(start).collect();
            let first = &services[0];
            for items in [vec![], vec![4, 1], vec![5, 0, 2, 1, 3]] {
                let core_of = |item: &usize| CoreId(item % 3);
                let answers =
                    first
                        .0
                        .scatter(first, items.clone(), core_of, |echo, share, reply| {
                            let signed = share.into_iter().map(|item| (item, echo.0.here()));
                            echo.0.answer(reply, signed.collect());
                        });
                let expected = items.iter().map(|item| (*item, core_of(item)));
                assert_eq!(answers.await, Vec::from_iter(expected));
            }
        };
        LocalSet::new().run_until(test).await;
    }
}
