//! A connection on which any failure to get an answer fails the test.

use std::collections::BTreeMap;

use corewood_tools::rocketmq::{Connection, Frame};
use corewood_tools::{Login, Mechanism, Options};
use corewood_wire::rocketmq::bodies::{self, Locked};
use corewood_wire::rocketmq::message::Pulled;
use corewood_wire::rocketmq::{Encoding, Kind, request, result};

use super::asks::{self, Ask, Queue, T};
use crate::harness::{DEADLINE, Server, eventually};

/// A response, or a request from the server.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Answer {
    pub code: i16,
    pub kind: Kind,
    pub encoding: Encoding,
    pub remark: String,
    pub fields: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Answer {
    fn of(frame: &Frame) -> Self {
        let command = frame.decode().unwrap();
        let fields = command.fields.into_iter();
        Self {
            code: command.code,
            kind: command.kind,
            encoding: command.encoding,
            remark: command.remark.into(),
            fields: fields.map(|it| (it.0.into(), it.1.into())).collect(),
            body: command.body.to_vec(),
        }
    }

    pub fn number(&self, name: &str) -> i64 {
        self.fields[name].parse().unwrap()
    }

    pub fn messages(&self) -> Vec<Pulled<'_>> {
        let (mut rest, mut messages) = (&self.body[..], Vec::new());
        while !rest.is_empty() {
            messages.push(Pulled::take(&mut rest).unwrap());
        }
        messages
    }

    pub fn bodies(&self) -> Vec<String> {
        let text = |it: &Pulled<'_>| String::from_utf8_lossy(it.content.body).into_owned();
        self.messages().iter().map(text).collect()
    }
}

#[derive(Debug)]
pub struct Client {
    pub connection: Connection,
}

/// Of the server that has written `log`, and is ready.
pub fn address_in(log: &str) -> &str {
    let (_, rest) = log.split_once("serving RocketMQ on ").unwrap();
    rest.lines().next().unwrap()
}

impl Client {
    /// `keys` are an access key and a secret key.
    pub async fn open(log: &str, keys: Option<(&str, &str)>) -> Self {
        let options = Options {
            login: keys.map(|(user, key)| Login::new(Mechanism::Plain, user, key)),
            connect_timeout: DEADLINE,
            request_timeout: DEADLINE,
            ..Options::default()
        };
        let connection = Connection::connect(address_in(log), &options).await;
        Self {
            connection: connection.unwrap(),
        }
    }

    pub async fn of(server: &Server) -> Self {
        Self::open(&server.log(), None).await
    }

    /// One that has created the topic of [`T`].
    pub async fn with_topic(server: &Server) -> Self {
        let mut client = Self::of(server).await;
        client.succeed(&asks::create(T.0)).await;
        client.succeed(&T.ask(request::MAX_OFFSET)).await;
        client
    }

    pub async fn call(&mut self, ask: &Ask) -> Answer {
        let frame = self.connection.call(ask.command()).await;
        Answer::of(&frame.unwrap_or_else(|error| panic!("request {}: {error}", ask.code)))
    }

    /// Sends them in one write, and reads nothing.
    pub async fn post(&mut self, asks: &[Ask]) {
        for ask in asks {
            self.connection.enqueue(ask.command());
        }
        self.connection.flush().await.unwrap();
    }

    pub async fn receive(&mut self) -> Answer {
        Answer::of(&self.connection.receive().await.unwrap())
    }

    /// Asks again while a topic is too new to be known or served, unless that may store a message twice.
    pub async fn insist(&mut self, ask: &Ask) -> Answer {
        let sends = [request::SEND, request::SEND_V2, request::SEND_BATCH].contains(&ask.code);
        eventually("the request to be served", async || {
            Some(self.call(ask).await).filter(|it| {
                it.code != result::NO_TOPIC && (sends || it.code != result::NOT_AVAILABLE)
            })
        })
        .await
    }

    pub async fn succeed(&mut self, ask: &Ask) -> Answer {
        let answer = self.insist(ask).await;
        let (code, remark) = (ask.code, &answer.remark);
        assert_eq!(answer.code, result::SUCCESS, "request {code}: {remark}");
        answer
    }

    /// The `offset` of the response to `code`.
    pub async fn offset(&mut self, queue: Queue, code: i16) -> i64 {
        self.succeed(&queue.ask(code)).await.number("offset")
    }

    /// The bodies of all that `queue` has now.
    pub async fn read(&mut self, queue: Queue) -> Vec<String> {
        let (mut next, mut bodies) = (0, Vec::new());
        loop {
            let answer = self.insist(&queue.pull(next)).await;
            match answer.code {
                result::NOTHING_NEW => return bodies,
                result::SUCCESS | result::NOTHING_MATCHED => bodies.extend(answer.bodies()),
                code => panic!("a pull has got {code}: {}", answer.remark),
            }
            assert!(answer.number("nextBeginOffset") > next);
            next = answer.number("nextBeginOffset");
        }
    }

    /// The same, once `last` is among them.
    pub async fn read_up_to(&mut self, queue: Queue, last: &str) -> Vec<String> {
        eventually(last, async || {
            Some(self.read(queue).await).filter(|bodies| bodies.iter().any(|it| it == last))
        })
        .await
    }

    /// Whether `client` has the lock now.
    pub async fn lock(&mut self, queue: Queue, client: &str) -> bool {
        let answer = self.succeed(&queue.locking(request::LOCK, client)).await;
        let locked: Locked = bodies::decode(&answer.body).unwrap();
        let is_it = |it: &bodies::Queue| it.broker_name == queue.broker_name();
        locked.queues.iter().any(is_it)
    }

    pub async fn await_lock(&mut self, queue: Queue, client: &str) {
        let is_granted = async || self.lock(queue, client).await.then_some(());
        eventually("the lock", is_granted).await;
    }
}
