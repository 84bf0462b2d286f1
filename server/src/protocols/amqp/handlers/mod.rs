//! What a client sends once its connection is open.
//!
//! | Part | Has |
//! |---|---|
//! | `channels` | their beginning and their end |
//! | `exchanges` | exchanges and bindings |
//! | `queues` | declaring, finding, purging and deleting them |
//! | `publish` | a message, from its frames to its queues |
//! | `consume` | consumers, gets and verdicts |
//! | `transactions` | confirm mode and transactions |

mod channels;
mod consume;
mod exchanges;
mod publish;
mod queues;
mod transactions;

use std::time::Instant;

pub(super) use channels::wind_up;
use corewood_wire::amqp::{Code, Frame, Method, MethodId, Payload};
pub(super) use publish::{Incoming, PUBLISH, Sent};
pub(super) use queues::is_for_replies;
pub(super) use transactions::Transaction;

use super::exception::{Ending, Exception, Outcome};
use super::session::Session;
use crate::cluster::topology::Destination;
use crate::runtime::{Lease, RequestKind};
use crate::services::stations::Verdict;

/// A frame on a channel that is open.
#[derive(Clone, Copy)]
struct Call<'a> {
    session: &'a Session,
    number: u16,
}

impl Call<'_> {
    fn reply(self, no_wait: bool, method: Method<'_>) {
        if !no_wait {
            self.session.put(self.number, method);
        }
    }
}

pub(super) fn kind_of(method: &Method<'_>) -> RequestKind {
    let (MethodId(class, number), name) = (method.id(), method.name());
    RequestKind {
        code: (class << 8 | number) as i16,
        protocol: "amqp",
        is_write: method.id() == PUBLISH.id(),
        name,
    }
}

fn unsupported(what: &str) -> Exception {
    Exception::new(Code::NotImplemented, what)
}

/// `lease` is the frame's.
pub(super) async fn take(
    session: &Session,
    Frame {
        channel: number,
        payload,
    }: Frame<'_>,
    lease: Lease,
) -> Result<(), Ending> {
    let state = session
        .channels
        .borrow()
        .get(&number)
        .map(|it| (it.is_closing, it.incoming.is_some()));
    let cause = match (payload, state) {
        (_, Some((_, true))) => PUBLISH.id(),
        (Payload::Method(method), _) => method.id(),
        _ => MethodId::default(),
    };
    let call = Call { session, number };
    let refuse = |code, text: &str| Err(Exception::new(code, text));
    let outcome = match (payload, state) {
        (Payload::Heartbeat, _) if number == 0 => Ok(()),
        (Payload::Heartbeat, _) => {
            refuse(Code::UnexpectedFrame, "a heartbeat belongs on channel 0")
        }
        (Payload::Method(Method::ConnectionClose { .. }), _) if number == 0 => {
            return Err(Ending::Asked);
        }
        (Payload::Method(Method::ConnectionUpdateSecret { .. }), _) => Err(unsupported(
            "connection.update-secret; open a new connection",
        )),
        (Payload::Method(_), _) if number == 0 => {
            refuse(Code::ChannelError, "this method needs a channel")
        }
        (_, _) if number == 0 => refuse(Code::UnexpectedFrame, "content needs a channel"),
        (Payload::Method(Method::ChannelOpen {}), None) => channels::open(call),
        // Its own close has crossed ours.
        (Payload::Method(Method::ChannelCloseOk {}), None) => Ok(()),
        (_, None) => refuse(Code::ChannelError, "expected 'channel.open'"),
        (Payload::Method(Method::ChannelCloseOk {}), Some((true, _))) => {
            session.channels.borrow_mut().remove(&number);
            Ok(())
        }
        (Payload::Method(Method::ChannelClose { .. }), Some((true, _))) => {
            session.channels.borrow_mut().remove(&number);
            call.reply(false, Method::ChannelCloseOk {});
            Ok(())
        }
        (_, Some((true, _))) => Ok(()),
        (Payload::Header(size, properties), Some((_, true))) => {
            drop(lease);
            publish::take_header(call, size, properties).await
        }
        (Payload::Body(part), Some((_, true))) => publish::take_body(call, part).await,
        (Payload::Method(_), Some((_, true))) => refuse(
            Code::UnexpectedFrame,
            "expected the content of a message, and got a method",
        ),
        (
            Payload::Method(Method::BasicPublish {
                exchange,
                key,
                mandatory,
                immediate,
            }),
            _,
        ) => publish::begin(call, exchange, key, mandatory, immediate).await,
        (Payload::Method(method), _) => {
            let began = Instant::now();
            let outcome = match method {
                Method::BasicAck { tag, multiple } => {
                    consume::settle(call, tag, multiple, Verdict::Accept).await
                }
                _ => Box::pin(take_method(call, method)).await,
            };
            session
                .broker
                .partitions
                .meters
                .counts()
                .answered(kind_of(&method), began.elapsed());
            outcome
        }
        _ => refuse(Code::UnexpectedFrame, "expected a method, and got content"),
    };
    match outcome.map_err(|it| it.caused_by(cause)) {
        Err(exception) if exception.code.ends_only_channel() => {
            Box::pin(channels::fail(call, exception)).await;
            Ok(())
        }
        outcome => Ok(outcome?),
    }
}

