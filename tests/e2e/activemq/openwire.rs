//! Asks as OpenWire's commands, and its commands as news. A client has one session and one producer.

use corewood_wire::message::{TableBuf, Value};
use corewood_wire::openwire::*;

use super::asks::{
    Ask, BROWSER, DURABLE, Delivery, ID, NO_LOCAL, News, PREFETCH, RETROACTIVE, SELECTOR, SESSION,
    SUBSCRIPTION, TAG, TRANSACTION, Verb,
};

pub const BEAT: &[u8] = &[0, 0, 0, 6, 10, 0, 0, 0, 0, 0];

pub fn frame(command: Command<'_>) -> Vec<u8> {
    let mut frame = Vec::new();
    command.put(&mut frame);
    frame
}

pub fn asking(id: i32) -> Head {
    Head {
        id,
        wants_response: true,
    }
}

pub fn greeting(version: i32, beat_ms: i64) -> Vec<u8> {
    let times = ["MaxInactivityDuration", "MaxInactivityDurationInitalDelay"];
    let mut options = Vec::new();
    encode_map(
        TableBuf::from_iter(times.map(|it| (it, Value::long(beat_ms)))).as_table(),
        &mut options,
    );
    frame(Command::WireFormatInfo(WireFormatInfo {
        magic: MAGIC,
        options: Some(&options),
        version,
    }))
}

fn connection(client: &str) -> Option<ConnectionId<'_>> {
    Some(ConnectionId {
        value: Some(client.into()),
    })
}

fn producer(client: &str) -> Option<ProducerId<'_>> {
    Some(ProducerId {
        connection: Some(client.into()),
        session: 1,
        value: 1,
    })
}

fn consumer(client: &str, value: i64) -> ConsumerId<'_> {
    ConsumerId {
        connection: Some(client.into()),
        session: 1,
        value,
    }
}

/// With 0 it waits for ever.
pub fn pull(client: &str, number: i64, timeout_ms: i64) -> Vec<u8> {
    frame(Command::MessagePull(MessagePull {
        consumer: Some(consumer(client, number)),
        timeout_ms,
        ..Default::default()
    }))
}

/// Only the login is answered.
pub fn hello(client: &str, client_id: &str, user: &str, password: &str, beat_ms: i64) -> Vec<u8> {
    let login = ConnectionInfo {
        head: asking(0),
        connection: connection(client),
        client_id: Some(client_id.into()),
        user: Some(user.into()),
        password: Some(password.into()),
        ..Default::default()
    };
    let session = Some(SessionId {
        connection: Some(client.into()),
        value: 1,
    });
    let frames = [
        greeting(*VERSIONS.end(), beat_ms),
        frame(Command::ConnectionInfo(login)),
        frame(Command::SessionInfo(SessionInfo {
            session,
            ..Default::default()
        })),
        frame(Command::ProducerInfo(ProducerInfo {
            producer: producer(client),
            ..Default::default()
        })),
    ];
    frames.concat()
}

/// What a client begins with when it has failed over. Only the login is answered.
pub fn hello_again(client: &str) -> Vec<u8> {
    let login = ConnectionInfo {
        head: asking(0),
        connection: connection(client),
        is_reconnect: true,
        ..Default::default()
    };
    [
        greeting(*VERSIONS.end(), 0),
        frame(Command::ConnectionInfo(login)),
    ]
    .concat()
}

/// All entries of a list have the kind of the first.
fn destination(name: &str) -> Option<Destination<'static>> {
    let kinds = [
        ("/queue/", Destination::QUEUE),
        ("/topic/", Destination::TOPIC),
        ("/temp-queue/", Destination::TEMPORARY_QUEUE),
    ];
    let (prefix, kind) = kinds.into_iter().find(|it| name.starts_with(it.0))?;
    Some(Destination {
        kind,
        name: Some(name.replace(prefix, "").into()),
    })
}

/// By hand, since a table cannot have a name that is too long.
fn properties(ask: &Ask) -> Vec<u8> {
    const STRING: u8 = 13;
    let entries = ask.headers.iter().filter(|it| it.0 != TRANSACTION);
    let mut map = Vec::from((entries.clone().count() as u32).to_be_bytes());
    for (name, value) in entries {
        map.extend(
            (name.len() as u16)
                .to_be_bytes()
                .into_iter()
                .chain(name.bytes()),
        );
        map.push(STRING);
        map.extend(encode_text(value));
    }
    map
}

