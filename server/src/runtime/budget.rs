//! One core's share of the memory budget, and backpressure when it is used up.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use tokio::sync::oneshot;

const SMALL_BYTES_MAX: usize = 64 << 10;
const MEDIUM_BYTES_MAX: usize = 2 << 20;

/// Which pool a request of that cost draws on.
pub(super) fn class_of(bytes: usize) -> usize {
    usize::from(bytes > SMALL_BYTES_MAX) + usize::from(bytes > MEDIUM_BYTES_MAX)
}
/// What the store holds for one producer of one partition.
const PRODUCER_BYTES: usize = 256;
/// And for one aborted transaction.
const ABORTED_BYTES: usize = 64;

/// How a core's share is divided. The parts add up to the whole.
#[derive(Debug, Clone, Copy)]
pub(crate) struct MemoryPlan {
    /// A thirty-second of the share.
    part: usize,
}

impl MemoryPlan {
    pub(crate) fn new(share_bytes: u64) -> Self {
        Self {
            part: (share_bytes / 32) as usize,
        }
    }

    pub(crate) fn store_bytes(self) -> usize {
        11 * self.part
    }

    /// In a cluster, this is taken from the store's.
    pub(crate) fn replication_bytes(self) -> usize {
        3 * self.part
    }

    /// With a listener for named queues, this is taken from the store's.
    pub(crate) fn stations_bytes(self) -> usize {
        3 * self.part
    }

    pub(crate) fn producers(self) -> usize {
        self.part / PRODUCER_BYTES
    }

    pub(crate) fn groups_bytes(self) -> usize {
        self.part
    }

    /// Half of a part. The other half is for the aborted transactions in the logs.
    pub(crate) fn transactions_bytes(self) -> usize {
        self.part / 2
    }

    pub(crate) fn aborted_transactions(self) -> usize {
        self.part / 2 / ABORTED_BYTES
    }

    /// Half of a part. The other half is for queues.
    pub(crate) fn held_bytes(self) -> usize {
        self.part / 2
    }

    pub(crate) fn queues_bytes(self) -> usize {
        self.part / 2
    }

    pub(crate) fn sessions_bytes(self) -> usize {
        self.part
    }

    /// For the keys of one compaction.
    pub(crate) fn compaction_bytes(self) -> usize {
        self.part
    }

    pub(crate) fn decompression_bytes(self) -> usize {
        4 * self.part
    }

    /// The pools of small, medium and large requests.
    fn request_pools(self) -> [usize; 3] {
        [
            2 * self.part - self.ahead_bytes(),
            2 * self.part,
            self.request_bytes_max(),
        ]
    }

    /// For what has been read of requests that have no lease yet.
    fn ahead_bytes(self) -> usize {
        self.part / 2
    }

    pub(crate) fn request_bytes_max(self) -> usize {
        4 * self.part
    }

    fn response_bytes(self) -> usize {
        3 * self.part
    }
}

/// The memory for a core's requests, responses and fetch sessions.
///
/// Requests draw on one of three pools by their size, so that a client which announces huge ones
/// and then falls silent keeps no ordinary request waiting.
#[derive(Debug)]
pub(crate) struct Budget {
    requests: [Rc<Pool>; 3],
    ahead: Rc<Pool>,
    responses: Rc<Pool>,
    sessions: Rc<Pool>,
}

/// How much of one part of the budget is taken.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Usage {
    pub part: &'static str,
    pub used_bytes: usize,
    pub limit_bytes: usize,
}

impl Budget {
    pub(crate) fn new(plan: MemoryPlan) -> Self {
        Self {
            requests: plan.request_pools().map(Pool::new),
            ahead: Pool::new(plan.ahead_bytes()),
            responses: Pool::new(plan.response_bytes()),
            sessions: Pool::new(plan.sessions_bytes()),
        }
    }

    /// What a request has to cost to be kept from the memory of ordinary ones.
    pub(crate) const LARGE_BYTES_MIN: usize = MEDIUM_BYTES_MAX + 1;

    /// For links between nodes: half for what comes in, whatever its size, and half for what goes out.
    pub(crate) fn even(bytes: usize) -> Self {
        let requests = Pool::new(bytes / 2);
        Self {
            requests: [(); 3].map(|()| requests.clone()),
            // There are few links.
            ahead: Pool::new(usize::MAX),
            responses: Pool::new(bytes / 2),
            sessions: Pool::new(0),
        }
    }

