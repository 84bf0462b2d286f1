//! A connection with one session, and the commands that the JMS client sends for such a one.

use corewood_tools::openwire::Connection;
use corewood_wire::openwire::{
    Command, ConsumerId, ConsumerInfo, Destination, Head, Message, MessageAck, MessageDispatch,
    MessageId, ProducerId, ProducerInfo, SessionId, SessionInfo,
};

use crate::cli::Common;
use crate::error::Error;
use crate::target;

/// The client subscribes to these on every connection.
const ADVISORIES: &str = "ActiveMQ.Advisory.TempQueue,ActiveMQ.Advisory.TempTopic";
const ADVISORY_SESSION: i64 = -1;
const ADVISORY_PREFETCH: i16 = 1000;
const SESSION: i64 = 1;
/// Of the session's only producer or consumer.
const MEMBER: i64 = 1;
const DEFAULT_PRIORITY: i8 = 4;
const NO_TAG: i64 = -1;

#[derive(Debug)]
pub struct Session {
    pub connection: Connection,
    names: Names,
    /// Of the last message that has been acked.
    last_tag: i64,
}

#[derive(Debug)]
struct Names {
    connection: String,
    queue: String,
}

impl Session {
    pub async fn open(common: &Common) -> Result<Self, Error> {
        let mut connection = Connection::connect(&common.broker, &target::options(common)?).await?;
        let names = Names {
            connection: connection.id().into(),
            queue: common.topic.clone(),
        };
        let advisories = |head| {
            Command::ConsumerInfo(ConsumerInfo {
                consumer: names.consumer(ADVISORY_SESSION),
                destination: destination(Destination::TOPIC, ADVISORIES),
                no_local: true,
                ..names.subscription(head, ADVISORY_PREFETCH)
            })
        };
        connection.call(advisories).await?;
        let session = Some(SessionId {
            connection: Some(names.connection.as_str().into()),
            value: SESSION,
        });
        connection.enqueue(false, |head| {
            Command::SessionInfo(SessionInfo { head, session })
        });
        Ok(Self {
            connection,
            names,
            last_tag: NO_TAG,
        })
    }

    pub async fn create_producer(&mut self) -> Result<(), Error> {
        let creation = |head| {
            Command::ProducerInfo(ProducerInfo {
                head,
                producer: self.names.producer(),
                destination: self.names.queue(),
                ..Default::default()
            })
        };
        Ok(self.connection.call(creation).await?)
    }

    /// Returns when the broker has stored it. `sequence` counts from 1.
    pub async fn send(&mut self, sequence: i64, body: &[u8]) -> Result<(), Error> {
        let message = |head| {
            Command::Message(Box::new(Message {
                kind: Message::BYTES,
                head,
                producer: self.names.producer(),
                destination: self.names.queue(),
                id: Some(MessageId {
                    producer: self.names.producer(),
                    sequence,
                    ..Default::default()
                }),
                is_persistent: true,
                priority: DEFAULT_PRIORITY,
                sent_at: target::now().0,
                content: Some(body),
                ..Default::default()
            }))
        };
        Ok(self.connection.call(message).await?)
    }

    /// Does not wait for the response, before which messages may come.
    pub fn subscribe(&mut self, prefetch: i16, is_browser: bool) {
        self.connection.enqueue(true, |head| {
            Command::ConsumerInfo(ConsumerInfo {
                is_browser,
                ..self.names.subscription(head, prefetch)
            })
        });
    }

    pub fn ack(&mut self, id: Option<MessageId<'_>>) {
        self.last_tag = id.as_ref().map_or(NO_TAG, |it| it.tag);
        self.connection.enqueue(false, |head| {
            Command::MessageAck(MessageAck {
                head,
                destination: self.names.queue(),
                consumer: self.names.consumer(SESSION),
                verdict: MessageAck::STANDARD,
                first: id.clone(),
                last: id,
                count: 1,
                ..Default::default()
            })
        });
    }

    /// Returns when the broker has taken all the acks.
    pub async fn close(self) -> Result<(), Error> {
        Ok(self.connection.close(self.last_tag).await?)
    }
}

impl Names {
    fn queue(&self) -> Option<Destination<'_>> {
        destination(Destination::QUEUE, &self.queue)
    }

    fn producer(&self) -> Option<ProducerId<'_>> {
        Some(ProducerId {
            connection: Some(self.connection.as_str().into()),
            session: SESSION,
            value: MEMBER,
        })
    }

    fn consumer(&self, session: i64) -> Option<ConsumerId<'_>> {
        Some(ConsumerId {
            connection: Some(self.connection.as_str().into()),
            session,
            value: MEMBER,
        })
    }

    fn subscription(&self, head: Head, prefetch: i16) -> ConsumerInfo<'_> {
        ConsumerInfo {
            head,
            consumer: self.consumer(SESSION),
            destination: self.queue(),
            prefetch: prefetch.into(),
            dispatches_async: true,
            ..Default::default()
        }
    }
}

fn destination(kind: u8, name: &str) -> Option<Destination<'_>> {
    let name = Some(name.into());
    Some(Destination { kind, name })
}

/// `None` for anything but a dispatch to the session's consumer.
pub fn dispatch(command: Command<'_>) -> Option<MessageDispatch<'_>> {
    match command {
        Command::MessageDispatch(it) if it.consumer.as_ref()?.session == SESSION => Some(it),
        _ => None,
    }
}

/// Browses the queue, which ends with a dispatch of no message.
pub async fn is_queue_empty(common: &Common) -> Result<bool, Error> {
    let mut session = Session::open(common).await?;
    session.subscribe(1, true);
    session.connection.flush().await?;
    loop {
        let frame = session.connection.receive().await?;
        if let Some(first) = dispatch(frame.decode()?) {
            session.close().await?;
            return Ok(first.message.is_none());
        }
    }
}
