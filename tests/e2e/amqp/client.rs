//! A connection that sends whatever it is told to, and on which any silence fails the test.

use std::ops::Range;

use corewood_wire::amqp::{FRAME_BYTES_MIN, Frame, GREETING, Method, Payload};
use corewood_wire::message::{Properties, Table, TableBuf, Value};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpSocket;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::time::timeout;

use super::asks::{self, FRAME_BYTES_MAX, numbered};
use crate::harness::secured::{ADMIN, password_of};
use crate::harness::{DEADLINE, KIB, Server, eventually};

/// So that the kernel takes little for a client that does not read.
const RECEIVE_BUFFER_BYTES: u32 = 64 * KIB as u32;

/// A method from the server, with its content if it has any.
pub struct Reply {
    pub channel: u16,
    frame: Vec<u8>,
    properties: Vec<u8>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn method(&self) -> Method<'_> {
        match Frame::decode(&self.frame).unwrap().payload {
            Payload::Method(method) => method,
            other => panic!("expected a method, got {other:?}"),
        }
    }

    pub fn headers(&self) -> Table<'_> {
        Properties::decode(&self.properties).unwrap().headers()
    }

    /// That of a close, or else 200.
    pub fn code(&self) -> u16 {
        match self.method() {
            Method::ChannelClose { code, .. } | Method::ConnectionClose { code, .. } => code,
            _ => 200,
        }
    }

    /// The tag of a delivery, and whether it is marked as redelivered.
    pub fn delivery(&self) -> (u64, bool) {
        match self.method() {
            Method::BasicDeliver {
                tag, redelivered, ..
            }
            | Method::BasicGetOk {
                tag, redelivered, ..
            } => (tag, redelivered),
            other => panic!("expected a delivery, got {other:?}"),
        }
    }

    /// Of a delivery whose body has to be [`numbered`].
    pub fn number(&self) -> usize {
        self.delivery();
        let number = usize::from_be_bytes(*self.body.first_chunk().unwrap());
        assert!(
            self.body == numbered(number, self.body.len()),
            "the body of {number} is not whole"
        );
        number
    }
}

/// What a client says in the handshake.
#[derive(Clone, Copy)]
pub struct Hello<'a> {
    pub user: &'a str,
    pub vhost: &'a str,
    pub channel_max: u16,
    pub frame_max: u32,
    pub heartbeat: u16,
}

pub const HELLO: Hello<'static> = Hello {
    user: ADMIN,
    vhost: "/",
    channel_max: 0,
    frame_max: FRAME_BYTES_MAX as u32,
    heartbeat: 0,
};

impl Hello<'_> {
    /// The greeting and three frames. The server answers all but the third.
    pub fn steps(self) -> [Vec<u8>; 4] {
        let Self {
            user,
            vhost,
            channel_max,
            frame_max,
            heartbeat,
        } = self;
        let capabilities =
            ["connection.blocked", "consumer_cancel_notify"].map(|it| (it, Value::Boolean(true)));
        let properties =
            TableBuf::from_iter([("capabilities", TableBuf::from_iter(capabilities).as_value())]);
        let response = format!("\0{user}\0{}", password_of(user));
        let start = Method::ConnectionStartOk {
            properties: properties.as_table(),
            mechanism: "PLAIN",
            response: response.as_bytes(),
            locale: "en_US",
        };
        let tune = Method::ConnectionTuneOk {
            channel_max,
            frame_max,
            heartbeat,
        };
        let [start, tune, open] =
            [start, tune, Method::ConnectionOpen { vhost }].map(|it| asks::method(0, it));
        [GREETING.into(), start, tune, open]
    }
}

pub struct Reader {
    pub socket: BufReader<OwnedReadHalf>,
    frame_bytes_max: usize,
}

