//! The requests about settings.

pub(super) mod alter;
pub(super) mod describe;
pub(super) mod list;
mod read_only;

use std::sync::Arc;

use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::configs::{resource, source};

use super::Broker;
use super::targets::Named;
use crate::cluster::{Source, TopicName};
use crate::partitions::Hosted;
use crate::protocols::kafka::errors::Refusal;

/// A thing that has settings.
enum Resource {
    Topic(Arc<Hosted>),
    ThisBroker,
    AllBrokers,
    /// The settings of a group are those of its queue, whether or not that exists.
    Queue(Arc<str>),
}

impl Resource {
    fn find(broker: &Broker, resource_type: i8, name: &str) -> Result<Self, Refusal> {
        let node = broker.profile.node.0;
        match resource_type {
            resource::TOPIC => {
                TopicName::new(name)?;
                Ok(Self::Topic(Named::by_name(broker, name).0?))
            }
            resource::BROKER if name.is_empty() => Ok(Self::AllBrokers),
            resource::BROKER if name == node.to_string() => Ok(Self::ThisBroker),
            resource::BROKER => Err(Refusal::new(
                ErrorCode::INVALID_REQUEST,
                format!("this is broker {node}; name that, or no broker for the defaults of all"),
            )),
            resource::GROUP if name.is_empty() => Err(Refusal::invalid("name a group")),
            resource::GROUP => Ok(Self::Queue(name.into())),
            _ => Err(Refusal::invalid(
                "only topics, brokers and groups have settings",
            )),
        }
    }
}

pub(super) fn source_code(source: Source) -> i8 {
    match source {
        Source::Topic => source::TOPIC,
        Source::Queue => source::GROUP,
        Source::Node => source::DYNAMIC_BROKER,
        Source::Cluster => source::DYNAMIC_DEFAULT_BROKER,
        Source::StartUp => source::STATIC_BROKER,
        Source::BuiltIn => source::DEFAULT,
    }
}
