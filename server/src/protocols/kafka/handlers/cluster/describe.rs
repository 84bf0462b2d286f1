use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::describe_cluster::{
    DescribeClusterBroker, DescribeClusterRequest, DescribeClusterResponse,
};

use super::super::Call;
use super::super::metadata::cluster_operations;
use super::controller_id;
use crate::cluster::Node;

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub(in super::super) async fn handle(
    call @ Call { broker, .. }: Call<'_>,
    request: DescribeClusterRequest,
) -> DescribeClusterResponse {
    if request.endpoint_type != BROKERS {
        return DescribeClusterResponse {
            error_code: match request.endpoint_type {
                CONTROLLERS => ErrorCode::MISMATCHED_ENDPOINT_TYPE,
                _ => ErrorCode::UNSUPPORTED_ENDPOINT_TYPE,
            },
            error_message: Some("this is a broker; connect to it with bootstrap.servers".into()),
            ..Default::default()
        };
    }
    let roster = broker.partitions.catalog().roster.clone();
    let is_listed = |node: &Node| match request.include_fenced_brokers {
        true => node.registration.holds_data,
        false => node.serves_clients(),
    };
    let nodes = roster.nodes.iter().filter(|it| is_listed(it.1));
    let brokers = nodes.map(|(id, node)| DescribeClusterBroker {
        broker_id: id.0,
        host: node.registration.host.clone().into(),
        port: node.registration.port.into(),
        rack: node.registration.rack.clone().map(Into::into),
        is_fenced: !node.serves_clients(),
    });
    DescribeClusterResponse {
        cluster_id: broker.profile.cluster_id.clone(),
        controller_id: controller_id(&roster),
        brokers: brokers.collect(),
        cluster_authorized_operations: cluster_operations(
            call,
            request.include_cluster_authorized_operations,
        ),
        ..Default::default()
    }
}
