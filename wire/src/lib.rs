//! Bytes to messages and back. Nothing here does I/O.

pub mod batch;
pub mod headers;
mod ids;
pub mod kafka;
mod varint;

pub use ids::{
    LeaderEpoch, Offset, ProducerEpoch, ProducerId, ProducerIdentity, Sequence, Timestamp, TopicId,
};
