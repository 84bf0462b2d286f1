//! AlterConfigs and IncrementalAlterConfigs. The first is the second, starting from nothing.

use corewood_wire::access::Operation;
use corewood_wire::kafka::configs::{operation, resource};
use corewood_wire::kafka::incremental_alter_configs::{
    AlterConfigsResource, AlterConfigsResourceResponse, AlterableConfig,
    IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse,
};
use corewood_wire::kafka::{ErrorCode, alter_configs as whole};

use super::super::{Call, repeated};
use super::Resource;
use crate::cluster::{
    DEAD_LETTERS_SETTING, Definition, Edit, QueueReconfiguration, QueueSettings, Reconfiguration,
    Rejection, Scope,
};
use crate::protocols::kafka::errors::Refusal;
use crate::services::access::On;

pub(in super::super) async fn incrementally(
    call: Call<'_>,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    IncrementalAlterConfigsResponse {
        responses: alter_all(call, request, false).await,
        ..Default::default()
    }
}

pub(in super::super) async fn wholly(
    call: Call<'_>,
    request: whole::AlterConfigsRequest,
) -> whole::AlterConfigsResponse {
    let set = |config: whole::AlterableConfig| AlterableConfig {
        name: config.name,
        config_operation: operation::SET,
        value: config.value,
    };
    let resource = |resource: whole::AlterConfigsResource| AlterConfigsResource {
        resource_type: resource.resource_type,
        resource_name: resource.resource_name,
        configs: resource.configs.into_iter().map(set).collect(),
    };
    let answer = |answer: AlterConfigsResourceResponse| whole::AlterConfigsResourceResponse {
        error_code: answer.error_code,
        error_message: answer.error_message,
        resource_type: answer.resource_type,
        resource_name: answer.resource_name,
    };
    let request = IncrementalAlterConfigsRequest {
        resources: request.resources.into_iter().map(resource).collect(),
        validate_only: request.validate_only,
    };
    let answers = alter_all(call, request, true).await;
    whole::AlterConfigsResponse {
        responses: answers.into_iter().map(answer).collect(),
        ..Default::default()
    }
}

fn key(resource: &AlterConfigsResource) -> (i8, &str) {
    (resource.resource_type, &resource.resource_name)
}

async fn alter_all(
    call: Call<'_>,
    request: IncrementalAlterConfigsRequest,
    from_scratch: bool,
) -> Vec<AlterConfigsResourceResponse> {
    let repeated = repeated(request.resources.iter().map(key));
    let mut answers = Vec::new();
    for wanted in &request.resources {
        let outcome = match repeated.contains(&key(wanted)) {
            true => Err(Refusal::invalid("the request names this more than once")),
            false => alter(call, wanted, from_scratch, request.validate_only).await,
        };
        let (mut error_code, error_message) = Refusal::fields(&outcome);
        // Kafka keeps this code for the settings of topics.
        if error_code == ErrorCode::INVALID_CONFIG && wanted.resource_type == resource::BROKER {
            error_code = ErrorCode::INVALID_REQUEST;
        }
        answers.push(AlterConfigsResourceResponse {
            error_code,
            error_message,
            resource_type: wanted.resource_type,
            resource_name: wanted.resource_name.clone(),
        });
    }
    answers
}

async fn alter(
    call @ Call { broker, .. }: Call<'_>,
    wanted: &AlterConfigsResource,
    from_scratch: bool,
    dry_run: bool,
) -> Result<(), Refusal> {
    if !repeated(wanted.configs.iter().map(|config| &config.name)).is_empty() {
        let problem = "the request names a setting more than once";
        return Err(Refusal::invalid(problem));
    }
    if key(wanted) == (resource::TOPIC, "") {
        return Err(Refusal::invalid(
            "name a topic; defaults are set on brokers",
        ));
    }
    let scope = match Resource::find(
        call,
        Operation::AlterConfigs,
        wanted.resource_type,
        &wanted.resource_name,
    )? {
        Resource::Topic(hosted) => Scope::Topic(hosted.topic.id),
        Resource::ThisBroker => Scope::Node(broker.profile.node),
        Resource::AllBrokers => Scope::Cluster,
        Resource::Queue(queue) => {
            let letters = wanted.configs.iter().filter(|it| {
                it.name == DEAD_LETTERS_SETTING && it.config_operation == operation::SET
            });
            for topic in letters
                .filter_map(|it| Some(it.value.as_ref()?.trim()))
                .filter(|it| !it.is_empty())
            {
                call.require(Operation::Write, On::Topic(topic))?;
                if broker.partitions.catalog().by_name(topic).is_none() {
                    call.require_creating(topic)?;
                }
            }
            let edits = wanted
                .configs
                .iter()
                .map(|it| translate(it, QueueSettings::definition));
            let edits = edits.collect::<Result<_, _>>()?;
            let wish = QueueReconfiguration {
                queue,
                from_scratch,
                edits,
            };
            return Ok(broker.controller.reconfigure_queue(wish, dry_run).await?);
        }
    };
    let edits = wanted.configs.iter().filter(|it| !clears_a_throttle(it));
    let edits = edits.map(|config| match scope {
        Scope::Topic(_) => translate(config, Definition::named),
        _ => translate(config, Definition::with_broker_name),
    });
    let reconfiguration = Reconfiguration {
        edits: edits.collect::<Result<_, _>>()?,
        from_scratch,
        scope,
    };
    let outcome = broker.controller.reconfigure(reconfiguration, dry_run);
    Ok(outcome.await?)
}

/// `kafka-reassign-partitions --verify` deletes these, whether or not it has set them. None can be.
fn clears_a_throttle(config: &AlterableConfig) -> bool {
    const THROTTLES: [&str; 5] = [
        "follower.replication.throttled.rate",
        "follower.replication.throttled.replicas",
        "leader.replication.throttled.rate",
        "leader.replication.throttled.replicas",
        "replica.alter.log.dirs.io.max.bytes.per.second",
    ];
    config.config_operation == operation::DELETE && THROTTLES.contains(&config.name.as_str())
}

fn translate<D>(
    config: &AlterableConfig,
    find: fn(&str) -> Result<D, Rejection>,
) -> Result<(D, Edit), Refusal> {
    let value = config.value.as_deref().map(str::to_owned);
    let edit = match (config.config_operation, value) {
        (operation::DELETE, _) => Edit::Unset,
        (_, None) => return Err(Refusal::invalid("a setting cannot be null")),
        (operation::SET, Some(value)) => Edit::Set(value),
        (operation::APPEND, Some(items)) => Edit::AddToList(items),
        (operation::SUBTRACT, Some(items)) => Edit::TakeFromList(items),
        _ => return Err(Refusal::invalid("the operation is unknown")),
    };
    Ok((find(&config.name)?, edit))
}
