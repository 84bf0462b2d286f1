//! One client's connection.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use corewood_wire::stomp::{DecodeError, Frame, Scan, Scanner, Version, put_head};

use super::commands::Subscription;
use super::messages::Receipt;
use crate::protocols::Broker;
use crate::protocols::jms::{Client, Ending, Fault, Outcome, Sent, frame_bytes_max};
use crate::protocols::push::{self, Caller, Talk};
use crate::runtime::{Framing, Hangup, Inbound, Lease, Measure, Seat, Socket, Turn};
use crate::services::access::Visitor;
use crate::services::stations::ConsumerId;

/// A stranger's frames are too small to need the budget, and so cannot keep it from others.
const STRANGERS_FRAMING: Framing = Framing {
    bytes_max: 8 << 10,
    margins: (0, 0),
    head_bytes: 0,
    cost: |_, _| 0,
};
const HEARTBEAT_MS_MIN: u32 = 100;

pub(super) struct Session<'a> {
    pub client: Client<Receipt>,
    pub version: Cell<Version>,
    pub subscriptions: RefCell<BTreeMap<ConsumerId, Subscription>>,
    pub by_name: RefCell<BTreeMap<String, ConsumerId>>,
    pub sent_count: Cell<u64>,
    /// What the frame that ends the connection has asked for.
    pub last_receipt: RefCell<Receipt>,
    seat: &'a Seat,
}

/// It may be cancelled for as long as `seat` has not been admitted.
pub(crate) async fn serve(
    broker: Rc<Broker>,
    socket: Socket,
    client: SocketAddr,
    visitor: Visitor,
    seat: &Seat,
) {
    let (mut inbound, mut outbound) = push::open(&broker, socket, STRANGERS_FRAMING);
    let session = Session {
        client: Client::new(broker, visitor),
        version: Cell::new(Version::V1_0),
        subscriptions: RefCell::default(),
        by_name: RefCell::default(),
        sent_count: Cell::new(0),
        last_receipt: RefCell::default(),
        seat,
    };
    push::converse(&session, client, &mut inbound, &mut outbound).await;
    push::hang_up(inbound, outbound).await;
}

fn malformed(error: DecodeError) -> Ending {
    Fault::other(error).into()
}

async fn next_frame(inbound: &mut Inbound) -> Result<(Bytes, Lease), Ending> {
    let mut scanner = Scanner::default();
    let measure = |input: &[u8]| {
        Ok(match scanner.scan(input).map_err(malformed)? {
            Scan::Beats(count) => Measure::Skip(count),
            Scan::Size(size) => Measure::Size(size),
            Scan::More => Measure::Unknown,
        })
    };
    inbound.next_measured(measure).await
}

