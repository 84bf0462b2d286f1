//! The input is a request's frame. What decodes must come back the same from our encoder.

use bytes::Bytes;
use corewood_wire::kafka::{self, ApiKey, LENGTH_PREFIX_BYTES, Request, RequestHeader};

use super::Target;

pub const TARGET: Target = Target { seeds, run };

/// Calls a function with the request type of `$key`. An API without a row does not compile.
macro_rules! with_request {
    ($key:expr, $function:ident $arguments:tt) => {
        with_request!($key, $function $arguments,
            Produce => produce::ProduceRequest,
            Fetch => fetch::FetchRequest,
            ListOffsets => list_offsets::ListOffsetsRequest,
            Metadata => metadata::MetadataRequest,
            OffsetCommit => offset_commit::OffsetCommitRequest,
            OffsetFetch => offset_fetch::OffsetFetchRequest,
            FindCoordinator => find_coordinator::FindCoordinatorRequest,
            JoinGroup => join_group::JoinGroupRequest,
            Heartbeat => heartbeat::HeartbeatRequest,
            LeaveGroup => leave_group::LeaveGroupRequest,
            SyncGroup => sync_group::SyncGroupRequest,
            DescribeGroups => describe_groups::DescribeGroupsRequest,
            ListGroups => list_groups::ListGroupsRequest,
            ApiVersions => api_versions::ApiVersionsRequest,
            CreateTopics => create_topics::CreateTopicsRequest,
            DeleteTopics => delete_topics::DeleteTopicsRequest,
            DeleteRecords => delete_records::DeleteRecordsRequest,
            InitProducerId => init_producer_id::InitProducerIdRequest,
            OffsetForLeaderEpoch => offset_for_leader_epoch::OffsetForLeaderEpochRequest,
            DescribeConfigs => describe_configs::DescribeConfigsRequest,
            AlterConfigs => alter_configs::AlterConfigsRequest,
            DescribeLogDirs => describe_log_dirs::DescribeLogDirsRequest,
            CreatePartitions => create_partitions::CreatePartitionsRequest,
            DeleteGroups => delete_groups::DeleteGroupsRequest,
            IncrementalAlterConfigs => incremental_alter_configs::IncrementalAlterConfigsRequest,
            OffsetDelete => offset_delete::OffsetDeleteRequest,
            ElectLeaders => elect_leaders::ElectLeadersRequest,
            AlterPartitionReassignments => alter_partition_reassignments::AlterPartitionReassignmentsRequest,
            ListPartitionReassignments => list_partition_reassignments::ListPartitionReassignmentsRequest,
            AdministerCluster => administer_cluster::AdministerClusterRequest,
            AddPartitionsToTxn => add_partitions_to_txn::AddPartitionsToTxnRequest,
            AddOffsetsToTxn => add_offsets_to_txn::AddOffsetsToTxnRequest,
            EndTxn => end_txn::EndTxnRequest,
            WriteTxnMarkers => write_txn_markers::WriteTxnMarkersRequest,
            TxnOffsetCommit => txn_offset_commit::TxnOffsetCommitRequest,
            DescribeProducers => describe_producers::DescribeProducersRequest,
            DescribeTransactions => describe_transactions::DescribeTransactionsRequest,
            ListTransactions => list_transactions::ListTransactionsRequest,
            ConsumerGroupHeartbeat => consumer_group_heartbeat::ConsumerGroupHeartbeatRequest,
            ConsumerGroupDescribe => consumer_group_describe::ConsumerGroupDescribeRequest,
            DescribeCluster => describe_cluster::DescribeClusterRequest,
            ListConfigResources => list_config_resources::ListConfigResourcesRequest,
            ShareGroupHeartbeat => share_group_heartbeat::ShareGroupHeartbeatRequest,
            ShareGroupDescribe => share_group_describe::ShareGroupDescribeRequest,
            ShareFetch => share_fetch::ShareFetchRequest,
            ShareAcknowledge => share_acknowledge::ShareAcknowledgeRequest,
            DescribeShareGroupOffsets => describe_share_group_offsets::DescribeShareGroupOffsetsRequest,
            AlterShareGroupOffsets => alter_share_group_offsets::AlterShareGroupOffsetsRequest,
            DeleteShareGroupOffsets => delete_share_group_offsets::DeleteShareGroupOffsetsRequest,
            AdministerHeld => administer_held::AdministerHeldRequest,
            AdministerKeys => administer_keys::AdministerKeysRequest,
            ListNamedQueues => list_named_queues::ListNamedQueuesRequest,
            SaslHandshake => sasl::SaslHandshakeRequest,
            SaslAuthenticate => sasl::SaslAuthenticateRequest,
            DescribeAcls => acls::DescribeAclsRequest,
            CreateAcls => acls::CreateAclsRequest,
            DeleteAcls => acls::DeleteAclsRequest,
            DescribeClientQuotas => client_quotas::DescribeClientQuotasRequest,
            AlterClientQuotas => client_quotas::AlterClientQuotasRequest,
            DescribeUserScramCredentials => scram_credentials::DescribeUserScramCredentialsRequest,
            AlterUserScramCredentials => scram_credentials::AlterUserScramCredentialsRequest,
        )
    };
    ($key:expr, $function:ident $arguments:tt, $($api:ident => $module:ident::$request:ident,)*) => {
        match $key {
            $(ApiKey::$api => $function::<kafka::$module::$request> $arguments,)*
        }
    };
}

fn encode<R: Request>(header: &RequestHeader, request: &R) -> Vec<u8> {
    let pieces = header.encode_request(request).into_pieces();
    let pieces = pieces.map(|piece| piece.into_bytes().expect("it is in memory"));
    let mut prefix = Vec::from_iter(pieces).concat();
    let frame = prefix.split_off(LENGTH_PREFIX_BYTES);
    assert_eq!(prefix, (frame.len() as u32).to_be_bytes());
    frame
}

fn seed<R: Request>(header: &RequestHeader) -> Vec<u8> {
    // With bytes to spare, raising an array's count is enough to reach its elements.
    [encode(header, &R::default()), vec![0; 48]].concat()
}

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for api_key in ApiKey::ALL {
        for version in api_key.versions() {
            let header = RequestHeader {
                api_key,
                version,
                correlation_id: 1,
                client_id: Some("c".into()),
            };
            seeds.push(with_request!(api_key, seed(&header)));
        }
    }
    seeds
}

fn round_trip<R: Request>(header: &RequestHeader, body: Bytes) {
    let Ok(request) = header.decode_body::<R>(body) else {
        return;
    };
    let mut frame = Bytes::from(encode(header, &request));
    assert_eq!(RequestHeader::decode(&mut frame).as_ref(), Ok(header));
    assert_eq!(header.decode_body(frame), Ok(request));
}

fn run(input: &[u8]) {
    let mut frame = Bytes::copy_from_slice(input);
    if let Ok(header) = RequestHeader::decode(&mut frame) {
        with_request!(header.api_key, round_trip(&header, frame));
    }
}
