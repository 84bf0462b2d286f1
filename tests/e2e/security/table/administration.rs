//! The rows about logging in, settings, the cluster, and access itself.

use corewood_wire::access::Operation::{
    Alter, AlterConfigs, Create, Describe, DescribeConfigs, Read, Write,
};
use corewood_wire::access::ScramHash;
use corewood_wire::kafka::ErrorCode;
use corewood_wire::kafka::acls::CreateAclsRequest;
use corewood_wire::kafka::administer_cluster::{AdministerClusterRequest, action};
use corewood_wire::kafka::administer_keys::AdministerKeysRequest;
use corewood_wire::kafka::alter_partition_reassignments::{
    AlterPartitionReassignmentsRequest, ReassignablePartition, ReassignableTopic,
};
use corewood_wire::kafka::api_versions::ApiVersionsRequest;
use corewood_wire::kafka::client_quotas::{DescribeClientQuotasRequest, PRODUCER_BYTE_RATE, USER};
use corewood_wire::kafka::configs::resource;
use corewood_wire::kafka::describe_cluster::DescribeClusterRequest;
use corewood_wire::kafka::describe_log_dirs::DescribeLogDirsRequest;
use corewood_wire::kafka::elect_leaders::{ElectLeadersRequest, TopicPartitions};
use corewood_wire::kafka::list_config_resources::ListConfigResourcesRequest;
use corewood_wire::kafka::list_partition_reassignments::ListPartitionReassignmentsRequest;
use corewood_wire::kafka::sasl::{PLAIN, SaslAuthenticateRequest, SaslHandshakeRequest};
use corewood_wire::kafka::scram_credentials::DescribeUserScramCredentialsRequest;

use super::queues::QUEUE;
use super::row::Row;
use crate::harness::configs::{Resource, set};
use crate::harness::policy::{self, Right, on_cluster, on_group, on_topic};
use crate::harness::secured::password_of;
use crate::harness::{MIB, Session};
use crate::security::ANN;

/// The user whom the rows manage.
pub const BOB: &str = "bobby";
const TOPIC: &str = "tuned";

pub async fn rows(admin: &mut Session) -> Vec<Row> {
    admin.create_named(TOPIC, 1, &[]).await;
    let mut rows = Vec::from(open());
    rows.extend(settings());
    rows.extend(placement());
    rows.extend(membership());
    rows.extend(access());
    rows
}

/// A client needs these to log in, and to find the nodes.
fn open() -> [Row; 4] {
    let handshake = SaslHandshakeRequest {
        mechanism: PLAIN.into(),
    };
    let auth_bytes = format!("\0{ANN}\0{}", password_of(ANN)).into();
    [
        Row::open_to_anybody(&ApiVersionsRequest::default()),
        Row::open_to_anybody(&handshake),
        Row::open_to_anybody(&SaslAuthenticateRequest { auth_bytes }).after(&handshake),
        Row::open_to_any_user(&DescribeClusterRequest::default()).showing("127.0.0.1"),
    ]
}

fn settings() -> Vec<Row> {
    let resources = [
        (
            Resource::topic(TOPIC),
            on_topic(DescribeConfigs, TOPIC),
            "retention.ms",
        ),
        (
            Resource::queue(QUEUE),
            on_group(DescribeConfigs, QUEUE),
            "share.record.lock.duration.ms",
        ),
        (
            Resource::ALL_BROKERS,
            on_cluster(DescribeConfigs),
            "log.retention.ms",
        ),
    ];
    let mut rows = Vec::new();
    for (resource, to_describe, name) in resources {
        let to_alter = [Right(AlterConfigs, to_describe.1, to_describe.2.clone())];
        rows.extend([
            Row::new(&resource.replace(&[(name, "3000001")]), &to_alter).changing(),
            Row::new(&resource.edit(&[set(name, "3000002")]), &to_alter).changing(),
            Row::new(&resource.describe(None), &[to_describe]).showing("3000002"),
        ]);
    }
    let (queue, dead_letters) = (Resource::queue(QUEUE), "errors.deadletterqueue.topic.name");
    let needs = |topic| [on_group(AlterConfigs, QUEUE), on_topic(Write, topic)];
    let creating = [&needs("absent")[..], &[on_topic(Create, "absent")]].concat();
    let resource_types = vec![resource::TOPIC];
    let list = Row::new(
        &ListConfigResourcesRequest { resource_types },
        &[on_cluster(DescribeConfigs)],
    );
    let one_broker = Resource(resource::BROKER, "1").describe(None);
    rows.extend([
        Row::new(&queue.edit(&[set(dead_letters, TOPIC)]), &needs(TOPIC)).changing(),
        Row::new(
            &queue.replace(&[(dead_letters, "ledger")]),
            &needs("ledger"),
        )
        .changing(),
        Row::new(&queue.edit(&[set(dead_letters, "absent")]), &creating)
            .or(on_cluster(Create))
            .changing(),
        Row::new(&one_broker, &[on_cluster(DescribeConfigs)]).showing("log.retention.ms"),
        list.showing(TOPIC),
    ]);
    rows
}

