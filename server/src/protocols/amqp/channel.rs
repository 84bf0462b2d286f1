//! What lasts as long as a channel. No I/O.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use corewood_wire::amqp::Method;

use super::exception::{Exception, Outcome};
use super::handlers::{Incoming, Transaction};
use crate::cluster::topology::QueueId;
use crate::runtime::Lease;
use crate::services::stations::{Claim, ConsumerId, Credit, Parcel};

/// Which publishes have yet to be confirmed.
#[derive(Debug, Default)]
pub(super) struct Confirms {
    count: u64,
    unanswered: BTreeSet<u64>,
    /// Those that are stored, and that the client has not been told of.
    stored: Vec<u64>,
}

impl Confirms {
    pub(super) fn begin(&mut self) -> u64 {
        self.count += 1;
        self.unanswered.insert(self.count);
        self.count
    }

    /// The caller tells of a failure at once, so that no ack for many covers it.
    pub(super) fn conclude(&mut self, number: u64, is_stored: bool) {
        self.unanswered.remove(&number);
        self.stored.extend(is_stored.then_some(number));
    }

    /// One for all before the first that has no answer yet, and one each for the rest.
    pub(super) fn take_acks(&mut self) -> impl Iterator<Item = Method<'static>> + use<> {
        let mut stored = std::mem::take(&mut self.stored);
        stored.sort_unstable();
        let count =
            stored.partition_point(|it| self.unanswered.first().is_none_or(|first| it < first));
        let covered = count.saturating_sub(1);
        stored
            .into_iter()
            .enumerate()
            .skip(covered)
            .map(move |(index, tag)| Method::BasicAck {
                multiple: index == covered && count > 1,
                tag,
            })
    }
}

pub(super) enum Mode {
    Plain,
    Confirm(Confirms),
    Transaction(Transaction),
}

pub(super) struct Channel {
    /// Tells it from others that have had its number.
    pub serial: u64,
    /// The server has closed it, and the client has not answered yet.
    pub is_closing: bool,
    pub mode: Mode,
    pub incoming: Option<Incoming>,
    /// For each new consumer, and for all together. 0 is no limit.
    pub prefetch: u16,
    pub shared_prefetch: u16,
    pub consumers: BTreeMap<Arc<str>, ConsumerId>,
    /// Deliveries that wait for `consume-ok` or for the shared prefetch count.
    pub held_back: VecDeque<(ConsumerId, Parcel, Credit)>,
    /// By their delivery tags. The stations count their memory.
    pub unacked: BTreeMap<u64, Claim>,
    tag_count: u64,
    /// The queues that may have verdicts of this channel which are not stored yet.
    /// Each is with the claim of its latest, unless that needed none.
    pub unsynced: BTreeMap<QueueId, Option<Claim>>,
    /// What an empty name stands for.
    pub last_queue: Option<Arc<str>>,
    /// The one for direct replies.
    pub reply_queue: Option<Arc<str>>,
    _lease: Lease,
}

impl Channel {
    pub(super) fn new(serial: u64, lease: Lease) -> Self {
        Self {
            is_closing: false,
            mode: Mode::Plain,
            incoming: None,
            prefetch: 0,
            shared_prefetch: 0,
            consumers: BTreeMap::new(),
            held_back: VecDeque::new(),
            unacked: BTreeMap::new(),
            tag_count: 0,
            unsynced: BTreeMap::new(),
            last_queue: None,
            reply_queue: None,
            _lease: lease,
            serial,
        }
    }

    /// What a station is to hold a consumer to, if that has this prefetch count of its own.
    pub(super) fn limit(&self, own: u16) -> u32 {
        [own, self.shared_prefetch]
            .into_iter()
            .filter(|it| *it > 0)
            .min()
            .unwrap_or(0)
            .into()
    }

    pub(super) fn has_room(&self) -> bool {
        self.shared_prefetch == 0 || self.unacked.len() < self.shared_prefetch.into()
    }

    /// Gives the tag of a new delivery.
    pub(super) fn tag(&mut self, claim: Option<Claim>) -> u64 {
        self.tag_count += 1;
        self.unacked.extend(claim.map(|it| (self.tag_count, it)));
        self.tag_count
    }

    /// The deliveries that an ack or a nack names. With `multiple`, the tag 0 stands for all.
    pub(super) fn take_unacked(&mut self, tag: u64, multiple: bool) -> Outcome<Vec<(u64, Claim)>> {
        match (tag, multiple) {
            (0, true) => Ok(std::mem::take(&mut self.unacked).into_iter().collect()),
            _ if !self.unacked.contains_key(&tag) => Err(Exception::precondition(format!(
                "unknown delivery tag {tag}"
            ))),
            (_, true) => Ok(std::iter::from_fn(|| {
                Some(
                    self.unacked
                        .first_entry()
                        .filter(|it| *it.key() <= tag)?
                        .remove_entry(),
                )
            })
            .collect()),
            (_, false) => Ok(self.unacked.remove_entry(&tag).into_iter().collect()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_ack_covers_a_message_that_has_no_answer() {
        let mut confirms = Confirms::default();
        (0..6).for_each(|_| _ = confirms.begin());
        [5, 2, 1, 6]
            .into_iter()
            .for_each(|it| confirms.conclude(it, true));
        let ack = |tag, multiple| Method::BasicAck { tag, multiple };
        assert_eq!(
            Vec::from_iter(confirms.take_acks()),
            [ack(2, true), ack(5, false), ack(6, false)]
        );
        confirms.conclude(4, true);
        assert_eq!(Vec::from_iter(confirms.take_acks()), [ack(4, false)]);
        assert_eq!(confirms.take_acks().count(), 0);
    }
}
