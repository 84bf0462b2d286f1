//! Bytes to messages and back. Nothing here does I/O.

pub mod access;
pub mod amqp;
pub mod batch;
mod counted;
pub mod headers;
mod ids;
pub mod kafka;
pub mod message;
pub mod openwire;
pub mod rocketmq;
pub mod scram;
pub mod selector;
pub mod stomp;
mod varint;

pub use ids::{
    LeaderEpoch, Offset, ProducerEpoch, ProducerId, ProducerIdentity, Sequence, Timestamp, TopicId,
};
