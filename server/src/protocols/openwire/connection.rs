//! One client's connection.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use corewood_wire::message::{TableBuf, Value};
use corewood_wire::openwire::{
    self as wire, BrokerId, BrokerInfo, Command, DecodeError, ExceptionResponse, Head,
    KeepAliveInfo, MAGIC, Response, Throwable, VERSIONS, WireFormatInfo,
};

use super::advisories::Advisories;
use super::messages::Receipt;
use super::replay::Replay;
use crate::protocols::Broker;
use crate::protocols::jms::{
    Audience, Cause, Client, Ending, Fault, Outcome, Sent, frame_bytes_max,
};
use crate::protocols::push::{self, Caller, Talk};
use crate::runtime::{Framing, Hangup, Inbound, Lease, Seat, Socket, Turn};
use crate::services::access::Visitor;
use crate::services::stations::ConsumerId;

/// A stranger's frames are too small to need the budget, and so cannot keep it from others.
const STRANGERS_FRAMING: Framing = Framing {
    bytes_max: 8 << 10,
    margins: (0, 0),
    head_bytes: 0,
    cost: |_, _| 0,
};
/// The client may ask for less, or with 0 for no limit.
const SILENCE_MS_MAX: i64 = 30_000;
const SILENCE_OPTION: &str = "MaxInactivityDuration";

/// The numbers of a session, and of a consumer or a producer within it.
pub(super) type Numbers = (i64, i64);

pub(super) struct Session<'a> {
    pub client: Client<Receipt>,
    seat: &'a Seat,
    /// What the client calls its connection, once it has logged in.
    pub name: RefCell<Option<String>>,
    pub consumers: RefCell<BTreeMap<Numbers, ConsumerId>>,
    pub consumer_numbers: RefCell<BTreeMap<ConsumerId, Numbers>>,
    /// The producers that wait to be told when there is room for more.
    pub windowed: RefCell<BTreeMap<Numbers, Lease>>,
    pub advisories: RefCell<Advisories>,
    pub replay: RefCell<Replay>,
    has_greeted: Cell<bool>,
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
        name: RefCell::default(),
        consumers: RefCell::default(),
        consumer_numbers: RefCell::default(),
        windowed: RefCell::default(),
        advisories: RefCell::default(),
        replay: RefCell::default(),
        has_greeted: Cell::new(false),
        seat,
    };
    push::converse(&session, client, &mut inbound, &mut outbound).await;
    push::hang_up(inbound, outbound).await;
}

impl From<DecodeError> for Fault {
    fn from(error: DecodeError) -> Self {
        Self::other(error)
    }
}

fn throwable(fault: &Fault) -> Throwable<'static> {
    // Clients for Jakarta read these as their own.
    let class = match fault.cause {
        Cause::Security => "java.lang.SecurityException",
        Cause::Destination => "javax.jms.InvalidDestinationException",
        Cause::Selector => "javax.jms.InvalidSelectorException",
        Cause::Resources => "javax.jms.ResourceAllocationException",
        Cause::RolledBack => "javax.jms.TransactionRolledBackException",
        Cause::InUse | Cause::Interrupted | Cause::Other => "javax.jms.JMSException",
    };
    Throwable(Some((Some(class.into()), Some(fault.to_string().into()))))
}

fn complaint(fault: &Fault) -> Command<'static> {
    Command::ConnectionError(wire::ConnectionError {
        error: throwable(fault),
        ..Default::default()
    })
}

