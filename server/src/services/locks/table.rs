//! Who has one partition to itself, in each group. No I/O.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// Each change stores them all.
const GROUPS_MAX: usize = 1000;

/// The client in each group. This is what is stored.
pub(super) type Holders = BTreeMap<String, String>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Wish {
    /// For this client, which may have it already.
    Take(String),
    GiveUp(String),
    /// Whether anybody has it.
    Look,
}

#[derive(Debug)]
pub(super) struct Table {
    time: Duration,
    /// By group: the client, and until when.
    locks: BTreeMap<String, (String, Instant)>,
    has_changed: bool,
}

impl Table {
    /// Renewals are not stored, so each holder counts as having just made one.
    pub(super) fn restored(holders: Holders, time: Duration, now: Instant) -> Self {
        let locks = holders
            .into_iter()
            .map(|(group, client)| (group, (client, now + time)));
        Self {
            locks: locks.collect(),
            has_changed: false,
            time,
        }
    }

    pub(super) fn expire(&mut self, now: Instant) {
        let count = self.locks.len();
        self.locks.retain(|_, lock| now < lock.1);
        self.has_changed |= self.locks.len() < count;
    }

    /// The answer counts only once [`Self::take_change`] has been stored.
    pub(super) fn grant(&mut self, group: String, wish: Wish, now: Instant) -> bool {
        self.expire(now);
        let holder = self.locks.get(&group).map(|it| &it.0);
        match wish {
            Wish::Look => holder.is_some(),
            Wish::Take(client)
                if holder.map_or(self.locks.len() < GROUPS_MAX, |it| *it == client) =>
            {
                self.has_changed |= self
                    .locks
                    .insert(group, (client, now + self.time))
                    .is_none();
                true
            }
            Wish::GiveUp(client) if holder == Some(&client) => {
                self.locks.remove(&group);
                self.has_changed = true;
                true
            }
            _ => false,
        }
    }

    pub(super) fn take_change(&mut self) -> Option<Holders> {
        let holders = self
            .locks
            .iter()
            .map(|(group, lock)| (group.clone(), lock.0.clone()));
        std::mem::take(&mut self.has_changed).then(|| holders.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIME: Duration = Duration::from_secs(60);

    fn take(table: &mut Table, group: &str, client: &str, now: Instant) -> bool {
        table.grant(group.into(), Wish::Take(client.into()), now)
    }

    #[test]
    fn a_lock_lasts_while_it_is_renewed_and_a_renewal_stores_nothing() {
        let start = Instant::now();
        let table = &mut Table::restored(Holders::new(), TIME, start);
        assert!(take(table, "g", "a", start) && take(table, "h", "b", start + TIME / 2));
        assert_eq!(table.take_change().map(|it| it.len()), Some(2));
        assert!(take(table, "g", "a", start + TIME / 2));
        assert!(!take(table, "g", "b", start + TIME));
        assert!(!table.grant("g".into(), Wish::GiveUp("b".into()), start + TIME));
        assert_eq!(table.take_change(), None);
        assert!(take(table, "g", "b", start + 2 * TIME));
        assert_eq!(table.take_change(), Some([("g".into(), "b".into())].into()));
    }

    #[test]
    fn a_new_leader_gives_the_holder_its_whole_time() {
        let start = Instant::now();
        let table = &mut Table::restored([("g".into(), "a".into())].into(), TIME, start);
        assert!(!take(table, "g", "b", start + TIME / 2));
        assert!(table.grant("g".into(), Wish::GiveUp("a".into()), start + TIME / 2));
        assert!(!table.grant("g".into(), Wish::Look, start + TIME / 2));
        assert!(take(table, "g", "b", start + TIME / 2));
    }

    #[test]
    fn only_so_many_groups_get_one() {
        let now = Instant::now();
        let table = &mut Table::restored(Holders::new(), TIME, now);
        let granted = (0..=GROUPS_MAX).filter(|it| take(table, &it.to_string(), "a", now));
        assert_eq!(granted.count(), GROUPS_MAX);
        assert!(take(table, "0", "a", now));
    }
}
