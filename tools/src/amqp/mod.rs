//! A client of AMQP 0-9-1: one socket, with one channel and no heartbeats.
//!
//! ```no_run
//! use corewood_tools::Options;
//! use corewood_tools::amqp::Connection;
//! use corewood_wire::message::Properties;
//!
//! # async fn example() -> Result<(), corewood_tools::Error> {
//! let mut connection = Connection::connect("127.0.0.1:5672", "/", &Options::default()).await?;
//! connection.publish("", "tasks", &Properties::default(), b"hello");
//! connection.close().await?;
//! # Ok(())
//! # }
//! ```

mod handshake;

use std::io::{self, IoSlice};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use corewood_wire::amqp::{self, Code, Method, Payload};
use corewood_wire::message::Properties;
use tokio::time::timeout;

use crate::connection::{Incoming, Outgoing, TLS_ALERT, open};
use crate::{Error, Options};

const CHANNEL: u16 = 1;
/// RabbitMQ's default. The server may ask for less.
const FRAME_BYTES_MAX: usize = 128 << 10;
/// Lets one read bring in many deliveries.
const READ_BYTES: usize = 256 << 10;

#[derive(Debug, Clone)]
pub struct Frame(Bytes);

impl Frame {
    /// If the server has closed the channel or the connection, that is [`Error::AmqpClosed`].
    pub fn decode(&self) -> Result<Payload<'_>, Error> {
        match amqp::Frame::decode(&self.0).map_err(Error::Amqp)?.payload {
            Payload::Method(
                Method::ConnectionClose { code, text, .. }
                | Method::ChannelClose { code, text, .. },
            ) => {
                let text = text.to_owned();
                Err(Error::AmqpClosed { code, text })
            }
            payload => Ok(payload),
        }
    }
}

/// It never retries. Any call may be cancelled, or time out, and no frame is torn by that.
#[derive(Debug)]
pub struct Connection {
    incoming: Incoming,
    outgoing: Outgoing,
    address: String,
    timeout: Duration,
    frame_bytes_max: usize,
    /// Always starts at a frame.
    input: BytesMut,
    output: Vec<u8>,
    /// How much of `output` the socket has taken.
    written: usize,
}

impl Connection {
    /// Connects to `HOST:PORT`, by TLS if `options` say so, and opens the channel. It logs in by
    /// PLAIN if they have a login, or else by EXTERNAL if that is offered, or else as `guest`.
    pub async fn connect(address: &str, vhost: &str, options: &Options) -> Result<Self, Error> {
        let response = handshake::plain_response(options)?;
        let (incoming, outgoing) = open(address, options).await?;
        let mut connection = Self {
            incoming,
            outgoing,
            address: address.to_owned(),
            timeout: options.request_timeout,
            frame_bytes_max: FRAME_BYTES_MAX,
            input: BytesMut::new(),
            output: amqp::GREETING.into(),
            written: 0,
        };
        connection.shake_hands(response.as_deref(), vhost).await?;
        Ok(connection)
    }

    /// Holds `method` until the next wait, so that several share a system call.
    pub fn enqueue(&mut self, method: Method<'_>) {
        method.put(&mut self.output, CHANNEL);
    }

    /// Holds a message, as [`Self::enqueue`] does a method.
    pub fn publish(&mut self, exchange: &str, key: &str, properties: &Properties<'_>, body: &[u8]) {
        self.enqueue(Method::BasicPublish {
            exchange,
            key,
            mandatory: false,
            immediate: false,
        });
        amqp::put_header(&mut self.output, CHANNEL, body.len(), properties);
        amqp::put_body(&mut self.output, CHANNEL, body, self.frame_bytes_max);
    }

    /// It is zero only once all has been written.
    pub fn enqueued_bytes(&self) -> usize {
        self.output.len()
    }

