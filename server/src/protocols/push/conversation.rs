//! Running a connection, and ending it in order.
//!
//! Its frames are handled one after the other. A message or an ack is only passed on, and anything else is
//! finished before the next frame is read. Deliveries and confirms go out meanwhile.

use std::convert::Infallible;
use std::fmt::Display;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::time::{sleep, timeout};

use super::Caller;
use super::outbox::Outbox;
use crate::cluster::policy::Direction;
use crate::protocols::Broker;
use crate::runtime::{Framing, Hangup, Inbound, Outbound, Socket};

const TICK: Duration = Duration::from_millis(500);
/// How long the end of a connection may take while the server shuts down.
const DRAIN_TIME_MAX: Duration = Duration::from_secs(3);
/// How long the client then has to take the last frames, and to answer them.
pub(in crate::protocols) const LINGER: Duration = Duration::from_secs(1);

/// Why a connection ends. `F` is what its protocol tells a client.
#[derive(Debug, thiserror::Error)]
pub(in crate::protocols) enum Ending<F: Display> {
    #[error(transparent)]
    Hangup(#[from] Hangup),
    /// Its text has the client's own names.
    #[error("{:?}", .0.to_string())]
    Fault(F),
    #[error("the client has asked for that")]
    Asked,
    #[error("it speaks another protocol")]
    Stranger,
    #[error("the server is shutting down")]
    Draining,
}

impl<F: Display> Ending<F> {
    pub(in crate::protocols) fn report(&self, broker: &Broker, client: SocketAddr) {
        let is_usual = matches!(
            self,
            Self::Hangup(Hangup::Closed | Hangup::Socket(_)) | Self::Asked | Self::Draining
        );
        broker.note_closing(client, self, is_usual);
    }
}

/// A protocol's side of one connection.
pub(in crate::protocols) trait Talk {
    type Sent;
    type Fault: Display;

    fn caller(&self) -> &Caller<Self::Sent>;
    async fn receive(&self, inbound: &mut Inbound) -> Result<Infallible, Ending<Self::Fault>>;
    /// Passes on what the stations send, until the connection has to end. It may then be called again.
    async fn hear_news(&self) -> Self::Fault;
    /// Twice a second.
    fn tick(&self, now: Instant) -> Result<(), Ending<Self::Fault>>;
    fn put_heartbeat(output: &mut Vec<u8>);
    fn put_farewell(&self, ending: &Ending<Self::Fault>, output: &mut Vec<u8>);
    /// Ends its consumers, gives back their messages, and waits until their verdicts are stored.
    async fn wind_up(&self);
}

pub(in crate::protocols) fn open(
    broker: &Broker,
    socket: Socket,
    framing: Framing,
) -> (Inbound, Outbound) {
    // A consumer may be too busy to read for as long as it likes, unless others need that memory.
    broker.open(socket, framing, Duration::MAX)
}

/// Lets the client read the last frames.
pub(in crate::protocols) async fn hang_up(inbound: Inbound, outbound: Outbound) {
    drop(outbound);
    drop(timeout(LINGER / 5, inbound.discard()).await);
}

pub(in crate::protocols) async fn converse<T: Talk>(
    talk: &T,
    client: SocketAddr,
    inbound: &mut Inbound,
    outbound: &mut Outbound,
) -> Ending<T::Fault> {
    let caller @ Caller { broker, outbox, .. } = talk.caller();
    let mut sending = pin!(outbox.run(outbound, &broker.budget).fuse());
    let out_of_time = || async {
        broker.draining().await;
        sleep(DRAIN_TIME_MAX).await;
    };
    let ending = {
        let mut receiving = pin!(talk.receive(inbound));
        let ending = tokio::select! {
            biased;
            Err(ending) = &mut receiving => ending,
            fault = talk.hear_news() => Ending::Fault(fault),
            hangup = &mut sending => hangup.into(),
            never = pass_credits(caller) => match never {},
            Err(ending) = keep_house(talk) => ending,
            () = broker.draining() => Ending::Draining,
        };
        caller.is_ending.set(true);
        if caller.is_bound.get() {
            tokio::select! {
                biased;
                _ = receiving => {}
                () = async { loop { talk.hear_news().await; } } => {}
                () = Box::pin(out_of_time()) => {}
            }
        }
        ending
    };
    ending.report(broker, client);
    inbound.abandon_frame();
    let say_farewell = |ending: &Ending<T::Fault>| {
        outbox.put_with(|output| talk.put_farewell(ending, output));
        outbox.seal();
    };
    // Whatever has ended it, what has been handed to queues still counts.
    let finish = async {
        tokio::join!(talk.wind_up(), caller.all_answered());
        caller.delete_own_queues().await;
    };
    let closing = async {
        if let Ending::Fault(_) | Ending::Hangup(_) = ending {
            say_farewell(&ending);
        }
        tokio::select! {
            () = Box::pin(finish) => {}
            // The answer to a close would say that all before it is stored.
            () = out_of_time() => say_farewell(&Ending::Draining),
        }
        say_farewell(&ending);
        drop(timeout(LINGER, outbox.until(Outbox::is_idle)).await);
    };
    let hearing = async {
        loop {
            say_farewell(&Ending::Fault(talk.hear_news().await));
        }
    };
    tokio::select! {
        biased;
        () = closing => {}
        () = hearing => {}
        () = async { sending.await; std::future::pending().await } => {}
    }
    ending
}

/// Lets the stations send more, as fast as the socket and the client's quota allow.
async fn pass_credits<T>(caller: &Caller<T>) -> Infallible {
    loop {
        let credits = caller.outbox.passed().await;
        let pause = caller.charge(
            Direction::Consume,
            credits.iter().map(|it| it.bytes()).sum(),
        );
        if !pause.is_zero() {
            Box::pin(sleep(pause)).await;
        }
        caller.patron.pass(&credits);
    }
}

async fn keep_house<T: Talk>(talk: &T) -> Result<Infallible, Ending<T::Fault>> {
    let (caller, mut last_beat) = (talk.caller(), Instant::now());
    loop {
        let interval = caller.heartbeats.get().0;
        sleep(interval.map_or(TICK, |it| it.min(TICK))).await;
        let now = Instant::now();
        if interval.is_some_and(|it| now + TICK.min(it) - last_beat >= it)
            && caller.outbox.is_idle()
        {
            caller.outbox.put_with(T::put_heartbeat);
            last_beat = now;
        }
        talk.tick(now)?;
    }
}
