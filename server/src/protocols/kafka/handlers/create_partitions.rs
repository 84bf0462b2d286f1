use std::collections::HashSet;

use corewood_wire::access::Operation;
use corewood_wire::kafka::create_partitions::{
    CreatePartitionsAssignment, CreatePartitionsRequest, CreatePartitionsResponse,
    CreatePartitionsTopic, CreatePartitionsTopicResult,
};

use super::targets::Named;
use super::{Call, repeated};
use crate::cluster::{Growth, NodeId};
use crate::protocols::kafka::errors::Refusal;

pub(super) async fn handle(
    call: Call<'_>,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    let repeated = repeated(request.topics.iter().map(|topic| &topic.name));
    let mut answered = HashSet::new();
    let mut response = CreatePartitionsResponse::default();
    for wanted in (request.topics.iter()).filter(|wanted| answered.insert(&wanted.name)) {
        let outcome = match repeated.contains(&wanted.name) {
            true => Err(Refusal::repeated_topic()),
            false => grow(call, wanted, request.validate_only).await,
        };
        let (error_code, error_message) = Refusal::fields(&outcome);
        response.results.push(CreatePartitionsTopicResult {
            name: wanted.name.clone(),
            error_code,
            error_message,
        });
    }
    response
}

async fn grow(
    call: Call<'_>,
    wanted: &CreatePartitionsTopic,
    dry_run: bool,
) -> Result<(), Refusal> {
    let nodes = |given: &CreatePartitionsAssignment| {
        Vec::from_iter(given.broker_ids.iter().copied().map(NodeId))
    };
    let growth = Growth {
        topic: Named::by_name(call, Operation::Alter, &wanted.name)
            .hosted()?
            .topic
            .id,
        partitions: wanted.count,
        assignment: (wanted.assignments.as_ref()).map(|given| given.iter().map(nodes).collect()),
    };
    Ok(call.broker.controller.grow_topic(growth, dry_run).await?)
}
