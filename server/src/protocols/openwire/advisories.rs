//! Telling a client which temporary destinations there are. It refuses to send to any other.
//!
//! While they are few it is told of all, within a tick and before its next message, which may name one. It is
//! always told of one that a message for it names for replies, or that it makes a producer for, so the work need
//! not grow with their number times that of the clients.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use corewood_wire::openwire::{DestinationInfo, Message, MessageId, ProducerId};

use super::connection::{Numbers, Session};
use super::messages::destination;
use crate::cluster::topology::{Queue, QueueId};
use crate::protocols::jms::{Address, Kind};

const TOPICS: [&str; 2] = ["ActiveMQ.Advisory.TempQueue", "ActiveMQ.Advisory.TempTopic"];
const FEW: usize = 256;

#[derive(Default)]
pub(super) struct Advisories {
    consumer: Option<Numbers>,
    /// Those that it has been told of, and that are there as far as it knows.
    told: BTreeMap<QueueId, Arc<Queue>>,
    /// That of the topology when it was last told of all.
    version: u64,
    count: i64,
}

impl Advisories {
    pub(super) fn end_within(&mut self, closed: &RangeInclusive<Numbers>) {
        if self.consumer.take_if(|it| closed.contains(it)).is_some() {
            self.told.clear();
        }
    }
}

impl Session<'_> {
    /// Gives whether the consumer that has `numbers` is the connection's own for this.
    pub(super) fn subscribe_to_advisories(&self, from: &Address<'_>, numbers: Numbers) -> bool {
        let is_own = from.kind == Kind::Topic
            && from
                .name
                .split(',')
                .all(|it| TOPICS.contains(&it.trim_start_matches(Kind::Topic.scheme())));
        if !is_own || self.advisories.borrow().consumer.is_some() {
            return false;
        }
        self.advisories.borrow_mut().consumer = Some(numbers);
        self.announce_all();
        true
    }

    pub(super) fn follow_topology(&self) {
        self.client.follow_topology();
        if self.client.outbox.has_room() {
            self.announce_changes();
        }
    }

    pub(super) fn announce_changes(&self) {
        let version = self.client.broker.partitions.catalog().topology.version();
        if self.advisories.borrow().version != version {
            self.announce_all();
        }
    }

    fn announce_all(&self) {
        let (advisories, topology) = (
            &mut *self.advisories.borrow_mut(),
            &self.client.broker.partitions.catalog().topology.clone(),
        );
        advisories.version = topology.version();
        if advisories.consumer.is_some() {
            for (id, queue) in std::mem::take(&mut advisories.told) {
                match topology.queue(id) {
                    Some(_) => _ = advisories.told.insert(id, queue),
                    // One that a client has made again after a failover is no news.
                    None if self.client.queue(&queue.name).is_some() => {}
                    None => self.advise(advisories, &queue, true),
                }
            }
            self.client
                .temporary_destinations(FEW)
                .into_iter()
                .for_each(|it| self.tell(advisories, it));
        }
    }

    pub(super) fn announce(&self, address: &Address<'_>) {
        if let Some(queue) = address
            .kind
            .is_temporary()
            .then(|| self.client.queue(&address.text()))
            .flatten()
        {
            self.tell(&mut self.advisories.borrow_mut(), queue);
        }
    }

    fn tell(&self, advisories: &mut Advisories, queue: Arc<Queue>) {
        if advisories.consumer.is_some()
            && advisories.told.insert(queue.id, queue.clone()).is_none()
        {
            self.advise(advisories, &queue, false);
        }
    }

    fn advise(&self, advisories: &mut Advisories, queue: &Queue, is_removal: bool) {
        let (address, producer) = (
            Address::parse(&queue.name),
            Some(ProducerId {
                connection: Some("ID:corewood".into()),
                value: 0,
                session: 0,
            }),
        );
        advisories.count += 1;
        let message = Message {
            kind: Message::BARE,
            id: Some(MessageId {
                producer: producer.clone(),
                sequence: advisories.count,
                ..MessageId::default()
            }),
            destination: destination(Address {
                kind: Kind::Topic,
                name: TOPICS[usize::from(address.kind == Kind::TemporaryTopic)].into(),
            }),
            subject: Some(DestinationInfo {
                destination: destination(address),
                is_removal,
                ..DestinationInfo::default()
            }),
            producer,
            ..Message::default()
        };
        self.client.outbox.put_with(|output| {
            self.dispatch(
                advisories.consumer.unwrap_or_default(),
                Some(message.into()),
                output,
            )
        });
    }
}
