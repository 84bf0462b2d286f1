use std::collections::BTreeMap;

use corewood_wire::access::Operation;
use corewood_wire::kafka::administer_cluster::{
    AdministerClusterRequest, AdministerClusterResponse, ClusterNode, UnsettledPartition, action,
};

use super::super::{Broker, Call};
use super::numbers;
use crate::cluster::{Election, NodeId, Overview, Rebalance};
use crate::protocols::kafka::errors::Refusal;
use crate::services::access::On;
use crate::settings::reachable_address;

pub(in super::super) async fn handle(
    call @ Call { broker, .. }: Call<'_>,
    request: AdministerClusterRequest,
) -> AdministerClusterResponse {
    let right = if request.action == action::DESCRIBE {
        Operation::Describe
    } else {
        Operation::Alter
    };
    if let Err(error_code) = call.require(right, On::Cluster) {
        return AdministerClusterResponse {
            error_code,
            ..Default::default()
        };
    }
    let (error_code, error_message) = Refusal::fields(&act(broker, request).await);
    let overview = broker.controller.overview().await;
    let mut response = AdministerClusterResponse {
        cluster_id: broker.profile.cluster_id.clone(),
        controller_id: overview.controller.map_or(-1, |node| node.0),
        error_code,
        error_message,
        ..Default::default()
    };
    let mut nodes = describe_nodes(overview);
    for hosted in broker.partitions.catalog().topics() {
        let topic = &hosted.topic;
        for (log, partition) in topic.logs() {
            response.partition_count += 1;
            for replica in &partition.replicas {
                nodes.entry(*replica).and_modify(|node| {
                    node.replicas += 1;
                    node.leaders += i32::from(partition.leader == Some(*replica));
                });
            }
            if partition.moving.is_some() || partition.in_sync.len() < partition.replicas.len() {
                response.unsettled.push(UnsettledPartition {
                    topic: topic.name.to_string().into(),
                    partition: log.partition,
                    leader_id: partition.leader.map_or(-1, |node| node.0),
                    replicas: numbers(&partition.replicas),
                    in_sync: numbers(&partition.in_sync),
                    in_sync_min: partition.in_sync_min(topic.in_sync_min) as i32,
                    destination: numbers(partition.moving.iter().flat_map(|it| &it.to)),
                });
            }
        }
    }
    response.nodes = nodes.into_values().collect();
    response
}

async fn act(broker: &Broker, request: AdministerClusterRequest) -> Result<(), Refusal> {
    let controller = &broker.controller;
    let node = Some(NodeId(request.node_id)).filter(|node| node.0 >= 0);
    let named = node.ok_or(Refusal::invalid("name a node"));
    let topic = request.topic.map(|name| name.to_string());
    match request.action {
        action::DESCRIBE => {}
        action::ADD if broker.profile.settings.cluster_listen.is_none() => {
            return Err(Refusal::invalid(
                "restart this node with --cluster-listen first",
            ));
        }
        action::ADD => {
            let address = reachable_address(&request.address).map_err(Refusal::invalid)?;
            controller.add_node(named?, address.to_string()).await?;
        }
        action::DRAIN => controller.drain_node(named?).await?,
        action::REMOVE => controller.remove_node(named?).await?,
        action::REBALANCE => {
            let replicas = request.replicas.try_into().ok();
            controller.rebalance(Rebalance { topic, replicas }).await?;
        }
        action::ELECT_UNCLEANLY => {
            let wish = (
                topic.unwrap_or_default().into(),
                request.partition,
                Election::Unclean(node),
            );
            controller.elect(vec![wish]).await?.remove(0)?;
        }
        _ => return Err(Refusal::invalid("this release does not know that action")),
    }
    Ok(())
}

fn describe_nodes(overview: Overview) -> BTreeMap<NodeId, ClusterNode> {
    let members = overview.nodes.into_iter().map(|(id, node, votes)| {
        let it = node.registration;

        ClusterNode {
            node_id: id.0,
            state: node.standing.name().into(),
            client_address: it.client_address().map(Into::into),
            cluster_address: it.address.map(Into::into),
            rack: it.rack.map(Into::into),
            holds_data: it.holds_data,
            is_draining: node.is_draining,
            votes,
            ..Default::default()
        }
    });
    let invited = overview
        .invited
        .into_iter()
        .map(|(id, address)| ClusterNode {
            node_id: id.0,
            state: "invited".into(),
            cluster_address: Some(address.into()),
            ..Default::default()
        });
    let nodes = members.chain(invited);
    nodes.map(|node| (NodeId(node.node_id), node)).collect()
}
