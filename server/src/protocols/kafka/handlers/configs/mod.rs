//! The requests about settings.

pub(super) mod alter;
pub(super) mod describe;
pub(super) mod list;
mod read_only;

use std::sync::Arc;

use corewood_wire::access::Operation;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::configs::{resource, source};

use super::Call;
use super::targets::Named;
use crate::cluster::{Source, TopicName};
use crate::partitions::Hosted;
use crate::protocols::kafka::errors::Refusal;
use crate::services::access::On;

/// A thing that has settings.
enum Resource {
    Topic(Arc<Hosted>),
    ThisBroker,
    AllBrokers,
    /// The settings of a group are those of its queue, whether or not that exists.
    Queue(Arc<str>),
}

impl Resource {
    fn find(
        call: Call<'_>,
        right: Operation,
        resource_type: i8,
        name: &str,
    ) -> Result<Self, Refusal> {
        let node = call.broker.profile.node.0;
        let guarded = match resource_type {
            resource::TOPIC => On::Topic(name),
            resource::GROUP => On::Group(name),
            _ => On::Cluster,
        };
        call.require(right, guarded)?;
        match resource_type {
            resource::TOPIC => {
                TopicName::new(name)?;
                Ok(Self::Topic(Named::by_name(call, right, name).0?))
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
