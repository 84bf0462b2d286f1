//! The protocols that clients speak. An adapter only translates.

mod broker;
pub(crate) mod http;
pub(crate) mod kafka;
pub(crate) mod rocketmq;

pub(crate) use broker::{Broker, Profile};