async fn take_method(call: Call<'_>, method: Method<'_>) -> Outcome {
    let refusal = |requeue| {
        if requeue {
            Verdict::Requeue
        } else {
            Verdict::Reject
        }
    };
    let (no_wait, reply) = match method {
        Method::ChannelOpen {} => {
            return Err(Exception::new(
                Code::ChannelError,
                "second 'channel.open' seen",
            ));
        }
        Method::ChannelClose { .. } => {
            wind_up(call.session, call.number).await;
            call.session.channels.borrow_mut().remove(&call.number);
            (false, Method::ChannelCloseOk {})
        }
        Method::ChannelFlow { active: true } => (false, Method::ChannelFlowOk { active: true }),
        Method::ChannelFlow { .. } => {
            return Err(unsupported("active=false; use a prefetch count"));
        }

        Method::ExchangeDeclare { no_wait, .. } => {
            (no_wait, exchanges::declare(call, method).await?)
        }
        Method::ExchangeDelete {
            exchange,
            if_unused,
            no_wait,
        } => (no_wait, exchanges::delete(call, exchange, if_unused).await?),
        Method::ExchangeBind {
            destination,
            source,
            key,
            no_wait,
            arguments,
        } => {
            exchanges::bind(
                call,
                true,
                (source, key, arguments),
                Destination::Exchange(destination.into()),
            )
            .await?;
            (no_wait, Method::ExchangeBindOk {})
        }
        Method::ExchangeUnbind {
            destination,
            source,
            key,
            no_wait,
            arguments,
        } => {
            exchanges::bind(
                call,
                false,
                (source, key, arguments),
                Destination::Exchange(destination.into()),
            )
            .await?;
            (no_wait, Method::ExchangeUnbindOk {})
        }
        Method::QueueBind {
            queue,
            exchange,
            key,
            no_wait,
            arguments,
        } => {
            exchanges::bind_queue(call, true, (exchange, key, arguments), queue).await?;
            (no_wait, Method::QueueBindOk {})
        }
        Method::QueueUnbind {
            queue,
            exchange,
            key,
            arguments,
        } => {
            exchanges::bind_queue(call, false, (exchange, key, arguments), queue).await?;
            (false, Method::QueueUnbindOk {})
        }
        Method::QueueDeclare { .. } => return queues::declare(call, method).await,
        Method::QueuePurge { queue, no_wait } => (no_wait, queues::purge(call, queue).await?),
        Method::QueueDelete {
            queue,
            if_unused,
            if_empty,
            no_wait,
        } => (
            no_wait,
            queues::delete(call, queue, if_unused, if_empty).await?,
        ),

        Method::BasicQos {
            prefetch_size: 0,
            prefetch_count,
            global,
        } => return consume::set_prefetch(call, prefetch_count, global),
        Method::BasicQos { .. } => {
            return Err(unsupported("prefetch_size!=0; use a prefetch count"));
        }
        Method::BasicConsume { .. } => return consume::subscribe(call, method).await,
        Method::BasicCancel { consumer, no_wait } => {
            (no_wait, consume::cancel(call, consumer).await?)
        }
        Method::BasicCancelOk { .. } => return Ok(()),
        Method::BasicGet { queue, no_ack } => return consume::get(call, queue, no_ack).await,
        Method::BasicReject { tag, requeue } => {
            return consume::settle(call, tag, false, refusal(requeue)).await;
        }
        Method::BasicNack {
            tag,
            multiple,
            requeue,
        } => return consume::settle(call, tag, multiple, refusal(requeue)).await,
        Method::BasicRecover { requeue: true } | Method::BasicRecoverAsync { requeue: true } => {
            consume::recover(call);
            (
                matches!(method, Method::BasicRecoverAsync { .. }),
                Method::BasicRecoverOk {},
            )
        }
        Method::BasicRecover { .. } | Method::BasicRecoverAsync { .. } => {
            return Err(unsupported("requeue=false"));
        }

        Method::ConfirmSelect { no_wait } => (no_wait, transactions::select_confirms(call)?),
        Method::TxSelect {} => (false, transactions::select(call)?),
        Method::TxCommit {} => (false, transactions::commit(call).await?),
        Method::TxRollback {} => (false, transactions::roll_back(call)?),
        _ => {
            return Err(Exception::new(
                Code::CommandInvalid,
                format!("a client does not send {} on a channel", method.name()),
            ));
        }
    };
    call.reply(no_wait, reply);
    Ok(())
}