impl Session<'_> {
    pub(super) fn put(&self, command: &Command<'_>) {
        self.client.outbox.put_with(|output| command.put(output));
    }

    /// A failure that the client does not wait for goes to its exception listener.
    pub(super) fn answer(
        &self,
        Head {
            id: request,
            wants_response,
        }: Head,
        outcome: &Outcome,
    ) {
        match outcome {
            // Its own failover says more than an answer could.
            Err(fault) if fault.cause == Cause::Interrupted => {}
            Ok(()) if wants_response => self.put(&Command::Response(Response {
                request,
                ..Default::default()
            })),
            Ok(()) => {}
            Err(fault) if wants_response => {
                self.put(&Command::ExceptionResponse(ExceptionResponse {
                    error: throwable(fault),
                    request,
                    ..Default::default()
                }))
            }
            Err(fault) => self.put(&complaint(fault)),
        }
    }

    async fn greet(&self, inbound: &mut Inbound) -> Result<(), Ending> {
        let (broker, mut options) = (&self.client.broker, Vec::new());
        let offered = [
            (SILENCE_OPTION, Value::long(SILENCE_MS_MAX)),
            ("MaxInactivityDurationInitalDelay", Value::long(10_000)),
            ("MaxFrameSize", Value::long(frame_bytes_max(broker) as i64)),
            ("TcpNoDelayEnabled", Value::Boolean(true)),
            ("ProviderName", Value::text("Corewood")),
        ];
        wire::encode_map(TableBuf::from_iter(offered).as_table(), &mut options);
        self.put(&Command::WireFormatInfo(WireFormatInfo {
            magic: MAGIC,
            version: *VERSIONS.end(),
            options: Some(&options),
        }));

        let (frame, _lease) = inbound.next().await?;
        let Ok(Command::WireFormatInfo(WireFormatInfo {
            magic: MAGIC,
            version,
            options,
        })) = Command::decode(&frame)
        else {
            return Err(Ending::Stranger);
        };
        if version < *VERSIONS.start() {
            return Err(Fault::unsupported(&format!(
                "version {version} of OpenWire; use a client of 5.9 or later"
            ))
            .into());
        }
        let options = options
            .map(wire::decode_map)
            .transpose()
            .map_err(Fault::from)?
            .unwrap_or_default();
        let silence = options
            .as_table()
            .get(SILENCE_OPTION)
            .and_then(Value::as_integer)
            .filter(|it| *it > 0);
        let silence = silence.map(|it| Duration::from_millis(it.clamp(100, SILENCE_MS_MAX) as u64));
        self.client
            .heartbeats
            .set((silence.map(|it| it / 3), silence.map(|it| 2 * it)));
        // A client begins its own only after a while.
        inbound
            .set_idle_timeout(silence.map_or(Duration::MAX, |it| 2 * it + Duration::from_secs(10)));

        let name = format!("corewood-{}", broker.profile.node);
        let id = BrokerId {
            value: Some(format!("ID:{}-{}", broker.profile.cluster_id, broker.profile.node).into()),
        };
        self.put(&Command::BrokerInfo(BrokerInfo {
            broker: Some(id),
            name: Some(name.into()),
            ..Default::default()
        }));
        self.has_greeted.set(true);
        Ok(())
    }
}

impl Talk for Session<'_> {
    type Sent = Sent<Receipt>;
    type Fault = Fault;

    fn caller(&self) -> &Caller<Self::Sent> {
        &self.client
    }

    async fn receive(&self, inbound: &mut Inbound) -> Result<Infallible, Ending> {
        Box::pin(self.greet(inbound)).await?;
        let (mut turn, broker) = (Turn::begin(), &self.client.broker);
        loop {
            // A client names itself only when it is first used.
            if self.name.borrow().is_some() || !broker.access.is_enabled() {
                self.seat.admit();
                inbound.reframe(Framing {
                    bytes_max: frame_bytes_max(broker),
                    cost: |size, _| 1024 + 2 * size,
                    ..STRANGERS_FRAMING
                });
            }
            self.client.await_turn().await?;
            let (frame, lease) = inbound.next().await?;
            self.client.review()?;
            self.take(&frame, lease).await?;
            turn.yield_if_over().await;
        }
    }

    async fn hear_news(&self) -> Fault {
        self.client.hear_news(self).await
    }

    fn tick(&self, now: Instant) -> Result<(), Ending> {
        self.client
            .end_vain_pulls(now)
            .into_iter()
            .for_each(|it| self.dry(it));
        self.follow_topology();
        Ok(self.client.review()?)
    }

    fn put_heartbeat(output: &mut Vec<u8>) {
        Command::KeepAliveInfo(KeepAliveInfo::default()).put(output);
    }

    /// One that is to connect again is told nothing, since that would reach its application.
    fn put_farewell(&self, ending: &Ending, output: &mut Vec<u8>) {
        match ending {
            _ if !self.has_greeted.get() => {}
            Ending::Fault(fault)
                if !matches!(fault.cause, Cause::Interrupted | Cause::RolledBack) =>
            {
                complaint(fault).put(output)
            }
            Ending::Hangup(hangup @ Hangup::Oversized { .. }) => {
                complaint(&Fault::other(hangup)).put(output)
            }
            _ => {}
        }
    }

    async fn wind_up(&self) {
        self.client.wind_up().await;
    }
}
