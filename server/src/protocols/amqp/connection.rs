//! One client's connection.
//!
//! Its frames are handled one after the other. A publish or an ack is only passed on, and any other method
//! is finished before the next frame is read. Deliveries and confirms go out meanwhile.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use corewood_wire::amqp::{Code, FRAME_BYTES_MIN, Frame, GREETING, LEAD_BYTES, Method, Payload};
use futures_util::FutureExt;
use tokio::time::{sleep, timeout};

use super::exception::{Ending, Exception};
use super::handlers;
use super::handshake::Handshake;
use super::session::Session;
use crate::cluster::policy::Direction;
use crate::protocols::Broker;
use crate::runtime::{Framing, Hangup, Inbound, Outbound, Seat, Socket, Turn};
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
const TICK: Duration = Duration::from_millis(500);
/// How long the end of a connection may take while the server shuts down.
const DRAIN_TIME_MAX: Duration = Duration::from_secs(3);
/// How long the client then has to take the last frames, and to answer them.
const LINGER: Duration = Duration::from_secs(1);

/// It may be cancelled for as long as `seat` has not been admitted.
pub(crate) async fn serve(
    broker: Rc<Broker>,
    socket: Socket,
    client: SocketAddr,
    mut visitor: Visitor,
    seat: &Seat,
) {
    let ((reader, writer), budget) = (socket.split(), &broker.budget);
    let mut inbound = Inbound::new(
        reader,
        budget.clone(),
        STRANGERS_FRAMING,
        broker.profile.timeouts,
    );
    // A consumer may be too busy to read for as long as it likes, unless others need that memory.
    let mut outbound = Outbound::new(
        writer,
        budget.clone(),
        broker.file_senders.clone(),
        Duration::MAX,
    );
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
    let report = |ending: &Ending| {
        let is_usual = matches!(
            ending,
            Ending::Hangup(Hangup::Closed | Hangup::Socket(_)) | Ending::Asked | Ending::Draining
        );
        match !is_usual && broker.may_warn() {
            true => tracing::warn!(%client, "closing the connection: {ending}"),
            false => tracing::debug!(%client, "closing the connection: {ending}"),
        }
    };
    let ending = match agreed {
        Ok(accord) => {
            seat.admit();
            converse(
                &Session::new(broker.clone(), accord, visitor),
                &mut inbound,
                &mut outbound,
                report,
            )
            .await
        }
        Err(ending) => {
            report(&ending);
            let mut frames = Vec::new();
            put_farewell(&ending, &mut frames);
            outbound.push(frames.into());
            drop(timeout(LINGER, outbound.flush(|| false)).await);
            ending
        }
    };
    // The client answers a close, and some take it ill if they cannot.
    if let Ending::Exception(_) | Ending::Draining = ending {
        drop(timeout(LINGER, await_close_ok(&mut inbound)).await);
    }
    drop(outbound);
    drop(timeout(LINGER / 5, inbound.discard()).await);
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
        Ending::Hangup(_) => {}
        Ending::Exception(exception) => exception.put(output, 0),
        Ending::Asked => Method::ConnectionCloseOk {}.put(output, 0),
        Ending::Stranger => output.extend(GREETING),
        Ending::Draining => {
            Exception::new(Code::ConnectionForced, ending.to_string()).put(output, 0)
        }
    }
}

async fn converse(
    session: &Session,
    inbound: &mut Inbound,
    outbound: &mut Outbound,
    report: impl Fn(&Ending),
) -> Ending {
    let mut sending = pin!(session.outbox.run(outbound, &session.broker.budget).fuse());
    let ending = tokio::select! {
        biased;
        Err(ending) = receive(session, inbound) => ending,
        exception = session.hear_news() => exception.into(),
        hangup = &mut sending => hangup.into(),
        never = pass_credits(session) => match never {},
        ending = keep_house(session) => ending,
        () = session.broker.draining() => Ending::Draining,
    };
    report(&ending);
    inbound.abandon_frame();
    let say_farewell = |ending: &Ending| {
        session
            .outbox
            .put_with(|output| put_farewell(ending, output));
        session.outbox.seal();
    };
    // Whatever has ended it, what the client has sent before still counts.
    let closing = async {
        if let Ending::Exception(_) | Ending::Hangup(_) = ending {
            say_farewell(&ending);
        }
        tokio::select! {
            () = Box::pin(session.close()) => {}
            () = async { session.broker.draining().await; sleep(DRAIN_TIME_MAX).await } => {}
        }
        say_farewell(&ending);
        drop(timeout(LINGER, session.outbox.drained()).await);
    };
    let hearing = async {
        loop {
            say_farewell(&session.hear_news().await.into());
        }
    };
    tokio::select! {
        biased;
        () = hearing => {}
        () = async { sending.await; std::future::pending().await } => {}
        () = closing => {}
    }
    ending
}

async fn receive(session: &Session, inbound: &mut Inbound) -> Result<Infallible, Ending> {
    let (mut turn, bytes_max) = (Turn::begin(), session.accord.frame_bytes_max);
    inbound.set_idle_timeout(session.accord.heartbeat.map_or(Duration::MAX, |it| 2 * it));
    loop {
        // A message has its lease from its header on, and its rest must not wait behind others that want one.
        let cost: fn(usize, &[u8]) -> usize = match session.unfinished_bytes.get() {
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
        session.pause().await;
        session.outbox.room().await;
        let (frame, lease) = inbound.next().await?;
        session.review()?;
        handlers::take(session, Frame::decode(&frame)?, lease).await?;
        turn.yield_if_over().await;
    }
}

/// Lets the stations send more, as fast as the socket and the client's quota allow.
async fn pass_credits(session: &Session) -> Infallible {
    loop {
        let credits = session.outbox.passed().await;
        let pause = session.charge(
            Direction::Consume,
            credits.iter().map(|it| it.bytes()).sum(),
        );
        if !pause.is_zero() {
            Box::pin(sleep(pause)).await;
        }
        session.patron.pass(&credits);
    }
}

async fn keep_house(session: &Session) -> Ending {
    let (mut last_beat, stall) = (Instant::now(), session.broker.profile.timeouts.stall);
    loop {
        sleep(TICK).await;
        let now = Instant::now();
        if session
            .accord
            .heartbeat
            .is_some_and(|it| now - last_beat >= it / 2)
            && session.outbox.is_idle()
        {
            session.outbox.put_with(Frame::put_heartbeat);
            last_beat = now;
        }
        if let Some(hangup) = session
            .channels
            .borrow()
            .values()
            .find_map(|it| it.incoming.as_ref()?.judge(now, stall))
        {
            return hangup.into();
        } else if let Err(exception) = session.review() {
            return exception.into();
        }
    }
}
