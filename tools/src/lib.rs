//! A small Kafka-protocol client for Corewood's tools and tests. It spawns no task and no thread.
//!
//! A [`Connection`] sends any request to one broker, one at a time or pipelined. A [`Client`] finds
//! the right broker and offers the common operations:
//!
//! ```no_run
//! use corewood_tools::{Acks, Client, FetchLimits, NewTopic, Options};
//! use corewood_wire::batch::{BatchBuilder, batches};
//! use corewood_wire::{Offset, Timestamp};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let mut client = Client::connect("127.0.0.1:9092", Options::default()).await?;
//! client.create_topic(&NewTopic::new("events", 1)).await?;
//!
//! let batch = BatchBuilder::new().push(Timestamp(1_000), None, Some(b"hello")).finish();
//! client.produce("events", 0, Acks::All, batch).await?;
//!
//! let fetched = client.fetch("events", 0, Offset(0), FetchLimits::default()).await?;
//! assert_eq!(batches(&fetched.records).count(), 1);
//! # Ok(())
//! # }
//! ```
//!
//! On top of it, a [`Producer`] writes a stream of records, a [`Fetcher`] reads many partitions, and
//! a [`Member`] shares them with a group. These three outlast a broker's restart.
//!
//! The modules [`amqp`], [`openwire`] and [`rocketmq`] speak those protocols over the same kind of
//! socket.

pub mod amqp;
mod client;
mod connection;
mod consumer;
mod error;
pub mod openwire;
mod options;
pub mod parse;
mod producer;
pub mod rocketmq;
mod security;

pub use client::{
    Acks, Acl, AclFilter, Backlog, Client, FetchLimits, Fetched, Group, GroupMember, Held,
    ListedOffset, NewTopic, Offsets, Outcomes, Partition, Produced, QUEUE_TYPE, Setting,
    SettingSource, Topic, TopicPartition, User,
};
pub use connection::{Connection, Pending, Receiver, Sender};
pub use consumer::{Cursor, Delivery, Event, Fetcher, Member, Standing};
pub use corewood_wire::access::ScramHash;
pub use error::{Error, check};
pub use options::Options;
pub use producer::{Header, NewRecord, Producer, TopicRules, Unfit};
pub use security::{
    Login, Mechanism, SecurityFlags, Tls, read_password, read_password_file, read_secret_key_file,
};
