use corewood_wire::access::Operation;
use corewood_wire::kafka::configs::kind;
use corewood_wire::kafka::describe_configs::{
    DescribeConfigsRequest, DescribeConfigsResourceResult, DescribeConfigsResponse,
    DescribeConfigsResult, DescribeConfigsSynonym,
};

use super::super::{Broker, Call};
use super::{Resource, read_only, source_code};
use crate::cluster::{Explanation, Kind, Overrides, QueueSettings, Source};
use crate::protocols::kafka::errors::Refusal;
use crate::runtime::Turn;

pub(in super::super) async fn handle(
    call @ Call { broker, .. }: Call<'_>,
    request: DescribeConfigsRequest,
) -> DescribeConfigsResponse {
    let mut response = DescribeConfigsResponse::default();
    // Only what exists has a long answer, so repeats are all that could make a response unbounded.
    let mut answered = std::collections::HashSet::new();
    let mut turn = Turn::begin();
    for wanted in request.resources {
        let name = wanted.resource_name;
        if !answered.insert((wanted.resource_type, name.clone())) {
            continue;
        }
        let resource = Resource::find(
            call,
            Operation::DescribeConfigs,
            wanted.resource_type,
            &name,
        );
        let (error_code, error_message) = Refusal::fields(&resource);
        let mut configs = resource.map_or(Vec::new(), |resource| describe(broker, &resource));
        if let Some(keys) = wanted.configuration_keys.filter(|keys| !keys.is_empty()) {
            configs.retain(|config| keys.contains(&config.name));
        }
        // A request may name every topic, so what is left out must give its memory back.
        configs.shrink_to_fit();
        for config in &mut configs {
            if !request.include_synonyms {
                config.synonyms = Vec::new();
            }
            if !request.include_documentation {
                config.documentation = None;
            }
        }
        response.results.push(DescribeConfigsResult {
            error_code,
            error_message,
            resource_type: wanted.resource_type,
            resource_name: name,
            configs,
        });
        turn.yield_if_over().await;
    }
    response
}

fn describe(broker: &Broker, resource: &Resource) -> Vec<DescribeConfigsResourceResult> {
    let (defaults, none) = (broker.controller.defaults(), Overrides::new());
    match resource {
        Resource::Topic(hosted) => {
            let explanations = defaults.explain(&hosted.topic.overrides);
            let entries = explanations.map(|it| entry(it.definition.name, it));
            entries.collect()
        }
        Resource::Queue(queue) => {
            let own = broker.partitions.catalog().queues.get(queue).cloned();
            QueueSettings::explain(own.as_deref())
                .map(|it| entry(it.definition.name, it))
                .collect()
        }
        Resource::ThisBroker => {
            let explanations = defaults.explain(&none);
            let entries = explanations.map(|it| entry(it.definition.broker_name, it));
            let fixed =
                read_only::list(&broker.profile, &broker.partitions.catalog().roster).into_iter();
            entries.chain(fixed.map(read_only_entry)).collect()
        }
        Resource::AllBrokers => {
            let entries = defaults.explain(&none).filter_map(|mut it| {
                it.values.retain(|value| value.0 == Source::Cluster);
                (!it.values.is_empty()).then(|| entry(it.definition.broker_name, it))
            });
            entries.collect()
        }
    }
}

fn entry<S>(name: &'static str, explanation: Explanation<S>) -> DescribeConfigsResourceResult {
    let Explanation { definition, values } = explanation;
    let synonyms = values.into_iter().map(|(source, value)| {
        let name = match source {
            Source::Topic => definition.name,
            _ => definition.broker_name,
        };
        synonym(name, source, value)
    });
    DescribeConfigsResourceResult {
        documentation: Some(definition.meaning.into()),
        ..led_by_first(name, definition.kind, synonyms.collect())
    }
}

fn read_only_entry(setting: read_only::ReadOnly) -> DescribeConfigsResourceResult {
    let synonyms = vec![synonym(setting.name, setting.source, setting.value)];
    DescribeConfigsResourceResult {
        read_only: true,
        documentation: None,
        ..led_by_first(setting.name, setting.kind, synonyms)
    }
}

fn synonym(name: &'static str, source: Source, value: String) -> DescribeConfigsSynonym {
    DescribeConfigsSynonym {
        name: name.into(),
        value: Some(value.into()),
        source: source_code(source),
    }
}

fn led_by_first(
    name: &'static str,
    kind: Kind,
    synonyms: Vec<DescribeConfigsSynonym>,
) -> DescribeConfigsResourceResult {
    DescribeConfigsResourceResult {
        name: name.into(),
        value: synonyms[0].value.clone(),
        config_source: synonyms[0].source,
        config_type: match kind {
            Kind::Boolean => kind::BOOLEAN,
            Kind::Int => kind::INT,
            Kind::Long => kind::LONG,
            Kind::Ratio => kind::DOUBLE,
            Kind::Word => kind::STRING,
            Kind::List => kind::LIST,
        },
        synonyms,
        ..Default::default()
    }
}
