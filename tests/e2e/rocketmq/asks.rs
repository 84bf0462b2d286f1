//! Requests that are sound, for a test to send or to spoil. Consumers are in [`GROUP`], and
//! producers in [`PRODUCERS`].

use std::collections::BTreeMap;

use corewood_wire::rocketmq::bodies::{self, Consumer, Heartbeat, Locking, Producer};
use corewood_wire::rocketmq::message::Content;
use corewood_wire::rocketmq::{Command, Encoding, Kind, properties, request};

use super::client::Answer;

pub const GROUP: &str = "g";
pub const PRODUCERS: &str = "p";

/// Values of `commitOrRollback`.
pub const UNDECIDED: i32 = 0;
pub const COMMIT: i32 = 8;
pub const ROLL_BACK: i32 = 12;

#[derive(Debug, Clone, Default)]
pub struct Ask {
    pub code: i16,
    pub kind: Kind,
    pub encoding: Encoding,
    pub fields: BTreeMap<&'static str, String>,
    pub body: Vec<u8>,
}

impl Ask {
    pub fn new(code: i16) -> Self {
        Self {
            code,
            ..Self::default()
        }
    }

    /// In place of any earlier value.
    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.fields.insert(name, value.to_string());
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.fields.remove(name).unwrap();
        self
    }

    pub fn with_body(self, body: &[u8]) -> Self {
        let body = body.to_vec();
        Self { body, ..self }
    }

    pub fn one_way(self) -> Self {
        let kind = Kind::OneWay;
        Self { kind, ..self }
    }

    pub fn command(&self) -> Command<'_> {
        let fields = self.fields.iter();
        Command {
            code: self.code,
            kind: self.kind,
            encoding: self.encoding,
            fields: Vec::from_iter(fields.map(|(&name, value)| (name.into(), value.into()))),
            body: &self.body,
            ..Command::default()
        }
    }
}

pub fn properties(pairs: &[(&str, &str)]) -> String {
    let mut text = String::new();
    for (name, value) in pairs {
        properties::push(&mut text, name, value);
    }
    text
}

/// The body of a batch, from the body and the properties of each message.
pub fn batch_of(messages: &[(&str, &str)]) -> Vec<u8> {
    let mut batch = Vec::new();
    for (body, properties) in messages {
        let content = Content {
            flag: 0,
            body: body.as_bytes(),
            properties,
        };
        content.put(&mut batch);
    }
    batch
}

pub fn create(topic: &str) -> Ask {
    let ask = Ask::new(request::CREATE_TOPIC).with("topic", topic);
    ask.with("readQueueNums", 1).with("writeQueueNums", 1)
}

pub fn beat(heartbeat: &Heartbeat) -> Ask {
    Ask::new(request::HEARTBEAT).with_body(&bodies::encode(heartbeat))
}

pub fn consumer_heartbeat(client: &str) -> Ask {
    beat(&Heartbeat {
        client: client.into(),
        consumers: vec![Consumer {
            group: GROUP.into(),
            ..Consumer::default()
        }],
        producers: Vec::new(),
    })
}

pub fn producer_heartbeat(client: &str) -> Ask {
    let group = PRODUCERS.into();
    beat(&Heartbeat {
        client: client.into(),
        consumers: Vec::new(),
        producers: vec![Producer { group }],
    })
}

pub fn list_consumers() -> Ask {
    Ask::new(request::LIST_CONSUMERS).with("consumerGroup", GROUP)
}

/// Names the half message as the Go client does at its barest, with no topic and no broker name.
/// `half` is the response to its send, or a check of it.
pub fn verdict(half: &Answer, word: i32) -> Ask {
    let (ticket, offset) = match half.kind {
        Kind::Response => {
            let id = &half.fields["msgId"];
            let ticket = i64::from_str_radix(&id[id.len() - 16..], 16).unwrap();
            (ticket, half.number("queueOffset"))
        }
        _ => (
            half.number("commitLogOffset"),
            half.number("tranStateTableOffset"),
        ),
    };
    Ask::new(request::END_TRANSACTION)
        .with("producerGroup", PRODUCERS)
        .with("commitLogOffset", ticket)
        .with("tranStateTableOffset", offset)
        .with("commitOrRollback", word)
}

/// A topic and one of its partitions.
#[derive(Debug, Clone, Copy)]
pub struct Queue(pub &'static str, pub i32);

/// The one that most tests use.
pub const T: Queue = Queue("t", 0);

impl Queue {
    pub fn broker_name(self) -> String {
        format!("{}@{:05}", self.0, self.1)
    }

    /// With the fields that name the queue and the group.
    pub fn ask(self, code: i16) -> Ask {
        Ask::new(code)
            .with("topic", self.0)
            .with("bname", self.broker_name())
            .with("queueId", 0)
            .with("consumerGroup", GROUP)
    }

    pub fn send(self, body: &str) -> Ask {
        self.ask(request::SEND).with_body(body.as_bytes())
    }

    /// With fields of one letter.
    pub fn send_short(self, code: i16, body: &[u8]) -> Ask {
        let ask = Ask::new(code).with("b", self.0);
        ask.with("n", self.broker_name()).with_body(body)
    }

    pub fn send_with(self, body: &str, pairs: &[(&str, &str)]) -> Ask {
        self.send(body).with("properties", properties(pairs))
    }

    pub fn send_half(self, body: &str) -> Ask {
        let pairs = [
            (properties::IS_HALF, "true"),
            (properties::PRODUCER_GROUP, PRODUCERS),
        ];
        self.send_with(body, &pairs).with("sysFlag", 4)
    }

    pub fn pull(self, offset: i64) -> Ask {
        let ask = self.ask(request::PULL).with("queueOffset", offset);
        ask.with("maxMsgNums", 32)
    }

    /// It is held for longer than a test waits.
    pub fn long_poll(self, offset: i64) -> Ask {
        let ask = self.pull(offset).with("sysFlag", 2);
        ask.with("suspendTimeoutMillis", 60_000)
    }

    pub fn commit(self, offset: i64) -> Ask {
        let ask = self.ask(request::UPDATE_OFFSET);
        ask.with("commitOffset", offset)
    }

    /// `code` is that of a lock or of an unlock.
    pub fn locking(self, code: i16, client: &str) -> Ask {
        Ask::new(code).with_body(&bodies::encode(&Locking {
            group: GROUP.into(),
            client: client.into(),
            queues: vec![bodies::Queue {
                topic: self.0.into(),
                broker_name: self.broker_name(),
                id: 0,
            }],
        }))
    }
}