fn placement() -> [Row; 5] {
    let elect = ElectLeadersRequest {
        topic_partitions: Some(vec![TopicPartitions {
            topic: TOPIC.into(),
            partitions: vec![0],
        }]),
        ..Default::default()
    };
    let reassign = AlterPartitionReassignmentsRequest {
        topics: vec![ReassignableTopic {
            name: TOPIC.into(),
            partitions: vec![ReassignablePartition {
                partition_index: 0,
                replicas: Some(vec![1]),
            }],
        }],
        ..Default::default()
    };
    let log_dirs = || {
        Row::new(
            &DescribeLogDirsRequest { topics: None },
            &[on_cluster(Describe)],
        )
    };
    [
        Row::new(&elect, &[on_cluster(Alter)]).ending_in(ErrorCode::ELECTION_NOT_NEEDED),
        Row::new(&reassign, &[on_cluster(Alter)]),
        Row::new(
            &ListPartitionReassignmentsRequest::default(),
            &[on_cluster(Describe)],
        ),
        // These versions have no place for the error.
        log_dirs().listing(TOPIC).in_versions(1..=2),
        log_dirs().showing(TOPIC).in_versions(3..=4),
    ]
}

/// Most of these name no node or topic, so that they cannot do harm when they are let through.
fn membership() -> [Row; 6] {
    let row = |action, needed| {
        let request = AdministerClusterRequest {
            action,
            ..Default::default()
        };
        Row::new(&request, &[on_cluster(needed)])
    };
    let without_a_node = |action| row(action, Alter).ending_in(ErrorCode::INVALID_REQUEST);
    [
        row(action::DESCRIBE, Describe).showing("127.0.0.1"),
        row(action::REBALANCE, Alter).showing("127.0.0.1"),
        without_a_node(action::ADD),
        without_a_node(action::DRAIN),
        without_a_node(action::REMOVE),
        row(action::ELECT_UNCLEANLY, Alter).ending_in(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
    ]
}

fn access() -> [Row; 9] {
    let key = AdministerKeysRequest {
        user: BOB.into(),
        secret_key: None,
    };
    let creations = vec![on_topic(Read, TOPIC).allowed(BOB)];
    let quota = policy::alter_quota(&[(USER, Some(BOB))], PRODUCER_BYTE_RATE, Some(MIB));
    let (to_alter, to_describe) = ([on_cluster(Alter)], [on_cluster(Describe)]);
    [
        Row::new(&CreateAclsRequest { creations }, &to_alter).changing(),
        Row::new(&policy::describe_acls(BOB), &to_describe).showing(TOPIC),
        Row::new(&policy::delete_acls(BOB), &to_alter)
            .showing(TOPIC)
            .changing(),
        Row::new(
            &policy::set_password(BOB, ScramHash::Sha512, "any"),
            &to_alter,
        )
        .changing(),
        Row::new(
            &DescribeUserScramCredentialsRequest { users: None },
            &to_describe,
        )
        .showing(BOB),
        Row::new(&key, &to_alter),
        Row::new(&policy::delete_password(BOB, ScramHash::Sha512), &to_alter).changing(),
        Row::new(&quota, &[on_cluster(AlterConfigs)]).changing(),
        Row::new(
            &DescribeClientQuotasRequest::default(),
            &[on_cluster(DescribeConfigs)],
        )
        .showing(BOB),
    ]
}
