//! A file for each request, or a directory for those that belong together.

mod access;
mod administer_held;
pub(super) mod api_versions;
mod call;
mod cluster;
mod configs;
mod create_partitions;
mod create_topics;
mod delete_records;
mod delete_topics;
mod describe_log_dirs;
mod fetch;
mod find_coordinator;
pub(super) mod groups;
mod list_named_queues;
mod list_offsets;
mod metadata;
mod offset_for_leader_epoch;
pub(super) mod produce;
mod shares;
mod targets;
mod transactions;

use std::time::Instant;

use bytes::Bytes;
pub(super) use call::Call;
use corewood_storage::Isolation;
use corewood_wire::kafka::{ApiKey, DecodeError, Request, RequestHeader};

use super::Broker;
use super::response::Response;
use crate::services::transactions::Connection;

/// What lasts as long as a connection.
pub(super) struct Client {
    connection: Connection,
    fetch_session: Option<fetch::OpenSession>,
    share_session: Option<Box<shares::Session>>,
}

impl Client {
    pub(super) fn new() -> Self {
        Self {
            connection: Connection(Instant::now()),
            fetch_session: None,
            share_session: None,
        }
    }
}

/// Answers any request but Produce and those of a login or a rebalance. One that is waiting gives up
/// when `hurry` completes.
pub(super) async fn handle(
    call: Call<'_>,
    client: &mut Client,
    header: &RequestHeader,
    body: Bytes,
    hurry: impl Future<Output = ()>,
) -> Result<Response, DecodeError> {
    macro_rules! by {
        ($handler:path $(, $more:expr)*) => {{
            let handler = async |call, request| $handler(call, request $(, $more)*).await;
            Box::pin(respond(call, header, body, handler)).await
        }};
    }
    match header.api_key {
        ApiKey::Produce => unreachable!("the connection overlaps these itself"),
        ApiKey::Fetch => fetch::respond(call, &mut client.fetch_session, header, body, hurry).await,
        ApiKey::AlterConfigs => by!(configs::alter::wholly),
        ApiKey::ApiVersions => by!(api_versions::handle),
        ApiKey::CreatePartitions => by!(create_partitions::handle),
        ApiKey::CreateTopics => by!(create_topics::handle),
        ApiKey::DeleteRecords => by!(delete_records::handle),
        ApiKey::DeleteTopics => by!(delete_topics::handle),
        ApiKey::DescribeCluster => by!(cluster::describe::handle),
        ApiKey::AdministerCluster => by!(cluster::administer::handle),
        ApiKey::AlterPartitionReassignments => by!(cluster::reassign::alter),
        ApiKey::ListPartitionReassignments => by!(cluster::reassign::list),
        ApiKey::ElectLeaders => by!(cluster::elect::handle),
        ApiKey::DescribeConfigs => by!(configs::describe::handle),
        ApiKey::DescribeLogDirs => by!(describe_log_dirs::handle),
        ApiKey::FindCoordinator => by!(find_coordinator::handle),
        ApiKey::IncrementalAlterConfigs => by!(configs::alter::incrementally),
        ApiKey::InitProducerId => by!(transactions::producer::init),
        ApiKey::AddPartitionsToTxn => {
            by!(transactions::producer::add_partitions, client.connection)
        }
        ApiKey::AddOffsetsToTxn => by!(transactions::producer::add_offsets, client.connection),
        ApiKey::EndTxn => by!(transactions::producer::end, client.connection),
        ApiKey::TxnOffsetCommit => by!(transactions::offsets::commit),
        ApiKey::DescribeTransactions => by!(transactions::admin::describe),
        ApiKey::ListTransactions => by!(transactions::admin::list),
        ApiKey::DescribeProducers => by!(transactions::hanging::describe_producers),
        ApiKey::WriteTxnMarkers => by!(transactions::hanging::abort),
        ApiKey::ListConfigResources => by!(configs::list::handle),
        ApiKey::ListOffsets => by!(list_offsets::handle),
        ApiKey::Metadata => by!(metadata::handle),
        ApiKey::OffsetForLeaderEpoch => by!(offset_for_leader_epoch::handle),
        ApiKey::DeleteGroups => by!(groups::admin::delete),
        ApiKey::DescribeGroups => by!(groups::admin::describe),
        ApiKey::ListGroups => by!(groups::admin::list),
        ApiKey::ConsumerGroupHeartbeat => by!(groups::teams::heartbeat, header),
        ApiKey::ConsumerGroupDescribe => by!(groups::teams::describe),
        ApiKey::ShareGroupHeartbeat => by!(groups::teams::share_heartbeat, header),
        ApiKey::ShareGroupDescribe => by!(groups::teams::describe_shared),
        ApiKey::ShareFetch => {
            Box::pin(shares::fetch::respond(
                call,
                &mut client.share_session,
                header,
                body,
                hurry,
            ))
            .await
        }
        ApiKey::ShareAcknowledge => by!(shares::acknowledge::handle, &mut client.share_session),
        ApiKey::DescribeShareGroupOffsets => by!(shares::offsets::describe),
        ApiKey::AlterShareGroupOffsets => by!(shares::offsets::alter),
        ApiKey::DeleteShareGroupOffsets => by!(shares::offsets::delete),
        ApiKey::AdministerHeld => by!(administer_held::handle),
        ApiKey::ListNamedQueues => by!(list_named_queues::handle),
        ApiKey::AdministerKeys => by!(access::keys::handle),
        ApiKey::Heartbeat => by!(groups::membership::heartbeat),
        ApiKey::LeaveGroup => by!(groups::membership::leave),
        ApiKey::OffsetCommit => by!(groups::offsets::commit),
        ApiKey::OffsetDelete => by!(groups::offsets::delete),
        ApiKey::OffsetFetch => by!(groups::offsets::fetch),
        ApiKey::DescribeAcls => by!(access::acls::describe),
        ApiKey::CreateAcls => by!(access::acls::create),
        ApiKey::DeleteAcls => by!(access::acls::delete),
        ApiKey::DescribeClientQuotas => by!(access::quotas::describe),
        ApiKey::AlterClientQuotas => by!(access::quotas::alter),
        ApiKey::DescribeUserScramCredentials => by!(access::users::describe),
        ApiKey::AlterUserScramCredentials => by!(access::users::alter),
        ApiKey::SaslHandshake | ApiKey::SaslAuthenticate => {
            unreachable!("these change who the client is")
        }
        ApiKey::JoinGroup | ApiKey::SyncGroup => unreachable!("these give up their leases"),
    }
}

async fn respond<'a, R: Request>(
    call: Call<'a>,
    header: &RequestHeader,
    body: Bytes,
    handler: impl AsyncFnOnce(Call<'a>, R) -> R::Response,
) -> Result<Response, DecodeError> {
    let response = handler(call, header.decode_body(body)?).await;
    Ok(header.encode_response::<R>(&response).into())
}

fn isolation(level: i8) -> Isolation {
    match level {
        1 => Isolation::Committed,
        _ => Isolation::Uncommitted,
    }
}

/// Each mention of a name could ask for all that is known of it again.
fn distinct<K: Clone + Eq + std::hash::Hash>(mut keys: Vec<K>) -> Vec<K> {
    let mut seen = std::collections::HashSet::new();
    keys.retain(|key| seen.insert(key.clone()));
    keys
}

/// The keys that occur more than once.
fn repeated<K: Ord>(keys: impl IntoIterator<Item = K>) -> std::collections::BTreeSet<K> {
    let mut seen = std::collections::BTreeSet::new();
    keys.into_iter()
        .filter_map(|key| seen.replace(key))
        .collect()
}
