//! Reads and changes the settings of a topic or a queue.

use corewood_wire::kafka::configs::{operation, resource, source};
use corewood_wire::kafka::describe_configs::{DescribeConfigsRequest, DescribeConfigsResource};
use corewood_wire::kafka::incremental_alter_configs::{
    AlterConfigsResource, AlterableConfig, IncrementalAlterConfigsRequest,
};
use corewood_wire::kafka::{ApiKey, Str};

use super::{Client, only};
use crate::Error;
use crate::error::check;

/// One setting of a topic or a queue, by its Kafka name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Setting {
    pub name: Str,
    /// `None` if it has no value, or a secret one.
    pub value: Option<Str>,
    pub source: SettingSource,
}

/// Who chose a setting's value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SettingSource {
    Topic,
    Queue,
    Broker,
    Default,
}

/// A kind of thing that has settings: its code, and the word for it.
type Kind = (i8, &'static str);

const TOPIC: Kind = (resource::TOPIC, "topic");
const QUEUE: Kind = (resource::GROUP, "queue");

impl Client {
    /// Every setting that applies to a topic, in order of name.
    pub async fn topic_settings(&mut self, topic: &str) -> Result<Vec<Setting>, Error> {
        self.settings(TOPIC, topic).await
    }

    /// As [`Self::topic_settings`], for a queue, which need not exist.
    pub async fn queue_settings(&mut self, queue: &str) -> Result<Vec<Setting>, Error> {
        self.settings(QUEUE, queue).await
    }

    /// Makes all of the changes or none. A value of `None` returns a setting to its default.
    pub async fn alter_topic_settings(
        &mut self,
        topic: &str,
        changes: &[(&str, Option<&str>)],
    ) -> Result<(), Error> {
        self.alter_settings(TOPIC, topic, changes).await
    }

    /// As [`Self::alter_topic_settings`], for a queue, which need not exist.
    pub async fn alter_queue_settings(
        &mut self,
        queue: &str,
        changes: &[(&str, Option<&str>)],
    ) -> Result<(), Error> {
        self.alter_settings(QUEUE, queue, changes).await
    }

    async fn settings(
        &mut self,
        (resource_type, noun): Kind,
        owner: &str,
    ) -> Result<Vec<Setting>, Error> {
        let request = DescribeConfigsRequest {
            resources: vec![DescribeConfigsResource {
                resource_type,
                resource_name: Str::copied(owner),
                configuration_keys: None,
            }],
            ..Default::default()
        };
        let found = only(self.call(&request).await?.results, ApiKey::DescribeConfigs)?;
        let action = format_args!("read the settings of {noun} {owner}");
        check(found.error_code, found.error_message.as_deref(), action)?;
        let settings = found.configs.into_iter().map(|config| Setting {
            name: config.name,
            value: config.value,
            source: match config.config_source {
                source::TOPIC => SettingSource::Topic,
                source::GROUP => SettingSource::Queue,
                source::DEFAULT => SettingSource::Default,
                _ => SettingSource::Broker,
            },
        });
        let mut settings: Vec<_> = settings.collect();
        settings.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(settings)
    }

    async fn alter_settings(
        &mut self,
        (resource_type, noun): Kind,
        owner: &str,
        changes: &[(&str, Option<&str>)],
    ) -> Result<(), Error> {
        let configs = changes.iter().map(|&(name, value)| AlterableConfig {
            name: Str::copied(name),
            config_operation: value.map_or(operation::DELETE, |_| operation::SET),
            value: value.map(Str::copied),
        });
        let request = IncrementalAlterConfigsRequest {
            resources: vec![AlterConfigsResource {
                resource_type,
                resource_name: Str::copied(owner),
                configs: configs.collect(),
            }],
            validate_only: false,
        };
        let responses = self.call(&request).await?.responses;
        let altered = only(responses, ApiKey::IncrementalAlterConfigs)?;
        let action = format_args!("change the settings of {noun} {owner}");
        check(altered.error_code, altered.error_message.as_deref(), action)
    }
}
