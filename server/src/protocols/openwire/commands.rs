//! What a client sends after the first exchange.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use corewood_wire::openwire::{
    self as wire, Command, ConsumerInfo, DecodeError, DestinationInfo, Head, KeepAliveInfo, Member,
    Message, MessageAck, MessageId, RemoveInfo, TransactionInfo,
};
use corewood_wire::selector::Dialect;
use futures_util::future::join_all;

use super::connection::{Numbers, Session};
use super::messages::{address, transaction};
use crate::protocols::jms::{Ack, Audience, Cause, Ending, Fault, Outcome, Wish};
use crate::runtime::{Lease, RequestKind};
use crate::services::stations::{ConsumerId, Verdict};

const ALL: RangeInclusive<Numbers> = (i64::MIN, i64::MIN)..=(i64::MAX, i64::MAX);
/// In the place of a tag.
const UNKNOWN: i64 = -2;
/// That of a `ConnectionConsumer`, whose messages go to the sessions of an application server.
const ANY_SESSION: i64 = -1;

fn of_session(session: i64) -> RangeInclusive<Numbers> {
    (session, i64::MIN)..=(session, i64::MAX)
}

fn numbers(id: &Option<wire::ConsumerId<'_>>) -> Numbers {
    id.as_ref().map_or((0, 0), |it| (it.session, it.value))
}

