//! What the operator of a share group needs of its coordinator. Its offsets are not kept here.

use corewood_wire::kafka::ErrorCode;

use super::super::group::{Group, Phase};
use super::super::memory::{Claimant, TEAM_BYTES};
use super::super::writes::{Draft, Sequel};
use super::super::{Coordinator, Pending, Reply, World, at_once};

impl Group {
    pub(in super::super) fn is_shared(&self) -> bool {
        self.team.as_ref().is_some_and(|team| team.is_shared)
    }
}

impl Coordinator {
    /// Whether `id` is a share group without members.
    pub(crate) fn check_idle_share_group(&self, id: &str) -> Result<(), ErrorCode> {
        match self.groups.get(id).filter(|group| group.is_shared()) {
            None => Err(ErrorCode::GROUP_ID_NOT_FOUND),
            Some(group) if group.phase != Phase::Empty => Err(ErrorCode::NON_EMPTY_GROUP),
            Some(_) => Ok(()),
        }
    }

    /// As [`Self::check_idle_share_group`], but if there is no group of that name, one is stored.
    pub(crate) fn ensure_idle_share_group(
        &mut self,
        id: &str,
        world: World<'_>,
    ) -> Pending<Result<(), ErrorCode>> {
        if id.is_empty() {
            return at_once(Err(ErrorCode::INVALID_GROUP_ID));
        } else if self.groups.contains_key(id) || self.check_writable(id).is_err() {
            return at_once(self.check_writable(id).and(self.check_idle_share_group(id)));
        }
        self.with_group(id, world, |group, step| {
            if !step.claim(Claimant::Newcomer, TEAM_BYTES) {
                return at_once(Err(ErrorCode::GROUP_MAX_SIZE_REACHED));
            }
            let (reply, pending) = Reply::new();
            group.team.get_or_insert_default().is_shared = true;
            group.store_team(Draft::default(), [], Sequel::Founding(reply), step);
            pending
        })
    }
}
