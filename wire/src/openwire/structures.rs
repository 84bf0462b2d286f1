//! Ids, destinations and commands.

use std::fmt;

use super::DecodeError;
use super::fields::{Absent, Field, Outcome, Path, Structure, Text, Throwable, read};

/// One that has several types keeps in `kind` which it is.
macro_rules! structures {
    ($($(#[$doc:meta])* $name:ident$(<$life:lifetime>)? = $first:literal $(..= $last:literal in $kind:ident)?
        { $($(#[$field_doc:meta])* $field:ident: $type:ty),* }
    )*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq)]
        pub struct $name$(<$life>)? {
            $(pub $kind: u8,)?
            $($(#[$field_doc])* pub $field: $type),*
        }

        impl<'a> Structure<'a> for $name$(<$life>)? {
            fn kind(&self) -> u8 {
                [$(self.$kind,)? $first][0]
            }

            fn read_as(kind: u8, input: &mut &'a [u8]) -> Outcome<Self> {
                match kind {
                    $first $(..= $last)? => Ok(Self { $($kind: kind,)? $($field: read(input)?),* }),
                    _ => Err(DecodeError::UnexpectedType(kind)),
                }
            }

            fn write_fields(&self, output: &mut Vec<u8>) {
                $(self.$field.write(output);)*
            }
        }
    )*};
}

/// Any one of some structures.
macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident($type:ty) = $kinds:pat),* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq)]
        pub enum $name<'a> {
            $($variant($type)),*
        }

        impl<'a> $name<'a> {
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => stringify!($variant)),*
                }
            }
        }

        impl<'a> Structure<'a> for $name<'a> {
            fn kind(&self) -> u8 {
                match self {
                    $(Self::$variant(it) => it.kind()),*
                }
            }

            fn read_as(kind: u8, input: &mut &'a [u8]) -> Outcome<Self> {
                match kind {
                    $($kinds => Structure::read_as(kind, input).map(Self::$variant),)*
                    _ => Err(DecodeError::UnexpectedType(kind)),
                }
            }

            fn write_fields(&self, output: &mut Vec<u8>) {
                match self {
                    $(Self::$variant(it) => it.write_fields(output)),*
                }
            }
        }
    )*};
}

/// What every command but the first begins with.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Head {
    pub id: i32,
    pub wants_response: bool,
}

impl Field<'_> for Head {
    fn read(input: &mut &[u8]) -> Outcome<Self> {
        Ok(Self {
            id: read(input)?,
            wants_response: read(input)?,
        })
    }

    fn write(&self, output: &mut Vec<u8>) {
        self.id.write(output);
        self.wants_response.write(output);
    }
}

