//! One socket to one broker.

mod receiver;
mod sender;
mod socket;

use std::marker::PhantomData;
use std::time::Duration;

use bytes::Bytes;
use corewood_wire::kafka::api_versions::{ApiVersion, ApiVersionsRequest};
use corewood_wire::kafka::{ApiKey, ErrorCode, Request, RequestHeader};

pub use self::receiver::Receiver;
pub(crate) use self::receiver::TLS_ALERT;
pub use self::sender::Sender;
pub(crate) use self::socket::{Incoming, Outgoing, open};
use crate::error::check;
use crate::{Error, Options};

/// A request that was sent, to be exchanged for its response. Responses come in the order of their
/// requests. Drop the one for a Produce with `acks=0`, which has none.
#[derive(Debug)]
#[must_use = "the response has to be received before any later one"]
pub struct Pending<R> {
    header: RequestHeader,
    request: PhantomData<fn() -> R>,
}

impl<R> Pending<R> {
    pub fn header(&self) -> &RequestHeader {
        &self.header
    }
}

/// A connection to a broker. It never retries, and leaves error codes in responses to the caller.
///
/// A call that timed out or was cancelled leaves its response to come, and the next call would fail
/// on finding it, so connect again. To pipeline more than the sockets can buffer, [`split`] the
/// connection and receive while sending.
///
/// [`split`]: Self::split
#[derive(Debug)]
pub struct Connection {
    sender: Sender,
    receiver: Receiver,
}

impl Connection {
    /// Connects to `HOST:PORT`, learns which versions the broker serves, and logs in if `options`
    /// say so.
    pub async fn connect(address: &str, options: &Options) -> Result<Self, Error> {
        let mut connection = Self::connect_raw(address, options).await?;
        match connection.negotiate().await {
            // In TLS 1.3 a broker judges a client's certificate after the client's handshake is
            // over. If it hung up before we had written, its reason is still to be read.
            Err(closed @ Error::Closed { .. }) if options.tls.is_some() => {
                let reason = connection.receive_frame().await.err();
                return Err(reason.filter(Error::is_denial).unwrap_or(closed));
            }
            outcome => outcome?,
        }
        if let Some(login) = &options.login {
            login.perform(&mut connection).await?;
        }
        Ok(connection)
    }

    /// Connects, by TLS if `options` say so, and sends no request. Until [`Self::negotiate`],
    /// requests use our newest versions.
    pub async fn connect_raw(address: &str, options: &Options) -> Result<Self, Error> {
        let (read, write) = socket::open(address, options).await?;
        Ok(Self {
            sender: Sender::new(write, address, options),
            receiver: Receiver::new(read, address, options),
        })
    }

    /// Asks which versions the broker serves, so that later requests use the newest that both have.
    pub async fn negotiate(&mut self) -> Result<(), Error> {
        let request = ApiVersionsRequest {
            client_software_name: env!("CARGO_PKG_NAME").into(),
            client_software_version: env!("CARGO_PKG_VERSION").into(),
        };
        let mut response = self.call(&request).await?;
        if response.error_code == ErrorCode::UNSUPPORTED_VERSION {
            // Every broker has version 0, and the later ones add nothing that we use.
            response = self.call_version(0, &request).await?;
        }
        let action = format_args!("learn which versions {} serves", self.address());
        check(response.error_code, None, action)?;
        self.sender.set_broker_versions(response.api_keys);
        Ok(())
    }

    pub fn address(&self) -> &str {
        self.sender.address()
    }

    /// See [`Sender::broker_versions`].
    pub fn broker_versions(&self) -> &[ApiVersion] {
        self.sender.broker_versions()
    }

    /// See [`Sender::version`].
    pub fn version(&self, api_key: ApiKey) -> Result<i16, Error> {
        self.sender.version(api_key)
    }

    /// Sends `request` in the newest version that both sides have, and waits for its response.
    pub async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, Error> {
        self.call_version(self.version(R::KEY)?, request).await
    }

    /// As [`Self::call`], in `version`, whether or not the broker offers it.
    pub async fn call_version<R: Request>(
        &mut self,
        version: i16,
        request: &R,
    ) -> Result<R::Response, Error> {
        let pending = self.send_version(version, request).await?;
        self.receive(pending).await
    }

    /// See [`Sender::send`].
    pub async fn send<R: Request>(&mut self, request: &R) -> Result<Pending<R>, Error> {
        self.sender.send(request).await
    }

    /// See [`Sender::send_version`].
    pub async fn send_version<R: Request>(
        &mut self,
        version: i16,
        request: &R,
    ) -> Result<Pending<R>, Error> {
        self.sender.send_version(version, request).await
    }

    /// See [`Sender::send_frame`].
    pub async fn send_frame(&mut self, contents: &[u8]) -> Result<(), Error> {
        self.sender.send_frame(contents).await
    }

    /// See [`Sender::send_raw`].
    pub async fn send_raw(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.sender.send_raw(bytes).await
    }

    /// See [`Receiver::receive`].
    pub async fn receive<R: Request>(&mut self, pending: Pending<R>) -> Result<R::Response, Error> {
        self.receiver.receive(pending).await
    }

    /// See [`Receiver::wait_for`].
    pub(crate) async fn wait_for<R: Request>(
        &mut self,
        pending: &Pending<R>,
        hold: Duration,
    ) -> Result<R::Response, Error> {
        self.receiver.wait_for(pending, hold).await
    }

    /// See [`Receiver::receive_frame`].
    pub async fn receive_frame(&mut self) -> Result<Bytes, Error> {
        self.receiver.receive_frame().await
    }

    /// The two directions, to be driven at once. Keep the sender until the last response is in:
    /// without TLS, dropping it ends the stream, which a broker may take as the client leaving.
    pub fn split(self) -> (Sender, Receiver) {
        (self.sender, self.receiver)
    }
}