pub fn encode(ask: &Ask, client: &str, number: i32) -> Vec<u8> {
    let (head, destination, properties) = (
        asking(number),
        destination(&ask.destination),
        properties(ask),
    );
    let option = |name| ask.headers.get(name).map(Into::into);
    let numeric = |name| ask.headers.get(name).map(|it| it.parse::<i64>().unwrap());
    let local = LocalTransactionId {
        value: 1,
        connection: connection(client),
    };
    let transaction = option(TRANSACTION).and(Some(TransactionId::Local(local)));
    frame(match ask.verb {
        Verb::Send => Command::Message(Box::new(Message {
            kind: Message::BYTES,
            producer: producer(client),
            id: Some(MessageId {
                producer: producer(client),
                sequence: number.into(),
                ..Default::default()
            }),
            is_persistent: true,
            content: Some(&ask.body),
            properties: Some(&properties),
            head,
            destination,
            transaction,
            ..Default::default()
        })),
        Verb::Subscribe => Command::ConsumerInfo(ConsumerInfo {
            consumer: Some(ConsumerId {
                session: numeric(SESSION).unwrap_or(1),
                ..consumer(client, number.into())
            }),
            prefetch: numeric(PREFETCH).unwrap_or(1000) as i32,
            no_local: option(NO_LOCAL).is_some(),
            selector: option(SELECTOR),
            subscription: option(DURABLE),
            is_browser: option(BROWSER).is_some(),
            is_retroactive: option(RETROACTIVE).is_some(),
            head,
            destination,
            ..Default::default()
        }),
        Verb::Unsubscribe | Verb::Disconnect => Command::RemoveInfo(RemoveInfo {
            member: match numeric(ID) {
                Some(number) => Some(Member::Consumer(consumer(client, number))),
                None => connection(client).map(Member::Connection),
            },
            last_tag: -2,
            head,
        }),
        Verb::Ack | Verb::Nack => Command::MessageAck(MessageAck {
            consumer: numeric(SUBSCRIPTION).map(|it| consumer(client, it)),
            verdict: if ask.verb == Verb::Ack {
                MessageAck::INDIVIDUAL
            } else {
                MessageAck::POISON
            },
            last: Some(MessageId {
                tag: numeric(TAG).unwrap(),
                ..MessageId::parse(&ask.headers[ID]).unwrap()
            }),
            count: 1,
            head,
            transaction,
            ..Default::default()
        }),
        Verb::Begin | Verb::Commit | Verb::Rollback => Command::TransactionInfo(TransactionInfo {
            step: match ask.verb {
                Verb::Begin => TransactionInfo::BEGIN,
                Verb::Commit => TransactionInfo::COMMIT,
                _ => TransactionInfo::ROLLBACK,
            },
            connection: connection(client),
            head,
            transaction,
        }),
        Verb::Create | Verb::Delete => Command::DestinationInfo(DestinationInfo {
            connection: connection(client),
            is_removal: ask.verb == Verb::Delete,
            head,
            destination,
            ..Default::default()
        }),
    })
}

/// What `input` begins with and its size, if all of that is there.
pub fn decode(input: &[u8]) -> Option<(News, usize)> {
    let size = 4 + u32::from_be_bytes(*input.first_chunk()?) as usize;
    let news = match Command::decode(input.get(4..size)?).unwrap() {
        Command::Response(_) => News::Done,
        Command::ExceptionResponse(ExceptionResponse { error, .. })
        | Command::ConnectionError(ConnectionError { error, .. }) => {
            let (class, message) = error.0.unwrap();
            News::Refused(format!("{}: {}", class.unwrap(), message.unwrap()))
        }
        Command::MessageDispatch(MessageDispatch {
            message, consumer, ..
        }) => News::Message(message.map(|message| {
            let id = message.id.unwrap();
            Delivery {
                body: message.content.unwrap_or_default().into(),
                consumer: consumer.unwrap().value,
                tag: id.tag,
                id: MessageId { text: None, ..id }.to_string(),
            }
        })),
        Command::KeepAliveInfo(_) => News::Beat,
        _ => News::Other,
    };
    Some((news, size))
}
