//! Describing and changing settings.

use corewood_wire::kafka::configs::{operation, resource};
use corewood_wire::kafka::describe_configs::{
    DescribeConfigsRequest, DescribeConfigsResource, DescribeConfigsResourceResult,
};
use corewood_wire::kafka::incremental_alter_configs::{
    AlterConfigsResource, AlterableConfig, IncrementalAlterConfigsRequest,
};
use corewood_wire::kafka::{ErrorCode, Str, alter_configs as whole};

use super::{Session, eventually, only};

/// A resource's type and name.
#[derive(Debug, Clone, Copy)]
pub struct Resource<'a>(pub i8, pub &'a str);

/// A setting's name, an [`operation`], and its value.
pub type Edit<'a> = (&'a str, i8, &'a str);

pub fn set<'a>(name: &'a str, value: &'a str) -> Edit<'a> {
    (name, operation::SET, value)
}

pub fn unset(name: &str) -> Edit<'_> {
    (name, operation::DELETE, "")
}

impl<'a> Resource<'a> {
    pub const ALL_BROKERS: Self = Self(resource::BROKER, "");

    pub fn topic(name: &'a str) -> Self {
        Self(resource::TOPIC, name)
    }

    pub fn queue(name: &'a str) -> Self {
        Self(resource::GROUP, name)
    }

    /// Asks for `names` with their synonyms, or for all settings.
    pub fn describe(self, names: Option<&[&str]>) -> DescribeConfigsRequest {
        let copy = |names: &[&str]| names.iter().map(|name| Str::copied(name)).collect();
        DescribeConfigsRequest {
            resources: vec![DescribeConfigsResource {
                resource_type: self.0,
                resource_name: Str::copied(self.1),
                configuration_keys: names.map(copy),
            }],
            include_synonyms: true,
            include_documentation: false,
        }
    }

    pub fn edit(self, edits: &[Edit<'_>]) -> IncrementalAlterConfigsRequest {
        let config = |&(name, config_operation, value): &Edit<'_>| AlterableConfig {
            name: Str::copied(name),
            config_operation,
            value: (config_operation != operation::DELETE).then(|| Str::copied(value)),
        };
        IncrementalAlterConfigsRequest {
            resources: vec![AlterConfigsResource {
                resource_type: self.0,
                resource_name: Str::copied(self.1),
                configs: edits.iter().map(config).collect(),
            }],
            validate_only: false,
        }
    }

    pub fn replace(self, settings: &[(&str, &str)]) -> whole::AlterConfigsRequest {
        let config = |&(name, value): &(&str, &str)| whole::AlterableConfig {
            name: Str::copied(name),
            value: Some(Str::copied(value)),
        };
        whole::AlterConfigsRequest {
            resources: vec![whole::AlterConfigsResource {
                resource_type: self.0,
                resource_name: Str::copied(self.1),
                configs: settings.iter().map(config).collect(),
            }],
            validate_only: false,
        }
    }
}

impl Session {
    pub async fn settings(
        &mut self,
        resource: Resource<'_>,
        names: Option<&[&str]>,
    ) -> Vec<DescribeConfigsResourceResult> {
        let result = only(self.call(&resource.describe(names)).await.results);
        assert_eq!(result.error_code, ErrorCode::NONE, "{result:?}");
        result.configs
    }

    /// The value in force, and its source.
    pub async fn setting(&mut self, resource: Resource<'_>, name: &str) -> (String, i8) {
        let setting = only(self.settings(resource, Some(&[name])).await);
        (setting.value.unwrap().to_string(), setting.config_source)
    }

    /// Kafka reports a change as made before it describes it.
    pub async fn await_setting(&mut self, resource: Resource<'_>, name: &str, value: &str) {
        eventually(&format!("{name} to be {value:?}"), async || {
            (self.setting(resource, name).await.0 == value).then_some(())
        })
        .await;
    }

    pub async fn try_edit(&mut self, resource: Resource<'_>, edits: &[Edit<'_>]) -> ErrorCode {
        only(self.call(&resource.edit(edits)).await.responses).error_code
    }

    pub async fn edit(&mut self, resource: Resource<'_>, edits: &[Edit<'_>]) {
        let answer = only(self.call(&resource.edit(edits)).await.responses);
        assert_eq!(answer.error_code, ErrorCode::NONE, "{answer:?}");
    }
}
