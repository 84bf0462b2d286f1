//! Keeping the requests about one thing in their order, while others overtake them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use tokio::sync::Mutex;

pub(in super::super) struct Lanes<K>(RefCell<BTreeMap<K, Rc<Mutex<()>>>>);

impl<K: Ord + Clone> Lanes<K> {
    pub(in super::super) fn new() -> Self {
        Self(RefCell::default())
    }

    /// Runs `work` after all with the same `key` that were first polled before it.
    pub(super) async fn in_turn<T>(&self, key: K, work: impl Future<Output = T>) -> T {
        let lane = self.0.borrow_mut().entry(key.clone()).or_default().clone();
        let _turn = lane.lock().await;
        let outcome = work.await;
        if Rc::strong_count(&lane) == 2 {
            self.0.borrow_mut().remove(&key);
        }
        outcome
    }
}
