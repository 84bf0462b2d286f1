use std::collections::HashSet;
use std::sync::Arc;

use corewood_wire::TopicId;
use corewood_wire::access::Operation;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::metadata::{
    MetadataRequest, MetadataRequestTopic, MetadataResponse, MetadataResponseBroker,
    MetadataResponsePartition, MetadataResponseTopic,
};

use super::Call;
use super::cluster::{controller_id, numbers};
use super::targets::Named;
use crate::cluster::{ChangeError, NewTopic, Node, NodeId, Roster, Topic, TopicName};
use crate::partitions::{Catalog, Hosted};
use crate::protocols::kafka::errors::Refusal;
use crate::runtime::Turn;
use crate::services::access::On;

/// The first version in which a topic may be named by its id.
const TOPIC_ID_VERSION_MIN: i16 = 12;

pub(super) fn cluster_operations(call: Call<'_>, asked: bool) -> i32 {
    match asked && !call.may(Operation::Describe, On::Cluster) {
        true => 0,
        false => call.operations(asked, On::Cluster),
    }
}

pub(super) async fn handle(
    call @ Call {
        broker, version, ..
    }: Call<'_>,
    request: MetadataRequest,
) -> MetadataResponse {
    let may_create =
        request.allow_auto_topic_creation && broker.profile.settings.auto_create_topics;
    let mut topics = Vec::new();
    // Version 0 has no null, and says "all" with an empty list.
    match request
        .topics
        .filter(|list| version > 0 || !list.is_empty())
    {
        None => {
            let catalog = broker.partitions.catalog();
            topics.extend(
                catalog
                    .listed()
                    .filter(|it| call.may(Operation::Describe, On::Topic(&it.topic.name)))
                    .map(|hosted| describe(&catalog, &hosted.topic)),
            );
        }
        Some(list) => {
            let (mut seen, mut turn) = (HashSet::new(), Turn::begin());
            for wanted in list {
                let by_id = version >= TOPIC_ID_VERSION_MIN && wanted.topic_id != TopicId::NONE;
                let key = by_id.then_some(wanted.topic_id).ok_or(wanted.name.clone());
                if seen.insert(key) {
                    topics.push(answer(call, wanted, by_id, may_create).await);
                }
                turn.yield_if_over().await;
            }
        }
    }
    if request.include_topic_authorized_operations {
        for topic in topics
            .iter_mut()
            .filter(|it| it.error_code != ErrorCode::TOPIC_AUTHORIZATION_FAILED)
        {
            let name = topic.name.as_deref().unwrap_or_default();
            topic.topic_authorized_operations = call.operations(true, On::Topic(name));
        }
    }
    let roster = broker.partitions.catalog().roster.clone();
    MetadataResponse {
        brokers: brokers(&roster, &topics),
        cluster_id: Some(broker.profile.cluster_id.clone()),
        controller_id: controller_id(&roster),
        cluster_authorized_operations: cluster_operations(
            call,
            request.include_cluster_authorized_operations,
        ),
        topics,
        ..Default::default()
    }
}

async fn answer(
    call @ Call { broker, .. }: Call<'_>,
    wanted: MetadataRequestTopic,
    by_id: bool,
    may_create: bool,
) -> MetadataResponseTopic {
    let name = wanted.name.unwrap_or_default();
    let found = match by_id {
        true => Named::by_id(call, Operation::Describe, wanted.topic_id).0,
        false => find_or_create(call, &name, may_create).await,
    };
    match found {
        Ok(hosted) => describe(&broker.partitions.catalog(), &hosted.topic),
        Err(error_code) => MetadataResponseTopic {
            error_code,
            name: (!by_id).then_some(name),
            topic_id: wanted.topic_id,
            ..Default::default()
        },
    }
}

async fn find_or_create(
    call @ Call { broker, .. }: Call<'_>,
    name: &str,
    may_create: bool,
) -> Result<Arc<Hosted>, ErrorCode> {
    match Named::by_name(call, Operation::Describe, name).0 {
        Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => {}
        known => return known,
    }
    let legal = TopicName::new(name).map_err(|rejection| Refusal::from(rejection).code)?;
    if may_create && !legal.is_internal() {
        call.require_creating(name)?;
        let topic = NewTopic::with_defaults(legal);
        match broker.controller.ensure_topic(topic).await {
            Ok(()) => {}
            Err(ChangeError::NoController) => return Err(ErrorCode::LEADER_NOT_AVAILABLE),
            Err(error) => return Err(Refusal::from(error).code),
        }
    }
    Named::by_name(call, Operation::Describe, name).0
}

/// A node that is cut off lists itself only if it must, so that clients ask another next time.
fn brokers(roster: &Roster, topics: &[MetadataResponseTopic]) -> Vec<MetadataResponseBroker> {
    let mut partitions = topics.iter().flat_map(|topic| &topic.partitions);
    let has_company = roster
        .nodes
        .iter()
        .any(|it| *it.0 != roster.me && it.1.serves_clients());
    let hides =
        roster.is_cut_off && has_company && partitions.all(|it| it.leader_id != roster.me.0);
    let listed = roster
        .nodes
        .iter()
        .filter(|&(&id, node)| match id == roster.me {
            true => !hides && (node.serves_clients() || !has_company),
            false => node.serves_clients(),
        });
    let describe = |(id, node): (&NodeId, &Node)| MetadataResponseBroker {
        node_id: id.0,
        host: node.registration.host.clone().into(),
        port: node.registration.port.into(),
        rack: node.registration.rack.clone().map(Into::into),
    };
    listed.map(describe).collect()
}

fn describe(catalog: &Catalog, topic: &Topic) -> MetadataResponseTopic {
    let is_offline = |id: &&NodeId| {
        !catalog
            .roster
            .nodes
            .get(id)
            .is_some_and(Node::serves_clients)
    };
    let partitions = (0..).zip(&topic.partitions).map(|(index, partition)| {
        let leader = catalog.leader_of(partition);
        MetadataResponsePartition {
            error_code: leader.map_or(ErrorCode::LEADER_NOT_AVAILABLE, |_| ErrorCode::NONE),
            partition_index: index,
            leader_id: leader.map_or(-1, |node| node.0),
            leader_epoch: partition.leader_epoch,
            isr_nodes: numbers(&partition.in_sync),
            replica_nodes: numbers(&partition.replicas),
            offline_replicas: numbers(partition.replicas.iter().filter(is_offline)),
        }
    });
    MetadataResponseTopic {
        name: Some(topic.name.to_string().into()),
        topic_id: topic.id,
        is_internal: topic.name.is_internal(),
        partitions: partitions.collect(),
        ..Default::default()
    }
}
