//! Turns on the helper threads that call `sendfile` for a core.
//!
//! The call blocks while it reads the disk, so the core never makes it. It does not block on the
//! socket, so no client can keep a turn.

use std::fmt;

use tokio::sync::{Semaphore, SemaphorePermit};

const TURNS: u32 = 16;

pub(crate) struct FileSenders {
    turns: Semaphore,
    is_disk_wanted: Box<dyn Fn() -> bool>,
}

impl FileSenders {
    /// A turn that is asked for while `is_disk_wanted` runs alone, so that fewer reads stand in
    /// the disk's queue before the next commit.
    pub(crate) fn giving_way(is_disk_wanted: impl Fn() -> bool + 'static) -> Self {
        Self {
            turns: Semaphore::new(TURNS as usize),
            is_disk_wanted: Box::new(is_disk_wanted),
        }
    }

    pub(super) async fn turn(&self) -> SemaphorePermit<'_> {
        let turns = if (self.is_disk_wanted)() { TURNS } else { 1 };
        let turn = self.turns.acquire_many(turns).await;
        turn.expect("it is never closed")
    }
}

impl Default for FileSenders {
    fn default() -> Self {
        Self::giving_way(|| false)
    }
}

impl fmt::Debug for FileSenders {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("FileSenders")
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn senders_go_one_at_a_time_while_the_disk_is_wanted() {
        for (is_wanted, expected) in [(false, 16), (true, 1)] {
            let senders = FileSenders::giving_way(move || is_wanted);
            let turns = std::iter::from_fn(|| senders.turn().now_or_never());
            assert_eq!(Vec::from_iter(turns).len(), expected);
        }
    }
}
