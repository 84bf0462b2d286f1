use corewood_wire::access::Operation;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::configs::resource::{
    BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC,
};
use corewood_wire::kafka::list_config_resources::{
    ConfigResource, ListConfigResourcesRequest, ListConfigResourcesResponse,
};

use super::super::Call;
use crate::services::access::On;

const KNOWN: [i8; 5] = [TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP];

pub(in super::super) async fn handle(
    call @ Call {
        broker, version, ..
    }: Call<'_>,
    request: ListConfigResourcesRequest,
) -> ListConfigResourcesResponse {
    let mut response = ListConfigResourcesResponse::default();
    if let Err(error_code) = call.require(Operation::DescribeConfigs, On::Cluster) {
        return ListConfigResourcesResponse {
            error_code,
            ..response
        };
    }
    let wanted: &[i8] = match request.resource_types.as_slice() {
        _ if version == 0 => &[CLIENT_METRICS],
        [] => &KNOWN,
        named => named,
    };
    if !wanted.iter().all(|wanted| KNOWN.contains(wanted)) {
        response.error_code = ErrorCode::UNSUPPORTED_VERSION;
        return response;
    }
    let mut add = |resource_type, name: String| {
        response.config_resources.push(ConfigResource {
            resource_name: name.into(),
            resource_type,
        });
    };
    if wanted.contains(&BROKER) {
        add(BROKER, broker.profile.node.0.to_string());
    }
    if wanted.contains(&TOPIC) {
        for hosted in broker.partitions.catalog().listed() {
            add(TOPIC, hosted.topic.name.to_string());
        }
    }
    if wanted.contains(&GROUP) {
        for queue in broker.partitions.catalog().queues.keys() {
            add(GROUP, queue.to_string());
        }
    }
    response
}
