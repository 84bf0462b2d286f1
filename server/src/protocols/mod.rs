//! The protocols that clients speak. An adapter only translates.

pub(crate) mod amqp;
mod broker;
pub(crate) mod http;
mod jms;
pub(crate) mod kafka;
pub(crate) mod openwire;
mod push;
pub(crate) mod rocketmq;
pub(crate) mod stomp;

pub(crate) use broker::{Broker, Profile};