    /// Gives a lease for a request, or a place in line for one. What costs nothing does not wait: it may be
    /// the rest of a message whose lease those in line are waiting for.
    pub(super) fn request(&self, bytes: usize) -> Result<Lease, oneshot::Receiver<Lease>> {
        let pool = &self.requests[class_of(bytes)];
        match bytes {
            0 => Ok(pool.charge(0)),
            _ => pool.acquire(bytes.min(pool.capacity)),
        }
    }

    /// Waits for a lease on a request that comes in many frames.
    pub(crate) async fn reserve_request(&self, bytes: usize) -> Lease {
        match self.request(bytes) {
            Ok(lease) => lease,
            Err(place) => place.await.expect("the pool outlives us"),
        }
    }

    /// For one whose connection has another unfinished, and so must not wait in line. It may overdraw the
    /// pool of large ones by half, for which decompression's part stands idle.
    pub(crate) fn borrow_for_request(&self, bytes: usize) -> Option<Lease> {
        let pool = &self.requests[2];
        (pool.used.get() + bytes <= pool.capacity / 2 * 3).then(|| pool.charge(bytes))
    }

    pub(super) fn has_room_ahead(&self, bytes: usize) -> bool {
        self.ahead.fits(bytes)
    }

    pub(super) fn charge_ahead(&self, bytes: usize) -> Lease {
        self.ahead.charge(bytes)
    }

    pub(crate) fn usage(&self) -> [Usage; 6] {
        let [small, medium, large] = &self.requests;
        let pools = [
            ("small_requests", small),
            ("medium_requests", medium),
            ("large_requests", large),
            ("read_ahead", &self.ahead),
            ("responses", &self.responses),
            ("sessions", &self.sessions),
        ];
        pools.map(|(part, pool)| Usage {
            part,
            used_bytes: pool.used.get(),
            limit_bytes: pool.capacity,
        })
    }

    /// Waits until responses are within their budget. A response's size is known only once it has
    /// been made, so this comes before making it.
    pub(crate) async fn room_for_response(&self) {
        while let Err(place) = self.responses.acquire(0) {
            drop(place.await);
        }
    }

    /// For a response that takes a while to make, so that not too many are begun at once.
    pub(crate) async fn reserve_response(&self, bytes: usize) -> Lease {
        match self
            .responses
            .acquire(bytes.min(self.responses.capacity / 4))
        {
            Ok(lease) => lease,
            Err(place) => place.await.expect("the pool outlives us"),
        }
    }

    pub(crate) fn has_room_for_response(&self) -> bool {
        self.responses.fits(0)
    }

    pub(crate) fn charge_response(&self, bytes: usize) -> Lease {
        self.responses.charge(bytes)
    }

    /// Gives a lease for a fetch session if there is room. Nobody waits, since one can do without.
    pub(crate) fn session(&self, bytes: usize) -> Option<Lease> {
        let pool = &self.sessions;
        pool.fits(bytes).then(|| pool.charge(bytes))
    }

    /// As [`Self::session`], for what must leave half of that memory to others.
    pub(crate) fn spare_session(&self, bytes: usize) -> Option<Lease> {
        let mut lease = self.sessions.charge(0);
        lease.try_grow(bytes).then_some(lease)
    }

    /// Gives a lease for something that only saves work. It leaves half of the pool to responses.
    pub(crate) fn spare(&self, bytes: usize) -> Option<Lease> {
        let mut lease = self.responses.charge(0);
        lease.try_grow(bytes).then_some(lease)
    }

    /// How many bytes of records one response may take from the store's memory.
    pub(crate) fn shared_bytes_max(&self) -> usize {
        self.responses.capacity / 6
    }
}

#[derive(Debug)]
struct Pool {
    capacity: usize,
    used: Cell<usize>,
    /// First come, first served. A connection has one place at most.
    line: RefCell<VecDeque<(usize, oneshot::Sender<Lease>)>>,
}

/// Memory that counts as used until this is dropped.
#[derive(Debug)]
pub(crate) struct Lease {
    pool: Rc<Pool>,
    bytes: usize,
}

impl Pool {
    fn new(capacity: usize) -> Rc<Self> {
        Rc::new(Self {
            capacity,
            used: Cell::new(0),
            line: RefCell::default(),
        })
    }

    fn fits(&self, bytes: usize) -> bool {
        self.used.get() + bytes <= self.capacity
    }

    fn charge(self: &Rc<Self>, bytes: usize) -> Lease {
        self.used.set(self.used.get() + bytes);
        Lease {
            pool: self.clone(),
            bytes,
        }
    }