impl Reader {
    /// `None` if the server has hung up.
    pub async fn frame(&mut self) -> Option<Vec<u8>> {
        let read = async {
            let mut frame = vec![0; 7];
            self.socket.read_exact(&mut frame).await.ok()?;
            let size = Frame::size(&frame).unwrap();
            assert!(size <= self.frame_bytes_max, "a frame has {size} bytes");
            frame.resize(size, 0);
            self.socket
                .read_exact(&mut frame[7..])
                .await
                .ok()
                .map(|_| frame)
        };
        timeout(DEADLINE, read)
            .await
            .expect("the server neither answers nor hangs up")
    }

    /// Leaves out heartbeats.
    pub async fn try_receive(&mut self) -> Option<Reply> {
        let mut reply = loop {
            let frame = self.frame().await?;
            if let Frame {
                channel,
                payload: Payload::Method(_),
            } = Frame::decode(&frame).unwrap()
            {
                break Reply {
                    channel,
                    frame,
                    properties: Vec::new(),
                    body: Vec::new(),
                };
            }
            assert_eq!(frame, asks::raw(8, 0, b""));
        };
        let has_content = matches!(
            reply.method(),
            Method::BasicDeliver { .. } | Method::BasicGetOk { .. } | Method::BasicReturn { .. }
        );
        let mut missing = u64::from(has_content);
        while missing > 0 {
            let frame = self.frame().await?;
            let Frame { channel, payload } = Frame::decode(&frame).unwrap();
            assert_eq!(channel, reply.channel);
            match (payload, reply.properties.is_empty()) {
                (Payload::Header(size, properties), true) => {
                    (missing, reply.properties) = (size, properties.into())
                }
                (Payload::Body(part), false) => {
                    missing -= part.len() as u64;
                    reply.body.extend(part);
                }
                other => panic!("expected content, got {other:?}"),
            }
        }
        Some(reply)
    }

    pub async fn receive(&mut self) -> Reply {
        self.try_receive().await.expect("the server has hung up")
    }
}

/// Methods without a channel use channel 1.
pub struct Client {
    pub reader: Reader,
    pub writer: OwnedWriteHalf,
    /// How many of its messages have been confirmed or refused.
    answered: u64,
}

impl Client {
    /// A connection on which nothing has been said.
    pub async fn stranger(server: &Server) -> Self {
        let log = server.log();
        let (_, rest) = log.split_once("serving AMQP on ").unwrap();
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(RECEIVE_BUFFER_BYTES).unwrap();
        let stream = socket
            .connect(rest.lines().next().unwrap().parse().unwrap())
            .await
            .unwrap();
        stream.set_nodelay(true).unwrap();
        let (reader, writer) = stream.into_split();
        Self {
            reader: Reader {
                socket: BufReader::new(reader),
                frame_bytes_max: FRAME_BYTES_MIN,
            },
            writer,
            answered: 0,
        }
    }

    pub async fn open(server: &Server, hello: Hello<'_>) -> Self {
        let mut client = Self::stranger(server).await;
        client.send_raw(&hello.steps().concat()).await;
        for name in ["ConnectionStart", "ConnectionTune", "ConnectionOpenOk"] {
            let reply = client.receive().await;
            assert_eq!(reply.method().name(), name, "{:?}", reply.method());
        }
        client.reader.frame_bytes_max = hello.frame_max as usize;
        client.succeed(Method::ChannelOpen {}).await;
        client
    }

    pub async fn of(server: &Server) -> Self {
        Self::open(server, HELLO).await
    }

    /// One in confirm mode.
    pub async fn publisher(server: &Server) -> Self {
        let mut client = Self::of(server).await;
        client
            .succeed(Method::ConfirmSelect { no_wait: false })
            .await;
        client
    }

    pub async fn consumer(server: &Server, queue: &str, prefetch: u16) -> Self {
        let mut client = Self::of(server).await;
        client.succeed(asks::prefetch(prefetch)).await;
        client.succeed(asks::consume(queue, false)).await;
        client
    }

    pub async fn send_raw(&mut self, bytes: &[u8]) {
        timeout(DEADLINE, self.writer.write_all(bytes))
            .await
            .expect("the server does not read")
            .unwrap();
    }

