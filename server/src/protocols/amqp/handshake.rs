//! From a client's greeting until its connection is open.

use std::sync::Arc;
use std::time::Duration;

use corewood_wire::amqp::{Code, FRAME_BYTES_MIN, Frame, GREETING, Method, Payload};
use corewood_wire::kafka::sasl::PLAIN;
use corewood_wire::message::{Table, TableBuf, Value};

use super::exception::{Ending, Exception};
use crate::protocols::{Broker, push};
use crate::runtime::{Inbound, Outbound};
use crate::services::access::{Visitor, parse_plain};

const CHANNELS_MAX: u16 = 2047;
const FRAME_BYTES_MAX: u32 = 128 << 10;
const HEARTBEAT_SECONDS: u16 = 60;

const AMQPLAIN: &str = "AMQPLAIN";
const EXTERNAL: &str = "EXTERNAL";
const CAPABILITIES: [&str; 9] = [
    "authentication_failure_close",
    "basic.nack",
    "connection.blocked",
    "consumer_cancel_notify",
    "consumer_priorities",
    "direct_reply_to",
    "exchange_exchange_bindings",
    "per_consumer_qos",
    "publisher_confirms",
];

/// What the two have agreed on.
#[derive(Debug)]
pub(super) struct Accord {
    pub space: Arc<str>,
    /// As the client has given it, even where nobody has to log in.
    pub user: Vec<u8>,
    pub channels_max: u16,
    pub frame_bytes_max: usize,
    pub heartbeat: Option<Duration>,
    pub hears_of_cancels: bool,
    pub hears_of_blocks: bool,
    /// Celery changes its prefetch count while it consumes, and counts on that unless the server is RabbitMQ.
    pub moves_prefetch: bool,
}

pub(super) struct Handshake<'a> {
    pub broker: &'a Broker,
    pub inbound: &'a mut Inbound,
    pub outbound: &'a mut Outbound,
    pub visitor: &'a mut Visitor,
}

fn unexpected(wanted: &str) -> Ending {
    Exception::new(Code::CommandInvalid, format!("expected '{wanted}'")).into()
}

