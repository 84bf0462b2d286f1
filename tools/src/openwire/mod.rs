//! A client of OpenWire: one connection, which opens and closes as the JMS client's does.
//!
//! It offers neither the tight encoding nor the cache, and asks for no keep-alives.

use bytes::Bytes;
use corewood_wire::message::{TableBuf, Value};
use corewood_wire::openwire::{
    Command, ConnectionError, ConnectionId, ConnectionInfo, ExceptionResponse, Head, MAGIC, Member,
    RemoveInfo, ShutdownInfo, Throwable, VERSIONS, WireFormatInfo, encode_map,
};

use crate::{Error, Mechanism, Options, Receiver, Sender};

/// The types of `BrokerInfo` and `ConnectionControl`, which tell of other brokers.
const IGNORED_KINDS: [u8; 2] = [2, 18];

/// A command from the server.
#[derive(Debug, Clone)]
pub struct Frame(Bytes);

impl Frame {
    /// An exception, whether or not it answers a request, is [`Error::OpenWireRefused`].
    pub fn decode(&self) -> Result<Command<'_>, Error> {
        match Command::decode(&self.0).map_err(Error::OpenWire)? {
            Command::ExceptionResponse(ExceptionResponse { error, .. })
            | Command::ConnectionError(ConnectionError { error, .. }) => {
                let Throwable(parts) = error;
                let (class, text) = parts.unwrap_or_default();
                let [class, text] = [class, text].map(|it| it.unwrap_or_default().into_owned());
                Err(Error::OpenWireRefused { class, text })
            }
            command => Ok(command),
        }
    }
}

/// It never retries. Any call may be cancelled, or time out, and no frame is torn by that.
#[derive(Debug)]
pub struct Connection {
    sender: Sender,
    receiver: Receiver,
    id: String,
    last_command: i32,
    /// Commands that have not yet been handed to `sender`.
    output: Vec<u8>,
}

impl Connection {
    /// Connects to `HOST:PORT`, by TLS if `options` say so, and logs in if they have a login.
    pub async fn connect(address: &str, options: &Options) -> Result<Self, Error> {
        let login = options.login.as_ref();
        // Whoever asked for SCRAM does not expect the password to be readable.
        if login.is_some_and(|it| it.mechanism() != Mechanism::Plain) && options.tls.is_none() {
            return Err(Error::Usage(
                "OpenWire sends the password itself; use TLS, or give --mechanism plain",
            ));
        }
        let frames = crate::Connection::connect_raw(address, options).await?;
        let (sender, receiver) = frames.split();
        let id = format!("ID:{}-{:x}-1:1", options.client_id, fastrand::u64(..));
        let mut connection = Self {
            sender,
            receiver,
            id: id.clone(),
            last_command: 0,
            output: Vec::new(),
        };
        connection.greet().await?;
        let (user, password) = login.map(|it| it.credentials()).unzip();
        let naming = |head| {
            Command::ConnectionInfo(ConnectionInfo {
                head,
                connection: Some(connection_id(&id)),
                client_id: Some(id.as_str().into()),
                user: user.map(Into::into),
                password: password.map(Into::into),
                is_client_master: true,
                ..Default::default()
            })
        };
        connection.call(naming).await?;
        Ok(connection)
    }

    async fn greet(&mut self) -> Result<(), Error> {
        let offered = TableBuf::from_iter([("TcpNoDelayEnabled", Value::Boolean(true))]);
        let mut options = Vec::new();
        encode_map(offered.as_table(), &mut options);
        let greeting = Command::WireFormatInfo(WireFormatInfo {
            magic: MAGIC,
            version: *VERSIONS.end(),
            options: Some(&options),
        });
        greeting.put(&mut self.output);
        self.flush().await?;
        match self.receive().await?.decode()? {
            Command::WireFormatInfo(it) if it.magic == MAGIC && it.version >= *VERSIONS.start() => {
                Ok(())
            }
            _ => Err(Error::OpenWireVersion),
        }
    }

    /// What the ids of its sessions, producers and consumers have to name.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Sends a command and waits for its response. Messages that come meanwhile are dropped, and so
    /// stay unacked.
    pub async fn call<'a>(&mut self, make: impl FnOnce(Head) -> Command<'a>) -> Result<(), Error> {
        let request = self.enqueue(true, make);
        self.flush().await?;
        loop {
            if let Command::Response(response) = self.receive().await?.decode()?
                && response.request == request
            {
                return Ok(());
            }
        }
    }

    /// Holds a command until the next call or [`Self::flush`], so that several share a system call.
    /// Gives the number that a response to it will name.
    pub fn enqueue<'a>(
        &mut self,
        wants_response: bool,
        make: impl FnOnce(Head) -> Command<'a>,
    ) -> i32 {
        self.last_command = self.last_command.wrapping_add(1);
        let id = self.last_command;
        make(Head { id, wants_response }).put(&mut self.output);
        id
    }

    /// Writes all that is enqueued.
    pub async fn flush(&mut self) -> Result<(), Error> {
        if !self.output.is_empty() {
            let commands = Bytes::copy_from_slice(&self.output);
            self.sender.enqueue_raw(commands);
            self.output.clear();
        }
        self.sender.flush().await
    }

    /// Waits for the next command. If the server hangs up instead, that is [`Error::Closed`].
    pub async fn receive(&mut self) -> Result<Frame, Error> {
        loop {
            let frame = self.receiver.receive_frame().await?;
            if !frame.first().is_some_and(|it| IGNORED_KINDS.contains(it)) {
                return Ok(Frame(frame));
            }
        }
    }

    /// Whether a frame has been read whole, and not yet been given.
    pub fn has_frame(&self) -> bool {
        self.receiver.has_frame()
    }

    /// Returns when the server has taken all that was sent. `last_tag` is as in [`RemoveInfo`].
    pub async fn close(mut self, last_tag: i64) -> Result<(), Error> {
        let id = self.id.clone();
        let removal = |head| {
            Command::RemoveInfo(RemoveInfo {
                head,
                member: Some(Member::Connection(connection_id(&id))),
                last_tag,
            })
        };
        self.call(removal).await?;
        self.enqueue(false, |head| Command::ShutdownInfo(ShutdownInfo { head }));
        self.flush().await
    }
}

fn connection_id(id: &str) -> ConnectionId<'_> {
    ConnectionId {
        value: Some(id.into()),
    }
}
