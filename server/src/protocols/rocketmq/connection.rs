//! One client's connection.
//!
//! Requests are begun in their order, each as a task, and answered as they end. A send to a partition
//! that this node leads is in line when its task has first run, so such sends keep their order.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use corewood_wire::access::Operation;
use corewood_wire::rocketmq::{Command, DecodeError, FRAME_BYTES_MAX, Kind, request};
use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::handlers::{self, Call};
use super::outbox::Slot;
use super::session::Session;
use crate::cluster::policy::Direction;
use crate::protocols::Broker;
use crate::runtime::{Budget, Framing, Hangup, Inbound, Lease, RequestKind, Seat, Socket, Turn};
use crate::services::access::{On, REFUSAL_DELAY, Visitor};
use crate::services::presence::Notice;

/// What handling any request takes, beside its bytes and a copy of them.
const REQUEST_OVERHEAD_BYTES: usize = 3 << 10;
const FRAMING: Framing = Framing {
    bytes_max: FRAME_BYTES_MAX,
    margins: (0, 0),
    head_bytes: 0,
    cost: |size, _| REQUEST_OVERHEAD_BYTES + 2 * size,
};
/// There is no login, so a client's first request may be as large as a message. A small one needs no
/// memory from the budget, and any other gets none that ordinary requests could be waiting for.
const STRANGERS_FRAMING: Framing = Framing {
    bytes_max: 5 << 20,
    margins: (0, 0),
    head_bytes: 0,
    cost: |size, _| {
        if size <= 4 << 10 {
            0
        } else {
            Budget::LARGE_BYTES_MIN.max(2 * size)
        }
    },
};
const TICK: Duration = Duration::from_secs(1);
/// How long a closing connection lets the client read the last responses.
const LINGER: Duration = Duration::from_millis(200);

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
enum Ending {
    #[error(transparent)]
    Hangup(#[from] Hangup),
    #[error("its request cannot be read: {0}")]
    Malformed(#[from] DecodeError),
    #[error("the server is shutting down")]
    Draining,
}

fn within_limit(broker: &Broker, framing: Framing) -> Framing {
    Framing {
        bytes_max: framing.bytes_max.min(broker.profile.request_bytes_max),
        ..framing
    }
}

/// It may be cancelled for as long as `seat` has not been admitted.
pub(crate) async fn serve(
    broker: Rc<Broker>,
    socket: Socket,
    client: SocketAddr,
    visitor: Visitor,
    seat: &Seat,
) {
    let framing = within_limit(&broker, STRANGERS_FRAMING);
    let (mut inbound, mut outbound) = broker.open(socket, framing, broker.profile.timeouts.stall);
    let (session, notices) = Session::new(broker.clone(), client, visitor);
    {
        let mut sending = pin!(session.outbox.run(&mut outbound).fuse());
        let ending = tokio::select! {
            biased;
            hangup = &mut sending => hangup.into(),
            Err(ending) = receive(&session, &mut inbound, seat) => ending,
            never = pass_on(&session, notices) => match never {},
            never = keep_house(&session) => match never {},
            () = broker.draining() => Ending::Draining,
        };
        let is_usual = matches!(
            ending,
            Ending::Hangup(Hangup::Closed | Hangup::Idle | Hangup::Socket(_)) | Ending::Draining
        );
        broker.note_closing(client, &ending, is_usual);
        inbound.abandon_frame();
        // What was sent one-way just before the close counts too.
        let mut closing = pin!(session.close());
        tokio::select! {
            () = &mut closing => {}
            _ = &mut sending => closing.await,
        }
    }
    drop(outbound);
    drop(timeout(LINGER, inbound.discard()).await);
}

async fn receive(
    session: &Rc<Session>,
    inbound: &mut Inbound,
    seat: &Seat,
) -> Result<Infallible, Ending> {
    let (broker, mut turn) = (&session.broker, Turn::begin());
    loop {
        if !session.visitor.borrow().is_stranger() {
            seat.admit();
            inbound.reframe(within_limit(broker, FRAMING));
        }
        session.pause().await;
        let slot = session.outbox.slot().await;
        let (frame, lease) = inbound.next().await?;
        begin(session, &frame, slot, lease).await?;
        turn.yield_if_over().await;
    }
}

async fn begin(
    session: &Rc<Session>,
    frame: &[u8],
    slot: Slot,
    lease: Lease,
) -> Result<(), Ending> {
    let (command, began, broker) = (Command::decode(frame)?, Instant::now(), &session.broker);
    if command.kind == Kind::Response {
        return Ok(());
    }
    let (kind, admitted) = (kind_of(command.code), session.admit(&command));
    if let (Ok(()), Some(direction)) = (&admitted, direction_of(kind)) {
        session.inherit_debt(direction, &lease).await?;
    }
    if admitted.is_err() {
        Box::pin(sleep(REFUSAL_DELAY)).await;
    }
    if !broker.budget.has_room_for_response() {
        broker.budget.room_for_response().await;
    }
    let mut lease = Some(lease);
    let job = admitted.and_then(|()| {
        handlers::begin(
            Call {
                session,
                command: &command,
            },
            &mut lease,
        )
    });
    let (
        session,
        Command {
            encoding,
            opaque,
            kind: manner,
            ..
        },
    ) = (session.clone(), command);
    spawn_local(async move {
        let outcome = async { job?.await }.await;
        let (broker, _lease) = (&session.broker, lease);
        broker
            .partitions
            .meters
            .counts()
            .answered(kind, began.elapsed());
        if manner != Kind::OneWay {
            let frame = outcome.unwrap_or_else(Into::into).encode(encoding, opaque);
            let lease = broker
                .budget
                .charge_response(frame.iter().map(Vec::capacity).sum());
            session.outbox.put(frame.map(Into::into), slot, lease);
        } else if let Err(refusal) = outcome
            && broker.may_warn()
        {
            tracing::warn!(client = %session.client, "a one-way {} has failed: {refusal}", kind.name);
        }
    });
    Ok(())
}

fn kind_of(code: i16) -> RequestKind {
    let name = request::ALL
        .iter()
        .find(|it| it.0 == code)
        .map_or("Other", |it| it.1);
    // Codes that share a name share their series.
    let code = request::ALL
        .iter()
        .find(|it| it.1 == name)
        .map_or(-1, |it| it.0);
    RequestKind {
        protocol: "rocketmq",
        is_write: code == request::SEND,
        code,
        name,
    }
}

fn direction_of(kind: RequestKind) -> Option<Direction> {
    match kind.code {
        request::SEND => Some(Direction::Produce),
        request::PULL => Some(Direction::Consume),
        _ => None,
    }
}

async fn pass_on(session: &Session, mut notices: mpsc::Receiver<(Notice, Lease)>) -> Infallible {
    loop {
        let (notice, lease) = notices.recv().await.expect("the session has a sender");
        let frame = match notice {
            Notice::Changed(group) => {
                let command = Command {
                    kind: Kind::OneWay,
                    code: request::CONSUMERS_CHANGED,
                    ..Command::default()
                };
                Bytes::from(command.with("consumerGroup", group).encode())
            }
            Notice::Question { topic, frame }
                if session.may_still(Operation::Write, On::Topic(&topic)) =>
            {
                frame
            }
            Notice::Question { .. } => continue,
        };
        session
            .outbox
            .put([frame, Bytes::new()], session.outbox.slot().await, lease);
    }
}

async fn keep_house(session: &Session) -> Infallible {
    loop {
        sleep(TICK).await;
        session.tick(Instant::now()).await;
    }
}
