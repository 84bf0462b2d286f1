//! Byte rates. A client runs up a **tab**, which time pays off, and waits while that is too high.
//!
//! A tab is one atomic number for all the connections that it is for, on whichever cores. A client
//! without a quota touches nothing that is shared.

use std::cell::Cell;
use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::cluster::policy::{Direction, Payer, Policy, Who};

/// What a client may owe without waiting.
const BURST: Duration = Duration::from_secs(1);

/// All of a node's. It is looked into when a connection, a client's name or the policy is new.
#[derive(Debug)]
pub(super) struct Tabs {
    epoch: Instant,
    hasher: RandomState,
    paid_at: Mutex<HashMap<u64, Arc<AtomicU64>>>,
}

#[derive(Debug)]
pub(super) struct Tab {
    pub bytes_per_second: u64,
    /// This connection has yet to be charged.
    pub is_new: Cell<bool>,
    /// In microseconds, counted as by [`Tabs::now`].
    paid_at: Arc<AtomicU64>,
}

/// The quota that applies: one for the user goes before one for the client, and a name before a default.
fn quota_of(
    policy: &Policy,
    user: &str,
    client: &str,
    direction: Direction,
) -> Option<(Payer, u64)> {
    let choices = |name: &str| [Who::Named(name.into()), Who::Each, Who::Together];
    let payers = choices(user).into_iter().flat_map(|user| {
        choices(client).map(|client| Payer {
            user: user.clone(),
            client,
        })
    });
    payers
        .map(|it| (it, direction))
        .find_map(|key| policy.quotas().get(&key).map(|&rate| (key.0, rate)))
}

fn micros(time: Duration) -> u64 {
    time.as_micros().try_into().unwrap_or(u64::MAX)
}

impl Tabs {
    pub(super) fn new() -> Self {
        Self {
            epoch: Instant::now(),
            hasher: RandomState::new(),
            paid_at: Mutex::default(),
        }
    }

    pub(super) fn now(&self) -> Duration {
        self.epoch.elapsed()
    }

    /// Stands for something that may be long, such as a client's name.
    pub(super) fn key(&self, thing: impl Hash) -> u64 {
        self.hasher.hash_one(thing)
    }

    pub(super) fn find(
        &self,
        policy: &Policy,
        (user, client): (&str, &str),
        direction: Direction,
        now: Duration,
    ) -> Option<Tab> {
        let (payer, bytes_per_second) = quota_of(policy, user, client, direction)?;
        let names = [(payer.user, user), (payer.client, client)];
        let key = self.key((
            names.map(|(who, name)| (who != Who::Together).then_some(name)),
            direction,
            bytes_per_second,
        ));
        let all = &mut *self.paid_at.lock().expect("a panic ends the process");
        if all.len() == all.capacity() {
            // One that is owed stays, so that connecting again gains nothing.
            all.retain(|_, it| {
                Arc::strong_count(it) > 1 || it.load(Ordering::Relaxed) > micros(now)
            });
            all.reserve(all.len());
        }
        let paid_at = all.entry(key).or_default().clone();
        Some(Tab {
            is_new: Cell::new(true),
            bytes_per_second,
            paid_at,
        })
    }
}

impl Tab {
    /// Gives how long the client then has to wait.
    pub(super) fn charge(&self, bytes: usize, now: Duration) -> Duration {
        let cost = (bytes as u64 * 1_000_000).div_ceil(self.bytes_per_second);
        let add = |paid_at: u64| paid_at.max(micros(now)).saturating_add(cost);
        let (Ok(before) | Err(before)) =
            self.paid_at
                .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |it| Some(add(it)));
        Duration::from_micros(add(before)).saturating_sub(now + BURST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::policy::PolicyEdit;

    fn policy(quotas: &[(Who, Who, u64)]) -> Policy {
        let set = |(user, client, rate): (Who, Who, u64)| {
            PolicyEdit::SetQuota(Payer { user, client }, Direction::Produce, Some(rate))
        };
        let mut policy = Policy::default();
        policy.edit(quotas.iter().cloned().map(set).collect());
        policy
    }

    #[test]
    fn the_closest_quota_applies() {
        let (user, client) = (Who::Named("u".into()), Who::Named("c".into()));
        let order = [
            (user.clone(), client.clone(), 1),
            (user.clone(), Who::Each, 2),
            (user, Who::Together, 3),
            (Who::Each, client.clone(), 4),
            (Who::Each, Who::Each, 5),
            (Who::Each, Who::Together, 6),
            (Who::Together, client, 7),
            (Who::Together, Who::Each, 8),
        ];
        for first in 0..=order.len() {
            let found = quota_of(&policy(&order[first..]), "u", "c", Direction::Produce);
            assert_eq!(found.map(|it| it.1), order.get(first).map(|it| it.2));
        }
    }

    #[test]
    fn a_debt_is_shared_and_outlasts_its_connections() {
        let (tabs, policy) = (Tabs::new(), policy(&[(Who::Each, Who::Together, 1000)]));
        let charge = |names, bytes, seconds| {
            let now = Duration::from_secs(seconds);
            let tab = tabs.find(&policy, names, Direction::Produce, now).unwrap();
            tab.charge(bytes, now).as_millis()
        };
        assert_eq!(charge(("u", "one"), 1000, 10), 0);
        assert_eq!(charge(("u", "other"), 2500, 10), 2500);
        for number in 0..1000 {
            let (name, now) = (number.to_string(), Duration::from_secs(10));
            assert!(
                tabs.find(&policy, (&name, ""), Direction::Produce, now)
                    .is_some()
            );
        }
        assert!(tabs.paid_at.lock().unwrap().len() < 10);
        assert_eq!(charge(("u", "one"), 0, 11), 1500);
        // A long rest earns no more than the burst.
        assert_eq!(charge(("u", "one"), 1500, 1000), 500);
    }
}