impl Handshake<'_> {
    async fn send(&mut self, method: Method<'_>) -> Result<(), Ending> {
        let mut frame = Vec::new();
        method.put(&mut frame, 0);
        self.outbound.push(frame.into());
        Ok(self.outbound.flush(|| false).await?)
    }

    /// Gives `take` the next method.
    async fn receive<T>(
        &mut self,
        take: impl AsyncFnOnce(&mut Self, Method<'_>) -> Result<T, Ending>,
    ) -> Result<T, Ending> {
        loop {
            let (frame, _lease) = self.inbound.next().await?;
            return match Frame::decode(&frame)? {
                Frame {
                    channel: 0,
                    payload: Payload::Heartbeat,
                } => continue,
                Frame {
                    channel: 0,
                    payload: Payload::Method(Method::ConnectionClose { .. }),
                } => Err(Ending::Asked),
                Frame {
                    channel: 0,
                    payload: Payload::Method(method),
                } => take(self, method).await.map_err(|ending| match ending {
                    Ending::Fault(it) => it.caused_by(method.id()).into(),
                    ending => ending,
                }),
                _ => Err(
                    Exception::new(Code::UnexpectedFrame, "the connection is not open yet").into(),
                ),
            };
        }
    }

    pub(super) async fn run(mut self) -> Result<Accord, Ending> {
        if self.inbound.greeting().await? != GREETING {
            return Err(Ending::Stranger);
        }
        let capabilities = TableBuf::from_iter(CAPABILITIES.map(|it| (it, Value::Boolean(true))));
        let properties = TableBuf::from_iter([
            ("capabilities", capabilities.as_value()),
            ("cluster_name", Value::text(&self.broker.profile.cluster_id)),
            ("platform", Value::text("Rust")),
            ("product", Value::text("Corewood")),
            ("version", Value::text(env!("CARGO_PKG_VERSION"))),
        ]);
        let mechanisms = self.mechanisms().join(" ");
        self.send(Method::ConnectionStart {
            major: 0,
            minor: 9,
            properties: properties.as_table(),
            mechanisms: mechanisms.as_bytes(),
            locales: b"en_US",
        })
        .await?;
        let mut accord = self.receive(Self::take_start).await?;

        self.send(Method::ConnectionTune {
            channel_max: CHANNELS_MAX,
            frame_max: FRAME_BYTES_MAX,
            heartbeat: HEARTBEAT_SECONDS,
        })
        .await?;
        self.receive(async |_, method| take_tuning(method, &mut accord))
            .await?;
        let spaces = &self.broker.profile.settings.amqp_vhosts;
        let open = async |_: &mut Self, method: Method<'_>| match method {
            Method::ConnectionOpen { vhost } if spaces.iter().any(|it| it == vhost) => {
                Ok(vhost.into())
            }
            Method::ConnectionOpen { vhost } => Err(Exception::new(
                Code::NotAllowed,
                format!("vhost {vhost} not found; add it to amqp-vhosts"),
            )
            .into()),
            _ => Err(unexpected("connection.open")),
        };
        accord.space = self.receive(open).await?;
        self.send(Method::ConnectionOpenOk {}).await?;
        Ok(accord)
    }

    fn mechanisms(&self) -> Vec<&'static str> {
        let access = &self.broker.access;
        let takes_passwords = !access.is_enabled() || access.mechanisms().any(|it| it.0 == PLAIN);
        let with_password = [PLAIN, AMQPLAIN].into_iter().filter(|_| takes_passwords);
        with_password
            .chain(self.visitor.identity().map(|_| EXTERNAL))
            .collect()
    }

    async fn take_start(&mut self, method: Method<'_>) -> Result<Accord, Ending> {
        let Method::ConnectionStartOk {
            properties,
            mechanism,
            response,
            ..
        } = method
        else {
            return Err(unexpected("connection.start-ok"));
        };
        let Some(user) = self.log_in(mechanism, response).await else {
            let text = format!(
                "Login was refused using authentication mechanism {mechanism}. Check the user's name and password"
            );
            return Err(Exception::new(Code::AccessRefused, text).into());
        };
        let capabilities = properties
            .get("capabilities")
            .and_then(Value::as_table)
            .unwrap_or_default();
        let can = |name| capabilities.get(name) == Some(Value::Boolean(true));
        Ok(Accord {
            space: "".into(),
            channels_max: CHANNELS_MAX,
            frame_bytes_max: FRAME_BYTES_MAX as usize,
            heartbeat: None,
            hears_of_cancels: can("consumer_cancel_notify"),
            hears_of_blocks: can("connection.blocked"),
            moves_prefetch: properties.get("product") == Some(Value::text("py-amqp")),
            user,
        })
    }

    /// Gives the user's name.
    async fn log_in(&mut self, mechanism: &str, response: &[u8]) -> Option<Vec<u8>> {
        let (name, password) = match *self.mechanisms().iter().find(|it| **it == mechanism)? {
            EXTERNAL => return Some(self.visitor.user().into()),
            AMQPLAIN => {
                let table = Table::parse(response).ok()?;
                (
                    table.get("LOGIN")?.as_text()?.as_bytes(),
                    table.get("PASSWORD")?.as_text()?.as_bytes(),
                )
            }
            _ => parse_plain(response)?,
        };
        let user = push::log_in(self.broker, None, Some((name, password)))
            .await
            .ok()?;
        user.into_iter().for_each(|it| self.visitor.log_in(it));
        Some(name.into())
    }
}

/// Where the client has no limit, ours holds.
fn take_tuning(method: Method<'_>, accord: &mut Accord) -> Result<(), Ending> {
    let Method::ConnectionTuneOk {
        channel_max,
        frame_max,
        heartbeat,
    } = method
    else {
        return Err(unexpected("connection.tune-ok"));
    };
    if channel_max > CHANNELS_MAX
        || frame_max > FRAME_BYTES_MAX
        || (1..FRAME_BYTES_MIN as u32).contains(&frame_max)
    {
        let text = format!(
            "channel_max can be up to {CHANNELS_MAX}, and frame_max from {FRAME_BYTES_MIN} to {FRAME_BYTES_MAX}"
        );
        return Err(Exception::new(Code::NotAllowed, text).into());
    }
    accord.channels_max = if channel_max > 0 {
        channel_max
    } else {
        CHANNELS_MAX
    };
    accord.frame_bytes_max = if frame_max > 0 {
        frame_max
    } else {
        FRAME_BYTES_MAX
    } as usize;
    accord.heartbeat = (heartbeat > 0).then(|| Duration::from_secs(heartbeat.into()));
    Ok(())
}
