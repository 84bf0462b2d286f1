//! Consumers, gets and verdicts.

use std::sync::Arc;

use corewood_wire::access::Operation;
use corewood_wire::amqp::{Code, Method};
use futures_util::future::join_all;

use super::Call;
use super::queues::{REPLIES, narrow, unique_name};
use crate::cluster::policy::Direction;
use crate::cluster::topology::{Queue, QueueId, QueueRules};
use crate::protocols::amqp::channel::Mode;
use crate::protocols::amqp::exception::{Exception, Outcome};
use crate::protocols::amqp::session::{Consumer, Session};
use crate::protocols::amqp::{arguments, news};
use crate::services::stations::{Ask, Claim, ConsumerId, Refusal, Terms, Verdict};

/// When a channel has settled messages of this many queues, it waits until those have stored that.
const UNSYNCED_MAX: usize = 256;

pub(super) fn set_prefetch(
    call @ Call { session, number }: Call<'_>,
    count: u16,
    is_shared: bool,
) -> Outcome {
    {
        let (channel, consumers) = (
            &mut *session.channel(number),
            &mut *session.consumers.borrow_mut(),
        );
        *(if is_shared {
            &mut channel.shared_prefetch
        } else {
            &mut channel.prefetch
        }) = count;
        for id in channel
            .consumers
            .values()
            .filter(|_| is_shared || session.accord.moves_prefetch)
        {
            let consumer = consumers.get_mut(id).expect("the two have the same");
            consumer.prefetch = if is_shared { consumer.prefetch } else { count };
            session
                .patron
                .set_prefetch(consumer.queue.id, *id, channel.limit(consumer.prefetch));
        }
    }
    call.reply(false, Method::BasicQosOk {});
    session.release_held_back(number);
    Ok(())
}

/// A queue of the channel's own, which ends with its consumer.
async fn reply_queue(
    call @ Call { session, number }: Call<'_>,
    no_ack: bool,
) -> Outcome<Arc<Queue>> {
    if !no_ack {
        return Err(Exception::precondition("reply consumer cannot acknowledge"));
    } else if session.channel(number).reply_queue.is_some() {
        return Err(Exception::precondition("reply consumer already set"));
    }
    let (name, rules) = (
        unique_name(&format!("{REPLIES}.")),
        QueueRules {
            owner: Some(session.id),
            auto_delete: true,
            ..QueueRules::default()
        },
    );
    let queue = session
        .ensure_queue(&name, &rules)
        .await?
        .ok_or_else(|| call.no_queue(REPLIES))?;
    session.channel(number).reply_queue = Some(name);
    Ok(queue)
}

pub(super) async fn subscribe(
    call @ Call { session, number }: Call<'_>,
    method: Method<'_>,
) -> Outcome {
    // As in RabbitMQ, `no_local` means nothing: a queue does not know who has published.
    let Method::BasicConsume {
        queue: given,
        consumer: tag,
        no_ack,
        exclusive,
        no_wait,
        arguments,
        no_local: _,
    } = method
    else {
        unreachable!("it is called for that method");
    };
    let tag = if tag.is_empty() {
        unique_name("amq.ctag-")
    } else {
        tag.into()
    };
    if session.channel(number).consumers.contains_key(&tag) {
        return Err(Exception::new(
            Code::NotAllowed,
            format!("attempt to reuse consumer tag '{tag}'"),
        ));
    }
    let priority =
        arguments::consumer_priority(arguments, &session.describe("a consumer of queue", given))?;
    let queue = match given {
        REPLIES => reply_queue(call, no_ack).await?,
        _ => call.find_queue(given, Operation::Read).await?,
    };
    session.inherit_debt(Direction::Consume).await;
    let (serial, _lease) = session.enrol()?;
    let (id, prefetch) = (ConsumerId(serial), session.channel(number).prefetch);
    let terms = Terms {
        prefetch: session.channel(number).limit(prefetch),
        never_acks: no_ack,
        is_exclusive: exclusive,
        priority,
        ..Terms::default()
    };
    session.channel(number).consumers.insert(tag.clone(), id);
    session.consumers.borrow_mut().insert(
        id,
        Consumer {
            channel: number,
            tag: tag.clone(),
            queue: queue.clone(),
            is_announced: false,
            prefetch,
            _lease,
        },
    );
    call.ask(&queue, Ask::Subscribe(id, terms)).await?;
    // Its queue may be gone again by now.
    session
        .consumers
        .borrow_mut()
        .get_mut(&id)
        .ok_or_else(|| call.no_queue(&queue.name))?
        .is_announced = true;
    call.reply(no_wait, Method::BasicConsumeOk { consumer: &tag });
    session.release_held_back(number);
    Ok(())
}