    pub async fn send(&mut self, method: Method<'_>) {
        self.send_raw(&asks::method(1, method)).await;
    }

    pub async fn receive(&mut self) -> Reply {
        self.reader.receive().await
    }

    /// Gives the answer, which has to be the method's own.
    pub async fn succeed_on(&mut self, channel: u16, method: Method<'_>) -> Reply {
        self.send_raw(&asks::method(channel, method)).await;
        let reply = self.receive().await;
        let is_own = reply.channel == channel && reply.method().name().starts_with(method.name());
        assert!(is_own, "{method:?} has got {:?}", reply.method());
        reply
    }

    pub async fn succeed(&mut self, method: Method<'_>) -> Reply {
        self.succeed_on(1, method).await
    }

    /// The code of the next method. If that closes channel 1, it is opened again.
    pub async fn verdict(&mut self) -> u16 {
        let reply = self.receive().await;
        if let Method::ChannelClose { .. } = reply.method() {
            self.send(Method::ChannelCloseOk {}).await;
            self.succeed(Method::ChannelOpen {}).await;
        }
        reply.code()
    }

    pub async fn attempt(&mut self, method: Method<'_>) -> u16 {
        self.send(method).await;
        self.verdict().await
    }

    /// For frames that have no answer unless they are refused.
    pub async fn attempt_raw(&mut self, frames: &[u8]) -> u16 {
        self.send_raw(frames).await;
        self.attempt(Method::ChannelFlow { active: true }).await
    }

    /// The code with which the server closes the connection, sooner or later. It then has to hang up.
    pub async fn farewell(mut self) -> Option<u16> {
        let mut code = None;
        while let Some(reply) = self.reader.try_receive().await {
            assert_eq!(code, None, "{:?} has come after the close", reply.method());
            if let Method::ConnectionClose { .. } = reply.method() {
                code = Some(reply.code());
                drop(
                    self.writer
                        .write_all(&asks::method(0, Method::ConnectionCloseOk {}))
                        .await,
                );
            }
        }
        code
    }

    /// Of the messages that are ready.
    pub async fn count(&mut self, queue: &str) -> usize {
        match self.succeed(asks::passive(queue)).await.method() {
            Method::QueueDeclareOk { messages, .. } => messages as usize,
            _ => unreachable!(),
        }
    }

    pub async fn await_count(&mut self, queue: &str, count: usize) {
        eventually(&format!("{count} messages"), async || {
            (self.count(queue).await == count).then_some(())
        })
        .await;
    }

    pub async fn get(&mut self, queue: &str) -> Option<Reply> {
        let reply = self
            .succeed(Method::BasicGet {
                queue,
                no_ack: true,
            })
            .await;
        (reply.method() != Method::BasicGetEmpty {}).then_some(reply)
    }

    /// Publishes [`numbered`] messages, and waits until all are confirmed.
    pub async fn fill(&mut self, queue: &str, numbers: Range<usize>, bytes: usize) {
        let Self {
            reader,
            writer,
            answered,
        } = self;
        let end = *answered + numbers.len() as u64;
        let send = async {
            for number in numbers {
                writer
                    .write_all(&asks::message(queue, &numbered(number, bytes)))
                    .await
                    .unwrap();
            }
        };
        let hear = async {
            while *answered < end {
                match reader.receive().await.method() {
                    Method::BasicAck { tag, multiple } => {
                        *answered = if multiple { tag } else { *answered + 1 }
                    }
                    Method::ConnectionBlocked { .. } | Method::ConnectionUnblocked {} => {}
                    other => panic!("expected a confirm, got {other:?}"),
                }
            }
        };
        tokio::join!(send, hear);
    }

    /// Acks the next `count` deliveries, and gives their numbers.
    pub async fn take(&mut self, count: usize) -> Vec<usize> {
        let mut numbers = Vec::new();
        for _ in 0..count {
            let reply = self.receive().await;
            numbers.push(reply.number());
            self.send(asks::ack(reply.delivery().0)).await;
        }
        numbers
    }
}