structures! {
    Destination<'a> = 100 ..= 103 in kind { name: Text<'a> }
    MessageId<'a> = 110 {
        /// It is shown in the place of the next two, which still tell messages apart.
        text: Text<'a>,
        producer: Option<ProducerId<'a>>,
        sequence: i64,
        /// The broker's own. It comes back in acks.
        tag: i64
    }
    LocalTransactionId<'a> = 111 { value: i64, connection: Option<ConnectionId<'a>> }
    XaTransactionId<'a> = 112 { format: i32, global: Option<&'a [u8]>, branch: Option<&'a [u8]> }
    ConnectionId<'a> = 120 { value: Text<'a> }
    SessionId<'a> = 121 { connection: Text<'a>, value: i64 }
    ConsumerId<'a> = 122 { connection: Text<'a>, session: i64, value: i64 }
    ProducerId<'a> = 123 { connection: Text<'a>, value: i64, session: i64 }
    BrokerId<'a> = 124 { value: Text<'a> }

    WireFormatInfo<'a> = 1 { magic: [u8; 8], version: i32, options: Option<&'a [u8]> }
    BrokerInfo<'a> = 2 {
        head: Head, broker: Option<BrokerId<'a>>, url: Text<'a>, peers: Absent, name: Text<'a>,
        is_slave: bool, is_master: bool, is_fault_tolerant: bool, is_duplex: bool, is_network: bool,
        connection: i64, upload_url: Text<'a>, network_properties: Text<'a>
    }
    ConnectionInfo<'a> = 3 {
        head: Head, connection: Option<ConnectionId<'a>>, client_id: Text<'a>, password: Text<'a>,
        user: Text<'a>, path: Path, is_master_connector: bool, is_manageable: bool,
        is_client_master: bool, is_fault_tolerant: bool, is_reconnect: bool, client_ip: Text<'a>
    }
    SessionInfo<'a> = 4 { head: Head, session: Option<SessionId<'a>> }
    ConsumerInfo<'a> = 5 {
        head: Head, consumer: Option<ConsumerId<'a>>, is_browser: bool,
        destination: Option<Destination<'a>>, prefetch: i32, pending_max: i32, dispatches_async: bool,
        selector: Text<'a>, client_id: Text<'a>, subscription: Text<'a>, no_local: bool,
        is_exclusive: bool, is_retroactive: bool, priority: i8, path: Path, predicate: Absent,
        is_network: bool, optimizes_acks: bool, has_no_range_acks: bool, network_path: Absent
    }
    ProducerInfo<'a> = 6 {
        head: Head, producer: Option<ProducerId<'a>>, destination: Option<Destination<'a>>, path: Path,
        dispatches_async: bool, window_bytes: i32
    }
    TransactionInfo<'a> = 7
        { head: Head, connection: Option<ConnectionId<'a>>, transaction: Option<TransactionId<'a>>, step: u8 }
    DestinationInfo<'a> = 8 {
        head: Head, connection: Option<ConnectionId<'a>>, destination: Option<Destination<'a>>,
        is_removal: bool, timeout: i64, path: Path
    }
    RemoveSubscriptionInfo<'a> = 9
        { head: Head, connection: Option<ConnectionId<'a>>, subscription: Text<'a>, client_id: Text<'a> }
    KeepAliveInfo = 10 { head: Head }
    ShutdownInfo = 11 { head: Head }
    RemoveInfo<'a> = 12 {
        head: Head, member: Option<Member<'a>>,
        /// The tag of the last message that the application has had. -1 is for none, and -2 for unknown.
        last_tag: i64
    }
    ConnectionError<'a> = 16 { head: Head, error: Throwable<'a>, connection: Option<ConnectionId<'a>> }
    ConsumerControl<'a> = 17 {
        head: Head, destination: Option<Destination<'a>>, closes: bool, consumer: Option<ConsumerId<'a>>,
        prefetch: i32, flushes: bool, starts: bool, stops: bool
    }
    /// A client that has failed over begins with one, which says only that it can.
    ConnectionControl<'a> = 18 {
        head: Head, closes: bool, exits: bool, is_fault_tolerant: bool, resumes: bool, suspends: bool,
        brokers: Text<'a>, reconnect_to: Text<'a>, rebalances: bool, token: Option<&'a [u8]>
    }
    ProducerAck<'a> = 19 { head: Head, producer: Option<ProducerId<'a>>, bytes: i32 }
    MessagePull<'a> = 20 {
        head: Head, consumer: Option<ConsumerId<'a>>, destination: Option<Destination<'a>>,
        /// 0 is for ever, and -1 not at all.
        timeout_ms: i64,
        correlation_id: Text<'a>, message: Option<MessageId<'a>>
    }
    /// Without a message it ends a pull, or a browser.
    MessageDispatch<'a> = 21 {
        head: Head, consumer: Option<ConsumerId<'a>>, destination: Option<Destination<'a>>,
        message: Option<Box<Message<'a>>>, redeliveries: i32
    }
    MessageAck<'a> = 22 {
        head: Head, destination: Option<Destination<'a>>, transaction: Option<TransactionId<'a>>,
        consumer: Option<ConsumerId<'a>>, verdict: u8, first: Option<MessageId<'a>>,
        last: Option<MessageId<'a>>, count: i32, poison_cause: Throwable<'a>
    }
    Message<'a> = 23 ..= 28 in kind {
        head: Head, producer: Option<ProducerId<'a>>, destination: Option<Destination<'a>>,
        transaction: Option<TransactionId<'a>>, original_destination: Option<Destination<'a>>,
        id: Option<MessageId<'a>>, original_transaction: Option<TransactionId<'a>>, group: Text<'a>,
        group_sequence: i32, correlation_id: Text<'a>, is_persistent: bool, expires_at: i64, priority: i8,
        reply_to: Option<Destination<'a>>, sent_at: i64, jms_type: Text<'a>, content: Option<&'a [u8]>,
        properties: Option<&'a [u8]>,
        /// What an advisory tells of.
        subject: Option<DestinationInfo<'a>>,
        target: Option<ConsumerId<'a>>, is_compressed: bool, redeliveries: i32, path: Path, arrival: i64,
        user: Text<'a>, is_bridged: bool, is_droppable: bool, cluster: Path, broker_in_at: i64,
        broker_out_at: i64, is_first_of_group: bool
    }
    Response = 30 { head: Head, request: i32 }
    ExceptionResponse<'a> = 31 { head: Head, request: i32, error: Throwable<'a> }
}

impl<'a, S: Structure<'a>> Structure<'a> for Box<S> {
    fn kind(&self) -> u8 {
        (**self).kind()
    }

    fn read_as(kind: u8, input: &mut &'a [u8]) -> Outcome<Self> {
        S::read_as(kind, input).map(Box::new)
    }

    fn write_fields(&self, output: &mut Vec<u8>) {
        (**self).write_fields(output);
    }
}