/// It is in line when this returns. The future ends when the queue is deleted too, if that follows.
pub(super) fn stop(
    session: &Session,
    queue: QueueId,
    id: ConsumerId,
) -> impl Future<Output = Outcome> {
    let cancelled = session.patron.ask(queue, Ask::Cancel(id));
    async move {
        match cancelled.await {
            Ok((counts, _)) if counts.is_retired => {
                Ok(session.broker.stations.delete(vec![queue]).await?)
            }
            // A station that has not been reached has no such consumer.
            _ => Ok(()),
        }
    }
}

/// What was on its way to the consumer is delivered first.
pub(super) async fn cancel<'a>(
    Call { session, number }: Call<'_>,
    tag: &'a str,
) -> Outcome<Method<'a>> {
    let id = session.channel(number).consumers.get(tag).copied();
    if let Some(id) = id {
        let queue = session.consumers.borrow()[&id].queue.id;
        stop(session, queue, id).await?;
        session.remove_consumer(id);
    }
    Ok(Method::BasicCancelOk { consumer: tag })
}

pub(super) async fn get(
    call @ Call { session, number }: Call<'_>,
    given: &str,
    never_acks: bool,
) -> Outcome {
    let queue = call.find_queue(given, Operation::Read).await?;
    session.inherit_debt(Direction::Consume).await;
    session.broker.budget.room_for_response().await;
    let (counts, Some(parcel)) = call.ask(&queue, Ask::Get { never_acks }).await? else {
        call.reply(false, Method::BasicGetEmpty {});
        return Ok(());
    };
    let (tag, redelivered, messages) = (
        session.channel(number).tag(parcel.claim),
        parcel.is_redelivered,
        narrow(counts.ready),
    );
    news::show(&parcel, &queue, |envelope| {
        let method = Method::BasicGetOk {
            exchange: envelope.exchange,
            key: envelope.routing_key,
            tag,
            redelivered,
            messages,
        };
        session.put_message(number, method, (&parcel.message, envelope), None);
    });
    session.pay(Direction::Consume, parcel.message.size());
    if never_acks {
        session
            .channel(number)
            .unsynced
            .entry(queue.id)
            .or_default();
        bound_unsynced(call).await;
    }
    Ok(())
}

pub(super) async fn settle(
    call @ Call { session, number }: Call<'_>,
    tag: u64,
    multiple: bool,
    verdict: Verdict,
) -> Outcome {
    let settled = session.channel(number).take_unacked(tag, multiple)?;
    if let Mode::Transaction(transaction) = &mut session.channel(number).mode {
        transaction
            .verdicts
            .extend((!settled.is_empty()).then_some((settled, verdict)));
        return Ok(());
    }
    pass_verdict(call, settled, verdict);
    bound_unsynced(call).await;
    Ok(())
}

async fn bound_unsynced(call @ Call { session, number }: Call<'_>) {
    if session.channel(number).unsynced.len() >= UNSYNCED_MAX {
        drop(Box::pin(sync(call)).await);
    }
}

pub(super) fn pass_verdict(
    Call { session, number }: Call<'_>,
    settled: Vec<(u64, Claim)>,
    verdict: Verdict,
) {
    let claims = Vec::from_iter(settled.into_iter().map(|it| it.1));
    session
        .channel(number)
        .unsynced
        .extend(claims.iter().map(|it| (it.queue(), Some(*it))));
    session.patron.settle(&claims, verdict);
    session.release_held_back(number);
}

pub(super) fn recover(call @ Call { session, number }: Call<'_>) {
    let unacked = std::mem::take(&mut session.channel(number).unacked);
    pass_verdict(call, unacked.into_iter().collect(), Verdict::Requeue);
}

/// Waits until the channel's verdicts are stored.
pub(super) async fn sync(Call { session, number }: Call<'_>) -> Result<(), Refusal> {
    let queues = std::mem::take(&mut session.channel(number).unsynced);
    join_all(
        queues
            .into_iter()
            .map(|(queue, claim)| session.patron.sync(queue, claim)),
    )
    .await
    .into_iter()
    .collect()
}
