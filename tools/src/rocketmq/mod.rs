//! A client of RocketMQ's Remoting protocol: one socket to a name server or a broker.
//!
//! ```no_run
//! use corewood_tools::Options;
//! use corewood_tools::rocketmq::{self, Connection};
//! use corewood_wire::rocketmq::{request, result};
//!
//! # async fn example() -> Result<(), corewood_tools::Error> {
//! let mut connection = Connection::connect("127.0.0.1:9876", &Options::default()).await?;
//! let frame = connection.call(rocketmq::request(request::ROUTE).with("topic", "events")).await?;
//! assert_eq!(frame.decode()?.code, result::SUCCESS);
//! # Ok(())
//! # }
//! ```

use std::collections::VecDeque;

use bytes::Bytes;
use corewood_wire::rocketmq::{Command, Kind};

use crate::{Error, Login, Options, Receiver, Sender};

/// A request in JSON, with no fields and no body yet.
pub fn request<'a>(code: i16) -> Command<'a> {
    Command {
        code,
        ..Command::default()
    }
}

/// A response, or a request from the server.
#[derive(Debug, Clone)]
pub struct Frame(Bytes);

impl Frame {
    pub fn decode(&self) -> Result<Command<'_>, Error> {
        Command::decode(&self.0).map_err(Error::Remoting)
    }
}

/// It never retries, and leaves the codes of responses to the caller. Any call may be cancelled, or
/// time out, and no frame is torn or lost by that.
#[derive(Debug)]
pub struct Connection {
    sender: Sender,
    receiver: Receiver,
    login: Option<Login>,
    next_opaque: i32,
    /// What came while [`Self::call`] waited for something else.
    set_aside: VecDeque<Frame>,
}

impl Connection {
    /// Connects to `HOST:PORT`, by TLS if `options` say so. If they have a login, every request is
    /// signed: the user is the access key, and the password is the secret key.
    pub async fn connect(address: &str, options: &Options) -> Result<Self, Error> {
        let frames = crate::Connection::connect_raw(address, options).await?;
        let (sender, receiver) = frames.split();
        Ok(Self {
            sender,
            receiver,
            login: options.login.clone(),
            next_opaque: 0,
            set_aside: VecDeque::new(),
        })
    }

    pub fn address(&self) -> &str {
        self.sender.address()
    }

    /// Sends `command` and waits for its response. Other frames are kept for [`Self::receive`].
    pub async fn call(&mut self, command: Command<'_>) -> Result<Frame, Error> {
        let opaque = self.send(command).await?;
        loop {
            let frame = Frame(self.receiver.receive_frame().await?);
            let found = frame.decode()?;
            if found.kind == Kind::Response && found.opaque == opaque {
                return Ok(frame);
            }
            self.set_aside.push_back(frame);
        }
    }

    /// Gives the opaque number that the response will have.
    pub async fn send(&mut self, command: Command<'_>) -> Result<i32, Error> {
        let opaque = self.enqueue(command);
        self.flush().await?;
        Ok(opaque)
    }

    /// Holds `command` until the next send or [`Self::flush`], so that several share a system call.
    /// A request is numbered and signed here, and a response goes as it is.
    pub fn enqueue(&mut self, mut command: Command<'_>) -> i32 {
        if command.kind != Kind::Response {
            command.opaque = self.next_opaque;
            self.next_opaque = self.next_opaque.checked_add(1).unwrap_or(0);
            if let Some(login) = &self.login {
                command = login.sign(command);
            }
        }
        self.sender.enqueue_raw(command.encode().into());
        command.opaque
    }

    /// Writes all that is enqueued.
    pub async fn flush(&mut self) -> Result<(), Error> {
        self.sender.flush().await
    }

    /// Sends exactly `bytes`, such as a false length or half a frame.
    pub async fn send_raw(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.sender.send_raw(bytes).await
    }

    /// Waits for the next frame. Responses come in any order, and the server's own requests come
    /// between them. If the server hangs up instead, that is [`Error::Closed`].
    pub async fn receive(&mut self) -> Result<Frame, Error> {
        match self.set_aside.pop_front() {
            Some(frame) => Ok(frame),
            None => self.receiver.receive_frame().await.map(Frame),
        }
    }

    /// Whether [`Self::receive`] has a frame to give without reading the socket.
    pub fn has_frame(&self) -> bool {
        !self.set_aside.is_empty() || self.receiver.has_frame()
    }
}
