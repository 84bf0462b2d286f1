//! What one connection may do.

use std::cell::Cell;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::quotas::Tab;
use super::{Access, Rights, User};
use crate::cluster::policy::{Direction, Policy};

/// What quotas call a client while nobody has to log in.
const ANONYMOUS: &str = "ANONYMOUS";
/// However small its quota is.
const PAUSE_MAX: Duration = Duration::from_secs(10 * 60);

#[derive(Debug, thiserror::Error)]
#[error("its user has been deleted")]
pub(crate) struct Deleted;

pub(crate) struct Visitor {
    access: Arc<Access>,
    pub address: IpAddr,
    user: Option<User>,
    rights: Rights,
    /// The policy's version and the key of the client's name, at the last look.
    reviewed: Option<(u64, u64)>,
    tabs: [Option<Tab>; 2],

    paused_until: Cell<Option<Instant>>,
}

impl Visitor {
    /// It has no rights until it has been reviewed.
    pub(crate) fn new(access: Arc<Access>, address: IpAddr, user: Option<User>) -> Self {
        Self {
            rights: Rights::None,
            reviewed: None,
            tabs: [None, None],

            paused_until: Cell::new(None),
            address: address.to_canonical(),
            access,
            user,
        }
    }

    /// Whether it has yet to log in.
    pub(crate) fn is_stranger(&self) -> bool {
        self.user.is_none() && self.access.is_enabled()
    }

    pub(crate) fn log_in(&mut self, user: User) {
        if self.user.as_ref() != Some(&user) {
            (self.user, self.reviewed) = (Some(user), None);
        }
    }

    pub(crate) fn identity(&self) -> Option<User> {
        self.user.clone()
    }

    pub(crate) fn user(&self) -> &str {
        self.user.as_ref().map_or(ANONYMOUS, |it| it.name())
    }

    pub(crate) fn rights(&self) -> &Rights {
        &self.rights
    }

    /// Catches up with the policy, and with what the client calls itself. This comes before each request.
    pub(crate) fn review(&mut self, policy: &Policy, client: &str) -> Result<(), Deleted> {
        let (access, has_quotas) = (&self.access, !policy.quotas().is_empty());
        let present = (
            policy.version(),
            if has_quotas {
                access.tabs.key(client)
            } else {
                0
            },
        );
        if self.reviewed == Some(present) {
            return Ok(());
        }
        if let Some(User::ByPassword(name, since)) = &self.user {
            access
                .account(policy, name)
                .filter(|it| it.since == *since)
                .ok_or(Deleted)?;
        }
        self.rights = access.rights(policy, self.user.as_ref(), self.address);
        let find = |direction| {
            access
                .tabs
                .find(policy, (self.user(), client), direction, access.tabs.now())
        };
        self.tabs = match has_quotas && !self.is_stranger() {
            true => [Direction::Produce, Direction::Consume].map(find),
            false => [None, None],
        };
        self.reviewed = Some(present);
        Ok(())
    }

    /// In bytes a second.
    pub(crate) fn quota(&self, direction: Direction) -> Option<u64> {
        Some(self.tabs[direction as usize].as_ref()?.bytes_per_second)
    }

    /// No more than a second's worth, so that a consumer with a quota gets an even flow.
    pub(crate) fn within_quota(&self, bytes: usize) -> usize {
        self.quota(Direction::Consume)
            .map_or(bytes, |rate| bytes.min(rate as usize))
    }

    /// Gives how long the connection is then paused.
    pub(crate) fn charge(&self, direction: Direction, bytes: usize) -> Duration {
        let Some(tab) = &self.tabs[direction as usize] else {
            return Duration::ZERO;
        };
        tab.is_new.set(false);
        let pause = tab.charge(bytes, self.access.tabs.now()).min(PAUSE_MAX);
        self.paused_until
            .set((!pause.is_zero()).then(|| Instant::now() + pause));
        pause
    }

    /// A request is paid for after it has been served. So a connection's first has to wait for what
    /// earlier ones have left owing, or a client could send each on a new one.
    pub(crate) fn inherit_debt(&self, direction: Direction) -> Duration {
        match &self.tabs[direction as usize] {
            Some(tab) if tab.is_new.get() => self.charge(direction, 0),
            _ => Duration::ZERO,
        }
    }

    /// When the next request may be read, if that was ever put off.
    pub(crate) fn paused_until(&self) -> Option<Instant> {
        self.paused_until.get()
    }

    /// Completes when the next request may be read.
    pub(crate) async fn pause(&self) {
        if let Some(deadline) = self.paused_until.get() {
            Box::pin(tokio::time::sleep_until(deadline)).await;
            self.paused_until.set(None);
        }
    }
}
