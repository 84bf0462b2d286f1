//! A message, from its destinations to its queues.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Instant;

use corewood_wire::Timestamp;
use corewood_wire::access::Operation;
use corewood_wire::headers::DELAY_MS_MAX;
use corewood_wire::message::{Envelope, Message, Properties, Property, Table, Value};

use super::client::{Receipt, Sent};
use super::{Address, Cause, Client, Fault, Kind, Outcome, TransactionId};
use crate::cluster::policy::Direction;
use crate::cluster::topology::{Inquiry, QueueId};
use crate::protocols::Broker;
use crate::protocols::push::{body_bytes_max, check_names, sending_bytes};
use crate::runtime::{self, Lease};

pub(in crate::protocols) const HEADERS_BYTES_MAX: usize = 64 << 10;
/// For a message's headers, and all else that its frame has beside its body.
const TRIMMINGS_BYTES: usize = 128 << 10;
/// Of one that is repeated, and the bytes of all that are made of one.
const COPIES_MAX: (i64, usize) = (1000, 16 << 20);
const SCHEDULE: [&str; 3] = [
    "AMQ_SCHEDULED_DELAY",
    "AMQ_SCHEDULED_PERIOD",
    "AMQ_SCHEDULED_REPEAT",
];
const JOB: &str = "scheduledJobId";

pub(in crate::protocols) fn frame_bytes_max(broker: &Broker) -> usize {
    body_bytes_max(broker) + TRIMMINGS_BYTES
}

pub(in crate::protocols) struct Sending<'a> {
    pub to: Address<'a>,
    /// The time at which it expires stands for its lifetime.
    pub properties: Properties<'a>,
    pub body: &'a [u8],
    pub transaction: Option<TransactionId>,
}

/// A message that has been routed.
pub(super) struct Outgoing {
    pub message: Message,
    pub queues: Vec<QueueId>,
    due: Option<Timestamp>,
}

impl Outgoing {
    pub(super) fn bytes(&self) -> usize {
        sending_bytes(&self.message, self.queues.len())
    }
}

/// In how many milliseconds each copy is due, or `None` if it is not scheduled.
fn delays(headers: Table<'_>) -> Outcome<Option<Vec<i64>>> {
    if headers.get("AMQ_SCHEDULED_CRON").is_some() {
        return Err(Fault::unsupported("AMQ_SCHEDULED_CRON"));
    } else if SCHEDULE[..2].iter().all(|it| headers.get(it).is_none()) {
        return Ok(None);
    }
    let [delay, period, repeat] = SCHEDULE.map(|name| {
        let number = headers.get(name).map_or(Some(0), |it| {
            it.as_integer()
                .or_else(|| it.as_text()?.trim().parse().ok())
        });
        number
            .filter(|it| (0..=DELAY_MS_MAX).contains(it))
            .ok_or_else(|| {
                Fault::other(format!(
                    "{name} has to be a whole number from 0 to {DELAY_MS_MAX}"
                ))
            })
    });
    let (delay, period, repeat) = (delay?, period?, repeat?);
    let first = if delay > 0 { delay } else { period };
    match repeat < COPIES_MAX.0 && first + repeat * period <= DELAY_MS_MAX {
        true => Ok(Some(
            (0..=repeat).map(|count| first + count * period).collect(),
        )),
        false => Err(Fault::other(format!(
            "a scheduled message may have {} copies, all within a year",
            COPIES_MAX.0
        ))),
    }
}

/// The copy of that number, which is due in `delay`.
fn seal(envelope: Envelope<'_>, (number, delay): (usize, Option<i64>), now: Timestamp) -> Message {
    let properties = envelope.properties;
    // Clients drop a message whose id they have seen.
    let id = properties.text(Property::MessageId).unwrap_or_default();
    let new_id = (number > 0).then(|| format!("ID:{number}-{}", id.trim_start_matches("ID:")));
    let headers = delay.map(|_| {
        let [delay, period, repeat] = SCHEDULE;
        let mut headers = properties.headers().without(&[delay, period, repeat, JOB]);
        headers.push(JOB, Value::text(id));
        headers
    });
    let lifetime = properties
        .number(Property::ExpiresAt)
        .map(|it| it.saturating_sub(now.0).max(0).to_string());
    let changes = [
        (Property::MessageId, new_id.as_deref().map(Value::text)),
        (Property::Headers, headers.as_ref().map(|it| it.as_value())),
        (Property::Expiration, lifetime.as_deref().map(Value::text)),
        (
            Property::ExpiresAt,
            properties
                .number(Property::ExpiresAt)
                .zip(delay)
                .map(|(time, delay)| Value::long(time.saturating_add(delay))),
        ),
    ];
    let envelope = &mut { envelope };
    for (property, value) in changes {
        envelope.properties[property] = value.or(envelope.properties[property]);
    }
    Message::seal(envelope, now)
}

impl<R> Client<R> {
    /// Gives a lease on `bytes` for one that may be smaller.
    pub(in crate::protocols) async fn grow(&self, mut lease: Lease, bytes: usize) -> Lease {
        if lease.try_resize(bytes) {
            return lease;
        }
        drop(lease);
        Box::pin(self.broker.budget.reserve_request(bytes)).await
    }

