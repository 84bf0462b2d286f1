//! A connection that sends whatever it is told to, and on which any silence fails the test.

use std::collections::VecDeque;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::asks::{self, Ask, Delivery, News};
use super::{Protocol, openwire, stomp};
use crate::harness::secured::{ADMIN, password_of};
use crate::harness::{DEADLINE, KIB, Server, unique_name};

pub struct Client {
    protocol: Protocol,
    socket: TcpStream,
    input: Vec<u8>,
    id: String,
    pub client_id: String,
    asked: i32,
    /// What has come for its consumers while it waited for an answer.
    pub inbox: VecDeque<Option<Delivery>>,
}

impl Client {
    /// A connection on which nothing has been said.
    pub async fn stranger(server: &Server, protocol: Protocol) -> Self {
        let log = server.log();
        let words = match protocol {
            Protocol::OpenWire => "serving OpenWire on ",
            Protocol::Stomp => "serving STOMP on ",
        };
        let address = log.split_once(words).unwrap().1.lines().next().unwrap();
        let socket = TcpStream::connect(address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let (input, inbox, id) = (Vec::new(), VecDeque::new(), format!("ID:{}", unique_name()));
        Self {
            protocol,
            socket,
            input,
            inbox,
            client_id: id.clone(),
            id,
            asked: 0,
        }
    }

    pub async fn of(server: &Server, protocol: Protocol) -> Self {
        Self::open(server, protocol, ADMIN, 0).await
    }

    /// A new connection of the client that has that id.
    pub async fn named(server: &Server, protocol: Protocol, client_id: &str) -> Self {
        let mut client = Self::stranger(server, protocol).await;
        client.client_id = client_id.into();
        client.logged_in(ADMIN, 0).await
    }

    /// The connection that a client of OpenWire makes when it has lost one.
    pub async fn failed_over(server: &Server) -> Self {
        let mut client = Self::stranger(server, Protocol::OpenWire).await;
        client.send_raw(&openwire::hello_again(&client.id)).await;
        client.verdict().await.unwrap();
        client
    }

    pub async fn open(server: &Server, protocol: Protocol, user: &str, beat_ms: i64) -> Self {
        Self::stranger(server, protocol)
            .await
            .logged_in(user, beat_ms)
            .await
    }

    async fn logged_in(mut self, user: &str, beat_ms: i64) -> Self {
        self.send_raw(&self.hello(user, &password_of(user), beat_ms))
            .await;
        self.verdict().await.unwrap();
        self
    }

    pub fn hello(&self, user: &str, password: &str, beat_ms: i64) -> Vec<u8> {
        match self.protocol {
            Protocol::OpenWire => {
                openwire::hello(&self.id, &self.client_id, user, password, beat_ms)
            }
            Protocol::Stomp => stomp::hello(&self.client_id, user, password, beat_ms),
        }
    }

    pub fn encode(&mut self, ask: &Ask) -> Vec<u8> {
        self.asked += 1;
        match self.protocol {
            Protocol::OpenWire => openwire::encode(ask, &self.id, self.asked),
            Protocol::Stomp => stomp::encode(ask, self.asked),
        }
    }

    /// That the server has hung up shows in what is read next.
    pub async fn send_raw(&mut self, bytes: &[u8]) {
        let written = timeout(DEADLINE, self.socket.write_all(bytes)).await;
        drop(written.expect("the server neither reads nor hangs up"));
    }

    /// `None` if the server has hung up.
    pub async fn news(&mut self) -> Option<News> {
        loop {
            let decoded = match self.protocol {
                Protocol::OpenWire => openwire::decode(&self.input),
                Protocol::Stomp => stomp::decode(&self.input),
            };
            if let Some((news, size)) = decoded {
                self.input.drain(..size);
                return Some(news);
            }
            self.input.reserve(4 * KIB);
            let read = timeout(DEADLINE, self.socket.read_buf(&mut self.input)).await;
            let read =
                read.unwrap_or_else(|_| panic!("{:?} neither answers nor hangs up", self.protocol));
            read.ok().filter(|count| *count > 0)?;
        }
    }

    pub async fn verdict(&mut self) -> Result<(), String> {
        loop {
            match self
                .news()
                .await
                .expect("the server has hung up without a word")
            {
                News::Done => return Ok(()),
                News::Refused(reason) => return Err(reason),
                News::Message(it) => self.inbox.push_back(it),
                News::Beat | News::Other => {}
            }
        }
    }

    pub async fn attempt(&mut self, ask: &Ask) -> Result<(), String> {
        let frame = self.encode(ask);
        self.send_raw(&frame).await;
        self.verdict().await
    }

    /// Gives the number of the consumer.
    pub async fn subscribe(&mut self, ask: &Ask) -> i64 {
        self.succeed(ask).await;
        self.asked.into()
    }

    /// Only OpenWire has it. With 0 it waits for ever.
    pub async fn pull(&mut self, consumer: i64, timeout_ms: i64) {
        self.send_raw(&openwire::pull(&self.id, consumer, timeout_ms))
            .await;
    }

    /// Hangs up so that the server's next write fails.
    pub fn reset(self) {
        self.socket.set_zero_linger().unwrap();
    }

    pub async fn succeed(&mut self, ask: &Ask) {
        assert_eq!(
            self.attempt(ask).await,
            Ok(()),
            "{:?} {ask:?}",
            self.protocol
        );
    }

    /// The reason has to have `phrase`.
    pub async fn fail(&mut self, ask: &Ask, phrase: &str) {
        let verdict = self.attempt(ask).await;
        let is_right = verdict.as_ref().is_err_and(|it| it.contains(phrase));
        assert!(
            is_right,
            "{:?} {ask:?}: expected {phrase:?}, got {verdict:?}",
            self.protocol
        );
    }

    /// The body of the next message.
    pub async fn receive(&mut self) -> Vec<u8> {
        self.delivery().await.body
    }

    pub async fn delivery(&mut self) -> Delivery {
        self.dispatch().await.expect("there is no message")
    }

    /// `None` is the end of a pull or a browser.
    pub async fn dispatch(&mut self) -> Option<Delivery> {
        while self.inbox.is_empty() {
            match self.news().await.expect("the server has hung up") {
                News::Message(it) => self.inbox.push_back(it),
                news => assert!(matches!(news, News::Beat | News::Other), "{news:?}"),
            }
        }
        self.inbox.pop_front().unwrap()
    }

    /// Empties a queue, up to a message of its own that it puts at the end.
    pub async fn drain(&mut self, queue: &str) -> Vec<String> {
        const END: &str = "the end";
        self.succeed(&asks::send(queue, END)).await;
        let (consumer, mut bodies) = (self.subscribe(&asks::subscribe(queue)).await, Vec::new());
        while bodies.last().is_none_or(|it| it != END) {
            let delivery = self.delivery().await;
            if self.protocol == Protocol::OpenWire {
                self.succeed(&delivery.ack()).await;
            }
            bodies.push(String::from_utf8(delivery.body).unwrap());
        }
        self.succeed(&asks::unsubscribe(consumer)).await;
        bodies.pop();
        bodies
    }

    /// Waits for the server to hang up, which has to grant nothing more. Gives the reason, if it has told one.
    pub async fn farewell(mut self) -> String {
        let mut reasons = String::new();
        let listen = async {
            while let Some(news) = self.news().await {
                match news {
                    News::Refused(reason) => reasons += &reason,
                    news => assert!(matches!(news, News::Beat | News::Other), "{news:?}"),
                }
            }
        };
        timeout(DEADLINE, listen)
            .await
            .expect("the server does not hang up");
        reasons
    }
}
