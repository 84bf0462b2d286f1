//! The beginning and the end of a channel.

use corewood_wire::amqp::{Code, Method};
use futures_util::future::join_all;

use super::{Call, consume, transactions};
use crate::protocols::amqp::channel::{Channel, Mode};
use crate::protocols::amqp::exception::{Exception, Outcome};
use crate::protocols::amqp::session::Session;

pub(super) fn open(call @ Call { session, number }: Call<'_>) -> Outcome {
    let limit = session.accord.channels_max;
    if session.channels.borrow().len() >= limit.into() {
        return Err(Exception::new(
            Code::NotAllowed,
            format!("the connection has {limit} channels, which is the agreed channel_max"),
        ));
    }
    let (serial, lease) = session.enrol()?;
    session
        .channels
        .borrow_mut()
        .insert(number, Channel::new(serial, lease));
    call.reply(false, Method::ChannelOpenOk {});
    Ok(())
}

/// Ends its consumers, gives back its messages, and waits until its verdicts are stored.
pub(in super::super) async fn wind_up(session: &Session, number: u16) {
    let call = Call { session, number };
    session.channel(number).incoming = None;
    // It has none unless it is in that mode.
    drop(transactions::roll_back(call));
    let ids = Vec::from_iter(session.channel(number).consumers.values().copied());
    let queue_of = |id| session.consumers.borrow()[&id].queue.id;
    // Those that never ack have verdicts too.
    for &id in &ids {
        session
            .channel(number)
            .unsynced
            .entry(queue_of(id))
            .or_default();
    }
    // All are stopped before any message goes back, or it could come straight to another of them.
    let stopped = Vec::from_iter(
        ids.iter()
            .map(|&id| consume::stop(session, queue_of(id), id)),
    );
    ids.into_iter()
        .for_each(|id| drop(session.remove_consumer(id)));
    consume::recover(call);
    // A queue that does not answer has the messages back by the end of its line.
    drop(tokio::join!(join_all(stopped), consume::sync(call)));
}

pub(super) async fn fail(Call { session, number }: Call<'_>, exception: Exception) {
    tracing::debug!("closing a channel: {:?}", exception.to_string());
    wind_up(session, number).await;
    let mut channel = session.channel(number);
    (channel.is_closing, channel.mode) = (true, Mode::Plain);
    session
        .outbox
        .put_with(|output| exception.put(output, number));
}
