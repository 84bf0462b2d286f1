//! **Half messages**, which are held until their producer commits them or rolls them back.
//!
//! One has a place that no clock reaches. To commit it is to cancel that and to hold the message for
//! now, on one page. So a crash leaves it undecided or committed, and it is released once.

use bytes::Bytes;
use corewood_wire::{Offset, Timestamp};
use serde::{Deserialize, Serialize};

use super::Message;
use super::runs::{self, Place, Reader};
use super::shelf::{Outlet, Shelf};
use crate::services::sides::{Outcome, SideLog};

const NEVER: Timestamp = Timestamp(1 << 60);

/// It is stored after its [`Message`], so its fields never change.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Half {
    /// The producers that may be asked about it, and may decide it.
    pub group: String,
    pub since: Timestamp,
    /// Nobody is asked before this.
    pub quiet_until: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Verdict {
    /// The offset that its producer was told.
    pub id: Offset,
    pub group: String,
    pub commits: bool,
}

impl Half {
    pub(crate) fn decode(bytes: &[u8]) -> (Message<'_>, Self) {
        postcard::from_bytes(bytes).expect("its page had our checksum and version")
    }
}

impl Place {
    /// All delayed messages come before this, and all halves after it.
    pub(crate) const BEFORE_HALVES: Self = Self::last_at(Timestamp(NEVER.0 - 1));

    pub(super) fn of_half(id: Offset) -> Self {
        Self { due: NEVER, id }
    }

    pub(super) fn is_half(self) -> bool {
        self > Self::BEFORE_HALVES
    }
}

impl<L: SideLog + Outlet> Shelf<L> {
    /// The message that `verdict` is about, if that is undecided and its group's.
    pub(super) async fn find_half(&self, verdict: &Verdict) -> Outcome<Option<Bytes>> {
        let place = Place::of_half(verdict.id);
        let fresh = self.inventory.borrow().fresh.get(&place).cloned();
        let message = match fresh {
            Some(message) => message,
            None => {
                let runs = self.inventory.borrow().runs.clone();
                let mut readers = Vec::from_iter(
                    runs.into_iter()
                        .map(|it| Reader::of_run(it, place.just_before())),
                );
                let met = runs::next(&mut readers, place, &self.notebook).await?;
                met.filter(|it| it.place == place)
                    .and_then(|it| Some(it.pending()?.1))
            }
        };
        Ok(message.filter(|it| Half::decode(it).1.group == verdict.group))
    }
}
