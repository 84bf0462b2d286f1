use std::collections::HashSet;

use corewood_wire::TopicId;
use corewood_wire::access::Operation;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::create_topics::{
    CreatableTopic, CreatableTopicConfigs, CreatableTopicResult, CreateTopicsRequest,
    CreateTopicsResponse,
};

use super::configs::source_code;
use super::{Call, repeated};
use crate::cluster::{NewTopic, NodeId, Overrides, Rejection, TopicName};
use crate::protocols::kafka::errors::Refusal;
use crate::services::access::On;

/// Each is answered with all its settings, even in a trial, which no other limit bounds.
const TOPICS_MAX: usize = 10_000;

pub(super) async fn handle(call: Call<'_>, request: CreateTopicsRequest) -> CreateTopicsResponse {
    let repeated = repeated(request.topics.iter().map(|topic| topic.name.as_str()));
    let too_many = (request.topics.len() > TOPICS_MAX).then(|| {
        let problem = format!("create at most {TOPICS_MAX} topics with one request");
        Refusal::new(ErrorCode::POLICY_VIOLATION, problem)
    });
    let mut answered = HashSet::new();
    let mut response = CreateTopicsResponse::default();
    for wanted in &request.topics {
        if !answered.insert(&wanted.name) {
            continue;
        }
        let outcome = match &too_many {
            Some(refusal) => Err(refusal.clone()),
            None if repeated.contains(wanted.name.as_str()) => Err(Refusal::repeated_topic()),
            None => create(call, wanted, request.validate_only).await,
        };
        let (error_code, error_message) = Refusal::fields(&outcome);
        response.topics.push(CreatableTopicResult {
            name: wanted.name.clone(),
            error_code,
            error_message,
            ..outcome.unwrap_or_default()
        });
    }
    response
}

async fn create(
    call @ Call { broker, .. }: Call<'_>,
    wanted: &CreatableTopic,
    dry_run: bool,
) -> Result<CreatableTopicResult, Refusal> {
    call.require_creating(&wanted.name)?;
    let topic = broker.controller.create_topic(translate(wanted)?, dry_run);
    let topic = topic.await?;
    let topic_id = if dry_run { TopicId::NONE } else { topic.id };
    if !call.may(Operation::DescribeConfigs, On::Topic(&wanted.name)) {
        let topic_config_error_code = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
        return Ok(CreatableTopicResult {
            topic_id,
            topic_config_error_code,
            ..Default::default()
        });
    }
    let defaults = broker.controller.defaults();
    let configs = defaults.explain(&topic.overrides).map(|mut explanation| {
        let (source, value) = explanation.values.swap_remove(0);
        CreatableTopicConfigs {
            name: explanation.definition.name.into(),
            value: Some(value.into()),
            config_source: source_code(source),
            ..Default::default()
        }
    });
    Ok(CreatableTopicResult {
        topic_id,
        num_partitions: topic.partitions as i32,
        replication_factor: topic.replicas as i16,
        configs: Some(configs.collect()),
        ..Default::default()
    })
}

fn translate(wanted: &CreatableTopic) -> Result<NewTopic, Refusal> {
    let mut topic = NewTopic {
        name: TopicName::new(&wanted.name)?,
        partitions: Some(wanted.num_partitions).filter(|&count| count != -1),
        replication_factor: Some(wanted.replication_factor).filter(|&factor| factor != -1),
        assignment: Vec::new(),
        overrides: Overrides::new(),
    };
    topic.name.check_not_internal()?;
    for config in &wanted.configs {
        let Some(value) = &config.value else {
            return Err(Rejection::InvalidSetting("a setting cannot be null".into()).into());
        };
        let overrides = &mut topic.overrides;
        overrides.insert(config.name.to_string(), value.to_string());
    }

    let has_counts = topic.partitions.is_some() || topic.replication_factor.is_some();
    if has_counts && !wanted.assignments.is_empty() {
        return Err(Refusal::invalid(
            "give either an assignment or counts, and not both",
        ));
    }
    let mut assignments: Vec<_> = wanted.assignments.iter().collect();
    assignments.sort_by_key(|assignment| assignment.partition_index);
    for (index, assignment) in (0..).zip(assignments) {
        if assignment.partition_index != index {
            let problem = "the assigned partitions must be numbered from 0, without gaps";
            return Err(Rejection::InvalidAssignment(problem).into());
        }
        let nodes = assignment.broker_ids.iter().copied().map(NodeId);
        topic.assignment.push(nodes.collect());
    }
    Ok(topic)
}
