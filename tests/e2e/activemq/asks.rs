//! What a client can ask for and be told, in either protocol. Destinations have STOMP's names.

use std::collections::BTreeMap;

pub const TRANSACTION: &str = "transaction";
pub const ID: &str = "id";
pub const SUBSCRIPTION: &str = "subscription";
pub const TAG: &str = "tag";
pub const ACK: &str = "ack";
pub const PREFETCH: &str = "activemq.prefetchSize";
pub const NO_LOCAL: &str = "activemq.noLocal";
pub const SELECTOR: &str = "selector";
pub const BROWSER: &str = "browser";
pub const DURABLE: &str = "activemq.subscriptionName";
/// Of a consumer. Only OpenWire has it, and a client's producer is in the first.
pub const SESSION: &str = "session";
pub const RETROACTIVE: &str = "activemq.retroactive";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Send,
    /// Without [`ACK`], STOMP acknowledges at once what it gets.
    Subscribe,
    Unsubscribe,
    Ack,
    /// A poison ack.
    Nack,
    Disconnect,
    Begin,
    Commit,
    Rollback,
    /// Only OpenWire has these.
    Create,
    Delete,
}

#[derive(Clone)]
pub struct Ask {
    pub verb: Verb,
    pub destination: String,
    /// Of a send, all but [`TRANSACTION`] are properties.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Ask {
    pub fn new(verb: Verb, destination: &str) -> Self {
        Self {
            verb,
            destination: destination.into(),
            headers: BTreeMap::new(),
            body: Vec::new(),
        }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.insert(name.into(), value.to_string());
        self
    }

    /// A client has one at a time.
    pub fn transacted(self) -> Self {
        self.with(TRANSACTION, 1)
    }
}

impl std::fmt::Debug for Ask {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (headers, bytes) = (format!("{:?}", self.headers), self.body.len());
        write!(
            formatter,
            "{:?} {:.60} {headers:.200} of {bytes} bytes",
            self.verb, self.destination
        )
    }
}

pub fn send(destination: &str, body: impl Into<Vec<u8>>) -> Ask {
    Ask {
        body: body.into(),
        ..Ask::new(Verb::Send, destination)
    }
}

pub fn subscribe(destination: &str) -> Ask {
    Ask::new(Verb::Subscribe, destination)
}

/// Its messages wait for an ack each, in either protocol.
pub fn consume(destination: &str) -> Ask {
    subscribe(destination).with(ACK, "client-individual")
}

pub fn unsubscribe(consumer: i64) -> Ask {
    Ask::new(Verb::Unsubscribe, "").with(ID, consumer)
}

pub fn disconnect() -> Ask {
    Ask::new(Verb::Disconnect, "")
}

pub fn begin() -> Ask {
    Ask::new(Verb::Begin, "").transacted()
}

pub fn commit() -> Ask {
    Ask::new(Verb::Commit, "").transacted()
}

pub fn rollback() -> Ask {
    Ask::new(Verb::Rollback, "").transacted()
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Delivery {
    pub body: Vec<u8>,
    /// The number of the ask that has subscribed.
    pub consumer: i64,
    /// What an ack names it by. Only OpenWire has the tag.
    pub id: String,
    pub tag: i64,
}

impl Delivery {
    pub fn ack(&self) -> Ask {
        let ask = Ask::new(Verb::Ack, "").with(SUBSCRIPTION, self.consumer);
        ask.with(ID, &self.id).with(TAG, self.tag)
    }

    pub fn nack(&self) -> Ask {
        Ask {
            verb: Verb::Nack,
            ..self.ack()
        }
    }
}

/// A frame from the server.
#[derive(Debug, PartialEq, Eq)]
pub enum News {
    Done,
    Refused(String),
    /// `None` ends a pull or a browser.
    Message(Option<Delivery>),
    Beat,
    /// What the server says of itself.
    Other,
}
