use std::collections::HashMap;

use corewood_wire::TopicId;
use corewood_wire::access::Operation;
use corewood_wire::kafka::delete_topics::{
    DeletableTopicResult, DeleteTopicState, DeleteTopicsRequest, DeleteTopicsResponse,
};
use corewood_wire::kafka::{ErrorCode, Str};

use super::Call;
use super::targets::Named;
use crate::protocols::kafka::errors::Refusal;
use crate::services::access::On;

/// By its name, or else by its id. The right to delete on the cluster is one to every topic.
fn find(call: Call<'_>, name: Option<&str>, id: TopicId) -> Named {
    match call.may(Operation::Delete, On::Cluster) {
        true => Named::by_cluster_right(call, name, id),
        false => Named::by_either(
            call,
            Operation::Describe,
            name.is_none(),
            id,
            name.unwrap_or_default(),
        ),
    }
}

/// The same for a topic whether it is named by its name or by its id.
fn key(call: Call<'_>, topic: &DeleteTopicState) -> (Option<Str>, TopicId) {
    let name = (topic.name.as_ref()).filter(|_| topic.topic_id == TopicId::NONE);
    match name.map(|name| find(call, Some(name), TopicId::NONE).0) {
        Some(Ok(hosted)) => (None, hosted.topic.id),
        _ => (topic.name.clone(), topic.topic_id),
    }
}

pub(super) async fn handle(call: Call<'_>, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let named = request
        .topic_names
        .into_iter()
        .map(|name| DeleteTopicState {
            name: Some(name),
            topic_id: TopicId::NONE,
        });
    let mut response = DeleteTopicsResponse::default();
    let (answers, mut places) = (&mut response.responses, HashMap::new());
    for wanted in named.chain(request.topics) {
        let place = *places.entry(key(call, &wanted)).or_insert(answers.len());
        if place == answers.len() {
            answers.push(DeletableTopicResult {
                name: None,
                ..Default::default()
            });
        } else {
            let Refusal { code, message } = Refusal::repeated_topic();
            (answers[place].error_code, answers[place].error_message) = (code, message);
        }
        let answer = &mut answers[place];
        answer.name = wanted.name.or(answer.name.take());
        if wanted.topic_id != TopicId::NONE {
            answer.topic_id = wanted.topic_id;
        }
    }
    for answer in answers {
        if answer.error_code == ErrorCode::NONE {
            let outcome = delete(call, answer).await;
            (answer.error_code, answer.error_message) = Refusal::fields(&outcome);
        }
    }
    response
}

/// Deletes the topic that `answer` names in one way, and names it there in both.
async fn delete(call: Call<'_>, answer: &mut DeletableTopicResult) -> Result<(), Refusal> {
    let Named(hosted) = match (&answer.name, answer.topic_id) {
        (Some(name), TopicId::NONE) => find(call, Some(name), TopicId::NONE),
        (None, id) if id != TopicId::NONE => find(call, None, id),
        _ => return Err(Refusal::invalid("give either the topic's name or its id")),
    };
    let topic = &hosted?.topic;
    answer.name = Some(topic.name.to_string().into());
    if !call.visitor.rights().allow_deleting(&topic.name) {
        Named::by_id(call, Operation::Delete, topic.id).0?;
    }
    answer.topic_id = topic.id;
    Ok(call.broker.controller.delete_topic(topic.id).await?)
}
