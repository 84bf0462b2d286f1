//! The protocols that clients speak. An adapter only translates.

pub(crate) mod amqp;
mod broker;
pub(crate) mod http;
pub(crate) mod kafka;
pub(crate) mod rocketmq;

pub(crate) use broker::{Broker, Profile};
