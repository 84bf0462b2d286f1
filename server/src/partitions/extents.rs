//! How much there is of logs, for those who watch the server.

use std::rc::Rc;

use corewood_storage::LogId;
use corewood_wire::Offset;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_local;

use super::{Partitions, Target};
use crate::runtime::Turn;

/// It goes between nodes, so its fields never change.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub start: Offset,
    /// The high watermark.
    pub end: Offset,
    pub bytes: u64,
}

impl Partitions {
    /// For each of `targets`, unless this node does not lead it or it is offline.
    pub(crate) async fn extents(self: &Rc<Self>, targets: Vec<Target>) -> Vec<Option<Extent>> {
        let answer = |owner: &Rc<Self>, share: Vec<Target>, reply| {
            let owner = owner.clone();
            spawn_local(async move {
                let (mut extents, mut turn) = (Vec::with_capacity(share.len()), Turn::begin());
                for target in share {
                    extents.push(owner.extent(target.log));
                    turn.yield_if_over().await;
                }
                owner.post.answer(reply, extents);
            });
        };
        self.post.scatter(self, targets, |it| it.core, answer).await
    }

    fn extent(&self, log: LogId) -> Option<Extent> {
        let (bounds, bytes) = (self.bounds(log).ok()?, self.store.size(log).ok()?);
        Some(Extent {
            start: bounds.start,
            end: bounds.end,
            bytes,
        })
    }

    /// The bytes in this core's segments, and how many of its logs are offline.
    pub(crate) async fn holdings(&self) -> (u64, usize) {
        let (mut bytes, mut offline, mut turn) = (0, 0, Turn::begin());
        for log in self.own_logs() {
            match self.store.size(log) {
                Ok(size) => bytes += size,
                Err(corewood_storage::LogError::Unknown) => {}
                Err(_) => offline += 1,
            }
            turn.yield_if_over().await;
        }
        (bytes, offline)
    }
}