impl Session<'_> {
    pub(super) fn frame<'h>(
        &self,
        output: &mut Vec<u8>,
        command: &str,
        headers: impl IntoIterator<Item = (&'h str, &'h str)>,
        body: &[u8],
    ) {
        put_head(output, command, headers, self.version.get());
        output.extend_from_slice(body);
        output.extend_from_slice(b"\0\n");
    }

    fn put_answer(&self, receipt: &Receipt, outcome: &Outcome, output: &mut Vec<u8>) {
        let receipt = receipt.as_deref().map(|it| ("receipt-id", it));
        match outcome {
            Ok(()) if receipt.is_some() => self.frame(output, "RECEIPT", receipt, b""),
            Ok(()) => {}
            Err(fault) => self.frame(
                output,
                "ERROR",
                [
                    ("message", &*fault.to_string()),
                    ("content-type", "text/plain"),
                ]
                .into_iter()
                .chain(receipt),
                b"",
            ),
        }
    }

    /// As with ActiveMQ, the connection outlasts an error that leaves it in order.
    pub(super) fn answer(&self, receipt: &Receipt, outcome: &Outcome) {
        if receipt.is_some() || outcome.is_err() {
            self.client
                .outbox
                .put_with(|output| self.put_answer(receipt, outcome, output));
        }
    }

    async fn connect(&self, frame: &Frame<'_>) -> Outcome {
        if !matches!(frame.command, "CONNECT" | "STOMP") {
            return Err(Fault::other("not connected; send CONNECT first"));
        }
        let version = Version::negotiate(frame.get("accept-version"))
            .ok_or_else(|| Fault::other("the supported versions are 1.0, 1.1 and 1.2"))?;
        let beats = frame
            .get("heart-beat")
            .filter(|_| version > Version::V1_0)
            .unwrap_or("0,0")
            .split_once(',');
        let interval = |text: &str| {
            text.trim()
                .parse::<u32>()
                .ok()
                .map(|it| if it > 0 { it.max(HEARTBEAT_MS_MIN) } else { 0 })
        };
        let (theirs, ours) = beats
            .and_then(|it| interval(it.0).zip(interval(it.1)))
            .ok_or_else(|| {
                Fault::other(
                    "heart-beat has to be two numbers of milliseconds, such as 10000,10000",
                )
            })?;
        self.client
            .log_in(
                frame.get("login"),
                frame.get("passcode"),
                frame.get("client-id"),
            )
            .await?;

        let time = |milliseconds: u32| {
            (milliseconds > 0).then(|| Duration::from_millis(milliseconds.into()))
        };
        self.client
            .heartbeats
            .set((time(ours), time(theirs).map(|it| 2 * it)));
        self.version.set(version);
        let (session, beats) = (self.name(), format!("{ours},{theirs}"));
        let headers = [
            ("version", version.name()),
            ("server", concat!("Corewood/", env!("CARGO_PKG_VERSION"))),
            ("session", frame.get("client-id").unwrap_or(&session)),
            ("heart-beat", &beats),
        ];
        let asked = frame.get("request-id").or(frame.get("receipt"));
        let answers = asked.map(|it| [("response-id", it), ("receipt-id", it)]);
        let headers = headers.into_iter().chain(answers.into_iter().flatten());
        self.client
            .outbox
            .put_with(|output| self.frame(output, "CONNECTED", headers, b""));
        Ok(())
    }

    /// What the ids of its messages and the names of its temporary destinations begin with.
    pub(super) fn name(&self) -> String {
        format!("ID:corewood-{:x}", self.client.id)
    }
}

impl Talk for Session<'_> {
    type Sent = Sent<Receipt>;
    type Fault = Fault;

    fn caller(&self) -> &Caller<Self::Sent> {
        &self.client
    }

    async fn receive(&self, inbound: &mut Inbound) -> Result<Infallible, Ending> {
        {
            let (frame, _lease) = next_frame(inbound).await?;
            Box::pin(self.connect(&Frame::decode(&frame, Version::V1_0).map_err(malformed)?))
                .await?;
        }
        self.seat.admit();
        inbound.reframe(Framing {
            bytes_max: frame_bytes_max(&self.client.broker),
            cost: |size, _| 1024 + 2 * size,
            ..STRANGERS_FRAMING
        });
        inbound.set_idle_timeout(self.client.heartbeats.get().1.unwrap_or(Duration::MAX));
        let mut turn = Turn::begin();
        loop {
            self.client.await_turn().await?;
            let (frame, lease) = next_frame(inbound).await?;
            self.client.review()?;
            self.take(
                &Frame::decode(&frame, self.version.get()).map_err(malformed)?,
                lease,
            )
            .await?;
            turn.yield_if_over().await;
        }
    }

    async fn hear_news(&self) -> Fault {
        self.client.hear_news(self).await
    }

    fn tick(&self, _: Instant) -> Result<(), Ending> {
        self.client.follow_topology();
        Ok(self.client.review()?)
    }

    fn put_heartbeat(output: &mut Vec<u8>) {
        output.push(b'\n');
    }

    fn put_farewell(&self, ending: &Ending, output: &mut Vec<u8>) {
        let outcome = match ending {
            Ending::Asked => Ok(()),
            Ending::Fault(fault) => Err(fault.clone()),
            Ending::Hangup(Hangup::Oversized { .. }) | Ending::Draining => {
                Err(Fault::other(ending))
            }
            _ => return,
        };
        self.put_answer(&self.last_receipt.borrow(), &outcome, output);
    }

    async fn wind_up(&self) {
        self.client.wind_up().await;
    }
}