choices! {
    TransactionId { Local(LocalTransactionId<'a>) = 111, Xa(XaTransactionId<'a>) = 112 }
    /// What a client opens, and removes.
    Member {
        Connection(ConnectionId<'a>) = 120, Session(SessionId<'a>) = 121, Consumer(ConsumerId<'a>) = 122,
        Producer(ProducerId<'a>) = 123
    }
    Command {
        WireFormatInfo(WireFormatInfo<'a>) = 1, BrokerInfo(BrokerInfo<'a>) = 2,
        ConnectionInfo(ConnectionInfo<'a>) = 3, SessionInfo(SessionInfo<'a>) = 4,
        ConsumerInfo(ConsumerInfo<'a>) = 5, ProducerInfo(ProducerInfo<'a>) = 6,
        TransactionInfo(TransactionInfo<'a>) = 7, DestinationInfo(DestinationInfo<'a>) = 8,
        RemoveSubscriptionInfo(RemoveSubscriptionInfo<'a>) = 9, KeepAliveInfo(KeepAliveInfo) = 10,
        ShutdownInfo(ShutdownInfo) = 11, RemoveInfo(RemoveInfo<'a>) = 12,
        ConnectionError(ConnectionError<'a>) = 16, ConsumerControl(ConsumerControl<'a>) = 17,
        ConnectionControl(ConnectionControl<'a>) = 18,
        ProducerAck(ProducerAck<'a>) = 19, MessagePull(MessagePull<'a>) = 20,
        MessageDispatch(MessageDispatch<'a>) = 21, MessageAck(MessageAck<'a>) = 22,
        Message(Box<Message<'a>>) = 23..=28, Response(Response) = 30,
        ExceptionResponse(ExceptionResponse<'a>) = 31
    }
}

impl Destination<'_> {
    pub const QUEUE: u8 = 100;
    pub const TOPIC: u8 = 101;
    pub const TEMPORARY_QUEUE: u8 = 102;
    pub const TEMPORARY_TOPIC: u8 = 103;
}

impl Message<'_> {
    pub const BARE: u8 = 23;
    pub const BYTES: u8 = 24;
    pub const MAP: u8 = 25;
    pub const OBJECT: u8 = 26;
    pub const STREAM: u8 = 27;
    pub const TEXT: u8 = 28;
    /// Its body is elsewhere. It has more fields, and is not read.
    pub const BLOB: u8 = 29;
}

impl TransactionInfo<'_> {
    pub const BEGIN: u8 = 0;
    pub const COMMIT: u8 = 2;
    pub const ROLLBACK: u8 = 4;
}

impl MessageAck<'_> {
    /// The application has them, so they no longer count as prefetched.
    pub const DELIVERED: u8 = 0;
    pub const POISON: u8 = 1;
    pub const STANDARD: u8 = 2;
    /// The client delivers them again by itself.
    pub const REDELIVERED: u8 = 3;
    pub const INDIVIDUAL: u8 = 4;
    pub const EXPIRED: u8 = 6;
}

impl<'a> Command<'a> {
    /// From a frame without its length.
    pub fn decode(mut frame: &'a [u8]) -> Outcome<Self> {
        let command = Self::read_as(read(&mut frame)?, &mut frame)?;
        frame
            .is_empty()
            .then_some(command)
            .ok_or(DecodeError::WrongSize)
    }

    /// The type and the head of a frame that is not the first, whether or not the rest can be read.
    pub fn peek(mut frame: &[u8]) -> Outcome<(u8, Head)> {
        Ok((read(&mut frame)?, read(&mut frame)?))
    }

    /// As a frame.
    pub fn put(&self, output: &mut Vec<u8>) {
        output.extend([0, 0, 0, 0, self.kind()]);
        let start = output.len() - 1;
        self.write_fields(output);
        let length = (output.len() - start) as u32;
        output[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }
}

/// As `JMSMessageID` has it.
impl fmt::Display for MessageId<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.text, &self.producer) {
            (Some(text), _) => formatter.write_str(text),
            (
                None,
                Some(ProducerId {
                    connection,
                    value,
                    session,
                }),
            ) => {
                write!(
                    formatter,
                    "{}:{session}:{value}:{}",
                    connection.as_deref().unwrap_or_default(),
                    self.sequence
                )
            }
            (None, None) => write!(formatter, "{}", self.sequence),
        }
    }
}

impl<'a> MessageId<'a> {
    /// From what [`fmt::Display`] gives for one that a JMS client has made.
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut parts = text.strip_prefix("ID:").map(|_| text.rsplitn(4, ':'))?;
        let mut number = || {
            parts
                .next()
                .and_then(|part| part.parse::<i64>().ok().filter(|it| it.to_string() == part))
        };
        let (sequence, value, session) = (number()?, number()?, number()?);
        let producer = ProducerId {
            connection: Some(parts.next()?.into()),
            value,
            session,
        };
        Some(Self {
            text: None,
            producer: Some(producer),
            sequence,
            tag: 0,
        })
    }
}