    /// Gives `receipt` back if it is answered already, and otherwise to [`Audience::sent`](super::Audience::sent).
    pub(in crate::protocols) async fn send(
        &self,
        sending: Sending<'_>,
        lease: Lease,
        receipt: R,
    ) -> Option<(R, Outcome)> {
        let began = Instant::now();
        let routed = self.route(&sending, lease).await;
        if let Some(id) = sending.transaction {
            return Some((receipt, self.add_messages(id, routed.map(|it| it.0))));
        }
        match routed {
            Ok((messages, lease)) => self.publish(
                messages,
                Receipt {
                    token: Some(receipt),
                    outcome: RefCell::new(Ok(())),
                    _lease: Some(lease),
                    began,
                },
            ),
            Err(fault) => return Some((receipt, Err(fault))),
        }
        None
    }

    pub(super) fn publish(&self, messages: Vec<Outgoing>, receipt: Receipt<R>) {
        let receipt = Rc::new(receipt);
        for outgoing in messages {
            let (bytes, receipt) = (outgoing.bytes(), receipt.clone());
            self.note_sent(bytes);
            self.patron.publish(
                outgoing.queues.iter().map(|&it| (it, outgoing.due)),
                &outgoing.message,
                Sent { receipt, bytes },
            );
        }
    }

    pub(in crate::protocols) fn too_large(&self) -> Fault {
        let limit = body_bytes_max(&self.broker);
        Fault::new(
            Cause::Resources,
            format!(
                "a message may have a body of {limit} bytes, and {HEADERS_BYTES_MAX} bytes of properties"
            ),
        )
    }

    fn check(
        &self,
        Sending {
            properties, body, ..
        }: &Sending<'_>,
    ) -> Outcome {
        let (headers, limit) = (properties.headers(), body_bytes_max(&self.broker));
        if body.len() > limit || headers.as_bytes().len() > HEADERS_BYTES_MAX {
            return Err(self.too_large());
        }
        check_names(headers).map_err(Fault::other)
    }

    /// There is at least one.
    async fn route(
        &self,
        sending @ &Sending {
            ref to,
            properties,
            body,
            transaction,
        }: &Sending<'_>,
        lease: Lease,
    ) -> Outcome<(Vec<Outgoing>, Lease)> {
        self.check(sending)?;
        let (addresses, delays) = (to.list()?, delays(properties.headers())?);
        let (count, size) = (
            addresses.len() * delays.as_ref().map_or(1, Vec::len),
            1024 + body.len() + properties.headers().as_bytes().len(),
        );
        if delays.is_some() && transaction.is_some() {
            return Err(Fault::unsupported("scheduled messages in transactions"));
        } else if count > 1 && count * size > COPIES_MAX.1 {
            return Err(Fault::new(
                Cause::Resources,
                format!(
                    "the copies of a message may have {} bytes in all",
                    COPIES_MAX.1
                ),
            ));
        }
        let mut targets = Vec::with_capacity(addresses.len());
        for address in &addresses {
            match address.kind {
                _ if address.is_pattern() => {
                    return Err(address.invalid("has a wildcard, and so is only for consumers"));
                }
                Kind::Topic => self.require(Operation::Write, address)?,
                _ => _ = self.queue_of(address, Operation::Write).await?,
            }
            targets.push(address.route());
        }
        self.inherit_debt(Direction::Produce).await;
        self.room_in_window().await;
        // The frame's own has room for one.
        let lease = if count > 1 {
            self.grow(lease, (count + 1) * size).await
        } else {
            lease
        };

        let topology = self.broker.partitions.catalog().topology.clone();
        let (now, mut routes, mut messages) =
            (runtime::now(), Vec::new(), Vec::with_capacity(count));
        let (router, mut reached) = (&self.broker.stations.router, HashSet::new());
        for (exchange, key) in &targets {
            let inquiry = Inquiry {
                space: &self.space,
                exchange,
                keys: &[key],
                properties: &properties,
            };
            let routed = router.route(&topology, inquiry, &mut routes, &lease).await;
            routed.map_err(|it| Fault::new(Cause::Resources, it.to_string()))?;
            // A subscription to several topics of a list gets the message once.
            if targets.len() > 1 {
                routes.retain(|it| reached.insert(it.queue));
            }
            let envelope = Envelope {
                routing_key: key,
                exchange,
                properties,
                body,
            };
            for number in 0..count / targets.len() {
                let delay = delays.as_ref().map(|it| it[number]);
                let due = delay.filter(|it| *it > 0).map(|it| now.after(it));
                messages.push(Outgoing {
                    message: seal(envelope, (number, delay), now),
                    queues: routes.iter().map(|it| it.queue).collect(),
                    due,
                });
            }
        }
        self.pay(
            Direction::Produce,
            messages.iter().map(|it| it.message.size()).sum(),
        );
        Ok((messages, lease))
    }
}