    /// Sends `method`, and gives what `pick` makes of the first method of which it makes anything.
    /// The frames before that are dropped.
    pub async fn call<T>(
        &mut self,
        method: Method<'_>,
        pick: impl Fn(Method<'_>) -> Option<T>,
    ) -> Result<T, Error> {
        self.enqueue(method);
        self.wait_for(pick).await
    }

    /// As [`Self::call`], until a method comes that is of the same kind as `answer`.
    pub async fn ask(&mut self, method: Method<'_>, answer: Method<'_>) -> Result<(), Error> {
        let is_answer = |it: Method<'_>| (it.id() == answer.id()).then_some(());
        self.call(method, is_answer).await
    }

    /// Returns when the server has dealt with all that was sent.
    pub async fn close(mut self) -> Result<(), Error> {
        let close = Method::ConnectionClose {
            code: Code::Success as u16,
            text: "",
            class: 0,
            method: 0,
        };
        // RabbitMQ's channel is a process of its own, which may be behind that of the connection.
        let close_channel = Method::ChannelClose {
            code: Code::Success as u16,
            text: "",
            class: 0,
            method: 0,
        };
        self.ask(close_channel, Method::ChannelCloseOk {}).await?;
        close.put(&mut self.output, 0);
        let is_closed = |it: Method<'_>| matches!(it, Method::ConnectionCloseOk {}).then_some(());
        self.wait_for(is_closed).await
    }

    /// Waits for the next frame, and meanwhile writes.
    pub async fn receive(&mut self) -> Result<Frame, Error> {
        loop {
            match self.take()? {
                Some(frame) => return Ok(frame),
                None => self.transfer().await?,
            }
        }
    }

    /// The next frame, if it has been read whole.
    pub fn take(&mut self) -> Result<Option<Frame>, Error> {
        if self.input.starts_with(&TLS_ALERT) {
            let address = self.address.clone();
            return Err(Error::TlsRequired { address });
        }
        match amqp::Frame::size(&self.input) {
            Some(size) if size > FRAME_BYTES_MAX => Err(Error::FrameSize {
                address: self.address.clone(),
                length: size.try_into().unwrap_or(i32::MAX),
                limit: FRAME_BYTES_MAX,
            }),
            Some(size) if size <= self.input.len() => {
                Ok(Some(Frame(self.input.split_to(size).freeze())))
            }
            _ => Ok(None),
        }
    }

    /// Returns when something has been read, or the last of what was enqueued has been written. It
    /// does both at once, since a server may stop reading while its own writes are held up.
    pub async fn transfer(&mut self) -> Result<(), Error> {
        if self.input.capacity() - self.input.len() < READ_BYTES / 2 {
            self.input.reserve(READ_BYTES);
        }
        let has_output = !self.output.is_empty();
        let write = async {
            while self.written < self.output.len() {
                let rest = [IoSlice::new(&self.output[self.written..])];
                match self.outgoing.write_vectored(&rest).await? {
                    0 => return Err(io::ErrorKind::WriteZero.into()),
                    count => self.written += count,
                }
            }
            self.outgoing.flush().await?;
            self.output.clear();
            self.written = 0;
            Ok(())
        };
        let either = async {
            tokio::select! {
                biased;
                written = write, if has_output => written,
                read = self.incoming.read_buf(&mut self.input) => match read? {
                    0 => Err(io::ErrorKind::UnexpectedEof.into()),
                    _ => Ok(()),
                },
            }
        };
        match timeout(self.timeout, either).await {
            Ok(outcome) => outcome.map_err(|cause| Error::from_socket(&self.address, cause)),
            Err(_) => Err(Error::Timeout {
                address: self.address.clone(),
                awaited: "answer",
                timeout: self.timeout,
            }),
        }
    }

    async fn wait_for<T>(&mut self, pick: impl Fn(Method<'_>) -> Option<T>) -> Result<T, Error> {
        loop {
            if let Payload::Method(method) = self.receive().await?.decode()?
                && let Some(picked) = pick(method)
            {
                return Ok(picked);
            }
        }
    }
}
