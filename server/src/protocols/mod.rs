//! The protocols that clients speak. An adapter only translates, and uses no other.
//!
//! | Part | Is |
//! |---|---|
//! | `kafka`, `rocketmq`, `amqp`, `openwire`, `stomp`, `http` | the adapters |
//! | `jms` | what `openwire` and `stomp` share |
//! | `push` | what those two share with `amqp` |
//! | `broker` | what all stand on |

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
