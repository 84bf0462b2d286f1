//! From the greeting to an open channel.

use corewood_wire::amqp::{FRAME_BYTES_MIN, Method};
use corewood_wire::message::{TableBuf, Value};

use super::{CHANNEL, Connection, FRAME_BYTES_MAX};
use crate::{Error, Mechanism, Options};

const EXTERNAL: &str = "EXTERNAL";
const GUEST: &str = "\0guest\0guest";
/// Without these, a server hangs up on a wrong password and keeps quiet about a deleted queue.
const CAPABILITIES: [&str; 2] = ["authentication_failure_close", "consumer_cancel_notify"];

/// AMQP has no SCRAM, and whoever asked for that does not expect the password to be readable.
pub(super) fn plain_response(options: &Options) -> Result<Option<String>, Error> {
    match &options.login {
        Some(login) if login.mechanism() != Mechanism::Plain && options.tls.is_none() => Err(
            Error::Usage("AMQP sends the password itself; use TLS, or give --mechanism plain"),
        ),
        login => Ok(login.as_ref().map(|it| it.plain_message())),
    }
}

impl Connection {
    pub(super) async fn shake_hands(
        &mut self,
        plain_response: Option<&str>,
        vhost: &str,
    ) -> Result<(), Error> {
        self.log_in(plain_response).await?;
        self.tune().await?;
        Method::ConnectionOpen { vhost }.put(&mut self.output, 0);
        let is_open = |it: Method<'_>| matches!(it, Method::ConnectionOpenOk {}).then_some(());
        self.wait_for(is_open).await?;
        self.ask(Method::ChannelOpen {}, Method::ChannelOpenOk {})
            .await
    }

    async fn log_in(&mut self, plain_response: Option<&str>) -> Result<(), Error> {
        let offers_external = self.wait_for(|method| match method {
            Method::ConnectionStart { mechanisms, .. } => {
                let mut names = mechanisms.split(|byte| *byte == b' ');
                Some(names.any(|name| name == EXTERNAL.as_bytes()))
            }
            _ => None,
        });
        let (mechanism, response) = match (plain_response, offers_external.await?) {
            (None, true) => (EXTERNAL, ""),
            (response, _) => (Mechanism::Plain.name(), response.unwrap_or(GUEST)),
        };
        let capabilities = TableBuf::from_iter(CAPABILITIES.map(|it| (it, Value::Boolean(true))));
        let properties = TableBuf::from_iter([
            ("product", Value::text(env!("CARGO_PKG_NAME"))),
            ("capabilities", capabilities.as_value()),
        ]);
        let answer = Method::ConnectionStartOk {
            properties: properties.as_table(),
            mechanism,
            response: response.as_bytes(),
            locale: "en_US",
        };
        answer.put(&mut self.output, 0);
        Ok(())
    }

    async fn tune(&mut self) -> Result<(), Error> {
        let offer = self.wait_for(|method| match method {
            Method::ConnectionTune { frame_max, .. } => Some(frame_max as usize),
            _ => None,
        });
        self.frame_bytes_max = match offer.await? {
            0 => FRAME_BYTES_MAX,
            offer => offer.clamp(FRAME_BYTES_MIN, FRAME_BYTES_MAX),
        };
        let answer = Method::ConnectionTuneOk {
            channel_max: CHANNEL,
            frame_max: self.frame_bytes_max as u32,
            heartbeat: 0,
        };
        answer.put(&mut self.output, 0);
        Ok(())
    }
}