impl Session<'_> {
    fn consumer(&self, id: &Option<wire::ConsumerId<'_>>) -> Option<ConsumerId> {
        self.consumers.borrow().get(&numbers(id)).copied()
    }

    /// `lease` is the frame's.
    pub(super) async fn take(&self, frame: &[u8], lease: Lease) -> Result<(), Ending> {
        let ((kind, head), began) = (Command::peek(frame).map_err(Fault::from)?, Instant::now());
        let command = match Command::decode(frame) {
            Err(DecodeError::UnexpectedType(Message::BLOB)) if kind == Message::BLOB => {
                // Its transaction is not known, since it is not decoded.
                let fault = Fault::unsupported("blob messages");
                self.client.spoil_all(&fault);
                self.answer(head, &Err(fault));
                return Ok(());
            }
            command => command.map_err(Fault::from)?,
        };
        let (name, is_known) = (command.name(), self.name.borrow().is_some());
        self.replay.borrow_mut().follow(&command);
        let outcome = match command {
            Command::ShutdownInfo(_) => return Err(Ending::Asked),
            Command::KeepAliveInfo(_) => {
                head.wants_response
                    .then(|| self.put(&Command::KeepAliveInfo(KeepAliveInfo::default())));
                return Ok(());
            }
            // After a failover, a client sends a response for each of its own requests that had none.
            Command::ConnectionControl(_) | Command::Response(_) => Ok(()),
            Command::ConnectionInfo(info) if !is_known => {
                let logged_in = Box::pin(self.client.log_in(
                    info.user.as_deref(),
                    info.password.as_deref(),
                    info.client_id.as_deref(),
                ))
                .await;
                logged_in.map(|()| {
                    *self.name.borrow_mut() = Some(
                        info.connection
                            .and_then(|it| it.value)
                            .unwrap_or_default()
                            .into(),
                    )
                })
            }
            _ if !is_known => {
                Err(Fault::new(Cause::Security, "the connection has not named itself yet").fatal())
            }
            Command::Message(message) => {
                self.note_sender(&message);
                self.take_message(&message, lease).await;
                return Ok(());
            }
            Command::MessageAck(ack) => self.take_ack(&ack).await,
            command @ (Command::ConsumerInfo(_)
            | Command::ProducerInfo(_)
            | Command::DestinationInfo(DestinationInfo {
                is_removal: false, ..
            })) if self.replay.borrow().is_under_way() => Box::pin(self.take_other(command, head))
                .await
                .map_err(Fault::on_resuming),
            command => Box::pin(self.take_other(command, head)).await,
        };
        self.answer(head, &outcome);
        let kind = RequestKind {
            code: kind.into(),
            protocol: "openwire",
            is_write: false,
            name,
        };
        self.client
            .broker
            .partitions
            .meters
            .counts()
            .answered(kind, began.elapsed());
        outcome
            .err()
            .filter(|it| it.is_fatal)
            .map_or(Ok(()), |it| Err(it.into()))
    }

    async fn take_other(&self, command: Command<'_>, head: Head) -> Outcome {
        let client = &self.client;
        // Whatever it was told before this, it can now act on.
        self.follow_topology();
        match command {
            // A client whose id is changed names itself again.
            Command::ConnectionInfo(info) => {
                client
                    .log_in(
                        info.user.as_deref(),
                        info.password.as_deref(),
                        info.client_id.as_deref(),
                    )
                    .await
            }
            Command::SessionInfo(_) => Ok(()),
            Command::ProducerInfo(info) => {
                if info.destination.is_some() {
                    let (to, is_resuming) = (
                        address(&info.destination)?,
                        self.replay.borrow().is_under_way(),
                    );
                    client.open_destination(&to, is_resuming).await?;
                    self.announce(&to);
                }
                if let Some(id) = info.producer.filter(|_| info.window_bytes > 0) {
                    self.windowed
                        .borrow_mut()
                        .insert((id.session, id.value), client.enrol()?.1);
                }
                Ok(())
            }
            Command::ConsumerInfo(info) => self.subscribe(&info).await,
            Command::ConsumerControl(control) => {
                self.consumer(&control.consumer)
                    .into_iter()
                    .for_each(|it| client.set_prefetch(it, control.prefetch.max(0) as u32));
                Ok(())
            }
            Command::MessagePull(pull) => {
                let wait = (pull.timeout_ms != 0)
                    .then(|| Duration::from_millis(pull.timeout_ms.max(0) as u64));
                self.consumer(&pull.consumer)
                    .filter(|&it| client.pull(it, wait))
                    .into_iter()
                    .for_each(|it| self.dry(it));
                Ok(())
            }
            Command::RemoveInfo(info) => {
                self.remove(info, head).await;
                Ok(())
            }
            Command::DestinationInfo(info) if info.is_removal => {
                client
                    .delete_destination(&address(&info.destination)?)
                    .await
            }
            Command::DestinationInfo(info) => {
                client
                    .create_destination(&address(&info.destination)?)
                    .await
            }
            Command::RemoveSubscriptionInfo(info) => {
                client
                    .unsubscribe(info.subscription.as_deref().unwrap_or_default())
                    .await
            }
            Command::TransactionInfo(info) => self.transact(&info).await,
            Command::BrokerInfo(_) => Err(Fault::unsupported("networks of brokers").fatal()),
            command => {
                Err(Fault::other(format!("a client does not send {}", command.name())).fatal())
            }
        }
    }

    async fn transact(&self, info: &TransactionInfo<'_>) -> Outcome {
        let client = &self.client;
        match (transaction(&info.transaction)?, info.step) {
            (Some(id), TransactionInfo::BEGIN) => {
                client.begin(id)?;
                if !self.consumers.borrow().is_empty() {
                    self.replay.borrow_mut().suspect(id);
                }
                Ok(())
            }
            (Some(id), TransactionInfo::COMMIT) => {
                if self.replay.borrow_mut().release(id) {
                    client.spoil(
                        id,
                        Fault::other("its acks may have been lost in a failover"),
                    );
                }
                client.commit(id).await
            }
            (Some(id), TransactionInfo::ROLLBACK) => {
                self.replay.borrow_mut().release(id);
                // One that has failed is gone already.
                client.roll_back(id).or(Ok(()))
            }
            _ => Err(Fault::unsupported("XA transactions")),
        }
    }

    /// A transaction belongs to one session, which only its sends name.
    fn note_sender(&self, message: &Message<'_>) {
        if let (Ok(Some(id)), Some(producer)) =
            (transaction(&message.transaction), &message.producer)
        {
            let consumers = self.consumers.borrow();
            let has_consumers = |session| consumers.range(of_session(session)).next().is_some();
            if !has_consumers(producer.session) && !has_consumers(ANY_SESSION) {
                self.replay.borrow_mut().release(id);
            }
        }
    }

    async fn subscribe(&self, info: &ConsumerInfo<'_>) -> Outcome {
        let (from, numbers) = (address(&info.destination)?, numbers(&info.consumer));
        if self.consumers.borrow().contains_key(&numbers)
            || self.subscribe_to_advisories(&from, numbers)
        {
            return Ok(());
        } else if info.is_retroactive {
            return Err(Fault::unsupported("retroactive consumers"));
        }
        let (name, (serial, lease)) = (self.name.borrow().clone(), self.client.enrol()?);
        let wish = Wish {
            selector: info.selector.as_deref(),
            dialect: Dialect::Jms,
            own_prefix: name.as_deref().filter(|_| info.no_local),
            durable: info.subscription.as_deref(),
            prefetch: info.prefetch.max(0) as u32,
            never_acks: false,
            browses: info.is_browser,
            stands_alone: info.is_exclusive,
            priority: info.priority.into(),
            from,
        };
        let id = ConsumerId(serial);
        self.consumer_numbers.borrow_mut().insert(id, numbers);
        self.client
            .subscribe((id, lease), wish)
            .await
            .inspect_err(|_| _ = self.consumer_numbers.borrow_mut().remove(&id))?;
        self.consumers.borrow_mut().insert(numbers, id);
        if self.client.browse(id) {
            self.dry(id);
        }
        Ok(())
    }

    async fn remove(
        &self,
        RemoveInfo {
            member, last_tag, ..
        }: RemoveInfo<'_>,
        head: Head,
    ) {
        let (consumers, producers) = match &member {
            Some(Member::Consumer(id)) => {
                (Some((id.session, id.value)..=(id.session, id.value)), None)
            }
            Some(Member::Producer(id)) => {
                (None, Some((id.session, id.value)..=(id.session, id.value)))
            }
            Some(Member::Session(id)) => (Some(of_session(id.value)), Some(of_session(id.value))),
            Some(Member::Connection(_)) => (Some(ALL), Some(ALL)),
            None => (None, None),
        };
        if let Some(range) = producers {
            let windowed = &mut *self.windowed.borrow_mut();
            Vec::from_iter(windowed.range(range).map(|it| *it.0))
                .iter()
                .for_each(|it| drop(windowed.remove(it)));
        }
        let mut closing = Vec::new();
        if let Some(range) = consumers {
            self.advisories.borrow_mut().end_within(&range);
            let consumers = &mut *self.consumers.borrow_mut();
            for (numbers, id) in
                Vec::from_iter(consumers.range(range).map(|(numbers, id)| (*numbers, *id)))
            {
                consumers.remove(&numbers);
                self.consumer_numbers.borrow_mut().remove(&id);
                closing.push(self.client.close_consumer(
                    id,
                    if last_tag == UNKNOWN {
                        i64::MAX
                    } else {
                        last_tag
                    },
                ));
            }
        }
        join_all(closing).await;
        // The answer to that is the last that it waits for.
        if head.wants_response && matches!(member, Some(Member::Connection(_))) {
            self.client.all_answered().await;
        }
    }

    async fn take_ack(&self, ack: &MessageAck<'_>) -> Outcome {
        let (verdict, transaction) = match ack.verdict {
            MessageAck::DELIVERED => (None, None),
            MessageAck::REDELIVERED => return Ok(()),
            MessageAck::STANDARD | MessageAck::INDIVIDUAL => {
                (Some(Verdict::Accept), transaction(&ack.transaction)?)
            }
            MessageAck::POISON => (Some(Verdict::Poison), None),
            MessageAck::EXPIRED => (Some(Verdict::Expire), None),
            other => return Err(Fault::unsupported(&format!("acks of type {other}"))),
        };
        if let Some(id) = transaction {
            self.replay.borrow_mut().release(id);
        }
        let (Some(consumer), Some(last)) = (self.consumer(&ack.consumer), &ack.last) else {
            transaction
                .into_iter()
                .for_each(|it| self.client.spoil(it, Fault::not_held()));
            return Ok(());
        };
        let find = |id: &MessageId<'_>| {
            let text = || {
                MessageId {
                    text: None,
                    ..id.clone()
                }
                .to_string()
            };
            self.client.find_delivery(consumer, Some(id.tag), text)
        };
        let last = find(last).unwrap_or(last.tag);
        let (first, count) = match &ack.first {
            _ if ack.verdict == MessageAck::INDIVIDUAL => (last, 1),
            None if ack.count > 1 => (i64::MIN, ack.count),
            None => (last, 1),
            // It may have been settled on its own.
            Some(first) => (
                find(first)
                    .or(self.client.own_tag(first.tag))
                    .unwrap_or(last),
                ack.count.max(1),
            ),
        };
        let (tags, count) = (first..=last, Some(count as usize));
        self.client
            .ack(Ack {
                consumer,
                tags,
                count,
                verdict,
                transaction,
            })
            .await?;
        // Its transaction had this message before a failover, so its `receive` still waits, and it asks no more.
        if verdict.is_none() && ack.first.is_none() && self.client.repeat_pull(consumer) {
            self.dry(consumer);
        }
        match ack.head.wants_response && transaction.is_none() {
            true => Box::pin(self.client.sync(consumer)).await,
            false => Ok(()),
        }
    }
}
