//! All that the rows could change, as the admin sees it.

use std::collections::BTreeSet;

use corewood_wire::kafka::client_quotas::DescribeClientQuotasRequest;
use corewood_wire::kafka::describe_groups::DescribeGroupsRequest;
use corewood_wire::kafka::describe_transactions::DescribeTransactionsRequest;
use corewood_wire::kafka::list_groups::ListGroupsRequest;
use corewood_wire::kafka::list_offsets::{EARLIEST, LATEST};
use corewood_wire::kafka::list_transactions::ListTransactionsRequest;
use corewood_wire::kafka::metadata::MetadataRequest;
use corewood_wire::kafka::offset_fetch::OffsetFetchRequest;
use corewood_wire::kafka::scram_credentials::DescribeUserScramCredentialsRequest;

use super::{administration, queues, records};
use crate::harness::configs::Resource;
use crate::harness::{Session, policy};

pub async fn observe(admin: &mut Session) -> BTreeSet<String> {
    let mut facts = Vec::new();
    topics(admin, &mut facts).await;
    groups(admin, &mut facts).await;
    transactions(admin, &mut facts).await;
    for resource in [Resource::ALL_BROKERS, Resource::queue(queues::QUEUE)] {
        facts.push(format!("{:?}", admin.settings(resource, None).await));
    }
    let acls = admin
        .call(&policy::describe_acls(administration::BOB))
        .await;
    let users = admin
        .call(&DescribeUserScramCredentialsRequest { users: None })
        .await;
    let quotas = admin.call(&DescribeClientQuotasRequest::default()).await;
    facts.extend([
        format!("{acls:?}"),
        format!("{users:?}"),
        format!("{quotas:?}"),
    ]);
    BTreeSet::from_iter(facts)
}

async fn topics(admin: &mut Session, facts: &mut Vec<String>) {
    let all = MetadataRequest {
        topics: None,
        ..Default::default()
    };
    let names = admin.call(&all).await.topics.into_iter();
    // The server's own topics come and grow by themselves.
    for name in names
        .filter_map(|it| it.name)
        .filter(|it| !it.starts_with("__"))
    {
        let topic = admin.topic(&name).await;
        let start = admin.list_offset(&topic, 0, EARLIEST).await.offset;
        let end = admin.list_offset(&topic, 0, LATEST).await.offset;
        let retention = admin.setting(Resource::topic(&name), "retention.ms").await;
        let partitions = topic.partitions.len();
        facts.push(format!("{name}: {partitions} {start} {end} {retention:?}"));
        if name == records::DELAYED {
            facts.push(format!("{:?}", admin.pending(&topic).await));
        }
    }
}

async fn groups(admin: &mut Session, facts: &mut Vec<String>) {
    for group in admin.call(&ListGroupsRequest::default()).await.groups {
        let name = group.group_id;
        let describe = DescribeGroupsRequest {
            groups: vec![name.clone()],
            ..Default::default()
        };
        let members = admin.call(&describe).await.groups[0].members.len();
        let fetch = OffsetFetchRequest {
            group_id: name.clone(),
            topics: None,
            ..Default::default()
        };
        let mut offsets = admin.call_version(7, &fetch).await.topics;
        offsets.sort_by_key(|it| it.name.clone());
        facts.push(format!("{name}: {members} {offsets:?}"));
    }
    for queue in [queues::QUEUE, queues::PARKED] {
        facts.push(format!("{queue}: {:?}", queues::starts(admin, queue).await));
    }
}

async fn transactions(admin: &mut Session, facts: &mut Vec<String>) {
    let listed = admin.call(&ListTransactionsRequest::default()).await;
    let ids = listed.transaction_states.into_iter();
    let transactional_ids = ids.map(|it| it.transactional_id).collect();
    let described = admin
        .call(&DescribeTransactionsRequest { transactional_ids })
        .await;
    facts.extend(
        described
            .transaction_states
            .iter()
            .map(|it| format!("{it:?}")),
    );
}
