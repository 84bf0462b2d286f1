//! One client's connection.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use corewood_wire::amqp::{Code, FRAME_BYTES_MIN, Frame, GREETING, LEAD_BYTES, Method, Payload};
use futures_util::future::join_all;
use tokio::time::timeout;

use super::exception::{Ending, Exception};
use super::handlers::{self, Sent};
use super::handshake::Handshake;
use super::session::Session;
use crate::protocols::Broker;
use crate::protocols::push::{self, Caller, LINGER, Talk};
use crate::runtime::{Framing, Hangup, Inbound, Seat, Socket, Turn};
use crate::services::access::Visitor;

/// A stranger's frames are too small to need the budget, and so cannot keep it from others.
const STRANGERS_FRAMING: Framing = Framing {
    bytes_max: FRAME_BYTES_MIN,
    margins: (LEAD_BYTES, 1),
    head_bytes: 1,
    cost: |_, _| 0,
};
/// Of a frame that is read without a lease of its own, whatever its message has.
const FREE_BYTES_MAX: usize = 16 << 10;

/// It may be cancelled for as long as `seat` has not been admitted.
pub(crate) async fn serve(
    broker: Rc<Broker>,
    socket: Socket,
    client: SocketAddr,
    mut visitor: Visitor,
    seat: &Seat,
) {
    let (mut inbound, mut outbound) = push::open(&broker, socket, STRANGERS_FRAMING);
    let handshake = Handshake {
        broker: &broker,
        inbound: &mut inbound,
        outbound: &mut outbound,
        visitor: &mut visitor,
    };
    let agreed = tokio::select! {
        agreed = Box::pin(handshake.run()) => agreed,
        () = broker.draining() => Err(Ending::Draining),
    };
    let ending = match agreed {
        Ok(accord) => {
            seat.admit();
            push::converse(
                &Session::new(broker.clone(), accord, visitor),
                client,
                &mut inbound,
                &mut outbound,
            )
            .await
        }
        Err(ending) => {
            ending.report(&broker, client);
            let mut frames = Vec::new();
            put_farewell(&ending, &mut frames);
            outbound.push(frames.into());
            drop(timeout(LINGER, outbound.flush(|| false)).await);
            ending
        }
    };
    // The client answers a close, and some take it ill if they cannot.
    if let Ending::Fault(_) | Ending::Draining = ending {
        drop(timeout(LINGER, await_close_ok(&mut inbound)).await);
    }
    push::hang_up(inbound, outbound).await;
}

async fn await_close_ok(inbound: &mut Inbound) {
    while let Ok((frame, _lease)) = inbound.next().await
        && let Ok(Frame { payload, .. }) = Frame::decode(&frame)
        && !matches!(
            payload,
            Payload::Method(Method::ConnectionCloseOk {} | Method::ConnectionClose { .. })
        )
    {}
}

fn put_farewell(ending: &Ending, output: &mut Vec<u8>) {
    match ending {
        Ending::Hangup(Hangup::Oversized { size, limit }) => Exception::new(
            Code::FrameError,
            format!("a frame has {size} bytes; the limit is {limit}"),
        )
        .put(output, 0),
        Ending::Hangup(_) => {}
        Ending::Fault(exception) => exception.put(output, 0),
        Ending::Asked => Method::ConnectionCloseOk {}.put(output, 0),
        Ending::Stranger => output.extend(GREETING),
        Ending::Draining => {
            Exception::new(Code::ConnectionForced, ending.to_string()).put(output, 0)
        }
    }
}

impl Talk for Session {
    type Sent = Sent;
    type Fault = Exception;

    fn caller(&self) -> &Caller<Sent> {
        self
    }

    async fn receive(&self, inbound: &mut Inbound) -> Result<Infallible, Ending> {
        let (mut turn, bytes_max) = (Turn::begin(), self.accord.frame_bytes_max);
        inbound.set_idle_timeout(self.heartbeats.get().1.unwrap_or(Duration::MAX));
        loop {
            // A message has its lease from its header on, and its rest must not wait behind others that want one.
            let cost: fn(usize, &[u8]) -> usize = match self.unfinished_bytes.get() {
                0 => |size, _| 2 * size,
                1..FREE_BYTES_MAX => |size, _| if size <= FREE_BYTES_MAX { 0 } else { 2 * size },
                _ => |size, head| {
                    if size <= FREE_BYTES_MAX || Frame::is_body(head) {
                        0
                    } else {
                        2 * size
                    }
                },
            };
            inbound.reframe(Framing {
                bytes_max,
                cost,
                ..STRANGERS_FRAMING
            });
            self.await_turn().await?;
            let (frame, lease) = inbound.next().await?;
            self.review()?;
            handlers::take(self, Frame::decode(&frame)?, lease).await?;
            turn.yield_if_over().await;
        }
    }

    async fn hear_news(&self) -> Exception {
        loop {
            if let Err(exception) = self.take_news(self.patron.news().await) {
                return exception;
            }
        }
    }

    fn tick(&self, now: Instant) -> Result<(), Ending> {
        let stall = self.broker.profile.timeouts.stall;
        self.channels
            .borrow()
            .values()
            .find_map(|it| it.incoming.as_ref()?.judge(now, stall))
            .map_or(Ok(()), Err)?;
        Ok(self.review()?)
    }

    fn put_heartbeat(output: &mut Vec<u8>) {
        Frame::put_heartbeat(output);
    }

    fn put_farewell(&self, ending: &Ending, output: &mut Vec<u8>) {
        put_farewell(ending, output);
    }

    async fn wind_up(&self) {
        let numbers = Vec::from_iter(self.channels.borrow().keys().copied());
        join_all(numbers.into_iter().map(|it| handlers::wind_up(self, it))).await;
    }
}