    fn acquire(self: &Rc<Self>, bytes: usize) -> Result<Lease, oneshot::Receiver<Lease>> {
        self.serve_line();
        let mut line = self.line.borrow_mut();
        if line.is_empty() && self.fits(bytes) {
            return Ok(self.charge(bytes));
        }
        let (grant, place) = oneshot::channel();
        line.push_back((bytes, grant));
        Err(place)
    }

    fn serve_line(self: &Rc<Self>) {
        let mut line = self.line.borrow_mut();
        while let Some((bytes, grant)) = line.front()
            && (grant.is_closed() || self.fits(*bytes))
        {
            let (bytes, grant) = line.pop_front().expect("it was just seen");
            if !grant.is_closed() {
                let granted = grant.send(self.charge(bytes));
                granted.expect("the receiver is on this thread, so it is still there");
            }
        }
    }
}

impl Lease {
    /// Takes more, but leaves half of the pool to those who have no choice.
    pub(super) fn try_grow(&mut self, bytes: usize) -> bool {
        let used = self.pool.used.get() + bytes;
        let granted = used <= self.pool.capacity / 2;
        if granted {
            self.pool.used.set(used);
            self.bytes += bytes;
        }
        granted
    }

    /// Comes to hold `bytes`, unless the pool has no room for the difference.
    pub(crate) fn try_resize(&mut self, bytes: usize) -> bool {
        let granted = bytes <= self.bytes || self.pool.fits(bytes - self.bytes);
        if granted {
            *self = self.pool.charge(bytes);
        }
        granted
    }

    /// Whether others are waiting for memory of this kind.
    pub(crate) fn is_wanted(&self) -> bool {
        !self.pool.line.borrow().is_empty()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.pool.used.set(self.pool.used.get() - self.bytes);
        self.pool.serve_line();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plan_adds_up() {
        let plan = MemoryPlan::new(64 << 20);
        let parts = [
            plan.store_bytes(),
            plan.producers() * PRODUCER_BYTES,
            plan.groups_bytes(),
            plan.transactions_bytes(),
            plan.aborted_transactions() * ABORTED_BYTES,
            plan.held_bytes(),
            plan.queues_bytes(),
            plan.sessions_bytes(),
            plan.compaction_bytes(),
            plan.decompression_bytes(),
            plan.request_pools().iter().sum(),
            plan.ahead_bytes(),
            plan.response_bytes(),
        ];
        assert_eq!(parts.iter().sum::<usize>(), 64 << 20);
    }

    #[test]
    fn the_line_is_served_in_order_and_skips_those_who_left() {
        let pool = Pool::new(10);
        let held = pool.acquire(8).unwrap();
        assert!(!held.is_wanted());
        let left = pool.acquire(9).unwrap_err();
        let mut large = pool.acquire(9).unwrap_err();
        let mut small = pool.acquire(2).unwrap_err();
        assert!(held.is_wanted());

        drop((left, held));
        let granted = large.try_recv().unwrap();
        assert!(small.try_recv().is_err());
        drop(granted);
        assert_eq!(small.try_recv().unwrap().bytes, 2);
    }

    #[test]
    fn sessions_share_their_part_and_no_more() {
        let plan = MemoryPlan::new(64 << 20);
        let (budget, all) = (Budget::new(plan), plan.sessions_bytes());
        let mut first = budget.session(10).unwrap();
        assert!(!first.try_resize(all + 1) && first.try_resize(all));
        assert!(budget.session(1).is_none());
        assert!(first.try_resize(all - 1));
        assert!(budget.session(1).is_some() && budget.session(2).is_none());
    }

    #[test]
    fn a_request_that_costs_nothing_passes_the_line() {
        let budget = Budget::new(MemoryPlan::new(64 << 20));
        let all = Vec::from_iter((0..64).map(|_| budget.request(SMALL_BYTES_MAX)));
        assert!(all[63].is_err() && budget.request(1).is_err());
        assert!(budget.request(0).is_ok());
    }

    #[test]
    fn large_requests_do_not_hold_up_smaller_ones() {
        let plan = MemoryPlan::new(64 << 20);
        let budget = Budget::new(plan);
        let _large = budget.request(usize::MAX).unwrap();
        assert!(budget.request(MEDIUM_BYTES_MAX + 1).is_err());
        assert!(budget.request(MEDIUM_BYTES_MAX).is_ok());
    }
}
