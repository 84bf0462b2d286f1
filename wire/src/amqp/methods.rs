//! The methods, of both directions.

use super::DecodeError;
use super::fields::{Reader, Writer};
use crate::message::Table;

/// The numbers of a class, and of a method within it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct MethodId(pub u16, pub u16);

/// Types in brackets are those of reserved fields, which are written as zeros and never looked at.
macro_rules! methods {
    ($($name:ident = $class:literal $method:literal
        $([$($before:ty),*])? { $($field:ident: $type:ty),* } $([$($after:ty),*])?;
    )*) => {
        #[derive(Debug, Clone, Copy, PartialEq)]
        pub enum Method<'a> {
            $($name { $($field: $type),* },)*
        }

        impl<'a> Method<'a> {
            pub fn id(&self) -> MethodId {
                match self {
                    $(Self::$name { .. } => MethodId($class, $method),)*
                }
            }

            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$name { .. } => stringify!($name),)*
                }
            }

            pub(super) fn decode(payload: &'a [u8]) -> Result<Self, DecodeError> {
                let mut reader = Reader::new(payload);
                let method = match MethodId(reader.read()?, reader.read()?) {
                    $(MethodId($class, $method) => {
                        $($(reader.read::<$before>()?;)*)?
                        let method = Self::$name { $($field: reader.read()?),* };
                        $($(reader.read::<$after>()?;)*)?
                        method
                    })*
                    id => return Err(DecodeError::UnknownMethod(id)),
                };
                reader.finish().map(|()| method)
            }

            pub(super) fn encode(&self, writer: &mut Writer<'_>) {
                let MethodId(class, method) = self.id();
                writer.write(class);
                writer.write(method);
                match *self {
                    $(Self::$name { $($field),* } => {
                        $($(writer.write(<$before>::default());)*)?
                        $(writer.write($field);)*
                        $($(writer.write(<$after>::default());)*)?
                    })*
                }
            }
        }
    };
}

methods! {
    ConnectionStart = 10 10
        { major: u8, minor: u8, properties: Table<'a>, mechanisms: &'a [u8], locales: &'a [u8] };
    ConnectionStartOk = 10 11
        { properties: Table<'a>, mechanism: &'a str, response: &'a [u8], locale: &'a str };
    ConnectionSecure = 10 20 { challenge: &'a [u8] };
    ConnectionSecureOk = 10 21 { response: &'a [u8] };
    ConnectionTune = 10 30 { channel_max: u16, frame_max: u32, heartbeat: u16 };
    ConnectionTuneOk = 10 31 { channel_max: u16, frame_max: u32, heartbeat: u16 };
    ConnectionOpen = 10 40 { vhost: &'a str } [&str, bool];
    ConnectionOpenOk = 10 41 [&str] {};
    ConnectionClose = 10 50 { code: u16, text: &'a str, class: u16, method: u16 };
    ConnectionCloseOk = 10 51 {};
    ConnectionBlocked = 10 60 { reason: &'a str };
    ConnectionUnblocked = 10 61 {};
    ConnectionUpdateSecret = 10 70 { secret: &'a [u8], reason: &'a str };
    ConnectionUpdateSecretOk = 10 71 {};

    ChannelOpen = 20 10 [&str] {};
    ChannelOpenOk = 20 11 [&[u8]] {};
    ChannelFlow = 20 20 { active: bool };
    ChannelFlowOk = 20 21 { active: bool };
    ChannelClose = 20 40 { code: u16, text: &'a str, class: u16, method: u16 };
    ChannelCloseOk = 20 41 {};

    ExchangeDeclare = 40 10 [u16] {
        exchange: &'a str, kind: &'a str, passive: bool, durable: bool, auto_delete: bool,
        internal: bool, no_wait: bool, arguments: Table<'a>
    };
    ExchangeDeclareOk = 40 11 {};
    ExchangeDelete = 40 20 [u16] { exchange: &'a str, if_unused: bool, no_wait: bool };
    ExchangeDeleteOk = 40 21 {};
    ExchangeBind = 40 30 [u16]
        { destination: &'a str, source: &'a str, key: &'a str, no_wait: bool, arguments: Table<'a> };
    ExchangeBindOk = 40 31 {};
    ExchangeUnbind = 40 40 [u16]
        { destination: &'a str, source: &'a str, key: &'a str, no_wait: bool, arguments: Table<'a> };
    ExchangeUnbindOk = 40 51 {};

    QueueDeclare = 50 10 [u16] {
        queue: &'a str, passive: bool, durable: bool, exclusive: bool, auto_delete: bool,
        no_wait: bool, arguments: Table<'a>
    };
    QueueDeclareOk = 50 11 { queue: &'a str, messages: u32, consumers: u32 };
    QueueBind = 50 20 [u16]
        { queue: &'a str, exchange: &'a str, key: &'a str, no_wait: bool, arguments: Table<'a> };
    QueueBindOk = 50 21 {};
    QueuePurge = 50 30 [u16] { queue: &'a str, no_wait: bool };
    QueuePurgeOk = 50 31 { messages: u32 };
    QueueDelete = 50 40 [u16] { queue: &'a str, if_unused: bool, if_empty: bool, no_wait: bool };
    QueueDeleteOk = 50 41 { messages: u32 };
    QueueUnbind = 50 50 [u16] { queue: &'a str, exchange: &'a str, key: &'a str, arguments: Table<'a> };
    QueueUnbindOk = 50 51 {};

    BasicQos = 60 10 { prefetch_size: u32, prefetch_count: u16, global: bool };
    BasicQosOk = 60 11 {};
    BasicConsume = 60 20 [u16] {
        queue: &'a str, consumer: &'a str, no_local: bool, no_ack: bool, exclusive: bool,
        no_wait: bool, arguments: Table<'a>
    };
    BasicConsumeOk = 60 21 { consumer: &'a str };
    BasicCancel = 60 30 { consumer: &'a str, no_wait: bool };
    BasicCancelOk = 60 31 { consumer: &'a str };
    BasicPublish = 60 40 [u16] { exchange: &'a str, key: &'a str, mandatory: bool, immediate: bool };
    BasicReturn = 60 50 { code: u16, text: &'a str, exchange: &'a str, key: &'a str };
    BasicDeliver = 60 60
        { consumer: &'a str, tag: u64, redelivered: bool, exchange: &'a str, key: &'a str };
    BasicGet = 60 70 [u16] { queue: &'a str, no_ack: bool };
    BasicGetOk = 60 71 { tag: u64, redelivered: bool, exchange: &'a str, key: &'a str, messages: u32 };
    BasicGetEmpty = 60 72 [&str] {};
    BasicAck = 60 80 { tag: u64, multiple: bool };
    BasicReject = 60 90 { tag: u64, requeue: bool };
    BasicRecoverAsync = 60 100 { requeue: bool };
    BasicRecover = 60 110 { requeue: bool };
    BasicRecoverOk = 60 111 {};
    BasicNack = 60 120 { tag: u64, multiple: bool, requeue: bool };

    ConfirmSelect = 85 10 { no_wait: bool };
    ConfirmSelectOk = 85 11 {};

    TxSelect = 90 10 {};
    TxSelectOk = 90 11 {};
    TxCommit = 90 20 {};
    TxCommitOk = 90 21 {};
    TxRollback = 90 30 {};
    TxRollbackOk = 90 31 {};
}
